import os
import pickle
import resource
import subprocess
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as stock

import stream_monitor as sm
from batch_trainer.data.dataset import Dataset
from batch_trainer.data.splits import split
from batch_trainer.data.timeline import Timeline
from batch_trainer.fitting import horizons
from batch_trainer.fitting.training import train
from harness.outcomes import calibration_error, outcomes
from harness.product import BYTES_PER_MBIT, Running, cli, read_scores, wait_for
from replay.simulator import simulate
from stream_monitor.checkpoint import Progress, StateFolder
from stream_monitor.outputs.forecasts import forecast_rows
from tests.support import ROOT, process, real_logs, scrape, service, write_log
from throughput_core.features.context import Context, Outcome
from throughput_core.features.groups import standard_history
from throughput_core.forecasting.spans import Spans
from throughput_core.samples import numbers, with_column
from throughput_core.wire import csv_lines

FORECASTS = ["last_value", "boosted", "adaptive", "lower", "upper", "p_below"]


def forecasting(model, **settings):
    return service(model, publishes_forecasts=True, below_mbps=40, windows=["1d"], **settings)


def rows(daemon, samples):
    return forecast_rows(process(daemon, samples), {}).to_pandas()


def samples_of(times, mbps=10.0, ues="a"):
    frame = pd.DataFrame({"ue_id": ues, "time": np.array(times, float), "throughput_mbps": mbps})
    schema = pa.schema({"ue_id": pa.string(), "time": pa.float64(), "throughput_mbps": pa.float64()})
    return pa.RecordBatch.from_pandas(frame, schema).replace_schema_metadata()


def graded(made, seconds):
    """From the published rows: the forecasts that are graded, each with its outcome and when that came."""
    own = made[made["horizon_s"] == seconds].reset_index(drop=True)
    own["measured"] = outcomes(own.assign(throughput_mbps=own["last_value"]), seconds)
    chosen = []
    for _, series in own.groupby("ue_id"):
        times, at = series["time"].to_numpy(), 0
        while (beyond := np.searchsorted(times, times[at] + seconds, "right")) < len(times):
            chosen.append((series.index[at], times[beyond]))
            at = beyond
    places, due = zip(*chosen, strict=True)
    return own.loc[list(places)].assign(due=due).dropna(subset="measured")


@pytest.fixture(scope="module")
def other_model():
    return train(Dataset.of(simulate(ues=6, seconds=200, seed=5)), [], trials=1, seed=0, horizons=[5, 10]).model


@pytest.mark.parametrize("cut", [1, 6, 777, 1500])
def test_changing_anything_after_a_sample_changes_none_of_its_forecasts(model, feed, cut):
    later = feed[cut:].take(np.random.default_rng(cut).permutation(len(feed) - cut))
    for name in later.schema.names:
        if pa.types.is_floating(later[name].type):
            later = with_column(later, name, numbers(later, name) + (3 if name == "time" else 9))
    changed = pa.concat_batches([feed[:cut], later.cast(feed.schema)])
    plain, other = rows(forecasting(model), feed), rows(forecasting(model), changed)
    pd.testing.assert_frame_equal(plain[: 3 * cut], other[: 3 * cut], check_exact=True)
    assert (plain["adaptive"] != other["adaptive"])[3 * cut :].mean() > 0.9


def test_no_score_sees_the_same_samples_rate_in_the_other_direction():
    def with_acks(samples):
        return with_column(samples, "reverse_mbps", numbers(samples, "throughput_mbps") / 40)

    model = train(Dataset.of(with_acks(simulate(6, 200, seed=1))), [], trials=1, seed=0, horizons=[]).model
    feed = with_acks(simulate(1, 50, seed=2))
    changed = with_column(feed, "reverse_mbps", np.append(numbers(feed, "reverse_mbps")[:-1], 900))
    assert model.info.inputs[-1].is_lagged
    np.testing.assert_equal(*(process(service(model), each).mbps for each in (feed, changed)))


