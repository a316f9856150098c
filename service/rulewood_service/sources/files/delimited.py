"""Open CSV and other delimited text, and detect its dialect from the first lines."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from rulewood_service.sources.files.cells import CellBatch, CellGrid
from rulewood_service.sources.files.header import is_numeral
from rulewood_service.sources.files.text_file import MAX_LINE_LENGTH, TextFile
from rulewood_service.sources.files.tokenizer import Dialect, tokenize_blocks

_CANDIDATE_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 200
_MAX_SAMPLE_LENGTH = 1 << 20

csv.field_size_limit(2 * MAX_LINE_LENGTH)


def open_delimited(text_file: TextFile, delimiter_option: str | None) -> CellGrid:
    """Open delimited text. The delimiter is detected unless `delimiter_option` is set."""
    lines = _read_sample_lines(text_file)
    delimiter = "\t" if delimiter_option == "tab" else delimiter_option or _detect_delimiter(lines)
    rows = _split_lines(lines, delimiter)
    notes = []
    if delimiter == " " and not delimiter_option:
        notes.append("The cells were split at spaces. If the file has only one column, use --delimiter ,")
    header_prefix = ""
    if _has_row_names(lines, rows, delimiter):
        header_prefix = f'""{delimiter}'
        notes.append("The header has one cell less than the rows, so the first column was read as row names.")
    row_counts_by_width = Counter(map(len, reversed(rows)))
    dialect = Dialect(delimiter, max(row_counts_by_width, key=row_counts_by_width.__getitem__, default=1))

    def iterate_batches() -> Iterator[CellBatch]:
        blocks = text_file.iterate_blocks()
        first_blocks = [header_prefix + block for block in islice(blocks, 1)]
        return tokenize_blocks(chain(first_blocks, blocks), dialect)

    return CellGrid(iterate_batches, delimiter=delimiter, notes=notes)


def _read_sample_lines(text_file: TextFile) -> list[str]:
    lines = []
    sample_length = 0
    for line in islice(text_file.iterate_lines(), _SAMPLE_LINES):
        lines.append(line)
        sample_length += len(line)
        if sample_length > _MAX_SAMPLE_LENGTH:
            break
    return lines


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    """Return the rows of `lines` that are not empty."""
    return [row for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if row]


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the most lines into the same number of cells.

    Over a quarter of the non-empty lines must agree. `csv.Sniffer` is not used, because title lines and decimal commas
    mislead it.
    """

    def count_consistent_lines(delimiter: str) -> int:
        line_counts_by_width = Counter(map(len, _split_lines(lines, delimiter)))
        return max((count for width, count in line_counts_by_width.items() if width > 1), default=0)

    best_delimiter = max(_CANDIDATE_DELIMITERS, key=count_consistent_lines)
    non_empty_count = len(lines) - lines.count("\n")
    if count_consistent_lines(best_delimiter) * 4 > non_empty_count:
        return best_delimiter
    return " " if _is_space_delimited(lines) else ","


def _is_space_delimited(lines: list[str]) -> bool:
    """Return whether spaces separate columns, as opposed to the words of a single column."""
    rows = _split_lines([line.strip() for line in lines if not line.startswith("#")], " ")
    if len(rows) < 2:
        return False
    first_row, *other_rows = rows
    [(width, row_count)] = Counter(map(len, other_rows)).most_common(1)
    is_regular = 10 * row_count >= 9 * len(other_rows) and len(first_row) >= max(width - 1, 2)
    return is_regular and width > 1 and (width > 2 or any(map(is_numeral, other_rows[0])))


def _has_row_names(lines: list[str], rows: list[list[str]], delimiter: str) -> bool:
    """Return whether each row starts with a name that has no header cell, as R's `write.table` writes them."""
    if len(rows) < 3 or lines[0] == "\n":
        return False
    header, *data_rows = rows
    if any(len(row) != len(header) + 1 for row in data_rows) or not any(row[-1] for row in data_rows):
        return False
    # Without quotes, the extra cell could come from a decimal comma or from punctuation in a value.
    if delimiter not in "\t " and not all(line.startswith('"') for line in lines[:2]):
        return False
    row_names = [row[0] for row in data_rows]
    # A title could also be one cell short, but a header would follow it.
    is_data = is_numeral(row_names[0]) or (len(header) > 1 and any(map(is_numeral, data_rows[0])))
    return is_data and len(set(row_names)) == len(row_names)
