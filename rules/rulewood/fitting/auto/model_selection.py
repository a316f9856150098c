"""Choose the size and the probabilities of the distilled tree, and choose between it and the tuned tree.

Both are scored on the same folds, by the loss of algorithm tuned plus a cost for each doubling of the rule count.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.tree import Tree
from rulewood.evaluation.report import Search
from rulewood.fitting.auto.distillation import (
    blend_node_weights,
    blend_samples,
    build_distillation_sample,
    count_synthetic_rows,
    grow_distilled_tree,
)
from rulewood.fitting.auto.ensembles import SoftLabelDataset
from rulewood.fitting.auto.teachers import EnsembleScore, FoldDatasets, Teacher, fit_teachers
from rulewood.fitting.context import TrainingContext, compute_weighted_counts
from rulewood.fitting.pruning import iterate_folds
from rulewood.fitting.refinement import refine_splits
from rulewood.fitting.rule_budget import prune_and_refine
from rulewood.fitting.tree_ops import prune_nodes
from rulewood.fitting.tuning.candidates import Candidate
from rulewood.fitting.tuning.scoring import (
    PENALTY_GRID,
    ROOT_PENALTY,
    PruningCurves,
    compute_loss_unit,
    compute_node_losses,
    get_metric_name,
    score_prunings,
)
from rulewood.fitting.tuning.search import compute_size_costs, create_encoder
from rulewood.fitting.tuning.trials import CHOSEN_TRIAL_LABEL, build_curve, build_trial
from rulewood.fitting.tuning.tuner import TunedTree, fit_tuned_tree
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.grower.jit import THREAD_COUNT
from rulewood.grower.params import WeightedSample
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.model.calibration import NO_CALIBRATION, Calibration

# The names of the learners are stored in the training report.
DISTILLED_LEARNER_NAME = "distilled from the ensembles"
TUNED_LEARNER_NAME = "tuned"

_FOLD_COUNT = 5
# Cross-validation skips the remaining folds once it has validated on this many rows.
_SUFFICIENT_VALIDATION_ROWS = 5_000
# The tree of a fold is only scored, so it gets this many times fewer synthetic rows than the final tree.
_FOLD_SYNTHETIC_ROW_DIVISOR = 3
# The shares of the real labels in the node weights. The teachers' labels are less noisy, but can be underconfident.
_REAL_SHARE_GRID = (0, 0.3, 0.6, 0.9)
# In rows. It is small because the teachers have already smoothed the labels. More makes deep trees underconfident.
_FINAL_SHRINKAGE = 0.1
# Pruning uses a larger shrinkage, which discounts the gain of very small leaves.
_PRUNING_SHRINKAGE = 0.5
# The teachers' labels have no sampling noise, so a rule can be worth keeping for a smaller gain than on real rows.
_PENALTIES = np.concatenate([PENALTY_GRID[1:10] / 8, PENALTY_GRID[1:], [ROOT_PENALTY]])
# For each value of option `prefer`, the fraction of a one-rule tree's loss that doubling the rule count must remove.
_COST_PER_DOUBLING = {"accurate": 0.01, "short": 0.045}
# This is added to the rule count before counting doublings, so that the first few dozen rules cost less.
_EXTRA_RULE_COUNTS = {"accurate": 24, "short": 0}
# The loss at one penalty is noisy, so it is averaged with this many neighbours on each side.
_SMOOTHING_RADIUS = 2
# The tuned tree must score better by this multiple of a one-rule tree's loss, over the root of the validation rows.
_TUNED_MARGIN = 0.2
_REFINEMENT_PASSES = 3


class _Fold(NamedTuple):
    training: WeightedSample
    validation: WeightedSample


class _ValidationResults(NamedTuple):
    """The losses are totals over the folds, without the irreducible loss. The rule counts are means."""

    distilled: PruningCurves  # shape (real_share_count, penalty_count)
    tuned: PruningCurves  # shape (1, 1)
    ensembles: list[EnsembleScore]
    weight: float  # of the validation rows, in rows


class _Selection(NamedTuple):
    share_index: int
    penalty_index: int
    is_tuned_better: bool


def search_best_tree(context: TrainingContext) -> TunedTree | None:
    """Return the distilled or the tuned tree, or None if the table is too small to cross-validate.

    The sample of the returned context is the one that gives the tree its node weights. For a classifier it may have
    synthetic rows, whose row indices do not refer to the table.
    """
    options = context.options
    # Both learners use the loss and the decision policy of algorithm tuned.
    context = TrainingContext.from_table(
        context.table, options.model_copy(update={"algorithm": "tuned"}), context.progress
    )
    tuned_tree = fit_tuned_tree(context.disable_progress())
    if tuned_tree is None:
        return None
    folds = [_Fold(*samples) for samples in iterate_folds(context, _FOLD_COUNT, _SUFFICIENT_VALIDATION_ROWS)]
    if folds and context.sample.class_count > 1:
        tuned_tree = _compare_with_distillation(context, folds, tuned_tree)
    return tuned_tree._replace(context=replace(tuned_tree.context, options=options))


def _compare_with_distillation(context: TrainingContext, folds: list[_Fold], tuned_tree: TunedTree) -> TunedTree:
    report_progress = context.progress
    # Option confidence fixes the pruning of the tuned tree only.
    context = replace(context.disable_progress(), options=context.options.model_copy(update={"confidence": None}))
    teachers, ensemble_scores = fit_teachers(context, [_encode_fold(context, fold) for fold in folds])
    report_progress(0.4)
    results = _cross_validate(tuned_tree, context, folds, teachers, ensemble_scores)
    report_progress(0.7)
    selection = _select_best_tree(context, results)
    search = _build_report(context, results, selection)
    if selection.is_tuned_better:
        return tuned_tree._replace(search=search.model_copy(update={"settings": tuned_tree.search.settings}))
    return TunedTree(*_fit_distilled_tree(context, teachers, selection), search)


def _encode_fold(context: TrainingContext, fold: _Fold) -> FoldDatasets:
    encoder = create_encoder(context, context.tree_params)
    return FoldDatasets(*(SoftLabelDataset.from_sample(encoder.encode_sample(sample)) for sample in fold))


def _get_real_shares(context: TrainingContext) -> tuple[float, ...]:
    # The outcome of a regression rule is always the mean of its real rows.
    return (1,) if context.policy.is_regression else _REAL_SHARE_GRID


def _cross_validate(
    tuned_tree: TunedTree,
    context: TrainingContext,
    folds: list[_Fold],
    teachers: list[Teacher],
    ensemble_scores: list[EnsembleScore],
) -> _ValidationResults:
    irreducible_loss = sum(context.compute_irreducible_loss(fold.validation) for fold in folds)

    def combine_folds(fold_curves: list[PruningCurves]) -> PruningCurves:
        losses, rule_counts = np.sum(fold_curves, axis=0)
        return PruningCurves(losses - irreducible_loss, rule_counts / len(folds))

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        distilled_curves = list(pool.map(partial(_score_distilled_tree, context), folds, teachers))
        tuned_curves = list(pool.map(partial(_score_tuned_tree, tuned_tree), folds))
    return _ValidationResults(
        distilled=combine_folds(distilled_curves),
        tuned=combine_folds(tuned_curves),
        ensembles=[score._replace(loss=score.loss - irreducible_loss) for score in ensemble_scores],
        weight=sum(fold.validation.weights.sum() for fold in folds) / UNIT_WEIGHT,
    )


def _score_distilled_tree(context: TrainingContext, fold: _Fold, teacher: Teacher) -> PruningCurves:
    encoder = create_encoder(context, context.tree_params)
    synthetic_row_count = count_synthetic_rows(context.sample, context.row_count) // _FOLD_SYNTHETIC_ROW_DIVISOR
    sample = build_distillation_sample(fold.training, encoder, [teacher], synthetic_row_count)
    tree = grow_distilled_tree(replace(context, sample=encoder.encode_sample(sample), thread_count=1))
    real_weights, validation_weights = (compute_weighted_counts(tree, encoder.encode_sample(rows)) for rows in fold)
    shrinkages = np.array([_PRUNING_SHRINKAGE])
    curves = []
    for real_share in _get_real_shares(context):
        blended_tree = blend_node_weights(tree, real_weights, real_share)
        curves.append(score_prunings(context, blended_tree, validation_weights, shrinkages, _PENALTIES))
    return PruningCurves(*np.concatenate(curves, axis=1))


def _score_tuned_tree(tuned_tree: TunedTree, fold: _Fold) -> PruningCurves:
    context, _, search = tuned_tree
    assert search.settings is not None
    encoder = create_encoder(context, context.tree_params)
    context = replace(context, sample=encoder.encode_sample(fold.training), thread_count=1)
    tree = context.recompute_weights(Candidate().grow_tree(context, context.tree_params))
    validation_weights = compute_weighted_counts(tree, encoder.encode_sample(fold.validation))
    shrinkages = np.array([search.settings.shrinkage or 0])
    return score_prunings(context, tree, validation_weights, shrinkages, np.array([search.settings.rule_penalty]))


def _select_best_tree(context: TrainingContext, results: _ValidationResults) -> _Selection:
    losses, rule_counts = results.distilled
    baseline_loss = max(losses[0, -1], np.finfo(np.float32).tiny)
    doubling_cost = _COST_PER_DOUBLING[context.options.prefer]

    def compute_scores(curves: PruningCurves) -> FloatArray:
        size_costs = compute_size_costs(curves.rule_counts + _EXTRA_RULE_COUNTS[context.options.prefer], doubling_cost)
        scores: FloatArray = curves.losses / baseline_loss + size_costs
        return scores

    scores = compute_scores(results.distilled)
    windows = np.arange(len(_PENALTIES))[:, None] + np.arange(-_SMOOTHING_RADIUS, _SMOOTHING_RADIUS + 1)
    smoothed_scores = scores.take(windows, axis=1, mode="clip").mean(axis=2)
    if max_rules := context.options.max_rules:
        # The smallest size that exceeds the limit is eligible too, because it can be pruned to exactly the limit.
        smoothed_scores[:, :-1][rule_counts[:, 1:] > max_rules] = np.inf
    share_index, penalty_index = np.unravel_index(smoothed_scores.argmin(), scores.shape)
    # The margin is there because the final distilled tree has better teachers and more rows than those of the folds.
    tuned_score = compute_scores(results.tuned).item() + _TUNED_MARGIN / sqrt(results.weight)
    return _Selection(int(share_index), int(penalty_index), bool(tuned_score < scores[share_index, penalty_index]))


def _fit_distilled_tree(
    context: TrainingContext, teachers: list[Teacher], selection: _Selection
) -> tuple[TrainingContext, Tree]:
    """Return the pruned tree for all rows, and a context with its calibration and the sample of its node weights."""
    encoder = create_encoder(context, context.tree_params)
    synthetic_row_count = count_synthetic_rows(context.sample, context.row_count)
    sample = build_distillation_sample(context.sample, encoder, teachers, synthetic_row_count)
    encoded_context = replace(context, sample=encoder.encode_sample(sample))
    tree = grow_distilled_tree(encoded_context)

    real_share = _get_real_shares(context)[selection.share_index]
    tree = blend_node_weights(tree, compute_weighted_counts(tree, encoder.encode_sample(context.sample)), real_share)
    (node_losses,), _ = compute_node_losses(context, tree, tree.weights, np.array([_PRUNING_SHRINKAGE]))
    if context.policy.is_regression:
        # An outcome is the mean of the real rows, so a leaf must have as many of them as a branch of a tuned tree.
        min_rows = Candidate().build_params(context).min_branch_weight / UNIT_WEIGHT
        node_losses[tree.weights.sum(axis=1).round() < min_rows] = np.inf
    ccp_alpha = _PENALTIES[selection.penalty_index] * compute_loss_unit(context)
    tree = encoded_context.recompute_weights(prune_nodes(tree, select_pruned_leaves(tree, node_losses, ccp_alpha)))
    max_rules = context.options.max_rules
    if max_rules and tree.rule_count > max_rules:
        tree = prune_and_refine(context, tree, encoded_context.sample, max_rules)
    elif not context.policy.is_regression:
        tree = refine_splits(context, tree, encoded_context.sample, _REFINEMENT_PASSES)

    calibration = NO_CALIBRATION if context.policy.is_regression else Calibration(shrinkage=_FINAL_SHRINKAGE)
    context = replace(context, sample=blend_samples(sample, context.sample, real_share), calibration=calibration)
    # Retraining grows new subtrees with these parameters, which guard against the noise of the real labels.
    context = replace(context, tree_params=Candidate().build_params(context))
    return context, context.recompute_weights(encoder.decode_tree(tree))


def _build_report(context: TrainingContext, results: _ValidationResults, selection: _Selection) -> Search:
    build_learner_trial = partial(build_trial, context, results.weight)
    distilled = PruningCurves(*(array[selection.share_index] for array in results.distilled))
    loss, rule_count = (array[selection.penalty_index] for array in distilled)
    distilled_trial = build_learner_trial(DISTILLED_LEARNER_NAME, rule_count, loss)
    tuned_trial = build_learner_trial(TUNED_LEARNER_NAME, results.tuned.rule_counts.item(), results.tuned.losses.item())
    if selection.is_tuned_better:
        curve = [tuned_trial.model_copy(update={"learner": CHOSEN_TRIAL_LABEL})]
    else:
        curve = build_curve(context, results.weight, distilled, selection.penalty_index)
    return Search(
        metric=get_metric_name(context),
        chosen=TUNED_LEARNER_NAME if selection.is_tuned_better else DISTILLED_LEARNER_NAME,
        curve=curve,
        learners=[distilled_trial, tuned_trial],
        ensembles=[build_learner_trial(*score) for score in results.ensembles],
    )
