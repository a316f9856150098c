"""Derive a version's manual changes from its rule set and from the changes of its parent. Nothing here does I/O."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from math import inf
from typing import NamedTuple

import numpy as np

from rulewood.core import BranchConditionBuilder, DataError, format_value
from rulewood.evaluation import format_count
from rulewood.inference import compute_node_outcomes, find_shadowed_overrides
from rulewood.model import Pins, TreeModel, describe_node_edit, format_node_value, iterate_edited_nodes
from rulewood_service.store.versions.lineage import ChangeKind, ManualChange

_CHANGE_ID_LENGTH = 12
_MAX_SUMMARIZED_CHANGES = 10
# The attributes of an inherited change that describe it in the version that lists it.
_VERSION_ATTRIBUTES = {"node", "retained_nodes", "location", "value", "action", "shadowed", "fingerprint"}

type Location = tuple[str, ...]


class Attribution(NamedTuple):
    """The version that introduces a change, and its author, time and reason."""

    version: int
    made_by: str
    made_at: datetime
    reason: str


def derive_manual_changes(
    model: TreeModel,
    pins: Pins | None,
    parent_changes: Sequence[ManualChange],
    base_model: TreeModel | None,
    attribution: Attribution,
) -> list[ManualChange]:
    """Return the manual changes of a new version. Those that its parent has too keep their attribution.

    Args:
        model: The new version's model.
        pins: The manually edited nodes of `model`.
        parent_changes: The manual changes of the version's parent.
        base_model: The parent's model if the version is an edit, which alone can replace or remove a change.
        attribution: The attribution of the changes that the parent lacks.
    """
    inherited = _index_changes(parent_changes, model)
    current_changes = list(_iterate_override_changes(model, attribution))
    if pins and pins.nodes:
        current_changes += _iterate_tree_changes(model, pins, base_model, attribution)
    changes = []
    for change in current_changes:
        original = inherited.get((change.kind, change.location, change.value), change)
        current_attributes = change.model_dump(include=_VERSION_ATTRIBUTES)
        changes.append(original.model_copy(update=current_attributes))
    override_ids = _list_override_ids(changes)
    if not _have_same_order(_list_override_ids(parent_changes), override_ids):
        description = "order of the overrides changed"
        changes.append(build_change("override_order", " ".join(override_ids), description, attribution))

    for change in parent_changes:
        is_constraint_met = change.kind in ("removal", "override_order") and is_in_effect(change, changes)
        if is_constraint_met or (change.kind == "untracked" and base_model):
            changes.append(change)
    return _record_replacements(changes, parent_changes, attribution) if base_model else changes


def is_in_effect(change: ManualChange, version_changes: Sequence[ManualChange]) -> bool:
    """Return whether `change` holds in the version whose manual changes are `version_changes`."""
    change_ids = [version_change.id for version_change in version_changes]
    if change.kind == "removal":
        return change.value not in change_ids
    if change.kind == "override_order":
        return _have_same_order(change.value.split(), change_ids)
    return change.id in change_ids


def summarize_changes(changes: Sequence[ManualChange]) -> str:
    """Return the descriptions of `changes` as one line of bounded length."""
    descriptions = [change.description for change in changes[:_MAX_SUMMARIZED_CHANGES]]
    if omitted_count := len(changes) - len(descriptions):
        descriptions.append(f"and {format_count(omitted_count, 'other change')}")
    return "; ".join(descriptions)


def canonicalize_override(model: TreeModel, text: str) -> str:
    """Return `text` as `model` would store it, or unchanged if it is not a valid override for `model`."""
    if text not in model.options.override:
        options = model.options.model_copy(update={"override": (text,)})
        with suppress(DataError):
            [override] = replace(model, options=options).overrides.values()
            return override.text
    return text


def compute_node_locations(model: TreeModel) -> list[Location]:
    """Return each tree node's branches from the root, which neither renumbering nor moving a threshold changes."""
    builder = BranchConditionBuilder(model.tree, model.schema)
    locations: list[Location] = [()]
    for node, parent in enumerate(model.tree.parent.tolist()[1:], 1):
        locations.append((*locations[parent], next(_iterate_branch_names(model, builder, node))))
    return locations


def build_change(
    kind: ChangeKind,
    value: str,
    description: str,
    attribution: Attribution,
    node: int | None = None,
    location: Location = (),
) -> ManualChange:
    """Return a new change, whose id is a hash of its kind, location and value."""
    return ManualChange(
        id=_hash_json([kind, location, value]),
        kind=kind,
        value=value,
        description=description,
        node=node,
        location=location,
        **attribution._asdict(),
    )


def _hash_json(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:_CHANGE_ID_LENGTH]


def _iterate_branch_names(model: TreeModel, builder: BranchConditionBuilder, node: int) -> Iterator[str]:
    """Yield the names of the branch that leads to `node`: its side of the threshold, or one for each category."""
    field = model.schema.fields[model.tree.field[model.tree.parent[node]]]
    slots = builder.get_parent_slots(node)
    if not slots:
        yield f"{field.name} is missing"
    elif field.kind == "category":
        yield from (f"{field.name} = {format_value(field.decode_value(slot))}" for slot in slots)
    else:
        yield f"{field.name} {'>' if slots[0] else '<='}"


