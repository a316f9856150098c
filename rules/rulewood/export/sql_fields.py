"""SQL expressions that parse a source column into the value that the rules test."""

from collections.abc import Sequence

from rulewood.core.schema import Field
from rulewood.core.values import MAX_EXACT_INTEGER, Value, format_value
from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.field_parsing import get_value_type, list_match_keys, list_numeric_spellings, list_spellings
from rulewood.export.sql_notations import render_notation_number, render_notation_time


def render_match_key(column: str, syntax: SqlSyntax) -> str:
    """Return the column as trimmed, lower-case text with a binary collation."""
    trimmed_text = syntax.trim_whitespace(syntax.render_label(column))
    return syntax.collate_binary(syntax.convert_to_lowercase(trimmed_text))


def render_field_value(field: Field, column: str, syntax: SqlSyntax) -> str:
    """Return an expression for a number, a time or a category name, which is null if it is unknown or invalid."""
    if field.kind == "category":
        return _CategoryParser(field, column, syntax).render_category_name()
    if field.notation is None:
        parsers = {"number": syntax.parse_number, "date": syntax.parse_date, "timestamp": syntax.parse_timestamp}
        value = parsers[field.kind](column)
    elif field.kind == "number":
        value = render_notation_number(column, field.notation, syntax)
    else:
        value = render_notation_time(column, field.notation, syntax, is_date=field.kind == "date")
    if not field.strays:
        return value
    is_not_missing_token = syntax.render_in_values(_render_exact_text(column, syntax), field.strays, negated=True)
    return f"CASE WHEN {is_not_missing_token} THEN {value} END"


class _CategoryParser:
    """Maps a column to category names with CASE lookups, of which the first that is not null is used."""

    def __init__(self, field: Field, column: str, syntax: SqlSyntax) -> None:
        self._field = field
        self._column = column
        self._syntax = syntax
        self._exact_text = _render_exact_text(column, syntax)
        self._match_key = render_match_key(column, syntax)
        self._number = syntax.parse_number(column)

    def render_category_name(self) -> str:
        """Return the expression for the name of the column's category."""
        match get_value_type(self._field):
            case "code":
                name = self._render_code()
            case "boolean":
                name = self._render_boolean()
            case _:
                name = self._render_text()
        return self._syntax.collate_binary(name)

    def _render_code(self) -> str:
        categories = self._field.all_categories
        texts = [[] if _is_exact_double(category) else [format_value(category)] for category in categories]
        numbers = [[category] if _is_exact_double(category) else [] for category in categories]
        return _render_coalesce(
            self._render_lookup(self._exact_text, texts), self._render_lookup(self._number, numbers)
        )

    def _render_boolean(self) -> str:
        lookups = [self._render_lookup(self._match_key, list_match_keys(self._field))]
        if self._syntax.has_bit_type:
            numbers = [[int(category)] for category in self._field.all_categories]
            lookups.append(self._render_lookup(self._number, numbers))
        return _render_coalesce(*lookups)

    def _render_text(self) -> str:
        field = self._field
        # Databases differ in how they fold non-ASCII text, so such spellings are first matched exactly.
        exact_spellings = [
            [spelling for spelling in spellings if field.exact or not spelling.isascii()]
            for spellings in list_spellings(field)
        ]
        lookups = [self._render_lookup(self._exact_text, exact_spellings)]
        if not field.exact:
            lookups.append(self._render_lookup(self._match_key, list_match_keys(field, include_ascii_lowercase=True)))
        text_lookup = _render_coalesce(*lookups)

        numeric_spellings = list_numeric_spellings(field)
        if not numeric_spellings:
            return text_lookup
        # A numeric column may print 2 as 2.0, so its values are matched as numbers.
        numbers_by_code: list[list[Value]] = [[] for _ in field.all_categories]
        for number in numeric_spellings:
            code = field.encode_value(number)
            if code is not None:
                numbers_by_code[int(code)].append(number)
        number_lookup = self._render_lookup(self._number, numbers_by_code) or "NULL"
        is_fractional = self._syntax.is_fractional_number(self._column)
        return f"CASE WHEN {is_fractional} THEN {number_lookup} ELSE {text_lookup} END"

    def _render_lookup(self, expression: str, keys_by_code: Sequence[Sequence[Value]]) -> str | None:
        """Return a CASE that maps each key to its category's name, or None if there are no keys."""
        syntax = self._syntax
        branches = []
        for keys, category in zip(keys_by_code, self._field.all_categories, strict=True):
            for key in keys:
                literal = syntax.match_parse_rounding(syntax.render_exact_literal(key), key, self._column)
                branches.append(f"\n      WHEN {literal} THEN {syntax.render_literal(format_value(category))}")
        return f"CASE {expression}{''.join(branches)}\n    END" if branches else None


def _render_exact_text(column: str, syntax: SqlSyntax) -> str:
    return syntax.collate_binary(syntax.render_label(column))


def _render_coalesce(*lookups: str | None) -> str:
    expressions = [lookup for lookup in lookups if lookup is not None]
    return f"COALESCE({', '.join(expressions)})" if len(expressions) > 1 else expressions[0]


def _is_exact_double(code: Value) -> bool:
    """Return whether a double represents `code` exactly. Larger integers must be compared as text."""
    return isinstance(code, float) or (isinstance(code, int) and abs(code) <= MAX_EXACT_INTEGER)
