"""Find the cost-complexity penalty that prunes a tree to a given size."""

from bisect import bisect_left

import numpy as np

from rulewood.core.tree import Tree
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.pruning import COMPLEXITY_GRID
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.grower.weights import UNIT_WEIGHT


def compute_root_loss(context: TrainingContext) -> float:
    """Return the reducible loss of a tree with one leaf."""
    sample = context.sample
    class_totals = np.bincount(sample.classes, sample.weights, sample.class_count)[None] / UNIT_WEIGHT
    loss = float((context.compute_class_losses(class_totals) * class_totals).sum())
    return loss - context.compute_irreducible_loss(sample)


def find_ccp_alpha_for_size(context: TrainingContext, tree: Tree, max_leaves: int) -> float:
    """Return the smallest penalty in the grid that prunes `tree` to `max_leaves`, or else the largest penalty."""
    node_losses = context.compute_node_losses(tree)
    ccp_alphas: list[float] = (COMPLEXITY_GRID[::-1] * compute_root_loss(context)).tolist()

    def is_within_limit(ccp_alpha: float) -> bool:
        return bool(select_pruned_leaves(tree, node_losses, ccp_alpha).sum() <= max_leaves)

    return ccp_alphas[bisect_left(ccp_alphas, True, hi=len(ccp_alphas) - 1, key=is_within_limit)]
