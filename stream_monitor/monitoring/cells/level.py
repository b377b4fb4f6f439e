"""What a cell's UEs get, against what they normally do.

A *level* is the mean square root of a period's votes. The last few periods are compared in three ways: with the normal,
with the recent level before them (a step), and through a slow mean (a lasting shortfall). How far chance goes follows
from the spread between the UEs and their number, times a factor that the cell learns for each comparison.

A cell's own counter is its *load*, which falls at night and has no spread. It is held to the least of earlier days.
"""

import math

import numpy as np

from stream_monitor.monitoring.cells import week
from stream_monitor.monitoring.cells.periods import READINGS
from stream_monitor.monitoring.cells.rules import LONGEST_WINDOW, Rules
from throughput_core.jit import Array, Record, kernel, shared

FEWEST_UES = 3
_FEWEST_PERIODS, _FEWEST_DAYS = 3, 3
_MOST_OF_ONE = 4.0  # No vote counts for more than this many of the others.
_AGAINST_NORMAL, _LASTING, _STEP, _COMPARISONS = range(4)
# What is learned takes effect only once it has aged, or a slide would drag the normal along and pass for noise.
_IN_FORCE, _AGEING, _NEWEST = range(3)

# Chosen on fleets built from the training drives, and on the training days of the cell counters.
_DEVIATIONS = 4.1
_LEAST_NOISE = (0.63, 0.22, 0.39)  # The factors that a cell starts with.
_NOISE_PRIOR_PERIODS, _NOISE_PERIODS = 600, 3000
_SPREAD_PRIOR_PERIODS, _LEAST_SPREAD = 400, 0.05
_FEW_UES = 12  # A mean of few votes has a long lower tail.
_SETTLED_PERIODS, _YOUNG_VARIANCE = 20, 0.6
_LOAD_VARIANCE = 0.02
# Shares of a rate. However quiet a cell is, a fall must go this far.
_DEGRADED, _EACH_PERIOD = 0.55, 0.7
_LOAD_DEGRADED, _LOAD_STEP, _LOAD_EACH_PERIOD, _LOAD_AFTER_STEP, _UNKNOWN_LOAD_STEP = 0.33, 0.28, 0.5, 0.65, 0.1
COLLAPSED_SHARE, RECOVERED_SHARE = 0.25, 0.7

STATE = (
    ("judged_at", "f8"),  # The end of the window's last period. The window is newest first.
    *((name, "f4", LONGEST_WINDOW) for name in ("levels", "kind_levels", "spreads", "counts")),
    *((name, "f4") for name in ("filled", "periods", "recent", "lasting", "spread")),
    *(("normals", "f4", 3), ("ages", "f4", 3), ("noise", "f4", (3, _COMPARISONS))),
    *((name, "f4", READINGS) for name in ("readings", "normal_readings")),
    ("is_load", "?"),
)
# It takes hours to see a cell's own noise, so the others' counts too. These sums weigh each by how long it has learned.
COMMON = np.dtype([("periods", "f8"), ("spread", "f8"), ("noise", "f8", _COMPARISONS)])


@shared
def contribute(cell: Record, common: Record) -> None:
    weight = 0.0 if cell.is_load else min(cell.ages[_IN_FORCE], cell.periods, _NOISE_PERIODS)
    common.periods += weight
    common.spread += weight * cell.spread
    for k in range(_COMPARISONS):
        common.noise[k] += weight * cell.noise[_IN_FORCE, k]


@shared
def push(cell: Record, period: Record, rules: Rules, common: Record, learns: bool) -> None:
    """Add a period to the window. The one that leaves it is learned from, so a fault's first periods never are."""
    if not 0 < period.end - cell.judged_at <= rules.forget_s:
        cell.filled, cell.recent = 0, min(cell.recent, period.roots / period.ues)
        cell.readings[:] = np.nan
    if cell.filled >= rules.window and learns:
        _learn(cell, rules.window - 1, rules, common)
    for ring in (cell.levels, cell.kind_levels, cell.spreads, cell.counts):
        for k in range(LONGEST_WINDOW - 1, 0, -1):
            ring[k] = ring[k - 1]
    ues, highest, roots, rates = period.ues, np.float64(period.highest_root), period.roots, period.rates
    if ues >= FEWEST_UES:
        capped = min(highest, _MOST_OF_ONE * (roots - highest) / (ues - 1))
        roots, rates = max(roots - highest + capped, 0.0), rates - highest**2 + capped**2
    cell.levels[0], cell.counts[0] = roots / ues, ues
    cell.kind_levels[0] = (roots - period.lowest_root) / (ues - 1) if ues >= FEWEST_UES else roots / ues
    cell.spreads[0] = min(max(ues * rates / roots**2 - 1, 0.0), ues) if roots > 0 else cell.spread
    cell.filled, cell.judged_at = min(cell.filled + 1, rules.window), period.end
    week.note_level(cell, cell.levels[0])
    if cell.periods:
        cell.lasting += rules.recent_rate * (
            min(cell.levels[0], 2 * max(cell.recent, cell.normals[_IN_FORCE])) - cell.lasting
        )
    for k in range(READINGS):
        if period.with_readings[k]:
            cell.readings[k] = _followed(cell.readings[k], period.readings[k] / period.with_readings[k], 0.5)


