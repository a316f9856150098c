"""Training finds the segments of a rare class without overfitting."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import rulewood
from tests.library.fraud import FRAUD

ROW_COUNT = 5000


def generate_features(rng):
    """Return a normal column `a` and a nominal column `zip` with 800 categories."""
    return {"a": rng.normal(size=ROW_COUNT), "zip": [f"z{code}" for code in rng.integers(800, size=ROW_COUNT)]}


@pytest.mark.parametrize("algorithm", ["c45", "id3", "cart", "auto"])
def test_rare_class_keeps_its_segments_and_calibrated_probabilities(algorithm):
    ruleset = rulewood.train(FRAUD, "y", algorithm=algorithm)
    web_decision = ruleset.decide({"channel": "web"})
    shop_decision = ruleset.decide({"channel": "shop"})
    assert (web_decision.decision, shop_decision.decision) == ("fraud", "ok")
    assert web_decision.probabilities["fraud"] == pytest.approx(0.2, rel=0.04)
    # The ensembles of auto shrink this rate toward the prior, by about its standard error.
    assert shop_decision.probabilities["fraud"] == pytest.approx(0.0022, rel=0.4 if algorithm == "auto" else 0.04)
    assert "--cost 'fraud:ok=COST'" in ruleset.report.notes[0]


@pytest.mark.parametrize("algorithm", ["tuned", "c45"])
@pytest.mark.parametrize("seed", range(10))
def test_rare_class_gets_a_rule_for_signal_but_not_for_noise(seed, algorithm):
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.random(ROW_COUNT),
        "z": rng.random(ROW_COUNT),
        "c": rng.integers(40, size=ROW_COUNT).astype(str),
        "y": rng.random(ROW_COUNT) < 0.02,
    }
    assert str(rulewood.train(columns, "y", algorithm=algorithm, nominal="c")) == "IF TRUE THEN y = false"

    columns["y"] |= (columns["c"] == "7") & (rng.random(ROW_COUNT) < 0.3)
    ruleset = rulewood.train(columns, "y", algorithm=algorithm, nominal="c")
    assert [rule.conditions[0].values for rule in ruleset.rules if rule.outcome] == [("7",)]
    risks = ruleset.probabilities(columns)[:, 1]
    assert ruleset.report.evaluation.auc == pytest.approx(roc_auc_score(columns["y"], risks))


@pytest.mark.parametrize(
    "options", [{"max_rules": 3}, {"max_rules": 3, "algorithm": "c45"}, {"algorithm": "cart"}], ids=str
)
def test_high_cardinality_noise_field_is_not_selected(options):
    rng = np.random.default_rng(0)
    columns = generate_features(rng)
    rare_class_target = rng.random(ROW_COUNT) < 1 / (1 + np.exp(4.5 - 1.5 * columns["a"]))
    numeric_target = columns["a"] + rng.normal(size=ROW_COUNT)
    for target in (rare_class_target, numeric_target):
        assert rulewood.train(columns | {"y": target}, "y", **options).report.importance == {"a": 1, "zip": 0}


@pytest.mark.parametrize(
    "options", [{"cost": {True: {False: 10}}}, {"class_weight": "balanced"}, {"band": {"ok": 0, "refer": 0.1}}], ids=str
)
@pytest.mark.parametrize("algorithm", ["tuned", "c45"])
def test_minority_class_of_seven_percent_gets_few_rules(options, algorithm):
    rng = np.random.default_rng(1)
    a = generate_features(rng)["a"]
    y = rng.random(ROW_COUNT) < np.where(a > 1, 0.3, 0.02)
    ruleset = rulewood.train({"a": a, "y": y}, "y", algorithm=algorithm, **options)
    # A class is rare below 10% for tuned, and below 5% for c45.
    assert ruleset.report.rare == (algorithm == "tuned")
    assert 2 <= len(ruleset.rules) <= 6
