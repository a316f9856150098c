"""Insert many rows directly through the driver, because SQLAlchemy's overhead per row exceeds the database's work."""

from collections.abc import Sequence
from itertools import batched, chain
from typing import Any

import sqlalchemy as sa

# Every SQLite version allows at least this many parameters in one statement.
_MAX_SQLITE_PARAMETERS = 999


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[Any]]) -> None:
    """Insert rows that have a value for every column of `table`, in order.

    Only numeric, text, boolean and JSON columns are supported.
    """
    dialect = connection.dialect
    values_by_column = {
        dialect.identifier_preparer.quote(column.name): _encode_values(values, column, dialect)
        for column, values in zip(table.c, zip(*rows, strict=True), strict=True)
        if values.count(None) < len(values)  # All-null columns are omitted, because sqlite3 binds None slowly.
    }
    target = f"{table.name} ({', '.join(values_by_column)})"
    encoded_rows = list(zip(*values_by_column.values(), strict=True))
    if dialect.name == "sqlite":
        _insert_into_sqlite(connection, target, encoded_rows, len(values_by_column))
    else:
        _copy_into_postgresql(connection, target, encoded_rows)


def _insert_into_sqlite(connection: sa.Connection, target: str, rows: list[tuple[Any, ...]], column_count: int) -> None:
    row_markers = f"({', '.join('?' * column_count)})"
    rows_per_statement = _MAX_SQLITE_PARAMETERS // column_count
    for batch in batched(rows, rows_per_statement, strict=False):
        statement = f"INSERT INTO {target} VALUES {', '.join([row_markers] * len(batch))}"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(batch)))


def _copy_into_postgresql(connection: sa.Connection, target: str, rows: list[tuple[Any, ...]]) -> None:
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _encode_values(values: Sequence[Any], column: sa.Column[Any], dialect: sa.Dialect) -> Sequence[Any]:
    """Return `values` in the form that the driver accepts. Only JSON needs encoding."""
    if not isinstance(column.type, sa.JSON):
        return values
    encode = column.type.dialect_impl(dialect).bind_processor(dialect)
    if encode is None:
        return values
    # Many rows refer to the same object, so each object is encoded only once.
    object_ids = list(map(id, values))
    values_by_id = dict(zip(object_ids, values, strict=True))
    encoded_by_id = {object_id: encode(value) for object_id, value in values_by_id.items()}
    return list(map(encoded_by_id.__getitem__, object_ids))
