"""A model and samples in, scores out."""

import os
from typing import TYPE_CHECKING, Unpack, get_args

from replay.parsing.options import Reading, ReadOptions
from stream_monitor.api.reading import Data, as_frame, load, open_logs
from stream_monitor.outputs.scores import ScoreTable
from stream_monitor.service import Service
from stream_monitor.settings import RiverMode, RunSettings
from stream_monitor.sources.files import FileSource
from stream_monitor.status import Status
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
    model = model if model is None or isinstance(model, Model) else load(model)
    logs, table = open_logs(data, ReadOptions.of(reading)), ScoreTable()
    Service(FileSource(logs, Status()), model, RunSettings(river=river, listen="off")).run([lambda: table])
    return as_frame(table.rows(), logs)
