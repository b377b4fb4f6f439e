"""Parquet files."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from replay.formats.parts import Opener, Part
from replay.parsing.convert import Converter, Raw

_BATCH_ROWS = 32_768


def read_parquet(file: BinaryIO, opener: Opener) -> Iterator[Part]:
    def batches(parquet: pyarrow.parquet.ParquetFile, converter: Converter) -> Iterator[Raw]:
        names, row = {at: converter.plan.header[at] for at in converter.plan.places}, 1
        for batch in parquet.iter_batches(_BATCH_ROWS, columns=list(names.values())):
            yield Raw({at: _simple(batch[name]) for at, name in names.items()}, np.arange(len(batch)) + row)
            row += len(batch)

    parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    converter = opener.converter(parquet.schema_arrow.names)
    yield Part(converter, batches(parquet, converter))


def _simple(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):  # pandas writes a gap as NaN.
        return pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    is_plain = pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type)
    return column if is_plain else column.cast(pa.string())
