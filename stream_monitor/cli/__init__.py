"""The command line. Commands import their libraries when they run, so that `--help` is instant."""

import gc
import os
import sys

import typer

from stream_monitor import logbook
from stream_monitor.cli import demo, feeds, study
from stream_monitor.cli.options import Version
from throughput_core.errors import UserError, printable

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    study.describe,
    study.train,
    study.compare,
    feeds.run,
    study.predict,
    feeds.replay,
):
    app.command()(command)


@app.callback()
def _(version: Version = False) -> None:
    """Predict UE throughput, and watch how well the predictions hold."""


def _tune_process() -> None:
    # Imports and Kafka polls make objects by the hundred thousand, and hardly a cycle among them.
    gc.set_threshold(200_000)
    # Each batch needs the same few large buffers. Once glibc has freed one this large it keeps
    # smaller ones for reuse, Arrow's included, instead of faulting their pages in again each time.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    bytes(30 << 20)
    # Boosting threads that spin while they wait crawl as soon as another program needs a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def main() -> None:
    _tune_process()
    logbook.configure()
    try:
        app(prog_name="stream-monitor")
    except UserError as error:
        print(f"error: {printable(str(error), 4000)}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # Spares the exit a search through everything imported.
