"""JSON Lines, from files and from Kafka messages: one object a line, and a bad line costs only itself."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from replay.blocks import Block
from replay.columns import NotALogError, ReadOptions, plain, plan_for
from replay.convert import Converter, Raw
from replay.parts import Opener, Part
from replay.tally import Fault, Reason, Tally
from throughput_core.fields import FIELDS, THROUGHPUT
from throughput_core.jit import Array

MAX_DEPTH = 500  # Any deeper line is refused; so is one that exhausts the parser before that.
_LINES_FOR_HEADER = 1000
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class LineDecoder:
    """Decodes the keys that a converter's plan uses. Those in `loose` may hold numbers as text."""

    def __init__(self, converter: Converter, loose: Collection[str] = ()) -> None:
        self.converter, plan = converter, converter.plan
        kinds = {binding.place: converter.kind(name) for name, binding in plan.bindings.items()}
        members: list[tuple[str, Any, None]] = []
        self._getters: dict[int, tuple[Callable[[Any], Any], pa.DataType]] = {}
        for place in plan.places:
            kind = "text" if plan.header[place] in loose else kinds.get(place) or "text"
            accepted, usual = {
                "number": (float | None, pa.float64()),
                "time": (float | str | None, pa.float64()),
                "flag": (bool | int | str | None, pa.bool_()),
                "text": (str | int | float | None, pa.string()),
            }[kind]
            members.append((f"f{place}", accepted, None))
            self._getters[place] = attrgetter(f"f{place}"), usual
        names = {f"f{place}": plan.header[place] for place in plan.places}
        self._decode = msgspec.json.Decoder(msgspec.defstruct("Line", members, rename=names, gc=False)).decode

    @classmethod
    def for_feed(cls, options: ReadOptions, tally: Tally) -> "LineDecoder":
        """A feed has no header: its keys are the fields' own names, or those that the user gave."""
        keys = dict.fromkeys([*(options.columns.get(name, name) for name in FIELDS), *options.columns.values()])
        return cls(Converter(plan_for([*(keys | dict.fromkeys(options.extras))], options), options, tally, None))

    def decode(self, lines: Sequence[bytes], numbers: Array) -> Raw:
        """`numbers` names each line in the result."""
        rows: list[Any] = []
        faults: list[Fault] = []
        dropped: list[int] = []
        decoded = map(self._decode, lines)
        while True:
            try:
                rows.extend(decoded)  # After an error this goes on with the next line.
                break
            except _DECODE_ERRORS as error:
                dropped.append(at := len(rows) + len(dropped))
                if lines[at].strip():
                    faults.append(Fault(int(numbers[at]), _reason(error, lines[at])))
        columns = {at: _column(list(map(get, rows)), usual) for at, (get, usual) in self._getters.items()}
        return Raw(columns, np.delete(numbers, dropped) if dropped else numbers, faults)


def _reason(error: Exception, line: bytes) -> Reason:
    if isinstance(error, RecursionError) or line.count(b"[") + line.count(b"{") > MAX_DEPTH:
        return Reason.TOO_DEEP
    if "out of range" in str(error) or re.search(rb":\s*-?(NaN|Infinity)", line):
        return Reason.NOT_FINITE
    return Reason.WRONG_TYPE if isinstance(error, msgspec.ValidationError) else Reason.MALFORMED


def _column(values: list[Any], usual: pa.DataType) -> pa.Array:
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array(values, usual)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def read(blocks: Iterator[Block], opener: Opener) -> Iterator[Part]:
    first = next(blocks)
    keys: dict[str, None] = {}
    loose = set()
    for line in first.data.split(b"\n", _LINES_FOR_HEADER)[:_LINES_FOR_HEADER]:
        with suppress(*_DECODE_ERRORS):
            row = msgspec.json.decode(line, type=dict[str, Any])
            keys |= dict.fromkeys(key for key in row if not re.search(r'["\\\x00-\x1f]', key))
            loose |= {key for key, value in row.items() if isinstance(value, str)}
    if not keys:
        raise NotALogError("it is neither JSON Lines nor iperf3 output")
    if THROUGHPUT in keys:  # The product's own lines leave out what is missing, so more keys may come.
        seen = {plain(key) for key in keys}
        bound = plan_for(list(keys), opener.options).bindings
        later = (*(name for name in FIELDS if name not in ("ue_id", "time")), *opener.options.extras)
        keys |= dict.fromkeys(name for name in later if name not in bound and plain(name) not in seen)
    decoder = LineDecoder(opener.converter(list(keys)), loose)

    def decode(block: Block) -> Raw:
        lines = block.data.split(b"\n")[: block.lines]
        raw = decoder.decode(lines, np.arange(len(lines)) + block.first_line)
        if block.flaw and not len(raw.lines):
            return raw._replace(faults=[Fault(block.first_line, block.flaw)])
        return raw

    yield Part(decoder.converter, map(decode, chain([first], blocks)))
