"""`run` on a terminal or under a supervisor: its signals, its outputs and what it prints."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from replay.logs import Logs
from replay.parsing.options import ReadOptions
from stream_monitor.cli import terminal
from stream_monitor.cli.options import is_report
from stream_monitor.cli.signals import reload_on_signal, stop_on_signals
from stream_monitor.daemon import Requests, Source
from stream_monitor.outputs.output import Output
from stream_monitor.outputs.recordings import Recorder, recordings
from stream_monitor.outputs.scores import ScoreFile, ScoreTopic, is_scores_file
from stream_monitor.service import Service
from stream_monitor.settings import RunSettings, Subscription
from stream_monitor.sources.files import FileSource
from stream_monitor.status import Status
from throughput_core.errors import StoppedError
from throughput_core.forest.model import Model

if TYPE_CHECKING:
    from throughput_core.kafka.connection import Connection


def run_logs(settings: RunSettings, options: ReadOptions, paths: Sequence[Path]) -> None:
    logs = Logs(paths, options)
    logs.protect(settings.scores, is_scores_file)
    logs.protect(settings.report, is_report)
    for recording in recordings(settings.record) if settings.record else ():
        logs.protect(recording, lambda _: False)  # The recorder adds to the newest, and deletes the oldest.
    status = Status(settings.stale_after_s, speed=settings.speed or 1)
    _run(FileSource(logs, status, settings.speed, settings.loop), settings, _requests(), [])


def run_kafka(
    settings: RunSettings, options: ReadOptions, connection: "Connection", subscription: Subscription
) -> None:
    from stream_monitor.sources.kafka.topic import TopicSource
    from throughput_core.kafka.producer import Producer

    requests, outputs = _requests(), []
    source = TopicSource(connection, subscription, options, Status(settings.stale_after_s), bool(settings.record))
    if topic := subscription.scores_topic:
        outputs.append(lambda: ScoreTopic(Producer(connection, topic, requests.stop)))
    _run(source, settings, requests, outputs)


def _requests() -> Requests:
    return Requests(stop_on_signals(), reload_on_signal())


def _run(source: Source, settings: RunSettings, requests: Requests, topics: Sequence[Callable[[], Output]]) -> None:
    service = Service(source, Model.load(settings.model) if settings.model else None, settings, requests)
    view = service.view
    outputs: list[Callable[[], Output]] = []
    if settings.scores:
        outputs.append(partial(ScoreFile, settings.scores, append=source.is_topic))
    if settings.record:
        outputs.append(partial(Recorder, settings.record, int(settings.record_max_mb * 1e6)))
    if settings.report:
        from stream_monitor.reports import page, run_report

        report = run_report.RunReport(service.predictors)
        outputs.append(lambda: report)
    with terminal.live(view.live_table, view.log_line, 60 if source.is_topic else 10) as show, suppress(StoppedError):
        service.run([*outputs, *topics], on_heartbeat=show)

    table, verdict = view.closing_table(), view.verdict()
    terminal.show([table], verdict)
    if settings.report:
        page.write(settings.report, "Scored feed", source.title, verdict, [table, *report.sections()])
