"""What the report of `run` shows, gathered in bounded memory however long the run is."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from stream_monitor.monitoring.cells.table import MAX_CELLS
from stream_monitor.monitoring.events import Event
from stream_monitor.outputs.output import Origins, Output
from stream_monitor.pipeline import Scores
from stream_monitor.reports import maps, plots
from stream_monitor.reports.forecast_trace import ForecastTrace
from stream_monitor.reports.page import Section
from stream_monitor.reports.plots import MAE_AXIS, THROUGHPUT_AXIS
from stream_monitor.reports.tables import Table, date, number
from throughput_core.accuracy import ADAPTIVE, LAST_VALUE, LOWER_BOUND, UPPER_BOUND
from throughput_core.fields import ACTIVE, CELL, LATITUDE, LONGITUDE, METRES_PER_DEGREE, RADIO, TIME, UE
from throughput_core.predictors.predictor import Predictor
from throughput_core.samples import numbers, texts

_STEPS, _SQUARES, _TRACE, _WORST = 240, 4000, 240, 10
_FOLD_ROWS, _FOLD_BATCHES = 100_000, 200
_FEWEST_SAMPLES, _EVENTS, _NO_RADIO = 10, 200, "unknown"


class RunReport(Output):
    """Sums by time, place and cell. When a table is full, its steps double or its smallest rows go."""

    def __init__(self, predictors: Sequence[Predictor]) -> None:
        self._predictors = [each.name for each in predictors]
        self._choosers = [each.name for each in predictors if not each.sees_every_sample]
        self._pending: list[pd.DataFrame] = []
        self._step_s, self._square_deg = 1, 0.0005
        self._by_time = self._by_place = self._by_cell = self._trace = pd.DataFrame()
        self._traced_ue: int | None = None
        self._forecasts, self._dates = ForecastTrace(), pd.Series(dtype=float)
        self._events: deque[Event] = deque(maxlen=_EVENTS)

    def write(self, scores: Scores, origins: Origins) -> None:
        self._forecasts.add(scores)
        columns = scores.mbps | {
            "now": scores.timing.elapsed,
            "measured": scores.outcome.mbps,
            ACTIVE: scores.outcome.active != 0,
            "drift": scores.drift.astype(float),
            UE: scores.series,
            CELL: texts(scores.samples, CELL).to_pandas(),
            RADIO: texts(scores.samples, RADIO).fill_null(_NO_RADIO).to_pandas(),
            **{name: numbers(scores.samples, name) for name in (TIME, LATITUDE, LONGITUDE)},
        }
        self._pending.append(pd.DataFrame(columns)[~np.isnan(scores.features.last)])
        if len(self._pending) >= _FOLD_BATCHES or sum(map(len, self._pending)) >= _FOLD_ROWS:
            self._fold()

    def announce(self, events: Sequence[Event]) -> None:
        self._events.extend(events)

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
        self._dates = self._dates.combine_first(rows[TIME].groupby(rows["now"] // self._step_s).median())
        while self._by_time.index.max() >= _STEPS:
            self._dates = self._dates.groupby(self._dates.index // 2).first()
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

        self._by_cell = _added(self._by_cell, sums, [rows[CELL], rows[RADIO]])
        if len(self._by_cell) > MAX_CELLS:
            self._by_cell = self._by_cell.nlargest(MAX_CELLS // 2, "samples")

    def sections(self) -> Iterator[Section]:
        self._fold()
        if self._events:
            rows = [[date(each.time), each.event, each.message] for each in self._events]
            note = f"The last {_EVENTS}." if len(rows) == _EVENTS else ""
            yield Table("Alarms and recoveries", ["Time (UTC)", "Event", "What happened"], rows, note, text_columns=3)
        if len(self._by_time):
            best = ADAPTIVE if ADAPTIVE in self._predictors else LAST_VALUE
            yield from self._over_time()
            yield from self._forecasts.sections()
            yield from self._worst(best)

    def _over_time(self) -> Iterator[Section]:
        sums, predictors = self._by_time.sort_index(), self._predictors
        x = sums.index.to_numpy(), "Time (UTC), with the gaps between runs closed up"
        over_time = partial(plots.lines, alarm=(sums["drift"] > 0).to_numpy(), dates=self._dates[sums.index].to_numpy())
        rolling = sums.rolling(5, min_periods=1).sum()
        is_partial = sums["shared_samples"].sum() < sums["samples"].sum()
        note = f"Each point covers the last {5 * self._step_s:,} s."
        everywhere = [name for name in predictors if not (is_partial and name in self._choosers)]
        errors = {name: (rolling[name] / rolling["samples"]).to_numpy() for name in everywhere}
        yield over_time("Rolling error", x, errors, MAE_AXIS, note=note)
        if is_partial:
            errors = {n: (rolling[f"shared_{n}"] / rolling["shared_samples"]).to_numpy() for n in predictors}
            yield over_time(
                f"Rolling error on the samples that {' and '.join(map(str.capitalize, self._choosers))} saw",
                x,
                errors,
                MAE_AXIS,
                note=note,
            )
        mean = {"measured": (sums["measured"] / sums["samples"]).to_numpy()}
        note = "Errors fall with throughput, so read the plot above beside this one."
        yield over_time("Mean throughput", x, mean, THROUGHPUT_AXIS, note=note)
        if ADAPTIVE in predictors:
            trace = self._trace.tail(_TRACE)
            yield plots.lines(
                "The 90% interval",
                (trace["now"].to_numpy(), "Time (UTC)"),
                {name: trace[name].to_numpy() for name in ("measured", ADAPTIVE)},
                THROUGHPUT_AXIS,
                band=("90% interval", trace[LOWER_BOUND].to_numpy(), trace[UPPER_BOUND].to_numpy()),
                dates=trace[TIME].to_numpy(),
                note="An early stretch of the first UE.",
            )

    def _worst(self, best: str) -> Iterator[Section]:
        note = f"Of those with at least {_FEWEST_SAMPLES} samples. Idle UEs are left out."

        def ranked(title: str, keys: list[str], means: pd.DataFrame, by: pd.Series, name: str, why: str = "") -> Table:
            rows = [
                [
                    *map(str, at),
                    f"{means.samples[at]:,.0f}",
                    number(means.measured[at]),
                    number(means[best][at]),
                    number(100 * by[at], 1),
                ]
                for at in by.nlargest(_WORST).index
            ]
            columns = [*keys, "Samples", "Mean (Mbit/s)", f"MAE of {best} (Mbit/s)", name]
            return Table(title, columns, rows, f"{why} {note}".strip(), text_columns=len(keys))

        def worst(kind: str, keys: list[str], means: pd.DataFrame, usual: object, of_what: str) -> Iterator[Table]:
            shortfall, error = (
                1 - means["measured"] / usual,
                means[best] / means["measured"].where(means["measured"] > 0),
            )
            why = f"The shortfall is against the mean of {of_what}."
            yield ranked(f"{kind} that fall furthest short", keys, means, shortfall.dropna(), "Shortfall (%)", why)
            yield ranked(f"{kind} predicted worst", keys, means, error.dropna(), "Error (%)")

        if len(cells := _means(self._by_cell, _FEWEST_SAMPLES)):
            by_radio = _means(self._by_cell.groupby(level=1).sum(), 1)["measured"]
            usual = by_radio[cells.index.get_level_values(1)].to_numpy()
            yield from worst("Cells", ["Cell", "Radio type"], cells, usual, "all cells of its radio type")
        if len(self._by_place):
            places = _means(self._by_place, 1)
            north, east = ((places.index.get_level_values(k).to_numpy() + 0.5) * self._square_deg for k in (0, 1))
            side_m = self._square_deg * METRES_PER_DEGREE
            size = f"Squares of {self._square_deg:g}°, about {side_m:,.0f} m from north to south."
            yield maps.route(
                "Error along the route", north, east, places[best].to_numpy(), f"MAE of {best} (Mbit/s)", size
            )
            places.index = pd.MultiIndex.from_arrays([[f"{each:.4f}" for each in axis] for axis in (north, east)])
            usual = self._by_place["measured"].sum() / self._by_place["samples"].sum()
            if len(places := places[places["samples"] >= _FEWEST_SAMPLES]):
                yield from worst("Stretches", ["Latitude (°)", "Longitude (°)"], places, usual, "the whole route")


def _added(sums: pd.DataFrame, rows: pd.DataFrame, by: object) -> pd.DataFrame:
    new = rows.groupby(by).sum()
    return sums.add(new, fill_value=0) if len(sums) and len(new) else new if len(new) else sums


def _means(sums: pd.DataFrame, fewest: int) -> pd.DataFrame:
    if not len(sums):
        return sums
    kept = sums[sums["samples"] >= fewest]
    return kept.div(kept["samples"], axis=0).assign(samples=kept["samples"])
