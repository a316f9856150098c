"""A random forest and gradient boosting, built on the grower.

They are too large to read as rules, so they serve only as teachers for distillation.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil, log2, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import Tree
from rulewood.fitting.context import TrainingContext
from rulewood.grower.builder import build_tree
from rulewood.grower.jit import THREAD_COUNT
from rulewood.grower.params import GINI, TreeParams, WeightedSample
from rulewood.grower.routing import find_leaves
from rulewood.grower.weights import UNIT_WEIGHT

_BASE_TREE_PARAMS = TreeParams(
    GINI, use_gain_ratio=False, use_mdl_correction=False, group_categories=True, use_midpoint=True, min_branch_weight=1
)
_MAX_ROWS_PER_TREE = 15_000
_PREDICTION_BLOCK_ROWS = 4096

# The approximate limit on leaves x classes in one tree of the forest.
_MAX_LEAF_VALUES_PER_TREE = 200_000

_LEARNING_RATE = 0.1
_MAX_SUBSAMPLE_FRACTION = 0.7
_L2_REGULARIZATION = 1
_BINARY_BOOSTING_DEPTH = 4
# A branch of a boosted tree must have this fraction of the residuals' weight, so that it does not fit a few outliers.
_MIN_BRANCH_FRACTION = 0.01


class SoftLabelDataset(NamedTuple):
    """A sample with one instance per row, and each row's weight in every class."""

    sample: WeightedSample
    soft_labels: FloatArray  # shape (row_count, class_count); each row sums to its weight

    @classmethod
    def from_sample(cls, sample: WeightedSample) -> SoftLabelDataset:
        """Combine the instances of each row in `sample` into one soft label."""
        _, first_instances, instance_rows = np.unique(sample.row_indices, return_index=True, return_inverse=True)
        row_count = len(first_instances)
        soft_labels = np.zeros((row_count, sample.class_count))
        soft_labels[instance_rows, sample.classes] = sample.weights / UNIT_WEIGHT
        row_sample = sample.take_instances(first_instances)._replace(row_indices=np.arange(row_count))
        return cls(row_sample, soft_labels)


class EnsembleMember(NamedTuple):
    """One tree of an ensemble, and the scores that its leaves contribute."""

    tree: Tree
    node_scores: NDArray[np.float32]  # shape (node_count, class_count)

    @classmethod
    def from_scores(cls, tree: Tree, node_scores: FloatArray) -> EnsembleMember:
        """Return a member that saves memory by dropping the node weights and storing the scores as float32."""
        return cls(replace(tree, weights=np.zeros((0, 0))), node_scores.astype(np.float32))


class Ensemble(NamedTuple):
    """An additive model of trees."""

    members: list[EnsembleMember]
    inverse_link: Callable[[FloatArray], FloatArray]  # converts the sum of the members' scores to probabilities

    def predict_probabilities(self, values: FloatArray) -> FloatArray:
        """Return probabilities of shape (row_count, class_count), for `values` of shape (column_count, row_count)."""
        row_count = values.shape[1]
        class_count = self.members[0].node_scores.shape[1]
        scores = np.zeros((row_count, class_count))

        def score_block(start: int) -> None:
            rows = slice(start, start + _PREDICTION_BLOCK_ROWS)
            block = np.ascontiguousarray(values[:, rows])
            for tree, node_scores in self.members:
                scores[rows] += node_scores.take(find_leaves(tree, block), axis=0)

        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            list(pool.map(score_block, range(0, row_count, _PREDICTION_BLOCK_ROWS)))
        return self.inverse_link(scores)


def fit_random_forest(dataset: SoftLabelDataset, context: TrainingContext, seeds: range) -> Ensemble:
    """Return a forest with one tree per seed, grown on a bootstrap sample with random fields at each node."""
    row_count = len(dataset.soft_labels)
    column_count = len(dataset.sample.values)
    bootstrap_size = min(row_count, _MAX_ROWS_PER_TREE)
    min_branch_rows = bootstrap_size * dataset.sample.class_count // _MAX_LEAF_VALUES_PER_TREE
    tree_params = _BASE_TREE_PARAMS._replace(
        sampled_field_count=ceil(column_count / 3 if context.policy.is_regression else sqrt(column_count)),
        min_branch_weight=max(1, min_branch_rows * UNIT_WEIGHT),
        target_variance=context.tree_params.target_variance,
    )

    members = []
    for seed in seeds:
        bootstrap_rows = np.random.default_rng(seed).integers(row_count, size=bootstrap_size)
        draw_counts = np.bincount(bootstrap_rows, minlength=row_count)
        sample = dataset.sample.expand_soft_labels(dataset.soft_labels * draw_counts[:, None])
        tree = build_tree(sample, tree_params._replace(seed=seed), thread_count=1)
        probabilities = tree.weights / tree.weights.sum(axis=1, keepdims=True)
        members.append(EnsembleMember.from_scores(tree, probabilities / len(seeds)))
    return Ensemble(members, inverse_link=lambda scores: scores)


