"""The DuckDB dialect."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, override

import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import Value
from rulewood.export.dialects import DuckDBSyntax
from rulewood_service.databases.dialect import SelectedColumn, SqlType, TableWrite, execute_sql, fetch_all
from rulewood_service.databases.embedded import EmbeddedDialect

_INTEGER_TYPE_NAMES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
_SQL_TYPES_BY_NAME = {
    **{f"{prefix}{name}": SqlType("number") for prefix in ("", "U") for name in _INTEGER_TYPE_NAMES},
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS"), SqlType("timestamp")),
    "BOOLEAN": SqlType("boolean"),
    "DATE": SqlType("date"),
    "DOUBLE": SqlType("number"),
    "FLOAT": SqlType("number", "float32"),
    "INTERVAL": SqlType("number", "duration"),
    "TIME": SqlType("number", "duration"),
    "TIMESTAMP WITH TIME ZONE": SqlType("timestamp", "timestamptz"),
    "TIMESTAMP_NS": SqlType("timestamp", "nanos"),
    "UUID": SqlType(),
    "VARCHAR": SqlType(),
}
# A literal without an exponent is a DECIMAL, whose conversion to FLOAT may be inexact if it has more characters.
_MAX_DECIMAL_LITERAL_LENGTH = 8
_BATCH_VIEW = "rulewood_batch"
_SELECT_INDEXES = sa.text("""
    SELECT sql, expressions FROM duckdb_indexes()
    WHERE database_name = current_database() AND schema_name = COALESCE(:schema, current_schema())
        AND LOWER(table_name) = LOWER(:table)
