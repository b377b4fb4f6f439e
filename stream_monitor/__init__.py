"""Predicts UE throughput, and watches how well the predictions hold. docs/python.md has examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from batch_trainer.fitting.regressor import BoostedRegressor
    from stream_monitor.api.diff import diff
    from stream_monitor.api.online import OnlineRegressor
    from stream_monitor.api.reading import load, read
    from stream_monitor.api.scoring import forecast, score
    from stream_monitor.api.training import train
    from throughput_core.errors import UserError
    from throughput_core.forest.model import Model

__all__ = [
    "BoostedRegressor",
    "Model",
    "OnlineRegressor",
    "UserError",
    "diff",
    "forecast",
    "load",
    "read",
    "score",
    "train",
]

# Each name is imported on first use, as the libraries behind them take seconds.
_MODULES = {
    "BoostedRegressor": "batch_trainer.fitting.regressor",
    "Model": "throughput_core.forest.model",
    "OnlineRegressor": "stream_monitor.api.online",
    "UserError": "throughput_core.errors",
    "diff": "stream_monitor.api.diff",
    "forecast": "stream_monitor.api.scoring",
    "load": "stream_monitor.api.reading",
    "read": "stream_monitor.api.reading",
    "score": "stream_monitor.api.scoring",
    "train": "stream_monitor.api.training",
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
