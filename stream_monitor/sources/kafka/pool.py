"""Pools each period's sums among the daemons of a group, so that they find what one daemon would.

Each sends its own sums, reads everyone's, and judges every cell alike, so any of them can take over at once. A period
is judged when every partition of the feed has been reported past it. An event is announced by the daemon that holds the
partition which its cell hashes to; the others keep it until they hear that it was.
"""

import logging
import math
import statistics
import threading
import time
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from stream_monitor.monitoring.cells.periods import OpenPeriods
from stream_monitor.monitoring.cells.rules import period_end
from stream_monitor.monitoring.events import Event
from stream_monitor.monitoring.monitors import Monitors
from stream_monitor.sources.kafka.pool_messages import Report, Sums, as_periods, as_sums, decode
from stream_monitor.throttle import THROTTLED
from throughput_core.clock import GRACE_S
from throughput_core.jit import Array
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.follower import Follower
from throughput_core.kafka.producer import Producer
from throughput_core.state.stored import Parts, Stored

log = logging.getLogger(__name__)

PATIENCE_S = 60.0  # A partition that nobody has reported on for this long is not waited for.
_REACH_S = 2 * 3600  # A daemon without a checkpoint learns the cells' normals from this far back.
_EXCHANGE_EVERY_S, _REPORT_EVERY_S = 0.1, 5.0
_MOST_POLLED = 50_000


class _Heard(NamedTuple):
    at: float  # By the messages' timestamps, so that a backlog of them is judged as it was live.
    sent_through: float
    is_idle: bool


class _Saved(msgspec.Struct):
    topic: str
    offsets: dict[int, int]


