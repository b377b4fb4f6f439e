"""A bounded table from 64-bit keys to rows, which reuses the row least recently seen."""

from collections.abc import Mapping

import numpy as np

from throughput_core.jit import Array, inline, kernel
from throughput_core.samples import NO_KEY
from throughput_core.state.pages import untouched_zeros
from throughput_core.state.stored import Stored

NO_SLOT = 0  # Slot 0 anchors the recency ring, so that zeroed memory is an empty table.

# A small table frees nothing, as holding this many rows costs nothing.
_IN_USE, _EVICTED = range(2)  # Counts: of slots, and of live keys pushed out for lack of room.
_ALWAYS_KEPT = 16_384

_NODE = np.dtype([("key", "u8"), ("seen", "f8"), ("chain", "u4"), ("older", "u4"), ("newer", "u4")], align=True)


class KeyTable(Stored):
    """Rows of `row_type`, one for each key. Memory is only touched as rows come into use.

    >>> table = KeyTable(np.dtype("f8"), capacity=2, idle_s=60)
    >>> slots, is_new = table.find(np.array([7, 8, 7, 9, 8], np.uint64), np.zeros(5))
    >>> slots.tolist(), is_new.tolist()
    ([1, 2, 1, 2, 1], [True, True, False, True, True])
    """

    STORED = ("counts", "nodes", "rows")

    def __init__(self, row_type: np.dtype[np.void], capacity: int, idle_s: float) -> None:
        self.capacity, self.idle_s = capacity, float(idle_s)
        self.counts = np.zeros(2, np.int64)
        self.nodes = untouched_zeros(capacity + 1, _NODE)
        self.rows = untouched_zeros(capacity + 1, row_type)
        self._buckets = untouched_zeros(1 << capacity.bit_length(), np.uint32)

    def __len__(self) -> int:
        return int(self.counts[_IN_USE])

    @property
    def evictions(self) -> int:
        return int(self.counts[_EVICTED])

    def find(self, keys: Array, now: Array) -> tuple[Array, Array]:
        """Each key's slot, and whether it just got it. The caller resets a new key's row."""
        return _find(self.nodes, self._buckets, self.counts, self.idle_s, keys, now)

    def peek(self, keys: Array) -> tuple[Array, Array]:
        """As `find`, but a new key gets NO_SLOT, and nothing changes."""
        return _peek(self.nodes, self._buckets, keys)

    def release(self, slots: Array) -> None:
        """Let these rows be used again as soon as they are the least recently seen."""
        self.nodes["seen"][slots] = -np.inf

    def seen_since(self, time: float) -> Array:
        """The slots of the keys seen at or after `time`."""
        return np.flatnonzero(self.nodes["seen"][1 : len(self) + 1] >= time) + 1

    def rows_in_use(self, name: str) -> int | None:
        return None if name == "counts" else len(self) + 1

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        super().restore(arrays)
        _index(self.nodes, self._buckets, len(self))


class SideTable(Stored):
    """A further row for each slot of a key table, for another owner."""

    STORED = ("rows",)

    def __init__(self, row_type: np.dtype[np.void], table: KeyTable) -> None:
        self._table = table
        self.rows = untouched_zeros(len(table.rows), row_type)

    def rows_in_use(self, name: str) -> int | None:
        return len(self._table) + 1


class OptionalSideTable(SideTable):
    """One that most feeds never need. A checkpoint leaves it out until it has been used."""

    _is_used = False

    def use(self) -> Array:
        self._is_used = True
        return self.rows

    def snapshot(self) -> dict[str, Array]:
        return super().snapshot() if self._is_used else {}

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        super().restore(arrays)
        self._is_used = bool(arrays)


@inline
def _bucket(key: np.uint64, bucket_count: int) -> np.uint64:
    return (key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32) & np.uint64(bucket_count - 1)


@kernel
def _index(nodes: Array, buckets: Array, used: int) -> None:
    for slot in range(1, used + 1):
        bucket = _bucket(nodes[slot].key, len(buckets))
        nodes[slot].chain = buckets[bucket]
        buckets[bucket] = slot


@inline
def _search(nodes: Array, buckets: Array, key: np.uint64) -> int:
    slot: int = buckets[_bucket(key, len(buckets))]
    while slot != NO_SLOT and nodes[slot].key != key:
        slot = nodes[slot].chain
    return slot


@kernel
def _peek(nodes: Array, buckets: Array, keys: Array) -> tuple[Array, Array]:
    slots = np.empty(len(keys), np.uint32)
    for i, key in enumerate(keys):
        slots[i] = _search(nodes, buckets, key)
    return slots, slots == NO_SLOT


@kernel
def _find(nodes: Array, buckets: Array, counts: Array, idle_s: float, keys: Array, now: Array) -> tuple[Array, Array]:
    slots = np.empty(len(keys), np.uint32)
    is_new = np.zeros(len(keys), np.bool_)
    # A pass without dependent loads lets the cache misses of a large table overlap.
    for i in range(len(keys)):
        slots[i] = buckets[_bucket(keys[i], len(buckets))]
    for i in range(len(keys)):
        if nodes[slots[i]].key != keys[i]:
            slots[i] = nodes[slots[i]].chain

    ring = nodes[NO_SLOT]
    for i, key in enumerate(keys):
        if key == NO_KEY:
            slots[i] = NO_SLOT
            continue
        slot, bucket = slots[i], _bucket(key, len(buckets))
        if nodes[slot].key != key:
            slot = _search(nodes, buckets, key)

        if slot == NO_SLOT:
            is_new[i] = True
            oldest = ring.newer
            is_idle = now[i] - nodes[oldest].seen > idle_s
            if counts[_IN_USE] == len(nodes) - 1 or (is_idle and counts[_IN_USE] >= _ALWAYS_KEPT):
                counts[_EVICTED] += not is_idle
                slot = oldest
                old_bucket = _bucket(nodes[slot].key, len(buckets))
                if buckets[old_bucket] == slot:
                    buckets[old_bucket] = nodes[slot].chain
                else:
                    before = buckets[old_bucket]
                    while nodes[before].chain != slot:
                        before = nodes[before].chain
                    nodes[before].chain = nodes[slot].chain
            else:
                counts[_IN_USE] += 1
                slot = np.uint32(counts[_IN_USE])
                nodes[slot].older = nodes[slot].newer = slot
            nodes[slot].key = key
            nodes[slot].chain = buckets[bucket]
            buckets[bucket] = slot

        node = nodes[slot]
        nodes[node.older].newer, nodes[node.newer].older = node.newer, node.older
        node.older, node.newer = ring.older, NO_SLOT
        nodes[ring.older].newer = slot
        ring.older = slot
        node.seen = now[i]
        slots[i] = slot
    return slots, is_new
