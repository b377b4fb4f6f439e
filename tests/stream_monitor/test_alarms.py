from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from batch_trainer.data.dataset import Dataset
from batch_trainer.fitting.training import train
from replay.playback import as_fleet
from replay.simulator import simulate
from tests.support import process, scrape, service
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
    assert daemon.monitors.counts.drift_alarms == 1
    assert reason in caplog.text and "Cells most affected: simulated-cell" in caplog.text


@pytest.mark.parametrize(("ues", "every_s"), [(1, 5), (200, 30), (200, 60)])
def test_the_alarm_is_as_quick_on_a_feed_that_reports_seldom(model, ues, every_s):
    times = np.repeat(np.arange(0.0, 600, every_s), ues)
    names = [str(k % ues) for k in range(len(times))]
    samples = pa.record_batch({"ue_id": names, "time": times, "throughput_mbps": np.full(len(times), 9000.0)})
    assert times[process(service(model), samples).drift == 1].min() < 300


@pytest.mark.parametrize("at", [5, 40, 400])
def test_one_absurd_sample_does_not_make_a_healthy_cell_look_collapsed(at):
    times, daemon = np.arange(1500.0), service()
    columns = {"ue_id": ["a"] * 1500, "cell_id": ["c"] * 1500, "time": times}
    daemon.pipeline.process(pa.record_batch(columns | {"throughput_mbps": np.where(times == at, 19_000, 5.0)}), times)
    assert daemon.monitors.cells.collapses == 0


def test_the_alarm_stays_quiet_on_a_steady_fleet(model, feed):
    daemon = service(model)
    for played in as_fleet(feed, 1000):
        process(daemon, played.samples)
    assert (daemon.monitors.counts.samples, daemon.monitors.counts.drift_alarms) == (400_000, 0)


def test_one_small_cell_among_50_000_is_flagged_and_idle_ues_are_no_outage():
    daemon = service(watched_cells=["cell-9"])
    names, random, flagged_at = pa.array([f"cell-{k}" for k in range(50_000)]), np.random.default_rng(0), []
    for second in range(0, 480, 2):
        rates, active = random.gamma(4, 10, len(names)), np.ones(len(names), bool)
        if 120 <= second < 400:
            rates[7], rates[8], active[8] = 1.0, 0.0, False
        columns = {"ue_id": names, "cell_id": names, "time": np.full(len(names), float(second)), "active": active}
        process(daemon, pa.record_batch(columns | {"throughput_mbps": rates}))
        if daemon.monitors.cells.collapses and not flagged_at:
            flagged_at, metrics = [second], scrape(daemon)
    assert flagged_at[0] - 120 < 300 and daemon.monitors.cells.collapses == 1
    assert [each.labels["cell_id"] for each in metrics.named("cell_collapsed") if each.value] == ["cell-7"]
    assert metrics("cells") == 50_000 and metrics("cell_samples", cell_id="cell-9")
    assert len(metrics.samples) < 5000
    assert scrape(daemon)("collapsed_cells") == 0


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
