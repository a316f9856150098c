"""Compilation of a model to rules: one for each override, and one for each path from the root to a leaf.

A rule's id is a hash of its conditions and its class or action. Ids are stored with decisions, annotations and saved
files, so the text that is hashed must never change. That text comes from `_format_condition_key`, `_compute_rule_id`
and the arguments that `compile_rules` passes to it. It does not depend on how a rule is displayed.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from json.encoder import encode_basestring

import numpy as np

from rulewood.core.conditions import BranchConditionBuilder, Condition, quote_if_needed
from rulewood.core.memory import pause_garbage_collection
from rulewood.core.schema import Schema
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.core.values import Value, format_value
from rulewood.model.node_counts import NodeCounts
from rulewood.model.rule import Rule
from rulewood.model.rule_display import describe_unknown_values
from rulewood.model.rule_statistics import compute_rule_statistics
from rulewood.model.tree_model import TreeModel

_RULE_ID_LENGTH = 12
_PLACEHOLDER_CONDITION = Condition("", "")

# A merged condition, its text, and its key from `_format_condition_key`.
type _PathEntry = tuple[Condition, str, str]
# The same as parallel lists, with one entry per field on a path, in the order in which the fields are first tested.
type _Path = tuple[list[Condition], list[str], list[str]]


@pause_garbage_collection()
def compile_rules(model: TreeModel, holdout_counts: NodeCounts | None = None) -> list[Rule]:
    """Return the overrides in their order, followed by the learnt rules in depth-first order."""
    schema = model.schema
    nodes = model.rule_nodes
    overrides = model.overrides
    outcomes = model.outcomes[nodes]
    has_bands = bool(model.policy.band_actions)
    uses_blending = model.options.uses_blending

    nulls = [None] * len(nodes)
    confidences = nulls if schema.is_regression else model.probabilities[nodes, outcomes].tolist()
    node_risks = model.extract_risks(model.probabilities)
    risks = nulls if node_risks is None else node_risks[nodes].tolist()
    training_statistics = compute_rule_statistics(
        model.training_counts, nodes, outcomes, schema.classes, model.options.pruning_confidence
    )
    holdout_statistics = (
        nulls if holdout_counts is None else compute_rule_statistics(holdout_counts, nodes, outcomes, schema.classes)
    )
    consequents = {outcome: _build_consequent(model, outcome) for outcome in np.unique(outcomes).tolist()}

    rules = []
    paths = _iterate_leaf_paths(model.tree, schema)
    for node, encoded_outcome, confidence, risk, training, holdout in zip(
        nodes.tolist(), outcomes.tolist(), confidences, risks, training_statistics, holdout_statistics, strict=True
    ):
        outcome, outcome_key, then_clause = consequents[encoded_outcome]
        is_override = node in overrides
        if is_override:
            override = overrides[node]
            conditions = override.conditions
            text = override.text
            unknown_note = describe_unknown_values(conditions)
            condition_keys = ["override", *map(_format_condition_key, conditions)]
            outcome_key = override.action or format_value(outcome)
        else:
            path_conditions, condition_texts, condition_keys = next(paths)
            conditions = tuple(path_conditions)
            text = f"IF {' AND '.join(condition_texts) or 'TRUE'} {then_clause}"
            unknown_note = describe_unknown_values(conditions, uses_blending, model.required_fields)
            if node in model.pins.actions:
                outcome_key += f"\naction {model.pins.actions[node]}"
        rule_id = _compute_rule_id(condition_keys, outcome_key)
        action = model.get_action(node, risk) if has_bands else None
        is_manual = node in model.manual_nodes
        rule = Rule(
            id=rule_id,
            text=text,
            conditions=conditions,
            unknown_note=unknown_note,
            outcome=outcome,
            confidence=1.0 if is_manual and confidence is not None else confidence,
            empty=training.rows == 0,
            node=node,
            training=training,
            holdout=holdout,
            risk=risk,
            action=action,
            override=is_override,
            manual=is_manual,
        )
        rules.append(rule)
    return rules


def _build_consequent(model: TreeModel, encoded_outcome: float) -> tuple[Value, str, str]:
    """Return a learnt rule's decoded outcome, the text that represents it in the rule's id, and its THEN clause."""
    outcome = model.decode_outcome(encoded_outcome)
    outcome_text = format_value(outcome)
    # A regression rule keeps its id when its predicted number changes.
    outcome_key = "" if model.schema.is_regression else outcome_text
    then_clause = f"THEN {quote_if_needed(model.schema.target.name)} = {quote_if_needed(outcome_text)}"
    return outcome, outcome_key, then_clause


def _iterate_leaf_paths(tree: Tree, schema: Schema) -> Iterator[_Path]:
    """Yield each leaf's path. The same lists are modified and yielded again, so a path is valid only until the next."""
    builder = BranchConditionBuilder(tree, schema)
    signatures = builder.iterate_signatures()
    split_fields = tree.field.tolist()
    conditions: list[Condition] = []
    texts: list[str] = []
    keys: list[str] = []
    path = conditions, texts, keys
    path_index_by_field: dict[int, int] = {}
    # For each ancestor: its node, its field's index in the path, and the entry that was there before its split.
    ancestors: list[tuple[int, int, _PathEntry | None]] = []
    entry_cache: dict[object, _PathEntry] = {}  # The same split recurs throughout a large tree.

    for node, (parent, field_index) in enumerate(zip(tree.parent.tolist(), split_fields, strict=True)):
        if node != 0:
            # Backtrack to the parent, undoing the splits of finished subtrees.
            while ancestors[-1][0] != parent:
                finished_node, path_index, previous_entry = ancestors.pop()
                if previous_entry:
                    conditions[path_index], texts[path_index], keys[path_index] = previous_entry
                else:
                    del conditions[path_index], texts[path_index], keys[path_index]
                    del path_index_by_field[split_fields[finished_node]]

            # Put the condition of this node's branch on the path.
            _, path_index, previous_entry = ancestors[-1]
            previous_condition, _, previous_key = previous_entry or (None, None, None)
            cache_key = next(signatures), previous_key
            entry = entry_cache.get(cache_key)
            if entry is None:
                condition = builder.build_merged_condition(node, previous_condition)
                entry = condition, condition.text, _format_condition_key(condition)
                entry_cache[cache_key] = entry
            conditions[path_index], texts[path_index], keys[path_index] = entry

        if field_index == NO_INDEX:
            yield path
            continue
        path_index = path_index_by_field.setdefault(field_index, len(conditions))
        if path_index < len(conditions):
            ancestors.append((node, path_index, (conditions[path_index], texts[path_index], keys[path_index])))
        else:
            ancestors.append((node, path_index, None))
            conditions.append(_PLACEHOLDER_CONDITION)
            texts.append("")
            keys.append("")


def _compute_rule_id(condition_keys: Sequence[str], outcome_key: str) -> str:
    """Return a rule's id. Stored ids depend on the hashed text, so it must never change."""
    hashed_text = "\n".join([*sorted(condition_keys), outcome_key])
    return sha256(hashed_text.encode()).hexdigest()[:_RULE_ID_LENGTH]


def _format_condition_key(condition: Condition) -> str:
    """Return the text that represents a condition in a rule's id. Stored ids depend on it, so it must never change."""
    if condition.values is None:
        accepted_values = f"{condition.above} {condition.at_most}"
    else:
        accepted_values = ",".join([encode_basestring(format_value(value)) for value in condition.values])
    surrogate_keys = "".join([f" ({_format_condition_key(surrogate)})" for surrogate in condition.stand_ins])
    return f"{encode_basestring(condition.field)} {accepted_values} {condition.takes_unknown}{surrogate_keys}"
