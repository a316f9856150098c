"""Structural transforms of a tree. Each returns a new tree whose nodes are in depth-first order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, Split, Tree


class SplitReplacement(NamedTuple):
    """A new split for a node, over the node's existing children."""

    split: Split
    unknown_child: int  # the child that takes unknown values


def create_leaf_tree(class_weights: FloatArray) -> Tree:
    """Return a tree of one leaf, whose `class_weights` have shape (class_count,)."""
    no_index = np.array([NO_INDEX])
    return Tree(
        parent=no_index,
        field=no_index,
        threshold=np.array([np.nan]),
        first_route=np.zeros(2, np.int64),
        routes=np.zeros(0, np.int64),
        unknown=no_index,
        weights=class_weights[None],
    )


def extract_subtree(tree: Tree, node: int) -> Tree:
    """Return the subtree that has `node` as its root."""
    return _select_nodes(tree, np.arange(node, tree.subtree_ends[node]))


def prune_nodes(tree: Tree, leaf_mask: BoolArray) -> Tree:
    """Return `tree` with the nodes in `leaf_mask` converted to leaves, and their descendants removed."""
    retained_nodes = np.flatnonzero(compute_retained_mask(tree, leaf_mask))
    return _select_nodes(_retain_splits(tree, ~leaf_mask), retained_nodes)


def compute_retained_mask(tree: Tree, leaf_mask: BoolArray) -> BoolArray:
    """Return a mask of the nodes that are not descendants of a node in `leaf_mask`."""
    # A node's descendants are a contiguous range, so a running sum counts the ranges that cover each node.
    new_leaves = np.flatnonzero(leaf_mask)
    range_starts = np.bincount(new_leaves + 1, minlength=len(leaf_mask) + 1)
    range_stops = np.bincount(tree.subtree_ends[new_leaves], minlength=len(leaf_mask) + 1)
    retained_mask: BoolArray = (range_starts - range_stops).cumsum()[:-1] == 0
    return retained_mask


def merge_leaves(tree: Tree, merge_targets: Mapping[int, int]) -> Tree:
    """Remove each leaf in `merge_targets`, and route its rows to the sibling that it maps to.

    A split that is left with one child is replaced by that child. Surrogate splits are dropped, and node weights are
    not updated.
    """
    nodes = np.arange(len(tree.parent))
    node_map = nodes.copy()
    node_map[list(merge_targets)] = list(merge_targets.values())

    remaining_children = np.flatnonzero(node_map == nodes)[1:]
    child_counts = np.bincount(tree.parent[remaining_children], minlength=len(nodes))
    only_children = remaining_children[child_counts[tree.parent[remaining_children]] == 1]
    node_map[tree.parent[only_children]] = only_children
    retained_mask = node_map == nodes

    # Follow chains of replacements until every node maps to a retained one.
    while (node_map[node_map] != node_map).any():
        node_map = node_map[node_map]
    # Attach every node to its nearest retained ancestor.
    parent = tree.parent.copy()
    while (has_removed_parent := (parent != NO_INDEX) & ~retained_mask[parent]).any():
        parent[has_removed_parent] = tree.parent[parent[has_removed_parent]]
    return _select_nodes(replace(tree, parent=parent, stand_ins={}), np.flatnonzero(retained_mask), node_map)


def replace_splits(tree: Tree, replacements: Mapping[int, SplitReplacement]) -> Tree:
    """Return `tree` with new splits at the nodes in `replacements`. Node indices and weights are unchanged."""
    field = tree.field.copy()
    threshold = tree.threshold.copy()
    unknown = tree.unknown.copy()
    routes_by_node = np.split(tree.routes, tree.first_route[1:-1])
    for node, (split, unknown_child) in replacements.items():
        field[node] = split.field_index
        threshold[node] = split.threshold
        routes_by_node[node] = np.array(split.slot_children)
        unknown[node] = unknown_child
    first_route = np.cumsum([0, *map(len, routes_by_node)])
    routes = np.concatenate(routes_by_node)
    return replace(tree, field=field, threshold=threshold, first_route=first_route, routes=routes, unknown=unknown)


def replace_subtrees(tree: Tree, subtrees: Mapping[int, Tree]) -> Tree:
    """Return `tree` with a new subtree at each node in `subtrees`. None of those nodes may descend from another."""
    node_count = len(tree.parent)
    replaced_nodes = list(subtrees)
    replaced_mask = np.zeros(node_count, bool)
    replaced_mask[replaced_nodes] = True

    forest, roots = _concatenate_trees([tree, *subtrees.values()])
    new_roots = roots[1:]
    forest.parent[new_roots] = tree.parent[replaced_nodes]
    node_map = np.arange(len(forest.parent))
    node_map[replaced_nodes] = new_roots

    retained_mask = np.ones(len(forest.parent), bool)
    retained_mask[:node_count] = compute_retained_mask(tree, replaced_mask) & ~replaced_mask
    # A stable sort moves all nodes of a new subtree to the position of the node that it replaces.
    subtree_sizes = [len(subtree.parent) for subtree in subtrees.values()]
    sort_keys = np.append(np.arange(node_count), np.repeat(replaced_nodes, subtree_sizes))
    order = sort_keys[retained_mask].argsort(kind="stable")
    return _select_nodes(forest, np.flatnonzero(retained_mask)[order], node_map)


