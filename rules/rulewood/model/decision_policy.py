"""The cost-sensitive decision rule: which class to predict from class counts, and which action to take at a risk."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.errors import DataError, format_suggestion
from rulewood.core.options import Options
from rulewood.core.schema import Field, Schema
from rulewood.core.tree import TOLERANCE, argmax_with_tolerance
from rulewood.core.values import format_value, normalize_text

# Without calibration, one of two classes is rare if its prior is below this. The classes are then balanced by default.
RARE_CLASS_THRESHOLD = 0.05
# With calibration, the rarer of two classes is decided from this multiple of its prior, if that is below one half.
RARE_CLASS_LIFT = 5

_BALANCED = ("balanced",)


@dataclass(frozen=True, eq=False)
class DecisionPolicy:
    """The costs, class weights and bands of a model, resolved from its options.

    Attributes:
        class_priors: Shape (class_count,). Each class's fraction of the training weight.
        cost_matrix: Shape (class_count, class_count), indexed by actual and then predicted class. None if the options
            have no costs.
        regret_matrix: The costs minus the minimum of each row, times the class weights, scaled so that the smallest
            positive entry is 1. None if there are no costs or class weights.
        positive_class: The index of the class whose probability is the risk, if there is one.
        band_thresholds: The minimum risk of each band, in ascending order.
        band_actions: The action of each band, in the same order.
    """

    is_regression: bool
    class_priors: FloatArray
    cost_matrix: FloatArray | None
    regret_matrix: FloatArray | None
    positive_class: int | None
    has_rare_class: bool
    band_thresholds: list[float]
    band_actions: list[str]

    @classmethod
    def from_options(
        cls, schema: Schema, options: Options, class_totals: FloatArray, is_calibrated: bool
    ) -> DecisionPolicy:
        """Return the policy for a training set whose total row weight per class is `class_totals`.

        `is_calibrated` selects the default treatment of a rare class, which is then continuous in its prior.

        Raises:
            DataError: An option is malformed or does not suit the target.
        """
        target = schema.target
        class_priors = class_totals / class_totals.sum()
        is_binary = len(schema.classes) == 2
        rare_class_threshold = 0.5 / RARE_CLASS_LIFT if is_calibrated else RARE_CLASS_THRESHOLD
        has_rare_class = bool(is_binary and 0 < class_priors.min() < rare_class_threshold)
        if schema.is_regression:
            for name in ("class_weight", "cost", "positive"):
                if getattr(options, name):
                    raise DataError(f'Option {name} is for classes, but "{target.name}" is a continuous number.')

        positive_class = None
        if options.positive is not None:
            positive_class = _get_class_index(options.positive, target, "positive")
        elif is_binary:
            positive_class = 1 if class_priors[1] <= class_priors[0] else 0
        if (options.increasing or options.decreasing) and not (is_binary or schema.is_regression):
            raise DataError(
                "Options increasing and decreasing require two classes or a continuous target, "
                f'but "{target.name}" has {len(class_priors)} classes.'
            )
        if options.band and positive_class is None and not schema.is_regression:
            raise DataError("Option band requires a risk. Set option positive to the class whose probability it is.")

        cost_matrix = _parse_cost_matrix(options.cost, target) if options.cost else None
        regret_matrix = None
        if options.class_weight or cost_matrix is not None:
            class_weights = _parse_class_weights(options.class_weight, target, class_priors)
            regret_matrix = _compute_regret_matrix(cost_matrix, class_weights)
        elif has_rare_class:
            regret_matrix = _compute_regret_matrix(None, _compute_rare_class_weights(class_priors, is_calibrated))
        band_thresholds, band_actions = _parse_bands(options.band, schema.is_regression)
        return cls(
            is_regression=schema.is_regression,
            class_priors=class_priors,
            cost_matrix=cost_matrix,
            regret_matrix=regret_matrix,
            positive_class=positive_class,
            has_rare_class=has_rare_class,
            band_thresholds=band_thresholds,
            band_actions=band_actions,
        )

    def choose_classes(self, class_counts: FloatArray, tie_breakers: FloatArray | None = None) -> IntArray:
        """Return the index of the class with the lowest expected cost, along the last axis.

        Args:
            class_counts: Weighted counts or probabilities, of shape (..., class_count).
            tie_breakers: Non-negative scores of the same shape, by default `class_counts`. Among tied classes, the
                highest score wins, and then the lowest index.
        """
        if self.regret_matrix is None and tie_breakers is None:
            return argmax_with_tolerance(class_counts)
        if tie_breakers is None:
            tie_breakers = class_counts
        utilities = class_counts if self.regret_matrix is None else -(class_counts @ self.regret_matrix)
        is_tied = utilities >= utilities.max(axis=-1, keepdims=True) - TOLERANCE
        return argmax_with_tolerance(np.where(is_tied, tie_breakers, -1))

    def estimate_probabilities(self, class_counts: FloatArray) -> FloatArray:
        """Return smoothed probabilities for counts of shape (node_count, class_count).

        This is the m-estimate with m = 2: each node gets two pseudo-rows that are distributed as `class_priors`.
        """
        node_totals = class_counts.sum(axis=1, keepdims=True)
        probabilities: FloatArray = (class_counts + 2 * self.class_priors) / (node_totals + 2)
        return probabilities

    def get_action(self, risk: float) -> str:
        """Return the action of the band that contains `risk`. The lowest band has no lower limit."""
        band_index = bisect_right(self.band_thresholds, risk) - 1
        return self.band_actions[max(band_index, 0)]


def list_actions(options: Options) -> list[str]:
    """Return the distinct actions of a trained model's bands, in ascending order of risk."""
    _, actions = _parse_bands(options.band, is_regression=True)  # Training has validated the thresholds.
    return list(dict.fromkeys(actions))


