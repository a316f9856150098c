"""The SQLite dialect."""

import os
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, override

import numpy as np
import orjson
import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import FloatArray
from rulewood.data import DeclaredType
from rulewood.export.dialects import TIMESTAMP_TEMPLATE, SQLiteSyntax
from rulewood_service.databases.dialect import (
    ArrayDecoder,
    ColumnPacking,
    SelectedColumn,
    SqlType,
    TableWrite,
    execute_sql,
    fetch_all,
    generate_temporary_name,
)
from rulewood_service.databases.embedded import EmbeddedDialect
from rulewood_service.errors import SourceError

_DECLARED_KINDS: list[tuple[Any, DeclaredType]] = [
    (sa.Boolean, "boolean"),
    (sa.DateTime, "timestamp"),
    (sa.Date, "date"),
    (sa.JSON | sa.Time, "unsupported"),
    (sa.Integer | sa.Numeric | sa.Float, "number"),
]
_INSTRUCTIONS_PER_SIGNAL_CHECK = 9_000_000
_PARAMETERS_PER_INSERT = 2_000
# A database with this table is a store, whose other writers wait only a few seconds for the write lock.
_STORE_TABLE = "rulewood_models"
_ROWS_PER_STORE_TRANSACTION = 50_000

# Adding and then subtracting this constant rounds a double below 2^51 to an integer.
_ROUNDING_CONSTANT = 3 << 51
_FIXED_POINT_SCALES: list[int] = [10**digit_count for digit_count in range(12)]
_FIXED_POINT_LIMIT = 1e15
_NULL_SENTINEL = -(10**16) - 1


