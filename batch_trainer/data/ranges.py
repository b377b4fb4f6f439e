"""What the training logs looked like, for the drift alarm to compare a feed with."""

import numpy as np
import pandas as pd

from batch_trainer.data.dataset import Dataset
from batch_trainer.data.splits import place_in_run
from throughput_core.fields import THROUGHPUT
from throughput_core.forest.model import DRIFT_TICKS, Range
from throughput_core.jit import Array

_MARGIN = 0.25  # Just past what was seen, a forest still does well.


def trained_ranges(data: Dataset) -> dict[str, Range]:
    ranges = {THROUGHPUT: _range(data.measured, *_throughput_bounds(data))}
    for each, values in zip(data.inputs, data.features.inputs, strict=True):
        low, high = np.nanquantile(values, [0.001, 0.999] if each.vocabulary is None else [0, 1])
        margin = _MARGIN * (high - low) if each.vocabulary is None else 0
        ranges[each.name] = _range(values, low - margin, high + margin)
    return ranges


def _range(values: Array, low: float, high: float) -> Range:
    present = values[~np.isnan(values)].astype(np.float64)
    return Range(*map(float, (low, high, present.mean(), present.std(), len(present) / len(values))))


def _throughput_bounds(data: Dataset) -> tuple[float, float]:
    """Any log touches zero, so the range is where most samples were, widened to any lasting level."""
    series, length = data.features.slots, round(DRIFT_TICKS * data.cadence.drift_tick_s / data.cadence.step_s)
    stretches = pd.Series(data.measured).groupby([series, place_in_run(series) // length])
    levels = stretches.median()[stretches.size() >= stretches.size().median() / 2]
    low, high = np.quantile(data.measured, [0.1, 0.99])
    return min(low, levels.quantile(0.02)) / 2, max(high, levels.quantile(0.98) * (1 + _MARGIN))
