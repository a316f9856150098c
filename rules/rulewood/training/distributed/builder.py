"""Grow and prune the top of the tree from histograms, because its nodes have too many rows for one process.

A node that is small enough is gathered on one worker, where the local grower handles its whole subtree. The methods
that need rows are coroutines, which `scheduler.run_coroutine` runs.

A histogram has shape (rank_count, class_count + 1): the weight of each class, and then the number of instances.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, IntArray
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.fitting.tree_ops import create_leaf_tree, extract_subtree, prune_nodes, replace_subtrees
from rulewood.grower.pessimistic_pruning import (
    COLLAPSE_TOLERANCE,
    KEEP_SUBTREE,
    REPLACE_WITH_LEAF,
    is_heavier_branch,
    select_pruning_action,
)
from rulewood.grower.rank_encoding import RankedInstances
from rulewood.grower.routing import find_leaves
from rulewood.grower.subtrees import Subtree, SubtreeLearner
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.training.distributed.scheduler import CountRequest, GatherRequest, NodeCoroutine
from rulewood.training.distributed.shards import NodePath, PathStep, Shard


class DistributedNode(NamedTuple):
    """A node whose instances are on the shards, identified by its path from the root."""

    path: NodePath
    instance_count: int
    known_weight: int = 0  # the fixed-point weight of its instances that have a value for the parent's split


class _NodeSplit(NamedTuple):
    stump: Tree
    children: list[DistributedNode]  # the nonempty children, which are the stump's nodes from index 1


@dataclass(frozen=True)
class DistributedTreeBuilder:
    """C4.5's growth, subtree collapsing and pessimistic pruning, for instances that are on shards."""

    learner: SubtreeLearner
    missing_field_mask: BoolArray  # for each field, whether any training row has a missing value
    max_local_instances: int  # a node with at most this many instances is gathered on one worker
    on_node_finished: Callable[[float], None]  # receives the weight, in rows, of each finished leaf or gathered subtree

    def grow_subtree(self, node: DistributedNode) -> NodeCoroutine[Subtree]:
        """Grow the subtree at `node`, and prune it if the learner has a confidence factor."""
        learner = self.learner
        depth = len(node.path)
        if node.instance_count <= self.max_local_instances:
            grow_locally = partial(learner.grow_subtree, depth=depth)
            local_subtree: Subtree = yield GatherRequest(node.path, node.instance_count, grow_locally)
            self.on_node_finished(local_subtree.tree.weights[0].sum())
            return local_subtree

        all_histograms = yield _create_histogram_request(node, range(len(self.missing_field_mask)))
        histograms = np.split(all_histograms, learner.rank_encoder.field_offsets[1:-1])
        class_weights = [histogram[:, :-1] for histogram in histograms]
        leaf = _create_leaf_from_histogram(histograms[0])
        stump = leaf
        field_index = learner.rank_encoder.find_best_field(class_weights, learner.tree_params)
        if field_index != NO_INDEX and depth < learner.tree_params.max_depth:
            instances = RankedInstances.from_histogram(class_weights[field_index])
            stump, error_reduction = self._create_stump_learner(field_index).grow_subtree(instances)
        if stump.rule_count == 1:
            self.on_node_finished(leaf.weights.sum())
            return Subtree(leaf)

        split = self._split_node(node, field_index, stump, histograms[field_index])
        child_subtrees: list[Subtree] = yield [self.grow_subtree(child) for child in split.children]
        error_reduction += sum(subtree.error_reduction for subtree in child_subtrees)
        branches = [subtree.tree for subtree in child_subtrees]
        if learner.confidence is None:
            return Subtree(_attach_branches(split, branches), error_reduction)
        if error_reduction <= COLLAPSE_TOLERANCE:
            return Subtree(leaf, error_reduction)
        pruned_tree = yield from self._prune_split(node, split, branches)
        return Subtree(pruned_tree, error_reduction)

    def _prune_split(self, node: DistributedNode, split: _NodeSplit, branches: list[Tree]) -> NodeCoroutine[Tree]:
        """Keep a split whose `branches` are already pruned, replace it with a leaf, or raise its heaviest branch."""
        tree = _attach_branches(split, branches)
        leaf = create_leaf_tree(split.stump.weights[0])
        heaviest_branch = leaf
        heaviest_weight = 0
        for child, branch in zip(split.children, branches, strict=True):
            if is_heavier_branch(child.known_weight, heaviest_weight):
                heaviest_branch = branch
                heaviest_weight = child.known_weight

        leaf_errors = self.learner.estimate_tree_errors(leaf)
        raised_errors = leaf_errors
        if heaviest_branch.rule_count > 1:
            raised_errors = yield from self._estimate_errors(node, heaviest_branch)
        action = select_pruning_action(leaf_errors, raised_errors, self.learner.estimate_tree_errors(tree))
        if action == REPLACE_WITH_LEAF:
            return leaf
        if action == KEEP_SUBTREE:
            return tree
        # A separate coroutine, unlike `yield from`, keeps repeated raising from deepening the call stack.
        raised_trees: list[Tree] = yield [self._prune_subtree(node, heaviest_branch)]
        return raised_trees[0]

    def _prune_subtree(self, node: DistributedNode, tree: Tree) -> NodeCoroutine[Tree]:
        """Recompute the weights of `tree` from the instances of `node`, and prune it."""
        if node.instance_count <= self.max_local_instances:
            prune_locally = partial(self.learner.prune_tree, tree=tree)
            pruned_tree: Tree = yield GatherRequest(node.path, node.instance_count, prune_locally)
            return pruned_tree
        if tree.rule_count == 1:
            # The histogram of any field gives the class weights.
            histogram = yield _create_histogram_request(node, [0])
            return _create_leaf_from_histogram(histogram)
        split, branches = yield from self._apply_root_split(node, tree)
        pruned_branches = yield list(map(self._prune_subtree, split.children, branches, strict=True))
        return (yield from self._prune_split(node, split, pruned_branches))

    def _estimate_errors(self, node: DistributedNode, tree: Tree) -> NodeCoroutine[float]:
        """Return the pessimistic error estimate of `tree` on the instances of `node`, without pruning it."""
        if node.instance_count <= self.max_local_instances:
            estimate_locally = partial(self.learner.estimate_errors_on_instances, tree=tree)
            estimated_errors = yield GatherRequest(node.path, node.instance_count, estimate_locally)
            return float(estimated_errors)
        split_fields = tree.field[tree.field != NO_INDEX]
        if not self.missing_field_mask[split_fields].any():
            # Without missing values, routing needs no branch fractions, so one request covers the whole tree.
            leaf_weights = yield CountRequest(node.path, partial(Shard.compute_leaf_weights, tree=tree))
            return self.learner.sum_estimated_errors(leaf_weights)
        split, branches = yield from self._apply_root_split(node, tree)
        branch_errors = yield list(map(self._estimate_errors, split.children, branches, strict=True))
        return float(sum(branch_errors))

    def _apply_root_split(self, node: DistributedNode, tree: Tree) -> NodeCoroutine[tuple[_NodeSplit, list[Tree]]]:
        """Split `node` as the root of `tree` does, and also return the branch of `tree` for each nonempty child."""
        field_index = int(tree.field[0])
        histogram = yield _create_histogram_request(node, [field_index])
        stump = _replace_stump_field(prune_nodes(tree, tree.parent == 0), 0)
        instances = RankedInstances.from_histogram(histogram[:, :-1])
        stump = self._create_stump_learner(field_index).recompute_weights(instances, stump)
        split = self._split_node(node, field_index, stump, histogram)
        # The stump may number its children differently from `tree`, so they are matched by slot.
        _, first_slots = np.unique(stump.routes, return_index=True)
        branch_roots = tree.routes[first_slots[: len(split.children)]].tolist()
        return split, [extract_subtree(tree, root) for root in branch_roots]

    def _create_stump_learner(self, field_index: int) -> SubtreeLearner:
        """Return a learner of one unpruned split, for which the field at `field_index` is the only field, index 0."""
        return self.learner._replace(
            rank_encoder=self.learner.rank_encoder.select_field(field_index),
            tree_params=self.learner.tree_params._replace(max_depth=1),
            confidence=None,
        )

    def _split_node(self, node: DistributedNode, field_index: int, stump: Tree, histogram: IntArray) -> _NodeSplit:
        """Create the children of `node` from a stump of `_create_stump_learner` and the histogram of its field."""
        # The last rank is that of missing values. It is assigned branch 0, and the stump's leaves are the others.
        known_values = self.learner.rank_encoder.get_field_values(field_index)[None, :-1].copy()
        branch_by_rank = np.append(find_leaves(stump, known_values), 0)
        branch_totals = np.zeros((len(stump.parent), histogram.shape[1]), np.int64)
        np.add.at(branch_totals, branch_by_rank, histogram)
        branch_weights = branch_totals[:, :-1].sum(axis=1)
        branch_fractions = (branch_weights / branch_weights[1:].sum()).tolist()
        missing_count, *known_counts = branch_totals[:, -1].tolist()
        branch_bytes = branch_by_rank.astype(np.uint16).tobytes()

        children = []
        for branch, known_count in enumerate(known_counts, 1):
            if known_count:
                path = (*node.path, PathStep(field_index, branch_bytes, branch, branch_fractions[branch]))
                children.append(DistributedNode(path, missing_count + known_count, int(branch_weights[branch])))
        return _NodeSplit(_replace_stump_field(stump, field_index), children)


def _create_histogram_request(node: DistributedNode, field_indices: Sequence[int]) -> CountRequest:
    return CountRequest(node.path, partial(Shard.compute_histograms, field_indices=field_indices))


def _create_leaf_from_histogram(histogram: IntArray) -> Tree:
    return create_leaf_tree(histogram[:, :-1].sum(axis=0) / UNIT_WEIGHT)


def _replace_stump_field(stump: Tree, field_index: int) -> Tree:
    return replace(stump, field=np.where(stump.field == NO_INDEX, NO_INDEX, field_index))


def _attach_branches(split: _NodeSplit, branches: Sequence[Tree]) -> Tree:
    """Return the stump of `split` with `branches` substituted for its nonempty leaves."""
    return replace_subtrees(split.stump, dict(enumerate(branches, 1)))
