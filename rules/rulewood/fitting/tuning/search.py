"""Cross-validate the candidates, and select the one with the best trade-off between loss and number of rules."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.evaluation.report import Search, TunedSettings
from rulewood.fitting.context import TrainingContext, compute_weighted_counts, recompute_node_weights
from rulewood.fitting.missing_values import MissingValueEncoder
from rulewood.fitting.tuning.candidates import Candidate, get_criterion_name, list_candidates, list_low_noise_candidates
from rulewood.fitting.tuning.sampling import FOLD_COUNT
from rulewood.fitting.tuning.scoring import (
    PENALTY_GRID,
    ROOT_PENALTY,
    SHRINKAGE_GRID,
    PruningCurves,
    get_metric_name,
    score_prunings,
)
from rulewood.fitting.tuning.trials import build_curve, build_trial
from rulewood.grower.jit import THREAD_COUNT
from rulewood.grower.params import TreeParams, WeightedSample
from rulewood.grower.weights import UNIT_WEIGHT

# The fraction of a one-rule tree's loss that doubling the number of rules must remove, if the rules can explain all of
# that loss. If they explain less, it is multiplied by the explained fraction to the power _SIGNAL_EXPONENT.
_PENALTY_PER_DOUBLING = 0.014
_SIGNAL_EXPONENT = 0.25
_MIN_EXPLAINED_FRACTION = 0.005
# A target has low noise if the rules explain more than this fraction of the loss.
_LOW_NOISE_FRACTION = 0.5
# The loss of a regression tree with tiny rules is multiplied by this, so that they are chosen only for a clear gain.
_TINY_RULE_HANDICAP = 1.2
# This is added to the number of rules before counting doublings, because a few rules are easy to read in any case.
_RULE_COUNT_OFFSET = 8
# The loss at one penalty is noisy, so it is averaged with its neighbours by these weights.
_SMOOTHING_KERNEL = np.array([1, 2, 3, 2, 1]) / 9
# Scores are compared to this many decimals, so that equal trees tie despite rounding.
_SCORE_DECIMALS = 10


class Selection(NamedTuple):
    """The result of the search."""

    candidate: Candidate
    shrinkage: float | None  # None in regression
    penalty: float  # per rule, as in PENALTY_GRID
    noise_penalty: float  # the penalty with the lowest loss, regardless of the number of rules
    doubling_cost: float  # the fraction of a one-rule tree's loss that doubling the number of rules must remove


def compute_size_costs(rule_counts: FloatArray, doubling_cost: float) -> FloatArray:
    """Return the cost of reading each number of rules, as a fraction of a one-rule tree's loss."""
    size_costs: FloatArray = doubling_cost * np.log2(rule_counts + _RULE_COUNT_OFFSET)
    return size_costs


def create_encoder(context: TrainingContext, params: TreeParams) -> MissingValueEncoder:
    """Return the encoder with which a tree learns from missing values, which is possible if its splits are binary."""
    is_enabled = context.options.missing == "route" and params.group_categories
    return MissingValueEncoder.from_sample(context.sample, enabled=is_enabled)


