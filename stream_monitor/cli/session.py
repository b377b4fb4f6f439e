"""`run` on a terminal or under a supervisor: its signals, its outputs and what it prints."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from replay.logs import Logs
from replay.parsing.options import ReadOptions
from stream_monitor.checkpoint import StateFolder
from stream_monitor.cli import terminal
from stream_monitor.cli.options import is_report
from stream_monitor.cli.signals import accept_on_signal, reload_on_signal, stop_on_signals
from stream_monitor.daemon import Requests, Source
from stream_monitor.outputs.events import EventFile, EventTopic, is_events_file
from stream_monitor.outputs.forecasts import FORECASTS, forecast_messages
from stream_monitor.outputs.output import Output
from stream_monitor.outputs.recordings import Recorder, recordings
from stream_monitor.outputs.rows import Messages, RowTopic, open_rows
from stream_monitor.outputs.scores import SCORES, score_messages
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
    logs.protect(settings.scores, SCORES.is_format_of)
    logs.protect(settings.forecasts, FORECASTS.is_format_of)
    logs.protect(settings.events, is_events_file)
    logs.protect(settings.report, is_report)
    for recording in recordings(settings.record) if settings.record else ():
        logs.protect(recording, lambda _: False)  # The recorder adds to the newest, and deletes the oldest.
    status = Status(settings.stale_after_s, speed=settings.speed or 1)
    with closing(state) if (state := _locked_state(settings)) else nullcontext():
        _run(FileSource(logs, status, settings.speed, settings.loop), settings, _requests())


def run_kafka(
    settings: RunSettings, options: ReadOptions, connection: "Connection", subscription: Subscription
) -> None:
    from stream_monitor.sources.kafka.topic import TopicSource
    from throughput_core.kafka.producer import Producer

    def to_topic(topic: str, messages: Messages) -> Callable[[], Output]:
        return lambda: RowTopic(Producer(connection, topic, requests.stop), messages, subscription.per_message)

    requests = _requests()
    source = TopicSource(
        connection,
        subscription,
        options,
        Status(settings.stale_after_s),
        _locked_state(settings),
        bool(settings.record),
    )
    topics = (subscription.forecasts_topic, forecast_messages), (subscription.scores_topic, score_messages)
    outputs = [to_topic(topic, messages) for topic, messages in topics if topic]
    if events_topic := subscription.events_topic:
        outputs.append(lambda: EventTopic(Producer(connection, events_topic, requests.stop)))
    _run(source, settings, requests, outputs, bool(subscription.forecasts_topic))


def _locked_state(settings: RunSettings) -> StateFolder | None:
    return StateFolder(settings.state) if settings.state else None


def _requests() -> Requests:
    return Requests(stop_on_signals(), reload_on_signal(), accept_on_signal())


def _run(
    source: Source,
    settings: RunSettings,
    requests: Requests,
    topics: Sequence[Callable[[], Output]] = (),
    sends_forecasts: bool = False,
) -> None:
    model = Model.load(settings.model) if settings.model else None
    service = Service(
        source, model, settings, requests, publishes_forecasts=sends_forecasts or bool(settings.forecasts)
    )
    view = service.view
    outputs: list[Callable[[], Output]] = []
    for path, row_format in ((settings.forecasts, FORECASTS), (settings.scores, SCORES)):
        if path:
            outputs.append(partial(open_rows, path, row_format, append=source.is_topic))
    if settings.events:
        outputs.append(partial(EventFile, settings.events, append=source.is_topic))
    if settings.record:
        outputs.append(partial(Recorder, settings.record, int(settings.record_max_mb * 1e6)))
    if settings.report:
        from stream_monitor.reports import page, run_report

        report = run_report.RunReport(service.predictors)
        outputs.append(lambda: report)
    with terminal.live(view.live_tables, view.log_line, 60 if source.is_topic else 10) as show, suppress(StoppedError):
        service.run([*outputs, *topics], on_heartbeat=show)

    tables, verdict = view.closing_tables(), view.verdict()
    terminal.show(tables, verdict)
    if settings.report:
        page.write(settings.report, "Scored feed", source.title, verdict, [*tables, *report.sections()])
