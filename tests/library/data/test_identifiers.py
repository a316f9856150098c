"""Row numbers are left out, and a checkbox is a field."""

import numpy as np
import pytest

import rulewood


def list_field_names(columns, **options):
    row_count = len(next(iter(columns.values())))
    frame = columns | {"size": np.arange(row_count) % 7, "y": np.arange(row_count) < row_count / 2}
    return [field.name for field in rulewood.train(frame, "y", **options).schema.fields]


@pytest.mark.parametrize(
    "name",
    ["column_1", "index", "No", "No.", "RowNumber", "rownames", "Sr. No.", "#", "...1", "application_no"],
)
def test_row_numbers_are_left_out_in_any_order_and_with_gaps(name):
    numbers = np.random.default_rng(0).permutation(200)[:12]
    assert list_field_names({name: numbers}) == ["size"]
    assert list_field_names({name: numbers}, numeric=[name]) == [name, "size"]


@pytest.mark.parametrize(
    "columns",
    [
        {"index": np.arange(30) % 10},
        {"No": np.arange(30) + 0.5},
        {"amount": np.arange(30)},
        {"X": np.arange(30) * 3},
        {"column_1": np.arange(30) * 3, "column_2": np.arange(30) % 2},
    ],
)
def test_measurements_with_similar_names_are_fields(columns):
    assert list_field_names(columns) == [*columns, "size"]


@pytest.mark.parametrize("name", ["X", "column_1"])
def test_sequence_under_an_ambiguous_name_is_left_out(name):
    assert list_field_names({name: np.arange(1, 31), "column_2": np.arange(30) % 2}) == ["column_2", "size"]


@pytest.mark.parametrize("mark", ["x", 1, True])
@pytest.mark.parametrize("row_count", [12, 300])
def test_checkbox_gives_a_rule_on_its_presence(mark, row_count):
    is_checked = np.arange(row_count) % 2 == 0
    columns = {
        "flagged": [mark if checked else None for checked in is_checked],
        "size": np.arange(row_count) // 2,
        "y": np.where(is_checked, "bad", "ok"),
    }
    ruleset = rulewood.train(columns, "y")
    for trained in (ruleset, rulewood.retrain(ruleset, columns)):
        assert len(trained.rules) == 2
        assert trained.decide({"flagged": mark}).decision == "bad"
        assert trained.decide({"flagged": None}).decision == "ok"
