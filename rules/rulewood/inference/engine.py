"""Decide one record at a time.

This is the service's hot path, so it builds plain dicts in the shape of `Decision` instead of pydantic models.
"""

from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.conditions import BranchConditionBuilder, format_range_test
from rulewood.core.errors import FieldErrorDetail, RecordError
from rulewood.core.record_routing import (
    EncodedValues,
    NodeSplits,
    compute_leaf_weights,
    descend_tree,
    mask_override_categories,
)
from rulewood.core.schema import Field
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.core.values import (
    MAX_EXACT_INTEGER,
    FieldKind,
    Value,
    decode_value,
    format_value,
    is_missing_category,
)
from rulewood.data.records import RecordReader
from rulewood.model.intervals import blend_intervals
from rulewood.model.override_guards import OverrideGuard
from rulewood.model.tree_model import TreeModel

JsonObject = dict[str, Any]

# A plain tuple, because CPython unpacks it faster than a named tuple:
# (node, field index, field name, condition text, field kind, categories, expected minimum, expected maximum)
type _PathStep = tuple[int, int, str, str, FieldKind, tuple[Value, ...], float, float]

# A value gets an out_of_range note if it is outside the training range by more than this fraction of the range's width.
_RANGE_MARGIN_FRACTION = 0.5
# Each cached result has a probability for every class, at about 60 bytes each.
_MAX_CACHED_PROBABILITIES = 1_000_000


class RuleRef(NamedTuple):
    """The id and the text of a rule, as a decision reports them."""

    id: str
    text: str


class BlendResult(NamedTuple):
    """The weighted vote of all the leaves that a record with unknown values reaches."""

    leaf_weights: dict[int, float]  # By leaf node, in descending order of weight.
    probabilities: FloatArray  # Shape (class_count,). In regression, the only entry is the outcome.
    outcome: float
    dominant_leaf: int  # The leaf that contributed most to the outcome.


