"""The form in which every file format presents its cells: Arrow arrays with a line number for each row."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulewood.core import NotationStyle, format_value

_PYTHON_CELLS_PER_BATCH = 500_000

# A 1-based line number, and the cells of the row that starts there.
type NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True, slots=True)
class CellBatch:
    """Consecutive rows of a file. In delimited text, a null marks a cell beyond the end of its row."""

    columns: list[pa.Array]
    line_numbers: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __getitem__(self, rows: slice) -> CellBatch:
        return CellBatch([column[rows] for column in self.columns], self.line_numbers[rows])

    def list_rows(self) -> list[NumberedRow]:
        """Return the rows as Python lists. This is slow, so it is only for the first and the last rows of a file."""
        padded_rows = zip(*(column.to_pylist() for column in self.columns), strict=True)
        rows = ([cell for cell in row if cell is not None] for row in padded_rows)
        return list(zip(self.line_numbers.tolist(), rows, strict=True))

    def find_rows(self, masks: Iterable[pa.Array]) -> NDArray[np.intp]:
        """Return the indices of the rows for which all `masks` are true. Stop consuming `masks` once none is left."""
        is_match = np.ones(len(self), dtype=bool)
        for mask in masks:
            is_match &= mask.fill_null(False).to_numpy(zero_copy_only=False)
            if not is_match.any():
                break
        return np.flatnonzero(is_match)

    def drop_rows(self, row_indices: NDArray[np.intp]) -> CellBatch:
        if len(row_indices) == 0:
            return self
        kept_indices = np.delete(np.arange(len(self)), row_indices)
        return CellBatch([column.take(kept_indices) for column in self.columns], self.line_numbers[kept_indices])

    def drop_blank_rows(self) -> CellBatch:
        return self.drop_rows(self.find_rows(map(compute_blank_mask, self.columns)))


class CellGrid(NamedTuple):
    """The cells of a file, and the metadata that its format provides."""

    iterate_batches: Callable[[], Iterator[CellBatch]]
    """Starts from the first row on each call. The arrays are text unless the format stores a type for each column."""
    column_names: list[str] | None = None
    """Set if the format stores the names separately from the rows, all of which are then data."""
    delimiter: str | None = None
    text_columns: Collection[str] = ()
    """The columns that the format declares as text."""
    fractional_columns: Collection[int] = ()
    """The indices of the text arrays in which a non-integer number has so far been written with a decimal point."""
    percent_columns: Collection[int] = ()
    """The indices of the text arrays in which a stored number, such as 0.135, has been written as a percentage."""
    padded_columns: Collection[int] = ()
    """The indices of the text arrays in which a stored number, such as 12, has been written with leading zeros."""
    date_orders: Mapping[str, NotationStyle] = {}
    """The order of the day and the month in each column for which the format declares it."""
    notes: Sequence[str] = ()


def compute_blank_mask(column: pa.Array) -> pa.Array:
    """Return whether each cell is null, empty or only whitespace."""
    return pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).fill_null(True)


def format_cell(value: object) -> str:
    """Return the text of a cell that its format stores as a typed value."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, date):
        return value.isoformat()
    return format_value(value)


def convert_value_rows(
    rows: Iterable[tuple[int, Sequence[object]]], width: int, fractional_columns: set[int]
) -> Iterator[CellBatch]:
    """Convert numbered rows of Python values to batches of text, and add to `fractional_columns`."""
    for batch_rows in batched(rows, max(_PYTHON_CELLS_PER_BATCH // width, 1), strict=False):
        line_numbers, value_rows = zip(*batch_rows, strict=True)
        columns = []
        for index, values in enumerate(zip(*value_rows, strict=True)):
            if any(isinstance(value, float) and not value.is_integer() for value in values):
                fractional_columns.add(index)
            columns.append(pa.array(list(map(format_cell, values)), pa.string()))
        yield CellBatch(columns, np.array(line_numbers))
