"""Search for the tree with the lowest loss that has no more rules than option `max_rules` allows."""

from dataclasses import replace

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.fitting.context import TrainingContext, recompute_node_weights
from rulewood.fitting.missing_values import MissingValueEncoder
from rulewood.fitting.pruning import COMPLEXITY_GRID, compute_significance_threshold
from rulewood.fitting.refinement import refine_splits
from rulewood.fitting.tree_ops import prune_nodes
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.grower.params import ENTROPY, GINI, TreeParams, WeightedSample
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.model.calibration import NO_CALIBRATION

# Each rule must lower the loss by this many times the mean loss per row.
_MIN_GAIN_IN_ROWS = 3
# A branch of a candidate tree must have at least the mean weight of a rule, divided by this number.
_MIN_BRANCH_DIVISOR = 100
# With shrinkage, rules rank the records, which a few large rules do better than a small and a very large one.
_CALIBRATED_BRANCH_DIVISORS = (3, 10)
# In nats. It is small because cross-validation has already found that more than `max_rules` rules are supported.
_CALIBRATED_RULE_PENALTY = 1.0
# The exact search starts from a cost-complexity pruning with at most this many times the allowed number of leaves.
_EXACT_SEARCH_SIZE_FACTOR = 8


def fit_within_rule_budget(context: TrainingContext, tree: Tree, max_rules: int) -> Tree:
    """Return the tree with the lowest penalized loss among several that have at most `max_rules` rules.

    The best pruning of `tree` competes with newly grown binary trees, which spend no rule on a rare category.
    """
    if context.calibration.shrinkage and context.sample.class_count > 2 and not context.policy.band_actions:
        # A few rules cannot give useful probabilities for many classes, so they are chosen for their outcomes.
        options = context.options.model_copy(update={"algorithm": "c45"})
        context = replace(context, options=options, calibration=NO_CALIBRATION)
    encoder = MissingValueEncoder.from_sample(context.sample, enabled=context.options.missing == "route")
    encoded_sample = encoder.encode_sample(context.sample)
    ccp_alpha = _compute_rule_penalty(context, tree)

    candidates = [context.fit_missing_branches(prune_to_max_leaves(context, tree, max_rules, ccp_alpha))]
    for binary_params in _list_binary_params(context, max_rules):
        binary_tree = context.grow_tree(encoded_sample, binary_params)
        binary_tree = prune_and_refine(context, binary_tree, encoded_sample, max_rules, ccp_alpha)
        candidates.append(encoder.decode_tree(binary_tree))
    candidates = [recompute_node_weights(candidate, context.sample) for candidate in candidates]

    def compute_penalized_loss(candidate: Tree) -> float:
        node_costs = context.compute_node_losses(candidate) + ccp_alpha
        return float(node_costs[candidate.field == NO_INDEX].sum())

    return min(candidates, key=compute_penalized_loss)


