"""Feeds from ten samples a second to one an hour."""

import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_monitor as sm
from harness.product import cli, read_scores
from replay.playback import as_fleet, in_turn
from replay.resampling import Resampler
from tests.event_time import START, as_batch, assert_windows_match
from tests.stored.test_released_formats import restarted
from tests.support import process, real_logs, scrape, service
from throughput_core.samples import concatenate

QUIETLY = ["--river", "off", "--listen", "off"]
COUNTERS = ["--column", "throughput=down", "--unit", "bps"]
BASE_STATION = ["--column", "throughput=tx_brate downlink [Mbps]", "--column", "cqi=dl_cqi"]


def in_step(step_s, ues=20, rounds=120, mbps=50.0):
    """A simulated fleet whose UEs all report at the same instants."""
    step, ue = (each.ravel() for each in np.meshgrid(np.arange(rounds), np.arange(ues), indexing="ij"))
    rates = mbps * np.random.default_rng(0).gamma(9, 1 / 9, len(ue))
    return pd.DataFrame(
        {"ue_id": ue.astype(str), "time": START + step_s * step * 1.0, "throughput_mbps": rates, "cell_id": "c"}
    )


def mae_ratio(scores):
    errors = scores.dropna(subset="last_value")[["adaptive", "last_value"]].sub(scores["throughput_mbps"], axis=0).abs()
    return errors["adaptive"].mean() / errors["last_value"].mean()


@pytest.mark.parametrize(
    ("folder", "options", "step_s"),
    [
        ("cell-counters", COUNTERS, 120),
        ("cell-counters", [*COUNTERS, "--resample", "16m"], 960),
        ("base-station", BASE_STATION, 0.25),
    ],
)
def test_on_real_feeds_of_other_cadences_adaptive_beats_the_last_value(tmp_path, folder, options, step_s):
    model, path = tmp_path / "model", tmp_path / "scores.csv"
    cli("train", real_logs(f"{folder}/train"), *options, "--out", model, "--trials", 2)
    done = cli("run", real_logs(f"{folder}/test"), *options, "--model", model, "--scores", path, *QUIETLY)
    scores = read_scores(path)
    assert sm.load(model).info.cadence_s == step_s and "cadence it was trained on" not in done.stderr
    assert scores["last_value"].notna().mean() > 0.98 and mae_ratio(scores) < 0.97


