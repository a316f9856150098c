"""Grow candidate replacements for the subtrees of the previous tree, each from the rows that reach its root."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, TOLERANCE, Tree
from rulewood.fitting.context import TrainingContext, recompute_node_weights
from rulewood.fitting.incremental.baseline import BaselineTree
from rulewood.fitting.incremental.evidence import MIN_Z_SCORE
from rulewood.fitting.incremental.params import RefitParams
from rulewood.fitting.tree_ops import extract_subtree, merge_leaves, prune_nodes
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.grower.params import WeightedSample
from rulewood.grower.routing import find_leaves
from rulewood.model.pins import Pins

# Growing a candidate at every node would cost one training run per level of the tree. Along a path, the next candidate
# is therefore grown only once the number of instances has decreased by this factor.
_MIN_SIZE_REDUCTION_FACTOR = 3


class CandidateSubtree(NamedTuple):
    """A possible replacement for one subtree of the previous tree."""

    tree: Tree
    leaves: IntArray  # the leaf of each instance at the replaced node
    losses: FloatArray  # the loss of each of those instances, per unit of weight


class _PendingNode(NamedTuple):
    node: int
    last_sample_size: float  # the instance count at the nearest ancestor that was compared with a new subtree
    path_fields: tuple[int, ...]  # the field of each split above the node
    subtree: Tree | None  # a branch of the parent's new subtree that has the same instances as this node


def grow_candidate_subtrees(
    baseline: BaselineTree, params: RefitParams, pins: Pins, progress: Callable[[float], None]
) -> dict[int, CandidateSubtree]:
    """Return candidates by the node that they would replace. Pinned nodes and their ancestors get none."""
    context = baseline.context
    tree = baseline.tree
    pinned_mask = pins.compute_pinned_mask(tree)
    is_leaf = tree.field == NO_INDEX
    # At best, a replacement has no loss and one rule, or two rules if it replaces a leaf.
    subtree_costs = tree.sum_subtrees(params.compute_node_costs(context, tree) * is_leaf)
    max_gains = subtree_costs - params.ccp_alpha * np.where(is_leaf, 2, 1)

    candidates = {}
    finished_instance_count = 0
    stack = [_PendingNode(0, inf, (), params.fresh_tree)]
    while stack:
        node, last_sample_size, path_fields, subtree = stack.pop()
        instances = baseline.get_node_instances(node)
        children = tree.get_children(node)
        # With fewer rows than this, no gain can reach the minimum z-score.
        can_improve = len(instances) > MIN_Z_SCORE**2 and max_gains[node] > TOLERANCE
        is_affordable = (
            subtree is not None or is_leaf[node] or len(instances) * _MIN_SIZE_REDUCTION_FACTOR <= last_sample_size
        )

        child_subtrees = None
        if can_improve and is_affordable and not pinned_mask[node]:
            last_sample_size = len(instances)
            sample = context.sample.take_instances(instances)
            if subtree is None:
                subtree = _grow_subtree(context, params, sample, path_fields, _list_pinned_fields(tree, pins, node))
            new_leaves = find_leaves(subtree, sample.values)
            child_subtrees = _match_root_split(baseline, node, subtree, new_leaves)
            are_both_leaves = is_leaf[node] and len(subtree.parent) == 1
            if not are_both_leaves:
                losses = context.compute_node_class_losses(subtree)[new_leaves, sample.classes]
                candidates[node] = CandidateSubtree(subtree, new_leaves, losses)

        if can_improve and children:
            child_path_fields = (*path_fields, int(tree.field[node]))
            for index, child in enumerate(children):
                child_subtree = child_subtrees[index] if child_subtrees else None
                stack.append(_PendingNode(child, last_sample_size, child_path_fields, child_subtree))
        else:
            finished_instance_count += len(instances)
            progress(finished_instance_count / len(baseline.leaves))
    return candidates


def _list_pinned_fields(tree: Tree, pins: Pins, node: int) -> list[int]:
    """Return the fields of the manually set thresholds above `node`.

    A new split on such a field would restore the threshold that the edit replaced.
    """
    ancestors = [pinned_node for pinned_node in pins.thresholds if pinned_node < node < tree.subtree_ends[pinned_node]]
    return [int(tree.field[ancestor]) for ancestor in ancestors]


def _grow_subtree(
    context: TrainingContext,
    params: RefitParams,
    sample: WeightedSample,
    path_fields: tuple[int, ...],
    excluded_fields: list[int],
) -> Tree:
    """Grow and prune a subtree that has no split on `excluded_fields`, below splits on `path_fields`."""
    tree_params = params.tree_params._replace(max_depth=params.tree_params.max_depth - len(path_fields))
    if context.options.max_conditions:
        remaining_field_count = tree_params.max_path_fields - len(set(path_fields))
        if remaining_field_count > 0:
            tree_params = tree_params._replace(max_path_fields=remaining_field_count)
        else:
            unused_fields = set(range(len(sample.values))).difference(path_fields)
            excluded_fields = [*excluded_fields, *unused_fields]
    masked_sample = sample
    if excluded_fields:
        masked_sample = sample._replace(values=sample.values.copy())
        masked_sample.values[excluded_fields] = np.nan

    tree = params.grow_tree(context, masked_sample, tree_params)
    tree = recompute_node_weights(tree, sample)
    if context.pruning != "none":
        tree = prune_nodes(tree, select_pruned_leaves(tree, params.compute_node_costs(context, tree), 0))
    return _remove_unreachable_leaves(tree, path_fields)


def _remove_unreachable_leaves(tree: Tree, path_fields: tuple[int, ...]) -> Tree:
    """Merge away the empty branches of splits on `path_fields`, whose categories the path may have excluded."""
    is_empty = tree.weights.sum(axis=1) == 0
    has_path_field = np.isin(tree.field[tree.parent], path_fields)
    empty_leaves = np.flatnonzero(is_empty & has_path_field).tolist()
    if not empty_leaves:
        return tree
    return merge_leaves(tree, {leaf: int(tree.unknown[tree.parent[leaf]]) for leaf in empty_leaves})


def _match_root_split(baseline: BaselineTree, node: int, subtree: Tree, new_leaves: IntArray) -> list[Tree] | None:
    """Return the branch of `subtree` for each child of `node`, if both splits partition the instances identically.

    `new_leaves` is the leaf of `subtree` for each instance at `node`. The result is None if the splits differ, and its
    entry for a child without instances is a placeholder.
    """
    if subtree.field[0] == NO_INDEX or subtree.field[0] != baseline.tree.field[node]:
        return None
    new_children = np.array(subtree.get_children(0))
    instance_branches = new_children[new_children.searchsorted(new_leaves, "right") - 1]
    instance_counts = [len(baseline.get_node_instances(child)) for child in baseline.tree.get_children(node)]
    branches_by_child = np.split(instance_branches, np.cumsum(instance_counts)[:-1])

    first_branches = [int(branches[0]) for branches in branches_by_child if len(branches)]
    merges_children = len(set(first_branches)) < len(first_branches)
    if merges_children or any((branches != branches[:1]).any() for branches in branches_by_child):
        return None
    return [extract_subtree(subtree, int(branches[0])) if len(branches) else subtree for branches in branches_by_child]
