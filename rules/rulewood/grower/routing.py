"""Route batches of rows through a finished tree, and select the branches that missing values take.

Throughout this module, `values` has shape (field_count, row_count), with NaN for a missing value. The *missing branch*
of a split is the child that takes rows without a value, which is stored in `Tree.unknown`.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.lazy_matrix import deduplicate_rows
from rulewood.core.tree import NO_INDEX, RoutingArrays, Tree, find_heaviest_children
from rulewood.grower.jit import THREAD_COUNT, jit_allocating_kernel, jit_inline_kernel, jit_kernel
from rulewood.grower.params import WeightedSample
from rulewood.grower.traversal import compute_slot
from rulewood.grower.weights import CLASS_BITS, CLASS_MASK

# This many rows descend together, one level at a time, so that their memory reads overlap.
_BLOCK_SIZE = 256
_MIN_ROWS_PER_THREAD = 100_000


def find_leaves(tree: Tree, values: FloatArray, rows: IntArray | None = None, start: int = 0) -> IntArray:
    """Return the leaf that each row reaches, or the split node that rejects its missing value.

    Args:
        rows: The indices of the rows to route. The default is all rows of `values`.
        start: The node at which the rows start.
    """
    if rows is None:
        rows = np.arange(values.shape[1])
    nodes = np.full(len(rows), start)
    _route_rows_in_parallel(tree.routing_arrays, values, rows, nodes, follow_missing=True)
    return nodes


def blend_predictions(tree: Tree, predictions: FloatArray, values: FloatArray) -> FloatArray:
    """Return each row's weighted average of leaf `predictions`, where a missing value follows every branch.

    Branches are weighted by their fraction of the training weight. `predictions` has shape (node_count, output_count),
    and the result has shape (row_count, output_count).
    """
    blended = np.zeros((values.shape[1], predictions.shape[1]))
    _accumulate_blended_predictions(tree.routing_arrays, tree.branch_fractions, predictions, values, blended)
    return blended


def fit_missing_branches(tree: Tree, sample: WeightedSample, class_losses: FloatArray) -> Tree:
    """Return `tree` with each missing branch set to minimize the loss of the instances that arrive without a value.

    Splits are fitted from the root down, and use their heaviest branch until then. `class_losses` has shape
    (node_count, class_count), and holds the loss per row of each class at each node.
    """
    missing_branches, _ = _evaluate_missing_branches(tree, sample, class_losses, fixed_branches=tree.unknown[:0])
    return replace(tree, unknown=missing_branches)


def compute_missing_losses(tree: Tree, sample: WeightedSample, class_losses: FloatArray) -> IntArray:
    """Return each node's loss if it were its parent's missing branch, when instances arrive by the current branches.

    `class_losses` is as in `fit_missing_branches`. The result is fixed-point with shape (node_count,), and is
    `NO_INDEX` where no instance reaches the parent without a value.
    """
    _, losses = _evaluate_missing_branches(tree, sample, class_losses, fixed_branches=tree.unknown)
    return losses


def select_missing_branches(tree: Tree, losses: IntArray) -> Tree:
    """Return `tree` with the missing branches of lowest loss, or the heaviest branches where no loss is known.

    `losses` comes from `compute_missing_losses`, and may be summed over several samples.
    """
    routing = _route_missing_to_heaviest(tree)
    node_weights = tree.weights.sum(axis=1)
    for node in np.unique(tree.parent[losses != NO_INDEX]).tolist():
        routing.unknown[node] = _find_lowest_loss_child(routing, node, losses, node_weights)
    return replace(tree, unknown=routing.unknown)


def _route_missing_to_heaviest(tree: Tree) -> RoutingArrays:
    """Return the routing arrays of `tree`, with a new array of missing branches that holds the heaviest children."""
    return tree.routing_arrays._replace(unknown=find_heaviest_children(tree.parent, tree.weights))


def _evaluate_missing_branches(
    tree: Tree, sample: WeightedSample, class_losses: FloatArray, fixed_branches: IntArray
) -> tuple[IntArray, IntArray]:
    """Return each node's missing branch and loss. The branches minimize the loss if `fixed_branches` is empty."""
    routing = _route_missing_to_heaviest(tree)
    node_weights = tree.weights.sum(axis=1)
    rows = np.arange(len(sample.classes))
    nodes = np.zeros_like(rows)
    scratch = np.empty((3, len(rows)), np.int64)
    list_heads, losses = np.full((2, len(node_weights)), NO_INDEX)
    _route_rows_in_parallel(routing, sample.values, rows, nodes, follow_missing=False)
    _resolve_missing_branches(
        routing,
        sample.values,
        sample.packed_labels,
        *deduplicate_rows(class_losses),
        node_weights,
        nodes,
        list_heads,
        losses,
        fixed_branches,
        scratch,
    )
    return routing.unknown, losses


