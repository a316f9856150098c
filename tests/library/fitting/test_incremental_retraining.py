"""Retraining with a previous rule set as the warm start."""

from collections import Counter

import numpy as np
import pytest

import rulewood
from rulewood.core.errors import DataError
from rulewood.fitting.constraints import describe_constraint_violations
from rulewood.model.partition_check import check_partition
from tests.library.columns import select_rows
from tests.library.editing import edit_ruleset
from tests.support import convert_to_records, generate_order_columns, generate_training_case


def collect_rule_ids(ruleset, substring=""):
    """Return the ids of the rules whose text contains `substring`. There must be at least one."""
    rule_ids = {rule.id for rule in ruleset.rules if substring in rule.text}
    assert rule_ids, f"No rule contains {substring!r}."
    return rule_ids


def find_last_split(ruleset, field_name):
    field_index = [field.name for field in ruleset.schema.fields].index(field_name)
    return np.flatnonzero(ruleset.tree.field == field_index)[-1]


@pytest.mark.parametrize("seed", range(42))
def test_invariants_hold_and_counts_are_current_for_any_options(seed, small_ensembles):
    columns, options = generate_training_case(seed, row_count=300)
    previous = rulewood.train(select_rows(columns, slice(120)), "y", **options)
    current_columns = select_rows(columns, slice(seed % 2 * 60, None))
    ruleset = rulewood.retrain(previous, current_columns)
    check_partition(ruleset.rules, ruleset.schema, options["missing"] == "reject")
    assert rulewood.RuleSet.from_json(ruleset.to_json()).rules == ruleset.rules
    assert describe_constraint_violations(ruleset.tree_model) == []
    assert max(len(rule.conditions) for rule in ruleset.rules) <= options.get("max_conditions", 99)
    if options["missing"] in ("route", "surrogate"):
        counts_by_rule_id = Counter(ruleset.decide(record).rule.id for record in convert_to_records(current_columns))
        for rule in ruleset.rules:
            assert rule.training.rows == counts_by_rule_id[rule.id]
    reversed_columns = select_rows(current_columns, slice(None, None, -1))
    assert str(rulewood.retrain(previous, reversed_columns)) == str(ruleset)


@pytest.mark.parametrize("options", [{}, {"algorithm": "cart"}, {"algorithm": "auto"}, {"cost": {"bad": {"good": 5}}}])
def test_rows_from_the_same_distribution_keep_rules_and_update_statistics(options, small_ensembles):
    columns = generate_order_columns(4400)
    previous = rulewood.train(select_rows(columns, slice(4000)), "y", **options)
    previous_ids = collect_rule_ids(previous)
    ruleset = rulewood.retrain(previous, columns)
    assert sum(rule.training.rows for rule in ruleset.rules) == 4400
    assert sum(rule.training.rows for rule in ruleset.rules if rule.id in previous_ids) >= 0.9 * 4400


def test_drift_in_one_segment_changes_only_its_rules():
    columns = generate_order_columns(4000, label_noise=0)
    previous = rulewood.train(columns, "y")
    columns["y"][(columns["channel"] == "shop") & (columns["other"] > 0.5)] = "bad"
    ruleset = rulewood.retrain(previous, columns)
    assert (ruleset.predict(columns) == columns["y"]).all()
    assert collect_rule_ids(ruleset, "web") == collect_rule_ids(previous, "web")


def test_split_is_removed_when_its_signal_disappears():
    columns = generate_order_columns(4000, label_noise=0)
    previous = rulewood.train(columns, "y")
    columns["y"][columns["channel"] == "phone"] = "good"
    assert "hour" in str(previous)
    assert "hour" not in str(rulewood.retrain(previous, columns))


@pytest.mark.parametrize(("new_threshold", "expected", "keeps_ids"), [(702, "good", True), (500, "bad", False)])
def test_threshold_moves_only_on_significant_evidence(new_threshold, expected, keeps_ids):
    columns = generate_order_columns(9000, label_noise=0)
    previous = rulewood.train(columns, "y")
    is_web = columns["channel"] == "web"
    columns["y"][is_web] = np.where(columns["amount"][is_web] > new_threshold, "bad", "good")
    ruleset = rulewood.retrain(previous, columns)
    assert ruleset.decide({"amount": 510, "channel": "web", "hour": 9}).decision == expected
    assert (collect_rule_ids(ruleset) == collect_rule_ids(previous)) == keeps_ids


@pytest.mark.parametrize(("missing_count", "expected"), [(3, "low"), (200, "high")])
def test_missing_values_change_branch_only_on_significant_evidence(missing_count, expected):
    x = np.arange(2000.0)
    y = np.where(x < 1500, "low", "high").astype(object)
    previous = rulewood.train({"x": x, "y": y}, "y")
    current_columns = {"x": np.append(x, [np.nan] * missing_count), "y": np.append(y, ["high"] * missing_count)}
    assert rulewood.retrain(previous, current_columns).decide({"x": None}).decision == expected


