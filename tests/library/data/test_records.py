"""Parsing and validation of input records."""

from datetime import date

import pytest

import rulewood

LOANS = {
    "id": list(range(12)),
    "amount": [1, 3, 5, 7] * 3,
    "Region": ["North", "South", "Zoë"] * 4,
    "paid": [True, False] * 6,
    "opened": [date(2024, 1, day) for day in range(1, 13)],
    "y": ["a", "a", "b", "b"] * 3,
}


@pytest.fixture(scope="module")
def ruleset():
    return rulewood.train(LOANS, "y", key="id")


def capture_record_error(ruleset, record):
    with pytest.raises(rulewood.RecordError) as error_info:
        ruleset.engine.decide(record)
    return error_info.value


@pytest.mark.parametrize(
    "record",
    [{"amount": 3.0}, {"amount": "3"}, {"amount": " 3e0 "}, {" AMOUNT": 3}, {"other": [], "amount": 3}],
    ids=str,
)
def test_equivalent_record_forms_give_the_same_decision(ruleset, record):
    assert ruleset.decide(record) == ruleset.decide({"amount": 3})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("amount", value) for value in ["x", True, float("nan"), float("inf"), "1e999", 10**400, "1_0", [3], {}]),
        *(("Region", value) for value in [["North"], {}, float("nan")]),
        *(("opened", value) for value in ["03/04/2024", "2024-02-30", 20240301]),
        ("paid", "perhaps"),
        *(("id", value) for value in [[1], "\0", "k" * 501]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_invalid_value_is_rejected_with_its_field_name(ruleset, field, value):
    error = capture_record_error(ruleset, {"amount": 1, field: value})
    assert [field_error.field for field_error in error.faults] == [field]
    assert field in str(error)


@pytest.mark.parametrize("name", ["amout", "amuont", "amounts", "Amount_"])
def test_misspelt_field_is_rejected_with_a_suggestion(ruleset, name):
    assert 'Did you mean "amount"?' in str(capture_record_error(ruleset, {name: 3, "paid": True}))
    assert ruleset.decide({name: 3, "amount": 7}).decision == "b"


@pytest.mark.parametrize("record", [{}, {"colour": "red"}, {"id": 4}], ids=str)
def test_record_without_known_fields_is_rejected_with_the_field_names(ruleset, record):
    assert "amount, Region, paid, opened" in str(capture_record_error(ruleset, record))


def test_two_spellings_of_one_name_are_ambiguous(ruleset):
    assert "ambiguous" in str(capture_record_error(ruleset, {"AMOUNT": 1, "Amount": 7}))


@pytest.mark.parametrize(
    ("value", "expected_kinds"), [(None, ["missing"]), ("n/a", ["missing"]), (9, []), (500, ["out_of_range"])]
)
def test_notes_report_missing_and_out_of_range_values(ruleset, value, expected_kinds):
    # Region is not on the decision path, so its unseen value produces no note.
    decision = ruleset.decide({"amount": value, "Region": "unseen"})
    assert [note.kind for note in decision.notes] == expected_kinds


@pytest.mark.parametrize(
    ("categories", "record_value"),
    [(["Zoë", "b"], " ZOE\u0308"), (["TRUE", "FALSE"], True), ([True, False], 1), ([7, 8], "7.0"), (["7", "8"], 7)],
)
def test_categories_match_after_normalisation(categories, record_value):
    ruleset = rulewood.train({"c": categories * 3, "y": ["a", "b"] * 3}, "y", nominal="c")
    decision = ruleset.decide({"c": record_value})
    assert (decision.decision, decision.notes, decision.path[0].value) == ("a", [], categories[0])


def test_times_with_an_offset_are_converted_to_utc():
    ruleset = rulewood.train({"at": ["2024-03-01 10:00:00", "2024-03-01 11:00:00"] * 3, "y": ["a", "b"] * 3}, "y")
    assert ruleset.rules[0].text == "IF at <= 2024-03-01T10:00:00 THEN y = a"
    assert ruleset.predict({"at": ["2024-03-01T12:00:00+02:00", "2024-03-01T10:00:00.000001Z"]}).tolist() == ["a", "b"]


def test_missing_value_tokens_from_training_apply_to_records():
    columns = {"x": [*range(40), "unknown"], "y": [*"a" * 20, *"b" * 21]}
    ruleset = rulewood.train(columns, "y")
    assert ruleset.predict(columns).tolist() == columns["y"]
    assert ruleset.decide({"x": "unknown"}).notes[0].kind == "missing"
    assert capture_record_error(ruleset, {"x": "other"}).faults[0].field == "x"


def test_predict_rejects_invalid_input_like_decide(ruleset):
    with pytest.raises(rulewood.RecordError, match='"amount" must be a finite number, not "x"'):
        ruleset.predict({"amount": [1, "x"]})
    with pytest.raises(rulewood.RecordError, match='Did you mean "amount"'):
        ruleset.predict({"amout": [1], "paid": [True]})
    with pytest.raises(rulewood.RecordError, match='test "amount", but there is no such column'):
        ruleset.predict({"paid": [True]})
