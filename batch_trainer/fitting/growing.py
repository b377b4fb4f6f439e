"""Grows one regression tree on binned features, the best split first.

Summing histograms is most of the work. So a row's gradient, weight and count are packed into one integer, and cost
a single addition for each feature. Integer sums are also exact: a child's histogram is its parent's less its sibling's.
"""

from typing import NamedTuple

import numpy as np

from throughput_core.jit import Array, Record, inline, kernel

MAX_ROWS = 1_000_000  # More would leave the packed sums too few bits.
MAX_DEPTH = 9
RIDGE = 1.0  # A weight that every leaf has beyond its rows', and that draws its value towards 0.

# A leaf holds `rows[start:end]`, and knows its best split. Bins up to `last_left` go left.
LEAF = np.dtype(
    [
        ("node", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("depth", "i8"),
        ("gain", "f8"),
        ("feature", "i8"),
        ("last_left", "i8"),
        ("missing_left", "?"),
    ]
)


class Rules(NamedTuple):
    min_leaf: int
    candidates: int  # Each split is the best among so many random features.
    random: np.random.Generator


class Packing(NamedTuple):
    """From the lowest bit up: the count, the weight, and the gradient with its sign."""

    count_bits: int
    weight_bits: int
    weight_unit: float

    @classmethod
    def of(cls, weights: Array) -> "Packing":
        if len(weights) > MAX_ROWS:
            raise ValueError(f"a fit takes at most {MAX_ROWS:,} rows")
        count_bits = len(weights).bit_length()
        weight_bits = (64 - count_bits) // 2
        return cls(count_bits, weight_bits, float(weights.sum()) / (2**weight_bits - 2))


@kernel
def pack(gradients: Array, weights: Array, packing: Packing, packed: Array) -> None:
    """Rounds the running totals and not each row, so that rounding has no bias and no sum overflows."""
    shift = packing.count_bits + packing.weight_bits
    gradient_scale = (2.0 ** (63 - shift) - len(gradients) - 1) / (np.abs(gradients).sum() + 1e-30)
    weight_scale = 1 / packing.weight_unit
    gradient, weight, before = 0.0, 0.0, 0
    for row in range(len(gradients)):
        gradient += gradients[row] * gradient_scale
        weight += weights[row] * weight_scale
        total = (int(np.floor(gradient)) << shift) + (int(weight) << packing.count_bits)
        packed[row], before = total - before + 1, total


@kernel
def grow(matrix: Array, packed: Array, packing: Packing, rules: Rules, sums: Array, rows: Array, tree: Array) -> Array:
    """Fills `tree` but for its values, with bins for thresholds, and gives its leaves.

    `matrix` has a row of bins for each feature. `sums` is room for each leaf's histograms, whose last bin is for
    missing values.
    """
    leaves, spare, features = np.zeros(len(sums), LEAF), np.empty_like(rows), np.arange(len(matrix))
    rows[:], leaves[0].end = np.arange(len(rows)), len(rows)
    _histograms(matrix, packed, rows, sums[0])
    _find_split(sums[0], packing, rules, features, leaves[0])
    for count in range(1, len(leaves)):
        best = np.argmax(leaves["gain"][:count])
        old, new = leaves[best], leaves[count]
        if old.gain <= 0:
            return leaves[:count]
        node = tree[old.node]
        node.feature, node.threshold, node.missing_left = old.feature, old.last_left, old.missing_left
        node.left, node.right = 2 * count - 1, 2 * count
        middle = old.start + _partition(matrix, node, sums.shape[2] - 1, rows[old.start : old.end], spare)

        # The larger child inherits the parent's histograms, so only the smaller is summed.
        if middle - old.start < old.end - middle:
            new.node, new.start, new.end, old.node, old.start = node.left, old.start, middle, node.right, middle
        else:
            new.node, new.start, new.end, old.node, old.end = node.right, middle, old.end, node.left, middle
        new.depth = old.depth = old.depth + 1
        old.gain = 0
        if old.depth < MAX_DEPTH and old.end - old.start >= 2 * rules.min_leaf and count + 1 < len(leaves):
            _histograms(matrix, packed, rows[new.start : new.end], sums[count])
            larger, smaller = sums[best].ravel(), sums[count].ravel()
            for at in range(len(larger)):
                larger[at] -= smaller[at]
            _find_split(sums[best], packing, rules, features, old)
            _find_split(sums[count], packing, rules, features, new)
    return leaves


@kernel
def _histograms(matrix: Array, packed: Array, rows: Array, sums: Array) -> None:
    sums[:] = 0
    for first in range(0, len(matrix) - 3, 4):  # Four at a time share their row's loads.
        a, b, c, d = matrix[first], matrix[first + 1], matrix[first + 2], matrix[first + 3]
        p, q, r, s = sums[first], sums[first + 1], sums[first + 2], sums[first + 3]
        for row in rows:
            value = packed[row]
            p[a[row]] += value
            q[b[row]] += value
            r[c[row]] += value
            s[d[row]] += value
    for at in range(len(matrix) // 4 * 4, len(matrix)):
        a, p = matrix[at], sums[at]
        for row in rows:
            p[a[row]] += packed[row]


@kernel
def _find_split(sums: Array, packing: Packing, rules: Rules, features: Array, leaf: Record) -> None:
    count, total, count_mask = leaf.end - leaf.start, sums[0].sum(), (1 << packing.count_bits) - 1
    if count < 2 * rules.min_leaf:
        return
    best = unsplit = _merit(total, packing) * (1 + 1e-9)
    for drawn in range(rules.candidates):
        other = drawn + int(rules.random.random() * (len(features) - drawn))
        feature = features[other]
        features[other], features[drawn] = features[drawn], feature
        missing = sums[feature, -1]
        for missing_left in range(1 + (missing != 0)):
            left = missing * missing_left
            for last_left in range(sums.shape[1] - 1):
                left += sums[feature, last_left]
                if count - (left & count_mask) < rules.min_leaf:
                    break
                if (left & count_mask) < rules.min_leaf:
                    continue
                merit = _merit(left, packing) + _merit(total - left, packing)
                if merit > best:
                    best, leaf.gain, leaf.feature, leaf.last_left = merit, merit - unsplit, feature, last_left
                    # What was never missing here will go with the majority.
                    leaf.missing_left = missing_left == 1 if missing else 2 * (left & count_mask) > count


@inline
def _merit(packed: int, packing: Packing) -> float:
    """By how much a leaf's value lowers its rows' squared error, times a constant."""
    weight = (packed >> packing.count_bits) & ((1 << packing.weight_bits) - 1)
    return float(packed >> (packing.count_bits + packing.weight_bits)) ** 2 / (weight * packing.weight_unit + RIDGE)


@inline
def _partition(matrix: Array, node: Record, missing: int, rows: Array, spare: Array) -> int:
    """Moves the rows that go left to the front, in their order, and counts them. It has no branch to mispredict."""
    bins, last_left, missing_left = matrix[node.feature], np.uint8(node.threshold), node.missing_left
    left = right = np.uint64(0)
    for row in rows:
        goes_left = (bins[row] <= last_left) | ((bins[row] == missing) & missing_left)
        rows[left] = spare[right] = row
        left, right = left + np.uint64(goes_left), right + np.uint64(not goes_left)
    rows[left:] = spare[:right]
    return int(left)
