"""What a cell was like at each hour of the last week.

An hour with a fault in it is kept apart, and counts only if that hour had faults on several days: what happens
every night is the cell's habit.
"""

import math

import numpy as np

from throughput_core.jit import Array, Record, shared

_DAYS, _HOURS = 7, 8 * 24
_SHORTEST_S = 900  # Less says too little of an hour.
_LEVEL, _UES = range(2)
_STEPS, _LEAST = 400.0, 1e-4  # An hour is stored as a logarithm: 0 if it is unknown, and below 0 with a fault.

WEEK = np.dtype([("hours", "i2", (2, _HOURS))])
STATE = (
    ("half_hour", "i8"),  # Since 1970.
    *((name, "f4", 2) for name in ("hour_sums", "hour_periods")),
    ("hour_faults", "f4"),
    # On earlier days around this time; NaN if unknown.
    *((name, "f4") for name in ("daily_level", "least_daily_level", "least_daily_ues", "days")),
)


@shared
def note_level(cell: Record, level: float) -> None:
    cell.hour_sums[_LEVEL] += level
    cell.hour_periods[_LEVEL] += 1


@shared
def note_ues(cell: Record, ues: float, is_faulty: bool) -> None:
    cell.hour_sums[_UES] += ues
    cell.hour_periods[_UES] += 1
    cell.hour_faults += is_faulty


@shared
def follow(cell: Record, week: Record, time: float, period_s: float) -> None:
    if math.floor(time / 1800) != cell.half_hour:
        _turn(cell, week.hours, math.floor(time / 1800), period_s)


@shared
def _turn(cell: Record, hours: Array, half_hour: int, period_s: float) -> None:
    ended, hour = cell.half_hour // 2, half_hour // 2
    if hour != ended:
        for kind in (_LEVEL, _UES):
            if cell.half_hour and cell.hour_periods[kind] * period_s >= _SHORTEST_S:
                stored = 1 + round(_STEPS * math.log1p(cell.hour_sums[kind] / cell.hour_periods[kind] / _LEAST))
                hours[kind, ended % _HOURS] = -stored if cell.hour_faults else stored
            cell.hour_sums[kind] = cell.hour_periods[kind] = 0
            for later in range(ended + 1, min(hour, ended + _HOURS) + 1 if cell.half_hour else 0):
                hours[kind, later % _HOURS] = 0
        cell.hour_faults = 0
    cell.half_hour, neighbour = half_hour, hour + 2 * (half_hour % 2) - 1
    cell.daily_level, cell.least_daily_level, cell.days = _earlier_days(hours[_LEVEL], hour, neighbour)
    cell.least_daily_ues = _earlier_days(hours[_UES], hour, neighbour)[1]


@shared
def _earlier_days(hours: Array, hour: int, neighbour: int) -> tuple[float, float, int]:
    """The mean, the least, and of how many. Each day counts with the lower of the two nearest hours."""
    total, days, least, faulty_days, faulty = 0.0, 0, np.inf, 0, 0.0
    for day in range(1, _DAYS + 1):
        own, beside = hours[(hour - 24 * day) % _HOURS], hours[(neighbour - 24 * day) % _HOURS]
        if own == 0:
            continue
        stored = min(abs(own), abs(beside)) if beside else abs(own)
        if own < 0 or (beside < 0 and -beside < own):
            faulty_days, faulty = faulty_days + 1, max(faulty, stored)
            stored = own
        if stored > 0:
            total, days, least = total + stored, days + 1, min(least, stored)
    if faulty_days > 1:
        return (
            _restored(min(total / days, faulty) if days else faulty),
            _restored(min(least, faulty)),
            days + faulty_days,
        )
    return (_restored(total / days), _restored(least), days) if days else (np.nan, np.nan, 0)


@shared
def _restored(stored: float) -> float:
    return _LEAST * math.expm1((stored - 1) / _STEPS)
