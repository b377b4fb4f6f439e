"""What daemons tell each other through `--cells-topic`."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from stream_monitor.monitoring.cells.periods import PERIOD, READINGS
from throughput_core.jit import Array

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Sum = Annotated[float, msgspec.Meta(ge=0, le=1e18)]
_Time = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
_Readings = Annotated[
    list[Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]], msgspec.Meta(min_length=READINGS, max_length=READINGS)
]
_MOST_PARTITIONS = 10_000


class Sums(msgspec.Struct, tag="sums/1"):
    """One daemon's part of a cell's period. From `cell` on, the fields are those of PERIOD."""

    group: str
    cell_id: str | None
    cell: Annotated[int, msgspec.Meta(ge=1)]
    end: _Time
    recorded_shift: _Time
    roots: _Sum
    rates: _Sum
    highest_root: _Sum
    lowest_root: _Sum
    heard: _Count
    ues: _Count
    own: _Count
    untimely: _Count
    readings: _Readings
    with_readings: _Readings


class Report(msgspec.Struct, tag="report/1"):
    """How far a daemon has got with some partitions of the feed. It follows the sums that it speaks of."""

    group: str
    partitions: Annotated[list[_Count], msgspec.Meta(max_length=_MOST_PARTITIONS)]
    sent_through: _Time | None
    announced_through: _Time | None  # The events of their cells have been written.
    is_idle: bool


decode = msgspec.json.Decoder(Sums | Report).decode


def as_periods(parts: Sequence[Sums]) -> Array:
    return np.array([(part.cell % 2**64, *msgspec.structs.astuple(part)[3:]) for part in parts], PERIOD)


def as_sums(periods: Array, group: str, names: Sequence[str | None]) -> list[Sums]:
    columns = (periods[name].tolist() for name in PERIOD.names or ())
    return [Sums(group, *row) for row in zip(names, *columns, strict=True)]
