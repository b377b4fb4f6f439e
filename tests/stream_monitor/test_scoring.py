import itertools
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batch_trainer.data.dataset import Dataset
from harness.product import cli, read_scores
from replay.logs import Logs
from replay.playback import as_fleet
from replay.simulator import simulate
from stream_monitor.outputs.scores import SCORE_NAMES
from tests.support import ROOT, process, real_logs, scrape, service
from throughput_core.predictors import standard
from throughput_core.predictors.river import MOST_FOLLOWED
from throughput_core.samples import concatenate, numbers, with_column

LAST_ROW, BOOSTED_ROW, ADAPTIVE_ROW, RIVER_ROW, LOWER_ROW, UPPER_ROW = range(len(SCORE_NAMES))


def score(model, samples, cuts=(), river="off"):
    """A row for each of SCORE_NAMES, then one for the drift alarm."""
    daemon, bounds = service(model, river=river), itertools.pairwise(sorted({0, *cuts, len(samples)}))
    batches = [process(daemon, samples[start:end]) for start, end in bounds]
    return np.hstack([[*map(each.of, SCORE_NAMES), each.drift] for each in batches])


def mae(scores, samples, row):
    return np.nanmean(np.abs(scores[row] - numbers(samples, "throughput_mbps")))


@settings(max_examples=10)
@given(at=st.integers(0, 499), mbps=st.floats(0, 20_000))
def test_no_prediction_sees_its_own_target_or_anything_later(model, feed, at, mbps):
    own = with_column(feed[at : at + 1], "throughput_mbps", np.array([mbps]))
    later = with_column(feed[1000 : 1500 - at], "time", feed["time"][at + 1 : 501])
    original, changed = (score(model, each, river="all") for each in (feed[:501], concatenate([feed[:at], own, later])))
    np.testing.assert_array_equal(original[:, : at + 1], changed[:, : at + 1])
    assert not np.array_equal(original, changed, equal_nan=True)


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 2400), max_size=60))
def test_scores_and_alarms_are_the_same_however_samples_are_batched(model, cuts):
    samples = simulate(ues=4, seconds=600, seed=3, change_at=100)
    whole = score(model, samples)
    np.testing.assert_array_equal(score(model, samples, [*cuts, *range(20)]), whole)
    assert whole[-1].any()


def test_scoring_uses_the_features_of_training(model, feed):
    daemon = service(model)
    batches = [process(daemon, feed[at : at + 7]) for at in range(0, len(feed), 7)]
    data = Dataset.of(feed)
    assert data.inputs == model.info.inputs
    np.testing.assert_array_equal(np.hstack([each.features.values for each in batches]), data.features.values)


def test_on_simulated_drives_adaptive_beats_the_last_value_and_learns_what_the_frozen_model_cannot(model):
    usual, changed = simulate(ues=10, seconds=900, seed=5), simulate(ues=10, seconds=900, seed=5, change_at=1)
    scores = score(model, usual)
    assert mae(scores[:, 10:], usual[10:], ADAPTIVE_ROW) < 0.85 * mae(scores, usual, LAST_ROW)
    last, boosted, adaptive = (mae(score(model, changed)[:, 3000:], changed[3000:], row) for row in range(3))
    assert adaptive < min(0.9 * last, boosted)


def test_a_first_sample_is_predicted_from_its_context(model, feed):
    strangers = with_column(feed, "ue_id", pa.array(map(str, range(len(feed)))))
    scores = score(model, strangers)
    assert np.isnan(scores[LAST_ROW]).all()
    assert np.corrcoef(scores[BOOSTED_ROW], numbers(feed, "throughput_mbps"))[0, 1] > 0.7


@pytest.mark.parametrize("per_second", [1, 40])
def test_one_ue_with_absurd_rates_does_not_spoil_the_others(model, feed, per_second):
    broken = feed.take(np.repeat(np.arange(0, len(feed), 5), per_second))
    absurd = np.random.default_rng(0).choice([0.0, 19_000.0, 7000.0], len(broken))
    broken = with_column(with_column(broken, "throughput_mbps", absurd), "ue_id", pa.array(["broken"] * len(broken)))
    mixed = concatenate([feed, broken]).sort_by("time")
    alone, beside = score(model, feed), score(model, mixed)[:, np.asarray(mixed["ue_id"]) != "broken"]
    assert mae(beside, feed, ADAPTIVE_ROW) < 1.01 * mae(alone, feed, ADAPTIVE_ROW)
    assert np.mean(beside[UPPER_ROW] - beside[LOWER_ROW]) < 1.1 * np.mean(alone[UPPER_ROW] - alone[LOWER_ROW])


