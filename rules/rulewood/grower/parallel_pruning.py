"""Run pessimistic pruning on several threads. The large branches of a split are pruned concurrently, then the split."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from rulewood.core.tree import NO_INDEX
from rulewood.grower.jit import RecordArray, allocate_records, jit_kernel
from rulewood.grower.pessimistic_pruning import PruningState, prune_subtree
from rulewood.grower.traversal import (
    FRAME_DTYPE,
    INSTANCE_DTYPE,
    TraversalState,
    advance_to_next_branch,
    find_child_split,
    partition_instances,
)

# A split needs this many instances for its branches to be pruned concurrently, and a branch this many to be a task.
_MIN_PARALLEL_INSTANCES = 16_000
_MIN_TASK_INSTANCES = 1_000
# Each level of nested tasks holds another copy of its instances.
_MAX_PARALLEL_LEVELS = 6


def prune_splits(
    traversal: TraversalState, instances: RecordArray, confidence: float, is_complete: bool, thread_count: int
) -> None:
    """Prune `traversal.splits` in place.

    Args:
        instances: The result of `create_instances`. It is reordered in place.
        confidence: C4.5's confidence factor.
        is_complete: True if no value is missing.
    """
    if len(traversal.splits) == 0 or traversal.splits["field"][0] == NO_INDEX:
        return
    pruning = PruningState.from_split_count(len(traversal.splits), confidence, is_complete)
    min_parallel_instances = max(_MIN_PARALLEL_INSTANCES, len(instances) // (2 * thread_count))
    pruner = _ParallelPruner(traversal, pruning, thread_count, min_parallel_instances)
    parallel_levels = _MAX_PARALLEL_LEVELS if thread_count > 1 else 0
    pruner.prune_split(0, instances, 0, len(instances), parallel_levels)


class _ParallelPruner(NamedTuple):
    traversal: TraversalState
    pruning: PruningState
    thread_count: int
    min_parallel_instances: int

    def prune_split(
        self, split_id: int, instances: RecordArray, start: int, stop: int, parallel_levels: int
    ) -> RecordArray:
        """Prune the subtree that `instances[start:stop]` reach, with up to `parallel_levels` levels of nested tasks.

        Returns `instances` or an enlarged copy, with that range in the order that subtree raising above it relies on.
        """
        instance_count = stop - start
        if parallel_levels and instance_count >= self.min_parallel_instances:
            self._prune_branches(split_id, instances, start, stop, parallel_levels - 1)
        traversal = self.traversal.copy_for_thread(instance_count)
        trial_instances = allocate_records(instance_count, INSTANCE_DTYPE)
        pruning = self.pruning.copy_for_thread()
        return prune_subtree(traversal, instances, trial_instances, pruning, split_id, start, stop)

    def _prune_branches(
        self, split_id: int, instances: RecordArray, start: int, stop: int, parallel_levels: int
    ) -> None:
        """Prune the large child subtrees of a split concurrently, and mark them so that `prune_subtree` skips them."""
        frames = allocate_records(1, FRAME_DTYPE)
        _start_frame(self.traversal.copy_for_thread(stop - start), instances, frames, split_id, start, stop)
        has_missing_values = frames["known_stop"][0] < stop
        stack = instances
        if has_missing_values and len(instances) < 2 * stop - start:
            stack = _copy_range(instances, start, stop)

        tasks = []
        with ThreadPoolExecutor(self.thread_count) as pool:
            while frames["cursor"][0] < frames["known_stop"][0]:
                child_id, child_start, child_stop = _advance_frame(self.traversal.splits, stack, frames)
                if child_id == NO_INDEX or child_stop - child_start < _MIN_TASK_INSTANCES:
                    continue
                # Instances with a missing value are copied above a range, so each task then needs a separate array.
                task_instances = instances if self.pruning.is_complete else _copy_range(stack, child_start, child_stop)
                future = pool.submit(
                    self.prune_split, child_id, task_instances, child_start, child_stop, parallel_levels
                )
                tasks.append((child_id, slice(child_start, child_stop), future))

        for child_id, child_range, future in tasks:
            task_instances = future.result()
            if task_instances is not instances and not has_missing_values:
                _view_as_bytes(instances)[child_range] = _view_as_bytes(task_instances)[child_range]
            self.pruning.split_states["is_already_pruned"][child_id] = True


def _copy_range(instances: RecordArray, start: int, stop: int) -> RecordArray:
    """Return a new array that has `instances[start:stop]` at the same indices, and as much free capacity above them.

    The rest of the array uses no physical memory until it is written.
    """
    copy = allocate_records(2 * stop - start, INSTANCE_DTYPE)
    _view_as_bytes(copy)[start:stop] = _view_as_bytes(instances)[start:stop]
    return copy


def _view_as_bytes(instances: RecordArray) -> RecordArray:
    """Return a view of opaque elements, which NumPy copies in bulk. It copies records field by field."""
    return np.asarray(instances).view(f"V{INSTANCE_DTYPE.itemsize}")


@jit_kernel
def _start_frame(
    traversal: TraversalState, instances: RecordArray, frames: RecordArray, split_id: int, start: int, stop: int
) -> None:
    """Partition `instances[start:stop]` at split `split_id`, and initialize `frames[0]` to visit its branches."""
    partition_instances(traversal, instances, frames[0], split_id, start, stop, stop)


@jit_kernel
def _advance_frame(splits: RecordArray, instances: RecordArray, frames: RecordArray) -> tuple[int, int, int]:
    """Advance `frames[0]` to its next branch. Return the branch's split id or `NO_INDEX`, and its instance range."""
    slot, start, stop, _ = advance_to_next_branch(instances, frames[0])
    return find_child_split(splits, frames[0].split_id, slot), start, stop
