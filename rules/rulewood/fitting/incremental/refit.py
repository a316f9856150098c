"""Update a previous tree for the current rows, preserving its manual edits and as many of its rules as possible."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.options import Options
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.data.table import Table
from rulewood.evaluation.report import Search
from rulewood.fitting.constraints import enforce_constraints
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.incremental.baseline import BaselineTree, update_missing_branches
from rulewood.fitting.incremental.candidates import grow_candidate_subtrees
from rulewood.fitting.incremental.params import RefitParams
from rulewood.fitting.incremental.schema_alignment import AlignedTree, align_tree_to_schema, match_nodes
from rulewood.fitting.incremental.selection import select_replacements
from rulewood.fitting.interval_calibration import calibrate_intervals
from rulewood.fitting.ordered_fields import decode_ordered_model, encode_ordered_model, encode_ordered_table
from rulewood.fitting.pipeline import create_c45_context, create_training_context, run_search
from rulewood.fitting.pruning import COMPLEXITY_GRID
from rulewood.fitting.thresholds import collect_numeric_splits
from rulewood.fitting.tree_ops import prune_nodes, replace_subtrees
from rulewood.fitting.tuning.sampling import MIN_ROWS_FOR_TUNING
from rulewood.grower.cost_complexity import select_pruned_leaves
from rulewood.grower.params import WeightedSample
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.model.calibration import Calibration
from rulewood.model.decision_policy import DecisionPolicy
from rulewood.model.pins import Pins
from rulewood.model.tree_model import TreeModel


def refit_tree(
    table: Table, options: Options, previous_model: TreeModel, pins: Pins, progress: Callable[[float], None]
) -> tuple[TreeModel, Pins, Search | None]:
    """Retrain `previous_model` on `table`.

    Args:
        table: The current training rows, encoded with the schema from `merge_schemas`.
        options: The training options.
        previous_model: The model to start from.
        pins: The manually edited nodes of `previous_model`.
        progress: Receives the completed fraction of the work.

    Returns:
        The new model, the pins that still apply with the node indices of that model, and the report of the search if
        one was run.
    """
    original_schema = table.schema
    table = encode_ordered_table(table)
    previous_model = encode_ordered_model(previous_model)
    previous = align_tree_to_schema(previous_model, table.schema)
    previous_tree = previous.tree
    pins = pins.renumber_nodes(previous.node_map)
    context, params, search = _choose_hyperparameters(table, options, previous_model, previous_tree.rule_count)

    def compute_pinned_mask(tree: Tree) -> BoolArray:
        return pins.renumber_nodes(match_nodes(previous_tree, tree)).compute_pinned_mask(tree)

    def compute_exempt_mask(tree: Tree) -> BoolArray:
        # Every child of a pinned node's ancestors is exempt, because a split that is left with one child is removed.
        pinned_mask = compute_pinned_mask(tree)
        return np.append(pinned_mask[0], pinned_mask[tree.parent[1:]])

    if params.fresh_tree is not None and _is_warm_start_redundant(
        context, params.fresh_tree, previous_model, previous, pins
    ):
        tree = params.fresh_tree
    else:
        tree = _update_tree(context, params, previous, pins, progress)
    if options.max_rules and tree.rule_count > options.max_rules:
        tree = _prune_unpinned_nodes(context, tree, options.max_rules, compute_pinned_mask(tree))
    model = enforce_constraints(
        context, tree, compute_exempt_mask if pins.nodes else None, collect_numeric_splits(previous_tree)
    )
    if options.uses_blending and not (context.policy.is_regression or context.calibration.shrinkage):
        tree = replace(model.tree, weights=_compute_fractional_weights(model.tree, context.sample))
        model = TreeModel.from_counts(model.schema, options, tree, model.training_counts, model.calibration)

    # A leaf that has become a split, or the reverse, keeps neither its outcome nor its pins.
    node_map = match_nodes(previous_tree, model.tree)
    was_leaf = previous_tree.field == NO_INDEX
    is_leaf = model.tree.field[node_map] == NO_INDEX
    node_map[was_leaf != is_leaf] = NO_INDEX
    pins = _release_retained_pins(pins, model, previous_model, previous, node_map)
    model = _restore_outcomes(context, model, previous.outcomes, node_map, pins)
    model = calibrate_intervals(context, replace(model, options=options))
    return decode_ordered_model(model, original_schema), pins.renumber_nodes(node_map), search


def _choose_hyperparameters(
    table: Table, options: Options, previous_model: TreeModel, previous_rule_count: int
) -> tuple[TrainingContext, RefitParams, Search | None]:
    """Return the context with its calibration, the hyperparameters for new subtrees, and the report of any search."""
    context = create_training_context(table, options)
    if not options.uses_search:
        return context, RefitParams.from_context(context, previous_rule_count), None
    if tuned_tree := run_search(context):
        return tuned_tree.context, RefitParams.from_tuned_tree(tuned_tree), tuned_tree.search
    # The shrinkage of a distilled tree is too small for real rows, so algorithm auto does not keep its shrinkage.
    if options.algorithm == "tuned" and (shrinkage := previous_model.calibration.shrinkage):
        policy = DecisionPolicy.from_options(table.schema, options, table.class_totals, is_calibrated=True)
        context = replace(context, policy=policy, calibration=Calibration(shrinkage=shrinkage))
    else:
        # As in training, a table that is too small to tune gets C4.5.
        context = create_c45_context(context)
    return context, RefitParams.from_context(context, previous_rule_count), None


def _is_warm_start_redundant(
    context: TrainingContext, fresh_tree: Tree, previous_model: TreeModel, previous: AlignedTree, pins: Pins
) -> bool:
    """Return whether `fresh_tree` should be used instead of an update of the previous tree."""
    if not pins.nodes and not _was_tuned(previous_model):
        # Rules from so few rows are no better a start than none.
        return True
    if context.options.algorithm != "auto":
        return False
    # Rounding a threshold moves synthetic rows, so recounting would change the weights even of an identical tree.
    return _have_same_splits(previous.tree, enforce_constraints(context, fresh_tree).tree)


def _have_same_splits(previous_tree: Tree, tree: Tree) -> bool:
    """Return whether `tree` routes rows as `previous_tree` does, except for the unknown values that it rejects."""
    return (
        np.array_equal(previous_tree.field, tree.field)
        and np.array_equal(previous_tree.threshold, tree.threshold, equal_nan=True)
        and np.array_equal(previous_tree.routes, tree.routes)
        and bool(((previous_tree.unknown == tree.unknown) | (tree.unknown == NO_INDEX)).all())
    )


def _was_tuned(model: TreeModel) -> bool:
    """Return whether a model of algorithm tuned or auto had enough rows for the search."""
    if model.schema.is_regression or model.options.algorithm == "auto":
        return bool(model.sum_over_roots(model.training_counts.counts).sum() >= MIN_ROWS_FOR_TUNING)
    return model.calibration.shrinkage is not None


def _update_tree(
    context: TrainingContext, params: RefitParams, previous: AlignedTree, pins: Pins, progress: Callable[[float], None]
) -> Tree:
    """Reroute unknown values and replace subtrees, wherever the current rows justify the change."""
    pinned_mask = pins.compute_pinned_mask(previous.tree)
    baseline = update_missing_branches(BaselineTree.from_tree(context, previous.tree), pinned_mask)
    candidates = grow_candidate_subtrees(baseline, params, pins, progress)
    replacements = select_replacements(baseline, previous.tree, candidates, params.ccp_alpha, pinned_mask)
    return replace_subtrees(baseline.tree, replacements)


def _prune_unpinned_nodes(context: TrainingContext, tree: Tree, max_rules: int, pinned_mask: BoolArray) -> Tree:
    """Prune `tree` until it has at most `max_rules` rules, or only the splits in `pinned_mask` remain."""
    node_losses = context.compute_node_losses(tree)
    # The last penalty exceeds the root's loss, so it prunes every split that is not pinned.
    ccp_alphas = np.append(COMPLEXITY_GRID[::-1], 2) * node_losses[0]
    node_losses = np.where(pinned_mask & (tree.field != NO_INDEX), np.inf, node_losses)
    for ccp_alpha in ccp_alphas:
        leaf_mask = select_pruned_leaves(tree, node_losses, ccp_alpha)
        if leaf_mask.sum() <= max_rules:
            break
    return prune_nodes(tree, leaf_mask)


def _find_optimal_outcomes(context: TrainingContext, class_scores: FloatArray, outcomes: FloatArray) -> BoolArray:
    """Return a mask of the `outcomes` that are best, or tied for best, on the counts or probabilities `class_scores`.

    NaN stands for no outcome. A regression outcome is not part of its rule's id, so any number counts as optimal.
    """
    if context.policy.is_regression:
        return ~np.isnan(outcomes)
    tie_breakers = (np.arange(class_scores.shape[1]) == outcomes[:, None]).astype(np.float64)
    is_optimal: BoolArray = context.policy.choose_classes(class_scores, tie_breakers) == outcomes
    return is_optimal


def _release_retained_pins(
    pins: Pins, model: TreeModel, previous_model: TreeModel, previous: AlignedTree, node_map: IntArray
) -> Pins:
    """Drop each retained class that the rows now support, and each retained action whose risk has changed its band.

    A moved threshold overrules only the estimate that its author saw. `pins` has the node indices of `previous`, and
    `node_map` holds the index in `model` of each such node, or NO_INDEX.
    """
    outcomes = tuple(
        leaf for leaf in pins.retained_outcomes if model.outcomes[node_map[leaf]] != previous.outcomes[leaf]
    )
    actions = {}
    if pins.retained_actions:
        band_actions = replace(previous_model, pins=Pins()).node_actions
        previous_band_actions = dict(zip(previous.node_map.tolist(), band_actions, strict=False))
        actions = {
            leaf: action
            for leaf, action in pins.retained_actions.items()
            if model.node_actions[node_map[leaf]] == previous_band_actions[leaf]
        }
    return pins.model_copy(update={"retained_outcomes": outcomes, "retained_actions": actions})


def _restore_outcomes(
    context: TrainingContext, model: TreeModel, previous_outcomes: FloatArray, node_map: IntArray, pins: Pins
) -> TreeModel:
    """Keep each previous outcome that was set manually, or that is tied for best on its probabilities or rows.

    `node_map` holds the index in `model` of each previous node, or NO_INDEX.
    """
    keep_mask = np.isin(np.arange(len(node_map)), [*pins.outcomes, *pins.retained_outcomes])
    if model.calibration.shrinkage:
        keep_mask |= _find_optimal_outcomes(context, model.probabilities[node_map], previous_outcomes)
    elif not (context.policy.is_regression or context.options.uses_blending):
        weighted_counts = model.training_counts.weighted_counts[node_map]
        keep_mask |= _find_optimal_outcomes(context, weighted_counts, previous_outcomes) & weighted_counts.any(axis=1)
    keep_mask &= node_map != NO_INDEX
    outcomes = model.outcomes.copy()
    outcomes[node_map[keep_mask]] = previous_outcomes[keep_mask]
    return replace(model, outcomes=outcomes)


def _compute_fractional_weights(tree: Tree, sample: WeightedSample) -> FloatArray:
    """Return C4.5's node weights, in which a row with a missing value is divided among the branches of a split.

    Blending votes with these weights. The grower computes them, but only for a tree that it grows in one run.
    """
    node_weights = np.zeros_like(tree.weights)
    stack = [(0, np.arange(len(sample.classes)), sample.weights)]
    while stack:
        node, instances, weights = stack.pop()
        node_weights[node] = np.bincount(sample.classes[instances], weights, sample.class_count) / UNIT_WEIGHT
        if tree.field[node] == NO_INDEX:
            continue
        instance_children = _route_values(tree, node, sample.values[tree.field[node], instances])
        is_missing = instance_children == NO_INDEX
        known_weight = weights[~is_missing].sum()
        for child in tree.get_children(node):
            reaches_child = instance_children == child
            if known_weight:
                branch_fraction = weights[reaches_child].sum() / known_weight
            else:
                branch_fraction = 1 if child == tree.unknown[node] else 0
            child_weights = np.where(is_missing, np.rint(weights * branch_fraction), weights * reaches_child)
            child_weights = child_weights.astype(np.int64)
            has_weight = child_weights > 0
            stack.append((child, instances[has_weight], child_weights[has_weight]))
    return node_weights


def _route_values(tree: Tree, node: int, values: FloatArray) -> IntArray:
    """Return the child of `node` that each of `values` goes to, or NO_INDEX for a missing value."""
    threshold = tree.threshold[node]
    slots = np.nan_to_num(values) if np.isnan(threshold) else values > threshold
    children = np.array(tree.get_slot_children(node))[slots.astype(np.int64)]
    return np.where(np.isnan(values), NO_INDEX, children)
