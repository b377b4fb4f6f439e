"""Builds dashboards/stream-monitor.json with Grafana's foundation SDK. `make dashboard` runs it."""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from panels import (
    MBPS,
    SHARE,
    SOURCE,
    WINDOW,
    graph,
    mae,
    mbps,
    metric,
    normal_of_cells,
    number,
    of_cells,
    of_feed,
    of_radios,
    per_second,
    r2,
    ranking,
    skill,
)

OUTPUT = Path(__file__).with_name("dashboards") / "stream-monitor.json"
ADAPTIVE, ALL = 'predictor="adaptive"', 'scope="all"'


def quality(scope):
    name = "{{predictor}}"
    return [
        graph(
            "Skill",
            SHARE,
            {name: skill(scope)},
            "The share of the last value's MAE that is saved. Below 0 is worse.",
        ),
        graph("MAE", MBPS, {name: mbps(mae(scope))}, "Errors fall with throughput, so read skill first."),
        graph(
            "R²",
            "none",
            {name: r2(scope)},
            "R² mostly measures how UEs differ: compare with the last value's.",
        ),
    ]


def forecasts():
    def rate(name, *matchers, by="horizon"):
        return f"sum by ({by}) (rate({metric(f'forecast_{name}_total', *matchers)}[$window]))"

    def errors(kind, predictor):
        return rate(f"{kind}_error_bytes_per_second", f'predictor="{predictor}"')

    name, graded = "{{horizon}}", f"({rate('graded')} > 0)"
    spread = f"{rate('squared_measured_bytes_per_second')} - {rate('measured_bytes_per_second')} ^ 2 / {graded}"
    maes = {f"{name} {each}": mbps(f"{errors('absolute', each)} / {graded}") for each in ("adaptive", "last_value")}
    saved = f"1 - {errors('absolute', 'adaptive')} / ({errors('absolute', 'last_value')} > 0)"
    return [
        graph("Forecast skill", SHARE, {name: saved}, "The share of the last value's MAE that adaptive saves."),
        graph("Forecast MAE", MBPS, maes, "Against the mean over the horizon."),
        graph("Forecast R²", "none", {name: f"1 - {errors('squared', 'adaptive')} / ({spread} > 0)"}, "Of adaptive."),
        graph("Forecast coverage", SHARE, {name: f"{rate('covered')} / {graded}"}, "It should stay near 90%."),
        graph("Below the lower bound", SHARE, {name: f"{rate('under')} / {graded}"}, "It should stay near 5% or less."),
        graph(
            "Ungraded forecasts",
            "short",
            {f"{name} {{{{reason}}}}": rate("ungraded", by="horizon, reason")},
            "Each second. Their series ended first, or their span held no sample.",
        ),
    ]


def network():
    chosen, cell = 'cell_id=~"$cell"', "{{cell_id}}"
    rates = {
        name: mbps(f"avg({metric(f'network_{series}_bytes_per_second')})")
        for name, series in (("now", "throughput"), ("normal", "level"))
    }
    at_fault = f"max by (state) ({metric('cells_at_fault')})"
    alarms = {"{{cell_id}} {{state}}: {{cause}}": f"max by (cell_id, state, cause) ({metric('cell_alarm')})"}
    return [
        number("Network at fault", "bool_yes_no", f"max({metric('network_degraded')})", "Most UEs at once.", 1),
        number("Cells at fault", "none", f"sum({at_fault})", "Degraded, collapsed or silent.", 1),
        number("Model drifting", "bool_yes_no", f"max({metric('drift')})", "It no longer fits the feed.", 1),
        number(
            "Skill of adaptive", SHARE, f"avg({metric('skill', ADAPTIVE, WINDOW, ALL)})", "Below 0, use last_value."
        ),
        graph("The network against its normal", MBPS, rates, "What active UEs get, each counting once.", 12),
        graph(
            "The chosen cell against its normal",
            MBPS,
            {cell: of_cells("throughput", chosen), f"{cell} normal": normal_of_cells(chosen)},
            "A cell is exported while it is at fault or among the worst, and always with --watch-cell.",
            12,
        ),
        graph("Which cells are at fault, and why", "none", alarms, "1 while it lasts.", 12),
        ranking(
            "Cells that fall furthest short",
            SHARE,
            cell,
            f"sort_desc(topk(10, 1 - {of_cells('throughput')} / ({normal_of_cells()} > 0)))",
            "Of their own normal.",
            12,
        ),
    ]


