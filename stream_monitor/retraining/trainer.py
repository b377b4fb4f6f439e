"""The child process that trains a candidate. It writes no file, and cannot outlive its daemon."""

import ctypes
import io
import math
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

_SET_PARENT_DEATH_SIGNAL = 1


def restrain(daemon_pid: int, most_mb: int) -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != daemon_pid:
        sys.exit("its daemon has gone")
    os.nice(19)
    resource.setrlimit(resource.RLIMIT_DATA, (most_mb << 20, most_mb << 20))
    with suppress(OSError):  # If memory runs out all the same, this process goes first.
        Path("/proc/self/oom_score_adj").write_text("1000")


def train_candidate(job_json: str) -> None:
    """Its imports take seconds, so they come after the limits."""
    import msgspec
    import pyarrow as pa

    from batch_trainer.data.dataset import Dataset
    from batch_trainer.fitting.training import train
    from replay.ordering import in_time_order
    from stream_monitor.retraining.training import Job
    from throughput_core.forest.model import Source
    from throughput_core.samples import has

    job = msgspec.json.decode(job_json, type=Job)
    samples = in_time_order(pa.ipc.open_stream(sys.stdin.buffer.read()).read_next_batch())
    data = Dataset.of(samples, [name for name in job.inputs if has(samples, name)])
    horizons = job.horizons if min(job.horizons, default=math.inf) >= 0.9 * data.cadence.step_s else None
    sources = [Source("the feed", len(samples))]
    train(data, sources, trials=job.trials, seed=0, horizons=horizons, first=job.first).model.write(
        file := io.BytesIO()
    )
    sys.stdout.buffer.write(file.getvalue())


if __name__ == "__main__":
    restrain(int(sys.argv[1]), int(sys.argv[2]))
    train_candidate(sys.argv[3])
