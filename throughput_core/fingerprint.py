"""Recognises the samples that a model was trained on, from a few hashes that give none of them away.

A hash covers three rates in a row, and no name or time, so a replayed or renamed log is recognised too.
"""

import numpy as np

from throughput_core.fields import THROUGHPUT
from throughput_core.jit import Array
from throughput_core.samples import Samples, numbers, series_keys

_KEPT = 2000
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _hashes(samples: Samples) -> Array:
    order = np.argsort(series := series_keys(samples), kind="stable")
    rates, series = numbers(samples, THROUGHPUT)[order].astype(np.float32).view(np.uint32), series[order]
    first, second, third = rates[:-2], rates[1:-1], rates[2:]
    hashes = np.zeros(len(first), np.uint64)
    for each in (first, second, third):
        hashes = (hashes ^ each) * _ODD
        hashes ^= hashes >> np.uint64(29)
    # Rates that repeat, such as zeros, are alike in any log.
    distinct: Array = np.unique(hashes[(series[:-2] == series[2:]) & (first != second) & (second != third)] * _ODD)
    return distinct


def fingerprint_of(samples: Samples) -> bytes:
    return _hashes(samples)[:_KEPT].astype("<u8").tobytes()


def share_seen(fingerprint: bytes, samples: Samples) -> float:
    """About what share of these samples went into it."""
    kept, hashes = np.frombuffer(fingerprint, "<u8", len(fingerprint) // 8), _hashes(samples)
    comparable = hashes[hashes <= kept.max()] if len(kept) == _KEPT else hashes
    return float(np.isin(comparable, kept).mean()) if len(comparable) else 0.0
