"""The commands that study logs: describe, train, compare and predict."""

import logging
import sys
from collections.abc import Sequence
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
    with_groups,
    writable,
)
from stream_monitor.cli.settings import option
from throughput_core.errors import UserError

if TYPE_CHECKING:
    from replay.parsing.columns import ReadOptions

log = logging.getLogger(__name__)


@with_groups(options=reading)
def describe(
    options: "ReadOptions", paths: LogPaths, by: By = None, as_json: AsJson = False, report: Report = None
) -> None:
    """Summarise logs, and show how they were understood."""
    from batch_trainer.data.groups import Groups
    from batch_trainer.studies.description import Description
    from replay.logs import Logs
    from stream_monitor.cli import terminal
    from stream_monitor.reports import description as shown

    logs = Logs(paths, options.with_columns([by] if by else [], "text"))
    logs.protect(report, is_report)
    samples = logs.read_all()
    groups = Groups.requested(samples, logs, by) if by else None
    description = Description(
        samples.drop_columns([n for n in logs.options.extras if n in samples.schema.names]),
        logs.tally,
        groups,
    )
    if as_json:
        terminal.show_json(description.summary)
    else:
        terminal.show(shown.tables(description), shown.verdict(description))
    if report:
        from stream_monitor.reports import page

        page.write(report, "Throughput logs", logs.title, shown.verdict(description), shown.sections(description))


def _with_inputs(options: "ReadOptions", inputs: Sequence[str]) -> "ReadOptions":
    from batch_trainer.data.dataset import refuse_leaks
    from throughput_core.fields import FIELDS

    refuse_leaks(
        [
            *inputs,
            *(name for field, name in options.columns.items() if field in FIELDS and FIELDS[field].is_input),
        ]
    )
    return options.with_columns(inputs)


@with_groups(options=reading)
def train(
    options: "ReadOptions",
    paths: LogPaths,
    out: Annotated[Path, option("--out", "Where to write the model.", "MODEL", callback=writable)],
    trials: Annotated[int, option("--trials", "Settings that the search tries.", "N", min=1, max=10_000)] = 30,
    seed: Seed = 0,
    inputs: Inputs = None,
    no_history: Annotated[bool, option("--no-history", "A planning model: throughput from context alone.")] = False,
    report: Report = None,
) -> None:
    """Train RF-LS-BPT, and test it on runs that it never saw."""
    from batch_trainer.data.dataset import Dataset
    from batch_trainer.fitting import training
    from replay.logs import Logs
    from stream_monitor.cli import terminal
    from stream_monitor.reports import training as shown
    from throughput_core.forest.model import Source
    from throughput_core.state.archive import is_archive

    require_distinct(out=out, report=report)
    logs = Logs(paths, _with_inputs(options, inputs or ()))
    logs.protect(out, is_archive)
    logs.protect(report, is_report)
    with terminal.progress() as progress:
        data = Dataset.of(logs.read_all(), inputs or ())
        log.info("training on %s samples with %d trials", f"{len(data.samples):,}", trials)
        sources = [Source(Path(name).name, entry.samples) for name, entry in logs.tally.logs.items()]
        result = training.train(data, sources, trials=trials, seed=seed, uses_history=not no_history, progress=progress)
    result.model.save(out)
    terminal.show(shown.tables(result), shown.verdict(result))
    log.info("wrote model %s to %s", result.model.identity, out)
    if report:
        from stream_monitor.reports import page

        title = f"Model {result.model.identity}"
        page.write(report, title, logs.title, shown.verdict(result), shown.sections(result))


@with_groups(options=reading)
def compare(
    options: "ReadOptions",
    paths: LogPaths,
    by: By = None,
    grid: Annotated[
        int,
        option("--grid", "Values for each of 3 settings. Both searches get N³ trials.", "N", min=1, max=10),
    ] = 3,
    seed: Seed = 0,
    inputs: Inputs = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Compare RF-LS-BPT with the paper's other models, on one split."""
    from batch_trainer.data.dataset import Dataset
    from batch_trainer.data.groups import Groups
    from batch_trainer.studies import comparison
    from replay.logs import Logs
    from stream_monitor.cli import terminal
    from stream_monitor.reports import comparison as shown

    logs = Logs(paths, _with_inputs(options, inputs or ()).with_columns([by] if by else [], "text"))
    logs.protect(report, is_report)
    with terminal.progress() as progress:
        data = Dataset.of(logs.read_all(), inputs or ())
        groups = Groups.requested(data.samples, logs, by) if by else None
        result = comparison.compare(data, groups, grid_side=grid, seed=seed, progress=progress)
    if as_json:
        terminal.show_json(shown.summary(result))
    else:
        terminal.show(shown.tables(result), shown.verdict(result))
    if report:
        from stream_monitor.reports import page

        page.write(report, "Model comparison", logs.title, shown.verdict(result), shown.sections(result))


@with_groups(options=reading)
def predict(
    context: typer.Context,
    options: "ReadOptions",
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="Places, one a row, with the model's inputs.")],
    model_path: Annotated[Path, option("--model", "A model from train --no-history.", "MODEL")],
) -> None:
    """Predict throughput for places that have none measured. Prints CSV."""
    from batch_trainer.studies.planning import predictions
    from replay.logs import Logs
    from throughput_core.forest.model import Model
    from throughput_core.wire import csv_lines

    unused.refuse(context, "unit time-format ceiling", "with a table of places")
    model = Model.load(model_path)
    if model.history:
        raise UserError(f"{model_path} predicts from a UE's history: train a planning model with --no-history")
    places = Logs([table], replace(options.for_inputs(model.info.inputs), needs_throughput=False))
    for number, rows in enumerate(predictions(places, model)):
        sys.stdout.buffer.write(csv_lines(rows, header=number == 0))
