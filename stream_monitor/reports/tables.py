"""Tables as plain text cells, so that the terminal and the reports show the same figures."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from throughput_core.accuracy import Figures
from throughput_core.fields import DATES_FROM_S
from throughput_core.forest.model import Settings

FIGURE_COLUMNS = ("MAE (Mbit/s)", "RMSE (Mbit/s)", "NRMSE", "R²", "Error (%)")

_LAST_DATE_S = 1e11
_SETTING_NAMES = {
    "learning_rate": "Learning rate",
    "trees": "Trees",
    "max_splits": "Maximum splits",
    "min_leaf": "Samples in a leaf, at least",
    "feature_share": "Share of features for a split",
    "target_cap": "Largest rise learned (× level)",
}


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # The first ones; the others hold numbers.


def number(value: float | None, digits: int = 2) -> str:
    """
    >>> number(925.276), number(None), number(0.00123)
    ('925.28', '–', '0.0012')
    """
    if value is None or value != value:
        return "–"
    return f"{value:.{digits}f}" if value == 0 or abs(value) >= 10**-digits else f"{value:.2g}"


def date(epoch_s: float) -> str:
    """In UTC, or in seconds where a log counts from its own start.

    >>> date(1_767_225_661), date(75)
    ('2026-01-01 00:01:01', '75s')
    """
    is_date = DATES_FROM_S <= epoch_s < _LAST_DATE_S
    return f"{datetime.fromtimestamp(epoch_s, UTC):%Y-%m-%d %H:%M:%S}" if is_date else f"{epoch_s:,.0f}s"


def figure_cells(figures: Figures | None) -> list[str]:
    if figures is None:
        return [number(None)] * len(FIGURE_COLUMNS)
    errors = [number(figures.mae), number(figures.rmse), number(figures.nrmse, 4)]
    return [*errors, number(figures.r2, 3), number(figures.percentage_error, 1)]


def interval(bounds: tuple[float, float] | None) -> str:
    return f"{bounds[0]:.3f} to {bounds[1]:.3f}" if bounds else number(None)


def setting_rows(*settings: Settings) -> list[list[str]]:
    columns = [msgspec.structs.asdict(each) for each in settings]
    return [
        [title, *(f"{column[name]:.4g}".replace("inf", "any") for column in columns)]
        for name, title in _SETTING_NAMES.items()
    ]
