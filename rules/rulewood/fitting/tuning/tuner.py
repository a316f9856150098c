"""Fit the tree of algorithm tuned: search on a sample of the rows, then grow and prune on all of them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.tree import Tree
from rulewood.data.holdout import compute_split_hashes
from rulewood.data.table import Table
from rulewood.evaluation.report import Search
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.pruning import compute_significance_threshold
from rulewood.fitting.tree_ops import prune_nodes
from rulewood.fitting.tuning.sampling import assign_folds, compute_sampling_fractions, sample_rows
from rulewood.fitting.tuning.scoring import ROOT_PENALTY, compute_loss_unit, compute_node_losses, score_prunings
from rulewood.fitting.tuning.search import CandidateSearch, Selection, compute_size_costs, create_encoder
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.model.calibration import Calibration

# The multiples of the noise penalty that are tried on a tree that has more rows than the search had.
_PENALTY_MULTIPLES = 2 ** np.arange(0, 16, 1 / 3)
# More rows offer more splits to choose from, so the gain that is due to chance grows slowly with their number.
_NOISE_GROWTH_EXPONENT = 1 / 3
_MIN_SAMPLED_GROUPS = 100


class TunedTree(NamedTuple):
    """A pruned tree, with a context that has the chosen parameters and calibration."""

    context: TrainingContext
    tree: Tree
    search: Search


def fit_tuned_tree(context: TrainingContext) -> TunedTree | None:
    """Return the tuned tree, or None if the table is too small to cross-validate."""
    sampling_fractions = compute_sampling_fractions(context.class_row_counts)
    if context.table.group_hashes is not None:
        # A group is sampled whole, so a few large groups need a larger sample.
        sampling_fractions = sampling_fractions.clip(_MIN_SAMPLED_GROUPS / _count_groups(context.table), 1)
    tuning_table = context.gather_rows(partial(sample_rows, fractions=sampling_fractions))
    row_folds = assign_folds(tuning_table)
    if row_folds is None or not tuning_table.class_totals.any():
        return None
    is_sampled = len(tuning_table) < context.row_count
    is_gathered = tuning_table is not context.table
    tuning_context = TrainingContext.from_table(tuning_table, context.options) if is_gathered else context
    search = CandidateSearch(tuning_context, row_folds)
    selection = search.select_candidate()

    params = selection.candidate.build_params(context)
    context = replace(context, tree_params=params, calibration=Calibration(shrinkage=selection.shrinkage))
    encoder = create_encoder(context, params)
    encoded_context = context.encode_missing_values(encoder)
    tree = selection.candidate.grow_tree(encoded_context, params)
    if encoded_context.has_missing_values or context.options.fixes_pruning:
        tree = encoded_context.recompute_weights(tree)

    penalty = 0.0
    if not context.options.fixes_pruning:
        penalty = _scale_penalty(context, tree, selection, tuning_table) if is_sampled else selection.penalty
        training_losses, _ = compute_node_losses(context, tree, tree.weights, _get_shrinkages(selection))
        tree = prune_nodes(tree, select_pruned_leaves(tree, training_losses[0], penalty * compute_loss_unit(context)))
    return TunedTree(context, encoder.decode_tree(tree), search.build_report(selection, params, penalty))


def _scale_penalty(context: TrainingContext, tree: Tree, selection: Selection, tuning_table: Table) -> float:
    """Return the penalty per rule for a tree that was grown on more rows than the search had.

    The penalty that removes noise depends little on the number of rows, but the one that limits the size does. The
    size is therefore chosen again, with the training loss plus the noise penalty standing in for the validation loss.
    """
    # A sample may lack a pattern that all rows show, so a significant split is never treated as noise.
    max_noise_penalty = compute_significance_threshold(context)
    if tuning_table.group_hashes is not None:
        # The rows of one group are not independent evidence.
        max_noise_penalty *= len(tuning_table) / _count_groups(tuning_table)
    noise_penalty = float(np.clip(selection.noise_penalty, 1, max_noise_penalty))
    noise_penalty *= (context.row_count / len(tuning_table)) ** _NOISE_GROWTH_EXPONENT
    penalties = np.append(noise_penalty * _PENALTY_MULTIPLES, ROOT_PENALTY)
    losses, rule_counts = score_prunings(context, tree, tree.weights, _get_shrinkages(selection), penalties)
    losses = losses[0] - context.compute_irreducible_loss(context.sample)
    estimated_losses = losses + noise_penalty * compute_loss_unit(context) * rule_counts[0]
    scores = estimated_losses + losses[-1] * compute_size_costs(rule_counts[0], selection.doubling_cost)
    return float(penalties[scores.argmin()])


def _count_groups(table: Table) -> int:
    return len(np.unique(compute_split_hashes(table)))


def _get_shrinkages(selection: Selection) -> FloatArray:
    return np.array([selection.shrinkage or 0])