class Engine:
    """Routes a record to an override or a leaf, and reports that rule and the path to it.

    Condition texts and per-leaf results are built on first use and then cached, so that a model loads quickly.

    Args:
        tree_model: The model to apply.
        rule_refs: The id and the text of each rule, by node.
    """

    def __init__(self, tree_model: TreeModel, rule_refs: Mapping[int, RuleRef]) -> None:
        self.tree_model = tree_model
        self.rule_refs = rule_refs
        self.schema = tree_model.schema
        self.tree = tree_model.tree
        self.uses_blending = tree_model.options.uses_blending
        self.record_reader = RecordReader(self.schema)
        self.condition_builder = BranchConditionBuilder(self.tree, self.schema)

        # Python lists are faster than NumPy arrays when they are indexed one element at a time.
        self._parents: list[int] = self.tree.parent.tolist()
        self._split_fields: list[int] = self.tree.routing_arrays.field.tolist()
        self._unknown_children: list[int] = self.tree.routing_arrays.unknown.tolist()
        self._splits = _build_splits(self.tree)
        self._branch_fractions: list[float] = self.tree.branch_fractions.tolist() if self.uses_blending else []
        self._overrides = tree_model.overrides
        self._override_guards = tree_model.override_guards
        # By field index, for the fields that have categories that only overrides name.
        self._training_category_counts = {
            field_index: len(field.categories) for field_index, field in enumerate(self.schema.fields) if field.named
        }

        self._steps_by_node: dict[int, _PathStep] = {}
        self._steps_by_leaf: dict[int, list[_PathStep]] = {}
        self._results_by_leaf: dict[int, JsonObject] = {}
        for node, override in self._overrides.items():
            self._steps_by_leaf[node] = [
                self._build_step(0, encoded_condition.field_index, condition.text)
                for encoded_condition, condition in zip(override.encoded_conditions, override.conditions, strict=True)
            ]

    def decide(self, record: Any) -> tuple[JsonObject, JsonObject]:
        """Return the decision, and the record reduced to the model's fields and key.

        Raises:
            RecordError: The record is invalid, or the model rejects an unknown value that a rule needs.
        """
        raw_values, encoded_values = self.record_reader.read(record)
        return self.decide_encoded(raw_values, encoded_values), raw_values

    def decide_encoded(self, raw_values: JsonObject, encoded_values: EncodedValues) -> JsonObject:
        """Return the decision for a record that `record_reader` has read.

        `raw_values` is used only to distinguish unseen categories from missing values, and to quote them.
        """
        leaf = skipped_overrides = None
        if self._overrides:
            leaf, skipped_overrides = self._find_override(raw_values, encoded_values)
        if leaf is None:
            if self._training_category_counts:
                encoded_values = mask_override_categories(encoded_values, self._training_category_counts)
            if self.uses_blending:
                return self._decide_blended(raw_values, encoded_values, skipped_overrides or {})
            leaf = descend_tree(self._splits, 0, encoded_values)
            while (field_index := self._split_fields[leaf]) != NO_INDEX:
                unknown_child = self._unknown_children[leaf]
                if unknown_child == NO_INDEX:
                    raise RecordError([build_rejection_error(self.schema.fields[field_index])])
                leaf = descend_tree(self._splits, unknown_child, encoded_values)
        result = self._results_by_leaf.get(leaf)
        if result is None:
            result = self._build_result(leaf, self.tree_model.outcomes[leaf], self.tree_model.probabilities[leaf])
            if len(self._results_by_leaf) * len(result["probabilities"]) < _MAX_CACHED_PROBABILITIES:
                self._results_by_leaf[leaf] = result
        path, notes = self._trace_path(leaf, raw_values, encoded_values)
        if skipped_overrides:
            self._add_override_notes(notes, skipped_overrides, raw_values)
        return {**result, "path": path, "notes": list(notes.values())}

    def reconstruct_decision(self, rule_id: str, outcome: str) -> JsonObject:
        """Return a logged decision without its path, for a record that is no longer parsed as it was originally."""
        leaf = next(node for node, rule_ref in self.rule_refs.items() if rule_ref.id == rule_id)
        encoded_outcome = self.schema.target.encode_value(outcome) or 0
        result = self._build_result(leaf, encoded_outcome, self.tree_model.probabilities[leaf])
        return {**result, "path": [], "notes": []}

    def blend_leaves(self, encoded_values: EncodedValues) -> BlendResult:
        """Return C4.5's weighted vote, in which an unknown value follows every branch by its training weight.

        This requires `uses_blending`.
        """
        model = self.tree_model
        leaf_weights = compute_leaf_weights(self._splits, self._branch_fractions, encoded_values)
        leaves = list(leaf_weights)
        weights = np.array(list(leaf_weights.values()))
        votes = model.probabilities[leaves] * weights[:, None]
        probabilities = votes.sum(axis=0)
        outcome = model.choose_outcomes(probabilities).item()
        if self.schema.is_regression:
            return BlendResult(leaf_weights, probabilities, outcome, leaves[0])
        # The reported rule must have the predicted class if any rule does. A vote is at most 1, so adding 1 to the
        # votes of those rules ranks them first.
        has_outcome = model.outcomes[leaves] == outcome
        dominant_index = (votes[:, outcome] + has_outcome).argmax()
        return BlendResult(leaf_weights, probabilities, outcome, leaves[dominant_index])

    def _find_override(
        self, raw_values: JsonObject, encoded_values: EncodedValues
    ) -> tuple[int | None, dict[int, int]]:
        """Return the node of the first matching override or None, and the overrides that unknown values skipped.

        The second value maps a field index to the number of the first override that its unknown value skipped.

        Raises:
            RecordError: Only unknown values keep an override from matching, and its guard rejects one of them.
        """
        skipped_overrides: dict[int, int] = {}
        for node, guard in self._override_guards.items():
            for field_index, condition in guard.conditions.items():
                if not condition.matches_value(encoded_values[field_index]):
                    break
            else:
                unknown_fields = [index for index in guard.required_fields if encoded_values[index] is None]
                if not unknown_fields:
                    return node, skipped_overrides
                for field_index in self._check_unknown_fields(guard, unknown_fields, raw_values):
                    skipped_overrides.setdefault(field_index, guard.number)
        return None, skipped_overrides

    def _check_unknown_fields(
        self, guard: OverrideGuard, field_indices: list[int], raw_values: JsonObject
    ) -> list[int]:
        """Return those of `field_indices` that keep an override from matching, or raise the guard's RecordError."""
        fields = self.schema.fields
        unseen_indices = [
            index
            for index in field_indices
            if index in guard.unseen_fields and is_unseen_category(fields[index], raw_values.get(fields[index].name))
        ]
        if unseen_indices:
            return unseen_indices
        for index in field_indices:
            if index in guard.errors:
                raise RecordError([guard.errors[index]])
        return field_indices

    def _add_override_notes(
        self, notes: dict[str, JsonObject], skipped_overrides: dict[int, int], raw_values: JsonObject
    ) -> None:
        """Add a note for each of `skipped_overrides` to `notes`, or extend the note that its field already has."""
        for field_index, number in skipped_overrides.items():
            field = self.schema.fields[field_index]
            consequence = f"override {number} did not fire"
            if note := notes.get(field.name):
                note["message"] = f"{note['message'].removesuffix('.')}, and {consequence}."
            else:
                notes[field.name] = _describe_unknown_value(field, raw_values.get(field.name), consequence)

    def _decide_blended(
        self, raw_values: JsonObject, encoded_values: EncodedValues, skipped_overrides: dict[int, int]
    ) -> JsonObject:
        """Return a blended decision, with the path of the dominant leaf and the notes of all reached leaves."""
        leaf_weights, probabilities, outcome, dominant_leaf = self.blend_leaves(encoded_values)
        path, notes = self._trace_path(dominant_leaf, raw_values, encoded_values)
        for leaf in leaf_weights.keys() - {dominant_leaf}:
            _, leaf_notes = self._trace_path(leaf, raw_values, encoded_values)
            notes |= leaf_notes
        self._add_override_notes(notes, skipped_overrides, raw_values)
        model = self.tree_model
        blended_rules = [
            {**self._describe_rule(leaf), "outcome": model.decode_outcome(model.outcomes[leaf]), "weight": weight}
            for leaf, weight in leaf_weights.items()
        ]
        result = self._build_result(dominant_leaf, outcome, probabilities)
        if len(leaf_weights) > 1 and self.schema.is_regression:
            result["interval"] = blend_intervals(model.intervals, model.outcomes, leaf_weights)
        return {**result, "path": path, "notes": list(notes.values()), "blended": blended_rules}

    def _build_result(self, leaf: int, outcome: float, probabilities: FloatArray) -> JsonObject:
        """Return the entries of a decision other than its path, notes and blended rules."""
        model = self.tree_model
        decision = model.decode_outcome(outcome)
        class_probabilities = dict(zip(self.schema.classes, probabilities.tolist(), strict=False))
        result = {
            "decision": decision,
            "confidence": class_probabilities.get(decision),
            "probabilities": class_probabilities,
        }
        if class_probabilities and leaf in model.manual_nodes:
            result["confidence"] = 1.0
        if model.training_counts.spreads is not None:
            result["spread"] = float(model.training_counts.spreads[leaf])
            result["interval"] = model.intervals[leaf].tolist()
        if model.has_risk_output and (risk := model.extract_risks(probabilities)) is not None:
            result["risk"] = float(risk)
            if action := model.get_action(leaf, float(risk)):
                result["action"] = action
        return result | {"rule": self._describe_rule(leaf)}

    def _describe_rule(self, leaf: int) -> JsonObject:
        """Return a dict in the shape of `FiredRule`."""
        class_counts = self.tree_model.training_counts.counts[leaf].tolist()
        correct_count = None if self.schema.is_regression else class_counts[self.tree_model.outcomes[leaf]]
        rule = {**self.rule_refs[leaf]._asdict(), "training": {"rows": sum(class_counts), "correct": correct_count}}
        if leaf in self._overrides:
            rule["override"] = True
        if leaf in self.tree_model.manual_nodes:
            rule["manual"] = True
        return rule

    def _trace_path(
        self, leaf: int, raw_values: JsonObject, encoded_values: EncodedValues
    ) -> tuple[list[JsonObject], dict[str, JsonObject]]:
        """Return the steps from the root to `leaf`, and the notes about their values by field name."""
        path = []
        notes = {}
        steps = self._steps_by_leaf.get(leaf) or self._cache_leaf_steps(leaf)
        for node, field_index, name, condition_text, kind, categories, expected_min, expected_max in steps:
            value = encoded_values[field_index]
            if value is None:
                surrogate = self._describe_surrogate(node, encoded_values)
                notes[name], decoded_value = self._build_unknown_note(field_index, raw_values.get(name), surrogate)
                step: JsonObject = {"field": name, "value": decoded_value, "test": condition_text, "unknown": True}
                if surrogate is not None:
                    step["stand_in"] = surrogate
                path.append(step)
                continue
            if type(value) is int:
                decoded_value = categories[value]
            else:
                # Only number fields have fractional values, and those need no decoding.
                decoded_value = value if value % 1 else decode_value(kind, value)
                if not expected_min <= value <= expected_max:
                    notes[name] = self._build_range_note(field_index, decoded_value)
                    if value < 0 and self._is_indicator_split(self._parents[node]):
                        # The rule's `= 0` is not true of a negative number, so the path gives the exact test.
                        condition_text = format_range_test(name, {"<=": 0})
            path.append({"field": name, "value": decoded_value, "test": condition_text})
        return path, notes

    def _is_indicator_split(self, node: int) -> bool:
        return self.schema.fields[self._split_fields[node]].indicator and bool(self.tree.threshold[node] == 0)

    def _cache_leaf_steps(self, leaf: int) -> list[_PathStep]:
        """Build, cache and return the steps from the root to `leaf`."""
        steps = []
        node = leaf
        while node != 0:
            parent = self._parents[node]
            if node not in self._steps_by_node:
                condition = self.condition_builder.get_branch_condition(node)
                self._steps_by_node[node] = self._build_step(node, self._split_fields[parent], condition.text)
            steps.append(self._steps_by_node[node])
            node = parent
        return self._steps_by_leaf.setdefault(leaf, steps[::-1])

    def _build_step(self, node: int, field_index: int, condition_text: str) -> _PathStep:
        field = self.schema.fields[field_index]
        expected_range = _compute_expected_range(field)
        return node, field_index, field.name, condition_text, field.kind, field.all_categories, *expected_range

    def _describe_surrogate(self, node: int, encoded_values: EncodedValues) -> JsonObject | None:
        """Return the surrogate split that selected the branch into `node`, in the shape of `Test`, or None."""
        surrogate = self.tree.stand_ins.get(self._parents[node])
        if surrogate is None:
            return None
        value = encoded_values[surrogate.field_index]
        if value is None:
            return None
        condition = self.condition_builder.build_surrogate_condition(node)
        if condition is None:
            return None
        field = self.schema.fields[surrogate.field_index]
        return {"field": field.name, "value": field.decode_value(value), "test": condition.text}

    def _build_unknown_note(
        self, field_index: int, raw_value: Any, surrogate: JsonObject | None
    ) -> tuple[JsonObject, Value | None]:
        """Return the note about a missing value or an unseen category, and the value that the path reports."""
        field = self.schema.fields[field_index]
        if surrogate is not None:
            consequence = f"{surrogate['field']} stood in for it"
        elif self.uses_blending:
            consequence = "every branch had a vote"
        else:
            consequence = "the branch for unknown values was taken"

        note = _describe_unknown_value(field, raw_value, consequence)
        if note["kind"] == "missing":
            return note, None
        is_exact_integer = isinstance(raw_value, int) and abs(raw_value) <= MAX_EXACT_INTEGER
        return note, raw_value if is_exact_integer or isinstance(raw_value, str | float) else format_value(raw_value)

    def _build_range_note(self, field_index: int, value: Value | None) -> JsonObject:
        field = self.schema.fields[field_index]
        training_min = decode_value(field.kind, field.low or 0.0)
        training_max = decode_value(field.kind, field.high or 0.0)
        message = f"{field.name} is {value}, far outside the {training_min} to {training_max} seen in training."
        return {"field": field.name, "kind": "out_of_range", "message": message}


