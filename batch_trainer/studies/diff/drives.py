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
from throughput_core.errors import UserError, setting
from throughput_core.fields import ACTIVE, CELL, DIRECTION, IDLE_MBPS, LATITUDE, LONGITUDE, RADIO, THROUGHPUT, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import Samples, is_uplink, keys, numbers, texts

log = logging.getLogger(__name__)

SIDES = "before", "after"
SIDE, RUN, PLACE, WEIGHT = "side", "run", "place", "weight"
READINGS = GENERATION, "rsrp_dbm", "rsrq_db", "sinr_db", "cqi", "rssi_dbm", "nr_rsrp_dbm", "nr_rsrq_db", "nr_sinr_db"
FIELDS_READ = ACTIVE, CELL, DIRECTION, LATITUDE, LONGITUDE, RADIO, *READINGS[1:]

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
        idle = _idle(sides)
        for name, is_idle in zip(SIDES, idle, strict=True):
            if is_idle.all():
                raise UserError(f"every sample {name} is idle, so there is no throughput to compare")
        tables = [_table(samples, ~is_idle) for samples, is_idle in zip(sides, idle, strict=True)]

        def both_have(name: str, share: float) -> bool:
            return all(table[name].notna().mean() > share for table in tables)

        readings = [name for name in READINGS if both_have(name, 0)]
        has_positions, has_cells = both_have(LATITUDE, 0.5), both_have(CELL, 0)
        rows = pd.concat([table.assign(**{SIDE: side}) for side, table in enumerate(tables)], ignore_index=True)
        rows[RUN] = pd.factorize(rows[RUN])[0]
        rows[CELL], cell_ids = pd.factorize(rows[CELL], sort=True) if has_cells else (-1, [])
        grid = _place(rows) if has_positions else None
        if not grid:
            rows[PLACE], rows[WEIGHT] = -1, 1.0
        kept = [SIDE, RUN, TIME, CELL, PLACE, LATITUDE, LONGITUDE, WEIGHT, THROUGHPUT, *readings]
        return cls(rows[kept], list(cell_ids), grid, readings, tuple(float(each.mean()) for each in idle))

    @property
    def matched_by(self) -> Literal["place", "cell_id", None]:
        """What stands for "the same conditions". Where most samples lack a cell, the others cannot speak for all."""
        if self.grid:
            return "place"
        return "cell_id" if (self.rows[CELL] >= 0).groupby(self.rows[SIDE]).mean().min() > 0.5 else None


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
    """Where a log does not say, no traffic is an outage, unless it is the rule on both sides."""
    flags = [numbers(samples, ACTIVE) for samples in sides]
    silent = [
        np.isnan(flag) & (numbers(each, THROUGHPUT) <= IDLE_MBPS) for each, flag in zip(sides, flags, strict=True)
    ]
    are_pauses = all(each.mean() > 0.5 for each in silent)
    return [(flag == 0) | (is_silent & are_pauses) for flag, is_silent in zip(flags, silent, strict=True)]


def _table(samples: Samples, is_kept: Array) -> pd.DataFrame:
    runs, times = _runs(samples), numbers(samples, TIME)
    rows = np.lexsort((times, runs))
    rows = rows[is_kept[rows]]
    latitude, longitude = numbers(samples, LATITUDE)[rows], numbers(samples, LONGITUDE)[rows]
    readings = {name: generations(samples) if name == GENERATION else numbers(samples, name) for name in READINGS}
    return pd.DataFrame(
        {
            RUN: runs[rows],
            UE: keys(samples[UE])[rows],
            TIME: times[rows],
            THROUGHPUT: numbers(samples, THROUGHPUT)[rows],
            CELL: texts(samples, CELL).take(rows).to_pandas(),
            LATITUDE: np.where(np.abs(latitude) + np.abs(longitude) > 0, latitude, np.nan),  # 0, 0 is no fix.
            LONGITUDE: longitude,
        }
        | {name: values[rows].astype(np.float32) for name, values in readings.items()}
    )


def _runs(samples: Samples) -> Array:
    """Keys for each UE's samples up to a long gap. A UE's first run has the same key on both sides, and so on.

    UEs that were measured at once share their day and their cells' load, so they make one run.
    """
    ues, times = keys(samples[UE]), numbers(samples, TIME)
    gap_s = Cadence.of(measure_step(ues, times) or 1).expiry_s
    runs = _split_at_gaps(ues, times, gap_s)
    return _split_at_gaps(np.zeros_like(ues), times, gap_s) if are_concurrent(pd.factorize(runs)[0], times) else runs


def _split_at_gaps(ues: Array, times: Array, gap_s: float) -> Array:
    order, runs = np.lexsort((times, ues)), ues.copy()
    gaps = pd.Series(times[order]).groupby(ues[order]).diff() > gap_s
    runs[order] += gaps.groupby(ues[order]).cumsum().to_numpy(np.uint64) * _FAR_APART
    return runs


def _place(rows: pd.DataFrame) -> Grid:
    """Places are as small as a pass has samples for: 50 m on foot, 250 m by car."""
    is_placed = rows[LATITUDE].notna().to_numpy()
    latitude, longitude = (rows[name].to_numpy()[is_placed] for name in (LATITUDE, LONGITUDE))
    passers = rows.groupby([SIDE, RUN, UE], sort=False).ngroup()[is_placed]
    for grid in map(Grid, _PLACE_SIDES_M):
        squares = grid.squares(latitude, longitude)
        if passers.groupby([passers, squares], sort=False).size().median() >= _SAMPLES_A_PASS:
            break
    stops = passers.groupby([passers, _SPOTS.squares(latitude, longitude)], sort=False).transform("size")
    rows[PLACE], rows[WEIGHT] = -1, 1.0
    rows.loc[is_placed, PLACE] = squares
    rows.loc[is_placed, WEIGHT] = np.minimum(_SAMPLES_A_STOP / stops.to_numpy(), 1)
    return grid
