"""Locate the table in a file: the data rows below the header and above any totals and footnotes."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.core import MAX_COLUMNS, format_list
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.cells import CellBatch, CellGrid, compute_blank_mask
from rulewood_service.sources.files.header import Header, detect_header

_SAMPLE_ROWS = 100
_MAX_FOOTER_ROWS = 20
# Both `re` and pyarrow's RE2 compile this pattern.
_TOTAL_LABEL_PATTERN = re.compile(r"(?i)^\s*((grand )?totals?:?|sum:?|summe|gesamt|合计|总计)\s*$")


class TableLayout:
    """The header and data rows of a grid.

    Args:
        grid: The file's cells.
        header_row: The header's line number, 0 if there is no header, or None to detect it.

    Attributes:
        column_names: A unique name for each column.
        has_header_name: For each column, whether its header cell is non-blank.
        notes: Messages about what was skipped or renamed, by topic. Those about data rows are complete only after
            `iterate_batches` has been exhausted.
    """

    def __init__(self, grid: CellGrid, header_row: int | None) -> None:
        self._grid = grid
        self._header = _find_header(grid, header_row)
        if not self._header.cells:
            raise SourceError("it is empty")
        if len(self._header.cells) > MAX_COLUMNS:
            raise SourceError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
        self.notes = {f"header {index}": note for index, note in enumerate(self._header.notes)}
        self.has_header_name = [bool(cell.strip()) for cell in self._header.cells]
        self.column_names = self._build_unique_names()

    def iterate_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the data rows, with one array for each of `column_names`. An empty cell is "" or null."""
        batches = self._grid.iterate_batches()
        if self._grid.column_names is None:
            batches = _skip_to_line(batches, self._header.last_line_number + 1)
            batches = self._drop_footer(map(self._drop_repeated_headers, batches))
        if self._grid.column_names is None or self._grid.delimiter:
            batches = self._resize_rows(batches)
        for batch in filter(None, batches):
            yield pa.record_batch(batch.columns, names=self.column_names)

    def _drop_repeated_headers(self, batch: CellBatch) -> CellBatch:
        row_indices = batch.find_rows(map(pc.equal, batch.columns, self._header.cells, strict=False))
        if len(row_indices):
            note = f"The header comes again on line {batch.line_numbers[row_indices[0]]:,}. Each repeat was skipped."
            self.notes.setdefault("repeat", note)
        return batch.drop_rows(row_indices)

    def _drop_footer(self, batches: Iterable[CellBatch]) -> Iterator[CellBatch]:
        # Rows that look like a footer are buffered, one per batch. They are data after all if a data row follows them.
        buffered_rows: list[CellBatch] = []
        # Labels such as "Total" that have turned out to be ordinary values of the first column.
        data_labels: set[str] = set()
        for batch in batches:
            data_row_count = len(batch) - self._count_footer_rows(batch)
            trailing_rows = [batch[index : index + 1] for index in range(data_row_count, len(batch))]
            data_batches = []
            if data_row_count:
                data_batches = [*buffered_rows, batch[:data_row_count]]
                buffered_rows = []
            buffered_rows += trailing_rows
            if len(buffered_rows) > _MAX_FOOTER_ROWS:
                data_batches += buffered_rows
                buffered_rows = []
            for data_batch in data_batches:
                data_labels.update(_list_total_labels(data_batch.columns[0]))
                yield data_batch
        while any(row.columns[0][0].as_py() in data_labels for row in buffered_rows):
            yield buffered_rows.pop(0)
        if buffered_rows:
            line_numbers = format_list(int(row.line_numbers[0]) for row in buffered_rows)
            self.notes["footer"] = f"Skipped as totals or notes below the table: line {line_numbers}."

    def _count_footer_rows(self, batch: CellBatch) -> int:
        """Return how many rows at the end of `batch` look like a footer, up to one more than a footer may have."""
        last_rows = batch[-_MAX_FOOTER_ROWS - 1 :].list_rows()
        for count, (_, cells) in enumerate(reversed(last_rows)):
            if not _is_footer_row(cells, len(self.column_names)):
                return count
        return len(last_rows)

    def _resize_rows(self, batches: Iterable[CellBatch]) -> Iterator[CellBatch]:
        """Pad the rows, or drop their trailing blank cells, so that they have one cell per column."""
        width = len(self.column_names)
        last_named_index = max((index for index in range(width) if self.has_header_name[index]), default=0)
        short_row_count = 0
        first_short_line = 0
        for batch in batches:
            _check_row_widths(batch, width)
            columns = batch.columns[:width]
            columns += [pa.nulls(len(batch), pa.string())] * (width - len(columns))
            last_named_column = columns[last_named_index]
            if last_named_column.null_count and not short_row_count:
                first_short_line = batch.line_numbers[pc.index(last_named_column.is_null(), True).as_py()]
            short_row_count += last_named_column.null_count
            columns = [column.fill_null("") if column.null_count else column for column in columns]
            yield CellBatch(columns, batch.line_numbers)
        if short_row_count:
            summary = f"{short_row_count:,} rows, the first on line {first_short_line:,}, end early"
            if short_row_count == 1:
                summary = f"The row on line {first_short_line:,} ends early"
            self.notes["short"] = f"{summary}. The rest is missing."

    def _build_unique_names(self) -> list[str]:
        """Return names that are unique even if case is ignored, as databases require."""
        names = []
        casefolded_names: set[str] = set()
        for column_number, cell in enumerate(self._header.cells, 1):
            base_name = " ".join(cell.split()) or f"column_{column_number}"
            name = base_name
            suffix = 1
            while name.casefold() in casefolded_names:
                suffix += 1
                name = f"{base_name}_{suffix}"
            if name != base_name:
                note = f'Column {column_number} repeats the name "{base_name}", so it is "{name}".'
                self.notes[f"name {column_number}"] = note
            names.append(name)
            casefolded_names.add(name.casefold())
        return names


