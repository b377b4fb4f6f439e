"""Which partition each UE comes from, to notice a wrong key and to forget a partition that moved."""

import numpy as np

from throughput_core.features.history import FIRST, Features, History
from throughput_core.jit import Array, kernel
from throughput_core.state.keytable import SideTable


class UePartitions(SideTable):
    """The partition that each UE's samples come from."""

    def __init__(self, history: History) -> None:
        super().__init__(np.dtype([("partition", "i4"), ("has_strayed", "?")]), history.series)
        self._history = history

    def note(self, features: Features, partitions: Array) -> Array:
        """Gives the samples whose UE has, for the first time, come from a second partition."""
        return np.flatnonzero(_note(self.rows, features.slots, features.status, partitions))

    def forget(self, partition: int) -> None:
        self._history.forget(np.flatnonzero(self.rows["partition"][: len(self._history.series) + 1] == partition))


@kernel
def _note(rows: Array, slots: Array, status: Array, partitions: Array) -> Array:
    strays = np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        row = rows[slot]
        if status[i] == FIRST:
            row.partition, row.has_strayed = partitions[i], False
        elif row.partition != partitions[i] and not row.has_strayed:
            row.has_strayed = strays[i] = True
    return strays
