import io
import json
import os
import resource
import shutil
import signal
import subprocess
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import psutil
import pytest
from kafka import KafkaProducer

import stream_monitor as sm
from harness.fleets import START, drive_fleet, with_fault
from harness.product import Running, cli, read_scores, wait_for
from replay.logs import Logs
from replay.simulator import simulate
from stream_monitor.daemon import Requests
from stream_monitor.outputs.output import Output
from stream_monitor.retraining import reservoir, retrainer
from stream_monitor.service import Service
from stream_monitor.settings import RetrainSettings, RunSettings
from stream_monitor.sources.files import FileSource
from stream_monitor.status import Status
from tests.support import process, real_logs, service, steady_fleet
from throughput_core.samples import concatenate, numbers, with_column
from throughput_core.wire import csv_lines, json_rows


@pytest.fixture(scope="module")
def plain_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "plain.model"
    sm.train(simulate(ues=8, seconds=600, seed=1).to_pandas(), trials=1, horizons=[]).save(path)
    return path


@pytest.fixture(scope="module")
def upgraded():
    return simulate(ues=4, seconds=1300, seed=3, is_upgraded=True)


@pytest.fixture(scope="module")
def fitting():
    return sm.train(simulate(ues=4, seconds=900, seed=7, is_upgraded=True).to_pandas(), trials=1, horizons=["5s"])


@pytest.fixture
def candidates(monkeypatch):
    """In place of the child process: hands out the models put into it, and keeps the samples that it was given."""

    class Prepared:
        models, given = [], []

        def __init__(self, samples, *_):
            self.given.append(samples)

        def is_done(self, _=0):
            return True

        def model_file(self):
            self.models[min(len(self.given), len(self.models)) - 1].write(file := io.BytesIO())
            return file.getvalue()

    monkeypatch.setattr(retrainer, "Training", Prepared)
    return Prepared


class Told(Output):
    def __init__(self, requests, accept_at):
        self.events, self._requests, self._accept_at = [], requests, accept_at

    def write(self, scores, _):
        if self._accept_at and scores.timing.time[-1] >= self._accept_at:
            self._accept_at = None
            self._requests.accept.set()

    def announce(self, events):
        self.events += events


def replay(model, samples, state, mode="auto", accept_at=None):
    frame, requests = samples if hasattr(samples, "iloc") else samples.to_pandas(), Requests()
    settings = RunSettings(river="off", listen="off", state=state, retrain=RetrainSettings(mode=mode))
    daemon, told = Service(FileSource(Logs([frame]), Status()), model, settings, requests), Told(requests, accept_at)
    daemon.run([lambda: told])
    return daemon, told.events


def steps(events):
    return [each.event.removeprefix("model_") for each in events if each.event.startswith("model_")]


def record(state):
    return json.loads((state / "models/record.json").read_text())


def later(samples, seconds):
    return with_column(samples, "time", numbers(samples, "time") + seconds)


def test_a_4g_model_on_real_5g_drives_is_replaced_by_one_nearly_as_good_as_the_best(tmp_path):
    old, best = (sm.train(real_logs(f"lumos5g/{name}.csv"), trials=1, horizons=[]) for name in ("4g", "5g-train"))
    old.save(path := tmp_path / "4g.model")
    log, written = real_logs("lumos5g/5g-test.csv"), path.read_bytes()
    options = "--model", path, "--state", tmp_path / "state", "--retrain", "auto", "--retrain-trials", 2
    done = cli("run", log, *options, "--river", "off", "--listen", "off", "--scores", tmp_path / "scores.csv")
    assert 1 <= done.stderr.count("is better, and replaces") <= 5 and path.read_bytes() == written
    own, other = (each[9198:] for each in (read_scores(tmp_path / "scores.csv"), sm.score(best, log, river="off")))
    rmse, least = (np.sqrt(((each["boosted"] - each["throughput_mbps"]) ** 2).mean()) for each in (own, other))
    assert len(own) == 9197 and own["drift"].mean() < 0.1 and rmse < 1.03 * least
    assert steps(replay(best, sm.read(log), tmp_path / "fitting")[1]) == []


def test_a_winner_is_promoted_and_resumed_until_the_given_file_changes(model, fitting, upgraded, candidates, tmp_path):
    candidates.models.append(fitting)
    daemon, events = replay(model, upgraded, tmp_path)
    assert steps(events) == ["training", "in_shadow", "promoted"] and events[-1].event == "drift_recovered"
    trained_to, promoted = numbers(candidates.given[0], "time").max(), events[-2]
    assert promoted.time > trained_to + 590 and promoted.error_ratio < 0.95
    assert daemon.pipeline.model.identity == promoted.model == fitting.identity
    (entry,) = record(tmp_path)["models"]
    assert (entry["why"], entry["outcome"], len(entry["results"])) == ("drift", "promoted", 4)

    resumed, _ = replay(model, upgraded[:10], tmp_path)
    assert (resumed.pipeline.model.identity, resumed.retrainer.stage) == (fitting.identity, "probation")
    other = sm.train(upgraded[:800].to_pandas(), trials=1, horizons=[])
    assert replay(other, upgraded[:10], tmp_path)[0].pipeline.model is other
    assert replay(model, upgraded[:10], tmp_path)[0].pipeline.model is model


