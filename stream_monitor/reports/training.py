"""What `train` shows."""

from batch_trainer.fitting.training import Training
from stream_monitor.reports.tables import FIGURE_COLUMNS, Table, figure_cells, interval, number, setting_rows
from throughput_core.accuracy import BOOSTED, LAST_VALUE, ratio
from throughput_core.cadence import spelled


def verdict(training: Training) -> str:
    figures, held_out = training.model.info.held_out, training.split.description
    own = figures[BOOSTED]
    opening = f"On {held_out} that it never saw, the model's MAE is {number(own.mae)} Mbit/s"
    if training.model.history is None:
        if own.r2 is None or own.r2 <= 0:
            return f"{opening}: it is no better than predicting the mean throughput everywhere."
        return f"{opening} from context alone, which explains {own.r2:.0%} of the variance."
    skill, bounds = own.skill(figures[LAST_VALUE]), training.held_out.mae_ratio_interval
    baseline = f"repeating the last value ({number(figures[LAST_VALUE].mae)} Mbit/s)"
    if skill is None or skill <= 0:
        return f"{opening}: it is no better than {baseline}."
    if bounds is None or bounds[1] >= 1:
        return f"{opening}, {skill:.1%} lower but within the noise: it is no better than {baseline} for certain."
    return f"{opening}, {skill:.1%} lower than that of {baseline}."


def tables(training: Training) -> list[Table]:
    return [held_out_table(training), *forecast_tables(training), settings_table(training)]


def held_out_table(training: Training) -> Table:
    info = training.model.info
    note = f"{info.held_out[BOOSTED].samples:,} samples."
    if baseline := info.held_out.get(LAST_VALUE):
        own = info.held_out[BOOSTED]
        note += (
            f" As a ratio to the last value's, MAE is {number(ratio(own.mae, baseline.mae), 3)} (95% interval "
            f"{interval(training.held_out.mae_ratio_interval)}) and RMSE {number(ratio(own.rmse, baseline.rmse), 3)}."
        )
    rows = [[name, *figure_cells(figures)] for name, figures in info.held_out.items()]
    return Table(f"Held out: {training.split.description}", ["Predictor", *FIGURE_COLUMNS], rows, note)


def forecast_tables(training: Training) -> list[Table]:
    rows = [
        [
            spelled(horizon.seconds),
            name,
            *figure_cells(figures),
            number(ratio(figures.mae, horizon.held_out[LAST_VALUE].mae), 3),
        ]
        for horizon in training.model.info.horizons
        for name, figures in horizon.held_out.items()
    ]
    note = (
        "Each forecast is of the mean over the horizon. adaptive is shown as it starts, before it learns from a feed. "
        "The moving average has the length that was best on the training part."
    )
    columns = ["Horizon", "Forecast", *FIGURE_COLUMNS, "MAE ratio"]
    return [Table("Forecasts, held out", columns, rows, note, text_columns=2)] if rows else []


def settings_table(training: Training) -> Table:
    info = training.model.info
    inputs = [*(["each UE's history"] if training.model.history else []), *(each.name for each in info.inputs)]
    searches = training.search, training.median_search
    rows = setting_rows(*(each.best.settings for each in searches))
    rows += [
        ["Trials", *(str(len(each.trials)) for each in searches)],
        ["Error below the first trial's (%)", *(number(100 * each.gain) for each in searches)],
    ]
    return Table(
        "Settings, by cross-validation",
        ["Setting", "Least squares", "Median"],
        rows,
        f"Cadence: {spelled(training.data.cadence.step_s)}. Inputs: {', '.join(inputs)}.",
    )
