"""Columns that number or identify rows. A rule on one would only learn the order in which the rows were written."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from rulewood.data.columns import Column
from rulewood.data.roles import ID_NAME_PATTERN

# Fewer rows than this could have distinct values by chance.
MIN_IDENTIFIED_ROWS = 6

# The names that pandas, R, SAS, spreadsheets and people give to row numbers.
_ROW_NUMBER_NAME_PATTERN = re.compile(
    r"_?(index|idx|obs|n[or°º]|#|row|level_0|index_level_\d|(row|record|line|serial|seq|s[lr]?)[\W_]*"
    r"(n[or]|num|number|names?|index|idx|#))[._]*|_+index_level_\d_+|Unnamed: \d+|\.\.\.1|序号",
    re.IGNORECASE,
)
_RECORD_ID_NAME_PATTERN = re.compile(
    r".*(application|app|applicant|loan|customer|client|member|policy|contract|order|invoice|claim|case|ticket"
    r"|transaction|booking|request|reference|employee|patient|student)[\W_]*(no|nr|num|number|ref|key|#)\.?",
    re.IGNORECASE,
)
# The names of a file's first two columns if their header cells are blank, or if the file has no header.
_UNNAMED_FIRST_COLUMN = "column_1"
_UNNAMED_SECOND_COLUMN = "column_2"
# These are ordinary names too, although R gives an unnamed first column the name X.
_AMBIGUOUS_NAMES = (_UNNAMED_FIRST_COLUMN, "X")
_MIN_ROWS_FOR_AMBIGUOUS_NAME = 20

_ROW_NUMBER_REASON = "looks like a row number; use --numeric if it is not"
_RECORD_ID_REASON = "looks like an identifier, by its name and whole numbers"


def find_numbering_columns(columns: Sequence[Column]) -> dict[str, str]:
    """Return the reason to exclude each column whose name and integers show that it numbers the rows.

    The result does not depend on the order of the rows, and the columns may be digests.
    """
    has_header = all(column.name != _UNNAMED_SECOND_COLUMN for column in columns)
    reasons = {}
    for column in columns:
        if _is_row_number(column, column is columns[0], has_header):
            reasons[column.name] = _ROW_NUMBER_REASON
        elif _RECORD_ID_NAME_PATTERN.fullmatch(column.name) and _holds_distinct_integers(column):
            reasons[column.name] = _RECORD_ID_REASON
    return reasons


def list_key_candidates(column_names: Iterable[str]) -> list[str]:
    """Return the names that suggest a lasting identifier of a record, which a row number is not."""
    return [
        name
        for name in column_names
        if (ID_NAME_PATTERN.fullmatch(name) or _RECORD_ID_NAME_PATTERN.fullmatch(name))
        and not _ROW_NUMBER_NAME_PATTERN.fullmatch(name)
    ]


def _is_row_number(column: Column, is_first: bool, has_header: bool) -> bool:
    if column.name == _UNNAMED_FIRST_COLUMN and has_header:
        return _holds_integers(column)  # An index may repeat, as after concatenating two frames.
    if column.name in _AMBIGUOUS_NAMES:
        return is_first and _is_sequence(column)
    return bool(_ROW_NUMBER_NAME_PATTERN.fullmatch(column.name)) and _holds_distinct_integers(column)


def _holds_integers(column: Column) -> bool:
    """Return whether every row has an integer."""
    if column.numbers is None or column.kind != "number":
        return False
    return bool((np.floor(column.numbers) == column.numbers).all())


def _holds_distinct_integers(column: Column) -> bool:
    if column.total_row_count < MIN_IDENTIFIED_ROWS or not _holds_integers(column):
        return False
    assert column.numbers is not None
    if column.row_counts is not None:
        # A digest adds the rows of the values that it omits to its first entry.
        return bool((column.row_counts[1:] == 1).all())
    return len(np.unique(column.numbers)) == column.length


def _is_sequence(column: Column) -> bool:
    """Return whether the column has each integer from 0 or 1 upward exactly once."""
    if column.total_row_count < _MIN_ROWS_FOR_AMBIGUOUS_NAME or not _holds_distinct_integers(column):
        return False
    assert column.numbers is not None
    return bool(column.numbers.min() in (0, 1) and np.ptp(column.numbers) + 1 == column.total_row_count)
