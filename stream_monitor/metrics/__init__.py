"""What `/metrics` says: a file for each subject. It is built afresh at each scrape, so nothing lingers."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from stream_monitor.daemon import Daemon
from stream_monitor.metrics import accuracy, cells, drift, feed
from stream_monitor.metrics.page import Page


class _Collector(Collector):
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def collect(self) -> Iterable[Metric]:
        page = Page()
        with self._daemon.monitor.lock:
            for subject in (feed, accuracy, drift, cells):
                subject.collect(self._daemon, page)
        return [family for family in page.families if family.samples]


def registry_for(daemon: Daemon) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(daemon))
    ProcessCollector(namespace="stream_monitor", registry=registry)
    return registry
