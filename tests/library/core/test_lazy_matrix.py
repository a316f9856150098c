"""A lazy or sparse matrix gives the same results as the array that it replaces."""

import pickle

import numpy as np
import pytest

from rulewood.core import lazy_matrix
from rulewood.core.lazy_matrix import LazyMatrix, append_rows, deduplicate_rows, map_rows, reduce_rows
from rulewood.core.sparse_matrix import accumulate_matrix, build_matrix, find_entries

OPERATIONS = [
    lambda matrix: matrix[-1],
    lambda matrix: matrix[3:],
    lambda matrix: matrix[:0],
    lambda matrix: matrix[[4, 0, 4, -1, 2, 9, 1]],
    lambda matrix: matrix[np.arange(len(matrix)) % 3 > 0][::-1],
    lambda matrix: matrix[..., 2],
    lambda matrix: matrix[1:, -1],
    lambda matrix: matrix[:, 1:4],
    lambda matrix: matrix[5, 6],
    lambda matrix: matrix[np.array([9, 1, 9, 0, 5, 3]), np.array([0, 1, 2, 3, 4, 5])],
    lambda matrix: matrix.sum(axis=0),
    lambda matrix: matrix.sum(axis=1),
    lambda matrix: matrix.sum(axis=1, keepdims=True),
    lambda matrix: matrix.astype(np.int64),
    lambda matrix: matrix.copy(),
    lambda matrix: 1 - matrix * matrix,
    lambda matrix: pickle.loads(pickle.dumps(map_rows(np.sqrt, matrix))),
]


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(lazy_matrix, "BLOCK_SIZE", 130)


@pytest.mark.parametrize("seed", range(10))
def test_operations_equal_those_on_an_array(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(10, 30)), int(rng.integers(33, 300)))
    array = 10 * rng.random(shape) * (rng.random(shape) < seed / 20)
    matrix = build_matrix(shape, *find_entries(array))
    assert isinstance(matrix, LazyMatrix)
    for operation in OPERATIONS:
        np.testing.assert_array_equal(np.asarray(operation(matrix)), np.asarray(operation(array)), strict=True)
    assert np.array_equal(append_rows(matrix, array[:2]), np.vstack([array, array[:2]]))
    assert np.array_equal(reduce_rows(lambda block: block.argmax(axis=1), matrix), array.argmax(axis=1))
    distinct_rows, indices = deduplicate_rows(matrix)
    assert np.array_equal(distinct_rows[indices], array)
    assert len(distinct_rows) == len(np.unique(array, axis=0))


def test_accumulation_sums_repeated_indices_before_the_transform():
    rng = np.random.default_rng(0)
    rows, columns, values = rng.integers(20, size=900), rng.integers(40, size=900), rng.random(900)
    expected = np.zeros((20, 40))
    np.add.at(expected, (rows, columns), values)
    matrix = accumulate_matrix((20, 40), rows, columns, values, lambda sums: sums.cumsum(axis=0))
    assert np.array_equal(matrix, expected.cumsum(axis=0))


def test_in_place_operation_raises_instead_of_modifying_a_copy():
    matrix = map_rows(np.sqrt, np.ones((20, 40)))
    with pytest.raises(TypeError, match="read-only"):
        matrix += 1
