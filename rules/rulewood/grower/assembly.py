"""Convert linked splits to a `Tree`, by making the leaves explicit and computing the class weights of every node."""

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.sparse_matrix import build_matrix
from rulewood.core.tree import NO_INDEX, Tree, compute_route_offsets, find_heaviest_children
from rulewood.grower.jit import RecordArray, allocate_records, ensure_capacity, jit_allocating_kernel, jit_kernel
from rulewood.grower.traversal import (
    FRAME_DTYPE,
    TraversalState,
    advance_to_next_branch,
    compute_branch_capacity,
    find_child_split,
    partition_instances,
    sum_instance_weights,
)
from rulewood.grower.weights import UNIT_WEIGHT

_TREE_NODE_DTYPE = np.dtype(
    [
        ("parent", "i8"),  # The index of the parent node.
        ("slot", "i8"),  # `NO_INDEX` for the one leaf that represents all empty slots of its parent.
        ("split_id", "i8"),  # `NO_INDEX` for a leaf.
    ]
)
# The nonzero fixed-point weight of one class at one node.
_ENTRY_DTYPE = np.dtype([("node", "i4"), ("class_index", "i4"), ("weight", "i8")])


def assemble_tree(traversal: TraversalState, instances: RecordArray, category_counts: IntArray) -> Tree:
    """Return the tree of `traversal.splits`, in which unknown values take the heaviest branch.

    Args:
        instances: The result of `create_instances`, which provides the node weights. It is reordered in place.
        category_counts: Shape (field_count,). It is 0 for a numeric field.
    """
    splits = traversal.splits
    root_split_id = 0 if len(splits) and splits["field"][0] != NO_INDEX else NO_INDEX
    is_grouped = splits["group_start"] < splits["group_stop"]
    branch_counts = np.where(is_grouped, 2, np.maximum(category_counts, 2)[splits["field"]])
    frames = allocate_records(len(splits) + 1, FRAME_DTYPE)
    nodes, entries = _collect_nodes(
        traversal,
        instances,
        branch_counts,
        root_split_id,
        frames,
        np.empty(len(frames), np.int64),
        np.empty(len(frames), np.int64),
        allocate_records(1, _TREE_NODE_DTYPE),
        allocate_records(1, _ENTRY_DTYPE),
    )
    shape = (len(nodes), len(traversal.class_weights))
    weights = build_matrix(shape, entries["node"], entries["class_index"], entries["weight"] / UNIT_WEIGHT)
    parents = np.ascontiguousarray(nodes["parent"])
    # The split id of a leaf is -1, which selects the appended element.
    fields = np.append(splits["field"], NO_INDEX)[nodes["split_id"]]
    thresholds = np.append(splits["threshold"], np.nan)[nodes["split_id"]]
    route_offsets = compute_route_offsets(fields, category_counts)
    routes = np.full(route_offsets[-1], NO_INDEX)
    _fill_routes(traversal, nodes, route_offsets, routes)
    return Tree(parents, fields, thresholds, route_offsets, routes, find_heaviest_children(parents, weights), weights)


@jit_kernel
def _fill_routes(traversal: TraversalState, nodes: RecordArray, route_offsets: IntArray, routes: IntArray) -> None:
    """Write the child node of every slot to `routes`, which must be filled with `NO_INDEX` on entry.

    `nodes` comes from `_collect_nodes`. `route_offsets` has shape (node_count + 1,) and delimits each node's routes.
    """
    for node in range(1, len(nodes)):
        parent = nodes[node].parent
        slot = nodes[node].slot
        split = traversal.splits[nodes[parent].split_id]
        parent_routes = routes[route_offsets[parent] : route_offsets[parent + 1]]
        is_grouped = split.group_start < split.group_stop
        if slot == NO_INDEX or (is_grouped and slot == 0):
            for code in range(len(parent_routes)):
                if parent_routes[code] == NO_INDEX:
                    parent_routes[code] = node
        elif is_grouped:
            for i in range(split.group_start, split.group_stop):
                parent_routes[traversal.category_groups[i]] = node
        else:
            parent_routes[slot] = node


@jit_allocating_kernel
def _collect_nodes(
    traversal: TraversalState,
    instances: RecordArray,
    branch_counts: IntArray,
    root_split_id: int,
    frames: RecordArray,
    node_by_depth: IntArray,
    remaining_branches: IntArray,
    nodes: RecordArray,
    entries: RecordArray,
) -> tuple[RecordArray, RecordArray]:
    """Send `instances` through the splits, and list every node that they reach in depth-first order.

    Args:
        branch_counts: Shape (split_count,). The number of branches of each split, including empty ones.
        root_split_id: `NO_INDEX` if the tree is a single leaf.
        frames: Scratch space of shape (split_count + 1,), of `FRAME_DTYPE`.
        node_by_depth: Scratch space of the same shape, for the node of each frame.
        remaining_branches: The same, for each frame's number of unvisited branches.
        nodes: The initial output buffer, of `_TREE_NODE_DTYPE`. It is replaced when it is full.
        entries: The same for the weights, of `_ENTRY_DTYPE`.

    Returns:
        The nodes, and their nonzero class weights.
    """
    class_weights = traversal.class_weights
    entry_count = 0
    node_count = 0
    depth = 0

    # These variables describe the next node to add.
    parent = NO_INDEX
    slot = 0
    split_id = root_split_id
    start = 0
    stop = len(instances)
    stack_top = len(instances)
    while True:
        nodes = ensure_capacity(nodes, node_count + 1)
        entries = ensure_capacity(entries, entry_count + len(class_weights))
        nodes[node_count].parent = parent
        nodes[node_count].slot = slot
        nodes[node_count].split_id = split_id
        sum_instance_weights(instances[start:stop], class_weights)
        for class_index in range(len(class_weights)):
            if class_weights[class_index]:
                entries[entry_count].node = node_count
                entries[entry_count].class_index = class_index
                entries[entry_count].weight = class_weights[class_index]
                entry_count += 1
        if split_id != NO_INDEX:
            partition_instances(traversal, instances, frames[depth], split_id, start, stop, stack_top)
            node_by_depth[depth] = node_count
            remaining_branches[depth] = branch_counts[split_id]
            depth += 1
        node_count += 1

        while depth and frames[depth - 1].cursor == frames[depth - 1].known_stop and remaining_branches[depth - 1] == 0:
            depth -= 1
        if depth == 0:
            return nodes[:node_count], entries[:entry_count]

        frame = frames[depth - 1]
        parent = node_by_depth[depth - 1]
        if frame.cursor < frame.known_stop:
            instances = ensure_capacity(instances, compute_branch_capacity(frame))
            slot, start, stop, _ = advance_to_next_branch(instances, frame)
            split_id = find_child_split(traversal.splits, frame.split_id, slot)
            stack_top = frame.stack_top
            remaining_branches[depth - 1] -= 1
        else:
            # The remaining branches have no instances, and share one leaf.
            slot = NO_INDEX
            split_id = NO_INDEX
            start = 0
            stop = 0
            remaining_branches[depth - 1] = 0
