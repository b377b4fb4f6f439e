"""Parquet files and DataFrames: columns that have types already."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from replay.formats.parts import Opener, Part
from replay.parsing.convert import Raw
from throughput_core.errors import UserError
from throughput_core.fields import TIME

if TYPE_CHECKING:
    import pandas as pd

_BATCH_ROWS = 32_768


def read_parquet(file: BinaryIO, opener: Opener) -> Iterator[Part]:
    parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    converter = opener.converter(parquet.schema_arrow.names)
    names = [converter.plan.header[at] for at in converter.plan.places]
    yield Part(converter, _raw(parquet.iter_batches(_BATCH_ROWS, columns=names), converter.plan.places))


def read_frame(frame: "pd.DataFrame", opener: Opener) -> Iterator[Part]:
    import pandas as pd

    if frame.columns.nlevels > 1:
        raise UserError("its columns have several levels of names: give each column one name")
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex) and frame.index.name is None and TIME not in frame:
        frame = frame.rename_axis(TIME)
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    converter = opener.converter(list(map(str, frame.columns)))
    chosen = (frame.iloc[:, at] for at in converter.plan.places)
    # Arrow takes no column of mixed types, and text can spell them all.
    columns = [pa.array(column.astype("str") if column.dtype == object else column) for column in chosen]
    table = pa.table(columns, names=list(map(str, converter.plan.places)))
    yield Part(converter, _raw(table.to_batches(_BATCH_ROWS), converter.plan.places))


def _raw(batches: Iterable[pa.RecordBatch], places: Sequence[int]) -> Iterator[Raw]:
    row = 1
    for batch in batches:
        yield Raw(dict(zip(places, map(_simple, batch.columns), strict=True)), np.arange(len(batch)) + row)
        row += len(batch)


def _simple(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_duration(column.type):
        return pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True)
    if pa.types.is_floating(column.type):  # pandas writes a gap as NaN.
        return pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    if pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
        return column
    # Cast from a slice of pandas' text, its bytes would not start at 0, which Arrow's `ascii_lower` takes for granted.
    return pa.concat_arrays([column.cast(pa.string())])
