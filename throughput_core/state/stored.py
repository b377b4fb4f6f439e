"""State that survives a restart, as a flat set of named arrays."""

from collections.abc import Mapping
from typing import ClassVar

from throughput_core.jit import Array


class Stored:
    """An object whose state is the arrays, and further `Stored` objects, that `STORED` names.

    Those names, and those of the arrays' fields, are part of the checkpoint format. Whatever a checkpoint
    lacks stays as a new object has it, so a new array or field needs no migration.
    """

    STORED: ClassVar[tuple[str, ...]]

    def rows_in_use(self, name: str) -> int | None:
        """How much of an array holds state, if not all of it."""
        return None

    def snapshot(self, prefix: str = "") -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for name in self.STORED:
            part = getattr(self, name)
            if isinstance(part, Stored):
                arrays |= part.snapshot(f"{prefix}{name}.")
            elif part is not None:
                arrays[prefix + name] = part[: self.rows_in_use(name)]
        return arrays

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        for name in self.STORED:
            part = getattr(self, name)
            if isinstance(part, Stored):
                part.restore(arrays, f"{prefix}{name}.")
            elif part is not None and prefix + name in arrays:
                _fill(part, arrays[prefix + name])


def _fill(array: Array, saved: Array) -> None:
    """Copy by name. What was not saved keeps its value, and what is no longer known is dropped."""
    if array.dtype.names and saved.dtype.names:
        for field in set(array.dtype.names) & set(saved.dtype.names):
            _fill(array[field], saved[field])
    else:
        array[tuple(map(slice, saved.shape))] = saved
