"""The schema of a model: its fields and target, and how their values are encoded."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pydantic
from pydantic import BaseModel, ConfigDict

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.notations import Notation, build_value_reader
from rulewood.core.values import VALUE_READERS, CategoryReader, FieldKind, Value, decode_value, format_value

MAX_COLUMNS = 2_000
MAX_CATEGORIES = 50_000
MAX_CLASSES = 1_000


class FrozenModel(BaseModel):
    """The base class of immutable pydantic models. Attribute docstrings become schema descriptions."""

    # Building validators on first use keeps the startup of every command fast.
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)


class Field(FrozenModel):
    """A field or the target, as training saw it."""

    name: str
    kind: FieldKind
    categories: tuple[Value, ...] = ()
    """The categories seen in training, in code-point order of their text. A category's code is its index."""
    ordered: bool = False
    """True if `categories` instead has all the declared categories, lowest first, and is split only into ranges."""
    named: tuple[Value, ...] = ()
    """Categories that only overrides name. Their codes follow those of `categories`. They are unknown to the tree."""
    spellings: tuple[tuple[Value, ...], ...] = ()
    """The source's spellings of each category, by code. Empty if it spells every category as listed."""
    exact: bool = False
    """True if categories that differ only in case, surrounding whitespace or Unicode form are distinct."""
    has_missing: bool = False
    """True if a training row has no value."""
    strays: tuple[Value, ...] = ()
    """Missing-value tokens that training found among numbers or times. They also mean missing in records."""
    whole: bool = False
    """True if every training value is an integer."""
    indicator: bool = False
    """True if training saw only the numbers 0 and 1, and learnt rules write `<= 0` as `= 0`, and `> 0` as `!= 0`."""
    low: float | None = None
    """The minimum encoded training value. Null for a categorical field."""
    high: float | None = None
    """The maximum encoded training value. Null for a categorical field."""
    notation: Notation | None = pydantic.Field(default=None, exclude_if=lambda notation: notation is None)
    """How the source wrote the values, which records may do too. Absent for plain numerals and ISO 8601."""

    @pydantic.model_validator(mode="after")
    def _check_notation(self) -> Field:
        if self.notation and not self.notation.supports_kind(self.kind):
            raise ValueError(f'The {self.kind} field "{self.name}" cannot have the notation "{self.notation.style}".')
        return self

    @property
    def all_categories(self) -> tuple[Value, ...]:
        """The training categories and those that only overrides name, indexed by code."""
        return self.categories + self.named

    @property
    def is_boolean(self) -> bool:
        """True if the categories are booleans."""
        return bool(self.categories) and isinstance(self.categories[0], bool)

    def select_category_codes(self, operator: str, code: int) -> range:
        """Return the codes of the ordered categories that satisfy a comparison, such as `<=`, with `code`."""
        boundary = code + (operator in ("<=", ">"))
        return range(boundary) if operator in ("<", "<=") else range(boundary, len(self.categories))

    def replace_attributes(self, **changes: object) -> Field:
        """Return a copy with `changes` applied. Unlike `model_copy`, this discards the cached `encode_value`."""
        return Field.model_validate(self.model_dump() | changes)

    @cached_property
    def encode_value(self) -> Callable[[object], float | None]:
        """A function that encodes a value as a number or a category code, or as None if it is unknown.

        For an invalid value, the function raises a ValueError whose message describes the expected value.
        """
        if self.kind == "category":
            return CategoryReader(self.all_categories, self.exact, len(self.named))
        read_value = build_value_reader(self.kind, self.notation)
        missing_tokens = {format_value(token).strip() for token in self.strays}
        if not missing_tokens:
            return read_value
        return lambda value: None if isinstance(value, str) and value.strip() in missing_tokens else read_value(value)

    def encode_literal(self, text: str) -> float | None:
        """Encode a literal of a rule. Unlike in `encode_value`, the canonical form in which rules print comes first."""
        if self.notation:
            with suppress(ValueError):
                return VALUE_READERS[self.kind](text)
        return self.encode_value(text)

    def decode_value(self, encoded_value: float) -> Value:
        """Return the value that `encode_value` encodes as `encoded_value`."""
        if self.kind == "category":
            return self.all_categories[int(encoded_value)]
        return decode_value(self.kind, encoded_value)


class Schema(FrozenModel):
    """The columns of a model's training table, by role."""

    fields: tuple[Field, ...]
    target: Field
    key: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """The table's other columns. In a record, they are ignored and never reported as misspelt field names."""

    @property
    def classes(self) -> tuple[Value, ...]:
        """The target's categories. Empty in regression."""
        return self.target.categories

    @property
    def is_regression(self) -> bool:
        """True if the target is a continuous number."""
        return self.target.kind == "number"

    @property
    def category_counts(self) -> IntArray:
        """The number of training categories, of shape (field_count,). It is 0 for a number, date or timestamp."""
        return np.array([len(field.categories) for field in self.fields])

    def mask_override_categories(self, values: FloatArray) -> FloatArray:
        """Return `values`, of shape (field_count, row_count), with NaN for the categories that only overrides name."""
        if not any(field.named for field in self.fields):
            return values
        code_limits = np.array([len(field.categories) if field.named else np.inf for field in self.fields])
        return np.where(values < code_limits[:, None], values, np.nan)
