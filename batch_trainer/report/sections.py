"""What the reports of `describe`, `train` and `compare` show."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from batch_trainer import findings
from batch_trainer.data.groups import Groups
from batch_trainer.data.splits import at_most
from batch_trainer.fitting.training import Training
from batch_trainer.report import plots
from batch_trainer.report.page import Section
from batch_trainer.report.plots import MAE_AXIS, THROUGHPUT_AXIS
from batch_trainer.studies.comparison import BAYES, GRID, LAST, UNTUNED, Comparison
from batch_trainer.studies.description import Description
from batch_trainer.studies.other_models import BAGGING
from replay.playback import in_turn
from throughput_core.accuracy import BOOSTED, LAST_VALUE
from throughput_core.clock import FeedClock
from throughput_core.fields import FIELDS, LATITUDE, LONGITUDE, THROUGHPUT, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import keys, numbers

_POINTS, _STEPS, _GROUPS, _TRACE = 20_000, 400, 25, 300


def _largest(members: dict[str, Array]) -> tuple[dict[str, Array], str]:
    kept = set(sorted(members, key=lambda label: -len(members[label]))[:_GROUPS])
    suffix = f" (the {_GROUPS} largest of {len(members):,})" if len(members) > _GROUPS else ""
    return {label: rows for label, rows in members.items() if label in kept}, suffix


def of_description(description: Description) -> Iterator[Section]:
    samples, measured = description.samples, numbers(description.samples, THROUGHPUT)
    first, *other_tables = description.tables()
    yield first

    now = FeedClock().advance(next(in_turn([samples])).times, keys(samples[UE]))
    step = max(np.ceil(now[-1] / _STEPS), 1)
    low, median, high = pd.Series(measured).groupby(now // step).quantile([0.1, 0.5, 0.9]).unstack().T.to_numpy()
    x = plots.time_axis(np.unique(now // step) * step)
    note = f"In steps of {step:.0f} s. Runs follow each other, with the idle time between them closed up."
    band = ("10% to 90%", low, high)
    yield plots.lines("Throughput over time", x, {"median": median}, THROUGHPUT_AXIS, band=band, note=note)

    if groups := description.groups or Groups.telling(samples):
        members, suffix = _largest(groups.members())
        by_group = {label: measured[rows] for label, rows in members.items()}
        yield plots.boxes(f"Throughput by {groups.name}{suffix}", by_group, THROUGHPUT_AXIS)

    latitude, longitude = numbers(samples, LATITUDE), numbers(samples, LONGITUDE)
    if len(placed := at_most(np.flatnonzero(~np.isnan(latitude + longitude)), _POINTS, seed=0)):
        yield plots.route("The route", latitude[placed], longitude[placed], measured[placed], THROUGHPUT_AXIS)

    fields = description.summary["fields"]
    flawed = {name: about for name, about in fields.items() if about["missing"] or about.get("outliers")}
    shares = {
        key: [100 * each.get(key, 0) / len(samples) for each in flawed.values()] for key in ("missing", "outliers")
    }
    if flawed:
        yield plots.bars("Missing values and outliers", list(flawed), shares, "Share of the samples (%)")

    inputs = [name for name, about in fields.items() if about.get("std") and name in FIELDS and FIELDS[name].is_input]
    if inputs:
        rows = at_most(np.arange(len(samples)), _POINTS, seed=0)
        matrix = pd.DataFrame({name: numbers(samples, name)[rows] for name in (THROUGHPUT, *inputs)}).corr("spearman")
        note = "Inputs that correlate strongly tell the model much the same thing."
        yield plots.correlations("Correlated inputs", list(matrix), matrix.to_numpy(), note)
    yield from other_tables


def of_training(training: Training) -> Iterator[Section]:
    held_out, samples = training.held_out, training.data.samples
    measured, predicted = held_out.measured, held_out.predicted
    figures, settings = findings.tables(training)
    yield figures

    runs = training.data.features.slots[held_out.rows]
    longest = np.flatnonzero(runs == np.bincount(runs).argmax())
    trace = longest[max(len(longest) - _TRACE, 0) // 2 :][:_TRACE]
    times = numbers(samples, TIME)[held_out.rows[trace]]
    series = {"measured": measured[trace], BOOSTED: predicted[trace]}
    note = "The middle of the longest held-out run."
    yield plots.lines("Measured and predicted", (times - times[0], "Time (s)"), series, THROUGHPUT_AXIS, note=note)

    shown = at_most(np.arange(len(measured)), _POINTS, seed=0)
    note = "Held-out samples. A perfect prediction lies on the line."
    yield plots.agreement("Predicted against measured", measured[shown], predicted[shown], note)

    if groups := Groups.telling(samples):
        members, suffix = _largest(groups.members(held_out.rows))
        errors = {BOOSTED: np.abs(predicted - measured), LAST_VALUE: np.abs(held_out.last - measured)}
        maes = {name: [pd.Series(each[at]).mean() for at in members.values()] for name, each in errors.items()}
        yield plots.bars(f"Held-out error by {groups.name}{suffix}", list(members), maes, MAE_AXIS)

    if rises := findings.importance(training):
        note = "Each input is shuffled among the held-out samples, together with the features made from it."
        axis = "Rise in MAE when shuffled (Mbit/s)"
        yield plots.bars("Which inputs matter", list(rises), {BOOSTED: list(rises.values())}, axis, note=note)
    yield plots.search_progress("The search", {"Bayesian": [trial.score for trial in training.search.trials]})
    yield settings


def of_comparison(comparison: Comparison) -> Iterator[Section]:
    results = comparison.results
    test, training, searches, *by_group = comparison.tables()
    models = {name: each for name, each in results.items() if name != LAST}
    yield plots.bars(
        "The models side by side",
        list(models),
        {"test": [each.mae_ratio or np.nan for each in models.values()]},
        "Test MAE (ratio to the last value's)",
        intervals=[each.mae_ratio_interval for each in models.values()],
        reference=1,
        note="Left of the orange line is better than repeating the last value. Black lines are 95% intervals.",
    )
    yield from (test, training)

    ensembles = {name: results[name] for name in (BAGGING, UNTUNED, GRID, BAYES)}
    maes = {
        "training": [each.train.mae if each.train else np.nan for each in ensembles.values()],
        "test": [each.test.mae for each in ensembles.values()],
    }
    note = "Training and test runs differ in level, so compare the models, and the gap between their two bars."
    yield plots.bars("Boosting against bagging", list(ensembles), maes, MAE_AXIS, note=note)
    scores = {
        name: [trial.score for trial in comparison.searches[model].trials]
        for name, model in (("Bayesian", BAYES), ("Grid", GRID))
    }
    yield plots.search_progress("The two searches", scores)
    yield from (searches, *by_group)
