"""Classification and regression metrics for a whole rule set. Every row counts once, regardless of its weight."""

from collections.abc import Sequence
from math import sqrt
from typing import Literal

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.schema import FrozenModel
from rulewood.core.values import Value
from rulewood.evaluation.risk_metrics import RiskCounts, RiskMetrics
from rulewood.model.rule import compute_wilson_interval
from rulewood.model.tree_model import TreeModel

EvaluationMethod = Literal["holdout", "cross-validation", "training", "table"]

# R² is undefined for a constant target. A variance below this fraction of the baseline MSE is only rounding error.
_MIN_RELATIVE_VARIANCE = 1e-12


class ClassFigures(FrozenModel):
    """The row count, precision and recall of one class."""

    outcome: Value
    rows: int
    precision: float | None
    """Null if the class was never predicted."""
    recall: float | None
    """Null if no row has the class."""


class ClassEvaluation(FrozenModel):
    """The metrics of a classification model."""

    method: EvaluationMethod
    """The rows that were predicted. Metrics on the training rows are optimistic."""
    rows: int
    accuracy: float
    interval: tuple[float, float]
    """The 95% Wilson score interval of the accuracy."""
    baseline: float
    """The accuracy of always predicting `majority`, the most frequent class in training."""
    majority: Value
    positive: Value | None
    auc: float | None
    """The probability that a row of the `positive` class has a higher risk than a row of another class."""
    cost: float | None
    """The mean cost per row, if the model has misclassification costs."""
    baseline_cost: float | None
    """The mean cost per row of always predicting the class that costs least on these rows."""
    classes: list[ClassFigures]
    confusion: list[list[int]]
    """The confusion matrix, indexed by actual class and then by predicted class, in the order of `classes`."""
    risk: RiskMetrics | None = None
    """For a model with two classes: log loss, calibration, cumulative gains and KS. Null in older reports."""
    warnings: tuple[str, ...] = ()
    """The ways in which the rules are no better than the baseline, each with its likely cause and what to try."""

    @property
    def has_two_classes(self) -> bool:
        """Whether the model has two classes. `classes` may also have some that were not seen in training."""
        return self.risk is not None or len(self.classes) == 2


class RegressionEvaluation(FrozenModel):
    """The metrics of a regression model."""

    method: EvaluationMethod
    rows: int
    rmse: float
    mae: float
    r2: float | None
    baseline_rmse: float
    """The RMSE of always predicting the mean of the training targets."""
    interval_coverage: float | None = None
    """The fraction of the rows whose target is within their 95% prediction interval. Null in older reports."""
    warnings: tuple[str, ...] = ()
    """If the rules are no better than the baseline: the likely cause and what to try."""


Evaluation = ClassEvaluation | RegressionEvaluation


class ClassificationAccumulator:
    """Accumulates a confusion matrix and the counts by risk over batches of predictions."""

    def __init__(self, model: TreeModel) -> None:
        self._model = model
        class_count = len(model.schema.classes)
        self._confusion = np.zeros((class_count, class_count), np.int64)
        self._risk_counts = RiskCounts()

    @property
    def row_count(self) -> int:
        """The number of rows added so far."""
        return int(self._confusion.sum())

    def add_batch(
        self,
        actual: IntArray,
        predicted: IntArray,
        risks: FloatArray | None,
        row_counts: IntArray | None = None,
        *,
        intervals: FloatArray | None = None,
    ) -> None:
        """Add predictions, as arrays of equal length.

        Args:
            actual: The actual class indices. An index beyond the model's classes is a class unseen in training.
            predicted: The predicted class indices.
            risks: The probabilities of the positive class, or None if the model has no positive class.
            row_counts: The number of rows that each entry represents. The default is 1.
            intervals: Ignored. It is accepted so that both accumulators have the same interface.
        """
        new_class_count = int(actual.max(initial=0)) + 1 - len(self._confusion)
        if new_class_count > 0:
            self._confusion = np.pad(self._confusion, (0, new_class_count))
        if row_counts is None:
            row_counts = np.ones_like(actual)
        np.add.at(self._confusion.ravel(), actual * len(self._confusion) + predicted, row_counts)
        if risks is not None:
            self._risk_counts.add_batch(risks, actual == self._model.policy.positive_class, row_counts)

    def compute_evaluation(self, method: EvaluationMethod, unseen_classes: Sequence[Value] = ()) -> Evaluation:
        """Return the metrics of all added rows. `unseen_classes` names the class indices beyond the model's."""
        model = self._model
        classes = [*model.schema.classes, *unseen_classes]
        row_count = self.row_count
        confusion = np.pad(self._confusion, (0, len(classes) - len(self._confusion)))
        actual_counts = confusion.sum(axis=1)
        correct_count = int(confusion.trace())
        majority_class = int(model.sum_over_roots(model.training_counts.counts).argmax())
        positive_class = model.policy.positive_class

        cost = baseline_cost = None
        if model.policy.cost_matrix is not None:
            cost_matrix = np.pad(model.policy.cost_matrix, (0, len(unseen_classes)), constant_values=1)
            cost = (confusion * cost_matrix).sum() / row_count
            baseline_cost = (actual_counts @ cost_matrix).min() / row_count

        risk_metrics = None
        if positive_class is not None and len(model.schema.classes) == 2:
            risk_metrics = self._risk_counts.compute_metrics(float(model.policy.class_priors[positive_class]))

        return ClassEvaluation(
            method=method,
            rows=row_count,
            accuracy=correct_count / row_count,
            interval=compute_wilson_interval(correct_count, row_count),
            baseline=actual_counts[majority_class] / row_count,
            majority=classes[majority_class],
            positive=None if positive_class is None else classes[positive_class],
            auc=self._risk_counts.compute_auc(),
            cost=cost,
            baseline_cost=baseline_cost,
            classes=_compute_class_metrics(classes, confusion),
            confusion=confusion.tolist(),
            risk=risk_metrics,
        )