def _index_changes(
    changes: Sequence[ManualChange], model: TreeModel
) -> dict[tuple[ChangeKind, Location, str], ManualChange]:
    """Return another version's `changes` by the kind, location and value that they would have in `model`.

    Those can differ between versions, because training can add categories and change their spellings.
    """
    builder = BranchConditionBuilder(model.tree, model.schema)
    changes_by_key = {}
    for change in changes:
        location = _canonicalize_location(model, builder, change.location)
        value = canonicalize_override(model, change.value) if change.kind == "override" else change.value
        changes_by_key[change.kind, location, value] = change
    return changes_by_key


def _canonicalize_location(model: TreeModel, builder: BranchConditionBuilder, location: Location) -> Location:
    """Return `location` with the branch names of `model`, or unchanged if it does not exist there."""
    node = 0
    branch_names = []
    for name in location:
        for child in model.tree.get_children(node):
            if name in _iterate_branch_names(model, builder, child):
                node = child
                break
        else:
            return location
        branch_names.append(next(_iterate_branch_names(model, builder, node)))
    return tuple(branch_names)


def _iterate_override_changes(model: TreeModel, attribution: Attribution) -> Iterator[ManualChange]:
    if not model.options.override:
        return
    shadowed_nodes = find_shadowed_overrides(model)
    outcomes = compute_node_outcomes(model)
    for node, text in enumerate(model.options.override, len(model.tree.parent)):
        attributes = {
            "action": model.node_actions[node],
            "shadowed": node in shadowed_nodes,
            "fingerprint": _hash_json([_normalize_conditions(model, node), outcomes[node]]),
        }
        yield build_change("override", text, f"override {text}", attribution, node=node).model_copy(update=attributes)


def _normalize_conditions(model: TreeModel, override_node: int) -> list[tuple[str, list[str]]]:
    """Return the sorted names of the fields whose known values an override restricts, with its categories or bounds."""
    restrictions = []
    for field_index, condition in model.override_guards[override_node].conditions.items():
        field = model.schema.fields[field_index]
        bounds = [condition.lower_bound, condition.upper_bound]
        if condition.category_codes is not None:
            if len(condition.category_codes) < len(field.all_categories):
                categories = [format_value(field.decode_value(code)) for code in condition.category_codes]
                restrictions.append((field.name, sorted(categories)))
        elif bounds != [-inf, inf]:
            restrictions.append((field.name, [str(np.floor(bound) if field.whole else bound) for bound in bounds]))
    return sorted(restrictions)


def _iterate_tree_changes(
    model: TreeModel, pins: Pins, base_model: TreeModel | None, attribution: Attribution
) -> Iterator[ManualChange]:
    locations = compute_node_locations(model)
    base_locations = compute_node_locations(base_model) if base_model else []
    base_nodes = {location: node for node, location in enumerate(base_locations)}
    for kind, node in iterate_edited_nodes(pins):
        location = locations[node]
        value = format_node_value(model, kind, node)
        old_value = format_node_value(base_model, kind, base_nodes[location]) if base_model else None
        description = describe_node_edit(model, kind, node, old_value)
        change = build_change(kind, value, description, attribution, node=node, location=location)
        retained_nodes = pins.find_retained_leaves(model.tree, node) if kind == "threshold" else ()
        yield change.model_copy(update={"retained_nodes": retained_nodes})


def _record_replacements(
    changes: list[ManualChange], parent_changes: Sequence[ManualChange], attribution: Attribution
) -> list[ManualChange]:
    """Return an edit's `changes`, in which each change that the edit names and discards has a successor.

    A change in a collapsed subtree gets a removal that does not replace it, so that a promotion has to confirm it.
    """
    changes_by_id = {change.id: change for change in changes}
    parent_ids = {change.id for change in parent_changes}
    new_changes = [change for change in changes_by_id.values() if change.id not in parent_ids]
    for discarded in parent_changes:
        if discarded.id in changes_by_id:
            continue
        removal = build_change("removal", discarded.id, f"removal of {discarded.description}", attribution)
        if any(_is_collapsed_by(discarded, change) for change in new_changes):
            changes_by_id[removal.id] = removal
            continue
        successor = next((change for change in new_changes if _is_successor(change, discarded)), removal)
        successor = changes_by_id.get(successor.id, successor)
        references = (*successor.replaces, discarded.reference, *discarded.replaces)
        changes_by_id[successor.id] = successor.model_copy(update={"replaces": references})
    return list(changes_by_id.values())


def _is_collapsed_by(discarded: ManualChange, change: ManualChange) -> bool:
    is_in_tree = discarded.node is not None and discarded.kind != "override"
    return change.kind == "collapse" and is_in_tree and discarded.location[: len(change.location)] == change.location


def _is_successor(change: ManualChange, discarded: ManualChange) -> bool:
    if discarded.kind == "removal":
        return change.id == discarded.value
    if discarded.kind == "override":
        return False
    return (change.kind, change.location) == (discarded.kind, discarded.location)


def _list_override_ids(changes: Sequence[ManualChange]) -> list[str]:
    return [change.id for change in changes if change.kind == "override"]


def _have_same_order(first_ids: Sequence[str], second_ids: Sequence[str]) -> bool:
    """Return whether the ids that both sequences contain are in the same order."""
    common_ids = set(first_ids) & set(second_ids)
    return list(filter(common_ids.__contains__, first_ids)) == list(filter(common_ids.__contains__, second_ids))
