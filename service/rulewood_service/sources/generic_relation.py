"""Read a table, view or query of any database, using only SELECT statements that SQLAlchemy builds."""

import warnings
from collections.abc import Generator, Mapping, Sequence
from typing import Any, override

import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import FieldKind
from rulewood.data import convert_to_arrow
from rulewood.export.dialects import wrap_subquery
from rulewood_service.databases.dialect import Dialect
from rulewood_service.databases.generic import build_unsupported_error
from rulewood_service.sources.base import RowSource
from rulewood_service.sources.reflection import check_query_column_names, resolve_table_name

_CELLS_PER_BATCH = 100_000


class GenericRelation(RowSource):
    """A table, view or query on an open connection. The columns of a query are typed by their values."""

    def __init__(self, connection: sa.Connection, dialect: Dialect, table: str | None, query: str | None) -> None:
        self._connection = connection
        self.dialect = dialect
        self.notations = {}
        self._from_clause: sa.FromClause
        if table is None:
            self.display_name = "The query"
            self._from_clause = self._build_subquery(str(query))
        else:
            self.display_name = f'Table "{table}"'
            self._from_clause = self._reflect_table(table)
        self._columns = {str(column.name): column for column in self._from_clause.columns}
        reflected_types = {name: column.type for name, column in self._columns.items()}
        sql_types = dialect.resolve_column_types(connection, list(reflected_types.items()), reflected_types)
        self.column_types = dict(zip(self._columns, sql_types, strict=True))

    @override
    def count_rows(self) -> int | None:
        return None

    @override
    def fetch_enum_labels(self, column_names: Sequence[str]) -> dict[str, list[str]]:
        types = {name: self._columns[name].type for name in column_names}
        return {name: list(filter(str.strip, item.enums)) for name, item in types.items() if isinstance(item, sa.Enum)}

    @override
    def read_batches(
        self, kinds: Mapping[str, FieldKind | None], key_columns: Sequence[str]
    ) -> Generator[pa.RecordBatch]:
        names = [*kinds, *key_columns]
        expressions = [sa.null() if self._is_unsupported(name) else self._columns[name] for name in kinds]
        expressions += [self._columns[name] for name in key_columns]
        labels = [expression.label(f"c{index}") for index, expression in enumerate(expressions)]
        statement = sa.select(*labels).select_from(self._from_clause)
        rows_per_batch = _CELLS_PER_BATCH // (len(names) + 1)
        with self._connection.execute(statement, execution_options={"yield_per": rows_per_batch}) as result:
            for rows in result.partitions(rows_per_batch):
                yield pa.record_batch(list(map(convert_to_arrow, zip(*rows, strict=True))), names=names)

    @override
    def fetch_matching_rows(self, column_names: Sequence[str], where_clause: str, limit: int) -> list[tuple[Any, ...]]:
        raise build_unsupported_error("Selecting the rows of a rule", self.dialect.backend_name)

    def _is_unsupported(self, name: str) -> bool:
        return self.column_types[name].declared_kind == "unsupported"

    def _build_subquery(self, query: str) -> sa.Subquery:
        statement = wrap_subquery(query)[1:-1]
        text = sa.text(statement.replace(":", r"\:"))  # An unescaped colon would start a parameter name.
        empty_select = sa.select(sa.text("*")).select_from(text.columns().subquery("source")).where(sa.false())
        with self._connection.execute(empty_select) as result:
            names = list(result.keys())
        check_query_column_names(names)
        return text.columns(*map(sa.column, names)).subquery("source")

    def _reflect_table(self, table: str) -> sa.Table:
        schema, name = resolve_table_name(sa.inspect(self._connection), self.dialect, table)
        self.table_name = (schema, name)
        # SQLAlchemy warns about column types that it does not recognize.
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            reflected = sa.Table(name, sa.MetaData(), schema=schema, autoload_with=self._connection, resolve_fks=False)
        self.primary_key = tuple(str(column.name) for column in reflected.primary_key)
        return reflected
