"""Saving, loading and displaying a rule set."""

import json
from pathlib import Path

import pytest

import rulewood
from tests.support import WEATHER, generate_random_columns


def test_saved_ruleset_loads_only_if_unmodified():
    ruleset = rulewood.train(generate_random_columns(1, row_count=1200, missing_fraction=0.1), "y", holdout=0.2)
    ruleset.save("rules.json")
    assert rulewood.load("rules.json").rules == ruleset.rules
    with pytest.raises(rulewood.DataError, match="No such file"):
        rulewood.load("other.json")
    for old, new, message in (
        ('"rulewood":3', '"rulewood":4', "newer release"),
        (" THEN y = k0", " THEN y = k1", "edited"),
        ("{", "", "not a saved"),
    ):
        Path("changed.json").write_text(ruleset.to_json().replace(old, new, 1))
        with pytest.raises(rulewood.DataError, match=message):
            rulewood.load("changed.json")


@pytest.mark.parametrize("array_name", ["parent", "field", "routes", "unknown"])
def test_corrupt_tree_array_is_rejected(array_name):
    text = rulewood.train(WEATHER, "play").to_json()
    original_values = json.loads(text)["tree"][array_name]
    assert original_values
    for index, original_value in enumerate(original_values):
        for value in {-9, -1, 0, 1, 3, 7, 99} - {original_value}:
            document = json.loads(text)
            document["tree"][array_name][index] = value
            with pytest.raises(rulewood.DataError, match=r"damaged|edited"):
                rulewood.RuleSet.from_json(json.dumps(document))


def test_html_representation_escapes_markup():
    html = rulewood.train({"<i>": ["<script>", "$a$"] * 3, "y": ["<b>", "c"] * 3}, "y")._repr_html_()
    assert "&lt;script&gt;" in html
    for markup in ("<script", "<i>", "$a$"):
        assert markup not in html
