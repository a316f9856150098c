"""Fit a tree model to a table: grow and prune a tree, limit its number of rules, and enforce the constraints."""

from collections.abc import Callable
from dataclasses import replace

from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.core.tree import Tree
from rulewood.data.holdout import shuffle_rows
from rulewood.data.table import Table
from rulewood.evaluation.report import Search
from rulewood.fitting.auto.model_selection import search_best_tree
from rulewood.fitting.constraints import enforce_constraints
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.interval_calibration import calibrate_intervals
from rulewood.fitting.missing_values import MissingValueEncoder
from rulewood.fitting.ordered_fields import decode_ordered_model, encode_ordered_table
from rulewood.fitting.pruning import grow_pruned_tree
from rulewood.fitting.rule_budget import fit_within_rule_budget
from rulewood.fitting.tuning.sampling import MIN_ROWS_FOR_TUNING
from rulewood.fitting.tuning.tuner import TunedTree, fit_tuned_tree
from rulewood.model.tree_model import TreeModel


def fit_tree(
    table: Table, options: Options, progress: Callable[[float], None] = lambda fraction: None
) -> tuple[TreeModel, Search | None]:
    """Return a model fitted to all rows of `table`, and the report of the search if one was run."""
    model, search = fit_model(create_training_context(encode_ordered_table(table), options, progress))
    return decode_ordered_model(model, table.schema), search


def fit_model(context: TrainingContext) -> tuple[TreeModel, Search | None]:
    """Do the work of `fit_tree` on the rows of `context`, which may be on a cluster."""
    options = context.options
    search = None
    if options.uses_search:
        tuned_tree = run_search(context)
        if tuned_tree is None:
            return _fit_small_table(context), None
        context, tree, search = tuned_tree
    else:
        tree = grow_pruned_tree(context)
    return calibrate_intervals(context, _build_constrained_model(context, tree)), search


def run_search(context: TrainingContext) -> TunedTree | None:
    """Return the tree of algorithm tuned or auto, or None if the table is too small to cross-validate."""
    return fit_tuned_tree(context) if context.options.algorithm == "tuned" else search_best_tree(context)


def _build_constrained_model(context: TrainingContext, tree: Tree) -> TreeModel:
    max_rules = context.options.max_rules
    if max_rules and tree.rule_count > max_rules:
        tree = fit_within_rule_budget(context, tree, max_rules)
    return enforce_constraints(context, tree)


def create_training_context(
    table: Table, options: Options, progress: Callable[[float], None] = lambda fraction: None
) -> TrainingContext:
    """Return a context whose results do not depend on the order of the table's rows.

    Raises:
        DataError: Every row has weight zero, or an option does not apply to the target.
    """
    if not table.class_totals.any():
        raise DataError("Every training row has the weight zero.")
    if options.algorithm == "auto" or options.missing == "surrogate" or options.max_rules:
        # These options sample rows or sum floats, so they need the deterministic order that the shuffle gives.
        table = shuffle_rows(table)
    return TrainingContext.from_table(table, options, progress)


def create_c45_context(context: TrainingContext) -> TrainingContext:
    """Return the context for a table that is too small to tune. Its thresholds are still rounded."""
    c45_context = context.replace_options(context.options.model_copy(update={"algorithm": "c45"}))
    return replace(c45_context, rounds_thresholds=context.rounds_thresholds)


def uses_c45_fallback(model: TreeModel, search: Search | None) -> bool:
    """Return whether `model`, whose report has `search`, was fitted by C4.5 because its table was too small to tune."""
    options = model.options
    if search is not None or model.calibration.shrinkage:
        return False
    if options.algorithm == "auto":
        # A stored version of algorithm auto may lack a search for another reason: it was retrained without one.
        row_count = int(model.sum_over_roots(model.training_counts.counts).sum())
        return options.specifies_split or row_count < MIN_ROWS_FOR_TUNING
    return options.algorithm == "tuned"


def _fit_small_table(context: TrainingContext) -> TreeModel:
    """Return the model that C4.5 gives, but with the same options, so that it is tuned when it has more rows."""
    c45_context = create_c45_context(context)
    # C4.5 cannot split on a field with one category, such as a checkbox, unless its absence is a second category.
    is_checkbox = (context.sample.category_counts == 1) & (context.options.missing == "route")
    encoder = MissingValueEncoder.from_sample(c45_context.sample, enabled=is_checkbox)
    tree = encoder.decode_tree(grow_pruned_tree(c45_context.encode_missing_values(encoder)))
    model = calibrate_intervals(c45_context, _build_constrained_model(c45_context, tree))
    return replace(model, options=context.options)
