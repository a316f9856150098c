"""Grow a tree and prune it with the method that the options select."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, isqrt, log
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.errors import DataError
from rulewood.core.tree import NO_INDEX, TOLERANCE, Tree
from rulewood.data.holdout import compute_validation_hashes
from rulewood.fitting.context import TrainingContext, recompute_node_weights
from rulewood.fitting.tree_ops import prune_nodes
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.grower.params import TreeParams, WeightedSample
from rulewood.grower.weights import UNIT_WEIGHT

# The penalties per leaf that cross-validation tries, in descending order, as fractions of a one-leaf tree's loss.
COMPLEXITY_GRID = 0.5 ** np.arange(1, 28, 1 / 3)

_DEFAULT_VALIDATION_FRACTION = 1 / 3
# The probability that significance pruning keeps a split that fits only noise.
_SIGNIFICANCE_LEVEL = 0.05
# A field has many thresholds, so it counts as this many comparisons in the Bonferroni correction.
_COMPARISONS_PER_FIELD = 10
_FOLD_COUNT = 10
# Cross-validation skips the remaining folds once it has validated on this many rows.
_SUFFICIENT_VALIDATION_ROWS = 20_000
# Cross-validated losses within this relative difference count as equal.
_LOSS_RELATIVE_TOLERANCE = 1e-12


class _CrossValidationResult(NamedTuple):
    tree_params: TreeParams
    loss: float  # the lowest validation loss over COMPLEXITY_GRID
    complexity: float  # the largest complexity that reaches that loss


def grow_pruned_tree(context: TrainingContext) -> Tree:
    """Grow a tree, prune it by `context.pruning`, and choose its branches for unknown values."""
    if context.pruning in ("reduced-error", "early"):
        return _grow_with_validation_set(context)
    if context.pruning == "pessimistic":
        tree = context.grow_tree(context.sample, confidence=context.options.pruning_confidence)
    elif context.pruning == "cost-complexity":
        tree_params, complexity = tune_hyperparameters(context)
        tree = context.grow_tree(context.sample, tree_params)
        node_losses = context.compute_node_losses(tree)
        ccp_alpha = complexity * (node_losses[0] - context.compute_irreducible_loss(context.sample))
        tree = prune_nodes(tree, select_pruned_leaves(tree, node_losses, ccp_alpha))
    elif context.pruning == "significance":
        tree = context.grow_tree(context.sample)
        node_losses = context.compute_node_losses(tree)
        tree = prune_nodes(tree, select_pruned_leaves(tree, node_losses, compute_significance_threshold(context)))
    else:
        tree = context.grow_tree(context.sample)
    return context.fit_missing_branches(tree)


def tune_hyperparameters(context: TrainingContext) -> tuple[TreeParams, float]:
    """Return the tree parameters and the complexity with the lowest cross-validated loss.

    If option `complexity` is set, it is returned without cross-validation.
    """
    if context.options.complexity is not None:
        return context.tree_params, context.options.complexity
    param_grid = [context.tree_params]
    if context.policy.is_regression and context.options.min_branch is None:
        param_grid.append(build_large_leaf_params(context))
    results = [_cross_validate_complexity(context, tree_params) for tree_params in param_grid]
    best_result = min(results, key=lambda result: result.loss)
    return best_result.tree_params, best_result.complexity


def build_large_leaf_params(context: TrainingContext) -> TreeParams:
    """Return tree parameters that require at least sqrt(row_count) rows per branch.

    Without that, a regression tree's first splits isolate outliers, and pruning cannot remove splits near the root.
    """
    min_branch_weight = max(context.tree_params.min_branch_weight, isqrt(len(context.table)) * UNIT_WEIGHT)
    return context.tree_params._replace(min_branch_weight=min_branch_weight)


def compute_significance_threshold(context: TrainingContext) -> float:
    """Return the log-likelihood that a split must add to pass a likelihood-ratio test with Bonferroni correction."""
    field_count = len(context.table.values)
    return log(field_count * _COMPARISONS_PER_FIELD / _SIGNIFICANCE_LEVEL)


def iterate_folds(
    context: TrainingContext, fold_count: int, sufficient_rows: int
) -> Iterator[tuple[WeightedSample, WeightedSample]]:
    """Yield the (training, validation) samples of cross-validation. Rows that share a key are in the same fold.

    Of the `fold_count` folds, only as many are yielded as it takes to validate on about `sufficient_rows` rows.
    """
    sample = context.sample
    _, hash_ranks = np.unique(compute_validation_hashes(context.table), return_inverse=True)
    required_fold_count = ceil(sufficient_rows * fold_count / len(hash_ranks))
    for fold in range(min(fold_count, required_fold_count)):
        validation_mask = (hash_ranks % fold_count == fold)[sample.row_indices]
        if validation_mask.any() and not validation_mask.all():
            yield sample.take_instances(~validation_mask), sample.take_instances(validation_mask)


def _cross_validate_complexity(context: TrainingContext, tree_params: TreeParams) -> _CrossValidationResult:
    context = context.disable_progress()
    total_losses = np.zeros(len(COMPLEXITY_GRID))
    for training_sample, validation_sample in iterate_folds(context, _FOLD_COUNT, _SUFFICIENT_VALIDATION_ROWS):
        tree = context.grow_tree(training_sample, tree_params)
        training_losses = context.compute_node_losses(tree)
        validation_losses = context.compute_node_losses(tree, validation_sample)
        ccp_alphas = COMPLEXITY_GRID * (training_losses[0] - context.compute_irreducible_loss(training_sample))
        for index, ccp_alpha in enumerate(ccp_alphas):
            leaf_mask = select_pruned_leaves(tree, training_losses, ccp_alpha)
            total_losses[index] += validation_losses[leaf_mask].sum()
    min_loss = total_losses.min()
    best_index = (total_losses <= min_loss * (1 + _LOSS_RELATIVE_TOLERANCE)).argmax()
    return _CrossValidationResult(tree_params, float(min_loss), float(COMPLEXITY_GRID[best_index]))


def _grow_with_validation_set(context: TrainingContext) -> Tree:
    """Grow a tree without the validation rows, and apply reduced-error or early pruning on them."""
    validation_mask = _compute_validation_mask(context)
    validation_sample = context.sample.take_instances(validation_mask)
    context = replace(context, sample=context.sample.take_instances(~validation_mask))
    tree = context.fit_missing_branches(context.grow_tree(context.sample))
    # Evaluate the outcomes that the rules will have, which come from whole rows and not from fractional instances.
    node_losses = context.compute_node_losses(recompute_node_weights(tree, context.sample), validation_sample)
    if context.pruning == "early":
        return prune_nodes(tree, _find_early_stopping_nodes(tree, node_losses))
    return prune_nodes(tree, select_pruned_leaves(tree, node_losses, 0))


def _compute_validation_mask(context: TrainingContext) -> BoolArray:
    """Return a mask of the instances in `context.sample` that belong to the validation set."""
    row_mask = context.table.validation_mask
    if row_mask is None:
        validation = context.options.validation
        fraction = validation if isinstance(validation, float) else _DEFAULT_VALIDATION_FRACTION
        row_mask = compute_validation_hashes(context.table) < fraction
    instance_mask: BoolArray = row_mask[context.sample.row_indices]
    if instance_mask.all():
        raise DataError("The validation set leaves no rows to grow the tree on. Change option validation.")
    if not instance_mask.any():
        raise DataError("The validation set has no rows to prune on. Change option validation.")
    return instance_mask


def _find_early_stopping_nodes(tree: Tree, node_losses: FloatArray) -> BoolArray:
    """Return a mask of the leaves, and of the nodes whose split by itself does not lower the loss."""
    child_losses = np.bincount(tree.parent[1:], node_losses[1:], len(node_losses))
    stop_mask: BoolArray = (tree.field == NO_INDEX) | (child_losses >= node_losses - TOLERANCE)
    return stop_mask
