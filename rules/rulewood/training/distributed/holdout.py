"""Split a distributed table into training and holdout rows, and compute the statistics that the grower needs."""

from collections.abc import Sequence
from dataclasses import fields as get_dataclass_fields
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.schema import Schema
from rulewood.data.columns import Column
from rulewood.data.holdout import (
    check_holdout_count,
    compute_split_hashes,
    compute_table_fingerprint,
    compute_validation_hashes,
)
from rulewood.data.table import Table, restrict_field_to_training
from rulewood.training.distributed.digests import MAX_DISTINCT_VALUES, compute_column_digest, merge_digests
from rulewood.training.distributed.partitions import DistributedTable
from rulewood.training.distributed.workers import ResultHandle, WorkerPool, map_and_fetch

# Quantiles and target leakage are estimated from a sample of about this many rows, or this fraction of a smaller table.
# The rows are selected by key, so the sample does not depend on the partitioning.
_SAMPLE_ROW_COUNT = 50_000
_MAX_SAMPLE_FRACTION = 0.5


class TrainHoldoutSplit(NamedTuple):
    """The rows of one partition, encoded with the schema of all training rows."""

    training: Table
    holdout: Table


class DistributedDataset(NamedTuple):
    """The training and holdout rows on the workers, and statistics over all partitions."""

    schema: Schema  # of the training rows
    partitions: list[ResultHandle]  # each refers to a `TrainHoldoutSplit`
    class_counts: IntArray  # the number of training rows in each class
    holdout_row_count: int
    distinct_values: list[FloatArray]  # each field's sorted distinct training values, or its quantiles
    quantized_fields: list[str]  # the names of the fields that have quantiles in `distinct_values`
    sample: Table  # drawn from training and holdout rows, with the schema of the whole table
    fingerprint: str  # equal to `compute_table_fingerprint` of the whole table


class _PartitionSummary(NamedTuple):
    digests: list[Column]  # for each field, of the encoded training rows
    class_counts: IntArray  # of the training rows
    sample: Table
    fingerprint: int


def split_distributed_table(
    workers: WorkerPool, table: DistributedTable, holdout_fraction: float
) -> DistributedDataset:
    """Hold out the same rows of `table` as training on one machine would.

    Raises:
        DataError: A positive `holdout_fraction` leaves the training set or the holdout set empty.
    """
    sample_fraction = min(_SAMPLE_ROW_COUNT / table.row_count, _MAX_SAMPLE_FRACTION)
    summarize_partition = partial(_summarize_partition, holdout_fraction, sample_fraction)
    summary = reduce(_merge_summaries, map_and_fetch(workers, summarize_partition, table.partitions))
    holdout_row_count = table.row_count - int(summary.class_counts.sum())
    if holdout_fraction:
        check_holdout_count(holdout_fraction, table.row_count, holdout_row_count)

    sampled_training_values = summary.sample.values[:, compute_split_hashes(summary.sample) >= holdout_fraction]
    fields = []
    code_maps = []
    distinct_values = []
    quantized_fields = []
    for field, digest, sampled_values in zip(
        table.schema.fields, summary.digests, sampled_training_values, strict=True
    ):
        values = np.array(digest.numbers)
        code_map = np.append(np.arange(len(field.categories)), np.nan)
        # This call renumbers the category codes of both arrays in place.
        fields.append(restrict_field_to_training(field, values, code_map))
        code_maps.append(code_map)
        values = values[~np.isnan(values)]
        if field.kind != "category" and len(values) > MAX_DISTINCT_VALUES:
            values = _compute_quantiles(sampled_values, values[0], values[-1])
            quantized_fields.append(field.name)
        distinct_values.append(values)

    schema = table.schema.model_copy(update={"fields": tuple(fields)})
    partitions = workers.map_tasks(partial(_split_partition, schema, code_maps, holdout_fraction), table.partitions)
    return DistributedDataset(
        schema=schema,
        partitions=partitions,
        class_counts=summary.class_counts,
        holdout_row_count=holdout_row_count,
        distinct_values=distinct_values,
        quantized_fields=quantized_fields,
        sample=summary.sample,
        fingerprint=f"{summary.fingerprint:016x}",
    )


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of all `tables`, which must have the same schema and the same optional arrays."""
    arrays: dict[str, Any] = {}
    for attribute in get_dataclass_fields(Table):
        values = [getattr(table, attribute.name) for table in tables]
        if isinstance(values[0], np.ndarray):
            arrays[attribute.name] = np.concatenate(values, axis=-1)
    return replace(tables[0], **arrays)


def _summarize_partition(holdout_fraction: float, sample_fraction: float, table: Table) -> _PartitionSummary:
    training_mask = compute_split_hashes(table) >= holdout_fraction
    training_row_count = int(training_mask.sum())
    digests = []
    for field, values in zip(table.schema.fields, table.values, strict=True):
        column = Column(
            field.name, training_row_count, "category" if field.categories else "number", values[training_mask]
        )
        digests.append(compute_column_digest(column))
    class_counts = np.bincount(table.class_indices[training_mask], minlength=table.class_count)
    sample = table.take_rows(np.flatnonzero(compute_validation_hashes(table) < sample_fraction))
    return _PartitionSummary(digests, class_counts, sample, int(compute_table_fingerprint(table), 16))


def _merge_summaries(first: _PartitionSummary, second: _PartitionSummary) -> _PartitionSummary:
    return _PartitionSummary(
        digests=list(map(merge_digests, first.digests, second.digests, strict=True)),
        class_counts=first.class_counts + second.class_counts,
        sample=concatenate_tables([first.sample, second.sample]),
        fingerprint=(first.fingerprint + second.fingerprint) % 2**64,
    )


def _compute_quantiles(sampled_values: FloatArray, min_value: float, max_value: float) -> FloatArray:
    """Return up to MAX_DISTINCT_VALUES distinct quantiles of a field, including its exact minimum and maximum."""
    values = np.append(sampled_values[~np.isnan(sampled_values)], [min_value, max_value])
    quantiles = np.quantile(values, np.linspace(0, 1, MAX_DISTINCT_VALUES), method="lower")
    # Adding zero converts -0.0 to 0.0.
    return np.unique(quantiles + 0.0)


def _split_partition(
    schema: Schema, code_maps: list[FloatArray], holdout_fraction: float, table: Table
) -> TrainHoldoutSplit:
    """Split one partition, and convert its category codes to those of the training `schema`.

    For each field, `code_maps` holds the new code of each category, followed by NaN for a missing value.
    """
    holdout_mask = compute_split_hashes(table) < holdout_fraction
    table = replace(table, schema=schema)
    split = TrainHoldoutSplit(
        training=table.take_rows(np.flatnonzero(~holdout_mask)),
        holdout=table.take_rows(np.flatnonzero(holdout_mask)),
    )
    for subset in split:
        for values, code_map in zip(subset.values, code_maps, strict=True):
            is_categorical = len(code_map) > 1
            if is_categorical:
                values[:] = code_map[np.nan_to_num(values, nan=-1).astype(np.int64)]
    return split
