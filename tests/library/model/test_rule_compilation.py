"""Rules are equivalent to the tree, partition the input space, and have correct statistics."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import rulewood
from rulewood.model.partition_check import check_partition
from tests.library.columns import shuffle_rows
from tests.support import WEATHER, convert_to_records, declare_column_kinds, generate_random_columns


def test_weather_rules_ids_and_statistics():
    ruleset = rulewood.train(WEATHER, target="play")
    assert [rule.text for rule in ruleset.rules] == [
        "IF outlook = overcast THEN play = yes",
        "IF outlook = rainy AND windy = false THEN play = yes",
        "IF outlook = rainy AND windy = true THEN play = no",
        "IF outlook = sunny AND humidity <= 75 THEN play = yes",
        "IF outlook = sunny AND humidity > 75 THEN play = no",
    ]
    assert (ruleset.tree.size, ruleset.tree.leaves) == (8, 5)
    rule = ruleset.rules[-1]
    assert rule.id == "e58ae8f60c57", "stored ids must never change"
    assert rule.confidence == pytest.approx((3 + 2 * 5 / 14) / 5)
    statistics = rule.training
    assert (statistics.rows, statistics.correct, statistics.class_counts) == (3, 3, {"no": 3, "yes": 0})
    assert (statistics.coverage, statistics.lift) == pytest.approx((3 / 14, 14 / 5))
    assert statistics.interval == pytest.approx((0.4385, 1), abs=1e-4)
    assert statistics.pessimistic_error == pytest.approx(1 - 0.25 ** (1 / 3))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("algorithm", ["tuned", "c45"])
def test_class_counts_match_the_rows_that_fire_each_rule(seed, algorithm):
    columns = generate_random_columns(seed)
    ruleset = rulewood.train(columns, "y", algorithm=algorithm, **declare_column_kinds(columns))
    counts = Counter((ruleset.decide(record).rule.id, record["y"]) for record in convert_to_records(columns))
    for rule in ruleset.rules:
        assert rule.training.class_counts == {outcome: counts[rule.id, outcome] for outcome in ruleset.schema.classes}
        assert rule.training.correct == rule.training.class_counts[rule.outcome]
        if ruleset.tree_model.calibration.shrinkage:
            # The outcome follows the shrunk probabilities, so it may differ from the majority of a few rows.
            assert rule.training.correct > 0
        else:
            assert rule.training.correct == max(rule.training.class_counts.values())
        assert len({condition.field for condition in rule.conditions}) == len(rule.conditions)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("algorithm", ["tuned", "c45"])
def test_rules_and_node_weights_are_independent_of_row_order(seed, algorithm):
    columns = generate_random_columns(seed, row_count=1200, missing_fraction=0.2)
    original = rulewood.train(columns, "y", algorithm=algorithm, holdout=0.2)
    shuffled = rulewood.train(shuffle_rows(columns, seed), "y", algorithm=algorithm, holdout=0.2)
    assert original.rules == shuffled.rules
    assert (original.tree.weights == shuffled.tree.weights).all()


def test_bounds_on_one_field_merge_in_the_rule_but_not_in_the_path():
    ruleset = rulewood.train({"x": [1, 2, 3, 4, 5, 6] * 5, "y": list("aabbaa") * 5}, "y")
    decision = ruleset.decide({"x": 3})
    assert decision.rule.text == "IF 2 < x <= 4 THEN y = b"
    assert [step.test for step in decision.path] == ["x > 2", "x <= 4"]


def test_empty_branches_share_one_rule_with_the_parent_probabilities():
    rows = [("p", "a", "yes")] * 6 + [("p", "b", "no")] * 4 + [("q", category, "maybe") for category in "abcd"] * 6
    s, t, y = zip(*rows, strict=True)
    ruleset = rulewood.train({"s": s, "t": t, "y": y}, "y", algorithm="c45")
    [empty_rule] = [rule for rule in ruleset.rules if rule.empty]
    assert empty_rule.text == "IF s = p AND t in (c, d) THEN y = yes"
    assert (empty_rule.training.rows, empty_rule.training.interval) == (0, None)
    assert ruleset.tree.leaves == 5
    assert ruleset.decide({"s": "p", "t": "d"}).confidence == pytest.approx((6 + 2 * 6 / 34) / 12)


@pytest.mark.parametrize("seed", [0, 23, 27, 28, 47, 50, 52, 125, 133])  # These seeds produce an empty rule.
def test_empty_rule_has_the_outcome_of_its_parent_node(seed):
    ruleset = rulewood.train(generate_random_columns(seed, row_count=300, missing_fraction=0.3), "y", algorithm="c45")
    empty_nodes = [rule.node for rule in ruleset.rules if rule.empty]
    assert empty_nodes
    outcomes = ruleset.tree_model.outcomes
    for node in empty_nodes:
        parent = ruleset.tree.parent[node]
        parent_counts = ruleset.tree_model.training_counts.counts[parent]
        # If the parent's classes tie (seed 125), each node breaks the tie with its own fractional weights.
        assert parent_counts[outcomes[node]] == parent_counts[outcomes[parent]] == parent_counts.max()


@pytest.mark.parametrize("seed", range(10))
def test_empty_rule_predicts_the_majority_class_of_its_parent_node(seed):
    # Where s = p, only two of the four categories of t occur, so the split on t has empty branches.
    # The majority class there differs from that of the root, and its class index depends on the seed.
    rng = np.random.default_rng(seed)
    parent_majority, parent_minority, root_majority = rng.permutation(["k0", "k1", "k2"]).tolist()
    categories = rng.permutation(list("abcd")).tolist()
    rows = [("p", categories[0], parent_majority)] * rng.integers(25, 35)
    rows += [("p", categories[1], parent_minority)] * rng.integers(10, 20)
    rows += [("q", category, root_majority) for category in categories] * 30
    rows += [("p", None, parent_minority)] * rng.integers(4)
    s, t, y = zip(*rows, strict=True)
    ruleset = rulewood.train({"s": s, "t": t, "y": y}, "y", algorithm="c45")
    [empty_rule] = [rule for rule in ruleset.rules if rule.empty]
    assert empty_rule.outcome == parent_majority


def test_unchanged_rule_keeps_its_id():
    repeated_columns = {name: values * 3 for name, values in reversed(WEATHER.items())}
    original_ids = {rule.text: rule.id for rule in rulewood.train(WEATHER, "play").rules}
    new_ids = {rule.text: rule.id for rule in rulewood.train(repeated_columns, "play").rules}
    text = "IF outlook = overcast THEN play = yes"
    assert original_ids[text] == new_ids[text]
    assert len(set(new_ids.values())) == len(new_ids)


def test_single_leaf_compiles_to_an_unconditional_rule():
    ruleset = rulewood.train({"x": [1, 2, 1, 2, 1], "y": list("aabba")}, "y")
    assert str(ruleset) == "IF TRUE THEN y = a"
    assert ruleset.decide({"x": 1}).path == []


@pytest.mark.parametrize(
    "change",
    [{"at_most": 74}, {"at_most": 76}, {"takes_unknown": True}, {"above": 80}, "drop", "repeat"],
    ids=str,
)
def test_partition_check_detects_gaps_and_overlaps(change):
    ruleset = rulewood.train(WEATHER, "play")
    rules = list(ruleset.rules)
    rule = rules.pop(3)
    if change == "repeat":
        rules += [rule, rule]
    elif change != "drop":
        conditions = rule.conditions[0], replace(rule.conditions[1], **change)
        rules.append(replace(rule, conditions=conditions))
    with pytest.raises(rulewood.RulewoodError, match="gap or overlap"):
        check_partition(rules, ruleset.schema)
