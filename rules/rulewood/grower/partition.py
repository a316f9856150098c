"""Distribute the instances of a node among the branches of its split, keeping every column sorted.

`push_child_nodes` writes the children's packed labels and records a partition plan in the arena. `partition_ranks` and
`partition_entries` then apply that plan to one field at a time.
"""

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX
from rulewood.grower.arena import Arena
from rulewood.grower.jit import RecordArray, jit_inline_kernel
from rulewood.grower.params import TreeParams
from rulewood.grower.presort import INSTANCE_MASK, MIN_MISSING_ENTRY, RANK_SHIFT, find_lower_bound, gather_labels
from rulewood.grower.sorting import RankArray
from rulewood.grower.split_search import EXHAUSTED_ENTRY, EXHAUSTED_RANK
from rulewood.grower.weights import WEIGHT_TOLERANCE, compute_weight_and_errors, scale_label_weight, sum_label_weights

# In `Arena.child_indices`, this marks an instance with a missing value, which is copied to every child.
_ALL_CHILDREN = -2


@jit_inline_kernel
def is_leaf(weight: int, errors: int, depth: int, params: TreeParams) -> bool:
    """Return whether a node is pure, too small or too deep to split. `weight` and `errors` are fixed-point."""
    return (
        errors <= WEIGHT_TOLERANCE
        or weight < 2 * params.min_branch_weight - WEIGHT_TOLERANCE
        or depth >= params.max_depth
    )


@jit_inline_kernel
def push_child_nodes(arena: Arena, params: TreeParams, distinct_values: FloatArray, scratch: IntArray) -> None:
    """Replace the top node with its children that are not leaves, write their packed labels, and plan the partition.

    An instance with a missing value is copied to every child. If a multiway split would make too many copies at once,
    its children are pushed in batches, and the node stays on the stack below each batch until its next turn.

    Args:
        arena: Its top node must have a split, whose sorted column must be in `arena.split_column`.
        distinct_values: Shape (field_count, capacity). Each field's values by rank.
        scratch: Space for the packed labels of the top node.
    """
    state = arena.state[0]
    node = arena.node_stack[state.pending_count - 1]
    # The first child may overwrite the node's record, so its fields are copied first.
    start = node.start
    length = node.length
    cursor = node.cursor
    split_id = node.split_id
    child_depth = node.depth + 1

    split = arena.splits[split_id]
    known_count = find_lower_bound(arena.split_column[:length], MIN_MISSING_ENTRY)
    missing_count = length - known_count
    is_grouped = split.group_start < split.group_stop
    is_binary = is_grouped or not np.isnan(split.threshold)
    column = arena.grouped_column[:length] if is_grouped else arena.split_column[:length]

    sorted_labels = scratch[:length]
    gather_labels(column, arena.packed_labels[start:], sorted_labels)
    for position in range(length):
        instance = column[position] & INSTANCE_MASK
        arena.source_indices[position] = instance
        arena.target_indices[instance] = position
    if not is_binary:
        for position in range(length):
            arena.child_indices[arena.source_indices[position]] = NO_INDEX if position < known_count else _ALL_CHILDREN

    # After the first batch, `state.class_count` belongs to another node.
    class_count = len(arena.class_weights[0]) if cursor else state.class_count
    branch_weights = arena.class_weights[1][:class_count]
    missing_weights = arena.class_weights[2][:class_count]
    # The known weight is needed only to divide the instances that have a missing value.
    sum_label_weights(sorted_labels[:known_count] if known_count < length else sorted_labels[:0], branch_weights)
    sum_label_weights(sorted_labels[known_count:], missing_weights)
    known_weight, _ = compute_weight_and_errors(branch_weights)

    batch_stop = known_count if is_binary else _find_batch_stop(column, cursor, known_count)
    if batch_stop == known_count:
        state.pending_count -= 1
        child_start = start
    else:
        node.cursor = batch_stop
        child_start = start + length
    state.parent_start = start
    state.parent_length = length
    state.known_count = known_count
    state.is_binary = is_binary
    state.child_count = 0

    while cursor < batch_stop:
        if not is_binary:
            # A rank differs from a category code if the sample lacks some categories.
            slot = int(distinct_values[split.field, column[cursor] >> RANK_SHIFT])
            stop = _find_run_stop(column, cursor)
        elif cursor == 0:
            slot = 0
            stop = arena.candidates[split.field].split_point
        else:
            slot = 1
            stop = known_count

        sum_label_weights(sorted_labels[cursor:stop], branch_weights)
        fraction = 0.0
        if missing_count:
            branch_known_weight, _ = compute_weight_and_errors(branch_weights)
            fraction = branch_known_weight / known_weight
            for class_index in range(len(branch_weights)):
                branch_weights[class_index] += int(missing_weights[class_index] * fraction + 0.5)
        weight, errors = compute_weight_and_errors(branch_weights)
        split.error_reduction -= errors

        is_pending = not is_leaf(weight, errors, child_depth, params)
        if is_pending:
            child_node = arena.node_stack[state.pending_count]
            child_node.start = child_start
            child_node.length = stop - cursor + missing_count
            child_node.cursor = 0
            child_node.parent = split_id
            child_node.slot = slot
            child_node.depth = child_depth
            child_node.split_id = NO_INDEX
            state.pending_count += 1
            _write_child_labels(
                sorted_labels[cursor:stop], sorted_labels[known_count:], fraction, arena.packed_labels[child_start:]
            )
        else:
            state.leaf_weight += weight

        # A binary partition always writes both sides, so it also reserves a range for a leaf.
        if is_pending or is_binary:
            child = arena.children[state.child_count]
            child.start = child_start
            child.source_start = cursor
            child.known_count = stop - cursor
            child.is_pending = is_pending
            if not is_binary:
                for i in range(child.known_count):
                    instance = column[cursor + i] & INSTANCE_MASK
                    arena.target_indices[instance] = i
                    arena.child_indices[instance] = state.child_count
            state.child_count += 1
            child_start += child.known_count + missing_count
        cursor = stop


