"""The interface to one kind of database: connecting, reading sources, rendering conditions and writing tables."""

import uuid
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import NoneType
from typing import Any, Literal, NamedTuple

import numpy as np
import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import ISO_TIMESTAMP_PATTERN, RulewoodError
from rulewood.data import DeclaredType
from rulewood.export.dialects import SqlSyntax
lazy from rulewood.data import convert_to_arrow, factorize_array, format_times

# Creates and populates a table with the specified schema and name.
type TableCreator = Callable[[sa.Connection, str | None, str], None]
type ArrayDecoder = Callable[[Any], pa.Array]

CONNECT_TIMEOUT_SECONDS = 5

_SECRET_URL_PARAMETERS = ("password", "passwd", "sslpassword", "ssl_key_password")
_OUTPUT_COLUMN_TYPES: dict[str, Any] = {
    "integer": sa.BigInteger,
    "float": sa.Double,
    "boolean": sa.Boolean,
    "date": sa.Date,
    "timestamp": sa.DateTime,
    "text": sa.Text,
}


class SqlType(NamedTuple):
    """The properties of a column's SQL type that affect how it is selected and compared."""

    declared_kind: DeclaredType = None
    variant: Literal["plain", "float32", "decimal", "timestamptz", "bit", "money", "oid", "duration", "nanos"] = "plain"
    """A `timestamptz` depends on the session's time zone, a `duration` is read as a number of seconds, and `nanos` is a
    timestamp with nanoseconds."""
    scale: int | None = 0
    """The number of digits after the point of a decimal type, or None if it is unbounded."""


class SelectedColumn(NamedTuple):
    """An expression in a SELECT list."""

    sql: str
    sql_type: SqlType
    is_categorical: bool
    """True if numbers are labels, which must keep their type and every digit."""

    def build_array(self, values: Sequence[Any]) -> pa.Array:
        """Return the values that the driver fetched for this expression as an array."""
        if not self.is_categorical and set(map(type, values)) - {NoneType} == {int, float}:
            # Only SQLite mixes these types, and it has no NaN that could be mistaken for null.
            return pa.array(np.array(values, np.float64), from_pandas=True)
        return convert_to_arrow(values)


class ColumnPacking(NamedTuple):
    """An SQL aggregate that packs the values of a column into one value, and the function that decodes it."""

    aggregate: str
    unpack: ArrayDecoder


class TableWrite(NamedTuple):
    """A request to create or replace a table."""

    schema: str | None
    name: str
    create_table: TableCreator
    check_existing_table: Callable[[sa.Connection], bool]
    """Returns whether the table exists, and raises if it must not be replaced."""
    keep_definition: bool
    """True if a replaced table must keep its indexes and grants, and the views on it must keep working."""


