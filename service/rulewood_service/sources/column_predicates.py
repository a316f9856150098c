"""Render the conditions on one source column as SQL predicates.

The library renders the predicates. This module chooses their expressions and literals from the column's layout, so a
predicate compares the column directly wherever that is exact.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import ceil, inf, nextafter
from typing import override

from rulewood.core import Bound, Condition, Field, Value
from rulewood.data import Column
from rulewood.export import (
    MAX_EXCLUDED_CATEGORIES,
    join_predicates,
    render_category_condition,
    render_field_value,
    render_null_check,
    render_range_condition,
    render_training_text,
)
from rulewood.export.dialects import render_membership
from rulewood_service.databases.dialect import Dialect, SqlType
from rulewood_service.sources.layout import ColumnLayout, describe_spellings

type ColumnRenderer = _CategoryRenderer | _RangeRenderer

# A decimal with at most this many digits compares with a numeral in the same way as its nearest double.
_MAX_EXACT_DIGITS = 15


def create_column_renderer(field: Field, dialect: Dialect, layout: ColumnLayout | None) -> ColumnRenderer:
    """Return the renderer of the conditions on `field`. `layout` is None if the column's type is not known."""
    if field.kind == "category":
        return _CategoryRenderer(field, dialect, layout or describe_spellings(field))
    return _TypedRangeRenderer(field, dialect, layout) if layout else _UntypedRangeRenderer(field, dialect)


def render_target_check(target: Field, dialect: Dialect, layout: ColumnLayout | None) -> str:
    """Return a predicate for the rows that have a target. `layout` is None if the column's type is not known."""
    quoted_name = dialect.quote_identifier(target.name)
    if layout is None:
        if target.kind == "category" and not target.is_boolean:
            return f"LENGTH({dialect.trim_whitespace(dialect.cast_to_searchable_text(quoted_name))}) > 0"
        return f"{render_field_value(target, quoted_name, dialect)} IS NOT NULL"

    predicates = [f"{quoted_name} IS NOT NULL"]
    if target.kind != "category":
        if layout.unknown_values or layout.has_non_finite:
            return _TypedRangeRenderer(target, dialect, layout).render_condition(Condition(target.name, ""), False)
    else:
        expression = _render_category_column(quoted_name, dialect, layout)
        if layout.unknown_values:
            literals = [_render_typed_literal(value, dialect, layout.sql_type) for value in layout.unknown_values]
            predicates.append(render_membership(expression, literals, negated=True))
        if layout.has_non_finite:
            predicates.append(_render_finite_check(quoted_name))
    return join_predicates("and", predicates)


class _CategoryRenderer:
    """Renders the conditions on a categorical field, by listing its spellings in the source."""

    def __init__(self, field: Field, dialect: Dialect, layout: ColumnLayout) -> None:
        sql_type = layout.sql_type
        self._override_categories = field.named
        self._quoted_name = dialect.quote_identifier(field.name)
        self._expression = _render_category_column(self._quoted_name, dialect, layout)
        spellings_by_code = field.spellings or [(category,) for category in field.all_categories]
        self._literals_by_category = {
            category: [_render_typed_literal(spelling, dialect, sql_type) for spelling in spellings]
            for category, spellings in zip(field.all_categories, spellings_by_code, strict=True)
        }
        self._unknown_literals = [
            _render_typed_literal(value, dialect, sql_type) for value in layout.unknown_values or ()
        ]
        self._max_excluded_count = max(MAX_EXCLUDED_CATEGORIES, len(self._unknown_literals))
        if layout.unknown_values is None:
            self._max_excluded_count = len(field.all_categories)

    def render_condition(self, condition: Condition, accepts_unknown: bool) -> str:
        """Return a predicate for the condition's categories, and for unknown values if `accepts_unknown`."""
        return self._render_categories(condition.values or (), accepts_unknown)

    def render_unknown_check(self) -> str:
        """Return a predicate for the values that are unknown to the tree."""
        return self._render_categories(self._override_categories, accepts_unknown=True)

    def _render_categories(self, categories: Sequence[Value], accepts_unknown: bool) -> str:
        accepted_categories = dict.fromkeys(categories)
        excluded_count = len(self._literals_by_category) - len(accepted_categories)
        # Listing the excluded categories also accepts values that training did not see.
        negated = accepts_unknown and excluded_count <= self._max_excluded_count
        if negated:
            listed_categories = [name for name in self._literals_by_category if name not in accepted_categories]
        else:
            listed_categories = list(accepted_categories)
        literals = [literal for category in listed_categories for literal in self._literals_by_category[category]]
        if accepts_unknown and not negated:
            literals += self._unknown_literals
        return render_category_condition(
            self._expression, literals, accepts_unknown, negated=negated, column=self._quoted_name
        )


