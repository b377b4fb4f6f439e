"""The Compose file's own commands, run natively: Kafka, two monitors, the replayer and Prometheus."""

import json
import math
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack
from urllib.parse import urlencode

import pandas as pd
import pytest
import yaml

from harness.fleets import START, with_fault
from harness.ports import free_port
from harness.product import BYTES_PER_MBIT, COMMAND, Running, cli, fetch, read_scores, wait_for
from replay.simulator import simulate
from tests.support import ROOT, program, steady_fleet
from throughput_core.accuracy import Figures
from throughput_core.wire import csv_lines

DEPLOY = ROOT / "deploy"
NEED_RETRAINING = {"Retraining", "Retraining stage", "The model in use and its challenger"}
NEED_CROWDS = {
    "The network against its normal",
    "The chosen cell against its normal",
    "Which cells are at fault, and why",
    "Cells that fall furthest short",
}


class Prometheus:
    def __init__(self, folder, ports):
        shutil.copytree(DEPLOY / "prometheus", folder)
        (folder / "targets.yml").write_text(yaml.dump([{"targets": [f"127.0.0.1:{port}" for port in ports]}]))
        config = folder / "prometheus.yml"
        config.write_text(config.read_text().replace("15s", "1s"))
        alerts = folder / "alerts.yml"
        alerts.write_text(re.sub(r"for: (30s|1m)", "for: 2s", alerts.read_text()))
        self.address = f"127.0.0.1:{free_port()}"
        options = (
            f"--config.file={config}",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={self.address}",
        )
        self.process = subprocess.Popen([program("prometheus"), *options, "--log.level=error"])

    def firing(self):
        status, body = fetch(f"http://{self.address}/api/v1/alerts")
        alerts = json.loads(body)["data"]["alerts"] if status == 200 else []
        return {each["labels"]["alertname"]: each for each in alerts if each["state"] == "firing"}

    def query(self, expression):
        status, body = fetch(f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}")
        assert status in (0, 200, 503), f"{expression}: {body}"
        results = json.loads(body)["data"]["result"] if status == 200 else []
        return {each["metric"].get("predictor", str(each["metric"])): float(each["value"][1]) for each in results}


def dashboard_queries():
    board = json.loads((DEPLOY / "grafana/dashboards/stream-monitor.json").read_text("utf-8"))
    queries = [(p["title"], target["expr"]) for p in board["panels"] for target in p.get("targets", ())]
    queries += [(each["name"], each["expr"]) for each in board["annotations"]["list"]]
    queries += [(v["name"], v["query"].split("(")[1].rpartition(",")[0]) for v in board["templating"]["list"][1:]]
    for title, query in queries:
        yield (
            title,
            re.sub(r"\$(job|instance|cell)", ".+", query).replace("$window", "5m").replace("$__rate_interval", "1m"),
        )


def test_the_stack_shows_the_fleets_figures_and_alerts_on_a_real_change(broker, tmp_path):
    services, topic = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"], broker.topic()

    def command(service):
        native = {"kafka:9092": broker.address, "ue-samples": topic, "/state": str(tmp_path / service)}
        return [
            native.get(word, word.replace("/data", str(tmp_path))) for word in shlex.split(services[service]["command"])
        ]

    demo = cli(*command("trainer")).stdout
    assert "drift alarm came on once" in demo and "Models promoted: 1" in demo
    with ExitStack() as stack:
        monitors = [
            stack.enter_context(
                Running(tmp_path, *command(name)[1:], "--scores", tmp_path / f"{name}.csv", "--stale-after", 600)
            )
            for name in ("monitor-1", "monitor-2")
        ]
        prometheus = Prometheus(tmp_path / "prometheus", [monitor.port for monitor in monitors])
        stack.callback(prometheus.process.kill)
        wait_for(lambda: list(prometheus.query("stream_monitor_assigned_partitions").values()) == [2, 2])

        # One lap of the simulated feed, which collapses half-way, at a hundred times real speed.
        replay = [word for word in command("replayer") if word != "--loop"]
        subprocess.run([*COMMAND, *replay, "--speed", "100"], check=True)
        wait_for(lambda: sum(prometheus.query("stream_monitor_samples_total").values()) == 4800)
        monitors[0].process.send_signal(signal.SIGHUP)
        wait_for(lambda: prometheus.query('ALERTS{alertname="StreamMonitorDrift", alertstate="firing"}'))

        wait_for(lambda: prometheus.query("changes(stream_monitor_model_loaded_timestamp_seconds[1m]) > 0"))
        panels = {}
        for title, query in dashboard_queries():
            panels[title] = prometheus.query(query)
            assert (panels[title] or title in NEED_CROWDS | NEED_RETRAINING) and all(
                map(math.isfinite, panels[title].values())
            ), title
        recorded = {
            name: prometheus.query(f'job_scope_predictor:stream_monitor_{name}:rate5m{{scope="all"}}')
            for name in ("mae_bytes_per_second", "r2")
        }

    parts = [read_scores(tmp_path / f"{name}.csv") for name in ("monitor-1", "monitor-2")]
    assert all(map(len, parts))
    scores = pd.concat(parts).dropna(subset="last_value")
    for name in ("last_value", "boosted", "adaptive"):
        figures = Figures.of(scores["throughput_mbps"].to_numpy(), scores[name].to_numpy())
        maes = [recorded["mae_bytes_per_second"][name] / BYTES_PER_MBIT, panels["MAE"][name]]
        assert maes == pytest.approx([figures.mae] * 2, rel=0.01)
        assert [recorded["r2"][name], panels["R²"][name]] == pytest.approx([figures.r2] * 2, rel=0.01)


