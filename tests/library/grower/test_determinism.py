"""The tree does not depend on the split search strategy, the thread count or the row order."""

import numpy as np
import pytest

from rulewood.core.tree import NO_INDEX
from rulewood.grower.builder import build_tree
from rulewood.grower.params import GINI, TreeParams, WeightedSample
from rulewood.grower.sorting import rank_by_hashing, sort_rows
from rulewood.grower.weights import MAX_ROW_WEIGHT
from tests.library.grower.encoding import encode_training_arrays
from tests.support import generate_random_columns

TREE_PARAMS = [
    TreeParams(),
    TreeParams(
        criterion=GINI, use_gain_ratio=False, use_mdl_correction=False, group_categories=True, use_midpoint=True
    ),
]


def generate_sample(seed, row_count):
    return WeightedSample.from_arrays(*encode_training_arrays(generate_random_columns(seed, row_count)))


def build_tree_arrays(sample, params, thread_count=1):
    return vars(build_tree(sample, params, confidence=0.25, thread_count=thread_count))


@pytest.mark.parametrize("seed", range(24))
def test_histogram_and_sorted_search_build_the_same_tree(seed, monkeypatch):
    sample = generate_sample(seed, 1500)
    params = TREE_PARAMS[seed % 2]
    if seed % 3 == 0:
        # These weights make a histogram count overflow its packed integer.
        sample = sample.replace_weights(np.random.default_rng(seed).uniform(0.5, 1, 1500) * MAX_ROW_WEIGHT / 8)
    monkeypatch.setattr("rulewood.grower.presort._MIN_ROWS_PER_VALUE", 1)
    histogram_tree = build_tree_arrays(sample, params)
    monkeypatch.setattr("rulewood.grower.presort._MIN_ROWS_PER_VALUE", 2000)
    sorted_tree = build_tree_arrays(sample, params)
    np.testing.assert_equal(histogram_tree, sorted_tree)


@pytest.mark.parametrize("seed", range(24))
def test_tree_is_independent_of_thread_count_and_row_order(seed, small_tasks):
    sample = generate_sample(seed, 3000)
    params = TREE_PARAMS[seed % 2]
    shuffled_sample = sample.take_instances(np.random.default_rng(seed).permutation(3000))
    parallel_tree = build_tree_arrays(shuffled_sample, params, thread_count=2 + seed % 7)
    np.testing.assert_equal(parallel_tree, build_tree_arrays(sample, params))


@pytest.mark.parametrize(
    "choices",
    [
        [np.nan],
        [0.0, -0.0, np.nan, 5e-324, -5e-324],
        [-np.inf, np.inf, 1e308, -1e308, 1.0],
        [-1.0, 0.3, 0.1 + 0.2, np.nan],  # The sort keys collide in too many rows to reorder individually.
        [-1.0, *(1 + np.arange(5) * 2e-16), *range(2, 900)],
        1.7e15 + np.arange(900),
    ],
)
def test_ranking_by_sorting_and_by_hashing_match_numpy(choices):
    column = np.random.default_rng(0).choice(choices, 3000)
    order = np.empty(3000, np.int64)
    np.testing.assert_array_equal(sort_rows(column, order), np.sort(column))
    np.testing.assert_array_equal(column[order], np.sort(column))
    assert len(set(order.tolist())) == 3000

    unique_values = np.unique(column[~np.isnan(column)])
    unique_count = len(unique_values)
    ranks = np.empty(3000, np.uint16)
    values = np.empty(3000)
    assert rank_by_hashing(column, unique_count, ranks, values) == unique_count
    np.testing.assert_array_equal(values[:unique_count], unique_values)
    np.testing.assert_array_equal(ranks, unique_values.searchsorted(column))
    if unique_count:
        assert rank_by_hashing(column, unique_count - 1, ranks, values) == NO_INDEX
