"""Expand the node on top of an arena's stack: search its fields, select a split, and partition its columns."""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.tree import NO_INDEX
from rulewood.grower.arena import Arena
from rulewood.grower.buffers import SearchBuffers
from rulewood.grower.categorical_splits import find_best_category_groups, order_by_group
from rulewood.grower.histograms import build_histogram_column, sort_ranks_by_counting
from rulewood.grower.jit import Record, jit_inline_kernel, jit_kernel
from rulewood.grower.numeric_splits import compute_threshold
from rulewood.grower.params import TreeParams
from rulewood.grower.partition import is_leaf, partition_entries, partition_ranks, push_child_nodes
from rulewood.grower.presort import MIN_MISSING_ENTRY, FieldCatalog, find_lower_bound, gather_labels
from rulewood.grower.sorting import RankArray
from rulewood.grower.split_search import EXHAUSTED_ENTRY, EXHAUSTED_RANK, find_field_split, select_best_field
from rulewood.grower.weights import CLASS_MASK, compute_weight_and_errors, sum_label_weights

# The steps that expand one node, in order. In the search and partition steps, each thread processes its own fields.
PREPARE_STEP, SEARCH_STEP, SPLIT_STEP, PARTITION_STEP, FINISHED, ARENA_FULL = range(6)

# The linear congruential generator that samples fields.
_RANDOM_MODULUS = 2**31 - 1
_RANDOM_MULTIPLIER = 48271


class ThreadState(NamedTuple):
    """The scratch space of one thread, which processes the fields `field_order[field_offset::field_stride]`."""

    field_offset: int
    field_stride: int
    buffers: SearchBuffers
    scratch_ranks: RankArray  # (instance_count,)
    write_positions: IntArray  # (instance_count,)
    field_order: IntArray  # (field_count,)

    @classmethod
    def from_arena(
        cls, arena: Arena, max_category_count: int, field_offset: int = 0, field_stride: int = 1
    ) -> ThreadState:
        """Allocate scratch space for any node of `arena`. By default, the thread processes every field."""
        instance_count = arena.max_node_length
        class_count = arena.class_weights.shape[1]
        return cls(
            field_offset=field_offset,
            field_stride=field_stride,
            buffers=SearchBuffers.from_sizes(instance_count, class_count, max_category_count),
            scratch_ranks=np.empty(instance_count, np.uint16),
            write_positions=np.empty(instance_count, np.int64),
            field_order=np.arange(len(arena.sorted_entries)),
        )


@jit_kernel
def run_steps(
    arena: Arena, catalog: FieldCatalog, params: TreeParams, thread_state: ThreadState, step: int, max_step_count: int
) -> int:
    """Expand pending nodes, starting with `step`, for up to `max_step_count` steps.

    Serial and parallel growth share this one entry point, so that each step is compiled only once.

    Returns:
        The next step; or `FINISHED` if no node is pending, or `ARENA_FULL` if the top node needs more capacity.
    """
    for _ in range(max_step_count):
        if step == PREPARE_STEP:
            if arena.state[0].pending_count == 0:
                return FINISHED
            if not _has_capacity(arena):
                return ARENA_FULL
            step = SEARCH_STEP if _prepare_node(arena) else SPLIT_STEP
        elif step == SEARCH_STEP:
            _search_splits(arena, catalog, params, thread_state)
            step = SPLIT_STEP
        elif step == SPLIT_STEP:
            step = PARTITION_STEP if _split_node(arena, catalog, params, thread_state.buffers) else PREPARE_STEP
        else:
            _partition_columns(arena, catalog, thread_state)
            step = PREPARE_STEP
    return step


def search_root_splits(arena: Arena, catalog: FieldCatalog, params: TreeParams, thread_state: ThreadState) -> None:
    """Write the best split on each field of a new arena's only node to `arena.candidates`."""
    run_steps(arena, catalog, params, thread_state, PREPARE_STEP, 2)


@jit_inline_kernel
def _has_capacity(arena: Arena) -> bool:
    """Return whether the arena can hold one more split, and the instances of the top node's children."""
    state = arena.state[0]
    node = arena.node_stack[state.pending_count - 1]
    return bool(
        state.split_count < len(arena.splits)
        and state.group_code_count + node.length <= len(arena.category_groups)
        and node.start + state.capacity_factor * node.length <= len(arena.packed_labels)
    )


