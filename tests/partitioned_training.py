"""Run distributed training in one process, and compare its result with local training."""

import pickle
from typing import override

import numpy as np

from rulewood.data.column_builder import ColumnBuilder
from rulewood.data.holdout import compute_holdout_mask, compute_table_fingerprint, hash_keys
from rulewood.data.table import build_table, get_declared_kinds
from rulewood.evaluation.histograms import build_histograms
from rulewood.training.distributed.holdout import split_distributed_table
from rulewood.training.distributed.partitions import Partition, build_distributed_table
from rulewood.training.distributed.pipeline import train_distributed
from rulewood.training.distributed.validation import check_distributed_options
from rulewood.training.distributed.workers import WorkerPool
from rulewood.training.trainer import train_table
from tests.support import generate_random_columns


class InProcessWorkers(WorkerPool):
    """Runs tasks sequentially, and pickles their results as a cluster would."""

    thread_count = 2

    @override
    def submit_task(self, function, *inputs):
        return function(*inputs)

    @override
    def map_tasks(self, function, inputs):
        return list(map(function, inputs))

    @override
    def fetch_results(self, handles):
        return (pickle.loads(pickle.dumps(handle)) for handle in handles)


def read_partition(columns, row_indices, options):
    kinds = get_declared_kinds("y", options)
    collected_columns = []
    for name, values in columns.items():
        collector = ColumnBuilder(name, None, kinds.get(name))
        for start in range(0, len(row_indices), 5000):
            collector.append_values([values[index] for index in row_indices[start : start + 5000]])
        collected_columns.append(collector.build_column())
    return Partition(collected_columns, hash_keys([row_indices]))


def train_on_partitions(columns, options, partition_count=3, max_instances=300):
    """Return the rule set, the drift histograms and the table's fingerprint."""
    check_distributed_options(options, "y")
    workers = InProcessWorkers()
    index_ranges = np.array_split(np.arange(len(columns["y"])), partition_count)
    partitions = [read_partition(columns, row_indices.tolist(), options) for row_indices in index_ranges]
    table, roles, _ = build_distributed_table(workers, partitions, "y", options, get_declared_kinds("y", options), {})
    holdout_fraction = 0.2 if options.holdout is None else options.holdout
    split = split_distributed_table(workers, table, holdout_fraction)
    ruleset, drift_histograms = train_distributed(workers, split, roles, options, max_instances)
    return ruleset, drift_histograms, split.fingerprint


def train_locally(columns, options):
    """Return the same values as `train_on_partitions`, from a single table."""
    collected_columns, key_hashes = read_partition(columns, list(range(len(columns["y"]))), options)
    table, roles = build_table(collected_columns, "y", options, key_hashes)
    ruleset = train_table(table, roles, options)
    return (
        ruleset,
        build_histograms(table, compute_holdout_mask(table, options.holdout)),
        compute_table_fingerprint(table),
    )


def remove_leak_warnings(report):
    """In local training the workflow adds the leak warnings, so the library's report lacks them."""
    columns = []
    for role in report.columns:
        warnings = tuple(warning for warning in role.warnings if "leak" not in warning)
        columns.append(role.model_copy(update={"warnings": warnings}))
    return report.model_copy(update={"columns": columns})


def assert_matches_local_training(columns, options, **partitioning):
    ruleset, actual_histograms, actual_fingerprint = train_on_partitions(columns, options, **partitioning)
    expected, expected_histograms, expected_fingerprint = train_locally(columns, options)
    assert ruleset.schema == expected.schema
    assert ruleset.rules == expected.rules
    assert np.array_equal(ruleset.tree.weights, expected.tree.weights)
    assert np.array_equal(ruleset.tree_model.probabilities, expected.tree_model.probabilities)
    assert remove_leak_warnings(ruleset.report) == remove_leak_warnings(expected.report)
    assert actual_histograms == expected_histograms
    assert actual_fingerprint == expected_fingerprint
    return ruleset


def generate_rounded_columns(seed, row_count=1250):
    """Return random columns with at most 1,024 distinct numbers each, so that distributed training is exact."""
    columns = generate_random_columns(seed, row_count)
    for name, values in columns.items():
        if name.startswith("x"):
            columns[name] = [None if value is None else float(f"{value:.2g}") for value in values]
    return columns