class SQLiteDialect(EmbeddedDialect, SQLiteSyntax):
    """SQLite through `sqlite3`. Any column can hold values of any type, and dates and timestamps are text."""

    backend_name = "sqlite"
    driver_name = "sqlite"
    title = "SQLite"
    file_suffixes = (".db", ".sqlite", ".sqlite3")
    parameter_marker = "?"
    interrupt_message = "interrupted"
    float32_type = "REAL"
    has_time_types = False

    @override
    def build_read_only_options(self, url: sa.URL) -> dict[str, Any]:
        path = self.find_source_file(url)
        uri = f"{path.as_uri()}?mode=ro&immutable={_requires_immutable_mode(path):d}"
        return {"creator": partial(sqlite3.connect, uri, uri=True, check_same_thread=False), "poolclass": sa.NullPool}

    @override
    @contextmanager
    def guard_source(self, url: sa.URL) -> Iterator[None]:
        """An immutable connection takes no locks, so check that no other process wrote to the file meanwhile."""
        path = self.find_source_file(url)
        is_immutable = _requires_immutable_mode(path)
        modified_time = path.stat().st_mtime_ns
        yield
        if is_immutable and path.stat().st_mtime_ns != modified_time:
            raise SourceError(
                f"{path} was modified while it was read. SQLite cannot lock a file in WAL mode if its directory is "
                "read-only. Run the command again, or make the directory writable."
            )

    @override
    def add_read_only_listeners(self, engine: sa.Engine) -> None:
        @sa.event.listens_for(engine, "connect")
        def enable_interrupts(driver_connection: sqlite3.Connection, pool_entry: object) -> None:
            # Python handles Ctrl+C only while Python code runs, so a long query must call back into it.
            driver_connection.set_progress_handler(lambda: 0, _INSTRUCTIONS_PER_SIGNAL_CHECK)

    @override
    def resolve_column_types(
        self, connection: sa.Connection, description: Sequence[Any], reflected_types: dict[str, Any]
    ) -> list[SqlType]:
        return [SqlType(_get_declared_kind(reflected_types.get(name))) for name, *_ in description]

    @override
    def render_select_column(self, column: str, sql_type: SqlType, is_categorical: bool) -> str:
        return column

    @override
    @contextmanager
    def open_snapshot(self, connection: sa.Connection, table: str) -> Iterator[list[sa.Connection]]:
        """Add a second connection, if it sees the same data, so that this process packs ranges on two cores."""
        with connection.engine.connect() as second_connection:
            # Waiting for a lock could deadlock: the blocking writer may be waiting for the first connection.
            fetch_all(second_connection, "PRAGMA busy_timeout = 0")
            initial_version = _read_data_version(second_connection)
            execute_sql(connection, "BEGIN")
            fetch_all(connection, "PRAGMA data_version")  # A transaction takes its snapshot at its first read.
            execute_sql(second_connection, "BEGIN")
            is_same_snapshot = initial_version is not None and _read_data_version(second_connection) == initial_version
            yield [connection, second_connection] if is_same_snapshot else [connection]
            execute_sql(connection, "ROLLBACK")

    @override
    def partition_table(
        self, connection: sa.Connection, schema: str | None, table: str, row_count: int, rows_per_range: int
    ) -> list[str]:
        if not self._supports_rowid_ranges(connection, schema, table):
            return []
        all_rows = f"{self.qualify_table_name(schema, table)} NOT INDEXED WHERE 1"
        remaining_rows = all_rows
        ranges: list[str] = []
        while True:
            query = f"SELECT _rowid_ FROM {remaining_rows} ORDER BY _rowid_ LIMIT 1 OFFSET {rows_per_range - 1}"
            boundary_rows = fetch_all(connection, query)
            if not boundary_rows:
                return [*ranges, remaining_rows]
            [(last_rowid,)] = boundary_rows
            ranges.append(f"{remaining_rows} AND _rowid_ <= {last_rowid}")
            remaining_rows = f"{all_rows} AND _rowid_ > {last_rowid}"

    def _supports_rowid_ranges(self, connection: sa.Connection, schema: str | None, table: str) -> bool:
        pragma = f"PRAGMA {self.quote_identifier(schema or 'main')}"
        table_name = self.quote_identifier(table)
        table_infos = fetch_all(connection, f"{pragma}.table_list({table_name})")
        columns = fetch_all(connection, f"{pragma}.table_xinfo({table_name})")
        has_rowid = any(info.type == "table" and not info.wr for info in table_infos)  # `wr` is WITHOUT ROWID.
        is_rowid_shadowed = any(column.name.lower() == "_rowid_" for column in columns)
        # A generated column can give its text the JSON subtype, and it would then be packed as JSON, not as a string.
        has_generated_column = any(column.hidden for column in columns)
        return has_rowid and not is_rowid_shadowed and not has_generated_column

    @override
    def choose_packing(self, column: SelectedColumn, sample_values: Sequence[Any]) -> ColumnPacking | None:
        value_types = set(map(type, sample_values))
        if value_types <= {str}:
            is_text_or_null = f"({_render_without_affinity(column.sql)} BETWEEN '' AND CHAR({sys.maxunicode})) IS NOT 0"
            return _build_json_packing(column.sql, is_text_or_null, partial(_unpack_json, "string"))
        if value_types == {int} and column.is_categorical:
            is_integer_or_null = f"TYPEOF({column.sql}) = 'integer' OR {column.sql} IS NULL"
            return _build_json_packing(column.sql, is_integer_or_null, partial(_unpack_json, "int64"))
        if value_types <= {int, float} and not column.is_categorical:
            return _build_fixed_point_packing(column.sql, np.array(sample_values, float))
        return None

    @override
    def fetch_packed(self, connection: sa.Connection, sql: str) -> Sequence[Any] | None:
        try:
            row: Sequence[Any] = connection.connection.execute(sql).fetchall()[0]
        except sqlite3.DataError:
            return None
        return row

    @override
    def render_column_time_literal(self, iso_time: str, sql_type: SqlType, text_formats: set[str]) -> str:
        """Make the literal as long as the longest text in the column, so that comparing them as text is correct."""
        padded_time = iso_time.replace("T", " ") + TIMESTAMP_TEMPLATE[len(iso_time) :]
        return self.render_literal(padded_time[: _get_max_length(text_formats)])

    @override
    def parse_local_time(self, text: str, text_formats: set[str]) -> str:
        if any("T" in text_format for text_format in text_formats):
            text = f"REPLACE({text}, 'T', ' ')"
        if _get_max_length(text_formats) > len(TIMESTAMP_TEMPLATE):
            text = f"SUBSTR({text}, 1, {len(TIMESTAMP_TEMPLATE)})"
        return text

    @override
    def _insert_rows(self, connection: sa.Connection, table: sa.Table, rows: np.ndarray) -> None:
        """Insert many rows with each statement, which takes about half the time of one statement per row."""
        rows_per_insert = max(1, _PARAMETERS_PER_INSERT // len(table.columns))
        statement = self._render_insert(connection, table, rows_per_insert)
        driver_connection: Any = connection.connection.driver_connection
        for start in range(0, len(rows), rows_per_insert):
            chunk = rows[start : start + rows_per_insert]
            if len(chunk) < rows_per_insert:
                statement = self._render_insert(connection, table, len(chunk))
            driver_connection.execute(statement, chunk.ravel().tolist())

    @override
    def write_table_atomically(self, connection: sa.Connection, write: TableWrite) -> None:
        if sa.inspect(connection).has_table(_STORE_TABLE):
            self._write_store_table(connection, write)
            return
        execute_sql(connection, "BEGIN IMMEDIATE")  # Otherwise the driver would commit each DDL statement at once.
        super().write_table_atomically(connection, write)

    def _write_store_table(self, connection: sa.Connection, write: TableWrite) -> None:
        """Write a table without blocking the decision log, by holding the write lock only in short transactions.

        The rows are computed in the connection's temporary database, and copied under a name that is changed last.
        """
        new_name = generate_temporary_name("new")
        try:
            write.create_table(connection, "temp", new_name)
            connection.commit()
            _copy_temporary_table(connection, new_name)
            execute_sql(connection, "BEGIN IMMEDIATE")
            if write.check_existing_table(connection):
                self._replace_table(connection, write, new_name)
            else:
                self._rename_table(connection, write.schema, new_name, write.name)
        except BaseException:
            connection.rollback()
            execute_sql(connection, f"DROP TABLE IF EXISTS main.{new_name}")
            raise

    @override
    def _replace_table(self, connection: sa.Connection, write: TableWrite, new_name: str) -> None:
        """Drop and rename, which views do not prevent. Indexes and triggers are created again."""
        new_columns = {column["name"] for column in sa.inspect(connection).get_columns(new_name)}
        statements = _list_dependent_statements(connection, write.name, new_columns) if write.keep_definition else []
        super()._replace_table(connection, write._replace(keep_definition=False), new_name)
        for statement in statements:
            execute_sql(connection, statement)

    @override
    def _rename_table(self, connection: sa.Connection, schema: str | None, old_name: str, new_name: str) -> None:
        # Otherwise a view on the table that was just dropped would make the rename fail.
        execute_sql(connection, "PRAGMA legacy_alter_table = ON")
        super()._rename_table(connection, schema, old_name, new_name)


def _requires_immutable_mode(path: Path) -> bool:
    """Return whether `path` is in WAL mode, and SQLite cannot create the -wal and -shm files that readers need.

    Raises:
        SourceError: The -wal file has changes, which an immutable connection would ignore.
    """
    if os.access(path.parent, os.W_OK) or not os.access(path, os.R_OK):
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_READONLY_DIRECTORY, sqlite3.SQLITE_CANTOPEN):
            return False  # The engine's own connection reports this error.
    else:
        return False
    wal_path = Path(f"{path}-wal")
    if wal_path.exists() and wal_path.stat().st_size:
        raise SourceError(
            f"SQLite cannot read the changes in {wal_path}, because its directory is read-only. "
            "Copy that file and the database to a writable directory."
        )
    return True


