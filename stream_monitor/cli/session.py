"""Puts the daemon together for `run`: its model, outputs, metrics server and display."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from replay import playback
from replay.logs import Logs
from replay.parsing.columns import ReadOptions
from stream_monitor import summary
from stream_monitor.cells import MAX_WATCHED
from stream_monitor.cli import process, terminal
from stream_monitor.cli.options import is_report
from stream_monitor.daemon import Daemon
from stream_monitor.metrics import registry_for
from stream_monitor.monitor import Monitor
from stream_monitor.plans import RunPlan, Subscription
from stream_monitor.reports.tables import Table
from stream_monitor.scorer import Scorer
from stream_monitor.server import serving
from stream_monitor.signals import stop_on_signals
from stream_monitor.sinks import Recorder, ScoreFile, ScoreTopic, is_scores_file, recordings
from stream_monitor.status import Status
from stream_monitor.windows import parse_windows
from throughput_core.errors import UserError
from throughput_core.features.history import TRACKED
from throughput_core.fields import ACTIVE, CELL, DIRECTION, LATITUDE, LONGITUDE, RADIO
from throughput_core.forest.model import Model

if TYPE_CHECKING:
    from throughput_core.kafka.connection import Connection

_ALWAYS_READ = frozenset((ACTIVE, CELL, DIRECTION, RADIO, LATITUDE, LONGITUDE, *TRACKED))


def run_logs(plan: RunPlan, options: ReadOptions, paths: Sequence[Path]) -> None:
    logs = Logs(paths, options)
    logs.protect(plan.scores, is_scores_file)
    logs.protect(plan.report, is_report)
    for recording in recordings(plan.record) if plan.record else ():
        logs.protect(recording, lambda _: False)  # The recorder adds to the newest, and deletes the oldest.
    if logs.is_live and plan.loop:
        raise UserError("standard input cannot be played again: leave out --loop")
    daemon = _daemon(plan, is_replay=not logs.is_live)
    logs.options, logs.tally = options.for_inputs(daemon.monitor.scorer.inputs), daemon.tally

    def read_inputs_of(model: Model) -> None:
        logs.options = options.for_inputs(model.info.inputs)

    daemon.on_model = read_inputs_of
    with _running(daemon, plan, logs.title, is_live=False):
        daemon.replay(playback.paced(playback.in_turn(logs, plan.loop), plan.speed, daemon.stop))


def run_kafka(plan: RunPlan, options: ReadOptions, connection: "Connection", subscription: Subscription) -> None:
    from stream_monitor.dead_letters import DeadLetters
    from stream_monitor.live import LiveFeed
    from throughput_core.kafka.connection import StoppedError
    from throughput_core.kafka.producer import Producer

    daemon = _daemon(plan, is_replay=False)
    options = options if plan.record else replace(options, wanted=_ALWAYS_READ)
    feed = LiveFeed(daemon, connection, subscription, options)
    with _running(daemon, plan, f"topic {subscription.topic}", is_live=True) as stack, suppress(StoppedError):
        if topic := subscription.scores_topic:
            daemon.sinks.append(stack.enter_context(closing(ScoreTopic(Producer(connection, topic, daemon.stop)))))
        if topic := subscription.dead_letter_topic:
            feed.dead_letters = DeadLetters(stack.enter_context(closing(Producer(connection, topic, daemon.stop))))
        feed.run()


def _daemon(plan: RunPlan, is_replay: bool) -> Daemon:
    if len(plan.watched_cells) > MAX_WATCHED:
        raise UserError(f"--watch-cell: at most {MAX_WATCHED} cells")
    stop = stop_on_signals()
    scorer = Scorer(Model.load(plan.model) if plan.model else None, plan.river, plan.max_ues, is_replay)
    monitor = Monitor(scorer, parse_windows(plan.windows), plan.watched_cells)
    # A slow replay is not a silent feed.
    status = Status(plan.stale_after_s / min(plan.speed or 1, 1))
    daemon = Daemon(monitor, status=status, model_path=plan.model, stop=stop)
    signal.signal(signal.SIGHUP, lambda *_: daemon.ask_for_reload())
    process.hold_reloads(False)
    return daemon


@contextmanager
def _running(daemon: Daemon, plan: RunPlan, source: str, is_live: bool) -> Iterator[ExitStack]:
    journal = None
    with ExitStack() as stack:
        stack.enter_context(daemon.supervised())
        if plan.listen != "off":
            stack.enter_context(serving(plan.listen, registry_for(daemon), daemon.status))
        if plan.scores:
            daemon.sinks.append(stack.enter_context(closing(ScoreFile(plan.scores, append=is_live))))
        if plan.record:
            daemon.sinks.append(stack.enter_context(closing(Recorder(plan.record, int(plan.record_max_mb * 1e6)))))
        if plan.report:
            from stream_monitor.journal import Journal

            daemon.sinks.append(journal := Journal())
        display = terminal.live(lambda: _live_table(daemon), lambda: _log_line(daemon), 60 if is_live else 10)
        daemon.on_beat = stack.enter_context(display)
        yield stack

    table, verdict = summary.closing_table(daemon), summary.verdict(daemon)
    terminal.show([table], verdict)
    if plan.report and journal:
        from stream_monitor.reports import page

        page.write(
            plan.report,
            "Scored feed",
            source,
            verdict,
            [table, *journal.sections(daemon.monitor.scorer.predictors)],
        )


def _live_table(daemon: Daemon) -> Table:
    windows = daemon.monitor.windows
    name = min(windows.lengths, key=windows.lengths.__getitem__)
    predictors = daemon.monitor.scorer.predictors
    return summary.accuracy_table(f"The last {name}", windows.read(name), predictors, summary.progress(daemon))


def _log_line(daemon: Daemon) -> str:
    table = _live_table(daemon)
    errors = ", ".join(f"{row[0]} {row[3]}" for row in table.rows if row[1] == "all")
    return table.note if daemon.status.is_stale else f"{table.note}; MAE in Mbit/s over {table.title.lower()}: {errors}"
