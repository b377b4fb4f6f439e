from dataclasses import replace

import pytest

from tests.support import damaged_copies
from throughput_core.errors import UserError
from throughput_core.forest.model import FORMAT, Model


def test_a_model_opens_as_it_was_saved(model, model_file):
    loaded = Model.load(model_file)
    assert (loaded.info, loaded.identity) == (model.info, model.identity)


def test_a_damaged_file_is_refused_or_was_not_harmed(model, model_file, tmp_path):
    path, refusals = tmp_path / "damaged.model", 0
    for data in damaged_copies(model_file.read_bytes()):
        path.write_bytes(data)
        try:
            assert Model.load(path).identity == model.identity
        except UserError as error:
            assert f"{path} is damaged" in str(error)
            refusals += 1
    assert refusals > 1000


def test_a_newer_file_asks_for_an_upgrade(model, tmp_path):
    with (tmp_path / "future.model").open("wb") as file:
        replace(FORMAT, version=FORMAT.version + 1).write(file, model.info, {})
    with pytest.raises(UserError, match=r"newer .* upgrade"):
        Model.load(tmp_path / "future.model")
