"""The SQL syntax that the databases share.

Columns are parsed whatever their type, because the scored table may differ from the training table.
"""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence

from rulewood.core.conditions import quote_if_needed
from rulewood.core.values import Value, format_value
from rulewood.export.field_parsing import ASCII_WHITESPACE, DATETIME_PATTERN, NUMBER_PATTERN
from rulewood.export.formats import ExportError

# A final semicolon, with any comments that follow it.
_STATEMENT_END_PATTERN = re.compile(r";[;\s]*+(?:--[^\n']*+\s*+)*+\Z")


def wrap_subquery(query: str) -> str:
    """Return `query` in parentheses, without its final semicolon. A line break terminates any trailing comment."""
    return f"({_STATEMENT_END_PATTERN.sub('', query)}\n)"


def render_membership(expression: str, literals: Sequence[str], negated: bool = False) -> str:
    """Return a predicate that tests whether `expression` is one of `literals`, or none of them if `negated`."""
    if not literals:
        return "1 = 1" if negated else "1 = 0"
    if len(literals) == 1:
        operator = "<>" if negated else "="
        return f"{expression} {operator} {literals[0]}"
    operator = "NOT IN" if negated else "IN"
    return f"{expression} {operator} ({', '.join(literals)})"


class SqlSyntax(ABC):
    """Renders SQL for one database. Methods take and return SQL expressions unless they state otherwise."""

    double_type = "DOUBLE"
    integer_type = "INTEGER"
    text_type = "TEXT"
    case_folding_note: str
    """The spelling differences that the database ignores in categories, for the export header."""
    optimization_fence = ""
    """A clause that keeps the planner from inlining a common table expression into each of its many uses."""
    row_number_expression = "ROW_NUMBER() OVER ()"
    has_bit_type = False
    """Whether booleans can be stored in a type that converts to a number but not to text."""
    usage_notes: tuple[str, ...] = ()
    utc_statement_prefix = ""
    """The prefix for a statement that reads times, if the session's time zone could shift them."""
    utc_select_hint = ""
    """An optimizer hint for the outermost SELECT, which has the same purpose as `utc_statement_prefix`."""
    row_constructor = ""
    """The keyword before each row of a VALUES list."""

    def quote_identifier(self, name: str) -> str:
        """Return a table or column name as a delimited identifier."""
        return '"' + name.replace('"', '""') + '"'

    def wrap_query(self, query: str) -> str:
        """Return a user's query as a subquery that keeps the order of its rows."""
        return wrap_subquery(query)

    def convert_to_seconds(self, duration: str) -> str:
        """Return a value of the database's duration type as a double."""
        raise NotImplementedError

    def render_literal(self, value: Value) -> str:
        """Return the literal for a Python string, number or boolean."""
        if not isinstance(value, str):
            return format_value(value).upper()
        if "\0" in value:
            raise ExportError(f"This database cannot hold the null character in {quote_if_needed(value[:60])}.")
        return "'" + value.replace("'", "''") + "'"

    def render_exact_literal(self, value: Value) -> str:
        """Return a literal that the database parses as a double, not as a decimal, if it has a fraction."""
        literal = self.render_literal(value)
        is_plain_decimal = isinstance(value, float) and literal.strip("-0123456789") == "."
        return literal + "e0" if is_plain_decimal else literal

    def render_time_literal(self, iso_text: str) -> str:
        """Return a literal to compare with the result of `parse_date` or `parse_timestamp`."""
        type_name = "TIMESTAMP" if "T" in iso_text else "DATE"
        return f"{type_name} '{iso_text.replace('T', ' ')}'"

    def render_in_values(self, expression: str, values: Sequence[Value], negated: bool = False) -> str:
        """Return `render_membership` for a sequence of Python values."""
        return render_membership(expression, list(map(self.render_literal, values)), negated)

    def match_parse_rounding(self, literal: str, number: Value, column: str) -> str:
        """Adjust the `literal` of `number` to have any rounding error that parsing it from `column` would have."""
        return literal

    def cast_to_text(self, expression: str) -> str:
        """Return a cast to `text_type`."""
        return f"CAST({expression} AS {self.text_type})"

    def cast_to_searchable_text(self, column: str) -> str:
        """Return a column as text that REPLACE accepts, whatever its collation."""
        return self.cast_to_text(column)

    def keep_numeric_values(self, column: str, numeral: str) -> str:
        """Return `numeral`, which rewrites a text column, except in any rows where that column holds a number."""
        return numeral

    def cast_to_integer(self, expression: str) -> str:
        """Return a cast to `integer_type`."""
        return f"CAST({expression} AS {self.integer_type})"

    def cast_to_double(self, expression: str) -> str:
        """Return a cast to `double_type`."""
        return f"CAST({expression} AS {self.double_type})"

    def cast_to_finite_double(self, numeral: str) -> str:
        """Convert text to a double, or to null on overflow. Some databases overflow to the largest double."""
        number = self.cast_to_double(numeral)
        return f"CASE WHEN ABS({number}) < {sys.float_info.max} THEN {number} END"

    def cast_to_time(self, text: str, type_name: str) -> str:
        """Convert text to the database's equivalent of the `type_name` DATE or TIMESTAMP."""
        return f"CAST({text} AS {type_name})"

    @abstractmethod
    def collate_binary(self, text: str) -> str:
        """Make `text` compare character by character, whatever its collation."""

    @abstractmethod
    def is_fractional_number(self, column: str) -> str:
        """Return a predicate for a value of a numeric type that may print with a point or exponent, such as 2.0."""

    def concatenate_texts(self, *texts: str) -> str:
        """Return the concatenation of text expressions."""
        return f"CONCAT({', '.join(texts)})"

    def trim_whitespace(self, text: str) -> str:
        """Remove leading and trailing ASCII whitespace."""
        characters = " || ".join(f"CHR({ord(character)})" for character in ASCII_WHITESPACE)
        return f"TRIM({text}, {characters})"

    def convert_to_lowercase(self, text: str) -> str:
        """Convert text to lower case as Python does. LOWER alone would turn a dotted capital I into a plain i."""
        return f"LOWER(REPLACE({text}, '\u0130', 'i\u0307'))"

    def match_regex(self, text: str, pattern: str) -> str:
        """Return a case-sensitive match with `pattern`, an unquoted regular expression without quotes or escapes."""
        return f"{text} ~ '{pattern}'"

    def render_label(self, column: str) -> str:
        """Return the column as the text that training read from it."""
        return self.normalize_time_zone(column, self.cast_to_text(column))

    def normalize_time_zone(self, column: str, text: str) -> str:
        """Return the column's `text`, or its time in UTC if its type prints in the session's time zone."""
        return text

    def parse_number(self, column: str) -> str:
        """Parse a column as a finite double or null. A 4-byte float is read through its text, as in training."""
        text = self.trim_whitespace(self.cast_to_text(column))
        return f"CASE WHEN {self.match_regex(text, NUMBER_PATTERN)} THEN {self.cast_to_finite_double(text)} END"

    def parse_interval(self, column: str) -> str:
        """Return the seconds of a column of an interval type as a double, or null if it has another type."""
        return "NULL"

    def parse_date(self, column: str) -> str:
        """Parse a column as a date or null. An offset in text is ignored, and a zoned column is read in UTC."""
        text = self.normalize_time_zone(column, self.render_iso_text(column))
        date = self.cast_to_time(f"SUBSTR({text}, 1, 10)", "DATE")
        return f"CASE WHEN {self.is_iso_datetime(text)} THEN {date} END"

    def parse_timestamp(self, column: str) -> str:
        """Parse a column as a timestamp in UTC or null.

        Databases accept different offset syntaxes, so the offset is extracted and subtracted explicitly.
        """
        text = self.render_iso_text(column)
        offset = self.concatenate_texts(f"REPLACE({self.extract_utc_offset(text)}, ':', '')", "'0000'")
        signed_minutes = self.concatenate_texts(f"SUBSTR({offset}, 1, 1)", f"SUBSTR({offset}, 4, 2)")
        hours = self.cast_to_integer(f"SUBSTR({offset}, 1, 3)")
        total_minutes = f"({hours} * 60 + {self.cast_to_integer(signed_minutes)})"
        utc_time = self.subtract_minutes(self.extract_local_time(text), total_minutes)
        return f"CASE WHEN {self.is_iso_datetime(text)} THEN {utc_time} END"

    def render_iso_text(self, column: str) -> str:
        """Return the column as trimmed text, in ISO 8601 format if its type is a date or timestamp."""
        return self.trim_whitespace(self.cast_to_text(column))

    def is_iso_datetime(self, text: str) -> str:
        """Return a predicate for text that is an ISO 8601 date or timestamp."""
        return self.match_regex(text, DATETIME_PATTERN)

    def extract_utc_offset(self, text: str) -> str:
        """Return the offset of ISO text, such as +02:00, or empty text if it has none."""
        return f"REGEXP_REPLACE(SUBSTR({text}, 17), '^[^+-]*', '')"

    def extract_local_time(self, text: str) -> str:
        """Return ISO text as a timestamp without its offset. It is truncated to six decimals to avoid rounding."""
        date_to_minutes = f"REPLACE(SUBSTR({text}, 1, 16), 'T', ' ')"
        seconds = f"REGEXP_REPLACE(SUBSTR({text}, 17, 10), '[ Z+-].*', '')"
        return self.cast_to_time(self.concatenate_texts(date_to_minutes, seconds), "TIMESTAMP")

    def subtract_minutes(self, timestamp: str, minutes: str) -> str:
        """Return `timestamp` minus the integer expression `minutes`."""
        return f"{timestamp} - INTERVAL '1 minute' * {minutes}"
