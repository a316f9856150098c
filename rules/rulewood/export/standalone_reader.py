"""The record parser of exported Python modules.

This source is copied into each module after the source of `core.values` and `core.notations`. It must run on Python
3.11 with only the standard library, and each import must be on one line.
"""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

from rulewood.core.notations import Notation, build_value_reader
from rulewood.core.values import CategoryReader, decode_value, is_missing_category, normalize_text

# A key that is at least this similar to the name of an absent field is treated as a misspelling of it.
_MISSPELLING_CUTOFF = 0.9


class RecordReader:
    """Parses and validates the fields of a record.

    Args:
        fields: A spec for each field name. It has a `kind`, and optionally `values` (the categories), `named` (how many
            of the last categories occur only in overrides), `exact`, `strays` (extra missing-value tokens), and
            `notation` (its style and unit).
        other_columns: Names that a record may contain without being treated as misspelled field names.
    """

    def __init__(self, fields: dict[str, dict[str, Any]], other_columns: list[str]) -> None:
        self._fields = fields
        self._other_columns = frozenset(other_columns)
        self._readers = {name: _build_field_reader(field) for name, field in fields.items()}

    def read_record(self, record: Mapping[str, Any]) -> list[Any]:
        """Return each field as the rules test it: a number, ISO text, a category, or None if it is unknown."""
        values: list[Any] = []
        for field, encoded_value in zip(self._fields.values(), self.encode_record(record).values(), strict=True):
            if encoded_value is None:
                values.append(None)
            elif "values" in field:
                values.append(field["values"][encoded_value])
            else:
                values.append(decode_value(field["kind"], encoded_value))
        return values

    def encode_record(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Return each field as a number or a category code, or None if it is unknown."""
        raw_values = self._match_field_names(record)
        encoded_values = {}
        for name, read_value in self._readers.items():
            value = _convert_to_builtin(raw_values.get(name))
            missing_tokens = (str(token).strip() for token in self._fields[name].get("strays", ()))
            is_missing_token = isinstance(value, str) and value.strip() in missing_tokens
            try:
                encoded_values[name] = None if is_missing_token else read_value(value)
            except ValueError as expected_type:
                raise ValueError(f'Field "{name}" must be {expected_type}.') from None
        return encoded_values

    def find_missing_fields(self, record: Mapping[str, Any]) -> set[str]:
        """Return the names of the fields that are missing, as opposed to unseen, if they match no category."""
        raw_values = self._match_field_names(record)
        return {name for name in self._fields if is_missing_category(_convert_to_builtin(raw_values.get(name)))}

    def _match_field_names(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Return the record's values by field name. A key may differ in case, but a likely misspelling is an error."""
        values = {name: record[name] for name in self._fields if name in record}
        absent_names = {normalize_text(name): name for name in self._fields if name not in values}
        if not absent_names:
            return values
        unmatched_keys = [key for key in record if key not in values and key not in self._other_columns]
        for key in unmatched_keys:
            normalized_key = normalize_text(str(key))
            if normalized_key in absent_names:
                values[absent_names[normalized_key]] = record[key]
            elif close_matches := get_close_matches(normalized_key, absent_names, n=1, cutoff=_MISSPELLING_CUTOFF):
                suggestion = absent_names[close_matches[0]]
                raise ValueError(f'There is no field "{key}". Did you mean "{suggestion}"? If not, add that.')
        if not values and self._other_columns.isdisjoint(record):
            raise ValueError(f"The record has none of the fields: {', '.join(self._fields)}.")
        return values


def _build_field_reader(field: dict[str, Any]) -> Callable[[object], float | None]:
    if field["kind"] == "category":
        return CategoryReader(field["values"], field.get("exact", False), field.get("named", 0))
    return build_value_reader(field["kind"], Notation(*field["notation"]) if "notation" in field else None)


def _convert_to_builtin(value: Any) -> Any:
    """Convert a NumPy or pandas scalar to a built-in type, and their missing-value markers to None."""
    if not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>"):
        return None
    dtype_kind = value.dtype.kind if hasattr(value, "dtype") else ""
    if dtype_kind == "f":  # Converting through text gives a float32 its shortest decimal form.
        return float(str(value))
    if dtype_kind == "M":
        return str(value)
    return value.item() if dtype_kind else value
