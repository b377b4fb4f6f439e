"""Logs, or standard input, as the source."""

import time

from replay import playback
from replay.logs import Logs
from replay.prefetch import prefetch
from stream_monitor.daemon import BATCH_ROWS, Daemon
from stream_monitor.status import Status
from throughput_core.errors import UserError
from throughput_core.forest.model import Model

_SMALL_BATCH_ROWS = 256  # While a slow predictor is at work, so that the gauges stay fresh.
_SLOW_BATCH_S = 0.5


class FileSource:
    is_topic = False

    def __init__(self, logs: Logs, status: Status, speed: float | None = None, loop: bool = False) -> None:
        if logs.is_live and loop:
            raise UserError("standard input cannot be played again, so it cannot loop")
        self._logs, self._options, self._speed, self._loop = logs, logs.options, speed, loop
        self.tally, self.status, self.title, self.is_replay = logs.tally, status, logs.title, not logs.is_live

    def read_for(self, model: Model | None) -> None:
        self._logs.options = self._options.for_model(model)

    def run(self, daemon: Daemon) -> None:
        self.status.waiting_for = None
        played = playback.paced(playback.in_turn(self._logs, self._loop), self._speed, daemon.requests.stop)
        size = _SMALL_BATCH_ROWS
        for samples, times, _ in prefetch(played, keep_waiting=daemon.heartbeat):
            start = 0
            while start < len(times) and daemon.heartbeat():
                began = time.monotonic()
                end = start + min(size, daemon.most_at_once)
                daemon.process(samples[start:end], times[start:end], {})
                start = end
                size = _SMALL_BATCH_ROWS if time.monotonic() - began > _SLOW_BATCH_S else min(2 * size, BATCH_ROWS)
            if daemon.requests.stop.is_set():
                break
        daemon.flush()
