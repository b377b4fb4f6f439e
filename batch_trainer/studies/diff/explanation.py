"""Why throughput changed: what the radio readings explain, and which of them moved."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from batch_trainer.data.dataset import Problem
from batch_trainer.data.splits import at_most
from batch_trainer.fitting.boosting import Binned, for_context
from batch_trainer.studies.diff.drives import RUN, SIDE, Drives
from throughput_core.accuracy import Figures
from throughput_core.causes import CAPACITY, SIGNS, likely_cause
from throughput_core.features.scaling import floor_for
from throughput_core.fields import THROUGHPUT
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array

HOLDS_FROM_R2 = 0.1
_FOLDS, _FEWEST_ROWS, _MOST_ROWS = 5, 200, 60_000


class Expectation(NamedTuple):
    r2: float | None = None  # Of the logarithm, on runs of the earlier side that the model never saw.
    mbps: Array | None = None  # What the earlier network would have given at each row's readings, if the model holds.


def expect(drives: Drives) -> Expectation:
    """The paper's context model, from the radio readings alone. It learns the logarithm, as it explains ratios."""
    rows = at_most(np.flatnonzero(drives.rows[SIDE] == 0), _MOST_ROWS, seed=0)
    if not drives.readings or len(rows) < _FEWEST_ROWS:
        return Expectation()
    x = np.ascontiguousarray(drives.rows[drives.readings].to_numpy(np.float32).T)
    mbps = drives.rows[THROUGHPUT].to_numpy()
    floor = floor_for(mbps[rows].mean())
    problem = Problem.of_rates(x, np.arange(len(x)), rows, np.log1p(mbps / floor))

    def predict(fitted: Array, asked: Array) -> Array:
        forest = Forest.of_heads([Binned(problem, fitted).fit(for_context(len(fitted)), seed=0)], len(x))
        return problem.mbps(asked, forest.predict(x.take(asked, axis=1))[0])

    folds, unseen = _folds(drives.rows[RUN].to_numpy()[rows]), np.empty(len(rows))
    for fold in np.unique(folds):
        unseen[folds == fold] = predict(rows[folds != fold], rows[folds == fold])
    r2 = Figures.of(problem.measured[rows], unseen).r2
    if r2 is None or r2 < HOLDS_FROM_R2:
        return Expectation(r2)
    return Expectation(r2, floor * np.expm1(predict(rows, np.arange(len(mbps)))))


def _folds(runs: Array) -> Array:
    """Whole runs, or stretches of equal length where one run outweighs the rest."""
    if np.bincount(runs).max() > len(runs) / 2:
        return np.arange(len(runs)) * _FOLDS // len(runs)
    folds: Array = np.unique(runs, return_inverse=True)[1] % _FOLDS
    return folds


def cause_of(change: float, explained: float, shifts: Mapping[str, float]) -> str | None:
    """From the logarithms of a ratio and of its explained part, and each reading's rise. A gain's cause has lifted.

    >>> cause_of(-1, -0.1, {"rsrp_dbm": -3}), cause_of(-1, -0.8, {"rsrp_dbm": -3}), cause_of(1, 0, {"nr_sinr_db": 9})
    ('capacity', 'coverage', 'interference')
    """
    both_radios = [[shifts.get(prefix + sign.reading, np.nan) for sign in SIGNS] for prefix in ("", "nr_")]
    falls = np.fmax(*np.sign(change) * np.array(both_radios))
    cause, strengths = likely_cause(falls), np.nan_to_num(falls) / [sign.fall for sign in SIGNS]
    if cause == CAPACITY and explained / change > 0.5 and strengths.max() > 0:
        return SIGNS[strengths.argmax()].cause  # No reading moved far, yet together they account for most of it.
    return cause
