"""A tree with its training counts and leaf outcomes, which is everything that inference needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log10
from typing import Any, cast

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.conditions import Condition
from rulewood.core.lazy_matrix import append_rows, map_rows, reduce_rows
from rulewood.core.options import Options
from rulewood.core.schema import Schema
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.core.values import Value
from rulewood.data.table import Table
from rulewood.model.calibration import NO_CALIBRATION, Calibration, create_shrunk_matrix
from rulewood.model.decision_policy import DecisionPolicy
from rulewood.model.intervals import compute_intervals
from rulewood.model.node_counts import NodeCounts, compute_node_means
from rulewood.model.override_guards import (
    OverrideGuard,
    build_excluded_conditions,
    build_override_guards,
    find_required_fields,
)
from rulewood.model.overrides import Override, parse_overrides
from rulewood.model.pins import NO_PINS, Pins

# A regression outcome keeps this many significant digits, or more if that is needed to resolve
# _OUTCOME_RESOLUTION times the target's standard deviation.
_OUTCOME_SIGNIFICANT_DIGITS = 6
_OUTCOME_RESOLUTION = 1e-4


@dataclass(frozen=True, eq=False)
class TreeModel:
    """A trained model. The overrides in `options` are numbered as nodes too, in order after the tree's nodes.

    Attributes:
        outcomes: Shape (node_count,). A class index, or a number in regression. Only those of `rule_nodes` are used.
        calibration: If it has a shrinkage or class totals, the probabilities come from the weights of `tree`.
        pins: The manual edits, which the report stores.
    """

    schema: Schema
    options: Options
    tree: Tree
    training_counts: NodeCounts
    outcomes: np.ndarray
    calibration: Calibration = NO_CALIBRATION
    pins: Pins = NO_PINS

    @classmethod
    def from_table(
        cls, table: Table, options: Options, tree: Tree, leaves: IntArray, calibration: Calibration
    ) -> TreeModel:
        """Return the model whose outcomes fit the table best. `leaves` has the node at which each row ends."""
        node_count = len(tree.parent) + len(options.override)
        training_counts = compute_node_counts(table, tree, node_count, leaves)
        if not table.schema.is_regression:
            return cls.from_counts(table.schema, options, tree, training_counts, calibration)
        table, leaves = _drop_rejected_rows(table, leaves)
        means = compute_node_means(node_count, leaves, table.targets, table.weights)
        return cls(table.schema, options, tree, training_counts, _round_outcomes(means, table.targets), calibration)

    @classmethod
    def from_counts(
        cls, schema: Schema, options: Options, tree: Tree, training_counts: NodeCounts, calibration: Calibration
    ) -> TreeModel:
        """Return the classifier that predicts the class with the lowest cost on `training_counts` at each node.

        C4.5's fractional counts break ties. With blending, they replace `training_counts`. With shrinkage, the
        probabilities do.
        """
        model = cls(schema, options, tree, training_counts, np.zeros(0, np.int64), calibration)
        if calibration.shrinkage:
            return replace(model, outcomes=reduce_rows(model.policy.choose_classes, model.probabilities))
        fractional_counts = model._compute_fractional_counts()
        if options.uses_blending:
            outcomes = reduce_rows(model.policy.choose_classes, fractional_counts)
        else:
            class_counts = tree.fill_empty_nodes(model.estimation_counts)
            outcomes = reduce_rows(model.policy.choose_classes, class_counts, fractional_counts)
        return replace(model, outcomes=outcomes)

    @property
    def node_count(self) -> int:
        """The number of tree nodes and overrides."""
        return len(self.training_counts.counts)

    @cached_property
    def rule_nodes(self) -> IntArray:
        """The node of each rule, in the order in which rules are evaluated and listed."""
        override_nodes = np.arange(len(self.tree.parent), self.node_count)
        leaves = np.flatnonzero(self.tree.field == NO_INDEX)
        return np.append(override_nodes, leaves)

    @cached_property
    def overrides(self) -> dict[int, Override]:
        """The parsed overrides, by node."""
        overrides = parse_overrides(self.options.override, self.schema, self.policy.band_actions)
        return dict(enumerate(overrides, start=len(self.tree.parent)))

    @cached_property
    def override_guards(self) -> dict[int, OverrideGuard]:
        """The handling of unknown values for each override, by node."""
        return build_override_guards(self.overrides, self.schema, self.options.missing == "reject")

    @cached_property
    def required_fields(self) -> frozenset[str]:
        """The names of the fields in which an override rejects every missing value."""
        return find_required_fields(self.overrides.values(), self.schema)

    @property
    def excluded_conditions(self) -> dict[int, tuple[Condition, ...]]:
        """By override node, the conditions of the rows that no later rule counts."""
        return build_excluded_conditions(self.overrides, self.schema, self.options.missing == "reject")

    @cached_property
    def manual_nodes(self) -> frozenset[int]:
        """The overrides, and the leaves whose outcome or action a person set."""
        return frozenset({*self.overrides, *self.pins.manual_leaves})

    @property
    def has_risk_output(self) -> bool:
        """True if decisions include the risk, which they do with two classes or with bands."""
        return len(self.schema.classes) == 2 or bool(self.policy.band_actions)

    @property
    def class_totals(self) -> FloatArray:
        """The training weight of each class, of shape (class_count,), from which the policy's priors come."""
        if self.calibration.class_totals is None:
            return self.sum_over_roots(self.training_counts.weighted_counts)
        return np.array(self.calibration.class_totals)

    @cached_property
    def estimation_counts(self) -> FloatArray:
        """The weights by node and class that the m-estimate smooths. An edit does not recount them."""
        if self.calibration.class_totals is None:
            return self.training_counts.weighted_counts
        return append_rows(self.tree.weights, self.override_counts)

    @property
    def override_counts(self) -> FloatArray:
        """The weights by override and class from which the overrides' probabilities are estimated."""
        if self.calibration.override_counts is None:
            return np.asarray(self.training_counts.weighted_counts[len(self.tree.parent) :])
        return np.array(self.calibration.override_counts).reshape(len(self.options.override), len(self.schema.classes))

    @property
    def used_field_indices(self) -> list[int]:
        """The sorted indices of the fields that a split, a surrogate split or an override tests."""
        field_indices = set(np.unique(self.tree.routing_arrays.field).tolist())
        for override in self.overrides.values():
            field_indices.update(condition.field_index for condition in override.encoded_conditions)
        return sorted(field_indices - {NO_INDEX})

    @cached_property
    def policy(self) -> DecisionPolicy:
        """The decision policy for the options and the training set's class distribution."""
        is_calibrated = bool(self.calibration.shrinkage)
        return DecisionPolicy.from_options(self.schema, self.options, self.class_totals, is_calibrated)

    @cached_property
    def probabilities(self) -> FloatArray:
        """The class probabilities, of shape (node_count, class_count).

        With blending and no shrinkage, they are C4.5's unsmoothed proportions. In regression, the only column holds the
        outcomes.
        """
        if self.schema.is_regression:
            return self.outcomes[:, None]
        if self.calibration.shrinkage:
            tree_probabilities = create_shrunk_matrix(self.tree, self.calibration.shrinkage)
            return append_rows(tree_probabilities, self._estimate_override_probabilities())
        if not self.options.uses_blending:
            class_counts = self.tree.fill_empty_nodes(self.estimation_counts)
            return map_rows(self.policy.estimate_probabilities, class_counts)
        return map_rows(_compute_proportions, self._compute_fractional_counts())

    @cached_property
    def intervals(self) -> FloatArray:
        """In regression, the 95% prediction intervals, of shape (node_count, 2). A manual outcome does not move one."""
        quantiles = self.calibration.residual_quantiles
        return compute_intervals(self.tree, self.training_counts, self.schema.target, quantiles)

    def sum_over_roots[ArrayT: np.ndarray[Any, Any]](self, node_values: ArrayT) -> ArrayT:
        """Return the sum of `node_values` over the root and the overrides, which together cover every row once."""
        return cast(ArrayT, node_values[0] + node_values[len(self.tree.parent) :].sum(axis=0))

    def get_action(self, node: int, risk: float | None) -> str | None:
        """Return the action that an override or edit fixes, or else that of the risk's band. None without bands."""
        if risk is None or not self.policy.band_actions:
            return None
        return self._fixed_actions.get(node) or self.policy.get_action(risk)

    @cached_property
    def node_actions(self) -> list[str | None]:
        """The result of `get_action` for each node's own risk."""
        risks = self.extract_risks(self.probabilities) if self.policy.band_actions else None
        if risks is None:
            return [None] * self.node_count
        return [self.get_action(node, risk) for node, risk in enumerate(risks.tolist())]

    def choose_outcomes(self, probabilities: FloatArray) -> np.ndarray:
        """Return the encoded outcomes for blended `probabilities` of shape (..., class_count)."""
        return probabilities[..., 0] if self.schema.is_regression else self.policy.choose_classes(probabilities)

    def extract_risks(self, probabilities: FloatArray) -> FloatArray | None:
        """Return the risks, to which bands and monotonic constraints apply, or None if there is no positive class.

        Args:
            probabilities: Shape (..., class_count). In regression, the risk is the predicted number.
        """
        index = 0 if self.schema.is_regression else self.policy.positive_class
        return None if index is None else probabilities[..., index]

    def decode_outcome(self, outcome: float) -> Value:
        """Return the class or number for an encoded outcome."""
        return self.schema.target.decode_value(float(outcome))

    def decode_outcomes(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the class or number for each encoded outcome. String classes have the dtype `object`."""
        if self.schema.is_regression:
            return outcomes
        classes = self.schema.classes
        dtype = object if isinstance(classes[0], str) else None
        decoded_outcomes: np.ndarray = np.array(classes, dtype)[outcomes]
        return decoded_outcomes

    @cached_property
    def _fixed_actions(self) -> dict[int, str]:
        """By node, the actions that do not follow from the risk."""
        actions = self.pins.retained_actions | self.pins.actions
        for index, (node, override) in enumerate(self.overrides.items()):
            if action := override.action or self.pins.override_actions.get(index):
                actions[node] = action
        return actions

    def _compute_fractional_counts(self) -> FloatArray:
        """Return C4.5's fractional counts by node and class. An override has none, so its probabilities are used."""
        return append_rows(self.tree.fill_empty_nodes(self.tree.weights), self._estimate_override_probabilities())

    def _estimate_override_probabilities(self) -> FloatArray:
        return self.policy.estimate_probabilities(self.override_counts)


def compute_node_counts(table: Table, tree: Tree, node_count: int, leaves: IntArray) -> NodeCounts:
    """Count the table's rows by node. `node_count` and `leaves` are as in `NodeCounts.from_classes`."""
    table, leaves = _drop_rejected_rows(table, leaves)
    if table.schema.is_regression:
        return NodeCounts.from_regression_targets(tree, node_count, leaves, table.targets, table.weights)
    return NodeCounts.from_classes(tree, node_count, leaves, table.class_indices, table.class_count, table.weights)


def _drop_rejected_rows(table: Table, leaves: IntArray) -> tuple[Table, IntArray]:
    """Return the table and `leaves` without the rows that an override's guard rejected, which reach no node."""
    if leaves.min(initial=0) != NO_INDEX:
        return table, leaves
    rows = np.flatnonzero(leaves != NO_INDEX)
    return table.take_rows(rows), leaves[rows]


def _compute_proportions(class_counts: FloatArray) -> FloatArray:
    proportions: FloatArray = class_counts / class_counts.sum(axis=1, keepdims=True)
    return proportions


def _round_outcomes(means: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the node means, rounded for display in rules."""
    target_scale = np.sort(targets).std() or 1  # Sorting makes the result independent of the order of rows.
    min_decimals = -floor(log10(_OUTCOME_RESOLUTION * target_scale))
    outcomes = []
    for mean in means.tolist():
        exponent = floor(log10(abs(mean) or 1))
        decimals = max(min_decimals, _OUTCOME_SIGNIFICANT_DIGITS - 1 - exponent)
        outcomes.append(round(mean, decimals) + 0.0)  # Adding zero converts -0.0 to 0.0.
    return np.array(outcomes)
