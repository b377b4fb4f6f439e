"""What `train` shows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from batch_trainer.data.groups import Groups
from batch_trainer.data.splits import at_most
from batch_trainer.fitting.training import Training
from batch_trainer.studies.importance import importance
from stream_monitor.reports import plots
from stream_monitor.reports.groups import largest
from stream_monitor.reports.page import Section
from stream_monitor.reports.plots import MAE_AXIS, THROUGHPUT_AXIS
from stream_monitor.reports.tables import FIGURE_COLUMNS, Table, figure_cells, interval, number, setting_rows
from throughput_core.accuracy import BOOSTED, LAST_VALUE, ratio
from throughput_core.fields import TIME
from throughput_core.samples import numbers

_TRACE = 300


def verdict(training: Training) -> str:
    figures, held_out = training.model.info.held_out, training.split.description
    own = figures[BOOSTED]
    opening = f"On {held_out} that it never saw, the model's MAE is {number(own.mae)} Mbit/s"
    if training.model.history is None:
        if own.r2 is None or own.r2 <= 0:
            return f"{opening}: it is no better than predicting the mean throughput everywhere."
        return f"{opening} from context alone, which explains {own.r2:.0%} of the variance."
    skill, bounds = own.skill(figures[LAST_VALUE]), training.held_out.mae_ratio_interval
    baseline = f"repeating the last value ({number(figures[LAST_VALUE].mae)} Mbit/s)"
    if skill is None or skill <= 0:
        return f"{opening}: it is no better than {baseline}."
    if bounds is None or bounds[1] >= 1:
        return f"{opening}, {skill:.1%} lower but within the noise: it is no better than {baseline} for certain."
    return f"{opening}, {skill:.1%} lower than that of {baseline}."


def tables(training: Training) -> list[Table]:
    return [_held_out_table(training), _settings_table(training)]


def _held_out_table(training: Training) -> Table:
    info = training.model.info
    note = f"{info.held_out[BOOSTED].samples:,} samples."
    if baseline := info.held_out.get(LAST_VALUE):
        own = info.held_out[BOOSTED]
        note += (
            f" As a ratio to the last value's, MAE is {number(ratio(own.mae, baseline.mae), 3)} (95% interval "
            f"{interval(training.held_out.mae_ratio_interval)}) and RMSE {number(ratio(own.rmse, baseline.rmse), 3)}."
        )
    rows = [[name, *figure_cells(figures)] for name, figures in info.held_out.items()]
    return Table(f"Held out: {training.split.description}", ["Predictor", *FIGURE_COLUMNS], rows, note)


def _settings_table(training: Training) -> Table:
    info = training.model.info
    inputs = [*(["each UE's history"] if training.model.history else []), *(each.name for each in info.inputs)]
    title = f"Settings, best of {len(training.search.trials)} trials"
    return Table(title, ["Setting", "Value"], setting_rows(info.settings), f"Inputs: {', '.join(inputs)}.")


def sections(training: Training) -> Iterator[Section]:
    held_out, samples = training.held_out, training.data.samples
    measured, predicted = held_out.measured, held_out.predicted
    yield _held_out_table(training)

    runs = training.data.features.slots[held_out.rows]
    longest = np.flatnonzero(runs == np.bincount(runs).argmax())
    trace = longest[max(len(longest) - _TRACE, 0) // 2 :][:_TRACE]
    times = numbers(samples, TIME)[held_out.rows[trace]]
    series = {"measured": measured[trace], BOOSTED: predicted[trace]}
    note = "The middle of the longest held-out run."
    yield plots.lines("Measured and predicted", (times - times[0], "Time (s)"), series, THROUGHPUT_AXIS, note=note)

    shown = at_most(np.arange(len(measured)), plots.MOST_POINTS, seed=0)
    note = "Held-out samples. A perfect prediction lies on the line."
    yield plots.agreement("Predicted against measured", measured[shown], predicted[shown], note)

    if groups := Groups.telling(samples):
        members, suffix = largest(groups.members(held_out.rows))
        errors = {BOOSTED: np.abs(predicted - measured), LAST_VALUE: np.abs(held_out.last - measured)}
        maes = {name: [pd.Series(each[at]).mean() for at in members.values()] for name, each in errors.items()}
        yield plots.bars(f"Held-out error by {groups.name}{suffix}", list(members), maes, MAE_AXIS)

    if rises := importance(training):
        note = "Each input is shuffled among the held-out samples, together with the features made from it."
        axis = "Rise in MAE when shuffled (Mbit/s)"
        yield plots.bars("Which inputs matter", list(rises), {BOOSTED: list(rises.values())}, axis, note=note)
    yield plots.search_progress("The search", {"Bayesian": [trial.score for trial in training.search.trials]})
    yield _settings_table(training)
