"""Check explanations by brute force, on a grid that has a point in every interval and category of every field."""

from itertools import product

import numpy as np
import pytest

import rulewood
from rulewood.inference.explained_record import ExplainedRecord
from rulewood.inference.reasons import find_reason
from tests.library.columns import convert_to_columns
from tests.support import WEATHER

GRID = {"a": [None, *range(-1, 7)], "b": [None, *range(-1, 7)], "c": [None, "p", "q", "r"], "d": [None, "u", "v"]}
GRID_RECORDS = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
# The overrides' strict bounds on `a` create two intervals without an integer. A reason must hold there too.
FRACTIONAL_RECORDS = [record | {"a": a} for record in GRID_RECORDS if record["a"] is None for a in (1.5, 3.5)]
NUMERIC_FIELDS = ("a", "b")
TRAINING_RANGE = 5  # The numeric training values are 0 to 5.
OVERRIDES = [
    "IF a >= 4 AND a IS NOT MISSING AND c = p AND c IS NOT MISSING THEN k0",
    "IF 1 < b <= 3 AND b IS NOT MISSING AND (d = u or missing) THEN k1",
    "IF c != q AND a < 2 AND a IS NOT MISSING THEN k1",
]


def train_grid_ruleset(seed):
    """Train on a target that is a random function of grid regions. The options depend on `seed`."""
    rng = np.random.default_rng(seed)
    arrays = {}
    for name, grid_values in GRID.items():
        choices = grid_values[2:-1] if name in NUMERIC_FIELDS else grid_values[1:]
        arrays[name] = rng.choice(np.array(choices, object), 400)
    labels_by_region = {}
    y = []
    for a, b, c, d in zip(*arrays.values(), strict=True):
        region = (a // 2, b // 3, c, d if a > 2 else 0)
        y.append(labels_by_region.setdefault(region, f"k{rng.integers(2 + seed % 2)}"))
    missing_fraction = 0.1 if seed % 3 == 0 else 0
    for values in arrays.values():
        values[rng.random(400) < missing_fraction] = None
        values[0] = None  # Without a missing value in training, an override that needs the field refuses the record.
    columns = {name: values.tolist() for name, values in arrays.items()} | {"y": y}
    algorithm = "tuned" if seed % 7 == 3 else ["c45", "cart"][seed % 2]
    missing = "surrogate" if seed % 5 == 0 else "route"
    overrides = OVERRIDES[: seed % 4]
    # A midpoint threshold beside an override's bound would create an interval that has no point of the grid.
    return rulewood.train(columns, "y", algorithm=algorithm, missing=missing, override=overrides, thresholds="value")


def compute_distance(record, other):
    """Return the number of fields that differ, and the sum of their normalised differences."""
    differences = []
    for name in GRID:
        if other[name] == record[name]:
            continue
        if name in NUMERIC_FIELDS and record[name] is not None:
            differences.append(abs(other[name] - record[name]) / TRAINING_RANGE)
        else:
            differences.append(1)
    return len(differences), sum(differences)


def encode_bitmasks(ruleset, record):
    """Return, by field index, the bit of the interval or category that contains the record's value."""
    encoded_values = ruleset.engine.record_reader.read(record)[1]
    return ruleset._explainer._space.build_point(encoded_values)


def satisfies_reason(bitmasks, reason):
    return all(bitmasks[field] & mask for field, mask in reason.items())


def assert_reason_is_sufficient_and_minimal(reason, counterexamples):
    """`counterexamples` has the bitmasks of every grid record with a different outcome."""
    assert not any(satisfies_reason(bitmasks, reason) for bitmasks in counterexamples)
    for dropped_field in reason:
        shorter_reason = {field: mask for field, mask in reason.items() if field != dropped_field}
        assert any(satisfies_reason(bitmasks, shorter_reason) for bitmasks in counterexamples)


def is_reachable(record, other, immutable_fields):
    """Return whether `other` differs from `record` only by known values in mutable fields."""
    changed_fields = [name for name in GRID if other[name] != record[name]]
    return all(other[name] is not None and name not in immutable_fields for name in changed_fields)


def assert_first_alternative_is_nearest(ruleset, record, explanation, counterfactuals):
    """`counterfactuals` has every reachable grid record with a different outcome."""
    changed_records = []
    for alternative in explanation.alternatives:
        changed_record = record | {change.field: change.to for change in alternative.changes}
        assert ruleset.decide(changed_record).decision == alternative.decision != explanation.decision
        changed_records.append(changed_record)
    min_distance = min(compute_distance(record, other) for other in counterfactuals)
    assert compute_distance(record, changed_records[0]) == pytest.approx(min_distance)


def assert_missing_fields_are_reported(ruleset, record, explanation):
    assert [entry.field for entry in explanation.missing] == [name for name in GRID if record[name] is None]
    for entry in explanation.missing:
        outcomes = {ruleset.decide(record | {entry.field: value}).decision for value in GRID[entry.field][1:]}
        other_outcomes = outcomes - {explanation.decision}
        assert entry.matters == bool(other_outcomes)
        assert entry.could_give == sorted(other_outcomes)


@pytest.mark.parametrize("seed", range(24))
def test_explanations_match_brute_force(seed):
    ruleset = train_grid_ruleset(seed)
    all_records = GRID_RECORDS + FRACTIONAL_RECORDS
    outcomes = ruleset.predict(convert_to_columns(all_records, GRID)).tolist()
    grid_bitmasks = [encode_bitmasks(ruleset, record) for record in all_records]
    for index in np.random.default_rng(seed).permutation(range(1, len(GRID_RECORDS)))[:25].tolist():
        record = GRID_RECORDS[index]
        outcome = outcomes[index]
        immutable_fields = ["a"] if index % 3 == 0 else []
        explanation = ruleset.explain(record, immutable_fields)
        assert explanation.decision == outcome
        other_indices = [other for other, other_outcome in enumerate(outcomes) if other_outcome != outcome]

        space = ruleset._explainer._space
        explained_record = ExplainedRecord.from_record(ruleset.engine, space, record)
        reason = find_reason(space, ruleset._explainer._node_outcomes, explained_record)
        assert {condition.field for condition in explanation.reason} == {list(GRID)[field] for field in reason}
        assert satisfies_reason(grid_bitmasks[index], reason)
        assert_reason_is_sufficient_and_minimal(reason, [grid_bitmasks[other] for other in other_indices])

        other_records = [GRID_RECORDS[other] for other in other_indices if other < len(GRID_RECORDS)]
        counterfactuals = [other for other in other_records if is_reachable(record, other, immutable_fields)]
        assert_first_alternative_is_nearest(ruleset, record, explanation, counterfactuals)
        assert_missing_fields_are_reported(ruleset, record, explanation)


def test_reason_omits_redundant_conditions_of_the_rule():
    columns = {"x": [0, 0, 1, 1] * 9 + [1] * 4, "z": [0, 1, 0, 1] * 9 + [0] * 4}
    y = [x or z for x, z in zip(*columns.values(), strict=True)]
    explanation = rulewood.train(columns | {"y": y}, "y").explain({"x": 0, "z": 1})
    assert len(explanation.path) == 2
    assert [condition.test for condition in explanation.reason] == ["z != 0"]


def test_alternative_does_not_change_an_immutable_field():
    explanation = rulewood.train(WEATHER, "play").explain({"outlook": "sunny", "humidity": 80}, fixed=["outlook"])
    [alternative] = explanation.alternatives
    assert [change.model_dump() for change in alternative.changes] == [
        {"field": "humidity", "value": 80, "to": 75, "test": "humidity <= 75"}
    ]
    assert [(entry.field, entry.matters) for entry in explanation.missing] == [("windy", False)]


def test_alternatives_are_found_with_many_overlapping_overrides():
    rng = np.random.default_rng(0)
    columns = {f"x{index}": rng.random(500) for index in range(20)}
    overrides = []
    for number in range(100):
        conditions = [f"x{index} > {rng.uniform(0.5, 0.9):.2f}" for index in rng.choice(20, 3, replace=False)]
        overrides.append(f"IF {' AND '.join(conditions)} THEN {number % 2 == 0}")
    ruleset = rulewood.train(columns | {"y": columns["x0"] + columns["x1"] > 1}, "y", override=overrides)
    for row in range(10):
        record = {name: values[row] for name, values in columns.items()}
        explanation = ruleset.explain(record)
        alternative = explanation.alternatives[0]
        changed_record = record | {change.field: change.to for change in alternative.changes}
        assert ruleset.decide(changed_record).decision == alternative.decision != explanation.decision
