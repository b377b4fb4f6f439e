"""Recent throughput, as changes from the last value in units of the scale."""

import numpy as np

from throughput_core.jit import Record, inline

_LAGS = 8
_AVERAGING = (0.5, 0.2, 0.05, 0.01)
OVER_2, OVER_5, OVER_20, OVER_100 = range(len(_AVERAGING))

STATE = (
    ("lags", "f4", _LAGS),
    ("averages", "f4", len(_AVERAGING)),
    *((name, "f4") for name in ("volatility_fast", "volatility_slow", "covariance", "variance", "change")),
)
FEATURES = (
    *("lag_2", "lag_3", "lag_4", "lag_5", "lag_6"),
    *("average_2", "average_5", "average_20", "average_100"),
    *("median_3", "median_5", "recent_max", "recent_min"),
    *("level", "last_to_level", "volatility_fast", "volatility_slow", "change_autocorrelation", "momentum"),
    "last",
)


@inline
def begin(series: Record, mbps: float) -> None:
    for k in range(_LAGS):
        series.lags[k] = mbps
    for k in range(len(_AVERAGING)):
        series.averages[k] = mbps
    series.volatility_fast = series.volatility_slow = series.covariance = series.variance = series.change = 0


@inline
def scale_of(series: Record, floor_mbps: float) -> float:
    scale: float = 0.4 * series.last + 0.3 * (series.averages[OVER_5] + series.averages[OVER_20]) + floor_mbps
    return scale


@inline
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inline
def describe(series: Record, scale: float, x: Record) -> None:
    lags, averages, per_scale = series.lags, series.averages, np.float32(1 / scale)
    last, second, third, fourth, fifth, sixth = lags[0], lags[1], lags[2], lags[3], lags[4], lags[5]
    highest = lowest = last
    for k in range(1, _LAGS):
        highest, lowest = max(highest, lags[k]), min(lowest, lags[k])
    # Of four values, these two are the middle ones.
    low_middle, high_middle = max(min(second, third), min(fourth, fifth)), min(max(second, third), max(fourth, fifth))
    autocorrelation = series.covariance / (series.variance + 1e-6)
    x.lag_2 = (second - last) * per_scale
    x.lag_3 = (third - last) * per_scale
    x.lag_4 = (fourth - last) * per_scale
    x.lag_5 = (fifth - last) * per_scale
    x.lag_6 = (sixth - last) * per_scale
    x.average_2 = (averages[OVER_2] - last) * per_scale
    x.average_5 = (averages[OVER_5] - last) * per_scale
    x.average_20 = (averages[OVER_20] - last) * per_scale
    x.average_100 = (averages[OVER_100] - last) * per_scale
    x.median_3 = (_median(last, second, third) - last) * per_scale
    x.median_5 = (_median(last, low_middle, high_middle) - last) * per_scale
    x.recent_max = (highest - last) * per_scale
    x.recent_min = (lowest - last) * per_scale
    x.level = scale
    x.last_to_level = last * per_scale
    x.volatility_fast = series.volatility_fast * per_scale
    x.volatility_slow = series.volatility_slow * per_scale
    x.change_autocorrelation = autocorrelation
    x.momentum = autocorrelation * series.change
    x.last = last


@inline
def remember(series: Record, scale: float, mbps: float) -> None:
    for k in range(_LAGS - 1, 0, -1):
        series.lags[k] = series.lags[k - 1]
    series.lags[0] = mbps
    # Until an average has seen enough samples, it is their plain mean.
    young = 1 / series.count
    for k, rate in enumerate(_AVERAGING):
        series.averages[k] += max(rate, young) * (mbps - series.averages[k])
    step = mbps - series.last
    change = min(step / scale, 3.0)
    series.volatility_fast += max(0.3, 2 * young) * (abs(step) - series.volatility_fast)
    series.volatility_slow += max(0.05, 2 * young) * (abs(step) - series.volatility_slow)
    series.covariance += 0.05 * (change * series.change - series.covariance)
    series.variance += 0.05 * (change * change - series.variance)
    series.change = change
