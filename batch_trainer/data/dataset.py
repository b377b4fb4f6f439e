"""Samples turned into rows to learn from, with inputs that cannot give the target away."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batch_trainer.data.splits import at_most
from replay.parsing.names import NAMES_A_SUBSCRIBER, plain, words
from throughput_core.cadence import Cadence
from throughput_core.cadence_meter import measure_step
from throughput_core.errors import UserError, printable, setting
from throughput_core.features.context import Context, Outcome
from throughput_core.features.groups import standard_history
from throughput_core.features.history import FOLLOWS, Features, History
from throughput_core.features.inputs import Input
from throughput_core.features.lagged import MAX_LAGGED
from throughput_core.features.scaling import Scaling, floor_for
from throughput_core.fields import DIRECTION, FIELDS, REVERSE, THROUGHPUT, TIME, UE, Direction
from throughput_core.jit import Array
from throughput_core.samples import Samples, has, is_uplink, numbers, series_keys, texts
from throughput_core.target import to_change, to_mbps

_MAX_VOCABULARY = 60
_CHUNK = 65_536
_COPY_CORRELATION = 0.999

# These too come from the same traffic, but their earlier values say much.
_LOAD = re.compile(r"prb|resource ?block|\b(dl|ul|n)?rbs?\b|(?<!down)(?<!up)(?<!pay)load|utili[sz]ation|buffer|\bbsr\b")
_FORBIDDEN = {
    "comes from the same second's traffic": (
        r"^(state|active)$|throughput|thrpt|tput|goodput|b(it)?rate|bps$|uplink|bytes"
    ),
    "only identifies a sample": r"^(ueid|time|timestamp|(run|seq|row)(num|number|id)?|index)$",
    "identifies a subscriber": NAMES_A_SUBSCRIBER.pattern,
}


@dataclass(frozen=True)
class Problem:
    """What one forest learns: the change from an anchor, from some features, on some rows."""

    x: Array  # All features of all samples.
    features: Array
    rows: Array
    measured: Array
    anchor: Array
    scale: Array
    least: float = 0.0  # No prediction is lower.
    bins: int = 48  # For each feature.
    weight_power: float = 1.0  # Rows weigh as this power of their scale. At 1, an error counts as it does in Mbit/s.
    spans: Array | None = None  # For a forecast: the sample that each row is made at, and the last of its target.

    @classmethod
    def of_rates(cls, x: Array, features: Array, rows: Array, measured: Array) -> "Problem":
        """Throughput itself, in units of its typical value."""
        mean = float(measured[rows].mean())
        anchor, scale = (np.broadcast_to(each, len(measured)) for each in (0.0, mean + floor_for(mean)))
        return cls(x, features, rows, measured, anchor, scale)

    def target(self, rows: Array) -> Array:
        change: Array = to_change(self.anchor[rows], self.scale[rows], self.measured[rows])
        return change

    def weights(self, rows: Array) -> Array:
        weights: Array = self.scale[rows] ** self.weight_power
        return weights / float(weights.mean())

    def mbps(self, rows: Array, predicted: Array) -> Array:
        mbps: Array = to_mbps(self.anchor[rows], self.scale[rows], predicted, self.least)
        return mbps

    def among(self, is_chosen: Array) -> Array:
        """The rows that lie wholly within some samples."""
        is_within = is_chosen if self.spans is None else is_chosen[self.spans[0]] & is_chosen[self.spans[1]]
        rows: Array = self.rows[is_within[self.rows]]
        return rows


@dataclass(frozen=True)
class Dataset:
    samples: Samples
    inputs: tuple[Input, ...]
    features: Features
    names: tuple[str, ...]  # Of the features from history.
    cadence: Cadence
    floor_mbps: float
    runs: Array  # Each sample's run, numbered from 0.

    @classmethod
    def of(cls, samples: Samples, own_inputs: Sequence[str] = ()) -> "Dataset":
        for name in own_inputs:
            if not has(samples, name):
                raise UserError(f"{setting('input')}: no log has a column '{printable(name)}'")
        names = dict.fromkeys([*(name for name, field in FIELDS.items() if field.is_input), *own_inputs])
        inputs = tuple(filter(None, (_as_input(samples, name) for name in names if has(samples, name))))
        runs = np.asarray(samples[UE].dictionary_encode().indices)
        cadence = Cadence.of(measure_step(series_keys(samples), numbers(samples, TIME)) or 1)
        history = _history_for(runs, cadence, floor := floor_for(numbers(samples, THROUGHPUT).mean()))
        return cls(samples, inputs, _features(samples, inputs, history), history.names, cadence, floor, runs)

    @property
    def measured(self) -> Array:
        return numbers(self.samples, THROUGHPUT)

    @property
    def direction(self) -> Direction | None:
        uplink = is_uplink(texts(self.samples, DIRECTION))
        return "uplink" if uplink.all() else None if uplink.any() else "downlink"

    def outlooks(self, rows: Array) -> tuple[tuple[str, ...], Array]:
        """The names of a forecast's features, and their values at some samples."""
        history = _history_for(self.runs, self.cadence, self.floor_mbps)
        values = np.empty((len(history.outlook_names) + len(self.inputs), len(rows)), np.float32)
        for start, chunk in _chunks(self.samples, self.inputs):
            own = slice(*np.searchsorted(rows, [start, start + _CHUNK]))
            values[:, own] = history.advance_with_outlook(*chunk)[1].values[:, rows[own] - start]
        return history.outlook_names, values

    def from_history(self) -> Problem:
        x, rows = self.features.values, np.flatnonzero(self.features.status == FOLLOWS)
        return Problem(x, np.arange(len(x)), rows, self.measured, self.features.last, self.features.scale)

    def from_context(self, rows: Array) -> Problem:
        features = len(self.names) + np.flatnonzero([not each.is_lagged for each in self.inputs])
        return Problem.of_rates(self.features.values, features, rows, self.measured)


