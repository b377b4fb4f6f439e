"""What a series looks like once a sample is in: the features of a forecast, which remember further back."""

import numpy as np

from throughput_core.features import throughput, timing
from throughput_core.features.scaling import Scaling
from throughput_core.jit import Record, inline

_FADING = (1 / 15, 1 / 60)  # How fast a peak or a trough is forgotten.
_SHORT, _LONG = range(len(_FADING))

# A surge is a stretch above half the recent mean. Video fetches its segments in surges, at a steady pace.
_SURGE = ("since_surge", "surge_period", "surge_period_before", "surge_size", "last_surge_size")
_SURGE_LENGTHS = ("surge_length", "last_surge_length")
STATE = (
    *((name, "f4", len(_FADING)) for name in ("peaks", "troughs")),
    *((name, "f4") for name in ("long_count", "long_average", "idle_share", *_SURGE, *_SURGE_LENGTHS)),
)

MEANS = ("last", "mean_2", "mean_5", "mean_20", "mean_100", "mean_500")  # In Mbit/s, like the scale.
SCALE = "level"
FEATURES = (
    *throughput.FEATURES,
    *MEANS[1:],
    *timing.FEATURES,
    *("gap_before_s", "lag_7", "lag_8", "average_500", "idle_share", "long_count"),
    *("peak_15", "peak_60", "trough_15", "trough_60"),
    *("since_surge", "surge_due", "surge_due_before", "surge_size", "surge_left", "surge_steps_left"),
)
ROW = np.dtype([(name, "f4") for name in FEATURES])


@inline
def _begin(series: Record, mbps: float) -> None:
    series.long_count = series.long_average = series.idle_share = series.surge_size = series.surge_length = 0
    series.since_surge = series.surge_period = series.surge_period_before = np.nan
    series.last_surge_size = series.last_surge_length = np.nan
    for k in range(len(_FADING)):
        series.peaks[k] = series.troughs[k] = mbps


@inline
def remember(series: Record, mbps: float, floor_mbps: float) -> None:
    """After `throughput.remember` or `throughput.begin`."""
    if series.long_count == 0:  # A new series, or one from a checkpoint that had none of this.
        _begin(series, mbps)
    series.long_count = min(series.long_count + 1, 500)
    young = 1 / series.long_count
    series.long_average += young * (mbps - series.long_average)
    series.idle_share += max(0.1, young) * ((mbps <= 0.02 * floor_mbps) - series.idle_share)
    for k, rate in enumerate(_FADING):
        series.peaks[k] = max(mbps, series.peaks[k] + rate * (mbps - series.peaks[k]))
        series.troughs[k] = min(mbps, series.troughs[k] + rate * (mbps - series.troughs[k]))

    series.since_surge += 1
    if mbps > 0.5 * series.averages[throughput.OVER_20] + 0.05 * floor_mbps:
        if series.since_surge != series.surge_length:  # The last one had ended.
            series.surge_period_before, series.surge_period = series.surge_period, series.since_surge
            series.last_surge_size, series.last_surge_length = series.surge_size, series.surge_length
            series.since_surge = series.surge_size = series.surge_length = 0
        series.surge_size += mbps
        series.surge_length += 1


@inline
def describe(series: Record, gap_before: float, scaling: Scaling, x: Record) -> None:
    scale = throughput.scale_of(series, scaling.floor_mbps)
    throughput.describe(series, scale, x)
    timing.describe(series, 0.0, scale, scaling, x)
    last, averages, per_scale = series.lags[0], series.averages, np.float32(1 / scale)
    x.mean_2, x.mean_5 = averages[throughput.OVER_2], averages[throughput.OVER_5]
    x.mean_20, x.mean_100 = averages[throughput.OVER_20], averages[throughput.OVER_100]
    x.mean_500, x.average_500 = series.long_average, (series.long_average - last) * per_scale
    x.gap_before_s, x.idle_share, x.long_count = gap_before, series.idle_share, series.long_count
    x.lag_7, x.lag_8 = (series.lags[6] - last) * per_scale, (series.lags[7] - last) * per_scale
    x.peak_15, x.peak_60 = series.peaks[_SHORT] * per_scale, series.peaks[_LONG] * per_scale
    x.trough_15, x.trough_60 = series.troughs[_SHORT] * per_scale, series.troughs[_LONG] * per_scale

    per_mean = 1 / (averages[throughput.OVER_20] + scaling.floor_mbps)
    x.since_surge = series.since_surge
    x.surge_due = series.surge_period - series.since_surge
    x.surge_due_before = series.surge_period_before - series.since_surge
    x.surge_size = series.surge_size * per_mean
    x.surge_left = (series.last_surge_size - series.surge_size) * per_mean
    x.surge_steps_left = series.last_surge_length - series.surge_length
