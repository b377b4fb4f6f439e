"""`train` beside LightGBM with Optuna on the same features, horizons and split; and a very large log."""

import time
from dataclasses import replace

import numpy as np

import stream_monitor as sm
from batch_trainer.data.dataset import Dataset, Problem
from batch_trainer.data.timeline import Timeline
from batch_trainer.fitting.boosting import BOUND, BOUND_LEVELS
from batch_trainer.fitting.training import split_for
from benchmarks.peers.lightgbm_optuna import booster, tuned_settings
from benchmarks.workloads import DATA, SCRATCH, fleet_file, model_file, product, recorded
from throughput_core.forecasting.forecaster import SCALE_ROW
from throughput_core.samples import numbers


def problems(data, horizons):
    yield data.from_history()
    everything, (_, x) = np.arange(len(data.samples)), data.outlooks(np.arange(len(data.samples)))
    timeline = Timeline(data.features.slots, data.features.status, numbers(data.samples, "time"), data.measured)
    for seconds in horizons:
        measured, ends = timeline.means_ahead(everything, seconds)
        problem = Problem(x, np.arange(len(x)), everything, measured, data.measured, x[SCALE_ROW].astype(float))
        yield replace(problem, rows=np.flatnonzero(~np.isnan(measured)), spans=np.stack([everything, ends]))


def by_lightgbm(problem, parts):
    """30 whole trials, a test and a refit, for the mean and the median, then the bounds. Gives RMSE and MAE."""

    def table(rows):
        return problem.x[:, rows].T, problem.target(rows), problem.weights(rows)

    seen, unseen, errors = problem.among(~parts.is_test), problem.among(parts.is_test), []
    folds = [tuple(np.searchsorted(seen, problem.among(mask)) for mask in fold) for fold in parts.folds]
    x, y, weights = table(seen)
    for loss in ("rmse", "l1"):
        settings = tuned_settings(x, y, folds, loss, weights)
        predicted = problem.mbps(unseen, booster(settings, x, y, weights).predict(table(unseen)[0]))
        errors.append(predicted - problem.measured[unseen])
        booster(settings, *table(problem.rows))
    for level in BOUND_LEVELS:
        bound = {"objective": "quantile", "alpha": level, "num_leaves": BOUND.max_splits + 1, "verbose": -1}
        booster(bound | {"trees": BOUND.trees}, *table(problem.rows))
    return np.sqrt(np.mean(errors[0] ** 2)), np.abs(errors[1]).mean()


def main():
    path = SCRATCH / "quick.model"
    model_file()  # Compiles the kernels.
    for name in ("ucc-5g/train", "lumos5g/5g-train.csv"):
        thirty = product("train", DATA / name, "--out", path, "--trials", 30).seconds
        seconds = min(product("train", DATA / name, "--out", path).seconds for _ in range(2))
        info, data = sm.load(path).info, Dataset.of(recorded(name))
        parts, given = split_for(data, data.from_history(), 0), list(problems(data, (1, 5, 30)))
        began = time.perf_counter()  # The peer is spared its start, the reading and the features.
        (rmse, _), *ahead = (by_lightgbm(problem, parts) for problem in given)
        peer = time.perf_counter() - began
        print(f"{name}: {seconds:.1f} s, LightGBM {peer:.0f} s: {peer / seconds:.1f}×; 30 trials {thirty:.1f} s")
        print(f"  held-out RMSE of a score {info.held_out['boosted'].rmse:.2f}, LightGBM {rmse:.2f}")
        for horizon, (rmse, mae) in zip(info.horizons, ahead, strict=True):
            own = horizon.held_out
            print(f"  {horizon.seconds:g} s: RMSE {own['boosted'].rmse:.2f}, LightGBM {rmse:.2f};", end=" ")
            print(f"MAE {own['adaptive'].mae:.2f}, LightGBM {mae:.2f}")
    done = product("train", fleet_file(5000, 5_000_000), "--out", path)
    print(f"five million samples: {done.seconds:.0f} s, peak {done.peak_mb:,.0f} MB")
