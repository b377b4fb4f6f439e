"""Works out from a header, and the user's options, which column holds which field."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from replay.layouts import LAYOUTS
from replay.layouts.common import COMMON, NR_LEG, PLAIN
from replay.layouts.layout import DURATION, RUN, UNIT, Column, Layout, named
from replay.parsing import guesses
from replay.parsing.names import NAMES_A_SUBSCRIBER, last_key, listed_names, plain, words
from replay.parsing.options import NONE, ReadOptions
from replay.parsing.units import EXAMPLES, parse_unit, unit_in
from throughput_core.errors import UserError, printable, setting
from throughput_core.fields import (
    CELL,
    DIRECTION,
    FIELDS,
    REQUIRED,
    REVERSE,
    THROUGHPUT,
    TIME,
    UE,
    Direction,
)

log = logging.getLogger(__name__)

MAX_COLUMNS = 2000
_MAY_TAKE_TURNS = "carrier", "server"

_SCALES = {"km/h": 1 / 3.6, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "kbps": 1e-3, "bps": 1e-6}
_NAMES_A_RATE = re.compile(r"throughput|thrpt|tput|thp|goodput|b(it)?rate|datarate|download|downlink|bps")
_NAMES_THE_DOWNLINK = re.compile(r"(?<![a-z])(dl|down|rx)(?![a-z])|downlink|download")
_NAMES_THE_UPLINK = re.compile(r"(?<![a-z])(ul|up|tx)(?![a-z])|uplink|upload")


class NotALogError(UserError):
    """The file has no column that could be throughput."""


@dataclass(frozen=True)
class Binding:
    """Where a field is in the header, and how its values are read."""

    column: Column
    place: int
    within: int | None = None
    is_guess: bool = False  # By its name alone, so its values must bear it out.

    @property
    def scale(self) -> float:
        return _SCALES.get(self.column.unit or "", 1.0)


@dataclass(frozen=True)
class Plan:
    layout: str
    header: Sequence[str]
    bindings: Mapping[str, Binding]
    suspects: Sequence[int] = ()  # Where no column is known for the UE: those whose names could be one's.

    @property
    def places(self) -> list[int]:
        """The columns to read. A table of places, which has no throughput, is passed on with all of its own."""
        if THROUGHPUT not in self.bindings:
            bound = {binding.place for binding in self.bindings.values()}
            named = {at for at, name in enumerate(self.header) if name.strip()}
            return sorted(bound | {at for at in named if not NAMES_A_SUBSCRIBER.search(plain(self.header[at]))})
        pairs = ((binding.place, binding.within) for binding in self.bindings.values())
        return sorted({place for pair in pairs for place in pair if place is not None}.union(self.suspects))

    def understanding(self) -> list[tuple[str, str | None, str | None]]:
        """For each named column: its name, the field it gives, and the unit it is read in."""
        used: dict[int | None, tuple[str | None, str | None]] = {}
        for name, binding in self.bindings.items():
            unit = binding.column.unit or (FIELDS[name].unit if name in FIELDS and name != TIME else None)
            used.setdefault(binding.place, (name, unit or None))
            used.setdefault(binding.within, (name, None))
        return [(name.strip(), *used.get(at, (None, None))) for at, name in enumerate(self.header) if name.strip()]


_KNOWN_NAMES = frozenset(
    plain(column.name)
    for table in (COMMON, *(layout.columns for layout in LAYOUTS))
    for columns in table.values()
    for column in columns
)


def is_known_name(name: str) -> bool:
    return plain(name) in _KNOWN_NAMES


def header_likeness(cells: Sequence[str], options: ReadOptions) -> tuple[int, int]:
    """Ranks the first rows of a file: the header has the most known names, then the most cells."""
    known = _KNOWN_NAMES | {plain(name) for name in options.columns.values()}
    names = {plain(cell) for cell in cells[:MAX_COLUMNS] if len(cell) < 200} - {""}
    recognised = sum(name in known or bool(_NAMES_A_RATE.search(name)) for name in names)
    return recognised, sum(not name.isdigit() for name in names)


def plan_for(header: Sequence[str], options: ReadOptions) -> Plan:
    if len(header) > MAX_COLUMNS:
        raise UserError(f"it has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}")
    present = {plain(name) for name in header}
    layout = next((each for each in LAYOUTS if {plain(mark) for mark in each.marks} <= present), PLAIN)
    table = COMMON | dict(layout.columns)
    if options.needs_throughput and THROUGHPUT not in options.columns:
        table[THROUGHPUT] = _throughput_columns(table[THROUGHPUT], header, layout, options.direction or "downlink")
        if layout.uplink:
            table[REVERSE] = layout.columns[THROUGHPUT] if options.direction == "uplink" else layout.uplink

    bindings = {
        name: _bind_given(name, column, header, layout) for name, column in options.columns.items() if column != NONE
    }
    taken = {binding.place for binding in bindings.values()}
    for name, columns in table.items():
        if name not in options.columns and (binding := _first(columns, header, () if name == THROUGHPUT else taken)):
            bindings[name] = binding
    if options.needs_throughput:
        # A tool's own unit is certain, and the unit given may be meant for another log of the same command.
        is_certain = THROUGHPUT in layout.columns and THROUGHPUT not in options.columns
        bindings |= _bind_throughput(bindings, header, None if is_certain else options.unit)
    else:
        bindings = {name: binding for name, binding in bindings.items() if name not in REQUIRED}

    for name in options.extras:
        if name not in FIELDS and (extra := _bind(Column(name), header)):
            bindings[name] = extra
    suspects = []
    if options.needs_throughput and layout is PLAIN:
        used = {binding.place for name, binding in bindings.items() if name not in options.extras}
        unused = {at: name for at, name in enumerate(header) if at not in used and len(name) < 200}
        date = bindings.get(TIME)
        is_open = TIME not in options.columns and (not date or date.column.name == "date")
        if is_open and (at := guesses.time_column(unused)) is not None:
            guess = _bind_given(TIME, header[at], header, layout)
            if not date:
                bindings[TIME] = replace(guess, is_guess=True)
            elif re.search(r"\btime\b", words(header[at])):
                bindings[TIME] = replace(guess, within=date.place)
        if UE not in bindings and UE not in options.columns:
            suspects = guesses.series_columns(unused) + [
                bindings[name].place for name in _MAY_TAKE_TURNS if name in bindings
            ]
    if options.wanted is not None:
        kept = {*REQUIRED, RUN, UNIT, DURATION, CELL, DIRECTION, NR_LEG, *options.wanted, *options.extras}
        bindings = {name: binding for name, binding in bindings.items() if name in kept}
    return Plan(layout.name, header, bindings, suspects)


def _throughput_columns(
    usual: tuple[Column, ...], header: Sequence[str], layout: Layout, direction: Direction
) -> tuple[Column, ...]:
    """The layout's own for this direction, or else the one column that looks like a rate."""
    rates, is_tools_uplink = _rate_columns(header, direction), direction == "uplink" and layout is not PLAIN
    if is_tools_uplink:
        usual = layout.uplink
    elif direction == "uplink" and any(_NAMES_THE_UPLINK.search(words(name)) for name in rates):
        usual = ()
    if _first(usual, header):
        return usual
    if is_tools_uplink or not rates:
        raise NotALogError(_ask_for_throughput(header, direction))
    if len(rates) > 1:
        raise UserError(_ask_for_throughput(header, direction))
    return (Column(rates[0]),)