class RegressionAccumulator:
    """Accumulates sums of errors over batches of predictions."""

    def __init__(self, model: TreeModel) -> None:
        self.row_count = 0
        rule_means = np.asarray(model.training_counts.means)[model.rule_nodes]
        rule_row_counts = model.training_counts.counts[model.rule_nodes, 0]
        self._training_mean = float(np.average(rule_means, weights=rule_row_counts))
        # The sums of absolute errors, squared errors, deviations from the training mean, and squared deviations.
        self._sums = np.zeros(4)
        self._covered_row_count = 0

    def add_batch(
        self, actual: FloatArray, predicted: FloatArray, risks: FloatArray | None, *, intervals: FloatArray | None
    ) -> None:
        """Add predictions with their `intervals`, which have shape (row_count, 2).

        `risks` is ignored, and is accepted so that both accumulators have the same interface.
        """
        assert intervals is not None
        self._covered_row_count += int(((intervals[:, 0] <= actual) & (actual <= intervals[:, 1])).sum())
        # Sorting makes the floating-point sums independent of the row order.
        errors = np.sort(np.abs(actual - predicted))
        deviations = np.sort(actual - self._training_mean)
        self.row_count += len(actual)
        self._sums += [errors.sum(), (errors**2).sum(), deviations.sum(), (deviations**2).sum()]

    def compute_evaluation(self, method: EvaluationMethod, unseen_classes: Sequence[Value] = ()) -> Evaluation:
        """Return the metrics of all added rows. `unseen_classes` is ignored."""
        mae, mse, mean_deviation, baseline_mse = (self._sums / self.row_count).tolist()
        variance = baseline_mse - mean_deviation**2
        r2 = 1 - mse / variance if variance > _MIN_RELATIVE_VARIANCE * baseline_mse else None
        return RegressionEvaluation(
            method=method,
            rows=self.row_count,
            rmse=sqrt(mse),
            mae=mae,
            r2=r2,
            baseline_rmse=sqrt(baseline_mse),
            interval_coverage=self._covered_row_count / self.row_count,
        )


def create_metrics_accumulator(model: TreeModel) -> ClassificationAccumulator | RegressionAccumulator:
    """Return an empty accumulator for the kind of target that `model` predicts."""
    return RegressionAccumulator(model) if model.schema.is_regression else ClassificationAccumulator(model)


def _compute_class_metrics(classes: Sequence[Value], confusion: IntArray) -> list[ClassFigures]:
    actual_counts = confusion.sum(axis=1).tolist()
    predicted_counts = confusion.sum(axis=0).tolist()
    correct_counts = confusion.diagonal().tolist()
    return [
        ClassFigures(
            outcome=outcome,
            rows=actual_count,
            precision=correct_count / predicted_count if predicted_count else None,
            recall=correct_count / actual_count if actual_count else None,
        )
        for outcome, actual_count, predicted_count, correct_count in zip(
            classes, actual_counts, predicted_counts, correct_counts, strict=True
        )
    ]
