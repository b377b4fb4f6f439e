"""How often `diff` errs, and how often it finds a throttled cell, on random halves of the ucc-5g drives."""

import numpy as np
import pandas as pd

import stream_monitor as sm
from benchmarks.workloads import DATA

BUSY_CELL, ROUNDS = "10805003", 30


def main():
    drives, random = sm.read([DATA / "ucc-5g/train", DATA / "ucc-5g/test"]), np.random.default_rng(7)
    drives = drives.filter(regex="_id|time|mbps|active|_deg")  # Verdicts need no readings.
    for each_side in (8, 4, 2, 1):
        verdicts, found = [], []
        for _ in range(ROUNDS):
            runs = random.permutation(drives["ue_id"].unique().tolist())[: 2 * each_side]
            before, after = (drives[drives["ue_id"].isin(half)] for half in np.split(runs, 2))
            result = sm.diff(before, after)
            verdicts += [*result["cells"]["verdict"], *result["places"]["verdict"]]
            slower = after["throughput_mbps"] * np.where(after["cell_id"] == BUSY_CELL, 0.4, 1)
            found.append(sm.diff(before, after.assign(throughput_mbps=slower))["cells"]["verdict"].get(BUSY_CELL))
        counts = pd.Series(verdicts).value_counts().drop("too_few")
        print(
            f"{each_side} drives a side: {counts.drop('same').sum()} findings in {counts.sum()} verdicts; "
            f"the busiest cell at 40% is found in {found.count('worse')} of {ROUNDS}"
        )