def test_forecasts_are_the_same_however_samples_are_batched_thinned_or_published(model, feed):
    whole, daemon = rows(published := forecasting(model), feed), forecasting(model)
    cuts = [0, 1, 2, 9, 300, 301, 1200, len(feed)]
    parts = pd.concat([rows(daemon, feed[a:b]) for a, b in pairwise(cuts)], ignore_index=True)
    pd.testing.assert_frame_equal(parts, whole, check_exact=True)

    thinned = rows(forecasting(model, forecast_every_s=10), feed)
    firsts = whole.groupby(["ue_id", "horizon_s", whole["time"] // 10]).head(1).reset_index(drop=True)
    pd.testing.assert_frame_equal(thinned, firsts, check_exact=True)

    process(silent := service(model, windows=["1d"]), feed)
    name, labels = "forecast_mae_bytes_per_second", {"predictor": "adaptive", "horizon": "5s"}
    assert scrape(silent)(name, **labels) == scrape(published)(name, **labels)


def test_gauges_and_counters_equal_figures_from_the_forecasts_file(model_file, feed, tmp_path):
    feed, path = feed.filter(np.random.default_rng(0).random(len(feed)) < 0.9), tmp_path / "forecasts.csv"
    with Running(tmp_path, "-", "--model", model_file, "--forecasts", path, stdin=subprocess.PIPE) as daemon:
        daemon.process.stdin.write(csv_lines(feed, header=True))
        daemon.process.stdin.flush()
        metrics = daemon.wait_until("samples_total", len(feed))
        daemon.stop()
    made = read_scores(path)
    assert list(made.columns[:8]) == ["ue_id", "time", "horizon_s", *FORECASTS[:5]] and len(made) == 3 * len(feed)
    for seconds in (1, 5, 30):
        everything, horizon = graded(made, seconds), f"{seconds}s"
        for window, length in {"1m": 60, "5m": 300, "1h": 3600}.items():
            recent = everything[everything["due"] > made["time"].max() - length]
            y, labels = recent["measured"], {"horizon": horizon, "window": window}
            assert metrics("forecast_window_graded", **labels) == len(recent)
            inside, under = y.between(recent["lower"], recent["upper"]).mean(), (y < recent["lower"]).mean()
            assert metrics("forecast_coverage_ratio", **labels) == pytest.approx(inside)
            assert metrics("forecast_under_ratio", **labels) == pytest.approx(under)
            for name in FORECASTS[:3]:
                mae = stock.mean_absolute_error(y, recent[name])
                skill = 1 - mae / stock.mean_absolute_error(y, recent["last_value"])
                expected = {"mae_bytes_per_second": mae * BYTES_PER_MBIT, "r2": stock.r2_score(y, recent[name])}
                exported = {key: metrics(f"forecast_{key}", predictor=name, **labels) for key in (*expected, "skill")}
                assert exported == pytest.approx(expected | {"skill": skill}, rel=1e-4, abs=1e-5)
        total = metrics("forecast_absolute_error_bytes_per_second_total", horizon=horizon, predictor="adaptive")
        assert total / metrics("forecast_graded_total", horizon=horizon) == pytest.approx(mae * BYTES_PER_MBIT)
        assert metrics("forecast_covered_total", horizon=horizon) == round(inside * len(everything))
    assert metrics("forecast_ungraded_total", horizon="1s", reason="empty_span") > 50


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([0, 0.25, 1, 1, 2, 7, 400, -1.5])), min_size=1))
def test_training_and_grading_agree_on_each_spans_outcome(steps):
    ues, gaps = zip(*steps, strict=True)
    times = 1.7e9 + pd.Series(gaps).groupby(list(ues)).cumsum()
    samples, history = samples_of(times, np.arange(1.0, len(steps) + 1), ues), standard_history(4)
    _, outlook = history.advance_with_outlook(Context.of(samples, ()), Outcome.of(samples), np.zeros(len(steps)))
    turns = Spans(2, history.series).advance(outlook)
    targets, _ = Timeline(outlook.slots, outlook.status, outlook.time, outlook.mbps).means_ahead(
        np.arange(len(steps)), 2
    )
    for ue in "ab":
        opened = np.flatnonzero(turns.opens & (np.array(ues) == ue))
        if all(gap >= 0 for name, gap in steps if name == ue) and len(opened):
            np.testing.assert_allclose(targets[opened], np.append(turns.measured[opened[1:]], np.nan))


def test_a_late_sample_counts_in_the_open_span_and_is_forecast_from_itself_alone(model):
    made = rows(daemon := forecasting(model), samples_of([0, 3, 2, 6], [10, 20, 60, 5]))
    alone = rows(forecasting(model), samples_of([2], [60]))
    assert made["boosted"][6:9].tolist() == alone["boosted"].tolist()
    assert scrape(daemon)("forecast_measured_bytes_per_second_total", horizon="5s") == 40 * BYTES_PER_MBIT


def test_a_series_that_ends_first_is_ungraded_once(model):
    def ended():
        return scrape(daemon)("forecast_ungraded_total", horizon="30s", reason="series_ended")

    daemon = forecasting(model)
    process(daemon, samples_of([0, 0, 1, 1], ues=list("abab")))
    process(daemon, samples_of(range(2, 500), ues="c"))
    process(daemon, samples_of([500], ues="a"))
    assert ended() == 1
    process(daemon, samples_of(range(500, 700), ues="c"))
    assert ended() == 2
    process(daemon, samples_of([700], ues="b"))
    assert ended() == 2


