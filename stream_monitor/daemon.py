"""What every source drives: the pipeline, its outputs, reloads, and the signs of life."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from replay.parsing.tally import Tally
from stream_monitor.monitoring.monitors import Monitors
from stream_monitor.outputs.output import Origins, Output
from stream_monitor.pipeline import Pipeline, Scores
from stream_monitor.retraining.retrainer import Retrainer
from stream_monitor.status import Status
from stream_monitor.throttle import THROTTLED
from throughput_core.errors import UserError, setting
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.samples import Samples

log = logging.getLogger(__name__)

# Large enough to hide Python's overhead, and small enough to stay in cache. With a power of two,
# the rows of a feature matrix would all compete for the same cache lines.
BATCH_ROWS = 16_064
_WATCH_S = 15.0


class Source(Protocol):
    tally: Tally
    status: Status
    is_topic: bool

    @property
    def title(self) -> str: ...

    @property
    def is_replay(self) -> bool:
        """Whether its samples were recorded, and so may come by the million."""

    def read_for(self, model: Model | None) -> None:
        """From now on, also read what a model needs."""

    def run(self, daemon: "Daemon") -> None:
        """Have the daemon process samples until they end, or its heartbeat says to stop."""


@dataclass(frozen=True)
class Requests:
    """What signals ask of the daemon."""

    stop: threading.Event = field(default_factory=threading.Event)
    reload: threading.Event = field(default_factory=threading.Event)
    accept: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Daemon:
    source: Source
    pipeline: Pipeline
    monitors: Monitors
    outputs: Sequence[Output]
    requests: Requests
    model_path: Path | None
    on_heartbeat: Callable[[], None]
    retrainer: Retrainer | None = None

    def run(self) -> None:
        done, self.source.status.cadence = threading.Event(), self.pipeline.cadence
        self.source.read_for(self.pipeline.model)
        threading.Thread(target=_watch, args=(self.source.status, done), daemon=True).start()
        try:
            self.source.run(self)
        finally:
            done.set()
            if self.retrainer:
                self.retrainer.close()

    @property
    def most_at_once(self) -> int:
        """Of a replay's samples."""
        return self.retrainer.samples_to_review if self.retrainer and self.source.is_replay else BATCH_ROWS

    def process(self, samples: Samples, times: Array, origins: Origins) -> Scores:
        began, status = time.monotonic(), self.source.status
        evictions = (series := self.pipeline.history.series).evictions
        scores = self.pipeline.process(samples, times)
        if series.evictions > evictions:
            message = "more than %d UEs are live, which makes scores and alarms worse: raise %s"
            log.warning(message, series.capacity, setting("max_ues"), extra=THROTTLED)
        for output in self.outputs:
            output.write(scores, origins)
        if self.retrainer:
            self.retrainer.follow(scores)
        self._write_events()
        status.cadence = self.pipeline.cadence
        status.last_sample_at = status.heartbeat_at = time.monotonic()
        status.busy_s += status.last_sample_at - began
        if self.retrainer and self.source.is_replay:
            self.retrainer.collect_candidate(keep_waiting=self.heartbeat)
        return scores

    def _write_events(self) -> None:
        if events := self.monitors.events.take():
            for output in self.outputs:
                output.announce(events)

    def flush(self) -> None:
        self._write_events()
        for output in self.outputs:
            output.flush()

    def heartbeat(self) -> bool:
        """Called between batches, and often when there are none. Says whether to go on."""
        self.source.status.heartbeat_at = time.monotonic()
        if self.requests.reload.is_set():
            self.requests.reload.clear()
            self._reload()
        if self.requests.accept.is_set():
            self.requests.accept.clear()
            self._accept()
        if self.retrainer and not self.source.is_replay:
            self.retrainer.collect_candidate()
        self._write_events()
        self.on_heartbeat()
        return not self.requests.stop.is_set()

    def _accept(self) -> None:
        log.info("the levels that are now at fault are accepted as normal")
        with self.monitors.lock:
            self.monitors.cells.health.accept()
        if self.retrainer:
            self.retrainer.accept()

    def _reload(self) -> None:
        old, status = self.pipeline.model, self.source.status
        if not (self.model_path and old):
            log.warning("nothing to reload: started without a model")
            return
        try:
            model = Model.load(self.model_path)
            self.pipeline.check(model)
            self.source.read_for(model)
        except UserError as error:
            status.reloads["failure"] += 1
            log.error("keeping model %s: %s", old.identity, error)
            return
        if model.identity != old.identity:
            self.pipeline.use(model)
        if self.retrainer:
            self.retrainer.override(model)
        status.reloads["success"] += 1
        status.model_loaded_at = time.time()
        log.info("loaded model %s from %s", model.identity, self.model_path)


def _watch(status: Status, done: threading.Event) -> None:
    """Speak up if the main loop stalls."""
    while not done.wait(_WATCH_S):
        if status.stall_s > _WATCH_S and not status.waiting_for:
            log.error("%s; no sample is lost meanwhile", status.why_not_ready)
