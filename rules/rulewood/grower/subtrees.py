"""Grow, prune or reweight the subtree of a node whose instances fit in one process, for distributed training."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.pessimistic_error import compute_z_score
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.grower.arena import SPLIT_DTYPE
from rulewood.grower.assembly import assemble_tree
from rulewood.grower.builder import GrownSplits, grow_splits
from rulewood.grower.jit import allocate_records, jit_kernel
from rulewood.grower.parallel_pruning import prune_splits
from rulewood.grower.params import TreeParams, WeightedSample
from rulewood.grower.pessimistic_pruning import estimate_leaf_errors, link_splits
from rulewood.grower.rank_encoding import RankedInstances, RankEncoder
from rulewood.grower.traversal import TraversalState, create_instances
from rulewood.grower.weights import UNIT_WEIGHT


class Subtree(NamedTuple):
    """A subtree, and the fixed-point weight of the training errors that it removed before it was pruned."""

    tree: Tree
    error_reduction: int = 0


class SubtreeLearner(NamedTuple):
    """Runs the grower and the pruner on rank-encoded instances, on one thread. Estimated errors are in rows."""

    rank_encoder: RankEncoder
    tree_params: TreeParams
    confidence: float | None  # C4.5's confidence factor, or None to skip pessimistic pruning.
    is_complete: bool  # True if no training row has a missing value.

    def grow_subtree(self, instances: RankedInstances, depth: int = 0) -> Subtree:
        """Grow and prune the subtree of a node that has these `instances` and lies at `depth` in the whole tree."""
        sample = self.rank_encoder.decode_sample(instances)
        params = self.tree_params._replace(max_depth=self.tree_params.max_depth - depth)
        presort = partial(self.rank_encoder.presort_fields, instances.ranks)
        grown = grow_splits(sample, params, self.is_complete, thread_count=1, presort=presort)
        tree = self._prune_and_assemble(sample, grown, collapse=self.confidence is not None)
        # `link_splits` has accumulated the total at the root split, if there is one.
        error_reduction = int(grown.splits["error_reduction"][:1].sum())
        return Subtree(tree, error_reduction)

    def prune_tree(self, instances: RankedInstances, tree: Tree) -> Tree:
        """Return `tree` with its weights recomputed from `instances`, and pruned if `confidence` is set."""
        sample = self.rank_encoder.decode_sample(instances)
        return self._prune_and_assemble(sample, self._extract_splits(tree), collapse=False)

    def recompute_weights(self, instances: RankedInstances, tree: Tree) -> Tree:
        """Return `tree` with its weights recomputed from `instances`, without pruning it."""
        return self._replace(confidence=None).prune_tree(instances, tree)

    def estimate_errors_on_instances(self, instances: RankedInstances, tree: Tree) -> float:
        """Return the estimated errors of `tree` if `instances` were its training data."""
        return self.estimate_tree_errors(self.recompute_weights(instances, tree))

    def estimate_tree_errors(self, tree: Tree) -> float:
        """Return the estimated errors of `tree`, from the weights of its leaves."""
        leaf_weights = tree.weights[tree.field == NO_INDEX] * UNIT_WEIGHT
        return self.sum_estimated_errors(leaf_weights.astype(np.int64))

    def sum_estimated_errors(self, leaf_weights: IntArray) -> float:
        """Return the total estimated errors of leaves with fixed-point weights of shape (leaf_count, class_count)."""
        assert self.confidence is not None
        return _sum_leaf_errors(leaf_weights, self.confidence, compute_z_score(self.confidence))

    def _prune_and_assemble(self, sample: WeightedSample, grown: GrownSplits, collapse: bool) -> Tree:
        traversal = TraversalState.from_sample(sample, link_splits(grown.splits, collapse), grown.category_groups)
        if self.confidence is not None:
            prune_splits(traversal, create_instances(sample), self.confidence, self.is_complete, thread_count=1)
        return assemble_tree(traversal, create_instances(sample), sample.category_counts)

    def _extract_splits(self, tree: Tree) -> GrownSplits:
        """Return the splits of `tree` in the grower's format. This is the inverse of `assemble_tree`."""
        route_counts = np.diff(tree.first_route)
        node_count = len(route_counts)
        # These arrays have one element per route.
        route_nodes = np.arange(node_count).repeat(route_counts)
        route_codes = np.arange(len(route_nodes)) - tree.first_route[route_nodes]
        is_grouped = np.isnan(tree.threshold[route_nodes]) & self.tree_params.group_categories
        is_listed = is_grouped & (tree.routes != route_nodes + 1)  # The listed categories go to the second child.

        node_slots = np.zeros(node_count, np.int64)
        node_slots[tree.routes] = np.where(is_grouped, is_listed, route_codes)
        group_stops = np.bincount(route_nodes[is_listed], minlength=node_count).cumsum()
        group_starts = np.append(0, group_stops)

        split_nodes = np.flatnonzero(tree.field != NO_INDEX)
        splits = allocate_records(len(split_nodes), SPLIT_DTYPE)
        splits["parent"] = np.where(split_nodes > 0, split_nodes.searchsorted(tree.parent[split_nodes]), NO_INDEX)
        splits["slot"] = node_slots[split_nodes]
        splits["field"] = tree.field[split_nodes]
        splits["threshold"] = tree.threshold[split_nodes]
        splits["group_start"] = group_starts[split_nodes]
        splits["group_stop"] = group_stops[split_nodes]
        splits["error_reduction"] = 0
        return GrownSplits(splits, route_codes[is_listed])


@jit_kernel
def _sum_leaf_errors(leaf_weights: IntArray, confidence: float, z_score: float) -> float:
    """Return the total estimated errors, in rows, for fixed-point weights of shape (leaf_count, class_count)."""
    total_errors = 0.0
    for leaf in range(len(leaf_weights)):
        total_errors += estimate_leaf_errors(leaf_weights[leaf], confidence, z_score)
    return total_errors