@pytest.mark.parametrize("how", ["restart", "reload", "restart under another model"])
def test_open_forecasts_are_graded_after(how, model, other_model, feed, tmp_path):
    before, state = forecasting(model), StateFolder(tmp_path)
    made = rows(before, feed[:1003])
    state.save(before.pipeline, {}, Progress("samples"))
    if how == "reload":
        (after := before).pipeline.use(other_model)
    else:
        state.load((after := forecasting(model if how == "restart" else other_model)).pipeline, {}, "samples", "group")
    made = pd.concat([made, rows(after, feed[1003:])], ignore_index=True)
    if how == "restart":
        pd.testing.assert_frame_equal(made, rows(forecasting(model), feed), check_exact=True)
    expected, metrics = graded(made, 5), scrape(after)
    assert metrics("forecast_window_graded", horizon="5s") == len(expected)
    mae = (expected["adaptive"] - expected["measured"]).abs().mean() * BYTES_PER_MBIT
    assert metrics("forecast_mae_bytes_per_second", horizon="5s", predictor="adaptive") == pytest.approx(mae)
    assert (metrics("forecast_window_graded", horizon="30s") is None) == (how != "restart")


def test_a_large_fleet_whose_grades_all_come_at_once_keeps_its_accuracy_and_coverage(model):
    made = rows(forecasting(model), simulate(ues=1500, seconds=130, seed=3))
    last = graded(made[made["time"] > made["time"].min() + 61], 30)
    errors = last[["adaptive", "boosted"]].sub(last["measured"], axis=0).abs().mean()
    assert errors["adaptive"] < 1.01 * errors["boosted"]
    assert 0.87 < last["measured"].between(last["lower"], last["upper"]).mean() < 0.93


def test_one_ue_with_absurd_rates_does_not_spoil_the_others(model):
    fleet = simulate(ues=20, seconds=400, seed=3)
    is_absurd = np.array(fleet["ue_id"]) == fleet["ue_id"][0].as_py()
    noise = np.random.default_rng(0).choice([0, 1e-3, 19_000], len(fleet))
    spoiled = with_column(fleet, "throughput_mbps", np.where(is_absurd, noise, numbers(fleet, "throughput_mbps")))
    both = (graded(rows(forecasting(model), each)[np.repeat(~is_absurd, 3)], 5) for each in (fleet, spoiled))
    clean, beside = ((each["adaptive"] - each["measured"]).abs().mean() for each in both)
    assert beside < 1.02 * clean


def test_the_command_the_function_and_the_online_regressor_give_the_same(model, model_file, log, tmp_path):
    path = tmp_path / "forecasts.jsonl"
    done = cli(
        "run", log, "--model", model_file, "--forecasts", path, "--below", 40, "--listen", "off", "--river", "off"
    )
    assert "Of those, 15 had no outcome" in " ".join(done.stdout.split())
    made = sm.forecast(model, log, below=40)
    np.testing.assert_allclose(pd.read_json(path, lines=True)[FORECASTS], made[FORECASTS], rtol=1e-6)
    assert (made["lower"] <= made["adaptive"]).all() and (made["adaptive"] <= made["upper"]).all()

    online = sm.OnlineRegressor(model, below=40)
    for at, x in enumerate(sm.read(log).to_dict("records")):
        online.learn_one(x, x.pop("throughput_mbps"))
        if at in (0, 3, 700, 1999):
            online = pickle.loads(pickle.dumps(online))
            expected = made[3 * at : 3 * at + 3].set_index("horizon_s")[["time", *FORECASTS]]
            assert online.forecast(x["ue_id"]) == expected.to_dict("index")
    assert online.forecast("nobody") == {}


def test_a_released_model_says_to_retrain_and_is_refused_as_a_reload(model, log, tmp_path):
    released = ROOT / "tests/stored/v1/simulated.model"
    assert "retrain" in cli("run", log, "--model", released, "--forecasts", tmp_path / "f.csv", fails=True).stderr
    for ask in (
        lambda: sm.forecast(released, log),
        lambda: sm.OnlineRegressor(released).forecast("a"),
        lambda: forecasting(model).pipeline.check(sm.load(released)),
    ):
        with pytest.raises(sm.UserError, match="retrain"):
            ask()


