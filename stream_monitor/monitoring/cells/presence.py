"""Whether a cell that is normally busy has lost its active UEs."""

import math

from stream_monitor.monitoring.cells.level import FEWEST_UES
from stream_monitor.monitoring.cells.rules import Rules
from throughput_core.jit import Record, shared

_FEWEST_PERIODS = 8
_DEVIATIONS = 5.0
_LEAST_UNSEEN = 0.21
_LEAST_DEVIATION = 0.1  # Of the usual number.

STATE = tuple((name, "f4") for name in ("usual_ues", "ues_variance", "counted", "quiet_periods"))


@shared
def restart(cell: Record) -> None:
    cell.usual_ues = cell.ues_variance = cell.counted = cell.quiet_periods = 0


@shared
def expected(cell: Record) -> float:
    usual: float = cell.usual_ues
    return usual if math.isnan(cell.least_daily_ues) else min(usual, cell.least_daily_ues)


@shared
def is_busy(cell: Record) -> bool:
    """A lone series may yet turn out to be a phone that moves on, so it takes a day."""
    is_known = cell.counted >= _FEWEST_PERIODS and (cell.days > 0 or not cell.is_load)
    return bool(is_known and expected(cell) >= (0.9 if cell.is_load else FEWEST_UES))


@shared
def is_quiet(cell: Record, ues: float, share: float, rules: Rules) -> bool:
    """Whether at most that share of its UEs is left, which is far beyond how their number varies."""
    usual = expected(cell)
    # UEs that come and go at random would vary by their mean, and a count that was steady may yet show some of that.
    unseen = 0.0 if cell.is_load else usual * max(1 / (1 + cell.counted / 4), _LEAST_UNSEEN)
    deviation = max(math.sqrt(cell.ues_variance + unseen), _LEAST_DEVIATION * usual)
    return is_busy(cell) and ues <= share * usual and usual - ues > _DEVIATIONS / rules.sensitivity * deviation


@shared
def learn(cell: Record, ues: float, rules: Rules) -> None:
    cell.counted += 1
    fall = max(cell.usual_ues - ues, 0.0)  # A rise, as when a feed starts, says nothing about falls.
    cell.usual_ues += max(1 / cell.counted, rules.recent_rate) * (ues - cell.usual_ues)
    cell.ues_variance += max(1 / cell.counted, rules.normal_rate) * (2 * fall**2 - cell.ues_variance)
