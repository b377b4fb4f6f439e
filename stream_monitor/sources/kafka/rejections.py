"""What becomes of the lines and messages that are no samples."""

import logging
from collections.abc import Sequence

from replay.parsing.names import listed_names
from replay.parsing.options import ReadOptions
from replay.parsing.tally import Tally
from stream_monitor.outputs.dead_letters import DeadLetters, Rejection
from stream_monitor.sources.kafka.messages import keys_of
from stream_monitor.status import KafkaStatus
from stream_monitor.throttle import THROTTLED
from throughput_core.errors import setting
from throughput_core.fields import REQUIRED

log = logging.getLogger(__name__)

_STRAYS = 10
_STUDIED = 100  # The first rejections, whose keys are noted.


class Rejections:
    def __init__(
        self, tally: Tally, status: KafkaStatus, options: ReadOptions, dead_letters: DeadLetters | None
    ) -> None:
        self._rejected, self._status, self._options, self._dead_letters = tally.rejected, status, options, dead_letters
        self._keys: dict[str, None] = {}
        self._has_accepted = self._has_complained = False

    def note(self, rejections: Sequence[Rejection], accepted: int) -> None:
        self._has_accepted |= accepted > 0
        for each in rejections:
            self._rejected[each.reason] += 1
            if self._rejected.total() <= _STUDIED:
                self._keys |= dict.fromkeys(keys_of(each.content)[:100])
            origin = each.record.topic, each.record.partition, each.record.offset, each.position
            log.warning("rejected %s, partition %d, offset %d, position %d: %s", *origin, each.reason, extra=THROTTLED)
            if self._dead_letters:
                self._dead_letters.send(each)
                self._status.dead_letters += 1

    def flush(self) -> None:
        if self._dead_letters:
            self._dead_letters.flush()

    def why_nothing_is_accepted(self, has_history: bool) -> str | None:
        """With history, earlier messages have shown the settings to be right, and a few strays mean nothing."""
        if self._has_accepted or self._rejected.total() <= (_STRAYS if has_history else 0):
            return None
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in (+self._rejected).items())
        needed = ", ".join(self._options.columns.get(name, name) for name in REQUIRED)
        seen = f"Their keys: {listed_names(list(self._keys))}" if self._keys else "None was a JSON object"
        complaint = (
            f"every message was rejected ({reasons}), and no offset was committed. "
            f"{seen}. A sample needs {needed}; {setting('column')} and {setting('unit')} say what a feed has instead"
        )
        if not self._has_complained:
            log.warning("so far, %s", complaint)
            self._has_complained = True
        return complaint