class Pool(Stored):
    def __init__(self, topic: str, group: str, monitors: Monitors) -> None:
        self._topic, self._group, self._monitors, self._cells = topic, group, monitors, monitors.cells
        self._outbox: list[Array] = []
        self._cells.outbox, self._open = self._outbox, OpenPeriods()
        self._offsets: Mapping[int, int] = {}
        self._heard: dict[tuple[int, int], _Heard] = {}  # By a partition of this topic, and one of the feed.
        self._clocks: dict[int, tuple[float, float]] = {}  # The first and the latest timestamp in each of the former.
        self._announced_through: dict[int, float] = {}
        self._unannounced: list[Event] = []
        self._written_through, self._report = -math.inf, Report(group, [], None, None, False)
        self._exchanged_at = self._reported_at = -math.inf
        self.are_all_idle = False

    def connect(self, connection: Connection, stop: threading.Event) -> "Pool":
        self._producer = Producer(connection, self._topic, stop)
        self._follower = Follower(connection, self._topic, self._offsets, _REACH_S, stop)
        self._offsets = self._follower.offsets
        return self

    def exchange(self, held: Sequence[int], partition_count: int, is_idle: bool) -> None:
        """Call often. `held` are this daemon's partitions of the feed."""
        if not partition_count or (time.monotonic() - self._exchanged_at < _EXCHANGE_EVERY_S and not self._outbox):
            return
        self._exchanged_at = time.monotonic()
        self._receive()
        self._send_sums()
        self._send_report(held, is_idle)
        self._judge(partition_count)
        self._announce(held, partition_count)

    def flush(self) -> None:
        """Call once the events are durable."""
        self._send_sums()
        self._producer.flush()
        self._written_through = self._cells.health.judged_through

    def close(self) -> None:
        self._producer.close()
        self._follower.close()

    def _send_sums(self) -> None:
        while self._outbox:
            periods, table = self._outbox.pop(0), self._cells.table
            names = [table.raw_name(slot) or None for slot in table.keys.peek(periods["cell"].copy())[0].tolist()]
            for sums in as_sums(periods, self._group, names):
                self._producer.send((sums.cell_id or "").encode(), msgspec.json.encode(sums))

    def _send_report(self, held: Sequence[int], is_idle: bool) -> None:
        through = (
            each if math.isfinite(each) else None for each in (self._cells.closed_through, self._written_through)
        )
        report = Report(self._group, list(held), next(through), next(through), is_idle)
        if self._follower.partitions and (
            report != self._report or time.monotonic() - self._reported_at > _REPORT_EVERY_S
        ):
            self._report, self._reported_at = report, time.monotonic()
            for partition in self._follower.partitions:
                self._producer.send(None, msgspec.json.encode(report), partition=partition)

    def _receive(self) -> None:
        parts = []
        for message in self._follower.poll(_MOST_POLLED):
            try:
                said = decode(message.value or b"")
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                place = f"{self._topic}, partition {message.partition}, offset {message.offset}"
                log.warning("%s is no message of a daemon: %.100r", place, str(error), extra=THROTTLED)
                continue
            if said.group == self._group:
                if isinstance(said, Sums):
                    parts.append(said)
                else:
                    self._hear(said, message.partition, message.timestamp / 1000)
        if parts:
            with self._monitors.lock:
                periods = as_periods(parts)
                self._cells.table.enrol(periods["cell"].copy(), pa.array([part.cell_id for part in parts], pa.string()))
            rules = self._cells.health.rules  # A daemon that is still measuring the cadence may have other periods.
            periods["end"] = [period_end(end - rules.period_s / 2, rules) for end in periods["end"].tolist()]
            self._open.add(periods)

    def _hear(self, report: Report, partition: int, at: float) -> None:
        first, latest = self._clocks.get(partition, (at, at))
        # After a time when no daemon ran, each partition is waited for afresh.
        self._clocks[partition] = at if at - latest > PATIENCE_S else first, max(at, latest)
        for held in report.partitions:
            self._heard[partition, held] = _Heard(at, _time(report.sent_through), report.is_idle)
            self._announced_through[held] = _time(report.announced_through)

    def _progress(self, partition_count: int) -> list[_Heard]:
        """Of each pair of partitions that is still waited for."""
        progress, unheard = [], _Heard(-math.inf, -math.inf, False)
        for partition in self._follower.partitions:
            first, latest = self._clocks.get(partition, (0, 0))
            heard = (self._heard.get((partition, held), unheard) for held in range(partition_count))
            progress += [each for each in heard if latest - max(each.at, first) <= PATIENCE_S]
        return progress

    def _judge(self, partition_count: int) -> None:
        if not (progress := self._progress(partition_count)):
            return
        # Not the furthest, which may be a daemon whose few UEs have a wrong clock.
        known = [each.sent_through for each in progress if math.isfinite(each.sent_through)]
        health, usual = self._cells.health, statistics.median_low(known or [-math.inf])
        self.are_all_idle = all(each.is_idle for each in progress)
        through = min((each.sent_through for each in progress if not each.is_idle), default=usual)
        is_set_back = -math.inf < usual < health.judged_through - 2 * health.rules.lateness_s
        if through > health.judged_through or is_set_back:
            periods = self._open.close(through)
            # A part that comes after its period was judged is a repeat, or from a daemon that was given up on.
            if len(periods := periods if is_set_back else periods[periods["end"] > health.judged_through]):
                with self._monitors.lock:
                    self._unannounced += health.judge(periods, lambda end: end + GRACE_S)

    def _announce(self, held: Sequence[int], partition_count: int) -> None:
        events, self._unannounced = self._unannounced, []
        for event in events:
            owner = zlib.crc32((event.cell_id or "").encode()) % partition_count
            if event.time - GRACE_S > self._announced_through.get(owner, -math.inf):
                if owner in held:
                    self._monitors.events.announce([event])
                else:
                    self._unannounced.append(event)

    def snapshot(self) -> dict[str, Array]:
        saved = msgspec.json.encode(_Saved(self._topic, dict(self._offsets)))
        return Parts({"periods": self._open}).snapshot() | {"place": np.frombuffer(saved, np.uint8)}

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        if (
            "place" in arrays
            and (saved := msgspec.json.decode(arrays["place"].tobytes(), type=_Saved)).topic == self._topic
        ):
            self._offsets = saved.offsets
            Parts({"periods": self._open}).restore(arrays)


def _time(reported: float | None) -> float:
    return -math.inf if reported is None else reported