@shared
def _followed(mean: float, value: float, rate: float) -> float:
    return value if math.isnan(mean) else mean if math.isnan(value) else mean + rate * (value - mean)


@shared
def _learn(cell: Record, oldest: int, rules: Rules, common: Record) -> None:
    level = cell.levels[oldest]
    if cell.periods == 0:
        cell.normal_readings[:] = cell.readings
        cell.noise[:] = 0
        # One absurd period must not set the normal, or all others would look low.
        cell.normals[_NEWEST] = cell.recent = cell.lasting = min(level, 2 * min(cell.levels[0], cell.levels[1]))
    elif is_ready(cell, rules):
        rate = 1 / min(cell.periods, _NOISE_PERIODS)
        for k, shortfall in enumerate(_shortfalls(cell, rules, 1.0)):
            seen = 2 * max(shortfall, 0.0) ** 2 / _variance(cell, rules, common, k)  # Only the lower side matters.
            cell.noise[_NEWEST, k] += rate * (min(seen, 20 * _noise(cell, common, k)) - cell.noise[_NEWEST, k])
    cell.periods += 1
    level = min(level, 2 * max(cell.recent, min(cell.levels[0], cell.levels[1])))
    young = 1 / cell.periods
    rate = max(young, rules.normal_rate)
    cell.recent += max(young, rules.recent_rate) * (level - cell.recent)
    cell.spread += rate * (cell.spreads[oldest] - cell.spread)
    cell.normals[_NEWEST] += rate * (level - cell.normals[_NEWEST])
    cell.ages[_NEWEST] = cell.periods
    if cell.periods <= _SETTLED_PERIODS:
        _hand_down(cell, _NEWEST, _AGEING)
        _hand_down(cell, _NEWEST, _IN_FORCE)
    elif (cell.periods - _SETTLED_PERIODS) % rules.ageing == 0:
        _hand_down(cell, _AGEING, _IN_FORCE)
        _hand_down(cell, _NEWEST, _AGEING)
    for k in range(READINGS):
        cell.normal_readings[k] = _followed(cell.normal_readings[k], cell.readings[k], rate)


@shared
def _hand_down(cell: Record, source: int, target: int) -> None:
    cell.normals[target], cell.ages[target] = cell.normals[source], cell.ages[source]
    for k in range(_COMPARISONS):
        cell.noise[target, k] = cell.noise[source, k]


@shared
def unlearn(cell: Record) -> None:
    """After a fault, drop what its beginning may have taught."""
    _hand_down(cell, _IN_FORCE, _AGEING)
    _hand_down(cell, _IN_FORCE, _NEWEST)
    cell.lasting = cell.recent = cell.levels[0] if cell.is_load else cell.normals[_IN_FORCE]
    cell.filled = 1


@shared
def is_ready(cell: Record, rules: Rules) -> bool:
    return bool(cell.filled >= rules.window and cell.periods >= _FEWEST_PERIODS and cell.normals[_IN_FORCE] > 0)


@shared
def _mean(ring: Array, rules: Rules) -> float:
    total = 0.0
    for k in range(rules.window):
        total += ring[k]
    return total / rules.window


@shared
def _highest(ring: Array, count: int) -> float:
    highest = 0.0
    for k in range(count):
        highest = max(highest, ring[k])
    return highest


@shared
def expected(cell: Record) -> float:
    """The level that is normal now."""
    normal = cell.normals[_IN_FORCE]
    if math.isnan(cell.daily_level):
        return float(cell.recent if cell.is_load else normal)
    return float(cell.daily_level if cell.is_load else min(normal, cell.daily_level))


@shared
def _reference(cell: Record) -> float:
    """The level that it is held to."""
    is_known_load = cell.is_load and not math.isnan(cell.least_daily_level)
    return max(float(cell.least_daily_level) if is_known_load else expected(cell), 1e-6)


@shared
def share(cell: Record, rules: Rules) -> float:
    """The window's rate over the rate that it is held to."""
    return (_mean(cell.levels, rules) / _reference(cell)) ** 2


@shared
def latest_share(cell: Record) -> float:
    return float(cell.levels[0] / _reference(cell)) ** 2


