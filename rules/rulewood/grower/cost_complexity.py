"""Cost-complexity pruning, which minimizes the loss of a tree plus `ccp_alpha` for each leaf."""

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.grower.jit import jit_kernel

_RELATIVE_TOLERANCE = 1e-13


def select_pruned_leaves(tree: Tree, losses: FloatArray, ccp_alpha: float) -> BoolArray:
    """Return a mask of shape (node_count,) of the leaves of the optimally pruned tree. The smaller tree wins a tie.

    Args:
        losses: Shape (node_count,). The loss of each node if it were a leaf.
        ccp_alpha: The cost of one leaf, in the unit of `losses`.
    """
    leaf_mask: BoolArray = tree.field == NO_INDEX
    node_count = len(leaf_mask)
    _mark_optimal_leaves(tree.parent, losses + ccp_alpha, np.zeros(node_count), leaf_mask, np.zeros(node_count, bool))
    return leaf_mask


@jit_kernel
def _mark_optimal_leaves(
    parents: IntArray, leaf_costs: FloatArray, subtree_costs: FloatArray, leaf_mask: BoolArray, covered_mask: BoolArray
) -> None:
    """Change `leaf_mask` from the leaves of the full tree to those of the pruned tree with the lowest cost.

    All arrays have shape (node_count,), in depth-first order.

    Args:
        leaf_costs: The cost of each node if it were a leaf.
        subtree_costs: Zero on entry. It receives the lowest cost of each subtree.
        covered_mask: Scratch space that marks the nodes at or below a leaf.
    """
    for node in range(len(parents) - 1, -1, -1):
        if leaf_mask[node] or leaf_costs[node] <= subtree_costs[node] * (1 + _RELATIVE_TOLERANCE):
            leaf_mask[node] = True
            subtree_costs[node] = leaf_costs[node]
        if node:
            subtree_costs[parents[node]] += subtree_costs[node]
    for node in range(len(parents)):
        is_below_leaf = node > 0 and covered_mask[parents[node]]
        covered_mask[node] = is_below_leaf or leaf_mask[node]
        leaf_mask[node] &= not is_below_leaf


def compute_pruning_path(
    tree: Tree, is_counted: BoolArray, losses: FloatArray, validation_losses: FloatArray, ccp_alphas: FloatArray
) -> FloatArray:
    """Prune `tree` optimally for each row of `losses` and each of `ccp_alphas`, and sum over the remaining leaves.

    Args:
        is_counted: Shape (node_count,). Whether a node counts as a rule if it is a leaf.
        losses: Shape (variant_count, node_count). The losses that the pruning minimizes.
        validation_losses: The same shape. The losses that are reported.

    Returns:
        The validation losses and the rule counts, stacked in shape (2, variant_count, alpha_count).
    """
    totals = np.empty((2, len(losses), len(ccp_alphas)))
    subtree_totals = np.empty((len(tree.parent), 3, len(ccp_alphas)))
    leaf_mask = tree.field == NO_INDEX
    rule_counts = is_counted.astype(np.float64)
    for variant in range(len(losses)):
        subtree_totals[:] = 0
        _sum_pruned_subtrees(
            tree.parent, leaf_mask, rule_counts, losses[variant], validation_losses[variant], ccp_alphas, subtree_totals
        )
        totals[:, variant] = subtree_totals[0, 1:]
    return totals


@jit_kernel
def _sum_pruned_subtrees(
    parents: IntArray,
    leaf_mask: BoolArray,
    rule_counts: FloatArray,
    losses: FloatArray,
    validation_losses: FloatArray,
    ccp_alphas: FloatArray,
    subtree_totals: FloatArray,
) -> None:
    """Fill `subtree_totals` with the cost, validation loss and rule count of each node's optimally pruned subtree.

    Args:
        subtree_totals: Shape (node_count, 3, alpha_count), and zero on entry. The arrays before `ccp_alphas` have shape
            (node_count,), and describe each node as a leaf.
    """
    for node in range(len(parents) - 1, -1, -1):
        totals = subtree_totals[node]
        for index in range(len(ccp_alphas)):
            leaf_cost = losses[node] + ccp_alphas[index] * rule_counts[node]
            if leaf_mask[node] or leaf_cost <= totals[0, index] * (1 + _RELATIVE_TOLERANCE):
                totals[0, index] = leaf_cost
                totals[1, index] = validation_losses[node]
                totals[2, index] = rule_counts[node]
        if node:
            parent_totals = subtree_totals[parents[node]]
            for quantity in range(3):
                for index in range(len(ccp_alphas)):
                    parent_totals[quantity, index] += totals[quantity, index]
