"""Options that control the choice of splits."""

import pytest

import rulewood
from tests.support import WEATHER


def test_c45_can_group_categories():
    columns = {"region": ["north", "east", "south", "west"] * 10, "y": list("aabb") * 10}
    assert "IF region in (east, north) THEN y = a" in str(rulewood.train(columns, "y", algorithm="c45", grouping=True))


def test_midpoint_of_two_dates_is_a_date():
    columns = {"day": ["2024-03-01", "2024-03-04"] * 4, "y": ["a", "b"] * 4}
    ruleset = rulewood.train(columns, "y", thresholds="midpoint")
    assert ruleset.rules[0].text == "IF day <= 2024-03-02 THEN y = a"
    assert ruleset.predict({"day": ["2024-03-02", "2024-03-03"]}).tolist() == ["a", "b"]


@pytest.mark.parametrize(("min_gain", "rule_count"), [(0.24, 5), (0.25, 1)])
def test_min_gain_stops_splitting(min_gain, rule_count):
    assert len(rulewood.train(WEATHER, "play", algorithm="id3", min_gain=min_gain).rules) == rule_count


def test_monotonic_constraint_selects_the_best_permitted_split():
    columns = {"x": list(range(100)) * 3, "y": [x < 20 or x >= 85 for x in range(100)] * 3}
    rules = rulewood.train(columns, "y", increasing="x").rules
    assert [rule.text for rule in rules] == ["IF x <= 84 THEN y = false", "IF x > 84 THEN y = true"]
