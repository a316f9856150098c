"""The probabilities, the constraints and the fallback of algorithm="auto"."""

import numpy as np
import pytest

import rulewood
from rulewood.fitting.auto import model_selection
from rulewood.fitting.auto.distillation import _round_small_probabilities


def generate_loans(row_count, seed, intercept=-1.0):
    """Return columns whose log odds are linear in five fields, and the true probability of each row."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(5, row_count))
    risks = 1 / (1 + np.exp(-intercept - 0.6 * values.sum(axis=0)))
    columns = dict(zip("abcde", values, strict=True))
    return columns | {"y": np.where(rng.random(row_count) < risks, "bad", "good")}, risks


def predict_risks(ruleset, columns):
    return ruleset.probabilities(columns)[:, ruleset.schema.classes.index("bad")]


@pytest.fixture
def forced_distillation(monkeypatch, small_ensembles):
    monkeypatch.setattr(model_selection, "_TUNED_MARGIN", np.inf)


def test_distilled_probabilities_are_closer_to_the_true_ones_than_tuned():
    columns, _ = generate_loans(800, seed=0)
    test_columns, risks = generate_loans(5000, seed=1)
    auto = rulewood.train(columns, "y", algorithm="auto", holdout=0)
    tuned = rulewood.train(columns, "y", holdout=0)
    auto_error, tuned_error = (np.mean((predict_risks(model, test_columns) - risks) ** 2) for model in (auto, tuned))
    assert auto.report.search.chosen == model_selection.DISTILLED_LEARNER_NAME
    assert auto_error < 0.9 * tuned_error
    restored = rulewood.RuleSet.from_json(auto.to_json())
    assert restored.options.algorithm == "auto"
    assert np.array_equal(predict_risks(restored, test_columns), predict_risks(auto, test_columns))


@pytest.mark.usefixtures("small_ensembles")
def test_auto_returns_the_tuned_rules_when_they_score_better(monkeypatch):
    monkeypatch.setattr(model_selection, "_TUNED_MARGIN", -np.inf)
    columns, _ = generate_loans(300, seed=0)
    auto = rulewood.train(columns, "y", algorithm="auto")
    assert auto.report.search.chosen == "tuned"
    assert str(auto) == str(rulewood.train(columns, "y"))


@pytest.mark.usefixtures("forced_distillation")
@pytest.mark.parametrize("bad_row_count", [49, 51])
def test_decision_threshold_is_continuous_at_a_class_share_of_five_percent(bad_row_count):
    # The rate of "web" is above five times the prior and below one half. That of "phone" is just above the prior.
    channels = ["web"] * 80 + ["phone"] * 200 + ["shop"] * 720
    labels = ["bad"] * 32 + ["good"] * 48 + ["bad"] * (bad_row_count - 32) + ["good"] * (952 - bad_row_count)
    ruleset = rulewood.train({"channel": channels, "y": labels}, "y", algorithm="auto", holdout=0)
    assert list(ruleset.predict({"channel": ["web", "phone", "shop"]})) == ["bad", "good", "good"]


@pytest.mark.usefixtures("forced_distillation")
@pytest.mark.parametrize("seed", range(4))
def test_constraints_hold_on_real_rows_and_results_ignore_row_order(seed):
    columns, _ = generate_loans(300, seed)
    columns["b"][::7] = np.nan
    options = {"algorithm": "auto", "holdout": 0, "min_rows": 20, "max_rules": 4 + seed, "increasing": "a"}
    ruleset = rulewood.train(columns, "y", **options)
    _, row_counts = np.unique(predict_risks(ruleset, columns), return_counts=True)
    assert 1 < len(ruleset.rules) <= 4 + seed
    assert row_counts.min() >= 20
    assert (predict_risks(ruleset, columns | {"a": columns["a"] + 1}) >= predict_risks(ruleset, columns)).all()
    reversed_ruleset = rulewood.train({name: values[::-1] for name, values in columns.items()}, "y", **options)
    assert np.array_equal(predict_risks(reversed_ruleset, columns), predict_risks(ruleset, columns))


def test_rounding_small_probabilities_keeps_their_expected_values():
    probabilities = np.tile([0.9, 0.07, 0.03, 0], (20_000, 1))
    rounded = _round_small_probabilities(probabilities, np.random.default_rng(0))
    assert rounded.mean(axis=0) == pytest.approx(probabilities[0], abs=0.002)
    assert np.count_nonzero(rounded) < 0.7 * np.count_nonzero(probabilities)


@pytest.mark.usefixtures("forced_distillation")
def test_distilled_regression_rules_have_at_least_six_real_rows():
    columns, risks = generate_loans(300, seed=0)
    ruleset = rulewood.train(columns | {"y": risks}, "y", algorithm="auto", holdout=0)
    assert len(ruleset.rules) > 5
    assert min(rule.training.rows for rule in ruleset.rules) >= 6
