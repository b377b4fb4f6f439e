"""A run's figures in words and tables, for the terminal and the report."""

import time

from stream_monitor.daemon import Daemon
from stream_monitor.reports.tables import FIGURE_COLUMNS, Table, figure_cells, number
from stream_monitor.windows import Summary
from throughput_core.accuracy import ADAPTIVE, LAST_VALUE
from throughput_core.features.history import HISTORY_RULE


def accuracy_table(title: str, summary: Summary, predictors: tuple[str, ...], note: str = "") -> Table:
    """Where River saw only some samples, the others are shown on those too."""
    scopes = summary.scopes(predictors)
    if summary.river.scored == summary.all.scored:
        scopes = [("all", summary.all, predictors)]
    rows = [
        [name, scope, f"{group.scored:,}", *figure_cells(group.figures(name)), number(group.skill(name), 3)]
        for scope, group, names in scopes
        for name in names
    ]
    return Table(title, ["Predictor", "Scope", "Samples", *FIGURE_COLUMNS, "Skill"], rows, note, text_columns=2)


def progress(daemon: Daemon) -> str:
    monitor, status = daemon.monitor, daemon.status
    rate = monitor.samples / (time.monotonic() - status.started_at)
    parts = [
        f"{monitor.samples:,} samples ({rate:,.0f} a second)",
        f"{daemon.tally.rejected.total():,} rejected",
    ]
    if monitor.late_samples:
        parts.append(f"{monitor.late_samples:,} late")
    if status.kafka:
        parts.append(f"lag {sum(status.kafka.lag.values()):,}")
    if monitor.drift and monitor.drift.read().reasons:
        parts.append("drift alarm on")
    if status.is_stale:
        parts.append(f"silent for {status.silence_s:.0f} s")
    return ", ".join(parts)


def closing_table(daemon: Daemon) -> Table:
    monitor, totals = daemon.monitor, daemon.monitor.windows.totals()
    notes = [f"{progress(daemon)}."]
    if rejected := +daemon.tally.rejected:
        notes.append(f"Rejected: {', '.join(f'{count:,} {reason}' for reason, count in rejected.items())}.")
    if (coverage := totals.all.coverage) is not None:
        notes.append(
            f"The 90% interval held {coverage:.1%} of the samples, and was {number(totals.all.width_mbps)} Mbit/s wide."
        )
    if scarce := [f"{name} (in {share:.0%} of the samples)" for name, share in monitor.scarce_inputs().items()]:
        notes.append(f"The feed lacks inputs that the model was trained on: {', '.join(scarce)}.")
    return accuracy_table("The whole run", totals, monitor.scorer.predictors, " ".join(notes))


def verdict(daemon: Daemon) -> str:
    monitor, whole = daemon.monitor, daemon.monitor.windows.totals().all
    baseline, own = whole.figures(LAST_VALUE), whole.figures(ADAPTIVE)
    if not monitor.samples:
        return "No sample was scored."
    if not baseline or not own:
        return f"Of {monitor.samples:,} samples, none followed another of its UE: {HISTORY_RULE}."
    opening = f"Over the {whole.scored:,} of {monitor.samples:,} samples that followed another of their UE,"
    hint = f" Most did not: {HISTORY_RULE}." if whole.scored < monitor.samples / 2 else ""
    if not monitor.scorer.model:
        return f"{opening} the last value's MAE is {number(baseline.mae)} Mbit/s.{hint}"
    skill = own.skill(baseline) or 0
    against = f"{skill:.1%} lower than" if skill > 0 else "no better than"
    alarms = {0: "stayed off", 1: "came on once", 2: "came on twice"}.get(
        monitor.drift_alarms, f"came on {monitor.drift_alarms} times"
    )
    return (
        f"{opening} the adaptive model's MAE is {number(own.mae)} Mbit/s, {against} "
        f"the last value's {number(baseline.mae)}, and the drift alarm {alarms}.{hint}"
    )
