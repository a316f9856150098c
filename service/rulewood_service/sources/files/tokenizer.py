"""Split blocks of delimited text into cells with pyarrow, and keep the line number of each row."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from rulewood.core import MAX_COLUMNS
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.cells import CellBatch
from rulewood_service.sources.files.text_file import MAX_LINE_LENGTH

# Short rows are padded, so the length of a block does not bound the number of its cells.
_MAX_CELLS_PER_BATCH = 8 << 20
# The width of a spreadsheet, whose empty columns an export may include.
_MAX_CELLS_PER_ROW = 16_384
# With fewer delimiters than this, the lines of a multiline value could resemble rows by coincidence.
_MIN_MERGED_DELIMITERS = 4
# This is appended to each block. It becomes part of a value only if a quote is still open. No text contains it.
_SENTINEL = "\0"
# pyarrow accepts only an ASCII delimiter, so this one replaces any other.
_SUBSTITUTE_DELIMITER = "\x1f"


class Dialect(NamedTuple):
    """The syntax of delimited text. Spaces at the start of a cell are skipped unless they are quoted."""

    delimiter: str
    width: int
    """The usual number of cells in a row."""
    quote: str = '"'
    escape: str | None = None


def tokenize_blocks(blocks: Iterable[str], dialect: Dialect) -> Iterator[CellBatch]:
    """Yield a row for each record and blank line of `blocks`. Raise `SourceError` for an unbalanced quote."""
    if dialect.delimiter.isascii():
        yield from _Tokenizer(dialect).iterate_batches(blocks)
        return
    ascii_blocks = (block.replace(dialect.delimiter, _SUBSTITUTE_DELIMITER) for block in blocks)
    for batch in tokenize_blocks(ascii_blocks, dialect._replace(delimiter=_SUBSTITUTE_DELIMITER)):
        columns = [pc.replace_substring(column, _SUBSTITUTE_DELIMITER, dialect.delimiter) for column in batch.columns]
        yield CellBatch(columns, batch.line_numbers)


class _Tokenizer:
    """The state of one pass over a file."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._column_count = min(dialect.width, _MAX_CELLS_PER_ROW)
        self._line_number = 1

    def iterate_batches(self, blocks: Iterable[str]) -> Iterator[CellBatch]:
        # The text that has not been tokenized. It starts at a record, on line `_line_number`.
        remainder = b""
        for block in blocks:
            remainder += block.encode()
            is_exhausted = False
            while not is_exhausted:
                batch, remainder, is_exhausted = self._tokenize_prefix(remainder)
                if batch:
                    yield batch
            if len(remainder) > MAX_LINE_LENGTH:
                raise SourceError(
                    f"a quote opens on line {self._line_number:,} and does not close within {MAX_LINE_LENGTH:,} bytes"
                )
        if remainder:
            raise SourceError(f"a quote opens on line {self._line_number:,} and never closes")

    def _tokenize_prefix(self, data: bytes) -> tuple[CellBatch | None, bytes, bool]:
        """Return the first batch of `data`, the remaining bytes, and whether those hold no complete record."""
        all_line_ends = _find_byte(data, "\n") + 1
        max_line_count = max(_MAX_CELLS_PER_BATCH // self._column_count, 1)
        while True:
            line_ends = all_line_ends[:max_line_count]
            is_last = len(line_ends) == len(all_line_ends)
            columns = self._parse_columns(data[: line_ends[-1]])
            if columns is None:
                return None, data, False
            if is_last or len(columns[0]) > 1:
                break
            max_line_count *= 2  # The first record has more lines than that.
        # The last row is the sentinel or an incomplete record, so it starts where the remaining bytes do.
        line_indices = _compute_line_indices(columns, len(line_ends))
        line_count = int(line_indices[-1])
        if line_count >= len(line_indices):
            self._check_merged_rows(data, line_ends, line_indices)
        batch = CellBatch(columns, line_indices + self._line_number)[:-1]
        self._line_number += line_count
        return batch, data[line_ends[line_count - 1] :] if line_count else data, is_last

    def _parse_columns(self, data: bytes) -> list[pa.Array] | None:
        """Parse `data` and a sentinel line. If a row has too many cells, increase the column count and return None."""
        delimiter, _, quote, escape = self._dialect
        has_spaces = b" " in data
        if has_spaces and _has_ambiguous_spaces(data, self._dialect):
            data = _remove_initial_spaces(data, self._dialect)
            has_spaces = False
        long_row_widths = []

        def record_long_row(row: csv.InvalidRow) -> str:
            long_row_widths.append(row.actual_columns)
            return "error"

        # pyarrow drops a byte order mark and needs a complete first row, so a blank line precedes the data.
        buffer = pa.py_buffer(b"".join([b"\n", data, _SENTINEL.encode()]))
        # Each thread's share must be large compared with the overhead per column.
        block_size = max(1 << 20, self._column_count << 11)
        read_options = csv.ReadOptions(block_size=block_size, column_names=list(map(str, range(self._column_count))))
        parse_options = csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quote,
            escape_char=escape or False,
            newlines_in_values=quote.encode() in data,
            ignore_empty_lines=False,
            pad_short_rows=True,
        )
        convert_options = csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False)
        try:
            table = csv.read_csv(buffer, read_options, parse_options, convert_options)
        except pa.ArrowInvalid:
            # A row has more cells than expected or spans several shares. A serial parse tells which.
            read_options.use_threads = False
            read_options.block_size = len(buffer) + 1
            parse_options.invalid_row_handler = record_long_row
            try:
                table = csv.read_csv(buffer, read_options, parse_options, convert_options)
            except pa.ArrowInvalid:
                if not long_row_widths:
                    raise
                self._increase_column_count(long_row_widths[0])
                return None
        columns = [column.combine_chunks() for column in table.slice(1).columns]
        return list(map(_trim_initial_spaces, columns)) if has_spaces else columns

    def _increase_column_count(self, row_width: int) -> None:
        if row_width > _MAX_CELLS_PER_ROW:
            raise SourceError(
                f"a row on or after line {self._line_number:,} has {row_width:,} cells, "
                f"more than the limit of {MAX_COLUMNS:,} columns"
            )
        # Doubling bounds the number of retries.
        self._column_count = min(max(row_width, 2 * self._column_count), _MAX_CELLS_PER_ROW)

    def _check_merged_rows(self, data: bytes, line_ends: NDArray[np.intp], line_indices: NDArray[np.int64]) -> None:
        """Raise `SourceError` if each line of a multiline record has the delimiters of a complete row."""
        delimiters_per_row = self._dialect.width - 1
        first_lines = line_indices[:-1]
        last_lines = line_indices[1:] - 1
        delimiter_counts = np.diff(np.searchsorted(_find_byte(data, self._dialect.delimiter), line_ends), prepend=0)
        irregular_lines_before = np.cumulative_sum(delimiter_counts != delimiters_per_row, include_initial=True)
        is_merged = (
            (irregular_lines_before[first_lines] == irregular_lines_before[last_lines])
            & ((last_lines - first_lines) * delimiters_per_row >= _MIN_MERGED_DELIMITERS)
            & (delimiter_counts[last_lines] >= delimiters_per_row)
        )
        if is_merged.any():
            row_index = is_merged.argmax()
            raise SourceError(
                f"a quote opens on line {self._line_number + first_lines[row_index]:,} and encloses the rows down to "
                f"line {self._line_number + last_lines[row_index]:,}. "
                "Write a quote inside a value twice, and put quotes around the value"
            )


