"""An edit changes only the rows that it names, and what it sets is reported as manual."""

from functools import cache

import numpy as np
import pytest

import rulewood
from tests.library.editing import edit_ruleset
from tests.support import convert_to_records

BANDS = {"approve": 0, "review": 0.2, "refer": 0.35, "decline": 0.5}


def generate_loans(seed, row_count, is_regression=False):
    """Return columns whose risk rises with `x` and `z`. The rate of `bad` depends on the seed."""
    rng = np.random.default_rng(seed)
    x, z = rng.integers(100, size=(2, row_count)).astype(float)
    risks = (x + z) / 200 * rng.uniform(0.6, 1)
    targets = risks if is_regression else np.where(rng.random(row_count) < risks, "bad", "good")
    return {"x": x.tolist(), "z": z.tolist(), "y": targets.tolist()}


@cache
def train_loans():
    columns = generate_loans(0, 400)
    return rulewood.train(columns, "y", algorithm="cart", prune="none", max_rules=6, band=BANDS), columns


def draw_edit(rng, ruleset):
    """Return random changes, and a function that tells from a record's old and new decisions whether they name it."""
    rules = [rule for rule in ruleset.rules if not rule.override]
    rule = rules[rng.integers(len(rules))]
    split = int(ruleset.tree.parent[rule.node])
    results = [*BANDS, *ruleset.schema.classes]
    result = results[rng.integers(len(results))]
    match rng.integers(5 if split > 0 else 3):
        case 0:
            overrides = [f"IF x <= {rng.uniform(5, 40)} AND z > 50 THEN {result}", *ruleset.options.override]
            return {"overrides": overrides}, lambda old, new: new.rule.text.startswith(overrides[0].split(" AND")[0])
        case 1:
            return {"overrides": ruleset.options.override[1:]}, lambda old, new: old.rule.id != new.rule.id
        case 2:
            return {"outcomes": {rule.id: result}}, lambda old, new: old.rule.id == rule.id
        case 3:
            return {"collapse": [split]}, lambda old, new: old.rule.id != new.rule.id
        case _:
            thresholds = {split: float(ruleset.tree.threshold[split]) + rng.uniform(-15, 15)}
            return {"thresholds": thresholds}, lambda old, new: list_branches(old) != list_branches(new)


def list_branches(decision):
    return [(step.field, ">" in step.test) for step in decision.path]


@pytest.mark.usefixtures("small_ensembles")
@pytest.mark.parametrize("seed", range(15))
def test_rows_that_an_edit_does_not_name_keep_their_class_and_action(seed):
    rng = np.random.default_rng(seed)
    is_regression = seed % 3 == 2
    algorithm = ["c45", "cart", "id3", "tuned", "auto"][seed % 5]
    columns = generate_loans(seed, 300, is_regression)
    ruleset = rulewood.train(columns, "y", algorithm=algorithm, band=BANDS, max_rules=12)
    records = convert_to_records(columns)[:100]
    for step in range(8):
        new_columns = generate_loans([seed, step], 60, is_regression)
        columns = {name: values + new_columns[name] for name, values in columns.items()}
        changes, names_record = draw_edit(rng, ruleset)
        try:
            edited = rulewood.RuleSet.from_json(edit_ruleset(ruleset, columns, **changes).to_json())
        except rulewood.DataError as error:
            assert "cannot reach or pass" in str(error)  # noqa: PT017
            continue
        retained_rule_ids = {rule.id for rule in edited.rules if rule.node in edited.report.pins.retained_actions}
        for record in records:
            old, new = ruleset.decide(record), edited.decide(record)
            is_fixed = new.rule.manual or new.rule.id in retained_rule_ids
            assert is_fixed or new.action == edited.tree_model.policy.get_action(new.risk)
            if not names_record(old, new):
                assert (new.decision, new.action) == (old.decision, old.action), changes
                assert "thresholds" in changes or new.risk == old.risk, changes
        ruleset = edited


