"""The grower's memory: a stack of pending nodes, each of which owns one range of every column.

The node on top of the stack owns the highest range. Its children can therefore replace it in place, and use the free
capacity above it for the copies of instances whose value is missing.
"""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.tree import NO_INDEX
from rulewood.grower.jit import RecordArray, allocate_records
from rulewood.grower.presort import FieldCatalog
from rulewood.grower.sorting import RankArray
from rulewood.grower.split_search import CANDIDATE_DTYPE

# A node and its children together never need more than this many times the node's length.
_CAPACITY_FACTOR = 3

_NODE_DTYPE = np.dtype(
    [
        ("start", "i8"),  # The node owns [start, start + length) of every column.
        ("length", "i8"),
        ("parent", "i8"),  # The id of the parent split.
        ("slot", "i8"),  # The slot of the parent split that leads to this node.
        ("depth", "i8"),
        ("split_id", "i8"),  # `NO_INDEX` until a split is selected.
        ("cursor", "i8"),  # The position in the split column at which the next child's instances start.
    ]
)

SPLIT_DTYPE = np.dtype(
    [
        ("parent", "i8"),  # The id of the parent split, or `NO_INDEX` at the root.
        ("slot", "i8"),  # The slot of the parent split that leads to this split.
        ("field", "i8"),
        ("threshold", "f8"),  # NaN for a categorical field.
        # A grouped split sends the codes in this range of `category_groups` to slot 1, and all others to slot 0.
        ("group_start", "i8"),
        ("group_stop", "i8"),
        ("error_reduction", "i8"),  # The fixed-point weight of the training errors that the split removes.
    ]
)

_CHILD_DTYPE = np.dtype(
    [
        ("start", "i8"),  # The start of the child's range in the arena.
        # The child's instances with a known value are `known_count` entries of the split column from `source_start`.
        ("source_start", "i8"),
        ("known_count", "i8"),
        ("is_pending", "i8"),  # 0 if the child is a leaf.
    ]
)

_STATE_DTYPE = np.dtype(
    [
        ("capacity_factor", "i8"),  # A node and its children need up to this many times the node's length.
        ("pending_count", "i8"),  # The number of nodes on `node_stack`.
        ("split_count", "i8"),
        ("group_code_count", "i8"),  # The number of elements of `category_groups` in use.
        ("class_count", "i8"),  # The number of classes present at the top node.
        # The next five fields describe the node that is being partitioned among `children`.
        ("parent_start", "i8"),
        ("parent_length", "i8"),
        ("known_count", "i8"),
        ("child_count", "i8"),
        ("is_binary", "i8"),
        ("leaf_weight", "i8"),  # The total weight of the finished leaves, which measures progress.
    ]
)


