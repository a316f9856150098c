"""The sentences that describe the tuned settings, and the wording of a count of 1."""

import numpy as np
import pytest

import rulewood
from rulewood.evaluation import describe_tuning, format_row_weight

X_VALUES = list(range(200))


def describe_with_settings(y, **settings):
    """Return the description of a model of `y` whose tuned settings are replaced by `settings`."""
    report = rulewood.train({"x": X_VALUES, "y": y}, "y").report
    search = report.search.model_copy(update={"settings": report.search.settings.model_copy(update=settings)})
    return describe_tuning(report.model_copy(update={"search": search}))


def test_classifier_states_pruning_strength_and_shrinkage():
    text = describe_with_settings([x > 99 for x in X_VALUES], rule_penalty=2.5, shrinkage=0.25)
    assert "Pruning strength 2.5:" in text
    assert "Shrinkage 0.25: a split with weak evidence" in text


def test_regression_states_the_unit_of_its_pruning_strength():
    text = describe_with_settings([x / 3 for x in X_VALUES], rule_penalty=2.5)
    assert "squared error, in units of the target's variance" in text
    assert "Shrinkage" not in text


def test_zero_penalty_is_not_stated_as_a_requirement():
    assert "no pruning penalty" in describe_with_settings([x > 99 for x in X_VALUES], rule_penalty=0)


def test_single_rule_has_no_shrinkage_or_pruning_strength():
    text = describe_with_settings((np.random.default_rng(0).random(200) < 0.5).tolist())
    assert text.endswith("per branch. No split was kept, so the tree is a single rule.")


@pytest.mark.parametrize(("weight", "expected"), [(1.00001, "1 row"), (1.5, "1.5 rows"), (1200, "1,200 rows")])
def test_row_weight_is_singular_only_for_one(weight, expected):
    assert format_row_weight(weight) == expected


@pytest.mark.parametrize(("token_count", "expected"), [(1, "1 value was read"), (2, "2 values were read")])
def test_warning_about_unparsed_values_agrees_with_their_count(token_count, expected):
    x = ["refused"] * token_count + [str(value) for value in X_VALUES[token_count:]]
    report = rulewood.train({"x": x, "y": [value > 99 for value in X_VALUES]}, "y", algorithm="c45").report
    [warning] = next(role.warnings for role in report.columns if role.name == "x")
    assert warning.startswith(expected)
