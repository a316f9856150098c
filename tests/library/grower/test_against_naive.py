"""Compare the compiled grower with the naive C4.5 implementation."""

import os
import subprocess
import sys

import numpy as np
import pytest

from rulewood.core.tree import NO_INDEX
from rulewood.grower.builder import build_tree
from rulewood.grower.params import TreeParams, WeightedSample
from rulewood.grower.weights import UNIT_WEIGHT
from tests.library.grower.encoding import encode_training_arrays
from tests.library.grower.naive_c45 import NaiveC45
from tests.support import generate_random_columns


def iterate_nodes(tree, node=0):
    """Yield the nodes of `tree` in the format of `NaiveC45.iterate_nodes`."""
    if tree.field[node] == NO_INDEX:
        yield pytest.approx(tree.weights[node].tolist(), abs=1e-6)
        return
    threshold = tree.threshold[node]
    yield tree.field[node], None if np.isnan(threshold) else threshold
    for child in tree.get_slot_children(node):
        yield from iterate_nodes(tree, child)


def build_c45_tree(*arrays, min_branch=2, **options):
    return build_tree(
        WeightedSample.from_arrays(*arrays),
        TreeParams(min_branch_weight=min_branch * UNIT_WEIGHT),
        confidence=0.25,
        **options,
    )


def assert_matches_naive(*arrays, min_branch=2, **options):
    naive = NaiveC45(*arrays, min_branch=min_branch)
    tree = build_c45_tree(*arrays, min_branch=min_branch, **options)
    assert list(iterate_nodes(tree)) == list(naive.iterate_nodes(naive.root, naive.rows))


@pytest.mark.parametrize("seed", range(120))
def test_random_tables_match_naive(seed):
    arrays = encode_training_arrays(generate_random_columns(seed))
    assert_matches_naive(*arrays, min_branch=[2, 2, 1, 5][seed % 4])


@pytest.mark.parametrize("seed", range(12))
def test_multithreaded_growth_matches_naive(seed, small_tasks):
    arrays = encode_training_arrays(generate_random_columns(seed, row_count=1500))
    assert_matches_naive(*arrays, thread_count=2 + seed % 2)


def test_values_closer_than_the_tolerance_are_not_split():
    rng = np.random.default_rng(1)
    x = 1 + rng.random(600) * 2e-3
    y = (np.sin(x * 9000) + rng.normal(0, 0.3, 600) > 0).astype(np.int64)
    assert_matches_naive(x[None], np.array([0]), y, 2)


def test_multiway_splits_copy_rows_with_missing_values():
    rng = np.random.default_rng(2)
    values = np.array([rng.integers(40, size=900), rng.integers(12, size=900), rng.normal(size=900)])
    y = ((values[0] % 2 + (values[1] % 3 == 0) * (values[2] > 0)) % 2).astype(np.int64)
    values[rng.random(values.shape) < 0.35] = np.nan
    assert_matches_naive(values, np.array([40, 12, 0]), y, 2)


def test_tree_can_be_thousands_of_levels_deep():
    x = np.arange(90_000.0)
    y = (x // 30 % 2).astype(np.int64)
    tree = build_c45_tree(x[None], np.array([0]), y, 2)
    assert tree.leaves == 3000
    assert np.sort(tree.threshold[tree.field != NO_INDEX]).tolist() == list(range(29, 89_999, 30))


def test_kernels_stay_in_bounds_with_jit_disabled():
    """Compiled code has no bounds checks, so run some of the tests in the interpreter."""
    test_names = [
        *(f"{test_random_tables_match_naive.__name__}[{seed}]" for seed in range(120) if {"3", "7"} & set(str(seed))),
        test_multiway_splits_copy_rows_with_missing_values.__name__,
        f"{test_multithreaded_growth_matches_naive.__name__}[11]",
    ]
    node_ids = [f"{__file__}::{name}" for name in test_names]
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *node_ids]
    result = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("seed", range(20))
def test_sample_with_absent_categories_matches_naive(seed):
    values, category_counts, classes, class_count = encode_training_arrays(generate_random_columns(seed, row_count=300))
    is_nominal = category_counts > 0
    # Only the odd category codes occur.
    values[is_nominal] = 2 * values[is_nominal] + 1
    category_counts[is_nominal] = 2 * category_counts[is_nominal] + 1
    assert_matches_naive(values, category_counts, classes, class_count)
