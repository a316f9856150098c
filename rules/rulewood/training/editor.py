"""Apply a manual edit to a model, and recompute its statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.errors import DataError, format_list, format_suggestion
from rulewood.core.options import Options
from rulewood.core.schema import Field
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.core.values import Value, format_value
from rulewood.data.holdout import split_train_holdout
from rulewood.data.roles import Role
from rulewood.data.table import Table
from rulewood.evaluation.report import Search
from rulewood.fitting.tree_ops import compute_retained_mask, prune_nodes
from rulewood.grower.routing import find_leaves
from rulewood.model.compiler import compile_rules
from rulewood.model.decision_policy import find_action
from rulewood.model.override_guards import apply_overrides
from rulewood.model.overrides import Override, add_override_categories, parse_overrides
from rulewood.model.pins import Pins
from rulewood.model.tree_model import TreeModel, compute_node_counts
from rulewood.ruleset import RuleSet
from rulewood.training.assessment import build_evaluated_ruleset
from rulewood.training.edit_schema import Edit
from rulewood.training.estimates import freeze_estimates, transfer_moved_rows
from rulewood.training.pin_updates import RuleChange, update_pins


def apply_edit(
    model: TreeModel,
    edit: Edit,
    table: Table,
    roles: Sequence[Role],
    search: Search | None = None,
    pins: Pins | None = None,
) -> RuleSet:
    """Return the edited rule set, with statistics recomputed on `table`.

    Rules that are not edited keep their outcomes and actions, and also their probabilities unless they are below a
    moved threshold.

    Args:
        model: The model to edit.
        edit: The changes, which refer to the nodes and rule ids of `model`.
        table: The current rows of the source, including those of the holdout set.
        roles: The role of each source column, for the report.
        search: The result of automatic model selection, for the report.
        pins: The nodes that earlier edits pinned, by default `model.pins`. The nodes of this edit are added to them.

    Raises:
        DataError: The edit is not valid for `model`.
    """
    if model.options.uses_blending and (edit.outcomes or edit.thresholds):
        raise DataError(
            "Outcomes and thresholds cannot be edited when option missing is blend, because blended decisions are "
            "computed from the training weights. Add an override instead."
        )
    override_texts = model.options.override
    if edit.overrides is not None:
        override_texts = Options.from_keywords(override=edit.overrides).override
    schema = add_override_categories(override_texts, model.schema)
    training, holdout = split_train_holdout(table, model.options.holdout, schema)
    overrides = parse_overrides(override_texts, training.schema, model.policy.band_actions)

    model = replace(model, pins=pins or model.pins)
    frozen_model = freeze_estimates(model)
    tree = _apply_thresholds(frozen_model, edit.thresholds)
    rule_changes = _encode_rule_changes(model, edit.outcomes)
    collapsed_mask = _build_collapsed_mask(tree, edit.collapse)
    retained_mask = compute_retained_mask(tree, collapsed_mask)
    if edit.thresholds and not model.schema.is_regression:
        tree = transfer_moved_rows(frozen_model, tree, edit.thresholds, training)
    refitted = _refit_outcomes(training, frozen_model, prune_nodes(tree, collapsed_mask), overrides)

    # NaN marks the nodes that take the refitted outcome: former splits, and new overrides that set only an action.
    node_outcomes = np.where(tree.field == NO_INDEX, model.outcomes[: len(tree.parent)], np.nan)
    for leaf, change in rule_changes.items():
        if change.outcome is not None:
            node_outcomes[leaf] = change.outcome
    previous_outcomes = {override.text: model.outcomes[node] for node, override in model.overrides.items()}
    override_outcomes = [previous_outcomes.get(override.text, override.outcome) for override in overrides]
    outcomes = np.append(node_outcomes[retained_mask], np.array(override_outcomes, np.float64))
    outcomes = np.where(np.isnan(outcomes), refitted.outcomes, outcomes).astype(refitted.outcomes.dtype)

    node_map = np.where(retained_mask, retained_mask.cumsum() - 1, NO_INDEX)
    edited = replace(refitted, outcomes=outcomes)
    pins = update_pins(model, edited, edit, rule_changes, node_map, outcomes != refitted.outcomes)
    return build_evaluated_ruleset(replace(edited, pins=pins), training, holdout, roles, search, pins=pins)


def keep_override_actions(ruleset: RuleSet, previous_model: TreeModel) -> RuleSet:
    """Return `ruleset`, in which each override that names only a class has the action that it has in `previous_model`.

    An override is left as it is if it is new, or if its previous action is no longer that of a band.
    """
    model = ruleset.tree_model
    previous_actions = {
        override.text: previous_model.node_actions[node] for node, override in previous_model.overrides.items()
    }
    actions = dict(model.pins.override_actions)
    for index, override in enumerate(model.overrides.values()):
        action = previous_actions.get(override.text)
        if index in actions and action and action in model.policy.band_actions:
            actions[index] = action
    if actions == model.pins.override_actions:
        return ruleset
    pins = model.pins.model_copy(update={"override_actions": actions})
    return RuleSet(replace(model, pins=pins), ruleset.holdout_counts, ruleset.report.model_copy(update={"pins": pins}))


def _refit_outcomes(training: Table, model: TreeModel, tree: Tree, overrides: Sequence[Override]) -> TreeModel:
    """Return a model of `tree` and `overrides`, with the counts of the `training` rows and the best outcomes."""
    schema = training.schema
    options = model.options.model_copy(update={"override": tuple(override.text for override in overrides)})
    overrides_by_node = dict(enumerate(overrides, len(tree.parent)))
    leaves = find_leaves(tree, schema.mask_override_categories(training.values))
    leaves = apply_overrides(leaves, overrides_by_node, training.values, schema, options.missing == "reject")
    if schema.is_regression:
        return TreeModel.from_table(training, options, tree, leaves, model.calibration)

    counts = compute_node_counts(training, tree, len(tree.parent) + len(overrides), leaves)
    # An override that the model already has keeps its probabilities.
    counts_by_text = dict(zip(options.override, counts.weighted_counts[len(tree.parent) :].tolist(), strict=True))
    previous_texts = [override.text for override in model.overrides.values()]
    counts_by_text.update(zip(previous_texts, model.override_counts.tolist(), strict=True))
    override_counts = tuple(tuple(counts_by_text[text]) for text in options.override)
    calibration = model.calibration.model_copy(update={"override_counts": override_counts})
    return TreeModel.from_counts(schema, options, tree, counts, calibration)


def _encode_rule_changes(model: TreeModel, values_by_rule_id: Mapping[str, Value]) -> dict[int, RuleChange]:
    """Return the new outcomes and actions, by node."""
    if not values_by_rule_id:
        return {}
    node_by_rule_id = {rule.id: rule.node for rule in compile_rules(model) if not rule.override}
    changes = {}
    for rule_id, value in values_by_rule_id.items():
        if rule_id not in node_by_rule_id:
            raise DataError(f'This version has no learnt rule "{rule_id[:40]}".')
        changes[node_by_rule_id[rule_id]] = _encode_rule_change(model, value)
    return changes


def _encode_rule_change(model: TreeModel, value: Value) -> RuleChange:
    """Return the change for an outcome, an action, or a name that is both."""
    actions = model.policy.band_actions
    action = find_action(format_value(value), actions)
    try:
        return RuleChange(_encode_required_value(model.schema.target, value), action)
    except DataError as error:
        if action:
            return RuleChange(None, action)
        if actions:
            raise DataError(f"{error} The actions are: {format_list(dict.fromkeys(actions))}.") from None
        raise


def _apply_thresholds(model: TreeModel, thresholds_by_node: Mapping[int, Value]) -> Tree:
    """Return a copy of the model's tree with the new thresholds."""
    tree = model.tree
    new_thresholds = tree.threshold.copy()
    for node, threshold in thresholds_by_node.items():
        _check_split_node(tree, node)
        field = model.schema.fields[tree.field[node]]
        if not np.isfinite(tree.threshold[node]):
            raise DataError(f'The split on "{field.name}" at node {node} has no threshold.')
        new_thresholds[node] = _encode_required_value(field, threshold)
    for node in thresholds_by_node:
        _check_threshold_order(model, new_thresholds, node)
    return replace(tree, threshold=new_thresholds)


