"""iperf3's `--json` and `--json-stream` output. Each test is one run, each interval one sample."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from replay.blocks import Block, whole
from replay.convert import Raw
from replay.parts import Opener, Part
from replay.tally import Fault, Reason
from throughput_core.errors import UserError, printable

_HEADER = ("time", "bits_per_second", "protocol", "connections", "direction")


class _Sum(msgspec.Struct):
    start: float
    seconds: float
    bits_per_second: float
    omitted: bool = False


class _Interval(msgspec.Struct):
    sum: _Sum
    sum_bidir_reverse: _Sum | None = None


class _Timestamp(msgspec.Struct):
    timesecs: float = 0


class _Test(msgspec.Struct):
    protocol: str | None = None
    num_streams: int | None = None
    reverse: int = 0
    bidir: int = 0


class _Start(msgspec.Struct):
    timestamp: _Timestamp = msgspec.field(default_factory=_Timestamp)
    test_start: _Test = msgspec.field(default_factory=_Test)


class _Event(NamedTuple):
    line: int  # In a `--json` document, the interval's number.
    name: str
    data: Any


def read_stream(blocks: Iterable[Block], opener: Opener) -> Iterator[Part]:
    def events() -> Iterator[_Event]:
        for block in blocks:
            for line, text in enumerate(block.data.split(b"\n"), block.first_line):
                if text.strip():
                    try:
                        event = msgspec.json.decode(text)
                        yield _Event(line, event["event"], event["data"])
                    except (ValueError, LookupError, TypeError, RecursionError):
                        yield _Event(line, "fault", block.flaw or Reason.MALFORMED)
            yield _Event(0, "pause", None)

    return _tests(events(), opener)


def read_documents(pieces: Iterable[bytes], opener: Opener) -> Iterator[Part]:
    """`--logfile` appends, so a file may hold several documents."""
    text = whole(pieces).decode("utf-8", "replace")

    def events() -> Iterator[_Event]:
        at = 0
        while (at := text.find("{", at)) >= 0:
            try:
                document, at = json.JSONDecoder().raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                raise UserError(f"its JSON is broken or cut short: {error}") from error
            yield _Event(0, "start", document.get("start", {}))
            for number, interval in enumerate(document.get("intervals") or (), 1):
                yield _Event(number, "interval", interval)
            if "error" in document:
                yield _Event(0, "error", document["error"])

    return _tests(events(), opener)


def _tests(events: Iterable[_Event], opener: Opener) -> Iterator[Part]:
    # iperf3 names its own columns and unit, whatever other files in the same command need.
    opener = replace(opener, options=replace(opener.options, columns={}, unit=None, time_format=None))
    starts = 0

    def test_number(event: _Event) -> int:
        nonlocal starts
        starts += event.name == "start"
        return max(starts, 1)

    for number, own in groupby(events, test_number):
        first = next(own)
        try:
            start = msgspec.convert(first.data, _Start) if first.name == "start" else _Start()
        except msgspec.ValidationError as error:
            raise UserError(f"its start event is not iperf3's: {error}") from error
        downlink = start.test_start.reverse or start.test_start.bidir
        direction = "downlink" if downlink else "uplink"
        note = f"iperf3, {direction} ({'server to client' if downlink else 'client to server'})"
        converter = opener.converter(_HEADER, str(number) if number > 1 else "")
        batches = _intervals(chain([first], own), start, direction, opener)  # noqa: B031
        yield Part(converter, batches, note)


def _intervals(events: Iterable[_Event], start: _Start, direction: str, opener: Opener) -> Iterator[Raw]:
    rows: list[tuple[int, float, float]] = []
    faults: list[Fault] = []
    test, usual_s = start.test_start, 0.0
    for line, name, data in chain(events, [_Event(0, "pause", None)]):
        if name == "interval":
            try:
                interval = msgspec.convert(data, _Interval)
            except msgspec.ValidationError:
                faults.append(Fault(line, Reason.MALFORMED))
                continue
            total = interval.sum_bidir_reverse or interval.sum
            if total.omitted:
                opener.tally.not_samples["warm_up"] += 1
            elif total.seconds < usual_s / 10:  # The sliver at the end of a test is no measurement.
                opener.tally.not_samples["partial_interval"] += 1
            else:
                usual_s = total.seconds
                rows.append((line, round(start.timestamp.timesecs + total.start, 3), total.bits_per_second))
        elif name == "fault":
            faults.append(Fault(line, data))
        elif name in ("pause", "error") and (rows or faults):
            lines, times, rates = np.array(rows).reshape(-1, 3).T
            constants = (
                pa.array([test.protocol] * len(rows), pa.string()),
                pa.array([test.num_streams] * len(rows), pa.float64()),
                pa.array([direction] * len(rows), pa.string()),
            )
            yield Raw(dict(enumerate((pa.array(times), pa.array(rates), *constants))), lines.astype(int), faults)
            rows, faults = [], []
        if name == "error":
            message = f"iperf3 failed: {printable(str(data))}"
            if not usual_s:
                raise UserError(message)
            opener.tally.skipped_files[f"the rest of {opener.label}"] = message
