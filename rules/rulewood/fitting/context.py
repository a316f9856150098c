"""The training data with its resolved options and loss function, shared by every fitting algorithm.

A regression target is represented as a soft label over two classes, which stand for the target's minimum and maximum.
The Gini impurity is then proportional to the target's variance, so regression needs no separate grower or pruning.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import Placeholder, cached_property, partial

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.errors import DataError
from rulewood.core.lazy_matrix import map_rows
from rulewood.core.options import Criterion, Options, PruningMethod
from rulewood.core.sparse_matrix import accumulate_matrix
from rulewood.core.tree import Tree
from rulewood.data.table import Table
from rulewood.fitting.missing_values import MissingValueEncoder
from rulewood.fitting.thresholds import SplitGaps, compute_split_gaps
from rulewood.grower.builder import build_tree
from rulewood.grower.jit import THREAD_COUNT
from rulewood.grower.params import ENTROPY, GINI, UNLIMITED, TreeParams, WeightedSample
from rulewood.grower.routing import find_leaves, fit_missing_branches
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.model.calibration import NO_CALIBRATION, Calibration
from rulewood.model.decision_policy import DecisionPolicy
from rulewood.model.tree_model import TreeModel

_DEFAULT_CRITERIA: dict[str, Criterion] = {
    "tuned": "gain",
    "c45": "gain-ratio",
    "id3": "gain",
    "cart": "gini",
    "auto": "gain",
}
_DEFAULT_PRUNING_METHODS: dict[str, PruningMethod] = {
    "tuned": "cost-complexity",
    "c45": "pessimistic",
    "id3": "none",
    "cart": "cost-complexity",
    "auto": "cost-complexity",
}
# A fraction of the largest regret, so that a class whose errors cost nothing still has some influence on the tree.
_MIN_COST_WEIGHT_FRACTION = 1e-3
# This keeps the log loss finite.
MIN_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class TrainingContext:
    """A training table, together with the hyperparameters and the loss function that its options imply."""

    table: Table
    options: Options
    policy: DecisionPolicy
    sample: WeightedSample
    tree_params: TreeParams
    pruning: PruningMethod
    progress: Callable[[float], None]  # receives the completed fraction of the work
    _: KW_ONLY
    calibration: Calibration = NO_CALIBRATION
    rounds_thresholds: bool = False
    thread_count: int = THREAD_COUNT

    @classmethod
    def from_table(
        cls, table: Table, options: Options, progress: Callable[[float], None] = lambda fraction: None
    ) -> TrainingContext:
        """Resolve the defaults of `options` for `table`.

        Raises:
            DataError: An option does not apply to the table's target.
        """
        policy = DecisionPolicy.from_options(table.schema, options, table.class_totals, options.algorithm == "tuned")
        algorithm = "cart" if policy.is_regression else options.algorithm
        pruning = _resolve_pruning_method(options, algorithm, policy)
        criterion = _resolve_criterion(options, algorithm, pruning, policy)
        if policy.is_regression:
            _check_regression_options(criterion, pruning, table.schema.target.name)
        sample = _build_sample(table, options, policy)
        target_variance = 2 * np.var(_scale_target(table)) if policy.is_regression else 1
        tree_params = _resolve_tree_params(options, algorithm, criterion, pruning, float(target_variance))
        rounds_thresholds = options.uses_search and options.thresholds is None
        return cls(table, options, policy, sample, tree_params, pruning, progress, rounds_thresholds=rounds_thresholds)

    @property
    def row_count(self) -> int:
        """The number of training rows."""
        return len(self.table)

    @property
    def class_row_counts(self) -> IntArray:
        """The number of training rows in each class, with shape (class_count,)."""
        return np.bincount(self.table.class_indices, minlength=self.table.class_count)

    @cached_property
    def has_missing_values(self) -> bool:
        """True if a field has a missing value in the training rows, and it has not been encoded as a sentinel."""
        has_missing_field = any(field.has_missing for field in self.table.schema.fields)
        return has_missing_field and bool(np.isnan(self.sample.values.min()))

    @property
    def uses_log_loss(self) -> bool:
        """True if the loss measures a tree's probabilities, and not only its outcomes."""
        is_calibrated = self.options.algorithm == "tuned" or self.calibration.shrinkage is not None
        if is_calibrated and not (self.policy.is_regression or self.options.fixes_pruning):
            return True
        return self.pruning == "significance"

    @cached_property
    def cost_weights(self) -> FloatArray:
        """The weight of each class while a tree grows, higher where errors cost more (Ting, 2002)."""
        regret_matrix = self.policy.regret_matrix
        if regret_matrix is None or self.uses_log_loss:
            return np.ones(self.sample.class_count)
        min_weight = _MIN_COST_WEIGHT_FRACTION * regret_matrix.max()
        weights: FloatArray = np.maximum(regret_matrix.sum(axis=1), min_weight)
        return weights / float(weights @ self.policy.class_priors)

    def disable_progress(self) -> TrainingContext:
        """Return a copy that does not report progress."""
        return replace(self, progress=lambda fraction: None)

    def replace_options(self, options: Options) -> TrainingContext:
        """Return a new context for the same rows, with the defaults resolved for `options`."""
        return TrainingContext.from_table(self.table, options, self.progress)

    def encode_missing_values(self, encoder: MissingValueEncoder) -> TrainingContext:
        """Return a copy that grows trees on the columns of `encoder`, and counts their node weights on them."""
        return replace(self, sample=encoder.encode_sample(self.sample))

    def gather_rows(self, select_rows: Callable[[Table], Table]) -> Table:
        """Return the training rows that `select_rows` keeps. It must select by hash, as it may run per partition."""
        return select_rows(self.table)

    def apply_cost_weights(self, sample: WeightedSample) -> WeightedSample:
        """Return `sample` with each instance's weight multiplied by the cost weight of its class."""
        if (self.cost_weights == 1).all():
            return sample
        return sample.replace_weights(sample.weights / UNIT_WEIGHT * self.cost_weights[sample.classes])

    def grow_tree(
        self, sample: WeightedSample, tree_params: TreeParams | None = None, confidence: float | None = None
    ) -> Tree:
        """Grow a tree. The cost weights influence its splits, but are divided out of its node weights.

        Args:
            sample: The instances to learn from.
            tree_params: Hyperparameters to use instead of the context's.
            confidence: The confidence factor of pessimistic pruning, or None to leave the tree unpruned.
        """
        tree = self.build_cost_weighted_tree(sample, tree_params or self.tree_params, confidence)
        return replace(tree, weights=map_rows(partial(np.divide, Placeholder, self.cost_weights), tree.weights))

    def build_cost_weighted_tree(
        self, sample: WeightedSample, tree_params: TreeParams, confidence: float | None
    ) -> Tree:
        """Run the grower, and return a tree whose node weights still include the cost weights."""
        return build_tree(
            self.apply_cost_weights(sample),
            tree_params,
            confidence=confidence,
            thread_count=self.thread_count,
            progress=self.progress,
        )

    def compute_class_losses(self, weighted_counts: FloatArray) -> FloatArray:
        """Return the loss on one row of each class, for leaves that are fitted to `weighted_counts`.

        The argument and the result both have shape (leaf_count, class_count).
        """
        class_losses: FloatArray
        if self.policy.is_regression:
            class_losses = (weighted_counts[:, ::-1] / weighted_counts.sum(axis=1, keepdims=True)) ** 2
        elif self.uses_log_loss:
            class_losses = -np.log(self.policy.estimate_probabilities(weighted_counts).clip(MIN_PROBABILITY))
        else:
            regret_matrix = self.policy.regret_matrix
            predicted_classes = self.policy.choose_classes(weighted_counts)
            if regret_matrix is None:
                class_losses = (np.arange(weighted_counts.shape[1]) != predicted_classes[:, None]).astype(np.float64)
            else:
                class_losses = regret_matrix.T[predicted_classes] / regret_matrix.max()
        return class_losses

    def compute_node_class_losses(self, tree: Tree) -> FloatArray:
        """Return each node's loss as a leaf on one row of each class, with shape (node_count, class_count)."""
        return map_rows(self.compute_class_losses, tree.fill_empty_nodes(tree.weights))

    def compute_node_losses(self, tree: Tree, sample: WeightedSample | None = None) -> FloatArray:
        """Return each node's total loss as a leaf, on `sample` or by default on the tree's own node weights."""
        weighted_counts = tree.weights if sample is None else compute_weighted_counts(tree, sample)
        node_losses: FloatArray = map_rows(np.multiply, self.compute_node_class_losses(tree), weighted_counts).sum(
            axis=1
        )
        return node_losses

    def compute_irreducible_loss(self, sample: WeightedSample) -> float:
        """Return the loss of perfect predictions, which is positive only for the soft labels of regression."""
        if not self.policy.is_regression:
            return 0.0
        soft_labels = np.zeros((sample.row_indices.max() + 1, 2))
        soft_labels[sample.row_indices, sample.classes] = sample.weights / UNIT_WEIGHT
        row_losses = soft_labels.prod(axis=1) / soft_labels.sum(axis=1).clip(1e-300)
        return float(np.sort(row_losses).sum())

    def fit_missing_branches(self, tree: Tree) -> Tree:
        """Return `tree` with each split sending unknown values down the branch that has the lowest loss."""
        if not self.has_missing_values:
            return tree
        return fit_missing_branches(tree, self.sample, self.compute_node_class_losses(tree))

    def recompute_weights(self, tree: Tree) -> Tree:
        """Return `tree` with its node weights counted from the training rows."""
        return recompute_node_weights(tree, self.sample)

    def compute_split_gaps(self, tree: Tree) -> SplitGaps:
        """Return the training values on either side of each threshold of `tree`."""
        return compute_split_gaps(tree, self.table.values, self.options.uses_blending)

    def build_model(self, tree: Tree) -> TreeModel:
        """Return the model of `tree`, with counts and outcomes from the training rows."""
        return TreeModel.from_table(
            self.table, self.options, tree, find_leaves(tree, self.table.values), self.calibration
        )


