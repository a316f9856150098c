"""The text of conditions."""

import math

import pytest

import rulewood


@pytest.mark.parametrize(
    ("low", "high"), [(16777216, 16777217), (0.001, 0.003), (1e-9, 3e-9), (1e308, 1.7e308), (-1.7e308, -1e308)]
)
def test_thresholds_are_exact_at_any_scale(low, high):
    ruleset = rulewood.train({"x": [low, high] * 4, "y": ["a", "b"] * 4}, "y")
    assert ruleset.rules[0].text == f"IF x <= {low} THEN y = a"
    assert ruleset.predict({"x": [low, math.nextafter(low, math.inf)]}).tolist() == ["a", "b"]


def test_keywords_and_special_characters_are_quoted():
    ruleset = rulewood.train({"a b": ['x" AND y', "in", "\x1b[0m", "纹理"] * 3, "y": list("abcd") * 3}, "y")
    assert [rule.conditions[0].text for rule in ruleset.rules] == [
        r'"a b" = "\x1b[0m"',
        '"a b" = "in"',
        r'"a b" = "x\" AND y"',
        '"a b" = 纹理',
    ]


def test_step_says_or_missing_only_where_a_missing_value_can_arrive():
    ruleset = rulewood.train({"x": [*range(30), None] * 4, "y": [*"a" * 10, *"b" * 10, *"c" * 10, "a"] * 4}, "y")
    assert [step.test for step in ruleset.decide({"x": 15}).path] == ["x > 9", "x <= 19"]


def test_large_category_set_is_printed_as_its_complement():
    columns = {"c": list("abcdefghij") * 4, "y": list("yynnnnnnnn") * 4}
    ruleset = rulewood.train(columns, "y", algorithm="cart")
    assert str(ruleset) == "IF c not in (a, b) THEN y = n  [c may be missing or unseen]\nIF c in (a, b) THEN y = y"


def test_explanation_prints_a_short_category_list_like_the_rule():
    ruleset = rulewood.train({"c": list("abc") * 4, "y": list("ynn") * 4}, "y", algorithm="cart")
    explanation = ruleset.explain({"c": "b"})
    assert explanation.rule.text == "IF c in (b, c) THEN y = n"
    assert [condition.test for condition in explanation.reason] == ["c in (b, c)"]
