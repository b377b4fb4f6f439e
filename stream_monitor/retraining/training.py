"""Runs the trainer, without waiting for it."""

import os
import subprocess
import sys
import threading

import msgspec
import pyarrow as pa

from stream_monitor.settings import RetrainSettings
from throughput_core.errors import UserError, printable
from throughput_core.fields import FIELDS
from throughput_core.forest.model import Model, Settings
from throughput_core.samples import Samples

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Job(msgspec.Struct, frozen=True):
    """The samples follow on standard input, and the model comes back on standard output."""

    trials: int
    inputs: tuple[str, ...]
    horizons: tuple[float, ...]
    first: tuple[Settings, ...]


class Training:
    def __init__(self, samples: Samples, current: Model, settings: RetrainSettings) -> None:
        info, self._minutes = current.info, settings.most_minutes
        job = Job(
            settings.trials,
            tuple(each.name for each in info.inputs if each.name not in FIELDS),
            tuple(each.seconds for each in info.horizons),
            (info.settings, *(each.settings for each in info.horizons)),
        )
        arguments = os.getpid(), settings.most_mb, msgspec.json.encode(job).decode()
        command = [sys.executable, "-P", "-m", f"{__package__}.trainer", *map(str, arguments)]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_MONITOR_")}
        pipe = subprocess.PIPE
        try:  # In a session of its own, so that Ctrl-C reaches only the daemon.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment | _ONE_THREAD, start_new_session=True
            )
        except OSError as error:
            raise UserError(f"the trainer did not start: {error.strerror}") from error
        self._model, self._failure = b"", ""
        self._thread = threading.Thread(target=self._attend, args=(samples,), daemon=True)
        self._thread.start()

    def is_done(self, wait_s: float = 0) -> bool:
        self._thread.join(wait_s)
        return not self._thread.is_alive()

    def model_file(self) -> bytes:
        if self._failure:
            raise UserError(f"the trainer {self._failure}")
        return self._model

    def cancel(self) -> None:
        self._process.kill()
        self._thread.join()

    def _attend(self, samples: Samples) -> None:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), samples.schema) as stream:
            stream.write_batch(samples)
        try:
            self._model, errors = self._process.communicate(sink.getvalue().to_pybytes(), 60 * self._minutes)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
            self._failure = f"took more than {self._minutes:g} minutes"
            return
        if (code := self._process.returncode) < 0:
            self._failure = f"was ended by signal {-code}"
        elif code:
            self._failure = "failed: " + printable(errors.decode(errors="replace").strip().rpartition("\n")[2])
