"""A clean stop on SIGTERM and Ctrl-C."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    """The first signal sets the event. A second one ends the process at once."""
    stop = threading.Event()

    def ask_to_stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The interrupted thread may hold the event's lock, so another thread sets it.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, ask_to_stop)
    return stop
