"""The commands that study logs: describe, diff, train, compare, evaluate and predict."""

import logging
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_monitor.cli import unused
from stream_monitor.cli.options import (
    AsJson,
    By,
    Inputs,
    LogPaths,
    Report,
    Seed,
    is_report,
    reading,
    require_distinct,
    writable,
)
from stream_monitor.cli.settings import option
from stream_monitor.settings import TrainSettings
from throughput_core.errors import UserError

if TYPE_CHECKING:
    from replay.logs import Logs

log = logging.getLogger(__name__)


def describe(
    context: typer.Context, paths: LogPaths, by: By = None, as_json: AsJson = False, report: Report = None
) -> None:
    """Summarise logs, and show how they were understood."""
    from replay.logs import Logs
    from stream_monitor.api import studies
    from stream_monitor.cli import terminal
    from stream_monitor.reports import description as shown

    logs = Logs(paths, reading(context))
    logs.protect(report, is_report)
    result = studies.describe(logs, by)
    if as_json:
        terminal.show_json(result.summary)
    else:
        terminal.show(shown.tables(result), shown.verdict(result))
    if report:
        from stream_monitor.reports import description_plots, page

        page.write(report, "Throughput logs", logs.title, shown.verdict(result), description_plots.sections(result))


def diff(
    context: typer.Context,
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help="A log or a folder of the earlier drives.")],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="The same of the later ones.")],
    as_json: AsJson = False,
    report: Report = None,
    geojson: Annotated[
        Path | None, option("--geojson", "Write the places for a GIS.", "FILE", callback=writable)
    ] = None,
) -> None:
    """Say what got worse between two drive tests, where, and why."""
    from replay.logs import Logs
    from stream_monitor.api.diff import diff_of, for_diff
    from stream_monitor.cli import terminal
    from stream_monitor.reports import diff as shown
    from stream_monitor.reports import diff_data

    require_distinct(report=report, geojson=geojson)
    sides = [Logs([path], for_diff(reading(context))) for path in (before, after)]
    for logs in sides:
        logs.protect(report, is_report)
        logs.protect(geojson, diff_data.is_geojson)
    result = diff_of(*sides)
    if as_json:
        terminal.show_json(diff_data.summary(result))
    else:
        terminal.show(shown.tables(result), shown.verdict(result))
    if geojson:
        diff_data.write_geojson(geojson, result)
    if report:
        from stream_monitor.reports import diff_plots, page

        source = " → ".join(logs.title for logs in sides)
        page.write(report, "Before and after", source, shown.verdict(result), diff_plots.sections(result))


def train(
    context: typer.Context,
    paths: LogPaths,
    out: Annotated[Path, option("--out", "Where to write the model.", "MODEL", callback=writable)],
    trials: Annotated[
        int | None,
        option("--trials", "Settings that each search tries.  [default: until it stalls]", "N", min=1, max=10_000),
    ] = None,
    seed: Seed = 0,
    inputs: Inputs = None,
    no_history: Annotated[bool, option("--no-history", "A planning model: throughput from context alone.")] = False,
    horizons: Annotated[
        list[str] | None,
        option("--horizon", "Forecast this far, or off. Repeatable.  [default: 1, 5 and 30 steps]", "LENGTH"),
    ] = None,
    since: Annotated[str | None, option("--since", "Only samples from this time on.", "TIME")] = None,
    until: Annotated[str | None, option("--until", "Only samples before this time.", "TIME")] = None,
    report: Report = None,
) -> None:
    """Train RF-LS-BPT, and test it on runs that it never saw."""
    from replay.logs import Logs
    from stream_monitor.api.training import with_inputs

    require_distinct(out=out, report=report)
    logs = Logs(paths, with_inputs(reading(context), inputs or ()))
    train_and_show(
        logs, out, TrainSettings(trials, seed, inputs or (), no_history, horizons or None, since, until), report
    )


def train_and_show(logs: "Logs", out: Path, settings: TrainSettings, report: Path | None = None) -> None:
    from stream_monitor.api.training import train_on
    from stream_monitor.cli import terminal
    from stream_monitor.reports import training as shown
    from throughput_core.state.archive import is_archive

    logs.protect(out, is_archive)
    logs.protect(report, is_report)
    with terminal.progress() as progress:
        result = train_on(logs, settings, progress)
    result.model.save(out)
    terminal.show(shown.tables(result), shown.verdict(result))
    log.info("wrote model %s to %s", result.model.identity, out)
    if report:
        from stream_monitor.reports import page, training_plots

        title = f"Model {result.model.identity}"
        page.write(report, title, logs.title, shown.verdict(result), training_plots.sections(result))


def compare(
    context: typer.Context,
    paths: LogPaths,
    by: By = None,
    grid: Annotated[
        int, option("--grid", "Values for each of 3 settings. Both searches get N³ trials.", "N", min=1, max=10)
    ] = 3,
    seed: Seed = 0,
    inputs: Inputs = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Compare RF-LS-BPT with the paper's other models, on one split."""
    from replay.logs import Logs
    from stream_monitor.api import studies
    from stream_monitor.api.training import with_inputs
    from stream_monitor.cli import terminal
    from stream_monitor.reports import comparison as shown
    from stream_monitor.reports import page

    logs = Logs(paths, with_inputs(reading(context), inputs or ()))
    logs.protect(report, is_report)
    with terminal.progress() as progress:
        result = studies.compare(logs, inputs or (), by, grid, seed, progress)
    if as_json:
        terminal.show_json(shown.summary(result))
    else:
        terminal.show(shown.tables(result), shown.verdict(result))
    if report:
        page.write(report, "Model comparison", logs.title, shown.verdict(result), shown.sections(result))


def evaluate(
    context: typer.Context,
    paths: LogPaths,
    models: Annotated[list[Path], option("--model", "Repeatable. The others are compared with the first.", "MODEL")],
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Score models on the same samples, and say which is better."""
    from replay.logs import Logs
    from stream_monitor.api.evaluation import evaluate_on
    from stream_monitor.cli import terminal
    from stream_monitor.reports import evaluation as shown
    from throughput_core.forest.model import Model

    for path in models:
        require_distinct(model=path, report=report)
    logs = Logs(paths, reading(context))
    logs.protect(report, is_report)
    result = evaluate_on(logs, [(path.name, Model.load(path)) for path in models])
    if as_json:
        terminal.show_json(result)
    else:
        terminal.show(shown.tables(result), shown.verdict(result))
    if report:
        from stream_monitor.reports import page

        page.write(report, "Model evaluation", logs.title, shown.verdict(result), shown.sections(result))


def predict(
    context: typer.Context,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="Places, one a row, with the model's inputs.")],
    model_path: Annotated[Path, option("--model", "A model from train --no-history.", "MODEL")],
) -> None:
    """Predict throughput for places that have none measured. Prints CSV."""
    from batch_trainer.studies.planning import predictions
    from replay.logs import Logs
    from throughput_core.forest.model import Model
    from throughput_core.wire import csv_lines

    unused.refuse(context, "unit time-format ceiling resample", "with a table of places")
    model = Model.load(model_path)
    if model.history:
        raise UserError(f"{model_path} predicts from a UE's history: train a planning model with --no-history")
    places = Logs([table], replace(reading(context).for_model(model), needs_throughput=False))
    for number, rows in enumerate(predictions(places, model)):
        sys.stdout.buffer.write(csv_lines(rows, header=number == 0))