def test_under_shadow_a_winner_is_only_saved(model, fitting, upgraded, candidates, tmp_path):
    candidates.models.append(fitting)
    daemon, events = replay(model, upgraded, tmp_path, "shadow")
    assert steps(events) == ["training", "in_shadow", "won"] and daemon.pipeline.model is model
    assert sm.load(events[-1].message.rpartition(" ")[2]).identity == fitting.identity


def test_it_is_rolled_back_if_the_old_model_then_proves_better(model, fitting, upgraded, candidates, tmp_path):
    candidates.models.append(fitting)
    as_before = later(simulate(4, 1500, seed=4), 1125)
    as_fast = with_column(as_before, "throughput_mbps", 10 * numbers(as_before, "throughput_mbps"))
    daemon, events = replay(model, concatenate([upgraded[:4500], as_fast]), tmp_path)
    assert steps(events)[:4] == ["training", "in_shadow", "promoted", "rolled_back"]
    assert daemon.pipeline.model.identity == model.identity and record(tmp_path)["promoted"] is None


def test_a_candidate_that_harms_a_horizon_loses(model, fitting, candidates, tmp_path):
    (horizon,) = fitting.info.horizons
    astray = msgspec.structs.replace(horizon, anchor=msgspec.structs.replace(horizon.anchor, weights=(9.0,) * 6))
    candidates.models.append(replace(fitting, info=msgspec.structs.replace(fitting.info, horizons=(astray,))))
    _, events = replay(model, simulate(ues=4, seconds=2400, seed=3, is_upgraded=True), tmp_path)
    assert steps(events)[:3] == ["training", "in_shadow", "rejected"]
    assert "is clearly worse for 5s" in next(each.message for each in events if each.event == "model_rejected")


def test_attempts_back_off_and_only_the_last_few_models_are_kept(model, candidates, tmp_path, monkeypatch):
    monkeypatch.setattr("stream_monitor.retraining.record._KEPT", 2)
    infos = (msgspec.structs.replace(model.info, seed=seed) for seed in range(1, 20))
    candidates.models += [replace(model, info=info) for info in infos]
    _, events = replay(model, simulate(ues=2, seconds=18_000, seed=3, is_upgraded=True), tmp_path)
    pauses = np.diff([each.time for each in events if each.event == "model_training"])
    assert "promoted" not in steps(events) and len(pauses) >= 3 and (pauses[1:] > 1.5 * pauses[:-1]).all()
    assert len(record(tmp_path)["models"]) == len(list(tmp_path.glob("models/*.model"))) == 2