@pytest.mark.parametrize("algorithm", ["c45", "cart"])
def test_added_and_removed_categories_and_classes_keep_other_rules(algorithm):
    columns = generate_order_columns(3000, label_noise=0)
    previous = rulewood.train(columns, "y", algorithm=algorithm)
    columns["channel"][:100] = "app"
    columns["y"][:100] = "fraud"
    columns["channel"][100] = "fax"
    ruleset = rulewood.retrain(previous, columns)
    assert collect_rule_ids(previous, "channel") < collect_rule_ids(ruleset)
    assert ruleset.decide({"channel": "app", "amount": 5, "hour": 9}).decision == "fraud"
    assert ruleset.decide({"channel": "fax", "amount": 5, "hour": 9}).notes[0].kind == "unseen"

    two_channel_columns = select_rows(columns, np.isin(columns["channel"], ["web", "phone"]))
    assert collect_rule_ids(rulewood.retrain(previous, two_channel_columns)) & collect_rule_ids(previous)


def test_regression_outcomes_are_updated_under_the_same_ids():
    columns = generate_order_columns(3000, label_noise=0)
    columns["y"] = (columns["y"] == "bad") * 100 + np.random.default_rng(1).normal(size=3000)
    previous = rulewood.train(columns, "y")
    ruleset = rulewood.retrain(previous, columns | {"y": columns["y"] + 7})
    previous_outcomes = {rule.id: rule.outcome for rule in previous.rules}
    retained_rules = [rule for rule in ruleset.rules if rule.id in previous_outcomes]
    assert sum(rule.training.rows for rule in retained_rules) > 2700
    for rule in retained_rules:
        assert rule.outcome - previous_outcomes[rule.id] == pytest.approx(7, abs=0.01)


def test_pinned_edits_survive_two_retrainings_on_contrary_data():
    columns = generate_order_columns(6000, label_noise=0)
    initial_columns = select_rows(columns, slice(2000))
    trained = rulewood.train(initial_columns, "y", override="IF amount < 3 THEN bad")
    shop_rule = next(rule for rule in trained.rules if "shop" in rule.text)
    thresholds = {find_last_split(trained, "amount"): 900}
    previous = edit_ruleset(trained, initial_columns, outcomes={shop_rule.id: "bad"}, thresholds=thresholds)
    previous = edit_ruleset(previous, initial_columns, collapse=[find_last_split(trained, "hour")])
    intermediate = rulewood.retrain(previous, select_rows(columns, slice(4000)))
    ruleset = rulewood.retrain(intermediate, columns)
    assert len(ruleset.report.pins.nodes) == 3
    for substring in ("shop", "amount < 3", "amount > 900"):
        assert collect_rule_ids(previous, substring) <= collect_rule_ids(ruleset)
    assert ruleset.tree.field[ruleset.report.pins.collapsed[0]] == -1


def test_pinned_threshold_is_not_undone_by_a_descendant_split():
    columns = generate_order_columns(6000, label_noise=0)
    initial_columns = select_rows(columns, slice(2000))
    trained = rulewood.train(initial_columns, "y")
    previous = edit_ruleset(trained, initial_columns, thresholds={find_last_split(trained, "amount"): 600})
    ruleset = rulewood.retrain(previous, columns)
    assert ruleset.decide({"amount": 650, "channel": "web", "hour": 9}).decision == "bad"


def test_rule_without_rows_loses_its_outcome():
    columns = generate_order_columns(3000, label_noise=0)
    columns["y"][columns["amount"] < 50] = "tiny"
    previous = rulewood.train(columns, "y")
    ruleset = rulewood.retrain(previous, select_rows(columns, columns["amount"] >= 50))
    assert "tiny" in str(previous)
    assert "tiny" not in str(ruleset)


def test_restoring_the_learnt_outcome_unpins_a_rule():
    columns = generate_order_columns(2000, label_noise=0)
    trained = rulewood.train(columns, "y")
    rule = trained.rules[0]
    opposite_outcome = "bad" if rule.outcome == "good" else "good"
    pinned = edit_ruleset(trained, columns, outcomes={rule.id: opposite_outcome})
    assert pinned.report.pins.outcomes == (rule.node,)
    restored = edit_ruleset(pinned, columns, outcomes={pinned.rules[0].id: rule.outcome})
    assert restored.report.pins.nodes == []


def test_field_used_by_a_split_is_required():
    columns = generate_order_columns(500)
    previous = rulewood.train(columns, "y")
    with pytest.raises(DataError, match='no column "amount"'):
        rulewood.retrain(previous, {name: columns[name] for name in ("hour", "channel", "y")})
