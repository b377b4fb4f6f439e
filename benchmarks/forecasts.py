"""Forecast errors on runs that training never saw, beside tuned LightGBM's and zero-shot Chronos-Bolt's."""

import time

import numpy as np

import stream_monitor as sm
from benchmarks.peers import chronos_bolt, lightgbm_forecasts
from benchmarks.workloads import DATA
from harness.outcomes import calibration_error, outcomes

SETS = (
    ("ucc-5g/train", "ucc-5g/test", (1, 5, 30), {}),
    ("lumos5g/5g-train.csv", "lumos5g/5g-test.csv", (1, 5, 30), {}),
    ("base-station/train", "base-station/test", (1, 5), {}),
    ("cell-counters/train", "cell-counters/test", (120, 3600), {"column": {"throughput": "down"}, "unit": "bit/2m"}),
)
SUBSAMPLE = 2000


def rate(work, count):
    began = time.perf_counter()
    return work(), count / (time.perf_counter() - began)


def main():
    for train_name, test_name, horizons, reading in SETS:
        train, test = (sm.read(DATA / name, **reading) for name in (train_name, test_name))
        model = sm.train(train, horizons=[f"{seconds}s" for seconds in horizons])
        below = train["throughput_mbps"].median() or None
        sm.forecast(model, test[:100])  # Compiled before it is timed, as the peers are loaded.
        made, own_rate = rate(lambda: sm.forecast(model, test, below=below), len(test) * len(horizons))  # noqa: B023
        # Runs play in turn, which need not be the order in which they were read.
        test, train = (each.sort_values("ue_id", kind="stable", ignore_index=True) for each in (test, train))
        print(f"{train_name} → {test_name}: {own_rate:,.0f} forecasts a second")
        for seconds in horizons:
            own = made[made["horizon_s"] == seconds].sort_values("ue_id", kind="stable", ignore_index=True)
            compare(own.assign(measured=outcomes(test, seconds)), train, test, seconds, below, model.info.cadence_s)


def compare(own, train, test, seconds, below, step_s):
    peer = lightgbm_forecasts.tuned(train, outcomes(train, seconds))
    own["lightgbm"], lightgbm_rate = rate(lambda: peer(test), len(test))
    own = own.dropna(subset="measured")
    some = own.sample(min(SUBSAMPLE, len(own)), random_state=0)
    chronos = chronos_bolt.loaded()
    some["chronos"], chronos_rate = rate(lambda: chronos(test, some.index, round(seconds / step_s)), len(some))

    def ratios(rows, *names):
        errors = rows[["last_value", *names]].sub(rows["measured"], axis=0).abs().sum()
        return ", ".join(f"{name} {errors[name] / errors['last_value']:.3f}" for name in names)

    inside, under = own["measured"].between(own["lower"], own["upper"]), own["measured"] < own["lower"]
    gap = calibration_error(own["p_below"], own["measured"] < below) if below else np.nan
    print(f"  {seconds} s, {len(own):,} origins: {ratios(own, 'adaptive', 'boosted', 'lightgbm')}")
    print(f"    on {len(some):,} of them: {ratios(some, 'adaptive', 'lightgbm', 'chronos')}")
    print(f"    inside {inside.mean():.1%}, below {under.mean():.1%}, p_below off by {gap:.3f}")
    print(f"    a second: LightGBM {lightgbm_rate:,.0f}, Chronos-Bolt {chronos_rate:,.0f}", flush=True)