def is_load(name: str) -> bool:
    return FIELDS[name].is_lagged if name in FIELDS else bool(_LOAD.search(words(name)))


def refuse_leaks(names: Sequence[str]) -> None:
    loads, most = list(filter(is_load, dict.fromkeys(names))), MAX_LAGGED - 1  # One is kept for the other direction.
    if (count := len(set(loads) - {REVERSE})) > most:
        raise UserError(f"at most {most} inputs may be a load, a buffer or resource blocks, and {count} are")
    for name in (each for each in names if each not in loads):
        for why, pattern in _FORBIDDEN.items():
            if re.search(pattern, plain(name)):
                raise UserError(f"'{printable(name)}' cannot be an input: it {why}")


def _as_input(samples: Samples, name: str) -> Input | None:
    column = samples[name]
    if pa.types.is_string(column.type):
        counts = pc.value_counts(column.drop_null()).to_pylist()
        common = sorted(counts, key=lambda each: -each["counts"])[:_MAX_VOCABULARY]
        return Input(name, tuple(each["values"] for each in common), is_load(name)) if common else None
    values = numbers(samples, name)
    rows = np.flatnonzero(~np.isnan(values))
    if is_load(name) and len(rows):
        return Input(name, is_lagged=True)
    sampled = at_most(rows, 50_000, seed=0)
    if _is_copy(values[sampled], numbers(samples, THROUGHPUT)[sampled]):
        raise UserError(f"'{printable(name)}' cannot be an input: it is a copy of the throughput")
    return Input(name) if len(rows) else None


def _is_copy(values: Array, throughput: Array) -> bool:
    """Ranks find a copy in any unit or on a log scale; plain values find a rounded one."""
    if min(len(np.unique(values)), len(np.unique(throughput))) < 10:
        return False
    plain_values = np.stack([values, throughput])
    ranks = np.stack([np.searchsorted(np.sort(each), each) for each in plain_values])
    return any(np.abs(np.corrcoef(pair)).min() > _COPY_CORRELATION for pair in (ranks, plain_values))


def _history_for(runs: Array, cadence: Cadence, floor_mbps: float) -> History:
    history = standard_history(2 * (int(runs.max()) + 1))  # A run may have both directions.
    history.rescale(Scaling.of(cadence, floor_mbps))
    return history


def _chunks(samples: Samples, inputs: Sequence[Input]) -> Iterator[tuple[int, tuple[Context, Outcome, Array]]]:
    for start in range(0, len(samples), _CHUNK):
        chunk = samples.slice(start, _CHUNK)
        yield start, (Context.of(chunk, inputs), Outcome.of(chunk), np.zeros(len(chunk)))


def _features(samples: Samples, inputs: Sequence[Input], history: History) -> Features:
    whole = Features.empty(len(history.names), len(inputs), len(samples))
    for start, chunk in _chunks(samples, inputs):
        for array, values in zip(whole, history.advance(*chunk), strict=True):
            array[..., start : start + _CHUNK] = values
    return whole
