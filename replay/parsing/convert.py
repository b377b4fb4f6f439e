"""The one step from a source's raw columns to valid samples, whatever the source."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replay.layouts.common import NR_LEG, NR_READINGS
from replay.layouts.layout import DURATION, RUN, UNIT, Column
from replay.parsing import values
from replay.parsing.columns import Binding, Plan
from replay.parsing.options import ReadOptions
from replay.parsing.series import SeriesNames
from replay.parsing.sparse import LINE, SparseRows
from replay.parsing.tally import Fault, Reason, Tally
from replay.parsing.times import TimeReader
from replay.parsing.units import parse_unit
from throughput_core.errors import printable, setting
from throughput_core.fields import ACTIVE, CELL, DIRECTION, FIELDS, IDLE_MBPS, RADIO, THROUGHPUT, TIME, UE, Kind
from throughput_core.jit import Array
from throughput_core.samples import Samples, floats, is_uplink

log = logging.getLogger(__name__)

GIVEN = "\0given "  # Before the name of each column of a table of places, as it was written.
MAX_ID_BYTES = 1024
_MAX_SPELLINGS = 10_000
_EPOCHS_FROM = 6e8  # Seconds. No duration is this long, so these are times in any order.
_OF_RATE = THROUGHPUT, UNIT, DURATION


class Raw(NamedTuple):
    columns: Mapping[int, pa.Array]  # By place in the header.
    lines: Array
    faults: Sequence[Fault] = ()  # Lines that did not even give a row.


class Converted(NamedTuple):
    samples: Samples
    lines: Array
    faults: list[Fault]


class Converter:
    """Converts the batches of one log, named `log`, or of a live feed if that is None.

    A log may lack a UE or a time column, and may have rows without throughput. A feed may not.
    """

    def __init__(
        self, plan: Plan, options: ReadOptions, tally: Tally, log: str | None, prefers_comma: bool = False
    ) -> None:
        self.plan, self.options, self._tally, self._log = plan, options, tally, log
        self._prefers_comma = prefers_comma
        self._decimal = options.decimal if log else "."
        time = plan.bindings.get(TIME, Binding(Column(TIME), 0))
        self._times = TimeReader(options.time_format, time.scale, log is not None, time.column.name)
        self._sparse, self._series = SparseRows(), SeriesNames(plan, log, UE in options.columns)
        self._is_guess_right: bool | None = None
        self._spellings: dict[tuple[str, str], str] = {}
        self._rows_by_ue: dict[str, int] = {}
        self._has_begun = False

    def kind(self, name: str) -> Kind | None:
        if name == DURATION:
            return "number"
        return FIELDS[name].kind if name in FIELDS else self.options.extras.get(name, "text")

    def plain_number_places(self) -> set[int]:
        """The columns that a parser may read as numbers, once the first rows have shown their spelling."""
        if not self._has_begun or self._decimal == ",":
            return set()
        numeric = {name for name in self.plan.bindings if self.kind(name) == "number"}
        numeric |= {TIME} if self._times.is_numeric else set()
        as_text = {binding.place for name, binding in self.plan.bindings.items() if name not in numeric}
        as_text.update(self.plan.suspects)
        return {self.plan.bindings[name].place for name in numeric} - as_text

    def convert(self, raw: Raw) -> Converted:
        count, bindings = len(raw.lines), self.plan.bindings
        self._settle_spelling(raw)
        columns = {name: self._field(name, binding, raw) for name, binding in bindings.items() if name not in _OF_RATE}
        if THROUGHPUT not in bindings:
            return self._places(raw, columns)
        scale = self._mbps_per_unit(raw)
        mbps, is_blank, is_garbled = self._throughput(raw, scale)
        self._mend(columns, raw, mbps)
        times = columns.pop(TIME, None)
        if times is not None and not self._is_time(times):
            times = None
        self._series.study(columns, raw.columns, raw.lines * 1.0 if times is None else floats(times), mbps)
        ues = self._series.of(columns.pop(UE, None), columns.pop(RUN, None), columns.get(CELL), count)
        times = self._row_numbers(ues) if times is None else times
        if cell := self._series.own_cell(floats(times)):
            columns[CELL] = pa.repeat(cell, count).cast(pa.string())
        rows = {UE: ues, TIME: times, **columns, LINE: pa.array(raw.lines)}
        checks = {
            Reason.NOT_A_NUMBER: is_garbled,
            Reason.NO_THROUGHPUT: is_blank,
            Reason.NO_UNIT: np.isnan(scale),
            Reason.NOT_FINITE: ~np.isfinite(mbps),
            Reason.NEGATIVE: mbps < 0,
            Reason.ABOVE_CEILING: mbps > self.options.ceiling_mbps,
            Reason.NO_UE: np.asarray(ues.is_null()),
            Reason.OVERSIZE: _is_long(ues) | _is_long(columns.get(CELL)),
            Reason.BAD_TIME: np.isnan(floats(times)),
        }
        faults, is_good = list(raw.faults), self._is_in_direction(columns.get(DIRECTION), count)
        for reason, fails in checks.items():
            if fails.any():
                if reason is Reason.NO_THROUGHPUT and self._log:
                    self._tally.not_samples[reason] += int((fails & is_good).sum())
                else:
                    faults += [Fault(line, reason) for line in raw.lines[fails & is_good].tolist()]
                is_good &= ~fails

        batch = pa.record_batch({UE: ues, TIME: times, THROUGHPUT: pa.array(mbps)} | rows)
        if self._log:
            batch = self._sparse.samples(batch, is_good, lends=is_blank & ~is_garbled)
        elif not is_good.all():
            batch = batch.filter(is_good)
        return Converted(batch.drop_columns(LINE), np.asarray(batch[LINE]), faults)

    def _places(self, raw: Raw, columns: dict[str, pa.Array]) -> Converted:
        for place in self.plan.places:
            given = values.trimmed(raw.columns[place])
            numbers, is_text = self._numbers(given)
            is_name = is_text.any() or pc.any(pc.match_substring_regex(given, r"^(\+|0\d|\d{10})")).as_py()
            columns[GIVEN + self.plan.header[place].strip()] = given if is_name else numbers
        return Converted(pa.record_batch(columns), raw.lines, list(raw.faults))

    def _settle_spelling(self, raw: Raw) -> None:
        bindings = self.plan.bindings
        for name in bindings:
            if self.kind(name) is None and len(raw.lines):
                text = values.trimmed(raw.columns[bindings[name].place]).drop_null()
                is_number = pc.match_substring_regex(text, r"^[-+]?\d[\d.,]*([eE][-+]?\d+)?$")
                self.options.extras[name] = "text" if len(text) and pc.mean(is_number).as_py() < 0.9 else "number"
        if self._decimal is None:
            numeric = (raw.columns[b.place] for name, b in bindings.items() if self.kind(name) in ("number", "time"))
            self._decimal = values.decimal_mark(map(pc.unique, filter(values.is_text, numeric)), self._prefers_comma)
        self._has_begun |= len(raw.lines) > 0

    def _field(self, name: str, binding: Binding, raw: Raw) -> pa.Array:
        column, kind = raw.columns[binding.place], self.kind(name)
        within = None if binding.within is None else raw.columns[binding.within]
        if kind == "number":
            return self._reading(name, binding, column)
        if kind == "time":
            if within is not None and not pa.types.is_timestamp(column.type):
                if binding.column.name == "hour":
                    column = pc.replace_substring_regex(values.trimmed(column), r"^(\d\d?)$", r"\1:00")
                column = _dated(column, within)
            return pa.array(self._times.seconds(column, self._decimal or "."))
        if within is not None:
            parts = (values.by_distinct(part, values.identifiers) for part in (within, column))
            column = pc.binary_join_element_wise(*parts, "-")
        return values.by_distinct(column, lambda distinct: self._names(name, binding, distinct))

    def _names(self, name: str, binding: Binding, distinct: pa.Array) -> pa.Array:
        if binding.column.values:
            distinct = values.translated(distinct, binding.column.values)
        if self.kind(name) == "flag":
            return values.flags(distinct)
        if name == RADIO:
            return values.radio_types(distinct)
        names = values.identifiers(distinct)
        if missing := binding.column.missing:
            names = pc.if_else(pc.is_in(names, pa.array(missing)), None, names)
        if name in (UE, CELL, RUN):
            return names
        if len(self._spellings) > _MAX_SPELLINGS:
            self._spellings.clear()
        # "Walking" and "walking" are one value, spelled as it was first seen.
        spelled = [
            text and self._spellings.setdefault((name, normalize("NFKC", text).casefold()), text)
            for text in names.to_pylist()
        ]
        return pa.array(spelled, pa.string())

    def _numbers(self, column: pa.Array) -> tuple[pa.Array, Array]:
        """The numbers, and where there was something else."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if self._decimal != "," or not values.is_text(column):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return column.cast(pa.float64(), safe=False), np.zeros(len(column), np.bool_)
        encoded = column.cast(pa.string()).dictionary_encode()
        numbers, is_garbled = values.numbers_from_text(encoded.dictionary, self._decimal or ".")
        return numbers.take(encoded.indices), np.asarray(is_garbled.take(encoded.indices).fill_null(False))

    def _reading(self, name: str, binding: Binding, column: pa.Array) -> pa.Array:
        parsed, is_impossible = self._numbers(column)
        written = floats(parsed)
        readings = written if binding.scale == 1 else written * binding.scale
        low, high = (FIELDS[name].low, FIELDS[name].high) if name in FIELDS else (-1e30, 1e30)
        is_impossible = is_impossible | (readings < low) | (readings > high)
        if name not in FIELDS:
            is_impossible |= written == values.ANDROID_UNAVAILABLE
        missing = (0,) if name == NR_LEG else binding.column.missing
        is_missing = np.isin(written, missing) if missing else np.zeros(len(written), np.bool_)
        if is_impossible.any() or is_missing.any():
            if faulty := int((is_impossible & ~is_missing).sum()):
                self._tally.impossible_readings[name] += faulty
            readings = np.where(is_impossible | is_missing, np.nan, readings)
        return pa.array(readings)

    def _mbps_per_unit(self, raw: Raw) -> Array:
        """One number, or one for each row. NaN where the unit, or a volume's duration, is unknown."""
        bindings = self.plan.bindings
        usual = parse_unit(bindings[THROUGHPUT].column.unit or "")
        units, rows = [usual], np.array(0)
        if UNIT in bindings:
            encoded = raw.columns[bindings[UNIT].place].cast(pa.string()).fill_null("").dictionary_encode()
            units, rows = (
                [parse_unit(text) or usual for text in encoded.dictionary.to_pylist()],
                np.asarray(encoded.indices),
            )
        megabits, is_volume = np.array([unit or (np.nan, False) for unit in units], float).reshape(-1, 2)[rows].T
        seconds = np.array(np.nan)
        if duration := bindings.get(DURATION):
            seconds = floats(self._numbers(raw.columns[duration.place])[0]) * duration.scale
        return np.asarray(megabits / np.where(is_volume, np.where(seconds > 0, seconds, np.nan), 1))

    def _throughput(self, raw: Raw, scale: Array) -> tuple[Array, Array, Array]:
        parsed, is_garbled = self._numbers(raw.columns[self.plan.bindings[THROUGHPUT].place])
        written = floats(parsed)
        is_blank = np.asarray(parsed.is_null()) | (written == values.ANDROID_UNAVAILABLE)
        # Dividing gives 34.939 for 34939 kbit/s, where multiplying by 0.001 may not.
        with np.errstate(all="ignore"):
            return written / np.reciprocal(scale), is_blank, is_garbled

    def _mend(self, columns: dict[str, pa.Array], raw: Raw, mbps: Array) -> None:
        """What one field says of another."""
        bindings = self.plan.bindings
        if NR_LEG in columns and (of_leg := [name for name in NR_READINGS if name in columns]):
            has_no_leg = floats(self._numbers(raw.columns[bindings[NR_LEG].place])[0]) == 0
            columns |= {name: pa.array(np.where(has_no_leg, np.nan, floats(columns[name]))) for name in of_leg}
        if ACTIVE in columns and bindings[ACTIVE].column.needs_traffic:
            columns[ACTIVE] = pc.and_(columns[ACTIVE], pa.array(mbps > IDLE_MBPS))
        if self.options.direction == "uplink":
            columns[DIRECTION] = columns.get(DIRECTION, pa.nulls(len(mbps), pa.string())).fill_null("uplink")

    def _is_in_direction(self, directions: pa.Array | None, count: int) -> Array:
        if directions is None or self.options.keeps_both_directions:
            return np.ones(count, np.bool_)
        is_kept: Array = is_uplink(directions) == (self.options.direction == "uplink")
        if others := int((~is_kept).sum()):
            self._tally.not_samples["other_direction"] += others
        return is_kept

    def _is_time(self, times: pa.Array) -> bool:
        """A column that was taken for the time by its name must run mostly one way."""
        binding = self.plan.bindings[TIME]
        if binding.is_guess and self._is_guess_right is None and len(times) > 2:
            steps = np.diff(known := floats(times)[~np.isnan(floats(times))])
            runs_one_way = steps.any() and min((steps > 0).sum(), (steps < 0).sum()) <= len(steps) / 4
            self._is_guess_right = len(known) > len(times) / 2 and (runs_one_way or known.min() > _EPOCHS_FROM)
            if not self._is_guess_right:
                name, advice = printable(binding.column.name), setting("column", {TIME: "NAME"})
                log.warning("'%s' holds no times, so rows count seconds. If a column does, add %s", name, advice)
        return self._is_guess_right is None or bool(self._is_guess_right)

    def _row_numbers(self, ues: pa.Array) -> pa.Array:
        """Without a time column, each UE's rows count seconds."""
        seconds = []
        for ue in ues.to_pylist():
            seconds.append(self._rows_by_ue.get(ue, 0))
            self._rows_by_ue[ue] = seconds[-1] + 1
        return pa.array(seconds, pa.float64())


def _is_long(ids: pa.Array | None) -> Array:
    return np.array(False) if ids is None else np.asarray(pc.binary_length(ids).fill_null(0)) > MAX_ID_BYTES


def _dated(times: pa.Array, dates: pa.Array) -> pa.Array:
    times = values.trimmed(times)
    days = pc.replace_substring_regex(values.trimmed(dates), r"[ T]00:00:00.*", "")
    is_time_of_day = pc.match_substring_regex(times, r"^\d{1,2}:")
    joined = pc.binary_join_element_wise(days, times, " ")
    # A spreadsheet may leave a day number in one column, and the share of the day in the other.
    is_number = pc.match_substring_regex(joined, r"^\d{5} 0([.,]\d+)?$").fill_null(False)
    return pc.if_else(is_number, pc.replace_substring(joined, " 0", ""), pc.if_else(is_time_of_day, joined, times))