def test_manual_outcome_has_confidence_1_and_the_action_of_certainty():
    original, columns = train_loans()
    rule = min(original.rules, key=lambda rule: rule.risk)
    ruleset = edit_ruleset(original, columns, outcomes={rule.id: "bad"}, overrides=["IF x > 98 THEN good"])
    override, edited_rule = (rule for rule in ruleset.rules if rule.manual)
    assert (override.confidence, override.action) == (1, "approve")
    assert (edited_rule.confidence, edited_rule.action, edited_rule.risk) == (1, "decline", rule.risk)
    decision = ruleset.decide({"x": 0, "z": 0})
    assert (decision.confidence, decision.rule.manual, decision.action) == (1, True, "decline")
    assert decision.probabilities == original.decide({"x": 0, "z": 0}).probabilities


def test_manual_action_survives_retraining_until_the_learnt_action_is_restored():
    original, columns = train_loans()
    rule = min(original.rules, key=lambda rule: rule.risk)
    edited = edit_ruleset(original, columns, outcomes={rule.id: "Refer"})
    [manual_rule] = (rule for rule in edited.rules if rule.manual)
    assert (manual_rule.outcome, manual_rule.action) == (rule.outcome, "refer")
    assert manual_rule.id != rule.id
    retrained = rulewood.retrain(edited, generate_loans(1, 900))
    assert [(rule.id, rule.action) for rule in retrained.rules if rule.manual] == [(manual_rule.id, "refer")]
    assert edit_ruleset(edited, columns, outcomes={manual_rule.id: rule.action}).rules == original.rules
    with pytest.raises(rulewood.DataError, match="The actions are: approve, review, refer, decline"):
        edit_ruleset(original, columns, outcomes={rule.id: "maybe"})


def test_rule_below_a_moved_threshold_retains_its_class_and_action():
    columns = {"x": list(range(100)), "y": ["good"] * 30 + ["bad"] * 70}
    original = rulewood.train(columns, "y", algorithm="c45", positive="bad", band=BANDS)
    moved = edit_ruleset(original, columns, thresholds={0: 89})
    rule = moved.rules[0]
    assert (rule.outcome, rule.action, rule.manual) == ("good", "approve", False)
    assert moved.decide({"x": 0}).confidence == rule.confidence == pytest.approx(1 - rule.risk)
    assert rule.risk == pytest.approx((60 + 2 * 0.7) / 92)
    assert (moved.report.pins.outcomes, moved.report.pins.actions) == ((), {})
    assert edit_ruleset(moved, columns, thresholds={0: original.tree.threshold[0]}).rules == original.rules

    without_bands = edit_ruleset(rulewood.train(columns, "y", algorithm="c45"), columns, thresholds={0: 89})
    assert without_bands.report.pins.retained_outcomes == (1,)
    assert not rulewood.retrain(without_bands, columns).rules[0].manual


def test_two_class_decision_has_a_risk_without_bands():
    decision = rulewood.train(generate_loans(0, 200), "y", algorithm="c45", positive="bad").decide({"x": 1, "z": 1})
    assert (decision.risk, decision.action) == (decision.probabilities["bad"], None)


@pytest.mark.parametrize(("good_count", "expected_action"), [(30, "approve"), (52, "refer"), (88, "approve")])
def test_retraining_releases_a_retained_action_once_the_risk_changes_its_band(good_count, expected_action):
    def generate_columns(good_count):
        return {"x": list(range(100)), "y": ["good"] * good_count + ["bad"] * (100 - good_count)}

    original = rulewood.train(generate_columns(30), "y", algorithm="c45", positive="bad", band=BANDS)
    moved = edit_ruleset(original, generate_columns(30), thresholds={0: 89})
    retrained = rulewood.retrain(moved, generate_columns(good_count))
    assert retrained.tree.threshold[0] == 89
    assert retrained.rules[0].action == expected_action
    assert retrained.report.pins.retained_leaves == ({1} if good_count == 30 else set())
