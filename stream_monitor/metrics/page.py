"""Collects the samples of one scrape."""

from collections.abc import Callable, Iterable
from typing import Protocol

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

BYTES_PER_MBIT = 125_000
_RATE = "_bytes_per_second"


class Series(Protocol):
    def __call__(self, value: float | None, /, **labels: str) -> None:
        """Add a sample, unless it is undefined. A rate is given in Mbit/s."""


class Page:
    def __init__(self) -> None:
        self.families: list[Metric] = []

    def gauge(self, name: str, meaning: str) -> Series:
        return self._family(name, meaning, "gauge", "")

    def counter(self, name: str, meaning: str) -> Series:
        return self._family(name, meaning, "counter", "_total")

    def _family(self, name: str, meaning: str, kind: str, suffix: str) -> Series:
        family = Metric(f"stream_monitor_{name}", meaning, kind)
        self.families.append(family)
        factor = BYTES_PER_MBIT ** (name.endswith(_RATE) * (2 if "squared" in name else 1))

        def add(value: float | None, /, **labels: str) -> None:
            if value is not None:
                family.add_sample(family.name + suffix, labels, float(value) * factor)

        return add


class _PageCollector(Collector):
    def __init__(self, fill: Callable[[Page], None]) -> None:
        self._fill = fill

    def collect(self) -> Iterable[Metric]:
        self._fill(page := Page())
        return [family for family in page.families if family.samples]


def registry_of(fill: Callable[[Page], None]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_PageCollector(fill))
    ProcessCollector(namespace="stream_monitor", registry=registry)
    return registry
