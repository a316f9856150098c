"""Score every pruning and shrinkage of a tree on validation rows.

Classification is scored by log loss. For two classes it is computed as if both were equally common, which is still a
proper scoring rule, and is as sensitive to differences among low rates as among high ones. Regression is scored by
squared error.
"""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.lazy_matrix import is_large_shape, reduce_rows
from rulewood.core.sparse_matrix import find_entries
from rulewood.core.tree import TOLERANCE, Tree
from rulewood.fitting.context import MIN_PROBABILITY, TrainingContext
from rulewood.grower.cost_complexity import compute_pruning_path
from rulewood.model.calibration import compute_shrunk_probabilities, create_shrunk_matrix

# In rows.
SHRINKAGE_GRID = np.array([0.25, 1, 2.5, 6, 16, 40, 100, 250])
# The penalties per rule, in ascending order. The unit is that of the loss: nats, or the target's variance.
PENALTY_GRID = np.append(0, 2 ** np.arange(-2, 10.1, 1 / 3))
# This penalty prunes any tree to its root, whose loss is the baseline.
ROOT_PENALTY = 1e30
# Shrinkages are scored together while their probabilities have at most this many entries.
_MAX_BATCH_SIZE = 2_000_000


class PruningCurves(NamedTuple):
    """The results of the prunings of a tree. Both arrays have shape (shrinkage_count, penalty_count)."""

    losses: FloatArray
    rule_counts: FloatArray


def get_metric_name(context: TrainingContext) -> str:
    """Return the name under which the report shows the validation loss."""
    if context.policy.is_regression:
        return "RMSE"
    return "balanced log loss" if context.sample.class_count == 2 else "log loss"


def compute_loss_unit(context: TrainingContext) -> float:
    """Return the loss that one unit of `PENALTY_GRID` stands for."""
    return context.tree_params.target_variance if context.policy.is_regression else 1


def score_prunings(
    context: TrainingContext, tree: Tree, validation_weights: FloatArray, shrinkages: FloatArray, penalties: FloatArray
) -> PruningCurves:
    """Prune `tree` by its training loss with each shrinkage and penalty, and return the losses on other rows.

    Args:
        validation_weights: Shape (node_count, class_count). The weight of the validation rows at each node.
        shrinkages: Shape (shrinkage_count,). Regression ignores the values.
        penalties: Shape (penalty_count,). The penalties per rule.
    """
    batch_count = min(len(shrinkages), 1 + len(shrinkages) * tree.weights.size // _MAX_BATCH_SIZE)
    is_nonempty = tree.weights.sum(axis=1) > TOLERANCE
    ccp_alphas = penalties * compute_loss_unit(context)
    batches = []
    for batch in np.array_split(shrinkages, batch_count):
        training_losses, validation_losses = compute_node_losses(context, tree, validation_weights, batch)
        batches.append(compute_pruning_path(tree, is_nonempty, training_losses, validation_losses, ccp_alphas))
    return PruningCurves(*np.concatenate(batches, axis=1))


def compute_node_losses(
    context: TrainingContext, tree: Tree, validation_weights: FloatArray, shrinkages: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each node's training and validation loss as a leaf, with shape (shrinkage_count, node_count)."""
    if context.policy.is_regression:
        class_losses = context.compute_node_class_losses(tree)[None]
        return _sum_class_losses(class_losses, tree.weights), _sum_class_losses(class_losses, validation_weights)
    if is_large_shape(*tree.weights.shape):
        losses = [
            reduce_rows(_sum_log_losses, create_shrunk_matrix(tree, shrinkage), tree.weights, validation_weights)
            for shrinkage in shrinkages.tolist()
        ]
        training_losses, validation_losses = np.array(losses).transpose(2, 0, 1).copy()
        return training_losses, validation_losses
    probabilities = compute_shrunk_probabilities(tree.parent, tree.weights, shrinkages).clip(MIN_PROBABILITY)
    class_losses = -np.log(probabilities)
    training_losses = _sum_class_losses(class_losses, tree.weights)
    if context.sample.class_count == 2:
        class_losses = compute_balanced_losses(context, probabilities)
    return training_losses, _sum_class_losses(class_losses, validation_weights)


def _compute_class_weights(context: TrainingContext) -> FloatArray:
    """Return each class's weight in the validation loss. Two classes are made equally common."""
    priors = context.policy.class_priors
    return 1 / (2 * priors) if len(priors) == 2 and priors.all() else np.ones(len(priors))


def compute_balanced_losses(context: TrainingContext, probabilities: FloatArray) -> FloatArray:
    """Return the validation loss on one row of each class, for `probabilities` of shape (..., class_count)."""
    class_weights = _compute_class_weights(context)
    # Bayes' rule converts the probabilities to those under the weighted priors.
    weighted_probabilities = probabilities * class_weights / (probabilities @ class_weights)[..., None]
    class_losses: FloatArray = -class_weights * np.log(weighted_probabilities.clip(MIN_PROBABILITY))
    return class_losses


def _sum_log_losses(probabilities: FloatArray, *weight_arrays: FloatArray) -> FloatArray:
    """Return the log loss on each of `weight_arrays`, with shape (node_count, array_count)."""
    losses = []
    for weights in weight_arrays:
        nodes, class_indices, values = find_entries(weights)
        log_probabilities = np.log(probabilities[nodes, class_indices].clip(MIN_PROBABILITY))
        losses.append(np.bincount(nodes, -values * log_probabilities, len(weights)))
    return np.column_stack(losses)


def _sum_class_losses(class_losses: FloatArray, weights: FloatArray) -> FloatArray:
    node_losses: FloatArray = np.einsum("snc,nc->sn", class_losses, weights)
    return node_losses
