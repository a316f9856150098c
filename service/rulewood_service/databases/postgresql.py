"""The PostgreSQL dialect."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, override

import numpy as np
import sqlalchemy as sa
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as arrow_csv

from rulewood.core import RulewoodError
from rulewood.export.dialects import PostgreSQLSyntax
from rulewood_service.databases.dialect import (
    ColumnPacking,
    Dialect,
    SelectedColumn,
    SqlType,
    execute_sql,
    fetch_all,
)

_MAX_IDENTIFIER_BYTES = 63
_SET_READ_ONLY = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# A TID range scan returns rows in physical order, whichever columns are selected.
_FORCE_TID_RANGE_SCANS = """
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_indexscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL max_parallel_workers_per_gather = 0
"""
# This returns no row for a table that cannot be read by TID range.
_SELECT_PAGE_COUNT = """
    SELECT pg_relation_size(class.oid) / current_setting('block_size')::int
    FROM pg_class class JOIN pg_am method ON method.oid = relam
    WHERE class.oid = CAST(:table AS regclass) AND amname = 'heap' AND relkind = 'r' AND NOT relhassubclass
        AND NOT relrowsecurity AND has_table_privilege(class.oid, 'SELECT')
        AND has_function_privilege('pg_export_snapshot()', 'EXECUTE')
        AND current_setting('server_version_num')::int >= 140000
