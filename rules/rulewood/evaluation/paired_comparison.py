"""Compare a candidate version with the live version by a paired test on the same rows."""

from collections.abc import Sequence
from math import hypot, sqrt
from typing import Literal, NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.schema import FrozenModel
from rulewood.core.values import Value
from rulewood.model.tree_model import TreeModel

Metric = Literal["accuracy", "cost", "AUC", "RMSE"]

# Each end of an interval is a one-sided 95% confidence bound.
_Z_ONE_SIDED_95 = 1.6448536269514722
# Retraining changes every regression prediction slightly, so a prediction counts as changed only if it differs by more
# than this fraction of the target's standard deviation.
_REGRESSION_CHANGE_FRACTION = 0.1


class VersionPredictions(NamedTuple):
    """The predictions of one version. Each array has shape (row_count,)."""

    decisions: np.ndarray  # Decoded values, not class indices.
    risks: FloatArray | None
    actions: np.ndarray | None
    decided_mask: BoolArray  # False for the rows that the version rejects.


class Recall(FrozenModel):
    """The recall of one class under the live version and under the candidate."""

    outcome: Value
    rows: int
    live: float
    candidate: float
    discordant_rows: int | None = None
    """The number of the class's rows that exactly one of the versions decides correctly. Null in older jobs."""


class Score(FrozenModel):
    """One metric for both versions, with a confidence interval on the difference."""

    metric: Metric
    rows: int
    live: float
    candidate: float
    gain: float
    """The improvement in the metric, which is positive if the candidate is better."""
    interval: tuple[float, float]
    """The one-sided 95% lower and upper confidence bounds on the gain."""
    recalls: list[Recall]
    action_recall: Recall | None = None
    """With bands, the fraction of the positive rows that get the action of the highest band, which is `outcome`."""


class Contest(FrozenModel):
    """A paired comparison of a candidate with the live version."""

    rows: int
    changed: int
    """The number of rows whose decision differs (with bands, whose action), or that only one version rejects."""
    score: Score | None
    """Computed on the rows whose actual outcome is known. Null if there are none or, for AUC, if a class has none."""
    compares_actions: bool = False
    """Whether both versions have bands, so that `changed` counts actions."""


class _LabeledRows(NamedTuple):
    """The encoded decisions, actual outcomes and weights of the rows that can be scored."""

    live: FloatArray
    candidate: FloatArray
    actual: FloatArray
    weights: FloatArray


class _MetricComparison(NamedTuple):
    metric: Metric
    live: float
    candidate: float
    gain: float
    standard_error: float  # Of the gain.


class _OutcomeEncoder:
    """Encodes outcomes as a model's class indices. A class that the model lacks gets the next free index."""

    def __init__(self, model: TreeModel) -> None:
        self._schema = model.schema
        self.class_indices: dict[Value, int] = {outcome: index for index, outcome in enumerate(model.schema.classes)}

    def encode_class(self, outcome: Value | None) -> float:
        """Return the class index of `outcome`, or NaN for None."""
        if outcome is None:
            return np.nan
        try:
            class_index = self._schema.target.encode_value(outcome)
        except ValueError:
            class_index = None
        if class_index is None:
            return self.class_indices.setdefault(outcome, len(self.class_indices))
        return class_index

    def encode_outcomes(self, outcomes: Sequence[Value | None] | np.ndarray) -> FloatArray:
        """Return class indices, or in regression the numbers themselves. None becomes NaN."""
        if self._schema.is_regression:
            return np.array(outcomes, np.float64)
        index_by_outcome = {outcome: self.encode_class(outcome) for outcome in dict.fromkeys(outcomes)}
        return np.fromiter(map(index_by_outcome.__getitem__, outcomes), np.float64, len(outcomes))


