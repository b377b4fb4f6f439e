"""Boosted trees as flat arrays, and the compiled code that evaluates them.

A forest has one or more heads, each the sum of its own trees. Few rows walk down the trees.
Many rows are swept: each split is applied to a whole block of rows at once, a byte a row, which the
compiler turns into vector instructions. Both add the same numbers in the same order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from throughput_core.grouping import places_within
from throughput_core.jit import Array, Record, inline, kernel

MAX_SPLITS = 255  # A leaf's number within its tree is one byte.
_MAX_THRESHOLDS = 254  # So is a value's rank among its feature's thresholds.
_MISSING_LOW, _LOWEST, _MISSING_HIGH = -128, -127, 127  # Ranks are signed, as processors compare those faster.
_AT_ONCE = 4  # Thresholds, splits or trees that one pass over the rows takes, to save loads and stores.
_BLOCK = 2048
_VECTOR = 128  # Bytes that one turn of a vectorised loop may take.
_FEW_ROWS = 10

# A tree's nodes are consecutive, its root first and parents before children. `left` and `right`
# count from the root, and are 0 in a leaf. A row goes right if its feature exceeds the threshold.
NODE = np.dtype(
    [
        ("feature", "<u2"),
        ("missing_left", "?"),
        ("threshold", "<f4"),
        ("left", "<u2"),
        ("right", "<u2"),
        ("value", "<f4"),
    ]
)
TREE = np.dtype([("head", "<u1"), ("size", "<u2")])
# Rows of the leaf `divided` move to the leaf `new` if their rank in `plane` exceeds `rank`.
_SPLIT = np.dtype([("plane", "u4"), ("rank", "i1"), ("divided", "u1"), ("new", "u1")], align=True)


class _Walk(NamedTuple):
    features: Array
    thresholds: Array
    children: Array  # For each node: the next if its value is low, high or missing. Leaves loop.
    leaves: Array
    roots: Array
    depth: int


class _Sweep(NamedTuple):
    """A feature has two planes of ranks: missing values are highest in the first, and lowest in the second."""

    thresholds: Array  # Each feature's distinct thresholds, ascending, then infinities.
    threshold_counts: Array
    splits: Array  # Each tree's, filled up with some that move nothing.
    tree_ends: Array


class Forest:
    """
    >>> stump = np.array([(0, True, 2.5, 1, 2, 0), (0, 0, 0, 0, 0, -1), (0, 0, 0, 0, 0, 1)], NODE)
    >>> Forest.of_heads([[stump]], width=1).predict(np.array([[2, 3, np.nan]], np.float32)).tolist()
    [[-1.0, 1.0, -1.0]]
    """

    def __init__(self, nodes: Array, trees: Array, width: int) -> None:
        self.nodes, self.trees, self.width = nodes, trees, width
        self.heads = trees["head"].astype(np.uint32)
        self.head_count = int(self.heads.max()) + 1
        sizes = trees["size"].astype(np.int64)
        tree_of = np.repeat(np.arange(len(trees)), sizes)
        roots = np.cumsum(sizes) - sizes
        _check(nodes, sizes[tree_of], np.arange(len(tree_of)) - roots[tree_of], width)
        is_split = nodes["left"] > 0
        left = np.where(is_split, roots[tree_of] + nodes["left"], np.arange(len(nodes)))
        right = np.where(is_split, roots[tree_of] + nodes["right"], np.arange(len(nodes)))
        leaves, depth = _number_leaves(left, right, tree_of)

        self.leaf_values = np.zeros((len(trees), int(leaves.max()) + 1), np.float32)
        self.leaf_values[tree_of[~is_split], leaves[~is_split]] = nodes["value"][~is_split]
        self._walk = _Walk(
            np.where(is_split, nodes["feature"], 0).astype(np.uint32),
            nodes["threshold"].copy(),
            np.column_stack([left, right, np.where(nodes["missing_left"], left, right)]).astype(np.uint32),
            leaves,
            roots.astype(np.uint32),
            depth,
        )
        split_counts = np.bincount(tree_of[is_split], minlength=len(trees))
        self._sweep = _plan_sweep(nodes[is_split], leaves[is_split], split_counts, width)
        self._no_leaves = np.empty((0, 0), np.uint8)

    def __reduce__(self) -> tuple[type["Forest"], tuple[Array, Array, int]]:
        return Forest, (self.nodes, self.trees, self.width)

    @classmethod
    def of_heads(cls, heads: Sequence[Sequence[Array]], width: int) -> "Forest":
        trees = [(head, len(tree)) for head, own in enumerate(heads) for tree in own]
        return cls(np.concatenate([tree for own in heads for tree in own]), np.array(trees, TREE), width)

    @property
    def features_used(self) -> Array:
        return np.unique(self.nodes["feature"][self.nodes["left"] > 0])

    def reading(self, rows: Array, width: int) -> "Forest":
        """The same trees, for a matrix of `width` rows that has feature k in `rows[k]`."""
        if width == self.width and np.array_equal(rows, np.arange(width)):
            return self
        nodes = self.nodes.copy()
        nodes["feature"] = np.where(nodes["left"] > 0, rows[np.minimum(nodes["feature"], len(rows) - 1)], 0)
        return Forest(nodes, self.trees, width)

    def predict(self, x: Array, leaves: Array | None = None, first_tree: int = 0) -> Array:
        """Each head's sum for each column of `x`, a float32 array with a row for each feature.

        Row k of `leaves`, if given, receives the leaf that each sample reached in tree `first_tree + k`.
        """
        if len(x) != self.width:
            raise ValueError(f"expected {self.width} features, got {len(x)}")
        sums = np.zeros((self.head_count, x.shape[1]), np.float32)
        leaves = self._no_leaves if leaves is None else leaves
        if x.shape[1] <= _FEW_ROWS:
            _walk(*self._walk, self.leaf_values, self.heads, x, sums, leaves, first_tree)
        else:
            _sweep(*self._sweep, self.leaf_values, self.heads, x, sums, leaves, first_tree)
        return sums


def _check(nodes: Array, tree_sizes: Array, places: Array, width: int) -> None:
    """Kernels do not check bounds, so nothing read from a file reaches them unchecked."""
    if nodes.dtype != NODE or len(nodes) != len(places) or tree_sizes.max() > 2 * MAX_SPLITS + 1:
        raise ValueError("its trees and nodes do not match")
    is_split = nodes["left"] > 0
    for side in ("left", "right"):
        if (is_split & ((nodes[side] <= places) | (nodes[side] >= tree_sizes))).any():
            raise ValueError("a split points outside its tree")
    if (nodes["feature"][is_split] >= width).any() or not np.isfinite(nodes["value"]).all():
        raise ValueError("a node has an unknown feature or no value")


@kernel
def _number_leaves(left: Array, right: Array, tree_of: Array) -> tuple[Array, int]:
    """A left child keeps its parent's number, and the k-th split's right child gets k."""
    leaves = np.zeros(len(left), np.uint8)
    depths = np.zeros(len(left), np.int64)
    splits = 0
    for node in range(len(left)):
        if node and tree_of[node] != tree_of[node - 1]:
            splits = 0
        if left[node] != node:
            splits += 1
            leaves[left[node]], leaves[right[node]] = leaves[node], splits
            depths[left[node]] = depths[right[node]] = depths[node] + 1
    return leaves, depths.max()


def _plan_sweep(splits: Array, divided: Array, split_counts: Array, width: int) -> _Sweep:
    thresholds = np.full((width, _MAX_THRESHOLDS + _AT_ONCE), np.inf, np.float32)
    counts = np.zeros(width, np.int64)
    ranks = np.zeros(len(splits), np.int64)
    for feature in np.unique(splits["feature"]):
        uses = splits["feature"] == feature
        distinct, ranks[uses] = np.unique(splits["threshold"][uses], return_inverse=True)
        thresholds[feature, : len(distinct)], counts[feature] = distinct, len(distinct)
    padded = -(-split_counts // _AT_ONCE) * _AT_ONCE
    numbers = places_within(split_counts)
    plan, at = np.zeros(padded.sum(), _SPLIT), numbers + np.repeat(np.cumsum(padded) - padded, split_counts)
    plan["plane"][at], plan["rank"][at] = 2 * splits["feature"].astype(int) + splits["missing_left"], ranks + _LOWEST
    plan["divided"][at], plan["new"][at] = divided, numbers + 1
    return _Sweep(thresholds, counts, plan, np.cumsum(padded))


@kernel
def _walk(
    features: Array,
    thresholds: Array,
    children: Array,
    leaf_of: Array,
    roots: Array,
    depth: int,
    values: Array,
    heads: Array,
    x: Array,
    sums: Array,
    leaves: Array,
    first_tree: int,
) -> None:
    for i in range(x.shape[1]):
        at = roots.copy()
        for _ in range(depth):  # All trees step together, so that their loads overlap.
            for tree in range(len(at)):
                node = at[tree]
                value = x[features[node], i]
                at[tree] = children[node, np.uint32(value > thresholds[node]) + 2 * np.uint32(value != value)]
        for tree in range(len(at)):
            sums[heads[tree], i] += values[tree, leaf_of[at[tree]]]
        for k in range(len(leaves)):
            leaves[k, i] = leaf_of[at[first_tree + k]]


@kernel
def _sweep(
    thresholds: Array,
    threshold_counts: Array,
    splits: Array,
    tree_ends: Array,
    values: Array,
    heads: Array,
    x: Array,
    sums: Array,
    leaves: Array,
    first_tree: int,
) -> None:
    width = min(_BLOCK, x.shape[1] + _VECTOR)
    ranks, reached = np.empty((2 * len(x), width), np.int8), np.empty((_AT_ONCE, width), np.uint8)
    column, above = np.zeros(width, np.float32), np.empty(width, np.int32)
    for start in range(0, x.shape[1], _BLOCK):
        size = min(_BLOCK, x.shape[1] - start)
        lanes = (size + _VECTOR - 1) // _VECTOR * _VECTOR  # Whole vectors only; the spare lanes are never read.
        for feature, count in enumerate(threshold_counts):
            if count == 0:
                continue
            source = x[feature, start : start + size]
            for j in range(size):
                column[j] = source[j]
            _rank(column, thresholds[feature], count, lanes, above, ranks, 2 * feature)

        begin = waiting = 0
        for tree, end in enumerate(tree_ends):
            leaf = reached[waiting]
            leaf[:lanes] = 0
            for k in range(begin, end, _AT_ONCE):
                _divide(leaf, ranks, splits, k, lanes)
            if 0 <= tree - first_tree < len(leaves):
                kept = leaves[tree - first_tree, start : start + size]
                for j in range(size):
                    kept[j] = leaf[j]
            begin, waiting = end, waiting + 1
            if waiting == _AT_ONCE or tree + 1 == len(heads) or heads[tree + 1] != heads[tree]:
                _add(sums[heads[tree], start : start + size], values[tree + 1 - waiting : tree + 1], reached)
                waiting = 0


@inline
def _rank(column: Array, thresholds: Array, count: int, lanes: int, above: Array, ranks: Array, plane: int) -> None:
    above[:lanes] = _LOWEST
    for k in range(0, count, _AT_ONCE):
        a, b, c, d = thresholds[k], thresholds[k + 1], thresholds[k + 2], thresholds[k + 3]
        for j in range(lanes):
            above[j] += (column[j] > a) + (column[j] > b) + (column[j] > c) + (column[j] > d)
    for j in range(lanes):
        ranks[plane, j] = above[j] if column[j] == column[j] else _MISSING_HIGH
    for j in range(lanes):
        ranks[plane + 1, j] = above[j] if column[j] == column[j] else _MISSING_LOW


@inline
def _divide(leaf: Array, ranks: Array, splits: Array, k: int, lanes: int) -> None:
    a, b, c, d = _unpacked(splits[k]), _unpacked(splits[k + 1]), _unpacked(splits[k + 2]), _unpacked(splits[k + 3])
    for j in range(lanes):
        leaf[j] = _moved(_moved(_moved(_moved(leaf[j], a, ranks, j), b, ranks, j), c, ranks, j), d, ranks, j)


@inline
def _unpacked(split: Record) -> tuple[int, int, int, int]:
    return split.plane, split.rank, split.divided, split.new


@inline
def _moved(leaf: int, split: tuple[int, int, int, int], ranks: Array, j: int) -> int:
    plane, rank, divided, new = split
    return new if (leaf == divided) & (ranks[plane, j] > rank) else leaf


@inline
def _add(total: Array, values: Array, leaves: Array) -> None:
    if len(values) == _AT_ONCE:
        for j in range(len(total)):
            partial = total[j] + values[0, leaves[0, j]] + values[1, leaves[1, j]]
            total[j] = partial + values[2, leaves[2, j]] + values[3, leaves[3, j]]
    else:
        for k in range(len(values)):
            for j in range(len(total)):
                total[j] += values[k, leaves[k, j]]
