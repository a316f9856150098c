"""Partition a relation into key ranges that cluster workers can read independently."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from rulewood.core import Value
from rulewood.evaluation import format_count
from rulewood_service.errors import SourceError
from rulewood_service.sources.relation import Relation, open_relation
from rulewood_service.spec import Source


class KeyPartitioning(NamedTuple):
    """The key ranges of a relation."""

    row_count: int
    partition_size: int
    """The rows per range. It is approximate, because rows with equal keys are in the same range."""
    conditions: list[str]
    """One SQL condition per range."""

    def check_row_count(self, actual_row_count: int) -> None:
        """Raise `SourceError` unless the workers read as many rows as the relation had when it was partitioned."""
        if actual_row_count != self.row_count:
            raise SourceError(
                f"The source had {self.row_count:,} rows, but the workers read {actual_row_count:,}. It was modified "
                "while they read it, or they see another copy of it. Nothing was stored. "
                "Use a table that does not change."
            )


def partition_by_key(
    relation: Relation, key_columns: Sequence[str], compute_partition_size: Callable[[int], int]
) -> KeyPartitioning:
    """Partition by the first of `key_columns` that has no nulls and enough distinct values.

    Rows that are later inserted above the column's maximum are in no range.

    Args:
        relation: The table or query to partition.
        key_columns: The candidate columns, in order of preference.
        compute_partition_size: Returns the rows per range, given the total row count.

    Raises:
        SourceError: No column is suitable.
    """
    problem = "has no primary key"
    for name in key_columns:
        column = relation.dialect.quote_identifier(name)
        count_query = f"SELECT COUNT(*), COUNT({column}) FROM {relation.sql_name} AS source"
        [(row_count, non_null_count)] = relation.fetch_rows(count_query)
        if non_null_count < row_count:
            problem = f'has {format_count(row_count - non_null_count, "row")} whose key "{name}" is null'
            continue
        partition_size = compute_partition_size(row_count)
        upper_bounds = _fetch_upper_bounds(relation, name, row_count, partition_size)
        inner_bounds = upper_bounds[:-1]
        if len(set(inner_bounds)) < len(inner_bounds):
            problem = f'has over {partition_size:,} rows with the same "{name}"'
            continue
        return KeyPartitioning(row_count, partition_size, _render_range_conditions(column, upper_bounds))
    raise SourceError(
        f"{relation.display_name} {problem}, so it cannot be partitioned among workers. "
        "With --key, name an indexed column that is unique and never null."
    )


@contextmanager
def open_key_range(url: sa.URL, source: Source, condition: str) -> Iterator[Relation]:
    """Open the relation of `source`, restricted to one of the conditions of a `KeyPartitioning`."""
    with open_relation(url, source.table, source.query) as relation:
        assert isinstance(relation, Relation)  # `connect_cluster` refuses a generic source.
        relation.restrict_rows(condition)
        yield relation


def _fetch_upper_bounds(relation: Relation, name: str, row_count: int, partition_size: int) -> list[str]:
    """Return the inclusive upper bound of each range of column `name`, as ascending SQL literals."""
    dialect = relation.dialect
    sort_column = dialect.render_sort_column(f"source.{dialect.quote_identifier(name)}", relation.column_types[name])
    numbered_keys = (
        f"SELECT {relation.render_key_column(name)} AS bound, ROW_NUMBER() OVER (ORDER BY {sort_column}) AS row_index "
        f"FROM {relation.sql_name} AS source"
    )
    rows = relation.fetch_rows(
        f"SELECT bound FROM ({numbered_keys}) AS numbered "
        f"WHERE row_index % {partition_size} = 0 OR row_index = {row_count} ORDER BY row_index"
    )
    return [_render_key_literal(relation, bound) for (bound,) in rows]


def _render_key_literal(relation: Relation, value: object) -> str:
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return relation.dialect.render_literal(value if isinstance(value, Value) else str(value))


def _render_range_conditions(column: str, upper_bounds: Sequence[str]) -> list[str]:
    if not upper_bounds:
        return ["1 = 0"]
    conditions = [f"{column} <= {upper_bounds[0]}"]
    conditions += [f"{column} > {lower} AND {column} <= {upper}" for lower, upper in pairwise(upper_bounds)]
    return conditions
