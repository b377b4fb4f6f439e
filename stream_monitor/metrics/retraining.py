"""What the retrainer is doing, and how a challenger fares."""

from collections.abc import Mapping
from typing import get_args

from stream_monitor.metrics.page import Page
from stream_monitor.retraining.retrainer import STEPS, Retrainer, Stage
from throughput_core.accuracy import ADAPTIVE, BOOSTED


def collect(page: Page, retrainer: Retrainer, events: Mapping[str, int]) -> None:
    stage = page.gauge("retraining_stage", "1 for the stage that retraining is in.")
    for name in get_args(Stage):
        stage(name == retrainer.stage, stage=name)
    steps = page.counter("retraining_steps", "Its steps, by the name of their event.")
    for name in STEPS:
        steps(events[name], event=name)
    if contest := retrainer.contest:
        samples = page.gauge("shadow_samples", "Samples or forecasts that both models in a contest were graded on.")
        mae = page.gauge(
            "shadow_mae_bytes_per_second", "Mean absolute error on those, of the model in use and its challenger."
        )
        for target in contest.targets:
            samples(contest.errors(target, 0, BOOSTED).samples, target=target)
            for model, role in enumerate(("in_use", "challenger")):
                for name in (BOOSTED, ADAPTIVE):
                    mae(contest.errors(target, model, name).mae, predictor=name, role=role, target=target)
