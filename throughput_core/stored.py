"""State that survives a restart, as a flat set of named arrays."""

from collections.abc import Mapping
from typing import ClassVar

from throughput_core.jit import Array


class Stored:
    """An object whose state is the arrays, and further `Stored` objects, that `STORED` names.

    Those names and the arrays' types are part of the checkpoint format.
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
            elif part is not None:
                saved = arrays[prefix + name]
                part[: len(saved)] = saved
