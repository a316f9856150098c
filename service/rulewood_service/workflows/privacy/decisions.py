"""Mask decisions: a logged one for whoever reads the log, and a new one for the caller who sent its record."""

from collections.abc import Collection, Mapping
from math import ceil, floor, isfinite, log10
from typing import Any

from rulewood.core import Field, Schema, format_value
from rulewood.inference import Engine, JsonObject
from rulewood_service.workflows.privacy.rules import find_private_rule_ids
from rulewood_service.workflows.privacy.values import MASK, mask_record

# These are all that remains of a private rule's decision. Even its probabilities would identify the rule.
_PUBLIC_KEYS = frozenset({"model", "version", "decision_id", "decided_at", "record", "trial", "decision", "action"})
_LIST_KEYS = ("path", "notes", "reason", "reasons", "alternatives", "missing")
_MASKED_RULE = {"id": MASK, "text": f"IF {MASK} (the rule depends on a private field)"}


def mask_logged_decision(response: JsonObject, engine: Engine, private_fields: Collection[str]) -> JsonObject:
    """Return a copy of a logged decision or its replay, in which only the outcome depends on private values.

    The result has `masked` set to True if anything but a value has been removed.
    """
    response = response | {"record": mask_record(response["record"], private_fields)}
    private_rule_ids = find_private_rule_ids(engine, private_fields)
    if response["rule"]["id"] in private_rule_ids:
        public_entries = {key: value for key, value in response.items() if key in _PUBLIC_KEYS}
        empty_lists: JsonObject = {key: [] for key in _LIST_KEYS if key in response}
        placeholders: JsonObject = {"confidence": None, "probabilities": {}, "rule": _MASKED_RULE, "masked": True}
        if engine.schema.is_regression:  # A rule's number is practically unique, so it identifies the rule.
            placeholders["decision"] = MASK
        return public_entries | placeholders | empty_lists
    if "alternatives" not in response:
        return response
    if private_rule_ids:  # A change to a public field can lead to a private rule.
        return response | {"alternatives": [], "missing": [], "masked": True}
    return response | {"missing": [gap for gap in response["missing"] if gap["field"] not in private_fields]}


def mask_training_ranges(
    response: JsonObject, record: JsonObject, schema: Schema, private_fields: Collection[str]
) -> JsonObject:
    """Return a copy of the decision or explanation for `record`, without the training ranges of private fields."""
    fields_by_name = {field.name: field for field in schema.fields if field.name in private_fields}
    notes = []
    for note in response["notes"]:
        field = fields_by_name.get(note["field"])
        if field is None or note["kind"] != "out_of_range":
            notes.append(note)
        elif _is_outside_rounded_range(field, record[field.name]):
            notes.append(note | {"message": f"{field.name} is far outside the range seen in training."})
    masked = response | {"notes": notes}
    if "alternatives" in response:
        masked["alternatives"] = [
            alternative | {"changes": [_mask_change(change, fields_by_name) for change in alternative["changes"]]}
            for alternative in response["alternatives"]
        ]
    return masked


def _is_outside_rounded_range(field: Field, value: Any) -> bool:
    """Return whether `value` is far outside the training range, with limits rounded to the range's order of magnitude.

    With exact limits, a caller could compute the minimum and maximum by bisection on the presence of the note.
    """
    low = field.low or 0.0
    high = field.high or 0.0
    width = high - low
    if not (width > 0 and isfinite(width)):
        return False
    step = 10.0 ** floor(log10(width))
    lower_limit = floor((low - width / 2) / step) * step
    upper_limit = ceil((high + width / 2) / step) * step
    return not lower_limit <= (field.encode_value(value) or 0.0) <= upper_limit


def _mask_change(change: JsonObject, fields_by_name: Mapping[str, Field]) -> JsonObject:
    """Mask the suggestion for an unknown private value, which is the midpoint of the training range or a category."""
    field = fields_by_name.get(change["field"])
    value = change["value"]
    if field is None or (value is not None and field.encode_literal(format_value(value)) is not None):
        return change
    return change | {"to": MASK}
