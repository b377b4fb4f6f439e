"""A model and samples in, scores or forecasts out."""

import os
from typing import TYPE_CHECKING, Unpack, get_args

from replay.parsing.options import Reading, ReadOptions
from stream_monitor.api.reading import Data, as_frame, load, open_logs
from stream_monitor.outputs.forecasts import FORECASTS
from stream_monitor.outputs.rows import RowFormat, RowTable
from stream_monitor.outputs.scores import SCORES
from stream_monitor.service import Service
from stream_monitor.settings import RiverMode, RunSettings
from stream_monitor.sources.files import FileSource
from stream_monitor.status import Status
from throughput_core.cadence import parse_length
from throughput_core.errors import UserError, setting
from throughput_core.forest.model import Model

if TYPE_CHECKING:
    import pandas as pd


def score(
    model: Model | str | os.PathLike[str] | None, data: Data, *, river: RiverMode = "auto", **reading: Unpack[Reading]
) -> "pd.DataFrame":
    """What `run --scores` writes: each valid sample with its predictions, made before anything learned from it."""
    if river not in get_args(RiverMode):
        raise UserError(f"{setting('river')} is one of {', '.join(get_args(RiverMode))}")
    return _rows(SCORES, model, data, reading, RunSettings(river=river, listen="off"))


def forecast(
    model: Model | str | os.PathLike[str],
    data: Data,
    *,
    below: float | None = None,
    forecast_every: str | None = None,
    **reading: Unpack[Reading],
) -> "pd.DataFrame":
    """What `run --forecasts` writes: for each valid sample and horizon, the mean that is expected after it.

    `below` adds `p_below`, the chance that this mean is under so many Mbit/s.
    """
    every_s = parse_length(forecast_every, "forecast_every") if forecast_every else None
    settings = RunSettings(river="off", listen="off", below_mbps=below, forecast_every_s=every_s)
    return _rows(FORECASTS, model, data, reading, settings)


def _rows(
    row_format: RowFormat,
    model: Model | str | os.PathLike[str] | None,
    data: Data,
    reading: Reading,
    settings: RunSettings,
) -> "pd.DataFrame":
    model = model if model is None or isinstance(model, Model) else load(model)
    logs, table = open_logs(data, ReadOptions.of(reading)), RowTable(row_format)
    service = Service(FileSource(logs, Status()), model, settings, publishes_forecasts=row_format is FORECASTS)
    service.run([lambda: table])
    return as_frame(table.rows(), logs)
