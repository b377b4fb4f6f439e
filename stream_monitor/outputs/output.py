"""What the daemon asks of an output. Each overrides what concerns it."""

from collections.abc import Mapping, Sequence

from stream_monitor.monitoring.events import Event
from stream_monitor.pipeline import Scores
from throughput_core.jit import Array

Origins = Mapping[str, Array]  # Partition, offset and position of each sample; empty for files.


class Output:
    def write(self, scores: Scores, origins: Origins) -> None:
        pass

    def announce(self, events: Sequence[Event]) -> None:
        pass

    def flush(self) -> None:
        """Make what was written durable."""

    def close(self) -> None:
        pass
