"""Reading of a record: its names are matched to the model's fields, and its values are validated and encoded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from operator import call
from typing import Any

from rulewood.core.errors import FieldErrorDetail, InvalidValueDetail, RecordError, format_list
from rulewood.core.schema import MAX_COLUMNS, Schema
from rulewood.core.values import normalize_text

MAX_RECORD_NAMES = 2 * MAX_COLUMNS
MAX_KEY_LENGTH = 500

_MAX_QUOTED_LENGTH = 60
_JSON_LITERALS = {
    "True": "true",
    "False": "false",
    "None": "null",
    "nan": "NaN",
    "inf": "Infinity",
    "-inf": "-Infinity",
}


class RecordReader:
    """Validates and encodes records for one schema.

    Names match regardless of case, surrounding whitespace and Unicode form. Other names are ignored, unless they look
    like a misspelling of an absent field.
    """

    def __init__(self, schema: Schema) -> None:
        self._encoders = [field.encode_value for field in schema.fields]
        self._field_names = [field.name for field in schema.fields]
        self._key_names = schema.key
        self._input_names = list(dict.fromkeys([*self._field_names, *schema.key]))
        self._input_name_set = frozenset(self._input_names)
        self._column_names = {*self._input_names, *schema.left_out, schema.target.name}
        self._inputs_by_normalized_name: dict[str, list[str]] = {}
        for name in self._input_names:
            self._inputs_by_normalized_name.setdefault(normalize_text(name), []).append(name)
        self._fields_by_fuzzy_key: dict[str, list[str]] = {}
        for name in self._field_names:
            for fuzzy_key in _iterate_fuzzy_keys(name):
                self._fields_by_fuzzy_key.setdefault(fuzzy_key, []).append(name)
        # Longer names are skipped, which bounds the cost of inexact matching.
        self._max_name_length = 2 * max(map(len, self._input_names)) + 20

    def read(self, record: Any) -> tuple[dict[str, Any], list[float | None]]:
        """Return the record's fields and key under the model's names, and the encoded value of each field.

        Raises:
            RecordError: The record is not a mapping, or has an invalid name or value.
        """
        if type(record) is not dict and not isinstance(record, Mapping):
            message = f"A record must be an object of field names and values, not {_describe_value(record)}."
            raise RecordError([FieldErrorDetail(None, message)])
        inputs = self._match_names(record)
        try:
            # The lengths are always equal, and passing `strict` would make this method measurably slower.
            encoded_values = list(map(call, self._encoders, map(inputs.get, self._field_names)))  # noqa: B912
        except ValueError:
            raise RecordError(list(self._iterate_value_errors(inputs))) from None
        if self._key_names and not all(map(_is_valid_key, map(inputs.get, self._key_names))):
            raise RecordError(list(self._iterate_value_errors(inputs)))
        return inputs, encoded_values

    def match_columns(self, column_names: Sequence[str], required_field_indices: Sequence[int]) -> dict[str, str]:
        """Return the column name for each field and key that has a column.

        Raises:
            RecordError: A required field has no column. Batch predictions have no notes in which to report that.
        """
        column_by_input = self._match_names({name: name for name in column_names})
        required_names = [self._field_names[index] for index in required_field_indices]
        errors = [
            FieldErrorDetail(name, f'The rules test "{name}", but there is no such column.')
            for name in required_names
            if name not in column_by_input
        ]
        if errors:
            raise RecordError(errors)
        return column_by_input

    def _iterate_value_errors(self, inputs: dict[str, Any]) -> Iterator[FieldErrorDetail]:
        for name, encode_value in zip(self._field_names, self._encoders, strict=True):
            try:
                encode_value(inputs.get(name))
            except ValueError as error:
                yield build_value_error(name, inputs[name], str(error))
        for name in self._key_names:
            if not _is_valid_key(inputs.get(name)):
                expected_format = f"a number or a text of up to {MAX_KEY_LENGTH} characters, without NUL characters"
                yield build_value_error(name, inputs[name], expected_format)

    def _match_names(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries that are fields or keys of the model, under the model's names."""
        if self._input_name_set.issuperset(record):
            inputs = dict(record)
        else:
            inputs = {name: record[name] for name in self._input_names if name in record}
        if len(inputs) < len(record) and len(inputs) < len(self._input_names):
            self._add_inexact_matches(record, inputs)
        if len(inputs) <= len(self._key_names) and not any(name in inputs for name in self._field_names):
            message = f"The record has none of the model's fields: {format_list(self._field_names, 50)}."
            raise RecordError([FieldErrorDetail(None, message)])
        return inputs

    def _add_inexact_matches(self, record: Mapping[str, Any], inputs: dict[str, Any]) -> None:
        """Add the entries whose normalised names match to `inputs`, and reject ambiguous or misspelt names."""
        if len(record) > MAX_RECORD_NAMES:
            message = f"The record has {len(record):,} names; the limit is {MAX_RECORD_NAMES:,}."
            raise RecordError([FieldErrorDetail(None, message)])
        unmatched_names = []
        errors = []
        for name, value in record.items():
            if name in self._column_names or len(str(name)) > self._max_name_length:
                continue
            candidates = self._inputs_by_normalized_name.get(normalize_text(str(name)), ())
            matches = [candidate for candidate in candidates if candidate not in record]
            if not matches:
                unmatched_names.append(str(name))
            elif len(matches) > 1 or matches[0] in inputs:
                message = f'"{name}" is ambiguous. Use the exact name: {format_list(matches)}.'
                errors.append(FieldErrorDetail(matches[0], message))
            else:
                inputs[matches[0]] = value
        for name in unmatched_names:
            if field_name := self._find_misspelt_field(name, inputs):
                advice = f'Did you mean "{field_name}"? If not, send "{field_name}" as well, as null if it is missing.'
                errors.append(FieldErrorDetail(name, f'The model has no field "{name}". {advice}'))
        if errors:
            raise RecordError(errors)

    def _find_misspelt_field(self, name: str, inputs: dict[str, Any]) -> str | None:
        """Return a field that is absent from `inputs` and of which `name` may be a misspelling."""
        for fuzzy_key in _iterate_fuzzy_keys(name):
            for field_name in self._fields_by_fuzzy_key.get(fuzzy_key, ()):
                # The digits must be equal, because address2 is not a misspelling of address1.
                if field_name not in inputs and _extract_digits(field_name) == _extract_digits(name):
                    return field_name
        return None


