"""The two sides of a comparison as one table: the samples that count, with their run, cell, place and weight."""

import logging
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from batch_trainer.data.splits import are_concurrent
from batch_trainer.studies.diff.grid import Grid
from throughput_core.cadence import Cadence
from throughput_core.cadence_meter import measure_step
from throughput_core.causes import GENERATION, generations
from throughput_core.errors import UserError, printable, setting
from throughput_core.fields import ACTIVE, CELL, DIRECTION, IDLE_MBPS, LATITUDE, LONGITUDE, RADIO, THROUGHPUT, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import Samples, is_uplink, keys, numbers, texts

log = logging.getLogger(__name__)

SIDES = "before", "after"
SIDE, RUN, PLACE, WEIGHT = "side", "run", "place", "weight"
READINGS = GENERATION, "rsrp_dbm", "rsrq_db", "sinr_db", "cqi", "rssi_dbm", "nr_rsrp_dbm", "nr_rsrq_db", "nr_sinr_db"
CARRIER = "carrier"
FIELDS_READ = ACTIVE, CARRIER, CELL, DIRECTION, LATITUDE, LONGITUDE, RADIO, *READINGS[1:]

_MOST = 0.5
_PLACE_SIDES_M = 50, 100, 250, 500
_SAMPLES_A_PASS = 15
_SPOTS = Grid(25)
_SAMPLES_A_STOP = 10
_FAR_APART = np.uint64(0x9E3779B97F4A7C15)  # The keys of like names are close together.


@dataclass(frozen=True)
class Drives:
    rows: pd.DataFrame  # Each side's runs in turn, in the order of their times. -1 is no cell or place.
    cell_ids: list[str]
    grid: Grid | None  # If both sides have positions.
    readings: list[str]  # Those that both sides have.
    idle_shares: tuple[float, ...]

    @classmethod
    def of(cls, before: Samples, after: Samples) -> "Drives":
        sides = _of_one_direction([before, after])
        _warn_of_carriers(sides)
        idle = _idle(sides)
        for name, is_idle in zip(SIDES, idle, strict=True):
            if is_idle.all():
                raise UserError(f"every sample {name} is idle, so there is no throughput to compare")
        tables = [_table(samples, ~is_idle) for samples, is_idle in zip(sides, idle, strict=True)]

        def both_have(name: str, share: float) -> bool:
            return all(table[name].notna().mean() > share for table in tables)

        readings = [name for name in READINGS if both_have(name, 0)]
        has_positions, has_cells = both_have(LATITUDE, _MOST), both_have(CELL, 0)
        rows = pd.concat([table.assign(**{SIDE: side}) for side, table in enumerate(tables)], ignore_index=True)
        rows[RUN] = pd.factorize(rows[RUN])[0]
        rows[CELL], cell_ids = pd.factorize(rows[CELL], sort=True) if has_cells else (-1, [])
        rows[PLACE], rows[WEIGHT], grid = -1, 1.0, None
        if has_positions:
            is_placed = rows[LATITUDE].notna()
            grid, rows.loc[is_placed, PLACE], rows.loc[is_placed, WEIGHT] = _places(rows[is_placed])
        kept = [SIDE, RUN, TIME, CELL, PLACE, LATITUDE, LONGITUDE, WEIGHT, THROUGHPUT, *readings]
        return cls(rows[kept], list(cell_ids), grid, readings, tuple(float(each.mean()) for each in idle))

    @property
    def matched_by(self) -> Literal["place", "cell_id", None]:
        """What stands for "the same conditions". Where most samples lack a cell, the others cannot speak for all."""
        if self.grid:
            return "place"
        return "cell_id" if (self.rows[CELL] >= 0).groupby(self.rows[SIDE]).mean().min() > _MOST else None


def _of_one_direction(sides: list[Samples]) -> list[Samples]:
    uplinks = [is_uplink(texts(samples, DIRECTION)) for samples in sides]
    if not any(each.any() for each in uplinks) or all(each.all() for each in uplinks):
        return sides
    for name, uplink in zip(SIDES, uplinks, strict=True):
        if uplink.all():
            hint = setting("direction", "uplink")
            raise UserError(f"the logs {name} are of the uplink alone, and the others are not: try {hint}")
    log.warning("comparing the downlink; for the uplink, add %s", setting("direction", "uplink"))
    return [samples.filter(~uplink) for samples, uplink in zip(sides, uplinks, strict=True)]


