"""The report of `diff`."""

from collections.abc import Callable, Iterator

import pandas as pd

from batch_trainer.studies.diff.drives import SIDES
from batch_trainer.studies.diff.findings import LEVELS, Diff
from batch_trainer.studies.diff.grid import Grid
from batch_trainer.studies.diff.verdicts import FINDINGS
from stream_monitor.reports import diff as shown
from stream_monitor.reports import maps, plots
from stream_monitor.reports.canvas import Plot
from stream_monitor.reports.page import Section
from throughput_core.causes import GENERATION
from throughput_core.errors import printable
from throughput_core.fields import LATITUDE, LONGITUDE, THROUGHPUT

_MOST_LABELS = 6  # Of cells, and of places.


def sections(diff: Diff) -> Iterator[Section]:
    yield shown.overall_table(diff)
    if diff.grid:
        yield _map(diff, diff.grid)
    yield from shown.cell_tables(diff)
    yield from shown.place_tables(diff)
    titles = {THROUGHPUT: plots.THROUGHPUT_AXIS} | shown.READING_NAMES
    panels = {
        title: diff.quantiles[name] for name, title in titles.items() if name in diff.quantiles.keys() - {GENERATION}
    }
    if panels:
        note = "Of the samples that were compared, with the same weights. Further left is worse."
        yield plots.distributions("Before and after", panels, LEVELS, SIDES, note)


def _map(diff: Diff, grid: Grid) -> Plot:
    places = diff.places
    labels = _labels(diff.cells, lambda row: f"cell {printable(shown.cell_label(row), 24)}")
    labels += _labels(places, shown.place_label)
    shared, unshared = (grid.outlines(*each[[LATITUDE, LONGITUDE]].to_numpy().T) for each in (places, diff.unshared))
    squares = maps.Squares(
        shared, places.ratio.to_numpy(), places.verdict.isin(FINDINGS).to_numpy(), places.ratio_low.isna().to_numpy()
    )
    note = (
        f"Squares of {grid.side_m:g} m. Outlined ones are findings; the colour of the others may be chance, as may a "
        "label with a question mark. Faint ones have few samples, and grey ones were passed on one side only."
    )
    return maps.changes("Where it changed", squares, unshared, labels, note)


def _labels(table: pd.DataFrame, name: Callable[[pd.Series], str]) -> list[maps.Label]:
    chosen = pd.concat([shown.findings(table), shown.suspects(table).head(2)]).dropna(subset=LATITUDE)
    return [
        (
            f"{name(row)}: {shown.percent(row.ratio)}{'' if row.verdict in FINDINGS else '?'}",
            row[LONGITUDE],
            row[LATITUDE],
        )
        for _, row in chosen.head(_MOST_LABELS).iterrows()
    ]
