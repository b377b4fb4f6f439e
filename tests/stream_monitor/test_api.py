import doctest
import gc
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from river import evaluate, metrics
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import stream_monitor as sm
from harness.product import cli, read_scores
from replay.simulator import simulate
from stream_monitor.monitoring.buckets import Buckets
from tests.support import ROOT, real_logs
from throughput_core.state.keytable import KeyTable


def stream(samples):
    for x in samples.to_dict("records"):
        yield x, x.pop("throughput_mbps")


def one_by_one(online, samples):
    steps = evaluate.iter_progressive_val_score(stream(samples), online, metrics.MAE(), yield_predictions=True)
    return np.float32([step["Prediction"] for step in steps])


def test_score_equals_the_scores_file_from_paths_and_from_frames(log, model_file, tmp_path):
    cli("run", log, "--model", model_file, "--scores", tmp_path / "scores.csv", "--listen", "off")
    for model, data in ((model_file, str(log)), (sm.load(model_file), sm.read(log))):
        pd.testing.assert_frame_equal(
            sm.score(model, data), read_scores(tmp_path / "scores.csv"), check_dtype=False, rtol=1e-6
        )


@pytest.mark.parametrize("rows", [slice(None), slice(1000, 3000)], ids=["several batches", "a slice"])
def test_a_large_or_sliced_frame_scores_like_its_file(tmp_path, rows):
    frame = simulate(ues=10, seconds=4000, seed=4).to_pandas()
    frame["radio_type"] = pd.array(np.random.default_rng(0).choice(["4G", "5G"], len(frame)), "str")
    frame["throughput_mbps"] *= np.where(frame["radio_type"] == "5G", 4, 1)
    model = sm.train(frame[:3000], trials=1, horizons="1s")
    frame[rows].to_csv(path := tmp_path / "log.csv", index=False)
    for scored in (partial(sm.score, river="off"), sm.forecast):
        pd.testing.assert_frame_equal(scored(model, frame[rows]), scored(model, path))


def test_train_gives_the_commands_model_from_paths_and_its_trees_from_frames(log, tmp_path):
    cli("train", log, "--out", tmp_path / "model", "--trials", 2, "--seed", 3, "--horizon", "2s")
    expected = sm.load(tmp_path / "model")
    assert sm.train([log], trials=2, seed=3, horizons="2s").identity == expected.identity
    np.testing.assert_array_equal(
        sm.train(sm.read(log), trials=2, seed=3, horizons="2s").main.nodes, expected.main.nodes
    )


def test_a_frame_is_read_like_a_file_and_left_as_it_was():
    columns = {"Rnti": [70, 70, 71], "DL": [1000, -1, "3000"], "RSRP": [-80, None, 2147483647], "Technology": "LTE"}
    frame = pd.DataFrame(columns, index=pd.date_range("2024-03-14 09:30", periods=3, freq="s"))
    samples = sm.read(before := frame.copy(), column={"ue_id": "Rnti", "throughput": "DL"}, unit="kbps")
    expected = {"ue_id": ["70", "71"], "time": [1710408600.0, 1710408602], "throughput_mbps": [1.0, 3]}
    pd.testing.assert_frame_equal(samples, pd.DataFrame(expected | {"radio_type": "4G", "rsrp_dbm": [-80, np.nan]}))
    pd.testing.assert_frame_equal(before, frame)
    assert samples.attrs["rejected"] == {"negative": 1}


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: sm.read(pd.DataFrame({"rate": [1]})), "column={'throughput': 'NAME'}"),
        (lambda: sm.read(pd.DataFrame({"dl_brate": [1]})), "add `unit`"),
        (lambda: sm.read("absent.csv", unit="knots"), "such as bps"),
        (
            lambda: sm.train(pd.DataFrame({"throughput_mbps": [1.0] * 99}), no_history=True),
            "`no_history` needs context",
        ),
        (lambda: sm.train(pd.DataFrame({"throughput_mbps": [1.0] * 99}), input="wall"), "no log has a column 'wall'"),
        (lambda: sm.score(None, "absent.csv"), "no such file"),
    ],
)
def test_errors_speak_of_keywords_and_not_of_flags(call, complaint):
    with pytest.raises(sm.UserError) as refusal:
        call()
    assert complaint in str(refusal.value) and "--" not in str(refusal.value)


