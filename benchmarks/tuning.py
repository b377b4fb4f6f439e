"""What the search gains on unseen runs: over a library's default settings, and over its own first trial."""

import logging
import time
from dataclasses import replace

import numpy as np

import stream_monitor as sm
from batch_trainer.data.dataset import Dataset
from batch_trainer.data.splits import split
from batch_trainer.fitting.boosting import Binned, bound_heads
from batch_trainer.studies.comparison import LIBRARY_DEFAULTS
from benchmarks.workloads import COUNTERS, DATA
from replay.logs import Logs
from throughput_core.forest.trees import Forest


def sets():
    for name, reading in (
        ("ucc-5g/{}", {}),
        ("lumos5g/5g-{}.csv", {}),
        ("base-station/{}", {}),
        ("cell-counters/{}", COUNTERS),
    ):
        yield name.format("*"), *(sm.read(DATA / name.format(part), **reading) for part in ("train", "test"))
    for name in ("ucc-5g/video", "lumos5g/4g.csv", "5gophers/distance.csv"):
        samples = sm.read(DATA / name)
        is_test = split(samples["ue_id"].factorize()[0], seed=0).is_test
        yield name, samples[~is_test], samples[is_test]


def untuned(model, train):
    problem = Dataset.of(Logs([train]).read_sorted()).from_history()
    binned = Binned(problem, problem.rows)
    heads = [binned.fit(LIBRARY_DEFAULTS, 0), binned.fit(LIBRARY_DEFAULTS, 0, 0.5), *bound_heads(binned, 0)]
    return replace(model, history=Forest.of_heads(heads, len(problem.x)))


def errors(model, test):
    rows = sm.score(model, test, river="off").dropna(subset="last_value")
    error = rows[["boosted", "adaptive", "last_value"]].sub(rows["throughput_mbps"], axis=0)
    rmse, mae = np.sqrt((error**2).mean()), error.abs().mean()
    return f"RMSE {rmse['boosted'] / rmse['last_value']:.3f}, MAE {mae['adaptive'] / mae['last_value']:.3f}"


def main():
    logging.disable()
    for name, train, test in sets():
        print(name)
        for title, trials in (("one trial", 1), ("searched", None)):
            began, model = time.perf_counter(), sm.train(train, trials=trials)
            seconds = time.perf_counter() - began
            if trials:
                print(f"  library defaults: {errors(untuned(model, train), test)}")
            ahead = [each.held_out["adaptive"].mae / each.held_out["last_value"].mae for each in model.info.horizons]
            print(f"  {title}: {errors(model, test)}; horizons, held out: {np.round(ahead, 3)}; {seconds:.1f} s")
