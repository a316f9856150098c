"""Record an edit in the pins: what was set manually, and what other rules must retain because of it."""

from collections.abc import Mapping
from typing import NamedTuple

from rulewood.core.array_types import BoolArray, IntArray
from rulewood.core.tree import NO_INDEX
from rulewood.core.values import format_value
from rulewood.model.decision_policy import find_action
from rulewood.model.pins import Pins
from rulewood.model.tree_model import TreeModel
from rulewood.training.edit_schema import Edit


class RuleChange(NamedTuple):
    """The encoded outcome and the action that an edit names for one rule. At least one is not None."""

    outcome: float | None
    action: str | None


def update_pins(
    model: TreeModel,
    edited: TreeModel,
    edit: Edit,
    rule_changes: Mapping[int, RuleChange],
    node_map: IntArray,
    differs_from_refit: BoolArray,
) -> Pins:
    """Return the pins of `model` with `edit` added, in the node numbering of `edited`.

    Args:
        model: The model before the edit.
        edited: The model after the edit.
        edit: The changes.
        rule_changes: The entries of `edit.outcomes`, by node of `model`.
        node_map: The new number of each node of `model`, or NO_INDEX if the node was removed.
        differs_from_refit: By new node number, True if the outcome is not the best one for the training rows.
    """
    # The entries of removed nodes are arbitrary, but renumbering drops their pins.
    needs_pin = differs_from_refit[node_map]
    band_actions = _list_band_actions(edited, node_map)
    outcomes = set(model.pins.outcomes)
    actions = dict(model.pins.actions)
    for leaf, (outcome, action) in rule_changes.items():
        # Naming the learnt outcome or action removes the pin.
        actions.pop(leaf, None)
        if outcome is not None:
            outcomes.discard(leaf)
        if outcome is not None and needs_pin[leaf]:
            outcomes.add(leaf)
            action = action or _derive_action(model, outcome)
        if action and (leaf in outcomes or action != band_actions[leaf]):
            actions[leaf] = action

    # A moved threshold transfers rows between the leaves below it, which keep their classes and actions regardless.
    is_leaf = model.tree.field == NO_INDEX
    moved_leaves = {
        node for split in edit.thresholds for node in range(split, model.tree.subtree_ends[split]) if is_leaf[node]
    }
    retained_outcomes = set(model.pins.retained_outcomes)
    if not model.schema.is_regression:
        retained_outcomes = {leaf for leaf in retained_outcomes | moved_leaves if needs_pin[leaf]}
    previous_actions = model.node_actions
    retained_actions = {
        leaf: action
        for leaf in {*moved_leaves, *model.pins.retained_actions} - rule_changes.keys() - actions.keys()
        if (action := previous_actions[leaf]) and action != band_actions[leaf]
    }
    pins = Pins(
        thresholds=tuple({*model.pins.thresholds, *edit.thresholds} - set(edit.collapse)),
        collapsed=(*model.pins.collapsed, *edit.collapse),
        outcomes=tuple(outcomes),
        actions=actions,
        retained_outcomes=tuple(retained_outcomes - outcomes),
        retained_actions=retained_actions,
        override_actions=_derive_override_actions(model, edited),
    )
    return pins.renumber_nodes(node_map)


def _list_band_actions(edited: TreeModel, node_map: IntArray) -> list[str]:
    """Return the action of the band of each node's new risk, by old node number. Empty without bands."""
    risks = edited.extract_risks(edited.probabilities) if edited.policy.band_actions else None
    return [] if risks is None else list(map(edited.policy.get_action, risks[node_map].tolist()))


def _derive_override_actions(model: TreeModel, edited: TreeModel) -> dict[int, str]:
    """Return `Pins.override_actions`. An override that `model` already has is left as it is."""
    previous_actions = {
        override.text: model.pins.override_actions.get(index) for index, override in enumerate(model.overrides.values())
    }
    actions = {}
    for index, override in enumerate(edited.overrides.values()):
        if override.outcome is None:
            continue
        if action := previous_actions.get(override.text, _derive_action(model, override.outcome)):
            actions[index] = action
    return actions


def _derive_action(model: TreeModel, outcome: float) -> str | None:
    """Return the action for a manually set class: the action of that name, or else that of a risk of 1 or 0.

    In regression the outcome is the risk, so its band applies without a pin.
    """
    policy = model.policy
    if model.schema.is_regression or not policy.band_actions:
        return None
    named_action = find_action(format_value(model.decode_outcome(outcome)), policy.band_actions)
    return named_action or policy.get_action(float(outcome == policy.positive_class))