def _route_rows_in_parallel(
    routing: RoutingArrays, values: FloatArray, rows: IntArray, nodes: IntArray, follow_missing: bool
) -> None:
    """Run `_route_rows`, on several threads if there are enough rows."""
    thread_count = min(THREAD_COUNT, len(rows) // _MIN_ROWS_PER_THREAD)
    if thread_count < 2:
        _route_rows(routing, values, rows, nodes, follow_missing)
        return

    def route_chunk(chunk_rows: IntArray, chunk_nodes: IntArray) -> None:
        _route_rows(routing, values, chunk_rows, chunk_nodes, follow_missing)

    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(route_chunk, np.array_split(rows, thread_count), np.array_split(nodes, thread_count)))


@jit_kernel
def _resolve_missing_branches(
    routing: RoutingArrays,
    values: FloatArray,
    packed_labels: IntArray,
    class_losses: FloatArray,
    loss_indices: IntArray,
    node_weights: FloatArray,
    nodes: IntArray,
    list_heads: IntArray,
    losses: IntArray,
    fixed_branches: IntArray,
    scratch: IntArray,
) -> None:
    """Fill `losses` and set the missing branches in `routing`, from the root down.

    Each split has a linked list of the rows that stopped there, and routes them onward once its branch is selected.

    Args:
        packed_labels: Shape (row_count,).
        class_losses: Shape (distinct_count, class_count). The loss per row of each class.
        loss_indices: Shape (node_count,). Each node's index in `class_losses`.
        node_weights: Shape (node_count,), in rows.
        nodes: Shape (row_count,). Each row's leaf, or the first split whose value it lacks. It is updated in place.
        list_heads: Scratch space of shape (node_count,), filled with `NO_INDEX`.
        losses: Output of shape (node_count,), filled with `NO_INDEX`. See `compute_missing_losses`.
        fixed_branches: Shape (node_count,) to impose these missing branches, or empty to minimize the loss.
        scratch: Shape (3, row_count).
    """
    next_rows = scratch[0]
    for row in range(len(nodes)):
        next_rows[row] = list_heads[nodes[row]]
        list_heads[nodes[row]] = row
    for node in range(len(node_weights)):
        if routing.field[node] == NO_INDEX or list_heads[node] == NO_INDEX:
            continue
        row_count = 0
        row = list_heads[node]
        while row != NO_INDEX:
            scratch[1, row_count] = row
            row = next_rows[row]
            row_count += 1
        rows = scratch[1][:row_count]
        reached_nodes = scratch[2][:row_count]

        for route in range(routing.first_route[node], routing.first_route[node + 1]):
            child = routing.routes[route]
            if node_weights[child] > 0 and losses[child] == NO_INDEX:
                _route_rows_from(child, routing, values, rows, reached_nodes, True)
                loss = 0  # The sum is an integer, so it does not depend on the row order.
                for i in range(row_count):
                    packed_label = packed_labels[rows[i]]
                    class_loss = class_losses[loss_indices[reached_nodes[i]], packed_label & CLASS_MASK]
                    loss += int(class_loss * (packed_label >> CLASS_BITS))
                losses[child] = loss
        if len(fixed_branches):
            routing.unknown[node] = fixed_branches[node]
        else:
            routing.unknown[node] = _find_lowest_loss_child(routing, node, losses, node_weights)

        _route_rows_from(routing.unknown[node], routing, values, rows, reached_nodes, False)
        for i in range(row_count):
            row = rows[i]
            reached_node = reached_nodes[i]
            nodes[row] = reached_node
            next_rows[row] = list_heads[reached_node]
            list_heads[reached_node] = row