def find_action(name: str, actions: Sequence[str]) -> str | None:
    """Return the action that equals `name`, ignoring case, surrounding whitespace and Unicode form, or None."""
    return next((action for action in actions if normalize_text(action) == normalize_text(name)), None)


def _parse_assignment(assignment: str, option_name: str, expected_syntax: str) -> tuple[str, float]:
    """Return the name and the finite number in NAME=NUMBER."""
    name, _, numeral = assignment.rpartition("=")
    with suppress(ValueError):
        number = float(numeral)
        if name and isfinite(number):
            return name, number
    raise DataError(f'Option {option_name} takes {expected_syntax}, not "{assignment}".')


def _find_class_index(class_name: str, target: Field) -> int | None:
    try:
        code = target.encode_value(class_name)
    except ValueError:
        return None
    return None if code is None else int(code)


def _get_class_index(class_name: str, target: Field, option_name: str) -> int:
    """Return the index of a class that an option names, or raise DataError."""
    index = _find_class_index(class_name, target)
    if index is None:
        advice = format_suggestion(class_name, map(format_value, target.categories))
        raise DataError(f'Option {option_name} names "{class_name}", which is not a class of "{target.name}". {advice}')
    return index


def _parse_cost_matrix(assignments: tuple[str, ...], target: Field) -> FloatArray:
    """Return the costs by actual and predicted class. By default, an error costs 1 and a correct prediction 0."""

    def count_valid_classes(class_names: tuple[str, str]) -> int:
        return sum(_find_class_index(name, target) is not None for name in class_names)

    cost_matrix = 1 - np.eye(len(target.categories))
    for assignment in assignments:
        names, cost = _parse_assignment(assignment, "cost", "ACTUAL:DECIDED=COST")
        # A class name may contain a colon, so try each colon as the separator.
        name_pairs = [(names[:index], names[index + 1 :]) for index, char in enumerate(names) if char == ":"]
        if not name_pairs:
            raise DataError(f'Option cost takes ACTUAL:DECIDED=COST, not "{assignment}".')
        actual_name, predicted_name = max(name_pairs, key=count_valid_classes)
        actual_class = _get_class_index(actual_name, target, "cost")
        predicted_class = _get_class_index(predicted_name, target, "cost")
        cost_matrix[actual_class, predicted_class] = cost
    return cost_matrix


def _parse_class_weights(assignments: tuple[str, ...], target: Field, class_priors: FloatArray) -> FloatArray:
    if assignments == _BALANCED:
        return 1 / np.where(class_priors > 0, class_priors, 1)
    class_weights = np.ones(len(class_priors))
    for assignment in assignments:
        class_name, weight = _parse_assignment(assignment, "class_weight", "CLASS=WEIGHT, or balanced alone")
        if weight <= 0:
            raise DataError(f'The weight of class "{class_name}" must be above 0, got {weight:g}.')
        class_weights[_get_class_index(class_name, target, "class_weight")] = weight
    return class_weights


def _compute_rare_class_weights(class_priors: FloatArray, is_calibrated: bool) -> FloatArray:
    """Return the weights with which the rarer of two classes is decided above its prior, or above a multiple of it."""
    if not is_calibrated:
        return 1 / class_priors
    decision_threshold = RARE_CLASS_LIFT * class_priors.min()
    return np.where(class_priors == class_priors.min(), 1 - decision_threshold, decision_threshold)


def _compute_regret_matrix(cost_matrix: FloatArray | None, class_weights: FloatArray) -> FloatArray:
    if cost_matrix is None:
        regrets = 1 - np.eye(len(class_weights))
    else:
        regrets = cost_matrix - cost_matrix.min(axis=1, keepdims=True)
    regrets = regrets * class_weights[:, None]
    if not regrets.any():
        raise DataError("With these values of option cost, no decision is better than another.")
    regrets /= regrets[regrets > 0].min()
    return regrets


def _parse_bands(assignments: tuple[str, ...], is_regression: bool) -> tuple[list[float], list[str]]:
    """Return the thresholds in ascending order, and their actions."""
    action_by_threshold = {}
    for assignment in assignments:
        action, threshold = _parse_assignment(assignment, "band", "ACTION=RISK")
        if threshold in action_by_threshold:
            raise DataError(f"Two bands start at the same risk, {threshold:g}.")
        action_by_threshold[threshold] = action
    thresholds = sorted(action_by_threshold)
    if thresholds and not is_regression and (thresholds[0] != 0 or thresholds[-1] > 1):
        raise DataError("Each band starts at a risk from 0 to 1, and the lowest at 0, as in approve=0 and refer=0.1.")
    return thresholds, [action_by_threshold[threshold] for threshold in thresholds]
