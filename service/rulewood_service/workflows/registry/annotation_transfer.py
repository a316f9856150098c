"""Copy rule annotations between rule ids and between stores, without duplicates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from rulewood.core import Value
from rulewood.inference import Engine, compute_node_outcomes
from rulewood.model import Rule
from rulewood_service.store.annotations import Remark, insert_annotation, load_model_annotations
from rulewood_service.workflows.registry.manual_changes import Location, compute_node_locations


class RuleSuccessor(NamedTuple):
    """The rule that an edit has put at the location of another."""

    rule_id: str
    has_same_outcome: bool
    """Whether it has the same action or, without bands, the same decision."""


def find_rule_successors(base_engine: Engine, edited_engine: Engine) -> dict[str, RuleSuccessor]:
    """Return the successor of each learned rule whose threshold or outcome an edit has changed, by its old id."""
    new_rules = _index_rules(edited_engine)
    successors = {}
    for location, (old_id, old_outcome) in _index_rules(base_engine).items():
        new_id, new_outcome = new_rules.get(location, (old_id, old_outcome))
        if new_id != old_id:
            successors[old_id] = RuleSuccessor(new_id, new_outcome == old_outcome)
    return successors


def carry_over_annotations(connection: sa.Connection, model_name: str, successors: dict[str, RuleSuccessor]) -> None:
    """Copy each rule's comments to its successor, and its labels too if the outcome is the same.

    A review status is not copied, because nobody has reviewed the changed rule.
    """
    copies = [
        annotation.model_copy(update={"rule_id": successor.rule_id})
        for annotation in load_model_annotations(connection, model_name)
        if (successor := successors.get(annotation.rule_id))
        and (annotation.kind == "comment" or (annotation.kind == "label" and successor.has_same_outcome))
    ]
    merge_annotations(connection, model_name, copies)


def bind_labels_to_actions(annotations: Iterable[Remark], rules: Iterable[Rule]) -> Iterator[Remark]:
    """Yield `annotations`. A label from an export that has no key `action` gets the action of its rule in `rules`."""
    actions = {rule.id: rule.action for rule in rules}
    for annotation in annotations:
        is_unbound = annotation.kind == "label" and "action" not in annotation.model_fields_set
        yield annotation.model_copy(update={"action": actions.get(annotation.rule_id)}) if is_unbound else annotation


def merge_annotations(connection: sa.Connection, model_name: str, annotations: Iterable[Remark]) -> None:
    """Insert the annotations that are new. A label or review status never replaces a later one."""
    existing_annotations = load_model_annotations(connection, model_name)
    unique_existing_annotations = set(existing_annotations)
    latest_times = {_get_annotation_key(annotation): annotation.made_at for annotation in existing_annotations}
    for annotation in annotations:
        latest_time = latest_times.get(_get_annotation_key(annotation), annotation.made_at)
        is_superseded = annotation.kind != "comment" and annotation.made_at < latest_time
        if annotation not in unique_existing_annotations and not is_superseded:
            insert_annotation(connection, model_name, annotation)


def _get_annotation_key(annotation: Remark) -> tuple[str, str, str | None]:
    return annotation.rule_id, annotation.kind, annotation.action


def _index_rules(engine: Engine) -> dict[Location, tuple[str, Value]]:
    """Return the id and the outcome of each learned rule by its location."""
    outcomes = compute_node_outcomes(engine.tree_model)
    return {
        location: (engine.rule_refs[node].id, outcomes[node])
        for node, location in enumerate(compute_node_locations(engine.tree_model))
        if node in engine.rule_refs
    }
