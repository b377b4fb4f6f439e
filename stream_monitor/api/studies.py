"""Descriptions and comparisons of logs, as plain results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from batch_trainer.data.dataset import Dataset
from batch_trainer.data.groups import Groups
from batch_trainer.studies.description import Description
from replay.logs import Logs

if TYPE_CHECKING:
    from batch_trainer.fitting.tuning import Progress
    from batch_trainer.studies.comparison import Comparison


def describe(logs: Logs, by: str | None) -> Description:
    logs.options = logs.options.with_columns([by] if by else [], "text")
    samples = logs.read_sorted()
    fields = samples.drop_columns([name for name in logs.options.extras if name in samples.schema.names])
    return Description(fields, logs.tally, Groups.requested(samples, logs, by) if by else None)


def compare(
    logs: Logs, inputs: Sequence[str], by: str | None, grid: int, seed: int, progress: "Progress"
) -> "Comparison":
    from batch_trainer.studies import comparison  # A description needs none of the libraries behind it.

    logs.options = logs.options.with_columns([by] if by else [], "text")
    data = Dataset.of(logs.read_sorted(), inputs)
    groups = Groups.requested(data.samples, logs, by) if by else None
    return comparison.compare(data, groups, grid_side=grid, seed=seed, progress=progress)