@jit_kernel
def _find_lowest_loss_child(routing: RoutingArrays, node: int, losses: IntArray, node_weights: FloatArray) -> int:
    """Return the child of `node` with the lowest loss, or `NO_INDEX` if none has a loss. The heavier child wins a tie.

    `losses` and `node_weights` have shape (node_count,).
    """
    best_child = NO_INDEX
    for route in range(routing.first_route[node], routing.first_route[node + 1]):
        child = routing.routes[route]
        if losses[child] != NO_INDEX and (
            best_child == NO_INDEX
            or (losses[child], -node_weights[child]) < (losses[best_child], -node_weights[best_child])
        ):
            best_child = child
    return best_child


@jit_inline_kernel
def _route_rows_from(
    start_node: int, routing: RoutingArrays, values: FloatArray, rows: IntArray, nodes: IntArray, follow_missing: bool
) -> None:
    """Run `_route_rows` with every row starting at `start_node`, so that `nodes` is only an output."""
    for i in range(len(nodes)):
        nodes[i] = start_node
    _route_rows(routing, values, rows, nodes, follow_missing)


@jit_kernel
def _route_rows(
    routing: RoutingArrays, values: FloatArray, rows: IntArray, nodes: IntArray, follow_missing: bool
) -> None:
    """Move each row `rows[i]` down the tree from `nodes[i]`, and store the node at which it stops in `nodes[i]`.

    A row stops at a leaf or at a split whose value it lacks. With `follow_missing`, it takes that split's missing
    branch instead, if there is one.
    """
    for block_start in range(0, len(rows), _BLOCK_SIZE):
        has_moved = True
        while has_moved:
            has_moved = False
            for i in range(block_start, min(block_start + _BLOCK_SIZE, len(rows))):
                node = np.uint64(nodes[i])
                if routing.field[node] == NO_INDEX:
                    continue
                value = values[np.uint64(routing.field[node]), np.uint64(rows[i])]
                if not np.isnan(value):
                    route = routing.first_route[node] + compute_slot(value, routing.threshold[node])
                    nodes[i] = routing.routes[np.uint64(route)]
                    has_moved = True
                elif follow_missing and routing.unknown[node] != NO_INDEX:
                    nodes[i] = routing.unknown[node]
                    has_moved = True


@jit_allocating_kernel
def _accumulate_blended_predictions(
    routing: RoutingArrays,
    branch_fractions: FloatArray,
    predictions: FloatArray,
    values: FloatArray,
    blended: FloatArray,
) -> None:
    """Add the weighted predictions of all leaves that each row reaches to `blended`.

    This is the batch form of `core.record_routing.compute_leaf_weights`, and a test holds the two equal. It is not
    compiled from that function, which tells a category from a number by its Python type, takes None for an unknown
    value, and allocates a list, sets and a sorted dict for each record. This kernel reads float arrays and allocates
    nothing per row. It adds the leaves in traversal order and not by weight, so its sums may differ in the last bits.

    Args:
        branch_fractions: Shape (node_count,). Each node's fraction of its parent's training weight.
        predictions: Shape (node_count, output_count).
        blended: Shape (row_count, output_count), zero on entry.
    """
    node_count = len(branch_fractions)
    node_stack = np.empty(node_count, np.int64)
    weight_stack = np.empty(node_count)
    last_row_by_node = np.full(node_count, NO_INDEX)
    for row in range(len(blended)):
        node_stack[0] = 0
        weight_stack[0] = 1.0
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = node_stack[stack_size]
            weight = weight_stack[stack_size]
            if routing.field[node] == NO_INDEX:
                for output in range(predictions.shape[1]):
                    blended[row, output] += weight * predictions[node, output]
                continue
            value = values[routing.field[node], row]
            if not np.isnan(value):
                # The child replaces its parent on the stack, and inherits its weight.
                route = routing.first_route[node] + compute_slot(value, routing.threshold[node])
                node_stack[stack_size] = routing.routes[route]
                stack_size += 1
                continue
            for route in range(routing.first_route[node], routing.first_route[node + 1]):
                child = routing.routes[route]
                # The child of a category group is in several slots, but must be pushed only once.
                if branch_fractions[child] > 0 and last_row_by_node[child] != row:
                    node_stack[stack_size] = child
                    weight_stack[stack_size] = weight * branch_fractions[child]
                    last_row_by_node[child] = row
                    stack_size += 1
