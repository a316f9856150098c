"""A decision tree, stored as flat arrays."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray

NO_INDEX = -1

# J48 treats weights, gains and probabilities that differ by less than this as equal.
TOLERANCE = 1e-6


class Split(NamedTuple):
    """The split of an internal node. `slot_children` has the child node for each slot."""

    field_index: int
    threshold: float
    slot_children: list[int]


class RoutingArrays(NamedTuple):
    """The arrays that route a row through a tree. They have the same meaning as in `Tree`."""

    field: IntArray
    threshold: FloatArray
    first_route: IntArray
    routes: IntArray
    unknown: IntArray


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree whose nodes are numbered in depth-first preorder, so that the root is node 0.

    A split maps a value to a slot. A category maps to the slot of its code. A number maps to slot 0 if it is at most
    the threshold, and otherwise to slot 1. The slot's child is `routes[first_route[node] + slot]`. Categories may
    share a child, and a child that is in no slot receives only unknown values.

    Attributes:
        parent: Shape (node_count,). NO_INDEX at the root.
        field: Shape (node_count,). The index of the split's field, or NO_INDEX at a leaf.
        threshold: Shape (node_count,). NaN unless the split is numeric. Infinite if the split only tests whether the
            value is known.
        first_route: Shape (node_count + 1,). The offset of each node's slots in `routes`.
        routes: The child for each slot of every split.
        unknown: Shape (node_count,). The child that receives unknown values. NO_INDEX at a leaf, or if unknown values
            are rejected.
        weights: Shape (node_count, class_count). C4.5's fractional counts of training rows. With many nodes and classes
            it is a read-only `LazyMatrix`, as are the other arrays of this shape.
        stand_ins: Surrogate splits by node. They take precedence over `unknown`.
    """

    parent: IntArray
    field: IntArray
    threshold: FloatArray
    first_route: IntArray
    routes: IntArray
    unknown: IntArray
    weights: FloatArray
    stand_ins: Mapping[int, Split] = dataclasses.field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of nodes as J48 counts them, which is one for each slot that leads to an empty node."""
        is_empty = self.weights.sum(axis=1) < TOLERANCE
        return int((~is_empty).sum() + is_empty[self.routes].sum())

    @property
    def leaves(self) -> int:
        """The number of leaves as J48 counts them."""
        return self.size - int((self.field != NO_INDEX).sum())

    @property
    def rule_count(self) -> int:
        """The number of leaf nodes, each of which becomes one rule."""
        return int((self.field == NO_INDEX).sum())

    @cached_property
    def branch_fractions(self) -> FloatArray:
        """Each node's fraction of its parent's weight, of shape (node_count,)."""
        node_weights = self.weights.sum(axis=1)
        parent_weights = node_weights[np.maximum(self.parent, 0)]
        fractions: FloatArray = node_weights / np.where(node_weights > 0, parent_weights, 1)
        return fractions

    @cached_property
    def routing_arrays(self) -> RoutingArrays:
        """The routing arrays, with an extra node for each surrogate split that receives its node's unknown values."""
        if not self.stand_ins:
            return RoutingArrays(self.field, self.threshold, self.first_route, self.routes, self.unknown)
        nodes = list(self.stand_ins)
        field_indices, thresholds, slot_children = zip(*self.stand_ins.values(), strict=True)
        route_ends = len(self.routes) + np.cumsum(list(map(len, slot_children)))
        arrays = RoutingArrays(
            field=np.append(self.field, field_indices),
            threshold=np.append(self.threshold, thresholds),
            first_route=np.append(self.first_route, route_ends),
            routes=np.append(self.routes, np.concatenate(slot_children)),
            unknown=np.append(self.unknown, self.unknown[nodes]),
        )
        arrays.unknown[nodes] = len(self.field) + np.arange(len(nodes))
        return arrays

    @cached_property
    def subtree_ends(self) -> IntArray:
        """An array of shape (node_count,) such that a node's subtree is `range(node, subtree_ends[node])`."""
        # Start with each node's last child, and use pointer jumping to reach its last descendant.
        last_descendants = np.arange(len(self.parent))
        np.maximum.at(last_descendants, self.parent[1:], last_descendants[1:].copy())
        while (last_descendants[last_descendants] != last_descendants).any():
            last_descendants = last_descendants[last_descendants]
        return last_descendants + 1

    def get_slot_children(self, node: int) -> list[int]:
        """Return the child for each slot of the node's split."""
        children: list[int] = self.routes[self.first_route[node] : self.first_route[node + 1]].tolist()
        return children

    def get_split(self, node: int) -> Split:
        """Return the primary split of an internal node."""
        return Split(int(self.field[node]), float(self.threshold[node]), self.get_slot_children(node))

    def get_children(self, node: int) -> list[int]:
        """Return the node's distinct children in ascending order, including any that is in no slot."""
        children = []
        child = node + 1
        while child < self.subtree_ends[node]:
            children.append(child)
            child = int(self.subtree_ends[child])
        return children

    def sum_subtrees[ArrayT: np.ndarray[Any, Any]](self, node_values: ArrayT) -> ArrayT:
        """Return the sum of `node_values` over each node's subtree, along the first axis.

        Entries after the tree's nodes, such as those of overrides, are treated as subtrees of one node.
        """
        cumulative_sums = np.asarray(node_values).cumsum(axis=0)
        ends = np.arange(1, len(node_values) + 1)
        ends[: len(self.subtree_ends)] = self.subtree_ends
        return cast(ArrayT, cumulative_sums[ends - 1] - cumulative_sums + node_values)

    def fill_empty_nodes[ArrayT: np.ndarray[Any, Any]](self, class_counts: ArrayT) -> ArrayT:
        """Return `class_counts`, in which each empty node has the counts of its nearest non-empty ancestor.

        Args:
            class_counts: Shape (node_count, class_count). Entries after the tree's nodes are left unchanged.
        """
        node_count = len(self.parent)
        is_empty = class_counts.sum(axis=1) < TOLERANCE
        is_empty[0] = False
        is_empty[node_count:] = False
        if not is_empty.any():
            return class_counts
        source_nodes = np.arange(len(is_empty))
        source_nodes[is_empty] = self.parent[is_empty[:node_count]]
        while is_empty[source_nodes].any():
            source_nodes = source_nodes[source_nodes]
        return cast(ArrayT, class_counts[source_nodes])


