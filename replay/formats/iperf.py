"""iperf3's output: `--json`, `--json-stream` or plain. Each test is one run, each interval one sample."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from replay.formats import iperf_text
from replay.formats.blocks import Block, whole
from replay.formats.parts import Opener, Part
from replay.parsing.convert import Raw
from replay.parsing.tally import Fault, Reason
from throughput_core.errors import UserError, printable

log = logging.getLogger(__name__)

_HEADER = ("time", "bits_per_second", "protocol", "connections", "direction")
_MOST_LOST_PERCENT = 1.0  # Up to this, what a UDP sender offered passes for what arrived.
_NO_NUMBER = re.compile(rb'(?<=":)\s*-?(nan|inf)\b')  # As old versions print it, which is no JSON.


class _Sum(msgspec.Struct):
    start: float
    seconds: float
    bits_per_second: float
    omitted: bool = False
    lost_packets: int | None = None  # Only a UDP receiver counts them.


class _Interval(msgspec.Struct):
    sum: _Sum
    sum_bidir_reverse: _Sum | None = None


class _Timestamp(msgspec.Struct):
    timesecs: float = 0


class _Test(msgspec.Struct):
    protocol: str | None = None
    num_streams: int | None = None
    reverse: int = 0


class _Start(msgspec.Struct):
    timestamp: _Timestamp = msgspec.field(default_factory=_Timestamp)
    test_start: _Test = msgspec.field(default_factory=_Test)


class _Loss(msgspec.Struct):
    lost_percent: float | None = None


class _End(msgspec.Struct):
    sum: _Loss = msgspec.field(default_factory=_Loss)


class _ServerOutput(msgspec.Struct):
    intervals: list[Any] = []


class _Event(NamedTuple):
    line: int  # In a `--json` document, the interval's number.
    name: str
    data: Any


Shape = TypeVar("Shape", _Start, _End, _ServerOutput)


def read_stream(blocks: Iterable[Block], opener: Opener) -> Iterator[Part]:
    def events() -> Iterator[_Event]:
        for block in blocks:
            for line, text in enumerate(block.data.split(b"\n"), block.first_line):
                if text.strip():
                    try:
                        event = msgspec.json.decode(_NO_NUMBER.sub(b"null", text))
                        yield _Event(line, event["event"], event["data"])
                    except (ValueError, LookupError, TypeError, RecursionError):
                        yield _Event(line, "fault", block.flaw or Reason.MALFORMED)
            yield _Event(0, "pause", None)

    return _tests(events(), opener)


def read_documents(pieces: Iterable[bytes], opener: Opener) -> Iterator[Part]:
    """`--logfile` appends, so a file may hold several documents."""
    text = _NO_NUMBER.sub(b"null", whole(pieces)).decode("utf-8", "replace")

    def events() -> Iterator[_Event]:
        at = 0
        while (at := text.find("{", at)) >= 0:
            try:
                document, at = json.JSONDecoder().raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                raise UserError(f"its JSON is broken or cut short: {error}") from error
            yield from _events_of(document)

    return _tests(events(), opener)


def read_text(pieces: Iterable[bytes], opener: Opener) -> Iterator[Part]:
    documents = iperf_text.documents(whole(pieces).decode("utf-8", "replace"))
    return _tests(chain.from_iterable(map(_events_of, documents)), opener)


def _events_of(document: dict[str, Any]) -> Iterator[_Event]:
    yield _Event(0, "start", document.get("start", {}))
    yield from _numbered(document.get("intervals") or ())
    for name in ("server_output_json", "server_output_text", "end", "error"):
        if name in document:
            yield _Event(0, name, document[name])


def _numbered(intervals: Iterable[Any]) -> list[_Event]:
    return [_Event(number, "interval", interval) for number, interval in enumerate(intervals, 1)]


def _shaped(event: _Event, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(event.data, shape)
    except msgspec.ValidationError as error:
        raise UserError(f"its {event.name} event is not iperf3's: {error}") from error


def _interval(event: _Event) -> _Interval | None:
    try:
        return msgspec.convert(event.data, _Interval) if event.name == "interval" else None
    except msgspec.ValidationError:
        return None


def _tests(events: Iterable[_Event], opener: Opener) -> Iterator[Part]:
    # iperf3 names its own columns and unit, whatever other files in the same command need.
    opener = replace(opener, options=replace(opener.options, columns={}, unit=None, time_format="s", has_header=True))
    starts = 0

    def test_number(event: _Event) -> int:
        nonlocal starts
        starts += event.name == "start"
        return max(starts, 1)

    failures = {}
    for number, own in groupby(events, test_number):
        try:
            yield _test(own, str(number) if number > 1 else "", opener)
        except UserError as error:
            failures[number] = error
    if failures and len(failures) == max(starts, 1):
        raise failures[1]
    for number, failure in failures.items():
        log.warning("skipped test %d of %s: %s", number, opener.label, failure)
        opener.tally.skipped_files[f"test {number} of {opener.label}"] = str(failure)


def _test(events: Iterator[_Event], label: str, opener: Opener) -> Part:
    # Only an interval shows --bidir in iperf3 3.12, and which end wrote the log.
    opening, first = [], None
    for event in events:
        opening.append(event)
        if first := _interval(event):
            break
        if event.name == "error":
            raise UserError(f"iperf3 failed: {printable(str(event.data))}")
    events = chain(opening, events)
    start = _shaped(opening[0], _Start) if opening[0].name == "start" else _Start()
    is_both = bool(first and first.sum_bidir_reverse)
    if is_both and opener.options.direction == "uplink":
        events, first, is_both = map(_forward, events), first and _Interval(first.sum), False
    is_downlink = bool(start.test_start.reverse) or is_both
    if first and start.test_start.protocol == "UDP" and (first.sum_bidir_reverse or first.sum).lost_packets is None:
        events = _as_received(events, is_downlink)
    direction = "downlink" if is_downlink else "uplink"
    note = f"iperf3, {direction} ({'server to client' if is_downlink else 'client to server'})"
    return Part(opener.converter(_HEADER, label), _intervals(events, start, direction, opener), note)


def _forward(event: _Event) -> _Event:
    return event._replace(data={"sum": event.data["sum"]}) if _interval(event) else event


def _as_received(events: Iterator[_Event], is_servers_log: bool) -> Iterator[_Event]:
    """A UDP sender logs the rate that it offers, and learns only at the end what arrived."""
    if is_servers_log:  # It is never told, and reports no loss.
        raise UserError("a UDP server logs the rate that it offers, and not what arrives: read the client's log")
    log.info("a UDP sender's log is read once its test has ended, as only then does it show what arrived")
    sent = []
    for event in events:
        sent.append(event)
        if event.name.startswith("server_output") and (received := _received(event)):
            return iter(received)
    ends = [_shaped(event, _End).sum.lost_percent for event in sent if event.name == "end"]
    if ends and ends[0] is not None and ends[0] <= _MOST_LOST_PERCENT:
        return iter(sent)
    loss = "ends before it shows the loss" if not ends or ends[0] is None else f"lost {ends[0]:.0f}% of its packets"
    raise UserError(
        f"a UDP sender logs the rate that it offers, and this test {loss}: "
        "read the server's log, or run iperf3 with --get-server-output"
    )


def _received(event: _Event) -> list[_Event]:
    """The intervals of `--get-server-output`, which is text unless the server too ran with `--json`."""
    if event.name == "server_output_json":
        return _numbered(_shaped(event, _ServerOutput).intervals)
    return _numbered(iperf_text.intervals(str(event.data)))


def _intervals(events: Iterable[_Event], start: _Start, direction: str, opener: Opener) -> Iterator[Raw]:
    rows: list[tuple[int, float, float]] = []
    faults: list[Fault] = []
    test, usual_s = start.test_start, 0.0
    for event in chain(events, [_Event(0, "pause", None)]):
        line, name, data = event
        if interval := _interval(event):
            total = interval.sum_bidir_reverse or interval.sum
            if total.omitted:
                opener.tally.not_samples["warm_up"] += 1
            elif total.seconds < usual_s / 10:  # The sliver at the end of a test is no measurement.
                opener.tally.not_samples["partial_interval"] += 1
            else:
                usual_s = total.seconds
                rows.append((line, round(start.timestamp.timesecs + total.start, 3), total.bits_per_second))
        elif name in ("interval", "fault"):
            faults.append(Fault(line, data if name == "fault" else Reason.MALFORMED))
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
            opener.tally.skipped_files[f"the rest of {opener.label}"] = f"iperf3 failed: {printable(str(data))}"
