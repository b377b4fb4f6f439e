"""Simulated fleets with faults in them, and the figures that their scores should give."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from harness.fleets import START
from harness.product import BYTES_PER_MBIT
from tests.support import process, scrape, service

WINDOWS = {"1m": 60, "5m": 300, "1h": 3600}


def faulty_fleet(ues, seconds, step_s=1, seed=0):
    """In time order. One cell collapses for five minutes, and later the whole network changes for seven."""
    random = np.random.default_rng(seed)
    second, ue = (each.ravel() for each in np.meshgrid(np.arange(0, seconds, step_s), np.arange(ues), indexing="ij"))
    rates = random.gamma(9, 10, len(ue)).round(2)
    rates[(ue % 4 == 0) & (second >= 200) & (second < 500)] /= 20
    rates[(second >= 600) & (second < 1020)] *= 30
    names = {"ue_id": [f"ue-{k}" for k in ue], "cell_id": [f"cell-{k % 4}" for k in ue]}
    return pd.DataFrame(names | {"time": (START + second).astype(float), "throughput_mbps": rates})


def as_batch(table):
    return pa.RecordBatch.from_pydict(
        {name: table[name].tolist() for name in ("ue_id", "time", "throughput_mbps", "cell_id")}
    )


def alarms(metrics):
    return [metrics(name) for name in ("drift_alarms_total", "drift", "cell_collapses_total", "collapsed_cells")]


def alarms_in_order(model, table):
    process(daemon := service(model), as_batch(table.sort_values("time", kind="stable")))
    return alarms(scrape(daemon))


def assert_windows_match(metrics, scores, windows=WINDOWS, tolerance=1e-4):
    scored = scores.dropna(subset="last_value")
    for window, seconds in windows.items():
        rows = scored[scored["time"] > scores["time"].max() - seconds]
        assert metrics("window_samples", window=window, scope="all") == len(rows) > 0
        measured = rows["throughput_mbps"]
        for name in ("last_value", "boosted", "adaptive"):
            error, labels = rows[name] - measured, {"predictor": name, "window": window, "scope": "all"}
            expected = error.abs().mean() * BYTES_PER_MBIT, 1 - (error**2).mean() / measured.var(ddof=0)
            gauges = metrics("mae_bytes_per_second", **labels), metrics("r2", **labels)
            assert gauges == pytest.approx(expected, rel=tolerance, abs=tolerance), labels
