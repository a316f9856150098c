"""Find the split position with the lowest entropy, evaluating as few logarithms as possible.

The score of a split position is the negated total entropy of its two sides, in bits, so higher is better. A short
column is scanned in full. A long column is divided into blocks, and a block is skipped if an upper bound on its scores
shows that it cannot contain the best position.

The kernels share these parameters:

- `column`: a sorted column without missing values.
- `sorted_labels`: the packed label of each entry of `column`.
- `first_position`: the lowest split position that leaves enough weight on the left.
- `known_weights`, `known_weight`: the fixed-point weight with a known value, with shape (class_count,) and in total.
- `info`, `distinct_values`: the field's record in the catalog, and its values by rank.
- `node_impurity`: the total entropy of `known_weights`.
- `node_rows`: the weight of the node in rows, including instances with a missing value.
"""

from math import log2, sqrt

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, TOLERANCE
from rulewood.grower.buffers import SearchBuffers
from rulewood.grower.jit import Record, jit_inline_kernel
from rulewood.grower.presort import RANK_SHIFT, accumulate_run_weights, is_split_position
from rulewood.grower.weights import (
    CLASS_BITS,
    CLASS_MASK,
    UNIT_WEIGHT,
    add_label_weight,
    add_label_weights,
    compute_weight_and_errors,
    compute_xlogx,
)

# Every position this close to the best gain is visited, so that near-ties resolve as in J48's exhaustive scan.
_NEAR_TIE_TOLERANCE = 32 * TOLERANCE
# Up to these lengths, scoring every position is faster than finding blocks to skip. The second applies to integer
# weights, for which `compute_xlogx` uses a lookup table.
_MAX_SHORT_LENGTH_PER_CLASS = 16
_MAX_SHORT_LENGTH_INTEGER_WEIGHTS = 256


@jit_inline_kernel
def is_short_column(column: IntArray, class_count: int, known_weight: int) -> bool:
    """Return whether `scan_short_column` is expected to be faster on `column` than a block scan."""
    integer_weight_limit = _MAX_SHORT_LENGTH_INTEGER_WEIGHTS if known_weight % UNIT_WEIGHT == 0 else 0
    return len(column) <= max(_MAX_SHORT_LENGTH_PER_CLASS * class_count, integer_weight_limit)


@jit_inline_kernel
def scan_short_column(
    column: IntArray,
    first_position: int,
    sorted_labels: IntArray,
    known_weights: IntArray,
    known_weight: int,
    info: Record,
    distinct_values: FloatArray,
    buffers: SearchBuffers,
    node_impurity: float,
    node_rows: float,
) -> tuple[float, int, int]:
    """Score every split position from `first_position`, updating only the entropy term of each entry's class.

    Returns:
        The best score, its position and its left weight. The position is 0 if no split improves on `node_impurity`.
    """
    # Adding and subtracting this offset rounds the terms so that their sums are exact, which makes the scores
    # independent of the order of equal values.
    rounding_offset = 128 * (node_rows + len(known_weights))
    left_weights = buffers.left_weights
    terms = buffers.entropy_terms
    term_sum = 0.0
    for class_index in range(len(known_weights)):
        left_weights[class_index] = 0
        terms[class_index] = compute_xlogx(known_weights[class_index]) + rounding_offset - rounding_offset
        term_sum += terms[class_index]

    best_score = -node_impurity
    best_position = 0
    best_left_weight = 0
    left_weight = 0
    tolerance = TOLERANCE * node_rows
    for i in range(len(column) - 1):
        packed_label = sorted_labels[i]
        class_index = packed_label & CLASS_MASK
        left_weights[class_index] += packed_label >> CLASS_BITS
        left_weight += packed_label >> CLASS_BITS
        left_term = compute_xlogx(left_weights[class_index])
        right_term = compute_xlogx(known_weights[class_index] - left_weights[class_index])
        term = left_term + right_term + rounding_offset - rounding_offset
        term_sum += term - terms[class_index]
        terms[class_index] = term
        score = term_sum - compute_xlogx(left_weight) - compute_xlogx(known_weight - left_weight)
        position = i + 1
        if (
            score > best_score + tolerance
            and position >= first_position
            and is_split_position(column, position, info, distinct_values)
        ):
            best_score = score
            best_position = position
            best_left_weight = left_weight
    return best_score, best_position, best_left_weight


@jit_inline_kernel
def _compute_split_score(
    known_weights: IntArray, known_weight: int, left_weights: IntArray, cached_left_weights: IntArray, terms: FloatArray
) -> tuple[float, int]:
    """Return the score and the total left weight of the split that has `left_weights` on its left.

    `terms` caches the entropy term of each class, and is recomputed only where `left_weights` differs from
    `cached_left_weights`. All arrays have shape (class_count,).
    """
    term_sum = 0.0
    left_weight = 0
    for class_index in range(len(known_weights)):
        if left_weights[class_index] != cached_left_weights[class_index]:
            cached_left_weights[class_index] = left_weights[class_index]
            left_term = compute_xlogx(left_weights[class_index])
            right_term = compute_xlogx(known_weights[class_index] - left_weights[class_index])
            terms[class_index] = left_term + right_term
        term_sum += terms[class_index]
        left_weight += left_weights[class_index]
    score = term_sum - compute_xlogx(left_weight) - compute_xlogx(known_weight - left_weight)
    return score, left_weight


