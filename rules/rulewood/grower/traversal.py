"""Send weighted instances through existing splits, depth first. Pruning and tree assembly both use this traversal.

The instance array is used as a stack. `partition_instances` sorts a range by slot in place, with missing values last.
`advance_to_next_branch` then returns one branch at a time. If the branch needs scaled copies of the instances with a
missing value, it gets a new range at the top of the stack.
"""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX
from rulewood.grower.jit import Record, RecordArray, allocate_records, jit_inline_kernel, jit_kernel
from rulewood.grower.params import WeightedSample
from rulewood.grower.presort import find_lower_bound
from rulewood.grower.weights import CLASS_BITS, add_label_weight, clear_weights, scale_label_weight

INSTANCE_DTYPE = np.dtype(
    [
        ("row", "u4"),  # An index into the second axis of `TraversalState.values`.
        ("slot", "u4"),  # The slot that the instance took at the latest split.
        ("packed_label", "i8"),
    ]
)

# The state of the traversal at one split.
FRAME_DTYPE = np.dtype(
    [
        ("split_id", "i8"),
        # The split's instances are [start, stop), and those in [known_stop, stop) have a missing value.
        ("start", "i8"),
        ("known_stop", "i8"),
        ("stop", "i8"),
        ("stack_top", "i8"),  # The instance array is free from this index.
        ("cursor", "i8"),  # The start of the next branch.
        ("known_weight", "i8"),
    ]
)

# A split that refers to its children. The first five fields are as in `SPLIT_DTYPE`.
LINKED_SPLIT_DTYPE = np.dtype(
    [
        ("slot", "i8"),
        ("field", "i8"),  # `NO_INDEX` once the split is pruned to a leaf.
        ("threshold", "f8"),
        ("group_start", "i8"),
        ("group_stop", "i8"),
        # The child splits have the ids [child_start, child_stop), in order of slot.
        ("child_start", "i8"),
        ("child_stop", "i8"),
    ]
)

_NUMERIC_MISSING_SLOT = 2


class TraversalState(NamedTuple):
    """The training values and the splits, with the scratch arrays of one thread."""

    values: FloatArray  # (field_count, instance_count)
    splits: RecordArray  # Of `LINKED_SPLIT_DTYPE`, with the root first.
    category_groups: IntArray  # The category codes that grouped splits refer to.
    scratch_instances: RecordArray  # (instance_count + 1,), of `INSTANCE_DTYPE`.
    slot_counts: IntArray  # (max_slot_count + 1,): zero between uses.
    present_slots: IntArray  # (max_slot_count + 1,)
    class_weights: IntArray  # (class_count,)

    @classmethod
    def from_sample(cls, sample: WeightedSample, splits: RecordArray, category_groups: IntArray) -> TraversalState:
        """Return the state for sending `sample` through `splits`, which come from `link_splits`."""
        max_slot_count = sample.category_counts.max(initial=2)
        slot_counts, present_slots = np.zeros((2, max_slot_count + 1), np.int64)
        return cls(
            values=sample.values,
            splits=splits,
            category_groups=category_groups,
            scratch_instances=allocate_records(len(sample.classes) + 1, INSTANCE_DTYPE),
            slot_counts=slot_counts,
            present_slots=present_slots,
            class_weights=np.empty(sample.class_count, np.int64),
        )

    def copy_for_thread(self, instance_count: int) -> TraversalState:
        """Return a state that shares the values and splits, and has new scratch arrays for `instance_count`."""
        slot_counts, present_slots = np.zeros((2, len(self.slot_counts)), np.int64)
        return self._replace(
            scratch_instances=allocate_records(instance_count + 1, INSTANCE_DTYPE),
            slot_counts=slot_counts,
            present_slots=present_slots,
            class_weights=np.empty_like(self.class_weights),
        )


def create_instances(sample: WeightedSample) -> RecordArray:
    """Return one record of `INSTANCE_DTYPE` per instance of `sample`, with its slot uninitialized."""
    instances = allocate_records(len(sample.classes), INSTANCE_DTYPE)
    instances["row"] = np.arange(len(instances))
    instances["packed_label"] = sample.packed_labels
    return instances


@jit_inline_kernel
def compute_slot(value: float, threshold: float) -> int:
    """Return the slot of a known `value`: its category code if `threshold` is NaN, else 1 if above it and 0 if not."""
    return int(value) if np.isnan(threshold) else int(value > threshold)