def compare_predictions(
    models: tuple[TreeModel, TreeModel],
    predictions: tuple[VersionPredictions, VersionPredictions],
    actuals: Sequence[Value | None],
    weights: FloatArray | None = None,
) -> Contest:
    """Count the changed decisions, and score both versions with the metric that suits the candidate.

    Args:
        models: The live model and the candidate model.
        predictions: The predictions of those models for the same rows.
        actuals: The actual outcome of each row, or None where it is unknown.
        weights: Row weights of shape (row_count,). AUC and recall ignore them.
    """
    live_model, candidate_model = models
    live, candidate = predictions
    encoder = _OutcomeEncoder(candidate_model)
    live_outcomes = encoder.encode_outcomes(live.decisions)
    candidate_outcomes = encoder.encode_outcomes(candidate.decisions)
    actual_outcomes = encoder.encode_outcomes(actuals)
    row_count = len(actual_outcomes)

    compares_actions = live.actions is not None and candidate.actions is not None
    if compares_actions:
        is_changed = live.actions != candidate.actions
    else:
        is_changed = np.abs(live_outcomes - candidate_outcomes) > _compute_change_tolerance(candidate_model)
    is_decided_by_both = live.decided_mask & candidate.decided_mask
    is_rejected_by_one = live.decided_mask != candidate.decided_mask
    changed_count = int((is_changed & is_decided_by_both).sum() + is_rejected_by_one.sum())
    unscored = Contest(rows=row_count, changed=changed_count, score=None, compares_actions=compares_actions)

    is_labeled = is_decided_by_both & ~np.isnan(actual_outcomes)
    if not is_labeled.any():
        return unscored
    rows = _LabeledRows(
        live=live_outcomes[is_labeled],
        candidate=candidate_outcomes[is_labeled],
        actual=actual_outcomes[is_labeled],
        weights=np.ones(is_labeled.sum()) if weights is None else weights[is_labeled],
    )

    policy = candidate_model.policy
    cost_matrix = policy.regret_matrix if policy.cost_matrix is None else policy.cost_matrix
    if candidate_model.schema.is_regression:
        comparison = _compare_rmse(rows)
    elif _prefers_auc(models, predictions) and live.risks is not None and candidate.risks is not None:
        is_positive = rows.actual == policy.positive_class
        if is_positive.all() or not is_positive.any():
            return unscored
        # If the live version has the other positive class, its risks rank the rows in reverse.
        live_positive_class = live_model.decode_outcome(live_model.policy.positive_class or 0)
        live_sign = 1 if encoder.encode_class(live_positive_class) == policy.positive_class else -1
        comparison = _compare_auc(live.risks[is_labeled] * live_sign, candidate.risks[is_labeled], is_positive)
    elif cost_matrix is None:
        comparison = _compare_accuracy(rows)
    else:
        comparison = _compare_cost(rows, cost_matrix, len(encoder.class_indices))
    score = _build_score(comparison, rows, list(encoder.class_indices))
    if compares_actions and policy.band_actions and policy.positive_class is not None:
        is_positive = is_labeled & (actual_outcomes == policy.positive_class)
        action_recall = _compute_action_recall(predictions, is_positive, policy.band_actions[-1])
        score = score.model_copy(update={"action_recall": action_recall})
    return unscored.model_copy(update={"score": score})


def _compute_action_recall(
    predictions: tuple[VersionPredictions, VersionPredictions], is_positive: BoolArray, action: str
) -> Recall | None:
    if not is_positive.any():
        return None
    live, candidate = (np.asarray(version.actions)[is_positive] == action for version in predictions)
    return Recall(
        outcome=action,
        rows=len(live),
        live=live.mean(),
        candidate=candidate.mean(),
        discordant_rows=int(np.count_nonzero(live != candidate)),
    )


def _prefers_auc(
    models: tuple[TreeModel, TreeModel], predictions: tuple[VersionPredictions, VersionPredictions]
) -> bool:
    """Return whether two classifiers are compared by how they rank the rows, and not by their decisions."""
    live, candidate = predictions
    _, candidate_model = models
    policy = candidate_model.policy
    if policy.cost_matrix is not None:
        return False
    if policy.band_actions:
        return True
    # A version without shrinkage decides a rare class at another threshold, so only the rankings are comparable.
    if len(candidate_model.schema.classes) != 2 or not any(model.calibration.shrinkage for model in models):
        return policy.has_rare_class
    # An edited outcome changes decisions and no risk, so AUC would hide its effect.
    has_same_risks = np.array_equal(np.asarray(live.risks), np.asarray(candidate.risks))
    return not has_same_risks or np.array_equal(live.decisions, candidate.decisions)


def _build_score(comparison: _MetricComparison, rows: _LabeledRows, classes: list[Value]) -> Score:
    margin = _Z_ONE_SIDED_95 * comparison.standard_error
    return Score(
        metric=comparison.metric,
        rows=len(rows.actual),
        live=comparison.live,
        candidate=comparison.candidate,
        gain=comparison.gain,
        interval=(comparison.gain - margin, comparison.gain + margin),
        recalls=_compute_recalls(rows, classes),
    )


def _compute_change_tolerance(model: TreeModel) -> float:
    """Return the largest difference between two encoded outcomes that does not count as a change."""
    if not model.schema.is_regression:
        return 0
    counts = model.training_counts
    row_counts = counts.counts[model.rule_nodes, 0]
    means = np.asarray(counts.means)[model.rule_nodes]
    standard_deviations = np.asarray(counts.spreads)[model.rule_nodes]
    overall_mean = np.average(means, weights=row_counts)
    target_variance = np.average(standard_deviations**2 + (means - overall_mean) ** 2, weights=row_counts)
    return _REGRESSION_CHANGE_FRACTION * sqrt(target_variance)


def _compare_means(
    live_values: FloatArray, candidate_values: FloatArray, weights: FloatArray, prior_difference: float
) -> tuple[float, float, float]:
    """Return the weighted mean of each array, and the standard error of the paired difference.

    The variance includes two pseudo-observations that differ by `prior_difference`, one in each direction. Without
    them, a few rows on which the versions agree would give a standard error of 0.
    """
    total_weight = float(weights.sum()) or 1
    live_mean = float(live_values @ weights) / total_weight
    candidate_mean = float(candidate_values @ weights) / total_weight
    deviations = (live_values - candidate_values - (live_mean - candidate_mean)) * weights
    standard_error = sqrt(deviations @ deviations + 2 * prior_difference**2) / total_weight
    return live_mean, candidate_mean, standard_error


