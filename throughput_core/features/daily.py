"""For slow feeds: the hour of the day, and what the series did at this time on an earlier day."""

import math
from collections.abc import Mapping

import numpy as np

from throughput_core.cadence import SLOW_FROM_S
from throughput_core.features.context import Context
from throughput_core.features.history import LATE, FeatureGroup, Features
from throughput_core.features.scaling import Scaling
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.state.keytable import KeyTable, OptionalSideTable
from throughput_core.target import to_change

_DAY_S, _MOST_SPANS = 86_400, 96
_KEPT_DAYS = 7
_HOUR, _YESTERDAY, _YESTERDAY_CHANGE = range(3)

_SERIES = np.dtype(
    [
        ("means", "f4", _MOST_SPANS),  # For each span of the day: its latest mean,
        ("days", "u2", _MOST_SPANS),  # and which day that was; 0 if none.
        ("span", "i8"),  # The span that is being summed, counted from 1970.
        *((name, "f4") for name in ("count", "total", "earlier_before")),
    ]
)


class Daily(FeatureGroup):
    name, features = "daily", ("hour", "yesterday", "yesterday_change")

    def __init__(self, series: KeyTable) -> None:
        self._series = OptionalSideTable(_SERIES, series)

    def snapshot(self) -> dict[str, Array]:
        return self._series.snapshot()

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        self._series.restore(arrays)

    def advance(self, context: Context, mbps: Array, core: Features, scaling: Scaling, out: Array) -> None:
        if scaling.step_s < SLOW_FROM_S:
            out.fill(np.nan)
            return
        spans = max(min(int(_DAY_S / scaling.step_s + 0.5), _MOST_SPANS), 1)
        _advance(self._series.use(), context.time, mbps, core, spans, out)


@kernel
def _advance(table: Array, times: Array, mbps: Array, core: Features, spans: int, out: Array) -> None:
    for i, time in enumerate(times):
        series, is_new = table[core.slots[i]], math.isnan(core.gap[i])
        span = math.floor(time * spans / _DAY_S)
        earlier = np.nan if is_new else _earlier(series, span, spans)
        out[_HOUR, i] = time % _DAY_S / 3600
        out[_YESTERDAY, i] = to_change(core.last[i], core.scale[i], earlier)
        out[_YESTERDAY_CHANGE, i] = (earlier - series.earlier_before) / core.scale[i]
        if not math.isfinite(mbps[i]) or core.status[i] == LATE:
            continue
        if is_new:
            series.days[:], series.count = 0, 0
        if series.count and span != series.span:
            series.means[series.span % spans] = series.total / series.count
            series.days[series.span % spans] = _day(series.span, spans)
            series.count = 0
        series.total = (series.total if series.count else 0.0) + mbps[i]
        series.span, series.count, series.earlier_before = span, series.count + 1, earlier


@inline
def _day(span: int, spans: int) -> int:
    return span // spans % 60_000 + 1


@inline
def _earlier(series: Record, span: int, spans: int) -> float:
    day = series.days[span % spans]
    return series.means[span % spans] if day and 0 < _day(span, spans) - day <= _KEPT_DAYS else np.nan
