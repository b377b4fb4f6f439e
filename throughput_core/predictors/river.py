"""`river`: River's adaptive random forest, on the same features and target as the boosted forest."""

import logging
import math
import pickle
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np

from throughput_core.accuracy import RIVER
from throughput_core.features.history import FIRST, FOLLOWS
from throughput_core.forest.model import Model
from throughput_core.jit import Array, kernel
from throughput_core.predictors.budget import Budget, UntilStopped
from throughput_core.predictors.predictor import Count, Predictor, Questions
from throughput_core.target import to_change, to_mbps

log = logging.getLogger(__name__)

MOST_FOLLOWED = 16  # The series that River follows at one time.
FREE_SAMPLES = 50_000  # Of a file replay, River sees this many samples, and then
REPLAY_SHARE = 0.01  # this share.
_TARGET_CAP = 2.0

_FOLLOWED = np.dtype([("slot", "u4"), ("seen", "f8")])


class River(Predictor):
    """It chooses whole series from the samples alone, so that a replay repeats exactly."""

    name, sees_every_sample = RIVER, False
    STORED, depends_on_model = ("followed",), True

    def __init__(
        self,
        model: Model | None,
        follows_all: bool = False,
        free_samples: float = FREE_SAMPLES,
        budget: Budget | None = None,
    ) -> None:
        self._inputs = model and model.info.inputs
        self._follows_all, self._free_samples, self._budget = follows_all, float(free_samples), budget or UntilStopped()
        self._credit = np.array([free_samples], np.float64)
        self.followed = np.array([(0, -np.inf)] * MOST_FOLLOWED, _FOLLOWED)
        self._skipped = self._drifts = self._warnings = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        from river.forest import ARFRegressor  # Slow to import, and not needed with River off.
        from river.tree.splitter import QOSplitter

        # Leaves that hold a mean cannot predict beyond their targets, as the default linear ones do.
        # The depth, and quantised features of a limited range, bound the memory.
        self._forest: Any = ARFRegressor(
            n_models=10,
            max_features=8,
            max_depth=8,
            grace_period=200,
            leaf_prediction="mean",
            splitter=QOSplitter(radius=0.1),
            seed=0,
        )
        self._names: tuple[str, ...] | None = None  # The forest knows its features by their places in these.

    def use(self, model: Model) -> None:
        if model.info.inputs != self._inputs:
            self._inputs = model.info.inputs
            self._start_afresh()

    def predict(self, questions: Questions) -> Array:
        is_followed = self._follows_all or np.isin(questions.features.slots, self.followed["slot"])
        answers = np.full((1, len(questions)), np.nan)
        for i in np.flatnonzero(is_followed & (questions.features.status == FOLLOWS)).tolist():
            answers[0, i] = self._predict_one(questions, i, self._x(questions, i))
        return answers

    def learn(self, questions: Questions, measured: Array) -> None:
        self.predict_then_learn(questions, measured)

    def predict_then_learn(self, questions: Questions, measured: Array) -> Array:
        features, forest = questions.features, self._forest
        is_chosen = features.status == FOLLOWS
        if not self._follows_all:
            batch = features.slots, features.status, questions.now, measured, questions.cadence.stale_after_s / 2
            is_chosen &= _follow(self.followed, self._credit, self._free_samples, *batch)
        answers, rows = np.full((1, len(questions)), np.nan), np.flatnonzero(is_chosen).tolist()
        if not rows:
            return answers
        drifts, warnings = forest.n_drifts_detected(), forest.n_warnings_detected()
        self._budget.begin_batch()
        for done, i in enumerate(rows):
            if not self._budget.has_time():
                self._skipped += len(rows) - done
                break
            answers[0, i] = self._predict_one(questions, i, x := self._x(questions, i))
            if math.isfinite(change := to_change(features.last[i], features.scale[i], measured[i])):
                self._names = self._names or questions.names
                forest.learn_one(x, min(float(change), _TARGET_CAP))
        self._drifts += forest.n_drifts_detected() - drifts
        self._warnings += forest.n_warnings_detected() - warnings
        return answers

    def _x(self, questions: Questions, i: int) -> dict[int, float]:
        values, names = np.arcsinh(questions.features.values[:, i]).tolist(), questions.names
        if self._names and self._names != names:
            by_name = dict(zip(names, values, strict=False))
            values = [by_name.get(name, math.nan) for name in self._names] + values[len(names) :]
        return {place: value for place, value in enumerate(values) if math.isfinite(value)}

    def _predict_one(self, questions: Questions, i: int, x: dict[int, float]) -> float:
        change = self._forest.predict_one(x) if len(self._forest) else 0.0  # Asking an empty forest would plant it.
        return float(to_mbps(questions.features.last[i], questions.features.scale[i], change))

    def counts(self) -> Iterable[Count]:
        yield Count("drifts", "Trees that River has replaced. This is no alarm.", self._drifts)
        yield Count("warnings", "Background trees that River has started.", self._warnings)
        yield Count("skipped_samples", "Samples chosen for River that it had no time for.", self._skipped)

    def snapshot(self) -> dict[str, Array]:
        parts = {
            "version": version("river").encode(),
            "features": msgspec.json.encode(self._names),
            "pickle": pickle.dumps(self._forest),
        }
        return super().snapshot() | {name: np.frombuffer(data, np.uint8) for name, data in parts.items()}

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        """This unpickles, so `arrays` must come from the daemon's own state folder."""
        if "pickle" not in arrays:
            return
        super().restore(arrays)
        saved, installed = arrays["version"].tobytes().decode(), version("river")
        if saved == installed:
            self._forest = pickle.loads(arrays["pickle"].tobytes())
            self._names = msgspec.json.decode(arrays["features"].tobytes(), type=tuple[str, ...] | None)
        else:
            log.warning("River starts cold: the checkpoint has version %s, and %s is installed", saved, installed)


@kernel
def _follow(
    followed: Array,
    credit: Array,
    free_samples: float,
    slots: Array,
    status: Array,
    now: Array,
    measured: Array,
    silence_s: float,
) -> Array:
    """Which samples are of a series that is followed: from its first sample, if there is room, until it is silent.

    If no series has begun for a while, as in a fleet that never changes, the room goes to the next one heard.
    """
    is_followed = np.zeros(len(slots), np.bool_)
    followed_slots, seen = followed["slot"], followed["seen"]
    quiet_since = -np.inf  # None has been silent for longer.
    for i, slot in enumerate(slots):
        place = -1
        for k in range(MOST_FOLLOWED):
            place = k if followed_slots[k] == slot else place
        is_followed[i] = place >= 0
        if not math.isfinite(measured[i]):
            continue
        credit[0] += REPLAY_SHARE if credit[0] < free_samples else 0
        if place < 0:
            silent_by = now[i] - (silence_s if status[i] == FIRST else 20 * silence_s)
            if silent_by < quiet_since or credit[0] <= 0:
                continue
            place = int(np.argmin(seen))
            quiet_since = seen[place]
            if silent_by < quiet_since:
                continue
        is_kept = credit[0] >= -free_samples  # One endless series must not hold up a replay.
        followed_slots[place] = slot if is_kept else 0
        if is_kept:
            seen[place] = now[i]
            credit[0] -= 1
    return is_followed