def prune_and_refine(
    context: TrainingContext, tree: Tree, sample: WeightedSample, max_leaves: int, ccp_alpha: float = 0
) -> Tree:
    """Prune a binary tree to `max_leaves` in two steps, and refine its splits on `sample` after each step."""
    tree = prune_to_max_leaves(context, tree, max_leaves * 3 // 2, ccp_alpha)
    tree = refine_splits(context, tree, sample, max_passes=2)
    tree = prune_to_max_leaves(context, tree, max_leaves, ccp_alpha)
    tree = refine_splits(context, tree, sample, max_passes=3)
    return prune_to_max_leaves(context, tree, max_leaves, ccp_alpha)


def prune_to_max_leaves(context: TrainingContext, tree: Tree, max_leaves: int, ccp_alpha: float) -> Tree:
    """Return the pruning with at most `max_leaves` leaves that minimizes the loss plus `ccp_alpha` per leaf."""
    node_losses = context.compute_node_losses(tree)
    for complexity in [0, *COMPLEXITY_GRID[::-1], 1]:
        leaf_mask = select_pruned_leaves(tree, node_losses, max(ccp_alpha, complexity * node_losses[0]))
        if leaf_mask.sum() <= _EXACT_SEARCH_SIZE_FACTOR * max_leaves:
            break
    tree = prune_nodes(tree, leaf_mask)
    if tree.rule_count <= max_leaves:
        return tree
    node_costs = context.compute_node_losses(tree) + ccp_alpha
    return prune_nodes(tree, _select_optimal_leaves(tree, node_costs, max_leaves))


def _compute_rule_penalty(context: TrainingContext, tree: Tree) -> float:
    """Return the reduction in loss that justifies one more rule."""
    if context.calibration.shrinkage:
        return _CALIBRATED_RULE_PENALTY
    if context.uses_log_loss:
        return compute_significance_threshold(context)
    root_loss = context.compute_node_losses(tree)[0] - context.compute_irreducible_loss(context.sample)
    return float(_MIN_GAIN_IN_ROWS * root_loss / len(context.table))


def _list_binary_params(context: TrainingContext, max_rules: int) -> list[TreeParams]:
    """Return the parameters of the binary trees that compete with the given tree."""
    options = context.options
    base_params = context.tree_params._replace(use_gain_ratio=False, use_mdl_correction=False, group_categories=True)
    mean_rule_weight = int(context.sample.weights.sum()) // max_rules
    if context.calibration.shrinkage:
        if options.grouping is False or options.criterion == "gain-ratio":
            return []
        if options.min_branch:
            return [base_params]
        min_weight = max(options.min_rows or 0, 1) * UNIT_WEIGHT
        branch_weights = [max(min_weight, mean_rule_weight // divisor) for divisor in _CALIBRATED_BRANCH_DIVISORS]
        return [base_params._replace(min_branch_weight=weight) for weight in branch_weights]

    min_branch_weight = max(base_params.min_branch_weight, mean_rule_weight // _MIN_BRANCH_DIVISOR)
    params = base_params._replace(use_mdl_correction=context.uses_log_loss, min_branch_weight=min_branch_weight)
    if context.policy.is_regression:
        return [params._replace(criterion=GINI)]
    criteria = [ENTROPY] if context.uses_log_loss else [ENTROPY, GINI]
    return [params._replace(criterion=criterion) for criterion in criteria]


def _select_optimal_leaves(tree: Tree, node_costs: FloatArray, max_leaves: int) -> BoolArray:
    """Return the leaf mask of the cheapest pruning with at most `max_leaves` leaves, by dynamic programming."""
    # For each node, the minimum cost of its subtree, indexed by the subtree's number of leaves.
    subtree_costs: dict[int, FloatArray] = {}
    # For each node, its number of leaves, indexed by the total for the node and its preceding siblings.
    leaf_allocations: dict[int, IntArray] = {}
    for node in reversed(range(len(node_costs))):
        min_costs = np.zeros(1) if tree.field[node] != NO_INDEX else np.full(2, np.inf)
        for child in tree.get_children(node):
            min_costs, leaf_allocations[child] = _combine_costs(min_costs, subtree_costs.pop(child), max_leaves)
        min_costs[1] = node_costs[node]
        subtree_costs[node] = min_costs

    leaf_mask = np.zeros(len(node_costs), bool)
    stack = [(0, int(subtree_costs[0].argmin()))]
    while stack:
        node, leaf_count = stack.pop()
        leaf_mask[node] = leaf_count == 1
        if leaf_count > 1:
            for child in reversed(tree.get_children(node)):
                child_leaf_count = int(leaf_allocations[child][leaf_count])
                stack.append((child, child_leaf_count))
                leaf_count -= child_leaf_count
    return leaf_mask


def _combine_costs(sibling_costs: FloatArray, child_costs: FloatArray, max_leaves: int) -> tuple[FloatArray, IntArray]:
    """Compute the min-plus convolution of two cost arrays that are indexed by leaf count.

    Returns:
        For each total leaf count up to `max_leaves`, the minimum cost and the child's number of leaves at that cost.
    """
    length = min(len(sibling_costs) + len(child_costs) - 1, max_leaves + 1)
    min_costs = np.full(length, np.inf)
    child_leaf_counts = np.zeros(length, np.int64)
    for leaf_count in range(1, min(len(child_costs), length)):
        costs = (sibling_costs + child_costs[leaf_count])[: length - leaf_count]
        improved_indices = np.flatnonzero(costs < min_costs[leaf_count : leaf_count + len(costs)])
        min_costs[improved_indices + leaf_count] = costs[improved_indices]
        child_leaf_counts[improved_indices + leaf_count] = leaf_count
    return min_costs, child_leaf_counts
