"""How good the forecasts turned out, for each horizon."""

from collections.abc import Mapping

from stream_monitor.metrics.page import Page
from stream_monitor.monitoring.forecast_windows import ForecastWindows
from throughput_core.accuracy import LAST_VALUE
from throughput_core.forecasting.forecaster import FORECASTERS


def collect(page: Page, windows: ForecastWindows, ungraded: Mapping[str, Mapping[str, int]], is_stale: bool) -> None:
    if not is_stale:
        _recent(page, windows)
    _totals(page, windows)
    lost = page.counter("forecast_ungraded", "Forecasts that were due for grading and could not be, by reason.")
    for horizon, reasons in ungraded.items():
        for reason, count in reasons.items():
            lost(count, horizon=horizon, reason=reason)


def _recent(page: Page, windows: ForecastWindows) -> None:
    graded = page.gauge("forecast_window_graded", "Forecasts graded in the window.")
    mae = page.gauge("forecast_mae_bytes_per_second", "Mean absolute error of the forecasts.")
    r2 = page.gauge("forecast_r2", "Their coefficient of determination. Read it beside the last value's.")
    skill = page.gauge("forecast_skill", "Share of the last value's MAE that they save.")
    coverage = page.gauge("forecast_coverage_ratio", "Share of the outcomes inside the 90% interval.")
    under = page.gauge("forecast_under_ratio", "Share of the outcomes below its lower bound; it should be 5%.")
    for window in windows.lengths:
        for horizon, group in windows.read(window).items():
            labels = {"horizon": horizon, "window": window}
            graded(group.scored, **labels)
            coverage(group.coverage, **labels)
            under(group.share_under, **labels)
            for name in FORECASTERS:
                if figures := group.figures(name):
                    mae(figures.mae, predictor=name, **labels)
                    r2(figures.r2, predictor=name, **labels)
                    skill(group.skill(name), predictor=name, **labels)


def _totals(page: Page, windows: ForecastWindows) -> None:
    graded = page.counter("forecast_graded", "Forecasts graded.")
    covered = page.counter("forecast_covered", "Those whose outcome was inside the 90% interval.")
    under = page.counter("forecast_under", "Those whose outcome was below it.")
    measured = page.counter("forecast_measured_bytes_per_second", "Sum of their outcomes.")
    measured_squared = page.counter("forecast_squared_measured_bytes_per_second", "Sum of the squares of those.")
    absolute = page.counter("forecast_absolute_error_bytes_per_second", "Sum of their absolute errors.")
    squared = page.counter("forecast_squared_error_bytes_per_second", "Sum of their squared errors.")
    for horizon, group in windows.read().items():
        shared = group.sums(LAST_VALUE)
        graded(group.scored, horizon=horizon)
        covered(round((group.coverage or 0) * group.scored), horizon=horizon)
        under(round((group.share_under or 0) * group.scored), horizon=horizon)
        measured(shared.measured, horizon=horizon)
        measured_squared(shared.measured_squared, horizon=horizon)
        for name in FORECASTERS:
            absolute(group.sums(name).absolute_error, predictor=name, horizon=horizon)
            squared(group.sums(name).squared_error, predictor=name, horizon=horizon)
