"""What `evaluate` shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream_monitor.reports.tables import Table, interval, number
from stream_monitor.retraining.contest import NEXT_SAMPLE, Ratio
from stream_monitor.retraining.evaluation import Entry, Evaluation, Result
from throughput_core.accuracy import ADAPTIVE, ratio
from throughput_core.errors import printable

if TYPE_CHECKING:
    from stream_monitor.reports.page import Section

_SEEN_FROM = 0.02  # Less may be chance.


def verdict(evaluation: Evaluation) -> str:
    first, *others = evaluation.models
    sentences = [_compared(each, first) for each in others] or [_alone(first)]
    for each in evaluation.models:
        if each.trained_on_share >= _SEEN_FROM:
            seen = f"was trained on about {each.trained_on_share:.0%} of these samples"
            sentences.append(f"{_title(each)} {seen}, which flatters it: use later logs.")
    return " ".join(sentences)


def _title(entry: Entry) -> str:
    return f"{printable(entry.name)} ({entry.model})"


def _target(result: Result) -> str:
    return "next sample" if result.target == NEXT_SAMPLE else result.target


def _alone(entry: Entry) -> str:
    shares = (
        f"{number(ratio(e.mae, e.last_value_mae), 3)} ({_target(e)})" for e in entry.results if e.predictor == ADAPTIVE
    )
    return f"As a ratio to the last value's, the MAE of adaptive under {_title(entry)} is {', '.join(shares)}."


def _compared(entry: Entry, first: Entry) -> str:
    def where(wanted: str) -> str:
        return ", ".join(f"{each.predictor} {_target(each)}" for each in entry.results if each.verdict == wanted)

    own, other = _title(entry), _title(first)
    return {
        "better": f"{own} is better than {other}.",
        "worse": f"{own} is worse than {other}.",
        "mixed": f"Against {other}, {own} is better for {where('better')}, and worse for {where('worse')}.",
        "too_few": f"These are too few samples to tell {own} from {other}.",
    }.get(entry.verdict or "", f"{own} and {other} do not differ by 1% beyond chance.")


def tables(evaluation: Evaluation) -> list[Table]:
    return [_table(each, evaluation.models[0]) for each in evaluation.models]


def _table(entry: Entry, first: Entry) -> Table:
    def compared(share: Ratio | None) -> list[str]:
        bounds = None if not share or share.low is None or share.high is None else (share.low, share.high)
        return [number(share.value, 3), interval(bounds)] if share else []

    rows = [
        [
            *(_target(each), each.predictor, f"{each.samples:,}", number(each.mae), number(each.rmse)),
            *([number(each.last_value_mae)] if entry is first else [*compared(each.mae_ratio), str(each.verdict)]),
        ]
        for each in entry.results
    ]
    against = ["Last value's MAE"] if entry is first else ["MAE ratio", "95% interval", "Verdict"]
    note = "A horizon's forecasts are graded one at a time for each UE. Only horizons that all models have are shown."
    note = note if entry is first else f"The ratio is to {_title(first)}."
    return Table(
        _title(entry), ["Target", "Predictor", "Samples", "MAE (Mbit/s)", "RMSE (Mbit/s)", *against], rows, note, 2
    )


def sections(evaluation: Evaluation) -> Iterator["Section"]:
    from stream_monitor.reports import plots

    own = {_title(entry): [each for each in entry.results if each.predictor == ADAPTIVE] for entry in evaluation.models}
    shares = {name: [ratio(each.mae, each.last_value_mae) or 0 for each in results] for name, results in own.items()}
    yield plots.bars(
        "Error of adaptive", list(map(_target, next(iter(own.values())))), shares, "MAE over the last value's"
    )
    yield from tables(evaluation)
