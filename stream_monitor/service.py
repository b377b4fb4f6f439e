"""Puts the daemon together from its settings, and gives each part what it needs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from prometheus_client import CollectorRegistry

from stream_monitor.daemon import Daemon, Requests, Source
from stream_monitor.metrics import accuracy, cells, drift, feed, forecasts, retraining
from stream_monitor.metrics import model as model_metrics
from stream_monitor.metrics.page import Page, registry_of
from stream_monitor.metrics.server import serving
from stream_monitor.monitoring.cells.monitor import Cells
from stream_monitor.monitoring.forecast_windows import ForecastWindows
from stream_monitor.monitoring.monitors import Monitors
from stream_monitor.monitoring.score_windows import ScoreWindows
from stream_monitor.outputs.output import Output
from stream_monitor.pipeline import Pipeline
from stream_monitor.reports.run import RunView
from stream_monitor.retraining.record import Record
from stream_monitor.retraining.retrainer import Retrainer
from stream_monitor.settings import RunSettings
from throughput_core.errors import UserError, setting
from throughput_core.features.groups import standard_history
from throughput_core.forecasting.horizons import Horizons, Publishing
from throughput_core.forest.model import Model
from throughput_core.predictors.budget import ShareOfTime, UntilStopped
from throughput_core.predictors.standard import standard_predictors


class Service:
    def __init__(
        self,
        source: Source,
        model: Model | None,
        settings: RunSettings,
        requests: Requests | None = None,
        publishes_forecasts: bool = False,
    ) -> None:
        if publishes_forecasts and not model:
            raise UserError(f"forecasts need a {setting('model')}")
        self._source, self._settings, self._requests = source, settings, requests or Requests()
        record, earlier = None, None
        if settings.retrain.mode != "off":
            if not (model and model.history and settings.state):
                raise UserError(f"{setting('retrain')} needs {setting('state')}, and a {setting('model')} with history")
            model, earlier = (record := Record(settings.state, model)).resume()
        history = standard_history(settings.max_ues)
        budget = ShareOfTime() if source.is_topic else UntilStopped(self._requests.stop)
        self.predictors = standard_predictors(model, history.series, settings.river, budget, source.is_replay)
        publishing = Publishing(settings.forecast_every_s, settings.below_mbps)
        self._horizons = Horizons(history, publishing if publishes_forecasts else None)
        windows = ScoreWindows(settings.windows, self.predictors), ForecastWindows(settings.windows)
        self.monitors = Monitors(
            *windows, Cells(history.series, settings.watched_cells, settings.sensitivity, settings.floor_mbps)
        )
        self.pipeline = Pipeline(model, history, self.predictors, self._horizons, self.monitors, settings.cadence_s)
        self.retrainer = Retrainer(settings.retrain, record, self.pipeline, self.monitors, earlier) if record else None
        self.view = RunView(self.monitors, self._horizons, source.status, source.tally)
        self._series = history.series

    @property
    def registry(self) -> CollectorRegistry:
        """Not kept: in a cycle, the tables of a finished run would stay until the garbage collector came round."""
        return registry_of(self._collect)

    def run(
        self, outputs: Sequence[Callable[[], Output]] = (), on_heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        """Score the source to its end. The outputs are opened once `/readyz` can say that they are waited for."""
        with ExitStack() as stack:
            if self._settings.listen != "off":
                stack.enter_context(serving(self._settings.listen, self.registry, self._source.status))
            opened = [stack.enter_context(closing(open_output())) for open_output in outputs]
            Daemon(
                self._source,
                self.pipeline,
                self.monitors,
                opened,
                self._requests,
                self._settings.model,
                on_heartbeat,
                self.retrainer,
            ).run()
        if not self._source.is_topic:  # Every series has ended with the logs.
            self._horizons.write_off()

    def _collect(self, page: Page) -> None:
        monitors, status = self.monitors, self._source.status
        with monitors.lock:
            feed.collect(page, monitors.counts, self._source.tally, status, self._series, monitors.cadence)
            accuracy.collect(page, monitors.windows, status.is_stale)
            forecasts.collect(page, monitors.forecasts, self._horizons.ungraded(), status.is_stale)
            model_metrics.collect(page, self.pipeline.model, self.predictors, status)
            if monitors.drift and monitors.inputs:
                drift.collect(page, monitors.drift, monitors.inputs, monitors.events.counts["drift"], status.is_stale)
            if self.retrainer:
                retraining.collect(page, self.retrainer, monitors.events.counts)
            cells.collect(page, monitors.cells, monitors.events.counts, status.is_stale)
