"""State that survives a restart, as a flat set of named arrays."""

from collections.abc import Mapping
from typing import ClassVar

from throughput_core.jit import Array


class Stored:
    """An object whose state is the arrays, and further `Stored` objects, that `STORED` names.

    Those names, and those of the arrays' fields, are part of the checkpoint format. Whatever a checkpoint
    lacks stays as a new object has it, so a new array or field needs no migration.
    """

    STORED: ClassVar[tuple[str, ...]] = ()
    depends_on_model: ClassVar[bool] = False  # If so, it starts afresh under another model.

    def parts(self) -> Mapping[str, "Array | Stored"]:
        return {name: getattr(self, name) for name in self.STORED}

    def rows_in_use(self, name: str) -> int | None:
        """How much of an array holds state, if not all of it."""
        return None

    def snapshot(self) -> dict[str, Array]:
        """The arrays themselves, and no copies."""
        arrays: dict[str, Array] = {}
        for name, part in self.parts().items():
            if isinstance(part, Stored):
                arrays |= {f"{name}.{inner}": array for inner, array in part.snapshot().items()}
            else:
                arrays[name] = part[: self.rows_in_use(name)]
        return arrays

    def restore(self, arrays: Mapping[str, Array], is_same_model: bool = True) -> None:
        for name, part in self.parts().items():
            if not isinstance(part, Stored):
                if name in arrays:
                    fill(part, arrays[name])
            elif is_same_model or not part.depends_on_model:
                own = {key.removeprefix(f"{name}."): each for key, each in arrays.items() if key.startswith(f"{name}.")}
                part.restore(own, is_same_model)


class Parts(Stored):
    """Several objects' state as one."""

    def __init__(self, parts: Mapping[str, Array | Stored]) -> None:
        self._parts = parts

    def parts(self) -> Mapping[str, Array | Stored]:
        return self._parts


def fill(array: Array, saved: Array) -> None:
    """Copy by name. What was not saved keeps its value, and what is no longer known is dropped."""
    if array.dtype.names and saved.dtype.names:
        for field in set(array.dtype.names) & set(saved.dtype.names):
            fill(array[field], saved[field])
    else:
        array[tuple(map(slice, saved.shape))] = saved
