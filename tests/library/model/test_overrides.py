"""Parsing and precedence of overrides."""

import pytest

import rulewood
from rulewood.inference.override_overlaps import find_overlaps
from tests.support import WEATHER

PEOPLE = {
    "age": list(range(10, 50)),
    "far city": ["Köln", "a, b"] * 20,
    "day": ["2024-03-01", "2024-03-09"] * 20,
    "y": ["ok"] * 30 + ["bad"] * 10,
}


@pytest.mark.parametrize(
    ("override_text", "expected_conditions", "row_count"),
    [
        ("if AGE<18 then BAD", "age < 18", 8),
        ("IF 18 <= age < 20 THEN y = bad", "18 <= age < 20", 2),
        ("IF age == 18 THEN bad", "age = 18", 1),
        ("IF (age >= 48 OR missing) THEN bad", "(age >= 48 or missing)", 2),
        ("IF age is missing THEN bad", "age is missing", 0),
        ("IF day < 2024-03-09 THEN bad", "day <= 2024-03-08", 20),
        ("IF 'far city' in (köln) AND age > 40 THEN bad", '"far city" = Köln AND age > 40', 4),
        ('IF "far city" != "a, b" THEN bad', '("far city" != "a, b" or missing)', 20),
        (r'IF "far city" = "new\"\n" THEN bad', r'"far city" = "new\""', 0),
    ],
)
def test_override_is_parsed_and_its_text_round_trips(override_text, expected_conditions, row_count):
    rule = rulewood.train(PEOPLE, "y", override=override_text).rules[0]
    assert rule.text == f"IF {expected_conditions} THEN y = bad"
    assert rule.override is True
    assert rule.training.rows == row_count
    assert rulewood.train(PEOPLE, "y", override=rule.text).rules[0] == rule


@pytest.mark.parametrize(
    ("override_text", "message"),
    [
        ("age < 18", 'Expected IF, but found "age"'),
        ("IF age < 18", "Expected AND or THEN, but found the end"),
        ("IF age < 1 OR age > 9 THEN bad", 'found "OR"'),
        ("IF far city = Köln THEN bad", "needs quotes"),
        ('IF age = "18 THEN bad', "never closes"),
        ("IF aeg < 18 THEN bad", 'Did you mean "age"'),
        ("IF age < young THEN bad", "a finite number"),
        ("IF 9 < age < 3 THEN bad", "No value"),
        ("IF age > 50 AND age < 20 THEN bad", "No value"),
        ("IF 'far city' < b THEN bad", "no order"),
        ("IF age < 18 THEN baad", 'Did you mean "bad"'),
        ("IF age < 18 THEN z = bad", 'predicts "y"'),
        ("IF age < __import__('os').getpid() THEN bad", "Expected AND or THEN"),
        ("IF " + "(" * 10_000, "Expected a field"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_override_is_reported_with_its_number(override_text, message):
    with pytest.raises(rulewood.DataError, match=f"Override 2: .*{message}"):
        rulewood.train(PEOPLE, "y", override=["IF age > 1 THEN ok", override_text])


def test_overrides_fire_in_order_and_their_overlap_has_a_witness():
    overrides = ["IF age >= 15 THEN ok", "IF age <= 15 THEN bad", "IF age > 20 THEN bad"]
    ruleset = rulewood.train(PEOPLE, "y", override=overrides)
    decision = ruleset.decide({"age": 15})
    assert decision.decision == "ok"
    assert decision.rule.override is True
    assert [step.test for step in decision.path] == ["age >= 15"]

    partial, total = find_overlaps(ruleset.engine)
    assert (partial.first, partial.second, partial.conflicting, partial.hidden) == (1, 2, True, False)
    assert (total.first, total.second, total.conflicting, total.hidden) == (1, 3, True, True)
    assert partial.witness == {"age": 15}


def test_override_can_use_a_new_category_and_return_an_action():
    bands = {"approve": 0, "decline": 0.9}
    ruleset = rulewood.train(WEATHER, "play", band=bands, override="IF outlook = hail THEN decline")
    assert ruleset.decide({"outlook": "Hail"}).action == "decline"
    assert ruleset.decide({"outlook": "snow"}).action == "approve"


def test_negated_override_text_still_excludes_only_the_named_category():
    # The canonical text is what an edit stores, so it must not depend on the other categories.
    rule = rulewood.train(WEATHER, "play", override="IF outlook != hail THEN no").rules[0]
    assert rule.text == "IF (outlook != hail or missing) THEN play = no"
    ruleset = rulewood.train(WEATHER, "play", override=rule.text)
    assert not ruleset.decide({"outlook": "hail"}).rule.override
    assert ruleset.decide({"outlook": "snow"}).rule.override
