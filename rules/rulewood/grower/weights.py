"""Fixed-point instance weights and packed labels.

Weights are integers, whose sums are exact, so a tree cannot depend on the row order or the thread count. The weight and
the class of an instance are stored in one int64, its packed label: `weight << CLASS_BITS | class_index`.
"""

from math import log2

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.tree import TOLERANCE
from rulewood.grower.jit import jit_inline_kernel, jit_kernel

UNIT_BITS = 32
UNIT_WEIGHT = 1 << UNIT_BITS  # The weight of one row.
WEIGHT_TOLERANCE = int(TOLERANCE * UNIT_WEIGHT)
CLASS_BITS = 16
CLASS_MASK = (1 << CLASS_BITS) - 1
MAX_ROW_WEIGHT = 1 << (62 - UNIT_BITS - CLASS_BITS)  # The largest weight of one packed label, in rows.

# With at most this many classes and more than this many labels, one vectorized pass per class is faster.
_MAX_VECTORIZED_CLASSES = 4
_MAX_SCALAR_LABELS = 24

_XLOGX_TABLE = np.array([row_count * log2(max(row_count, 1)) for row_count in range(4096)])


@jit_inline_kernel
def compute_xlogx(weight: int) -> float:
    """Return x log2(x), where x is the fixed-point `weight` converted to rows."""
    if weight & (UNIT_WEIGHT - 1) == 0 and weight < len(_XLOGX_TABLE) * UNIT_WEIGHT:
        return float(_XLOGX_TABLE[np.uint64(weight >> UNIT_BITS)])
    if weight <= WEIGHT_TOLERANCE:
        return 0.0
    weight_in_rows = weight / UNIT_WEIGHT
    return weight_in_rows * log2(weight_in_rows)


@jit_inline_kernel
def add_label_weight(class_weights: IntArray, packed_label: int) -> None:
    """Add the weight of `packed_label` to its class in `class_weights`, of shape (class_count,)."""
    class_weights[packed_label & CLASS_MASK] += packed_label >> CLASS_BITS


@jit_inline_kernel
def scale_label_weight(packed_label: int, fraction: float) -> int:
    """Return `packed_label` with its weight multiplied by `fraction`, the share of one branch.

    The weight never rounds to 0, because the instance's values still count as split positions.
    """
    scaled_weight = int((packed_label >> CLASS_BITS) * fraction + 0.5)
    return max(scaled_weight, 1) << CLASS_BITS | packed_label & CLASS_MASK


@jit_inline_kernel
def clear_weights(class_weights: IntArray) -> None:
    """Set `class_weights`, of shape (class_count,), to zero."""
    for class_index in range(len(class_weights)):
        class_weights[class_index] = 0


@jit_inline_kernel
def add_label_weights(class_weights: IntArray, packed_labels: IntArray) -> None:
    """Add the weight of every packed label to its class in `class_weights`, of shape (class_count,)."""
    if len(class_weights) <= _MAX_VECTORIZED_CLASSES and len(packed_labels) > _MAX_SCALAR_LABELS:
        # The inner loop has no branches or scattered writes, so the compiler vectorizes it.
        for class_index in range(len(class_weights)):
            total_weight = 0
            for i in range(len(packed_labels)):
                is_in_class = packed_labels[i] & CLASS_MASK == class_index
                total_weight += (packed_labels[i] >> CLASS_BITS) * is_in_class
            class_weights[class_index] += total_weight
    else:
        for i in range(len(packed_labels)):
            add_label_weight(class_weights, packed_labels[i])


@jit_kernel
def sum_label_weights(packed_labels: IntArray, class_weights: IntArray) -> None:
    """Overwrite `class_weights`, of shape (class_count,), with the weight per class of `packed_labels`."""
    clear_weights(class_weights)
    add_label_weights(class_weights, packed_labels)


@jit_inline_kernel
def compute_weight_and_errors(class_weights: IntArray) -> tuple[int, int]:
    """Return the sum of `class_weights`, of shape (class_count,), and the weight outside the majority class."""
    total_weight = 0
    majority_weight = 0
    for class_index in range(len(class_weights)):
        total_weight += class_weights[class_index]
        majority_weight = max(majority_weight, class_weights[class_index])
    return total_weight, total_weight - majority_weight
