"""An override keeps the notation, and therefore the meaning, that its author gave it."""

import pytest

import rulewood
from rulewood.export.rule_text_check import matches_rule
from rulewood.training.trainer import retrain


@pytest.mark.parametrize(
    ("condition", "expected_text", "matches_new_category"),
    [
        ("c != a", "(c != a or missing)", True),
        ("c not in (a)", "(c != a or missing)", True),
        ("c not in (a, b)", "(c not in (a, b) or missing)", True),
        ("c is not missing", "c is not missing", True),
        ("c in (a, b)", "c in (a, b)", False),
        ("(c = b or missing)", "(c = b or missing)", False),
    ],
)
def test_category_that_first_appears_in_retraining(condition, expected_text, matches_new_category):
    ruleset = rulewood.train({"c": ["a", "b"] * 30, "y": ["p", "q"] * 30}, "y", override=f"IF {condition} THEN p")
    rule = ruleset.rules[0]
    assert rule.conditions[0].text == expected_text
    assert matches_rule(f"IF {expected_text} THEN y=p", rule, ruleset.schema)
    retrained = retrain(ruleset, {"c": ["a", "b", "new"] * 30, "y": ["p", "q", "q"] * 30})
    assert (retrained.decide({"c": "new"}).decision == "p") == matches_new_category


def test_regression_retrains_when_an_override_takes_every_row():
    columns = {"x": list(range(200)), "y": [index * 1.5 for index in range(200)]}
    ruleset = rulewood.train(columns, "y", override="IF x >= 0 THEN 7")
    assert retrain(ruleset, columns).decide({"x": 5}).decision == 7
