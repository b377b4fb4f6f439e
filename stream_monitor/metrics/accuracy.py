"""How good the predictions are, and what was measured."""

from stream_monitor.metrics.page import Page
from stream_monitor.monitoring.score_windows import ScoreWindows, Summary
from throughput_core.accuracy import BOOSTED, ratio


def collect(page: Page, windows: ScoreWindows, is_stale: bool) -> None:
    recent, totals = {} if is_stale else {name: windows.read(name) for name in windows.lengths}, windows.read()
    _predictors(page, recent)
    _feed(page, recent)
    _chosen_samples(page, recent, totals)
    _groups(page, recent)
    _coverage_by_activity(page, recent)
    _totals(page, totals)


def _predictors(page: Page, recent: dict[str, Summary]) -> None:
    samples = page.gauge("window_samples", "Samples behind a window's errors: those that have a last value.")
    mae = page.gauge("mae_bytes_per_second", "Mean absolute error.")
    rmse = page.gauge("rmse_bytes_per_second", "Root mean squared error.")
    nrmse = page.gauge("nrmse", "RMSE over the range of the measured throughput.")
    r2 = page.gauge("r2", "Coefficient of determination. Read it beside the last value's.")
    relative = page.gauge("percentage_error_ratio", "Total absolute error over total throughput; 1 is 100%.")
    bias = page.gauge("bias_bytes_per_second", "Mean of predicted minus measured.")
    skill = page.gauge("skill", "Share of the last value's MAE that is saved; below 0 is worse than it.")
    for window, summary in recent.items():
        for scope, group, names in summary.scopes:
            samples(group.scored, window=window, scope=scope)
            for name in names:
                if figures := group.figures(name):
                    labels = {"predictor": name, "window": window, "scope": scope}
                    mae(figures.mae, **labels)
                    rmse(figures.rmse, **labels)
                    nrmse(figures.nrmse, **labels)
                    r2(figures.r2, **labels)
                    relative(figures.percentage_error and figures.percentage_error / 100, **labels)
                    bias(figures.bias, **labels)
                    skill(group.skill(name), **labels)


def _feed(page: Page, recent: dict[str, Summary]) -> None:
    throughput = page.gauge("throughput_bytes_per_second", "Mean measured throughput.")
    zeros = page.gauge("zero_throughput_ratio", "Share of samples with no throughput. An outage lowers the error.")
    coverage = page.gauge("interval_coverage_ratio", "Share of samples inside the 90% interval.")
    width = page.gauge("interval_width_bytes_per_second", "Mean width of the 90% interval.")
    for window, summary in recent.items():
        throughput(summary.all.mean_mbps, window=window)
        zeros(summary.all.zero_share, window=window)
        coverage(summary.all.coverage, window=window)
        width(summary.all.width_mbps, window=window)


def _chosen_samples(page: Page, recent: dict[str, Summary], totals: Summary) -> None:
    """For each predictor that sees only some samples."""
    for place, (name, *_) in enumerate(totals.chosen):
        title = name.capitalize()
        share = page.gauge(f"{name}_share_ratio", f"Share of the scored samples that {title} saw too.")
        gap = page.gauge(
            f"{name}_gap_bytes_per_second", f"MAE of boosted minus {title}'s; above 0, learning afresh wins."
        )
        for window, summary in recent.items():
            group = summary.chosen[place].group
            share(ratio(group.scored, summary.all.scored), window=window)
            if (frozen := group.figures(BOOSTED)) and (own := group.figures(name)):
                gap(frozen.mae - own.mae, window=window)


def _groups(page: Page, recent: dict[str, Summary]) -> None:
    for prefix, label, about in (
        ("radio", "radio_type", "radio type"),
        ("activity", "active", "the active flag"),
    ):
        samples = page.gauge(f"{prefix}_samples", f"Samples in the window, by {about}.")
        throughput = page.gauge(f"{prefix}_throughput_bytes_per_second", f"Mean measured throughput, by {about}.")
        mae = page.gauge(f"{prefix}_mae_bytes_per_second", f"Mean absolute error, by {about}.")
        for window, summary in recent.items():
            for value, group in (summary.by_radio if prefix == "radio" else summary.by_activity).items():
                labels = {label: value, "window": window}
                samples(group.samples or None, **labels)
                throughput(group.mean_mbps, **labels)
                for name in summary.everywhere.predictors:
                    if figures := group.figures(name):
                        mae(figures.mae, predictor=name, **labels)


def _coverage_by_activity(page: Page, recent: dict[str, Summary]) -> None:
    own = page.gauge("activity_interval_coverage_ratio", "Share inside the 90% interval, by the active flag.")
    previous = page.gauge(
        "previous_activity_interval_coverage_ratio", "The same, by whether the UE's previous sample carried traffic."
    )
    for window, summary in recent.items():
        for series, groups in ((own, summary.by_activity), (previous, summary.by_previous_activity)):
            for value, group in groups.items():
                series(group.coverage, active=value, window=window)


def _totals(page: Page, totals: Summary) -> None:
    scored = page.counter("scored_samples", "Samples that have a last value, and so count in the errors.")
    measured = page.counter("measured_bytes_per_second", "Sum of their throughput.")
    measured_squared = page.counter("squared_measured_bytes_per_second", "Sum of the squares of their throughput.")
    absolute = page.counter("absolute_error_bytes_per_second", "Sum of their absolute errors.")
    squared = page.counter("squared_error_bytes_per_second", "Sum of their squared errors.")
    for scope, group, names in totals.scopes:
        shared = group.sums(names[0])
        scored(shared.count_, scope=scope)
        measured(shared.measured, scope=scope)
        measured_squared(shared.measured_squared, scope=scope)
        for name in names:
            absolute(group.sums(name).absolute_error, predictor=name, scope=scope)
            squared(group.sums(name).squared_error, predictor=name, scope=scope)
