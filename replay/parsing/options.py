"""What the user says about how logs are to be read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypedDict, get_args

from replay.layouts.layout import DURATION, RUN, UNIT
from replay.parsing import units
from replay.parsing.names import plain
from throughput_core.cadence import parse_length
from throughput_core.defaults import DEFAULT_CEILING_MBPS
from throughput_core.errors import UserError, printable, setting
from throughput_core.features.inputs import INPUTS_WITHOUT_MODEL, Input
from throughput_core.fields import FIELDS, THROUGHPUT, Direction, Kind

if TYPE_CHECKING:
    from throughput_core.forest.model import Model

NONE = "-"  # In place of a column's name: the log has none for this field.
_MAPPABLE = (*FIELDS, RUN, UNIT, DURATION)


class Reading(TypedDict, total=False):
    """The keywords of every reader, which are also its flags."""

    column: Mapping[str, str] | Sequence[str] | None  # The log's name for each field, or "FIELD=NAME" for each.
    unit: str | None
    time_format: str | None
    decimal: Literal[".", ","] | None
    ceiling: float
    resample: str | None  # A length, such as "16m".
    direction: Direction | None
    no_header: bool


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # Field to the log's name for it.
    unit: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    ceiling_mbps: float = DEFAULT_CEILING_MBPS
    resample_s: float | None = None
    direction: Direction | None = None  # Chooses the throughput's column.
    keeps_both_directions: bool = True  # Of a log whose rows state their own.
    has_header: bool = True
    # Further columns to carry under their own names. The first rows read settle a kind left as None.
    extras: dict[str, Kind | None] = field(default_factory=dict)
    wanted: frozenset[str] | None = None  # The optional fields worth reading, if not all.
    needs_throughput: bool = True

    @classmethod
    def of(cls, reading: Reading) -> "ReadOptions":
        if unknown := reading.keys() - Reading.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
        unit, decimal, ceiling = (
            reading.get("unit"),
            reading.get("decimal"),
            reading.get("ceiling", DEFAULT_CEILING_MBPS),
        )
        if unit and not units.parse_unit(unit):
            raise UserError(f"{setting('unit')} takes a unit such as {units.EXAMPLES}, not '{printable(unit)}'")
        if decimal not in (None, ".", ","):
            raise UserError(f"{setting('decimal')} is a point or a comma")
        if not 0 < ceiling <= 1e9:
            raise UserError(f"{setting('ceiling')} must be above 0, and at most a billion Mbit/s")
        if (direction := reading.get("direction")) not in (None, *get_args(Direction)):
            raise UserError(f"{setting('direction')} is downlink or uplink")
        return cls(
            direction=direction,
            keeps_both_directions=not direction,
            has_header=not reading.get("no_header"),
            columns=_mapping(reading.get("column") or {}),
            unit=unit,
            time_format=reading.get("time_format"),
            decimal=decimal,
            ceiling_mbps=ceiling,
            resample_s=parse_length(length, "resample") if (length := reading.get("resample")) else None,
        )

    def with_columns(self, names: Sequence[str], kind: Kind | None = None) -> "ReadOptions":
        """These options, also reading some of the log's own columns."""
        for name in names:
            if re.search(r"[\x00-\x1f\ud800-\udfff]", name):
                raise UserError(f"the column name '{printable(name)}' holds a control character, or is not UTF-8")
        return replace(self, extras={name: kind for name in names if name not in FIELDS} | self.extras)

    def for_model(self, model: "Model | None") -> "ReadOptions":
        """These options, reading the model's inputs in the model's direction."""
        if not model:
            return self.for_inputs(INPUTS_WITHOUT_MODEL)
        if (trained := model.info.direction) and self.direction not in (trained, None):
            raise UserError(f"the model is for the {trained}: train one with {setting('direction', self.direction)}")
        return replace(self.for_inputs(model.info.inputs), direction=self.direction or trained)

    def for_inputs(self, inputs: Iterable[Input]) -> "ReadOptions":
        """These options, also reading whatever a model needs."""
        kinds: dict[str, Kind | None] = {e.name: "number" if e.vocabulary is None else "text" for e in inputs}
        own = {name: kind for name, kind in kinds.items() if name not in FIELDS}
        return replace(self, extras=self.extras | own, wanted=self.wanted and self.wanted.union(kinds))


def _mapping(given: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    """A field may be named without its unit."""
    known = {plain(name): name for name in _MAPPABLE}
    known |= {plain(name.rpartition("_")[0]): name for name, each in FIELDS.items() if each.unit and "_" in name}
    pairs = [given] if isinstance(given, str) else given
    mapping = {}
    for name, column in pairs.items() if isinstance(pairs, Mapping) else (pair.partition("=")[::2] for pair in pairs):
        if not str(column).strip():
            raise UserError(f"'{printable(name)}' names no column: write {setting('column', {'FIELD': 'NAME'})}")
        if plain(name) not in known:
            fields = ", ".join(_MAPPABLE)
            raise UserError(f"{setting('column')}: no field is called '{printable(name)}'. The fields: {fields}")
        if column == NONE and known[plain(name)] == THROUGHPUT:
            raise UserError(f"{setting('column')}: the throughput needs a column")
        mapping[known[plain(name)]] = str(column)
    return mapping
