"""The path of every sample, whatever its source: score it, then record how the scores did."""

import logging
import threading
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from stream_monitor.cells import Cells
from stream_monitor.drift import Drift, Reading
from stream_monitor.logbook import THROTTLED
from stream_monitor.scorer import Scorer, Scores
from stream_monitor.windows import Windows
from throughput_core.errors import printable
from throughput_core.features.history import HISTORY_FEATURES, LATE
from throughput_core.forest.model import Model
from throughput_core.jit import Array
from throughput_core.samples import Samples

log = logging.getLogger(__name__)

ABSENT_SAMPLES = 200  # An input that this many samples in a row lack is reported.

_REASON_TEXTS = {
    "error": "its error is lastingly worse than on its held-out runs",
    "throughput_range": "throughput has left the range it was trained on",
    "input_range": "an input has left the range it was trained on",
}


class Monitor:
    def __init__(self, scorer: Scorer, windows: Mapping[str, int], watched_cells: Sequence[str] = ()) -> None:
        self.scorer, self.windows, self.cells = scorer, Windows(windows), Cells(watched_cells)
        self.drift = Drift(scorer.model.info) if scorer.model else None
        self.lock = threading.Lock()  # Held by whoever reads or changes the figures.
        self.samples = self.late_samples = self.drift_alarms = 0
        self._absent_for: Counter[str] = Counter()
        self._present: Counter[str] = Counter()  # For each input, of
        self._offered: Counter[str] = Counter()  # the samples scored by a model that has it.

    def use(self, model: Model) -> None:
        with self.lock:
            self.scorer.use(model)
            self.drift = Drift(model.info)
            self._absent_for.clear()

    def process(self, samples: Samples, times: Array) -> Scores:
        scores = self.scorer.score(samples, times)
        with self.lock:
            is_misfit, changes = self.drift.observe(scores) if self.drift else (np.zeros(len(times), np.bool_), [])
            collapsed = self.cells.record(scores, is_misfit)
            self.windows.record(scores)
            self.samples += len(samples)
            self.late_samples += int(np.count_nonzero(scores.features.status == LATE))
            self.drift_alarms += sum(bool(change.reasons) for change in changes)
            lost = self._follow_inputs(scores)
        for change in changes:
            self._announce(change)
        for cell in collapsed:
            message = "cell %s has collapsed: its active UEs get far less than its recent %.1f Mbit/s"
            log.warning(message, cell.name, cell.level_mbps, extra=THROTTLED)
        if lost:
            log.warning(
                "the last %d samples lack inputs that the model was trained on: %s",
                ABSENT_SAMPLES,
                ", ".join(lost),
                extra=THROTTLED,
            )
        return scores

    def missing_inputs(self) -> dict[str, bool]:
        """For each input that training mostly had: whether the feed lacks it."""
        limit = min(ABSENT_SAMPLES, self.samples)
        return {printable(name): count >= limit for name, count in self._absent_for.items()}

    def scarce_inputs(self) -> dict[str, float]:
        """The share of the whole run's samples that had an input, where that is under half of training's."""
        ranges = self.scorer.model.info.ranges if self.scorer.model else {}
        shares = {name: self._present[name] / count for name, count in self._offered.items() if name in ranges}
        return {printable(name): share for name, share in shares.items() if share < ranges[name].presence / 2}

    def _follow_inputs(self, scores: Scores) -> list[str]:
        """Gives the inputs that have just gone missing."""
        if not (model := self.scorer.model):
            return []
        lost = []
        for each, values in zip(model.info.inputs, scores.features.values[len(HISTORY_FEATURES) :], strict=True):
            if model.info.ranges[each.name].presence >= 0.5:
                before, is_absent = self._absent_for[each.name], np.isnan(values)
                present = len(values) - int(np.count_nonzero(is_absent))
                self._absent_for[each.name] = int(is_absent[::-1].argmin()) if present else before + len(values)
                self._present[each.name] += present
                self._offered[each.name] += len(values)
                if before < ABSENT_SAMPLES <= self._absent_for[each.name]:
                    lost.append(printable(each.name))
        return lost

    def _announce(self, change: Reading) -> None:
        if not change.reasons:
            log.info("drift alarm cleared: the model fits the feed again")
            return
        moved = [
            f"{printable(each.name)} ({each.outside:.0%} out of range"
            + (")" if each.shift is None else f", mean {each.shift:+.1f} sd)")
            for each in change.signals[:3]
        ]
        details = {
            "Moved most": moved,
            "Radio types most affected": change.radio_types[:2],
            "Cells most affected": self.cells.most_misfit(self.scorer.clock.now, 3),
        }
        log.warning(
            "drift alarm: the model no longer fits this feed, as %s. %s",
            " and ".join(_REASON_TEXTS[reason] for reason in change.reasons),
            " ".join(f"{title}: {', '.join(names)}." for title, names in details.items() if names),
        )
