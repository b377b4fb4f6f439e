"""Whether samples arrive, and whether the daemon keeps up."""

import time

from replay.parsing.tally import Tally
from stream_monitor.metrics.page import Page
from stream_monitor.monitoring.monitors import Counts
from stream_monitor.status import Status
from throughput_core.cadence import Cadence
from throughput_core.errors import printable
from throughput_core.state.keytable import KeyTable


def collect(page: Page, counts: Counts, tally: Tally, status: Status, ues: KeyTable, cadence: Cadence) -> None:
    page.counter("samples", "Samples accepted. A redelivered sample counts again.")(counts.samples)
    rejected = page.counter("rejected_samples", "Rows, lines and messages rejected, by reason.")
    for reason, count in dict(tally.rejected).items():
        rejected(count, reason=str(reason))
    impossible = page.counter("impossible_readings", "Readings outside their physical range, taken as missing.")
    for name, count in dict(tally.impossible_readings).items():
        impossible(count, field=printable(name))
    page.counter("late_samples", "Samples older than their UE's latest, scored from context.")(counts.late_samples)
    too_late = page.counter("too_late_samples", "Samples behind the watermark. They count in windows, but in no alarm.")
    too_late(counts.too_late_samples)
    future = page.counter("future_samples", "Samples far ahead of the feed, from wrong clocks or after a long gap.")
    future(counts.future_samples)
    page.gauge("cadence_seconds", "The step between a UE's samples that every length of time follows.")(cadence.step_s)
    page.gauge("last_sample_age_seconds", "Time since the last sample, or since the start.")(status.silence_s)
    page.gauge("ues", "UEs held in memory.")(len(ues))
    page.counter("evicted_ues", "Live UEs whose history was dropped to stay within --max-ues.")(ues.evictions)
    page.counter("busy_seconds", "Time spent scoring and writing scores.")(status.busy_s)
    page.gauge("ready", "1 while /readyz answers 200.")(status.why_not_ready is None)

    kafka = status.kafka
    catching_up = page.gauge("catching_up", "1 until the backlog that came with the partitions has been read.")
    catching_up(bool(kafka and kafka.is_catching_up))
    if kafka:
        age = page.gauge("watermark_age_seconds", "The wall clock minus the time up to which alarms have been judged.")
        age(None if counts.watermark is None else time.time() - counts.watermark)
        page.gauge("assigned_partitions", "Partitions assigned to this daemon.")(len(kafka.lag))
        page.gauge("lag_messages", "Messages in those partitions that are not yet scored.")(sum(kafka.lag.values()))
        page.counter("lost_messages", "Messages deleted before they were read, by retention or with the topic.")(
            kafka.lost_messages
        )
        page.counter("misrouted_ues", "UEs seen on more than one partition.")(kafka.ues_on_two_partitions)
        page.counter("dead_letters", "Rejected lines and messages sent to the dead-letter topic.")(kafka.dead_letters)
