"""Whether the feed still has the inputs that the model was trained on."""

import logging
from collections import Counter

import numpy as np

from stream_monitor.throttle import THROTTLED
from throughput_core.errors import printable
from throughput_core.forest.model import ModelInfo
from throughput_core.jit import Array

log = logging.getLogger(__name__)

ABSENT_SAMPLES = 200  # An input that this many samples in a row lack is reported.


class Inputs:
    def __init__(self, info: ModelInfo) -> None:
        presence = {row: info.ranges[each.name].presence for row, each in enumerate(info.inputs)}
        self._usual = {row: share for row, share in presence.items() if share >= 0.5}  # By row: training's share.
        self._names = [printable(each.name) for each in info.inputs]
        self._absent_for: Counter[int] = Counter()
        self._present: Counter[int] = Counter()
        self._samples = 0

    def record(self, inputs: Array) -> None:
        lost, count = [], inputs.shape[1]
        self._samples += count
        for row in self._usual:
            before, is_absent = self._absent_for[row], np.isnan(inputs[row])
            present = count - int(np.count_nonzero(is_absent))
            self._absent_for[row] = int(is_absent[::-1].argmin()) if present else before + count
            self._present[row] += present
            if before < ABSENT_SAMPLES <= self._absent_for[row]:
                lost.append(self._names[row])
        if lost:
            message = "the last %d samples lack inputs that the model was trained on: %s"
            log.warning(message, ABSENT_SAMPLES, ", ".join(lost), extra=THROTTLED)

    def missing(self) -> dict[str, bool]:
        """For each input that training mostly had: whether the feed lacks it now."""
        return {
            self._names[row]: count >= min(ABSENT_SAMPLES, self._samples) for row, count in self._absent_for.items()
        }

    def scarce(self) -> dict[str, float]:
        """The share of all samples that had an input, where that is under half of training's."""
        shares = {row: count / self._samples for row, count in self._present.items()}
        return {self._names[row]: share for row, share in shares.items() if share < self._usual[row] / 2}