def retraining():
    stages = {"{{stage}}": f"sum by (stage) ({metric('retraining_stage')})"}
    chosen = metric("shadow_mae_bytes_per_second", 'target="next_sample"')
    errors = {"{{role}} {{predictor}}": mbps(f"avg by (role, predictor) ({chosen})")}
    return [
        graph("Retraining stage", "none", stages, "Daemons in each. It needs --retrain.", 12),
        graph("The model in use and its challenger", MBPS, errors, "MAE on the same samples, in a contest.", 12),
    ]


def river():
    signals = {"trees replaced": per_second("river_drifts"), "warnings": per_second("river_warnings")}
    return [
        graph("MAE on the samples that River saw", MBPS, {"{{predictor}}": mbps(mae("river"))}, "It starts cold."),
        graph("River's share", SHARE, {"share": of_feed("river_share_ratio")}, "It follows only some UEs."),
        graph("River's own signals", "short", signals, "Each second. These are routine, and no alarm."),
    ]


def rows():
    yield "Is the network well, and can the model be trusted?", network()
    yield (
        "Is the feed alive?",
        [
            number("Samples a second", "short", per_second("samples"), "Accepted by all selected daemons."),
            number("Last sample", "s", f"min({metric('last_sample_age_seconds')})", "Time since any daemon had one."),
            number("Daemons not ready", "none", f"sum(1 - {metric('ready')})", "Waiting for Kafka or an output.", 1),
            number(
                "Rejected a second", "short", per_second("rejected_samples"), "Bad messages and impossible samples."
            ),
            graph(
                "Measured throughput",
                MBPS,
                {"mean": mbps(of_feed("throughput_bytes_per_second"))},
                "The mean of all samples.",
            ),
            graph(
                "Samples with no throughput",
                SHARE,
                {"zeros": of_feed("zero_throughput_ratio")},
                "An outage lowers the error, and shows here.",
            ),
            graph(
                "Rejected, by reason", "short", {"{{reason}}": per_second("rejected_samples", "reason")}, "Each second."
            ),
        ],
    )
    after_activity = metric("previous_activity_interval_coverage_ratio", WINDOW)
    yield (
        "Is the model still good?",
        [
            *quality("all"),
            graph(
                "Interval coverage", SHARE, {"inside": of_feed("interval_coverage_ratio")}, "It should stay near 90%."
            ),
            graph(
                "Interval coverage, by the previous sample",
                SHARE,
                {"active: {{active}}": f"avg by (active) ({after_activity})"},
                "It should hold after active samples too.",
            ),
            graph(
                "Interval width",
                MBPS,
                {"mean": mbps(of_feed("interval_width_bytes_per_second"))},
                "From lower to upper.",
            ),
        ],
    )
    yield "Do the forecasts hold?", forecasts()
    yield (
        "Is it drifting, and why?",
        [
            graph(
                "Drift alarm, by reason",
                "none",
                {"{{reason}}": f"sum by (reason) ({metric('drift_reason')})"},
                "Daemons whose alarm is on.",
            ),
            graph(
                "Frozen model's error, relative to the last value's",
                "none",
                {
                    "worst daemon": f"max({metric('drift_error_ratio')})",
                    "limit": f"min({metric('drift_error_limit_ratio')})",
                },
                "Lastingly above the limit raises the alarm.",
            ),
            graph(
                "Outside the trained range",
                SHARE,
                {"{{input}}": f"max by (input) ({metric('drift_outside_ratio')})"},
                "The worst daemon.",
            ),
            graph(
                "Shift from training",
                "suffix: sd",
                {"{{input}}": f"avg by (input) ({metric('drift_shift')})"},
                "Of each input's mean.",
            ),
            graph(
                "Missing inputs",
                "none",
                {"{{input}}": f"max by (input) ({metric('input_missing')})"},
                "1 while the feed lacks it.",
            ),
        ],
    )
    relative_error = f"{of_cells('mae', ADAPTIVE)} / ({of_cells('throughput')} > 0)"
    yield (
        "Where is it worst?",
        [
            ranking(
                "Cells predicted worst",
                SHARE,
                "{{cell_id}}",
                f"sort_desc(topk(10, {relative_error}))",
                "MAE of adaptive, over what their active UEs get.",
            ),
            graph(
                "Throughput by radio type",
                MBPS,
                {"{{radio_type}}": of_radios("throughput", "radio_type")},
                "The mean.",
            ),
            graph(
                "MAE by radio type",
                MBPS,
                {"{{radio_type}} {{predictor}}": of_radios("mae", "radio_type, predictor")},
                "Beside the last value's.",
            ),
        ],
    )
    yield "Is it retraining?", retraining()
    yield "How does River compare?", river()
    instance = "{{instance}}"
    yield (
        "Is the daemon keeping up?",
        [
            graph("Lag", "short", {instance: metric("lag_messages")}, "Messages not yet scored."),
            graph(
                "CPU",
                SHARE,
                {instance: per_second("process_cpu_seconds", "instance")},
                "Near 100% of a core, add a daemon.",
            ),
            graph("Memory", "bytes", {instance: metric("process_resident_memory_bytes")}, "Resident."),
            graph("Partitions", "none", {instance: metric("assigned_partitions")}, "Assigned to each daemon."),
            graph(
                "UEs held", "short", {instance: metric("ues")}, "At --max-ues, the least recently heard are dropped."
            ),
            graph(
                "Watermark age", "s", {instance: metric("watermark_age_seconds")}, "Alarms are judged this far behind."
            ),
            graph(
                "Untimely samples",
                "short",
                {"too late": per_second("too_late_samples"), "in the future": per_second("future_samples")},
                "Each second. They count in no alarm.",
            ),
            graph("Catching up", "none", {instance: metric("catching_up")}, "Alerts on quality hold back meanwhile."),
        ],
    )