def test_the_online_regressor_gives_adaptive_inside_rivers_evaluator_on_real_drives():
    model, samples = sm.train(real_logs("ucc-5g/train"), trials=1, horizons=[]), sm.read(real_logs("ucc-5g/test"))
    np.testing.assert_array_equal(
        one_by_one(sm.OnlineRegressor(model), samples), sm.score(model, samples, river="off")["adaptive"]
    )


def test_it_reads_odd_values_as_score_does(model, feed):
    samples, random = feed.to_pandas()[:900].astype(object), np.random.default_rng(0)
    samples["time"] = pd.to_datetime(samples["time"], unit="s")
    for name, odd in {
        "radio_type": ["lte", "NR_NSA", None, "Wi-Fi"],
        "rsrp_dbm": [None, np.nan, "-90", 2147483647, 0, np.float32(-99)],
        "cell_id": [None, "-", 7, 7.0],
        "direction": ["UL", "downlink"],
        "active": [True, "no", 0, None],
    }.items():
        samples.loc[random.random(900) < 0.3, name] = pd.Series(
            [odd[k] for k in random.integers(len(odd), size=900)], dtype=object
        )
    scores = sm.score(model, samples, river="off")
    np.testing.assert_array_equal(one_by_one(sm.OnlineRegressor(model), samples), scores["adaptive"])


def test_its_questions_and_impossible_labels_leave_no_trace_and_it_can_be_pickled(model, feed):
    samples, online = feed.to_pandas(), sm.OnlineRegressor(model)
    for x, mbps in stream(samples[:500]):
        online.predict_one(x), online.predict_one(x | {"ue_id": "stranger"})
        online.learn_one(x, float("nan")), online.learn_one(x, -1), online.learn_one(x, mbps)
    saved = pickle.dumps(online)
    assert len(saved) < 2e6
    expected = sm.score(model, samples, river="off")["adaptive"]
    np.testing.assert_array_equal(one_by_one(pickle.loads(saved), samples[500:]), expected[500:])
    np.testing.assert_array_equal(one_by_one(online.clone(), samples), expected)


def test_without_a_ue_or_a_time_it_follows_one_series_by_the_second(model, feed):
    samples = feed.to_pandas()[::5].drop(columns=["ue_id", "time"])
    np.testing.assert_array_equal(
        one_by_one(sm.OnlineRegressor(model), samples), sm.score(model, samples, river="off")["adaptive"]
    )


def test_the_boosted_regressor_passes_scikit_learns_checks():
    results = check_estimator(sm.BoostedRegressor(trials=2))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_fits_any_table_with_gaps_large_numbers_and_negative_targets():
    random = np.random.default_rng(0)
    x = np.column_stack([1.7e9 + random.uniform(0, 20, 2000), random.normal(size=2000), np.full(2000, np.nan)])
    y = -1e6 + 5 * (x[:, 0] > 1.7e9 + 10) - x[:, 1] ** 2
    assert cross_val_score(sm.BoostedRegressor(trials=3), x, y, cv=2).min() > 0.85


@pytest.mark.parametrize(("start", "unknown"), [(0, 2**31 - 1), (1.7e9, 0)])
def test_a_far_off_mark_for_unknown_does_not_blur_the_other_values(start, unknown):
    random = np.random.default_rng(0)
    is_known, values = random.random(3000) < 0.45, random.uniform(0, 50, 3000)
    x, y = np.where(is_known, start + values, unknown)[:, np.newaxis], np.where(is_known, 20 * values, 500)
    assert sm.BoostedRegressor(trials=1).fit(x, y.astype(np.float16)).score(x, y) > 0.98


