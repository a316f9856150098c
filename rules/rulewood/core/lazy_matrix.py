"""A read-only matrix whose rows are computed on demand, which replaces a large array of nodes or rows by classes.

The functions here return an ordinary array unless `is_large_shape` holds, and accept both kinds. They apply the same
NumPy operations to dense blocks in either case, so the representation does not affect a result.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rulewood.core.array_types import IntArray

# The number of entries in one dense block.
BLOCK_SIZE = 250_000
# A matrix with at most this many columns is always dense.
MAX_DENSE_COLUMNS = 32

type Matrix = np.ndarray[Any, Any]
# Returns the dense rows at the given indices.
type RowSource = Callable[[IntArray], Matrix]


class LazyMatrix(NDArrayOperatorsMixin):
    """A substitute for a two-dimensional array, which is typed as one.

    Selecting rows, one column or one entry per row, `sum(axis=1)` and `astype` use the memory of one block. Every other
    operation converts the whole matrix to an array first.
    """

    ndim = 2

    def __init__(self, source: RowSource, source_rows: IntArray, column_count: int, dtype: np.dtype[Any]) -> None:
        """`source_rows` has, for each row, the index to pass to `source`."""
        self._source = source
        self._source_rows = source_rows
        self.shape = (len(source_rows), column_count)
        self.size = len(source_rows) * column_count
        self.dtype = dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return self._select_entries(key)
        source_rows = self._source_rows[key]
        if source_rows.ndim == 0:
            return self._source(np.array([source_rows]))[0]
        if source_rows.ndim > 1:
            return np.asarray(self)[key]
        if is_large_shape(len(source_rows), self.shape[1]):
            return LazyMatrix(self._source, source_rows, self.shape[1], self.dtype)
        return self._source(source_rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Matrix:
        array = np.empty(self.shape, dtype or self.dtype)
        for rows in iterate_blocks(*self.shape):
            array[rows] = self._source(self._source_rows[rows])
        return array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "at" or any(isinstance(output, LazyMatrix) for output in keywords.get("out", ())):
            raise TypeError("A LazyMatrix is read-only. Call copy() to get a writable array.")
        arrays = [np.asarray(operand) if isinstance(operand, LazyMatrix) else operand for operand in inputs]
        return getattr(ufunc, method)(*arrays, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def astype(self, dtype: Any) -> Matrix:
        """Return the matrix with its entries converted to `dtype`."""
        return map_rows(partial(np.asarray, dtype=dtype), self)

    def sum(self, axis: int | None = None, **keywords: Any) -> Any:
        """Return the same as `ndarray.sum`."""
        if keywords or axis == 0:
            return np.asarray(self).sum(axis, **keywords)
        return self._row_sums.sum() if axis is None else self._row_sums.copy()

    @cached_property
    def _row_sums(self) -> Matrix:
        return reduce_rows(lambda block: block.sum(axis=1), self)

    def _select_entries(self, key: tuple[Any, ...]) -> Any:
        """Return `self[rows, columns]`. Each distinct row is computed once."""
        if len(key) != 2:
            return np.asarray(self)[key]
        rows, columns = key
        if isinstance(columns, int | np.integer) and (rows is Ellipsis or isinstance(rows, slice)):
            rows = np.arange(len(self))[rows]
        if not all(np.asarray(indices).dtype.kind == "i" for indices in (rows, columns)):
            return np.asarray(self)[key]
        source_rows, columns = np.broadcast_arrays(self._source_rows[rows], columns)
        distinct_rows, distinct_indices = np.unique(source_rows, return_inverse=True)
        entries = np.empty(source_rows.shape, self.dtype)
        for block in iterate_blocks(len(distinct_rows), self.shape[1]):
            in_block = (distinct_indices >= block.start) & (distinct_indices < block.stop)
            block_rows = self._source(distinct_rows[block])
            entries[in_block] = block_rows[distinct_indices[in_block] - block.start, columns[in_block]]
        return entries[()]


def is_large_shape(row_count: int, column_count: int) -> bool:
    """Return whether a matrix of this shape is a `LazyMatrix` instead of an array."""
    return column_count > MAX_DENSE_COLUMNS and row_count > 1 and row_count * column_count > BLOCK_SIZE


def iterate_blocks(length: int, width: int) -> Iterator[slice]:
    """Yield the slices that divide `length` rows of `width` entries into blocks."""
    step = max(BLOCK_SIZE // width, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def create_matrix(source: RowSource, row_count: int, column_count: int, dtype: Any = np.float64) -> Matrix:
    """Return the matrix whose rows `source` computes. `source` must be picklable, because models are."""
    matrix: Matrix = LazyMatrix(source, np.arange(row_count), column_count, np.dtype(dtype))[:]
    return matrix


def map_rows(function: Callable[..., Matrix], matrix: Any, *other_matrices: Any) -> Matrix:
    """Return `function(matrix, *other_matrices)`, which must keep the shape and treat each row independently."""
    if not is_large_shape(*matrix.shape):
        return function(matrix, *other_matrices)
    source = partial(_apply_to_rows, function, (matrix, *other_matrices))
    row_count, column_count = matrix.shape
    return create_matrix(source, row_count, column_count, source(np.arange(1)).dtype)


def reduce_rows(function: Callable[..., Matrix], matrix: Any, *other_matrices: Any) -> Matrix:
    """Return `function(matrix, *other_matrices)`, which must give one independent result for each row."""
    if not is_large_shape(*matrix.shape):
        return function(matrix, *other_matrices)
    matrices = (matrix, *other_matrices)
    return np.concatenate([_apply_to_rows(function, matrices, rows) for rows in iterate_blocks(*matrix.shape)])


def append_rows(matrix: Matrix, extra_rows: Matrix) -> Matrix:
    """Return the rows of `matrix` followed by `extra_rows`."""
    source = partial(_take_appended_rows, matrix, extra_rows)
    return create_matrix(source, len(matrix) + len(extra_rows), matrix.shape[1], matrix.dtype)


def deduplicate_rows(matrix: Matrix) -> tuple[Matrix, IntArray]:
    """Return an array and indices such that `array[indices]` equals `matrix`. Only a large matrix is deduplicated."""
    if not is_large_shape(*matrix.shape):
        return matrix, np.arange(len(matrix))
    index_by_bytes: dict[bytes, int] = {}
    indices = [
        index_by_bytes.setdefault(row.tobytes(), len(index_by_bytes))
        for block in iterate_blocks(*matrix.shape)
        for row in matrix[block]
    ]
    array = np.frombuffer(bytearray().join(index_by_bytes), matrix.dtype).reshape(-1, matrix.shape[1])
    return array, np.array(indices)


def _apply_to_rows(function: Callable[..., Matrix], matrices: tuple[Matrix, ...], rows: IntArray | slice) -> Matrix:
    return function(*(np.asarray(matrix[rows]) for matrix in matrices))


def _take_appended_rows(matrix: Matrix, extra_rows: Matrix, rows: IntArray) -> Matrix:
    is_extra = rows >= len(matrix)
    block = np.asarray(matrix[np.where(is_extra, 0, rows)])
    block[is_extra] = extra_rows[rows[is_extra] - len(matrix)]
    return block
