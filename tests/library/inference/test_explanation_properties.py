"""Check the text of explanations against raw records, with an evaluator that shares no code with the explainer."""

import operator
import re
from contextlib import suppress
from functools import cache
from itertools import product

import numpy as np
import pytest

import rulewood
from rulewood.core import RecordError

TRAINING_VALUES = {
    "amount": [0, 1, 2, 3],
    "flag": [0, 1],
    "job": ["p", "q", "r"],
    "grade": ["A", "B", "C", "D"],
    "day": ["2024-03-01", "2024-03-02", "2024-03-03"],
}
# Only an override names the job "x", and nothing names "none", which is unseen rather than missing.
OTHER_VALUES = {"amount": ["n/a"], "flag": [-1, None], "job": ["x", "none", "n/a", ""], "grade": [None], "day": [None]}
GRID = {name: values + OTHER_VALUES[name] for name, values in TRAINING_VALUES.items()}
RECORDS = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
MISSING_VALUES = (None, "", "n/a")
OVERRIDE_CONDITIONS = [
    "job in (q, x) AND amount > 1",
    "grade >= C AND day <= 2024-03-01",
    "(amount <= 0 or missing) AND flag > 0",
]
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}


@cache
def evaluate_condition(name, text, value):
    """Return whether the condition `text` on the field `name` is literally true of a raw `value`."""
    if match := re.fullmatch(rf"{name} is unseen in training \(sent as (.+)\)", text):
        return value == match[1] and value not in TRAINING_VALUES[name]
    if match := re.fullmatch(rf"{name} is missing(?: \(sent as (.+)\))?", text):
        return value in MISSING_VALUES and (value or None) == match[1]
    if value in MISSING_VALUES:
        return False
    if text == f"{name} is not missing":
        return value != "none"
    if text == "flag != 0":  # This is the documented notation for `flag > 0`.
        return value > 0
    if match := re.fullmatch(rf"{name} in \((.+)\)", text):
        return value in match[1].split(", ")
    # Single letters and ISO dates compare as text in their own order.
    parse_literal = str if isinstance(value, str) else float
    tokens = text.split()
    operands = [value if token == name else parse_literal(token) for token in tokens[::2]]
    return all(COMPARISONS[symbol](*operands[index : index + 2]) for index, symbol in enumerate(tokens[1::2]))


def train_random_ruleset(seed):
    """Return a rule set whose options depend on `seed`, and its actions in order of rising risk."""
    generator = np.random.default_rng(seed)
    columns = {}
    signal = generator.normal(size=400) / 3
    for name, values in TRAINING_VALUES.items():
        codes = generator.integers(len(values), size=400)
        signal += generator.normal(size=len(values))[codes]
        missing_fraction = generator.choice([0, 0.1])
        columns[name] = [None if generator.random() < missing_fraction else values[code] for code in codes]
    ranks = signal.argsort().argsort() / len(signal)
    is_regression = seed % 5 == 4
    columns["y"] = ranks.tolist() if is_regression else np.where(generator.random(400) < ranks, "bad", "good").tolist()
    bands = [{}, {"approve": 0, "decline": 0.5}, {"approve": 0, "refer": 0.35, "decline": 0.65}][seed % 3]
    consequents = [0.1, 0.9] if is_regression else ["bad", "good", *bands]
    conditions = generator.permutation(OVERRIDE_CONDITIONS)[: generator.integers(4)]
    options = {
        "algorithm": generator.choice(["cart", "tuned"] if is_regression else ["cart", "tuned", "c45", "id3"]).item(),
        "missing": ["route", "blend", "surrogate", "reject"][seed % 4],
        "override": [f"IF {condition} THEN {generator.choice(consequents)}" for condition in conditions],
        "band": bands,
        "positive": None if is_regression else "bad",
    }
    declarations = {"numeric": ["amount", "flag"], "ordinal": ["grade = A, B, C, D"], "thresholds": "value"}
    return rulewood.train(columns, "y", max_rules=20, **options, **declarations), list(bands)


