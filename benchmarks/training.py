"""Training: the time to reach a peer's error, and a very large log."""

import sys

import numpy as np
import pandas as pd

from benchmarks.peers import lightgbm_optuna
from benchmarks.workloads import DATA, SCRATCH, fleet_file, product, timed


def rmse(model, log):
    product("run", log, "--model", model, "--scores", SCRATCH / "scores.csv", "--river", "off", "--listen", "off")
    rows = pd.read_csv(SCRATCH / "scores.csv").dropna(subset="last_value")
    return np.sqrt(np.mean((rows["boosted"] - rows["throughput_mbps"]) ** 2))


def main():
    model = SCRATCH / "quick.model"
    for train, test in (("ucc-5g/train", "ucc-5g/test"), ("lumos5g/5g-train.csv", "lumos5g/5g-test.csv")):
        peer = timed(sys.executable, "-m", lightgbm_optuna.__name__, DATA / train, DATA / test)
        goal = float(peer.output.split()[-1])
        print(f"{train}: LightGBM with 30 trials reaches RMSE {goal:.2f} in {peer.seconds:.0f} s")
        for trials in (1, 30):
            seconds = product("train", DATA / train, "--out", model, "--trials", trials).seconds
            print(
                f"  {trials} trials: {rmse(model, DATA / test):.2f} in {seconds:.1f} s, {peer.seconds / seconds:.1f}×"
            )
    done = product("train", fleet_file(5000, 5_000_000), "--out", model)
    print(f"five million samples: {done.seconds:.0f} s, peak {done.peak_mb:,.0f} MB")