def compute_weighted_counts(tree: Tree, sample: WeightedSample, leaves: IntArray | None = None) -> FloatArray:
    """Return the weight of `sample` that passes through each node, in rows, with shape (node_count, class_count).

    `leaves` is the leaf of each instance, if the caller has already computed it.
    """
    if leaves is None:
        leaves = find_leaves(tree, sample.values)
    shape = (len(tree.parent), sample.class_count)
    return accumulate_matrix(
        shape, leaves, sample.classes, sample.weights, lambda sums: tree.sum_subtrees(sums) / UNIT_WEIGHT
    )


def recompute_node_weights(tree: Tree, sample: WeightedSample) -> Tree:
    """Return `tree` with its node weights counted from `sample`."""
    return replace(tree, weights=compute_weighted_counts(tree, sample))


def _resolve_pruning_method(options: Options, algorithm: str, policy: DecisionPolicy) -> PruningMethod:
    if options.prune:
        return options.prune
    if options.validation is not None:
        return "reduced-error"
    if options.complexity is not None:
        return "cost-complexity"
    if options.algorithm == "tuned":
        return "pessimistic" if options.confidence and not policy.is_regression else "cost-complexity"
    if policy.has_rare_class or (policy.band_actions and not policy.is_regression):
        # The probabilities matter here, and not only the outcomes.
        return "significance"
    default_method = _DEFAULT_PRUNING_METHODS[algorithm]
    if policy.regret_matrix is not None and default_method == "pessimistic":
        # Pessimistic pruning ignores costs.
        return "cost-complexity"
    return default_method


