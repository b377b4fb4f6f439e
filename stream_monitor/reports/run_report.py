"""What the report of `run` shows, gathered in bounded memory however long the run is."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from stream_monitor.monitoring.cells import MAX_CELLS
from stream_monitor.outputs.output import Origins
from stream_monitor.pipeline import Scores
from stream_monitor.reports import plots
from stream_monitor.reports.forecast_trace import ForecastTrace
from stream_monitor.reports.page import Section
from stream_monitor.reports.plots import MAE_AXIS, THROUGHPUT_AXIS
from stream_monitor.reports.tables import Table, number
from throughput_core.accuracy import ADAPTIVE, LAST_VALUE, LOWER_BOUND, UPPER_BOUND
from throughput_core.fields import ACTIVE, CELL, LATITUDE, LONGITUDE, UE
from throughput_core.predictors.predictor import Predictor
from throughput_core.samples import numbers, series_keys, texts

_STEPS, _SQUARES, _TRACE, _WORST = 240, 4000, 240, 10
_FOLD_ROWS, _FOLD_BATCHES = 100_000, 200
_FEWEST_SAMPLES = 10


class RunReport:
    """Sums by time, place and cell. When a table is full, its steps double or its smallest rows go."""

    def __init__(self, predictors: Sequence[Predictor]) -> None:
        self._predictors = [each.name for each in predictors]
        self._choosers = [each.name for each in predictors if not each.sees_every_sample]
        self._pending: list[pd.DataFrame] = []
        self._step_s, self._square_deg = 1, 0.0005
        self._by_time = self._by_place = self._by_cell = self._trace = pd.DataFrame()
        self._traced_ue: int | None = None
        self._forecasts = ForecastTrace()

    def write(self, scores: Scores, origins: Origins) -> None:
        self._forecasts.add(scores)
        columns = scores.mbps | {
            "now": scores.timing.elapsed,
            "measured": scores.outcome.mbps,
            ACTIVE: scores.outcome.active != 0,
            "drift": scores.drift.astype(float),
            UE: series_keys(scores.samples),
            CELL: texts(scores.samples, CELL).to_pandas(),
            **{name: numbers(scores.samples, name) for name in (LATITUDE, LONGITUDE)},
        }
        self._pending.append(pd.DataFrame(columns)[~np.isnan(scores.features.last)])
        if len(self._pending) >= _FOLD_BATCHES or sum(map(len, self._pending)) >= _FOLD_ROWS:
            self._fold()

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _fold(self) -> None:
        pending, self._pending = self._pending, []
        if not any(map(len, pending)):
            return
        rows = pd.concat(pending, ignore_index=True)
        self._traced_ue = self._traced_ue or rows[UE].iloc[0]
        self._trace = pd.concat([self._trace, rows[rows[UE] == self._traced_ue]]).head(2 * _TRACE)

        errors = rows[self._predictors].sub(rows["measured"], axis=0).abs()
        is_shared = errors.notna().all(axis=1)
        sums = errors.assign(samples=1.0, measured=rows["measured"], drift=rows["drift"])
        shared = errors.where(is_shared, axis=0).assign(samples=is_shared.astype(float)).add_prefix("shared_")

        self._by_time = _added(self._by_time, sums.join(shared), rows["now"] // self._step_s)
        while self._by_time.index.max() >= _STEPS:
            self._by_time, self._step_s = (
                self._by_time.groupby(self._by_time.index // 2).sum(),
                2 * self._step_s,
            )

        rows, sums = rows[rows[ACTIVE]], sums[rows[ACTIVE]]  # An idle UE says nothing about a place.
        places = [rows[name] // self._square_deg for name in (LATITUDE, LONGITUDE)]
        self._by_place = _added(self._by_place, sums, places)
        while len(self._by_place) > _SQUARES:
            halved = [self._by_place.index.get_level_values(level) // 2 for level in (0, 1)]
            self._by_place, self._square_deg = self._by_place.groupby(halved).sum(), 2 * self._square_deg

        self._by_cell = _added(self._by_cell, sums, rows[CELL])
        if len(self._by_cell) > MAX_CELLS:
            self._by_cell = self._by_cell.nlargest(MAX_CELLS // 2, "samples")

    def sections(self) -> Iterator[Section]:
        self._fold()
        if len(self._by_time):
            best = ADAPTIVE if ADAPTIVE in self._predictors else LAST_VALUE
            yield from self._over_time()
            yield from self._forecasts.sections()
            yield from self._worst(best)

    def _over_time(self) -> Iterator[Section]:
        sums, predictors = self._by_time.sort_index(), self._predictors
        x, alarm = plots.time_axis(sums.index.to_numpy() * self._step_s), (sums["drift"] > 0).to_numpy()
        rolling = sums.rolling(5, min_periods=1).sum()
        is_partial = sums["shared_samples"].sum() < sums["samples"].sum()
        note = f"Each point covers the last {5 * self._step_s:,} s."
        everywhere = [name for name in predictors if not (is_partial and name in self._choosers)]
        errors = {name: (rolling[name] / rolling["samples"]).to_numpy() for name in everywhere}
        yield plots.lines("Rolling error", x, errors, MAE_AXIS, alarm=alarm, note=note)
        if is_partial:
            errors = {n: (rolling[f"shared_{n}"] / rolling["shared_samples"]).to_numpy() for n in predictors}
            yield plots.lines(
                f"Rolling error on the samples that {' and '.join(map(str.capitalize, self._choosers))} saw",
                x,
                errors,
                MAE_AXIS,
                alarm=alarm,
                note=note,
            )
        mean = {"measured": (sums["measured"] / sums["samples"]).to_numpy()}
        note = "Errors fall with throughput, so read the plot above beside this one."
        yield plots.lines("Mean throughput", x, mean, THROUGHPUT_AXIS, alarm=alarm, note=note)
        if ADAPTIVE in predictors:
            trace = self._trace.tail(_TRACE)
            yield plots.lines(
                "The 90% interval",
                (trace["now"].to_numpy(), "Feed time (s)"),
                {name: trace[name].to_numpy() for name in ("measured", ADAPTIVE)},
                THROUGHPUT_AXIS,
                band=("90% interval", trace[LOWER_BOUND].to_numpy(), trace[UPPER_BOUND].to_numpy()),
                note="An early stretch of the first UE.",
            )

    def _worst(self, best: str) -> Iterator[Section]:
        names = list(dict.fromkeys(["measured", best, LAST_VALUE]))
        columns = ["Samples", "Mean (Mbit/s)", *(f"MAE of {name} (Mbit/s)" for name in names[1:])]
        note = f"Of those with at least {_FEWEST_SAMPLES} samples. Idle UEs are left out."

        def table(title: str, key: str, means: pd.DataFrame) -> Table:
            rows = [[str(at), f"{row.samples:,.0f}", *map(number, row[names])] for at, row in means.iterrows()]
            return Table(title, [key, *columns], rows, note)

        if len(cells := _means(self._by_cell, _FEWEST_SAMPLES)):
            yield table("Cells that deliver least", "Cell", cells.nsmallest(_WORST, "measured"))
            yield table("Cells predicted worst", "Cell", cells.nlargest(_WORST, best))
        if len(self._by_place):
            places = _means(self._by_place, 1)
            north, east = ((places.index.get_level_values(k).to_numpy() + 0.5) * self._square_deg for k in (0, 1))
            size = f"Squares of {self._square_deg:g}°, about {self._square_deg * 111_000:,.0f} m from north to south."
            yield plots.route(
                "Error along the route", north, east, places[best].to_numpy(), f"MAE of {best} (Mbit/s)", size
            )
            places.index = [f"{y:.4f}, {x:.4f}" for y, x in zip(north, east, strict=True)]
            if len(places := places[places["samples"] >= _FEWEST_SAMPLES]):
                key = "Latitude, longitude (°)"
                yield table("Stretches that deliver least", key, places.nsmallest(_WORST, "measured"))
                yield table("Stretches predicted worst", key, places.nlargest(_WORST, best))


def _added(sums: pd.DataFrame, rows: pd.DataFrame, by: object) -> pd.DataFrame:
    new = rows.groupby(by).sum()
    return sums.add(new, fill_value=0) if len(sums) and len(new) else new if len(new) else sums


def _means(sums: pd.DataFrame, fewest: int) -> pd.DataFrame:
    if not len(sums):
        return sums
    kept = sums[sums["samples"] >= fewest]
    return kept.div(kept["samples"], axis=0).assign(samples=kept["samples"])
