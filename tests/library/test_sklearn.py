"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewood.sklearn import RuleClassifier, RuleRegressor
from tests.support import WEATHER


@parametrize_with_checks([RuleClassifier(), RuleRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_data_frame_keeps_its_names_categories_and_labels():
    frame = pd.DataFrame(WEATHER)
    features = frame.drop(columns="play")
    labels = frame["play"].map({"no": 10, "yes": 9})
    model = RuleClassifier().fit(features, labels)
    assert model.ruleset_.rules[0].text == "IF outlook = overcast THEN play = 9"
    assert (model.predict(features) == labels).all()
    assert (model.classes_[model.predict_proba(features).argmax(axis=1)] == labels).all()
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_integer_sample_weights_do_not_cause_overfitting():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2))
    y = (x[:, 0] > 0) * 3 + rng.normal(size=1000)
    weights = rng.integers(1, 6, 1000)
    assert 2 <= len(RuleRegressor().fit(x, y, weights).ruleset_.rules) < 6


def test_integer_sample_weights_count_as_rows():
    ruleset = RuleClassifier().fit([[0], [1]], ["a", "b"], [3, 5]).ruleset_
    assert [rule.training.rows for rule in ruleset.rules] == [3, 5]


@pytest.mark.parametrize("estimator_class", [RuleClassifier, RuleRegressor])
def test_estimator_works_in_a_pipeline_and_grid_search(estimator_class):
    rng = np.random.default_rng(0)
    x = rng.random((300, 3))
    y = (x[:, 0] > 0.5) + 2.0 * (x[:, 1] > 0.5)
    x[rng.random(x.shape) < 0.02] = np.nan
    pipeline = make_pipeline(SimpleImputer(), estimator_class())
    parameter = f"{estimator_class.__name__.lower()}__max_rules"
    search = GridSearchCV(pipeline, {parameter: [2, 4]}, cv=3).fit(x, y)
    assert search.best_params_ == {parameter: 4}
    assert search.best_score_ > 0.85
