import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batch_trainer.data.splits import split
from harness.product import cli, read_scores
from tests.support import real_logs, write_log
from throughput_core.forest.model import Model


def test_describe_gives_the_papers_table_2():
    done = cli("describe", real_logs("5gophers/distance.csv"), "--by", "distance_in_meters", "--json")
    group = json.loads(done.stdout)["groups"]["50"]
    assert group["samples"] == 486
    assert [round(group["throughput_mbps"][key], 2) for key in ("mean", "median", "std")] == [925.28, 734.02, 604.43]


def test_describe_groups_by_a_field_or_by_the_logs_own_column():
    def groups(by):
        return json.loads(cli("describe", real_logs("ucc-5g/test"), "--by", by, "--json").stdout)["groups"]

    assert len(groups("cell_id")) == 56
    assert list(groups("PINGLOSS"))[-1] == "(missing)"


def test_describe_shows_columns_and_what_was_left_out_as_text(tmp_path):
    (tmp_path / "log.csv").write_text("DL (kbps),cell_id,note\n5,[red]\x1b[2J,x\n-5,b,x\n,b,x\n")
    shown = cli("describe", tmp_path / "log.csv", "--by", "cell_id").stdout
    for row in (
        r"DL \(kbps\) +throughput_mbps +kbps",
        "Ignored: note",
        "negative +1",
        "no_throughput +1",
        r"\[red\]\\x1b",
    ):
        assert re.search(row, shown)


@given(sizes=st.lists(st.integers(20, 300), min_size=1, max_size=20), seed=st.integers(0, 99))
def test_a_split_keeps_runs_whole_or_tests_only_on_what_comes_later(sizes, seed):
    runs = np.repeat(np.arange(len(sizes)), sizes)
    parts = split(runs, seed)
    assert 0.15 <= parts.is_test.mean() <= 0.55
    assert not any((mask & parts.is_test).any() for fold in parts.folds for mask in fold)
    for fitted, scored in [(~parts.is_test, parts.is_test), *parts.folds]:
        shared = set(runs[fitted]) & set(runs[scored])
        assert not ((parts.kind == "runs") and shared)
        for run in shared:
            assert np.flatnonzero(fitted & (runs == run)).max() < np.flatnonzero(scored & (runs == run)).min()


def test_training_repeats_exactly_under_a_seed_and_records_its_sources(feed, tmp_path):
    log = write_log(tmp_path / "drives.csv", feed)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        done = cli("train", log, "--out", tmp_path / name, "--trials", 3, "--seed", seed, "--horizon", "5s")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != (tmp_path / "c").read_bytes()
    assert re.search(r"last_value +[\d.]+", done.stdout) and "lower than that of repeating" in done.stdout
    assert [(each.name, each.samples) for each in Model.load(tmp_path / "a").info.sources] == [("drives.csv", 2000)]


def test_a_model_no_better_than_the_last_value_is_called_so(tmp_path):
    walk = 500 + np.random.default_rng(0).normal(size=600).cumsum()
    log = write_log(tmp_path / "walk.csv", pa.record_batch({"throughput_mbps": walk}))
    shown = cli("train", log, "--out", tmp_path / "model", "--trials", 2).stdout
    assert "no better than repeating the last value" in shown and "too few runs" in shown


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--input", "doubled"], "a copy of the throughput"),
        (["--input", "decibels"], "a copy of the throughput"),
        (["--column", "distance_m=doubled"], "a copy of the throughput"),
        (["--input", "UL_bitrate"], "same second's traffic"),
        (["--input", "seq_num"], "only identifies"),
        (["--input", "absent"], "no log has a column"),
    ],
)
def test_an_input_that_gives_the_target_away_is_refused(feed, tmp_path, options, why):
    table = feed.to_pandas().assign(doubled=lambda t: 2 * t["throughput_mbps"], decibels=lambda t: np.log(t["doubled"]))
    table.to_csv(tmp_path / "log.csv", index=False)
    assert why in cli("train", tmp_path / "log.csv", "--out", tmp_path / "model", *options, fails=True).stderr