def test_a_model_for_another_cadence_raises_drift_and_does_not_stay_worse_than_the_last_value(model_file, tmp_path):
    log, path = real_logs("base-station/test"), tmp_path / "scores.csv"
    done = cli("run", log, *BASE_STATION, "--model", model_file, "--scores", path, *QUIETLY)
    scores = read_scores(path)
    assert "do not come at the cadence it was trained on" in done.stderr and scores["drift"].mean() > 0.9
    assert mae_ratio(scores[len(scores) // 10 :]) < 1.005


@pytest.mark.parametrize("step_s", [0.01, 0.25, 5, 240, 900, 3600])
def test_whatever_the_mismatch_its_reason_is_given(model, step_s):
    rounds = round(max(300 / step_s, 40))
    table = in_step(step_s, ues=2, rounds=rounds).assign(throughput_mbps=lambda t: 80 + np.sin(t.index // 2 / 50))
    scores = process(daemon := service(model), as_batch(table))
    assert scrape(daemon)("drift_reason", reason="cadence") == 1
    if step_s < 1:  # The last value is all but perfect here.
        assert mae_ratio(table.assign(**scores.mbps)[len(table) // 2 :]) < 1.005


@pytest.mark.parametrize(
    ("step_s", "windows"),
    [(0.1, ["1m", "5m", "1h"]), (240, ["1h", "6h", "1d"]), (900, ["1h", "6h", "1d"]), (3600, ["6h", "1d", "7d"])],
)
def test_at_its_own_cadence_a_model_has_history_exact_windows_and_drift(step_s, windows):
    rounds = round(max(600 / step_s, 120))
    table = in_step(step_s, ues=6, rounds=rounds)
    daemon = service(sm.train(table, trials=1, horizons=[]))
    table.loc[len(table) // 2 :, "throughput_mbps"] *= 20
    scores, metrics = table.assign(**(result := process(daemon, as_batch(table))).mbps), scrape(daemon)
    assert scores["last_value"].isna().sum() == 6 and list(daemon.monitors.windows.lengths) == windows
    assert not result.drift[: len(table) // 2].any() and metrics("drift_reason", reason="throughput_range") == 1
    assert (metrics("cadence_seconds"), metrics("drift_reason", reason="cadence")) == (step_s, 0)
    assert_windows_match(metrics, scores.assign(time=np.floor(scores["time"])), daemon.monitors.windows.lengths)


def test_the_scales_floor_follows_the_data():
    ratios = [
        mae_ratio(sm.score(sm.train(t, trials=1, horizons=[]), t, river="off"))
        for t in (in_step(1, mbps=m) for m in (2, 0.002))
    ]
    assert ratios[0] == pytest.approx(ratios[1], abs=0.005) and ratios[0] < 0.8


def test_without_a_model_the_cadence_is_measured_and_outlasts_a_restart(tmp_path):
    table = in_step(900)
    before, _, save = restarted(tmp_path / "before", None)
    firsts = [np.isnan(process(before, as_batch(table[at : at + 1])).features.last[0]) for at in range(400)]
    save()
    after, *_ = restarted(shutil.copytree(tmp_path / "before", tmp_path / "after"), None)
    assert sum(firsts) == 20 and scrape(after)("window_samples", window="1d") == 380


def test_a_given_cadence_sets_the_staleness_and_may_not_contradict_the_models(model_file, tmp_path):
    in_step(900).to_csv(log := tmp_path / "log.csv", index=False)
    assert "at most 600 s apart" in cli("run", log, "--cadence", "1m", *QUIETLY).stdout
    assert "cadence of its own, 1s" in cli("run", log, "--cadence", "15m", "--model", model_file, fails=True).stderr
    assert "takes a length" in cli("run", log, "--cadence", "15", fails=True).stderr


def test_slow_runs_are_played_with_their_spacing():
    table = in_step(960, ues=3, rounds=10).sort_values("ue_id", kind="stable")
    assert set(np.diff(next(in_turn([as_batch(table)])).times)) == {960}
    fleet = concatenate(played.samples for played in as_fleet(as_batch(table), 7)).to_pandas()
    assert len(fleet) == 70 and set(fleet.groupby("ue_id")["time"].diff().dropna().round(3)) == {960}


@given(
    seed=st.integers(0, 999), length_s=st.sampled_from([0.3, 5, 60]), cuts=st.lists(st.integers(1, 599), max_size=12)
)
def test_resampling_equals_pandas_however_the_samples_are_batched(seed, length_s, cuts):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"ue_id": random.choice(["a", "b"], 600), "time": START + np.sort(random.integers(0, 2000, 600)) / 10}
    )
    table["direction"], table["cell_id"] = random.choice(["DL", "UL"], 600), random.choice(["c", "d", None], 600)
    table["throughput_mbps"], table["cqi"] = random.gamma(2, 9, 600), random.choice([3, 9, np.nan], 600)
    samples, resampler, parts = pa.RecordBatch.from_pandas(table), Resampler(length_s), []
    samples = samples.cast(
        pa.schema([(f.name, pa.string() if f.type == pa.large_string() else f.type) for f in samples.schema])
    )
    for start, end in pairwise(sorted({0, *cuts, 600})):
        resampler.add(samples[start:end])
        parts.append(resampler.closed(is_end=end == 600))
    starts = ((table["time"] * 1000).round() // round(length_s * 1000) * length_s).round(3)
    expected = (
        table.assign(time=starts)
        .groupby(["ue_id", "direction", "time"])
        .agg({"cell_id": "last", "throughput_mbps": "mean", "cqi": "mean"})
    )
    result = concatenate(part for part in parts if part is not None).to_pandas()
    pd.testing.assert_frame_equal(result.set_index(expected.index.names).sort_index(), expected)


@pytest.mark.parametrize("stray_s", [5000, -5000])
def test_a_stray_time_does_not_split_a_period_of_a_live_feed(stray_s):
    table, resampler = in_step(1, ues=1), Resampler(60)
    table.loc[30, "time"] += stray_s
    closed = []
    for row in range(len(table)):
        resampler.add(as_batch(table[row : row + 1]))
        closed.append(resampler.closed(is_end=row == len(table) - 1))
    live = concatenate(filter(None, closed)).to_pandas()
    expected = table.groupby(table["time"] // 60 * 60)["throughput_mbps"].mean()
    assert len(live) == 3 and live.set_index("time")["throughput_mbps"].to_dict() == pytest.approx(expected.to_dict())


def test_a_small_slow_feed_keeps_its_long_windows_through_a_restart(tmp_path):
    table = in_step(900, ues=4, rounds=42)
    before, _, save = restarted(tmp_path / "before", None)
    process(before, as_batch(table[:160]))
    save()
    shutil.copytree(tmp_path / "before", tmp_path / "after")
    after, *_ = restarted(tmp_path / "after", None)
    process(after, as_batch(table[160:]))
    assert [scrape(after)("window_samples", window=each, scope="all") for each in ("1h", "6h", "1d")] == [16, 96, 164]


def test_the_cadence_is_measured_again_after_a_restart():
    before, after = service(), service()
    process(before, as_batch(in_step(1)))
    after.pipeline.restore(before.pipeline.snapshot())
    scores = process(after, as_batch(in_step(900, rounds=5).assign(ue_id=lambda rows: "new" + rows["ue_id"])))
    assert scrape(after)("cadence_seconds") == 900 and np.isnan(scores.of("last_value")).sum() == 20


@pytest.mark.parametrize(("trained_s", "fed_s", "rounds"), [(1, 900, 100), (900, 1, 300)])
def test_a_feed_of_another_cadence_has_figures_and_soon_an_alarm(trained_s, fed_s, rounds):
    daemon = service(sm.train(in_step(trained_s), trials=1, horizons=[]))
    scores = process(daemon, as_batch(in_step(fed_s, rounds=rounds)))
    assert np.isnan(scores.of("last_value")).sum() == 20 and scrape(daemon)("cadence_seconds") == fed_s
    assert "cadence" in daemon.monitors.drift.read().reasons


def test_a_window_that_comes_with_the_measured_cadence_holds_the_samples_before_it(model):
    table, daemon = in_step(60, ues=4, rounds=12), service(model)
    for start in range(0, len(table), 4):
        process(daemon, as_batch(table[start : start + 4]))
    assert [scrape(daemon)("window_samples", window=name, scope="all") for name in ("1h", "6h")] == [44, 44]
