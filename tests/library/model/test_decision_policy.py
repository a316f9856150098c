"""Misclassification costs, class and row weights, and risk bands."""

import numpy as np
import pytest

import rulewood
from tests.library.fraud import FRAUD

IMBALANCED = {"x": [0] * 60 + [1] * 40, "y": ["ok"] * 90 + ["bad"] * 10}


def list_outcomes(ruleset):
    return [rule.outcome for rule in ruleset.rules]


@pytest.mark.parametrize(
    ("cost", "expected_outcomes", "total_cost"),
    [(3, ["ok", "ok"], 66), (5, ["ok", "fraud"], 90), (500, ["fraud", "fraud"], 978)],
)
def test_costs_change_outcomes_but_not_probabilities(cost, expected_outcomes, total_cost):
    expected_risks = [rule.risk for rule in rulewood.train(FRAUD, "y").rules]
    for cost_option in ({"fraud": {"ok": cost}}, {("fraud", "ok"): cost}, f"FRAUD:ok={cost}"):
        ruleset = rulewood.train(FRAUD, "y", cost=cost_option)
        assert list_outcomes(ruleset) == expected_outcomes
        assert [rule.risk for rule in ruleset.rules] == expected_risks
        assert ruleset.report.evaluation.cost == pytest.approx(total_cost / 1000)


def test_class_weights_change_outcomes_but_not_counts():
    unweighted = rulewood.train(IMBALANCED, "y")
    assert list_outcomes(unweighted) == ["ok", "ok"]
    for class_weight in ("balanced", {"bad": 9}):
        rule = rulewood.train(IMBALANCED, "y", class_weight=class_weight).rules[1]
        assert (rule.outcome, rule.training.class_counts) == ("bad", {"bad": 10, "ok": 30})
        assert rule.confidence == pytest.approx(1 - unweighted.rules[1].confidence)


def test_class_weights_keep_a_split_that_c45_would_prune():
    assert list_outcomes(rulewood.train(IMBALANCED, "y", algorithm="c45")) == ["ok"]
    for class_weight in ("balanced", {"bad": 9}):
        rule = rulewood.train(IMBALANCED, "y", algorithm="c45", class_weight=class_weight).rules[1]
        assert (rule.outcome, rule.training.class_counts) == ("bad", {"bad": 10, "ok": 30})
        assert rule.confidence == pytest.approx((10 + 2 * 0.1) / 42)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_row_weights_are_normalised_and_reported_separately(scale):
    weights = np.array([1] * 90 + [11] * 10) * scale
    rule = rulewood.train(IMBALANCED | {"w": weights}, "y", weight="w").rules[1]
    assert (rule.outcome, rule.training.rows, rule.training.correct) == ("bad", 40, 10)
    assert (rule.training.weighted_rows, rule.training.weighted_correct) == pytest.approx((70, 55))


def test_bands_add_an_action_to_the_decision():
    ruleset = rulewood.train(FRAUD, "y", band={"approve": 0, "decline": 0.5, "refer": 0.1})
    assert [rule.action for rule in ruleset.rules] == ["approve", "refer"]
    decision = ruleset.decide({"channel": "web"})
    assert (decision.decision, decision.action) == ("fraud", "refer")
    assert decision.risk == decision.probabilities["fraud"]


def test_cost_option_accepts_class_names_with_colons():
    columns = {"x": [1, 2] * 5, "y": ["a:b"] * 6 + ["b:c"] * 4}
    assert list_outcomes(rulewood.train(columns, "y", cost="b:c:a:b=9")) == ["b:c"]
