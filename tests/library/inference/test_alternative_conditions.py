"""Every value that satisfies the `test` of an alternative's changes gives the alternative's decision."""

from itertools import product

import numpy as np
import pytest

import rulewood

# "z" is a category that only an override names.
VALUES_BY_FIELD = {
    "a": np.arange(-1, 7, 0.5).tolist(),
    "b": list(range(-1, 7)),
    "c": list("pqrsz"),
    "g": list("ABCDEF"),
}
ORDINAL = ["g = A, B, C, D, E, F"]
OVERRIDES = [
    "IF g >= E AND a < 3 THEN k0",
    "IF c in (q, z) AND b > 3 THEN k1",
    "IF 1 < b <= 3 AND c != p THEN k0",
    "IF a >= 4.5 AND g <= B THEN k1",
    "IF b < 1 AND a > 1 THEN k1",
]


def train_ruleset(generator, missing):
    """Train on a target that depends on every field, with three of `OVERRIDES` in random order."""
    a, b, c, g = (generator.integers(value_count, size=300) for value_count in (6, 6, 4, 6))
    labels = generator.integers(2, size=(2, 2, 2, 2))[a // 3, b // 3, c // 2, g // 3]
    columns = {"a": a, "b": b, "c": np.array(list("pqrs"))[c], "g": np.array(list("ABCDEF"))[g]}
    # Without a missing value in training, an override that needs the field refuses the record.
    columns = {name: [None, *values[1:].tolist()] for name, values in columns.items()}
    columns["y"] = [f"k{label}" for label in labels]
    overrides = generator.permutation(OVERRIDES)[:3].tolist()
    return rulewood.train(columns, "y", algorithm="cart", ordinal=ORDINAL, override=overrides, missing=missing)


def list_admitted_values(change):
    """Return the values in `VALUES_BY_FIELD` that satisfy the text of `change.test`."""
    values = VALUES_BY_FIELD[change.field]
    if change.test.endswith("is not missing"):
        return values
    # Single letters compare in Python as the ordered categories do.
    expression = compile(change.test.replace(" = ", " == "), "test", "eval")
    categories = {category: category for category in VALUES_BY_FIELD["c"] + VALUES_BY_FIELD["g"]}
    return [value for value in values if eval(expression, categories | {change.field: value})]


@pytest.mark.parametrize("missing", ["route", "surrogate", "blend"])
@pytest.mark.parametrize("seed", range(5))
def test_every_admitted_value_gives_the_decision_of_the_alternative(seed, missing):
    generator = np.random.default_rng(seed)
    ruleset = train_ruleset(generator, missing)
    checked_count = 0
    for _ in range(40):
        record = {
            name: None if generator.random() < 0.2 else values[generator.integers(len(values))]
            for name, values in VALUES_BY_FIELD.items()
        }
        for alternative in ruleset.explain(record).alternatives:
            names = [change.field for change in alternative.changes]
            for values in product(*map(list_admitted_values, alternative.changes)):
                decision = ruleset.decide(record | dict(zip(names, values, strict=True)))
                assert (decision.decision, decision.rule.id) == (alternative.decision, alternative.rule_id)
                checked_count += 1
    assert checked_count > 100


@pytest.mark.parametrize(
    ("override", "expected_test"),
    [("IF g >= E AND age < 22 THEN good", "g = D"), ("IF g = F AND age < 22 THEN good", "g in (D, E)")],
)
def test_condition_excludes_only_the_values_that_fire_an_override(override, expected_test):
    columns = {"g": list("ABCDEF") * 20, "age": list(range(20, 60)) * 3, "y": (["good"] * 3 + ["bad"] * 3) * 20}
    overrides = [override, "IF g = D AND age > 50 THEN good"]
    ruleset = rulewood.train(columns, "y", algorithm="cart", ordinal=ORDINAL, override=overrides)
    [alternative] = ruleset.explain({"g": "F", "age": 20}, fixed=["age"]).alternatives
    assert [change.test for change in alternative.changes] == [expected_test]
