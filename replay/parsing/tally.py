"""What reading left out, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from replay.parsing.columns import Plan

EXAMPLES = 5


class Reason(StrEnum):
    """Why a row or a message was rejected. These are the values of the `reason` label."""

    NEGATIVE = "negative"
    NOT_FINITE = "not_finite"
    ABOVE_CEILING = "above_ceiling"
    NOT_A_NUMBER = "not_a_number"
    NO_THROUGHPUT = "no_throughput"
    NO_UNIT = "no_unit"
    NO_UE = "no_ue_id"
    BAD_TIME = "bad_time"
    MALFORMED = "malformed"
    WRONG_TYPE = "wrong_type"
    CUT_SHORT = "cut_short"
    OVERSIZE = "oversize"
    TOO_DEEP = "too_deep"
    TOMBSTONE = "tombstone"


class Fault(NamedTuple):
    line: int
    reason: Reason


@dataclass
class LogEntry:
    name: str
    plan: Plan
    note: str = ""
    samples: int = 0


@dataclass
class Tally:
    rejected: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(Reason, 0)))
    examples: list[str] = field(default_factory=list)  # The first few rejected rows.
    not_samples: Counter[str] = field(default_factory=Counter)  # Rows that are no sample and no fault.
    impossible_readings: Counter[str] = field(default_factory=Counter)  # By field; they become missing.
    logs: dict[str, LogEntry] = field(default_factory=dict)
    skipped_files: dict[str, str] = field(default_factory=dict)

    def reject(self, source: str, faults: Sequence[Fault]) -> list[str]:
        """Count the faults, and return those that are among the first few."""
        self.rejected.update(fault.reason for fault in faults)
        room = EXAMPLES - len(self.examples)
        named = [f"{source}, line {line}: {reason}" for line, reason in sorted(faults)[:room]] if room else []
        self.examples += named
        return named