@jit_inline_kernel
def _write_child_labels(
    known_labels: IntArray, missing_labels: IntArray, fraction: float, child_labels: IntArray
) -> None:
    """Write the packed `known_labels` to `child_labels`, followed by `missing_labels` scaled by `fraction`."""
    for i in range(len(known_labels)):
        child_labels[i] = known_labels[i]
    scaled_labels = child_labels[len(known_labels) :]
    for i in range(len(missing_labels)):
        scaled_labels[i] = scale_label_weight(missing_labels[i], fraction)


@jit_inline_kernel
def _find_run_stop(column: IntArray, start: int) -> int:
    """Return the position after the run that contains position `start` of a sorted column."""
    next_rank_entry = (column[start] | INSTANCE_MASK) + 1
    return start + find_lower_bound(column[start:], next_rank_entry)


@jit_inline_kernel
def _find_batch_stop(column: IntArray, cursor: int, known_count: int) -> int:
    """Return the position in the split `column` at which the batch of children that starts at `cursor` ends.

    The first `known_count` entries have a known value. The batch is limited so that its children together hold about
    twice as many instances as their parent at most.
    """
    missing_count = len(column) - known_count
    if missing_count == 0:
        return known_count
    max_child_count = len(column) // missing_count + 1
    for _ in range(max_child_count):
        if cursor < known_count:
            cursor = _find_run_stop(column, cursor)
    return cursor


@jit_inline_kernel
def partition_ranks(arena: Arena, field: int, scratch: RankArray) -> None:
    """Apply the plan from `push_child_nodes` to a histogram field. `scratch` must fit the parent's ranks."""
    state = arena.state[0]
    field_ranks = arena.ranks[field]
    parent_ranks = field_ranks[state.parent_start : state.parent_start + state.parent_length]
    missing_instances = arena.source_indices[state.known_count : state.parent_length]
    is_exhausted = parent_ranks[0] == EXHAUSTED_RANK
    if not is_exhausted:
        for instance in range(len(parent_ranks)):
            scratch[instance] = parent_ranks[instance]
    for child_index in range(state.child_count):
        child = arena.children[child_index]
        if is_exhausted:
            field_ranks[child.start] = EXHAUSTED_RANK
        elif child.is_pending:
            known_instances = arena.source_indices[child.source_start : child.source_start + child.known_count]
            _gather_ranks(scratch, known_instances, field_ranks[child.start :])
            _gather_ranks(scratch, missing_instances, field_ranks[child.start + child.known_count :])


