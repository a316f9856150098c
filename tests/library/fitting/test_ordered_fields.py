"""Ordered categories: their declaration, their splits and their text."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rulewood
from rulewood.core.category_orders import format_category_order, parse_category_orders
from rulewood.core.errors import DataError
from rulewood.export.rule_text_check import matches_rule
from rulewood.training.trainer import retrain

SIZES = ["XS", "S", "M", "L", "XL", "XXL"]
ORDINAL = {"size": SIZES}


def build_frame(seed=0, positive_sizes=("S", "L", "XL"), missing_fraction=0.0):
    rng = np.random.default_rng(seed)
    ranks = rng.integers(1, len(SIZES), 300)  # No row has the size XS.
    sizes = np.array(SIZES, object)[ranks]
    target = np.isin(sizes, positive_sizes)
    sizes[rng.random(300) < missing_fraction] = None
    return {"size": sizes.tolist(), "width": ranks + rng.normal(0, 3, 300), "y": target}


def has_only_range_splits(ruleset):
    tree = ruleset.tree
    splits = [tree.get_split(node) for node in np.flatnonzero(tree.field == 0)]
    assert splits
    categories = ruleset.schema.fields[0].categories
    return list(categories) == SIZES and all(np.count_nonzero(np.diff(split.slot_children)) <= 1 for split in splits)


@pytest.mark.parametrize(
    "options",
    [
        *({"algorithm": name} for name in ("tuned", "c45", "id3", "cart", "auto")),
        *({"missing": name} for name in ("blend", "surrogate", "reject")),
        {"max_rules": 5},
    ],
    ids=str,
)
def test_splits_are_ranges_after_training_and_retraining(options, small_ensembles):
    ruleset = rulewood.train(build_frame(missing_fraction=0.1), "y", ordinal=ORDINAL, **options)
    assert has_only_range_splits(ruleset)
    assert has_only_range_splits(retrain(ruleset, build_frame(1, ("S", "XL"), 0.1)))
    for rule in ruleset.rules:
        assert matches_rule(rule.text, rule, ruleset.schema), rule.text


def test_conditions_read_as_ranges_and_parse_as_overrides():
    frame = build_frame(positive_sizes=("M", "L", "XL"))
    ruleset = rulewood.train(frame, "y", ordinal="size = XS, S, M, L, XL, XXL")
    assert [rule.conditions[0].text for rule in ruleset.rules] == ["size <= S", "M <= size <= XL", "size = XXL"]
    assert ruleset.decide({"size": "xs"}).rule.id == ruleset.rules[0].id
    assert [rule.id for rule in retrain(ruleset, frame).rules] == [rule.id for rule in ruleset.rules]
    overridden = rulewood.train(frame, "y", ordinal=ORDINAL, override=[rule.text for rule in ruleset.rules])
    assert [rule.conditions[0].values for rule in overridden.rules[:3]] == [
        rule.conditions[0].values for rule in ruleset.rules
    ]
    with pytest.raises(DataError, match='"huge" is not in the order of "size"'):
        rulewood.train(frame, "y", ordinal=ORDINAL, override="IF size < huge THEN true")


def test_numeric_categories_are_listed():
    frame = {"grade": [3, 2, 1] * 20, "y": ["a", "a", "b"] * 20}
    assert rulewood.train(frame, "y", ordinal="grade = 3, 2, 1").rules[0].text == "IF grade in (3, 2) THEN y = a"


def test_monotonic_constraint_follows_the_order():
    frame = build_frame(positive_sizes=("M", "XL", "XXL"))
    ruleset = rulewood.train(frame, "y", ordinal=ORDINAL, increasing="size", positive=True, ignore="width")
    risks = [ruleset.decide({"size": size}).probabilities[True] for size in SIZES]
    assert risks == sorted(risks)
    assert risks[0] < risks[-1]


def test_order_comes_from_the_dtype():
    frame = build_frame()
    categorical = pd.DataFrame(frame | {"size": pd.Categorical(frame["size"], SIZES, ordered=True)})
    assert has_only_range_splits(retrain(rulewood.train(categorical, "y"), frame))
    assert has_only_range_splits(rulewood.train(categorical, "y", algorithm="c45", ordinal="size"))
    assert not has_only_range_splits(rulewood.train(categorical, "y", algorithm="c45"))
    assert not has_only_range_splits(rulewood.train(categorical, "y", nominal="size"))
    enum = pl.DataFrame(frame).cast({"size": pl.Enum(SIZES)})
    assert has_only_range_splits(rulewood.train(enum, "y", ordinal="size"))
    assert not has_only_range_splits(rulewood.train(enum, "y"))


@pytest.mark.parametrize(
    ("ordinal", "message"),
    [
        ("size = S, M, L, XL", 'not in its order: "XXL"'),
        ("size = S, M, S", 'lists "S" more than once'),
        ("size = S, M, s", 'one value twice, as "S" and "s"'),
        ("size = S, , M", "blank value"),
        ('size = "S, M', "invalid quoted string"),
        ("sise = S, M", 'no column "sise"'),
        ("size", "has no order"),
        (["size = S", "size = M"], "twice"),
        ({"size": "S, M"}, "needs a list"),
        ("y = true, false", "both ordinal and the target"),
    ],
)
def test_invalid_declarations(ordinal, message):
    with pytest.raises(DataError, match=message):
        rulewood.train(build_frame(), "y", ordinal=ordinal)


def test_declaration_round_trips():
    rng = np.random.default_rng(0)
    for _ in range(200):
        name, *categories = (
            "".join(rng.permutation([*rng.choice(list(' ,="\\\n<é'), 3), str(index)])) for index in range(4)
        )
        assert parse_category_orders([format_category_order(name, categories)]) == {name: tuple(categories)}
