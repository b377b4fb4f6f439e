"""What a training run found, in words and tables."""

import msgspec
import numpy as np

from batch_trainer.data.splits import at_most
from batch_trainer.fitting.training import Training
from batch_trainer.tables import FIGURE_COLUMNS, Table, figure_cells, interval, number
from throughput_core.accuracy import BOOSTED, LAST_VALUE, ratio
from throughput_core.features.history import HISTORY_FEATURES, TRACKED
from throughput_core.forest.model import Settings

SETTING_NAMES = {
    "learning_rate": "Learning rate",
    "trees": "Trees",
    "max_splits": "Maximum splits",
    "min_leaf": "Samples in a leaf, at least",
    "feature_share": "Share of features for a split",
    "target_cap": "Largest rise learned (× level)",
}

_FAMILIES = {
    "pauses and bursts": ("since_pause", "paused", "burst"),
    "sample timing": ("gap", "previous_gap", "unchanged", "samples_seen", "readings_changed"),
    "movement and handovers": ("moved", "since_handover"),
    **{name: (name,) for name in TRACKED},
}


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


def setting_rows(*settings: Settings) -> list[list[str]]:
    columns = [msgspec.structs.asdict(each) for each in settings]
    return [[title, *(f"{column[name]:.3g}" for column in columns)] for name, title in SETTING_NAMES.items()]


def tables(training: Training) -> list[Table]:
    info = training.model.info
    note = f"{info.held_out[BOOSTED].samples:,} samples."
    if baseline := info.held_out.get(LAST_VALUE):
        own = info.held_out[BOOSTED]
        note += (
            f" As a ratio to the last value's, MAE is {number(ratio(own.mae, baseline.mae), 3)} (95% interval "
            f"{interval(training.held_out.mae_ratio_interval)}) and RMSE {number(ratio(own.rmse, baseline.rmse), 3)}."
        )
    rows = [[name, *figure_cells(figures)] for name, figures in info.held_out.items()]
    inputs = [
        *(["each UE's history"] if training.model.history else []),
        *(each.name for each in info.inputs),
    ]
    return [
        Table(f"Held out: {training.split.description}", ["Predictor", *FIGURE_COLUMNS], rows, note),
        Table(
            f"Settings, best of {len(training.search.trials)} trials",
            ["Setting", "Value"],
            setting_rows(info.settings),
            f"Inputs: {', '.join(inputs)}.",
        ),
    ]


def importance(training: Training) -> dict[str, float]:
    """By how many Mbit/s the held-out MAE rises when an input, with what derives from it, is shuffled."""
    held_out = training.held_out
    problem, rows = held_out.problem, at_most(held_out.rows, 20_000, seed=0)
    x, order = problem.x.take(rows, axis=1), np.random.default_rng(0).permutation(len(rows))
    families: dict[str, list[int]] = {}
    for feature in np.unique(held_out.forest.nodes["feature"][held_out.forest.nodes["left"] > 0]):
        name = training.model.info.features[feature]
        if feature < len(HISTORY_FEATURES):
            name = next(
                (family for family, starts in _FAMILIES.items() if name.startswith(starts)),
                "recent throughput",
            )
        families.setdefault(name, []).append(feature)

    def mae(shuffled: list[int]) -> float:
        mixed = x.copy()
        mixed[shuffled] = x[shuffled][:, order]
        return float(np.abs(problem.mbps(rows, held_out.forest.predict(mixed)[0]) - problem.measured[rows]).mean())

    intact = mae([])
    rises = {name: mae(features) - intact for name, features in families.items()}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))
