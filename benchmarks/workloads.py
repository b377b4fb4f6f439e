"""The logs, models and stopwatches that the benchmarks share."""

import os
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from harness.product import COMMAND
from replay.logs import Logs
from replay.playback import as_fleet
from throughput_core.wire import csv_lines

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("DATA", ROOT.parent / "shared" / "data"))
SCRATCH = ROOT / ".cache" / "bench"
MODELS = SCRATCH / "models"  # Each run of the benchmarks trains them afresh.
COUNTERS = {"column": {"throughput": "down"}, "unit": "bit/2m"}


class Finished(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def peak_mb(process):
    """The kernel's own high-water mark."""
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def timed(*command):
    SCRATCH.mkdir(parents=True, exist_ok=True)
    log, peak, began = SCRATCH / "output.log", 0, time.perf_counter()
    with log.open("w") as output, psutil.Popen(list(map(str, command)), stdout=output, stderr=output) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak = peak_mb(process)
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.SubprocessError(log.read_text())
    return Finished(time.perf_counter() - began, peak, log.read_text())


def product(*arguments):
    return timed(*COMMAND, *arguments)


def side_by_side(contenders, rounds=3):
    """Each one's best time, taking turns so that a noisy moment hits all alike."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            began = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - began)
    return best


@cache
def recorded(name):
    return Logs([DATA / name]).read_all()


def model_file(name="ucc-5g/train", *options):
    if not (path := MODELS / f"{'-'.join(map(str, (name, *options))).replace('/', '-')}.model").exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        product("train", DATA / name, "--out", path, *options)
    return path


def fleet(ues, samples):
    """The ucc-5g test drives, multiplied into concurrent UEs."""
    for played in as_fleet(recorded("ucc-5g/test"), ues, loop=True):
        yield played.part(0, samples)
        if (samples := samples - len(played.times)) <= 0:
            return


def fleet_file(ues, samples, columns=()):
    path = SCRATCH / f"fleet-{ues}-{samples}{''.join(f'-{name}' for name in columns)}.csv"
    if not path.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".partial").open("wb") as file:
            for number, played in enumerate(fleet(ues, samples)):
                file.write(csv_lines(played.samples.select(columns) if columns else played.samples, header=number == 0))
        path.with_suffix(".partial").rename(path)
    return path
