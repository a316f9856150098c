"""Evaluate the previous tree on the current rows, and reroute its unknown values where that is significantly better."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.fitting.context import TrainingContext, compute_weighted_counts
from rulewood.fitting.incremental.evidence import MIN_Z_SCORE, RowGains
from rulewood.grower.routing import find_leaves


@dataclass(frozen=True, eq=False)
class BaselineTree:
    """The previous tree, with node weights from the current rows."""

    context: TrainingContext
    tree: Tree
    leaves: IntArray  # the leaf of each instance in `context.sample`

    @classmethod
    def from_tree(cls, context: TrainingContext, tree: Tree) -> BaselineTree:
        """Route the training sample of `context` through `tree`."""
        leaves = find_leaves(tree, context.sample.values)
        weights = compute_weighted_counts(tree, context.sample, leaves)
        return cls(context, replace(tree, weights=weights), leaves)

    @cached_property
    def class_losses(self) -> FloatArray:
        """Each node's loss as a leaf on one row of each class, with shape (node_count, class_count)."""
        return self.context.compute_node_class_losses(self.tree)

    @cached_property
    def instance_losses(self) -> FloatArray:
        """The loss of each instance in `context.sample`, per unit of weight."""
        return self.class_losses[self.leaves, self.context.sample.classes]

    def get_node_instances(self, node: int) -> IntArray:
        """Return the instances that reach `node`, sorted by leaf. The instances of one row are adjacent."""
        instances_by_leaf, node_offsets = self._leaf_index
        return instances_by_leaf[node_offsets[node] : node_offsets[self.tree.subtree_ends[node]]]

    @cached_property
    def _leaf_index(self) -> tuple[IntArray, IntArray]:
        """The instances sorted by leaf, and the offset at which each node's instances start."""
        instances_by_leaf = self.leaves.argsort(kind="stable")
        node_offsets = np.searchsorted(self.leaves[instances_by_leaf], np.arange(len(self.tree.parent) + 1))
        return instances_by_leaf, node_offsets


def update_missing_branches(baseline: BaselineTree, pinned_mask: BoolArray) -> BaselineTree:
    """Reroute the unknown values of each unpinned split for which another branch is significantly better."""
    context = baseline.context
    if context.options.missing != "route":
        return baseline
    tree = baseline.tree
    sample = context.sample
    best_children = context.fit_missing_branches(tree).unknown
    has_better_branch = (best_children != tree.unknown) & (best_children != NO_INDEX)
    unknown_children = tree.unknown.copy()
    for node in np.flatnonzero(has_better_branch & ~np.isinf(tree.threshold) & ~pinned_mask).tolist():
        if tree.unknown[node] not in tree.get_slot_children(node):
            # A branch that is only for unknown values must keep them.
            continue
        instances = baseline.get_node_instances(node)
        instances = instances[np.isnan(sample.values[tree.field[node], instances])]
        if len(instances) == 0:
            continue
        new_leaves = find_leaves(tree, sample.values, instances, best_children[node])
        new_losses = baseline.class_losses[new_leaves, sample.classes[instances]]
        row_gains = RowGains.from_instances(sample, instances, baseline.instance_losses[instances] - new_losses)
        if row_gains.compute_z_score() > MIN_Z_SCORE:
            unknown_children[node] = best_children[node]
    if (unknown_children == tree.unknown).all():
        return baseline
    return BaselineTree.from_tree(context, replace(tree, unknown=unknown_children))
