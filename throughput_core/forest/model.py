"""The trained model: its forests, what is known about them, and its file."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, BinaryIO, NamedTuple

import msgspec
import numpy as np

from throughput_core.accuracy import LAST_VALUE, Figures
from throughput_core.cadence import Cadence
from throughput_core.errors import UserError, printable
from throughput_core.features.history import FOLLOWS, Features
from throughput_core.features.inputs import Input
from throughput_core.features.outlook import MEANS
from throughput_core.features.scaling import Scaling
from throughput_core.fields import THROUGHPUT, Direction
from throughput_core.forest.trees import Forest
from throughput_core.jit import Array
from throughput_core.misfit import capped_errors
from throughput_core.state.archive import Format, replacing
from throughput_core.target import to_mbps

FORMAT = Format("model", version=2, max_bytes=256 << 20)

# The heads of a forest. MEAN is RF-LS-BPT; the quantiles serve `adaptive` and its interval.
# For a horizon, LOWER and UPPER are quantiles of the error of `adaptive`.
HEADS = MEAN, MEDIAN, LOWER, UPPER = range(4)

ERROR_LEVELS = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)


class Settings(msgspec.Struct, frozen=True):
    learning_rate: float = 0.05
    trees: int = 100
    max_splits: int = 23
    min_leaf: int = 60
    feature_share: float = 0.4
    target_cap: float = 2.0  # The largest rise that is learned from, in units of the UE's level.


class Range(msgspec.Struct, frozen=True):
    """What throughput or an input was like in training."""

    low: float
    high: float
    mean: float
    deviation: float
    presence: float  # The share of the samples that had it.


class Source(msgspec.Struct, frozen=True):
    name: str
    samples: int


def _of_length(length: int) -> msgspec.Meta:
    return msgspec.Meta(min_length=length, max_length=length)


class Anchor(msgspec.Struct, frozen=True):
    """A simple forecast, whose error the trees predict."""

    weights: Annotated[tuple[float, ...], _of_length(len(MEANS))]
    # A further weight for a mean that varies over the day: a constant, then a cosine and a sine for each harmonic.
    daily: tuple[float, ...] = ()


class Horizon(msgspec.Struct, frozen=True):
    """What goes with the forest that forecasts the mean of the next `seconds`."""

    seconds: float
    anchor: Anchor
    mean_share: float  # `adaptive` starts this far from the MEDIAN head towards the MEAN head.
    quantiles: Annotated[tuple[float, ...], _of_length(len(ERROR_LEVELS))]  # Of its errors in cross-validation.
    settings: Settings
    held_out: dict[str, Figures]


class ModelInfo(msgspec.Struct, frozen=True):
    inputs: tuple[Input, ...]
    features: tuple[str, ...]  # Those from history, then the inputs.
    typical_mbps: float  # The unit of the context forest.
    settings: Settings
    seed: int
    sources: tuple[Source, ...]
    held_out: dict[str, Figures]
    held_out_error_ratio: float | None  # Boosted over last value, by `capped_errors`.
    ranges: dict[str, Range]  # Throughput, then each input.
    cadence_s: float | None = None  # Format version 1 has none, and its features take every step for a second.
    scale_floor_mbps: float = 1.0
    direction: Direction | None = None  # If all that it was trained on had one.
    worst_error_ratio: float | None = None  # As `held_out_error_ratio`, in the worst stretches of the training logs.
    usual_steps_s: tuple[float, float] | None = None
    fingerprint: bytes = b""  # Of the training samples.
    horizons: tuple[Horizon, ...] = ()  # The shortest first.
    outlook_features: tuple[str, ...] = ()  # What their forests read, before the inputs.


class Evaluation(NamedTuple):
    """What the trees say of some samples: a change for each head."""

    anchor: Array
    scale: Array
    heads: Array
    leaves: Array  # The leaf reached in each MEDIAN tree of the main forest.
    is_main: Array  # Whether the main forest made this prediction.

    def mbps(self, head: int) -> Array:
        mbps: Array = to_mbps(self.anchor, self.scale, self.heads[head])
        return mbps


@dataclass(frozen=True, repr=False)
class Model:
    info: ModelInfo
    context: Forest  # Predicts from a sample's context alone.
    history: Forest | None  # Predicts the change from the UE's last value. A planning model has none.
    ahead: tuple[Forest, ...] = ()  # One for each horizon.
    stored_info: bytes | None = None  # As its file had it, so that a migration leaves its identity alone.

    def __repr__(self) -> str:
        return f"<Model {self.identity}>"

    @property
    def main(self) -> Forest:
        return self.history or self.context

    @cached_property
    def median_trees(self) -> Array:
        return np.flatnonzero(self.main.heads == MEDIAN)

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256(self.stored_info or msgspec.json.encode(self.info))
        for array in self._arrays().values():
            digest.update(array.tobytes())
        return digest.hexdigest()[:12]

    @property
    def scaling(self) -> Scaling:
        return Scaling.of(Cadence.of(self.info.cadence_s or 1), self.info.scale_floor_mbps)

    @property
    def history_features(self) -> tuple[str, ...]:
        return self.info.features[: len(self.info.features) - len(self.info.inputs)]

    def evaluate(self, features: Features, names: tuple[str, ...]) -> Evaluation:
        """`names` are those of the features' rows, before the inputs."""
        context, main = self.forests_for(names)
        count = len(features.last)
        leaves = np.empty((len(self.median_trees), count), np.uint8)
        heads = main.predict(features.values, leaves, int(self.median_trees[0]))
        if self.history is None:
            typical = np.full(count, self.info.typical_mbps)
            return Evaluation(np.zeros(count), typical, heads, leaves, np.ones(count, np.bool_))
        anchor, scale, follows = features.last, features.scale, features.status == FOLLOWS
        if np.count_nonzero(follows) < count:
            alone = np.flatnonzero(~follows)
            heads[:, alone] = context.predict(features.values.take(alone, axis=1))
            anchor, scale = np.where(follows, anchor, 0), np.where(follows, scale, self.info.typical_mbps)
        return Evaluation(anchor, scale, heads, leaves, follows)

    def forests_for(self, names: tuple[str, ...]) -> tuple[Forest, Forest]:
        """The context and the main forest, which find their features by name among these."""
        if (forests := self._forests.get(names)) is None:
            own = self.history_features
            forests = self._forests[names] = _reading(self.context, own, names), _reading(self.main, own, names)
        return forests

    def ahead_for(self, names: tuple[str, ...]) -> list[Forest]:
        """The same for each horizon's forest, among the features of an outlook."""
        return [_reading(forest, self.info.outlook_features, names) for forest in self.ahead]

    @cached_property
    def _forests(self) -> dict[tuple[str, ...], tuple[Forest, Forest]]:
        return {}

    def _arrays(self) -> dict[str, Array]:
        arrays = {"context.nodes": self.context.nodes, "context.trees": self.context.trees}
        if self.history:
            arrays |= {"history.nodes": self.history.nodes, "history.trees": self.history.trees}
        for number, forest in enumerate(self.ahead):
            arrays |= {f"ahead.{number}.nodes": forest.nodes, f"ahead.{number}.trees": forest.trees}
        return arrays

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as file:
            self.write(file)

    def write(self, file: BinaryIO) -> None:
        FORMAT.write(file, self.info, self._arrays())

    @classmethod
    def load(cls, path: Path) -> "Model":
        with FORMAT.read(path) as (version, json, arrays):
            info = msgspec.json.decode(json, type=ModelInfo)
            info = _from_version_1(info) if version == 1 else info
            inputs = [each.name for each in info.inputs]
            if list(info.ranges) != [THROUGHPUT, *inputs] or list(info.features[::-1][: len(inputs)]) != inputs[::-1]:
                raise ValueError("its inputs and features do not match")

            def forest(name: str, width: int = len(info.features)) -> Forest:
                loaded = Forest(arrays[f"{name}.nodes"], arrays[f"{name}.trees"], width)
                if set(loaded.heads) != set(HEADS) or (np.diff(loaded.heads.astype(int)) < 0).any():
                    raise ValueError("its heads are incomplete")
                return loaded

            width = len(info.outlook_features) + len(inputs)
            ahead = tuple(forest(f"ahead.{number}", width) for number in range(len(info.horizons)))
            return cls(info, forest("context"), forest("history") if "history.nodes" in arrays else None, ahead, json)


def _reading(forest: Forest, own: tuple[str, ...], names: tuple[str, ...]) -> Forest:
    """A forest that was fitted to the features `own`, for a matrix of `names`. The inputs follow both."""
    used = [own[at] for at in forest.features_used if at < len(own)]
    if unknown := [printable(name) for name in used if name not in names]:
        raise UserError(f"the model uses features that this release lacks, so upgrade: {', '.join(unknown)}")
    width = len(names) + forest.width - len(own)
    rows = np.array([*(names.index(name) if name in names else 0 for name in own), *range(len(names), width)])
    return forest.reading(rows, width)


def _from_version_1(info: ModelInfo) -> ModelInfo:
    """Its error ratio lacks the floor of `capped_errors`. The size of the errors is estimated from their MAE."""
    if info.held_out_error_ratio is None:
        return info
    errors = info.held_out[LAST_VALUE].mae * np.array([info.held_out_error_ratio, 1])
    own, baseline = capped_errors(errors, np.zeros(2), np.full(2, info.typical_mbps))
    return msgspec.structs.replace(info, held_out_error_ratio=float(own / baseline))
