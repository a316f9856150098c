"""Find the best partition of a field's categories into two groups.

With two classes, and therefore in regression, the best partition is a split of the categories sorted by their class
proportion (Breiman et al., 1984). With more classes, the search is exhaustive if there are few categories, and
otherwise sorts the categories by several classes in turn.
"""

from math import inf, lgamma, log

from rulewood.core.array_types import IntArray
from rulewood.grower.buffers import SearchBuffers
from rulewood.grower.impurity import (
    compute_children_impurity,
    compute_impurity,
    compute_penalty_per_bit,
    get_gain_tolerance,
)
from rulewood.grower.jit import Record, jit_inline_kernel, jit_kernel
from rulewood.grower.params import HIGH_CARDINALITY_THRESHOLD, TreeParams
from rulewood.grower.presort import INSTANCE_MASK, RANK_SHIFT, accumulate_run_weights, find_lower_bound
from rulewood.grower.weights import UNIT_WEIGHT, WEIGHT_TOLERANCE, clear_weights, compute_weight_and_errors

_MAX_EXHAUSTIVE_CATEGORIES = 8
_MAX_ORDERINGS = 16

# The sort key of a run is `int(class_proportion * _PROPORTION_SCALE) << _RUN_BITS | run`.
_PROPORTION_SCALE = 2.0**44
_RUN_BITS = 16


@jit_kernel
def find_best_category_groups(
    column: IntArray,
    sorted_labels: IntArray,
    known_weights: IntArray,
    info: Record,
    params: TreeParams,
    buffers: SearchBuffers,
) -> tuple[float, float, int]:
    """Find the best grouping, and set `buffers.category_sides` to 1 for each run in its left group and 0 for the rest.

    Args:
        column: A sorted column without missing values, in which each run is one category.
        sorted_labels: The packed label of each entry of `column`.
        known_weights: Shape (class_count,). The fixed-point weight of `column` per class.
        info: The field's record in the catalog.

    Returns:
        The negated total impurity of the two groups, the MDL penalty in the same unit, and the fixed-point weight of
        the left group. That weight is 0 if no grouping gives both groups enough weight.
    """
    class_count = len(known_weights)
    left_weights = buffers.left_weights[:class_count]
    run_count = 0
    position = 0
    while position < len(column):
        run_weights = buffers.category_weights[run_count * class_count : (run_count + 1) * class_count]
        clear_weights(run_weights)
        position = accumulate_run_weights(column, position, sorted_labels, run_weights)
        run_count += 1

    node_impurity, known_weight = compute_impurity(known_weights, params.criterion)
    is_penalized = params.use_mdl_correction or info.distinct_count > HIGH_CARDINALITY_THRESHOLD
    penalty_per_bit = compute_penalty_per_bit(node_impurity * UNIT_WEIGHT / known_weight, params)
    tolerance = get_gain_tolerance(params) * known_weight / UNIT_WEIGHT
    run_order = buffers.category_order[:run_count]
    is_exhaustive = class_count > 2 and run_count <= _MAX_EXHAUSTIVE_CATEGORIES
    pass_count = 1 if is_exhaustive or class_count == 2 else min(class_count, _MAX_ORDERINGS)

    best_score = -inf
    best_penalty = 0.0
    best_left_weight = 0
    for pass_index in range(pass_count):
        if not is_exhaustive:
            sort_class = pass_index * class_count // min(class_count, _MAX_ORDERINGS)
            _sort_runs(buffers.category_weights, class_count, sort_class, run_order)
        clear_weights(left_weights)
        group_size = 0
        best_step = 0
        # Each step moves one run into or out of the left group.
        step_stop = 1 << (run_count - 1) if is_exhaustive else run_count
        for step in range(1, step_stop):
            run, sign = _find_gray_code_change(step) if is_exhaustive else (run_order[step - 1], 1)
            group_size += sign
            for class_index in range(class_count):
                left_weights[class_index] += sign * buffers.category_weights[run * class_count + class_index]
            children_impurity, left_weight = compute_children_impurity(known_weights, left_weights, params.criterion)
            score = -children_impurity
            penalty = penalty_per_bit * _compute_description_length(run_count, group_size) if is_penalized else 0.0
            lighter_weight = min(left_weight, known_weight - left_weight)
            is_large_enough = lighter_weight >= params.min_branch_weight - WEIGHT_TOLERANCE
            if is_large_enough and score - penalty > best_score - best_penalty + tolerance:
                best_score = score
                best_penalty = penalty
                best_left_weight = left_weight
                best_step = step
        if best_step:
            gray_code = best_step ^ best_step >> 1
            for i in range(run_count):
                if is_exhaustive:
                    buffers.category_sides[i] = gray_code >> i & 1
                else:
                    buffers.category_sides[run_order[i]] = i < best_step
    return best_score, best_penalty, best_left_weight


