"""Find the best threshold on a numeric field.

Split position p lies between entries p - 1 and p of a sorted column. Its score is the negated total impurity of its two
sides, so higher is better.
"""

from math import floor, log2, log10

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.grower.buffers import SearchBuffers
from rulewood.grower.entropy_scan import is_short_column, scan_blocks, scan_short_column, score_block_boundaries
from rulewood.grower.impurity import compute_children_impurity, compute_penalty_per_bit, get_gain_tolerance
from rulewood.grower.jit import Record, jit_inline_kernel
from rulewood.grower.params import ENTROPY, MAX_FINITE_THRESHOLD, TreeParams
from rulewood.grower.presort import RANK_SHIFT, is_split_position
from rulewood.grower.weights import (
    CLASS_BITS,
    UNIT_WEIGHT,
    WEIGHT_TOLERANCE,
    add_label_weight,
    clear_weights,
    compute_weight_and_errors,
)

# C4.5 requires each side of a split to have this fraction of the known weight per class, up to the cap.
_MIN_SIDE_FRACTION = 0.1
_MIN_SIDE_WEIGHT_CAP = 25 * UNIT_WEIGHT

# Midpoints are rounded to this many significant digits, so that the one between 0.36 and 0.403 prints as 0.3815.
_MIDPOINT_DIGITS = 14
_MAX_EXACT_POWER_OF_TEN = 22  # In float64.


@jit_inline_kernel
def find_best_numeric_split(
    column: IntArray,
    sorted_labels: IntArray,
    known_weights: IntArray,
    node_impurity: float,
    node_rows: float,
    info: Record,
    distinct_values: FloatArray,
    params: TreeParams,
    buffers: SearchBuffers,
) -> tuple[float, float, int, int]:
    """Find the split position with the highest score.

    Args:
        column: A sorted column without missing values.
        sorted_labels: The packed label of each entry of `column`.
        known_weights: Shape (class_count,). The fixed-point weight of `column` per class.
        node_impurity: The total impurity of `known_weights`.
        node_rows: The weight of the node in rows, including instances with a missing value.
        info: The field's record in the catalog.
        distinct_values: The field's values by rank.

    Returns:
        The score, the MDL penalty in the same unit, the position, and the fixed-point weight on its left. The position
        is 0 if no split improves on `node_impurity`.
    """
    known_weight, _ = compute_weight_and_errors(known_weights)
    first_position, last_position = _find_position_range(column, sorted_labels, known_weight, params)
    position_count = 0
    if first_position <= last_position:
        position_count = _count_split_positions(column[first_position - 1 : last_position + 1], info, distinct_values)
    if position_count == 0:
        return 0.0, 0.0, 0, 0

    penalty = 0.0
    if params.use_mdl_correction:
        # The penalty is the description length of the threshold.
        penalty = log2(position_count) * compute_penalty_per_bit(node_impurity / node_rows, params)
    if penalty >= node_impurity:
        return 0.0, 0.0, 0, 0

    left_weights = buffers.left_weights[: len(known_weights)]
    scanned_column = column[: last_position + 1]
    if params.criterion != ENTROPY or info.monotonic_constraint:
        score, position, left_weight = _scan_all_positions(
            scanned_column,
            first_position,
            sorted_labels,
            known_weights,
            left_weights,
            node_impurity,
            node_rows,
            info.monotonic_constraint,
            params,
        )
    elif is_short_column(column, len(known_weights), known_weight):
        score, position, left_weight = scan_short_column(
            scanned_column,
            first_position,
            sorted_labels,
            known_weights,
            known_weight,
            info,
            distinct_values,
            buffers,
            node_impurity,
            node_rows,
        )
    else:
        boundary_count = score_block_boundaries(
            scanned_column, first_position, sorted_labels, known_weights, known_weight, info, distinct_values, buffers
        )
        score, position, left_weight = scan_blocks(
            column,
            boundary_count,
            sorted_labels,
            known_weights,
            known_weight,
            info,
            distinct_values,
            buffers,
            node_impurity,
            penalty,
            node_rows,
        )
    return score, penalty, position, left_weight


