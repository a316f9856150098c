"""Conditions on encoded values, which refer to a field by index and to categories by code."""

from math import inf, nextafter
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.conditions import (
    Bound,
    Condition,
    Notation,
    format_category_test,
    format_condition,
    format_learnt_range_test,
    format_range_test,
)
from rulewood.core.schema import Field, Schema
from rulewood.core.values import decode_value

# A bound is replaced by the adjacent value if that shortens its text by at least this many characters.
_MIN_SAVED_CHARACTERS = 4


class EncodedCondition(NamedTuple):
    """Tests that a value is in (`lower_bound`, `upper_bound`], or in `category_codes` if that is not None."""

    field_index: int
    lower_bound: float = -inf
    upper_bound: float = inf
    category_codes: frozenset[int] | None = None
    accepts_unknown: bool = False

    def matches_value(self, value: float | None) -> bool:
        """Return whether an encoded value passes. None is an unknown value."""
        if value is None:
            return self.accepts_unknown
        if self.category_codes is None:
            return self.lower_bound < value <= self.upper_bound
        return value in self.category_codes

    def compute_match_mask(self, values: FloatArray) -> BoolArray:
        """Return a mask of the encoded values that pass. NaN is an unknown value."""
        if self.category_codes is None:
            known_mask = (self.lower_bound < values) & (values <= self.upper_bound)
        else:
            known_mask = np.isin(values, list(self.category_codes))
        match_mask: BoolArray = known_mask | (np.isnan(values) & self.accepts_unknown)
        return match_mask

    @property
    def accepts_known_values(self) -> bool:
        """True if at least one known value passes."""
        if self.category_codes is None:
            return self.lower_bound < self.upper_bound
        return bool(self.category_codes)

    def intersect_with(self, other: EncodedCondition) -> EncodedCondition:
        """Return the conjunction of two conditions on the same field."""
        category_codes = None
        if self.category_codes is not None and other.category_codes is not None:
            category_codes = self.category_codes & other.category_codes
        lower_bound = max(self.lower_bound, other.lower_bound)
        upper_bound = min(self.upper_bound, other.upper_bound)
        accepts_unknown = self.accepts_unknown and other.accepts_unknown
        return EncodedCondition(self.field_index, lower_bound, upper_bound, category_codes, accepts_unknown)

    def decode_bounds(self, field: Field) -> dict[str, Bound]:
        """Return the finite bounds by comparison operator, with the lower bound first.

        An equivalent comparison is used if it is much shorter: `x <= 17.999999999999996` is returned as `x < 18`.
        """
        bounds: dict[str, Bound] = {}
        for bound, operator, adjacent_operator in ((self.lower_bound, ">", ">="), (self.upper_bound, "<=", "<")):
            if abs(bound) < inf:
                value = decode_value(field.kind, bound)
                adjacent_value = decode_value(field.kind, compute_adjacent_value(field, bound, 1))
                if len(str(value)) - len(str(adjacent_value)) >= _MIN_SAVED_CHARACTERS:
                    bounds[adjacent_operator] = adjacent_value
                else:
                    bounds[operator] = value
        return bounds

    def to_condition(
        self, schema: Schema, always_mention_missing: bool = True, *, notation: Notation | None = None
    ) -> Condition:
        """Return the decoded condition, with its text.

        Args:
            always_mention_missing: If False, the text has `or missing` only if the field had missing values in
                training, as in a learnt rule.
            notation: The notation that an override was written in. By default, the text is that of a learnt rule.
        """
        field = schema.fields[self.field_index]
        above = decode_value(field.kind, self.lower_bound) if abs(self.lower_bound) < inf else None
        at_most = decode_value(field.kind, self.upper_bound) if abs(self.upper_bound) < inf else None
        values = known_value_test = None
        if self.category_codes is not None:
            categories = field.all_categories
            values = tuple(categories[code] for code in sorted(self.category_codes))
            known_value_test = format_category_test(field, values, categories, self.accepts_unknown, notation)
        elif self.accepts_known_values and notation is None:
            known_value_test = format_learnt_range_test(field, self.decode_bounds(field))
        elif self.accepts_known_values:
            known_value_test = format_range_test(field.name, self.decode_bounds(field))
        mention_missing = self.accepts_unknown and (always_mention_missing or field.has_missing)
        text = format_condition(field.name, known_value_test, mention_missing)
        return Condition(field.name, text, above, at_most, values, self.accepts_unknown)


def compute_adjacent_value(field: Field, number: float, direction: float) -> float:
    """Return the nearest encoded value that a record can have above (`direction` 1) or below (-1) `number`."""
    adjacent_float = nextafter(number, direction * inf)
    if field.kind == "number" or abs(adjacent_float - number) > 1:
        return adjacent_float
    return number + direction  # Dates and timestamps are encoded as integers.
