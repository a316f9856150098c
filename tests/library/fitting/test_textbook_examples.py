"""Worked examples from Witten and Frank's Data Mining and Zhou Zhihua's Machine Learning, which round their steps."""

import numpy as np
import pytest

import rulewood
from tests.support import load_reference_dataset


def train_id3(dataset_name):
    frame, metadata = load_reference_dataset(dataset_name)
    return frame, rulewood.train(frame, "class", nominal=metadata["nominal"], algorithm="id3")


def get_gains(diagnostics):
    return {candidate.field: candidate.gain for candidate in diagnostics.candidates}


def test_weather_gains_and_tree():
    frame, ruleset = train_id3("weather.nominal")
    diagnostics = ruleset.why(frame)
    assert diagnostics.impurity == pytest.approx(0.9403, abs=1e-4)
    expected_gains = {"outlook": 0.2467, "temperature": 0.0292, "humidity": 0.1518, "windy": 0.0481}
    assert get_gains(diagnostics) == pytest.approx(expected_gains, abs=1e-4)
    best_candidate = diagnostics.candidates[0]
    assert best_candidate.chosen is True
    assert best_candidate.split_information == pytest.approx(1.577, abs=1e-3)
    assert best_candidate.ratio == pytest.approx(0.156, abs=1e-3)
    assert [[condition.field for condition in rule.conditions] for rule in ruleset.rules] == [
        ["outlook"],
        *[["outlook", "windy"]] * 2,
        *[["outlook", "humidity"]] * 2,
    ]
    sunny_diagnostics = ruleset.why(frame, diagnostics.branches[2].node)
    assert get_gains(sunny_diagnostics)["humidity"] == pytest.approx(0.971, abs=1e-3)


def test_watermelon_gains():
    frame, ruleset = train_id3("watermelon-2.0")
    diagnostics = ruleset.why(frame)
    gains = get_gains(diagnostics)
    assert diagnostics.impurity == pytest.approx(0.9975, abs=1e-4)
    assert (gains["色泽"], gains["纹理"]) == pytest.approx((0.1081, 0.3806), abs=1e-4)
    assert ruleset.rules[0].conditions[0].field == "纹理"


def test_watermelon_numeric_threshold():
    frame, ruleset = train_id3("watermelon-3.0")
    [density] = [candidate for candidate in ruleset.why(frame).candidates if candidate.field == "密度"]
    assert density.test == "密度 <= 0.3815"
    assert density.gain == pytest.approx(0.2624, abs=1e-4)


def test_watermelon_gains_with_missing_values():
    frame, ruleset = train_id3("watermelon-2.0-alpha")
    gains = get_gains(ruleset.why(frame))
    assert (gains["色泽"], gains["纹理"]) == pytest.approx((0.252, 0.424), abs=1e-3)


@pytest.mark.parametrize("prune", ["reduced-error", "early"])
def test_watermelon_pruning_improves_validation_accuracy(prune):
    frame, metadata = load_reference_dataset("watermelon-2.0")
    validation_mask = np.isin(np.arange(1, 18), metadata["book_split"]["validation"])
    unpruned = rulewood.train(frame[~validation_mask], "class", algorithm="id3")
    flagged_frame = frame.assign(check=validation_mask)
    pruned = rulewood.train(flagged_frame, "class", algorithm="id3", validation="check", prune=prune)
    validation_frame = frame[validation_mask]
    unpruned_accuracy = (unpruned.predict(validation_frame) == validation_frame["class"]).mean()
    pruned_accuracy = (pruned.predict(validation_frame) == validation_frame["class"]).mean()
    assert len(pruned.rules) < len(unpruned.rules)
    assert pruned_accuracy > unpruned_accuracy


def test_contact_lenses_tree():
    frame, ruleset = train_id3("contact-lenses")
    assert ruleset.rules[0].conditions[0].field == "tear-prod-rate"
    assert len(ruleset.rules) == 9
    assert (ruleset.predict(frame) == frame["class"]).all()
