"""Re-optimize each split while the subtrees below it are fixed (after Carreira-Perpiñán and Tavallali, 2018).

A row matters to a split only if its loss differs between the two branches, and its weight is that difference. The best
split is therefore a stump fitted to those rows, and switching to it can only lower the tree's loss.
"""

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, TOLERANCE, Split, Tree
from rulewood.fitting.context import TrainingContext, recompute_node_weights
from rulewood.fitting.stumps import fit_stump
from rulewood.fitting.tree_ops import SplitReplacement, replace_splits
from rulewood.grower.params import WeightedSample
from rulewood.grower.routing import find_leaves
from rulewood.grower.weights import UNIT_WEIGHT

# Smaller differences in loss are treated as rounding errors.
_LOSS_TOLERANCE = TOLERANCE**2


def refine_splits(context: TrainingContext, tree: Tree, sample: WeightedSample, max_passes: int) -> Tree:
    """Return the binary `tree` after up to `max_passes` passes that replace splits to lower its loss on `sample`.

    With option `max_conditions` or a monotonic constraint, the tree is unchanged, since a new split could violate them.
    """
    if context.options.max_conditions or sample.monotonic_constraints.any():
        return tree
    for _ in range(max_passes):
        replacements = _find_better_splits(context, tree, sample)
        if not replacements:
            break
        tree = recompute_node_weights(replace_splits(tree, replacements), sample)
    return tree


def _find_better_splits(context: TrainingContext, tree: Tree, sample: WeightedSample) -> dict[int, SplitReplacement]:
    """Run one top-down pass, in which the instances follow the splits that have already been replaced."""
    class_losses = context.compute_node_class_losses(tree)
    replacements = {}
    stack = [(0, np.arange(len(sample.classes)))]
    while stack:
        node, instances = stack.pop()
        if tree.field[node] == NO_INDEX or len(instances) == 0:
            continue
        left_child, right_child = tree.get_children(node)
        classes = sample.classes[instances]
        left_losses = class_losses[find_leaves(tree, sample.values, instances, left_child), classes]
        right_losses = class_losses[find_leaves(tree, sample.values, instances, right_child), classes]

        # The instances of one row take the same branch, so only their net gain counts.
        _, first_indices, instance_rows = np.unique(
            sample.row_indices[instances], return_index=True, return_inverse=True
        )
        row_instances = instances[first_indices]
        right_gains = np.bincount(instance_rows, (left_losses - right_losses) * sample.weights[instances] / UNIT_WEIGHT)
        goes_right = find_leaves(tree, sample.values, row_instances, node) >= right_child

        stump = _fit_gain_stump(sample, row_instances, right_gains, goes_right, context.tree_params.use_midpoint)
        if stump is not None:
            in_second_leaf = find_leaves(stump, sample.values, row_instances) == 2
            is_flipped = right_gains[in_second_leaf].sum() < right_gains[~in_second_leaf].sum()
            new_goes_right = ~in_second_leaf if is_flipped else in_second_leaf
            if right_gains[new_goes_right].sum() > right_gains[goes_right].sum() + _LOSS_TOLERANCE:
                goes_right = new_goes_right
                children = (right_child, left_child) if is_flipped else (left_child, right_child)
                replacements[node] = _convert_stump_to_split(stump, children)

        stack.append((left_child, instances[~goes_right[instance_rows]]))
        stack.append((right_child, instances[goes_right[instance_rows]]))
    return replacements


def _fit_gain_stump(
    sample: WeightedSample, row_instances: IntArray, right_gains: FloatArray, goes_right: BoolArray, use_midpoint: bool
) -> Tree | None:
    """Return a stump that predicts each row's better branch, or None if there is nothing to improve.

    Args:
        sample: The sample that `row_instances` indexes.
        row_instances: One instance for each row at the node.
        right_gains: The loss that each row saves in the right branch, compared with the left.
        goes_right: Whether the current split sends each row to the right branch.
        use_midpoint: Whether a threshold lies midway between two values.
    """
    is_relevant = np.abs(right_gains) > _LOSS_TOLERANCE
    prefers_right = right_gains > 0
    if not (goes_right != prefers_right)[is_relevant].any():
        return None
    labels = prefers_right[is_relevant].astype(np.int64)
    weights = np.abs(right_gains[is_relevant])
    return fit_stump(sample.take_instances(row_instances[is_relevant]), labels, weights, use_midpoint)


def _convert_stump_to_split(stump: Tree, children: tuple[int, int]) -> SplitReplacement:
    """Return the split of `stump`, with `children` substituted for its two leaves."""
    node_map = [NO_INDEX, *children]
    field_index, threshold, slot_leaves = stump.get_split(0)
    split = Split(field_index, threshold, [node_map[leaf] for leaf in slot_leaves])
    return SplitReplacement(split, node_map[stump.unknown[0]])
