"""Stream a table, view or query as Arrow record batches."""

import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, override

import numpy as np
import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import DURATION_NOTATION, FieldKind
from rulewood.data import convert_float32
from rulewood_service.databases.connections import create_read_only_engine, get_driver_message, redact_url
from rulewood_service.databases.dialect import Dialect, SelectedColumn, SqlType, fetch_all, stream_query
from rulewood_service.databases.generic import GenericDialect
from rulewood_service.databases.registry import detect_dialect, get_dialect
from rulewood_service.errors import SourceError
from rulewood_service.sources.base import RowSource
from rulewood_service.sources.generic_relation import GenericRelation
from rulewood_service.sources.packed_reader import read_packed_ranges
from rulewood_service.sources.reflection import check_query_column_names, resolve_table_name

_CELLS_PER_BATCH = 100_000
_CELLS_PER_RANGE = 250_000
# A packed query also selects a row count, which could take a wider table over the database's column limit.
_MAX_PACKED_COLUMNS = 1_000


@contextmanager
def open_relation(url: sa.URL, table: str | None, query: str | None) -> Iterator[Relation | GenericRelation]:
    """Open either `table` or `query` on a read-only connection.

    Raises:
        SourceError: Connecting failed, or the database reported an error, including one inside the block.
    """
    if (table is None) == (query is None):
        raise SourceError("Specify what to read with either --table or --query.")
    dialect = get_dialect(url)
    engine = create_read_only_engine(url)
    is_connected = False
    try:
        with dialect.guard_source(url), engine.connect() as connection:
            is_connected = True
            relation_class = GenericRelation if isinstance(dialect, GenericDialect) else Relation
            yield relation_class(connection, detect_dialect(url, connection), table, query)
    except (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        cause = get_driver_message(error)
        if cause == dialect.interrupt_message:
            raise KeyboardInterrupt from None
        if not is_connected:
            raise _build_connection_error(url, cause) from None
        action = "read the table from" if query is None else "run the query, which must be one SELECT, on"
        raise SourceError(f"Cannot {action} {redact_url(url)}: {cause}.") from None
    finally:
        engine.dispose()


def _build_connection_error(url: sa.URL, cause: str) -> SourceError:
    message = f"Cannot connect to {redact_url(url)}: {cause}."
    if "password" in cause.lower():
        message += " Put its password in RULEWOOD_SOURCE_PASSWORD, or see --password-env."
    return SourceError(message)


class Relation(RowSource):
    """A table, view or query on an open connection.

    Attributes:
        sql_name: The quoted table name, or the query in parentheses.
    """

    def __init__(self, connection: sa.Connection, dialect: Dialect, table: str | None, query: str | None) -> None:
        self._connection = connection
        self.dialect = dialect
        # The schema and name, if the relation is a whole table and not a view, query or key range.
        self._base_table: tuple[str | None, str] | None = None
        self._row_count: int | None = None
        reflected_types: dict[str, Any] = {}
        if table is None:
            self.display_name = "The query"
            self.sql_name = dialect.wrap_query(str(query))  # As a subquery, the statement can only read.
            self._from_clause = f"{self.sql_name} AS source"
        else:
            self.display_name = f'Table "{table}"'
            reflected_types = self._reflect_table(table)
        self._reflected_types = reflected_types
        self.column_types = self._resolve_column_types(reflected_types, is_query=bool(query))
        self.notations = {
            name: DURATION_NOTATION for name, sql_type in self.column_types.items() if sql_type.variant == "duration"
        }

    @override
    def count_rows(self) -> int | None:
        """Return the row count of a table, or None for a view or query, which counting would run a second time."""
        if self._base_table and self._row_count is None:
            with stream_query(self._connection, f"SELECT COUNT(*) FROM {self._from_clause}") as result:
                self._row_count = int(result.scalar_one())
        return self._row_count

    @override
    def fetch_enum_labels(self, column_names: Sequence[str]) -> dict[str, list[str]]:
        labels_by_name = {}
        for name in column_names:
            column_query = f"SELECT {self.dialect.quote_identifier(name)} FROM {self._from_clause} LIMIT 0"
            labels = self.dialect.fetch_enum_labels(self._connection, column_query, self._reflected_types.get(name))
            if labels:
                labels_by_name[name] = [label for label in labels if label.strip()]
        return labels_by_name

    def restrict_rows(self, condition: str) -> None:
        """Restrict all later reads to the rows that satisfy the SQL `condition`."""
        self._from_clause = f"{self._from_clause} WHERE {condition}"
        self._base_table = None

    def render_key_column(self, name: str) -> str:
        """Return an expression that selects column `name` without losing any digits, whatever its type."""
        return self._select_key_column(name).sql

    @override
    def read_batches(
        self, kinds: Mapping[str, FieldKind | None], key_columns: Sequence[str]
    ) -> Generator[pa.RecordBatch]:
        columns = [self._select_column(name, kind) for name, kind in kinds.items()]
        columns += map(self._select_key_column, key_columns)
        float32_indices = [index for index, name in enumerate(kinds) if self.column_types[name].variant == "float32"]
        with closing(self._read_packed(columns)) as batches:
            for arrays in batches:
                for index in float32_indices:
                    arrays[index] = _convert_float32_array(arrays[index])
                yield pa.record_batch(arrays, names=[*kinds, *key_columns])

    @override
    def fetch_matching_rows(self, column_names: Sequence[str], where_clause: str, limit: int) -> list[tuple[Any, ...]]:
        select_list = ", ".join(map(self.render_key_column, column_names))
        sql = f"SELECT {select_list} FROM {self._from_clause} WHERE {where_clause} LIMIT {limit:d}"
        with stream_query(self._connection, sql) as result:
            return list(map(tuple, result))

    def fetch_rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run `sql` on the relation's read-only connection, and return its rows."""
        return list(map(tuple, fetch_all(self._connection, sql)))

    def _read_packed(self, columns: Sequence[SelectedColumn]) -> Generator[list[pa.Array]]:
        """Read in packed ranges, or row by row if the relation is small, too wide or cannot be partitioned."""
        row_count = self.count_rows() or 0
        rows_per_range = _CELLS_PER_RANGE // len(columns)
        ranges = []
        if self._base_table and row_count > rows_per_range and len(columns) <= _MAX_PACKED_COLUMNS:
            schema, table = self._base_table
            ranges = self.dialect.partition_table(self._connection, schema, table, row_count, rows_per_range)
        if ranges:
            with self.dialect.open_snapshot(self._connection, self._from_clause) as connections:
                yield from read_packed_ranges(connections, self.dialect, columns, ranges)
        else:
            yield from self._read_unpacked(columns)

    def _read_unpacked(self, columns: Sequence[SelectedColumn]) -> Generator[list[pa.Array]]:
        select_list = ", ".join(column.sql for column in columns)
        rows_per_batch = _CELLS_PER_BATCH // (len(columns) + 1)
        sql = f"SELECT {select_list} FROM {self._from_clause}"
        yield from self.dialect.stream_arrays(self._connection, sql, columns, rows_per_batch)

    def _select_column(self, name: str, kind: FieldKind | None) -> SelectedColumn:
        sql_type = self.column_types[name]
        is_categorical = kind == "category"
        if sql_type.declared_kind == "unsupported":
            return SelectedColumn("NULL", sql_type, is_categorical)
        sql = self.dialect.render_select_column(self.dialect.quote_identifier(name), sql_type, is_categorical)
        return SelectedColumn(sql, sql_type, is_categorical)

    def _select_key_column(self, name: str) -> SelectedColumn:
        sql_type = self.column_types[name]
        if sql_type.declared_kind == "unsupported" or sql_type.variant == "duration":
            sql = self.dialect.cast_to_text(self.dialect.quote_identifier(name))
            return SelectedColumn(sql, SqlType(), is_categorical=True)
        return self._select_column(name, "category")

    def _resolve_column_types(self, reflected_types: dict[str, Any], is_query: bool) -> dict[str, SqlType]:
        with stream_query(self._connection, f"SELECT * FROM {self._from_clause} LIMIT 0") as result:
            description = list(result.cursor.description or ())
        names = [column[0] for column in description]
        if is_query:
            check_query_column_names(names)
        sql_types = self.dialect.resolve_column_types(self._connection, description, reflected_types)
        return dict(zip(names, sql_types, strict=True))

    def _reflect_table(self, table: str) -> dict[str, Any]:
        """Set the attributes that describe a table or view, and return the SQLAlchemy type of each column."""
        inspector = sa.inspect(self._connection)
        schema, name = resolve_table_name(inspector, self.dialect, table)
        self.sql_name = self.dialect.qualify_table_name(schema, name)
        self._from_clause = self.sql_name
        self.table_name = (schema, name)
        if name in inspector.get_table_names(schema):
            self._base_table = (schema, name)
        # SQLAlchemy warns about column types that it does not recognize.
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            self.primary_key = tuple(inspector.get_pk_constraint(name, schema)["constrained_columns"])
            return {column["name"]: column["type"] for column in inspector.get_columns(name, schema)}


def _convert_float32_array(array: pa.Array) -> pa.Array:
    """Replace each float32 value with the float64 that has its shortest decimal representation. Nulls are kept."""
    values = np.asarray(array.cast(pa.float64()), np.float32)
    return pa.array(convert_float32(values), mask=np.asarray(array.is_null()))