def build_value_error(field_name: str, value: object, expected: str) -> FieldErrorDetail:
    """Return the error for an invalid value. `expected` is a noun phrase, such as "a finite number"."""
    requirement = f'Field "{field_name}" must be {expected}'
    detail = InvalidValueDetail(field_name, f"{requirement}, not {_describe_value(value)}.")
    detail.redacted_message = f"{requirement}."
    return detail


def _iterate_fuzzy_keys(name: str) -> Iterator[str]:
    """Yield keys that two names share if they differ in punctuation, or by one typo after the first letter."""
    letters = re.sub(r"[\W_]", "", normalize_text(name)) or name
    yield letters
    if len(letters) >= 3:
        for index in range(1, len(letters)):
            yield letters[:index] + letters[index + 1 :]


def _extract_digits(name: str) -> list[str]:
    return re.findall(r"\d", name)


def _is_valid_key(value: object) -> bool:
    if isinstance(value, list | dict) or (isinstance(value, float) and not isfinite(value)):
        return False
    text = str(value)
    return len(text) <= MAX_KEY_LENGTH and "\0" not in text


def _describe_value(value: object) -> str:
    """Return a value for an error message, in JSON's terms and truncated."""
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "an object"
    text = f'"{value}"' if isinstance(value, str) else _JSON_LITERALS.get(str(value), str(value))
    return text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "..."