def _find_header(grid: CellGrid, header_row: int | None) -> Header:
    if grid.column_names is not None:
        return Header(grid.column_names)
    batches = _skip_to_line(grid.iterate_batches(), header_row or 1)
    rows = (row for batch in batches for row in batch[:_SAMPLE_ROWS].list_rows())
    sample_rows = list(islice(rows, _SAMPLE_ROWS))
    if not sample_rows:
        return Header([])
    if header_row is None:
        return detect_header(sample_rows)
    if header_row == 0:
        width = max(len(cells) for _, cells in sample_rows)
        return Header([f"column_{column_number}" for column_number in range(1, width + 1)])
    line_number, cells = sample_rows[0]
    return Header(cells, line_number)


def _skip_to_line(batches: Iterable[CellBatch], line_number: int) -> Iterator[CellBatch]:
    """Yield the non-blank rows that start on or after `line_number`."""
    for batch in batches:
        start = int(np.searchsorted(batch.line_numbers, line_number))
        yield batch[start:].drop_blank_rows()


def _check_row_widths(batch: CellBatch, width: int) -> None:
    """Raise `SourceError` if a row has a value beyond the first `width` cells."""
    extra_columns = batch.columns[width:]
    valid_indices = batch.find_rows(map(compute_blank_mask, extra_columns))
    if len(valid_indices) < len(batch):
        [(line_number, cells)] = batch.drop_rows(valid_indices)[:1].list_rows()
        raise SourceError(
            f"line {line_number:,} has {len(cells)} cells, but the header has {width}. Put quotes around any value "
            "that holds the delimiter, or name the header's line with --header-row"
        )


def _list_total_labels(column: pa.Array) -> list[str]:
    labels = column.filter(pc.match_substring_regex(column, _TOTAL_LABEL_PATTERN.pattern))
    return list(labels.unique().to_pylist())


def _is_footer_row(cells: list[str], width: int) -> bool:
    """Return whether a row holds totals, or only a sentence or a horizontal rule in its first cell."""
    first_cell, *other_cells = map(str.strip, cells)
    if _TOTAL_LABEL_PATTERN.match(first_cell):
        # A merged label repeats in the cells beside it.
        return not any(cell.isalpha() and cell != first_cell for cell in other_cells)
    if width == 1 or any(other_cells):
        return False
    if not other_cells:
        return not first_cell.isalnum()
    return ": " in first_cell or first_cell.count(" ") >= 3
