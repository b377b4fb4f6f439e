"""A contest's figures as plain results."""

from collections.abc import Sequence

import msgspec

from stream_monitor.retraining.contest import NEXT_SAMPLE, Contest, Ratio, Verdict
from throughput_core.accuracy import ADAPTIVE, BOOSTED, LAST_VALUE


class Result(msgspec.Struct, frozen=True):
    target: str
    predictor: str
    samples: int
    mae: float
    rmse: float
    last_value_mae: float
    # Against the first model, with 95% intervals.
    mae_ratio: Ratio | None
    rmse_ratio: Ratio | None
    verdict: Verdict | None


class Entry(msgspec.Struct, frozen=True):
    name: str
    model: str
    trained_on_share: float  # Of these samples.
    verdict: Verdict | None
    results: list[Result]


class Evaluation(msgspec.Struct, frozen=True):
    samples: int
    models: list[Entry]


def results_of(contest: Contest, model: int) -> list[Result]:
    results = []
    for target in contest.targets:
        for predictor in (ADAPTIVE, BOOSTED):
            mae, rmse = (
                contest.ratio(target, model, predictor, is_rmse) if model else None for is_rmse in (False, True)
            )
            count, own_mae, own_rmse = contest.errors(target, model, predictor)
            baseline = contest.errors(target, model, LAST_VALUE).mae
            results.append(
                Result(target, predictor, count, own_mae, own_rmse, baseline, mae, rmse, mae.verdict if mae else None)
            )
    return results


def overall(results: Sequence[Result]) -> Verdict | None:
    """Better or worse if some error is, and none is the opposite."""
    verdicts = {each.verdict for each in results if each.predictor == ADAPTIVE or each.target == NEXT_SAMPLE}
    if changes := verdicts & {"better", "worse"}:
        return changes.pop() if len(changes) == 1 else "mixed"
    return None if None in verdicts else "too_few" if verdicts == {"too_few"} else "same"