def _idle(sides: list[Samples]) -> list[Array]:
    """Where a log does not say, no traffic is an outage: unless others do say, or it is the rule on both sides."""
    flags = [numbers(samples, ACTIVE) for samples in sides]
    silent = [numbers(samples, THROUGHPUT) <= IDLE_MBPS for samples in sides]
    are_pauses = any((flag == 0).any() for flag in flags) or all(each.mean() > _MOST for each in silent)
    return [np.where(np.isnan(flag), own & are_pauses, flag == 0) for flag, own in zip(flags, silent, strict=True)]


def _warn_of_carriers(sides: list[Samples]) -> None:
    before, after = (sorted(texts(samples, CARRIER).drop_null().unique().to_pylist()) for samples in sides)
    if before and after and max(len(before), len(after)) > 1:
        named = (printable(", ".join(each)) for each in (before, after))
        log.warning("several carriers are pooled, so their mix may be the change: %s before, and %s after", *named)


def _table(samples: Samples, is_kept: Array) -> pd.DataFrame:
    ues, times = keys(samples[UE]), numbers(samples, TIME)
    runs = _runs(ues, times)
    rows = np.lexsort((times, runs))
    rows = rows[is_kept[rows]]
    latitude, longitude = numbers(samples, LATITUDE)[rows], numbers(samples, LONGITUDE)[rows]
    readings = {name: generations(samples) if name == GENERATION else numbers(samples, name) for name in READINGS}
    return pd.DataFrame(
        {
            RUN: runs[rows],
            UE: ues[rows],
            TIME: times[rows],
            THROUGHPUT: numbers(samples, THROUGHPUT)[rows],
            CELL: texts(samples, CELL).take(rows).to_pandas(),
            LATITUDE: np.where(np.abs(latitude) + np.abs(longitude) > 0, latitude, np.nan),  # 0, 0 is no fix.
            LONGITUDE: longitude,
        }
        | {name: values[rows].astype(np.float32) for name, values in readings.items()}
    )


def _runs(ues: Array, times: Array) -> Array:
    """Keys for each UE's samples up to a long gap. A UE's first run has the same key on both sides, and so on.

    UEs that were measured at once share their day and their cells' load, so they make one run.
    """
    gap_s = Cadence.of(measure_step(ues, times) or 1).expiry_s
    runs = _split_at_gaps(ues, times, gap_s)
    return _split_at_gaps(np.zeros_like(ues), times, gap_s) if are_concurrent(pd.factorize(runs)[0], times) else runs


def _split_at_gaps(ues: Array, times: Array, gap_s: float) -> Array:
    order, runs = np.lexsort((times, ues)), ues.copy()
    gaps = pd.Series(times[order]).groupby(ues[order]).diff() > gap_s
    runs[order] += gaps.groupby(ues[order]).cumsum().to_numpy(np.uint64) * _FAR_APART
    return runs


def _places(rows: pd.DataFrame) -> tuple[Grid, Array, Array]:
    """The finest grid that a pass has samples for (50 m on foot, 250 m by car), and each row's square and weight."""
    latitude, longitude = rows[LATITUDE].to_numpy(), rows[LONGITUDE].to_numpy()
    drivers = rows.groupby([SIDE, RUN, UE], sort=False).ngroup()
    for grid in map(Grid, _PLACE_SIDES_M):
        squares = pd.Series(grid.squares(latitude, longitude), rows.index)
        passes = squares.groupby(drivers).diff().ne(0).groupby(drivers).cumsum()
        if passes.groupby([drivers, passes], sort=False).size().median() >= _SAMPLES_A_PASS:
            break
    stops = drivers.groupby([drivers, _SPOTS.squares(latitude, longitude)], sort=False).transform("size")
    return grid, squares.to_numpy(), np.minimum(_SAMPLES_A_STOP / stops.to_numpy(), 1)