def build_rejection_error(field: Field) -> FieldErrorDetail:
    """Return the error for an unknown value of `field` in a model that was trained with missing="reject"."""
    problem = "missing, or a value not seen in training" if field.kind == "category" else "missing"
    message = f'Field "{field.name}" is {problem}. The rules need it here, and the model rejects unknown values.'
    return FieldErrorDetail(field.name, message)


def is_unseen_category(field: Field, raw_value: Any) -> bool:
    """Return whether `raw_value`, which is unknown in `field`, is an unseen category rather than a missing value."""
    return field.kind == "category" and not field.is_boolean and not is_missing_category(raw_value)


def _describe_unknown_value(field: Field, raw_value: Any, consequence: str) -> JsonObject:
    """Return a dict in the shape of `Note` for a missing value or an unseen category."""
    if is_unseen_category(field, raw_value):
        message = f'{field.name} "{format_value(raw_value)}" was not seen in training, so {consequence}.'
        return {"field": field.name, "kind": "unseen", "message": message}
    return {"field": field.name, "kind": "missing", "message": f"{field.name} is missing, so {consequence}."}


def _build_splits(tree: Tree) -> NodeSplits:
    """Return the split of each node in `tree.routing_arrays`, or None for a leaf."""
    routing = tree.routing_arrays
    offsets = routing.first_route.tolist()
    routes = routing.routes.tolist()
    fields_and_thresholds = zip(routing.field.tolist(), routing.threshold.tolist(), strict=True)
    return [
        None if field_index == NO_INDEX else (field_index, threshold, routes[offsets[node] : offsets[node + 1]])
        for node, (field_index, threshold) in enumerate(fields_and_thresholds)
    ]


def _compute_expected_range(field: Field) -> tuple[float, float]:
    """Return the bounds outside which a value gets an out_of_range note."""
    if field.low is None or field.high is None:
        return -inf, inf
    margin = 0 if field.indicator else _RANGE_MARGIN_FRACTION * (field.high - field.low)
    return field.low - margin, field.high + margin
