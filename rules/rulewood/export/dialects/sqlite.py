"""SQL syntax for SQLite, including float literals that avoid its rounding errors."""

import sys
from decimal import Decimal
from math import nextafter, ulp
from typing import override

from rulewood.core.values import MAX_EXACT_INTEGER, Value, format_value
from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.field_parsing import TRIMMING_NOTE

# Timestamps are padded to this format, so that comparing them as text is correct.
TIMESTAMP_TEMPLATE = "0000-00-00 00:00:00.000000"

_DATE_GLOB = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_TIME_GLOB = "[T ][0-2][0-9]:[0-5][0-9]"
# The largest exponent for which a double represents the power of ten exactly.
_MAX_EXACT_EXPONENT = 22
# The distance between a numeral and its double above which SQLite may round to the wrong neighbor, in units in the
# last place. The error of SQLite's first rounding is below 0.0005 of a unit.
_MAX_SAFE_ERROR_ULPS = 0.498
# The largest exponent for which the power of two is a 64-bit integer.
_MAX_SHIFT_BITS = 62


class SQLiteSyntax(SqlSyntax):
    """SQLite has no regular expressions, and represents dates and timestamps as text."""

    double_type = "REAL"
    case_folding_note = f"{TRIMMING_NOTE}, and with the letters A to Z in any case; SQLite folds no others"
    optimization_fence = "LIMIT -1 OFFSET 0"

    @override
    def render_literal(self, value: Value) -> str:
        if isinstance(value, str) and "\0" in value:
            return f"CAST(X'{value.encode().hex()}' AS TEXT)"
        if isinstance(value, float) and _may_parse_inexactly(value):
            return _render_exact_float(value)
        return super().render_literal(value)

    @override
    def render_exact_literal(self, value: Value) -> str:
        return self.render_literal(value)

    @override
    def render_time_literal(self, iso_text: str) -> str:
        if "T" not in iso_text:
            return self.render_literal(iso_text)
        padding = TIMESTAMP_TEMPLATE[len(iso_text) :]
        return self.render_literal(iso_text.replace("T", " ") + padding)

    @override
    def match_parse_rounding(self, literal: str, number: Value, column: str) -> str:
        if not (isinstance(number, float) and _may_parse_inexactly(number)):
            return literal
        return f"CASE TYPEOF({column}) WHEN 'text' THEN CAST('{format_value(number)}' AS REAL) ELSE {literal} END"

    @override
    def cast_to_time(self, text: str, type_name: str) -> str:
        return text

    @override
    def collate_binary(self, text: str) -> str:
        return f"{text} COLLATE BINARY"

    @override
    def keep_numeric_values(self, column: str, numeral: str) -> str:
        return f"CASE TYPEOF({column}) WHEN 'text' THEN {numeral} ELSE {column} END"

    @override
    def is_fractional_number(self, column: str) -> str:
        return f"TYPEOF({column}) = 'real'"

    @override
    def concatenate_texts(self, *texts: str) -> str:
        return " || ".join(texts)

    @override
    def trim_whitespace(self, text: str) -> str:
        return f"TRIM({text}, CHAR(32, 9, 13, 10))"

    @override
    def convert_to_lowercase(self, text: str) -> str:
        return f"LOWER({text})"

    @override
    def render_label(self, column: str) -> str:
        is_integral_real = (
            f"TYPEOF({column}) = 'real' AND {column} = ROUND({column}) AND ABS({column}) <= {MAX_EXACT_INTEGER}"
        )
        return self.cast_to_text(f"CASE WHEN {is_integral_real} THEN CAST({column} AS INTEGER) ELSE {column} END")

    @override
    def parse_number(self, column: str) -> str:
        # Text equals its numeric cast only if the entire text is a numeral.
        is_numeral = f"CAST({column} AS NUMERIC) = {column}"
        number = self.cast_to_double(column)
        return f"CASE WHEN {is_numeral} AND ABS({number}) <= {sys.float_info.max} THEN {number} END"

    @override
    def is_iso_datetime(self, text: str) -> str:
        date = f"SUBSTR({text}, 1, 10)"
        invalid_suffix = f"LTRIM(SUBSTR({text}, 17), ' :.0123456789+-Z')"
        is_timestamp = (
            f"{text} GLOB '{_DATE_GLOB}{_TIME_GLOB}*' AND SUBSTR({text}, 12, 2) < '24' AND {invalid_suffix} = ''"
        )
        return f"DATE({date}, '+0 days') = {date} AND ({text} GLOB '{_DATE_GLOB}' OR {is_timestamp})"

    @override
    def extract_utc_offset(self, text: str) -> str:
        return f"LTRIM(SUBSTR({text}, 17), ' :.0123456789Z')"

    @override
    def extract_local_time(self, text: str) -> str:
        local_length = f"(LENGTH({text}) - LENGTH(LTRIM(SUBSTR({text}, 17), ':.0123456789')))"
        local_text = f"REPLACE(SUBSTR({text}, 1, {local_length}), 'T', ' ')"
        padding = f"SUBSTR('{TIMESTAMP_TEMPLATE}', {local_length} + 1)"
        return f"SUBSTR({local_text} || {padding}, 1, {len(TIMESTAMP_TEMPLATE)})"

    @override
    def subtract_minutes(self, timestamp: str, minutes: str) -> str:
        # SQLite's date arithmetic keeps only milliseconds, so the fraction is removed and then appended again.
        return f"DATETIME(SUBSTR({timestamp}, 1, 19), (0 - {minutes}) || ' minutes') || SUBSTR({timestamp}, 20)"


def _may_parse_inexactly(number: float) -> bool:
    """Return whether SQLite may parse the shortest numeral of `number` as a different double.

    SQLite rounds twice, so the last bit can be wrong if the numeral is nearly halfway between two doubles.
    """
    numeral = Decimal(format_value(number))
    if abs(int(numeral.as_tuple().exponent)) > _MAX_EXACT_EXPONENT:
        return True
    spacing = min(ulp(number), ulp(nextafter(number, 0)))
    return abs(numeral - Decimal(number)) > Decimal(spacing * _MAX_SAFE_ERROR_ULPS)


def _render_exact_float(number: float) -> str:
    """Return an arithmetic expression that evaluates to exactly `number`."""
    # A single division of two exactly representable numbers is correctly rounded.
    numeral = Decimal(format_value(number))
    decimal_count = -int(numeral.as_tuple().exponent)
    if 0 < decimal_count <= _MAX_EXACT_EXPONENT:
        significand = int(numeral.scaleb(decimal_count))
        if abs(significand) <= MAX_EXACT_INTEGER:
            return f"({significand} / 1e{decimal_count})"

    # Scaling an integer by powers of two involves no rounding.
    numerator, denominator = number.as_integer_ratio()
    trailing_zero_bits = (numerator & -numerator).bit_length() - 1
    if denominator > 1:
        operator = "/"
        exponent = denominator.bit_length() - 1
    else:
        operator = "*"
        exponent = trailing_zero_bits
    full_shift_count, last_shift = divmod(exponent, _MAX_SHIFT_BITS)
    shifts = [_MAX_SHIFT_BITS] * full_shift_count + [last_shift]
    scaling = "".join(f" {operator} {1 << shift}" for shift in shifts)
    return f"(1.0 * {numerator >> trailing_zero_bits}{scaling})"
