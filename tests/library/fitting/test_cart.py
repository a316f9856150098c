"""Compare CART with scikit-learn, on values that are exact in float32 and nodes that are too large for ties."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulewood
from tests.support import load_reference_dataset


def generate_regression_data(seed, row_count=2000):
    """Return features of shape (row_count, 4), targets and row weights."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-4000, 4000, (row_count, 4)) / 1024
    y = np.sin(x[:, 0]) + x[:, 1] * (x[:, 2] > 0) / 3 + rng.normal(0, 0.3, row_count)
    weights = rng.uniform(0.2, 3, row_count)
    return x, y, weights


def name_columns(x):
    return {f"x{index}": column for index, column in enumerate(x.T)}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("criterion", "sklearn_criterion"), [("gini", "gini"), ("gain", "entropy")])
def test_classification_matches_sklearn(seed, criterion, sklearn_criterion):
    x, y, _ = generate_regression_data(seed)
    x_test, _, _ = generate_regression_data(99)
    y = np.digitize(y, [-0.5, 0.5])
    ruleset = rulewood.train(
        name_columns(x) | {"y": y}, "y", algorithm="cart", criterion=criterion, prune="none", max_depth=4, min_branch=40
    )
    estimator = DecisionTreeClassifier(criterion=sklearn_criterion, max_depth=4, min_samples_leaf=40).fit(x, y)
    thresholds = ruleset.tree.threshold[ruleset.tree.field >= 0]
    expected_thresholds = estimator.tree_.threshold[estimator.tree_.feature >= 0]
    assert sorted(thresholds) == sorted(expected_thresholds)
    # The predictions can differ in leaves whose classes are tied.
    assert (ruleset.predict(name_columns(x_test)) == estimator.predict(x_test)).mean() > 0.97


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("complexity", [0, 0.001, 0.02])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_regression_matches_sklearn(seed, complexity, is_weighted):
    x, y, weights = generate_regression_data(seed)
    x_test, _, _ = generate_regression_data(99)
    if not is_weighted:
        weights = np.ones(len(y))
    columns = name_columns(x) | {"y": y, "w": weights}
    ruleset = rulewood.train(
        columns, "y", algorithm="cart", weight="w", complexity=complexity, max_depth=5, min_branch=30
    )
    ccp_alpha = complexity * np.cov(y, aweights=weights, bias=True)
    estimator = DecisionTreeRegressor(max_depth=5, min_weight_fraction_leaf=30 / 2000, ccp_alpha=ccp_alpha)
    estimator.fit(x, y, weights)
    assert len(ruleset.rules) == estimator.get_n_leaves()
    assert ruleset.predict(name_columns(x_test)) == pytest.approx(estimator.predict(x_test), abs=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_category_grouping_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    class_count, category_count = [(2, 11), (4, 7)][seed % 2]
    codes = rng.integers(category_count, size=400)
    class_scores = rng.random((category_count, class_count))
    y = (class_scores[codes] * rng.random((400, class_count))).argmax(axis=1)

    def compute_gini(group):
        in_group = np.isin(codes, group)
        return sum(len(side) - (np.bincount(side) ** 2).sum() / len(side) for side in (y[in_group], y[~in_group]))

    ruleset = rulewood.train({"c": codes, "y": y}, "y", nominal="c", algorithm="cart", prune="none", max_depth=1)
    group_sizes = range(1, category_count // 2 + 1)
    min_gini = min(compute_gini(group) for size in group_sizes for group in combinations(range(category_count), size))
    assert compute_gini(ruleset.rules[0].conditions[0].values) == pytest.approx(min_gini)


@pytest.mark.parametrize("algorithm", ["tuned", "cart"])
def test_cross_validation_prunes_noise_and_keeps_signal(algorithm):
    rng = np.random.default_rng(0)
    x = rng.random((3000, 3))
    y = (x[:, 0] > 0.5) * 4 + (x[:, 1] > 0.5) * 2 + rng.normal(size=3000)
    ruleset = rulewood.train(name_columns(x) | {"y": y}, "y", algorithm=algorithm)
    assert [round(rule.outcome) for rule in ruleset.rules] == [0, 2, 4, 6]
    decision = ruleset.decide({"x0": 0.9, "x1": 0.1})
    assert decision.confidence is None
    assert decision.probabilities == {}
    assert decision.spread == pytest.approx(1, abs=0.1)
    assert decision.rule.text.endswith(f"THEN y = {decision.decision}")


@pytest.mark.parametrize("offset", [0, 1e12])
def test_regression_rule_id_is_independent_of_its_outcome(offset):
    first = rulewood.train({"x": range(40), "y": [offset + 1.25] * 20 + [offset + 9] * 20}, "y", numeric="y")
    second = rulewood.train({"x": range(40), "y": [offset + 2] * 20 + [offset + 9] * 20}, "y", numeric="y")
    assert [(rule.outcome - offset, rule.training.spread) for rule in first.rules] == [(1.25, 0), (9, 0)]
    assert [rule.id for rule in first.rules] == [rule.id for rule in second.rules]


@pytest.mark.parametrize("name", ["auto-mpg", "cpu"])
@pytest.mark.parametrize("algorithm", ["tuned", "cart"])
def test_regression_beats_the_baseline_on_public_datasets(name, algorithm):
    frame, metadata = load_reference_dataset(name, "regression")
    ruleset = rulewood.train(frame, "class", algorithm=algorithm, nominal=metadata["nominal"], holdout=None)
    evaluation = ruleset.report.evaluation
    assert (evaluation.method, evaluation.rows) == ("cross-validation", len(frame))
    assert evaluation.rmse < 0.6 * evaluation.baseline_rmse


@pytest.mark.parametrize("algorithm", ["tuned", "cart"])
def test_regression_is_robust_to_one_outlier(algorithm):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 2))
    y = np.append(100, (x[1:, 0] > 0) + rng.normal(0, 0.1, 4999))
    predictions = rulewood.train(name_columns(x) | {"y": y}, "y", algorithm=algorithm).predict(name_columns(x))
    assert np.median(abs(predictions - y)) < 0.1
