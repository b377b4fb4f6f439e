"""The commands. Each imports its libraries when it runs, so that `--help` is instant."""

import typer

from stream_monitor.cli import demo, feeds, process, study
from stream_monitor.cli.groups import having
from stream_monitor.cli.options import Version, connecting, reading

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(demo.demo)
app.command(cls=having(reading))(study.describe)
app.command(cls=having(reading))(study.diff)
app.command(cls=having(reading))(study.train)
app.command(cls=having(reading))(study.compare)
app.command(cls=having(reading))(study.evaluate)
app.command(cls=having(feeds.running, feeds.retraining, reading, connecting, feeds.subscribing))(feeds.run)
app.command(cls=having(reading))(study.predict)
app.command(cls=having(reading, connecting))(feeds.replay)


@app.callback()
def _(context: typer.Context, version: Version = False) -> None:
    """Predict UE throughput, and watch how well the predictions hold."""
    process.hold_reloads(context.invoked_subcommand == "run")
