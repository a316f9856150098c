"""Find the header among the first rows of a file, below any titles and above any line of units."""

import re
import unicodedata
from collections import Counter
from itertools import chain
from typing import NamedTuple

from rulewood.core import is_missing
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.cells import NumberedRow

_NUMERAL_PATTERN = re.compile(r"[-+]?\d[\d.,]*")
_SEPARATOR_LINE_PATTERN = re.compile(r"(?=.*(---|===))[-=+:| ]+")


class Header(NamedTuple):
    """The cells that name the columns."""

    cells: list[str]
    last_line_number: int = 0
    """The last line before the data."""
    notes: tuple[str, ...] = ()


def is_numeral(cell: str) -> bool:
    return _NUMERAL_PATTERN.fullmatch(cell.strip()) is not None


def detect_header(sample_rows: list[NumberedRow]) -> Header:
    """Return the header, given the first non-blank rows. Raise `SourceError` if the file seems to have none."""
    separator_rows = [row for row in sample_rows if _SEPARATOR_LINE_PATTERN.fullmatch(" ".join(row[1]))]
    header = _locate_header([row for row in sample_rows if row not in separator_rows] or sample_rows)
    next_row = next((row for row in sample_rows if row[0] > header.last_line_number), None)
    if next_row is None or next_row not in separator_rows:
        return header
    line_number, _ = next_row
    note = f"Line {line_number} only separates the header from the rows, and was skipped."
    return Header(header.cells, line_number, (*header.notes, note))


def _locate_header(sample_rows: list[NumberedRow]) -> Header:
    rows = [[cell.strip() for cell in cells] for _, cells in sample_rows]
    header_index = _find_first_full_row(rows)
    if header_index > 0 and _is_index_header(rows[header_index - 1], rows[header_index:]):
        header_index -= 1
    elif _is_group_header(rows[header_index], rows[header_index + 1 :]):
        header_index += 1
    line_number, cells = sample_rows[header_index]
    following_rows = rows[header_index + 1 :]
    if evidence := _describe_data_values(rows[header_index], following_rows):
        raise SourceError(
            f"line {line_number} should name the columns, but holds {evidence}. "
            "Name the header's line with --header-row, or give 0 if there is none"
        )
    notes = []
    if header_index > 0:
        notes.append(f"The header is on line {line_number}. The lines above it were skipped.")
    if not _starts_with_units_row(following_rows):
        return Header(cells, line_number, tuple(notes))
    units_line_number, _ = sample_rows[header_index + 1]
    notes.append(
        f"Line {units_line_number} looks like units, and was skipped. If it names the columns, use "
        f"--header-row {units_line_number}. If it is data, --header-row {line_number} keeps it."
    )
    return Header(cells, units_line_number, tuple(notes))


def _find_first_full_row(rows: list[list[str]]) -> int:
    """Return the index of the first row that fills most of the table's columns, which a title does not, or else 0."""
    filled_columns_by_row = [{index for index, cell in enumerate(cells) if cell} for cells in rows]
    fill_counts = Counter(chain.from_iterable(filled_columns_by_row))
    table_columns = {index for index, count in fill_counts.items() if count > 1} or filled_columns_by_row[-1]
    for row_index, filled_columns in enumerate(filled_columns_by_row):
        fills_two_thirds = 3 * len(filled_columns & table_columns) > 2 * len(table_columns)
        # A header may leave a leading index column unnamed.
        omits_only_first = len(table_columns) > 2 and table_columns - filled_columns == {min(table_columns)}
        if fills_two_thirds or omits_only_first:
            return row_index
    return 0


def _is_index_header(cells: list[str], following_rows: list[list[str]]) -> bool:
    """Return whether `cells` name one column beside an unnamed index. A title would have a header below it."""
    return len(cells) == 2 and not cells[0] and any(map(is_numeral, following_rows[0]))


def _is_group_header(cells: list[str], following_rows: list[list[str]]) -> bool:
    """Return whether `cells` have blank or repeated names, and the next row is a second header that is complete."""
    labels = _list_numeric_column_labels(following_rows)
    if len(labels) < 2 or any(map(_has_unit_prefix, labels)):
        return False
    next_cells = following_rows[0]
    # This ignores the columns that are empty throughout, such as a margin or a trailing delimiter.
    used_indices = {index for row in following_rows for index, cell in enumerate(row) if cell}
    names = {cell for cell in cells if cell}
    next_names = [cell for cell in next_cells if cell]
    return len(names) < len(used_indices) == len(next_names) and len(set(next_names)) >= len(names)


def _describe_data_values(cells: list[str], following_rows: list[list[str]]) -> str | None:
    """Return a description of the `cells` that show them to be data, or None if they can be a header."""
    numerals = list(filter(is_numeral, cells))
    if numerals and not _are_consecutive_integers(numerals):
        return f"numbers such as {numerals[0]}"
    data_rows = [row for row in following_rows if row[: len(cells)] != cells]
    columns = zip(*(row for row in data_rows if len(row) >= len(cells)), strict=False)
    recurring_cells = [cell for cell, column in zip(cells, columns, strict=False) if cell and cell in column]
    if len(recurring_cells) > max(sum(map(bool, cells)) / 2, 1):
        return f'values that recur in the rows below, such as "{recurring_cells[0]}"'
    return None


def _are_consecutive_integers(numerals: list[str]) -> bool:
    """Return whether there are several numerals that count upwards, as in columns named 0, 1, 2 or 2023, 2024."""
    if len(numerals) < 2 or not all(map(str.isdigit, numerals)):
        return False
    integers = list(map(int, numerals))
    return integers == list(range(integers[0], integers[0] + len(integers)))


def _list_numeric_column_labels(rows: list[list[str]]) -> list[str]:
    """Return the words that the first row has above numeric columns, provided that it has no number."""
    if len(rows) < 3 or any(map(is_numeral, rows[0])):
        return []
    first_row, *other_rows = rows
    labels = []
    for first_cell, column_cells in zip(first_row, zip(*other_rows, strict=False), strict=False):
        values = [cell for cell in column_cells if not is_missing(cell)]
        if values and all(map(is_numeral, values)) and not is_missing(first_cell):
            labels.append(first_cell)
    return labels


def _starts_with_units_row(rows: list[list[str]]) -> bool:
    units = _list_numeric_column_labels(rows)
    if any(map(_has_unit_prefix, units)):
        return True
    # A data row would also have values in the text columns.
    return len(set(units)) > 1 and len(units) == sum(not is_missing(cell) for cell in rows[0])


def _has_unit_prefix(label: str) -> bool:
    """Return whether `label` starts with a bracket, a percent sign or a currency symbol."""
    return label[0] in "([%" or unicodedata.category(label[0]) == "Sc"
