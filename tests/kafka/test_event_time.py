"""Backlogs, late gateways and restarts, against the real broker."""

import json
import signal
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from kafka import KafkaProducer

from harness.product import Running, cli, read_scores, wait_for
from tests.event_time import START, alarms, alarms_in_order, assert_windows_match, faulty_fleet
from tests.kafka.test_messages import drain


def send(broker, topic, table):
    with closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=50, batch_size=1 << 17)) as producer:
        for row in table.to_dict("records"):
            producer.send(topic, json.dumps(row).encode(), row["ue_id"].encode())
        producer.flush()


@pytest.fixture
def start(broker, model_file, tmp_path):
    def start(topic, *more):
        feed = ["--kafka", broker.address, "--topic", topic, "--group", topic, "--model", model_file, "--river", "off"]
        small_fetches = ["--kafka-option", "max.partition.fetch.bytes=140000"]  # Several for each partition.
        return Running(tmp_path, *feed, *small_fetches, "--scores", tmp_path / "scores.csv", *more)

    return start


def settled(daemon, samples):
    daemon.wait_until("samples_total", samples)
    wait_for(lambda: daemon.metrics()("catching_up") == 0)
    return daemon.metrics()


def committed(broker, group):
    with closing(broker.admin()) as admin:
        return sum(each.offset for each in admin.list_group_offsets(group)[group].values())


def test_after_a_backlog_over_24_partitions_every_window_and_alarm_is_exact(broker, start, model, tmp_path):
    topic, table = broker.topic(24), faulty_fleet(60, 1500)
    send(broker, topic, table)
    with start(topic) as daemon:
        metrics = settled(daemon, len(table))
    assert_windows_match(metrics, read_scores(tmp_path / "scores.csv"))
    assert alarms(metrics) == alarms_in_order(model, table) and metrics("drift_alarms_total") == 1
    assert metrics("too_late_samples_total") == 0
    assert metrics("watermark_age_seconds") == pytest.approx(time.time() - (START + 1494), abs=30)


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_after_twenty_minutes_away_too(broker, start, model, tmp_path, how):
    topic, table, state = broker.topic(8), faulty_fleet(24, 1500), ["--state", tmp_path / "state"]
    send(broker, topic, table[: 24 * 100])
    with start(topic, *state) as daemon:
        settled(daemon, 24 * 100)
        daemon.stop()
    with start(topic, *state) as daemon:
        send(broker, topic, table[24 * 100 : 24 * 300])
        settled(daemon, 24 * 200)
        wait_for(lambda: committed(broker, topic) == 24 * 300)  # They are in no checkpoint.
        daemon.process.send_signal(how)
        if how != signal.SIGSTOP:
            daemon.process.wait(30)
        send(broker, topic, table[24 * 300 :])
        if how == signal.SIGSTOP:
            daemon.process.send_signal(signal.SIGCONT)
            metrics = settled(daemon, 24 * 1400)
    if how != signal.SIGSTOP:
        with start(topic, *state) as daemon:
            metrics = settled(daemon, 24 * 1200)
    scores = read_scores(tmp_path / "scores.csv")
    assert len(scores) == len(table)
    # What is re-read after a crash comes in another order, of which `adaptive` learns a little otherwise.
    assert_windows_match(metrics, scores, tolerance=2e-3 if how == signal.SIGKILL else 1e-4)
    assert alarms(metrics) == alarms_in_order(model, table)


@pytest.mark.parametrize("onset", [360, 0], ids=["from the start", "after six silent minutes"])
def test_a_third_of_the_ues_six_minutes_behind(broker, start, model, tmp_path, onset):
    topic, table = broker.topic(6), faulty_fleet(36, 2200)
    arrivals = table["time"] + 360 * (np.arange(len(table)) % 3 == 0)
    table = table.loc[arrivals[arrivals.between(START + onset, START + 2199)].sort_values(kind="stable").index]
    with start(topic) as daemon:
        daemon.wait_until("ready")
        send(broker, topic, table)
        metrics = settled(daemon, len(table))
    assert_windows_match(metrics, read_scores(tmp_path / "scores.csv"))
    assert alarms(metrics) == alarms_in_order(model, table) and metrics("drift_alarms_total") == 1
    # Until the watermark has learned to wait: a little at a start, and about the delay itself when the gateway slows.
    assert metrics("too_late_samples_total") <= 12 * (90 if onset else 450)


def test_30_000_ues_that_report_each_minute_keep_their_history(broker, start, tmp_path):
    topic, table = broker.topic(12), faulty_fleet(30_000, 240, step_s=60)
    send(broker, topic, table)
    with start(topic) as daemon:
        metrics = settled(daemon, len(table))
    scores = read_scores(tmp_path / "scores.csv")
    assert (scores["last_value"].isna().sum(), metrics("ues")) == (30_000, 30_000)
    assert_windows_match(metrics, scores, {"5m": 300, "1h": 3600, "6h": 21_600})


def test_resampling_a_topic_across_restarts_equals_resampling_the_log(broker, tmp_path):
    topic, table, out = broker.topic(4), faulty_fleet(6, 400), ["--resample", "1m", "--scores"]
    table.to_csv(tmp_path / "log.csv", index=False)
    cli("run", tmp_path / "log.csv", *out, tmp_path / "log-scores.csv", "--river", "off", "--listen", "off")
    for part, state in zip((table[:500], table[500:1300], table[1300:1800], table[1800:]), "aab-", strict=True):
        send(broker, topic, part)
        brief = ["--kafka-option", "session.timeout.ms=6000"]
        drain(
            broker,
            topic,
            *out,
            tmp_path / "scores.csv",
            *(["--state", tmp_path / state, *brief] if state != "-" else []),
        )
    columns = ["ue_id", "time", "throughput_mbps", "last_value"]
    live, recorded = (
        read_scores(tmp_path / name)[columns].sort_values(columns[:2], ignore_index=True)
        for name in ("scores.csv", "log-scores.csv")
    )
    pd.testing.assert_frame_equal(live, recorded[recorded["time"] < START + 360].reset_index(drop=True))


def test_a_period_longer_than_the_rewind_is_averaged_whole_after_a_restart(broker, tmp_path):
    topic, table = broker.topic(2), faulty_fleet(6, 130)
    for part in (table[:300], table[300:600], table[600:]):
        send(broker, topic, part)
        drain(broker, topic, "--resample", "2m", "--rewind", 10, "--scores", tmp_path / "scores.csv")
    means = read_scores(tmp_path / "scores.csv").set_index("ue_id")["throughput_mbps"].to_dict()
    assert means == pytest.approx(table[:720].groupby("ue_id")["throughput_mbps"].mean().to_dict())
