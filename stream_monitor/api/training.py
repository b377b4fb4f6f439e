"""Samples in, a model out."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from batch_trainer.data.dataset import Dataset, is_load, refuse_leaks
from batch_trainer.data.splits import are_concurrent
from batch_trainer.fitting import training
from batch_trainer.fitting.tuning import Progress
from replay.logs import Logs
from replay.parsing.options import Reading, ReadOptions
from stream_monitor.api.faults import faults_in
from stream_monitor.api.reading import Data, as_names, open_logs
from stream_monitor.reports.tables import date
from stream_monitor.settings import TrainSettings
from throughput_core.cadence import SLOW_FROM_S, parse_length, parse_time
from throughput_core.errors import UserError, printable, setting
from throughput_core.fields import FIELDS, REVERSE, TIME
from throughput_core.forest.model import Model, Source
from throughput_core.samples import Samples, has, numbers

log = logging.getLogger(__name__)

MOST_HORIZONS, _FAULTS_NAMED = 8, 5


def train(
    data: Data,
    *,
    trials: int | None = None,
    seed: int = 0,
    input: Sequence[str] = (),
    no_history: bool = False,
    horizons: Sequence[str] | None = None,
    since: str | None = None,
    until: str | None = None,
    **reading: Unpack[Reading],
) -> Model:
    """Train RF-LS-BPT. `model.info.held_out` has its errors on runs that it never saw.

    Each search tries `trials` settings, or without them goes on until it stalls.
    `input` names columns of your own to learn from. With `no_history`, it predicts from context alone.
    `horizons` are lengths such as "5s" to forecast for: by default 1, 5 and 30 times the cadence, and [] for none.
    `since` and `until` are epoch seconds or ISO 8601 times, and choose a stretch of the samples.
    """
    logs = open_logs(data, with_inputs(ReadOptions.of(reading), as_names(input)))
    lengths = None if horizons is None else as_names(horizons)
    return train_on(logs, TrainSettings(trials, seed, as_names(input), no_history, lengths, since, until)).model


def with_inputs(options: ReadOptions, inputs: Sequence[str]) -> ReadOptions:
    mapped = (
        name
        for field, name in options.columns.items()
        if field in FIELDS and FIELDS[field].is_input and not is_load(field)
    )
    refuse_leaks([*inputs, *mapped])
    return options.with_columns(inputs)


def train_on(logs: Logs, settings: TrainSettings, progress: Progress = lambda _: None) -> training.Training:
    trials, seed, no_history = settings.trials, settings.seed, settings.no_history
    if trials is not None and trials < 1:
        raise UserError(f"{setting('trials')} must be at least 1")
    if not 0 <= seed <= 2**31:
        raise UserError(f"{setting('seed')} must be from 0 to {2**31}")
    for name in map(printable, filter(is_load, settings.inputs)):
        if no_history:
            raise UserError(f"'{name}' is only known afterwards, so it cannot be an input with {setting('no_history')}")
        log.warning("'%s' comes from the same traffic as the throughput, so a score sees only its previous value", name)
    horizons, samples = _seconds(settings), _stretch(logs, settings)
    if no_history and has(samples, REVERSE):
        samples = samples.drop_columns(REVERSE)
    data = Dataset.of(samples, settings.inputs)
    _warn_of_faults(data)
    log.info("training on %s samples", f"{len(data.samples):,}")
    sources = [Source(Path(name).name, entry.samples) for name, entry in logs.tally.logs.items()]
    return training.train(
        data, sources, trials=trials, seed=seed, uses_history=not no_history, horizons=horizons, progress=progress
    )


def _seconds(settings: TrainSettings) -> list[float] | None:
    if settings.horizons is None:
        return None
    seconds = (
        [] if list(settings.horizons) == ["off"] else [parse_length(each, "horizon") for each in settings.horizons]
    )
    if seconds and settings.no_history:
        raise UserError(f"a forecast needs history, so a model with {setting('no_history')} has no horizons")
    if len(set(seconds)) > MOST_HORIZONS:
        raise UserError(f"a model has at most {MOST_HORIZONS} horizons")
    return seconds


def _stretch(logs: Logs, settings: TrainSettings) -> Samples:
    since = -math.inf if settings.since is None else parse_time(settings.since, "since")
    until = math.inf if settings.until is None else parse_time(settings.until, "until")
    times = numbers(samples := logs.read_sorted(), TIME)
    if not (is_within := (times >= since) & (times < until)).any():
        raise UserError(f"no sample is in that stretch: the logs run from {date(times.min())} to {date(times.max())}")
    return samples if is_within.all() else samples.filter(is_within)


def _warn_of_faults(data: Dataset) -> None:
    times = numbers(data.samples, TIME)
    if data.cadence.step_s < SLOW_FROM_S and not are_concurrent(data.runs, times):
        return  # One UE at a time can show no fault.
    faults = faults_in(data.samples.take(np.argsort(times, kind="stable")))
    for alarm, end in faults[:_FAULTS_NAMED]:
        log.warning("these logs hold a fault from about %s to %s: %s", date(alarm.time), date(end), alarm.message)
    if faults:
        advice = f"leave faults out with {setting('since')} and {setting('until')}, or the model takes them for normal"
        log.warning("%s%s", f"there are {len(faults):,} in all; " * (len(faults) > _FAULTS_NAMED), advice)
