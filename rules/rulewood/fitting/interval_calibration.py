"""Calibrate the prediction intervals of a regression model by cross-validation within its training rows.

Repeating the whole fit for each fold would multiply the training time. Each fold instead grows one tree and prunes it
to the model's number of rows per rule, which is what determines how much a tree overfits.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.tree import Tree
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.tree_ops import prune_nodes
from rulewood.fitting.tree_size import find_ccp_alpha_for_size
from rulewood.fitting.tuning.sampling import FOLD_COUNT, assign_folds, compute_sampling_fractions, sample_rows
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.grower.routing import find_leaves
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.model.intervals import INTERVAL_PROBABILITIES, estimate_means_and_scales
from rulewood.model.node_counts import NodeCounts
from rulewood.model.tree_model import TreeModel

# The remaining folds are skipped after this many residuals, with which the coverage has a standard error of 0.35%.
_SUFFICIENT_RESIDUAL_COUNT = 3800
_QUANTILE_DECIMALS = 4


def calibrate_intervals(context: TrainingContext, model: TreeModel) -> TreeModel:
    """Return `model` with its residual quantiles. A classifier, or a model with too few rows, is returned unchanged."""
    if not context.policy.is_regression:
        return model
    table = sample_rows(context.table, compute_sampling_fractions(np.array([context.row_count])))
    row_folds = assign_folds(table)
    if row_folds is None or not table.class_totals.any():
        return model
    sample_context = context if table is context.table else TrainingContext.from_table(table, context.options)
    min_rule_weight = int(model.training_counts.weighted_counts[model.rule_nodes].min() * UNIT_WEIGHT)
    min_branch_weight = max(context.tree_params.min_branch_weight, min_rule_weight)
    tree_params = sample_context.tree_params._replace(min_branch_weight=min_branch_weight)
    sample_context = replace(sample_context.disable_progress(), tree_params=tree_params)

    residuals = np.zeros(0)
    for fold in range(FOLD_COUNT):
        is_training = row_folds != fold
        if len(residuals) >= _SUFFICIENT_RESIDUAL_COUNT or not is_training[sample_context.sample.row_indices].any():
            continue
        max_leaves = ceil(model.tree.rule_count * is_training.sum() / context.row_count)
        tree = _grow_fold_tree(sample_context, is_training, max_leaves)
        residuals = np.append(residuals, _compute_standardized_residuals(sample_context, tree, is_training))
    if len(residuals) == 0:
        return model
    # With this method, the expected coverage of a new row is exact for any number of residuals.
    low, high = np.quantile(residuals, INTERVAL_PROBABILITIES, method="weibull").round(_QUANTILE_DECIMALS).tolist()
    calibration = model.calibration.model_copy(update={"residual_quantiles": (min(low, 0.0), max(high, 0.0))})
    return replace(model, calibration=calibration)


def _grow_fold_tree(context: TrainingContext, is_training: BoolArray, max_leaves: int) -> Tree:
    """Return a tree of at most `max_leaves` leaves, which is fitted to the rows in the mask `is_training`."""
    context = replace(context, sample=context.sample.take_instances(is_training[context.sample.row_indices]))
    tree = context.grow_tree(context.sample)
    ccp_alpha = find_ccp_alpha_for_size(context, tree, max_leaves)
    tree = prune_nodes(tree, select_pruned_leaves(tree, context.compute_node_losses(tree), ccp_alpha))
    return context.fit_missing_branches(tree)


def _compute_standardized_residuals(context: TrainingContext, tree: Tree, is_training: BoolArray) -> FloatArray:
    """Return the residual of each row outside `is_training`, as a multiple of the scale of its leaf."""
    targets = context.table.targets
    leaves = find_leaves(tree, context.table.values)
    counts = NodeCounts.from_regression_targets(tree, len(tree.parent), leaves[is_training], targets[is_training])
    means, scales = estimate_means_and_scales(tree, counts)
    # All scales are zero if the training rows have the same target.
    is_scored = ~is_training & (scales[leaves] > 0)
    residuals: FloatArray = (targets - means[leaves])[is_scored] / scales[leaves[is_scored]]
    return residuals
