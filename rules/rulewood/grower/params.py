"""The grower's input: weighted instances, and the hyperparameters that make it C4.5, ID3 or CART."""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.grower.weights import CLASS_BITS, MAX_ROW_WEIGHT, UNIT_WEIGHT

ENTROPY, GINI, MISCLASSIFICATION = range(3)
UNLIMITED = 1 << 40
MAX_FINITE_THRESHOLD = float(np.finfo(float).max)  # Only infinity is above this threshold.
# With more categories than this, some grouping always scores well by chance, so every criterion applies the penalty.
HIGH_CARDINALITY_THRESHOLD = 32


class TreeParams(NamedTuple):
    """The hyperparameters of tree growth. The defaults are those of C4.5.

    Attributes:
        criterion: `ENTROPY`, `GINI` or `MISCLASSIFICATION`.
        use_gain_ratio: Compare fields by gain ratio instead of gain.
        use_mdl_correction: Apply C4.5's guards against chance: the MDL penalty, and a minimum size for each side.
        group_categories: Divide categories between two branches, instead of giving each its own.
        use_midpoint: Put thresholds midway between two values, instead of at a training value.
        min_branch_weight: The fixed-point weight that two branches of a split must reach (C4.5's m).
        min_gain: The minimum gain of a split, per row.
        target_variance: In regression, the variance of the target expressed as a Gini impurity.
        max_depth: The maximum number of splits on one path.
        max_path_fields: The maximum number of distinct fields on one path.
        sampled_field_count: For a random forest, the number of fields that each node considers; 0 means all.
        seed: The seed for sampling fields.
        class_count: Set by the grower, from the sample.
    """

    criterion: int = ENTROPY
    use_gain_ratio: bool = True
    use_mdl_correction: bool = True
    group_categories: bool = False
    use_midpoint: bool = False
    min_branch_weight: int = 2 * UNIT_WEIGHT
    min_gain: float = 0.0
    target_variance: float = 1.0
    max_depth: int = UNLIMITED
    max_path_fields: int = UNLIMITED
    sampled_field_count: int = 0
    seed: int = 0
    class_count: int = 0


class WeightedSample(NamedTuple):
    """Training instances. A row with a soft label has one instance for each of its classes.

    Attributes:
        values: Shape (field_count, instance_count). A category is its code, and a missing value is NaN.
        category_counts: Shape (field_count,). It is 0 for a numeric field.
        monotonic_constraints: Shape (field_count,). It is 1 where the probability of class 1 may only rise with the
            field, -1 where it may only fall, and 0 elsewhere.
        class_count: The number of classes, including any that have no instance.
        classes: Shape (instance_count,). The class index of each instance.
        weights: Shape (instance_count,), in fixed point.
        row_indices: Shape (instance_count,). The row that each instance came from.
    """

    values: FloatArray
    category_counts: IntArray
    monotonic_constraints: IntArray
    class_count: int
    classes: IntArray
    weights: IntArray
    row_indices: IntArray

    @classmethod
    def from_arrays(
        cls, values: FloatArray, category_counts: IntArray, classes: IntArray, class_count: int
    ) -> WeightedSample:
        """Return a sample with one instance of unit weight per row, and no monotonic constraints."""
        row_count = len(classes)
        return cls(
            values=values,
            category_counts=category_counts,
            monotonic_constraints=np.zeros_like(category_counts),
            class_count=class_count,
            classes=classes,
            weights=np.full(row_count, UNIT_WEIGHT),
            row_indices=np.arange(row_count),
        )

    @property
    def packed_labels(self) -> IntArray:
        """A new array of shape (instance_count,) that holds `weight << CLASS_BITS | class_index`."""
        return self.weights << CLASS_BITS | self.classes

    def take_instances(self, selection: IntArray | BoolArray) -> WeightedSample:
        """Return a copy with the instances in `selection`, which is an array of indices or a mask."""
        indices = np.flatnonzero(selection) if selection.dtype == bool else selection
        return self._replace(
            values=self.values.take(indices, axis=1),
            classes=self.classes[indices],
            weights=self.weights[indices],
            row_indices=self.row_indices[indices],
        )

    def replace_weights(self, weights: FloatArray) -> WeightedSample:
        """Return the sample with new `weights`, given in rows, and without the instances whose weight rounds to 0.

        If the largest weight exceeds `MAX_ROW_WEIGHT`, all weights are scaled down in proportion.
        """
        max_weight = weights.max() or 1
        scale = UNIT_WEIGHT * min(1, MAX_ROW_WEIGHT / max_weight)
        fixed_point_weights = np.rint(weights * scale).astype(np.int64)
        sample = self._replace(weights=fixed_point_weights)
        return sample if fixed_point_weights.all() else sample.take_instances(fixed_point_weights > 0)

    def expand_soft_labels(self, soft_labels: FloatArray) -> WeightedSample:
        """Return a sample with one instance per nonzero element of `soft_labels`.

        Args:
            soft_labels: Shape (instance_count, class_count). The new weight, in rows, of each instance in each class.
        """
        instances, classes = map(np.ascontiguousarray, soft_labels.nonzero())
        expanded = self.take_instances(instances)._replace(classes=classes, class_count=soft_labels.shape[1])
        return expanded.replace_weights(soft_labels[instances, classes])
