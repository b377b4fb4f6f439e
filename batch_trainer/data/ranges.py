"""What the training logs looked like, and how far they varied, for the drift alarm to compare a feed with.

The logs are cut into stretches as a replay would show them to the alarm. Each limit is widened to hold nearly all of
those, so that data like the training logs stays quiet.
"""

import numpy as np
import pandas as pd

from batch_trainer.data.dataset import Dataset
from batch_trainer.data.splits import at_most
from replay.playback import in_turn
from throughput_core.fields import THROUGHPUT
from throughput_core.forest.model import Range
from throughput_core.jit import Array
from throughput_core.misfit import CADENCE_MARGIN, DRIFT_TICKS, FEWEST_SAMPLES, LONGEST_TICKS, SLOW_SAMPLES

_MARGIN = 0.25  # Just past what was seen, a forest still does well.
_HELD = 0.995  # The share of the stretches.
_OVERLAP = 3
_MOST_STRETCHES, _MOST_ROWS = 3000, 600_000


class Stretches:
    def __init__(self, data: Dataset) -> None:
        elapsed, tick_s = next(in_turn([data.samples])).elapsed, data.cadence.drift_tick_s
        ticks = (elapsed // tick_s).astype(np.int64)
        length = DRIFT_TICKS
        if tick_s < 4 * data.cadence.step_s:
            length = int(np.clip(SLOW_SAMPLES * len(np.unique(ticks)) / len(ticks), DRIFT_TICKS, LONGEST_TICKS))
        rows, numbers = [], []
        for offset in range(_OVERLAP):
            own = (ticks + offset * length // _OVERLAP) // length
            sizes = np.bincount(own)
            # The first and the last may be only part of one.
            whole = np.flatnonzero(sizes >= max(FEWEST_SAMPLES, np.median(sizes[sizes > 0]) / 4))
            chosen = np.flatnonzero(np.isin(own, at_most(whole, _MOST_STRETCHES // _OVERLAP, offset)))
            rows.append(at_most(chosen, _MOST_ROWS // _OVERLAP, offset))
            numbers.append(own[rows[-1]] * _OVERLAP + offset)
        self.rows, self._numbers = np.concatenate(rows), np.concatenate(numbers)

    def lasting(self, values: Array) -> tuple[float, float]:
        """The least and the most that a good part of a stretch stayed at. NaN if there is no whole stretch."""
        stretches = pd.Series(values[self.rows], dtype=float).groupby(self._numbers)
        return stretches.quantile(0.45).quantile(1 - _HELD), stretches.quantile(0.65).quantile(_HELD)

    def worst_ratio(self, errors: Array, baseline: Array) -> float:
        """Both are given for `rows`, with NaN for none. NaN if no stretch has enough."""
        sums = (
            pd.DataFrame({"own": errors, "baseline": baseline})
            .dropna()
            .groupby(self._numbers[~np.isnan(errors + baseline)])
        )
        totals = sums.sum()[sums.size() >= FEWEST_SAMPLES]
        return float((totals["own"] / totals["baseline"]).quantile(_HELD))


def trained_ranges(data: Dataset, stretches: Stretches) -> dict[str, Range]:
    # Any log touches zero, so the range of throughput is where most samples were.
    (low, high), (least, most) = np.quantile(data.measured, [0.1, 0.99]), stretches.lasting(data.measured)
    ranges = {THROUGHPUT: _range(data.measured, np.fmin(low, least) / 2, np.fmax(high, most * (1 + _MARGIN)))}
    for each, values in zip(data.inputs, data.features.inputs, strict=True):
        low, high = np.nanquantile(values, [0.001, 0.999] if each.vocabulary is None else [0, 1])
        (least, most), margin = stretches.lasting(values), _MARGIN * (high - low) * (each.vocabulary is None)
        ranges[each.name] = _range(values, np.fmin(low - margin, least), np.fmax(high + margin, most))
    return ranges


def usual_steps(data: Dataset, stretches: Stretches) -> tuple[float, float]:
    least, most = stretches.lasting(np.where(data.features.gap > 0, data.features.gap, np.nan))
    step_s = data.cadence.step_s
    return float(np.fmin(step_s / CADENCE_MARGIN, least)), float(np.fmax(step_s * CADENCE_MARGIN, most))


def _range(values: Array, low: float, high: float) -> Range:
    present = values[~np.isnan(values)].astype(np.float64)
    return Range(*map(float, (low, high, present.mean(), present.std(), len(present) / len(values))))
