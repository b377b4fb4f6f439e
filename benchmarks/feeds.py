"""Kafka, with the broker on the same two cores."""

import gc
import json
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from kafka import KafkaConsumer, KafkaProducer

from benchmarks.files import peer_models
from benchmarks.peers import quix_app
from benchmarks.workloads import DATA, SCRATCH, fleet, fleet_file, model_file, peak_mb, product, recorded, timed
from harness.broker import Broker
from harness.product import COMMAND, Running, wait_for
from replay.publisher import publish
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.producer import Producer
from throughput_core.wire import json_rows

SINGLES, BUNDLED = 1_500_000, 3_000_000


def filled(broker, samples, per_message):
    topic = broker.topic()
    with closing(Producer(Connection(broker.address), topic, threading.Event())) as producer:
        publish(fleet(5000, samples), producer, keep_times=True, per_message=per_message)
    return topic


def steady_rate(folder, samples, *arguments):
    """Over the middle of the run, as read from /metrics, so that start-up is left out."""
    marks = []
    with Running(folder, *arguments, "--model", model_file(), "--river", "off") as daemon:
        while not marks or marks[-1][1] < 0.8 * samples:
            time.sleep(0.4)
            if (done := daemon.metrics()("samples_total") or 0) > 0.05 * samples:
                marks.append((time.perf_counter(), done))
    (began, first), (ended, last) = marks[0], [mark for mark in marks if mark[1] < samples][-1]
    return (last - first) / (ended - began)


def bare_poll_rate(broker, topic):
    """Tuned like the daemon: large polls, no client metrics, and rare garbage collection."""
    gc.set_threshold(200_000)
    settings = {"auto_offset_reset": "earliest", "max_poll_records": 16_000, "metrics_enabled": False}
    with closing(KafkaConsumer(topic, bootstrap_servers=broker.address, **settings)) as consumer:
        count, began = 0, None
        while count < SINGLES / 2:
            count += sum(map(len, consumer.poll(500).values())) * bool(began)
            began = began or time.perf_counter()
        return count / (time.perf_counter() - began)


def quix_rate(broker, topic):
    done = timed(sys.executable, "-m", quix_app.__name__, broker.address, topic, peer_models()["TL2cgen"], 200_000)
    return float(done.output.split()[-1])