@jit_inline_kernel
def order_by_group(
    column: IntArray,
    known_count: int,
    category_sides: IntArray,
    listed_side: int,
    grouped_column: IntArray,
    listed_ranks: IntArray,
) -> tuple[int, int]:
    """Reorder a sorted column so that its two groups of categories lie on either side of one split position.

    Args:
        column: A sorted column whose first `known_count` entries have a known value.
        category_sides: Shape (run_count,). The side of each run, 0 or 1.
        listed_side: The side that goes second, and whose categories the split lists.
        grouped_column: Output for the reordered entries, with missing values still last.
        listed_ranks: Output for the ascending ranks of the categories on `listed_side`.

    Returns:
        The split position in `grouped_column`, and the number of listed ranks.
    """
    output_position = 0
    split_position = 0
    listed_count = 0
    for slot in range(2):
        split_position = output_position
        run = 0
        start = 0
        while start < known_count:
            next_rank_entry = (column[start] | INSTANCE_MASK) + 1
            stop = find_lower_bound(column[:known_count], next_rank_entry)
            is_listed = category_sides[run] == listed_side
            if is_listed == slot:
                for position in range(start, stop):
                    grouped_column[output_position + position - start] = column[position]
                output_position += stop - start
                if slot == 1:
                    listed_ranks[listed_count] = column[start] >> RANK_SHIFT
                    listed_count += 1
            run += 1
            start = stop
    for position in range(known_count, len(column)):
        grouped_column[position] = column[position]
    return split_position, listed_count


@jit_inline_kernel
def _compute_description_length(run_count: int, group_size: int) -> float:
    """Return the number of bits that encode `group_size` and then which of `run_count` categories are in the group."""
    member_nats = lgamma(run_count + 1.0) - lgamma(group_size + 1.0) - lgamma(run_count - group_size + 1.0)
    size_nats = log((run_count - 1) / 2)
    return (member_nats + size_nats) / log(2.0)


@jit_inline_kernel
def _find_gray_code_change(step: int) -> tuple[int, int]:
    """Return the bit in which the Gray codes of `step - 1` and `step` differ, and 1 if it is set or -1 if cleared."""
    bit = 0
    while not step >> bit & 1:
        bit += 1
    gray_code = step ^ step >> 1
    sign = 1 if gray_code >> bit & 1 else -1
    return bit, sign


@jit_inline_kernel
def _sort_runs(category_weights: IntArray, class_count: int, sort_class: int, run_order: IntArray) -> None:
    """Fill `run_order`, of shape (run_count,), with the runs in ascending order of their proportion of `sort_class`.

    `category_weights` has shape (run_count * class_count,). This is a Shell sort, because the kernel cannot allocate.
    """
    for run in range(len(run_order)):
        run_weight, _ = compute_weight_and_errors(category_weights[run * class_count : (run + 1) * class_count])
        proportion = category_weights[run * class_count + sort_class] / run_weight
        run_order[run] = int(proportion * _PROPORTION_SCALE) << _RUN_BITS | run
    gap = len(run_order)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, len(run_order)):
            while i >= gap and run_order[i - gap] > run_order[i]:
                run_order[i - gap], run_order[i] = run_order[i], run_order[i - gap]
                i -= gap
    for i in range(len(run_order)):
        run_order[i] &= (1 << _RUN_BITS) - 1