class GradientBooster:
    """A boosted ensemble that grows one round at a time, for squared error in regression and log loss otherwise."""

    def __init__(self, dataset: SoftLabelDataset, is_regression: bool, seed: int) -> None:
        self.members: list[EnsembleMember] = []
        self._dataset = dataset
        self._is_regression = is_regression
        self._rng = np.random.default_rng(seed)
        self._row_weights = dataset.soft_labels.sum(axis=1, keepdims=True)
        self._priors = (dataset.soft_labels.sum(axis=0) / self._row_weights.sum()).clip(1e-9)
        self._scores = np.zeros_like(dataset.soft_labels)

    def apply_inverse_link(self, scores: FloatArray) -> FloatArray:
        """Convert sums of the members' scores, with shape (row_count, class_count), to probabilities."""
        if self._is_regression:
            unnormalized = (self._priors + scores).clip(0)
        else:
            unnormalized = self._priors * np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities: FloatArray = unnormalized / unnormalized.sum(axis=1, keepdims=True)
        return probabilities

    def add_member(self) -> EnsembleMember:
        """Grow one tree for all classes on the positive residuals, and take a Newton step in its leaves."""
        probabilities = self.apply_inverse_link(self._scores)
        residuals = self._dataset.soft_labels - self._row_weights * probabilities
        curvatures = np.ones_like(probabilities) if self._is_regression else probabilities * (1 - probabilities)
        tree = self._grow_residual_tree(residuals)
        leaves = find_leaves(tree, self._dataset.sample.values)
        steps = _compute_newton_steps(leaves, residuals, self._row_weights * curvatures, len(tree.parent))
        self._scores += steps.take(leaves, axis=0)
        self.members.append(EnsembleMember.from_scores(tree, steps))
        return self.members[-1]

    def _grow_residual_tree(self, residuals: FloatArray) -> Tree:
        row_count, class_count = residuals.shape
        subsample_fraction = min(_MAX_SUBSAMPLE_FRACTION, _MAX_ROWS_PER_TREE / row_count)
        soft_labels = residuals.clip(0) * (self._rng.random((row_count, 1)) < subsample_fraction)
        if soft_labels.max() < 1e-9:
            # No sampled row has a residual, and the grower needs some weight.
            soft_labels = self._dataset.soft_labels
        sample = self._dataset.sample.expand_soft_labels(soft_labels / soft_labels.max())
        tree_params = _BASE_TREE_PARAMS._replace(
            max_depth=min(8, _BINARY_BOOSTING_DEPTH - 1 + ceil(log2(class_count))),
            min_branch_weight=max(1, int(sample.weights.sum() * _MIN_BRANCH_FRACTION * 2 / class_count)),
            sampled_field_count=ceil(len(sample.values) / 2),
            seed=int(self._rng.integers(1 << 31)),
        )
        return build_tree(sample, tree_params, thread_count=1)


def _compute_newton_steps(leaves: IntArray, residuals: FloatArray, hessians: FloatArray, node_count: int) -> FloatArray:
    """Return each leaf's step times the learning rate, with shape (node_count, class_count).

    `leaves` is the leaf of each row. `residuals` and `hessians` have shape (row_count, class_count).
    """
    class_count = residuals.shape[1]
    flat_indices = (leaves[:, None] * class_count + np.arange(class_count)).ravel()
    residual_sums = np.bincount(flat_indices, residuals.ravel(), node_count * class_count)
    hessian_sums = np.bincount(flat_indices, hessians.ravel(), node_count * class_count)
    steps: FloatArray = _LEARNING_RATE * residual_sums / (hessian_sums + _L2_REGULARIZATION)
    return steps.reshape(-1, class_count)