def insert_leaves(tree: Tree, slot_masks: Mapping[int, BoolArray]) -> tuple[Tree, IntArray]:
    """Add an empty leaf to each split node in `slot_masks`, and route the slots in the node's mask to it.

    Returns:
        The new tree, and the new index of each original node.
    """
    node_count = len(tree.parent)
    parents = np.array(list(slot_masks), np.int64)
    empty_leaf = create_leaf_tree(np.zeros_like(tree.weights[0]))
    forest, roots = _concatenate_trees([tree, *[empty_leaf] * len(parents)])
    forest.parent[node_count:] = parents
    for leaf, (parent, slot_mask) in zip(roots[1:], slot_masks.items(), strict=True):
        forest.routes[tree.first_route[parent] + np.flatnonzero(slot_mask)] = leaf

    # A new leaf follows its parent's subtree. Where several subtrees end together, the deepest parent's leaf is first.
    positions = np.append(np.arange(node_count), tree.subtree_ends[parents])
    tie_breakers = np.append(np.ones(node_count), -parents)
    order = np.lexsort((tie_breakers, positions))
    return _select_nodes(forest, order), order.argsort()[:node_count]


def _concatenate_trees(trees: Sequence[Tree]) -> tuple[Tree, IntArray]:
    """Return the nodes of all `trees` in one set of arrays, and the index of each root.

    Only the first tree may have surrogate splits.
    """
    roots = np.cumsum([0, *(len(tree.parent) for tree in trees[:-1])])

    def concatenate_node_indices(arrays: list[IntArray]) -> IntArray:
        indices = np.concatenate(arrays)
        offsets = roots.repeat([len(array) for array in arrays])
        return np.where(indices == NO_INDEX, NO_INDEX, indices + offsets)

    slot_counts = [np.diff(tree.first_route) for tree in trees]
    forest = Tree(
        parent=concatenate_node_indices([tree.parent for tree in trees]),
        field=np.concatenate([tree.field for tree in trees]),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        first_route=np.concatenate([[0], *slot_counts]).cumsum(),
        routes=concatenate_node_indices([tree.routes for tree in trees]),
        unknown=concatenate_node_indices([tree.unknown for tree in trees]),
        weights=np.concatenate([tree.weights for tree in trees]),
        stand_ins=trees[0].stand_ins,
    )
    return forest, roots


def _select_nodes(tree: Tree, nodes: IntArray, node_map: IntArray | None = None) -> Tree:
    """Return a tree of only `nodes`, in that order, with every reference to a node renumbered.

    `node_map` redirects references: for each node of `tree`, it holds the node that replaces it, or the node itself.
    """
    new_indices = np.full(len(tree.parent), NO_INDEX)
    new_indices[nodes] = np.arange(len(nodes))
    redirected_indices = new_indices if node_map is None else new_indices[node_map]
    # NO_INDEX is -1, so the extra last entry maps it to itself.
    new_references = np.append(redirected_indices, NO_INDEX)

    slot_counts = np.diff(tree.first_route)[nodes]
    first_route = np.append(0, slot_counts.cumsum())
    route_shifts = (tree.first_route[nodes] - first_route[:-1]).repeat(slot_counts)
    routes = tree.routes[route_shifts + np.arange(first_route[-1])]
    surrogate_splits = {
        int(new_indices[node]): split._replace(slot_children=new_references[split.slot_children].tolist())
        for node, split in tree.stand_ins.items()
        if new_indices[node] != NO_INDEX
    }
    return Tree(
        parent=new_references[tree.parent[nodes]],
        field=tree.field[nodes],
        threshold=tree.threshold[nodes],
        first_route=first_route,
        routes=new_references[routes],
        unknown=new_references[tree.unknown[nodes]],
        weights=tree.weights[nodes],
        stand_ins=surrogate_splits,
    )


def _retain_splits(tree: Tree, split_mask: BoolArray) -> Tree:
    """Convert the nodes outside `split_mask` to leaves. Their former descendants remain in the arrays."""
    slot_counts = np.diff(tree.first_route)
    return replace(
        tree,
        field=np.where(split_mask, tree.field, NO_INDEX),
        threshold=np.where(split_mask, tree.threshold, np.nan),
        first_route=np.append(0, np.where(split_mask, slot_counts, 0).cumsum()),
        routes=tree.routes[split_mask.repeat(slot_counts)],
        unknown=np.where(split_mask, tree.unknown, NO_INDEX),
        stand_ins={node: split for node, split in tree.stand_ins.items() if split_mask[node]},
    )
