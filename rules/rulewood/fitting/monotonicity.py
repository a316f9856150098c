"""Find the rules that violate a monotonic constraint.

The paths of two records that differ only in the constrained field diverge at a split on that field. At each such split,
every leaf on the low side is therefore compared with the leaves on the high side that it overlaps in all other fields.
"""

from collections.abc import Iterator

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.inference.regions import UNKNOWN_BIT, RecordSpace, Region
from rulewood.model.tree_model import TreeModel

# The bit mask of a field that a region does not restrict.
_ALL_VALUES_MASK = -1


def find_monotonicity_violations(model: TreeModel) -> BoolArray:
    """Return a node mask of the leaf with fewer rows in each pair whose risks or outcomes are in the wrong order."""
    tree = model.tree
    options = model.options
    violation_mask = np.zeros(len(tree.parent), bool)
    risks = model.extract_risks(model.probabilities)
    if not (options.increasing or options.decreasing) or risks is None:
        return violation_mask

    row_counts = model.training_counts.counts.sum(axis=1)
    regions = _compute_node_regions(model)
    score_arrays = [risks]
    if not model.schema.is_regression:
        score_arrays.append((model.outcomes == model.policy.positive_class).astype(np.float64))
    for scores in score_arrays:
        for field_index, field in enumerate(model.schema.fields):
            sign = options.get_monotonic_constraint(field.name)
            if sign == 0:
                continue
            for leaf_pair in _iterate_inverted_pairs(tree, regions, field_index, scores * sign):
                smaller_leaf = min(leaf_pair, key=lambda leaf: row_counts[leaf])
                violation_mask[smaller_leaf] = True
    return violation_mask


def _compute_node_regions(model: TreeModel) -> list[Region]:
    """Return the region of the records that reach each node."""
    space = RecordSpace(model)
    regions = [Region()] * len(model.tree.parent)
    for node in np.flatnonzero(model.tree.field != NO_INDEX).tolist():
        field_index = space.split_fields[node]
        parent_mask = regions[node].get(field_index, _ALL_VALUES_MASK)
        for child, branch_mask in space.get_child_masks(node):
            regions[child] = regions[node] | {field_index: parent_mask & branch_mask}
    return regions


def _iterate_inverted_pairs(
    tree: Tree, regions: list[Region], field_index: int, scores: FloatArray
) -> Iterator[tuple[int, int]]:
    """Yield each (low leaf, high leaf) where raising only the field at `field_index` lowers a record's score."""
    split_fields: list[int] = tree.field.tolist()
    children = [tree.get_children(node) for node in range(len(split_fields))]
    max_scores = scores.tolist()
    min_scores = scores.tolist()
    for node in reversed(np.flatnonzero(tree.field != NO_INDEX).tolist()):
        max_scores[node] = max(max_scores[child] for child in children[node])
        min_scores[node] = min(min_scores[child] for child in children[node])

    def iterate_overlapping_children(node: int, other_node: int) -> Iterator[int]:
        split_field = split_fields[node]
        other_mask = regions[other_node].get(split_field, _ALL_VALUES_MASK)
        allowed_mask = ~UNKNOWN_BIT if split_field == field_index else other_mask
        return (child for child in children[node] if regions[child].get(split_field, 0) & allowed_mask)

    stack = []
    for node in np.flatnonzero(tree.field == field_index).tolist():
        low_node, high_node = tree.get_slot_children(node)
        # A branch that only unknown values reach has no position in the field's order.
        if all(regions[child][field_index] & ~UNKNOWN_BIT for child in (low_node, high_node)):
            stack.append((low_node, high_node))
    while stack:
        low_node, high_node = stack.pop()
        if max_scores[low_node] <= min_scores[high_node]:
            continue
        if children[low_node]:
            stack += [(child, high_node) for child in iterate_overlapping_children(low_node, high_node)]
        elif children[high_node]:
            stack += [(low_node, child) for child in iterate_overlapping_children(high_node, low_node)]
        else:
            yield low_node, high_node
