"""Which inputs a trained model leans on."""

import numpy as np

from batch_trainer.data.splits import at_most
from batch_trainer.fitting.training import Training
from throughput_core.features.readings import TRACKED

_FAMILIES = {
    "pauses and bursts": ("since_pause", "paused", "burst"),
    "sample timing": ("gap", "previous_gap", "unchanged", "samples_seen", "readings_changed"),
    "movement and handovers": ("moved", "since_handover"),
    "time of day": ("hour", "yesterday"),
    **{name: (name,) for name in TRACKED},
}


def importance(training: Training) -> dict[str, float]:
    """By how many Mbit/s the held-out MAE rises when an input, with what derives from it, is shuffled."""
    held_out = training.held_out
    problem, rows = held_out.problem, at_most(held_out.rows, 20_000, seed=0)
    x, order = problem.x.take(rows, axis=1), np.random.default_rng(0).permutation(len(rows))
    families: dict[str, list[int]] = {}
    for feature in held_out.forest.features_used:
        name = training.model.info.features[feature]
        if feature < len(training.data.names):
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