class Dialect(SqlSyntax):
    """The database-specific operations of the service, on top of the SQL syntax that exports use.

    A text format, in the methods that take `text_formats`, is an ISO 8601 value with every digit replaced by 0.
    """

    backend_name: str
    """The canonical URL scheme, which is also the name of the extra that installs the driver."""
    driver_name: str
    driver_package: str | None = None
    is_server = True
    file_suffixes: tuple[str, ...] = ()
    """The suffixes by which a path, given instead of a URL, is recognized as this database."""
    parameter_marker = "%s"
    interrupt_message: str | None = None
    """The driver's error message for a statement that was stopped by Ctrl+C, if it reports that as an error."""
    float32_type: str
    has_time_types = True
    session_statements: tuple[str, ...] = ()
    """Statements to run on every connection that reads a source, so that all connections see the same values."""

    # Connecting

    def normalize_url(self, url: sa.URL) -> sa.URL:
        """Return `url` in canonical form, or raise `RulewoodError` if it is malformed."""
        if "@" in f"{url.host}{url.database}":
            raise RulewoodError("The database URL has an unescaped @. In a password, write @ as %40 and / as %2F.")
        return url

    def redact_url(self, url: sa.URL) -> str:
        """Return `url` as text without passwords."""
        url = url._replace(password=None).difference_update_query(_SECRET_URL_PARAMETERS)
        return url.render_as_string()

    def build_driver_url(self, url: sa.URL) -> sa.URL:
        """Return the URL that SQLAlchemy connects to, with the supported driver and its default parameters."""
        defaults = {"connect_timeout": str(CONNECT_TIMEOUT_SECONDS)} if self.is_server else {}
        return url.set(drivername=self.driver_name, query={**defaults, **url.query})

    def describe_missing_driver(self, error: Exception) -> str:
        """Return the error message for a driver that cannot be imported."""
        return (
            f'The database driver is not installed. Run: pip install "{self.driver_package}" '
            f'(Rulewood\'s "{self.backend_name}" extra).'
        )

    def detect_backend_name(self, connection: sa.Connection) -> str:
        """Return the `backend_name` of the server, if several databases share this dialect's protocol."""
        return self.backend_name

    def check_generated_sql(self, feature: str) -> None:
        """Raise `RulewoodError` if `feature`, which needs SQL beyond a plain SELECT, is unavailable."""

    @contextmanager
    def guard_source(self, url: sa.URL) -> Iterator[None]:
        """Enclose all reads from `url`, and raise `SourceError` if they may have been inconsistent."""
        yield

    def would_create_database(self, url: sa.URL) -> bool:
        """Return whether connecting to `url` would create the database as a side effect."""
        return False

    def build_read_only_options(self, url: sa.URL) -> dict[str, Any]:
        """Return the SQLAlchemy options for a read-only engine, or raise `SourceError` if `url` cannot be a source."""
        return {}

    @abstractmethod
    def add_read_only_listeners(self, engine: sa.Engine) -> None:
        """Register the event listeners that set up each session of a read-only engine."""

    # Reading sources

    def qualify_table_name(self, schema: str | None, table: str) -> str:
        """Return the quoted name of `table`, prefixed with `schema` if there is one."""
        quoted_table = self.quote_identifier(table)
        return f"{self.quote_identifier(schema)}.{quoted_table}" if schema else quoted_table

    def list_schema_names(self, inspector: sa.Inspector) -> list[str]:
        """Return the names that may precede the dot in SCHEMA.NAME."""
        return inspector.get_schema_names()

    def find_table_in_schemas(self, inspector: sa.Inspector, table: str) -> list[str]:
        """Return `schema.table` for each schema of the database that has `table`, as suggestions for an error."""
        return []

    @abstractmethod
    def resolve_column_types(
        self, connection: sa.Connection, description: Sequence[Any], reflected_types: dict[str, Any]
    ) -> list[SqlType]:
        """Return the type of each column of a result.

        Args:
            connection: The connection that produced the result.
            description: The DB-API cursor's description.
            reflected_types: SQLAlchemy types by column name. It is empty for a query.
        """

    def fetch_enum_labels(self, connection: sa.Connection, column_query: str, reflected_type: Any) -> list[str]:
        """Return the labels of a column's enum type in declaration order, or an empty list for another type.

        Args:
            column_query: A SELECT of only that column, which returns no rows.
            reflected_type: The column's SQLAlchemy type. It is None for a query.
        """
        return list(reflected_type.enums) if isinstance(reflected_type, sa.Enum) else []

    def render_select_column(self, column: str, sql_type: SqlType, is_categorical: bool) -> str:
        """Return an expression that selects `column` so that the driver neither rejects nor rounds any value."""
        if sql_type.declared_kind in ("date", "timestamp"):
            return self.cast_to_text(column)
        if sql_type.variant == "duration":
            return self.render_comparison_column(column, sql_type)
        if sql_type.variant == "float32" or (sql_type.variant == "decimal" and not is_categorical):
            return self.cast_to_double(column)
        return column

    def stream_arrays(
        self, connection: sa.Connection, sql: str, columns: Sequence[SelectedColumn], rows_per_batch: int
    ) -> Iterator[list[pa.Array]]:
        """Run `sql`, which selects `columns`, and yield an array for each of them for each batch of rows."""
        with stream_query(connection, sql) as result:
            for rows in result.partitions(rows_per_batch):
                yield list(map(SelectedColumn.build_array, columns, zip(*rows, strict=True), strict=True))

    @contextmanager
    def open_snapshot(self, connection: sa.Connection, table: str) -> Iterator[list[sa.Connection]]:
        """Yield `connection`, and possibly more connections, for reading ranges of `table` in parallel.

        All queries on them see the same rows, and the order within a range does not depend on the selected columns.
        """
        yield [connection]

    def partition_table(
        self, connection: sa.Connection, schema: str | None, table: str, row_count: int, rows_per_range: int
    ) -> list[str]:
        """Split a table into ranges of about `rows_per_range` rows.

        Returns:
            For each range, the SQL that follows FROM. The list is empty if the database cannot seek to a range.
        """
        return []

    def choose_packing(self, column: SelectedColumn, sample_values: Sequence[Any]) -> ColumnPacking | None:
        """Return a packing that suits the column's non-null `sample_values`, or None if there is none."""
        return None

    def fetch_packed(self, connection: sa.Connection, sql: str) -> Sequence[Any] | None:
        """Return the single row of a query of packing aggregates, or None if the row is too large."""
        raise NotImplementedError

    # Rendering conditions

    def render_comparison_column(self, column: str, sql_type: SqlType) -> str:
        """Return an expression for `column` that equals the values that were read from it."""
        return self.convert_to_seconds(column) if sql_type.variant == "duration" else column

    def render_sort_column(self, column: str, sql_type: SqlType) -> str:
        """Return an expression for `column` whose sort order agrees with its comparisons to literals."""
        return column

    def render_column_time_literal(self, iso_time: str, sql_type: SqlType, text_formats: set[str]) -> str:
        """Return `iso_time` as a literal that can be compared with a date or timestamp column."""
        return self.render_literal(iso_time.replace("T", " "))

    def parse_number_text(self, column: str) -> str:
        """Return an expression that converts a text column to a double."""
        return self.cast_to_double(column)

    @abstractmethod
    def parse_local_time(self, text: str, text_formats: set[str]) -> str:
        """Return an expression that converts `text` to a timestamp. No format in `text_formats` has a UTC offset."""

    def parse_time_text(self, column: str, text_formats: set[str]) -> str:
        """Return an expression that converts a column of ISO 8601 text to a timestamp in UTC.

        Databases differ in the UTC offsets that they parse, so the expression subtracts the offset itself.
        """
        is_padded = any(text_format != text_format.strip() for text_format in text_formats)
        text = f"TRIM({column})" if is_padded else column
        trimmed_formats = {text_format.strip() for text_format in text_formats}
        offsets = {
            text_format: match["offset"]
            for text_format in sorted(trimmed_formats)
            if (match := ISO_TIMESTAMP_PATTERN.fullmatch(text_format))
        }
        when_clauses = [
            self._render_offset_clause(text, text_format, offset) for text_format, offset in offsets.items() if offset
        ]
        local_formats = {text_format for text_format in trimmed_formats if not offsets[text_format]}
        local_time = self.parse_local_time(text, local_formats)
        if not when_clauses:
            return local_time
        return f"CASE {' '.join(when_clauses)} ELSE {local_time} END"

    def _render_offset_clause(self, text: str, text_format: str, offset: str) -> str:
        """Return a WHEN clause that converts text in `text_format`, which ends with `offset`, to UTC."""
        local_format = text_format.removesuffix(offset)
        time = self.parse_local_time(f"SUBSTR({text}, 1, {len(local_format)})", {local_format})
        if not offset.endswith("Z"):
            offset_minutes = self._render_offset_minutes(text, text_format, offset.strip())
            time = self.subtract_minutes(time, offset_minutes)
        like_pattern = text_format.replace("0", "_")
        return f"WHEN {text} LIKE '{like_pattern}' THEN {time}"

    def _render_offset_minutes(self, text: str, text_format: str, offset: str) -> str:
        """Return an expression for the signed UTC offset at the end of `text`, in minutes."""
        sign = offset[0]
        hours_start = len(text_format) - len(offset) + 2  # SUBSTR counts from 1, and the sign is skipped.
        minutes = self.cast_to_integer(f"SUBSTR({text}, {hours_start}, 2)") + " * 60"
        if len(offset) > len("+00"):
            minutes += " + " + self.cast_to_integer(f"SUBSTR({text}, {len(text_format) - 1}, 2)")
        return f"{sign}({minutes})"

    # Writing tables

    def check_identifier(self, name: str) -> None:
        """Raise `RulewoodError` if the database would silently alter this table or column name."""

    def get_output_type(self, column_type: str) -> Any:
        """Return the SQLAlchemy type for "integer", "float", "boolean", "date", "timestamp" or "text"."""
        return _OUTPUT_COLUMN_TYPES[column_type]

    def build_table(self, schema: str | None, name: str, column_types: Mapping[str, str]) -> sa.Table:
        """Return the definition of an output table, with every name quoted."""
        columns = [
            sa.Column(column_name, self.get_output_type(column_type), quote=True)
            for column_name, column_type in column_types.items()
        ]
        return sa.Table(name, sa.MetaData(), *columns, schema=schema, quote=True)

    def insert_batches(self, connection: sa.Connection, table: sa.Table, batches: Iterable[pa.RecordBatch]) -> None:
        """Insert batches that have an array for every column of `table`, in order."""
        with ThreadPoolExecutor(1) as executor:
            for rows in executor.map(_convert_to_parameters, batches, buffersize=1):
                self._insert_rows(connection, table, rows)

    def _insert_rows(self, connection: sa.Connection, table: sa.Table, rows: np.ndarray) -> None:
        """Insert an object array of shape (row_count, column_count)."""
        connection.exec_driver_sql(self._render_insert(connection, table, 1), list(map(tuple, rows.tolist())))

    def _render_insert(self, connection: sa.Connection, table: sa.Table, row_count: int) -> str:
        # Unlike `qualify_table_name`, this escapes % as a statement with parameters requires.
        table_name = connection.dialect.identifier_preparer.format_table(table)
        row_markers = f"({', '.join([self.parameter_marker] * len(table.columns))})"
        return f"INSERT INTO {table_name} VALUES {', '.join([row_markers] * row_count)}"

    def write_table_atomically(self, connection: sa.Connection, write: TableWrite) -> None:
        """Create or replace a table, so that a failure leaves the database unchanged.

        The caller commits `connection` afterwards, unless it has been invalidated.
        """
        if not write.check_existing_table(connection):
            write.create_table(connection, write.schema, write.name)
            return
        # The old table is replaced last, because the query that populates the new one may read it.
        new_name = generate_temporary_name("new")
        write.create_table(connection, write.schema, new_name)
        self._replace_table(connection, write, new_name)

    def _replace_table(self, connection: sa.Connection, write: TableWrite, new_name: str) -> None:
        """Replace the existing table of `write` with the table `new_name`, which no longer exists afterwards."""
        if write.keep_definition:
            execute_sql(connection, f"TRUNCATE TABLE {self.qualify_table_name(write.schema, write.name)}")
            self._move_rows(connection, write.schema, new_name, write.name)
        else:
            self.build_table(write.schema, write.name, {}).drop(connection)
            self._rename_table(connection, write.schema, new_name, write.name)

    def _move_rows(self, connection: sa.Connection, schema: str | None, from_name: str, to_name: str) -> None:
        """Give the empty table `to_name` the columns and rows of `from_name`, and drop `from_name`.

        A column that already holds the same kind of values is not altered, so its indexes and views are unaffected.
        """
        from_table = self.qualify_table_name(schema, from_name)
        to_table = self.qualify_table_name(schema, to_name)
        new_types = _reflect_column_types(connection, schema, from_name)
        old_types = _reflect_column_types(connection, schema, to_name)
        kept_names = {
            name for name in old_types if name in new_types and _is_same_kind(old_types[name], new_types[name])
        }
        changes = [f"DROP COLUMN {self.quote_identifier(name)}" for name in old_types if name not in kept_names]
        changes += [
            f"ADD COLUMN {self.quote_identifier(name)} {column_type.compile(connection.dialect)}"
            for name, column_type in new_types.items()
            if name not in kept_names
        ]
        if changes:
            execute_sql(connection, f"ALTER TABLE {to_table} {', '.join(changes)}")
        column_list = ", ".join(map(self.quote_identifier, new_types))
        execute_sql(connection, f"INSERT INTO {to_table} ({column_list}) SELECT {column_list} FROM {from_table}")
        execute_sql(connection, f"DROP TABLE {from_table}")

    def _rename_table(self, connection: sa.Connection, schema: str | None, old_name: str, new_name: str) -> None:
        table = self.qualify_table_name(schema, old_name)
        execute_sql(connection, f"ALTER TABLE {table} RENAME TO {self.quote_identifier(new_name)}")


