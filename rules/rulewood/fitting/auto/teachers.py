"""Fit one teacher per fold: a weighted mean of a random forest and of gradient boosting.

The validation rows of all folds together choose the number of boosting rounds and the weights. The teacher for the
whole table is the mean of the folds' teachers, so no ensemble is fitted twice.
"""

from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.fitting.auto.ensembles import Ensemble, GradientBooster, SoftLabelDataset, fit_random_forest
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.tuning.scoring import compute_balanced_losses
from rulewood.grower.jit import THREAD_COUNT
from rulewood.grower.routing import find_leaves

# The total over all folds.
_FOREST_TREE_COUNT = 100
_MAX_BOOSTING_ROUNDS = 120
# Boosting stops when this many more rounds do not lower the validation loss.
_ROUNDS_PER_EVALUATION = 10
# Neither ensemble gets all the weight, because their mean is more robust than the validation rows can show.
_FOREST_WEIGHT_GRID = (0.1, 0.3, 0.5, 0.7)


class FoldDatasets(NamedTuple):
    """The rows of one fold, with missing values encoded."""

    training: SoftLabelDataset
    validation: SoftLabelDataset


class Teacher(NamedTuple):
    """A weighted mean of the two ensembles."""

    forest: Ensemble
    boosting: Ensemble
    forest_weight: float

    def predict_probabilities(self, values: FloatArray) -> FloatArray:
        """Return probabilities of shape (row_count, class_count), for `values` of shape (column_count, row_count)."""
        forest_share = self.forest_weight * self.forest.predict_probabilities(values)
        return forest_share + (1 - self.forest_weight) * self.boosting.predict_probabilities(values)


class EnsembleScore(NamedTuple):
    """The cross-validated result of one kind of ensemble."""

    name: str  # stored in the training report
    rule_count: float  # the mean over the folds
    loss: float  # the total over the folds


def fit_teachers(context: TrainingContext, folds: list[FoldDatasets]) -> tuple[list[Teacher], list[EnsembleScore]]:
    """Return the teacher of each fold, which has not been trained on its validation rows, and the ensembles' scores."""
    forests = _fit_forests(context, folds)
    boostings = _fit_boostings(context, folds)
    soft_labels = np.concatenate([fold.validation.soft_labels for fold in folds])
    forest_predictions = _predict_validation_rows(forests, folds)
    boosting_predictions = _predict_validation_rows(boostings, folds)

    def compute_mixture_loss(forest_weight: float) -> float:
        probabilities = forest_weight * forest_predictions + (1 - forest_weight) * boosting_predictions
        return _compute_prediction_loss(context, probabilities, soft_labels)

    forest_weight = min(_FOREST_WEIGHT_GRID, key=compute_mixture_loss)
    teachers = [Teacher(forest, boosting, forest_weight) for forest, boosting in zip(forests, boostings, strict=True)]
    scores = [
        EnsembleScore("random forest", _compute_mean_rule_count(forests), compute_mixture_loss(1)),
        EnsembleScore("gradient boosting", _compute_mean_rule_count(boostings), compute_mixture_loss(0)),
    ]
    return teachers, scores


def _fit_forests(context: TrainingContext, folds: list[FoldDatasets]) -> list[Ensemble]:
    tree_count = ceil(_FOREST_TREE_COUNT / len(folds))

    def fit_fold_forest(index: int) -> Ensemble:
        return fit_random_forest(folds[index].training, context, range(index * tree_count, (index + 1) * tree_count))

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return list(pool.map(fit_fold_forest, range(len(folds))))


def _fit_boostings(context: TrainingContext, folds: list[FoldDatasets]) -> list[Ensemble]:
    """Boost all folds for the same number of rounds, with early stopping on their total validation loss."""
    boosters = [GradientBooster(fold.training, context.policy.is_regression, seed) for seed, fold in enumerate(folds)]
    validation_scores = [np.zeros_like(fold.validation.soft_labels) for fold in folds]

    def run_rounds(booster: GradientBooster, fold: FoldDatasets, scores: FloatArray) -> float:
        for _ in range(_ROUNDS_PER_EVALUATION):
            tree, node_scores = booster.add_member()
            scores += node_scores.take(find_leaves(tree, fold.validation.sample.values), axis=0)
        return _compute_prediction_loss(context, booster.apply_inverse_link(scores), fold.validation.soft_labels)

    best_loss = np.inf
    round_count = 0
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        while round_count < _MAX_BOOSTING_ROUNDS:
            loss = sum(pool.map(run_rounds, boosters, folds, validation_scores))
            if loss >= best_loss:
                break
            best_loss = loss
            round_count += _ROUNDS_PER_EVALUATION
    return [Ensemble(booster.members[:round_count], booster.apply_inverse_link) for booster in boosters]


def _predict_validation_rows(ensembles: list[Ensemble], folds: list[FoldDatasets]) -> FloatArray:
    pairs = zip(ensembles, folds, strict=True)
    return np.concatenate([ensemble.predict_probabilities(fold.validation.sample.values) for ensemble, fold in pairs])


def _compute_mean_rule_count(ensembles: list[Ensemble]) -> float:
    return sum(member.tree.rule_count for ensemble in ensembles for member in ensemble.members) / len(ensembles)


def _compute_prediction_loss(context: TrainingContext, probabilities: FloatArray, soft_labels: FloatArray) -> float:
    """Return the total loss as `tuning.scoring` defines it. Both arrays have shape (row_count, class_count)."""
    if context.policy.is_regression:
        return float((context.compute_class_losses(probabilities) * soft_labels).sum())
    return float((compute_balanced_losses(context, probabilities) * soft_labels).sum())
