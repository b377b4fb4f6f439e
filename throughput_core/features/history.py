"""What is remembered of each series, and the features that a sample gets from it."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from throughput_core.features import outlook, place, readings, throughput, timing
from throughput_core.features.context import Context, Outcome, unmeasured
from throughput_core.features.scaling import Scaling
from throughput_core.jit import Array, Record, inline, kernel
from throughput_core.state.keytable import KeyTable
from throughput_core.state.stored import Stored

_IDLE = 0.01  # Keep-alives and signalling stay below this share of the floor, whatever the `active` field says.
_LATE_PATIENCE = 3  # This many late samples in a row mean that the UE's clock was set back.

# What a sample is to its series' history.
FOLLOWS, FIRST, LATE = 0, 1, 2

_SERIES = np.dtype(
    [
        *(("time", "f8"), ("last", "f8")),
        *(*place.STATE, *throughput.STATE, *timing.STATE, *readings.STATE, *outlook.STATE),
        *(("count", "u4"), ("late", "u4"), ("was_idle", "?")),
    ],
    align=True,
)
_PLAIN_FEATURES = (*throughput.FEATURES, *timing.FEATURES, *place.FEATURES, *readings.FEATURES)
_ROW = np.dtype([*((name, "f4") for name in _PLAIN_FEATURES), readings.TABLE])
CORE_FEATURES = (*_PLAIN_FEATURES, *readings.TABLE_FEATURES)
_FIRST_OF_CONTEXT = len(throughput.FEATURES) + len(timing.FEATURES)  # From here on, they hold for a forecast too.
_BLOCK_ROWS = 64


class Features(NamedTuple):
    values: Array  # float32, a row for each of `History.names`, then for each input.
    inputs: Array  # Those last rows.
    last: Array  # The series' previous throughput; NaN unless the sample FOLLOWS.
    scale: Array
    gap: Array  # Since the series' previous sample, however long ago; NaN if there is none.
    status: Array
    follows_active: Array  # Whether the previous sample carried traffic.
    slots: Array  # The series' row in the table, for others who keep something for each series.

    @classmethod
    def empty(cls, names: int, inputs: int, count: int) -> "Features":
        values = np.empty((names + inputs, count), np.float32)
        about = np.empty(count), np.empty(count), np.empty(count), np.empty(count, np.uint8), np.empty(count, np.bool_)
        return cls(values, values[names:], *about, np.empty(count, np.uint32))


class Outlook(NamedTuple):
    """Samples as the origins of forecasts. It holds what they measured, so no `Predictor` may see it."""

    values: Array  # float32, a row for each of `History.outlook_names`, then for each input.
    time: Array
    mbps: Array
    gap: Array
    status: Array
    slots: Array


class _Block(NamedTuple):
    """Rows are gathered in a small block and then turned, which keeps the writes in cache."""

    rows: Array
    values: Array  # The same memory, as a matrix.

    @classmethod
    def of(cls, row_type: np.dtype[np.void]) -> "_Block":
        rows = np.empty(_BLOCK_ROWS, row_type)
        return cls(rows, rows.view(np.float32).reshape(_BLOCK_ROWS, -1))


class FeatureGroup(Stored):
    """Further features, with a state of their own. It is all zero for a series that a checkpoint had without it."""

    name: ClassVar[str]
    features: ClassVar[tuple[str, ...]]

    @abstractmethod
    def __init__(self, series: KeyTable) -> None: ...

    @abstractmethod
    def advance(self, context: Context, mbps: Array, core: Features, scaling: Scaling, out: Array) -> None:
        """Fill a row of `out` for each feature. Remember each sample only after that, unless `mbps` is NaN."""


class History(Stored):
    """It does not depend on the model, so it outlives a reload."""

    def __init__(self, max_ues: int, groups: Sequence[type[FeatureGroup]] = ()) -> None:
        self.series = KeyTable(_SERIES, max_ues, idle_s=0)
        self.rescale(Scaling.of())
        self._groups = [group(self.series) for group in groups]
        self.names = (*CORE_FEATURES, *(name for group in groups for name in group.features))
        self.outlook_names = (*outlook.FEATURES, *self.names[_FIRST_OF_CONTEXT:])
        self._scratch = *_Block.of(_ROW), *_Block.of(outlook.ROW), np.empty(1, _SERIES)
        self._no_outlook = np.empty((0, 0), np.float32)

    def parts(self) -> dict[str, Array | Stored]:
        return {"series": self.series, **{group.name: group for group in self._groups}}

    def rescale(self, scaling: Scaling) -> None:
        self._scaling = scaling
        self.series.idle_s = 2 * scaling.expiry_s  # A series' own times decide; some send theirs in bursts.

    def describe(self, context: Context, out: Features | None = None) -> Features:
        """Each sample's features, with nothing remembered. `out` is room for them, to use again."""
        unknown = unmeasured(len(context.time))
        return self._features(context, Outcome(unknown, unknown), *self.series.peek(context.series), out, None)

    def advance(self, context: Context, outcome: Outcome, now: Array, out: Features | None = None) -> Features:
        """Give each sample's features from what came before it, then remember the sample."""
        return self._features(context, outcome, *self.series.find(context.series, now), out, None)

    def advance_with_outlook(
        self, context: Context, outcome: Outcome, now: Array, out: Features | None = None
    ) -> tuple[Features, Outlook]:
        own, named = len(outlook.FEATURES), len(self.outlook_names)
        values = np.empty((named + len(context.inputs), len(now)), np.float32)
        features = self._features(context, outcome, *self.series.find(context.series, now), out, values)
        values[own:named], values[named:] = features.values[_FIRST_OF_CONTEXT : len(self.names)], context.inputs
        return features, Outlook(values, context.time, outcome.mbps, features.gap, features.status, features.slots)

    def latest_time(self, series: Array) -> float:
        """Of the series with this one key; 0 if it is unknown."""
        return float(self.series.rows["time"][self.series.peek(series)[0][0]])

    def forget(self, slots: Array) -> None:
        self.series.rows["count"][slots] = 0

    def _features(
        self, context: Context, outcome: Outcome, slots: Array, is_new: Array, out: Features | None, after: Array | None
    ) -> Features:
        features = out or Features.empty(len(self.names), len(context.inputs), len(slots))
        after = self._no_outlook if after is None else after
        _advance(self.series.rows, *self._scratch, slots, is_new, context, outcome, self._scaling, features, after)
        row = len(CORE_FEATURES)
        for group in self._groups:
            group.advance(
                context, outcome.mbps, features, self._scaling, features.values[row : row + len(group.features)]
            )
            row += len(group.features)
        return features