class _RangeRenderer(ABC):
    """Renders the conditions on a number, date or timestamp field."""

    _expression: str
    """The field's value, which is null if it is unknown."""

    def render_condition(self, condition: Condition, accepts_unknown: bool) -> str:
        """Return a predicate for the condition's interval, and for unknown values if `accepts_unknown`."""
        bound_literals = {}
        for bound, operator, adjacent_operator in ((condition.above, ">", ">="), (condition.at_most, "<=", "<")):
            if isinstance(bound, float) and _precedes_small_integer(bound):
                bound_literals[adjacent_operator] = self._render_bound(ceil(bound))
            elif bound is not None:
                bound_literals[operator] = self._render_bound(bound)
        return render_range_condition(self._expression, bound_literals, accepts_unknown)

    def render_unknown_check(self) -> str:
        """Return a predicate for the values that are unknown to the tree."""
        return render_null_check(self._expression)

    @abstractmethod
    def _render_bound(self, bound: Bound) -> str: ...


class _UntypedRangeRenderer(_RangeRenderer):
    """Parses a column of any type, as the SQL export does."""

    def __init__(self, field: Field, dialect: Dialect) -> None:
        self._dialect = dialect
        self._quoted_name = dialect.quote_identifier(field.name)
        self._expression = render_field_value(field, self._quoted_name, dialect)

    @override
    def _render_bound(self, bound: Bound) -> str:
        if isinstance(bound, str):
            return self._dialect.render_time_literal(bound)
        return self._dialect.match_parse_rounding(self._dialect.render_exact_literal(bound), bound, self._quoted_name)


class _TypedRangeRenderer(_RangeRenderer):
    """Converts a column only as far as its layout requires."""

    def __init__(self, field: Field, dialect: Dialect, layout: ColumnLayout) -> None:
        self._field = field
        self._dialect = dialect
        self._layout = layout
        self._quoted_name = dialect.quote_identifier(field.name)
        self._has_time_type = layout.sql_type.declared_kind in ("date", "timestamp") and dialect.has_time_types
        self._text_patterns = set(layout.text_patterns)
        if layout.notation:
            column = Column(field.name, 0, kind=field.kind, notation=layout.notation)
            column.text_patterns = self._text_patterns
            column.numbers_by_text = layout.numbers_by_text
            expression, self._text_patterns = render_training_text(column, self._quoted_name, dialect)
        else:
            expression = dialect.render_comparison_column(self._quoted_name, layout.sql_type)
        expression = self._render_cleaned_column(expression)
        if field.kind == "number":
            expression = self._render_number(expression)
        elif not self._has_time_type:
            expression = dialect.parse_time_text(expression, self._text_patterns)
        self._expression = expression

    def _render_cleaned_column(self, expression: str) -> str:
        """Return `expression` with missing-value tokens replaced by null, and other whitespace by spaces."""
        dialect = self._dialect
        if tokens := self._layout.unknown_values:
            text = dialect.cast_to_text(self._quoted_name) if self._has_time_type else self._quoted_name
            expression = f"CASE WHEN {dialect.render_in_values(text, tokens, negated=True)} THEN {expression} END"
        # SQL's TRIM removes only spaces.
        whitespace = {character for pattern in self._text_patterns for character in pattern if character.isspace()}
        for character in sorted(whitespace - {" "}):
            expression = f"REPLACE({expression}, {dialect.render_literal(character)}, ' ')"
        return expression

    def _render_number(self, expression: str) -> str:
        layout = self._layout
        if layout.text_patterns:
            expression = self._dialect.parse_number_text(expression)
        elif layout.sql_type.variant != "float32" and not _compares_as_double(self._field, layout.sql_type):
            expression = self._dialect.cast_to_double(expression)
        if layout.has_non_finite:
            expression = f"CASE WHEN {_render_finite_check(expression)} THEN {expression} END"
        return expression

    @override
    def _render_bound(self, bound: Bound) -> str:
        sql_type = self._layout.sql_type
        if self._field.kind != "number":
            return self._dialect.render_column_time_literal(str(bound), sql_type, self._text_patterns)
        literal = _render_typed_literal(bound, self._dialect, sql_type)
        if self._text_patterns:
            return self._dialect.match_parse_rounding(literal, bound, self._quoted_name)
        return literal


def _render_category_column(quoted_name: str, dialect: Dialect, layout: ColumnLayout) -> str:
    expression = dialect.render_comparison_column(quoted_name, layout.sql_type)
    if layout.sql_type.variant == "decimal" and layout.has_fractional_categories:
        expression = dialect.cast_to_double(expression)
    return dialect.collate_binary(expression) if layout.needs_binary_collation else expression


def _precedes_small_integer(bound: float) -> bool:
    """Return whether the next float is an integer that even float32 holds exactly, as for the bound of `x < 18`."""
    return abs(bound) < 2**24 and nextafter(bound, inf).is_integer()


def _render_finite_check(expression: str) -> str:
    return f"ABS({expression}) <= {sys.float_info.max}"


def _render_typed_literal(value: Value, dialect: Dialect, sql_type: SqlType) -> str:
    if sql_type.variant == "timestamptz":
        return dialect.render_column_time_literal(str(value), sql_type, set())
    literal = dialect.render_literal(value)
    return f"CAST({literal} AS {dialect.float32_type})" if sql_type.variant == "float32" else literal


def _compares_as_double(field: Field, sql_type: SqlType) -> bool:
    """Return whether the column's values have few enough digits to be compared without a cast."""
    max_magnitude = max(abs(field.low or 0), abs(field.high or 0))
    return sql_type.scale is not None and max_magnitude < 10.0 ** (_MAX_EXACT_DIGITS - sql_type.scale)
