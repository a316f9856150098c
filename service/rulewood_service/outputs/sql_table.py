"""Write rows, or the result of a query, to a new SQL table."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import RulewoodError
from rulewood_service.databases.connections import create_engine, get_driver_message, redact_url
from rulewood_service.databases.dialect import TableCreator, TableWrite, execute_sql
from rulewood_service.databases.registry import detect_dialect, get_dialect


class TableOutput:
    """A table to create or replace atomically. It is validated on construction, before any rows are computed.

    Args:
        url: The database to write to.
        name: The table's name, as NAME or SCHEMA.NAME.
        replace: Whether an existing table may be overwritten.
        required_columns: Columns that an existing table must have to be overwritten.
        keep_definition: Whether an overwritten table keeps its indexes and grants, and the views on it keep working.

    Attributes:
        existing_columns: The column names of the table that will be overwritten, if there is one.
    """

    def __init__(
        self,
        url: sa.URL,
        name: str,
        replace: bool,
        required_columns: Collection[str] = (),
        keep_definition: bool = False,
    ) -> None:
        if "://" in name:
            raise RulewoodError("The table's name is a database URL. For scores, pass the URL to --into-database.")
        self._required_columns = set(required_columns)
        self._replace = replace
        self._keep_definition = keep_definition
        self.existing_columns: set[str] = set()
        self._dialect = get_dialect(url)
        self._dialect.check_generated_sql("Writing a table")
        self._engine = create_engine(url, poolclass=sa.NullPool)
        self._schema: str | None = None
        self._name = name
        self.display_name = f'table "{name}" in {redact_url(url)}'
        unqualified_name = name.rpartition(".")[2]
        if not name or unqualified_name.lower().startswith("rulewood_"):
            raise RulewoodError(
                f'A table cannot be named "{name}". The prefix rulewood_ is reserved for the store\'s tables.'
            )
        if self._dialect.would_create_database(url):
            return
        with self._begin_transaction() as connection:
            self._dialect = detect_dialect(url, connection)
            prefix, dot, suffix = name.partition(".")
            if dot and prefix in self._dialect.list_schema_names(sa.inspect(connection)):
                self._schema = prefix
                self._name = suffix
            self._check_existing_table(connection)

    def write(self, column_types: Mapping[str, str], batches: Iterable[pa.RecordBatch]) -> None:
        """Write batches that have one array for each entry of `column_types`, in order."""

        def create_table(connection: sa.Connection, schema: str | None, name: str) -> None:
            table = self._dialect.build_table(schema, name, column_types)
            table.create(connection)
            self._dialect.insert_batches(connection, table, batches)

        self._write_table(column_types.keys(), create_table)

    def write_query(self, query: str, session_statements: Sequence[str]) -> None:
        """Run `session_statements`, and then write the result of `query`, a SELECT on the same database."""

        def create_table(connection: sa.Connection, schema: str | None, name: str) -> None:
            for statement in session_statements:
                execute_sql(connection, statement)
            table_name = self._dialect.qualify_table_name(schema, name)
            execute_sql(connection, f"CREATE TABLE {table_name} AS {query}")

        self._write_table((), create_table)

    def _write_table(self, column_names: Iterable[str], create_table: TableCreator) -> None:
        for identifier in (self._name, *column_names):
            self._dialect.check_identifier(identifier)
        with self._begin_transaction() as connection:
            write = TableWrite(
                self._schema, self._name, create_table, self._check_existing_table, self._keep_definition
            )
            self._dialect.write_table_atomically(connection, write)

    def _check_existing_table(self, connection: sa.Connection) -> bool:
        """Return whether the table exists, and raise `RulewoodError` if it exists but must not be replaced."""
        inspector = sa.inspect(connection)
        if not inspector.has_table(self._name, self._schema):
            return False
        if not self._replace:
            raise RulewoodError(
                f"There is already a {self.display_name}. Choose another name, or overwrite it with --replace."
            )
        if self._name in inspector.get_view_names(self._schema):
            raise RulewoodError(f"The {self.display_name} is a view. Choose another name.")
        self.existing_columns = {column["name"] for column in inspector.get_columns(self._name, self._schema)}
        if not self._required_columns <= self.existing_columns:
            raise RulewoodError(
                f"The {self.display_name} does not hold scores, so they will not overwrite it. Choose another name."
            )
        return True

    @contextmanager
    def _begin_transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection, commit it unless it was invalidated, and translate database errors."""
        try:
            with self._engine.connect() as connection:
                yield connection
                if not connection.invalidated:
                    connection.commit()
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise RulewoodError(f"Cannot write the {self.display_name}: {get_driver_message(error)}.") from None