""")


class DuckDBDialect(EmbeddedDialect, DuckDBSyntax):
    """DuckDB through duckdb-sqlalchemy. Rows are read and written as Arrow batches."""

    backend_name = "duckdb"
    driver_name = "duckdb"
    driver_package = "duckdb-sqlalchemy"
    title = "DuckDB"
    file_suffixes = (".duckdb", ".ddb")
    interrupt_message = "Query interrupted"
    float32_type = "FLOAT"
    # A replacement scan would resolve an unknown table name to a Python variable.
    session_statements = ("SET TimeZone = 'UTC'", "SET python_enable_replacements = false")

    @override
    def build_read_only_options(self, url: sa.URL) -> dict[str, Any]:
        self.find_source_file(url)
        config = {"autoinstall_known_extensions": False}  # Reading a source must not download code.
        return {"connect_args": {"read_only": True, "config": config}, "poolclass": sa.NullPool}

    @override
    def add_read_only_listeners(self, engine: sa.Engine) -> None:
        @sa.event.listens_for(engine, "connect")
        def configure_session(driver_connection: Any, pool_entry: object) -> None:
            driver_connection.execute("; ".join(self.session_statements))

    @override
    def list_schema_names(self, inspector: sa.Inspector) -> list[str]:
        # The driver returns DATABASE.SCHEMA.
        return [name.rpartition(".")[2].strip('"') for name in inspector.get_schema_names()]

    @override
    def resolve_column_types(
        self, connection: sa.Connection, description: Sequence[Any], reflected_types: dict[str, Any]
    ) -> list[SqlType]:
        return [_convert_type(duckdb_type) for _, duckdb_type, *_ in description]

    @override
    def fetch_enum_labels(self, connection: sa.Connection, column_query: str, reflected_type: Any) -> list[str]:
        with execute_sql(connection, column_query) as result:
            [(_, duckdb_type, *_)] = result.cursor.description
        column_type: Any = duckdb_type
        return list(dict(column_type.children)["values"]) if column_type.id == "enum" else []

    @override
    def render_select_column(self, column: str, sql_type: SqlType, is_categorical: bool) -> str:
        if sql_type.variant == "timestamptz":
            return self.cast_to_text(f"{column} AT TIME ZONE 'UTC'")
        if sql_type.variant == "nanos":
            column = self.render_comparison_column(column, sql_type)
        if sql_type.declared_kind in (None, "category"):
            return self.cast_to_text(column)
        return super().render_select_column(column, sql_type, is_categorical)

    @override
    def stream_arrays(
        self, connection: sa.Connection, sql: str, columns: Sequence[SelectedColumn], rows_per_batch: int
    ) -> Iterator[list[pa.Array]]:
        with closing(connection.connection.sql(sql).to_arrow_reader(rows_per_batch)) as batches:
            for batch in batches:
                yield list(map(_normalize_array, columns, batch.columns, strict=True))

    @override
    def render_literal(self, value: Value) -> str:
        literal = super().render_literal(value)
        is_long_decimal = isinstance(value, float) and len(literal) > _MAX_DECIMAL_LITERAL_LENGTH and "." in literal
        return f"{literal}e0" if is_long_decimal and "E" not in literal else literal

    @override
    def cast_to_double(self, expression: str) -> str:
        # A direct cast of a DECIMAL with many digits is not correctly rounded.
        return super().cast_to_double(self.cast_to_text(expression))

    @override
    def render_comparison_column(self, column: str, sql_type: SqlType) -> str:
        if sql_type.declared_kind == "category":
            return self.cast_to_text(column)
        if sql_type.variant == "nanos":
            return self.parse_local_time(self.cast_to_text(column), set())
        return super().render_comparison_column(column, sql_type)

    @override
    def render_sort_column(self, column: str, sql_type: SqlType) -> str:
        # An ENUM sorts by declaration order but compares with a literal as text.
        return self.cast_to_text(column) if sql_type.declared_kind == "category" else column

    @override
    def render_column_time_literal(self, iso_time: str, sql_type: SqlType, text_formats: set[str]) -> str:
        if sql_type.variant == "timestamptz":
            iso_time += "+00" if len(iso_time) > len("0000-00-00") else " 00:00:00+00"
        return super().render_column_time_literal(iso_time, sql_type, text_formats)

    @override
    def parse_local_time(self, text: str, text_formats: set[str]) -> str:
        # The text is truncated to microseconds, because the cast may round a seventh decimal.
        return self.cast_to_time(f"SUBSTR({text}, 1, 26)", "TIMESTAMP")

    @override
    def insert_batches(self, connection: sa.Connection, table: sa.Table, batches: Iterable[pa.RecordBatch]) -> None:
        table_name = self.qualify_table_name(table.schema, table.name)
        for batch in batches:
            connection.connection.register(_BATCH_VIEW, batch)
            execute_sql(connection, f"INSERT INTO {table_name} SELECT * FROM {_BATCH_VIEW}")
        connection.connection.unregister(_BATCH_VIEW)

    @override
    def _replace_table(self, connection: sa.Connection, write: TableWrite, new_name: str) -> None:
        """Drop and rename, because DuckDB cannot alter an indexed table. Indexes are created again."""
        statements = self._list_index_statements(connection, write, new_name) if write.keep_definition else []
        super()._replace_table(connection, write._replace(keep_definition=False), new_name)
        for statement in statements:
            execute_sql(connection, statement)

    def _list_index_statements(self, connection: sa.Connection, write: TableWrite, new_name: str) -> list[str]:
        """Return the statements that created the table's indexes, except those on a column that `new_name` lacks."""
        old_names, new_names = (
            {row[0] for row in fetch_all(connection, f"DESCRIBE {self.qualify_table_name(write.schema, name)}")}
            for name in (write.name, new_name)
        )
        dropped_patterns = [rf"(?i)(?<!\w){re.escape(name)}(?!\w)" for name in old_names - new_names]
        indexes = connection.execute(_SELECT_INDEXES, {"schema": write.schema, "table": write.name})
        return [
            statement
            for statement, expressions in indexes
            if not any(re.search(pattern, str(expressions)) for pattern in dropped_patterns)
        ]


def _convert_type(duckdb_type: Any) -> SqlType:
    if duckdb_type.id == "decimal":
        return SqlType("number", "decimal", dict(duckdb_type.children)["scale"])
    if duckdb_type.id == "enum":
        return SqlType("category")
    return _SQL_TYPES_BY_NAME.get(str(duckdb_type), SqlType("unsupported"))


def _normalize_array(column: SelectedColumn, array: pa.Array) -> pa.Array:
    """Return `array` with the type that another driver's values would have, so that keys have the same hashes."""
    if pa.types.is_decimal(array.type) or pa.types.is_uint64(array.type):
        values = array.to_pylist()
        if column.sql_type.variant != "decimal":  # Arrow has no 128-bit integers, so a HUGEINT arrives as a decimal.
            values = [None if value is None else int(value) for value in values]
        return column.build_array(values)
    return array.cast(pa.int64()) if pa.types.is_integer(array.type) else array