@jit_inline_kernel
def compute_grouped_slot(group: IntArray, value: float, threshold: float) -> int:
    """Return 1 if `value` is among the ascending codes in `group` and 0 if not, or `compute_slot` if it is empty."""
    if len(group) == 0:
        return compute_slot(value, threshold)
    position = find_lower_bound(group, int(value))
    return int(position < len(group) and group[position] == value)


@jit_inline_kernel
def find_child_split(splits: RecordArray, split_id: int, slot: int) -> int:
    """Return the id of the linked split that follows `slot` of split `split_id`, or `NO_INDEX` if a leaf does."""
    low = splits[split_id].child_start
    high = splits[split_id].child_stop
    while low < high:
        middle = (low + high) >> 1
        if splits[middle].slot < slot:
            low = middle + 1
        else:
            high = middle
    if low < splits[split_id].child_stop and splits[low].slot == slot and splits[low].field != NO_INDEX:
        return int(low)
    return NO_INDEX


@jit_inline_kernel
def sum_instance_weights(instances: RecordArray, class_weights: IntArray) -> None:
    """Overwrite `class_weights`, of shape (class_count,), with the fixed-point weight per class of `instances`."""
    clear_weights(class_weights)
    for i in range(len(instances)):
        add_label_weight(class_weights, instances[i].packed_label)


@jit_inline_kernel
def copy_instances(source: RecordArray, target: RecordArray) -> None:
    """Copy all records of `source` to the beginning of `target`."""
    for i in range(len(source)):
        target[i] = source[i]


@jit_kernel
def partition_instances(
    traversal: TraversalState,
    instances: RecordArray,
    frame: Record,
    split_id: int,
    start: int,
    stop: int,
    stack_top: int,
) -> None:
    """Sort `instances[start:stop]` by their slot at split `split_id`, and initialize `frame` to visit its branches.

    `frame` is a record of `FRAME_DTYPE`. `instances` must be free from `stack_top` or `stop`, whichever is greater.
    """
    split = traversal.splits[split_id]
    column = traversal.values[split.field]
    threshold = split.threshold
    if np.isnan(threshold):
        known_count, known_weight = _partition_by_category(
            column,
            traversal.category_groups[split.group_start : split.group_stop],
            instances[start:stop],
            traversal.scratch_instances,
            traversal.slot_counts,
            traversal.present_slots,
        )
    else:
        known_count, known_weight = _partition_by_threshold(
            column, threshold, instances[start:stop], traversal.scratch_instances
        )
    frame.split_id = split_id
    frame.start = start
    frame.known_stop = start + known_count
    frame.stop = stop
    frame.stack_top = max(stack_top, stop)
    frame.cursor = start
    frame.known_weight = known_weight


@jit_inline_kernel
def compute_branch_capacity(frame: Record) -> int:
    """Return the length that the instance array must have before `advance_to_next_branch` is called on `frame`."""
    max_copy_count = frame.stop - frame.start if frame.known_stop < frame.stop else 0
    return int(frame.stack_top + max_copy_count)


@jit_kernel
def advance_to_next_branch(instances: RecordArray, frame: Record) -> tuple[int, int, int, int]:
    """Advance `frame` to its next branch that has a known value. Its `cursor` must be below its `known_stop`.

    Returns:
        The slot of the branch, the start and stop of its range in `instances`, and its fixed-point known weight.
    """
    start = frame.cursor
    stop = start
    slot = np.int64(instances[start].slot)
    branch_weight = 0
    while stop < frame.known_stop and instances[stop].slot == slot:
        branch_weight += instances[stop].packed_label >> CLASS_BITS
        stop += 1
    frame.cursor = stop
    if frame.known_stop == frame.stop:
        return int(slot), start, stop, branch_weight

    copy_instances(instances[start:stop], instances[frame.stack_top :])
    missing_instances = instances[frame.known_stop : frame.stop]
    copies_start = frame.stack_top + stop - start
    copies = instances[copies_start:]
    fraction = branch_weight / frame.known_weight
    for i in range(len(missing_instances)):
        copies[i].row = missing_instances[i].row
        copies[i].packed_label = scale_label_weight(missing_instances[i].packed_label, fraction)
    return int(slot), frame.stack_top, copies_start + len(missing_instances), branch_weight


