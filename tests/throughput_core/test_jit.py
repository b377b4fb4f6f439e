import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PROBE = """
from throughput_core.accuracy import COVERAGE
from throughput_core.jit import kernel

@kernel
def coverage():
    return COVERAGE
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the core, with a kernel in another package that reads one of its constants."""
    shutil.copytree(ROOT / "throughput_core", tmp_path / "throughput_core", ignore=shutil.ignore_patterns("__py*"))
    (tmp_path / "stream_monitor").mkdir()
    (tmp_path / "stream_monitor/__init__.py").write_text(PROBE)
    return tmp_path


def start(folder):
    """What the kernel returns, and whether it came from the cache."""
    script = "from stream_monitor import coverage; print(coverage(), bool(coverage.stats.cache_hits))"
    return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=folder, text=True, env={}).strip()


def test_a_change_in_any_source_recompiles_a_kernel(installed):
    assert [start(installed), start(installed)] == ["0.9 False", "0.9 True"]
    accuracy = installed / "throughput_core/accuracy.py"
    accuracy.write_text(accuracy.read_text().replace("COVERAGE = 0.9", "COVERAGE = 0.5"))
    assert start(installed) == "0.5 False"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_replaced(installed, suffix):
    start(installed)
    (cached,) = installed.rglob(f"*.{suffix}")
    cached.write_bytes(cached.read_bytes()[:40])
    assert [start(installed), start(installed)] == ["0.9 False", "0.9 True"]
