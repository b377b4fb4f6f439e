"""The model's identity and reloads, and what the predictors say of themselves."""

from collections.abc import Sequence

from stream_monitor.metrics.page import Page
from stream_monitor.status import Status
from throughput_core.forest.model import Model
from throughput_core.predictors.predictor import Predictor


def collect(page: Page, model: Model | None, predictors: Sequence[Predictor], status: Status) -> None:
    for predictor in predictors:
        for count in predictor.counts():
            page.counter(f"{predictor.name}_{count.name}", count.meaning)(count.value)
    if not model:
        return
    about = page.gauge("model_info", "The model in use: the start of its SHA-256, and its kind.")
    about(1, model=model.identity, kind="history" if model.history else "planning")
    page.gauge("model_loaded_timestamp_seconds", "When the model was loaded.")(status.model_loaded_at)
    reloads = page.counter("model_reloads", "Reloads on SIGHUP, by result.")
    for result, times in status.reloads.items():
        reloads(times, result=result)
