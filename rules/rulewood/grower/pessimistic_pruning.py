"""C4.5's pruning: collapse the splits that remove no training errors, then replace or raise subtrees bottom up.

Replacement and raising compare estimated errors, which are pessimistic estimates of misclassified weight, in rows.
"""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, IntArray
from rulewood.core.pessimistic_error import compute_z_score, estimate_pessimistic_errors
from rulewood.core.tree import NO_INDEX, TOLERANCE
from rulewood.grower.jit import (
    Record,
    RecordArray,
    allocate_records,
    ensure_capacity,
    jit_allocating_kernel,
    jit_inline_kernel,
    jit_kernel,
)
from rulewood.grower.traversal import (
    FRAME_DTYPE,
    LINKED_SPLIT_DTYPE,
    TraversalState,
    advance_to_next_branch,
    compute_branch_capacity,
    compute_grouped_slot,
    copy_instances,
    find_child_split,
    partition_instances,
)
from rulewood.grower.weights import (
    UNIT_WEIGHT,
    WEIGHT_TOLERANCE,
    add_label_weight,
    clear_weights,
    compute_weight_and_errors,
)

# A subtree is collapsed if it removes at most this weight of training errors.
COLLAPSE_TOLERANCE = 1e-3 * UNIT_WEIGHT
# The simpler tree is preferred if its estimated errors are at most this much higher.
_SIMPLICITY_MARGIN = 0.1 + TOLERANCE

REPLACE_WITH_LEAF, RAISE_SUBTREE, KEEP_SUBTREE = range(3)

_SPLIT_STATE_DTYPE = np.dtype(
    [
        ("estimated_errors", "f8"),  # Of the branches visited so far, and of the whole subtree once it is pruned.
        ("heaviest_child", "i8"),  # The id of the split after the heaviest branch, or `NO_INDEX` for a leaf.
        ("heaviest_weight", "i8"),
        ("parent", "i8"),
        ("is_already_pruned", "i8"),  # Set when another thread has pruned the subtree.
    ]
)


class PruningState(NamedTuple):
    """The pruning parameters and per-split state. Every array has shape (split_count,)."""

    confidence: float
    z_score: float
    is_complete: bool  # True if no value is missing.
    frames: RecordArray  # By split id. A frame is kept after its split is pruned, to locate its instances again.
    split_states: RecordArray  # Of `_SPLIT_STATE_DTYPE`.
    trial_frames: RecordArray  # The stack of `_estimate_raised_errors`, by depth.
    trial_is_incremental: BoolArray  # Whether each trial frame's instances are in addition to the split's own.

    @classmethod
    def from_split_count(cls, split_count: int, confidence: float, is_complete: bool) -> PruningState:
        """Return the state that threads share. Its trial stack is empty until `copy_for_thread` allocates one."""
        frames = allocate_records(split_count, FRAME_DTYPE)
        split_states = allocate_records(split_count, _SPLIT_STATE_DTYPE)
        split_states["is_already_pruned"] = False
        return cls(
            confidence=confidence,
            z_score=compute_z_score(confidence),
            is_complete=is_complete,
            frames=frames,
            split_states=split_states,
            trial_frames=frames[:0],
            trial_is_incremental=np.empty(0, bool),
        )

    def copy_for_thread(self) -> PruningState:
        """Return a state that shares the per-split arrays, and has a new trial stack."""
        split_count = len(self.frames)
        return self._replace(
            trial_frames=allocate_records(split_count, FRAME_DTYPE), trial_is_incremental=np.empty(split_count, bool)
        )


def select_pruning_action(leaf_errors: float, raised_errors: float, subtree_errors: float) -> int:
    """Return `REPLACE_WITH_LEAF`, `RAISE_SUBTREE` or `KEEP_SUBTREE`, given the estimated errors after each action."""
    if leaf_errors <= min(subtree_errors, raised_errors) + _SIMPLICITY_MARGIN:
        return REPLACE_WITH_LEAF
    return RAISE_SUBTREE if raised_errors <= subtree_errors + _SIMPLICITY_MARGIN else KEEP_SUBTREE


