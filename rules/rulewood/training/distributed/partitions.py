"""Infer a schema from the column digests of all partitions, and encode each partition on its worker."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, HashArray
from rulewood.core.options import Options
from rulewood.core.schema import Field, Schema
from rulewood.core.values import FieldKind
from rulewood.data.columns import Column
from rulewood.data.holdout import hash_columns
from rulewood.data.identifiers import find_numbering_columns
from rulewood.data.roles import Role, resolve_column
from rulewood.data.table import Table, add_field_statistics, build_schema
from rulewood.data.targets import resolve_target_column
from rulewood.training.distributed.digests import compute_column_digest, merge_digests
from rulewood.training.distributed.validation import check_distributed_target
from rulewood.training.distributed.workers import ResultHandle, WorkerPool, map_and_fetch


class Partition(NamedTuple):
    """A subset of a table's rows, as read from the source."""

    columns: list[Column]
    keys: HashArray  # the hash of each row's key

    def compute_checksum(self) -> int:
        """Return a checksum of the rows that does not depend on their order."""
        return int(hash_columns(self.columns, self.keys).sum())

    def copy_column(self, name: str) -> Column:
        """Return a shallow copy of a column for conversion, because a task must not modify a worker's data."""
        column = next(column for column in self.columns if column.name == name)
        return replace(column, text_patterns=set(column.text_patterns))


class DistributedTable(NamedTuple):
    """The encoded rows that have a target, held by the workers."""

    schema: Schema
    row_count: int
    partitions: list[ResultHandle]  # each refers to a `Table`


def build_distributed_table(
    workers: WorkerPool,
    partitions: Sequence[ResultHandle],
    target_name: str,
    options: Options,
    declared_kinds: Mapping[str, FieldKind],
    exclusion_reasons: Mapping[str, str],
) -> tuple[DistributedTable, list[Role], list[Column]]:
    """Encode the rows that have a target, as `build_table` does on one machine.

    Args:
        workers: The pool that holds the partitions.
        partitions: Handles that each refer to a `Partition`.
        target_name: The column to predict.
        options: The training options.
        declared_kinds: The kinds of the columns whose kind is not to be inferred.
        exclusion_reasons: The columns to exclude, each with the reason to report.

    Returns:
        The table, the role of each column, and the digest of each column.
    """
    target_digests = map_and_fetch(workers, partial(_compute_target_digest, target_name), partitions)
    target_digest = reduce(merge_digests, target_digests)
    target_role, target_field, _ = resolve_target_column(target_digest, options)
    row_count = target_digest.total_row_count - target_role.missing
    check_distributed_target(target_field, row_count)

    partition_digests = map_and_fetch(workers, partial(_compute_partition_digests, target_field), partitions)
    digests = _merge_partition_digests(partition_digests, declared_kinds)
    exclusion_reasons = {**find_numbering_columns(digests), **exclusion_reasons}
    roles = []
    fields: list[Field] = []
    for digest in digests:
        name = digest.name
        if name == target_name:
            roles.append(target_role)
            continue
        role, field, values = resolve_column(digest, options, declared_kinds.get(name), exclusion_reasons.get(name))
        roles.append(role)
        if field is not None and values is not None:
            fields.append(add_field_statistics(field, values))

    schema = build_schema(fields, target_field, roles, options)
    # Only the digest of the whole target column has the labels that mean a missing target.
    digests = [target_digest if digest.name == target_name else digest for digest in digests]
    encoded_partitions = workers.map_tasks(partial(_encode_partition, schema), partitions)
    return DistributedTable(schema, row_count, encoded_partitions), roles, digests


def _merge_partition_digests(
    partition_digests: Iterator[list[Column]], declared_kinds: Mapping[str, FieldKind]
) -> list[Column]:
    """Merge the digests of all partitions, column by column."""
    merged_digests = next(partition_digests)
    for digests in partition_digests:
        merged_digests = [
            merge_digests(first, second, declared_kinds.get(first.name))
            for first, second in zip(merged_digests, digests, strict=True)
        ]
    return merged_digests


def _compute_target_digest(target_name: str, partition: Partition) -> Column:
    return compute_column_digest(partition.copy_column(target_name))


def _compute_partition_digests(target_field: Field, partition: Partition) -> list[Column]:
    """Return the digest of each column, over the rows that have a target."""
    labelled_rows = np.flatnonzero(~np.isnan(_encode_column(target_field, partition)))
    digests = []
    for column in partition.columns:
        labelled_column = replace(column)
        labelled_column.keep_rows(labelled_rows)
        digests.append(compute_column_digest(labelled_column))
    return digests


def _encode_partition(schema: Schema, partition: Partition) -> Table:
    """Return the partition's rows that have a target, encoded with `schema`."""
    targets = _encode_column(schema.target, partition)
    labelled_rows = np.flatnonzero(~np.isnan(targets))
    values = np.empty((len(schema.fields), len(labelled_rows)))
    for field_index, field in enumerate(schema.fields):
        values[field_index] = _encode_column(field, partition)[labelled_rows]
    return Table(schema, values, targets[labelled_rows].astype(np.int64), partition.keys[labelled_rows])


def _encode_column(field: Field, partition: Partition) -> FloatArray:
    """Return the number or category code of `field` for each row, or NaN where it is unknown."""
    column = partition.copy_column(field.name)
    if field.kind != "category":
        column.parse_labels(field.kind, field.notation)
        numbers = np.full(column.length, np.nan) if column.numbers is None else column.numbers
        return np.where(np.isfinite(numbers), numbers, np.nan)

    column.convert_numbers_to_labels()
    spellings_by_code = field.spellings or [(category,) for category in field.categories]
    code_by_spelling = {spelling: code for code, spellings in enumerate(spellings_by_code) for spelling in spellings}
    # None converts to NaN. The last entry is for null rows, whose label code is -1.
    category_codes = np.array([*map(code_by_spelling.get, column.labels), None], np.float64)
    return category_codes.take(np.asarray(column.codes))
