"""Runs the real command line, and reads what it serves and writes."""

import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pandas as pd
from prometheus_client.parser import text_string_to_metric_families

from harness.ports import free_port

COMMAND = [str(Path(sys.executable).with_name("stream-monitor"))]
BYTES_PER_MBIT = 125_000


def cli(*arguments, fails=False, env=None, **more):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | (env or {}), **more)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode != 0) == fails, done.stderr
    return done


def read_scores(path):
    return pd.read_csv(path, dtype={"ue_id": str, "cell_id": str})


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def fetch(url):
    """The status and the body; status 0 if nothing listens."""
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def named(self, name, **labels):
        return [s for s in self.samples if s.name == f"stream_monitor_{name}" and labels.items() <= s.labels.items()]

    def __call__(self, name, **labels):
        """The sum of the matching series, or None if there is none."""
        found = self.named(name, **labels)
        return sum(sample.value for sample in found) if found else None


class Running:
    """`stream-monitor run` in the background, with its metrics on a free port."""

    def __init__(self, folder, *arguments, env=None, **more):
        self.port = free_port()
        self._log = Path(folder) / f"daemon-{self.port}.log"
        command = [*COMMAND, "run", *map(str, arguments), "--listen", f"127.0.0.1:{self.port}"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}), **more)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.output)
        assert "Traceback" not in self.output, self.output

    @property
    def output(self):
        return self._log.read_text()

    def get(self, path):
        assert self.process.poll() is None, self.output
        return fetch(f"http://127.0.0.1:{self.port}{path}")

    def metrics(self):
        return Metrics(self.get("/metrics")[1])

    def wait_until(self, name, at_least=1, **labels):
        wait_for(lambda: (self.metrics()(name, **labels) or 0) >= at_least)
        return self.metrics()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(60) == 0, self.output

    def kill(self):
        self.process.kill()
        self.process.wait()
