"""Logs and DataFrames in, samples out."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack

from replay.logs import Logs
from replay.parsing.options import Reading, ReadOptions

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Sequence[str | os.PathLike[str] | pd.DataFrame]"


def read(data: Data, *, input: Sequence[str] = (), **reading: Unpack[Reading]) -> "pd.DataFrame":
    """The valid samples of files, folders or DataFrames: a row each, under the fields' names and in their units.

    `input` names further columns to keep. `attrs["rejected"]` counts the rows left out, by reason.
    """
    logs = open_logs(data, ReadOptions.of(reading).with_columns(as_names(input)))
    frame = logs.read_all().to_pandas()
    frame.attrs["rejected"] = {str(reason): count for reason, count in (+logs.tally.rejected).items()}
    return frame


def open_logs(data: Data, options: ReadOptions) -> Logs:
    sources = [Path(each) if isinstance(each, str | os.PathLike) else each for each in _listed(data)]
    if strange := [type(each).__name__ for each in sources if not (isinstance(each, Path) or hasattr(each, "iloc"))]:
        raise TypeError(f"expected paths or pandas DataFrames, and got a {strange[0]}")
    return Logs(sources, options)


def as_names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _listed(data: Data) -> "Sequence[str | os.PathLike[str] | pd.DataFrame]":
    return data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
