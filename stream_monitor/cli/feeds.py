"""The commands that handle feeds: run and replay."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_monitor.cli import process, unused
from stream_monitor.cli.groups import OptionGroup
from stream_monitor.cli.options import (
    LOGS_HELP,
    LogPaths,
    Loop,
    Report,
    Speed,
    connecting,
    lines_file,
    positive,
    reading,
    require_distinct,
    rows_file,
)
from stream_monitor.cli.settings import option
from stream_monitor.settings import RetrainMode, RetrainSettings, RunSettings, Subscription
from throughput_core.cadence import parse_length, parse_time
from throughput_core.errors import UserError

if TYPE_CHECKING:
    from throughput_core.kafka.connection import Connection

log = logging.getLogger(__name__)


@OptionGroup
def running(
    model: Annotated[Path | None, option("--model", "From train. SIGHUP reloads it.", "MODEL")] = None,
    state: Annotated[Path | None, option("--state", "Keep history and learning here across restarts.", "DIR")] = None,
    speed: Speed = None,
    loop: Loop = False,
    scores: Annotated[
        Path | None,
        option("--scores", "Write each sample's scores as CSV, .jsonl or .parquet.", "FILE", callback=rows_file),
    ] = None,
    forecasts: Annotated[
        Path | None,
        option("--forecasts", "Write each sample's forecasts as CSV, .jsonl or .parquet.", "FILE", callback=rows_file),
    ] = None,
    below: Annotated[
        float | None, option("--below", "Add the chance of falling below this rate.", "MBPS", callback=positive)
    ] = None,
    forecast_every: Annotated[
        str | None, option("--forecast-every", "Write only a UE's first forecasts in each such period.", "LENGTH")
    ] = None,
    events: Annotated[
        Path | None,
        option("--events", "Write each alarm and recovery as a JSON line.", "FILE.jsonl", callback=lines_file),
    ] = None,
    sensitivity: Annotated[
        float,
        option(
            "--sensitivity", "Of cell and network alarms; higher finds more.", "X", min=0.25, max=4, callback=positive
        ),
    ] = RunSettings.sensitivity,
    floor: Annotated[
        float | None, option("--floor", "A cell whose UEs get less is degraded.", "MBPS", callback=positive)
    ] = None,
    river: Annotated[Literal["auto", "all", "off"], option("--river", "Which UEs River sees.")] = "auto",
    listen: Annotated[
        str | None, option("--listen", "For /metrics, or off.  [default: 127.0.0.1:9780]", "HOST:PORT")
    ] = None,
    report: Report = None,
    window: Annotated[
        list[str] | None, option("--window", "Repeatable.  [default: 1m, 5m, 1h, or longer for a slow feed]", "LENGTH")
    ] = None,
    watch_cell: Annotated[
        list[str] | None, option("--watch-cell", "Always export this cell. Repeatable.", "ID")
    ] = None,
    record: Annotated[Path | None, option("--record", "Keep the latest samples here, for train.", "DIR")] = None,
    record_max_mb: Annotated[
        float, option("--record-max-mb", "The most that it holds.", "MB", min=0.01)
    ] = RunSettings.record_max_mb,
    max_ues: Annotated[
        int, option("--max-ues", "The most UEs held.", "N", min=1, max=50_000_000)
    ] = RunSettings.max_ues,
    stale_after: Annotated[
        float | None,
        option(
            "--stale-after",
            "Withdraw the gauges after this silence.  [default: 60, or 3 steps]",
            "SECONDS",
            callback=positive,
        ),
    ] = None,
    cadence: Annotated[
        str | None, option("--cadence", "The step between a UE's samples, if no model gives it.", "LENGTH")
    ] = None,
) -> RunSettings:
    require_distinct(model=model, scores=scores, forecasts=forecasts, events=events, report=report)
    return RunSettings(
        model=model,
        state=state,
        river=river,
        max_ues=max_ues,
        speed=speed,
        loop=loop,
        listen=listen,
        scores=scores,
        forecasts=forecasts,
        below_mbps=below,
        events=events,
        sensitivity=sensitivity,
        floor_mbps=floor,
        forecast_every_s=parse_length(forecast_every, "forecast_every") if forecast_every else None,
        report=report,
        record=record,
        record_max_mb=record_max_mb,
        cadence_s=parse_length(cadence, "cadence") if cadence else None,
        windows=tuple(window or ()),
        watched_cells=tuple(watch_cell or ()),
        stale_after_s=stale_after,
    )


@OptionGroup
def retraining(
    mode: Annotated[
        RetrainMode, option("--retrain", "On drift, train a candidate and prove it; auto promotes it.")
    ] = "off",
    trials: Annotated[
        int, option("--retrain-trials", "Settings that each of its searches tries.", "N", min=1, max=10_000)
    ] = RetrainSettings.trials,
    minutes: Annotated[
        float, option("--retrain-minutes", "The longest that it may train.", "N", max=10_000, callback=positive)
    ] = RetrainSettings.most_minutes,
    memory: Annotated[
        int, option("--retrain-max-mb", "The most memory that it may take.", "MB", min=1, max=10**7)
    ] = RetrainSettings.most_mb,
) -> RetrainSettings:
    return RetrainSettings(mode=mode, trials=trials, most_minutes=minutes, most_mb=memory)


@OptionGroup
def subscribing(
    topic: Annotated[str | None, option("--topic", "The Kafka topic of samples.", "TOPIC")] = None,
    group: Annotated[str, option("--group", "Daemons of one group share the load.", "GROUP")] = Subscription.group,
    start: Annotated[str, option("--from", "Where a new group starts.", "earliest|latest|TIME")] = "earliest",
    checkpoint_every: Annotated[
        float, option("--checkpoint-every", "How often that is saved.", "SECONDS", callback=positive)
    ] = Subscription.checkpoint_every_s,
    rewind: Annotated[
        int, option("--rewind", "Re-read this much of a new partition for history.", "MESSAGES", min=0)
    ] = Subscription.rewind,
    scores_topic: Annotated[str | None, option("--scores-topic", "Send scores here.", "TOPIC")] = None,
    forecasts_topic: Annotated[str | None, option("--forecasts-topic", "Send forecasts here.", "TOPIC")] = None,
    per_message: Annotated[
        int, option("--per-message", "The most lines of one UE in a message to those two.", "N", min=1, max=1000)
    ] = Subscription.per_message,
    events_topic: Annotated[str | None, option("--events-topic", "Send alarms and recoveries here.", "TOPIC")] = None,
    cells_topic: Annotated[str | None, option("--cells-topic", "Pool the group's cell figures here.", "TOPIC")] = None,
    dead_letter_topic: Annotated[str | None, option("--dead-letter-topic", "Send bad messages here.", "TOPIC")] = None,
    stop_at_end: Annotated[bool, option("--stop-at-end", "Stop once the backlog is scored.")] = False,
) -> Subscription | None:
    if not topic:
        return None
    apart = {"forecasts": forecasts_topic, "events": events_topic, "cells": cells_topic}
    written = apart | {"scores": scores_topic, "dead-letter": dead_letter_topic}
    for name, own in written.items():
        if own == topic:
            raise UserError(f"--{name}-topic must differ from --topic")
        if own and name in apart and list(written.values()).count(own) > 1:
            raise UserError(f"--{name}-topic needs a topic of its own")
    return Subscription(
        topic=topic,
        group=group,
        start_ms=_start_ms(start),
        rewind=rewind,
        checkpoint_every_s=checkpoint_every,
        scores_topic=scores_topic,
        forecasts_topic=forecasts_topic,
        per_message=per_message,
        events_topic=events_topic,
        cells_topic=cells_topic,
        dead_letter_topic=dead_letter_topic,
        stop_at_end=stop_at_end,
    )


def _start_ms(start: str) -> int | None:
    if start in ("earliest", "latest"):
        return 0 if start == "earliest" else None
    return max(int(1000 * parse_time(start, "from", "earliest, latest, ")), 0)


def _refuse_kafka_options(context: typer.Context, connection: "Connection", role: str) -> None:
    from throughput_core.kafka.options import CONSUMER_OPTIONS, PRODUCER_OPTIONS

    if keys := sorted(connection.options.keys() - (CONSUMER_OPTIONS if role == "reading" else PRODUCER_OPTIONS).keys()):
        unused.refuse(context, "kafka-option", f"with {', '.join(keys)}, when only {role}")


def run(
    context: typer.Context,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[LOG...]", help=LOGS_HELP)] = None,
) -> None:
    """Score logs or a Kafka topic, with metrics for Prometheus."""
    process.skip_unused_imports()
    from stream_monitor.cli import session

    settings, options = replace(running(context), retrain=retraining(context)), reading(context)
    if settings.retrain.mode == "off":
        unused.refuse(context, "retrain-trials retrain-minutes retrain-max-mb", "without --retrain")
    if paths:
        unused.refuse(context, unused.ONLY_FOR_KAFKA, "when logs are given, as Kafka is then not used")
    if paths and settings.retrain.mode == "off":
        unused.refuse(context, "state", "when logs are given, unless --retrain is")
        settings = replace(settings, state=None)
    unused.refuse_without_partner(context)
    if settings.listen == "off":
        unused.refuse(context, "watch-cell", "with --listen off")
    if paths:
        session.run_logs(settings, options, paths)
    elif (connection := connecting(context)) and (subscription := subscribing(context)):
        unused.refuse(context, "speed loop decimal no-header", "with a Kafka topic")
        if not (subscription.scores_topic or subscription.forecasts_topic):
            unused.refuse(context, "per-message", "without --scores-topic or --forecasts-topic")
        if not subscription.writes_to_kafka:
            _refuse_kafka_options(context, connection, "reading")
        session.run_kafka(settings, options, connection, subscription)
    else:
        raise UserError("run needs logs, or --kafka and --topic")


def replay(
    context: typer.Context,
    paths: LogPaths,
    topic: Annotated[str, option("--topic", "The Kafka topic to send to.", "TOPIC")],
    speed: Speed = None,
    loop: Loop = False,
    fleet: Annotated[
        int | None, option("--fleet", "Play the runs as this many UEs at once.", "N", min=1, max=5_000_000)
    ] = None,
    keep_times: Annotated[bool, option("--keep-times", "Send the recorded times, not times from now on.")] = False,
    per_message: Annotated[
        int, option("--per-message", "Samples of one UE in each message.", "N", min=1, max=1000)
    ] = 1,
    inputs: Annotated[list[str] | None, option("--input", "Also send this column. Repeatable.", "NAME")] = None,
) -> None:
    """Publish recorded logs to Kafka, keyed by UE."""
    from contextlib import closing, suppress

    from replay import playback
    from replay.logs import Logs
    from replay.publisher import publish
    from stream_monitor.cli.signals import stop_on_signals
    from throughput_core.errors import StoppedError
    from throughput_core.kafka.producer import Producer

    options, connection = reading(context), connecting(context)
    if not connection:
        raise UserError("replay needs --kafka")
    unused.refuse_without_partner(context)
    _refuse_kafka_options(context, connection, "writing")
    logs, stop = Logs(paths, options.with_columns(inputs or ())), stop_on_signals()
    played = playback.as_fleet(logs.read_all(), fleet, loop) if fleet else playback.in_turn(logs, loop)
    with suppress(StoppedError), closing(Producer(connection, topic, stop, may_create=True)) as producer:
        count = publish(playback.paced(played, speed, stop), producer, keep_times, per_message)
        log.info("published %s samples to %s; %s rejected", f"{count:,}", topic, f"{logs.tally.rejected.total():,}")
