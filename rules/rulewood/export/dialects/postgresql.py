"""SQL syntax for PostgreSQL."""

import sys
from typing import override

from rulewood.core.values import Value
from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.field_parsing import TRIMMING_NOTE

_NON_LEAP_YEAR_PATTERN = "...[13579]|..([02468][26]|[13579][048])|(.[13579]|[02468][26]|[13579][048])00"
# The dates that `DATETIME_PATTERN` matches and that the calendar does not have.
_IMPOSSIBLE_DATE_PATTERN = f"^(0000|....-(02-3|(0[469]|11)-31)|({_NON_LEAP_YEAR_PATTERN})-02-29)"


class PostgreSQLSyntax(SqlSyntax):
    """Renders SQL that does not depend on DateStyle, standard_conforming_strings or a column's collation."""

    double_type = "DOUBLE PRECISION"
    case_folding_note = (
        f"{TRIMMING_NOTE}, and in any case that the database's locale knows; but not in another Unicode form"
    )
    optimization_fence = "OFFSET 0"
    usage_notes = ("Run SET jit = off first: compiling many rules can take far longer than running them.",)

    @override
    def render_literal(self, value: Value) -> str:
        # In a plain literal, whether a backslash is an escape depends on standard_conforming_strings.
        literal = super().render_literal(value)
        return "E" + literal.replace("\\", "\\\\") if "\\" in literal else literal

    @override
    def cast_to_finite_double(self, numeral: str) -> str:
        # An out-of-range cast would abort the statement. NUMERIC is slower, so only numerals with an exponent of three
        # or more digits are range-checked with it.
        has_large_exponent = self.match_regex(numeral, "[eE][+-]?[0-9]{3}")
        magnitude = f"ABS(CAST({numeral} AS NUMERIC))"
        number = self.cast_to_double(numeral)
        return (
            f"CASE WHEN NOT {has_large_exponent} THEN {number} "
            f"WHEN {magnitude} < 2.5e-324 THEN 0 WHEN {magnitude} <= {sys.float_info.max} THEN {number} END"
        )

    @override
    def convert_to_seconds(self, duration: str) -> str:
        return self.cast_to_double(f"EXTRACT(EPOCH FROM {duration})")

    @override
    def collate_binary(self, text: str) -> str:
        return f'{self.cast_to_text(text)} COLLATE "C"'

    @override
    def cast_to_searchable_text(self, column: str) -> str:
        return self.collate_binary(column)

    @override
    def is_fractional_number(self, column: str) -> str:
        has_fractional_type = _render_type_check(column, "numeric", "float4", "float8", "money")
        return f"{has_fractional_type} AND {self.match_regex(self.cast_to_text(column), '[.e]')}"

    @override
    def trim_whitespace(self, text: str) -> str:
        return f"BTRIM({text}, E' \\t\\r\\n')"

    @override
    def convert_to_lowercase(self, text: str) -> str:
        # REPLACE rejects a case-insensitive collation.
        return super().convert_to_lowercase(f'{text} COLLATE "default"')

    @override
    def match_regex(self, text: str, pattern: str) -> str:
        return super().match_regex(f'{text} COLLATE "C"', pattern)

    @override
    def normalize_time_zone(self, column: str, text: str) -> str:
        utc_text = _render_json_text(f"CAST({_render_json_text(column)} AS TIMESTAMPTZ) AT TIME ZONE 'UTC'")
        is_zoned = _render_type_check(column, "timestamptz")
        return f"CASE WHEN {is_zoned} THEN REPLACE({utc_text}, 'T', ' ') ELSE {text} END"

    @override
    def parse_number(self, column: str) -> str:
        money_value = self.cast_to_double(f"CAST(CAST({self.cast_to_text(column)} AS MONEY) AS NUMERIC)")
        is_money = _render_type_check(column, "money")
        return f"CASE WHEN {is_money} THEN {money_value} ELSE {super().parse_number(column)} END"

    @override
    def parse_interval(self, column: str) -> str:
        seconds = self.cast_to_double(f"EXTRACT(EPOCH FROM CAST({self.cast_to_text(column)} AS INTERVAL))")
        return f"CASE WHEN {_render_type_check(column, 'interval')} THEN {seconds} END"

    @override
    def is_iso_datetime(self, text: str) -> str:
        # Casting an impossible date would abort the statement.
        return f"{super().is_iso_datetime(text)} AND NOT {self.match_regex(text, _IMPOSSIBLE_DATE_PATTERN)}"

    @override
    def render_iso_text(self, column: str) -> str:
        return self.trim_whitespace(f'{_render_json_text(column)} COLLATE "C"')


def _render_json_text(expression: str) -> str:
    """Convert a value to text through JSON, which unlike a cast ignores the session's DateStyle."""
    return f"(TO_JSON({expression}) #>> '{{}}')"


def _render_type_check(column: str, *type_names: str) -> str:
    """Return a predicate for a column of one of these types. COALESCE resolves a domain to its base type."""
    types = ", ".join(f"CAST('{name}' AS REGTYPE)" for name in type_names)
    return f"PG_TYPEOF(COALESCE({column}, NULL)) IN ({types})"
