"""The accuracy figures, defined once for training, reports and gauges. Undefined is None."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from throughput_core.jit import Array

LAST_VALUE, BOOSTED, ADAPTIVE, RIVER = "last_value", "boosted", "adaptive", "river"
BOUNDS = LOWER_BOUND, UPPER_BOUND = "lower", "upper"  # Of the interval.
COVERAGE = 0.9


class Sums(NamedTuple):
    count_: float
    measured: float
    measured_squared: float
    measured_range: float
    error: float  # Predicted minus measured.
    absolute_error: float
    squared_error: float


class Figures(msgspec.Struct, frozen=True):
    """
    >>> figures = Figures.of(np.array([10.0, 30.0]), np.array([12.0, 24.0]))
    >>> figures.mae, figures.bias, figures.r2, figures.percentage_error
    (4.0, -2.0, 0.8, 20.0)
    """

    samples: int
    mae: float
    rmse: float
    bias: float
    nrmse: float | None  # RMSE over the range of the measurements.
    r2: float | None
    percentage_error: float | None  # Total absolute error over total throughput.

    @classmethod
    def from_sums(cls, sums: Sums) -> "Figures":
        count, measured, measured_squared, measured_range, error, absolute, squared = map(float, sums)
        rmse = math.sqrt(squared / count)
        spread = measured_squared - measured * measured / count
        varies = measured_range > 0 and spread > 1e-12 * measured_squared  # Less is rounding.
        return cls(
            samples=int(count),
            mae=absolute / count,
            rmse=rmse,
            bias=error / count,
            nrmse=ratio(rmse, measured_range),
            r2=1 - squared / spread if varies else None,
            percentage_error=ratio(100 * absolute, measured),
        )

    @classmethod
    def of(cls, measured: Array, predicted: Array) -> "Figures":
        error = predicted - measured
        totals = measured.sum(), np.square(measured).sum(), np.ptp(measured)
        errors = error.sum(), np.abs(error).sum(), np.square(error).sum()
        return cls.from_sums(Sums(len(measured), *totals, *errors))

    def skill(self, baseline: "Figures") -> float | None:
        """The share of the baseline's MAE that is saved: 0 is no better, below 0 is worse."""
        return ratio(baseline.mae - self.mae, baseline.mae)


def ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator > 0 else None
