"""Find the best split of each field at a node, and select the best field."""

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, TOLERANCE
from rulewood.grower.buffers import SearchBuffers
from rulewood.grower.categorical_splits import find_best_category_groups
from rulewood.grower.impurity import compute_impurity, get_gain_tolerance
from rulewood.grower.jit import Record, RecordArray, jit_inline_kernel, jit_kernel
from rulewood.grower.numeric_splits import find_best_numeric_split
from rulewood.grower.params import TreeParams
from rulewood.grower.presort import (
    INSTANCE_MASK,
    MIN_MISSING_ENTRY,
    RANK_SHIFT,
    accumulate_run_weights,
    find_lower_bound,
)
from rulewood.grower.weights import UNIT_WEIGHT, WEIGHT_TOLERANCE, clear_weights, compute_xlogx, sum_label_weights

# These sentinels overwrite the first entry or rank of a column that cannot split its node or any descendant.
EXHAUSTED_ENTRY = -1
EXHAUSTED_RANK = (1 << 16) - 1

# The gain of the selected split may fall this far below the average gain.
_AVERAGE_GAIN_TOLERANCE = 1e-3

# The best split of one field. The gain, penalty and split information are per row of the node.
CANDIDATE_DTYPE = np.dtype(
    [
        ("gain", "f8"),  # Net of the penalty.
        ("penalty", "f8"),
        ("split_information", "f8"),
        ("gain_ratio", "f8"),
        # The search stores the smallest entry on the right of a numeric split, or the left weight of a grouping, or 0
        # if it finds neither. `finalize_split` replaces that with the split position.
        ("split_point", "i8"),
        ("is_valid", "?"),
    ],
    align=True,
)


@jit_inline_kernel
def find_field_split(
    column: IntArray,
    sorted_labels: IntArray,
    class_weights: IntArray,
    info: Record,
    distinct_values: FloatArray,
    params: TreeParams,
    buffers: SearchBuffers,
    candidate: Record,
) -> None:
    """Write the best split of one field to `candidate`, a record of `CANDIDATE_DTYPE`.

    Args:
        column: The node's sorted column. Its first entry becomes `EXHAUSTED_ENTRY` if no descendant can split on it.
        sorted_labels: The packed label of each entry of `column`.
        class_weights: Shape (class_count,). The fixed-point weight of the node per class.
        info: The field's record in the catalog.
        distinct_values: The field's values by rank.
    """
    candidate.is_valid = False
    known_count = len(column) if column[-1] < MIN_MISSING_ENTRY else find_lower_bound(column, MIN_MISSING_ENTRY)
    if known_count == 0 or column[0] >> RANK_SHIFT == column[known_count - 1] >> RANK_SHIFT:
        column[0] = EXHAUSTED_ENTRY
        return

    # Only the instances with a missing value are summed here, and then subtracted from the node's weights.
    known_weights = buffers.known_weights[: len(class_weights)]
    sum_label_weights(sorted_labels[known_count : len(column)], known_weights)
    node_weight = 0
    for class_index in range(len(class_weights)):
        known_weights[class_index] = class_weights[class_index] - known_weights[class_index]
        node_weight += class_weights[class_index]
    node_impurity, known_weight = compute_impurity(known_weights, params.criterion)
    node_rows = node_weight / UNIT_WEIGHT
    known_column = column[:known_count]
    penalty = 0.0

    if info.is_categorical and not params.group_categories:
        children_impurity, branch_xlogx_sum, large_branch_count = _score_multiway_split(
            known_column, sorted_labels, params, buffers.left_weights[: len(class_weights)]
        )
        if large_branch_count < 2:
            column[0] = EXHAUSTED_ENTRY
            return
        gain = (node_impurity - children_impurity) / node_rows
        if abs(gain * known_weight / UNIT_WEIGHT) < get_gain_tolerance(params):
            gain = 0.0
    else:
        if info.is_categorical:
            score, penalty, left_weight = find_best_category_groups(
                known_column, sorted_labels, known_weights, info, params, buffers
            )
            candidate.split_point = left_weight
        else:
            score, penalty, position, left_weight = find_best_numeric_split(
                known_column,
                sorted_labels,
                known_weights,
                node_impurity,
                node_rows,
                info,
                distinct_values,
                params,
                buffers,
            )
            candidate.split_point = column[position] & ~INSTANCE_MASK if position else 0
        gain = (node_impurity + score - penalty) / node_rows
        if candidate.split_point == 0 or gain < get_gain_tolerance(params):
            return
        branch_xlogx_sum = compute_xlogx(left_weight) + compute_xlogx(known_weight - left_weight)

    # As in C4.5, the split information counts the missing values as one more branch.
    split_information = compute_xlogx(node_weight) - branch_xlogx_sum - compute_xlogx(node_weight - known_weight)
    candidate.is_valid = params.min_gain == 0 or gain >= params.min_gain
    candidate.gain = gain
    candidate.penalty = penalty / node_rows
    candidate.split_information = split_information / node_rows
    candidate.gain_ratio = gain * node_rows / split_information if split_information >= TOLERANCE else 0.0


@jit_kernel
def select_best_field(candidates: RecordArray, field_info: RecordArray, params: TreeParams) -> int:
    """Return the field with the highest gain or gain ratio, or `NO_INDEX`. The first field wins a tie.

    `candidates` and `field_info` have shape (field_count,). With `params.use_gain_ratio`, candidates whose gain is
    below the average are marked invalid.
    """
    gain_sum = 0.0
    averaged_count = 0
    for field in range(len(candidates)):
        if candidates[field].is_valid and (field_info[field].is_in_average_gain or not params.use_gain_ratio):
            gain_sum += candidates[field].gain
            averaged_count += 1
    if averaged_count == 0:
        return NO_INDEX

    min_gain = gain_sum / averaged_count - _AVERAGE_GAIN_TOLERANCE
    best_field = NO_INDEX
    best_score = 0.0
    for field in range(len(candidates)):
        candidate = candidates[field]
        score = candidate.gain_ratio if params.use_gain_ratio else candidate.gain
        candidate.is_valid = candidate.is_valid and (candidate.gain >= min_gain or not params.use_gain_ratio)
        if candidate.is_valid and score - best_score > get_gain_tolerance(params):
            best_field = field
            best_score = score
    return best_field


@jit_inline_kernel
def _score_multiway_split(
    column: IntArray, sorted_labels: IntArray, params: TreeParams, branch_weights: IntArray
) -> tuple[float, float, int]:
    """Evaluate the split that has one branch per run of `column`, a sorted column without missing values.

    `sorted_labels` holds the packed label of each entry. `branch_weights` is scratch space of shape (class_count,).

    Returns:
        The summed total impurity of the branches, the sum of x log2(x) over their weights in rows, and the number of
        branches that reach `params.min_branch_weight`.
    """
    children_impurity = 0.0
    branch_xlogx_sum = 0.0
    large_branch_count = 0
    position = 0
    while position < len(column):
        clear_weights(branch_weights)
        position = accumulate_run_weights(column, position, sorted_labels, branch_weights)
        branch_impurity, branch_weight = compute_impurity(branch_weights, params.criterion)
        children_impurity += branch_impurity
        branch_xlogx_sum += compute_xlogx(branch_weight)
        large_branch_count += branch_weight >= params.min_branch_weight - WEIGHT_TOLERANCE
    return children_impurity, branch_xlogx_sum, large_branch_count