def _find_byte(data: bytes, character: str) -> NDArray[np.intp]:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))


def _compute_line_indices(columns: list[pa.Array], line_count: int) -> NDArray[np.int64]:
    """Return the 0-based line on which each row starts, for `line_count` lines followed by the sentinel."""
    line_indices = np.arange(len(columns[0]))
    if len(line_indices) <= line_count:
        newline_counts = sum(pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in columns)
        line_indices[1:] += np.cumsum(newline_counts)[:-1]
    return line_indices


def _has_ambiguous_spaces(data: bytes, dialect: Dialect) -> bool:
    """Return whether trimming the parsed cells could differ from skipping initial spaces while parsing."""
    quote = dialect.quote
    if dialect.delimiter == " ":
        pattern = f"(^|[ \n]){quote}{{0,2}} "
    elif quote.encode() in data:
        boundary = rf"[\x{ord(dialect.delimiter):02x}\n]"
        # A doubled quote followed by other text is inside a value, and opens no cell.
        opening_quote = f"{quote}([^{quote}]|{quote}({quote}| *{boundary}))"
        pattern = f"(^|{boundary})( +{opening_quote}|{quote}{{1,2}} )"
    else:
        return False
    # Unlike `pa.scalar`, this does not copy `data`.
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    array = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(array, pattern)[0].as_py())


def _remove_initial_spaces(data: bytes, dialect: Dialect) -> bytes:
    """Remove the spaces at the start of each cell. Quoted values are matched whole, so that they are unchanged."""
    quote = dialect.quote
    escape = re.escape(dialect.escape or "")
    escaped_character = f"{quote}{quote}|{escape}." if escape else quote * 2
    quoted_value = f"{quote}(?:[^{quote}{escape}]++|{escaped_character})*+{quote}?"
    pattern = rf"(?<![^{re.escape(dialect.delimiter)}\n])(?: *+({quoted_value})| ++)"
    return re.sub(pattern.encode(), rb"\1", data)


def _trim_initial_spaces(column: pa.Array) -> pa.Array:
    return pc.ascii_ltrim(column, " ") if pc.any(pc.starts_with(column, " ")).as_py() else column
