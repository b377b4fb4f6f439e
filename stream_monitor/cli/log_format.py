"""The daemon's own log: plain lines on standard error, at a bounded rate."""

import logging
import sys
import time

from throughput_core.errors import printable

_BURST, _PERIOD_S = 5, 60.0


class _Throttle(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._periods: dict[str, tuple[float, int]] = {}  # By message: when its period began, and its count.

    def filter(self, record: logging.LogRecord) -> bool:
        if not hasattr(record, "is_throttled"):
            return True
        template, now = str(record.msg), time.monotonic()
        began, count = self._periods.get(template, (now, 0))
        if now - began > _PERIOD_S:
            if count > _BURST:
                record.msg = f"{template} ({count - _BURST:,} more like it were not shown)"
            began, count = now, 0
        self._periods[template] = began, count + 1
        return count < _BURST


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, as the live table swaps it to print above itself.
        print(printable(self.format(record), 4000), file=sys.stderr, flush=True)


def configure() -> None:
    handler = _Handler()
    handler.addFilter(_Throttle())
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)  # It logs every retry; the adapter says what matters.
    for package in ("stream_monitor", "batch_trainer", "replay", "throughput_core"):
        logging.getLogger(package).setLevel(logging.INFO)