@pytest.mark.parametrize("ues", [2, 12])
def test_no_targets_span_crosses_a_split(ues):
    data = Dataset.of(simulate(ues=ues, seconds=500, seed=1))
    parts, times, everything = split(data.runs, 0), numbers(data.samples, "time"), np.arange(len(data.samples))
    timeline = Timeline(data.features.slots, data.features.status, times, data.measured)
    ((_, problem),) = horizons._problems(data, parts, [30], timeline, everything, data.outlooks(everything)[1])
    for mask in (parts.is_test, ~parts.is_test, *(mask for fold in parts.folds for mask in fold)):
        assert len(problem.among(mask))
        for at in problem.among(mask):
            assert mask[(data.runs == data.runs[at]) & (times >= times[at]) & (times <= times[at] + 30)].all()


def test_train_shows_each_horizon_beside_its_baselines_and_skips_a_default_that_the_runs_are_too_short_for(tmp_path):
    log = write_log(tmp_path / "log.csv", simulate(ues=20, seconds=90, seed=1))
    done = cli("train", log, "--out", tmp_path / "m", "--trials", 1)
    assert "will not forecast 30s ahead, as the runs are too short" in done.stderr
    shown = [line.split()[:2] for line in done.stdout.splitlines() if line.startswith(("1s ", "5s "))]
    names = ["boosted", "adaptive", "last_value", "moving_average", "harmonic_mean"]
    assert [(horizon, name.rstrip("_0123456789")) for horizon, name in shown] == [
        (h, n) for h in ("1s", "5s") for n in names
    ]
    for horizon, cause in {"30s": "runs are too short", "250ms": "samples come every 1s", "soon": "a length"}.items():
        with pytest.raises(sm.UserError, match=cause):
            sm.train(log, trials=1, horizons=[horizon])


def test_on_real_drives_forecasts_beat_the_last_value_and_their_bounds_and_chances_hold():
    drives = sm.read(real_logs("ucc-5g/train"))
    below = drives["throughput_mbps"].median()
    made = sm.forecast(sm.train(drives, trials=1, horizons=["5s"]), real_logs("ucc-5g/test"), below=below)
    made["measured"] = outcomes(made.assign(throughput_mbps=made["last_value"]), 5)
    made = made.dropna(subset="measured")
    errors = made[["adaptive", "last_value"]].sub(made["measured"], axis=0).abs().sum()
    assert errors["adaptive"] < 0.62 * errors["last_value"]
    assert 0.87 < made["measured"].between(made["lower"], made["upper"]).mean() < 0.95
    assert (made["measured"] < made["lower"]).mean() < 0.07
    assert calibration_error(made["p_below"], made["measured"] < below) < 0.05


def test_parquet_files_hold_what_the_python_api_gives_and_are_no_logs_to_a_second_run(model_file, log, tmp_path):
    paths = tmp_path / "scores.parquet", tmp_path / "forecasts.parquet"
    for _ in range(2):
        options = "--scores", paths[0], "--forecasts", paths[1], "--river", "off", "--listen", "off"
        cli("run", tmp_path, "--model", model_file, *options)
    for path, expected in zip(
        paths, (sm.score(model_file, log, river="off"), sm.forecast(model_file, log)), strict=True
    ):
        pd.testing.assert_frame_equal(pd.read_parquet(path)[expected.columns], expected)
        assert path.stat().st_mode & 0o777 == 0o600


def test_a_parquet_file_that_cannot_be_written_whole_leaves_the_earlier_one(model_file, log, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    (path := tmp_path / "forecasts.parquet").write_bytes(b"earlier")
    options = "--model", model_file, "--forecasts", path, "--river", "off", "--listen", "off"
    done = cli("run", log, *options, fails=True, preexec_fn=small_disk)
    assert "cannot write" in done.stderr and path.read_bytes() == b"earlier" and not list(tmp_path.glob(".*"))


def test_a_second_run_does_not_spoil_a_parquet_file_that_is_being_written(log, tmp_path):
    options = "--scores", (path := tmp_path / "scores.parquet"), "--river", "off"
    (partial := tmp_path / ".scores.parquet.partial").write_bytes(left_by_a_crash := b"x" * (64 << 20))
    with Running(tmp_path, log, "--loop", *options) as first:
        wait_for(lambda: partial.stat().st_size < len(left_by_a_crash))
        assert "another process is writing it" in cli("run", log, *options, "--listen", "off", fails=True).stderr
        first.stop()
    assert len(pd.read_parquet(path)) >= 100_000


def test_a_pipe_is_not_replaced_by_a_parquet_file(log, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "scores.parquet").symlink_to(pipe)
    done = cli("run", log, "--scores", link, "--river", "off", "--listen", "off", fails=True)
    assert "a pipe or a device" in done.stderr and pipe.is_fifo()