def _check_threshold_order(model: TreeModel, new_thresholds: FloatArray, node: int) -> None:
    """Raise DataError if the threshold of `node` reaches or passes that of an ancestor or descendant on its field.

    Such a change would leave a rule that no record can fire.
    """
    tree = model.tree
    # The subtree ranges of two nodes overlap only if one is an ancestor of the other.
    overlap_starts = np.maximum(np.arange(len(new_thresholds)), node)
    overlap_ends = np.minimum(tree.subtree_ends, tree.subtree_ends[node])
    is_on_same_path = overlap_starts < overlap_ends
    is_comparable = is_on_same_path & (tree.field == tree.field[node]) & np.isfinite(new_thresholds)
    old_order = np.sign(tree.threshold - tree.threshold[node])
    new_order = np.sign(new_thresholds - new_thresholds[node])
    is_crossed = is_comparable & (old_order != new_order)
    if is_crossed.any():
        field = model.schema.fields[tree.field[node]]
        other_node = int(is_crossed.argmax())
        other_threshold = field.decode_value(float(new_thresholds[other_node]))
        raise DataError(
            f"The threshold of node {node} cannot reach or pass {other_threshold}, where node {other_node} on the same "
            f'path splits on "{field.name}". Change the threshold of node {other_node} too, or collapse that node.'
        )


def _build_collapsed_mask(tree: Tree, nodes: Sequence[int]) -> BoolArray:
    collapsed_mask = np.zeros(len(tree.parent), bool)
    for node in nodes:
        _check_split_node(tree, node)
        collapsed_mask[node] = True
    return collapsed_mask


def _check_split_node(tree: Tree, node: int) -> None:
    if not 0 <= node < len(tree.parent) or tree.field[node] == NO_INDEX:
        raise DataError(f"Node {node} is not a split node of this version.")


def _encode_required_value(field: Field, value: Value) -> float:
    """Return the encoded `value`, or raise DataError if it is invalid, blank or not a category of `field`."""
    try:
        encoded_value = field.encode_value(value)
    except ValueError as expected_format:
        advice = f"Give {expected_format}."
    else:
        if encoded_value is not None:
            return encoded_value
        advice = "Give a value."
        if field.categories:
            advice = format_suggestion(format_value(value)[:60], map(format_value, field.categories))
    raise DataError(f'"{field.name}" cannot be "{format_value(value)[:60]}". {advice}')
