"""Single decisions agree with batch predictions and with the rules' conditions."""

import numpy as np
import pytest

import rulewood
from rulewood.grower.routing import blend_predictions
from rulewood.model.partition_check import check_partition
from tests.library.columns import convert_to_columns
from tests.library.naive_matching import find_matching_rules, generate_boundary_records
from tests.support import WEATHER, convert_to_records, declare_column_kinds, generate_random_columns


def select_algorithm(seed):
    """Alternate between C4.5's multiway splits and empty branches, and the default's splits on missingness."""
    return "tuned" if seed % 2 else "c45"


@pytest.mark.parametrize("seed", range(40))
def test_exactly_one_rule_matches_and_agrees_with_decide_and_predict(seed):
    columns = generate_random_columns(seed)
    ruleset = rulewood.train(columns, "y", algorithm=select_algorithm(seed), **declare_column_kinds(columns))
    check_partition(ruleset.rules, ruleset.schema)
    boundary_records = generate_boundary_records(ruleset, np.random.default_rng(seed), 150)
    predictions = ruleset.predict(convert_to_columns(boundary_records, boundary_records[0]))
    for record, prediction in zip(boundary_records, predictions, strict=True):
        [rule] = find_matching_rules(ruleset, record)
        decision = ruleset.decide(record)
        assert decision.rule.id == rule.id
        assert decision.decision == prediction == rule.outcome
        noted_fields = {note.field for note in decision.notes if note.kind != "out_of_range"}
        assert noted_fields == {step.field for step in decision.path if step.unknown}


@pytest.mark.parametrize("seed", range(15))
def test_blended_decisions_match_batch_predictions(seed):
    columns = generate_random_columns(seed, missing_fraction=0.3)
    ruleset = rulewood.train(
        columns, "y", algorithm=select_algorithm(seed), missing="blend", **declare_column_kinds(columns)
    )
    decisions = [ruleset.decide(record) for record in convert_to_records(columns)]
    assert [decision.decision for decision in decisions] == ruleset.predict(columns).tolist()
    for decision in decisions:
        assert sum(rule.weight for rule in decision.blended) == pytest.approx(1)
        assert sum(decision.probabilities.values()) == pytest.approx(1)
        assert decision.rule.id in [rule.id for rule in decision.blended]


@pytest.mark.parametrize("seed", range(15))
def test_batch_kernel_and_engine_give_each_leaf_the_same_weight(seed):
    columns = generate_random_columns(seed, missing_fraction=0.3)
    ruleset = rulewood.train(columns, "y", missing="blend", grouping=seed % 2 == 1, **declare_column_kinds(columns))
    engine = ruleset.engine
    encoded_records = [engine.record_reader.read(record)[1] for record in convert_to_records(columns)]
    values = np.ascontiguousarray(np.array(encoded_records, np.float64).T)
    # With one output per node, the kernel's result is the weight of each leaf.
    batch_weights = blend_predictions(engine.tree, np.eye(len(engine.tree.parent)), values)
    for encoded_values, node_weights in zip(encoded_records, batch_weights.tolist(), strict=True):
        expected_weights = {node: weight for node, weight in enumerate(node_weights) if weight}
        assert engine.blend_leaves(encoded_values).leaf_weights == expected_weights


@pytest.mark.parametrize(("record", "field"), [({"outlook": "sunny"}, "humidity"), ({"outlook": "foggy"}, "outlook")])
def test_reject_mode_requires_only_the_values_on_the_path(record, field):
    ruleset = rulewood.train(WEATHER, "play", missing="reject")
    assert ruleset.decide({"outlook": "overcast"}).decision == "yes"
    with pytest.raises(rulewood.RecordError, match=f'"{field}" is missing'):
        ruleset.decide(record)
    with pytest.raises(rulewood.RecordError, match=f'"{field}" is missing'):
        ruleset.predict(convert_to_columns([record], WEATHER))
