"""Nested JSON keys, named by path: `fields.rate`, or `ue_list[].rnti` for a row from each element of a list."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from throughput_core.errors import UserError, printable
from throughput_core.jit import Array

LIST = "[]"
MAX_DEPTH = 8


def leaves(value: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """
    >>> dict(leaves({"t": 1, "ues": [{"radio": {"cqi": 9}}]}))
    {'t': 1, 'ues[].radio.cqi': 9}
    """
    for key, inner in value.items():
        if depth < MAX_DEPTH and isinstance(inner, dict):
            yield from leaves(inner, f"{prefix}{key}.", depth + 1)
        elif depth < MAX_DEPTH and isinstance(inner, list) and LIST not in prefix:
            for element in (each for each in inner if isinstance(each, dict)):
                yield from leaves(element, f"{prefix}{key}{LIST}.", depth + 1)
        elif depth == 1 or not isinstance(inner, dict | list):
            yield prefix + key, inner


def innermost(paths: Iterable[str]) -> list[str]:
    """Without those that only hold others.

    >>> innermost(["cell", "cell.id", "ues", "ues[].rnti", "time"])
    ['cell.id', 'ues[].rnti', 'time']
    """
    paths = list(paths)
    outer = {path[: dot.start()] for path in paths for dot in re.finditer(r"(\[\])?\.", path)}
    return [path for path in paths if path not in outer]


def list_of(path: str) -> str | None:
    return path.partition(LIST)[0] if LIST + "." in path else None


@dataclass
class Shape:
    """The keys that are wanted of an object. A key may itself hold dots, so a path is looked for both ways."""

    values: dict[str, int] = field(default_factory=dict)  # To places in the header.
    objects: dict[str, "Shape"] = field(default_factory=dict)  # Under a key that ends in [], a list of them.

    @classmethod
    def of(cls, paths: Mapping[int, str]) -> "Shape":
        if len({list_of(path) for path in paths.values()} - {None}) > 1 or any(
            p.count(LIST + ".") > 1 for p in paths.values()
        ):
            lists = ", ".join(printable(path) for path in paths.values() if list_of(path))
            raise UserError(f"rows can come from only one list, and these keys name several: {lists}")
        root = cls({path: place for place, path in paths.items() if not list_of(path)})
        for place, path in paths.items():
            *outer, key = path.split(".")
            if outer and outer[0].removesuffix(LIST) not in root.values:
                shape = root
                for name in outer:
                    shape = shape.objects.setdefault(name, cls())
                shape.values[key] = place
        return root

    @property
    def has_list(self) -> bool:
        return any(key.endswith(LIST) or inner.has_list for key, inner in self.objects.items())

    def struct(self, accepted: Mapping[int, Any]) -> type[msgspec.Struct]:
        kinds: dict[str, Any] = {key: accepted[place] for key, place in self.values.items()}
        for key, inner in self.objects.items():
            element: Any = inner.struct(accepted) | None
            kinds[key.removesuffix(LIST)] = list[element] | None if key.endswith(LIST) else element | str | float | bool
        members = [(f"f{number}", kind, None) for number, kind in enumerate(kinds.values())]
        return msgspec.defstruct(
            "Line", members, rename={f"f{number}": key for number, key in enumerate(kinds)}, gc=False
        )

    def from_structs(self, rows: list[Any]) -> Iterator[tuple[int, list[Any], Array | None]]:
        """Each place's values, and for those from a list, which row each is of."""
        for number, key in enumerate([*self.values, *self.objects]):
            name = f"f{number}"
            own = [getattr(row, name, None) for row in rows]
            if number < len(self.values):
                yield self.values[key], own, None
                continue
            owners = None
            if key.endswith(LIST):
                owners = np.repeat(np.arange(len(own)), [len(each or ()) for each in own])
                own = [element for each in own for element in each or ()]
            for place, values, inner_owners in self.objects[key].from_structs(own):
                yield place, values, inner_owners if owners is None else owners

    def arrow_fields(self, types: Mapping[int, pa.DataType]) -> dict[str, pa.DataType]:
        fields = {key: types[place] for key, place in self.values.items()}
        for key, inner in self.objects.items():
            element = pa.struct(inner.arrow_fields(types))
            fields[key.removesuffix(LIST)] = pa.list_(element) if key.endswith(LIST) else element
        return fields

    def from_arrow(self, columns: list[pa.Array]) -> Iterator[tuple[int, pa.Array, Array | None]]:
        """As `from_structs`."""
        for place, column in zip(self.values.values(), columns, strict=False):
            yield place, column, None
        for (key, inner), column in zip(self.objects.items(), columns[len(self.values) :], strict=True):
            owners = np.asarray(column.value_parent_indices()) if key.endswith(LIST) else None
            for place, values, inner_owners in inner.from_arrow(
                (column if owners is None else column.flatten()).flatten()
            ):
                yield place, values, inner_owners if owners is None else owners
