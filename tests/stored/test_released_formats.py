"""Each folder here was written by a release, and must open in every later one. Never rewrite one."""

import re
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from harness.product import read_scores
from replay.logs import Logs
from stream_monitor.checkpoint import FORMAT, StateFolder
from stream_monitor.monitoring.events import Event
from stream_monitor.outputs.events import EventFile
from stream_monitor.outputs.forecasts import forecast_rows
from stream_monitor.outputs.scores import SCORE_NAMES
from stream_monitor.retraining.record import Record
from stream_monitor.sources.kafka.ue_partitions import UePartitions
from tests.support import damaged_copies, process, service
from throughput_core.errors import UserError
from throughput_core.forest.model import Model
from throughput_core.predictors import river


def restarted(folder, model, **settings):
    daemon, state = service(model, **settings), StateFolder(folder)
    own = {"ue_partitions": UePartitions(daemon.pipeline.history)}
    progress = state.load(daemon.pipeline, own, "samples", "group")
    return daemon, progress.offsets, lambda: state.save(daemon.pipeline, own, progress)


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("v[0-9]*")), ids=lambda path: path.name)
def test_a_released_model_and_checkpoint_go_on_as_they_would_have(release, tmp_path):
    shutil.copy(release / "checkpoint", tmp_path)
    daemon, offsets, _ = restarted(tmp_path, Model.load(release / "simulated.model"))
    samples, expected = Logs([release / "recording"]).read_all(), read_scores(release / "scores.csv")
    scores = process(daemon, samples)
    assert offsets == {0: 1}
    np.testing.assert_allclose(list(map(scores.of, SCORE_NAMES)), expected[list(SCORE_NAMES)].to_numpy().T, rtol=1e-4)
    assert len(Logs([release / "scores.csv"]).read_all()) == len(samples)


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_river_is_restored_unless_its_version_has_changed(model, feed, tmp_path, monkeypatch, caplog, is_upgraded):
    before, _, save = restarted(tmp_path / "before", model, river="auto")
    process(before, feed[:100])
    save()
    shutil.copytree(tmp_path / "before", tmp_path / "after")
    if is_upgraded:
        monkeypatch.setattr(river, "version", lambda _: "99.0")
    after, *_ = restarted(tmp_path / "after", model, river="auto")
    first, second = (process(each, feed[100:120]).mbps["river"] for each in (before, after))
    assert np.array_equal(first, second) != is_upgraded
    assert ("River starts cold" in caplog.text) == is_upgraded


def test_a_damaged_checkpoint_is_set_aside_or_was_not_harmed(tmp_path, caplog):
    caplog.set_level("CRITICAL")  # A captured error would keep its frames, and so each pipeline: gigabytes in all.
    release, set_aside = Path(__file__).with_name("v1"), 0
    model, state = Model.load(release / "simulated.model"), StateFolder(tmp_path)

    def restored(data):
        (tmp_path / "checkpoint").write_bytes(data)
        pipeline = service(model, max_ues=100).pipeline
        offsets = state.load(pipeline, {}, "samples", "group").offsets
        return offsets and [offsets, *(part.tobytes() for part in pipeline.snapshot().values())]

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


def test_open_forecasts_and_what_they_had_taught_go_on_as_they_would_have(tmp_path):
    release = Path(__file__).with_name("v2")
    shutil.copy(release / "checkpoint", tmp_path)
    daemon, *_ = restarted(tmp_path, Model.load(release / "simulated.model"), publishes_forecasts=True)
    made = forecast_rows(process(daemon, Logs([release / "recording"]).read_all()), {}).to_pandas()
    names = ["horizon_s", "boosted", "adaptive", "lower", "upper"]
    np.testing.assert_allclose(made[names], read_scores(release / "forecasts.csv")[names], rtol=1e-4)


def test_a_released_checkpoints_cells_keep_their_levels_and_collapses(tmp_path):
    release = Path(__file__).with_name("v1")
    with FORMAT.read(release / "checkpoint") as (_, json, arrays):
        rows = arrays["cells.table.rows"]
        rows["is_collapsed"][1] = True
    with (tmp_path / "checkpoint").open("wb") as file:
        replace(FORMAT, version=1).write(file, msgspec.json.decode(json), arrays)
    levels = (rows["level"] * (rows["periods"] > 0))[1:]
    health = restarted(tmp_path, Model.load(release / "simulated.model"))[0].monitors.cells.health
    standings = [health.standing(slot) for slot in range(1, len(rows))]
    assert [each.normal_mbps or 0 for each in standings] == pytest.approx(levels.tolist()) and levels.any()
    assert [each.state for each in standings[:2]] == ["collapsed", None]


def test_a_released_record_resumes_its_promoted_model_on_probation(tmp_path):
    release = Path(__file__).with_name("v2")
    shutil.copytree(release / "models", tmp_path / "models")
    given = Model.load(release / "simulated.model")
    record = Record(tmp_path, given)
    promoted, earlier = record.resume()
    assert (promoted.identity, earlier) == (next(release.glob("models/*.model")).stem, given)
    stored = msgspec.json.decode((release / "models/record.json").read_bytes())
    assert [msgspec.to_builtins(record.entry(promoted))] == stored["models"]


def test_released_events_keep_their_keys_and_are_appended_to(tmp_path):
    released = Path(__file__).with_name("v2").joinpath("events.jsonl").read_bytes()
    (path := tmp_path / "events.jsonl").write_bytes(released)
    with closing(EventFile(path, append=True)) as file:
        file.announce(msgspec.json.Decoder(Event).decode_lines(released))
    assert path.read_bytes() == 2 * released
