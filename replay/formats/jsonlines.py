"""JSON Lines, from files and from Kafka messages: one object a line, and a bad line costs only itself.

PyArrow parses a block of valid objects on all cores. Any other block goes line by line.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from replay.formats.blocks import Block, whole
from replay.formats.nesting import Shape, innermost, leaves, list_of
from replay.formats.parts import Opener, Part
from replay.parsing.columns import NotALogError, plan_for
from replay.parsing.convert import Converter, Raw
from replay.parsing.names import plain
from replay.parsing.options import NONE, ReadOptions
from replay.parsing.tally import Fault, Reason, Tally
from throughput_core.errors import UserError, printable, setting
from throughput_core.fields import FIELDS, THROUGHPUT, TIME, UE
from throughput_core.jit import Array

_LINES_FOR_HEADER = 1000
_BYTES_WORTH_THREADS = 256 << 10
_UNUSABLE_KEY = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')  # msgspec cannot look these up.
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

# For each kind of field, what JSON may hold, the usual type first.
_ACCEPTED: dict[str, Any] = {
    "number": float | None,
    "time": float | str | None,
    "flag": bool | int | str | None,
    "text": str | int | float | None,
}
_ARROW_TYPES = {float: pa.float64(), int: pa.int64(), str: pa.string(), bool: pa.bool_()}


class LineDecoder:
    """Decodes the keys that a converter's plan uses. Those in `loose` may hold numbers as text."""

    def __init__(self, converter: Converter, loose: Collection[str] = ()) -> None:
        self.converter, plan = converter, converter.plan
        self._keys = {place: plan.header[place] for place in plan.places}
        if unusable := next(filter(_UNUSABLE_KEY.search, self._keys.values()), None):
            raise UserError(f"the JSON key '{printable(unusable)}' holds a quote, a backslash or a control character")
        kinds = {binding.place: converter.kind(name) for name, binding in plan.bindings.items()}
        accepted = {
            at: _ACCEPTED["text" if key in loose else kinds.get(at) or "text"] for at, key in self._keys.items()
        }
        self._types = {at: _ARROW_TYPES[get_args(union)[0]] for at, union in accepted.items()}
        # Read as floats, long IDs would lose digits.
        self._names = {binding.place for name, binding in plan.bindings.items() if converter.kind(name) == "text"}
        self.shape = Shape.of(self._keys)
        self._decode_line = msgspec.json.Decoder(self.shape.struct(accepted)).decode

    @classmethod
    def for_feed(cls, options: ReadOptions, tally: Tally) -> "LineDecoder":
        """A feed has no header: its keys are the fields' own names, or those that the user gave."""
        if NONE in (options.columns.get(UE), options.columns.get(TIME)):
            raise UserError(f"a feed needs a UE and a time, so {setting('column')} cannot set them to {NONE}")
        keys = dict.fromkeys([*(options.columns.get(name, name) for name in FIELDS), *options.columns.values()])
        return cls(Converter(plan_for(innermost(keys | dict.fromkeys(options.extras)), options), options, tally, None))

    def decode(self, data: bytes, first_line: int = 0, starts: Array | None = None) -> Raw:
        """`starts` are those of its lines, if the caller has them."""
        with suppress(pa.ArrowException):
            if len(data) > _BYTES_WORTH_THREADS:
                return self._decode_regular(data, first_line, line_starts(data) if starts is None else starts)
        return self._decode_by_line(data.split(b"\n"), first_line)

    def _decode_regular(self, data: bytes, first_line: int, starts: Array) -> Raw:
        """Take only what `_decode_by_line` would read alike: PyArrow also accepts NaN, and any layout of lines."""
        text = np.frombuffer(data, np.uint8)
        firsts = text[starts[starts < len(text)]]
        lines = np.flatnonzero(firsts == ord("{"))
        if self.shape.objects:  # No object goes on from a line that ends in "}" to one that begins with "{".
            ends = np.r_[starts[1:] - 1, len(text)][lines]
            is_regular = (text[ends - 1] == ord("}")).all()
        else:
            is_regular = np.count_nonzero(text == ord("{")) == len(lines) and b"[" not in data
        is_regular = is_regular and len(lines) == np.count_nonzero(firsts != ord("\n"))
        if not is_regular or any(word[:1] in data and word in data for word in (b"NaN", b"Inf")):
            raise pa.ArrowInvalid("not one plain object a line")
        schema = pa.schema(self.shape.arrow_fields(self._types))
        table = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(block_size=_BYTES_WORTH_THREADS),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
        if len(table) != len(lines):
            raise pa.ArrowInvalid("not one object a line")
        return _rows(self.shape.from_arrow([column.combine_chunks() for column in table.columns]), lines + first_line)

    def _decode_by_line(self, lines: Sequence[bytes], first_line: int) -> Raw:
        rows: list[Any] = []
        faults: list[Fault] = []
        dropped: list[int] = []
        decoded = map(self._decode_line, lines)
        while True:
            try:
                rows.extend(decoded)  # After an error this goes on with the next line.
                break
            except _DECODE_ERRORS as error:
                dropped.append(at := len(rows) + len(dropped))
                if lines[at].strip():
                    faults.append(Fault(first_line + at, _reason(error, lines[at])))
        found = ((at, self._column(at, values), owners) for at, values, owners in self.shape.from_structs(rows))
        return _rows(found, np.delete(np.arange(len(lines)), dropped) + first_line)._replace(faults=faults)

    def _column(self, place: int, values: list[Any]) -> pa.Array:
        """Also notes the type that this feed uses, for PyArrow to expect."""
        kinds = set(map(type, values)) - {type(None)}
        if len(kinds) == 1 and (float not in kinds or place not in self._names):
            self._types[place] = _ARROW_TYPES[next(iter(kinds))]
        with suppress(OverflowError):
            if len(kinds) <= 1:
                return pa.array(values, pa.float64() if float in kinds else self._types[place])
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _rows(found: Iterable[tuple[int, pa.Array, Array | None]], lines: Array) -> Raw:
    """Each element of a list is a row, with the other values of its line."""
    columns: dict[int, pa.Array] = {}
    of_list, owners = {}, None
    for place, column, own in found:
        if own is not None:
            of_list[place], owners = column, own
        elif (other := columns.get(place)) is None or other.null_count == len(other):
            columns[place] = column
        elif column.null_count < len(column):
            columns[place] = pc.coalesce(other.cast(pa.string()), column.cast(pa.string()))
    if owners is None:
        return Raw(columns, lines)
    return Raw({place: column.take(owners) for place, column in columns.items()} | of_list, lines[owners])


