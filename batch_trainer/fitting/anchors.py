"""Fits a horizon's anchor for the least absolute error."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from batch_trainer.data.splits import at_most
from throughput_core.forecasting.anchor import DAY_S, MEAN_ROWS, anchored, daily_terms
from throughput_core.forest.model import Anchor
from throughput_core.jit import Array

_MOST_ROWS = 50_000
_WORTHWHILE = 0.95  # A blend that gains less only blurs the rates that repeat exactly.
_DAILY_TERMS, _FEWEST_DAYS = 5, 2
_LAST_VALUE = Anchor((1.0, *(0.0 for _ in MEAN_ROWS[1:])))


def fit_anchor(x: Array, times: Array, measured: Array, rows: Array) -> Anchor:
    """Each refinement is kept only if it pays."""
    rows = at_most(rows, _MOST_ROWS, seed=0)
    x, times, measured = x.take(rows, axis=1), times[rows], measured[rows]
    unit = measured.mean() + 1e-9

    def better(anchor: Anchor, refined: Anchor) -> Anchor:
        before, after = (np.abs(anchored(each, x, times) - measured).sum() for each in (anchor, refined))
        return refined if after < _WORTHWHILE * before else anchor

    errors = (x[MEAN_ROWS] - measured).T / unit
    anchor = better(_LAST_VALUE, Anchor(_reweighted(_convex_least_squares, errors, np.zeros(len(rows)))))
    if len(np.unique(times // 3600)) < _FEWEST_DAYS * DAY_S / 3600:
        return anchor
    terms, rest = np.column_stack(daily_terms(x, times, _DAILY_TERMS)), measured - anchored(anchor, x, times)
    return better(anchor, Anchor(anchor.weights, _reweighted(_least_squares, terms / unit, rest / unit)))


def _reweighted(solve: Callable[[Array, Array], Array], matrix: Array, target: Array) -> tuple[float, ...]:
    """Least squares, with each row weighted by the inverse of its last error, tends to the least absolute error."""
    roots = np.ones(len(target))
    for _ in range(15):
        weights = solve(matrix * roots[:, np.newaxis], target * roots)
        roots = (np.abs(matrix @ weights - target) + 0.003) ** -0.5
    return tuple(weights.round(4).tolist())


def _least_squares(matrix: Array, target: Array) -> Array:
    return np.linalg.lstsq(matrix, target)[0]


def _convex_least_squares(errors: Array, zeros: Array) -> Array:
    """Weights that add up to 1. The added equation only keeps them from all being 0, and leaves their proportions."""
    weights: Array = nnls(np.vstack([errors, np.ones(errors.shape[1])]), np.append(zeros, 1), maxiter=1000)[0]
    return weights / float(weights.sum())
