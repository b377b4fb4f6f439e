"""Rows as text: one JSON object each for Kafka and recordings, or CSV for people."""

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from throughput_core.samples import text_bytes

MAX_MESSAGE_BYTES = 1 << 20


def json_rows(rows: pa.RecordBatch) -> pa.Array:
    """Each row as a JSON object without its missing values. The first column is never missing.

    >>> json_rows(pa.record_batch({"ue_id": ['a"b'], "cqi": [7.0], "sinr_db": [float("nan")]}))[0].as_py()
    '{"ue_id":"a\\\\"b","cqi":7}'
    """
    members = []
    for place, (name, column) in enumerate(zip(rows.schema.names, rows.columns, strict=True)):
        key = ("," if place else "{") + _quoted(name) + ":"
        members.append(pc.binary_join_element_wise(key, _json_values(column), ""))
    return pc.binary_join_element_wise(*members, "}", "", null_handling="skip")


def json_lines(rows: pa.RecordBatch) -> bytes:
    offsets, data = text_bytes(pc.binary_join_element_wise(json_rows(rows), "\n", ""))
    return data[offsets[0] : offsets[-1]].tobytes()


def csv_lines(rows: pa.RecordBatch, header: bool = False) -> bytes:
    """Rows as CSV, with an apostrophe before any text that a spreadsheet would run as a formula.

    >>> csv_lines(pa.record_batch({"cell_id": ["=1+1"], "sinr_db": [-3.0]}))
    b'"\\'=1+1",-3\\n'
    """
    columns = [_defused(c) if pa.types.is_string(c.type) else _nan_as_null(c) for c in rows.columns]
    names = _defused(pa.array(rows.schema.names)).to_pylist()
    out = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=header, batch_size=8192)
    pyarrow.csv.write_csv(pa.record_batch(columns, names=names), out, options)
    return bytes(out.getvalue())


def _defused(column: pa.Array) -> pa.Array:
    # Line breaks become spaces, so that a row is always one line.
    if pc.any(pc.match_substring_regex(column, r"^\s*[-=+@]|[[:cntrl:]]")).as_py():
        column = pc.replace_substring_regex(column, "[[:cntrl:]]", " ")
        is_number = pc.match_substring_regex(column, r"^-\d+([.,]\d+)?$")
        return pc.if_else(is_number, column, pc.replace_substring_regex(column, r"^(\s*[-=+@])", r"'\1"))
    return column


def _nan_as_null(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_finite(column), column, None) if pa.types.is_floating(column.type) else column


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _json_values(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return _nan_as_null(column).cast(pa.string())
    encoded = column.dictionary_encode()
    quoted = pa.array([_quoted(text) for text in encoded.dictionary.to_pylist()], pa.string())
    return quoted.take(encoded.indices)
