"""The evaluation method, metrics and feature importance in the training report."""

import numpy as np
import pytest

import rulewood
from tests.support import WEATHER, generate_random_columns


@pytest.mark.parametrize(("row_count", "method"), [(999, "cross-validation"), (1000, "holdout")])
def test_row_count_selects_the_evaluation_method(row_count, method):
    report = rulewood.train(generate_random_columns(1, row_count), "y", holdout=None).report
    assert report.evaluation.method == method
    assert report.training_rows + report.holdout_rows == row_count
    assert report.evaluation.rows == (report.holdout_rows if method == "holdout" else row_count)


def test_cross_validation_reveals_overfitting_to_noise():
    rng = np.random.default_rng(0)
    columns = {f"c{index}": rng.choice(list("abc"), 600) for index in range(10)}
    columns["y"] = rng.choice(["p", "q"], 600)
    assert rulewood.train(columns, "y", algorithm="c45").report.evaluation.accuracy > 0.7
    assert rulewood.train(columns, "y", algorithm="c45", holdout=None).report.evaluation.accuracy < 0.57


def test_cross_validation_uses_one_positive_class_in_all_folds():
    x = np.random.default_rng(0).permutation(400)
    assert rulewood.train({"x": x, "y": x < 200}, "y", holdout=None).report.evaluation.auc > 0.99


def test_importance_is_the_fraction_of_information_gain():
    importance = rulewood.train(WEATHER, "play").report.importance
    assert importance["outlook"] == pytest.approx(0.2467 / 0.9403, abs=1e-3)
    assert sum(importance.values()) == pytest.approx(1)
