"""Two sets of logs in, what changed between them out."""

from dataclasses import replace
from typing import TypedDict, Unpack

import pandas as pd

from batch_trainer.studies.diff import findings
from batch_trainer.studies.diff.drives import FIELDS_READ
from replay.logs import Logs
from replay.parsing.options import Reading, ReadOptions
from stream_monitor.api.reading import Data, open_logs
from throughput_core.errors import UserError


class Changes(TypedDict):
    overall: pd.DataFrame
    cells: pd.DataFrame
    places: pd.DataFrame


def diff(before: Data, after: Data, **reading: Unpack[Reading]) -> Changes:
    """What changed between two drive tests: `overall`, `cells` (by cell_id) and `places`, the worst first."""
    options = for_diff(ReadOptions.of(reading))
    result = diff_of(open_logs(before, options), open_logs(after, options))
    return Changes(overall=result.overall, cells=result.cells, places=result.places)


def for_diff(options: ReadOptions) -> ReadOptions:
    return replace(options, wanted=frozenset(FIELDS_READ))


def diff_of(before: Logs, after: Logs) -> findings.Diff:
    if before.is_live and after.is_live:
        raise UserError("standard input can be only one of the two sides")
    return findings.diff(before.read_all(), after.read_all())