@jit_inline_kernel
def _gather_ranks(source: RankArray, instances: IntArray, target: RankArray) -> None:
    """Write `source[instances]` to the beginning of `target`."""
    for i in range(len(instances)):
        target[i] = source[instances[i]]


@jit_inline_kernel
def partition_entries(arena: Arena, field: int, scratch: IntArray, write_positions: IntArray) -> None:
    """Apply the plan from `push_child_nodes` to a sorted field.

    `scratch` must fit the parent's entries plus one, and `write_positions` is scratch space with one element per child.
    """
    state = arena.state[0]
    field_entries = arena.sorted_entries[field]
    children = arena.children[: state.child_count]
    if field_entries[state.parent_start] == EXHAUSTED_ENTRY:
        for child_index in range(len(children)):
            field_entries[children[child_index].start] = EXHAUSTED_ENTRY
    elif state.is_binary:
        _partition_binary(
            field_entries[state.parent_start :],
            state.parent_length,
            arena.target_indices,
            children[0].known_count,
            state.known_count,
            scratch,
        )
    elif len(children):
        for i in range(state.parent_length):
            scratch[i] = field_entries[state.parent_start + i]
        _partition_multiway(
            scratch[: state.parent_length],
            arena.target_indices,
            arena.child_indices,
            children,
            state.known_count,
            field_entries,
            write_positions,
        )


@jit_inline_kernel
def _partition_binary(
    column: IntArray, length: int, target_indices: IntArray, split_position: int, known_count: int, scratch: IntArray
) -> None:
    """Replace the first `length` entries of `column` with the left child's sorted column, then the right child's.

    Args:
        target_indices: The position of each instance in the split column. Positions below `split_position` go left,
            those from there to `known_count` go right, and the rest have a missing value and go to both sides.
        scratch: Space for the right child's entries plus one.
    """
    # Looking up the positions in a separate loop lets the cache misses overlap.
    for i in range(length):
        column[i] = column[i] & ~INSTANCE_MASK | target_indices[column[i] & INSTANCE_MASK]
    # Each entry is written to both sides and only the counters differ, because a branch would often be mispredicted.
    left_count = np.uint64(0)
    right_count = np.uint64(0)
    for i in range(length):
        rank_bits = column[i] & ~INSTANCE_MASK
        position = column[i] & INSTANCE_MASK
        is_missing = position >= known_count
        column[left_count] = rank_bits + position - is_missing * (known_count - split_position)
        scratch[right_count] = rank_bits + position - split_position
        left_count += np.uint64((position < split_position) | is_missing)
        right_count += np.uint64(position >= split_position)
    right_column = column[split_position + length - known_count :]
    for i in range(length - split_position):
        right_column[i] = scratch[i]


@jit_inline_kernel
def _partition_multiway(
    column: IntArray,
    target_indices: IntArray,
    child_indices: IntArray,
    children: RecordArray,
    known_count: int,
    field_entries: IntArray,
    write_positions: IntArray,
) -> None:
    """Write each child's sorted column to its range of `field_entries`, which is one row of `Arena.sorted_entries`.

    Args:
        column: A copy of the parent's sorted column.
        target_indices: The index of each instance in its child, or its position in the split column if it is missing.
        child_indices: The child of each instance, or `_ALL_CHILDREN`, or `NO_INDEX` to skip it.
        known_count: The number of instances with a known value of the split's field.
        write_positions: Scratch space with one element per child.
    """
    for child_index in range(len(children)):
        write_positions[child_index] = children[child_index].start
    for i in range(len(column)):
        rank_bits = column[i] & ~INSTANCE_MASK
        instance = column[i] & INSTANCE_MASK
        child_index = child_indices[instance]
        if child_index >= 0:
            field_entries[np.uint64(write_positions[child_index])] = rank_bits + target_indices[instance]
            write_positions[child_index] += 1
        elif child_index == _ALL_CHILDREN:
            for child_index in range(len(children)):
                entry = rank_bits + children[child_index].known_count + target_indices[instance] - known_count
                field_entries[np.uint64(write_positions[child_index])] = entry
                write_positions[child_index] += 1