def _place(name: str, header: Sequence[str], is_exact: bool = False) -> int | None:
    places = [at for at, each in enumerate(header) if each == name]
    spelled = str.casefold if is_exact else plain
    places = places or [at for at, each in enumerate(header) if spelled(each.strip()) == spelled(name) != ""]
    if len(places) > 1:
        numbers = " and ".join(str(at + 1) for at in places)
        raise UserError(f"columns {numbers} are both called '{printable(name)}': rename one")
    places = places or [at for at, each in enumerate(header) if "." in each and last_key(each) == plain(name)]
    return places[0] if len(places) == 1 else None


def _bind(column: Column, header: Sequence[str]) -> Binding | None:
    place = _place(column.name, header, column.is_exact)
    within = _place(column.within, header) if column.within else None
    return None if place is None or (column.within and within is None) else Binding(column, place, within)


def _bind_given(name: str, given: str, header: Sequence[str], layout: Layout) -> Binding:
    """Bind a column that the user named. It keeps what its layout knows about it."""
    known = (each for each in layout.columns.get(name, ()) if plain(each.name) == plain(given))
    column = replace(next(known, Column(given)), name=given, within=None, is_exact=False)
    if name in (TIME, DURATION):
        column = replace(column, unit=guesses.time_unit(given) or column.unit or ("ms" if name == DURATION else None))
    if name == "speed_mps" and re.search("kmh|kph", plain(given)):
        column = replace(column, unit="km/h")
    if binding := _bind(column, header):
        return binding
    raise UserError(f"it has no column '{printable(given)}' for {name}. Its columns: {listed_names(header)}")


