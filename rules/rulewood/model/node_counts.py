"""Counts of the rows at each node of a tree. Unlike in `Tree.weights`, each row follows exactly one path."""

from dataclasses import dataclass

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.sparse_matrix import accumulate_matrix, find_entries
from rulewood.core.tree import Tree


@dataclass(frozen=True, eq=False)
class NodeCounts:
    """Row counts and target statistics by node. Overrides are numbered after the tree's nodes.

    Attributes:
        counts: Shape (node_count, class_count). In regression, there is one class.
        weighted: The total row weights, of the same shape. None if rows have no weights.
        means: Shape (node_count,). In regression, the mean target of the rows that end at each leaf.
        spreads: Shape (node_count,). The standard deviation of those targets.
    """

    counts: IntArray
    weighted: FloatArray | None = None
    means: FloatArray | None = None
    spreads: FloatArray | None = None

    @classmethod
    def from_classes(
        cls,
        tree: Tree,
        node_count: int,
        leaves: IntArray,
        class_indices: IntArray,
        class_count: int,
        weights: FloatArray | None = None,
    ) -> NodeCounts:
        """Count rows by node and class.

        Args:
            node_count: The number of tree nodes and overrides.
            leaves: Shape (row_count,), like `class_indices` and `weights`. The leaf or override that each row reaches.
        """
        shape = (node_count, class_count)
        counts = accumulate_matrix(shape, leaves, class_indices, np.ones(len(leaves), np.int64), tree.sum_subtrees)
        if weights is None:
            return cls(counts)
        return cls(
            counts, accumulate_matrix(shape, leaves, class_indices, weights.astype(np.float64), tree.sum_subtrees)
        )

    @classmethod
    def from_regression_targets(
        cls, tree: Tree, node_count: int, leaves: IntArray, targets: FloatArray, weights: FloatArray | None = None
    ) -> NodeCounts:
        """Count rows as `from_classes` does, and add each leaf's unweighted mean and standard deviation."""
        row_counts = cls.from_classes(tree, node_count, leaves, np.zeros_like(leaves), 1, weights)
        means = compute_node_means(node_count, leaves, targets)
        variances = compute_node_means(node_count, leaves, (targets - means[leaves]) ** 2)
        return cls(row_counts.counts, row_counts.weighted, means, np.sqrt(variances))

    @property
    def weighted_counts(self) -> FloatArray:
        """`weighted`, or `counts` as floats if rows have no weights."""
        return self.counts.astype(np.float64) if self.weighted is None else self.weighted

    def __add__(self, other: NodeCounts) -> NodeCounts:
        """Return the counts for the union of two sets of unweighted rows. `other` may have more classes."""
        entries = zip(find_entries(self.counts), find_entries(other.counts), strict=True)
        nodes, class_indices, row_counts = map(np.concatenate, entries)
        counts = accumulate_matrix(other.counts.shape, nodes, class_indices, row_counts)
        if self.means is None or self.spreads is None or other.means is None or other.spreads is None:
            return NodeCounts(counts)
        other_fraction = other.counts[:, 0] / counts[:, 0].clip(1)
        mean_difference = other.means - self.means
        within_variance = (1 - other_fraction) * self.spreads**2 + other_fraction * other.spreads**2
        between_variance = other_fraction * (1 - other_fraction) * mean_difference**2
        means = self.means + other_fraction * mean_difference
        return NodeCounts(counts, None, means, np.sqrt(within_variance + between_variance))


def compute_node_means(
    node_count: int, leaves: IntArray, values: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """Return the mean of `values` at each leaf, of shape (node_count,). It is 0 where no row ends.

    The offsets from each leaf's minimum are summed in ascending order. The result is therefore independent of the
    order of rows, and exact if a leaf's values are equal.

    Args:
        leaves: Shape (row_count,), like `values` and `weights`. The node at which each row ends.
    """
    minimums = np.full(node_count, np.inf)
    np.minimum.at(minimums, leaves, values)
    offsets = values - minimums[leaves]
    if weights is not None:
        offsets *= weights
    order = offsets.argsort()
    offset_sums = np.bincount(leaves[order], offsets[order], node_count)
    total_weights = np.bincount(leaves, weights, node_count)
    has_rows = total_weights > 0
    return np.where(has_rows, minimums + offset_sums / np.where(has_rows, total_weights, 1), 0)