def test_the_interval_is_narrow_for_a_steady_ue_and_wide_for_an_erratic_one(model):
    noise = np.random.default_rng(0).normal(size=(2000, 2)) * [1, 30]
    rates = (100 + noise).clip(0).ravel()
    scores = score(
        model,
        pa.record_batch(
            {"ue_id": ["steady", "erratic"] * 2000, "time": np.arange(4000) // 2, "throughput_mbps": rates}
        ),
    )
    width, is_inside = (
        scores[UPPER_ROW] - scores[LOWER_ROW],
        (scores[LOWER_ROW] <= rates) & (rates <= scores[UPPER_ROW]),
    )
    assert width[1000::2].mean() < width[1001::2].mean() / 5
    assert is_inside[1000:].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(("ues", "seconds", "burst_s"), [(20, 1500, 10), (20, 1500, 60), (400, 100, 10)])
def test_the_interval_holds_after_active_and_idle_samples_alike(model, ues, seconds, burst_s):
    random, is_on = np.random.default_rng(0), np.zeros((seconds, ues), bool)
    for second in range(1, seconds):  # Idle for four fifths of the time.
        is_on[second] = is_on[second - 1] ^ (random.random(ues) * burst_s < np.where(is_on[second - 1], 1, 0.25))
    samples = simulate(ues, seconds, seed=2)
    rates = numbers(samples, "throughput_mbps") * is_on.ravel()
    daemon = service(model, windows=["1h"])
    samples = with_column(with_column(samples, "throughput_mbps", rates), "active", is_on.ravel())
    scores, metrics = process(daemon, samples).mbps, scrape(daemon)
    is_inside = ((scores["lower"] <= rates) & (rates <= scores["upper"]))[ues:]
    for label, state in (("true", True), ("false", False)):
        after, during = (is_inside[flags.ravel() == state].mean() for flags in (is_on[:-1], is_on[1:]))
        assert 0.865 < after < 0.935
        assert metrics("previous_activity_interval_coverage_ratio", active=label) == pytest.approx(after)
        assert metrics("activity_interval_coverage_ratio", active=label) == pytest.approx(during)


def test_river_follows_a_few_whole_ues_of_a_fleet_whatever_the_batches(model, feed):
    fleet = concatenate(played.samples for played in as_fleet(feed[:100], 200))
    river = score(model, fleet, river="auto")[RIVER_ROW]
    np.testing.assert_array_equal(score(model, fleet, range(0, len(fleet), 333), "auto")[RIVER_ROW], river)
    _, counts = np.unique(np.asarray(fleet["ue_id"])[~np.isnan(river)], return_counts=True)
    assert counts.tolist() == [19] * MOST_FOLLOWED


def test_river_sees_only_a_share_of_a_long_replay(feed, monkeypatch):
    monkeypatch.setattr(standard, "FREE_SAMPLES", 100)
    fleet = concatenate(played.samples for played in as_fleet(feed[:100], 500)).sort_by("ue_id")
    in_turn = with_column(fleet, "time", np.arange(len(fleet), dtype=float))
    assert 150 < np.count_nonzero(~np.isnan(score(None, in_turn, river="auto")[RIVER_ROW])) < 250


def test_on_real_drive_tests_the_models_beat_the_last_value_and_the_alarms_tell_the_truth(tmp_path):
    model, path = tmp_path / "model", tmp_path / "scores.csv"
    cli("train", real_logs("ucc-5g/train"), "--out", model, "--trials", 3, "--horizon", "off")
    cli("run", real_logs("ucc-5g/test"), "--model", model, "--scores", path, "--listen", "off")
    scores = read_scores(path).dropna(subset="last_value")
    errors = scores[["last_value", "boosted", "adaptive", "river"]].sub(scores["throughput_mbps"], axis=0).abs()
    assert errors.notna().all(axis=None)
    assert (errors.mean() / errors["last_value"].mean() <= [1, 0.9, 0.84, 1.1]).all()
    assert 0.88 < scores["throughput_mbps"].between(scores["lower"], scores["upper"]).mean() < 0.92
    assert scores["drift"].mean() < 0.05

    video = cli(
        "run", real_logs("ucc-5g/video"), "--model", model, "--scores", path, "--river", "off", "--listen", "off"
    )
    assert read_scores(path)["drift"][:300].any()
    assert "throughput has left the range" in video.stderr and "collapsed" not in video.stderr


def test_the_readme_states_the_gain_without_the_loggers_irregular_seconds(tmp_path):
    for part in ("train", "test"):
        table = Logs([real_logs(f"ucc-5g/{part}")]).read_all().to_pandas()
        table.assign(time=table.groupby("ue_id").cumcount()).to_csv(tmp_path / f"{part}.csv", index=False)
    cli("train", tmp_path / "train.csv", "--out", tmp_path / "model", "--trials", 3, "--horizon", "off")
    done = cli("run", tmp_path / "test.csv", "--model", tmp_path / "model", "--river", "off", "--listen", "off")
    stated = re.search(r"(\d+)% once their timestamps are made regular", (ROOT / "README.md").read_text())[1]
    assert float(re.search(r"([\d.]+)% lower", done.stdout)[1]) == pytest.approx(int(stated), abs=1.5)
