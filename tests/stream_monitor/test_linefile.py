"""Rotation at the worst moment, which a real logrotate seldom hits."""

import os

import pytest

from stream_monitor.outputs.linefile import LineFile


@pytest.mark.parametrize("rotate", [os.unlink, lambda path: os.truncate(path, 0)], ids=["compress", "copytruncate"])
def test_a_line_that_a_rotation_overtakes_is_written_again_under_a_header(tmp_path, monkeypatch, rotate):
    file = LineFile(tmp_path / "lines", append=True)
    file.header = b"header\n"
    file.write(b"one\n")

    def rotate_then_write(descriptor, data):
        monkeypatch.undo()
        rotate(file.path)
        return os.write(descriptor, data)

    monkeypatch.setattr(os, "write", rotate_then_write)
    file.write(b"two\n")
    assert file.path.read_text() == "header\ntwo\n"


def test_lines_written_between_a_copy_and_its_truncation_are_written_again(tmp_path):
    file = LineFile(tmp_path / "lines", append=True, repeat_s=60)
    file.write(b"missed\n")
    os.truncate(file.path, 0)
    file.flush()
    assert file.path.read_text() == "missed\n"