"""
_SQL_TYPES_BY_NAME = {
    "bool": SqlType("boolean"),
    "date": SqlType("date"),
    "float4": SqlType("number", "float32"),
    "interval": SqlType("number", "duration"),
    "money": SqlType("number", "money"),
    "numeric": SqlType("number", "decimal"),
    "oid": SqlType("number", "oid"),
    "timestamp": SqlType("timestamp"),
    "timestamptz": SqlType("timestamp", "timestamptz"),
    "uuid": SqlType(),
}
# The keys are values of pg_type.typcategory: enum, numeric and string.
_SQL_TYPES_BY_CATEGORY = {"E": SqlType("category"), "N": SqlType("number"), "S": SqlType()}

_SEPARATOR = "\x1f"
_NULL_MARKER = "\x1e"
# This keeps a packed range under PostgreSQL's size limit for one value.
_MAX_PACKED_TEXT_BYTES = 1_000
# The Arrow type to which the packed text of each Python type is cast.
_ARROW_TYPE_NAMES = {str: "string", int: "int64", bool: "bool"}


class PostgreSQLDialect(Dialect, PostgreSQLSyntax):
    """PostgreSQL through psycopg. Large tables are read in page ranges, and written with COPY."""

    backend_name = "postgresql"
    driver_name = "postgresql+psycopg"
    driver_package = "psycopg[binary]"
    float32_type = "REAL"
    session_statements = (
        "SET LOCAL TimeZone = 'UTC'",
        "SET LOCAL DateStyle = 'ISO'",
        "SET LOCAL extra_float_digits = 3",
        "SET LOCAL jit = off",
    )

    @override
    def build_driver_url(self, url: sa.URL) -> sa.URL:
        # Without a client encoding, psycopg returns the text of a SQL_ASCII database as bytes.
        url = super().build_driver_url(url)
        return url.set(query={"client_encoding": "UTF8", **url.query})

    @override
    def add_read_only_listeners(self, engine: sa.Engine) -> None:
        @sa.event.listens_for(engine, "begin")
        def configure_transaction(connection: sa.Connection) -> None:
            connection.connection.execute("; ".join([_SET_READ_ONLY, *self.session_statements]))

    @override
    def find_table_in_schemas(self, inspector: sa.Inspector, table: str) -> list[str]:
        return [
            f"{schema}.{name}"
            for schema in inspector.get_schema_names()
            for name in inspector.get_table_names(schema)
            if name.lower() == table.lower()
        ]

    @override
    def resolve_column_types(
        self, connection: sa.Connection, description: Sequence[Any], reflected_types: dict[str, Any]
    ) -> list[SqlType]:
        query = sa.text("SELECT oid, typname, typcategory FROM pg_type WHERE oid = ANY(:oids)")
        oids = [column.type_code for column in description]
        sql_types_by_oid = {
            oid: _SQL_TYPES_BY_NAME.get(name) or _SQL_TYPES_BY_CATEGORY.get(category, SqlType("unsupported"))
            for oid, name, category in connection.execute(query, {"oids": oids})
        }
        sql_types = []
        for column in description:
            sql_type = sql_types_by_oid[column.type_code]
            if sql_type.variant == "decimal":
                sql_type = sql_type._replace(scale=column.scale)
            sql_types.append(sql_type)
        return sql_types

    @override
    def fetch_enum_labels(self, connection: sa.Connection, column_query: str, reflected_type: Any) -> list[str]:
        """Read the catalog, which also describes the columns of a query."""
        sql = f"SELECT enumlabel FROM pg_enum WHERE enumtypid = pg_typeof(({column_query})) ORDER BY enumsortorder"
        return [label for (label,) in fetch_all(connection, sql)]

    @override
    def render_select_column(self, column: str, sql_type: SqlType, is_categorical: bool) -> str:
        if sql_type.variant == "timestamptz":
            return self.cast_to_text(f"{column} AT TIME ZONE 'UTC'")
        if sql_type.declared_kind in (None, "category"):
            return self.cast_to_text(column)
        if sql_type.variant == "money":
            column = self.render_comparison_column(column, sql_type)
        return super().render_select_column(column, sql_type, is_categorical)

    @override
    @contextmanager
    def open_snapshot(self, connection: sa.Connection, table: str) -> Iterator[list[sa.Connection]]:
        """Add a second connection, if one is available, so that the server packs ranges on two cores."""
        connections = [connection]
        with ExitStack() as stack:
            with suppress(sa.exc.DBAPIError):
                second_connection = stack.enter_context(connection.engine.connect())
                snapshot_id = connection.scalar(sa.func.pg_export_snapshot().select())
                # Waiting for the lock could deadlock: the blocking session may be waiting for the first connection.
                execute_sql(
                    second_connection,
                    f"SET TRANSACTION SNAPSHOT '{snapshot_id}'; LOCK TABLE {table} IN ACCESS SHARE MODE NOWAIT",
                )
                connections.append(second_connection)
            for snapshot_connection in connections:
                execute_sql(snapshot_connection, _FORCE_TID_RANGE_SCANS)
            yield connections

    @override
    def partition_table(
        self, connection: sa.Connection, schema: str | None, table: str, row_count: int, rows_per_range: int
    ) -> list[str]:
        table_name = self.qualify_table_name(schema, table)
        page_count = connection.scalar(sa.text(_SELECT_PAGE_COUNT), {"table": table_name})
        if not page_count:
            return []
        pages_per_range = max(1, page_count * rows_per_range // row_count)
        return [
            f"{table_name} WHERE ctid >= '({first_page},0)' AND ctid < '({first_page + pages_per_range},0)'"
            for first_page in range(0, page_count, pages_per_range)
        ]

    @override
    def choose_packing(self, column: SelectedColumn, sample_values: Sequence[Any]) -> ColumnPacking | None:
        value_types = set(map(type, sample_values))
        if not value_types or column.sql_type.variant == "oid":
            return None
        if value_types <= {int, float} and not column.is_categorical:
            return self._build_double_packing(column.sql)
        if len(value_types) == 1 and value_types <= _ARROW_TYPE_NAMES.keys():
            return self._build_text_packing(column.sql, value_types.pop())
        return None

    def _build_double_packing(self, column: str) -> ColumnPacking:
        doubles = f"STRING_AGG(FLOAT8SEND(COALESCE({self.cast_to_double(column)}, 'NaN')), '')"
        return ColumnPacking(f"INT8SEND(COUNT({column})) || {doubles}", _unpack_doubles)

    def _build_text_packing(self, column: str, value_type: type) -> ColumnPacking:
        text = self.cast_to_text(column)
        # An oversized text becomes a separator. That yields one value too many, so the range is read unpacked.
        element = (
            f"CASE WHEN OCTET_LENGTH({text}) <= {_MAX_PACKED_TEXT_BYTES} THEN {text} "
            f"WHEN {column} IS NULL THEN '{_NULL_MARKER}' ELSE '{_SEPARATOR}' END"
        )
        aggregate = f"COUNT({column}) || '{_SEPARATOR}' || STRING_AGG({element}, '{_SEPARATOR}')"
        return ColumnPacking(aggregate, partial(_unpack_texts, _ARROW_TYPE_NAMES[value_type]))

    @override
    def fetch_packed(self, connection: sa.Connection, sql: str) -> Sequence[Any] | None:
        row: Sequence[Any] = connection.connection.execute(sql, binary=True).fetchone()
        return row

    @override
    def render_comparison_column(self, column: str, sql_type: SqlType) -> str:
        if sql_type.variant == "money":
            return f"CAST({column} AS NUMERIC)"
        return super().render_comparison_column(column, sql_type)

    @override
    def render_column_time_literal(self, iso_time: str, sql_type: SqlType, text_formats: set[str]) -> str:
        if sql_type.variant == "timestamptz":
            iso_time += "+00"
        return super().render_column_time_literal(iso_time, sql_type, text_formats)

    @override
    def parse_local_time(self, text: str, text_formats: set[str]) -> str:
        # The text is truncated to microseconds, because the cast would round a seventh decimal.
        return f"CAST(SUBSTR({text}, 1, 26) AS TIMESTAMP)"

    @override
    def check_identifier(self, name: str) -> None:
        if len(name.encode()) > _MAX_IDENTIFIER_BYTES:
            raise RulewoodError(
                f'PostgreSQL would truncate the name "{name}" to {_MAX_IDENTIFIER_BYTES} bytes. Shorten it.'
            )

    @override
    def insert_batches(self, connection: sa.Connection, table: sa.Table, batches: Iterable[pa.RecordBatch]) -> None:
        table_name = self.qualify_table_name(table.schema, table.name)
        driver_connection: Any = connection.connection.driver_connection
        # Arrow quotes every text, so that COPY distinguishes an empty one from null.
        options = arrow_csv.WriteOptions(include_header=False)
        with driver_connection.cursor().copy(f"COPY {table_name} FROM STDIN (FORMAT CSV, ENCODING 'UTF8')") as copy:
            for batch in batches:
                stream = pa.BufferOutputStream()
                arrow_csv.write_csv(batch, stream, options)
                copy.write(memoryview(stream.getvalue()).cast("B"))


def _unpack_doubles(packed: bytes) -> pa.Array:
    """Decode a big-endian int64 count of non-null values, followed by one big-endian double per row.

    The result is empty if the column contains a NaN, which would be mistaken for null.
    """
    non_null_count = int.from_bytes(packed[:8])
    doubles = np.frombuffer(packed, ">f8", offset=8).astype(np.float64)
    array = pa.array(doubles, from_pandas=True)
    return array if len(array) - array.null_count == non_null_count else array[:0]


def _unpack_texts(type_name: str, packed: str) -> pa.Array:
    """Decode a count of non-null values, followed by one text per row.

    The result is empty if a value contains `_NULL_MARKER`, and so could be mistaken for null.
    """
    non_null_count, _, joined_texts = packed.partition(_SEPARATOR)
    texts = pc.split_pattern(pa.array([joined_texts], pa.string()), _SEPARATOR).flatten()
    null_count = len(texts) - int(non_null_count)
    if joined_texts.count(_NULL_MARKER) != null_count:
        return texts[:0]
    if null_count:
        texts = pc.if_else(pc.equal(texts, _NULL_MARKER), None, texts)
    return texts.cast(type_name)
