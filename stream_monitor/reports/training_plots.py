"""The report of `train`."""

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
from stream_monitor.reports.training import forecast_tables, held_out_table, settings_table
from throughput_core.accuracy import BOOSTED, LAST_VALUE
from throughput_core.fields import TIME
from throughput_core.samples import numbers

_TRACE = 300


def sections(training: Training) -> Iterator[Section]:
    held_out, samples = training.held_out, training.data.samples
    measured, predicted = held_out.measured, held_out.predicted
    yield held_out_table(training)
    yield from forecast_tables(training)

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
    searches = {"least squares": training.search, "median": training.median_search}
    yield plots.search_progress(
        "The searches", {name: [t.score for t in each.trials] for name, each in searches.items()}
    )
    yield settings_table(training)