@jit_inline_kernel
def _partition_by_threshold(
    column: FloatArray, threshold: float, instances: RecordArray, scratch: RecordArray
) -> tuple[int, int]:
    """Sort `instances` in place into those at most `threshold`, those above it, and those with a missing value.

    `column` holds the field's value by row, and `scratch` must be longer than `instances`. Returns the count and the
    fixed-point weight of the instances with a known value.
    """
    # Looking up the values in a separate loop lets the cache misses overlap.
    for i in range(len(instances)):
        value = column[instances[i].row]
        instances[i].slot = (value > threshold) + _NUMERIC_MISSING_SLOT * np.isnan(value)
    left_count = np.uint64(0)
    right_count = np.uint64(0)
    missing_start = len(instances) + 1
    known_weight = 0
    for i in range(len(instances)):
        row = instances[i].row
        slot = instances[i].slot
        packed_label = instances[i].packed_label
        if slot == _NUMERIC_MISSING_SLOT:
            missing_start -= 1
            scratch[missing_start] = instances[i]
            continue
        # The instance is written to both sides and only the counters differ, which avoids a mispredicted branch.
        instances[left_count].row = row
        instances[left_count].slot = slot
        instances[left_count].packed_label = packed_label
        scratch[right_count].row = row
        scratch[right_count].slot = slot
        scratch[right_count].packed_label = packed_label
        left_count += np.uint64(slot == 0)
        right_count += np.uint64(slot)
        known_weight += packed_label >> CLASS_BITS
    known_count = int(np.int64(left_count + right_count))
    copy_instances(scratch[: np.int64(right_count)], instances[np.int64(left_count) :])
    copy_instances(scratch[missing_start : len(instances) + 1], instances[known_count:])
    return known_count, known_weight


@jit_inline_kernel
def _partition_by_category(
    column: FloatArray,
    group: IntArray,
    instances: RecordArray,
    scratch: RecordArray,
    slot_counts: IntArray,
    present_slots: IntArray,
) -> tuple[int, int]:
    """Sort `instances` by slot in place, with a counting sort whose cost depends only on the categories present.

    Args:
        column: The field's category code by row, or NaN.
        group: The ascending codes that go to slot 1. It is empty for a multiway split.
        scratch: Space for a copy of `instances`.
        slot_counts: One zero per slot, and one for missing values. It is zero again on return.
        present_slots: Scratch space of the same length.

    Returns:
        The count and the fixed-point weight of the instances with a known value.
    """
    missing_slot = len(slot_counts) - 1
    for i in range(len(instances)):
        value = column[instances[i].row]
        scratch[i] = instances[i]
        scratch[i].slot = missing_slot if np.isnan(value) else compute_grouped_slot(group, value, np.nan)
    present_count = 0
    known_weight = 0
    for i in range(len(instances)):
        slot = scratch[i].slot
        if slot_counts[slot] == 0:
            present_slots[present_count] = slot
            present_count += 1
        slot_counts[slot] += 1
        is_known = slot != missing_slot
        known_weight += (scratch[i].packed_label >> CLASS_BITS) * is_known
    known_count = len(instances) - slot_counts[missing_slot]
    _sort_present_slots(present_slots, present_count, slot_counts)

    # From here, `slot_counts` holds the next write position of each slot.
    position = 0
    for i in range(present_count):
        instance_count = slot_counts[present_slots[i]]
        slot_counts[present_slots[i]] = position
        position += instance_count
    for i in range(len(instances)):
        instances[np.uint64(slot_counts[scratch[i].slot])] = scratch[i]
        slot_counts[scratch[i].slot] += 1
    for i in range(present_count):
        slot_counts[present_slots[i]] = 0
    return known_count, known_weight


@jit_inline_kernel
def _sort_present_slots(present_slots: IntArray, present_count: int, slot_counts: IntArray) -> None:
    """Sort `present_slots[:present_count]`, which are the indices at which `slot_counts` is nonzero.

    A few slots are sorted by insertion. For many, scanning `slot_counts` is faster.
    """
    if present_count * present_count > 4 * len(slot_counts):
        position = 0
        for slot in range(len(slot_counts)):
            if slot_counts[slot]:
                present_slots[position] = slot
                position += 1
        return
    for i in range(1, present_count):
        while i and present_slots[i - 1] > present_slots[i]:
            present_slots[i - 1], present_slots[i] = present_slots[i], present_slots[i - 1]
            i -= 1
