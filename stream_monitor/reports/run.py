"""A run's figures in words and tables, for the terminal and the report."""

import time
from dataclasses import dataclass

from replay.parsing.tally import Tally
from stream_monitor.monitoring.events import FAULTS
from stream_monitor.monitoring.monitors import Monitors
from stream_monitor.monitoring.score_windows import ALL, Scope, Summary
from stream_monitor.monitoring.sums import Group
from stream_monitor.reports.tables import FIGURE_COLUMNS, Table, figure_cells, number
from stream_monitor.status import Status
from throughput_core.accuracy import ADAPTIVE, LAST_VALUE
from throughput_core.forecasting.forecaster import FORECASTERS
from throughput_core.forecasting.horizons import Horizons


@dataclass(frozen=True)
class RunView:
    monitors: Monitors
    horizons: Horizons
    status: Status
    tally: Tally

    def live_tables(self) -> list[Table]:
        window, summary = self._shortest_window()
        forecasts = _forecast_tables(f"Forecasts graded in the last {window}", self.monitors.forecasts.read(window))
        return [*forecasts, _accuracy_table(f"The last {window}", summary, self._progress())]

    def log_line(self) -> str:
        if self.status.is_stale:
            return self._progress()
        window, summary = self._shortest_window()
        figures = {name: summary.all.figures(name) for name in _scopes(summary)[0].predictors}
        errors = ", ".join(f"{name} {number(each.mae if each else None)}" for name, each in figures.items())
        return f"{self._progress()}; MAE in Mbit/s over the last {window}: {errors}"

    def closing_tables(self) -> list[Table]:
        totals, inputs = self.monitors.windows.read(), self.monitors.inputs
        notes = [f"{self._progress()}."]
        if rejected := +self.tally.rejected:
            notes.append(f"Rejected: {', '.join(f'{count:,} {reason}' for reason, count in rejected.items())}.")
        if (coverage := totals.all.coverage) is not None:
            width = number(totals.all.width_mbps)
            notes.append(f"The 90% interval held {coverage:.1%} of the samples, and was {width} Mbit/s wide.")
        if inputs and (
            scarce := [f"{name} (in {share:.0%} of the samples)" for name, share in inputs.scarce().items()]
        ):
            notes.append(f"The feed lacks inputs that the model was trained on: {', '.join(scarce)}.")
        ungraded = sum(sum(reasons.values()) for reasons in self.horizons.ungraded().values())
        note = f"One forecast at a time is graded for each UE and horizon. Of those, {ungraded:,} had no outcome."
        forecasts = _forecast_tables("Forecasts", self.monitors.forecasts.read(), note)
        return [_accuracy_table("The whole run", totals, " ".join(notes)), *forecasts]

    def verdict(self) -> str:
        counts, whole = self.monitors.counts, self.monitors.windows.read().all
        rule = self.monitors.cadence.history_rule
        baseline, own = whole.figures(LAST_VALUE), whole.figures(ADAPTIVE)
        if not counts.samples:
            return "No sample was scored."
        if not baseline:
            return f"Of {counts.samples:,} samples, none followed another of its UE: {rule}."
        opening = f"Over the {whole.scored:,} of {counts.samples:,} samples that followed another of their UE,"
        hint = f" Most did not: {rule}." if whole.scored < counts.samples / 2 else ""
        if not own:
            return f"{opening} the last value's MAE is {number(baseline.mae)} Mbit/s.{self._faults()}{hint}"
        skill = own.skill(baseline) or 0
        against = f"{skill:.1%} lower than" if skill > 0 else "no better than"
        alarms = self.monitors.events.counts["drift"]
        times = {0: "stayed off", 1: "came on once", 2: "came on twice"}
        return (
            f"{opening} the adaptive model's MAE is {number(own.mae)} Mbit/s, {against} "
            f"the last value's {number(baseline.mae)}, and the drift alarm "
            f"{times.get(alarms, f'came on {alarms} times')}.{self._faults()}{hint}"
        )

    def _faults(self) -> str:
        counts = self.monitors.events.counts
        raised = [f"{counts[name]:,} {name}" for name in FAULTS if counts[name]]
        promoted = f" Models promoted: {counts['model_promoted']}." if counts["model_promoted"] else ""
        return (f" Alarms on the network: {', '.join(raised)}." if raised else "") + promoted

    def _shortest_window(self) -> tuple[str, Summary]:
        windows = self.monitors.windows
        name = min(windows.lengths, key=windows.lengths.__getitem__)
        return name, windows.read(name)

    def _progress(self) -> str:
        counts, drift, status = self.monitors.counts, self.monitors.drift, self.status
        rate = counts.samples / (time.monotonic() - status.started_at)
        parts = [f"{counts.samples:,} samples ({rate:,.0f} a second)", f"{self.tally.rejected.total():,} rejected"]
        if counts.late_samples:
            parts.append(f"{counts.late_samples:,} late")
        if status.kafka:
            parts.append(f"lag {sum(status.kafka.lag.values()):,}")
        if drift and drift.is_on:
            parts.append("drift alarm on")
        if status.is_stale:
            parts.append(f"silent for {status.silence_s:.0f} s")
        return ", ".join(parts)


def _scopes(summary: Summary) -> list[Scope]:
    """A predictor that happened to choose every sample needs no rows apart."""
    complete = [scope.name for scope in summary.chosen if scope.group.scored == summary.all.scored]
    everywhere = Scope(ALL, summary.all, (*summary.everywhere.predictors, *complete))
    return [everywhere, *(scope for scope in summary.chosen if scope.name not in complete)]


def _accuracy_table(title: str, summary: Summary, note: str) -> Table:
    rows = [
        [name, scope, f"{group.scored:,}", *figure_cells(group.figures(name)), number(group.skill(name), 3)]
        for scope, group, names in _scopes(summary)
        for name in names
    ]
    return Table(title, ["Predictor", "Scope", "Samples", *FIGURE_COLUMNS, "Skill"], rows, note, text_columns=2)


def _forecast_tables(title: str, horizons: dict[str, Group], note: str = "") -> list[Table]:
    def row(horizon: str, group: Group) -> list[str]:
        figures, shares = {name: group.figures(name) for name in FORECASTERS}, (group.coverage, group.share_under)
        return [
            *(horizon, f"{group.scored:,}", *(number(each.mae if each else None) for each in figures.values())),
            *(number(own.r2 if (own := figures[ADAPTIVE]) else None, 3), number(group.skill(ADAPTIVE), 3)),
            *(number(share and 100 * share, 1) for share in shares),
        ]

    columns = [
        "Horizon",
        "Graded",
        *(f"MAE of {name}" for name in FORECASTERS),
        "R²",
        "Skill",
        "Inside (%)",
        "Below (%)",
    ]
    note = f"MAE is in Mbit/s. The last four columns are for adaptive and its 90% interval. {note}".strip()
    return [Table(title, columns, [row(*each) for each in horizons.items()], note)] if horizons else []
