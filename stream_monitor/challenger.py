"""`river`: River's adaptive random forest, on the same features and target as the boosted forest."""

import logging
import math
import pickle
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from stream_monitor.plans import RiverMode
from throughput_core.features.history import FIRST, FOLLOWS, Features
from throughput_core.jit import Array, kernel
from throughput_core.state.keytable import KeyTable, SideTable
from throughput_core.state.stored import Stored

log = logging.getLogger(__name__)

SEATS = 16  # The UEs that River follows at one time.
FREE_SAMPLES = 50_000  # Of a file replay, River sees this many samples, and then
REPLAY_SHARE = 0.01  # this share.
_SEAT_KEPT_S = 30.0
_TARGET_CAP = 2.0

_SEAT = np.dtype([("slot", "u4"), ("seen", "f8")])


class Challenger(Stored):
    """Chooses whole UEs for River from the samples alone, so that a replay repeats exactly."""

    STORED = ("seats", "ues")

    def __init__(self, mode: RiverMode, ues: KeyTable, is_replay: bool) -> None:
        self._mode = mode
        self._credit = np.array([FREE_SAMPLES if is_replay else np.inf], np.float64)
        self.seats = np.array([(0, -np.inf)] * SEATS, _SEAT)
        self.ues = SideTable(np.dtype([("seat", "u1")]), ues)
        self.skipped = 0
        self.drifts = self.warnings = 0
        self.has_time: Callable[[], bool] = lambda: True  # A live feed sets a budget here.

    @cached_property
    def forest(self) -> Any:
        from river.forest import ARFRegressor  # Slow to import, and not needed with River off.
        from river.tree.splitter import QOSplitter

        # Leaves that hold a mean cannot predict beyond their targets, as the default linear ones do.
        # The depth, and quantised features of a limited range, bound the memory.
        return ARFRegressor(
            n_models=10,
            max_features=8,
            max_depth=8,
            grace_period=200,
            leaf_prediction="mean",
            splitter=QOSplitter(radius=0.1),
            seed=0,
        )

    def start_afresh(self) -> None:
        vars(self).pop("forest", None)

    def advance(self, features: Features, now: Array, measured: Array) -> Array:
        """Predict the chosen samples, each before learning from it. The others get NaN."""
        chosen = features.status == FOLLOWS
        if self._mode == "auto":
            chosen &= _seat(self.seats, self.ues.rows, self._credit, FREE_SAMPLES, features.slots, features.status, now)
        predictions = np.full(len(now), np.nan)
        rows = np.flatnonzero(chosen)
        if not len(rows):
            return predictions
        forest = self.forest
        drifts, warnings = forest.n_drifts_detected(), forest.n_warnings_detected()
        for done, i in enumerate(rows.tolist()):
            if not self.has_time():
                self.skipped += len(rows) - done
                break
            values = np.arcsinh(features.values[:, i]).tolist()
            x = {name: value for name, value in enumerate(values) if math.isfinite(value)}
            last, scale = float(features.last[i]), float(features.scale[i])
            predictions[i] = max(last + scale * forest.predict_one(x), 0)
            forest.learn_one(x, min((float(measured[i]) - last) / scale, _TARGET_CAP))
        self.drifts += forest.n_drifts_detected() - drifts
        self.warnings += forest.n_warnings_detected() - warnings
        return predictions

    def snapshot(self, prefix: str = "") -> dict[str, Array]:
        parts = {"version": version("river").encode(), "pickle": pickle.dumps(self.forest)}
        return super().snapshot(prefix) | {prefix + k: np.frombuffer(data, np.uint8) for k, data in parts.items()}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        """This unpickles, so `arrays` must come from the daemon's own state folder."""
        if prefix + "pickle" not in arrays:
            return
        super().restore(arrays, prefix)
        saved, installed = arrays[prefix + "version"].tobytes().decode(), version("river")
        if saved == installed:
            self.forest = pickle.loads(arrays[prefix + "pickle"].tobytes())
        else:
            log.warning("River starts cold: the checkpoint has version %s, and %s is installed", saved, installed)


@kernel
def _seat(seats: Array, ues: Array, credit: Array, free: int, slots: Array, status: Array, now: Array) -> Array:
    """A UE takes a free seat with its first sample, and keeps it until it falls silent.

    If no UE has begun for a while, as in a fleet that never changes, a free seat goes to the next UE heard.
    """
    is_seated = np.zeros(len(slots), np.bool_)
    next_free = -np.inf  # No seat is free before this time.
    for i, slot in enumerate(slots):
        credit[0] = credit[0] + REPLAY_SHARE if credit[0] < free else credit[0]
        ue = ues[slot]
        if seats[ue.seat].slot != slot:
            wait = _SEAT_KEPT_S if status[i] == FIRST else 20 * _SEAT_KEPT_S
            if now[i] - wait < next_free or credit[0] <= 0:
                continue
            quietest = 0
            for k in range(len(seats)):
                quietest = k if seats[k].seen < seats[quietest].seen else quietest
            next_free = seats[quietest].seen
            if now[i] - wait < next_free:
                continue
            ue.seat, seats[quietest].slot = quietest, slot
        if credit[0] < -free:  # One endless UE must not hold up a replay.
            seats[ue.seat].slot = 0
            continue
        seats[ue.seat].seen = now[i]
        credit[0] -= 1
        is_seated[i] = True
    return is_seated
