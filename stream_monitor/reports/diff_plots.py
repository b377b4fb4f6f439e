"""The report of `diff`."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from batch_trainer.studies.diff.drives import SIDES
from batch_trainer.studies.diff.findings import LEVELS, Diff
from batch_trainer.studies.diff.grid import Grid
from batch_trainer.studies.diff.verdicts import BETTER, TOO_FEW, WORSE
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
    yield from shown.cell_tables(diff)
    yield from shown.place_tables(diff)
    yield from shown.one_sided_tables(diff)
    if diff.grid:
        yield _map(diff, diff.grid)
    titles = {THROUGHPUT: plots.THROUGHPUT_AXIS} | shown.READING_NAMES
    panels = {
        title: diff.quantiles[name] for name, title in titles.items() if name in diff.quantiles.keys() - {GENERATION}
    }
    if panels:
        note = "Of the samples that were compared, with the same weights. Further left is worse."
        yield plots.distributions("Before and after", panels, LEVELS, SIDES, note)


def _map(diff: Diff, grid: Grid) -> Plot:
    labels = [
        *_labels(diff.cells, lambda name: f"cell {printable(name, 24)}"),
        *_labels(diff.places, shown.place_label),
    ]
    shared, unshared = (
        grid.outlines(*each[[LATITUDE, LONGITUDE]].to_numpy().T) for each in (diff.places, diff.unshared)
    )
    note = (
        f"Squares of {grid.side_m:g} m. Outlined ones are findings; the colour of the others may be chance, "
        "as may a label with a question mark. Grey ones were passed on one side only."
    )
    is_finding = diff.places.verdict.isin([WORSE, BETTER]).to_numpy()
    return maps.changes("Where it changed", shared, diff.places.ratio.to_numpy(), is_finding, unshared, labels, note)


def _labels(table: pd.DataFrame, name: Callable[[Any], str]) -> list[maps.Label]:
    chosen = pd.concat([table[table.verdict.isin([WORSE, BETTER])], shown.suspects(table).head(2)])
    placed = chosen[["ratio", "verdict", LONGITUDE, LATITUDE]].dropna()
    return [
        (f"{name(key)}: {shown.percent(ratio)}{'?' * (verdict == TOO_FEW)}", longitude, latitude)
        for key, ratio, verdict, longitude, latitude in placed.head(_MOST_LABELS).itertuples()
    ]
