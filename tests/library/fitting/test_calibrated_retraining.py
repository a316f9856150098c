"""Check that retraining and edits keep a tuned model's probabilities calibrated and its outcomes consistent."""

import numpy as np
import pytest

import rulewood
from rulewood.data.dataframes import build_table_from_frame
from rulewood.evaluation.paired_comparison import compare_predictions
from rulewood.evaluation.predictions import predict_table
from rulewood.training import Edit, apply_edit


def generate_columns(row_count, seed=0, positive_rate=0.3):
    """Return rows with a risk that rises with `x` and `z`. A longer table starts with the rows of a shorter one."""
    x, z, noise, draws = np.random.default_rng(seed).random((row_count, 4)).T
    risks = positive_rate * (0.2 + 1.1 * (x > 0.5) + 0.8 * (z > 0.7))
    return {"x": x, "z": z, "noise": noise, "y": np.where(draws < risks, "bad", "good")}


def get_rule_ids(ruleset):
    return [rule.id for rule in ruleset.rules]


def edit_ruleset(ruleset, columns, **changes):
    return apply_edit(ruleset.tree_model, Edit(**changes), *build_table_from_frame(columns, "y", ruleset.options))


def compare_rulesets(live, candidate, columns):
    table, _ = build_table_from_frame(columns, "y", candidate.options)
    models = (live.tree_model, candidate.tree_model)
    predictions = tuple(predict_table(model, table) for model in models)
    return compare_predictions(models, predictions, columns["y"].tolist()).score


@pytest.mark.parametrize("options", [{}, {"missing": "blend"}, {"max_rules": 3}, {"prune": "pessimistic"}])
def test_unchanged_rows_give_unchanged_rules_and_probabilities(options):
    columns = generate_columns(1000)
    columns["x"][::9] = np.nan
    previous = rulewood.train(columns, "y", **options)
    retrained = rulewood.retrain(previous, columns)
    assert get_rule_ids(retrained) == get_rule_ids(previous)
    assert retrained.probabilities(columns) == pytest.approx(previous.probabilities(columns))
    assert retrained.report.search == previous.report.search


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("positive_rate", [0.07, 0.3])
def test_outcomes_follow_probabilities_after_more_rows(seed, positive_rate):
    previous = rulewood.train(generate_columns(2000, seed, positive_rate), "y")
    retrained = rulewood.retrain(previous, generate_columns(2200, seed, positive_rate))
    model = retrained.tree_model
    assert model.calibration.shrinkage == retrained.report.search.settings.shrinkage
    assert (model.outcomes == model.policy.choose_classes(model.probabilities))[model.rule_nodes].all()
    assert len(retrained.rules) <= len(previous.rules) + 3


def test_planted_change_is_learnt():
    previous = rulewood.train(generate_columns(2000), "y")
    columns = generate_columns(2200)
    is_changed = (columns["x"] < 0.5) & (columns["noise"] > 0.8)
    columns["y"][is_changed] = "bad"
    assert (rulewood.retrain(previous, columns).predict(columns)[is_changed] == "bad").mean() > 0.95


def test_table_can_cross_the_minimum_size_for_tuning():
    small = rulewood.train(generate_columns(40), "y")
    still_small = rulewood.retrain(small, generate_columns(40))
    assert get_rule_ids(still_small) == get_rule_ids(small)
    assert (still_small.options.algorithm, still_small.tree_model.calibration.shrinkage) == ("tuned", None)
    grown = rulewood.retrain(still_small, generate_columns(1000))
    assert get_rule_ids(grown) == get_rule_ids(rulewood.train(generate_columns(1000), "y"))
    assert rulewood.retrain(grown, generate_columns(40)).tree_model.calibration == grown.tree_model.calibration


def test_manual_outcome_survives_retraining():
    columns = generate_columns(2000)
    previous = rulewood.train(columns, "y")
    safest_rule = min(previous.rules, key=lambda rule: rule.risk)
    edited = edit_ruleset(previous, columns, outcomes={safest_rule.id: "bad"})
    retrained = rulewood.retrain(edited, generate_columns(2200))
    assert min(retrained.rules, key=lambda rule: rule.risk).outcome == "bad"
    assert compare_rulesets(previous, edited, columns).gain < -0.1


@pytest.mark.parametrize("kind", ["thresholds", "collapse", "overrides"])
def test_edit_keeps_the_risks_and_actions_of_other_rules(kind):
    previous = rulewood.train(generate_columns(2000), "y", band={"approve": 0, "refer": 0.2})
    node = int(np.flatnonzero(previous.tree.field >= 0)[-1])
    changes = {
        "thresholds": {node: float(previous.tree.threshold[node]) + 0.02},
        "collapse": (node,),
        "overrides": ("IF noise > 0.9 THEN y = bad",),
    }
    edited = edit_ruleset(previous, generate_columns(2500), **{kind: changes[kind]})
    previous_outputs = {rule.id: (rule.risk, rule.action) for rule in previous.rules}
    kept_rules = [rule for rule in edited.rules if rule.id in previous_outputs]
    assert kept_rules
    assert all((rule.risk, rule.action) == previous_outputs[rule.id] for rule in kept_rules)
    for rule in edited.rules:
        expected_confidence = 1 if rule.override else rule.training.correct / rule.training.rows
        assert rule.confidence == pytest.approx(expected_confidence, abs=0.08)


@pytest.mark.parametrize("positive_rate", [0.04, 0.08, 0.12, 0.45])
@pytest.mark.parametrize("algorithms", [("tuned", "tuned"), ("c45", "tuned"), ("tuned", "c45")])
def test_calibrated_versions_are_compared_by_auc(positive_rate, algorithms):
    live, candidate = (
        rulewood.train(generate_columns(600, seed, positive_rate), "y", algorithm=algorithm)
        for seed, algorithm in enumerate(algorithms)
    )
    assert compare_rulesets(live, candidate, generate_columns(500, 2, positive_rate)).metric == "AUC"


def test_costs_take_precedence_over_auc():
    ruleset = rulewood.train(generate_columns(600), "y", cost={"bad": {"good": 4}})
    assert compare_rulesets(ruleset, ruleset, generate_columns(500, 1)).metric == "cost"
