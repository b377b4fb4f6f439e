"""50 million samples through Kafka, with churn, forecasts, events, retraining, scrapes, checkpoints and reloads."""

import json
import shutil
import signal
import tempfile
import time
from collections import Counter, deque
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from kafka import KafkaProducer

from benchmarks.workloads import SCRATCH, fleet, model_file
from harness.broker import Broker
from harness.product import BYTES_PER_MBIT, Running
from throughput_core.samples import with_column
from throughput_core.wire import json_lines

SAMPLES, UES, STEPS = 50_000_000, 5000, 10
_IN_FLIGHT = 1_500_000


def churning():
    """Every ten minutes of feed time, staggered, a UE is replaced by a new one in a new cell."""
    for samples, times, _ in fleet(UES, SAMPLES):
        era = pa.array(((times + np.round(times % 1, 3) * 600) // 600).astype(np.int64)).cast(pa.string())
        ues = pc.binary_join_element_wise(samples["ue_id"], era, "/")
        cells = pc.binary_join_element_wise(samples["cell_id"], pc.utf8_slice_codeunits(ues, 22), "/")
        yield with_column(with_column(samples, "ue_id", ues), "cell_id", cells)


def main():
    models = [model_file("ucc-5g/video"), model_file()]  # The first does not fit the feed, and so is retrained.
    with tempfile.TemporaryDirectory(dir=SCRATCH) as name, Broker(name) as broker:
        folder = Path(name)
        topic, model = broker.topic(1, **{"segment.bytes": "200000000"}), shutil.copy(models[0], folder / "model")
        feed = ["--kafka", broker.address, "--topic", topic, "--state", folder / "state", "--checkpoint-every", 10]
        feed += ["--retrain", "auto", "--events", folder / "events.jsonl", "--forecasts-topic", broker.topic()]
        feed += ["--forecast-every", "60s", "--below", 10]
        producer = KafkaProducer(bootstrap_servers=broker.address, compression_type="lz4")
        with Running(folder, *feed, "--model", model) as daemon, closing(producer):
            daemon.wait_until("ready")
            process, recent = psutil.Process(daemon.process.pid), deque(maxlen=40)
            sent, step, began, scraped_at = 0, 1, time.perf_counter(), 0
            for samples in churning():
                for at in range(0, len(samples), 2000):
                    producer.send(topic, json_lines(samples.slice(at, 2000)), b"one partition")
                sent += len(samples)
                recent.append(samples.select(["ue_id", "time", "throughput_mbps"]))
                if sent - scraped_at > _IN_FLIGHT / 3:
                    daemon.wait_until("samples_total", (scraped_at := sent) - _IN_FLIGHT)
                if sent >= step * SAMPLES / STEPS:
                    metrics, rate = (
                        daemon.wait_until("samples_total", sent),
                        SAMPLES / STEPS / (time.perf_counter() - began),
                    )
                    print(f"{sent:>11,}: {process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} files,", end=" ")
                    print(f"{rate:,.0f} a second, {metrics('ues'):,.0f} UEs, {metrics('cells'):,.0f} cells", flush=True)
                    if step >= STEPS - 3:  # Until then, retraining is left to finish.
                        shutil.copy(models[step % 2], model)
                        daemon.process.send_signal(signal.SIGHUP)
                    step, began = step + 1, time.perf_counter()
        events = Counter(json.loads(line)["event"] for line in (folder / "events.jsonl").read_text().splitlines())
        print(f"events: {dict(events)}")

    rows = pd.concat([batch.to_pandas() for batch in recent])
    error = rows.groupby("ue_id")["throughput_mbps"].diff().abs()
    second = np.floor(rows["time"].cummax())
    fresh = error[second > second.max() - 60].mean()
    gauge = metrics("mae_bytes_per_second", predictor="last_value", window="1m", scope="all") / BYTES_PER_MBIT
    print(f"the last value's MAE over 1m: gauge {gauge:.6f}, computed afresh {fresh:.6f}")
