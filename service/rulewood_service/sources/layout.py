"""A description of a source's columns, from which each rule's SQL is generated.

A version stores and exports its layout. A layout has only names, types and values, so a file cannot supply SQL.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pydantic
import sqlalchemy as sa

from rulewood.core import Field, FrozenModel, Notation, Value
from rulewood.data import Column
from rulewood.export import MAX_EXCLUDED_CATEGORIES, render_training_text
from rulewood_service.databases.dialect import Dialect, SqlType
from rulewood_service.databases.registry import get_dialect
from rulewood_service.sources.base import RowSource
lazy from rulewood.ruleset import RuleSet


class ColumnLayout(FrozenModel):
    """The properties of a source column that determine how SQL must compare it."""

    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    sql_type: SqlType = SqlType()
    unknown_values: tuple[Value, ...] | None = None
    """The column's values that the model reads as missing or unseen. Null if no clause needs to list them."""
    has_non_finite: bool = False
    """True if the column may hold NaN or infinite numbers."""
    needs_binary_collation: bool = False
    """True if a collation that ignores case, accents or padding could equate two of the column's values."""
    has_fractional_categories: bool = False
    text_patterns: tuple[str, ...] = ()
    """The texts that were parsed as numbers or times, with every digit replaced by 0."""
    notation: Notation | None = None
    """The notation of those texts, unless they are canonical."""
    numbers_by_text: dict[str, float] = pydantic.Field(default_factory=dict)
    """The number for each of those texts, if string functions cannot convert them."""


class SourceLayout(FrozenModel):
    """The dialect, table and columns of the source that a version's rows were read from."""

    dialect: str
    """The URL scheme of the database."""
    table: tuple[str | None, str] | None = None
    """The schema and the exact name of the table or view. Null for a query or a file."""
    columns: dict[str, ColumnLayout]
    """The target, the time column and the fields that rules test. SQL parses an absent column whatever its type."""

    def create_dialect(self) -> Dialect:
        """Return the dialect, or raise `RulewoodError` if that database is not supported."""
        return get_dialect(sa.URL.create(self.dialect))


def build_source_layout(ruleset: RuleSet, source: RowSource, columns: Sequence[Column]) -> SourceLayout:
    """Return the layout of `source`, which may be closed. `columns` are its columns as training read them."""
    schema = ruleset.schema
    columns_by_name = {column.name: column for column in columns}
    fields = [schema.fields[index] for index in ruleset.tree_model.used_field_indices]
    if period := ruleset.report.period:
        fields.append(period.field)
    layouts = {}
    for field in [schema.target, *fields]:
        column = columns_by_name[field.name]
        sql_type = source.column_types[field.name]
        is_target = field is schema.target
        if field.kind == "category":
            layouts[field.name] = _describe_category_column(field, column, sql_type, is_target)
        else:
            layouts[field.name] = _describe_range_column(column, sql_type, source.dialect, is_target)
    return SourceLayout(dialect=source.dialect.backend_name, table=source.table_name, columns=layouts)


def describe_spellings(field: Field) -> ColumnLayout:
    """Return the layout of a column that holds only a categorical field's spellings."""
    spellings = [*chain.from_iterable(field.spellings), *field.all_categories]
    return ColumnLayout(needs_binary_collation=_has_ambiguous_texts(set(spellings)))


def _describe_category_column(field: Field, column: Column, sql_type: SqlType, is_target: bool) -> ColumnLayout:
    # The label None stands for NaN and the infinities.
    labels = [label for label in column.labels if label is not None]
    unknown_values = None
    if is_target:
        unknown_values = _sort_values(label for label in labels if not _is_class(field, label))
    elif len(field.all_categories) > MAX_EXCLUDED_CATEGORIES:
        unknown_values = _sort_values(set(labels).difference(*field.spellings or [field.all_categories]))
    return ColumnLayout(
        sql_type=sql_type,
        unknown_values=unknown_values,
        has_non_finite=len(labels) < len(column.labels),
        needs_binary_collation=sql_type.declared_kind not in ("date", "timestamp") and _has_ambiguous_texts(labels),
        has_fractional_categories=any(isinstance(label, float) for label in labels),
    )


def _describe_range_column(column: Column, sql_type: SqlType, dialect: Dialect, is_target: bool) -> ColumnLayout:
    # The labels that remain in a number or time column are those that training read as missing.
    tokens = [label for label in column.labels if label is not None]
    has_non_finite = column.has_non_finite or len(tokens) < len(column.labels)
    if is_target and column.numbers is not None:
        # A target is read as labels, and compacting those makes NaN indistinguishable from null.
        has_non_finite |= not np.isfinite(column.numbers).all()
    has_formatted_text = column.has_formatted_text()
    return ColumnLayout(
        sql_type=sql_type,
        unknown_values=_sort_values(tokens),
        has_non_finite=has_non_finite,
        text_patterns=tuple(sorted(column.text_patterns)),
        notation=column.notation if has_formatted_text else None,
        numbers_by_text=column.numbers_by_text if has_formatted_text and _needs_lookup(column, dialect) else {},
    )


def _needs_lookup(column: Column, dialect: Dialect) -> bool:
    """Return whether the expression that converts the column's texts depends on `numbers_by_text`."""
    column_without_texts = replace(column, numbers_by_text={})
    return render_training_text(column, "", dialect) != render_training_text(column_without_texts, "", dialect)


def _is_class(target: Field, label: Value) -> bool:
    with suppress(ValueError):  # A boolean target may have other values outside the time window.
        return target.encode_value(label) is not None
    return False


def _sort_values(values: Iterable[Value]) -> tuple[Value, ...]:
    """Return `values`, which may have several types, in an order that does not depend on the order of rows."""
    return tuple(sorted(values, key=repr))


def _has_ambiguous_texts(values: Iterable[Value]) -> bool:
    texts = [value for value in values if isinstance(value, str)]
    if not all(text.isascii() and text.isprintable() for text in texts):
        return True
    return len({text.lower().strip() for text in texts}) < len(texts)
