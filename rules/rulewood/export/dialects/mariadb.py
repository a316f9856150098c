"""SQL syntax for MariaDB."""

import re
from typing import override

from rulewood.core.values import Value
from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.field_parsing import NUMBER_PATTERN

# A FLOAT prints with 6 significant digits, and needs up to 9 to round-trip.
_FLOAT_DIGIT_COUNTS = range(6, 10)
_QUOTE_OR_COMMENT_PATTERN = re.compile(
    r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|`[^`]*+`|/\*.*?\*/|(?:--\s|#)[^\n]*+""", re.DOTALL
)
_ORDER_BY_PATTERN = re.compile(r"\bORDER\s+BY\b", re.IGNORECASE)
# The clauses that LIMIT cannot follow.
_FINAL_CLAUSE_PATTERN = re.compile(r"\b(LIMIT|FETCH|OFFSET\s+\d+|FOR\s+UPDATE|LOCK)\b", re.IGNORECASE)


class MariaDBSyntax(SqlSyntax):
    """Renders SQL that does not depend on the SQL mode or on a column's collation."""

    text_type = "CHAR"
    case_folding_note = "in any case and with outer spaces, whatever the collation; but not in another Unicode form"
    optimization_fence = f"LIMIT {2**64 - 1}"
    row_number_expression = "ROWNUM()"  # A window function would reorder the rows first.
    has_bit_type = True
    usage_notes = ("The connection's character set must be utf8mb4.",)
    utc_statement_prefix = "SET STATEMENT time_zone = '+00:00' FOR"

    @override
    def quote_identifier(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    @override
    def wrap_query(self, query: str) -> str:
        """Add a LIMIT to an ordered query that has none, because MariaDB otherwise ignores a subquery's ORDER BY."""
        subquery = super().wrap_query(query)
        code = _QUOTE_OR_COMMENT_PATTERN.sub(" ", subquery[1:-1])
        # A clause belongs to the outermost SELECT if every parenthesis after it is matched.
        suffixes = (code[match.end() :] for match in _FINAL_CLAUSE_PATTERN.finditer(code))
        has_final_clause = any(suffix.count("(") == suffix.count(")") for suffix in suffixes)
        if has_final_clause or not _ORDER_BY_PATTERN.search(code):
            return subquery
        return f"{subquery[:-1]}{self.optimization_fence})"

    @override
    def convert_to_seconds(self, duration: str) -> str:
        return self.cast_to_double(f"TIME_TO_SEC({duration})")

    @override
    def render_literal(self, value: Value) -> str:
        # Whether a backslash is an escape depends on the SQL mode. A hexadecimal literal is the same in every mode.
        if isinstance(value, str) and ("\\" in value or "\0" in value):
            return f"_utf8mb4 X'{value.encode().hex()}'"
        return super().render_literal(value)

    @override
    def cast_to_time(self, text: str, type_name: str) -> str:
        return super().cast_to_time(text, "DATETIME(6)" if type_name == "TIMESTAMP" else type_name)

    @override
    def collate_binary(self, text: str) -> str:
        return f"CAST(CONVERT({text} USING utf8mb4) AS BINARY)"

    @override
    def is_fractional_number(self, column: str) -> str:
        prints_fraction = self.match_regex(self.cast_to_text(column), "^-?[0-9]+[.e][0-9e+-]+$")
        return f"CHARSET({column}) = 'binary' AND {prints_fraction}"

    @override
    def trim_whitespace(self, text: str) -> str:
        return f"REGEXP_REPLACE({text}, '^[[:space:]]+|[[:space:]]+$', '')"

    @override
    def match_regex(self, text: str, pattern: str) -> str:
        return f"{text} REGEXP '(?-i){pattern}'"

    @override
    def parse_number(self, column: str) -> str:
        """Parse a column as a double. A FLOAT becomes the shortest decimal that converts back to the same value."""
        text = self.cast_to_text(column)
        number = self.cast_to_double(column)
        text_round_trips = f"{self.match_regex(text, NUMBER_PATTERN)} AND {self.cast_to_double(text)} = {number}"
        branches = [
            f"WHEN CHARSET({column}) <> 'binary' THEN {super().parse_number(column)}",
            f"WHEN {self.match_regex(text, '^-?[0-9]+:')} THEN {self.convert_to_seconds(column)}",
            f"WHEN {number} = 0 OR {text_round_trips} THEN {number}",
        ]
        for digit_count in _FLOAT_DIGIT_COUNTS:
            rounded_number = f"ROUND({number}, {digit_count - 1} - FLOOR(LOG10(ABS({number}))))"
            branches.append(f"WHEN CAST({rounded_number} AS FLOAT) = {number} THEN {rounded_number}")
        return f"CASE {' '.join(branches)} ELSE {number} END"

    @override
    def subtract_minutes(self, timestamp: str, minutes: str) -> str:
        return f"{timestamp} - INTERVAL {minutes} MINUTE"
