"""What memory and the cost of a sample depend on."""

import time

import numpy as np
import pyarrow.compute as pc

from benchmarks.workloads import SCRATCH, fleet, fleet_file, model_file, product
from harness.product import Running
from replay.logs import Logs
from stream_monitor.daemon import BATCH_ROWS
from stream_monitor.service import Service
from stream_monitor.settings import RunSettings
from stream_monitor.sources.files import FileSource
from stream_monitor.status import Status
from throughput_core.forest.model import Model
from throughput_core.samples import with_column
from throughput_core.wire import csv_lines


def cost_ns(ues, work):
    """Of a sample, once every UE has been seen twice."""
    spent, count, seen = 0.0, 0, 0
    for samples, times, _ in fleet(ues, 2 * ues + 3_000_000):
        began = time.perf_counter()
        for at in range(0, len(times), BATCH_ROWS):
            work(samples.slice(at, BATCH_ROWS), times[at : at + BATCH_ROWS])
        if (seen := seen + len(times)) > 2 * ues + 100_000:
            spent, count = spent + time.perf_counter() - began, count + len(times)
    return 1e9 * spent / count


def pipeline(model, window="1h"):
    settings = RunSettings(river="off", windows=(window,))
    return Service(FileSource(Logs([]), Status()), model, settings).pipeline


def checkpoint_bytes(model, ues=100_000):
    fed, sizes = pipeline(model), []
    for samples, times, _ in fleet(ues, 2 * ues):
        fed.process(samples, times)
        sizes.append((fed.series_held, sum(array.nbytes for array in fed.snapshot().values())))
    more_ues, more_bytes = np.subtract(sizes[-1], sizes[0])
    return more_bytes / more_ues


def scrapes(model):
    path = SCRATCH / "cells.csv"
    with path.open("wb") as file:
        for number, (samples, *_) in enumerate(fleet(50_000, 3_000_000)):
            cells = pc.replace_substring_regex(samples["ue_id"], "/lap.*", "")
            file.write(csv_lines(with_column(samples, "cell_id", cells), header=number == 0))
    with Running(SCRATCH, path, "--model", model, "--loop") as daemon:
        metrics, delays = daemon.wait_until("samples_total", 2_000_000), []
        for _ in range(100):
            began = time.perf_counter()
            daemon.get("/metrics")
            delays.append(1000 * (time.perf_counter() - began))
            time.sleep(0.1)
    print(f"{metrics('cells'):,.0f} cells at full rate: {len(metrics.samples)} series,", end=" ")
    print(f"scraped in {np.median(delays):.0f} ms, at worst {max(delays):.0f} ms")


def main():
    path = model_file()
    model = Model.load(path)
    for ues, river in ((100_000, "auto"), (1_000_000, "auto"), (1_000_000, "off")):
        done = product("run", fleet_file(ues, 5 * ues), "--model", path, "--listen", "127.0.0.1:0", "--river", river)
        print(f"{ues:,} UEs with River {river}: peak {done.peak_mb:,.0f} MB")
    for ues, window in ((1000, "1m"), (1000, "1d"), (1_000_000, "1m")):
        print(f"{ues:,} UEs, {window}: {cost_ns(ues, pipeline(model, window).process):.0f} ns")
    print(f"a checkpoint takes {checkpoint_bytes(model):.0f} bytes for each UE")
    scrapes(path)
