"""What tests need from outside, and the files that they make."""

import os
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client import generate_latest

from harness.fleets import START
from harness.product import Metrics
from replay.logs import Logs
from stream_monitor.service import Service
from stream_monitor.settings import RunSettings
from stream_monitor.sources.files import FileSource
from stream_monitor.status import Status
from throughput_core.samples import numbers
from throughput_core.wire import csv_lines

ROOT = Path(__file__).parents[1]


def unavailable(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or unavailable(f"{name} on the PATH")


def real_logs(name):
    path = ROOT.parent / "shared" / "data" / name
    return path if path.exists() else unavailable(f"the public logs in ../shared/data ({name})")


def write_log(path, samples):
    path.write_bytes(csv_lines(samples, header=True))
    return path


def damaged_copies(data, flips=2500):
    """A zip file cut short, or with one bit flipped: mostly in its headers and directory, which no checksum guards."""
    chance = random.Random(0)
    headers = [entry.start() + k for entry in re.finditer(b"PK\x03\x04", data) for k in range(200)]
    directory = range(data.index(b"PK\x01\x02"), len(data))
    for places in (headers, directory, range(len(data))) * (flips // 3):
        at = chance.choice(places)
        yield data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]
    for _ in range(flips // 20):
        yield data[: chance.choice([chance.randrange(len(data)), chance.choice(directory)])]


def service(model=None, status=None, publishes_forecasts=False, **settings):
    """The daemon's parts, for samples that a test hands to its pipeline."""
    defaults = {"river": "off", "listen": "off"}
    source = FileSource(Logs([]), status or Status())
    return Service(source, model, RunSettings(**defaults | settings), publishes_forecasts=publishes_forecasts)


def process(service, samples):
    return service.pipeline.process(samples, numbers(samples, "time"))


def scrape(service):
    return Metrics(generate_latest(service.registry).decode())


def steady_fleet(cells=8, ues=10, seconds=1200, step_s=2):
    """Simulated: every UE gets about 50 Mbit/s."""
    times, ue = (
        each.ravel() for each in np.meshgrid(np.arange(0.0, seconds, step_s), range(cells * ues), indexing="ij")
    )
    return pd.DataFrame(
        {
            "ue_id": pd.Categorical.from_codes(ue, [f"ue-{k}" for k in range(cells * ues)]),
            "cell_id": pd.Categorical.from_codes(ue // ues, [f"cell-{k}" for k in range(cells)]),
            "time": START + times,
            "throughput_mbps": np.random.default_rng(0).gamma(25, 2, len(ue)).round(2),
            "rsrp_dbm": -90.0,
            "sinr_db": 15.0,
            "radio_type": "5G",
        }
    )