@kernel
def _advance(
    table: Array,
    block: Array,
    block_values: Array,
    after_block: Array,
    after_values: Array,
    spare: Array,
    slots: Array,
    is_new: Array,
    context: Context,
    outcome: Outcome,
    scaling: Scaling,
    out: Features,
    after: Array,
) -> None:
    time, latitude, longitude, cell, radio = (
        context.time,
        context.latitude,
        context.longitude,
        context.cell,
        context.readings,
    )
    for row in range(len(context.inputs)):
        for i in range(len(time)):
            out.inputs[row, i] = context.inputs[row, i]
    for start in range(0, len(time), len(block)):
        size = min(len(block), len(time) - start)
        for j in range(size):
            i, x = start + j, block[j]
            series, mbps = table[slots[i]], outcome.mbps[i]
            out.slots[i] = slots[i]
            if is_new[i]:
                series.count = 0
            if not math.isfinite(mbps):  # The sample is described from a copy, and leaves no trace.
                spare[0] = series
                series = spare[0]
            gap = np.rint((time[i] - series.time) * 1000) / 1000
            out.gap[i] = gap if series.count else np.nan
            out.status[i] = status = _status(series, gap, scaling.expiry_s)
            out.follows_active[i] = status == FOLLOWS and not series.was_idle
            if status == FOLLOWS:
                scale = throughput.scale_of(series, scaling.floor_mbps)
                out.last[i], out.scale[i] = series.last, scale
                throughput.describe(series, scale, x)
                timing.describe(series, gap, scale, scaling, x)
                place.follow(series, gap, latitude[i], longitude[i], cell[i], scaling.step_s, x)
                readings.follow(series, radio, i, x)
                # Only now is the target touched.
                series.count = min(series.count + 1, 1000)
                throughput.remember(series, scale, mbps)
                timing.remember(series, gap, scale, mbps, scaling)
            else:
                out.last[i] = out.scale[i] = np.nan
                for feature in range(block_values.shape[1]):
                    block_values[j, feature] = np.nan
                if status == LATE:  # Its series has moved on, so it stands alone and leaves no trace.
                    series = spare[0]
                series.long_count = 0
                series.count, series.late = 1, 0
                throughput.begin(series, mbps)
                timing.begin(series, mbps, scaling)
                place.begin(series, latitude[i], longitude[i], cell[i])
                readings.begin(series, radio, i)
            series.time, series.last = time[i], mbps
            series.was_idle = outcome.active[i] == 0 or mbps <= _IDLE * scaling.floor_mbps
            outlook.remember(series, mbps, scaling.floor_mbps)
            if len(after):
                outlook.describe(series, x.previous_gap_s, scaling, after_block[j])
        _turn(block_values, size, out.values, start)
        if len(after):
            _turn(after_values, size, after, start)


@inline
def _turn(block_values: Array, size: int, out: Array, start: int) -> None:
    for feature in range(block_values.shape[1]):
        column = out[feature, start : start + size]
        for j in range(size):
            column[j] = block_values[j, feature]


@inline
def _status(series: Record, gap: float, expiry_s: float) -> int:
    series.late = series.late + 1 if gap < 0 else 0
    if series.count == 0 or gap > expiry_s:
        return FIRST
    if gap >= 0:
        return FOLLOWS
    # A history of one far-future sample is dropped at once.
    return FIRST if series.late >= _LATE_PATIENCE or (series.count == 1 and gap < -expiry_s) else LATE