@jit_inline_kernel
def score_block_boundaries(
    column: IntArray,
    first_position: int,
    sorted_labels: IntArray,
    known_weights: IntArray,
    known_weight: int,
    info: Record,
    distinct_values: FloatArray,
    buffers: SearchBuffers,
) -> int:
    """Score the first split position from `first_position`, the last one, and one per block between them.

    The results go to the `boundary_*` arrays of `buffers`. Returns the number of boundaries.
    """
    class_count = len(known_weights)
    last_position = len(column) - 1
    while not is_split_position(column, last_position, info, distinct_values):
        last_position -= 1
    block_size = int(sqrt(len(column)) / 2) + 1
    left_weights = buffers.left_weights[:class_count]
    for class_index in range(class_count):
        left_weights[class_index] = 0
        buffers.cached_left_weights[class_index] = NO_INDEX

    boundary_count = 0
    position = 0
    target_position = first_position
    while position < last_position:
        add_label_weights(left_weights, sorted_labels[position : target_position - 1])
        position = accumulate_run_weights(column, target_position - 1, sorted_labels, left_weights)
        while not is_split_position(column, position, info, distinct_values):
            position = accumulate_run_weights(column, position, sorted_labels, left_weights)
        buffers.boundary_positions[boundary_count] = position
        buffers.boundary_scores[boundary_count], _ = _compute_split_score(
            known_weights, known_weight, left_weights, buffers.cached_left_weights, buffers.entropy_terms
        )
        offset = boundary_count * class_count
        for class_index in range(class_count):
            buffers.boundary_left_weights[offset + class_index] = left_weights[class_index]
            buffers.boundary_entropy_terms[offset + class_index] = buffers.entropy_terms[class_index]
        boundary_count += 1
        target_position = min(position + block_size, last_position)
    return boundary_count


@jit_inline_kernel
def _compute_score_upper_bound(left_weights: IntArray, terms: FloatArray, class_count: int, known_weight: int) -> float:
    """Return an upper bound on the score of any split position between two consecutive boundaries.

    `left_weights` and `terms` start with `class_count` elements for the first boundary, then as many for the second.

    A score is a sum of convex terms, one per class, minus a convex term in the total left weight. Once that last term
    is replaced by its tangent, the contribution of each class is largest at one of the two boundaries.
    """
    mean_left_rows = 0.0
    for i in range(2 * class_count):
        mean_left_rows += left_weights[i] / (2 * UNIT_WEIGHT)
    known_rows = known_weight / UNIT_WEIGHT
    log_right_rows = log2(known_rows - mean_left_rows)
    slope = (log2(mean_left_rows) - log_right_rows) / UNIT_WEIGHT
    upper_bound = -known_rows * log_right_rows
    for class_index in range(class_count):
        at_start = terms[class_index] - slope * left_weights[class_index]
        at_stop = terms[class_count + class_index] - slope * left_weights[class_count + class_index]
        upper_bound += max(at_start, at_stop)
    return upper_bound


@jit_inline_kernel
def scan_blocks(
    column: IntArray,
    boundary_count: int,
    sorted_labels: IntArray,
    known_weights: IntArray,
    known_weight: int,
    info: Record,
    distinct_values: FloatArray,
    buffers: SearchBuffers,
    node_impurity: float,
    penalty: float,
    node_rows: float,
) -> tuple[float, int, int]:
    """Scan the blocks from `score_block_boundaries` in ascending order, skipping those that cannot hold the best split.

    A split is only useful if it reduces `node_impurity` by more than `penalty`, which is in the same unit.

    Returns:
        The best score, its position and its left weight. The position is 0 if no split improves on `node_impurity`.
    """
    class_count = len(known_weights)
    min_useful_score = penalty - node_impurity
    for boundary in range(boundary_count):
        min_useful_score = max(min_useful_score, buffers.boundary_scores[boundary])
    min_useful_score -= _NEAR_TIE_TOLERANCE * node_rows

    tolerance = TOLERANCE * node_rows
    best_score = -node_impurity
    best_position = 0
    best_left_weight = 0
    left_weights = buffers.left_weights
    for boundary in range(boundary_count):
        start = buffers.boundary_positions[boundary]
        offset = boundary * class_count
        if buffers.boundary_scores[boundary] > best_score + tolerance:
            best_score = buffers.boundary_scores[boundary]
            best_position = start
            best_left_weight, _ = compute_weight_and_errors(
                buffers.boundary_left_weights[offset : offset + class_count]
            )
        if boundary + 1 == boundary_count:
            break
        stop = buffers.boundary_positions[boundary + 1]
        if column[start] >> RANK_SHIFT == column[stop - 1] >> RANK_SHIFT:
            continue
        upper_bound = _compute_score_upper_bound(
            buffers.boundary_left_weights[offset:], buffers.boundary_entropy_terms[offset:], class_count, known_weight
        )
        if upper_bound < max(min_useful_score, best_score):
            continue
        for class_index in range(class_count):
            left_weights[class_index] = buffers.boundary_left_weights[offset + class_index]
        for position in range(start + 1, stop):
            add_label_weight(left_weights, sorted_labels[position - 1])
            if is_split_position(column, position, info, distinct_values):
                score, left_weight = _compute_split_score(
                    known_weights, known_weight, left_weights, buffers.cached_left_weights, buffers.entropy_terms
                )
                if score > best_score + tolerance:
                    best_score = score
                    best_position = position
                    best_left_weight = left_weight
    return best_score, best_position, best_left_weight