def label_variable(name, query):
    refresh = models.VariableRefresh.ON_TIME_RANGE_CHANGED
    return dashboard.QueryVariable(name).label(name.title()).datasource(SOURCE).query(query).refresh(refresh)


def build():
    def chosen(value):
        return models.VariableOption(selected=True, text=value, value=value)

    jobs = label_variable("job", "label_values(stream_monitor_ready, job)")
    instances = label_variable("instance", 'label_values(stream_monitor_ready{job=~"$job"}, instance)')
    cells = label_variable("cell", 'label_values(stream_monitor_cell_collapsed{job=~"$job"}, cell_id)')
    board = (
        dashboard.Dashboard("stream-monitor")
        .uid("stream-monitor")
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(jobs.include_all(True).all_value(".+").current(chosen("$__all")))
        .with_variable(instances.multi(True).include_all(True).all_value(".+").current(chosen("$__all")))
        .with_variable(cells.multi(True))
        .with_variable(
            label_variable("window", "label_values(stream_monitor_window_samples, window)").current(chosen("5m"))
        )
    )
    steps = f"sum by (event) (changes({metric('retraining_steps_total')}[2m])) > 0"
    for name, colour, expression in (
        ("Retraining", "purple", steps),
        ("Drift alarms", "red", f"max({metric('drift')}) > 0"),
        ("Model reloads", "blue", f"sum(changes({metric('model_loaded_timestamp_seconds')}[2m])) > 0"),
    ):
        board.annotation(
            dashboard.AnnotationQuery().name(name).datasource(SOURCE).enable(True).icon_color(colour).expr(expression)
        )
    for title, panels in rows():
        board.with_row(dashboard.Row(title))
        for each in panels:
            board.with_panel(each)
    return JSONEncoder(indent=1, sort_keys=True, ensure_ascii=False).encode(board.build()) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(build(), "utf-8")
