"""A million samples through twenty `kill -9`s, a broker restart, and a second daemon that joins and leaves."""

import tempfile
from pathlib import Path

from benchmarks.workloads import SCRATCH, fleet, model_file
from harness.broker import Broker
from harness.faults import ORIGIN, fault_run


def main():
    model = model_file()
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder, Broker(folder) as broker:
        disturbed, calm = fault_run(broker, Path(folder), model, fleet(2000, 1_000_000), kills=20)
    once = disturbed.drop_duplicates(ORIGIN)
    maes = [(rows["boosted"] - rows["throughput_mbps"]).abs().mean() for rows in (once, calm)]
    print(f"{len(once):,} of {len(calm):,} samples scored, with {len(disturbed) - len(once):,} repeats")
    print(f"boosted MAE {maes[0]:.4f}, undisturbed {maes[1]:.4f}: {maes[0] / maes[1] - 1:+.3%}")
