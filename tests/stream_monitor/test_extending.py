"""A fifth predictor and a new feature need no change to the pipeline, and break no stored file."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from batch_trainer.data.dataset import Dataset
from batch_trainer.fitting.training import train
from harness.product import BYTES_PER_MBIT, read_scores
from replay.logs import Logs
from stream_monitor import service as assembly
from stream_monitor.outputs.scores import SCORE_NAMES
from tests.stored.test_released_formats import restarted
from tests.support import process, scrape, service
from throughput_core.errors import UserError
from throughput_core.features import groups
from throughput_core.features.history import FeatureGroup
from throughput_core.forest.model import Model
from throughput_core.predictors.predictor import Predictor
from throughput_core.samples import numbers
from throughput_core.state.keytable import SideTable

RELEASE = Path(__file__).parents[1] / "stored/v1"


class FleetMean(Predictor):
    name, STORED = "fleet_mean", ("sums",)

    def __init__(self):
        self.sums = np.zeros(2)

    def predict(self, questions):
        return np.full((1, len(questions)), self.sums[0] / max(self.sums[1], 1))

    def learn(self, questions, measured):
        self.sums += np.nansum(measured), np.isfinite(measured).sum()


class Peak(FeatureGroup):
    name, features, STORED = "peak", ("peak_to_level",), ("series",)

    def __init__(self, series):
        self.series = SideTable(np.dtype([("peak", "f4")]), series)

    def advance(self, context, mbps, core, scaling, out):
        peaks = self.series.rows["peak"]
        for i, slot in enumerate(core.slots):
            out[0, i] = peaks[slot] / core.scale[i]
            peaks[slot] = np.fmax(peaks[slot], mbps[i])


@pytest.fixture
def extended(monkeypatch):
    standard = assembly.standard_predictors
    monkeypatch.setattr(assembly, "standard_predictors", lambda *needs: [FleetMean(), *standard(*needs)])
    monkeypatch.setattr(groups, "FEATURE_GROUPS", (Peak, *groups.FEATURE_GROUPS))


def test_a_released_model_and_checkpoint_give_the_same_scores(extended, tmp_path):
    shutil.copy(RELEASE / "checkpoint", tmp_path)
    daemon, *_ = restarted(tmp_path, Model.load(RELEASE / "simulated.model"))
    scores = process(daemon, Logs([RELEASE / "recording"]).read_all())
    expected = read_scores(RELEASE / "scores.csv")[list(SCORE_NAMES)].to_numpy().T
    np.testing.assert_allclose(list(map(scores.of, SCORE_NAMES)), expected, rtol=1e-4)
    assert "peak_to_level" in daemon.pipeline.history.names and np.isfinite(scores.of("fleet_mean")).all()


def test_the_new_predictor_has_gauges_and_a_row_in_the_table(extended, model, feed):
    scores = process(daemon := service(model, windows=["1h"]), feed)
    error = np.abs(scores.of("fleet_mean") - numbers(feed, "throughput_mbps"))[5:].mean()
    assert scrape(daemon)("mae_bytes_per_second", predictor="fleet_mean") == pytest.approx(error * BYTES_PER_MBIT)
    assert daemon.view.closing_tables()[0].rows[0][0] == "fleet_mean"


def test_both_survive_a_restart_and_their_removal_breaks_no_checkpoint(extended, monkeypatch, feed, model, tmp_path):
    newer = train(Dataset.of(feed), [], trials=1, seed=0).model
    assert newer.info.features.index("peak_to_level") in newer.main.features_used
    before, _, save = restarted(tmp_path / "before", newer, river="auto")
    process(before, feed[:300])
    save()
    for name in ("after", "without"):
        shutil.copytree(tmp_path / "before", tmp_path / name)
    after, *_ = restarted(tmp_path / "after", newer, river="auto")
    np.testing.assert_equal(process(after, feed[300:400]).mbps, process(before, feed[300:400]).mbps)

    monkeypatch.undo()
    assert np.isfinite(process(restarted(tmp_path / "without", model)[0], feed[300:400]).of("last_value")).all()
    with pytest.raises(UserError, match="features that this release lacks, so upgrade: peak_to_level"):
        service(newer)


def test_rivers_forest_keeps_its_features_when_one_is_added(request, model, feed, tmp_path):
    before, _, save = restarted(tmp_path / "before", model, river="auto")
    process(before, feed[:1500])
    save()
    shutil.copytree(tmp_path / "before", tmp_path / "after")
    request.getfixturevalue("extended")
    after, *_ = restarted(tmp_path / "after", model, river="auto")
    np.testing.assert_array_equal(*(process(each, feed[1500:1600]).of("river") for each in (before, after)))
