"""Check that retraining keeps its rules if the distribution is unchanged, and learns a real change in one run."""

import numpy as np
import pytest

import rulewood
from tests.library.evaluation.monthly_loads import generate_subscriptions
from tests.library.fitting.retraining_scenarios import (
    POPULATIONS,
    TARGET,
    compute_expected_score,
    find_row_nodes,
    measure_retention,
)

LENDER = POPULATIONS["lender"]
LEARNER_NAMES = ["tuned", "c45", "cart", "regression"]


def train_learner(learner_name, frame):
    return rulewood.train(frame, TARGET, algorithm="tuned" if learner_name == "regression" else learner_name)


def compute_score_gain(population, learner_name, change, row_count, seed):
    """Return the score of retraining minus that of training on the changed rows, after the table grows by 10%."""
    is_regression = learner_name == "regression"
    previous_frame, _, _ = population.generate_rows(2 * row_count, seed, None, is_regression)
    previous = train_learner(learner_name, previous_frame[:row_count])
    frame = population.generate_rows(2 * row_count, seed, change, is_regression)[0][: round(1.1 * row_count)]
    test_frame, log_odds, mask = population.generate_rows(5000, 999, change, is_regression)
    score = compute_expected_score(rulewood.retrain(previous, frame), test_frame[mask], log_odds[mask])
    return score - compute_expected_score(train_learner(learner_name, frame), test_frame[mask], log_odds[mask])


@pytest.mark.parametrize("learner_name", LEARNER_NAMES)
@pytest.mark.parametrize("population_name", POPULATIONS)
def test_rules_are_stable_without_a_change(learner_name, population_name):
    frame, _, _ = POPULATIONS[population_name].generate_rows(4500, 0, is_regression=learner_name == "regression")
    previous = train_learner(learner_name, frame[:3000])
    for current_frame in (frame[:3060], frame, frame[750:3750]):
        row_percent, rule_percent = measure_retention(previous, rulewood.retrain(previous, current_frame), frame)
        assert row_percent >= 90
        assert rule_percent >= 80


def test_independent_targets_for_the_same_rows_are_not_a_change():
    frame, log_odds, _ = LENDER.generate_rows(5000, 0)
    previous = rulewood.train(frame, TARGET)
    frame[TARGET] = np.where(np.random.default_rng(1).logistic(log_odds) > 0, "yes", "no")
    assert measure_retention(previous, rulewood.retrain(previous, frame), frame)[0] >= 90


@pytest.mark.parametrize(
    ("learner_name", "change"),
    [*(("tuned", change) for change in LENDER.changes), *((name, "across branches") for name in LEARNER_NAMES[1:])],
)
def test_planted_change_is_learnt_as_well_as_by_a_fresh_training(learner_name, change):
    assert compute_score_gain(LENDER, learner_name, change, row_count=6000, seed=0) >= -0.3


@pytest.mark.parametrize(
    ("population_name", "learner_name", "change", "seed"),
    [
        ("subscription", "tuned", "threshold shift", 4),
        ("subscription", "regression", "threshold shift", 2),
        ("lender", "regression", "vanished effect", 1),
        ("lender", "tuned", "rare certain pattern", 4),
        ("subscription", "tuned", "rare certain pattern", 7),
    ],
)
def test_change_that_spans_several_subtrees_is_learnt_whole(population_name, learner_name, change, seed):
    assert compute_score_gain(POPULATIONS[population_name], learner_name, change, row_count=3000, seed=seed) >= -0.3


@pytest.mark.parametrize("algorithm", ["tuned", "c45", "cart"])
def test_certain_pattern_splits_a_large_noisy_rule(algorithm):
    rng = np.random.default_rng(0)
    amount = rng.integers(1, 1001, 30_000)
    is_new = rng.random(30_000) < 0.1
    is_bad = is_new != (rng.random(30_000) < 0.2)
    previous = rulewood.train({"amount": amount, "is_new": is_new, "bad": is_bad}, "bad", algorithm=algorithm)
    columns = {"amount": amount, "is_new": is_new, "bad": is_bad | (amount > 980)}
    retrained = rulewood.retrain(previous, columns)
    assert (retrained.predict(columns) == (is_new | (amount > 980))).mean() > 0.999
    assert str(rulewood.retrain(retrained, columns)) == str(retrained)


@pytest.mark.parametrize("algorithm", ["tuned", "c45", "cart"])
@pytest.mark.parametrize(("row_count", "changed_row_count"), [(200, 20), (20_000, 60)])
def test_new_split_on_separable_rows_is_learnt(algorithm, row_count, changed_row_count):
    x = np.arange(row_count)
    previous = rulewood.train({"x": x, "y": x >= row_count / 2}, "y", algorithm=algorithm)
    columns = {"x": x, "y": (x >= row_count / 2) | (x < changed_row_count)}
    assert (rulewood.retrain(previous, columns).predict(columns) == columns["y"]).all()


def test_new_frequency_in_one_rule_leaves_the_other_rules():
    frame, _, _ = LENDER.generate_rows(6600, 0)
    previous = rulewood.train(frame[:6000], TARGET, algorithm="c45")
    rule = max(previous.rules, key=lambda rule: rule.training.rows * (rule.outcome == "yes"))
    is_changed = find_row_nodes(previous, frame) == rule.node
    frame.loc[is_changed, TARGET] = "no"
    retrained = rulewood.retrain(previous, frame)
    assert (retrained.predict(frame[is_changed]) == "no").all()
    assert measure_retention(previous, retrained, frame[~is_changed])[0] >= 80


@pytest.mark.parametrize("seed", [4, 43])
def test_chance_replacement_does_not_replace_the_root(seed):
    frame = generate_subscriptions(np.random.default_rng(seed), 0, 4000)[["usage", "fee", "tickets", "plan", "y"]]
    previous = rulewood.train(frame[:3000], "y")
    retrained = rulewood.retrain(previous, frame[1000:])
    previous_ids = {rule.id for rule in previous.rules}
    assert sum(rule.training.coverage for rule in retrained.rules if rule.id in previous_ids) > 0.6
