"""Builds dashboards/stream-monitor.json with Grafana's foundation SDK. `make dashboard` runs it."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as shapes
from grafana_foundation_sdk.models import dashboard as models

OUTPUT = Path(__file__).with_name("dashboards") / "stream-monitor.json"
SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
MBPS, SHARE = "suffix: Mbit/s", "percentunit"
COLOURS = {"last_value": "#9aa4af", "boosted": "#0072b2", "adaptive": "#009e73", "river": "#e69f00"}


def metric(name, *matchers):
    return f"stream_monitor_{name}{{{', '.join(['instance=~' + json.dumps('$instance'), *matchers])}}}"


def mbps(expression):
    return f"({expression}) * 8 / 1e6"


def summed(name, scope, by=""):
    return f"sum by ({by}) (rate({metric(name + '_total', f'scope={json.dumps(scope)}')}[$window]))"


def per_second(name, by=""):
    return f"sum by ({by}) (rate({metric(name + '_total')}[$__rate_interval]))"


def mae(scope):
    errors = summed("absolute_error_bytes_per_second", scope, "predictor")
    return f"{errors} / on () group_left () ({summed('scored_samples', scope)} > 0)"


def skill(scope):
    errors = summed("absolute_error_bytes_per_second", scope, "predictor")
    baseline = metric("absolute_error_bytes_per_second_total", f'scope="{scope}"', 'predictor="last_value"')
    return f"1 - {errors} / on () group_left () (sum(rate({baseline}[$window])) > 0)"


def r2(scope):
    measured, squared, count = (
        summed(name, scope)
        for name in ("measured_bytes_per_second", "squared_measured_bytes_per_second", "scored_samples")
    )
    errors = summed("squared_error_bytes_per_second", scope, "predictor")
    return f"1 - {errors} / on () group_left () ({squared} - {measured} ^ 2 / {count} > 0)"


def pooled(value, weight, by=""):
    """A mean over replicas, each counting by its samples."""
    labels = ", ".join(filter(None, ("job", "instance", by.removesuffix(", predictor"))))
    weights = f"({value} * 0 + 1) * on ({labels}) group_left () {weight}"
    return f"sum by ({by}) ({value} * on ({labels}) group_left () {weight}) / (sum by ({by}) ({weights}) > 0)"


WINDOW = 'window="$window"'
SAMPLES = metric("window_samples", WINDOW, 'scope="all"')


def of_feed(name):
    return pooled(metric(name, WINDOW), SAMPLES)


def of_radios(name, by, *matchers):
    return mbps(
        pooled(metric(f"radio_{name}_bytes_per_second", WINDOW, *matchers), metric("radio_samples", WINDOW), by)
    )


def of_cells(name, *matchers):
    return mbps(pooled(metric(f"cell_{name}_bytes_per_second", *matchers), metric("cell_samples"), "cell_id"))


def panel(builder, title, unit, queries, width, description, instant=False):
    builder = builder.title(title).description(description).datasource(SOURCE).unit(unit).span(width)
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        builder = builder.with_target(query.instant() if instant else query.range())
    return builder


def number(title, unit, expression, description, bad_from=None):
    steps = [models.Threshold(color="text" if bad_from is None else "green")]
    steps += [] if bad_from is None else [models.Threshold(bad_from, "red")]
    limits = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    return panel(stat.Panel().height(4).thresholds(limits), title, unit, {"": expression}, 6, description, instant=True)


def graph(title, unit, queries, description, width=8):
    builder = timeseries.Panel().height(8).legend(common.VizLegendOptions().show_legend(True))
    for name, colour in COLOURS.items():
        builder.override_by_name(name, [models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    return panel(builder, title, unit, queries, width, description)


def ranking(title, unit, legend, expression, description):
    builder = bargauge.Panel().height(8).orientation(shapes.VizOrientation.HORIZONTAL).min(0)
    builder.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(COLOURS["boosted"]))
    return panel(builder, title, unit, {legend: expression}, 8, description, instant=True)


def quality(scope, suffix):
    name = "{{predictor}}"
    return [
        graph(
            f"Skill{suffix}",
            SHARE,
            {name: skill(scope)},
            "The share of the last value's MAE that is saved. Below 0 is worse.",
        ),
        graph(f"MAE{suffix}", MBPS, {name: mbps(mae(scope))}, "Errors fall with throughput, so read skill first."),
        graph(
            f"R²{suffix}",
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


def rows():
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
            *quality("all", ""),
            *quality("river", " on the samples that River saw"),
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
            graph(
                "River's share",
                SHARE,
                {"share": of_feed("river_share_ratio")},
                "River is slow, so it follows only some UEs.",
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
            graph(
                "River's own signals",
                "short",
                {"trees replaced": per_second("river_drifts"), "warnings": per_second("river_warnings")},
                "Each second. These are routine, and no alarm.",
            ),
        ],
    )
    adaptive = 'predictor="adaptive"'
    yield (
        "Where is it worst?",
        [
            ranking(
                "Cells that deliver least",
                MBPS,
                "{{cell_id}}",
                f"sort(bottomk(10, {of_cells('throughput')}))",
                "To their active UEs.",
            ),
            ranking(
                "Cells predicted worst",
                MBPS,
                "{{cell_id}}",
                f"sort_desc(topk(10, {of_cells('mae', adaptive)}))",
                "MAE of adaptive.",
            ),
            graph(
                "Collapsed cells",
                "none",
                {
                    "all (worst daemon)": f"max({metric('collapsed_cells')})",
                    "{{cell_id}}": f"max by (cell_id) ({metric('cell_collapsed')}) > 0",
                },
                "Their active UEs get far less than the cell's own level.",
            ),
            graph(
                "Throughput by radio type",
                MBPS,
                {"{{radio_type}}": of_radios("throughput", "radio_type")},
                "The mean.",
                12,
            ),
            graph(
                "MAE by radio type",
                MBPS,
                {"{{radio_type}} {{predictor}}": of_radios("mae", "radio_type, predictor")},
                "Beside the last value's.",
                12,
            ),
        ],
    )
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

    instances = label_variable("instance", "label_values(stream_monitor_ready, instance)")
    board = (
        dashboard.Dashboard("stream-monitor")
        .uid("stream-monitor")
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(instances.multi(True).include_all(True).all_value(".+").current(chosen("$__all")))
        .with_variable(
            label_variable("window", "label_values(stream_monitor_window_samples, window)").current(chosen("5m"))
        )
    )
    for name, colour, expression in (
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
