import re
import subprocess

import numpy as np
import pytest
from sklearn import metrics as stock

from harness.fleets import as_samples, with_fault
from harness.product import BYTES_PER_MBIT, Running, read_scores, wait_for
from stream_monitor.retraining.contest import Contest
from stream_monitor.settings import RetrainSettings
from stream_monitor.status import KafkaStatus, Status
from tests.support import ROOT, process, program, scrape, service, steady_fleet
from throughput_core.samples import numbers, with_column
from throughput_core.wire import csv_lines


def test_gauges_and_counters_equal_figures_from_the_scores_file_also_after_a_spike(model_file, feed, tmp_path):
    rates = numbers(feed, "throughput_mbps").copy()
    rates[100], rates[-40:-30] = 9e8, 0
    path, windows = tmp_path / "scores.csv", {"1m": 60, "5m": 300, "1h": 3600, "1d": 86_400}
    options = ["--model", model_file, "--scores", path, "--ceiling", 1e9, *(f"--window={name}" for name in windows)]
    with Running(tmp_path, "-", *options, stdin=subprocess.PIPE) as daemon:
        daemon.process.stdin.write(
            csv_lines(with_column(feed, "throughput_mbps", rates), header=True) + b"a,1,-5" + b"," * 8 + b"\n"
        )
        daemon.process.stdin.flush()
        metrics = daemon.wait_until("samples_total", len(feed))
        assert (daemon.get("/readyz"), daemon.get("/healthz")) == ((200, "ok\n"),) * 2
        daemon.stop()
    assert metrics("rejected_samples_total", reason="negative") == 1
    everything = read_scores(path)
    assert not any(ue in metrics.text for ue in everything["ue_id"].unique())

    for window, seconds in windows.items():
        recent = everything[everything["time"] > everything["time"].max() - seconds]
        assert metrics("zero_throughput_ratio", window=window) == pytest.approx((recent["throughput_mbps"] == 0).mean())
        for scope, names in (("all", ["last_value", "boosted", "adaptive"]), ("river", ["boosted", "river"])):
            rows = recent.dropna(subset=names)
            y = rows["throughput_mbps"]
            assert metrics("window_samples", window=window, scope=scope) == len(rows)
            for name in names:
                mae, rmse = stock.mean_absolute_error(y, rows[name]), stock.root_mean_squared_error(y, rows[name])
                expected = {
                    "mae_bytes_per_second": mae * BYTES_PER_MBIT,
                    "rmse_bytes_per_second": rmse * BYTES_PER_MBIT,
                    "nrmse": rmse / np.ptp(y),
                    "r2": stock.r2_score(y, rows[name]),
                    "percentage_error_ratio": mae / y.mean(),
                    "skill": 1 - mae / stock.mean_absolute_error(y, rows["last_value"]),
                    "bias_bytes_per_second": (rows[name] - y).mean() * BYTES_PER_MBIT,
                }
                exported = {key: metrics(key, predictor=name, window=window, scope=scope) for key in expected}
                assert exported == pytest.approx(expected, rel=1e-4, abs=1e-6)
                if window == "1h":
                    total = metrics("absolute_error_bytes_per_second_total", predictor=name, scope=scope)
                    assert total / metrics("scored_samples_total", scope=scope) == pytest.approx(mae * BYTES_PER_MBIT)


def test_an_undefined_figure_is_absent_and_a_silent_feed_leaves_no_gauges(tmp_path):
    with Running(tmp_path, "-", "--stale-after", 3, "--river", "off", stdin=subprocess.PIPE) as daemon:
        daemon.process.stdin.write(b"time,throughput_mbps\n1,0\n2,0\n3,0\n")
        daemon.process.stdin.flush()
        metrics = daemon.wait_until("zero_throughput_ratio", window="1m")
        assert metrics("mae_bytes_per_second", window="1m") == 0
        assert [metrics(name) for name in ("r2", "nrmse", "skill", "percentage_error_ratio")] == [None] * 4
        wait_for(lambda: daemon.metrics()("mae_bytes_per_second") is None)
        assert daemon.metrics()("samples_total") == 3


def test_promtool_is_content_and_the_reference_lists_exactly_what_is_exported(model, feed, tmp_path):
    retraining = {"state": tmp_path, "retrain": RetrainSettings(mode="auto")}
    daemon = service(model, Status(kafka=KafkaStatus()), river="auto", windows=["1h"], **retraining)
    daemon.retrainer.contest = Contest([model, model])
    daemon.retrainer.contest.add(feed, numbers(feed, "time"))
    daemon.view.tally.impossible_readings["cqi"] += 1
    process(daemon, with_column(feed, "active", np.arange(len(feed)) % 2 == 0))
    faulty = service()
    process(faulty, as_samples(with_fault(with_fault(steady_fleet(), ["cell-1"], 500, 0.1), None, 900, 0.4)))
    metrics = scrape(daemon)
    metrics.samples += (others := scrape(faulty)).samples
    lint = subprocess.run([program("promtool"), "check", "metrics"], input=metrics.text, capture_output=True, text=True)
    assert (lint.returncode, lint.stderr) == (0, "")

    meanings = dict(re.findall(r"# HELP (\S+) (.*)", metrics.text + others.text))
    exported = {
        (each.name.removeprefix("stream_monitor_"), ", ".join(sorted(each.labels)), meanings[each.name])
        for each in metrics.samples
        if "_process_" not in each.name
    }
    listed = re.findall(r"^\| `(\w+)` \| ([\w, ]*?) ?\| (.*) \|$", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
    assert set(listed) == exported
