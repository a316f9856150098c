"""Rounded thresholds, and the text of conditions on 0/1 fields."""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

import rulewood
from rulewood.core.options import Options
from rulewood.data.dataframes import build_table_from_frame
from rulewood.export.rule_text_check import matches_rule
from rulewood.fitting.pipeline import fit_tree
from rulewood.fitting.thresholds import (
    collect_numeric_splits,
    compute_split_gaps,
    find_shortest_decimal,
    round_thresholds,
)
from rulewood.grower.routing import blend_predictions, find_leaves
from rulewood.training.trainer import retrain


def count_digits(number):
    return len(Decimal(repr(float(number))).normalize().as_tuple().digits)


def build_frame(row_count, seed=0, missing_fraction=0.0):
    rng = np.random.default_rng(seed)
    balance = rng.normal(2000, 500, row_count)
    frame = {"balance": balance, "tiny": (balance + rng.normal(0, 300, row_count)) * 1e-12}
    frame["age"] = rng.integers(18, 80, row_count).astype(float)
    score = (balance > 1971.66) * 1 + (frame["age"] > 50) + (frame["tiny"] > 2.3e-9)
    for values in frame.values():
        values[rng.random(row_count) < missing_fraction] = np.nan
    return frame | {"y": np.where(score >= 2, "yes", "no")}


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (1969.31, 1974.02, 1970),
        (1.23456, 1.28765, 1.26),
        (0.1, 0.10001, 0.1),
        (0.99991, 1.0, 0.99995),
        (-0.3123, 0.4567, 0),
        (-1974.02, -1969.31, -1970),
        (1.23456e-9, 1.2412e-9, 1.24e-9),
        (16777216.0, 16777217.0, 16777216),
        (0.1 + 0.2, np.nextafter(0.1 + 0.2, 1).item(), 0.1 + 0.2),
        (1.234e308, 1.7e308, 1.5e308),
    ],
)
def test_shortest_decimal(lower, upper, expected):
    assert find_shortest_decimal(lower, upper) == expected


def test_no_shorter_decimal_is_in_the_gap():
    rng = np.random.default_rng(0)
    for start, width in zip(rng.integers(1, 9000, 200).tolist(), rng.integers(1, 300, 200).tolist(), strict=True):
        lower, upper = start / 1000, (start + width) / 1000
        result = find_shortest_decimal(lower, upper)
        assert lower <= result < upper
        assert count_digits(result) == min(count_digits(number / 1000) for number in range(start, start + width))


@pytest.mark.parametrize("missing", ["route", "blend", "surrogate", "reject"])
def test_rounding_keeps_every_training_row_on_its_path(missing):
    options = Options(algorithm="c45", missing=missing, prune="none")
    table, _ = build_table_from_frame(build_frame(400, missing_fraction=0.2), "y", options)
    tree = fit_tree(table, options)[0].tree
    gaps = compute_split_gaps(tree, table.values, options.uses_blending)
    rounded = round_thresholds(tree, table.schema, gaps)
    assert np.median([count_digits(threshold) for _, threshold in collect_numeric_splits(rounded)]) <= 4
    assert (find_leaves(rounded, table.values) == find_leaves(tree, table.values)).all()
    if options.uses_blending:
        identity = np.eye(len(tree.parent))
        assert (
            blend_predictions(rounded, identity, table.values) == blend_predictions(tree, identity, table.values)
        ).all()

    first, second = (
        compute_split_gaps(tree, values.copy(), options.uses_blending) for values in np.hsplit(table.values, 2)
    )
    assert np.array_equal(first.merge_with(second), gaps)


@pytest.mark.parametrize("row_count", [40, 400])
def test_default_rounds_thresholds_unless_the_option_is_set(row_count):
    frame = build_frame(row_count)
    splits = collect_numeric_splits(rulewood.train(frame, "y").tree)
    assert max(count_digits(threshold) for _, threshold in splits) <= 5
    assert all(threshold.is_integer() for field_index, threshold in splits if field_index == 2)
    for field_index, threshold in collect_numeric_splits(rulewood.train(frame, "y", thresholds="value").tree):
        assert threshold in list(frame.values())[field_index]


def test_retraining_rounds_only_new_thresholds():
    frame = build_frame(600)
    frame["y"] = frame["balance"] > 1971.66
    ruleset = rulewood.train(frame, "y", complexity=0.01)
    threshold = frame["balance"][~frame["y"]].max()
    tree = replace(ruleset.tree, threshold=np.array([threshold, np.nan, np.nan]))
    ruleset = rulewood.RuleSet(replace(ruleset.tree_model, tree=tree), None, ruleset.report)
    frame["y"] &= frame["balance"] < 2512.3456
    root_threshold, new_threshold = (value for value in retrain(ruleset, frame).tree.threshold if np.isfinite(value))
    assert root_threshold == threshold
    assert count_digits(new_threshold) <= 4


def test_timestamp_threshold_is_a_whole_day():
    times = ["2024-03-01T09:31:17", "2024-03-03T18:02:55"] * 30
    ruleset = rulewood.train({"time": times, "y": ["a", "b"] * 30}, "y")
    assert ruleset.rules[0].text == "IF time <= 2024-03-03T00:00:00 THEN y = a"


INDICATOR_FRAME = {"female": [0, 1] * 30, "y": ["a", "b"] * 30}


def test_indicator_conditions_are_true_of_other_numbers():
    ruleset = rulewood.train(INDICATOR_FRAME, "y")
    assert [rule.text for rule in ruleset.rules] == ["IF female = 0 THEN y = a", "IF female != 0 THEN y = b"]
    for value, test in [(0, "= 0"), (1, "!= 0"), (0.5, "!= 0"), (7, "!= 0"), (-0.01, "<= 0")]:
        assert ruleset.decide({"female": value}).path[0].test == f"female {test}"
    for rule in ruleset.rules:
        assert matches_rule(rule.text.replace("female ", "female"), rule, ruleset.schema)
        assert not matches_rule(re.sub("!?= 0", "= 1", rule.text), rule, ruleset.schema)


@pytest.mark.parametrize("options", [{"numeric": "female"}, {"algorithm": "c45"}])
def test_indicator_is_written_as_a_range(options):
    assert rulewood.train(INDICATOR_FRAME, "y", **options).rules[0].text == "IF female <= 0 THEN y = a"


def test_indicator_remains_a_number():
    overrides = ["IF female > 2 THEN a", "IF female != 0 THEN b", "IF female <= 0 THEN a"]
    ruleset = rulewood.train(INDICATOR_FRAME, "y", increasing="female", positive="b", override=overrides)
    assert [rule.conditions[0].text for rule in ruleset.rules[:3]] == ["female > 2", "female > 0", "female <= 0"]

    counts = {"female": [0, 1, 0, 3] * 15, "y": INDICATOR_FRAME["y"]}
    ruleset = rulewood.train(INDICATOR_FRAME, "y")
    assert retrain(ruleset, INDICATOR_FRAME).rules[0].text == ruleset.rules[0].text
    assert [rule.id for rule in retrain(ruleset, counts).rules] == [rule.id for rule in ruleset.rules]
