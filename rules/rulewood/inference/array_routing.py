"""Route rows through a tree with NumPy, for commands that score once and would spend longer loading numba.

The kernel routes rows faster, but loading it takes longer than this module takes for a million rows, and its first use
compiles it. `test_array_routing.py` checks that the two agree.
"""

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, Tree


def find_leaves_without_jit(tree: Tree, values: FloatArray) -> IntArray:
    """Return what `grower.routing.find_leaves` does for `values` of shape (field_count, row_count).

    All the rows that have not yet stopped descend one level in each step.
    """
    routing = tree.routing_arrays
    row_count = values.shape[1]
    flat_values = values.ravel()
    # Indexing is fastest with 64-bit indices and contiguous arrays.
    value_offsets = routing.field.astype(np.int64) * row_count
    route_offsets = routing.first_route.astype(np.int64)
    routes = routing.routes.astype(np.int64)
    is_split = routing.field != NO_INDEX

    leaves = np.zeros(row_count, np.int64)
    rows = np.arange(row_count if is_split[0] else 0)
    nodes = np.zeros_like(rows)
    while len(rows):
        split_values = flat_values.take(value_offsets.take(nodes) + rows)
        thresholds = routing.threshold.take(nodes)
        # A categorical split has no threshold, and its slot is the code. `fmax` maps a missing value to slot 0.
        slots = np.fmax(split_values * np.isnan(thresholds), split_values > thresholds)
        children = routes.take(route_offsets.take(nodes) + slots.astype(np.int64))
        is_moving = is_split.take(children)

        missing = np.flatnonzero(np.isnan(split_values))
        missing_children = routing.unknown[nodes[missing]]
        is_rejected = missing_children == NO_INDEX
        children[missing] = np.where(is_rejected, nodes[missing], missing_children)
        is_moving[missing] = is_split[missing_children] & ~is_rejected

        leaves[rows] = children
        moving = np.flatnonzero(is_moving)
        rows = rows.take(moving)
        nodes = children.take(moving)
    return leaves
