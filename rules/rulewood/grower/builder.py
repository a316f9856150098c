"""Build a tree: grow its splits, prune them, and assemble the result.

Growth yields an array of splits, in which a branch that leads to no split is a leaf. A large node is processed by all
threads, each taking some of the fields. Small nodes move to a separate arena, where one thread grows their whole
subtrees within the CPU cache.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.memory import trim_heap
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.grower.arena import SPLIT_DTYPE, Arena
from rulewood.grower.assembly import assemble_tree
from rulewood.grower.jit import THREAD_COUNT, RecordArray, allocate_records
from rulewood.grower.node_expansion import (
    ARENA_FULL,
    PARTITION_STEP,
    PREPARE_STEP,
    SEARCH_STEP,
    SPLIT_STEP,
    ThreadState,
    run_steps,
)
from rulewood.grower.parallel_pruning import prune_splits
from rulewood.grower.params import UNLIMITED, TreeParams, WeightedSample
from rulewood.grower.pessimistic_pruning import link_splits
from rulewood.grower.presort import FieldCatalog, presort_fields
from rulewood.grower.traversal import TraversalState, create_instances

# These sizes count values, that is, instances times fields.
# For a sample of at least this size, free heap memory is returned to the operating system before and after growth.
_MIN_HEAP_TRIM_SIZE = 5_000_000
# The size of the subtrees that one thread grows alone is chosen between these bounds.
_MIN_SUBTREE_SIZE = 100_000
_MAX_SUBTREE_SIZE = 1_000_000

type ProgressCallback = Callable[[float], None]


class GrownSplits(NamedTuple):
    """An unpruned tree without its leaves."""

    splits: RecordArray  # Of `SPLIT_DTYPE`. Each split comes after its parent.
    category_groups: IntArray  # The category codes that grouped splits refer to.

    @classmethod
    def from_arena(cls, arena: Arena) -> GrownSplits:
        """Copy the splits out of `arena`, so that it can be reused or freed."""
        state = arena.state[0]
        splits = arena.splits[: state["split_count"]].copy()
        category_groups = arena.category_groups[: state["group_code_count"]].copy()
        return cls(splits, category_groups)


def _ignore_progress(fraction: float) -> None:
    pass


def build_tree(
    sample: WeightedSample,
    params: TreeParams,
    *,
    confidence: float | None = None,
    thread_count: int = THREAD_COUNT,
    progress: ProgressCallback = _ignore_progress,
) -> Tree:
    """Grow a tree on `sample`, and prune it by pessimistic error if `confidence` is given.

    Args:
        confidence: C4.5's confidence factor for pruning.
        thread_count: The number of threads, which does not affect the tree.
        progress: Called during multithreaded growth with the fraction of the weight that has reached a leaf.
    """
    is_complete = not np.isnan(sample.values.min())
    is_large = sample.values.size >= _MIN_HEAP_TRIM_SIZE
    if is_large:
        trim_heap()
    grown = grow_splits(sample, params, is_complete, thread_count, progress)
    if is_large:
        trim_heap()
    linked_splits = link_splits(grown.splits, collapse=confidence is not None)
    traversal = TraversalState.from_sample(sample, linked_splits, grown.category_groups)
    if confidence is not None:
        prune_splits(traversal, create_instances(sample), confidence, is_complete, thread_count)
    return assemble_tree(traversal, create_instances(sample), sample.category_counts)


def grow_splits(
    sample: WeightedSample,
    params: TreeParams,
    is_complete: bool,
    thread_count: int,
    progress: ProgressCallback = _ignore_progress,
    presort: Callable[..., FieldCatalog] = presort_fields,
) -> GrownSplits:
    """Return the splits of the unpruned tree.

    Args:
        is_complete: True if no value of `sample` is missing.
        progress: Called during multithreaded growth with the fraction of the weight that has reached a leaf.
        presort: A function with the signature of `presort_fields`.
    """
    params = params._replace(class_count=sample.class_count)
    grower = _Grower(sample, params, is_complete, presort)
    # Sampling fields and limiting the fields on a path both need the whole tree in one arena.
    needs_single_arena = params.sampled_field_count > 0 or params.max_path_fields < UNLIMITED
    if thread_count == 1 or sample.values.size <= _MIN_SUBTREE_SIZE or needs_single_arena:
        return grower.grow_serially()
    with ThreadPoolExecutor(thread_count) as pool:
        return grower.grow_in_parallel(pool, thread_count, progress)


class _Grower:
    """Grows the splits of one tree, on one thread or on several."""

    def __init__(
        self, sample: WeightedSample, params: TreeParams, is_complete: bool, presort: Callable[..., FieldCatalog]
    ) -> None:
        self._sample = sample
        self._params = params
        self._is_complete = is_complete
        self._presort = presort
        self._field_count = len(sample.values)
        self._max_category_count = int(sample.category_counts.max())
        self._finished_weights: list[int] = []  # One per finished task, because appending is thread-safe.

    def grow_serially(self) -> GrownSplits:
        """Grow the whole tree in one arena, on the calling thread."""
        arena = self._create_arena(self._sample.packed_labels)
        catalog = self._presort(self._sample, self._params.use_mdl_correction, arena.sorted_entries, arena.ranks)
        thread_state = ThreadState.from_arena(arena, self._max_category_count)
        return self._grow_pending_nodes(arena, catalog, thread_state)

    def grow_in_parallel(self, pool: ThreadPoolExecutor, thread_count: int, progress: ProgressCallback) -> GrownSplits:
        """Expand large nodes with all threads of `pool`, and submit small nodes to it as separate tasks."""
        sample = self._sample
        arena = self._create_arena(sample.packed_labels)
        catalog = self._presort(sample, self._params.use_mdl_correction, arena.sorted_entries, arena.ranks, pool.map)
        thread_states = self._create_thread_states(arena, catalog, thread_count)
        subtree_size = min(max(sample.values.size // (4 * thread_count), _MIN_SUBTREE_SIZE), _MAX_SUBTREE_SIZE)
        max_subtree_length = subtree_size // self._field_count
        total_weight = int(sample.weights.sum())

        # Newly allocated memory is slow to touch, so the tasks reuse a fixed number of arenas in rotation.
        workspace_count = 2 * thread_count
        workspaces: list[tuple[Arena, ThreadState]] = []
        futures: list[Future[GrownSplits]] = []
        state = arena.state[0]
        while state["pending_count"]:
            top_node = arena.node_stack[state["pending_count"] - 1]
            if top_node["length"] <= max_subtree_length:
                if len(futures) < workspace_count:
                    task_arena = self._create_arena(arena.packed_labels[:max_subtree_length])
                    workspaces.append((task_arena, ThreadState.from_arena(task_arena, self._max_category_count)))
                else:
                    futures[-workspace_count].result()  # Wait for the previous task in the next workspace.
                task_arena, task_state = workspaces[len(futures) % workspace_count]
                arena.transfer_nodes(task_arena, catalog)
                futures.append(pool.submit(self._grow_pending_nodes, task_arena, catalog, task_state))
            elif self._expand_node_in_parallel(pool, arena, catalog, thread_states) == ARENA_FULL:
                arena = arena.expand_capacity(catalog)
            finished_weight = state["leaf_weight"] + sum(self._finished_weights)
            progress(finished_weight / total_weight)
        return _merge_subtrees(GrownSplits.from_arena(arena), [future.result() for future in futures])

    def _create_arena(self, packed_labels: IntArray) -> Arena:
        return Arena.from_root_labels(packed_labels, self._field_count, self._params.class_count, self._is_complete)

    def _create_thread_states(self, arena: Arena, catalog: FieldCatalog, thread_count: int) -> list[ThreadState]:
        """Divide the fields among threads, with an equal share of the sorted fields, which are more expensive."""
        field_order = catalog.field_info["uses_histogram"].argsort(kind="stable")
        thread_states = []
        for field_offset in range(min(thread_count, self._field_count)):
            thread_state = ThreadState.from_arena(arena, self._max_category_count, field_offset, thread_count)
            thread_state.field_order[:] = field_order
            thread_states.append(thread_state)
        return thread_states

    def _grow_pending_nodes(self, arena: Arena, catalog: FieldCatalog, thread_state: ThreadState) -> GrownSplits:
        """Grow the whole subtree of every node in `arena`, on the calling thread."""
        while run_steps(arena, catalog, self._params, thread_state, PREPARE_STEP, UNLIMITED) == ARENA_FULL:
            arena = arena.expand_capacity(catalog)
        self._finished_weights.append(int(arena.state["leaf_weight"][0]))
        return GrownSplits.from_arena(arena)

    def _expand_node_in_parallel(
        self, pool: ThreadPoolExecutor, arena: Arena, catalog: FieldCatalog, thread_states: list[ThreadState]
    ) -> int:
        """Expand the top node and return `PREPARE_STEP`, or return `ARENA_FULL` if it needs more capacity."""
        run_on_arena = partial(run_steps, arena, catalog, self._params)
        step = run_on_arena(thread_states[0], PREPARE_STEP, 1)
        while step in {SEARCH_STEP, SPLIT_STEP, PARTITION_STEP}:
            if step == SPLIT_STEP:
                step = run_on_arena(thread_states[0], step, 1)
            else:
                futures = [pool.submit(run_on_arena, thread_state, step, 1) for thread_state in thread_states]
                (step,) = {future.result() for future in futures}
        return step


def _merge_subtrees(top: GrownSplits, subtrees: list[GrownSplits]) -> GrownSplits:
    """Concatenate the top of a tree with its `subtrees`, whose parent ids and group ranges are renumbered in place."""
    split_count = len(top.splits)
    group_code_count = len(top.category_groups)
    for splits, category_groups in subtrees:
        # A negative parent refers to a split in `top`; see `Arena.transfer_nodes`.
        parents = splits["parent"]
        parents[:] = np.where(parents < 0, NO_INDEX - 1 - parents, parents + split_count)
        splits["group_start"] += group_code_count
        splits["group_stop"] += group_code_count
        split_count += len(splits)
        group_code_count += len(category_groups)
    fragments = [top, *subtrees]
    merged_splits = allocate_records(split_count, SPLIT_DTYPE)
    np.concatenate([fragment.splits for fragment in fragments], out=merged_splits)
    merged_groups = np.concatenate([fragment.category_groups for fragment in fragments])
    return GrownSplits(merged_splits, merged_groups)
