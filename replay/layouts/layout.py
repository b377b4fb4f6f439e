"""What a layout says."""

from collections.abc import Mapping
from dataclasses import dataclass, field

RUN = "run"  # Tells runs apart in a log without a UE column.
UNIT, DURATION = "unit", "duration_ms"  # Of each row's throughput.


@dataclass(frozen=True)
class Column:
    name: str
    unit: str | None = None  # Where the name does not give it.
    missing: tuple[float | str, ...] = ()  # Values that mean "no reading".
    values: Mapping[str, str] = field(default_factory=dict)  # Lower-case text to its meaning.
    within: str | None = None  # A column that must be put before this one to complete it.
    is_exact: bool = False  # Other spellings of its name mean something else.
    is_local: bool = False  # An ID that other logs give to others.
    needs_traffic: bool = False  # A flag that only holds if the sample carried some.


def named(*names: str) -> tuple[Column, ...]:
    return tuple(Column(name) for name in names)


@dataclass(frozen=True)
class Layout:
    name: str
    marks: tuple[str, ...]  # The columns that identify it.
    # For each field, the columns that may hold it, best first. Other fields use `COMMON`.
    columns: Mapping[str, tuple[Column, ...]]
    uplink: tuple[Column, ...] = ()  # The throughput in that direction.