def _compare_rmse(rows: _LabeledRows) -> _MetricComparison:
    live_losses = (rows.live - rows.actual) ** 2
    candidate_losses = (rows.candidate - rows.actual) ** 2
    prior_difference = float(live_losses.mean())
    live_mse, candidate_mse, mse_error = _compare_means(live_losses, candidate_losses, rows.weights, prior_difference)
    live_rmse = sqrt(live_mse)
    candidate_rmse = sqrt(candidate_mse)
    # The difference of two RMSEs is the difference of their squares divided by their sum.
    standard_error = mse_error / (live_rmse + candidate_rmse or 1)
    return _MetricComparison("RMSE", live_rmse, candidate_rmse, live_rmse - candidate_rmse, standard_error)


def _compare_accuracy(rows: _LabeledRows) -> _MetricComparison:
    live_correct = np.equal(rows.live, rows.actual).astype(np.float64)
    candidate_correct = np.equal(rows.candidate, rows.actual).astype(np.float64)
    live, candidate, standard_error = _compare_means(live_correct, candidate_correct, rows.weights, prior_difference=1)
    return _MetricComparison("accuracy", live, candidate, candidate - live, standard_error)


def _compare_cost(rows: _LabeledRows, cost_matrix: FloatArray, class_count: int) -> _MetricComparison:
    """Compare the mean cost per row. An error that involves a class outside `cost_matrix` costs 1."""
    padded_costs = 1 - np.eye(class_count)
    padded_costs[: len(cost_matrix), : len(cost_matrix)] = cost_matrix
    actual_classes = rows.actual.astype(np.int64)
    live_costs = padded_costs[actual_classes, rows.live.astype(np.int64)]
    candidate_costs = padded_costs[actual_classes, rows.candidate.astype(np.int64)]
    prior_difference = float(np.ptp(padded_costs, axis=1).mean())
    live, candidate, standard_error = _compare_means(live_costs, candidate_costs, rows.weights, prior_difference)
    return _MetricComparison("cost", live, candidate, live - candidate, standard_error)


def _compare_auc(live_risks: FloatArray, candidate_risks: FloatArray, is_positive: BoolArray) -> _MetricComparison:
    """Compare AUCs by the paired test of DeLong, DeLong and Clarke-Pearson (1988)."""
    live_positives = compute_placements(live_risks, is_positive)
    candidate_positives = compute_placements(candidate_risks, is_positive)
    live_negatives = compute_placements(live_risks, ~is_positive)
    candidate_negatives = compute_placements(candidate_risks, ~is_positive)
    max_difference = max(
        float(np.abs(live_positives - candidate_positives).max()),
        float(np.abs(live_negatives - candidate_negatives).max()),
    )
    live, candidate, positive_error = _compare_means(
        live_positives, candidate_positives, np.ones(len(live_positives)), max_difference
    )
    _, _, negative_error = _compare_means(
        live_negatives, candidate_negatives, np.ones(len(live_negatives)), max_difference
    )
    return _MetricComparison("AUC", live, candidate, candidate - live, hypot(positive_error, negative_error))


def compute_placements(risks: FloatArray, class_mask: BoolArray) -> FloatArray:
    """Return, for each row in `class_mask`, the fraction of the other rows with a lower risk. A tie counts as half."""
    class_risks = risks[class_mask]
    other_risks = np.sort(risks[~class_mask])
    lower_counts = other_risks.searchsorted(class_risks, "left")
    lower_or_equal_counts = other_risks.searchsorted(class_risks, "right")
    placements: FloatArray = (lower_counts + lower_or_equal_counts) / (2 * len(other_risks))
    return placements


def _compute_recalls(rows: _LabeledRows, classes: list[Value]) -> list[Recall]:
    """Return the recall of each class that occurs among the actual outcomes. `classes` is empty in regression."""
    if not classes:
        return []
    actual_classes = rows.actual.astype(np.int64)
    row_counts = np.bincount(actual_classes, minlength=len(classes)).tolist()
    live_correct = np.bincount(actual_classes, rows.live == actual_classes, len(classes)).tolist()
    candidate_correct = np.bincount(actual_classes, rows.candidate == actual_classes, len(classes)).tolist()
    is_discordant = (rows.live == actual_classes) != (rows.candidate == actual_classes)
    discordant_counts = np.bincount(actual_classes[is_discordant], minlength=len(classes)).tolist()
    return [
        Recall(
            outcome=classes[class_index],
            rows=row_count,
            live=live_correct[class_index] / row_count,
            candidate=candidate_correct[class_index] / row_count,
            discordant_rows=discordant_counts[class_index],
        )
        for class_index, row_count in enumerate(row_counts)
        if row_count
    ]
