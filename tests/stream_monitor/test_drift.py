from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stream_monitor as sm
from batch_trainer.data.dataset import Dataset
from batch_trainer.fitting.training import train
from replay.playback import as_fleet
from replay.simulator import simulate
from tests.support import process, real_logs, scrape, service
from throughput_core.forest.model import FORMAT, Model
from throughput_core.samples import concatenate, numbers, with_column


def changed(samples, name, change):
    """From 300 s to 700 s."""
    seconds = numbers(samples, "time") - numbers(samples, "time")[0]
    values = numbers(samples, name)
    return with_column(samples, name, np.where((seconds >= 300) & (seconds < 700), change(values, samples), values))


def steady(_, samples):
    return np.full(len(samples), 100.0)


@pytest.mark.parametrize("ues", [1, 50])
@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("throughput_mbps", lambda values, _: values * 20, "throughput has left"),
        (
            "speed_mps",
            lambda values, _: values + 70,
            "an input has left the range it was trained on. Moved most: speed_mps",
        ),
        ("throughput_mbps", steady, "error is lastingly worse"),
    ],
)
def test_the_alarm_comes_on_within_five_minutes_with_its_reason_and_clears(model, caplog, ues, name, change, reason):
    daemon = service(model)
    scores = process(daemon, changed(simulate(ues, 1100, seed=4), name, change))
    alarmed = scores.timing.elapsed[scores.drift == 1]
    assert 340 < alarmed.min() < 600 and 700 < alarmed.max() < 1000
    assert daemon.monitors.events.counts["drift"] == 1
    assert reason in caplog.text and "Cells most affected: simulated-cell" in caplog.text


@pytest.mark.parametrize(("ues", "every_s"), [(1, 5), (200, 30), (200, 60)])
def test_the_alarm_is_as_quick_on_a_feed_that_reports_seldom(model, ues, every_s):
    times = np.repeat(np.arange(0.0, 600, every_s), ues)
    names = [str(k % ues) for k in range(len(times))]
    samples = pa.record_batch({"ue_id": names, "time": times, "throughput_mbps": np.full(len(times), 9000.0)})
    assert times[process(service(model), samples).drift == 1].min() < 300


def test_the_alarm_stays_quiet_on_a_steady_fleet(model, feed):
    daemon = service(model)
    for played in as_fleet(feed, 1000):
        process(daemon, played.samples)
    assert (daemon.monitors.counts.samples, daemon.monitors.events.counts["drift"]) == (400_000, 0)


def test_a_feed_that_lacks_an_input_is_reported(model, feed, caplog):
    daemon = service(model)
    process(daemon, concatenate([feed[:500], feed[500:].drop_columns("sinr_db")]))
    assert "lack inputs that the model was trained on: sinr_db" in caplog.text
    assert [each.labels["input"] for each in scrape(daemon).named("input_missing") if each.value] == ["sinr_db"]


@pytest.mark.parametrize("version", [1, 2])
def test_the_alarm_stays_quiet_on_the_predictable_feed_that_the_model_was_trained_on(tmp_path, version):
    times = np.arange(3000.0)
    rates = 100 + 3 * np.sin(times) + np.random.default_rng(0).normal(0, 0.3, len(times))
    samples = pa.record_batch({"ue_id": ["a"] * len(times), "time": times, "throughput_mbps": rates})
    model = train(Dataset.of(samples), [], trials=1, seed=0, horizons=[]).model
    if version == 1:  # It stored the plain ratio.
        plain_ratio = model.info.held_out["boosted"].mae / model.info.held_out["last_value"].mae
        with (tmp_path / "model").open("wb") as file:
            info = msgspec.structs.replace(model.info, held_out_error_ratio=plain_ratio)
            replace(FORMAT, version=1).write(file, info, model._arrays())
        model = Model.load(tmp_path / "model")
    daemon = service(model)
    assert not daemon.pipeline.process(samples, times).drift.any()
    assert daemon.monitors.drift.read().error_ratio == pytest.approx(model.info.held_out_error_ratio, rel=0.1)


def test_each_change_of_the_alarm_is_an_event_also_when_a_new_model_ends_it(model, training):
    daemon = service(model)
    scores = process(daemon, changed(simulate(1, 1100, seed=4), "throughput_mbps", lambda values, _: values * 20))
    changes = numbers(scores.samples, "time")[np.flatnonzero(np.diff(scores.drift)) + 1].tolist()
    events = daemon.monitors.events.take()
    assert [(each.event, each.time) for each in events] == list(zip(["drift", "drift_recovered"], changes, strict=True))
    assert "throughput_range" in events[0].reasons and events[0].model == model.identity

    process(
        daemon := service(model), changed(simulate(1, 650, seed=4), "throughput_mbps", lambda values, _: values * 20)
    )
    daemon.pipeline.use(replace(model))
    assert [each.event for each in daemon.monitors.events.take()] == ["drift", "drift_recovered"]


def test_the_limits_hold_short_runs_at_odd_levels_and_steps_that_training_had():
    random, runs = np.random.default_rng(0), []
    for run in range(400):
        step, level = (4, 0.02) if run % 100 < 3 else (1, 50)
        times = np.repeat(np.arange(20.0) * step, 2)
        runs.append(pd.DataFrame({"ue_id": str(run), "time": times, "throughput_mbps": random.gamma(9, level, 40)}))
    log = pd.concat(runs)
    assert sm.score(sm.train(log, trials=1, horizons=[]), log, river="off")["drift"].mean() < 0.02


@pytest.mark.parametrize("name", ["ucc-5g/video", "lumos5g/4g.csv", "5gophers/all-carriers.csv"])
def test_a_real_log_replayed_under_its_own_model_has_hardly_any_drift(name):
    model = sm.train(real_logs(name), trials=1, horizons=[])
    assert sm.score(model, real_logs(name), river="off")["drift"].mean() < 0.02


def test_a_planning_model_is_quiet_on_drives_like_its_own_and_not_on_video():
    model = sm.train(real_logs("ucc-5g/train"), no_history=True, trials=1)
    alike, video = (sm.score(model, real_logs(f"ucc-5g/{name}"), river="off")["drift"] for name in ("test", "video"))
    assert not alike.any() and video.mean() > 0.5