def is_heavier_branch(weight: int, heaviest_weight: int) -> bool:
    """Return whether a branch of fixed-point `weight` replaces the heaviest one so far. The later branch wins a tie."""
    return weight > heaviest_weight - WEIGHT_TOLERANCE


# Python code also calls these functions, so the kernels use separately compiled copies.
_select_pruning_action_kernel = jit_inline_kernel(select_pruning_action)
_is_heavier_branch_kernel = jit_inline_kernel(is_heavier_branch)
_estimate_pessimistic_errors_kernel = jit_inline_kernel(estimate_pessimistic_errors)


def link_splits(grown_splits: RecordArray, collapse: bool) -> RecordArray:
    """Return the splits as records of `LINKED_SPLIT_DTYPE`, sorted by parent and slot.

    Args:
        grown_splits: Records of `SPLIT_DTYPE`. Each `error_reduction` is replaced in place by its subtree's total.
        collapse: Whether to replace each subtree that removes no training errors with a leaf.
    """
    _accumulate_error_reductions(grown_splits)
    order = np.lexsort((grown_splits["slot"], grown_splits["parent"]))
    sorted_splits = grown_splits[order]
    linked_splits = allocate_records(len(order), LINKED_SPLIT_DTYPE)
    for name in ("slot", "field", "threshold", "group_start", "group_stop"):
        linked_splits[name] = sorted_splits[name]
    if collapse:
        linked_splits["field"][sorted_splits["error_reduction"] <= COLLAPSE_TOLERANCE] = NO_INDEX
    linked_splits["child_start"] = np.searchsorted(sorted_splits["parent"], order, side="left")
    linked_splits["child_stop"] = np.searchsorted(sorted_splits["parent"], order, side="right")
    return linked_splits


@jit_kernel
def _accumulate_error_reductions(splits: RecordArray) -> None:
    """Add each split's `error_reduction` to all its ancestors. Each split must come after its parent."""
    for split_id in range(len(splits) - 1, 0, -1):
        splits[splits[split_id].parent].error_reduction += splits[split_id].error_reduction


@jit_inline_kernel
def estimate_leaf_errors(class_weights: IntArray, confidence: float, z_score: float) -> float:
    """Return the estimated errors, in rows, of a leaf with fixed-point `class_weights` of shape (class_count,)."""
    weight, errors = compute_weight_and_errors(class_weights)
    if weight > WEIGHT_TOLERANCE:
        return _estimate_pessimistic_errors_kernel(weight / UNIT_WEIGHT, errors / UNIT_WEIGHT, confidence, z_score)
    return 0.0


@jit_inline_kernel
def _add_and_estimate_errors(instances: RecordArray, class_weights: IntArray, pruning: PruningState) -> float:
    """Add `instances` to `class_weights`, and return the estimated errors of a leaf with the resulting weights."""
    for i in range(len(instances)):
        add_label_weight(class_weights, instances[i].packed_label)
    return estimate_leaf_errors(class_weights, pruning.confidence, pruning.z_score)


@jit_inline_kernel
def _enter_split(
    traversal: TraversalState,
    instances: RecordArray,
    pruning: PruningState,
    split_id: int,
    start: int,
    stop: int,
    stack_top: int,
) -> None:
    """Partition `instances[start:stop]` at split `split_id` as `partition_instances` does, and reset its state."""
    partition_instances(traversal, instances, pruning.frames[split_id], split_id, start, stop, stack_top)
    split_state = pruning.split_states[split_id]
    split_state.estimated_errors = 0.0
    split_state.heaviest_child = NO_INDEX
    split_state.heaviest_weight = 0