def test_many_runs_that_are_too_short_are_called_so(tmp_path):
    rows = np.arange(900)
    table = pd.DataFrame({"ue_id": rows % 300, "time": 1.7e9 + rows // 300, "throughput_mbps": rows % 7})
    table.to_csv(tmp_path / "log.csv", index=False)
    assert "runs are too short" in cli("train", tmp_path / "log.csv", "--out", tmp_path / "model", fails=True).stderr


def test_a_planning_model_predicts_places_from_context_and_the_users_own_inputs(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"run": np.arange(900) // 30, "distance_m": random.choice([25, 100], 900)})
    table["wall"] = random.choice(["glass", "brick"], 900)
    table["throughput_mbps"] = 20_000 / table["distance_m"] / np.where(table["wall"] == "brick", 2, 1) + random.normal(
        0, 30, 900
    )
    table.to_csv(tmp_path / "log.csv", index=False)
    cli("train", tmp_path / "log.csv", "--out", tmp_path / "model", "--no-history", "--input", "wall", "--trials", 2)

    (tmp_path / "places.csv").write_text("Name;Distance_m;Wall;IMSI\n=cmd();25;Glass;1\nyard;100;brick;2\n")
    places = pd.read_csv(io.StringIO(cli("predict", tmp_path / "places.csv", "--model", tmp_path / "model").stdout))
    assert places["boosted"].tolist() == pytest.approx([800, 100], abs=25)
    assert (places["lower"] < places["boosted"]).all() and (places["boosted"] < places["upper"]).all()
    assert places["Name"].tolist() == ["'=cmd()", "yard"] and "IMSI" not in places

    cli(
        "run",
        tmp_path / "log.csv",
        "--model",
        tmp_path / "model",
        "--scores",
        tmp_path / "scores.csv",
        "--listen",
        "off",
    )
    scores = read_scores(tmp_path / "scores.csv")
    assert (scores["adaptive"] - scores["throughput_mbps"]).abs().mean() < 35


def test_a_planning_model_learns_what_a_place_delivers_and_not_how_often_traffic_pauses(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"run": np.arange(900) // 30, "sinr_db": random.choice([0, 20], 900)})
    table["active"] = random.random(900) < 0.5
    table["throughput_mbps"] = table["active"] * (10 + 4 * table["sinr_db"] + random.normal(0, 2, 900)).clip(0)
    table.to_csv(tmp_path / "log.csv", index=False)
    cli("train", tmp_path / "log.csv", "--out", tmp_path / "model", "--no-history", "--trials", 2)
    (tmp_path / "places.csv").write_text("sinr_db\n0\n20\n")
    places = pd.read_csv(io.StringIO(cli("predict", tmp_path / "places.csv", "--model", tmp_path / "model").stdout))
    assert places["boosted"].tolist() == pytest.approx([10, 90], abs=2)


def test_compare_copes_with_a_log_of_zeros(tmp_path):
    log = write_log(tmp_path / "log.csv", pa.record_batch({"throughput_mbps": np.zeros(200)}))
    assert "no model is better" in cli("compare", log, "--grid", 1, "--report", tmp_path / "report.html").stdout


def test_compare_prints_the_same_figures_as_its_json(feed, tmp_path):
    command = "compare", write_log(tmp_path / "log.csv", feed[:900]), "--by", "radio_type", "--grid", 1
    summary, shown = (
        json.loads(cli(*command, "--json").stdout),
        cli(*command, "--report", tmp_path / "report.html").stdout,
    )
    assert len(summary["models"]) == 12
    assert [search["trials"] for search in summary["searches"].values()] == [1, 1]
    for name, result in summary["models"].items():
        assert re.search(rf"{name}( \*)? +{result['test']['mae']:.2f} +{result['test']['rmse']:.2f}", shown)
        assert re.search(rf"{name} +{result['train']['mae']:.2f}", shown)
        assert re.search(rf"{name} +{result['groups']['5G']['test']['mae']:.2f}", shown)
        assert result["mae_ratio_interval"][0] <= result["mae_ratio"] <= result["mae_ratio_interval"][1]
    assert summary["models"]["RF-LS-BPT"]["mae_ratio"] < 0.9
    assert "Boosting against bagging" in (tmp_path / "report.html").read_text()


def test_training_gives_the_same_file_on_one_thread_and_stops_its_searches_by_itself(log, tmp_path):
    for threads in ("1", "2"):
        done = cli("train", log, "--out", tmp_path / threads, "--horizon", "5s", env={"OMP_NUM_THREADS": threads})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
    assert all(9 <= int(count) < 60 for count in re.search(r"Trials +(\d+) +(\d+)", done.stdout).groups())
