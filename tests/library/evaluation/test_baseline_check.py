"""A report says when the rules are no better than the baseline, and only then."""

import numpy as np
import pytest

import rulewood
from rulewood.evaluation import Report

FAILURE = "no better than the baseline"


def train_on_rates(low_rate, high_rate, **options):
    """Train on 3,000 rows whose rate of `churned` depends only on `plan`."""
    generator = np.random.default_rng(0)
    is_basic = generator.random(3000) < 0.5
    columns = {
        "plan": np.where(is_basic, "basic", "plus").tolist(),
        "noise": generator.random(3000).tolist(),
        "churned": np.where(generator.random(3000) < np.where(is_basic, high_rate, low_rate), "yes", "no").tolist(),
    }
    return rulewood.train(columns, "churned", holdout=0.3, **options)


def test_useful_model_has_no_warning():
    ruleset = train_on_rates(0.1, 0.7)
    assert ruleset.report.evaluation.warnings == ()
    assert ruleset.report.unused_fields == ("noise",)


def test_useful_ranking_with_one_decision_points_to_bands_and_costs():
    (warning,) = train_on_rates(0.05, 0.35).report.evaluation.warnings
    assert FAILURE not in warning
    assert all(text in warning for text in ("decide no for all", "--band", "--cost"))
    assert train_on_rates(0.05, 0.35, band=["keep=0", "call=0.2"]).report.evaluation.warnings == ()


@pytest.mark.parametrize(
    ("high_rate", "options", "advice"),
    [
        (0.05, {}, "Add fields"),
        (0.35, {"algorithm": "c45"}, "--algorithm tuned"),
        (0.9, {"max_rules": 1}, "--max-rules"),
    ],
)
def test_failure_names_its_cause(high_rate, options, advice):
    ruleset = train_on_rates(0.05, high_rate, **options)
    (warning,) = ruleset.report.evaluation.warnings
    assert FAILURE in warning
    assert advice in warning
    assert FAILURE in ruleset._repr_html_()


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize("has_signal", [False, True])
def test_other_targets_are_compared_with_their_baseline(is_regression, has_signal):
    generator = np.random.default_rng(1)
    values = generator.random(600)
    targets = 3 * (values if has_signal else generator.random(600))
    columns = {"x": values.tolist(), "y": targets.tolist() if is_regression else [f"c{int(y)}" for y in targets]}
    warnings = rulewood.train(columns, "y", holdout=0.3).report.evaluation.warnings
    assert [FAILURE in warning for warning in warnings] == ([] if has_signal else [True])


def test_report_without_the_optional_fields_opens():
    report = train_on_rates(0.1, 0.7).report
    stored = report.model_dump(mode="json", exclude={"unused_fields": True, "evaluation": {"risk", "warnings"}})
    evaluation = Report.model_validate(stored).evaluation
    assert evaluation.has_two_classes
    assert evaluation.auc == report.evaluation.auc
