"""What `train` and `run` were asked to do. The defaults of their options live here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from throughput_core.defaults import DEFAULT_MAX_UES

RetrainMode = Literal["off", "shadow", "auto"]
RiverMode = Literal["auto", "all", "off"]


@dataclass(frozen=True)
class TrainSettings:
    trials: int | None = None  # Each search then ends when it stalls.
    seed: int = 0
    inputs: Sequence[str] = ()
    no_history: bool = False
    horizons: Sequence[str] | None = None  # None stands for the default ones.
    since: str | None = None
    until: str | None = None


@dataclass(frozen=True, kw_only=True)
class RetrainSettings:
    mode: RetrainMode = "off"
    trials: int = 12
    most_minutes: float = 30
    most_mb: int = 4000


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    model: Path | None = None
    state: Path | None = None
    retrain: RetrainSettings = field(default_factory=RetrainSettings)
    river: RiverMode = "auto"
    max_ues: int = DEFAULT_MAX_UES
    speed: float | None = None
    loop: bool = False
    listen: str | None = None
    scores: Path | None = None
    forecasts: Path | None = None
    forecast_every_s: float | None = None
    below_mbps: float | None = None
    events: Path | None = None
    sensitivity: float = 1.0
    floor_mbps: float | None = None
    report: Path | None = None
    record: Path | None = None
    record_max_mb: float = 1000
    cadence_s: float | None = None
    windows: tuple[str, ...] = ()  # These two follow the cadence unless they are given.
    stale_after_s: float | None = None
    watched_cells: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Subscription:
    topic: str
    group: str = "stream-monitor"
    start_ms: int | None = 0  # Where a new group starts: 0 is the earliest offset, None the latest.
    rewind: int = 100_000
    checkpoint_every_s: float = 60
    scores_topic: str | None = None
    forecasts_topic: str | None = None
    per_message: int = 1  # Of scores and forecasts.
    events_topic: str | None = None
    cells_topic: str | None = None
    dead_letter_topic: str | None = None
    stop_at_end: bool = False

    @property
    def writes_to_kafka(self) -> bool:
        return any(
            (self.scores_topic, self.forecasts_topic, self.events_topic, self.cells_topic, self.dead_letter_topic)
        )