def _copy_temporary_table(connection: sa.Connection, name: str) -> None:
    """Move a table from the temporary database to the main one, with one transaction for each range of rows."""
    [(create_statement,)] = fetch_all(connection, f"SELECT sql FROM temp.sqlite_master WHERE name = '{name}'")
    execute_sql(connection, create_statement)
    [(row_count,)] = fetch_all(connection, f"SELECT COUNT(*) FROM temp.{name}")
    for start in range(0, row_count, _ROWS_PER_STORE_TRANSACTION):
        start_time = time.monotonic()
        rowid_range = f"_rowid_ > {start} AND _rowid_ <= {start + _ROWS_PER_STORE_TRANSACTION}"
        execute_sql(connection, f"INSERT INTO main.{name} SELECT * FROM temp.{name} WHERE {rowid_range}")
        connection.commit()
        # Waiting writers poll for the lock, so it is left free for as long as it was held.
        time.sleep(time.monotonic() - start_time)
    execute_sql(connection, f"DROP TABLE temp.{name}")


def _list_dependent_statements(connection: sa.Connection, table: str, column_names: set[str]) -> list[str]:
    """Return the statements that created the table's triggers, and its indexes that use only `column_names`."""
    query = "SELECT name, sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type <> 'table' AND sql NOT NULL"
    statements = []
    for name, statement in connection.exec_driver_sql(query, (table,)).all():
        indexed_names = connection.exec_driver_sql("SELECT name FROM pragma_index_info(?) WHERE name NOT NULL", (name,))
        if column_names.issuperset(indexed_names.scalars().all()):
            statements.append(statement)
    return statements