def _rate_columns(header: Sequence[str], direction: Direction) -> list[str]:
    """Those that name the direction, or name none."""
    rates = [name for name in header if len(name) < 200 and (_NAMES_A_RATE.search(plain(name)) or unit_in(name))]
    uplink = [name for name in rates if _NAMES_THE_UPLINK.search(words(name))]
    if direction == "downlink":
        return [name for name in rates if name not in uplink]
    uplink += [name for name in header if plain(name) in ("upload", "uplink")]
    return uplink or [name for name in rates if not _NAMES_THE_DOWNLINK.search(words(name))]


def _bind_throughput(bindings: Mapping[str, Binding], header: Sequence[str], unit: str | None) -> dict[str, Binding]:
    """The throughput, and the columns that give its unit or its duration."""
    binding = bindings[THROUGHPUT]
    name = printable(header[binding.place].strip())
    known = binding.column.unit or unit_in(header[binding.place])
    if unit and known and parse_unit(unit) != parse_unit(known):
        log.warning("reading '%s' with %s, although its name says %s", name, setting("unit", unit), known)
    bound = {THROUGHPUT: replace(binding, column=replace(binding.column, unit=(unit := unit or known)))}
    if each_row := bindings.get(UNIT) or (None if known else _first(named(*guesses.unit_columns(header)), header)):
        bound[UNIT] = each_row
    elif not unit:
        raise UserError(f"the name '{name}' gives no unit of bits a second: add {setting('unit')}, such as {EXAMPLES}")
    if duration := bindings.get(DURATION) or (_bind(Column(DURATION, "ms"), header) if _is_volume(unit) else None):
        bound[DURATION] = duration
    elif _is_volume(unit):
        period, column = setting("unit", f"{unit}/15m"), setting("column", {DURATION: "NAME"})
        raise UserError(f"{unit} is a volume: give its period, as in {period}, or add {column}")
    return bound


def _is_volume(unit: str | None) -> bool:
    return bool(unit and (parsed := parse_unit(unit)) and parsed.is_volume)


def _first(columns: Iterable[Column], header: Sequence[str], taken: Collection[int] = ()) -> Binding | None:
    found = (_bind(column, header) for column in columns)
    return next((each for each in found if each and each.place not in taken), None)


def _ask_for_throughput(header: Sequence[str], direction: Direction) -> str:
    likely = _rate_columns(header, direction)
    example = setting("column", {"throughput": printable(likely[0].strip()) if likely else "NAME"})
    if len(likely) > 1:
        return f"several columns could be the throughput: {listed_names(likely)}. Choose one, for example {example}"
    wanted = "uplink throughput" if direction == "uplink" else "throughput"
    return f"no column looks like {wanted}. Name it with {example}. Its columns: {listed_names(header)}"
