"""Deterministic assignment of rows to the holdout set."""

import numpy as np
import pytest

import rulewood
from rulewood.data.dataframes import read_series
from rulewood.data.holdout import compute_split_hashes, hash_keys
from rulewood.data.table import build_table
from tests.library.columns import select_rows
from tests.support import generate_random_columns


def hash_column_rows(columns, key=None):
    """Return each row's split hash, in [0, 1)."""
    key_hashes = hash_keys([columns[key]]) if key else None
    series = [read_series(name, values) for name, values in columns.items()]
    table, _ = build_table(series, "y", rulewood.Options(key=key), key_hashes)
    return compute_split_hashes(table)


def test_library_has_no_holdout_by_default():
    report = rulewood.train(generate_random_columns(1, row_count=2000), "y").report
    assert (report.training_rows, report.holdout_rows, report.evaluation.method) == (2000, 0, "training")


@pytest.mark.parametrize("key", [None, "id"])
def test_split_hashes_are_stable_as_the_table_grows(key):
    columns = generate_random_columns(3, row_count=6000)
    if key:
        columns[key] = [f"row-{index}" for index in range(6000)]
    hashes = hash_column_rows(columns, key)
    assert (hashes < 0.2).mean() == pytest.approx(0.2, abs=0.02)
    assert set(hash_column_rows(select_rows(columns, slice(3000)), key)) <= set(hashes)


def test_duplicate_rows_are_divided_between_training_and_holdout():
    hashes = hash_column_rows({"x": [1, 2] * 2500, "y": ["a", "b"] * 2500})
    assert (hashes < 0.2).mean() == pytest.approx(0.2, abs=0.02)


def test_integer_keys_hash_like_their_text_without_losing_precision():
    assert hash_keys([[7, 2**53 + 1]]).tolist() == hash_keys([["7", "9007199254740993"]]).tolist()
    assert len(set(hash_keys([[2**53, 2**53 + 1]]))) == 2


@pytest.mark.parametrize("missing", ["route", "blend"])
def test_holdout_metrics_match_a_model_trained_without_the_holdout_rows(missing):
    columns = generate_random_columns(5, row_count=3000, missing_fraction=0.2)
    columns["c9"] = [f"rare{index}" if index % 50 == 0 else "usual" for index in range(3000)]
    holdout_mask = hash_column_rows(columns) < 0.2
    arrays = {name: np.array(values, object) for name, values in columns.items()}
    training_columns = {name: values[~holdout_mask].tolist() for name, values in arrays.items()}
    holdout_columns = {name: values[holdout_mask].tolist() for name, values in arrays.items()}
    ruleset = rulewood.train(columns, "y", holdout=0.2, missing=missing)
    expected = rulewood.train(training_columns, "y", missing=missing)
    assert [(rule.id, rule.training) for rule in ruleset.rules] == [(rule.id, rule.training) for rule in expected.rules]

    y_true = np.array(holdout_columns["y"])
    y_pred = expected.predict(holdout_columns)
    evaluation = ruleset.report.evaluation
    assert evaluation.accuracy == pytest.approx((y_true == y_pred).mean())
    assert evaluation.baseline == pytest.approx((y_true == evaluation.majority).mean())
    assert sum(rule.holdout.rows for rule in ruleset.rules) == holdout_mask.sum()
    assert len(evaluation.classes) == len(ruleset.schema.classes)
    for class_metrics, confusion_row in zip(evaluation.classes, evaluation.confusion, strict=True):
        is_actual = y_true == class_metrics.outcome
        is_predicted = y_pred == class_metrics.outcome
        assert confusion_row == [(is_actual & (y_pred == label)).sum() for label in ruleset.schema.classes]
        assert class_metrics.recall == pytest.approx(is_predicted[is_actual].mean())
        assert class_metrics.precision == pytest.approx(is_actual[is_predicted].mean())