def test_each_cell_alert_fires_with_its_figures_until_the_networks_holds_them_back(tmp_path):
    fleet = steady_fleet(cells=12, seconds=1400)
    for cells, at_s, share in (
        (["cell-1"], 600, 0.05),
        (["cell-2"], 600, 0.4),
        (["cell-3"], 600, None),
        (None, 1000, 0.4),
    ):
        fleet = with_fault(fleet, cells, at_s, share)
    is_early = fleet["time"] < START + 1000
    with Running(tmp_path, "-", "--river", "off", stdin=subprocess.PIPE) as daemon, ExitStack() as stack:
        prometheus = Prometheus(tmp_path / "prometheus", [daemon.port])
        stack.callback(prometheus.process.kill)

        def send(rows, header):
            daemon.process.stdin.write(rows.to_csv(index=False, header=header).encode())
            daemon.process.stdin.flush()

        send(fleet[is_early], header=True)
        alerts = wait_for(lambda: len(firing := prometheus.firing()) == 3 and firing)
        cells = {name.removeprefix("StreamMonitorCell"): each["labels"]["cell_id"] for name, each in alerts.items()}
        assert cells == {"Collapsed": "cell-1", "Degraded": "cell-2", "Silent": "cell-3"}
        notes = alerts["StreamMonitorCellDegraded"]["annotations"]
        figures = re.fullmatch(
            r"Its active UEs get (\S+) Mbit/s, and normally (\S+)\. Likely cause: capacity\.", notes["description"]
        )
        assert list(map(float, figures.groups())) == pytest.approx([20, 50], rel=0.1)
        assert notes["dashboard"].endswith("/d/stream-monitor?var-job=stream-monitor&var-cell=cell-2")
        for title, query in dashboard_queries():
            assert title not in NEED_CROWDS or prometheus.query(query), title

        send(fleet[~is_early], header=False)
        wait_for(lambda: list(prometheus.firing()) == ["StreamMonitorNetworkDegraded"])
        assert prometheus.firing()["StreamMonitorNetworkDegraded"]["labels"]["severity"] == "critical"


def test_the_dashboard_shows_a_retraining(model_file, tmp_path):
    options = "--model", model_file, "--state", tmp_path / "state", "--retrain", "shadow", "--retrain-trials", 1
    feed = simulate(ues=4, seconds=800, seed=3, is_upgraded=True)
    with Running(tmp_path, "-", *options, "--river", "off", stdin=subprocess.PIPE) as daemon, ExitStack() as stack:
        prometheus = Prometheus(tmp_path / "prometheus", [daemon.port])
        stack.callback(prometheus.process.kill)
        wait_for(lambda: prometheus.query("stream_monitor_retraining_stage"))
        daemon.process.stdin.write(csv_lines(feed[:3000], header=True))
        daemon.process.stdin.flush()
        daemon.wait_until("retraining_stage", stage="shadow")
        daemon.process.stdin.write(csv_lines(feed[3000:]))
        daemon.process.stdin.flush()
        queries = [query for title, query in dashboard_queries() if title in NEED_RETRAINING]
        assert len(queries) == 3 and wait_for(lambda: all(map(prometheus.query, queries)))