def compute_route_offsets(split_fields: IntArray, category_counts: IntArray) -> IntArray:
    """Return `Tree.first_route`, given `Tree.field` and `Schema.category_counts`."""
    slot_counts_by_field = np.where(category_counts > 0, category_counts, 2)
    slot_counts = np.where(split_fields == NO_INDEX, 0, slot_counts_by_field[split_fields])
    return np.append(0, slot_counts.cumsum())


def find_heaviest_children(parent: IntArray, weights: FloatArray) -> IntArray:
    """Return each node's first child of maximum weight, or NO_INDEX at a leaf. The arguments are as in `Tree`."""
    node_weights = weights.sum(axis=1)
    sorted_children = np.lexsort((-node_weights[1:], parent[1:])) + 1
    is_first_sibling = np.diff(parent[sorted_children], prepend=NO_INDEX) != 0
    heaviest_children = sorted_children[is_first_sibling]
    child_by_node = np.full(len(parent), NO_INDEX)
    child_by_node[parent[heaviest_children]] = heaviest_children
    return child_by_node


def argmax_with_tolerance(scores: FloatArray) -> IntArray:
    """Return the first index along the last axis whose score is within TOLERANCE of the maximum."""
    is_tied = scores >= scores.max(axis=-1, keepdims=True) - TOLERANCE
    indices: IntArray = is_tied.argmax(axis=-1)
    return indices
