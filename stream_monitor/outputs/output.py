"""What the daemon asks of an output."""

from collections.abc import Mapping
from typing import Protocol

from stream_monitor.pipeline import Scores
from throughput_core.jit import Array

Origins = Mapping[str, Array]  # Partition, offset and position of each sample; empty for files.


class Output(Protocol):
    def write(self, scores: Scores, origins: Origins) -> None: ...

    def flush(self) -> None:
        """Make what was written durable."""

    def close(self) -> None: ...
