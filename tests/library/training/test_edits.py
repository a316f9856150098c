"""Manual edits of a trained rule set."""

from collections import Counter

import numpy as np
import pytest

import rulewood
from tests.library.columns import convert_to_columns
from tests.library.editing import edit_ruleset
from tests.support import WEATHER, convert_to_records, generate_training_case


@pytest.mark.usefixtures("small_ensembles")
@pytest.mark.parametrize("seed", range(42))
def test_row_counts_match_decisions_after_an_edit(seed):
    columns, options = generate_training_case(seed, row_count=200)
    original = rulewood.train(columns, "y", **options)
    field = original.schema.fields[0]
    condition = f"{field.name} in (v0, other)" if field.kind == "category" else f"{field.name} < 0"
    override = f"IF {condition} THEN {columns['y'][0]}"
    split_nodes = np.flatnonzero(original.tree.field >= 0).tolist()
    ruleset = edit_ruleset(original, columns, overrides=[override], collapse=split_nodes[-1:])
    ruleset = rulewood.RuleSet.from_json(ruleset.to_json())

    counts_by_rule_id = Counter()
    for record in convert_to_records(columns):
        try:
            decision = ruleset.decide(record)
        except rulewood.RecordError:
            assert options["missing"] == "reject"
            continue
        counts_by_rule_id[decision.rule.id] += 1
        assert ruleset.predict(convert_to_columns([record], record))[0] == pytest.approx(decision.decision)
        assert ruleset.explain(record).decision == decision.decision
    assert counts_by_rule_id
    # A blended decision can report a different learnt rule from the one that counts the row.
    rules = ruleset.rules[:1] if options["missing"] == "blend" else ruleset.rules
    assert [rule.training.rows for rule in rules] == [counts_by_rule_id[rule.id] for rule in rules]


def test_outcome_threshold_and_collapse_edits_apply_together():
    original = rulewood.train(WEATHER, "play")
    ruleset = edit_ruleset(original, WEATHER, outcomes={original.rules[0].id: "NO"}, thresholds={5: 86}, collapse=[2])
    assert [(rule.text, rule.training.rows, rule.training.correct) for rule in ruleset.rules] == [
        ("IF outlook = overcast THEN play = no", 4, 0),
        ("IF outlook = rainy THEN play = yes", 5, 3),
        ("IF outlook = sunny AND humidity <= 86 THEN play = yes", 3, 2),
        ("IF outlook = sunny AND humidity > 86 THEN play = no", 2, 2),
    ]
    assert edit_ruleset(original, WEATHER).rules == original.rules


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"thresholds": {0: 4}}, "cannot reach or pass 4"),
        ({"thresholds": {0: "x"}}, "finite number"),
        ({"collapse": [1]}, "not a split node"),
        ({"outcomes": {"abc": "a"}}, "no learnt rule"),
    ],
)
def test_invalid_edit_is_rejected(changes, message):
    columns = {"x": [1, 2, 3, 4, 5, 6] * 5, "y": list("aabbaa") * 5}
    ruleset = rulewood.train(columns, "y")
    with pytest.raises(rulewood.DataError, match=message):
        edit_ruleset(ruleset, columns, **changes)


@pytest.mark.parametrize("missing", ["route", "blend", "surrogate", "reject"])
def test_category_added_by_an_override_is_unseen_for_learnt_rules(missing):
    original = rulewood.train(WEATHER, "play", missing=missing)
    ruleset = edit_ruleset(original, WEATHER, overrides=["IF outlook = hail AND humidity < 0 THEN no"])
    assert ruleset.rules[1:] == original.rules
    assert edit_ruleset(ruleset, WEATHER, overrides=[]).schema == original.schema
    record = {"outlook": "hail", "humidity": 80, "windy": True}
    if missing == "reject":
        with pytest.raises(rulewood.RecordError, match="not seen"):
            ruleset.decide(record)
    else:
        assert ruleset.decide(record) == original.decide(record)
        assert ruleset.predict(convert_to_columns([record], record))[0] == ruleset.explain(record).decision
