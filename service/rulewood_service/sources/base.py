"""The interface that database relations and files share: Arrow record batches, and the columns built from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
lazy import pyarrow as pa

from rulewood.core import FieldKind, HashArray
from rulewood.data import Column, ColumnBuilder, hash_keys
from rulewood_service.databases.dialect import Dialect, SqlType


class RowSource(ABC):
    """An open source of rows.

    Attributes:
        dialect: The dialect of the WHERE clauses for this source.
        display_name: The subject of a sentence about the source, for error messages.
        column_types: The type of each column, in order.
        primary_key: The names of the primary key's columns, if there is one.
        table_name: The schema and the exact name of the table or view, if the source is one.
        notations: The notation of each column whose values the source has already converted to numbers or times.
    """

    dialect: Dialect
    display_name: str
    column_types: dict[str, SqlType]
    primary_key: tuple[str, ...] = ()
    table_name: tuple[str | None, str] | None = None
    notations: Mapping[str, Any]

    @abstractmethod
    def count_rows(self) -> int | None:
        """Return the row count, or None if counting would take as long as reading."""

    @abstractmethod
    def read_batches(
        self, kinds: Mapping[str, FieldKind | None], key_columns: Sequence[str]
    ) -> Generator[pa.RecordBatch]:
        """Yield batches with an array for each column in `kinds`, followed by an exact one for each key column."""

    @abstractmethod
    def fetch_matching_rows(self, column_names: Sequence[str], where_clause: str, limit: int) -> list[tuple[Any, ...]]:
        """Return the first `limit` rows that satisfy a rule's `where_clause`."""

    def fetch_enum_labels(self, column_names: Sequence[str]) -> dict[str, list[str]]:
        """Return the non-blank labels, in declaration order, of each of `column_names` that has an enum type."""
        return {}

    def read_columns(
        self,
        skipped_columns: Collection[str],
        kinds: Mapping[str, FieldKind],
        key_columns: Sequence[str],
        report_progress: Callable[[int], None],
        group_columns: Collection[str] = (),
    ) -> tuple[list[Column], HashArray | None]:
        """Read the whole source into memory.

        Args:
            skipped_columns: Columns to return without their values.
            kinds: The kind of each column for which it is known. Other kinds are inferred.
            key_columns: The columns that identify a row.
            report_progress: Called after each batch with the number of rows read so far.
            group_columns: Columns whose values are kept however many of them are distinct.

        Returns:
            All columns, and a hash of each row's key with shape (row_count,), or None if there is no key.
        """
        selected_kinds = {name: kinds.get(name) for name in self.column_types if name not in skipped_columns}
        builders = {
            name: self._create_builder(name, kind, limit_categories=name not in group_columns)
            for name, kind in selected_kinds.items()
        }
        row_count = 0
        key_hashes = [np.zeros(0, np.uint64)]
        with closing(self.read_batches(selected_kinds, key_columns)) as batches:
            for batch in batches:
                for builder, array in zip(builders.values(), batch.columns, strict=False):
                    builder.append_array(array)
                if key_columns:
                    key_hashes.append(hash_keys(batch.columns[len(builders) :]))
                row_count += len(batch)
                report_progress(row_count)
        columns = [
            self._build_column(name, builders[name]) if name in builders else Column(name, row_count)
            for name in self.column_types
        ]
        pa.default_memory_pool().release_unused()  # Training allocates with NumPy, which cannot reuse this memory.
        return columns, np.concatenate(key_hashes) if key_columns else None

    def iterate_batches(
        self, kinds: Mapping[str, FieldKind], key_columns: Sequence[str]
    ) -> Iterator[tuple[dict[str, Column], list[pa.Array]]]:
        """Yield, for each batch of rows, the columns named in `kinds` and an array for each of `key_columns`."""
        with closing(self.read_batches(kinds, key_columns)) as batches:
            for batch in batches:
                columns = {}
                for (name, kind), array in zip(kinds.items(), batch.columns, strict=False):
                    builder = self._create_builder(name, kind, limit_categories=False)
                    builder.append_array(array)
                    columns[name] = self._build_column(name, builder)
                yield columns, batch.columns[len(kinds) :]

    def _create_builder(self, name: str, kind: FieldKind | None, limit_categories: bool) -> ColumnBuilder:
        return ColumnBuilder(name, self.column_types[name].declared_kind, kind, limit_categories=limit_categories)

    def _build_column(self, name: str, builder: ColumnBuilder) -> Column:
        column = builder.build_column()
        if name in self.notations:
            column.notation = self.notations[name]
        return column
