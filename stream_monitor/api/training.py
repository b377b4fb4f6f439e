"""Samples in, a model out."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from batch_trainer.data.dataset import Dataset, is_load, refuse_leaks
from batch_trainer.fitting import training
from batch_trainer.fitting.tuning import Progress
from replay.logs import Logs
from replay.parsing.options import Reading, ReadOptions
from stream_monitor.api.reading import Data, as_names, open_logs
from throughput_core.defaults import DEFAULT_TRIALS
from throughput_core.errors import UserError, printable, setting
from throughput_core.fields import FIELDS
from throughput_core.forest.model import Model, Source

log = logging.getLogger(__name__)


def train(
    data: Data,
    *,
    trials: int = DEFAULT_TRIALS,
    seed: int = 0,
    input: Sequence[str] = (),
    no_history: bool = False,
    **reading: Unpack[Reading],
) -> Model:
    """Train RF-LS-BPT. `model.info.held_out` has its errors on runs that it never saw.

    `input` names columns of your own to learn from. With `no_history`, it predicts from context alone.
    """
    logs = open_logs(data, with_inputs(ReadOptions.of(reading), as_names(input)))
    return train_on(logs, as_names(input), trials, seed, no_history).model


def with_inputs(options: ReadOptions, inputs: Sequence[str]) -> ReadOptions:
    mapped = (name for field, name in options.columns.items() if field in FIELDS and FIELDS[field].is_input)
    refuse_leaks([*inputs, *mapped])
    return options.with_columns(inputs)


def train_on(
    logs: Logs, inputs: Sequence[str], trials: int, seed: int, no_history: bool, progress: Progress = lambda _: None
) -> training.Training:
    if trials < 1:
        raise UserError(f"{setting('trials')} must be at least 1")
    if not 0 <= seed <= 2**31:
        raise UserError(f"{setting('seed')} must be from 0 to {2**31}")
    for name in map(printable, filter(is_load, inputs)):
        if no_history:
            raise UserError(f"'{name}' is only known afterwards, so it cannot be an input with {setting('no_history')}")
        log.warning("'%s' comes from the same traffic as the throughput, so only its previous value is used", name)
    data = Dataset.of(logs.read_sorted(), inputs)
    log.info("training on %s samples with %d trials", f"{len(data.samples):,}", trials)
    sources = [Source(Path(name).name, entry.samples) for name, entry in logs.tally.logs.items()]
    return training.train(data, sources, trials=trials, seed=seed, uses_history=not no_history, progress=progress)
