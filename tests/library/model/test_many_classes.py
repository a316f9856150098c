"""With many classes, memory grows with the nonzero counts, and the results equal those of dense arrays."""

import json
import tracemalloc

import numpy as np
import pytest

import rulewood
from rulewood.core import lazy_matrix
from rulewood.core.errors import DataError
from rulewood.core.lazy_matrix import LazyMatrix
from rulewood.core.options import Options
from rulewood.data.dataframes import build_table_from_frame
from rulewood.fitting.pipeline import fit_tree
from rulewood.fitting.tuning import sampling
from rulewood.model.compiler import compile_rules
from rulewood.ruleset import RuleSet
from tests.support import convert_to_records

OPTION_SETS = [
    {},
    {"algorithm": "c45"},
    {"algorithm": "c45", "missing": "blend"},
    {"algorithm": "c45", "missing": "surrogate", "weight": "w", "min_rows": 3},
    {"algorithm": "c45", "positive": "c1", "band": ["keep=0", "refer=0.1"], "override": ["IF a > 0.9 THEN y = c2"]},
    {"algorithm": "cart", "class_weight": ["balanced"], "max_rules": 30},
    {"algorithm": "c45", "prune": "reduced-error"},
]


def generate_columns(row_count, class_count, label_noise, missing_fraction=0.0):
    rng = np.random.default_rng(0)
    a, b, w = rng.random((3, row_count))
    labels = np.where(rng.random(row_count) < label_noise, rng.random(row_count), a) * class_count
    b[rng.random(row_count) < missing_fraction] = np.nan
    return {"a": a.tolist(), "b": b.tolist(), "w": w.tolist(), "y": [f"c{int(label)}" for label in labels]}


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
def test_lazy_matrices_give_the_same_rules_as_arrays(monkeypatch, options):
    columns = generate_columns(200, 36, label_noise=0.3, missing_fraction=0.1)
    expected = rulewood.train(columns, "y", holdout=0.2, **options)
    expected_rules = expected.rules
    expected_probabilities = expected.probabilities(columns)
    monkeypatch.setattr(lazy_matrix, "BLOCK_SIZE", 700)
    trained = rulewood.train(columns, "y", holdout=0.2, **options)
    for ruleset in (trained, RuleSet.from_json(trained.to_json())):
        assert isinstance(ruleset.tree_model.probabilities, LazyMatrix)
        assert ruleset.rules == expected_rules
        assert np.array_equal(ruleset.probabilities(columns), expected_probabilities)
        assert ruleset.report.evaluation == expected.report.evaluation
        for record in convert_to_records({name: values[:5] for name, values in columns.items()}):
            assert ruleset.decide(record) == expected.decide(record)


@pytest.mark.parametrize("options", [{"algorithm": "c45"}, {"prune": "none", "criterion": "gain", "min_branch": 2}])
def test_peak_allocation_is_below_half_of_one_dense_array(monkeypatch, options):
    monkeypatch.setattr(sampling, "_MAX_TUNING_ROWS", 100)
    monkeypatch.setattr(lazy_matrix, "BLOCK_SIZE", 50_000)
    rulewood.train(generate_columns(100, 40, label_noise=1), "y", **options)  # Loads the kernels.
    columns = generate_columns(6000, 1000, label_noise=1)
    table, _ = build_table_from_frame(columns, "y", Options(**options))
    tracemalloc.start()
    try:
        # The report is left out, because the fixed size of its confusion matrix would hide the terms that grow.
        model, _ = fit_tree(table, Options(**options))
        rules = compile_rules(model)
        _, peak_byte_count = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(rules) > 1000
    assert peak_byte_count < model.node_count * len(model.schema.classes) * 8 / 2


def test_class_counts_omit_zeros_but_still_return_them():
    ruleset = rulewood.train(generate_columns(400, 150, label_noise=0), "y", algorithm="c45")
    statistics = ruleset.rules[0].training
    assert 0 not in statistics.class_counts.values()
    assert sum(statistics.class_counts[class_value] for class_value in ruleset.schema.classes) == statistics.rows


@pytest.mark.parametrize("node_counts", [{"36": 1}, {"-1": 1}, {"0": -1}, [1] * 36])
def test_invalid_sparse_counts_are_refused(monkeypatch, node_counts):
    monkeypatch.setattr(lazy_matrix, "BLOCK_SIZE", 700)
    document = json.loads(rulewood.train(generate_columns(300, 36, 0.3), "y", algorithm="c45").to_json())
    document["training"]["counts"][1] = node_counts
    with pytest.raises(DataError, match="damaged"):
        RuleSet.from_json(json.dumps(document))
