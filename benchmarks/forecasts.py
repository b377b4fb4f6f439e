"""Forecast errors on runs that training never saw, beside tuned LightGBM's and zero-shot Chronos-Bolt's."""

import os

import numpy as np
import psutil
import pyarrow as pa
import torch

import stream_monitor as sm
from benchmarks.peers import chronos_bolt, lightgbm_forecasts
from benchmarks.peers.lightgbm_optuna import booster
from benchmarks.workloads import COUNTERS, DATA, fleet_file, model_file, side_by_side
from harness.outcomes import calibration_error, outcomes

SETS = (
    ("ucc-5g/train", "ucc-5g/test", (1, 5, 30), {}),
    ("lumos5g/5g-train.csv", "lumos5g/5g-test.csv", (1, 5, 30), {}),
    ("base-station/train", "base-station/test", (1, 5), {}),
    ("cell-counters/train", "cell-counters/test", (120, 3600), COUNTERS),
)
SUBSAMPLE = 500


def on_one_core(samples=500_000):
    """Each makes its features and every horizon's forecast. LightGBM has as many trees, and learns nothing online."""
    model, fleet = sm.load(model_file()), sm.read(fleet_file(250, samples))
    by_ue = fleet.sort_values("ue_id", kind="stable", ignore_index=True)
    x, peers = lightgbm_forecasts.features(by_ue[:20_000]), []
    for horizon, forest in zip(model.info.horizons, model.ahead, strict=True):
        change = outcomes(by_ue[:20_000], horizon.seconds).fillna(0) - x["lag_0"]
        size = {"trees": len(forest.trees), "num_leaves": round(forest.trees["size"].mean() / 2 + 0.5)}
        peers.append(booster(size | {"verbose": -1}, x, change))
    chronos, origins = chronos_bolt.loaded(), range(1000, 1100)

    def by_lightgbm():
        features = lightgbm_forecasts.features(by_ue)
        return [peer.predict(features, num_threads=1) for peer in peers]

    torch.set_num_threads(1)
    for thread in psutil.Process().threads():  # Later ones inherit it.
        os.sched_setaffinity(thread.id, [min(os.sched_getaffinity(0))])
    pa.set_cpu_count(1)
    os.environ["OMP_NUM_THREADS"] = "1"
    work = {
        "own": lambda: sm.forecast(model, fleet),
        "peer": by_lightgbm,
        "chronos": lambda: chronos(by_ue, origins, 30),
    }
    seconds = side_by_side(work, rounds=2).values()
    own, peer, pretrained = len(peers) * np.array([samples, samples, len(origins)]) / list(seconds)
    print(f"on one core: {own:,.0f} forecasts a second, {own / peer:.1f}× LightGBM ({peer:,.0f}),", end=" ")
    print(f"{own / pretrained:,.0f}× Chronos-Bolt ({pretrained:,.0f})")


def main():
    for train_name, test_name, horizons, reading in SETS:
        train, test = (sm.read(DATA / name, **reading) for name in (train_name, test_name))
        model = sm.train(train, horizons=[f"{seconds}s" for seconds in horizons])
        below = train["throughput_mbps"].median() or None
        made = sm.forecast(model, test, below=below)
        # Runs play in turn, which need not be the order in which they were read.
        test, train = (each.sort_values("ue_id", kind="stable", ignore_index=True) for each in (test, train))
        print(f"{train_name} → {test_name}")
        for seconds in horizons:
            own = made[made["horizon_s"] == seconds].sort_values("ue_id", kind="stable", ignore_index=True)
            compare(own.assign(measured=outcomes(test, seconds)), train, test, seconds, below, model.info.cadence_s)
    on_one_core()


def compare(own, train, test, seconds, below, step_s):
    peer = lightgbm_forecasts.tuned(train, outcomes(train, seconds))
    own["lightgbm"] = peer(test)
    own = own.dropna(subset="measured")
    some = own.sample(min(SUBSAMPLE, len(own)), random_state=0)
    some["chronos"] = chronos_bolt.loaded()(test, some.index, round(seconds / step_s))

    def ratios(rows, *names):
        errors = rows[["last_value", *names]].sub(rows["measured"], axis=0).abs().sum()
        return ", ".join(f"{name} {errors[name] / errors['last_value']:.3f}" for name in names)

    inside, under = own["measured"].between(own["lower"], own["upper"]), own["measured"] < own["lower"]
    gap = calibration_error(own["p_below"], own["measured"] < below) if below else np.nan
    print(f"  {seconds} s, {len(own):,} origins: {ratios(own, 'adaptive', 'boosted', 'lightgbm')}")
    print(f"    on {len(some):,} of them: {ratios(some, 'adaptive', 'lightgbm', 'chronos')}")
    print(f"    inside {inside.mean():.1%}, below {under.mean():.1%}, p_below off by {gap:.3f}")