def decide_outcome(ruleset, record):
    """Return the action or else the decision, or None if the record is refused."""
    with suppress(RecordError):
        result, _ = ruleset.engine.decide(record)
        return result.get("action", result["decision"])
    return None


def check_reason(explanation, record, outcome, outcomes, is_minimal):
    """`outcomes` has the outcome of each of `RECORDS`."""
    tests = {condition.field: condition.test for condition in explanation.reason}
    assert all(evaluate_condition(name, text, record[name]) for name, text in tests.items()), tests
    necessary_fields = set()
    for other, other_outcome in zip(RECORDS, outcomes, strict=True):
        if other_outcome != outcome:
            unmet_fields = [name for name, text in tests.items() if not evaluate_condition(name, text, other[name])]
            assert unmet_fields or other_outcome is None, (tests, other)
            if len(unmet_fields) == 1:
                necessary_fields.update(unmet_fields)
    if is_minimal:
        assert necessary_fields == set(tests)


def check_alternatives(ruleset, explanation, record, outcome):
    for alternative in explanation.alternatives:
        decision = ruleset.decide(record | {change.field: change.to for change in alternative.changes})
        assert (decision.decision, decision.action) == (alternative.decision, alternative.action)
        assert decision.rule.id == alternative.rule_id
        assert (alternative.action or alternative.decision) != outcome
        for change in alternative.changes:
            assert change.value == (None if record[change.field] == "" else record[change.field])
            assert evaluate_condition(change.field, change.test, change.to)
            assert not evaluate_condition(change.field, change.test, change.value)


def check_nearest_lower_actions(explanation, record, outcomes, actions):
    """No record of training values reaches a lower action by changing fewer fields than the alternatives do."""
    lower_actions = actions[: actions.index(explanation.action)]
    for target_actions in (lower_actions, lower_actions[:1]):
        change_counts = [
            sum(other[name] != record[name] for name in GRID)
            for other, other_outcome in zip(RECORDS, outcomes, strict=True)
            if other_outcome in target_actions
            and all(other[name] == record[name] or other[name] in TRAINING_VALUES[name] for name in GRID)
        ]
        if change_counts:
            alternatives = [other for other in explanation.alternatives if other.action in target_actions]
            assert len(alternatives[0].changes) <= min(change_counts)


def check_unknown_fields(ruleset, explanation, record, outcome):
    fields = {field.name: field for field in ruleset.schema.fields}
    known_values = {name: fields[name].all_categories or values for name, values in TRAINING_VALUES.items()}
    unknown_fields = [name for name in GRID if record[name] not in (*known_values[name], -1)]
    assert [gap.field for gap in explanation.missing] == unknown_fields
    for gap in explanation.missing:
        assert gap.value == (record[gap.field] or None)
        assert gap.unseen == (record[gap.field] not in MISSING_VALUES)
        outcomes = {decide_outcome(ruleset, record | {gap.field: value}) for value in known_values[gap.field]}
        assert set(gap.could_give) == outcomes - {outcome, None}
        assert gap.matters == bool(gap.could_give)


@pytest.mark.usefixtures("small_ensembles")
@pytest.mark.parametrize("seed", range(24))
def test_explanations_are_true_of_the_raw_record(seed):
    ruleset, actions = train_random_ruleset(seed)
    uses_blending = ruleset.engine.uses_blending
    outcomes = [decide_outcome(ruleset, record) for record in RECORDS]
    decided_indices = [index for index, outcome in enumerate(outcomes) if outcome is not None]
    for index in np.random.default_rng(seed).choice(decided_indices, 15):
        record = RECORDS[index]
        explanation = ruleset.explain(record)
        check_reason(explanation, record, outcomes[index], outcomes, is_minimal=not uses_blending)
        check_alternatives(ruleset, explanation, record, outcomes[index])
        check_unknown_fields(ruleset, explanation, record, outcomes[index])
        # A vote, or a refusal that skips a candidate, can hide the nearest change.
        if actions and not uses_blending and not (ruleset.tree_model.overrides and None in outcomes):
            check_nearest_lower_actions(explanation, record, outcomes, actions)