def consuming(broker, folder):
    def daemon_rate(topic, samples, *more):
        feed = "--kafka", broker.address, "--topic", topic, "--group", uuid.uuid4().hex
        return steady_rate(folder, samples, *feed, *more)

    singles = filled(broker, SINGLES, 1)
    rounds = [
        (bare_poll_rate(broker, singles), daemon_rate(singles, SINGLES), quix_rate(broker, singles)) for _ in range(2)
    ]
    bare, own, quix = np.max(rounds, axis=0)
    print(f"one sample a message: {own:,.0f} a second, {own / bare:.0%} of a bare poll loop ({bare:,.0f}),", end=" ")
    print(f"{own / quix:.1f}× Quix Streams ({quix:,.0f})")

    bundles = filled(broker, BUNDLED, 100)
    own, sends = max(daemon_rate(bundles, BUNDLED) for _ in range(2)), bare_send_rate(broker)
    print(f"100 samples a message: {own:,.0f} a second. A bare send loop: {sends:,.0f}")
    for flag in ("--scores-topic", "--forecasts-topic"):
        bundled = daemon_rate(bundles, BUNDLED, flag, broker.topic(), "--per-message", 100)
        single = daemon_rate(bundles, BUNDLED // 6, flag, broker.topic())
        print(f"  {flag}: bundled {bundled:,.0f}, {own / bundled:.1f}× the time;", end=" ")
        print(f"one a message {single:,.0f}, {single / sends:.0%} of the bare loop")
    for title, topic, samples in (("one sample", singles, SINGLES), ("100 samples", bundles, BUNDLED)):
        print(f"two daemons, {title} a message: {pair_figures(broker, folder, topic, samples)}")


def pair_figures(broker, folder, topic, samples):
    """With defaults, from when both have partitions until most of the topic is read."""
    options = "--kafka", broker.address, "--topic", topic, "--group", uuid.uuid4().hex, "--model", model_file()
    options += "--cells-topic", broker.topic(), "--rewind", 0
    with Running(folder, *options) as first, Running(folder, *options) as second:
        pair, marks = (first, second), []
        wait_for(
            lambda: all(each.metrics()("assigned_partitions") == 2 and each.metrics()("samples_total") for each in pair)
        )
        while len(marks) < 2 or marks[-1][1] < 0.8 * samples:
            time.sleep(0.5)
            pages = [each.metrics() for each in pair]
            marks.append((time.perf_counter(), sum(page("samples_total") for page in pages)))
        memory = max(peak_mb(each.process) for each in pair)
    seconds, count = np.subtract(marks[-1], marks[0])
    return f"{count / seconds:,.0f} a second together over {seconds:.0f} s, at most {memory:.0f} MB each"


def nesting(broker, folder, samples=1_000_000):
    """The same keys, flat and as Telegraf nests them."""
    names = recorded("ucc-5g/test").schema.names
    paths = {name: f"{'tags' if name.endswith('_id') else 'fields'}.{name}" for name in names if name != "time"}
    flat, nested = broker.topic(), broker.topic()
    with closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=5, batch_size=256 << 10)) as producer:
        for played in fleet(5000, samples):
            lines = json_rows(played.samples).to_pylist()
            for start in range(0, len(lines), 10):
                rows = list(map(json.loads, lines[start : start + 10]))
                producer.send(flat, b"\n".join(map(msgspec.json.encode, rows)), partition=0)
                producer.send(nested, b"\n".join(msgspec.json.encode(as_telegraf(row)) for row in rows), partition=0)
    columns = [word for name, path in paths.items() for word in ("--column", f"{name}={path}")]

    def rate(topic, *more):
        return steady_rate(
            folder, samples, "--kafka", broker.address, "--topic", topic, "--group", uuid.uuid4().hex, *more
        )

    plain, own = np.max([(rate(flat), rate(nested, *columns)) for _ in range(2)], axis=0)
    print(f"nested JSON, ten samples a message: {own:,.0f} a second, {own / plain:.0%} of flat ({plain:,.0f})")


def as_telegraf(row):
    tags = {name: row.pop(name) for name in list(row) if name.endswith("_id")}
    return {"time": row.pop("time"), "tags": tags, "fields": row}


def bare_send_rate(broker, samples=400_000):
    messages = [
        message
        for batch, _, _ in fleet(5000, samples)
        for message in zip(*(c.cast(pa.binary()).to_pylist() for c in (json_rows(batch), batch["ue_id"])), strict=True)
    ]
    settings, topic = {"linger_ms": 5, "batch_size": 256 << 10, "metrics_enabled": False}, broker.topic()
    with closing(KafkaProducer(bootstrap_servers=broker.address, **settings)) as producer:
        began = time.perf_counter()
        for value, key in messages:
            producer.send(topic, value, key)
        producer.flush()
        return samples / (time.perf_counter() - began)


def publishing(broker, samples=1_000_000):
    done = product("replay", fleet_file(5000, samples), "--kafka", broker.address, "--topic", broker.topic())
    own, bare = samples / done.seconds, bare_send_rate(broker)
    print(f"replay: {own:,.0f} a second, {own / bare:.0%} of a bare send loop ({bare:,.0f})")


def latency(broker, folder, seconds=20):
    """From a message's Kafka timestamp to its score's arrival in the scores file."""
    topic, scores, seen, lags = broker.topic(), folder / "scores.jsonl", [], []
    feed = ["--kafka", broker.address, "--topic", topic]
    with Running(folder, *feed, "--model", model_file(), "--scores", scores, "--state", folder / "state") as daemon:
        daemon.wait_until("ready")
        replay = subprocess.Popen(
            [*COMMAND, "replay", DATA / "ucc-5g/test", *feed, "--fleet", "5300", "--speed", "1", "--loop"]
        )
        daemon.wait_until("samples_total")
        began = time.time()
        while (now := time.time()) < began + seconds:
            seen.append((now, scores.stat().st_size))
            if now - began > 2 * len(lags):
                lags.append(int(daemon.metrics()("lag_messages")))
            time.sleep(0.002)
        skipped = daemon.metrics()("river_skipped_samples_total")
        replay.terminate()
        replay.wait()
        daemon.stop()
    sent = {(record.partition, record.offset): record.timestamp / 1000 for record in broker.read(topic)}
    rows = scores.read_bytes().splitlines(keepends=True)
    times, sizes = np.array(seen).T
    arrival = np.searchsorted(sizes, np.cumsum(list(map(len, rows))))
    published = np.array([sent[row["partition"], row["offset"]] for row in map(json.loads, rows)])
    counted = (arrival < len(times)) & (published > began + 2)
    delay_ms = 1000 * (times[arrival[counted]] - published[counted])
    print(f"{counted.sum() / (seconds - 2):,.0f} samples a second with River on ({skipped:.0f} skipped):", end=" ")
    print(f"median {np.median(delay_ms):.0f} ms, 99th percentile {np.quantile(delay_ms, 0.99):.0f} ms, lag {lags}")


