"""Algorithm tuned gives the same rules, probabilities and report on a cluster as on one machine."""

import numpy as np
import pytest

from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.fitting.tuning import sampling
from tests.partitioned_training import (
    assert_matches_local_training,
    generate_rounded_columns,
    train_on_partitions,
)

OPTION_SETS = [
    {},
    {"missing": "blend", "holdout": 0},
    {"missing": "reject", "min_branch": 5},
    {"grouping": False},
    {"cost": {"k1": {"k0": 4}}},
    {"class_weight": "balanced", "prune": "cost-complexity"},
    {"band": {"low": 0, "high": 0.4}, "positive": "k1"},
    {"criterion": "gain-ratio", "thresholds": "value"},
    {"confidence": 0.1, "cost": {"k1": {"k0": 4}}},
    {"complexity": 0.002, "criterion": "gini"},
    {"prune": "significance", "max_depth": 4},
    {"min_rows": 40, "min_gain": 0.01},
]


def generate_rare_class_columns(row_count=3000, decimal_count=1):
    """Return columns whose class `bad` is rare, and more probable where `amount` or `region` is missing."""
    rng = np.random.default_rng(0)
    order_totals, scores = rng.normal(size=(2, row_count)).round(decimal_count)
    regions = rng.choice(list("abcde"), row_count)
    is_amount_missing, is_region_missing = rng.random((2, row_count)) < 0.06
    is_risky = is_amount_missing | is_region_missing | (order_totals > 2) | (scores < -2)
    return {
        "amount": np.where(is_amount_missing, None, order_totals).tolist(),
        "score": scores.tolist(),
        "region": np.where(is_region_missing, None, regions).tolist(),
        "y": np.where(rng.random(row_count) < np.where(is_risky, 0.4, 0.01), "bad", "good").tolist(),
    }


@pytest.mark.parametrize("seed", range(len(OPTION_SETS)))
def test_tuned_rules_match_local_training(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(sampling, "_MAX_TUNING_ROWS", 600)
    options = Options.from_keywords(**OPTION_SETS[seed])
    ruleset = assert_matches_local_training(generate_rounded_columns(seed), options, partition_count=1 + seed % 5)
    assert ruleset.report.search.settings is not None


@pytest.mark.parametrize("options", [{}, {"complexity": 0.01}, {"increasing": "amount"}])
def test_rare_class_and_informative_missing_values_match_local_training(options, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_TUNING_ROWS", 1000)
    ruleset = assert_matches_local_training(generate_rare_class_columns(), Options.from_keywords(**options))
    assert ruleset.report.rare
    assert ruleset.report.search.settings.rows < ruleset.report.training_rows / 2
    assert any("missing" in rule.text for rule in ruleset.rules)


def test_partition_without_the_rare_class_matches_local_training(monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_TUNING_ROWS", 1000)
    columns = generate_rare_class_columns()
    order = np.argsort(columns["y"], kind="stable")
    columns = {name: [values[index] for index in order] for name, values in columns.items()}
    assert_matches_local_training(columns, Options(), partition_count=7)


@pytest.mark.parametrize("missing", ["route", "blend"])
def test_rounded_thresholds_match_local_training(missing):
    columns = generate_rare_class_columns()
    columns["score"] = [score * np.pi for score in columns["score"]]
    ruleset = assert_matches_local_training(columns, Options(missing=missing), partition_count=9)
    thresholds = ruleset.tree.threshold[ruleset.tree.field == 1]
    assert len(thresholds) > 0
    assert np.array_equal(thresholds, thresholds.round(1))


def test_node_weights_equal_row_counts_with_quantile_thresholds():
    columns = generate_rare_class_columns(8000, decimal_count=9)
    ruleset, _, _ = train_on_partitions(columns, Options(), max_instances=3000)
    repartitioned, _, _ = train_on_partitions(columns, Options(), partition_count=5, max_instances=1200)
    assert "cut only at quantiles" in ruleset.report.notes[-1]
    assert ruleset.rules == repartitioned.rules
    assert np.array_equal(ruleset.tree.weights, ruleset.tree_model.training_counts.counts)


def test_too_few_training_rows_get_c45():
    columns = generate_rounded_columns(0)
    ruleset = assert_matches_local_training(columns, Options(holdout=0.98))
    assert ruleset.report.search is None
    assert ruleset.options.algorithm == "tuned"
    with pytest.raises(DataError, match="Option class_weight is not supported on a cluster"):
        train_on_partitions(columns, Options(holdout=0.98, class_weight=("balanced",)))