@jit_kernel
def _prepare_node(arena: Arena) -> bool:
    """Write the top node's class weights to `arena.class_weights[0]`. Return False instead if it already has a split.

    The classes present at the node are renumbered consecutively in its packed labels, so that loops skip the others.
    """
    state = arena.state[0]
    node = arena.node_stack[state.pending_count - 1]
    if node.split_id != NO_INDEX:
        return False
    packed_labels = arena.packed_labels[node.start : node.start + node.length]
    class_weights = arena.class_weights[0]
    new_class_indices = arena.class_weights[1]
    sum_label_weights(packed_labels, class_weights)
    present_count = 0
    is_renumbered = False
    for class_index in range(len(class_weights)):
        if class_weights[class_index]:
            is_renumbered |= present_count != class_index
            new_class_indices[class_index] = present_count
            class_weights[present_count] = class_weights[class_index]
            present_count += 1
    if is_renumbered:
        for i in range(len(packed_labels)):
            packed_labels[i] = packed_labels[i] & ~CLASS_MASK | new_class_indices[packed_labels[i] & CLASS_MASK]
    state.class_count = present_count
    return True


@jit_kernel
def _search_splits(arena: Arena, catalog: FieldCatalog, params: TreeParams, thread_state: ThreadState) -> None:
    """Write the top node's best split on each of this thread's fields to `arena.candidates`.

    `_prepare_node` must run first. If `params.sampled_field_count` is set, fields are searched in random order until
    that many have a valid split.
    """
    state = arena.state[0]
    node = arena.node_stack[state.pending_count - 1]
    start = node.start
    stop = node.start + node.length
    class_weights = arena.class_weights[0][: state.class_count]
    buffers = thread_state.buffers
    field_order = thread_state.field_order
    valid_count = 0
    random_state = (params.seed * 1_000_003 + state.split_count * 7919) % _RANDOM_MODULUS
    for i in range(thread_state.field_offset, len(field_order), thread_state.field_stride):
        if params.sampled_field_count:
            # This is one step of a Fisher-Yates shuffle.
            random_state = (random_state * _RANDOM_MULTIPLIER + 1) % _RANDOM_MODULUS
            swap_index = i + (random_state >> 8) % (len(field_order) - i)
            field_order[i], field_order[swap_index] = field_order[swap_index], field_order[i]
        field = field_order[i]
        info = catalog.field_info[field]
        candidate = arena.candidates[field]
        column = arena.sorted_entries[field][start:stop]
        ranks = arena.ranks[field][start:stop]
        candidate.is_valid = False
        if 0 < params.sampled_field_count <= valid_count:
            continue
        is_exhausted = ranks[0] == EXHAUSTED_RANK if info.uses_histogram else column[0] == EXHAUSTED_ENTRY
        if is_exhausted:
            continue

        packed_labels = arena.packed_labels[start:stop]
        if info.uses_histogram:
            length = build_histogram_column(ranks, packed_labels, info.distinct_count, len(class_weights), buffers)
            column = buffers.histogram_column[:length]
        else:
            gather_labels(column, packed_labels, buffers.sorted_labels)
        distinct_values = catalog.distinct_values[field]
        find_field_split(
            column, buffers.sorted_labels, class_weights, info, distinct_values, params, buffers, candidate
        )
        if info.uses_histogram and column[0] == EXHAUSTED_ENTRY:
            ranks[0] = EXHAUSTED_RANK
        valid_count += candidate.is_valid


@jit_kernel
def _split_node(arena: Arena, catalog: FieldCatalog, params: TreeParams, buffers: SearchBuffers) -> bool:
    """Split the top node on its best candidate and push its children, or pop it if it is a leaf.

    A node that already has a split pushes its next batch of children. Returns whether `_partition_columns` must run.
    """
    state = arena.state[0]
    node_index = state.pending_count - 1
    node = arena.node_stack[node_index]
    if node.split_id == NO_INDEX:
        if node.depth >= params.max_path_fields:
            _restrict_to_path_fields(arena, node, params.max_path_fields)
        weight, errors = compute_weight_and_errors(arena.class_weights[0][: state.class_count])
        field = NO_INDEX
        if not is_leaf(weight, errors, node.depth, params):
            field = select_best_field(arena.candidates, catalog.field_info, params)
        if field == NO_INDEX:
            state.pending_count = node_index
            state.leaf_weight += weight
            return False
        node.split_id = state.split_count
        state.split_count += 1
        split = arena.splits[node.split_id]
        split.parent = node.parent
        split.slot = node.slot
        split.field = field
        split.error_reduction = errors  # `push_child_nodes` subtracts the errors of each child.
        load_split_column(arena, catalog, field, buffers)
        finalize_split(arena, catalog, params, buffers, split)
    else:
        load_split_column(arena, catalog, arena.splits[node.split_id].field, buffers)
    push_child_nodes(arena, params, catalog.distinct_values, buffers.sorted_labels)
    return bool(state.pending_count > node_index)


