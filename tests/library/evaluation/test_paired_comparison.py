"""Check the paired comparison against scikit-learn's metrics and against simulation."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score, root_mean_squared_error

import rulewood
from rulewood.evaluation.paired_comparison import VersionPredictions, compare_predictions
from tests.support import generate_order_columns

# By metric name: the training options that select it, and its reference implementation.
METRICS = {
    "accuracy": ({"algorithm": "c45"}, lambda y, output: accuracy_score(y, output.decisions)),
    "AUC": ({"band": {"low": 0, "high": 0.5}}, lambda y, output: roc_auc_score(y == "bad", output.risks)),
    "RMSE": ({"numeric": "y"}, lambda y, output: root_mean_squared_error(y, output.decisions)),
    "cost": (
        {"cost": {"bad": {"good": 4}}},
        lambda y, output: np.mean((y != output.decisions) * np.where(y == "bad", 4, 1)),
    ),
}


def generate_columns(row_count, seed, options):
    columns = generate_order_columns(row_count, seed, label_noise=0.15)
    if "numeric" in options:
        columns["y"] = (columns["y"] == "bad") + np.random.default_rng(seed).normal(0, 0.3, row_count)
    return columns


def train_ruleset_pair(options):
    """Return a live and a candidate rule set that differ slightly."""
    return [rulewood.train(generate_columns(count, count, options), "y", **options) for count in (150, 400)]


def predict_output(ruleset, columns):
    risks = None if ruleset.schema.is_regression else ruleset.tree_model.extract_risks(ruleset.probabilities(columns))
    return VersionPredictions(ruleset.predict(columns), risks, None, np.ones(len(columns["y"]), bool))


def score_ruleset_pair(rulesets, columns):
    """Return the score of the comparison, and the output of each rule set."""
    outputs = tuple(predict_output(ruleset, columns) for ruleset in rulesets)
    models = tuple(ruleset.tree_model for ruleset in rulesets)
    return compare_predictions(models, outputs, columns["y"].tolist()).score, outputs


@pytest.mark.parametrize("metric", METRICS)
def test_metrics_match_sklearn_and_intervals_have_nominal_coverage(metric):
    options, compute_metric = METRICS[metric]
    rulesets = train_ruleset_pair(options)
    population = generate_columns(60_000, 1, options)
    true_score, (live_output, candidate_output) = score_ruleset_pair(rulesets, population)
    assert true_score.metric == metric
    assert true_score.live == pytest.approx(compute_metric(population["y"], live_output))
    assert true_score.candidate == pytest.approx(compute_metric(population["y"], candidate_output))
    assert [recall.outcome for recall in true_score.recalls] == ([] if metric == "RMSE" else ["bad", "good"])
    for recall in true_score.recalls:
        expected = recall_score(population["y"], candidate_output.decisions, pos_label=recall.outcome)
        assert recall.candidate == pytest.approx(expected)

    is_covered = []
    for seed in range(2, 202):
        score, _ = score_ruleset_pair(rulesets, generate_columns(800, seed, options))
        lower, upper = score.interval
        is_covered.append(lower <= true_score.gain <= upper)
    assert 0.84 <= np.mean(is_covered) <= 0.98


def test_unseen_class_is_an_error_for_both_rulesets():
    columns = generate_columns(100, 1, {}) | {"y": np.array(["other"] * 100, object)}
    score, _ = score_ruleset_pair(train_ruleset_pair({"algorithm": "c45"}), columns)
    assert (score.live, score.candidate) == (0, 0)
    assert [recall.outcome for recall in score.recalls] == ["other"]


def test_changed_count_uses_only_the_actions_of_models_with_bands():
    models = tuple(ruleset.tree_model for ruleset in train_ruleset_pair(METRICS["AUC"][0]))
    live = VersionPredictions(np.array(["bad"] * 3), np.zeros(3), np.array(["low", "low", "low"]), np.ones(3, bool))
    candidate = live._replace(decisions=np.array(["good"] * 3), actions=np.array(["low", "low", "high"]))
    assert compare_predictions(models, (live, candidate), [None] * 3).changed == 1