def execute_sql(connection: sa.Connection, sql: str) -> sa.CursorResult[Any]:
    """Execute `sql` verbatim, without interpreting % or : as a parameter."""
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def stream_query(connection: sa.Connection, sql: str) -> sa.CursorResult[Any]:
    """Execute `sql` verbatim, and return a result that fetches its rows as they are consumed."""
    return connection.exec_driver_sql(sql, execution_options={"stream_results": True, "no_parameters": True})


def fetch_all(connection: sa.Connection, sql: str) -> Sequence[Any]:
    """Execute `sql` verbatim and return its rows, or an empty list if it has no result set."""
    result = execute_sql(connection, sql)
    return result.all() if result.returns_rows else []


def generate_temporary_name(role: Literal["new", "old", "copy"]) -> str:
    """Return a unique table name for use while a table is replaced."""
    return f"rulewood_{role}_{uuid.uuid4().hex}"


def _convert_to_parameters(batch: pa.RecordBatch) -> np.ndarray:
    """Return a batch as Python objects, with shape (row_count, column_count). Times are text, and booleans 0 or 1."""
    rows = np.empty(batch.shape, object)
    for index, array in enumerate(batch.columns):
        if array.type == pa.string():
            # A file's text is dictionary-encoded if it repeats, so hashing these values would not reduce them.
            rows[:, index] = array.to_numpy(zero_copy_only=False)
            continue
        values, row_indices = factorize_array(array)
        if pa.types.is_boolean(values.type):
            values = values.cast(pa.int8())
        rows[:, index] = np.array(format_times(values).to_pylist(), object)[row_indices]
    return rows


def _reflect_column_types(connection: sa.Connection, schema: str | None, table: str) -> dict[str, Any]:
    # SQLAlchemy warns about column types that it does not recognize.
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
        return {column["name"]: column["type"] for column in sa.inspect(connection).get_columns(table, schema)}


def _is_same_kind(old_type: Any, new_type: Any) -> bool:
    """Return whether two SQLAlchemy types are equal, or are both integer types or both text types."""
    types = (old_type, new_type)
    is_same_family = any(all(isinstance(item, family) for item in types) for family in (sa.Integer, sa.String))
    return is_same_family or repr(old_type) == repr(new_type)
