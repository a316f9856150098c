"""Check the coverage of regression intervals on new rows, and that every way of deciding reports the same one."""

from dataclasses import replace

import numpy as np
import pytest

import rulewood
from rulewood.data.dataframes import build_table_from_frame
from rulewood.model import Calibration
from rulewood.training import Edit, apply_edit

# By name: the target, given a signal and standard normal noise.
TARGETS = {
    "normal": lambda signal, noise: signal + noise - 5,
    "skewed": lambda signal, noise: np.exp(signal / 2 + 0.7 * noise),
    "heteroscedastic": lambda signal, noise: signal + (0.1 + signal) * noise,
}


def generate_columns(row_count, seed, target="skewed"):
    generator = np.random.default_rng(seed)
    x, z = generator.random((2, row_count))
    return {"x": x, "z": z, "y": TARGETS[target](4 * x + 2 * (z > 0.5), generator.normal(size=row_count))}


def list_records(columns, field_names=("x", "z")):
    return [{name: float(columns[name][row]) for name in field_names} for row in range(len(columns["y"]))]


def measure_coverage(ruleset, columns, field_names=("x", "z")):
    records = list_records(columns, field_names)
    lows, highs = np.array([ruleset.engine.decide(record)[0]["interval"] for record in records]).T
    return ((lows <= columns["y"]) & (columns["y"] <= highs)).mean()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("options", [{}, {"algorithm": "cart"}, {"prune": "none"}])
def test_interval_covers_95_percent_of_new_rows(target, options):
    ruleset = rulewood.train(generate_columns(1500, 0, target), "y", **options)
    assert 0.93 <= measure_coverage(ruleset, generate_columns(3000, 1, target)) <= 0.97


def test_blended_interval_covers_rows_with_a_missing_value():
    ruleset = rulewood.train(generate_columns(1500, 0, "normal"), "y", missing="blend")
    assert 0.93 <= measure_coverage(ruleset, generate_columns(1000, 1, "normal"), ["z"]) <= 0.99


def test_version_without_quantiles_has_intervals():
    ruleset = rulewood.train(generate_columns(1500, 0), "y", algorithm="c45")
    model = replace(ruleset.tree_model, calibration=Calibration())
    assert 0.93 <= measure_coverage(rulewood.RuleSet(model, None, ruleset.report), generate_columns(3000, 1)) <= 0.98


@pytest.mark.parametrize("seed", range(3))
def test_intervals_are_independent_of_row_order_and_survive_saving_and_retraining(seed):
    columns = generate_columns(300, seed)
    ruleset = rulewood.train(columns, "y")
    reordered = rulewood.train({name: values[::-1] for name, values in columns.items()}, "y")
    for other in (reordered, rulewood.RuleSet.from_json(ruleset.to_json()), rulewood.retrain(ruleset, columns)):
        assert np.array_equal(other.tree_model.intervals, ruleset.tree_model.intervals)
    for record in list_records(columns)[:20]:
        decision = ruleset.decide(record)
        assert 0 <= decision.interval[0] < decision.decision < decision.interval[1]


def test_manual_outcomes_keep_the_interval_of_the_data():
    columns = generate_columns(300, 0)
    ruleset = rulewood.train(columns, "y")
    record = {"x": 0.5, "z": 0.2}
    decision = ruleset.decide(record)
    edit = Edit(outcomes={decision.rule.id: 1000}, overrides=("IF x > 5 THEN y = 1",))
    edited = apply_edit(ruleset.tree_model, edit, *build_table_from_frame(columns, "y", ruleset.options))
    assert edited.decide(record).interval == decision.interval
    low, high = edited.decide({"x": 6}).interval
    assert low < columns["y"].mean() < high


@pytest.mark.parametrize("missing", ["route", "blend"])
def test_python_export_gives_the_same_interval(missing):
    ruleset = rulewood.train(generate_columns(300, 0), "y", missing=missing)
    namespace = {"__name__": "exported"}
    exec(ruleset.export("python"), namespace)
    for record in ({"x": 0.3, "z": 0.9}, {"z": 0.9}, {"x": 0.9}):
        outputs = namespace["decide"](record)
        assert [outputs["interval_low"], outputs["interval_high"]] == pytest.approx(ruleset.decide(record).interval)
