"""Conversion between a matrix and its nonzero entries. A large matrix stores only those, as compressed sparse rows."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.lazy_matrix import Matrix, create_matrix, is_large_shape, iterate_blocks

# The row indices, column indices and values of some entries, each of shape (entry_count,).
type Entries = tuple[IntArray, IntArray, Matrix]


def build_matrix(shape: tuple[int, int], rows: IntArray, columns: IntArray, values: Matrix) -> Matrix:
    """Return the matrix that has `values` at the distinct indices (`rows`, `columns`), and zero elsewhere."""
    row_count, column_count = shape
    if not is_large_shape(*shape):
        matrix = np.zeros(shape, values.dtype)
        matrix[rows, columns] = values
        return matrix
    order = rows.argsort(kind="stable")
    row_offsets = np.append(0, np.bincount(rows, minlength=row_count).cumsum())
    compact_columns = columns.astype(np.min_scalar_type(column_count))
    source = partial(_expand_rows, row_offsets, compact_columns[order], values[order], column_count)
    return create_matrix(source, row_count, column_count, values.dtype)


def accumulate_matrix(
    shape: tuple[int, int],
    rows: IntArray,
    columns: IntArray,
    values: Matrix,
    transform: Callable[[Matrix], Matrix] = np.asarray,
) -> Matrix:
    """Sum `values` by (`rows`, `columns`), and apply `transform`, which must treat each column independently."""
    row_count, column_count = shape
    if not is_large_shape(*shape):
        return transform(_sum_entries(shape, rows, columns, values))
    entry_blocks = []
    for block in iterate_blocks(column_count, row_count):
        in_block = np.flatnonzero((columns >= block.start) & (columns < block.stop))
        block_shape = (row_count, block.stop - block.start)
        sums = _sum_entries(block_shape, rows[in_block], columns[in_block] - block.start, values[in_block])
        block_rows, block_columns, block_values = _find_dense_entries(transform(sums))
        entry_blocks.append((block_rows, block_columns + block.start, block_values))
    entries = _concatenate_entries(entry_blocks)
    del entry_blocks
    return build_matrix(shape, *entries)


def iterate_entries(matrix: Matrix) -> Iterator[Entries]:
    """Yield the nonzero entries of each block of rows, in row-major order."""
    for block in iterate_blocks(*matrix.shape):
        rows, columns, values = _find_dense_entries(matrix[block])
        yield rows + block.start, columns, values


def find_entries(matrix: Matrix) -> Entries:
    """Return the nonzero entries of a matrix that has at least one row, in row-major order."""
    return _concatenate_entries(list(iterate_entries(matrix)))


def _find_dense_entries(array: Matrix) -> Entries:
    # Searching a flat Boolean array is several times as fast as `array.nonzero()`.
    rows, columns = np.divmod(np.flatnonzero(array != 0), array.shape[1])
    return rows, columns, array[rows, columns]


def _concatenate_entries(entry_blocks: list[Entries]) -> Entries:
    rows, columns, values = map(np.concatenate, zip(*entry_blocks, strict=True))
    return rows, columns, values


def _sum_entries(shape: tuple[int, int], rows: IntArray, columns: IntArray, values: Matrix) -> Matrix:
    sums = np.zeros(shape, values.dtype)
    np.add.at(sums.ravel(), rows * shape[1] + columns, values)
    return sums


def _expand_rows(row_offsets: IntArray, columns: IntArray, values: Matrix, column_count: int, rows: IntArray) -> Matrix:
    """Return `rows` as a dense array. Row i has the entries from `row_offsets[i]` to `row_offsets[i + 1]`."""
    entry_counts = row_offsets[rows + 1] - row_offsets[rows]
    shifts = row_offsets[rows + 1] - entry_counts.cumsum()
    entry_indices = shifts.repeat(entry_counts) + np.arange(entry_counts.sum())
    block = np.zeros((len(rows), column_count), values.dtype)
    block[np.arange(len(rows)).repeat(entry_counts), columns[entry_indices]] = values[entry_indices]
    return block
