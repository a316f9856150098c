"""Fit a decision stump: the one binary split that best separates labelled instances."""

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import Tree
from rulewood.grower.builder import build_tree
from rulewood.grower.params import HIGH_CARDINALITY_THRESHOLD, MISCLASSIFICATION, TreeParams, WeightedSample

_STUMP_PARAMS = TreeParams(
    MISCLASSIFICATION,
    use_gain_ratio=False,
    use_mdl_correction=False,
    group_categories=True,
    min_branch_weight=1,
    max_depth=1,
)


def fit_stump(sample: WeightedSample, labels: IntArray, weights: FloatArray, use_midpoint: bool) -> Tree | None:
    """Return the stump with the lowest weighted error, or None if none improves on predicting the majority label.

    Args:
        sample: The field values. Its classes, weights and monotonic constraints are ignored.
        labels: The label of each instance, from 0.
        weights: The relative weight of each instance.
        use_midpoint: Whether a threshold lies midway between two values, instead of at the lower one.

    Returns:
        A tree whose root is node 0 and whose leaves are nodes 1 and 2.
    """
    if len(labels) == 0:
        return None
    sample = sample._replace(
        classes=labels,
        class_count=int(labels.max()) + 1,
        monotonic_constraints=np.zeros_like(sample.monotonic_constraints),
    )
    # A field with many categories could fit any labels, so it is hidden from the grower.
    is_high_cardinality = sample.category_counts > HIGH_CARDINALITY_THRESHOLD
    if is_high_cardinality.any():
        sample = sample._replace(values=np.where(is_high_cardinality[:, None], np.nan, sample.values))
    sample = sample.replace_weights(weights / weights.mean())
    stump = build_tree(sample, _STUMP_PARAMS._replace(use_midpoint=use_midpoint), thread_count=1)
    return stump if len(stump.parent) > 1 else None
