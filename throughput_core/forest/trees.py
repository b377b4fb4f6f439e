"""Boosted trees as flat arrays, and the compiled code that evaluates them.

A forest has one or more heads, each the sum of its own trees. Few rows walk down the trees.
Many rows are swept: each split is applied to a whole block of rows at once, a byte a row, which the
compiler turns into vector instructions. Both add the same numbers in the same order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from throughput_core.jit import Array, kernel

MAX_SPLITS = 255  # A leaf's number within its tree is one byte.
_FEATURE, _DIVIDED, _RANK, _WRAP = range(4)  # The columns of a sweep's plan.
_MAX_THRESHOLDS = 254  # So is a value's rank among its feature's thresholds.
_MISSING_RANK = 255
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


class _Walk(NamedTuple):
    features: Array
    thresholds: Array
    children: Array  # For each node: the next if its value is low, high or missing. Leaves loop.
    leaves: Array
    roots: Array
    depth: int


class _Sweep(NamedTuple):
    thresholds: Array  # Each feature's distinct thresholds, ascending.
    threshold_counts: Array
    splits: Array  # For each split: feature, leaf that it divides, rank, 1 if missing goes left.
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
    thresholds = np.zeros((width, _MAX_THRESHOLDS), np.float32)
    counts = np.zeros(width, np.int64)
    ranks = np.zeros(len(splits), np.int64)
    for feature in np.unique(splits["feature"]):
        uses = splits["feature"] == feature
        distinct, ranks[uses] = np.unique(splits["threshold"][uses], return_inverse=True)
        thresholds[feature, : len(distinct)], counts[feature] = distinct, len(distinct)
    # Adding 1 to every rank wraps the missing one round to 0, below them all.
    wrap = splits["missing_left"]
    plan = np.column_stack([splits["feature"], divided, ranks + wrap, wrap]).astype(np.uint16)
    return _Sweep(thresholds, counts, plan, np.cumsum(split_counts))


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
    ranks, leaf = np.empty((len(x), width), np.uint8), np.empty(width, np.uint8)
    column, above = np.zeros(width, np.float32), np.empty(width, np.int32)
    for start in range(0, x.shape[1], _BLOCK):
        size = min(_BLOCK, x.shape[1] - start)
        lanes = (size + _VECTOR - 1) // _VECTOR * _VECTOR  # Whole vectors only; the spare lanes are never read.
        for feature in range(len(x)):
            if threshold_counts[feature] == 0:
                continue
            source = x[feature, start : start + size]
            for j in range(size):
                column[j] = source[j]
            above[:lanes] = 0
            for k in range(threshold_counts[feature]):
                threshold = thresholds[feature, k]
                for j in range(lanes):
                    above[j] += column[j] > threshold
            for j in range(lanes):
                ranks[feature, j] = above[j] if column[j] == column[j] else _MISSING_RANK

        begin = 0
        for tree, end in enumerate(tree_ends):
            leaf[:lanes] = 0
            for k in range(begin, end):
                feature, divided = splits[k, _FEATURE], np.uint8(splits[k, _DIVIDED])
                rank, wrap, new = np.uint8(splits[k, _RANK]), np.uint8(splits[k, _WRAP]), np.uint8(k - begin + 1)
                for j in range(lanes):
                    moves = (leaf[j] == divided) & (np.uint8(ranks[feature, j] + wrap) > rank)
                    leaf[j] = max(leaf[j], np.uint8(new * moves))
            begin = end
            total = sums[heads[tree], start : start + size]
            for j in range(size):
                total[j] += values[tree, leaf[j]]
            if 0 <= tree - first_tree < len(leaves):
                kept = leaves[tree - first_tree, start : start + size]
                for j in range(size):
                    kept[j] = leaf[j]
