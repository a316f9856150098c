"""The action, the unknown values and the manual edits that accompany a rule wherever it is shown."""

from io import BytesIO

import pytest
from openpyxl import load_workbook

import rulewood
from tests.library.editing import edit_ruleset
from tests.support import convert_to_records, generate_order_columns, generate_random_columns

COLUMNS = {"x": list(range(100)), "y": ["bad" if x >= 80 and x % 3 == 0 else "good" for x in range(100)]}
BANDS = ["approve=0", "decline=0.1"]


def test_printed_rules_end_in_the_action_and_name_the_unknown_branch():
    ruleset = rulewood.train(COLUMNS, "y", algorithm="cart", band=BANDS, max_rules=2)
    assert str(ruleset).splitlines() == [
        "IF x <= 80.5 THEN y = good → approve  [x may be missing]",
        "IF x > 80.5 THEN y = good → decline",
    ]
    assert ruleset.rules[0].text == "IF x <= 80.5 THEN y = good"
    assert "x may be missing" in ruleset._repr_html_()


@pytest.mark.parametrize("missing", ["route", "surrogate", "reject"])
@pytest.mark.parametrize("seed", range(4))
def test_a_rule_mentions_every_unknown_value_that_fires_it(seed, missing):
    columns = generate_random_columns(seed, 300, missing_fraction=0)
    ruleset = rulewood.train(columns, "y", algorithm="c45", missing=missing)
    rules_by_id = {rule.id: rule for rule in ruleset.rules}
    if missing == "reject":
        assert {rule.unknown_note for rule in ruleset.rules} == {None}
        return
    for record in convert_to_records(columns)[:40]:
        for field in ruleset.schema.fields:
            is_category = field.kind == "category"
            rule = rules_by_id[ruleset.decide(record | {field.name: "new" if is_category else None}).rule.id]
            if any(condition.field == field.name for condition in rule.conditions):
                assert field.name in rule.unknown_note
                assert ("unseen" if is_category else "missing") in rule.unknown_note


def test_a_blended_rule_says_that_rules_vote():
    ruleset = rulewood.train(COLUMNS, "y", algorithm="cart", band=BANDS, max_rules=2, missing="blend")
    assert {rule.unknown_note for rule in ruleset.rules} == {"the rules vote if x is missing"}


@pytest.mark.parametrize(
    ("conditions", "expected_note"),
    [
        ("channel != web", "channel may be unseen"),
        ("channel != web AND channel IS NOT MISSING", None),
        ("(amount > 900 OR MISSING)", None),
    ],
)
def test_an_override_notes_only_what_its_text_omits(conditions, expected_note):
    ruleset = rulewood.train(generate_order_columns(300), "y", missing="blend", override=f"IF {conditions} THEN bad")
    assert ruleset.rules[0].unknown_note == expected_note


def test_a_rule_set_without_a_store_marks_its_manual_rules():
    ruleset = rulewood.train(COLUMNS, "y", algorithm="cart", band=BANDS, max_rules=2, override="IF x < 5 THEN decline")
    assert repr(ruleset) == "<RuleSet: 2 learned rules and 1 override for y>"
    assert str(ruleset.rules[0]) == "IF x < 5 THEN action = decline  [set by hand]"
    edited = edit_ruleset(ruleset, COLUMNS, thresholds={0: 70})
    for export_format in ("markdown", "dot", "svg"):
        assert "written by hand" in edited.export(export_format)
        assert "threshold" in edited.export(export_format)
    assert "threshold of x set to 70" in edited._repr_html_()

    workbook = load_workbook(BytesIO(edited.export("xlsx")))
    _, headings, *rows = workbook["Rules"].values
    assert [row[headings.index("Confidence")] is None for row in rows] == [True, False, False]
    assert "threshold of x set to 70" in [row[0] for row in workbook["Manual changes"].values]
