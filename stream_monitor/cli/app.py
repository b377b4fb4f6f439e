"""The commands. Each imports its libraries when it runs, so that `--help` is instant."""

import typer

from stream_monitor.cli import demo, feeds, process, study
from stream_monitor.cli.options import Version

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (demo.demo, study.describe, study.train, study.compare, feeds.run, study.predict, feeds.replay):
    app.command()(command)


@app.callback()
def _(context: typer.Context, version: Version = False) -> None:
    """Predict UE throughput, and watch how well the predictions hold."""
    process.hold_reloads(context.invoked_subcommand == "run")
