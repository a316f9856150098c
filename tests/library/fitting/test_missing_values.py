"""Default branches, surrogate splits, and splits on missingness."""

import pytest

import rulewood


@pytest.mark.parametrize("algorithm", ["tuned", "c45"])
def test_missing_values_take_the_branch_that_fits_their_training_rows(algorithm):
    columns = {"x": [1] * 50 + [2] * 20 + [None] * 8, "y": ["a"] * 50 + ["b"] * 28}
    ruleset = rulewood.train(columns, "y", algorithm=algorithm)
    assert str(ruleset) == "IF x <= 1 THEN y = a\nIF (x > 1 or missing) THEN y = b"


@pytest.mark.parametrize(("value", "note_kind"), [(None, "missing"), (" ", "missing"), ("kiosk", "unseen")])
def test_unknown_values_default_to_the_largest_branch(value, note_kind):
    ruleset = rulewood.train({"c": ["web"] * 5 + ["shop"] * 9, "y": ["a"] * 5 + ["b"] * 9}, "y")
    decision = ruleset.decide({"c": value})
    assert decision.rule.text == "IF c = shop THEN y = b"
    assert [note.kind for note in decision.notes] == [note_kind]


def test_decision_path_reports_the_surrogate_split():
    columns = {"income": [*range(100), None], "job": ["none"] * 35 + ["paid"] * 66, "y": ["no"] * 40 + ["yes"] * 61}
    ruleset = rulewood.train(columns, "y", missing="surrogate")
    decision = ruleset.decide({"job": "none"})
    assert decision.rule.text == "IF (income <= 39 or missing and job = none) THEN y = no"
    assert decision.path[0].stand_in.test == "job = none"
    assert decision.notes[0].message == "income is missing, so job stood in for it."
    assert ruleset.decide({"job": None}).path[0].stand_in is None


@pytest.mark.usefixtures("small_ensembles")
@pytest.mark.parametrize("known_values", [("a", "b"), ("yes", "yes"), (1, 2), ("2024-03-01", "2024-03-02")], ids=str)
@pytest.mark.parametrize("algorithm", ["tuned", "auto"])
def test_training_splits_on_missingness(known_values, algorithm):
    columns = {"c": [*known_values, None] * 40, "y": ["kept", "kept", "gone"] * 40}
    trained = rulewood.train(columns, "y", algorithm=algorithm)
    ruleset = rulewood.RuleSet.from_json(trained.to_json())
    assert ruleset.explain({"c": None}).alternatives[0].decision == "kept"
    # With a single category, the condition is printed as an equality.
    rule_texts = [rule.text.replace("= yes", "is not missing") for rule in ruleset.rules]
    assert set(rule_texts) == {"IF c is missing THEN y = gone", "IF c is not missing THEN y = kept"}
