"""What the daemon knows about itself. Unlike the figures, this runs on the wall clock."""

import time
from dataclasses import dataclass, field

from throughput_core.cadence import EACH_SECOND, Cadence

STUCK_AFTER_S = 300.0
_SLOW_AFTER_S = 10.0


@dataclass
class KafkaStatus:
    lag: dict[int, int] = field(default_factory=dict)  # Messages, for each assigned partition.
    is_catching_up: bool = False
    lost_messages: int = 0
    ues_on_two_partitions: int = 0
    dead_letters: int = 0


@dataclass
class Status:
    given_stale_after_s: float | None = None
    speed: float = 1.0  # Of a replay. A slow one is not a silent feed.
    cadence: Cadence = EACH_SECOND
    waiting_for: str | None = "the feed"  # What keeps the daemon from being ready.
    kafka: KafkaStatus | None = None
    busy_s: float = 0.0
    reloads: dict[str, int] = field(default_factory=lambda: {"success": 0, "failure": 0})
    model_loaded_at: float = field(default_factory=time.time)
    started_at: float = field(default_factory=time.monotonic)
    last_sample_at: float = field(default_factory=time.monotonic)
    heartbeat_at: float = field(default_factory=time.monotonic)

    @property
    def stale_after_s(self) -> float:
        return (self.given_stale_after_s or self.cadence.stale_after_s) / min(self.speed, 1)

    @property
    def silence_s(self) -> float:
        return time.monotonic() - self.last_sample_at

    @property
    def is_stale(self) -> bool:
        return self.silence_s > self.stale_after_s

    @property
    def stall_s(self) -> float:
        """How long the main loop has not come round."""
        return time.monotonic() - self.heartbeat_at

    @property
    def why_not_ready(self) -> str | None:
        if self.waiting_for:
            return f"waiting for {self.waiting_for}"
        return f"stalled for {self.stall_s:.0f} s by an output or the broker" if self.stall_s > _SLOW_AFTER_S else None

    @property
    def why_not_healthy(self) -> str | None:
        return self.why_not_ready if not self.waiting_for and self.stall_s > STUCK_AFTER_S else None
