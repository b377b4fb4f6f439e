"""The queries and panels that the dashboard is made of."""

import json

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as shapes
from grafana_foundation_sdk.models import dashboard as models

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
MBPS, SHARE = "suffix: Mbit/s", "percentunit"
COLOURS = {"last_value": "#9aa4af", "boosted": "#0072b2", "adaptive": "#009e73", "river": "#e69f00"}


def metric(name, *matchers):
    chosen = ['job=~"$job"', 'instance=~"$instance"', *matchers]
    return f"stream_monitor_{name}{{{', '.join(chosen)}}}"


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


def normal_of_cells(*matchers):
    return mbps(f"avg by (cell_id) ({metric('cell_level_bytes_per_second', *matchers)})")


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


def ranking(title, unit, legend, expression, description, width=8):
    builder = bargauge.Panel().height(8).orientation(shapes.VizOrientation.HORIZONTAL).min(0)
    builder.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(COLOURS["boosted"]))
    return panel(builder, title, unit, {legend: expression}, width, description, instant=True)
