"""Convert a tree to the final model, in which the constraints of the options hold on the training rows."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from rulewood.core.array_types import BoolArray
from rulewood.core.errors import DataError, format_list
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.monotonicity import find_monotonicity_violations
from rulewood.fitting.ordered_fields import encode_ordered_model
from rulewood.fitting.surrogates import add_surrogate_splits
from rulewood.fitting.thresholds import round_thresholds
from rulewood.fitting.tree_ops import merge_leaves
from rulewood.model.node_counts import NodeCounts
from rulewood.model.tree_model import TreeModel


def enforce_constraints(
    context: TrainingContext,
    tree: Tree,
    compute_exempt_mask: Callable[[Tree], BoolArray] | None = None,
    fixed_splits: Collection[tuple[int, float]] = (),
) -> TreeModel:
    """Merge each leaf that violates a constraint into a sibling, and return the resulting model.

    A merge changes the sibling, so the checks repeat until no leaf violates a constraint.

    Args:
        context: The training data and options.
        tree: The tree to start from.
        compute_exempt_mask: Given the current tree, returns a mask of the nodes that must not be merged away.
        fixed_splits: The pairs of field index and threshold that must not be rounded.

    Raises:
        DataError: Option `min_rows` exceeds the number of training rows.
    """
    min_rows = context.options.min_rows or 0
    if min_rows > context.row_count:
        raise DataError(f"Option min_rows is {min_rows:,}, but there are only {context.row_count:,} training rows.")
    while True:
        model = _finalize_model(context, tree, fixed_splits)
        violation_mask = _find_violating_leaves(context, model)
        if compute_exempt_mask and violation_mask.any():
            violation_mask &= ~compute_exempt_mask(tree)
        if len(tree.parent) == 1 or not violation_mask.any():
            return _mark_indicator_fields(model) if context.rounds_thresholds else model
        merge_targets = _select_merge_targets(model, violation_mask)
        tree = context.recompute_weights(merge_leaves(tree, merge_targets))


def describe_constraint_violations(model: TreeModel) -> list[str]:
    """Return a warning for each constraint that `model` violates.

    Constraints are not enforced on edits and overrides, so their author is warned instead.
    """
    tree = model.tree
    options = model.options
    warnings = []

    row_counts = model.training_counts.counts[: len(tree.parent)].sum(axis=1)
    leaf_row_counts = row_counts[tree.field == NO_INDEX]
    small_leaf_count = int((leaf_row_counts < (options.min_rows or 0)).sum())
    if small_leaf_count:
        warnings.append(f"Learnt rules with under {options.min_rows:,} training rows: {small_leaf_count:,}.")
    if find_monotonicity_violations(encode_ordered_model(model)).any():
        field_names = format_list((*options.increasing, *options.decreasing))
        warnings.append(f"Learnt rules now go against the direction of {field_names}.")
    if options.max_rules and len(model.rule_nodes) > options.max_rules:
        warnings.append(f"With the overrides there are more than {options.max_rules:,} rules.")
    return warnings


def _finalize_model(context: TrainingContext, tree: Tree, fixed_splits: Collection[tuple[int, float]]) -> TreeModel:
    """Apply option `missing`, round the thresholds, and count the training rows."""
    table = context.table
    options = context.options
    is_temporal = np.array([field.kind in ("date", "timestamp") for field in table.schema.fields])
    tree = replace(tree, threshold=np.where(is_temporal[tree.field], np.floor(tree.threshold), tree.threshold))
    if options.missing == "reject":
        tree = replace(tree, unknown=np.full_like(tree.unknown, NO_INDEX))
    elif options.missing == "surrogate":
        tree = add_surrogate_splits(tree, table)
    if context.rounds_thresholds:
        # This follows the surrogates, which change the rows that reach a node. It precedes the monotonicity check,
        # because the thresholds determine which leaves are adjacent.
        tree = round_thresholds(tree, table.schema, context.compute_split_gaps(tree), fixed_splits)

    if context.policy.is_regression:
        tree = replace(tree, weights=tree.weights.sum(axis=1, keepdims=True))
    elif _are_node_weights_row_counts(context):
        return TreeModel.from_counts(
            table.schema, options, tree, NodeCounts(tree.weights.astype(np.int64)), context.calibration
        )
    return context.build_model(tree)


def _mark_indicator_fields(model: TreeModel) -> TreeModel:
    """Set `Field.indicator` on each field whose training values are 0 and 1, unless option `numeric` names it."""
    fields = []
    for field in model.schema.fields:
        is_binary = field.kind == "number" and field.whole and (field.low, field.high) == (0, 1)
        is_indicator = is_binary and field.name not in model.options.numeric
        fields.append(field.replace_attributes(indicator=True) if is_indicator else field)
    return replace(model, schema=model.schema.model_copy(update={"fields": tuple(fields)}))


def _are_node_weights_row_counts(context: TrainingContext) -> bool:
    """Return True if the grower neither weighted nor divided any row, so that the rows need not be counted again."""
    return (
        context.options.algorithm == "c45"
        and context.pruning == "pessimistic"
        and not context.has_missing_values
        and context.table.weights is None
        and context.policy.regret_matrix is None
    )


def _find_violating_leaves(context: TrainingContext, model: TreeModel) -> BoolArray:
    """Return a node mask of the leaves that are too small, violate a monotonic constraint, or must not be empty."""
    options = context.options
    is_leaf = model.tree.field == NO_INDEX
    row_counts = model.training_counts.counts.sum(axis=1)
    violation_mask: BoolArray = (row_counts < (options.min_rows or 0)) | find_monotonicity_violations(model)
    if options.uses_search or context.policy.is_regression or not row_counts[is_leaf].any():
        violation_mask |= model.training_counts.weighted_counts.sum(axis=1) == 0
    if model.calibration.shrinkage and not options.fixes_pruning:
        # Shrinkage can leave a small leaf with its parent's most probable class, although none of its rows has it.
        likeliest_classes = model.probabilities.argmax(axis=1)
        violation_mask |= model.training_counts.counts[np.arange(model.node_count), likeliest_classes] == 0
    violation_mask &= is_leaf
    return violation_mask


def _select_merge_targets(model: TreeModel, violation_mask: BoolArray) -> dict[int, int]:
    """Map violating leaves to their largest sibling with the same outcome, or else to their largest sibling.

    A leaf that receives rows is not merged in the same pass, because it may no longer violate a constraint.
    """
    tree = model.tree
    row_counts = model.training_counts.counts.sum(axis=1).tolist()
    outcomes = np.where(tree.field == NO_INDEX, model.outcomes, np.nan).tolist()
    merge_targets: dict[int, int] = {}
    for parent in np.unique(tree.parent[violation_mask]).tolist():
        largest_first = sorted(tree.get_children(parent), key=lambda child: -row_counts[child])
        largest_by_outcome = {outcomes[child]: child for child in reversed(largest_first)}
        enlarged_children = set()
        for child in reversed(largest_first):
            if not violation_mask[child] or child in enlarged_children:
                continue
            for sibling in (largest_by_outcome.get(outcomes[child], child), *largest_first[:2]):
                if sibling != child and sibling not in merge_targets:
                    merge_targets[child] = sibling
                    enlarged_children.add(sibling)
                    break
    return merge_targets
