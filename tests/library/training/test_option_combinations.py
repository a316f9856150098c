"""Rule set invariants and size limits hold for any valid combination of options."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

import rulewood
from rulewood.model.partition_check import check_partition
from tests.library.columns import convert_to_columns, shuffle_rows
from tests.library.naive_matching import find_matching_rules, generate_boundary_records
from tests.support import convert_to_records, generate_training_case

pytestmark = pytest.mark.usefixtures("small_ensembles")

MONOTONIC_SEEDS = [
    seed for seed in range(900) if {"increasing", "decreasing"} & generate_training_case(seed, 60)[1].keys()
]


def assert_limits_hold(rules, options):
    assert len(rules) <= options.get("max_rules", len(rules))
    assert max(len(rule.conditions) for rule in rules) <= options.get("max_conditions", 99)
    assert min(rule.training.rows for rule in rules) >= options.get("min_rows", 0)


def assert_statistics_match_rows(ruleset, columns):
    targets_by_rule_id = defaultdict(list)
    for record in convert_to_records(columns):
        for rule in find_matching_rules(ruleset, record):
            targets_by_rule_id[rule.id].append(record["y"])
    for rule in ruleset.rules:
        targets = targets_by_rule_id[rule.id]
        assert rule.training.rows == len(targets)
        if ruleset.schema.is_regression:
            assert rule.training.mean == pytest.approx(np.mean(targets))
            assert rule.training.spread == pytest.approx(np.std(targets))
        else:
            assert rule.training.correct == targets.count(rule.outcome)


def assert_decisions_match_rules(ruleset, boundary_records, options):
    accepted_records = []
    outcomes = []
    for record in boundary_records:
        matching_rules = find_matching_rules(ruleset, record)
        if not matching_rules:
            assert options["missing"] == "reject"
            with pytest.raises(rulewood.RecordError):
                ruleset.decide(record)
            continue
        [rule] = matching_rules
        decision = ruleset.decide(record)
        assert len(decision.path) <= options.get("max_depth", 999)
        if options["missing"] != "blend":
            assert (decision.rule.id, decision.decision, decision.action) == (rule.id, rule.outcome, rule.action)
        accepted_records.append(record)
        outcomes.append(decision.decision)
    predictions = ruleset.predict(convert_to_columns(accepted_records, boundary_records[0]))
    assert predictions.tolist() == pytest.approx(outcomes)


def assert_split_diagnostics_match_tree(ruleset, columns):
    """Check the path, the children and the weight in the diagnostics of the middle node."""
    tree = ruleset.tree
    node = len(tree.parent) // 2
    diagnostics = ruleset.why(columns, node)
    path_nodes = [0, *(branch.node for branch in diagnostics.path)]
    assert path_nodes[-1] == node
    assert tree.parent[path_nodes[1:]].tolist() == path_nodes[:-1]
    assert [branch.node for branch in diagnostics.branches] == np.flatnonzero(tree.parent == node).tolist()
    assert not any("changed since training" in note for note in diagnostics.notes)

    row_count = len(columns["y"])
    path_fields = [ruleset.schema.fields[tree.field[ancestor]].name for ancestor in path_nodes[:-1]]
    has_fractional_rows = any(None in columns[name] for name in path_fields)
    is_weighted = any("weights and costs" in note for note in diagnostics.notes)
    if node == 0:
        # Row weights and class weights are normalised to a mean of 1.
        assert diagnostics.weight == pytest.approx(row_count, rel=1e-4)
    elif has_fractional_rows or is_weighted:
        assert 0 < diagnostics.weight < row_count
    else:
        subtree_rules = [rule for rule in ruleset.rules if node <= rule.node < tree.subtree_ends[node]]
        assert diagnostics.weight == pytest.approx(sum(rule.training.rows for rule in subtree_rules))


@pytest.mark.parametrize("seed", range(105))
def test_invariants_and_limits_hold(seed):
    columns, options = generate_training_case(seed)
    trained = rulewood.train(columns, "y", **options)
    ruleset = rulewood.RuleSet.from_json(trained.to_json())
    assert ruleset.rules == trained.rules
    assert ruleset.report == trained.report
    check_partition(ruleset.rules, ruleset.schema, options["missing"] == "reject")
    assert len({rule.id for rule in ruleset.rules}) == len(ruleset.rules)
    assert_limits_hold(ruleset.rules, options)
    assert_statistics_match_rows(ruleset, columns)
    boundary_records = generate_boundary_records(ruleset, np.random.default_rng(seed), 60)
    assert_decisions_match_rules(ruleset, boundary_records, options)
    assert_split_diagnostics_match_tree(ruleset, columns)


@pytest.mark.parametrize("seed", range(45))
def test_rules_are_independent_of_row_order(seed):
    columns, options = generate_training_case(seed, row_count=300)
    original = rulewood.train(columns, "y", holdout=0.2, **options)
    shuffled = rulewood.train(shuffle_rows(columns, seed), "y", holdout=0.2, **options)
    assert original.rules == shuffled.rules


@pytest.mark.parametrize("seed", MONOTONIC_SEEDS)
def test_monotonic_constraints_hold_for_any_record(seed):
    columns, options = generate_training_case(seed, 60)
    # Repeating the rows makes splits on noise survive pruning.
    columns = {name: values * 3 for name, values in columns.items()}
    ruleset = rulewood.train(columns, "y", **options)
    direction = "increasing" if "increasing" in options else "decreasing"
    for record in generate_boundary_records(ruleset, np.random.default_rng(seed), 25):
        for name in options[direction]:
            values = sorted(set(columns[name]) - {None}, reverse=direction == "decreasing")
            rules = [rule for value in values for rule in find_matching_rules(ruleset, record | {name: value})]
            for rule, next_rule in pairwise(rules):
                assert rule.risk <= next_rule.risk
                assert (rule.outcome == "k1") <= (next_rule.outcome == "k1")
