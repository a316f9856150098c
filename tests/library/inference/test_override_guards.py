"""Records that only an unknown value keeps from matching an override."""

import pytest

import rulewood
from rulewood.data.dataframes import extract_series, read_series
from rulewood.inference.batch_prediction import score_columns
from tests.library.export.engines import assert_results_match, run_python
from tests.library.guarded_model import train_guarded_model
from tests.support import convert_to_records

APPLICANTS = {
    "score": [0] * 30 + [1] * 10,
    "age": [20, 30, 40, 50] * 10,
    "income": [None, 1, 2, 3] * 10,
    "country": ["Chile", "Peru"] * 20,
    "y": ["approve"] * 30 + ["decline"] * 10,
}


def train_applicants(*overrides, **options):
    return rulewood.train(APPLICANTS, "y", algorithm="c45", override=overrides, **options)


def list_notes(decision):
    return [(note.field, note.kind, "override 1" in note.message) for note in decision.notes]


@pytest.mark.parametrize("missing", ["route", "blend", "surrogate", "reject"])
@pytest.mark.parametrize("age", [{}, {"applicant_age": 15}, {"age": "n/a"}, {"age": None}])
def test_missing_value_that_training_never_had_is_rejected(missing, age):
    ruleset = train_applicants("IF age < 18 THEN decline", missing=missing)
    with pytest.raises(rulewood.RecordError) as error:
        ruleset.decide({"score": 0, **age})
    [(field_name, message)] = error.value.faults
    assert field_name == "age"
    assert "(age < 18 OR MISSING)" in message
    assert "age < 18 AND age IS NOT MISSING" in message


@pytest.mark.parametrize("missing", ["route", "reject"])
@pytest.mark.parametrize(("name", "test"), [("age", "age < 18"), ("country", "country = Cuba")])
def test_override_can_state_how_to_treat_a_missing_value(missing, name, test):
    for condition, expected in [(f"({test} OR MISSING)", "decline"), (f"{test} AND {name} IS NOT MISSING", "approve")]:
        canonical_text = train_applicants(f"IF {condition} THEN decline").rules[0].text
        decision = train_applicants(canonical_text, missing=missing).decide({"score": 0})
        assert decision.decision == expected
        assert bool(decision.notes) == (expected == "decline")


def test_record_is_decided_if_another_condition_fails_or_an_earlier_override_fires():
    ruleset = train_applicants("IF country = Peru THEN approve", "IF age < 18 AND score = 1 THEN decline")
    assert ruleset.decide({"country": "Peru", "score": 1}).rule.override
    assert ruleset.decide({"country": "Chile", "score": 0}).notes == []


@pytest.mark.parametrize(
    ("test", "record", "note"),
    [
        ("income < 1", {}, ("income", "missing", True)),
        ("country = Cuba", {"country": "Atlantis"}, ("country", "unseen", True)),
        ("country = Cuba AND age < 18", {"country": "Atlantis"}, ("country", "unseen", True)),
    ],
)
def test_other_unknown_values_get_a_note_unless_the_model_rejects_them(test, record, note):
    override = f"IF {test} THEN decline"
    assert list_notes(train_applicants(override).decide({"score": 0, **record})) == [note]
    with pytest.raises(rulewood.RecordError, match="override 1"):
        train_applicants(override, missing="reject").decide({"score": 0, **record})


def test_missing_value_token_is_not_an_unseen_category():
    ruleset = train_applicants("IF country = Cuba THEN decline")
    with pytest.raises(rulewood.RecordError, match='"country" is missing'):
        ruleset.decide({"score": 0, "country": "N/A"})
    with pytest.raises(rulewood.RecordError, match='"country" is missing'):
        ruleset.predict({"score": [0, 0], "country": ["Atlantis", "N/A"]})


@pytest.mark.parametrize(
    ("value", "kind"),
    [("n/a", "missing"), (" NULL ", "missing"), ("?", "missing"), ("none", "unseen"), ("-", "unseen")],
)
def test_path_guard_and_explanation_agree_on_missing_and_unseen_categories(value, kind):
    columns = {"age": [20, 75] * 20, "job": ["a"] * 20 + ["b"] * 19 + [None], "y": ["ok"] * 20 + ["bad"] * 20}
    ruleset = rulewood.train(columns, "y", algorithm="c45", override=["IF age > 70 AND job = a THEN bad"])
    for age in (40, 75):
        explanation = ruleset.explain({"age": age, "job": value})
        [note] = explanation.notes
        assert note.kind == kind
        assert note.message.count("job") == 1
        assert note.message.endswith("was taken, and override 1 did not fire.") == (age == 75)
        assert [entry.unseen for entry in explanation.missing] == [kind == "unseen"]
        assert f"job is {kind}" in explanation.reason[0].test


@pytest.mark.parametrize("missing", ["route", "blend", "surrogate", "reject"])
def test_batch_scores_have_the_errors_of_single_decisions(missing):
    ruleset, columns = train_guarded_model(missing)
    series = extract_series(columns)
    fields = ruleset.schema.fields
    scores = score_columns(
        ruleset.engine, {field.name: read_series(field.name, series[field.name], field.kind) for field in fields}
    )
    expected_errors = {}
    for row, record in enumerate(convert_to_records(columns)):
        try:
            assert ruleset.decide(record).rule.id == ruleset.engine.rule_refs[scores.leaves[row]].id
        except rulewood.RecordError as error:
            expected_errors[row] = error.faults
    assert 0 < len(expected_errors) < len(scores.leaves)
    assert scores.errors_by_row == expected_errors


def test_blending_python_export_rejects_the_same_records():
    ruleset, columns = train_guarded_model("blend")
    assert_results_match(run_python(ruleset, columns), ruleset, columns)
