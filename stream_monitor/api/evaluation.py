"""Logs and models in, their errors on the same samples out."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from replay.logs import Logs
from replay.parsing.options import ReadOptions
from replay.playback import in_turn
from stream_monitor.daemon import BATCH_ROWS
from stream_monitor.retraining.contest import Contest
from stream_monitor.retraining.evaluation import Entry, Evaluation, overall, results_of
from throughput_core.errors import UserError
from throughput_core.fingerprint import share_seen
from throughput_core.forest.model import Model, Source
from throughput_core.samples import Samples

MOST_MODELS = 8


def evaluate_on(logs: Logs, named: Sequence[tuple[str, Model]]) -> Evaluation:
    if len(named) > MOST_MODELS:
        raise UserError(f"at most {MOST_MODELS} models can be evaluated at once")
    models = [model for _, model in named]
    logs.options = reduce(ReadOptions.for_model, models, logs.options)
    samples, contest = logs.read_sorted(), Contest(models)
    for played in in_turn(samples.slice(start, BATCH_ROWS) for start in range(0, len(samples), BATCH_ROWS)):
        contest.add(played.samples, played.times)
    if not contest.ticks:
        raise UserError(f"no sample in {logs.title} follows another of its UE, so there is nothing to compare on")
    entries = []
    for at, (name, model) in enumerate(named):
        results = results_of(contest, at)
        entries.append(Entry(name, model.identity, _trained_on_share(model, samples, logs), overall(results), results))
    return Evaluation(len(samples), entries)


def _trained_on_share(model: Model, samples: Samples, logs: Logs) -> float:
    """A model without a fingerprint still knows its logs' names and sizes."""
    sources = (Source(Path(name).name, entry.samples) for name, entry in logs.tally.logs.items())
    by_name = min(sum(each.samples for each in sources if each in model.info.sources) / len(samples), 1)
    return round(share_seen(model.info.fingerprint, samples) if model.info.fingerprint else by_name, 3)
