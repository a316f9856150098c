"""Guards, which detect the records that only unknown values keep from matching an override.

Such a record is rejected if it lacks a field that training always had, or with missing="reject". An unseen category is
a known value that differs from the override's, so it is rejected only with missing="reject".
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.conditions import Condition, quote_if_needed
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.errors import FieldErrorDetail, InvalidValueDetail
from rulewood.core.schema import Field, Schema
from rulewood.core.tree import NO_INDEX
from rulewood.model.overrides import Override


class OverrideGuard(NamedTuple):
    """The handling of unknown values for one override.

    Attributes:
        number: The override's position, counted from 1.
        conditions: The override's conditions by field index, relaxed to accept unknown values in `required_fields`.
        required_fields: The indices of the fields for which the override does not say what an unknown value means.
        errors: By field index, the error for each of `required_fields` in which an unknown value is rejected.
        unseen_fields: Those of `required_fields` in which an unseen category is a definite non-match, so that the
            record is not rejected.
    """

    number: int
    conditions: dict[int, EncodedCondition]
    required_fields: list[int]
    errors: dict[int, FieldErrorDetail]
    unseen_fields: list[int]

    def compute_rejection_masks(
        self, values: FloatArray, unseen_masks: Mapping[int, BoolArray]
    ) -> dict[int, BoolArray]:
        """Return a mask of the rows that get each of `errors`, unless an earlier override matches or rejects them.

        Args:
            values: Shape (field_count, row_count). The encoded rows.
            unseen_masks: For each of `unseen_fields`, the rows that have an unseen category.
        """
        unknown_masks = {index: np.isnan(values[index]) for index in self.errors}
        if not any(mask.any() for mask in unknown_masks.values()):
            return {}
        masks = [condition.compute_match_mask(values[index]) for index, condition in self.conditions.items()]
        masks += [~unseen_masks[index] for index in self.unseen_fields]
        could_match = np.all(masks, axis=0)
        return {index: could_match & is_unknown for index, is_unknown in unknown_masks.items()}


def _build_guard(override: Override, number: int, schema: Schema, rejects_unknown: bool) -> OverrideGuard:
    conditions: dict[int, EncodedCondition] = {}
    for condition in override.encoded_conditions:
        index = condition.field_index
        conditions[index] = conditions.get(index, condition).intersect_with(condition)

    guard = OverrideGuard(number, conditions, required_fields=[], errors={}, unseen_fields=[])
    for index, condition in conditions.items():
        if condition.accepts_unknown or index in override.not_missing_fields:
            continue
        field = schema.fields[index]
        conditions[index] = condition._replace(accepts_unknown=True)
        guard.required_fields.append(index)
        if rejects_unknown or not field.has_missing:
            guard.errors[index] = _build_error(override, number, field, rejects_unknown)
        if not rejects_unknown and field.kind == "category" and not field.is_boolean:
            guard.unseen_fields.append(index)
    return guard


def build_override_guards(
    overrides: Mapping[int, Override], schema: Schema, rejects_unknown: bool
) -> dict[int, OverrideGuard]:
    """Return the guard of each of `overrides`, by node."""
    return {
        node: _build_guard(override, number, schema, rejects_unknown)
        for number, (node, override) in enumerate(overrides.items(), 1)
    }


def find_required_fields(overrides: Iterable[Override], schema: Schema) -> frozenset[str]:
    """Return the names of the fields without which no record reaches a learnt rule, whatever its other values."""
    guards = [_build_guard(override, 0, schema, rejects_unknown=False) for override in overrides]
    return frozenset(
        schema.fields[index].name for guard in guards if len(guard.conditions) == 1 for index in guard.errors
    )


def build_excluded_conditions(
    overrides: Mapping[int, Override], schema: Schema, rejects_unknown: bool
) -> dict[int, tuple[Condition, ...]]:
    """Return, by override node, the conditions of the rows that no later rule counts.

    With `rejects_unknown`, those are the rows that the override rejects as well as the rows that it matches.
    """
    if not rejects_unknown:
        return {node: override.conditions for node, override in overrides.items()}
    return {
        node: tuple(condition.to_condition(schema) for condition in guard.conditions.values())
        for node, guard in build_override_guards(overrides, schema, rejects_unknown).items()
    }


def apply_overrides(
    leaves: IntArray, overrides: Mapping[int, Override], values: FloatArray, schema: Schema, rejects_unknown: bool
) -> IntArray:
    """Assign each row that matches an override to the first such override's node, in place, and return `leaves`.

    Args:
        leaves: Shape (row_count,). The leaf that each row reaches.
        overrides: The overrides by node, in order of precedence.
        values: Shape (field_count, row_count). The encoded rows.
        schema: The schema that `values` are encoded with.
        rejects_unknown: Whether to assign NO_INDEX to the rows that a guard rejects with missing="reject".
    """
    guards = build_override_guards(overrides, schema, rejects_unknown) if rejects_unknown else {}
    for node, override in reversed(list(overrides.items())):
        if node in guards:
            for is_rejected in guards[node].compute_rejection_masks(values, {}).values():
                leaves[is_rejected] = NO_INDEX
        leaves[override.compute_match_mask(values)] = node
    return leaves


def _build_error(override: Override, number: int, field: Field, rejects_unknown: bool) -> FieldErrorDetail:
    problem = "missing, or a value not seen in training" if rejects_unknown and field.kind == "category" else "missing"
    cause = f'Field "{field.name}" is {problem}, and override {number} needs it.'
    test = next(
        condition.text
        for condition in override.conditions
        if condition.field == field.name and not condition.takes_unknown
    )
    advice = (
        f"Send a value, or change the override: ({test} OR MISSING) matches a missing value, and "
        f"{test} AND {quote_if_needed(field.name)} IS NOT MISSING does not."
    )
    error = InvalidValueDetail(field.name, f"{cause} {advice}")
    error.redacted_message = cause  # The condition quotes values of the field, which may be private.
    return error
