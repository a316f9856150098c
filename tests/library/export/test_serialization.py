"""Loading a saved rule set whose rule text was formatted differently or edited."""

import json
from dataclasses import replace

import pytest

import rulewood
from rulewood.export import serialization
from rulewood.export.rule_text_check import matches_rule
from tests.library.export.loans import train_loan_model
from tests.support import WEATHER, generate_training_case

SUNNY_RULE = "IF outlook = sunny AND humidity <= 75 THEN play = yes"


@pytest.fixture(scope="module")
def weather_ruleset():
    return rulewood.train(WEATHER, target="play")


@pytest.fixture
def changed_formatter(monkeypatch):
    """Make the loader compile rule texts that differ from those in every saved file."""
    compile_rules = serialization.compile_rules
    monkeypatch.setattr(
        serialization,
        "compile_rules",
        lambda *arguments: [replace(rule, text="a new format") for rule in compile_rules(*arguments)],
    )


def load_with_rule_text(ruleset, original_text, new_text):
    document = json.loads(ruleset.to_json())
    [rule_id] = [rule_id for rule_id, text in document["rules"].items() if text == original_text]
    document["rules"][rule_id] = new_text
    return rulewood.RuleSet.from_json(json.dumps(document))


def assert_round_trip(ruleset):
    loaded_rules = rulewood.RuleSet.from_json(ruleset.to_json()).rules
    assert [rule.id for rule in loaded_rules] == [rule.id for rule in ruleset.rules]


@pytest.mark.usefixtures("changed_formatter")
class TestAfterFormatterChange:
    @pytest.mark.parametrize("missing", ["route", "blend", "surrogate", "reject"])
    def test_random_models_load(self, missing):
        for seed in range(6):
            columns, _ = generate_training_case(seed, row_count=120)
            algorithm = ["c45", "cart", "c45", "cart", "tuned", "tuned"][seed]
            assert_round_trip(rulewood.train(columns, target="y", algorithm=algorithm, missing=missing, prune="none"))

    def test_model_with_times_and_overrides_loads(self):
        ruleset, _ = train_loan_model()
        assert_round_trip(ruleset)

    def test_single_rule_loads(self):
        assert_round_trip(rulewood.train(WEATHER, target="play", max_rules=1))

    def test_special_characters_load(self):
        values = ["and", "TRUE", "a, b", "(x)", 'q"', "O'Neil", "\\纹", "a\nb", "\u200b!", "<=", "😀", "x" * 30_000]
        columns = {"then": values * 2, "action": values * 2}
        assert_round_trip(rulewood.train(columns, target="action", nominal=list(columns)))


@pytest.mark.parametrize(
    "text",
    [
        "if outlook=sunny and humidity<=75 then play=yes",
        'IF (humidity <= 7.5e1) AND "outlook" in ("sunny") THEN play = "yes"',
        "IF outlook not in (overcast, rainy) AND humidity <= 75.0 THEN play = yes",
    ],
)
def test_equivalent_text_is_accepted(weather_ruleset, text):
    assert load_with_rule_text(weather_ruleset, SUNNY_RULE, text).rules == weather_ruleset.rules


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("75", "76"),
        ("<=", "<"),
        ("<=", ">"),
        ("sunny", "rainy"),
        ("sunny", "foggy"),
        ("= sunny", "in (sunny, rainy)"),
        ("humidity", "temperature"),
        ("humidity", "pressure"),
        ("= yes", "= no"),
        ("play", "windy"),
        (" AND humidity <= 75", ""),
        (" THEN", " AND windy = true THEN"),
        ("humidity <= 75", "(humidity <= 75 or missing)"),
        ("AND", "OR"),
        ("sunny", '"sunny'),
        (SUNNY_RULE, ""),
    ],
)
def test_edited_text_is_rejected(weather_ruleset, original, replacement):
    with pytest.raises(rulewood.DataError, match=r"edited.*The text of rule [0-9a-f]{12} "):
        load_with_rule_text(weather_ruleset, SUNNY_RULE, SUNNY_RULE.replace(original, replacement))


def test_removed_rule_is_rejected(weather_ruleset):
    document = json.loads(weather_ruleset.to_json())
    document["rules"].popitem()
    with pytest.raises(rulewood.DataError, match="edited"):
        rulewood.RuleSet.from_json(json.dumps(document))


def test_edited_regression_outcome_is_rejected():
    """A regression rule's id does not include its outcome, so only the text reveals this edit."""
    ruleset = rulewood.train({"x": list(range(40)), "y": [row + 0.5 for row in range(40)]}, target="y")
    assert ruleset.schema.is_regression
    document = json.loads(ruleset.to_json())
    document["outcomes"][ruleset.rules[0].node] += 1
    with pytest.raises(rulewood.DataError, match="edited"):
        rulewood.RuleSet.from_json(json.dumps(document))


def test_text_of_a_surrogate_model_matches_only_its_own_rule():
    _, columns = train_loan_model()
    ruleset = rulewood.train(columns, target="y", algorithm="c45", missing="surrogate", prune="none")
    assert any(" or missing and " in rule.text for rule in ruleset.rules)
    for rule in ruleset.rules:
        assert [other for other in ruleset.rules if matches_rule(other.text, rule, ruleset.schema)] == [rule]
        if " or missing" in rule.text:
            assert not matches_rule(rule.text.replace(" or missing", ""), rule, ruleset.schema)