@jit_allocating_kernel
def prune_subtree(
    traversal: TraversalState,
    instances: RecordArray,
    trial_instances: RecordArray,
    pruning: PruningState,
    split_id: int,
    start: int,
    stop: int,
) -> RecordArray:
    """Prune the subtree of split `split_id` in `traversal.splits`, in place and bottom up.

    `instances[start:stop]` are the instances that reach the split, and `trial_instances` is scratch space for as many.
    Returns `instances`, or an enlarged copy of it.
    """
    pruning.split_states[split_id].parent = NO_INDEX
    _enter_split(traversal, instances, pruning, split_id, start, stop, stop)
    while split_id != NO_INDEX:
        frame = pruning.frames[split_id]
        split_state = pruning.split_states[split_id]
        if frame.cursor < frame.known_stop:
            if compute_branch_capacity(frame) > len(instances):
                instances = ensure_capacity(instances, compute_branch_capacity(frame))
            slot, start, stop, branch_weight = advance_to_next_branch(instances, frame)
            child_id = find_child_split(traversal.splits, split_id, slot)
            if _is_heavier_branch_kernel(branch_weight, split_state.heaviest_weight):
                split_state.heaviest_child = child_id
                split_state.heaviest_weight = branch_weight
            if child_id == NO_INDEX:
                clear_weights(traversal.class_weights)
                split_state.estimated_errors += _add_and_estimate_errors(
                    instances[start:stop], traversal.class_weights, pruning
                )
            elif pruning.split_states[child_id].is_already_pruned:
                pruning.split_states[child_id].is_already_pruned = False
                split_state.estimated_errors += pruning.split_states[child_id].estimated_errors
            else:
                pruning.split_states[child_id].parent = split_id
                _enter_split(traversal, instances, pruning, child_id, start, stop, frame.stack_top)
                split_id = child_id
            continue

        # All branches are pruned, so the split itself is evaluated.
        clear_weights(traversal.class_weights)
        leaf_errors = _add_and_estimate_errors(instances[frame.start : frame.stop], traversal.class_weights, pruning)
        raised_errors = leaf_errors
        heaviest_child = split_state.heaviest_child
        if heaviest_child != NO_INDEX and traversal.splits[heaviest_child].field != NO_INDEX:
            raised_errors, trial_instances = _estimate_raised_errors(
                traversal, instances, trial_instances, pruning, frame, heaviest_child
            )
        action = _select_pruning_action_kernel(leaf_errors, raised_errors, split_state.estimated_errors)
        if action == REPLACE_WITH_LEAF:
            traversal.splits[split_id].field = NO_INDEX
            split_state.estimated_errors = leaf_errors
        elif action == RAISE_SUBTREE:
            slot = traversal.splits[split_id].slot
            traversal.splits[split_id] = traversal.splits[heaviest_child]
            traversal.splits[split_id].slot = slot
            # The raised subtree now has more instances, so it is pruned again.
            _enter_split(traversal, instances, pruning, split_id, frame.start, frame.stop, frame.stack_top)
            continue
        split_id = split_state.parent
        if split_id != NO_INDEX:
            pruning.split_states[split_id].estimated_errors += split_state.estimated_errors
    return instances


