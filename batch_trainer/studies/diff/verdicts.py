"""Intervals and verdicts for a family of subjects, such as all cells, that allow for how many are tested."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from batch_trainer.studies.diff.matching import Uncertainty
from throughput_core.jit import Array

VERDICTS = WORSE, BETTER, SAME, TOO_FEW = "worse", "better", "same", "too_few"
FINDINGS = WORSE, BETTER
FALSE_FINDINGS = 0.1  # The expected share of a family's findings that are chance, at most.
FEWEST_SAMPLES = 20  # On each side.

_LEAST_CHANGE = np.log(1.25) - 1e-6  # A fall by a fifth, or the rise that undoes it.
# `same` needs an interval that rules out this much, by whether the measured change is below the least.
_HIDDEN_BY_SMALL, _HIDDEN_BY_LARGE = np.log(10), np.log(2)
_TAILS = 0.05
_FEWEST_PEERS, _MOST_BORROWED_FREEDOM = 8, 10
_LONE_FREEDOM = 3  # Single passes have heavy tails: any one may hit an outage.
_MEDIAN_TO_DEVIATION = 1.4826


class Verdicts(NamedTuple):
    verdict: Array
    low: Array  # Of the ratio's interval; NaN if there is none.
    high: Array


def judge(changes: Array, samples: Array, uncertainty: Uncertainty) -> Verdicts:
    """`changes` are the logarithms of the ratios, and `samples` each subject's on its smaller side."""
    has_samples = samples >= FEWEST_SAMPLES
    variance, freedom = _with_peers(changes, has_samples, uncertainty)
    tested, margin = has_samples & (freedom > 0), np.full(len(changes), np.nan)
    if tested.any():
        margin[tested] = _margins(changes[tested], np.sqrt(variance[tested]), freedom[tested], samples[tested])
    size = np.abs(changes)
    is_finding = (size >= _LEAST_CHANGE) & (size > margin)
    is_same = size + margin < np.where(size < _LEAST_CHANGE, _HIDDEN_BY_SMALL, _HIDDEN_BY_LARGE)
    verdict = np.select([is_finding & (changes < 0), is_finding, is_same], [WORSE, BETTER, SAME], TOO_FEW)
    return Verdicts(verdict, np.exp(changes - margin), np.exp(np.minimum(changes + margin, np.log(1e12))))


def _with_peers(changes: Array, has_samples: Array, own: Uncertainty) -> tuple[Array, Array]:
    """A few passes say little about their own spread, and all subjects' together say more."""
    if (peers := np.count_nonzero(has_samples)) < _FEWEST_PEERS:
        return own.variance, own.freedom
    # The scatter of the changes is noise only while most are not real. Runs show the noise itself.
    repeated = (own.variance / own.sensitivity.clip(1e-12))[has_samples & own.has_runs]
    most = repeated.mean() if len(repeated) >= _FEWEST_PEERS else np.inf

    def usual(centre: float) -> Array:
        scatter = np.abs(changes[has_samples] - centre) / np.sqrt(own.sensitivity[has_samples])
        variance: Array = own.sensitivity * min((_MEDIAN_TO_DEVIATION * np.median(scatter)) ** 2, most)
        return variance

    borrowed, shared = min(peers / 2, _MOST_BORROWED_FREEDOM), np.median(changes[has_samples])
    blended = (borrowed * usual(shared) + own.freedom * own.variance) / (borrowed + own.freedom)
    # Without runs of its own, a subject must stand out from what the day did to all of them.
    alone = np.maximum(usual(0), own.variance * (own.freedom > 0))
    return np.where(own.has_runs, blended, alone), np.where(own.freedom > 0, borrowed + own.freedom, _LONE_FREEDOM)


def _margins(changes: Array, deviations: Array, freedom: Array, samples: Array) -> Array:
    """95% intervals. Among many, some exclude 0 by chance, so Benjamini and Hochberg's rule widens those.

    Subjects with more samples get more of its allowance, as they have more chance to use it.
    """
    shares = np.maximum(samples, samples.mean() / 2)
    allowance = FALSE_FINDINGS * shares / shares.sum()
    chance = 2 * stdtr(freedom, -np.abs(changes) / np.maximum(deviations, 1e-9))
    ranks = np.arange(1, len(changes) + 1)
    discoveries = ranks[np.sort(chance / allowance) <= ranks].max(initial=1)
    tails = np.where(chance < _TAILS, np.minimum(allowance * discoveries, _TAILS), _TAILS)
    margins: Array = -stdtrit(freedom, tails / 2) * deviations
    return margins
