import json
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import yaml

from harness.product import COMMAND, cli
from tests.support import ROOT, program

DEPLOY = ROOT / "deploy"


def succeeds(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_prometheus_accepts_the_configuration_and_each_alert_fires_and_stays_quiet():
    succeeds(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    succeeds(program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    cases = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for case in cases for check in case["alert_rule_test"]}
    runbook = (ROOT / "docs/runbook.md").read_text()
    for group in yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]:
        for rule in (each for each in group["rules"] if "alert" in each):
            assert {"summary", "description", "runbook", "dashboard"} == rule["annotations"].keys()
            assert {(rule["alert"], True), (rule["alert"], False)} <= tested
            assert f"## {rule['alert']}\n" in runbook
            assert rule["for"] and rule["labels"]["severity"] and "r2" not in rule["expr"]


def test_the_dashboard_file_is_what_its_script_builds(monkeypatch):
    monkeypatch.syspath_prepend(DEPLOY / "grafana")
    script = runpy.run_path(DEPLOY / "grafana/build_dashboard.py")
    assert script["OUTPUT"].read_text("utf-8") == script["build"](), "run make dashboard"


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/stream-monitor.service").read_text()
    installed = tmp_path / "stream-monitor.service"
    installed.write_text(unit.replace("/opt/stream-monitor/bin/stream-monitor", COMMAND[0]))
    assert installed.name not in succeeds(program("systemd-analyze"), "verify", installed)


def test_the_daemon_starts_where_no_cache_can_be_written(log, tmp_path):
    """A file stands in the place of each cache folder, which stops even root."""
    for package in ("throughput_core", "replay", "batch_trainer", "stream_monitor"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
        for source in (tmp_path / package).rglob("__init__.py"):
            source.with_name("__pycache__").touch()
    nowhere = {"PYTHONPATH": str(tmp_path), "HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    done = cli("run", log, "--river", "off", "--listen", "off", env=nowhere)
    assert "2,000 samples" in done.stdout


def test_compose_publishes_on_loopback_only_and_has_no_default_password():
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    refused = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})
    assert refused.returncode and "GRAFANA_ADMIN_PASSWORD" in refused.stderr
    services = json.loads(succeeds(*command, env=os.environ | {"GRAFANA_ADMIN_PASSWORD": "x"}))["services"]
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", ())] == ["127.0.0.1"] * 2
    mounts = [mount for each in services.values() for mount in each.get("volumes", ()) if mount["type"] == "bind"]
    assert all(Path(mount["source"]).exists() for mount in mounts)
    assert re.search(r"^USER [1-9]", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)


def test_nothing_needs_a_newer_systemd_or_matplotlib_than_is_stated():
    assert "%d/" not in (ROOT / "docs/operations.md").read_text()  # It came with systemd 251.
    assert '"matplotlib>=3.10"' in (ROOT / "pyproject.toml").read_text()  # For `orientation` and `root`.


def test_systemd_restarts_a_daemon_that_a_reload_ended_before_it_could_take_one():
    assert "\nRestartForceExitStatus=SIGHUP\n" in (DEPLOY / "systemd/stream-monitor.service").read_text()
