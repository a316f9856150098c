"""Check the steps that follow distillation: interval calibration, threshold edits and retraining."""

import numpy as np
import pytest

import rulewood
from rulewood.data.dataframes import build_table_from_frame
from rulewood.fitting.auto import model_selection
from rulewood.training import Edit, apply_edit

pytestmark = pytest.mark.usefixtures("forced_distillation")


@pytest.fixture
def forced_distillation(monkeypatch, small_ensembles):
    monkeypatch.setattr(model_selection, "_TUNED_MARGIN", np.inf)


def generate_regression_columns(row_count, seed):
    a, b, c, noise = np.random.default_rng(seed).normal(size=(4, row_count))
    return {"a": a, "b": b, "c": c, "y": a + b + c + noise}


def test_distilled_regression_has_calibrated_intervals():
    ruleset = rulewood.train(generate_regression_columns(300, seed=0), "y", algorithm="auto")
    assert ruleset.report.search.chosen == model_selection.DISTILLED_LEARNER_NAME
    low, high = ruleset.tree_model.calibration.residual_quantiles
    assert -4 < low < -1.5
    assert 1.5 < high < 4


def generate_columns(label_seed=0, row_count=600):
    """Return columns, of which only the labels depend on `label_seed`, and the true risk of each row."""
    a, b, c = np.random.default_rng(100).normal(size=(3, row_count))
    risks = 1 / (1 + np.exp(-1.5 * a - b - c))
    return {"a": a, "b": b, "c": c, "y": np.random.default_rng(label_seed).random(row_count) < risks}, risks


def compute_true_log_loss(ruleset, columns, risks):
    probabilities = ruleset.probabilities(columns)
    return -np.mean(risks * np.log(probabilities[:, 1]) + (1 - risks) * np.log(probabilities[:, 0]))


def shift_thresholds(ruleset, columns, offset):
    """Shift every threshold on the root's field by `offset`, which preserves their order."""
    tree = ruleset.tree
    nodes = np.flatnonzero(tree.field == tree.field[0]).tolist()
    edit = Edit(thresholds={node: float(tree.threshold[node]) + offset for node in nodes})
    return apply_edit(ruleset.tree_model, edit, *build_table_from_frame(columns, "y", ruleset.options))


@pytest.mark.parametrize("algorithm", ["tuned", "auto"])
def test_threshold_edit_that_moves_no_row_is_the_identity(algorithm):
    ruleset = rulewood.train(generate_columns()[0], "y", algorithm=algorithm)
    for label_seed in range(2):
        edited = shift_thresholds(ruleset, generate_columns(label_seed)[0], 0)
        assert np.array_equal(edited.tree_model.probabilities, ruleset.tree_model.probabilities)
        assert edited.report.pins.outcomes == ()


def test_threshold_edit_keeps_distilled_probabilities_accurate():
    columns, risks = generate_columns()
    ruleset = rulewood.train(columns, "y", algorithm="auto")
    edited = shift_thresholds(ruleset, columns, 0.03)
    assert not np.array_equal(edited.tree.weights, ruleset.tree.weights)
    assert compute_true_log_loss(edited, columns, risks) < compute_true_log_loss(ruleset, columns, risks) + 0.01


def test_threshold_edit_gives_a_tuned_tree_the_counts_of_its_rows():
    columns, _ = generate_columns()
    edited = shift_thresholds(rulewood.train(columns, "y"), columns, 0.05)
    assert edited.tree.weights == pytest.approx(edited.tree_model.training_counts.weighted_counts)


@pytest.mark.parametrize(
    "options", [{}, {"override": "IF a > 1 THEN y = false"}, {"max_rules": 8}, {"missing": "reject"}]
)
def test_identical_rows_keep_distilled_rules_and_probabilities(options):
    columns, _ = generate_columns(row_count=300)
    columns["b"][::9] = np.nan
    previous = rulewood.train(columns, "y", algorithm="auto", **options)
    retrained = rulewood.retrain(previous, columns)
    assert [rule.id for rule in retrained.rules] == [rule.id for rule in previous.rules]
    assert np.array_equal(retrained.tree_model.probabilities, previous.tree_model.probabilities)


def test_retraining_on_new_labels_is_close_to_a_fresh_fit():
    previous = rulewood.train(generate_columns()[0], "y", algorithm="auto")
    columns, risks = generate_columns(label_seed=1)
    retrained = rulewood.retrain(previous, columns)
    fresh = rulewood.train(columns, "y", algorithm="auto")
    assert compute_true_log_loss(retrained, columns, risks) < compute_true_log_loss(fresh, columns, risks) + 0.015
    assert len({rule.id for rule in retrained.rules} & {rule.id for rule in previous.rules}) > len(previous.rules) / 2