@jit_inline_kernel
def compute_threshold(column: IntArray, position: int, distinct_values: FloatArray, use_midpoint: bool) -> float:
    """Return the threshold for a split `position` of a sorted column. `distinct_values` has the values by rank.

    With `use_midpoint`, this is the rounded midpoint of the two adjacent values. Otherwise it is the largest value in
    the whole training set that does not exceed that midpoint, as in C4.5.
    """
    low_rank = column[position - 1] >> RANK_SHIFT
    high_rank = column[position] >> RANK_SHIFT
    low_value = distinct_values[low_rank]
    high_value = distinct_values[high_rank]
    midpoint = (low_value + high_value) / 2
    if high_value == np.inf:
        # Infinity encodes a missing value here, so the split must separate it from every finite number.
        return MAX_FINITE_THRESHOLD
    if not low_value < midpoint < high_value:
        return float(low_value)
    if use_midpoint:
        exponent = floor(log10(max(abs(low_value), abs(high_value))))
        decimal_count = max(0, min(_MAX_EXACT_POWER_OF_TEN, _MIDPOINT_DIGITS - 1 - exponent))
        scale = 10.0**decimal_count
        rounded = np.rint(midpoint * scale) / scale + 0.0  # The addition turns -0.0 into 0.0.
        return float(rounded if low_value < rounded < high_value else midpoint)
    while high_rank - low_rank > 1:
        middle_rank = (low_rank + high_rank) >> 1
        if distinct_values[middle_rank] <= midpoint:
            low_rank = middle_rank
        else:
            high_rank = middle_rank
    return float(distinct_values[low_rank])


@jit_inline_kernel
def _find_position_range(
    column: IntArray, sorted_labels: IntArray, known_weight: int, params: TreeParams
) -> tuple[int, int]:
    """Return the first and the last split position of `column` that leave enough weight on both sides.

    `sorted_labels` holds the packed label of each entry, and `known_weight` is the sum of their weights.
    """
    min_side_weight = int(_MIN_SIDE_FRACTION * known_weight / params.class_count) if params.use_mdl_correction else 0
    if min_side_weight <= params.min_branch_weight + WEIGHT_TOLERANCE:
        min_side_weight = params.min_branch_weight
    else:
        min_side_weight = min(min_side_weight, _MIN_SIDE_WEIGHT_CAP)
    required_weight = max(min_side_weight - WEIGHT_TOLERANCE, 1)

    first_position = 0
    left_weight = 0
    while first_position < len(column) and left_weight < required_weight:
        left_weight += sorted_labels[first_position] >> CLASS_BITS
        first_position += 1
    last_position = len(column)
    right_weight = 0
    while last_position > 0 and right_weight < required_weight:
        last_position -= 1
        right_weight += sorted_labels[last_position] >> CLASS_BITS
    return first_position, last_position


@jit_inline_kernel
def _count_split_positions(column: IntArray, info: Record, distinct_values: FloatArray) -> int:
    """Return the number of positions in a sorted column for which `is_split_position` is true."""
    close_rank_span = info.close_rank_span
    rank_change_count = 0
    large_change_count = 0
    # This loop has no branches, so the compiler vectorizes it. The values are needed only if some ranks are close.
    for i in range(len(column) - 1):
        rank_difference = (column[i + 1] >> RANK_SHIFT) - (column[i] >> RANK_SHIFT)
        rank_change_count += rank_difference > 0
        large_change_count += rank_difference > close_rank_span
    if rank_change_count == large_change_count:
        return large_change_count
    position_count = 0
    for position in range(1, len(column)):
        position_count += is_split_position(column, position, info, distinct_values)
    return position_count


@jit_inline_kernel
def _scan_all_positions(
    column: IntArray,
    first_position: int,
    sorted_labels: IntArray,
    known_weights: IntArray,
    left_weights: IntArray,
    node_impurity: float,
    node_rows: float,
    monotonic_constraint: int,
    params: TreeParams,
) -> tuple[float, int, int]:
    """Score every split position from `first_position` that satisfies `monotonic_constraint` (1, -1, or 0 for none).

    `left_weights` is scratch space of shape (class_count,). See `find_best_numeric_split` for the other parameters.

    Returns:
        The best score, its position and its left weight. The position is 0 if no split improves on `node_impurity`.
    """
    clear_weights(left_weights)
    best_score = -node_impurity
    best_position = 0
    best_left_weight = 0
    tolerance = get_gain_tolerance(params) * node_rows
    for position in range(1, len(column)):
        add_label_weight(left_weights, sorted_labels[position - 1])
        if position >= first_position and column[position] >> RANK_SHIFT != column[position - 1] >> RANK_SHIFT:
            children_impurity, left_weight = compute_children_impurity(known_weights, left_weights, params.criterion)
            score = -children_impurity
            if score > best_score + tolerance and (
                not monotonic_constraint or _compute_risk_trend(known_weights, left_weights) * monotonic_constraint >= 0
            ):
                best_score = score
                best_position = position
                best_left_weight = left_weight
    return best_score, best_position, best_left_weight


@jit_inline_kernel
def _compute_risk_trend(known_weights: IntArray, left_weights: IntArray) -> float:
    """Return a number that is positive if class 1 is more probable on the right of a split than on its left.

    `known_weights` covers both sides and `left_weights` the left one. Each has one element per class, two at most.
    """
    return float(left_weights[0]) * float(known_weights[-1]) - float(left_weights[-1]) * float(known_weights[0])