def line_starts(data: bytes) -> Array:
    starts: Array = np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1]
    return starts


def _reason(error: Exception, line: bytes) -> Reason:
    if isinstance(error, RecursionError):
        return Reason.TOO_DEEP
    if "out of range" in str(error) or re.search(rb":\s*-?(NaN|Infinity)", line):
        return Reason.NOT_FINITE
    return Reason.WRONG_TYPE if isinstance(error, msgspec.ValidationError) else Reason.MALFORMED


def lines_of_array(pieces: Iterable[bytes]) -> Iterator[bytes]:
    try:
        rows = msgspec.json.decode(whole(pieces), type=list[msgspec.Raw])
    except _DECODE_ERRORS as error:
        raise UserError(f"its JSON is broken or cut short: {error}") from error
    for start in range(0, len(rows), _LINES_FOR_HEADER):
        yield b"".join(bytes(row).translate(None, b"\r\n") + b"\n" for row in rows[start : start + _LINES_FOR_HEADER])


def read(blocks: Iterator[Block], opener: Opener) -> Iterator[Part]:
    first = next(blocks)
    keys: dict[str, None] = {}
    loose = set()
    for line in first.data.split(b"\n", _LINES_FOR_HEADER)[:_LINES_FOR_HEADER]:
        with suppress(*_DECODE_ERRORS):
            row = list(leaves(msgspec.json.decode(line, type=dict[str, Any])))
            keys |= dict.fromkeys(key for key, _ in row if not _UNUSABLE_KEY.search(key))
            loose |= {key for key, value in row if isinstance(value, str)}
    if not keys:
        raise NotALogError("it is neither JSON Lines nor iperf3 output")
    keys = dict.fromkeys(innermost(keys))
    if any(map(list_of, keys)):  # Rows come from the throughput's list alone.
        plan = plan_for(list(keys), opener.options)
        own = list_of(plan.header[plan.bindings[THROUGHPUT].place]) if THROUGHPUT in plan.bindings else None
        keys = {key: None for key in keys if list_of(key) in (None, own)}
    if THROUGHPUT in keys:  # The product's own lines leave out what is missing, so more keys may come.
        seen = {plain(key) for key in keys}
        bound = plan_for(list(keys), opener.options).bindings
        later = (*(name for name in FIELDS if name not in ("ue_id", "time")), *opener.options.extras)
        keys |= dict.fromkeys(name for name in later if name not in bound and plain(name) not in seen)
    decoder = LineDecoder(opener.converter(innermost(keys)), loose)

    def decode(block: Block) -> Raw:
        raw = decoder.decode(block.data, block.first_line)
        if block.flaw and not len(raw.lines):
            return raw._replace(faults=[Fault(block.first_line, block.flaw)])
        return raw

    yield Part(decoder.converter, map(decode, chain([first], blocks)))
