"""A batch of samples is an Arrow record batch named by `fields`. These are its views for kernels."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from throughput_core.fields import DIRECTION, UE, UPLINK
from throughput_core.jit import Array, kernel

Samples: TypeAlias = pa.RecordBatch

NO_KEY = 0
UPLINK_BITS = np.uint64(0x5851F42D4C957F2D)


def has(samples: Samples, name: str) -> bool:
    return bool(samples.schema.get_field_index(name) >= 0)


def floats(column: pa.Array) -> Array:
    """A column as read-only float64, with NaN for missing."""
    values: Array = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    values.flags.writeable = False  # One array type, so that each kernel is compiled once.
    return values


def numbers(samples: Samples, name: str) -> Array:
    """A numeric or true/false field as floats; all NaN if the batch lacks it."""
    return floats(samples[name] if has(samples, name) else pa.nulls(len(samples)))


def texts(samples: Samples, name: str) -> pa.Array:
    return samples[name].cast(pa.string()) if has(samples, name) else pa.nulls(len(samples), pa.string())


def codes(samples: Samples, name: str, vocabulary: Sequence[str], other: int) -> Array:
    """Each value's place in `vocabulary`, whatever its letter case; else `other`."""
    known = pc.ascii_lower(pa.array(vocabulary, pa.string()))
    return np.asarray(pc.index_in(pc.ascii_lower(texts(samples, name)), known).fill_null(other))


def text_bytes(column: pa.Array) -> tuple[Array, Array]:
    """The offsets and UTF-8 bytes of a text column. A missing value is empty."""
    _, offsets, data = (column.fill_null("") if column.null_count else column).buffers()
    first = 0 if column.null_count else column.offset
    views = np.frombuffer(offsets, np.int32)[first : first + len(column) + 1], np.frombuffer(data, np.uint8)
    for view in views:
        view.flags.writeable = False
    return views


def keys(column: pa.Array) -> Array:
    """A 64-bit hash of each text, the same in every process, or NO_KEY where it is missing."""
    return _fnv1a(*text_bytes(column))


def key_of(text: str) -> int:
    """As `keys`, for one text."""
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    return int(_fnv1a(np.array([0, len(data)], np.int32), data)[0])


def series_keys(samples: Samples) -> Array:
    """A series is one UE in one direction. Whatever is not called the uplink is the downlink."""
    ues = keys(samples[UE])
    if has(samples, DIRECTION) and samples[DIRECTION].null_count < len(samples):
        ues[is_uplink(texts(samples, DIRECTION))] ^= UPLINK_BITS
    return ues


def is_uplink(directions: pa.Array) -> Array:
    encoded = directions.dictionary_encode()
    return np.asarray(pc.match_substring_regex(encoded.dictionary, UPLINK).take(encoded.indices).fill_null(False))


@kernel
def _fnv1a(offsets: Array, data: Array) -> Array:
    hashes = np.full(len(offsets) - 1, NO_KEY, np.uint64)
    for i in range(len(hashes)):
        if offsets[i] < offsets[i + 1]:
            value = np.uint64(0xCBF29CE484222325)
            for at in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
                value = (value ^ data[at]) * np.uint64(0x100000001B3)
            hashes[i] = value
    return hashes


def with_column(samples: Samples, name: str, values: pa.Array | Array) -> Samples:
    at = samples.schema.get_field_index(name)
    column = values if isinstance(values, pa.Array) else pa.array(values)
    return samples.append_column(name, column) if at < 0 else samples.set_column(at, name, column)


def concatenate(batches: Iterable[Samples]) -> Samples:
    """One batch from many, whose fields may differ."""
    batches = list(batches)
    if all(batch.schema == batches[0].schema for batch in batches):
        return pa.concat_batches(batches) if len(batches) > 1 else batches[0]
    tables = [pa.Table.from_batches([batch]) for batch in batches]
    whole = pa.concat_tables(tables, promote_options="permissive")
    return pa.record_batch([column.combine_chunks() for column in whole.columns], names=whole.column_names)