def _resolve_criterion(options: Options, algorithm: str, pruning: PruningMethod, policy: DecisionPolicy) -> Criterion:
    if options.criterion:
        return options.criterion
    default_criterion = _DEFAULT_CRITERIA[algorithm]
    if pruning == "significance" and default_criterion == "gini" and not policy.is_regression:
        # Significance pruning tests the likelihood, which is what information gain maximizes.
        return "gain"
    return default_criterion


def _check_regression_options(criterion: Criterion, pruning: PruningMethod, target_name: str) -> None:
    reason = f'requires a categorical target, but "{target_name}" is a continuous number'
    if criterion != "gini":
        raise DataError(f"Option criterion {criterion} {reason}. Use criterion gini.")
    if pruning in ("pessimistic", "significance"):
        raise DataError(f"Option prune {pruning} {reason}. Use another method, such as cost-complexity.")


def _resolve_tree_params(
    options: Options, algorithm: str, criterion: Criterion, pruning: PruningMethod, target_variance: float
) -> TreeParams:
    group_categories = options.grouping
    if group_categories is None:
        group_categories = algorithm in ("tuned", "cart", "auto") or pruning == "significance"
    use_midpoint = options.thresholds == "midpoint" if options.thresholds else algorithm != "c45"
    default_min_branch = 2 if algorithm in ("tuned", "c45") else 1
    min_branch_rows = max(options.min_branch or default_min_branch, options.min_rows or 0)
    return TreeParams(
        criterion=GINI if criterion == "gini" else ENTROPY,
        use_gain_ratio=criterion == "gain-ratio",
        use_mdl_correction=criterion == "gain-ratio" or pruning == "significance",
        group_categories=group_categories,
        use_midpoint=use_midpoint,
        min_branch_weight=UNIT_WEIGHT * min_branch_rows,
        min_gain=options.min_gain * target_variance,
        target_variance=target_variance,
        max_depth=options.max_depth or UNLIMITED,
        max_path_fields=options.max_conditions or UNLIMITED,
    )


def _build_sample(table: Table, options: Options, policy: DecisionPolicy) -> WeightedSample:
    """Convert `table` to the grower's input, with its row weights and monotonic constraints."""
    sample = WeightedSample.from_arrays(
        table.values, table.schema.category_counts, table.class_indices, table.class_count
    )
    constraints = np.array([options.get_monotonic_constraint(field.name) for field in table.schema.fields])
    if policy.positive_class == 0:
        # The grower constrains the probability of class 1.
        constraints = -constraints
    sample = sample._replace(monotonic_constraints=constraints)
    if policy.is_regression:
        scaled_target = _scale_target(table)
        soft_labels = np.column_stack([1 - scaled_target, scaled_target])
        if table.weights is not None:
            soft_labels *= table.weights[:, None]
        return sample.expand_soft_labels(soft_labels)
    return sample if table.weights is None else sample.replace_weights(table.weights)


def _scale_target(table: Table) -> FloatArray:
    """Return each row's target, min-max scaled to [0, 1]."""
    scaled_target: FloatArray = (table.targets - table.targets.min()) / (np.ptp(table.targets) or 1)
    return scaled_target