@jit_kernel
def load_split_column(arena: Arena, catalog: FieldCatalog, field: int, buffers: SearchBuffers) -> None:
    """Write the top node's sorted column for `field` to `arena.split_column`, with one entry per instance."""
    node = arena.node_stack[arena.state[0].pending_count - 1]
    info = catalog.field_info[field]
    if info.uses_histogram:
        ranks = arena.ranks[field][node.start : node.start + node.length]
        sort_ranks_by_counting(ranks, info.distinct_count, buffers.histogram, arena.split_column)
        return
    column = arena.sorted_entries[field][node.start : node.start + node.length]
    for position in range(len(column)):
        arena.split_column[position] = column[position]


@jit_kernel
def finalize_split(
    arena: Arena, catalog: FieldCatalog, params: TreeParams, buffers: SearchBuffers, split: Record
) -> None:
    """Set the threshold or category group of `split`, a record of `SPLIT_DTYPE`, from the top node's candidate.

    `load_split_column` must have loaded `split.field`. For a binary split, the candidate's `split_point` becomes a
    position in `arena.split_column`, or in `arena.grouped_column` if categories are grouped.
    """
    state = arena.state[0]
    node = arena.node_stack[state.pending_count - 1]
    candidate = arena.candidates[split.field]
    info = catalog.field_info[split.field]
    distinct_values = catalog.distinct_values[split.field]
    column = arena.split_column[: node.length]
    split.threshold = np.nan
    split.group_start = state.group_code_count
    if not info.is_categorical:
        candidate.split_point = find_lower_bound(column, candidate.split_point)
        split.threshold = compute_threshold(column, candidate.split_point, distinct_values, params.use_midpoint)
    elif params.group_categories:
        # A candidate does not store its grouping, so the search is repeated for this field.
        known_count = find_lower_bound(column, MIN_MISSING_ENTRY)
        known_weights = buffers.known_weights[: state.class_count]
        sorted_labels = buffers.sorted_labels
        gather_labels(column, arena.packed_labels[node.start :], sorted_labels)
        sum_label_weights(sorted_labels[:known_count], known_weights)
        _, _, left_weight = find_best_category_groups(
            column[:known_count], sorted_labels, known_weights, info, params, buffers
        )
        # The split lists the lighter side, so that categories absent from this node join the heavier side.
        known_weight, _ = compute_weight_and_errors(known_weights)
        lighter_side = int(left_weight <= known_weight - left_weight)
        group = arena.category_groups[state.group_code_count :]
        candidate.split_point, group_size = order_by_group(
            column, known_count, buffers.category_sides, lighter_side, arena.grouped_column, group
        )
        for i in range(group_size):
            group[i] = int(distinct_values[group[i]])  # Convert the rank to a category code.
        state.group_code_count += group_size
    split.group_stop = state.group_code_count


@jit_inline_kernel
def _restrict_to_path_fields(arena: Arena, node: Record, max_path_fields: int) -> None:
    """Invalidate the candidates of all other fields if the path to `node` already uses `max_path_fields` fields."""
    path_field_count = 0
    for field in range(len(arena.candidates)):
        path_field_count += _is_field_on_path(arena, node, field)
    if path_field_count >= max_path_fields:
        for field in range(len(arena.candidates)):
            if not _is_field_on_path(arena, node, field):
                arena.candidates[field].is_valid = False


@jit_inline_kernel
def _is_field_on_path(arena: Arena, node: Record, field: int) -> bool:
    """Return whether an ancestor of `node` splits on `field`. The arena must hold the whole tree."""
    split_id = node.parent
    while split_id != NO_INDEX and arena.splits[split_id].field != field:
        split_id = arena.splits[split_id].parent
    return bool(split_id != NO_INDEX)


@jit_kernel
def _partition_columns(arena: Arena, catalog: FieldCatalog, thread_state: ThreadState) -> None:
    """Move the entries or ranks of this thread's fields to the children that `_split_node` has pushed."""
    for i in range(thread_state.field_offset, len(thread_state.field_order), thread_state.field_stride):
        field = thread_state.field_order[i]
        if catalog.field_info[field].uses_histogram:
            partition_ranks(arena, field, thread_state.scratch_ranks)
        else:
            partition_entries(arena, field, thread_state.buffers.sorted_labels, thread_state.write_positions)
