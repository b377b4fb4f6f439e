"""What `compare` shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batch_trainer.studies.comparison import BAYES, GRID, LAST, UNTUNED, Comparison, Part
from batch_trainer.studies.other_models import BAGGING
from stream_monitor.reports import plots
from stream_monitor.reports.page import Section
from stream_monitor.reports.plots import MAE_AXIS
from stream_monitor.reports.tables import FIGURE_COLUMNS, Table, figure_cells, interval, number, setting_rows

_SHOWN_GROUPS = 12
_TEST_COLUMNS = ("Model", *FIGURE_COLUMNS, "MAE ratio", "Interval")


def summary(comparison: Comparison) -> dict[str, Any]:
    """What `--json` prints."""
    searches = {
        name: {"trials": len(search.trials), "score": search.best.score, "settings": search.best.settings}
        for name, search in comparison.searches.items()
    }
    return {
        "verdict": verdict(comparison),
        "held_out": comparison.held_out,
        "models": comparison.results,
        "searches": searches,
    }


def verdict(comparison: Comparison) -> str:
    best, result = next(iter(comparison.results.items()))
    ties = [name for name, each in comparison.results.items() if each.ties_with_best and name != best]
    sentence = f"On {comparison.held_out}, the lowest MAE is {number(result.test.mae)} Mbit/s, from {best}"
    if best != LAST:
        sentence += f" (the last value's is {number(comparison.results[LAST].test.mae)})"
    if LAST in (best, *ties):
        return f"{sentence}; no model is better than the last value for certain."
    return f"{sentence}; " + (f"within the noise it ties with {', '.join(ties)}." if ties else "no other ties with it.")


def tables(comparison: Comparison) -> list[Table]:
    return [_test_table(comparison), _training_table(comparison), _search_table(comparison), *_group_tables(comparison)]


def _test_table(comparison: Comparison) -> Table:
    note = (
        f"{comparison.results[LAST].test.samples:,} samples. The interval (95%) comes from resampling whole runs, "
        "and blocks of them where runs are few. * is the lowest MAE, or cannot be told from it."
    )
    rows = [_test_row(name + " *" * each.ties_with_best, each) for name, each in comparison.results.items()]
    return Table(f"Test: {comparison.held_out}", _TEST_COLUMNS, rows, note)


def _training_table(comparison: Comparison) -> Table:
    rows = [
        [name, *figure_cells(each.train), f"{each.fitted_rows:,}", f"{each.seconds:.1f}"]
        for name, each in comparison.results.items()
    ]
    note = (
        f"A model that cannot scale is fitted to a random subsample of the {comparison.training_rows:,} training "
        "samples. Time includes any search."
    )
    return Table("Training", ["Model", *FIGURE_COLUMNS, "Samples", "Time (s)"], rows, note)


def _group_tables(comparison: Comparison) -> Iterator[Table]:
    labels = list(comparison.results[LAST].groups)
    for label in labels[:_SHOWN_GROUPS]:
        parts = {name: each.groups[label] for name, each in comparison.results.items()}
        rows = [
            [*_test_row(name, part), number(part.train.mae if part.train else None)] for name, part in parts.items()
        ]
        note = f"{parts[LAST].test.samples:,} samples."
        if label == labels[:_SHOWN_GROUPS][-1] != labels[-1]:
            note += f" {len(labels) - _SHOWN_GROUPS:,} more groups are in --json."
        yield Table(f"Test: {comparison.by} = {label}", [*_TEST_COLUMNS, "Training MAE"], rows, note)


def _search_table(comparison: Comparison) -> Table:
    best = [search.best for search in comparison.searches.values()]
    rows = setting_rows(*(trial.settings for trial in best))
    rows.append(["Cross-validated score", *(number(trial.score, 4) for trial in best)])
    note = f"{len(comparison.searches[GRID].trials)} trials each, on the same folds. The grid varies the first three."
    return Table("Grid against Bayesian search", ["Setting", "Grid", "Bayesian"], rows, note)


def _test_row(name: str, part: Part) -> list[str]:
    return [name, *figure_cells(part.test), number(part.mae_ratio, 3), interval(part.mae_ratio_interval)]


def sections(comparison: Comparison) -> Iterator[Section]:
    results = comparison.results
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
    yield from (_test_table(comparison), _training_table(comparison))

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
    yield from (_search_table(comparison), *_group_tables(comparison))
