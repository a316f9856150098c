"""Impurity criteria: entropy, Gini impurity and misclassification error.

The kernels return total impurities, which are multiplied by the weight in rows. `criterion` is `ENTROPY`, `GINI` or
`MISCLASSIFICATION`.
"""

from math import log

from rulewood.core.array_types import IntArray
from rulewood.core.tree import TOLERANCE
from rulewood.grower.jit import jit_inline_kernel
from rulewood.grower.params import ENTROPY, GINI, TreeParams
from rulewood.grower.weights import UNIT_WEIGHT, compute_xlogx

# Gini impurity also serves regression, where real gains can be tiny, so it tolerates only rounding error.
_GINI_TOLERANCE = 1e-14


@jit_inline_kernel
def get_gain_tolerance(params: TreeParams) -> float:
    """Return the difference in gain per row below which two splits are tied."""
    return _GINI_TOLERANCE if params.criterion == GINI else TOLERANCE


@jit_inline_kernel
def compute_penalty_per_bit(impurity_per_row: float, params: TreeParams) -> float:
    """Return the total impurity that one bit of MDL penalty costs at a node with this `impurity_per_row`.

    For Gini impurity, this is 1.5 times the value that the normal approximation gives.
    """
    if params.criterion == ENTROPY:
        return 1.0
    return 3 * log(2.0) * min(impurity_per_row, params.target_variance)


@jit_inline_kernel
def compute_impurity(class_weights: IntArray, criterion: int) -> tuple[float, int]:
    """Return the total impurity and the sum of `class_weights`, which are fixed-point with shape (class_count,)."""
    accumulator = 0.0
    total_weight = 0
    for class_index in range(len(class_weights)):
        accumulator = _accumulate_class_term(accumulator, class_weights[class_index], criterion)
        total_weight += class_weights[class_index]
    return _finalize_impurity(accumulator, total_weight, criterion), total_weight


@jit_inline_kernel
def compute_children_impurity(known_weights: IntArray, left_weights: IntArray, criterion: int) -> tuple[float, int]:
    """Return the summed total impurity of both sides of a binary split, and the weight of the left side.

    `known_weights` covers both sides and `left_weights` the left one. Both are fixed-point with shape (class_count,).
    """
    accumulator = 0.0
    right_weight = 0
    for class_index in range(len(known_weights)):
        right_class_weight = known_weights[class_index] - left_weights[class_index]
        accumulator = _accumulate_class_term(accumulator, right_class_weight, criterion)
        right_weight += right_class_weight
    left_impurity, left_weight = compute_impurity(left_weights, criterion)
    right_impurity = _finalize_impurity(accumulator, right_weight, criterion)
    return left_impurity + right_impurity, left_weight


@jit_inline_kernel
def _accumulate_class_term(accumulator: float, class_weight: int, criterion: int) -> float:
    """Return `accumulator` updated with one class of x rows: the sum of x log2(x), the sum of x^2, or the maximum x."""
    if criterion == ENTROPY:
        return accumulator + compute_xlogx(class_weight)
    weight_in_rows = class_weight / UNIT_WEIGHT
    if criterion == GINI:
        return accumulator + weight_in_rows * weight_in_rows
    return max(accumulator, weight_in_rows)


@jit_inline_kernel
def _finalize_impurity(accumulator: float, total_weight: int, criterion: int) -> float:
    """Return the total impurity from the `accumulator` of all classes and their fixed-point `total_weight`."""
    if criterion == ENTROPY:
        return compute_xlogx(total_weight) - accumulator
    weight_in_rows = total_weight / UNIT_WEIGHT
    purity = accumulator / weight_in_rows if criterion == GINI and total_weight else accumulator
    return weight_in_rows - purity
