"""Rows as text: one JSON object each for Kafka and recordings, or CSV for people."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from throughput_core.grouping import places_within
from throughput_core.samples import text_bytes

MAX_MESSAGE_BYTES = 1 << 20


def json_rows(rows: pa.RecordBatch) -> pa.Array:
    """Each row as a JSON object without its missing values. The first column is never missing.

    >>> json_rows(pa.record_batch({"ue_id": ['a"b'], "cqi": [7.0], "sinr_db": [float("nan")]}))[0].as_py()
    '{"ue_id":"a\\\\"b","cqi":7}'
    """
    return _json_objects(rows, "}")


def _json_objects(rows: pa.RecordBatch, closing: str) -> pa.Array:
    pieces: list[str | pa.Array] = []
    for place, (name, column) in enumerate(zip(rows.schema.names, rows.columns, strict=True)):
        key, values = ("," if place else "{") + _quoted(name) + ":", _json_values(column)
        if not values.null_count:
            pieces += key, values
        elif values.null_count < len(values):  # Joined first, so that the key goes missing with its value.
            pieces.append(pc.binary_join_element_wise(key, values, ""))
    return pc.binary_join_element_wise(*pieces, closing, "", null_handling="skip")


def json_lines(rows: pa.RecordBatch) -> bytes:
    offsets, data = text_bytes(_json_objects(rows, "}\n"))
    return data[offsets[0] : offsets[-1]].tobytes()


def bundled(keys: pa.Array, lines: pa.Array, most_lines: int, most_bytes: int) -> tuple[pa.Array, pa.Array]:
    r"""Messages of each key's lines, in their order.

    >>> [each.to_pylist() for each in bundled(pa.array(list("abaa")), pa.array(list("1234")), 2, 100)]
    [['a', 'a', 'b'], ['1\n3', '4', '2']]
    """
    if not len(keys):
        return keys, lines
    longest_key, longest_line = (pc.max(pc.binary_length(each)).as_py() for each in (keys, lines))
    most_lines = min(most_lines, max((most_bytes - longest_key) // (longest_line + 1), 1))
    codes = np.asarray(keys.dictionary_encode().indices)
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.flatnonzero(places_within(sizes) % most_lines == 0)
    groups = pa.ListArray.from_arrays(np.append(starts, len(order)), lines.take(order))
    return keys.take(order[starts]), pc.binary_join(groups, "\n")


def csv_lines(rows: pa.RecordBatch, header: bool = False) -> bytes:
    """Rows as CSV, with an apostrophe before any text that a spreadsheet would run as a formula.

    >>> csv_lines(pa.record_batch({"cell_id": ["=1+1"], "sinr_db": [-3.0]}))
    b'"\\'=1+1",-3\\n'
    """
    columns = [_defused(c) if pa.types.is_string(c.type) else nan_as_null(c) for c in rows.columns]
    names = _defused(pa.array(rows.schema.names)).to_pylist()
    out = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=header, batch_size=8192)
    pyarrow.csv.write_csv(pa.record_batch(columns, names=names), out, options)
    return bytes(out.getvalue())


def _defused(column: pa.Array) -> pa.Array:
    # Line breaks become spaces, so that a row is always one line.
    if pc.any(pc.match_substring_regex(column.unique(), r"^\s*[-=+@]|[[:cntrl:]]")).as_py():
        column = pc.replace_substring_regex(column, "[[:cntrl:]]", " ")
        is_number = pc.match_substring_regex(column, r"^-\d+([.,]\d+)?$")
        return pc.if_else(is_number, column, pc.replace_substring_regex(column, r"^(\s*[-=+@])", r"'\1"))
    return column


def nan_as_null(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_finite(column), column, None) if pa.types.is_floating(column.type) else column


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _json_values(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return nan_as_null(column).cast(pa.string())
    encoded = column.dictionary_encode()
    texts = encoded.dictionary
    if pc.any(pc.match_substring_regex(texts, r'["\\[:cntrl:]]')).as_py():
        return pa.array([_quoted(text) for text in texts.to_pylist()], pa.string()).take(encoded.indices)
    return pc.binary_join_element_wise('"', texts, '"', "").take(encoded.indices)