def test_its_cross_validation_keeps_groups_whole():
    random, groups = np.random.default_rng(0), np.arange(900) % 30
    x, y = random.normal(size=(30, 2))[groups], random.normal(size=30)[groups]  # Nothing carries over to another group.
    assert (
        sm.BoostedRegressor(trials=2).fit(x, y).cv_score_
        < 0.5
        < 0.9
        < sm.BoostedRegressor(trials=2).fit(x, y, groups).cv_score_
    )


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testfile(
        str(ROOT / "docs/python.md"), module_relative=False, optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert result.attempted > 15 and not result.failed


IMPORT_EVERYTHING = """
import csv, gc, importlib, logging, os, pkgutil, signal, sys
import stream_monitor
assert not {"numpy", "pandas", "numba"} & set(sys.modules), "the API is not lazy"
import kafka, matplotlib, numba, optuna, pyarrow, river.base, sklearn.ensemble

def state():
    names = "", "kafka", "optuna", "stream_monitor", "batch_trainer", "replay", "throughput_core"
    loggers = [(each.level, each.propagate, list(each.handlers)) for each in map(logging.getLogger, names)]
    process = gc.get_threshold(), dict(os.environ), signal.pthread_sigmask(signal.SIG_BLOCK, []), sys.stdout, sys.stderr
    return loggers, process, dict.copy(matplotlib.rcParams), csv.field_size_limit()

before = state()
for package in ("throughput_core", "replay", "batch_trainer", "stream_monitor"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
assert state() == before
assert all(getattr(stream_monitor, name) for name in stream_monitor.__all__)
"""


def test_importing_is_lazy_and_changes_no_global_state():
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=True)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_times_since_the_start_are_read_as_seconds(unit):
    times = pd.to_timedelta([0, 60, 120, 180], "s").as_unit(unit)
    frame = pd.DataFrame({"time": times, "throughput_mbps": [1.0, 2, 3, 4]})
    for data in (frame, frame.set_index("time").rename_axis(None)):
        assert np.diff(sm.read(data)["time"]).tolist() == [60, 60, 60]


def test_columns_with_two_levels_of_names_are_refused():
    frame = pd.DataFrame({("throughput_mbps", ""): [1.0], ("radio", "rsrp_dbm"): [-90]})
    with pytest.raises(sm.UserError, match="several levels"):
        sm.read(frame)


def test_paths_are_taken_as_people_write_them(model, log, monkeypatch):
    monkeypatch.setenv("HOME", str(log.parent))
    model.save(log.with_name("city.model"))
    expected = sm.read(log)
    assert sm.read("~/log.csv", input=None).equals(expected) and sm.read(log.parent.glob("*.csv")).equals(expected)
    assert sm.OnlineRegressor("~/city.model").predict_one({}) == sm.OnlineRegressor(model).predict_one({})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model, log: sm.read(""), "no logs"),
        (lambda model, log: sm.read([]), "no logs"),
        (lambda model, log: sm.read(log, input="nope"), "no column 'nope'"),
        (lambda model, log: sm.train(log, seed=-1), "`seed`"),
        (lambda model, log: sm.OnlineRegressor(model, max_ues=0), "`max_ues`"),
        (lambda model, log: sm.OnlineRegressor(model, max_ues=1e6), "whole number"),
    ],
)
def test_a_bad_argument_is_named(model, log, call, cause):
    with pytest.raises(sm.UserError, match=cause):
        call(model, log)


def test_score_counts_what_it_left_out(model):
    assert sm.score(model, pd.DataFrame({"throughput_mbps": [1, -1, 2]})).attrs["rejected"] == {"negative": 1}


def test_the_online_regressor_takes_rows_and_gaps_of_pandas(model, log):
    samples, plain, online = sm.read(log)[:50], sm.OnlineRegressor(model), sm.OnlineRegressor(model)
    for (x, y), (_, row) in zip(stream(samples), samples.drop(columns="throughput_mbps").iterrows(), strict=True):
        assert online.predict_one(row) == plain.predict_one(x)
        online.learn_one(row, pd.NA)
        online.learn_one(row, y)
        plain.learn_one(x, y)


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_the_boosted_regressor_follows_a_smooth_target_in_any_unit(unit):
    x, new = np.random.default_rng(0).uniform(0, 1, (2, 5000, 1))
    boosted = sm.BoostedRegressor(trials=1).fit(x, np.sin(60 * x[:, 0]) * unit)
    assert boosted.score(new, np.sin(60 * new[:, 0]) * unit) > 0.98 and boosted.cv_score_ < 0.2


def test_each_call_gives_its_memory_back_at_once(model, feed):
    def tables():
        return sum(isinstance(each, KeyTable | Buckets) for each in gc.get_objects())

    frame = feed.to_pandas()
    gc.collect()
    before = tables()
    gc.disable()
    try:
        sm.score(model, frame)
        sm.OnlineRegressor(model).learn_one({"ue_id": "a"}, 1.0)
        assert tables() == before
    finally:
        gc.enable()
