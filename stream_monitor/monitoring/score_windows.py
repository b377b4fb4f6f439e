"""The errors of the scores, by radio type, activity and scope."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_monitor.monitoring.radios import RADIO_NAMES
from stream_monitor.monitoring.sums import NO_GROUP, Batch, Group, Layout, merged
from stream_monitor.monitoring.windows import Windows
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import BOUNDS
from throughput_core.jit import Array
from throughput_core.predictors.predictor import Predictor

ALL = "all"

# A sample counts in its radio type's group, and in those of these that apply to it. Each scope's group follows.
_GROUP_NAMES = (*RADIO_NAMES, "idle", "active", "after_idle", "after_active")
_IDLE, _ACTIVE, _AFTER_IDLE, _AFTER_ACTIVE, _FIRST_SCOPE = range(len(RADIO_NAMES), len(_GROUP_NAMES) + 1)


class Scope(NamedTuple):
    name: str
    group: Group
    predictors: tuple[str, ...]  # Those that scored all of its samples.


class Summary:
    """One window, or the whole run."""

    def __init__(self, groups: Array, predictors: tuple[str, ...], scopes: Sequence[str]) -> None:
        everywhere = tuple(name for name in predictors if name not in scopes)

        def group(at: int) -> Group:
            return Group(groups[at], predictors)

        self.all = Group(merged(groups[: len(RADIO_NAMES)]), predictors)
        self.by_radio = {name: group(at) for at, name in enumerate(RADIO_NAMES)}
        self.by_activity = {"true": group(_ACTIVE), "false": group(_IDLE)}
        self.by_previous_activity = {"true": group(_AFTER_ACTIVE), "false": group(_AFTER_IDLE)}
        self.everywhere = Scope(ALL, self.all, everywhere)
        # A predictor that chooses its samples is compared with the others on those.
        self.chosen = [Scope(name, group(at), (*everywhere, name)) for at, name in enumerate(scopes, _FIRST_SCOPE)]
        self.scopes = [self.everywhere, *self.chosen]


class ScoreWindows(Windows):
    def __init__(self, names: Sequence[str], predictors: Sequence[Predictor]) -> None:
        self._predictors = tuple(each.name for each in predictors)
        self._scopes = [each.name for each in predictors if not each.sees_every_sample]
        super().__init__(names, Layout((*_GROUP_NAMES, *self._scopes), self._predictors))

    def record(self, scores: Scores, radios: Array) -> None:
        measured, active = scores.outcome
        groups = np.empty((3 + len(self._scopes), len(measured)), np.int8)
        groups[0], groups[1] = radios, _AFTER_IDLE + scores.features.follows_active
        groups[2] = np.where(np.isnan(active), NO_GROUP, _IDLE + (active != 0))
        for at, name in enumerate(self._scopes):
            groups[3 + at] = np.where(np.isnan(scores.of(name)), NO_GROUP, _FIRST_SCOPE + at)
        predicted = np.stack([scores.of(name) for name in self._predictors])
        lower, upper = map(scores.of, BOUNDS)
        batch = Batch(measured.copy(), scores.features.last, lower, upper, predicted, groups)
        self.add(batch, scores.timing, slice(None), scores.is_repeat)

    def read(self, name: str | None = None) -> Summary:
        """A window, or the whole run."""
        return Summary(self.sums(name), self._predictors, self._scopes)
