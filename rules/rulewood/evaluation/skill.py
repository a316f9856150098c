"""A model's skill: its performance on a scale where 0 is chance and 1 is perfect.

It is Somers' D (twice the AUC, minus 1) for a model with a risk, Cohen's kappa for any other classifier, and the
correlation of predictions and targets in regression. Unlike accuracy, it hardly depends on the shares of the classes.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.data.table import Table
from rulewood.evaluation.metrics import Evaluation, RegressionEvaluation
from rulewood.evaluation.paired_comparison import compute_placements
from rulewood.evaluation.predictions import predict_table
from rulewood.model.tree_model import TreeModel


class Skill(NamedTuple):
    """A skill, and the standard error that it would have if the model were no better than chance."""

    value: float
    standard_error: float


def get_reported_skill(evaluation: Evaluation) -> Skill:
    """Return the skill that a training report shows."""
    if isinstance(evaluation, RegressionEvaluation):
        return Skill(sqrt(max(evaluation.r2 or 0, 0)), 1 / sqrt(evaluation.rows or 1))
    if evaluation.auc is None:
        return _compute_kappa(np.array(evaluation.confusion))
    positive_count = sum(figures.rows for figures in evaluation.classes if figures.outcome == evaluation.positive)
    return _convert_auc(evaluation.auc, positive_count, evaluation.rows - positive_count)


def measure_skill(model: TreeModel, table: Table) -> Skill | None:
    """Return the skill of `model` on the rows of `table`, or None if they have fewer than two distinct targets."""
    predictions = predict_table(model, table)
    is_decided = predictions.decided_mask
    targets = table.targets[is_decided]
    if len(np.unique(targets)) < 2:
        return None
    decisions = predictions.decisions[is_decided]
    if model.schema.is_regression:
        numbers = decisions.astype(np.float64)
        correlation = np.corrcoef(numbers, targets)[0, 1] if np.ptp(numbers) else 0
        return Skill(float(correlation), 1 / sqrt(len(targets)))

    classes = table.schema.classes
    if predictions.risks is not None and model.policy.positive_class is not None:
        positive_class = model.decode_outcome(model.policy.positive_class)
        is_positive = np.array([outcome == positive_class for outcome in classes])[targets]
        if not is_positive.any():
            return None
        auc = compute_placements(predictions.risks[is_decided], is_positive).mean()
        return _convert_auc(float(auc), int(is_positive.sum()), int((~is_positive).sum()))
    index_by_class = {outcome: index for index, outcome in enumerate(classes)}
    decided_classes = np.array([index_by_class.get(decision, -1) for decision in decisions])
    confusion = np.zeros((len(classes) + 1, len(classes) + 1), np.int64)
    np.add.at(confusion, (targets, decided_classes), 1)
    return _compute_kappa(confusion)


def _convert_auc(auc: float, positive_count: int, negative_count: int) -> Skill:
    return Skill(2 * auc - 1, sqrt((1 / (positive_count or 1) + 1 / (negative_count or 1)) / 3))


def _compute_kappa(confusion: IntArray) -> Skill:
    row_count = int(confusion.sum()) or 1
    chance_accuracy = float(confusion.sum(axis=0) @ confusion.sum(axis=1)) / row_count**2
    chance_error_rate = 1 - chance_accuracy or 1
    kappa = (int(confusion.trace()) / row_count - chance_accuracy) / chance_error_rate
    return Skill(kappa, sqrt(chance_accuracy / chance_error_rate / row_count))
