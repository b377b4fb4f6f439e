"""What a file replay and a live feed share: the monitor, its outputs, and reloads."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from replay.parsing.tally import Tally
from replay.playback import Played
from replay.prefetch import prefetch
from stream_monitor.monitor import Monitor
from stream_monitor.scorer import RIVER_ROW, Scores
from stream_monitor.sinks import Origins, Sink
from stream_monitor.status import Status
from throughput_core.clock import LONGEST_GAP_S
from throughput_core.errors import UserError
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.samples import Samples

log = logging.getLogger(__name__)

# Large enough to hide Python's overhead, and small enough to stay in cache. With a power of two,
# the rows of a feature matrix would all compete for the same cache lines.
BATCH_ROWS = 16_064
_RIVER_ROWS = 256  # About this many in a batch, so that gauges stay fresh while River works.
_WATCH_S = 15.0


@dataclass
class Daemon:
    monitor: Monitor
    tally: Tally = field(default_factory=Tally)
    status: Status = field(default_factory=Status)
    model_path: Path | None = None
    sinks: list[Sink] = field(default_factory=list)
    on_beat: Callable[[], None] = lambda: None
    on_model: Callable[[Model], None] = lambda _: None  # Tells the source, which may need to read new inputs.
    stop: threading.Event = field(default_factory=threading.Event)
    _wants_reload: bool = False

    def process(self, samples: Samples, times: Array, origins: Origins) -> Scores:
        began = time.monotonic()
        if self.status.silence_s > LONGEST_GAP_S:  # The feed's clock closes up a gap this long.
            with self.monitor.lock:
                self.monitor.windows.clear()
        scores = self.monitor.process(samples, times)
        for sink in self.sinks:
            sink.write(scores, origins)
        self.status.last_sample_at = self.status.heartbeat_at = time.monotonic()
        self.status.busy_s += self.status.last_sample_at - began
        return scores

    def flush(self) -> None:
        for sink in self.sinks:
            sink.flush()

    def beat(self) -> bool:
        """Called between batches, and often when there are none. Says whether to go on."""
        self.status.heartbeat_at = time.monotonic()
        if self._wants_reload:
            self._wants_reload = False
            self._reload()
        self.on_beat()
        return not self.stop.is_set()

    def replay(self, played: Iterable[Played]) -> None:
        """Score recorded samples until they end, waiting for River."""
        if challenger := self.monitor.scorer.challenger:
            challenger.has_time = lambda: not self.stop.is_set()
        self.status.waiting_for = None
        size = _RIVER_ROWS if challenger else BATCH_ROWS
        for samples, times in prefetch(played, keep_waiting=self.beat):
            start = 0
            while start < len(times) and self.beat():
                scores = self.process(samples.slice(start, size), times[start : start + size], {})
                start += size
                by_river = np.count_nonzero(~np.isnan(scores.mbps[RIVER_ROW]))
                size = _RIVER_ROWS if by_river > 4 * _RIVER_ROWS else min(2 * size, BATCH_ROWS)
            if self.stop.is_set():
                break
        self.flush()

    def ask_for_reload(self) -> None:
        self._wants_reload = True

    @contextmanager
    def supervised(self) -> Iterator[None]:
        """Speak up if the main loop stalls."""

        def watch() -> None:
            while not done.wait(_WATCH_S):
                if self.status.stall_s > _WATCH_S and not self.status.waiting_for:
                    log.error("%s; no sample is lost meanwhile", self.status.why_not_ready)

        done = threading.Event()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _reload(self) -> None:
        old = self.monitor.scorer.model
        if not (self.model_path and old):
            log.warning("nothing to reload: started without --model")
            return
        try:
            model = Model.load(self.model_path)
            self.on_model(model)
        except UserError as error:
            self.status.reloads["failure"] += 1
            log.error("keeping model %s: %s", old.identity, error)
            return
        if model.identity != old.identity:
            self.monitor.use(model)
        self.status.reloads["success"] += 1
        self.status.model_loaded_at = time.time()
        log.info("loaded model %s from %s", model.identity, self.model_path)
