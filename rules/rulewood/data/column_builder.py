"""Accumulation of a source's batches into a `Column`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import count
from types import NoneType
from typing import Any

import numpy as np
lazy import pyarrow as pa

from rulewood.core.array_types import IntArray
from rulewood.core.schema import MAX_CATEGORIES
from rulewood.core.values import (
    FieldKind,
    Value,
    format_value,
    to_int_if_integral,
)
from rulewood.data.arrow_arrays import convert_to_python, decode_dictionary, factorize_array, format_times
from rulewood.data.columns import Column, DeclaredType

_NULLABLE_NUMBER_TYPES = {int, float, Decimal, NoneType}
_MICROSECONDS_PER_SECOND = 1_000_000


class ColumnBuilder:
    """Builds a `Column` from Arrow arrays or Python values, storing a bounded number of distinct strings.

    Args:
        declared_type: The column type that the source declares.
        expected_kind: The field's kind, if it is already known. With "category", numbers are stored as exact labels.
        limit_categories: If False, every distinct string is stored.
    """

    def __init__(
        self,
        name: str,
        declared_type: DeclaredType = None,
        expected_kind: FieldKind | None = None,
        *,
        limit_categories: bool = True,
    ) -> None:
        self._name = name
        self._declared_type = declared_type
        self._expected_kind = expected_kind
        self._limit_categories = limit_categories
        self._chunks: list[Column] = []
        self._code_by_label = _create_code_table([])
        self._resolved_kind: FieldKind | None = None  # This is set early if there are too many labels to store.
        self._exceeds_category_limit = False
        self._row_count = 0
        self._max_label_count = 2 * MAX_CATEGORIES

    def append_array(self, array: pa.Array) -> None:
        """Append a batch of rows. Python converts each distinct label once, and no numbers."""
        self._row_count += len(array)
        if self._is_unusable:
            return
        if pa.types.is_dictionary(array.type) and not pa.types.is_string(array.type.value_type):
            array = decode_dictionary(array)
        if array.null_count == len(array):
            self._chunks.append(Column(self._name, len(array)))
        elif self._stores_numbers and (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
            numbers = np.asarray(array, np.float64)
            has_non_finite = np.count_nonzero(np.isfinite(numbers)) < len(array) - array.null_count
            self._chunks.append(Column(self._name, len(array), numbers=numbers, has_non_finite=bool(has_non_finite)))
        elif self._stores_times(array):
            self._append_times(array)
        else:
            values, row_indices = factorize_array(array)
            self._append_objects(convert_to_python(format_times(values)), row_indices)

    def append_values(self, values: Sequence[Any]) -> None:
        """Append a batch of Python objects, which may have any types."""
        self._row_count += len(values)
        if not self._is_unusable:
            self._append_objects(values)

    def build_column(self) -> Column:
        """Return the column and release the batches. An unusable column is returned without its values."""
        if self._is_unusable:
            return Column(
                self._name, self._row_count, self._declared_type, exceeds_category_limit=self._exceeds_category_limit
            )
        column = self._concatenate_chunks()
        self._chunks = []
        return column

    @property
    def _is_unusable(self) -> bool:
        return self._exceeds_category_limit or self._declared_type == "unsupported"

    @property
    def _stores_numbers(self) -> bool:
        return self._expected_kind != "category" or self._resolved_kind == "number"

    def _stores_times(self, array: pa.Array) -> bool:
        """Return whether `array` has timestamps that are known to be encoded as such, so that none need be parsed."""
        return array.type == pa.timestamp("us") and "timestamp" in (self._expected_kind, self._resolved_kind)

    def _append_times(self, array: pa.Array) -> None:
        """Append timestamps, with the patterns of the texts that `format_times` would produce."""
        self._resolved_kind = "timestamp"
        microseconds = array.cast(pa.int64())
        fractions = microseconds.drop_null().to_numpy() % _MICROSECONDS_PER_SECOND
        chunk = Column(self._name, len(array), numbers=np.asarray(microseconds, np.float64))
        if fractions.any():
            chunk.text_patterns.add("0000-00-00 00:00:00.000000")
        if not fractions.all():
            chunk.text_patterns.add("0000-00-00 00:00:00")
        self._chunks.append(chunk)

    def _append_objects(self, values: Sequence[Any], row_indices: IntArray | None = None) -> None:
        """Append a batch that may mix numbers and labels. With `row_indices`, the rows are those of `values`."""
        value_types = set(map(type, values))
        chunk = Column(self._name, len(values))
        labels = values
        if self._stores_numbers and value_types & (_NULLABLE_NUMBER_TYPES - {NoneType}):
            if value_types <= _NULLABLE_NUMBER_TYPES:
                numbers = values
                labels = ()
            else:
                numbers = [value if type(value) in _NULLABLE_NUMBER_TYPES else None for value in values]
                labels = [None if type(value) in _NULLABLE_NUMBER_TYPES else value for value in values]
            chunk.numbers = np.array(numbers, np.float64)
            non_finite_count = len(numbers) - np.count_nonzero(np.isfinite(chunk.numbers))
            chunk.has_non_finite = bool(non_finite_count and non_finite_count > numbers.count(None))
        if labels:
            if not all(issubclass(value_type, Value | Decimal | date | NoneType) for value_type in value_types):
                self._declared_type = "unsupported"
                return
            chunk.codes = np.fromiter(map(self._code_by_label.__getitem__, labels), np.int32, len(labels))
        if row_indices is not None:
            chunk.keep_rows(row_indices)
        self._chunks.append(chunk)
        if self._limit_categories and len(self._code_by_label) > self._max_label_count:
            self._compact_labels()

    def _concatenate_chunks(self) -> Column:
        chunks = self._chunks
        length = sum(chunk.length for chunk in chunks)
        column = Column(self._name, length, self._declared_type, kind=self._resolved_kind or "number")
        column.text_patterns = {*chunk.text_patterns for chunk in chunks}
        column.notation = next((chunk.notation for chunk in chunks if chunk.notation), None)
        column.numbers_by_text = {**chunk.numbers_by_text for chunk in chunks}
        column.has_non_finite = any(chunk.has_non_finite for chunk in chunks)
        column.labels = [_convert_label(label) for label in self._code_by_label if label is not None]
        if any(chunk.numbers is not None for chunk in chunks):
            column.numbers = np.concatenate(
                [np.full(chunk.length, np.nan) if chunk.numbers is None else chunk.numbers for chunk in chunks]
            )
        if column.labels:
            column.codes = np.concatenate(
                [np.full(chunk.length, -1, np.int32) if chunk.codes is None else chunk.codes for chunk in chunks]
            )
        return column

    def _compact_labels(self) -> None:
        """Parse the labels as numbers or times. If too many remain, discard the column's values."""
        column = self._concatenate_chunks()
        if column.has_ambiguous_notation():
            self._max_label_count *= 2  # A later row may decide the notation, so the labels are kept.
            return
        kind = column.resolve_label_overflow(self._expected_kind)
        if kind != "category":
            self._resolved_kind = kind
        self._exceeds_category_limit = column.exceeds_category_limit
        if column.exceeds_category_limit:
            self._chunks = []
            self._code_by_label = _create_code_table([])
        else:
            self._chunks = [column]
            self._code_by_label = _create_code_table([])
            # Conversion may have made labels equal, or made a NaN label None, so the codes are assigned again.
            code_map = np.array([self._code_by_label[label] for label in (*column.labels, None)], np.int32)
            if column.codes is not None:
                column.codes = code_map[column.codes]


def _create_code_table(labels: Iterable[object]) -> defaultdict[object, int]:
    """Return a mapping that assigns the next code to each new label that is looked up. None has the code -1."""
    code_by_label: defaultdict[object, int] = defaultdict(count(-1).__next__)
    for label in (None, *labels):
        code_by_label[label]  # The lookup assigns the code.
    return code_by_label


def _convert_label(label: object) -> object:
    """Return a source value as a `Value`, or None if it is NaN or infinite."""
    if isinstance(label, datetime | date):
        return label.isoformat()
    if isinstance(label, Decimal) and label.is_finite() and label == label.to_integral_value():
        return int(label)
    if isinstance(label, Decimal | float):
        number = float(label)
        return to_int_if_integral(number) if np.isfinite(number) else None
    return label if isinstance(label, int) else format_value(label)
