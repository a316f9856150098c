"""Fit surrogate splits: for each split, the split on another field that agrees with it on the most training rows."""

from dataclasses import replace

import numpy as np

from rulewood.core.tree import NO_INDEX, Split, Tree
from rulewood.data.table import Table
from rulewood.fitting.stumps import fit_stump
from rulewood.grower.params import WeightedSample
from rulewood.grower.routing import find_leaves

_MAX_ROWS_PER_SPLIT = 5_000


def add_surrogate_splits(tree: Tree, table: Table) -> Tree:
    """Return `tree` with a surrogate for each split that has none yet.

    A surrogate is added only if it agrees with the primary split more often than always taking the largest branch does.
    `table` must be shuffled, because only the first rows at each node are used.
    """
    sample = WeightedSample.from_arrays(
        table.values, table.schema.category_counts, table.class_indices, table.class_count
    )
    surrogate_splits = dict(tree.stand_ins)
    unknown_children = tree.unknown.copy()
    leaves = find_leaves(tree, table.values)
    rows_by_leaf = leaves.argsort(kind="stable")
    node_offsets = np.searchsorted(leaves[rows_by_leaf], np.arange(len(tree.parent) + 1))
    split_nodes = np.flatnonzero(tree.field != NO_INDEX)

    for node in np.setdiff1d(split_nodes, list(surrogate_splits)).tolist():
        primary_field = tree.field[node]
        rows = rows_by_leaf[node_offsets[node] : node_offsets[tree.subtree_ends[node]]]
        rows = rows[~np.isnan(table.values[primary_field, rows])]
        rows = np.sort(rows)[:_MAX_ROWS_PER_SPLIT]
        node_sample = sample.take_instances(rows)
        node_sample.values[primary_field] = np.nan

        # In depth-first order, a leaf descends from the last child whose index does not exceed its own.
        children = np.array(tree.get_children(node))
        row_children = children[children.searchsorted(leaves[rows], "right") - 1]
        child_by_label, labels = np.unique(row_children, return_inverse=True)
        stump = fit_stump(node_sample, labels, np.ones(len(rows)), use_midpoint=False)
        if stump is None:
            continue

        child_by_stump_node = child_by_label[stump.weights.argmax(axis=1)].tolist()
        _, first_child, second_child = child_by_stump_node
        if first_child == second_child:
            continue
        field_index, threshold, slot_leaves = stump.get_split(0)
        surrogate_splits[node] = Split(field_index, threshold, [child_by_stump_node[leaf] for leaf in slot_leaves])
        if unknown_children[node] not in (first_child, second_child):
            unknown_children[node] = child_by_stump_node[stump.unknown[0]]
    return replace(tree, unknown=unknown_children, stand_ins=surrogate_splits)
