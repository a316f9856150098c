"""Routing with NumPy must agree with the compiled kernel."""

import numpy as np
import pytest

import rulewood
from rulewood.core import Options
from rulewood.data.dataframes import build_table_from_frame
from rulewood.grower.routing import find_leaves
from rulewood.inference.array_routing import find_leaves_without_jit
from tests.support import generate_random_columns


@pytest.mark.parametrize("missing", ["route", "reject", "surrogate"])
@pytest.mark.parametrize("seed", range(3))
def test_numpy_routing_equals_the_kernel(seed, missing):
    columns = generate_random_columns(seed, row_count=500, missing_fraction=0.2)
    ruleset = rulewood.train(columns, "y", algorithm="c45", missing=missing)
    table, _ = build_table_from_frame(columns, "y", Options())
    values = table.recode_values(ruleset.schema)
    leaves = find_leaves_without_jit(ruleset.tree, values)
    assert len(np.unique(leaves)) > 2
    assert leaves.tolist() == find_leaves(ruleset.tree, values).tolist()


def test_numpy_routing_of_a_tree_without_splits():
    tree = rulewood.train({"x": [1, 2] * 4, "y": list("aabb") * 2}, "y", algorithm="c45").tree
    assert find_leaves_without_jit(tree, np.array([[1, np.nan]])).tolist() == [0, 0]