def _get_declared_kind(reflected_type: object) -> DeclaredType:
    for type_class, declared_kind in _DECLARED_KINDS:
        if isinstance(reflected_type, type_class):
            return declared_kind
    return None


def _get_max_length(text_formats: set[str]) -> int:
    return max((len(text_format.strip()) for text_format in text_formats), default=len(TIMESTAMP_TEMPLATE))


def _read_data_version(connection: sa.Connection) -> int | None:
    """Return a number that changes whenever another connection commits, or None if the file is locked."""
    try:
        data_version: int = execute_sql(connection, "PRAGMA data_version").scalar_one()
    except sa.exc.OperationalError:
        return None
    return data_version


def _render_without_affinity(column: str) -> str:
    """Return an expression that compares without type conversion: numbers are less than text, and blobs greater."""
    return f"+{column} COLLATE BINARY"


def _build_json_packing(value: str, condition: str, unpack: ArrayDecoder) -> ColumnPacking:
    """Pack `value` as a JSON array. Rows that fail `condition` are omitted, which the reader detects by the count."""
    return ColumnPacking(f"JSON_GROUP_ARRAY({value}) FILTER (WHERE {condition})", unpack)


def _unpack_json(type_name: str, json_array: str) -> pa.Array:
    """Decode a JSON array. Going through Python objects is faster than Arrow's JSON reader."""
    return pa.array(orjson.loads(json_array), type_name)


def _build_fixed_point_packing(column: str, sample_values: FloatArray) -> ColumnPacking | None:
    """Pack numbers as scaled integers, because SQLite formats floats slowly and not always exactly."""
    scale = _find_fixed_point_scale(sample_values)
    if scale is None:
        return None
    if scale == 1:
        encoded = f"({column} | 0)"
        decoded = encoded
    else:
        encoded = f"({column} * {scale}.0 + {_ROUNDING_CONSTANT}.0 - {_ROUNDING_CONSTANT}.0 | 0)"
        decoded = f"{encoded} / {scale}.0"
    is_lossless = f"{decoded} IS {_render_without_affinity(column)}"
    return _build_json_packing(encoded, is_lossless, partial(_unpack_fixed_point, scale))


def _find_fixed_point_scale(values: FloatArray) -> int | None:
    """Return the smallest power of ten that represents all `values` exactly as scaled integers, if there is one."""
    if np.abs(values).max() >= _FIXED_POINT_LIMIT:
        return None
    for scale in _FIXED_POINT_SCALES:
        if (np.rint(values * scale) / scale == values).all():
            return scale
    return None


def _unpack_fixed_point(scale: int, json_array: str) -> pa.Array:
    """Decode a JSON array of scaled integers and nulls. The result is empty if a value equals `_NULL_SENTINEL`."""
    integers = np.fromstring(json_array[1:-1].replace("null", str(_NULL_SENTINEL)), np.int64, sep=",")
    null_mask = integers == _NULL_SENTINEL
    null_count = json_array.count("n")
    if null_mask.sum() != null_count:
        return pa.nulls(0)
    return pa.array(integers / scale, mask=null_mask if null_count else None)
