"""Each folder here was written by a release, and must open in every later one. Never rewrite one."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness.product import read_scores
from replay.logs import Logs
from stream_monitor import challenger
from stream_monitor.checkpoint import StateFolder
from stream_monitor.monitor import Monitor
from stream_monitor.partitions import Homes
from stream_monitor.scorer import SCORE_NAMES, Scorer
from tests.support import damaged_copies
from throughput_core.errors import UserError
from throughput_core.forest.model import Model
from throughput_core.samples import numbers


def restarted(folder, model, river="off"):
    monitor = Monitor(Scorer(model, river), {"1m": 60})
    state, homes = StateFolder(folder), Homes(monitor.scorer.history)
    progress = state.load(monitor, homes, "samples", "group")
    return monitor, progress.offsets, lambda: state.save(monitor, homes, progress)


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("v[0-9]*")), ids=lambda path: path.name)
def test_a_released_model_and_checkpoint_go_on_as_they_would_have(release, tmp_path):
    shutil.copy(release / "checkpoint", tmp_path)
    monitor, offsets, _ = restarted(tmp_path, Model.load(release / "simulated.model"))
    samples, expected = Logs([release / "recording"]).read_all(), read_scores(release / "scores.csv")
    scores = monitor.process(samples, numbers(samples, "time"))
    assert offsets == {0: 1}
    np.testing.assert_allclose(scores.mbps, expected[list(SCORE_NAMES)].to_numpy().T, rtol=1e-4)
    assert len(Logs([release / "scores.csv"]).read_all()) == len(samples)


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_river_is_restored_unless_its_version_has_changed(model, feed, tmp_path, monkeypatch, caplog, is_upgraded):
    before, _, save = restarted(tmp_path / "before", model, "auto")
    before.process(feed[:100], numbers(feed[:100], "time"))
    save()
    shutil.copytree(tmp_path / "before", tmp_path / "after")
    if is_upgraded:
        monkeypatch.setattr(challenger, "version", lambda _: "99.0")
    after, *_ = restarted(tmp_path / "after", model, "auto")
    first, second = (each.process(feed[100:120], numbers(feed[100:120], "time")).mbps for each in (before, after))
    assert np.array_equal(first, second) != is_upgraded
    assert ("River starts cold" in caplog.text) == is_upgraded


def test_a_damaged_checkpoint_is_set_aside_or_was_not_harmed(tmp_path):
    release, set_aside = Path(__file__).with_name("v1"), 0
    model, state = Model.load(release / "simulated.model"), StateFolder(tmp_path)

    def restored(data):
        (tmp_path / "checkpoint").write_bytes(data)
        monitor = Monitor(Scorer(model, max_ues=100), {})
        offsets = state.load(monitor, Homes(monitor.scorer.history), "samples", "group").offsets
        return offsets and [offsets, *(part.tobytes() for part in monitor.scorer.adaptive.snapshot().values())]

    whole = (release / "checkpoint").read_bytes()
    expected = restored(whole)
    for data in damaged_copies(whole, flips=900):
        assert restored(data) == (expected if (tmp_path / "checkpoint").exists() else {})
        set_aside += not (tmp_path / "checkpoint").exists()
    assert set_aside > 400


def test_a_damaged_member_name_is_replaced(tmp_path):
    (tmp_path / "lock").write_bytes(b"stream-monitor-\xff" + b"0" * 40)
    member = StateFolder(tmp_path).member
    assert re.fullmatch("[a-z0-9-]+", member) and (tmp_path / "lock").read_text() == f"{member}\n"


def test_a_state_folder_that_others_can_write_is_refused(tmp_path):
    (tmp_path / "checkpoint").touch()
    tmp_path.chmod(0o777)
    with pytest.raises(UserError, match="writable by no other"):
        StateFolder(tmp_path)
