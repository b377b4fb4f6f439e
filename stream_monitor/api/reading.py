"""Reads logs, DataFrames and model files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from replay.logs import Logs
from replay.parsing.options import Reading, ReadOptions
from throughput_core.errors import UserError, printable
from throughput_core.forest.model import Model
from throughput_core.samples import Samples

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Iterable[str | os.PathLike[str] | pd.DataFrame]"


def read(data: Data, *, input: Sequence[str] = (), **reading: Unpack[Reading]) -> "pd.DataFrame":
    """The valid samples of files, folders or DataFrames: a row each, under the fields' names and in their units.

    `input` names further columns to keep. `attrs["rejected"]` counts the rows left out, by reason.
    """
    logs = open_logs(data, ReadOptions.of(reading).with_columns(as_names(input)))
    samples = logs.read_all()
    if absent := [name for name in logs.options.extras if name not in samples.schema.names]:
        raise UserError(f"{logs.title} has no column '{printable(absent[0])}'")
    return as_frame(samples, logs)


def load(path: str | os.PathLike[str]) -> Model:
    """A model that `train` or `Model.save` wrote, in this release or an earlier one."""
    return Model.load(Path(path).expanduser())


def open_logs(data: Data, options: ReadOptions) -> Logs:
    is_one = (
        isinstance(data, str) or hasattr(data, "iloc") or isinstance(data, Mapping) or not isinstance(data, Iterable)
    )
    given: list[Any] = [data] if is_one else list(data)  # type: ignore[arg-type]
    if not given or any(isinstance(each, str) and not each for each in given):
        raise UserError("no logs were given")
    sources = [Path(each).expanduser() if isinstance(each, str | os.PathLike) else each for each in given]
    if strange := [type(each).__name__ for each in sources if not (isinstance(each, Path) or hasattr(each, "iloc"))]:
        raise TypeError(f"expected paths or pandas DataFrames, and got a {strange[0]}")
    return Logs(sources, options)


def as_frame(rows: Samples, logs: Logs) -> "pd.DataFrame":
    frame = rows.to_pandas()
    frame.attrs["rejected"] = {str(reason): count for reason, count in (+logs.tally.rejected).items()}
    return frame


def as_names(names: Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()
