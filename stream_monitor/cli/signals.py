"""A clean stop on SIGTERM and Ctrl-C, a reload on SIGHUP, and on SIGUSR1 the acceptance of new levels."""

import signal
import threading

from stream_monitor.cli import process


def _set(event: threading.Event) -> None:
    # The interrupted thread may hold the event's lock, so another thread sets it.
    threading.Thread(target=event.set).start()


def stop_on_signals() -> threading.Event:
    """The first signal sets the event. A second one ends the process at once."""
    stop = threading.Event()

    def ask_to_stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        _set(stop)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, ask_to_stop)
    return stop


def reload_on_signal() -> threading.Event:
    reload = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: _set(reload))
    process.hold_reloads(False)
    return reload


def accept_on_signal() -> threading.Event:
    accept = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: _set(accept))
    return accept
