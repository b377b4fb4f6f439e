"""The forest alone, on one thread."""

import numpy as np
from threadpoolctl import threadpool_limits

from batch_trainer.data.dataset import Dataset
from batch_trainer.fitting.boosting import Binned
from benchmarks.peers import predictors
from benchmarks.workloads import SCRATCH, recorded, side_by_side
from throughput_core.forest.model import Settings
from throughput_core.forest.trees import Forest

TREES, LEAVES = 200, 32


def main():
    data = Dataset.of(recorded("ucc-5g/train"))
    problem = data.from_history()
    binned = Binned(problem, problem.rows)
    trees = binned.fit(Settings(trees=TREES, max_splits=LEAVES - 1, min_leaf=20, feature_share=1), seed=0)
    forest = Forest.of_heads([trees], len(problem.x))
    SCRATCH.mkdir(parents=True, exist_ok=True)
    x, target = np.ascontiguousarray(problem.x[:, problem.rows].T), np.minimum(binned.target, 2)
    contenders = {"stream-monitor": (lambda rows: rows.T.copy(), forest.predict)}
    contenders |= predictors.on_one_thread(x, target, binned.weights, TREES, LEAVES, SCRATCH)

    print(f"{TREES} trees of {LEAVES} leaves; samples a second")
    for size in (1, 100, 10_000):
        # Many different batches, so that no branch predictor learns one by heart.
        batches = [
            x[np.random.default_rng(k).integers(len(x), size=size)] for k in range({1: 300, 100: 50, 10_000: 2}[size])
        ]

        def timer(prepare, predict, batches=batches):
            prepared = [prepare(batch) for batch in batches]
            return lambda: [predict(batch) for batch in prepared]

        with threadpool_limits(1):
            seconds = side_by_side({name: timer(*each) for name, each in contenders.items()}, rounds=5)
        rates = {name: size * len(batches) / each for name, each in seconds.items()}
        lead = rates["stream-monitor"] / max(rate for name, rate in rates.items() if name != "stream-monitor")
        print(f"batches of {size}: {lead:.1f}× |", ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items()))
