"""Distributed training gives the same rules as local training. The service's tests cover the Dask workers."""

import numpy as np
import pytest

from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.training.distributed.builder import DistributedTreeBuilder
from rulewood.training.distributed.validation import check_distributed_options
from tests.partitioned_training import (
    assert_matches_local_training,
    generate_rounded_columns,
    train_locally,
    train_on_partitions,
)
from tests.support import generate_order_columns

OPTION_SETS = [
    {},
    {"holdout": 0, "confidence": 0.05},
    {"missing": "blend", "holdout": 0},
    {"missing": "reject", "min_branch": 5},
    {"grouping": True},
    {"algorithm": "id3", "max_depth": 4},
    {"algorithm": "cart", "complexity": 0.002},
    {"prune": "significance", "band": {"low": 0, "high": 0.4}, "positive": "k1"},
    {"prune": "pessimistic", "cost": {"k1": {"k0": 4}}, "criterion": "gain", "thresholds": "midpoint"},
    {"min_rows": 20, "min_gain": 0.01},
]


@pytest.mark.parametrize("seed", range(20))
def test_rules_match_local_training(seed):
    options = Options.from_keywords(**{"algorithm": "c45"} | OPTION_SETS[seed % len(OPTION_SETS)])
    assert_matches_local_training(generate_rounded_columns(seed), options)


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_subtree_raising_at_a_distributed_node(missing_fraction, monkeypatch):
    calls = []
    original_method = DistributedTreeBuilder._prune_subtree

    def record_call(*arguments):
        calls.append(arguments)
        return original_method(*arguments)

    monkeypatch.setattr(DistributedTreeBuilder, original_method.__name__, record_call)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.integers(12, size=(4, 1250))
        y = (x[0] + x[1] + rng.normal(0, 4, 1250) > 11).tolist()
        columns = {}
        for index, values in enumerate(x):
            columns[f"x{index}"] = np.where(rng.random(1250) < missing_fraction, None, values).tolist()
        assert_matches_local_training(columns | {"y": y}, Options(algorithm="c45"), max_instances=100)
    assert calls


def test_column_roles_are_inferred_from_all_partitions():
    rows = range(1500)
    spellings = ["web", "Web ", "WEB"]
    invalid_numbers = ["n/a", "soon", float("inf")]
    columns = {name: values.tolist() for name, values in generate_order_columns(len(rows)).items()} | {
        "store_id": [row % 7 for row in rows],
        "visit_id": [row // 2 for row in rows],
        "constant_per_partition": [row // 500 for row in rows],
        "numerals_then_words": [str(row % 9) if row < 1000 else f"w{row % 9}" for row in rows],
        "numbers_then_invalid": [row % 40 if row < 1400 else invalid_numbers[row % 3] for row in rows],
        "spelling_per_partition": [spellings[row // 500] if row % 4 or row > 1000 else "shop" for row in rows],
        "nulls_then_dates": [None if row < 1000 else f"2024-01-{row % 28 + 1:02}" for row in rows],
        "rare_categories": [f"s{row}" if row % 50 == 0 else "usual" for row in rows],
        "name": [f"n{row}" for row in rows],
        "varies_only_without_target": [row % 3 if row % 10 == 0 else 1 for row in rows],
    }
    columns["y"] = [None if row % 10 == 0 else value for row, value in enumerate(columns["y"])]
    missing_mask = np.random.default_rng(0).random(len(rows)) < 0.1
    columns["hour"] = [None if missing_mask[row] else hour for row, hour in enumerate(columns["hour"])]
    assert_matches_local_training(columns, Options(increasing=("amount",)))


def test_quantile_thresholds_are_independent_of_the_partition_count():
    x = np.random.default_rng(0).normal(size=(2, 6000))
    columns = {"a": x[0].tolist(), "b": x[1].round(1).tolist(), "y": (x.sum(axis=0) > 0).tolist()}
    options = Options(algorithm="c45")
    ruleset, _, _ = train_on_partitions(columns, options, partition_count=2, max_instances=3000)
    repartitioned, _, _ = train_on_partitions(columns, options, partition_count=5, max_instances=1200)
    assert ruleset.rules == repartitioned.rules
    assert "cut only at quantiles" in ruleset.report.notes[-1]
    assert ruleset.report.notes[-1].endswith("applied to a.")
    local_ruleset, _, _ = train_locally(columns, options)
    # The tolerance is 10 of the 1,200 holdout rows. The benchmark has enough rows to resolve 0.2 percentage points.
    assert ruleset.report.evaluation.accuracy == pytest.approx(local_ruleset.report.evaluation.accuracy, abs=0.008)


@pytest.mark.parametrize(
    ("options", "option_text"),
    [
        ({"algorithm": "auto"}, "algorithm auto"),
        ({"algorithm": "cart"}, "algorithm cart"),
        ({"algorithm": "c45", "cost": {"a": {"b": 2}}}, "cost"),
        ({"max_rules": 5}, "max_rules"),
        ({"prune": "early"}, "prune early"),
        ({"numeric": "y"}, 'continuous target "y"'),
    ],
)
def test_unsupported_option_is_rejected_by_name(options, option_text):
    with pytest.raises(DataError, match=f"{option_text} is not supported on a cluster: "):
        check_distributed_options(Options.from_keywords(**options), "y")


def test_small_table_and_continuous_target_are_rejected():
    with pytest.raises(DataError, match="A table of 900 rows is not supported"):
        train_on_partitions(generate_rounded_columns(0, 900), Options())
    with pytest.raises(DataError, match="continuous target"):
        train_on_partitions(generate_rounded_columns(0) | {"y": [row / 7 for row in range(1250)]}, Options())