class Arena(NamedTuple):
    """The arrays in which one tree or subtree is grown. Instance indices are relative to the start of their node."""

    sorted_entries: IntArray  # (field_count, capacity): used by sorted fields.
    ranks: RankArray  # (field_count, capacity): used by histogram fields.
    packed_labels: IntArray  # (capacity,)
    node_stack: RecordArray  # (capacity,), of `_NODE_DTYPE`.
    splits: RecordArray  # Of `SPLIT_DTYPE`.
    category_groups: IntArray  # Category codes, in ascending order within each split.
    state: RecordArray  # (1,), of `_STATE_DTYPE`.
    class_weights: IntArray  # (3, class_count): the top node's weight per class, then two scratch rows.
    candidates: RecordArray  # (field_count,), of `CANDIDATE_DTYPE`.
    children: RecordArray  # Of `_CHILD_DTYPE`.

    # These arrays have shape (instance_count,), and describe the split of the top node.
    split_column: IntArray  # The sorted column of the split's field.
    source_indices: IntArray  # The instance at each position of the split column.
    target_indices: IntArray  # Each instance's position in the split column, or in its child after a multiway split.
    child_indices: IntArray  # Each instance's index in `children`, after a multiway split.
    grouped_column: IntArray  # For a grouped split, the split column reordered by group.

    @classmethod
    def from_root_labels(cls, packed_labels: IntArray, field_count: int, class_count: int, is_complete: bool) -> Arena:
        """Return an arena with one pending node, whose `sorted_entries` and `ranks` the caller must fill.

        Unless `is_complete` says that no value is missing, the arena has spare capacity for copied instances. That
        capacity uses no physical memory until it is written.
        """
        instance_count = len(packed_labels)
        capacity = instance_count if is_complete else instance_count * (_CAPACITY_FACTOR + 1)
        arena = cls(
            sorted_entries=np.empty((field_count, capacity), np.int64),
            ranks=np.empty((field_count, capacity), np.uint16),
            packed_labels=np.empty(capacity, np.int64),
            node_stack=allocate_records(capacity, _NODE_DTYPE),
            splits=allocate_records(instance_count, SPLIT_DTYPE),
            category_groups=np.empty(2 * instance_count, np.int64),
            state=allocate_records(1, _STATE_DTYPE),
            class_weights=np.empty((3, class_count), np.int64),
            candidates=allocate_records(field_count, CANDIDATE_DTYPE),
            children=allocate_records(instance_count, _CHILD_DTYPE),
            split_column=np.empty(instance_count, np.int64),
            source_indices=np.empty(instance_count, np.uint32),
            target_indices=np.empty(instance_count, np.int32),
            child_indices=np.empty(instance_count, np.int32),
            grouped_column=np.empty(instance_count, np.int64),
        )
        arena.packed_labels[:instance_count] = packed_labels
        arena.node_stack[0] = (0, instance_count, NO_INDEX, 0, 0, NO_INDEX, 0)
        arena.state["capacity_factor"] = 1 if is_complete else _CAPACITY_FACTOR
        arena._reset_state(pending_count=1)
        return arena

    @property
    def max_node_length(self) -> int:
        """The number of instances that the arena was allocated for."""
        return len(self.target_indices)

    @property
    def pending_nodes(self) -> RecordArray:
        """A view of the nodes on the stack, from bottom to top."""
        return self.node_stack[: self.state["pending_count"][0]]

    def transfer_nodes(self, target: Arena, catalog: FieldCatalog) -> None:
        """Move as many nodes as fit from the top of the stack to the idle arena `target`.

        Their parent splits stay in this arena, and `target` refers to each as `NO_INDEX - 1 - parent`.
        """
        nodes = self.pending_nodes
        stop = int(nodes["start"][-1] + nodes["length"][-1])
        kept_count = int(nodes["start"].searchsorted(stop - target.max_node_length))
        moved_nodes = nodes[kept_count:]
        moved_count = len(moved_nodes)
        start = int(moved_nodes["start"][0])
        target._copy_instances(self, start, stop - start, catalog)
        target.node_stack[:moved_count] = moved_nodes
        target.node_stack["start"][:moved_count] -= start
        target.node_stack["parent"][:moved_count] = NO_INDEX - 1 - moved_nodes["parent"]
        target._reset_state(pending_count=moved_count)
        self.state["pending_count"] = kept_count

    def expand_capacity(self, catalog: FieldCatalog) -> Arena:
        """Return an arena in which the full arrays have twice the capacity, and the other arrays are shared."""
        nodes = self.pending_nodes
        if self.state["split_count"][0] == len(self.splits):
            return self._replace(splits=np.tile(self.splits, 2))
        if self.state["group_code_count"][0] + nodes["length"][-1] > len(self.category_groups):
            return self._replace(category_groups=np.tile(self.category_groups, 2))
        used_length = int(nodes["start"][-1] + nodes["length"][-1])
        capacity = 2 * len(self.packed_labels)
        enlarged = self._replace(
            sorted_entries=np.empty((len(self.sorted_entries), capacity), np.int64),
            ranks=np.empty((len(self.ranks), capacity), np.uint16),
            packed_labels=np.empty(capacity, np.int64),
            node_stack=allocate_records(capacity, _NODE_DTYPE),
        )
        enlarged._copy_instances(self, 0, used_length, catalog)
        enlarged.node_stack[: len(nodes)] = nodes
        return enlarged

    def _reset_state(self, pending_count: int) -> None:
        capacity_factor = self.state["capacity_factor"][0]
        self.state[0] = 0
        self.state["capacity_factor"] = capacity_factor
        self.state["pending_count"] = pending_count

    def _copy_instances(self, source: Arena, start: int, length: int, catalog: FieldCatalog) -> None:
        """Copy `length` instances from `start` in `source` to the beginning of this arena."""
        stop = start + length
        self.packed_labels[:length] = source.packed_labels[start:stop]
        for field, uses_histogram in enumerate(catalog.field_info["uses_histogram"].tolist()):
            if uses_histogram:
                self.ranks[field, :length] = source.ranks[field, start:stop]
            else:
                self.sorted_entries[field, :length] = source.sorted_entries[field, start:stop]
