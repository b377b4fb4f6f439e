import json

import numpy as np
import pandas as pd
import pytest

import stream_monitor as sm
from batch_trainer.data.splits import split
from harness.fleets import START, with_fault
from harness.product import cli
from replay.logs import Logs
from replay.simulator import simulate
from stream_monitor.api.evaluation import evaluate_on
from stream_monitor.reports.evaluation import verdict
from tests.support import ROOT, steady_fleet, write_log


@pytest.fixture(scope="module")
def upgraded():
    return simulate(ues=4, seconds=900, seed=7, is_upgraded=True)


@pytest.fixture(scope="module")
def retrained(upgraded):
    return sm.train(upgraded.to_pandas(), trials=1, horizons=["5s"])


def evaluated(samples, *models):
    return evaluate_on(Logs([samples.to_pandas()]), [(f"model-{at}", each) for at, each in enumerate(models)])


def test_its_figures_are_those_of_the_scores_and_its_verdict_is_plain(model, model_file, retrained, tmp_path):
    log = write_log(tmp_path / "log.csv", simulate(ues=4, seconds=600, seed=8, is_upgraded=True))
    retrained.save(tmp_path / "new.model")
    models = "--model", model_file, "--model", tmp_path / "new.model"
    old, new = json.loads(cli("evaluate", log, *models, "--json", "--report", tmp_path / "r.html").stdout)["models"]
    assert (old["verdict"], new["verdict"], new["trained_on_share"]) == (None, "better", 0)
    assert [(each["target"], each["predictor"]) for each in new["results"]] == [
        (target, name) for target in ("next_sample", "5s") for name in ("adaptive", "boosted")
    ]
    scores = [sm.score(each, log, river="off").dropna(subset="last_value") for each in (model, retrained)]
    before, after = ((each["boosted"] - each["throughput_mbps"]).abs().mean() for each in scores)
    result = new["results"][1]
    assert (result["samples"], result["mae"]) == (len(scores[1]), pytest.approx(after))
    assert result["mae_ratio"]["low"] < result["mae_ratio"]["value"] == pytest.approx(after / before)
    assert f"new.model ({retrained.identity}) is better than" in (tmp_path / "r.html").read_text()


def test_swapped_it_is_worse_and_against_itself_the_same_and_a_minute_is_too_few(model, retrained):
    feed = simulate(ues=4, seconds=600, seed=8, is_upgraded=True)
    assert [each.verdict for each in evaluated(feed, retrained, model, retrained).models] == [None, "worse", "same"]
    assert "too few samples" in verdict(evaluated(feed[:240], model, retrained))


def test_it_says_when_a_model_was_trained_on_those_samples_even_renamed_and_replayed(retrained, upgraded):
    again = (
        upgraded[1800:]
        .to_pandas()
        .assign(ue_id=lambda rows: rows["ue_id"] + "/lap2", time=lambda rows: rows["time"] + 9e4)
    )
    fresh = simulate(ues=4, seconds=450, seed=9, is_upgraded=True).to_pandas()
    result = evaluate_on(Logs([pd.concat([fresh, again])]), [("new", retrained)])
    assert result.models[0].trained_on_share == pytest.approx(0.5, abs=0.05) and "flatters" in verdict(result)


def test_a_released_model_is_compared_on_its_scores_alone(model, feed):
    (_, own) = evaluated(feed, sm.load(ROOT / "tests/stored/v1/simulated.model"), model).models
    assert {each.target for each in own.results} == {"next_sample"}


def test_concurrent_ues_are_tested_on_later_samples_and_separate_drives_on_whole_runs():
    runs, seconds = np.repeat(np.arange(10), 300), np.tile(np.arange(300.0), 10)
    for times in (START + seconds, START + seconds + 20 * runs):
        parts = split(runs, 0, times)
        assert times[parts.is_test].min() > times[~parts.is_test].max()
        assert all(times[fitted].max() < times[scored].min() for fitted, scored in parts.folds)
    assert [split(runs, 0, times).kind for times in (seconds, START + seconds + 290 * runs)] == ["runs", "runs"]


def test_train_names_a_fault_in_its_logs_and_can_leave_it_out(caplog):
    log = with_fault(steady_fleet(cells=3, ues=8, seconds=1500, step_s=5), None, 900, 0.1, 1300)
    sm.train(log, trials=1, horizons=[])
    assert "these logs hold a fault from about 2026-01-01 00:17:" in caplog.text and "whole network" in caplog.text
    caplog.clear()
    model = sm.train(log, trials=1, horizons=[], since=str(START + 100), until="2026-01-01T00:15Z")
    assert "fault" not in caplog.text and model.info.ranges["throughput_mbps"].mean == pytest.approx(50, rel=0.02)
    with pytest.raises(sm.UserError, match="the logs run from 2026-01-01 00:00:00 to"):
        sm.train(log, since="2027-01-01")
