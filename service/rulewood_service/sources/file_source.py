"""Read a data file as a source, with the values and types that it would have after an import into SQLite."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, override

import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import FieldKind
from rulewood.data import DeclaredType, decode_dictionary, format_times
from rulewood_service.databases.dialect import SqlType, fetch_all
from rulewood_service.databases.sqlite import SQLiteDialect
from rulewood_service.sources.base import RowSource
lazy from rulewood_service.sources.files.reader import TableFile

_DECLARED_KINDS: dict[str, DeclaredType] = {
    "integer": "number",
    "float": "number",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "text": None,
}


class FileSource(RowSource):
    """The rows of a file. Its WHERE clauses are in SQLite's dialect."""

    def __init__(self, file: TableFile, display_name: str) -> None:
        self._file = file
        self.dialect = SQLiteDialect()
        self.display_name = display_name
        self.column_types = {name: SqlType(_DECLARED_KINDS[type_name]) for name, type_name in file.column_types.items()}
        self.notations = file.notations

    @override
    def count_rows(self) -> int:
        return self._file.row_count

    @override
    def read_batches(
        self, kinds: Mapping[str, FieldKind | None], key_columns: Sequence[str]
    ) -> Generator[pa.RecordBatch]:
        for batch in self._file.iterate_batches({*kinds, *key_columns}):
            arrays = [self._read_array(batch, name) for name in kinds]
            arrays += [format_times(decode_dictionary(self._read_array(batch, name))) for name in key_columns]
            yield pa.record_batch(arrays, names=[*kinds, *key_columns])

    @override
    def fetch_matching_rows(self, column_names: Sequence[str], where_clause: str, limit: int) -> list[tuple[Any, ...]]:
        """Evaluate `where_clause` on one batch at a time, in an in-memory database, until enough rows match."""
        table = self.dialect.build_table(None, "rows", self._file.column_types)
        select_list = ", ".join(map(self.dialect.quote_identifier, column_names))
        rows: list[tuple[Any, ...]] = []
        with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
            table.create(connection)
            for batch in self._file.iterate_batches():
                self.dialect.insert_batches(connection, table, [batch])
                query = f"SELECT {select_list} FROM rows WHERE {where_clause} LIMIT {limit - len(rows):d}"
                rows += map(tuple, fetch_all(connection, query))
                if len(rows) >= limit:
                    break
                connection.execute(table.delete())
        return rows

    def _read_array(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        """Return a column of `batch`. Booleans become integers, as SQLite stores them."""
        array = batch.column(name)
        return decode_dictionary(array).cast(pa.int64()) if self._file.column_types[name] == "boolean" else array