def forecast_latency(broker, folder, seconds=20):
    """From a sample's Kafka timestamp until a consumer has its forecasts."""
    topic, forecasts, received = broker.topic(), broker.topic(), []
    feed = ["--kafka", broker.address, "--topic", topic]
    options = "--model", model_file(), "--forecasts-topic", forecasts, "--below", 10, "--state", folder / "forecasting"
    settings = {"auto_offset_reset": "earliest", "metrics_enabled": False}
    gc.disable()  # Or this consumer's own pauses would count.
    with (
        Running(folder, *feed, *options) as daemon,
        closing(KafkaConsumer(forecasts, bootstrap_servers=broker.address, **settings)) as consumer,
    ):
        daemon.wait_until("ready")
        replay = subprocess.Popen(
            [*COMMAND, "replay", DATA / "ucc-5g/test", *feed, "--fleet", "5300", "--speed", "1", "--loop"]
        )
        daemon.wait_until("samples_total")
        began = time.time() + 3
        while time.time() < began + seconds:
            polled = consumer.poll(50, max_records=10_000)
            received += [(record.value, time.time()) for records in polled.values() for record in records]
        replay.terminate()
        replay.wait()
        daemon.stop()
    gc.enable()
    sent = {(record.partition, record.offset): record.timestamp / 1000 for record in broker.read(topic)}
    origins = [json.loads(value) for value, _ in received]
    published = np.array([sent[each["partition"], each["offset"]] for each in origins])
    delay_ms = 1000 * (np.array([at for _, at in received]) - published)[published > began]
    print(f"forecasts of {len(delay_ms) / seconds:,.0f} samples a second reach a consumer in:", end=" ")
    print(f"median {np.median(delay_ms):.0f} ms, 99th percentile {np.quantile(delay_ms, 0.99):.0f} ms")


def retraining_lag(broker, folder, seconds=90):
    """The lag while a candidate trains. A backlog of downloads first makes a model of video drift."""
    topic, lags = broker.topic(), []
    feed = ["--kafka", broker.address, "--topic", topic]
    with closing(Producer(Connection(broker.address), topic, threading.Event())) as producer:
        publish(fleet(100, 70_000), producer, keep_times=True, per_message=100)
    options = "--model", model_file("ucc-5g/video"), "--retrain", "auto", "--state", folder / "retraining"
    with Running(folder, *feed, *options) as daemon:
        daemon.wait_until("retraining_stage", stage="training")
        command = [*COMMAND, "replay", DATA / "ucc-5g/test", *feed, "--fleet", "5300", "--speed", "1", "--loop"]
        replay, began, first = subprocess.Popen(command), time.time(), daemon.metrics()("samples_total")
        while (metrics := daemon.metrics())("retraining_stage", stage="training") and time.time() < began + seconds:
            lags.append(int(metrics("lag_messages")))
            time.sleep(1)
        replay.terminate()
        replay.wait()
    rate = (metrics("samples_total") - first) / (time.time() - began)
    print(
        f"while it trained for {len(lags)} s at {rate:,.0f} samples a second, the lag was at most {max(lags):,}: {lags}"
    )


def main():
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder, Broker(folder) as broker:
        latency(broker, Path(folder))
        forecast_latency(broker, Path(folder))
        retraining_lag(broker, Path(folder))
        consuming(broker, Path(folder))
        nesting(broker, Path(folder))
        publishing(broker)
