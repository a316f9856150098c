"""Compact storage for a source column, before its role and kind are resolved."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import isnan
from typing import Any, Literal

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.notations import (
    DECIMAL_SEPARATORS,
    NUMBER_STYLES,
    TIME_STYLES,
    Notation,
    build_value_reader,
    parse_time,
)
from rulewood.core.schema import MAX_CATEGORIES
from rulewood.core.values import (
    VALUE_READERS,
    FieldKind,
    Value,
    decode_value,
    is_missing,
    to_int_if_integral,
)
from rulewood.data.notation_inference import (
    CODE_PATTERN,
    are_year_spans,
    compute_max_missing_tokens,
    has_tied_styles,
    infer_notation,
)

# The column type that the source declares. With None, the kind is inferred from the values.
DeclaredType = Literal["number", "date", "timestamp", "boolean", "category", "unsupported"] | None

type _ValueReader = Callable[[object], float | None]

# A numeral is an identifier if it has leading zeros, a telephone number's plus sign, or too many digits for a float.
NUMERIC_IDENTIFIER_PATTERN = re.compile(rf"\s*({CODE_PATTERN.pattern}|\d{{16,}})\s*")

_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


@dataclass
class Column:
    """A column in which each row is null, a number or a label. An array that no row uses is None.

    Attributes:
        length: The number of stored rows.
        numbers: Shape (length,). NaN in the rows that are not numbers.
        codes: Shape (length,). An index into `labels`, or -1 in the rows that are not labels.
        kind: What `numbers` encodes.
        text_patterns: The strings that were parsed into `numbers`, with every digit replaced by 0.
        has_non_finite: True if the source has NaN or infinite numbers, as opposed to nulls.
        exceeds_category_limit: True if the source has too many distinct strings to store.
        row_counts: Shape (length,). In a digest of a table, the number of table rows that each stored row represents.
        notation: How the source wrote `numbers`, unless it used the canonical form.
        numbers_by_text: The strings that were parsed into `numbers` with `notation`.
    """

    name: str
    length: int
    declared_type: DeclaredType = None
    numbers: FloatArray | None = None
    codes: IntArray | None = None
    labels: list[Any] = field(default_factory=list)
    kind: FieldKind = "number"
    text_patterns: set[str] = field(default_factory=set)
    has_non_finite: bool = False
    exceeds_category_limit: bool = False
    row_counts: IntArray | None = None
    notation: Notation | None = None
    numbers_by_text: dict[str, float] = field(default_factory=dict)

    @property
    def total_row_count(self) -> int:
        """The number of table rows that the stored rows represent."""
        return self.length if self.row_counts is None else int(self.row_counts.sum())

    def count_rows(self, mask: BoolArray) -> int:
        """Return the number of table rows that the stored rows in `mask` represent."""
        return int(np.count_nonzero(mask) if self.row_counts is None else self.row_counts[mask].sum())

    def count_labels(self) -> IntArray:
        """Return the number of table rows that have each label."""
        if self.codes is None:
            return np.zeros(0, int)
        # Shift the codes, so that bin 0 counts the rows without a label.
        counts = np.bincount(np.add(self.codes, 1, dtype=np.intp), self.row_counts, len(self.labels) + 1)
        return counts[1:].astype(np.int64)

    def keep_rows(self, row_indices: IntArray) -> None:
        """Replace the rows with those at `row_indices`, in place. Indices may repeat."""
        self.length = len(row_indices)
        if self.numbers is not None:
            self.numbers = self.numbers[row_indices]
        if self.codes is not None:
            self.codes = self.codes.take(row_indices)

    def get_value(self, row: int) -> Value | None:
        """Return a row's label or decoded number, or None if it is null or not finite."""
        if self.codes is not None and self.codes[row] >= 0:
            label: Value | None = self.labels[self.codes[row]]
            return label
        if self.numbers is not None and np.isfinite(self.numbers[row]):
            return decode_value(self.kind, float(self.numbers[row]))
        return None

    def convert_labels_to_numbers(self, kind: FieldKind) -> None:
        """Call `parse_labels` with the column's notation for `kind`, or else with one inferred from the labels."""
        if self.notation and self.notation.supports_kind(kind):
            self.parse_labels(kind, self.notation)
        else:
            self.parse_labels(kind, self._infer_notation(self._list_present_labels(), kind))

    def parse_labels(self, kind: FieldKind, notation: Notation | None) -> None:
        """Move the labels that parse as `kind` into `numbers`. Invalid labels and missing-value tokens remain."""
        self.kind = kind
        self.notation = notation
        if self.codes is None:
            return
        read_value = build_value_reader(kind, self.notation)
        # The extra entry maps the code -1 to NaN.
        parsed_labels = np.array([*(_parse_or_none(read_value, label) for label in self.labels), None], np.float64)
        is_unparsed = np.isnan(parsed_labels[:-1])
        numbers_by_text = {
            label: number
            for label, number in zip(self.labels, parsed_labels[:-1].tolist(), strict=True)
            if isinstance(label, str) and not isnan(number)
        }
        self.text_patterns.update(text.translate(_DIGITS_TO_ZERO) for text in numbers_by_text)
        if self.notation:
            self.numbers_by_text = self.numbers_by_text | numbers_by_text
        numbers = parsed_labels[self.codes]
        self.numbers = numbers if self.numbers is None else np.fmin(self.numbers, numbers)

        remaining_codes = np.flatnonzero(is_unparsed)
        code_map = np.full(len(parsed_labels), -1, np.int32)
        code_map[remaining_codes] = np.arange(len(remaining_codes))
        self.codes = code_map[self.codes] if len(remaining_codes) else None
        self.labels = [self.labels[code] for code in remaining_codes]

    def convert_numbers_to_labels(self) -> None:
        """Move the finite `numbers` into the labels. Afterwards, `codes` is set and `numbers` is None."""
        codes = np.full(self.length, -1, np.int32) if self.codes is None else self.codes
        if self.numbers is not None:
            is_finite = np.isfinite(self.numbers)
            distinct_numbers, inverse = np.unique(self.numbers[is_finite], return_inverse=True)
            codes = codes.astype(np.int32)
            codes[is_finite] = inverse + len(self.labels)
            self.labels = self.labels + [to_int_if_integral(number) for number in distinct_numbers.tolist()]
        self.codes = codes
        self.numbers = None

    def has_ambiguous_notation(self) -> bool:
        """Return whether the reading of the labels, such as 1.005 or 03/04/2024, depends on rows that may follow."""
        return not self.notation and has_tied_styles(label.strip() for label in self.labels if isinstance(label, str))

    def resolve_label_overflow(self, expected_kind: FieldKind | None) -> FieldKind:
        """Parse the labels of a column that has too many to be categorical, and return its kind.

        If too many labels remain, `exceeds_category_limit` is set.
        """
        kind = expected_kind if expected_kind is not None and expected_kind != "category" else self.infer_kind()
        if kind != "category":
            self.convert_labels_to_numbers(kind)
        self.exceeds_category_limit = len(self.labels) > MAX_CATEGORIES
        return kind

    def infer_kind(self) -> FieldKind:
        """Return the kind that the values suggest, tolerating a few unrecognised missing-value tokens."""
        labels = self._list_present_labels()
        numbers = np.zeros(0) if self.numbers is None else self.numbers
        if not labels:
            return self.kind if len(numbers) else "category"
        if self.kind != "number":
            return self.kind
        if self.declared_type != "number" and any(map(_is_numeric_identifier, labels)):
            return "category"
        if not self.declared_type and are_year_spans(str(label).strip() for label in labels):
            return "category"

        numbers = numbers[~np.isnan(numbers)]
        has_numbers = len(numbers) > 0
        max_invalid: float = compute_max_missing_tokens(len(labels) + len(np.unique(numbers)))
        if (self.declared_type == "number" and has_numbers) or self._can_parse_labels(labels, "number", max_invalid):
            return "number"
        if self.declared_type:
            max_invalid = len(labels) / 2
        if has_numbers or not self._can_parse_labels(labels, "timestamp", max_invalid):
            return "category"
        return "timestamp" if self.declared_type == "timestamp" or any(map(_has_time_of_day, labels)) else "date"

    def get_field_notation(self) -> Notation | None:
        """Return the notation for the column's field, with the patterns that SQL needs to parse times and durations."""
        if self.notation and self.notation.style not in DECIMAL_SEPARATORS and self.has_formatted_text():
            return replace(self.notation, patterns=tuple(sorted(self.text_patterns)))
        return self.notation

    def has_formatted_text(self) -> bool:
        """Return whether the source has text that its notation parses differently from the canonical reader."""
        read_canonical = VALUE_READERS[self.kind]
        return any(_parse_or_none(read_canonical, text) != number for text, number in self.numbers_by_text.items())

    def _list_present_labels(self) -> list[Any]:
        label_counts = zip(self.labels, self.count_labels(), strict=True)
        return [label for label, row_count in label_counts if row_count and not is_missing(label)]

    def _can_parse_labels(self, labels: list[Any], kind: FieldKind, max_invalid: float) -> bool:
        """Return whether at most `max_invalid` labels fail to parse as `kind`, in the canonical form or a notation."""
        if _has_few_invalid_labels(labels, VALUE_READERS[kind], max_invalid):
            return True
        notation = self.notation or self._infer_notation(labels, kind)
        if not (notation and notation.supports_kind(kind)):
            return False
        return _has_few_invalid_labels(labels, build_value_reader(kind, notation), max_invalid)

    def _infer_notation(self, labels: list[Any], kind: FieldKind) -> Notation | None:
        """Return a notation for `kind` if it parses some labels that are not in the canonical form."""
        texts = {label.strip() for label in labels if isinstance(label, str)}
        read_canonical = VALUE_READERS[kind]
        if _has_few_invalid_labels(texts, read_canonical, 0):
            return None
        styles = NUMBER_STYLES if kind == "number" else TIME_STYLES
        if kind == "number" and any("." in pattern for pattern in self.text_patterns):
            styles = ("point",)  # Earlier labels have already been parsed with a decimal point.
        notation = infer_notation(texts, styles, max_unparsed_count=len(texts) // 2)
        if notation is None:
            return None
        read_value = build_value_reader(kind, notation)
        is_needed = any(_parse_or_none(read_value, text) != _parse_or_none(read_canonical, text) for text in texts)
        return notation if is_needed else None


def _is_numeric_identifier(label: object) -> bool:
    return isinstance(label, str) and NUMERIC_IDENTIFIER_PATTERN.fullmatch(label) is not None


def _parse_or_none(read_value: _ValueReader, label: object) -> float | None:
    try:
        return read_value(label)
    except ValueError:
        return None


def _has_few_invalid_labels(labels: Iterable[object], read_value: _ValueReader, max_invalid: float) -> bool:
    """Return whether `read_value` fails to parse at most `max_invalid` labels."""
    invalid_count = 0
    for label in labels:
        if _parse_or_none(read_value, label) is None:
            invalid_count += 1
            if invalid_count > max_invalid:
                return False
    return True


def _has_time_of_day(label: object) -> bool:
    """Return whether a label is a date followed by a time other than midnight, or by an offset."""
    text = str(label).strip()
    if _parse_or_none(VALUE_READERS["date"], label) is None:
        times = filter(None, (parse_time(text, style) for style in TIME_STYLES))
        return any(time.time() != datetime.min.time() or time.utcoffset() for time in times)
    time_text = text[len("YYYY-MM-DD") :]
    return bool(time_text.strip("T 0:."))