class CandidateSearch:
    """The cross-validation of the candidates on the rows of one context."""

    def __init__(self, context: TrainingContext, row_folds: IntArray) -> None:
        """`row_folds` is the fold of each row of the context's table."""
        self._context = context.disable_progress()
        self._instance_folds = row_folds[context.sample.row_indices]
        self._shrinkages = SHRINKAGE_GRID[:1] if context.policy.is_regression else SHRINKAGE_GRID
        penalties = PENALTY_GRID[:1] if context.options.fixes_pruning else PENALTY_GRID
        self._penalties = np.append(penalties, ROOT_PENALTY)
        # The losses are totals over the folds, and the rule counts are means.
        self._curves: dict[Candidate, PruningCurves] = {}

    def select_candidate(self) -> Selection:
        """Cross-validate the candidates, and return the best settings."""
        self._evaluate_candidates(list_candidates(self._context))
        if self._compute_explained_fraction() > _LOW_NOISE_FRACTION:
            for candidate in list_low_noise_candidates(self._context):
                self._evaluate_candidates([candidate])
        return self._find_best_selection()

    def build_report(self, selection: Selection, params: TreeParams, penalty: float) -> Search:
        """Return the report for `selection`, with the `params` and the `penalty` of the final tree."""
        scores = self._compute_scores(selection.doubling_cost)
        learner_trials = []
        for candidate, candidate_scores in zip(self._curves, scores, strict=True):
            name = _describe_params(candidate.build_params(self._context))
            loss, rule_count = (array[_find_minimum(candidate_scores)] for array in self._curves[candidate])
            learner_trials.append(build_trial(self._context, self._validation_weight, name, rule_count, loss))

        shrinkage_index, penalty_index = _find_minimum(scores[list(self._curves).index(selection.candidate)])
        curves = PruningCurves(*(array[shrinkage_index] for array in self._curves[selection.candidate]))
        curve_trials = build_curve(self._context, self._validation_weight, curves, penalty_index)
        settings = TunedSettings(
            criterion=get_criterion_name(params),
            grouping=params.group_categories,
            min_branch=params.min_branch_weight // UNIT_WEIGHT,
            rule_penalty=penalty,
            shrinkage=selection.shrinkage,
            rows=self._context.row_count,
            mdl_correction=params.use_mdl_correction,
        )
        return Search(
            metric=get_metric_name(self._context),
            chosen=_describe_params(params),
            curve=curve_trials,
            learners=learner_trials,
            ensembles=[],
            settings=settings,
        )

    @cached_property
    def _validation_weight(self) -> float:
        """The weight of the validation rows of all folds, in rows."""
        return float(self._context.sample.weights.sum() / UNIT_WEIGHT)

    @cached_property
    def _irreducible_loss(self) -> float:
        return self._context.compute_irreducible_loss(self._context.sample)

    @cached_property
    def _baseline_loss(self) -> float:
        """The validation loss of a one-rule tree, which is the same for every candidate."""
        curves = next(iter(self._curves.values()))
        return max(float(curves.losses[0, -1]), float(np.finfo(np.float32).tiny))

    def _evaluate_candidates(self, candidates: list[Candidate]) -> None:
        """Add the curves of `candidates`, except for those that the options make equal to an earlier one."""
        known_params = [candidate.build_params(self._context) for candidate in self._curves]
        params_by_candidate: dict[Candidate, TreeParams] = {}
        for candidate in candidates:
            params = candidate.build_params(self._context)
            if params not in [*known_params, *params_by_candidate.values()]:
                params_by_candidate[candidate] = params
        if not params_by_candidate:
            return
        # Candidates that are evaluated together have the same kind of splits, and so the same encoding.
        encoder = create_encoder(self._context, next(iter(params_by_candidate.values())))
        evaluate_fold = partial(self._evaluate_fold, params_by_candidate, encoder.encode_sample(self._context.sample))
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            totals = np.sum(list(pool.map(evaluate_fold, range(FOLD_COUNT))), axis=0)
        for candidate, (losses, rule_counts) in zip(params_by_candidate, totals, strict=True):
            self._curves[candidate] = PruningCurves(losses - self._irreducible_loss, rule_counts / FOLD_COUNT)

    def _evaluate_fold(
        self, params_by_candidate: dict[Candidate, TreeParams], sample: WeightedSample, fold: int
    ) -> list[PruningCurves]:
        is_validation = self._instance_folds == fold
        # Rows with the weight zero have no instances, so one fold can have all of them.
        training_sample = sample if is_validation.all() else sample.take_instances(~is_validation)
        validation_sample = sample.take_instances(is_validation)
        context = replace(self._context, sample=training_sample, thread_count=1)
        curves = []
        for candidate, params in params_by_candidate.items():
            tree = candidate.grow_tree(context, params)
            if context.has_missing_values or context.options.fixes_pruning:
                tree = recompute_node_weights(tree, training_sample)
            validation_weights = compute_weighted_counts(tree, validation_sample)
            curves.append(score_prunings(context, tree, validation_weights, self._shrinkages, self._penalties))
        return curves

    def _find_best_selection(self) -> Selection:
        doubling_cost = _PENALTY_PER_DOUBLING * self._compute_explained_fraction() ** _SIGNAL_EXPONENT
        candidate_index, shrinkage_index, penalty_index = _find_minimum(self._compute_scores(doubling_cost))
        (noise_index,) = _find_minimum(self._compute_scores(0)[candidate_index, shrinkage_index])
        return Selection(
            candidate=list(self._curves)[candidate_index],
            shrinkage=None if self._context.policy.is_regression else float(self._shrinkages[shrinkage_index]),
            penalty=float(self._penalties[penalty_index]),
            noise_penalty=float(self._penalties[noise_index]),
            doubling_cost=doubling_cost,
        )

    def _compute_explained_fraction(self) -> float:
        """Return the fraction of a one-rule tree's loss that the best tree so far removes."""
        return max(1 - float(self._compute_relative_losses().min()), _MIN_EXPLAINED_FRACTION)

    def _compute_relative_losses(self) -> FloatArray:
        """Return the losses as fractions of a one-rule tree's, by candidate, shrinkage and penalty."""
        losses = np.array([curves.losses for curves in self._curves.values()])
        relative_losses: FloatArray = losses / self._baseline_loss
        return relative_losses

    def _compute_scores(self, doubling_cost: float) -> FloatArray:
        """Return the smoothed sum of loss and size cost, by candidate, shrinkage and penalty. Lower is better."""
        rule_counts = np.array([curves.rule_counts for curves in self._curves.values()])[..., :-1]
        handicaps = np.array([_TINY_RULE_HANDICAP if candidate.allows_tiny_rules else 1 for candidate in self._curves])
        scores = self._compute_relative_losses()[..., :-1] * handicaps[:, None, None]
        scores += compute_size_costs(rule_counts, doubling_cost)
        radius = len(_SMOOTHING_KERNEL) // 2
        windows = np.arange(scores.shape[-1])[:, None] + np.arange(-radius, radius + 1)
        smoothed_scores: FloatArray = scores.take(windows, axis=-1, mode="clip") @ _SMOOTHING_KERNEL
        return smoothed_scores.round(_SCORE_DECIMALS)


def _find_minimum(scores: FloatArray) -> tuple[int, ...]:
    """Return the index of the lowest score. Along the last axis, that of the penalty, the highest index wins a tie."""
    *other_indices, reversed_index = np.unravel_index(scores[..., ::-1].argmin(), scores.shape)
    return (*map(int, other_indices), scores.shape[-1] - 1 - int(reversed_index))


def _describe_params(params: TreeParams) -> str:
    categories = "grouped categories" if params.group_categories else "a branch per category"
    min_rows = params.min_branch_weight // UNIT_WEIGHT
    return f"{get_criterion_name(params)}, {categories}, branches of {min_rows:,} or more rows"
