"""Accuracy and size of the rule sets that algorithm="auto" finds."""

import json

import numpy as np

import rulewood
from tests.support import REFERENCE_DIRECTORY, load_reference_dataset


def test_auto_beats_c45_with_fewer_rules():
    frame, metadata = load_reference_dataset("credit-g")
    test_mask = np.loadtxt(REFERENCE_DIRECTORY / "credit-g.folds") < 5
    test_frame = frame[test_mask]

    def train_ruleset(algorithm, prefer):
        return rulewood.train(
            frame[~test_mask], "class", nominal=metadata["nominal"], algorithm=algorithm, prefer=prefer
        )

    def compute_accuracy(ruleset):
        return (ruleset.predict(test_frame) == test_frame["class"]).mean()

    c45 = train_ruleset("c45", "accurate")
    auto_accurate = train_ruleset("auto", "accurate")
    auto_short = train_ruleset("auto", "short")
    assert compute_accuracy(auto_accurate) > compute_accuracy(c45)
    assert len(auto_short.rules) <= len(auto_accurate.rules) < len(c45.rules)

    search = json.loads(auto_short.to_json())["report"]["search"]
    assert [ensemble["learner"] for ensemble in search["ensembles"]] == ["random forest", "gradient boosting"]
    assert search["curve"][0]["score"] > min(ensemble["score"] for ensemble in search["ensembles"])