@jit_allocating_kernel
def _estimate_raised_errors(
    traversal: TraversalState,
    instances: RecordArray,
    trial_instances: RecordArray,
    pruning: PruningState,
    parent_frame: Record,
    child_id: int,
) -> tuple[float, RecordArray]:
    """Estimate the errors of the subtree of split `child_id` if all instances of `parent_frame` went through it.

    Sending them all would make the cost per row quadratic in the tree's depth. The trial is therefore incremental: it
    sends only the instances of the other branches, in addition to those that each split already has. Where a missing
    value changes a split's branch fractions, that split's own instances are sent again too.

    Returns:
        The estimated errors in rows, or a lower bound that rules out raising; and `trial_instances`, possibly enlarged.
    """
    frame = pruning.frames[child_id]
    is_incremental = parent_frame.known_stop == parent_frame.stop
    # If the estimate can only rise, the trial stops as soon as it is too high for raising to be selected.
    error_limit = np.inf
    if pruning.is_complete or not is_incremental:
        error_limit = pruning.split_states[parent_frame.split_id].estimated_errors + _SIMPLICITY_MARGIN
    if is_incremental:
        copy_instances(instances[parent_frame.start : frame.start], trial_instances)
        copy_instances(instances[frame.stop : parent_frame.stop], trial_instances[frame.start - parent_frame.start :])
        errors = pruning.split_states[child_id].estimated_errors
        stop = parent_frame.stop - parent_frame.start - (frame.stop - frame.start)
    else:
        copy_instances(instances[parent_frame.start : parent_frame.stop], trial_instances)
        errors = 0.0
        stop = parent_frame.stop - parent_frame.start

    split_id = child_id
    start = 0
    stack_top = stop
    depth = 0
    while True:
        if split_id != NO_INDEX:
            trial = pruning.trial_frames[depth]
            frame = pruning.frames[split_id]
            partition_instances(traversal, trial_instances, trial, split_id, start, stop, stack_top)
            if is_incremental and (frame.known_stop < frame.stop or trial.known_stop < trial.stop):
                # A value is missing, so this subtree is estimated from scratch, with both sets of instances.
                merged_start = trial.stack_top
                appended_start = merged_start + stop - start
                merged_stop = appended_start + frame.stop - frame.start
                trial_instances = ensure_capacity(trial_instances, merged_stop)
                copy_instances(trial_instances[start:stop], trial_instances[merged_start:])
                copy_instances(instances[frame.start : frame.stop], trial_instances[appended_start:])
                partition_instances(traversal, trial_instances, trial, split_id, merged_start, merged_stop, merged_stop)
                is_incremental = False
                errors -= pruning.split_states[split_id].estimated_errors
            pruning.trial_is_incremental[depth] = is_incremental
            depth += 1
        while depth and pruning.trial_frames[depth - 1].cursor == pruning.trial_frames[depth - 1].known_stop:
            depth -= 1
        if depth == 0 or errors > error_limit:
            return errors, trial_instances

        trial = pruning.trial_frames[depth - 1]
        is_incremental = pruning.trial_is_incremental[depth - 1]
        if compute_branch_capacity(trial) > len(trial_instances):
            trial_instances = ensure_capacity(trial_instances, compute_branch_capacity(trial))
        slot, start, stop, _ = advance_to_next_branch(trial_instances, trial)
        split_id = find_child_split(traversal.splits, trial.split_id, slot)
        stack_top = trial.stack_top
        if split_id == NO_INDEX:
            clear_weights(traversal.class_weights)
            if is_incremental:
                # The leaf's previous estimate is removed. Its weights stay in `class_weights` for the new estimate.
                frame = pruning.frames[trial.split_id]
                leaf_start = _find_slot_start(traversal, instances, frame, slot)
                leaf_stop = _find_slot_start(traversal, instances, frame, slot + 1)
                errors -= _add_and_estimate_errors(instances[leaf_start:leaf_stop], traversal.class_weights, pruning)
            errors += _add_and_estimate_errors(trial_instances[start:stop], traversal.class_weights, pruning)


@jit_inline_kernel
def _find_slot_start(traversal: TraversalState, instances: RecordArray, frame: Record, slot: int) -> int:
    """Return the index of the first known instance of `frame` whose slot is at least `slot`, by binary search.

    Slots are recomputed because deeper splits have overwritten them. Those splits move instances only within a branch.
    """
    split = traversal.splits[frame.split_id]
    low = frame.start
    high = frame.known_stop
    while low < high:
        middle = (low + high) >> 1
        group = traversal.category_groups[split.group_start : split.group_stop]
        value = traversal.values[split.field, instances[middle].row]
        if compute_grouped_slot(group, value, split.threshold) < slot:
            low = middle + 1
        else:
            high = middle
    return int(low)