@kernel
def figures(cell: Record, rules: Rules) -> tuple[float, float, float]:
    """The window's mean vote and the normal one in Mbit/s, and its UEs."""
    mbps = 0.0
    for k in range(rules.window):
        mbps += cell.levels[k] ** 2 * (1 + cell.spreads[k]) / rules.window
    return mbps, expected(cell) ** 2 * (1 + cell.spread), _mean(cell.counts, rules)


@shared
def _shortfalls(cell: Record, rules: Rules, network: float) -> tuple[float, float, float]:
    level, reference = _mean(cell.levels, rules), network * _reference(cell)
    return 1 - level / reference, 1 - cell.lasting / reference, 1 - level / max(network * cell.recent, 1e-6)


@shared
def _spread(cell: Record, common: Record) -> float:
    own = cell.periods / (cell.periods + _SPREAD_PRIOR_PERIODS) if common.periods else 1.0
    blend: float = own * cell.spread + (1 - own) * common.spread / max(common.periods, 1)
    return max(blend, 0.8 * float(cell.spread), _LEAST_SPREAD)


@shared
def _noise(cell: Record, common: Record, comparison: int) -> float:
    least, prior, own = _LEAST_NOISE[comparison], _NOISE_PRIOR_PERIODS, min(cell.ages[_IN_FORCE], _NOISE_PERIODS)
    usual = least if cell.is_load else (prior * least + common.noise[comparison]) / (prior + common.periods)
    noise: float = (prior * usual + own * cell.noise[_IN_FORCE, comparison]) / (prior + own)
    return max(noise, least)


@shared
def _variance(cell: Record, rules: Rules, common: Record, comparison: int) -> float:
    """Of a shortfall, before the cell's own factor. A young normal adds to it."""
    ues = _mean(cell.counts, rules)
    drawn = _LOAD_VARIANCE if cell.is_load else _spread(cell, common) * (1 + _FEW_UES / ues) / (ues - 1)
    youth: float = 1 / (1 + cell.ages[_IN_FORCE] / _SETTLED_PERIODS)
    return drawn * (1 + (comparison != _STEP) * _YOUNG_VARIANCE * youth)


@shared
def is_low(cell: Record, rules: Rules, common: Record, network_share: float, caution: float) -> bool:
    """Beyond what the whole network has lost."""
    if is_under_floor(cell, rules) and network_share == 1:
        return True
    if not is_ready(cell, rules):
        return False
    network, sensitivity = math.sqrt(network_share), rules.sensitivity
    shortfalls = _shortfalls(cell, rules, network)
    is_far, has_lasted, is_step = [
        _is_beyond_chance(cell, rules, common, k, shortfalls[k] / caution) for k in range(_COMPARISONS)
    ]
    # Shares of a rate, without the lowest vote so that no one UE decides. A higher sensitivity makes them smaller.
    level, best = _mean(cell.kind_levels, rules) / network, _highest(cell.levels, rules.window) / network
    reference, recent, power = _reference(cell), max(cell.recent, 1e-6), 2 * sensitivity
    kept, stepped = (level / reference) ** power, (level / recent) ** power
    if not cell.is_load:
        is_low = is_far or has_lasted or (is_step and stepped < _DEGRADED)
        return bool(is_low and kept < _DEGRADED and (best / reference) ** power < _EACH_PERIOD)
    is_step = is_step and (best / recent) ** power < _LOAD_EACH_PERIOD
    if not cell.days:
        return bool(is_step and stepped < _UNKNOWN_LOAD_STEP)
    is_far = is_far and cell.days >= _FEWEST_DAYS
    return bool((is_step and stepped < _LOAD_STEP and kept < _LOAD_AFTER_STEP) or (is_far and kept < _LOAD_DEGRADED))


@shared
def _is_beyond_chance(cell: Record, rules: Rules, common: Record, comparison: int, shortfall: float) -> bool:
    variance = _noise(cell, common, comparison) * _variance(cell, rules, common, comparison)
    return shortfall * rules.sensitivity > _DEVIATIONS * math.sqrt(variance)


@shared
def is_under_floor(cell: Record, rules: Rules) -> bool:
    for k in range(rules.window):
        if cell.kind_levels[k] ** 2 * (1 + cell.spreads[k]) >= rules.floor_mbps:
            return False
    return bool(cell.filled >= rules.window)


@shared
def is_collapsed(cell: Record, rules: Rules) -> bool:
    """The window's first period may be from before the fault."""
    return _highest(cell.kind_levels, max(rules.window - 1, 2)) ** 2 < COLLAPSED_SHARE * expected(cell) ** 2


@shared
def has_leapt_back(cell: Record, rules: Rules) -> bool:
    """From a collapse, one normal period is beyond chance."""
    return bool(cell.levels[0] ** 2 > max(RECOVERED_SHARE * expected(cell) ** 2, rules.floor_mbps))
