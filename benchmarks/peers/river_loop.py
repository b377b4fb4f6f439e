"""A plain River loop with rolling metrics, as River's own guides write one."""

import csv
import itertools
import time
from collections import defaultdict, deque

from river import forest, metrics, utils

READINGS = ("rsrp_dbm", "rsrq_db", "sinr_db", "cqi", "rssi_dbm", "speed_mps")


def rate(path, samples=10_000, skipped=200_000):
    """Samples a second, once the `skipped` ones have given every UE its lags. It only slows as its trees grow."""
    model, history = forest.ARFRegressor(seed=0), defaultdict(lambda: deque(maxlen=5))
    rolling = [utils.Rolling(metric, window_size=1000) for metric in (metrics.MAE, metrics.R2)]
    with path.open() as file:
        for row in itertools.islice(rows := csv.DictReader(file), skipped):
            history[row["ue_id"]].appendleft(float(row["throughput_mbps"]))
        began = time.perf_counter()
        for row in itertools.islice(rows, samples):
            y, earlier = float(row["throughput_mbps"]), history[row["ue_id"]]
            x = {name: float(row[name]) for name in READINGS if row.get(name)} | {
                f"lag_{k}": v for k, v in enumerate(earlier)
            }
            predicted = model.predict_one(x)
            for metric in rolling:
                metric.update(y, predicted)
            model.learn_one(x, y)
            earlier.appendleft(y)
    return samples / (time.perf_counter() - began)
