"""Carry a model's probabilities through an edit.

An edit recounts every rule on the source's current rows. Probabilities that came from those counts would change the
risk and the action of rules that the edit does not name. An edited model therefore estimates them from the weights of
its tree and from its calibration, which an edit changes only below a moved threshold.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.tree import NO_INDEX, TOLERANCE, Tree
from rulewood.data.table import Table
from rulewood.grower.routing import find_leaves
from rulewood.model.tree_model import TreeModel, compute_node_counts

# In rows. A leaf of algorithm auto retains this much of its weights when rows leave it. Subtracting real labels from
# soft ones could otherwise leave a class with no weight, which the small shrinkage of a distilled tree does not smooth.
_MIN_RETAINED_SOFT_WEIGHT = 5


def freeze_estimates(model: TreeModel) -> TreeModel:
    """Return a model with the same probabilities and policy, which do not depend on its `training_counts`."""
    if model.schema.is_regression:
        return model
    tree = model.tree
    if not (model.calibration.shrinkage or model.options.uses_blending):
        tree = replace(tree, weights=model.estimation_counts[: len(tree.parent)])
    calibration = model.calibration.model_copy(update={"class_totals": tuple(model.class_totals.tolist())})
    return replace(model, tree=tree, calibration=calibration)


def transfer_moved_rows(model: TreeModel, tree: Tree, split_nodes: Iterable[int], training: Table) -> Tree:
    """Return `tree`, which has new thresholds at `split_nodes`, with the change in counts added to its weights.

    The weights are not recounted, because those of a distilled tree include the teachers' soft labels.
    """
    count_changes = _count_training_rows(tree, training) - _count_training_rows(model.tree, training)
    weights = np.array(tree.weights)
    min_weight = _MIN_RETAINED_SOFT_WEIGHT if model.options.algorithm == "auto" else 0
    retained_fractions = np.minimum(1, min_weight / weights.sum(axis=1, keepdims=True).clip(TOLERANCE))
    leaf_changes = np.maximum(count_changes, (retained_fractions - 1) * weights) * (tree.field == NO_INDEX)[:, None]
    new_weights = (weights + tree.sum_subtrees(leaf_changes)).clip(0)
    # Only descendants change, so that the rules outside the edited subtrees keep their probabilities.
    for node in split_nodes:
        descendants = slice(node + 1, tree.subtree_ends[node])
        weights[descendants] = new_weights[descendants]
    return replace(tree, weights=weights)


def _count_training_rows(tree: Tree, training: Table) -> FloatArray:
    """Return the weighted counts of `training`, ignoring overrides, with shape (node_count, class_count)."""
    leaves = find_leaves(tree, training.schema.mask_override_categories(training.values))
    return np.asarray(compute_node_counts(training, tree, len(tree.parent), leaves).weighted_counts, np.float64)