@pytest.mark.parametrize("ues", [1, 24])
def test_an_outage_is_not_learned_until_it_is_accepted(candidates, tmp_path, ues):
    healthy = steady_fleet(cells=ues // 8 or 1, ues=min(ues, 8), seconds=7200, step_s=1)
    candidates.models.append(model := sm.train(healthy[: 1500 * min(ues, 4)], trials=1, horizons=[]))
    feed = with_fault(healthy, None, 1800, 0.05)
    daemon, events = replay(model, feed, tmp_path)
    assert {each.event for each in events} == {
        *["network_degraded", "drift"][ues == 1 :]
    } and daemon.monitors.drift.is_on

    _, events = replay(model, feed, tmp_path, accept_at=START + 4000)
    assert next(each.time for each in events if each.event == "model_training") > START + 4000
    assert numbers(candidates.given[0], "throughput_mbps").min() < 3


def test_a_faulty_cells_samples_are_left_out_from_before_its_alarm(model, candidates, tmp_path):
    candidates.models.append(model)
    feed = with_fault(
        with_fault(steady_fleet(cells=4, seconds=3600, step_s=1), ["cell-1"], 1500, 0.1, 2000), None, 2500, 100
    )
    replay(model, feed.assign(throughput_mbps=feed["throughput_mbps"] * 4).query("throughput_mbps < 20000"), tmp_path)
    given = candidates.given[-1].to_pandas()
    is_then = (given["time"] - START).between(1500, 2000)
    assert sorted(given["cell_id"][is_then].unique()) == ["cell-0", "cell-2", "cell-3"]


def test_a_large_fleet_leaves_whole_series_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(reservoir, "MOST_SAMPLES", 30_000)
    kept, daemon, fleet = reservoir.Reservoir(), service(), simulate(ues=300, seconds=900, seed=1)
    for start in range(0, len(fleet), 3000):
        kept.add(scores := process(daemon, fleet[start : start + 3000]))
        kept.trim(scores.timing.elapsed[-1], step_s=1)
        assert kept.size <= 30_000
    lengths = kept.contents().samples.to_pandas().groupby("ue_id").size()
    assert len(lengths) > 10 and set(lengths) == {900}

    few, taken = later(simulate(ues=2, seconds=4000, seed=2), 900), 0
    for start in range(0, len(few), 200):
        taken = len(kept.add(scores := process(daemon, few[start : start + 200])).times)
        kept.trim(scores.timing.elapsed[-1], step_s=1)
    assert taken == 200


@pytest.mark.parametrize(("trained_on", "ues"), [("5g-train", 2), ("5g-train", 6), ("4g", 2)])
def test_a_real_feed_too_small_for_the_networks_alarm_promotes_nothing_in_an_outage(
    candidates, tmp_path, trained_on, ues
):
    drives = sm.read(real_logs("lumos5g/5g-test.csv"))
    candidates.models.append(model := sm.train(real_logs(f"lumos5g/{trained_on}.csv"), trials=1, horizons=[]))
    _, events = replay(model, with_fault(drive_fleet(drives, 1, ues, 9000, seed=1), None, 2400, 0.05, 6000), tmp_path)
    assert not [each for each in events if each.event == "model_training" and 2600 < each.time - START < 6000]
    assert bool(steps(events)) == (trained_on == "4g")
    for given in candidates.given:
        assert not (given.to_pandas()["time"] - START).between(2400, 6000).any()


def trainer_of(daemon):
    return wait_for(lambda: psutil.Process(daemon.process.pid).children())[0]


def has_ended(child):
    return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("options", "harm", "told"),
    [
        ((), signal.SIGSEGV, "was ended by signal 11"),
        (("--retrain-minutes", 0.03), signal.SIGSTOP, "took more than 0.03 minutes"),
        (("--retrain-max-mb", 20), None, "the trainer"),
        ((), "full disk", "cannot write"),
    ],
)
def test_a_trainer_that_fails_costs_no_sample(plain_model, upgraded, tmp_path, options, harm, told):
    arguments = "--model", plain_model, "--state", tmp_path / "state", "--retrain", "auto", "--retrain-trials", 1
    with Running(tmp_path, "-", *arguments, *options, "--river", "off", stdin=subprocess.PIPE) as daemon:
        daemon.process.stdin.write(csv_lines(upgraded[:2800], header=True))
        daemon.process.stdin.flush()
        if harm == "full disk":
            daemon.wait_until("retraining_stage", stage="training")
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        elif harm:
            os.kill(trainer_of(daemon).pid, harm)
        daemon.process.stdin.write(csv_lines(upgraded[2800:3000]))
        daemon.process.stdin.flush()
        daemon.wait_until("samples_total", 3000)
        metrics = daemon.wait_until("retraining_steps_total", event="model_rejected")
        assert metrics("model_info", model=sm.load(plain_model).identity) and told in daemon.output
        assert psutil.Process(daemon.process.pid).children() == []
        daemon.stop()
    assert not list(tmp_path.glob("state/models/*"))


def test_on_kafka_a_kill_at_each_step_leaves_a_model_no_orphan_and_every_sample(broker, plain_model, tmp_path):
    topic, given = broker.topic(1), shutil.copy(plain_model, tmp_path / "given.model")
    feed = "--kafka", broker.address, "--topic", topic, "--group", topic, "--scores", tmp_path / "scores.csv"
    options = *feed, "--model", given, "--state", tmp_path / "state", "--retrain", "auto", "--retrain-trials", 1
    lines, sent = json_rows(simulate(ues=4, seconds=6000, seed=3, is_upgraded=True)).to_pylist(), 0

    def send_until(daemon, stage):
        nonlocal sent
        daemon.wait_until("ready")
        while not (metrics := daemon.metrics())("retraining_stage", stage=stage):
            if not metrics("retraining_stage", stage="training"):
                producer.send(topic, "\n".join(lines[sent : (sent := sent + 200)]).encode()).get()
                daemon.wait_until("samples_total", metrics("samples_total") + 200)

    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        with Running(tmp_path, *options, "--river", "off") as daemon:
            send_until(daemon, "training")
            child = trainer_of(daemon)
            wait_for(lambda: child.nice() == 19)
            child.suspend()  # So that it cannot end by itself.
        wait_for(lambda: has_ended(child), 5)
        with Running(tmp_path, *options, "--river", "off") as daemon:
            send_until(daemon, "shadow")
        with Running(tmp_path, *options, "--river", "off") as daemon:
            send_until(daemon, "probation")
            promoted = record(tmp_path / "state")["promoted"]
    with Running(tmp_path, *options, "--river", "off") as daemon:
        assert daemon.wait_until("ready")("model_info", model=promoted)
        wait_for(lambda: len(read_scores(tmp_path / "scores.csv").drop_duplicates(["offset", "position"])) == sent)
        daemon.process.send_signal(signal.SIGHUP)
        assert daemon.wait_until("model_reloads_total", result="success")("model_info", model=sm.load(given).identity)
    outcomes = [each["outcome"] for each in record(tmp_path / "state")["models"]]
    assert outcomes == ["interrupted", "promoted"] and record(tmp_path / "state")["promoted"] is None
