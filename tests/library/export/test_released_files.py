"""A rule set file of every released format must open, and make the same predictions as in its release.

Never regenerate a file in released/. Add the file of the next format with released/generate.py.
"""

import json
from pathlib import Path

import pytest

import rulewood

SAVED_CASES = [
    pytest.param(saved_case, id=f"{path.stem}-{name}")
    for path in sorted(Path(__file__).with_name("released").glob("*.json"))
    for name, saved_case in json.loads(path.read_text("utf-8")).items()
]


def test_format_1_is_covered():
    assert 1 in {parameter.values[0]["document"]["rulewood"] for parameter in SAVED_CASES}


@pytest.mark.parametrize("saved_case", SAVED_CASES)
def test_released_file_keeps_its_rules_and_predictions(saved_case):
    loaded = rulewood.RuleSet.from_json(json.dumps(saved_case["document"]))
    resaved = rulewood.RuleSet.from_json(loaded.to_json())
    for ruleset in (loaded, resaved):
        assert ruleset.options.algorithm == saved_case["document"]["options"]["algorithm"]
        for rule, (rule_id, outcome, confidence, risk, action) in zip(ruleset.rules, saved_case["rules"], strict=True):
            assert (rule.id, rule.outcome, rule.risk, rule.action) == (rule_id, outcome, risk, action)
            assert rule.confidence == (1 if rule.manual and confidence is not None else confidence)
        assert ruleset.predict(saved_case["inputs"]).tolist() == saved_case["predictions"]
        if not ruleset.schema.is_regression:
            assert ruleset.probabilities(saved_case["inputs"]).tolist() == saved_case["probabilities"]
