"""Detect a scored column that does not hold what its field held in training, although every value is valid."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from rulewood.core import (
    NUMBER_STYLES,
    TIME_STYLES,
    DataError,
    Field,
    FloatArray,
    IntArray,
    format_value,
    is_missing,
    parse_number,
    parse_time,
)
from rulewood.data import Column
from rulewood_service.sources.files.conversion import TEXT_FORMULA_PATTERN
from rulewood_service.sources.files.percentages import SCALE_MISMATCH_FACTOR, get_max_magnitude

_SAMPLE_ROWS_PER_BATCH = 500
# Fewer values could all be unusual by chance.
_MIN_VALUE_COUNT = 20
_MIN_AFFECTED_FRACTION = 0.9
_MAX_UNSEEN_TEXTS = 100
_PERCENT_FACTOR = 100
# The encodings that a file's UTF-8 may have been mistaken for.
_LEGACY_ENCODINGS = ("cp1252", "gb18030")


class ValueChecker:
    """Compares columns with the training values of `fields`. Call `add_columns` on each batch, then `check_values`."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self._checks: list[_ScaleCheck | _CategoryCheck] = []
        for field in fields:
            if field.kind == "number" and get_max_magnitude(field):
                self._checks.append(_ScaleCheck(field))
            elif field.kind == "category" and not field.is_boolean:
                self._checks.append(_CategoryCheck(field))

    def add_columns(self, columns: Mapping[str, Column]) -> None:
        """Add a batch that has been scored, keyed by field name.

        Raises:
            DataError: A column has a category that the model has in a misread form.
        """
        for check in self._checks:
            check.add_column(columns[check.field.name])

    def check_values(self) -> list[str]:
        """Return a note for each field whose values are nearly all unseen.

        Raises:
            DataError: A field's numbers are on a scale that differs 100-fold from that of training, or its
                categories are in another notation.
        """
        return [note for check in self._checks if (note := check.check_values())]


class _ScaleCheck:
    """Counts the sampled non-zero numbers that are in the training range, as given and after each rescaling."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._factors = np.array([1, 1 / _PERCENT_FACTOR, _PERCENT_FACTOR])
        self._in_range_counts = np.zeros(len(self._factors), np.int64)
        self._value_count = 0
        self._max_magnitude = 0.0

    def add_column(self, column: Column) -> None:
        if column.numbers is None:
            return
        numbers = _sample_rows(column.numbers)
        numbers = numbers[np.isfinite(numbers) & (numbers != 0)]
        with np.errstate(over="ignore"):
            rescaled = np.outer(self._factors, numbers)
        self._in_range_counts += ((rescaled >= (self.field.low or 0)) & (rescaled <= (self.field.high or 0))).sum(1)
        self._value_count += len(numbers)
        self._max_magnitude = max(self._max_magnitude, float(np.abs(numbers).max(initial=0)))

    def check_values(self) -> str | None:
        if self._value_count < _MIN_VALUE_COUNT:
            return None
        unscaled_fraction, divided_fraction, multiplied_fraction = self._in_range_counts / self._value_count
        ratio = self._max_magnitude / get_max_magnitude(self.field)
        is_too_large = ratio > SCALE_MISMATCH_FACTOR and divided_fraction >= _MIN_AFFECTED_FRACTION
        is_too_small = ratio < 1 / SCALE_MISMATCH_FACTOR and multiplied_fraction >= _MIN_AFFECTED_FRACTION
        if unscaled_fraction < 0.5 and (is_too_large or is_too_small):
            raise DataError(
                f'Most values of "{self.field.name}" are outside its training range, and are about 100 times too '
                f"{'large' if is_too_large else 'small'} for it, as when 13.5% is stored as 13.5 in one source and as "
                "0.135 in another. Convert the column, or train the model again."
            )
        return None


class _CategoryCheck:
    """Counts the sampled values that match no category."""

    def __init__(self, field: Field) -> None:
        self.field = field
        categories = set(map(format_value, field.all_categories))
        self._misread_texts = {*_list_original_texts(category) for category in categories} - categories
        self._unseen_texts: set[str] = set()
        self._unseen_count = 0
        self._value_count = 0

    def add_column(self, column: Column) -> None:
        if column.codes is None:
            return
        if self._misread_texts and not self._misread_texts.isdisjoint(map(format_value, column.labels)):
            raise DataError(
                f'The model has a category of "{self.field.name}" in a misread form, with the wrong encoding or inside '
                '="...", so this source\'s value would not match it. Train the model again.'
            )
        codes, row_counts = np.unique(_sample_rows(column.codes), return_counts=True)
        for code, row_count in zip(codes.tolist(), row_counts.tolist(), strict=True):
            if code >= 0 and not is_missing(column.labels[code]):
                with suppress(ValueError):  # Scoring reports an invalid value.
                    self._add_label(column.labels[code], row_count)

    def _add_label(self, label: object, row_count: int) -> None:
        if self.field.encode_value(label) is None:
            self._unseen_count += row_count
            if len(self._unseen_texts) < _MAX_UNSEEN_TEXTS:
                self._unseen_texts.add(format_value(label))
        self._value_count += row_count

    def check_values(self) -> str | None:
        if self._value_count == 0 or self._unseen_count < _MIN_AFFECTED_FRACTION * self._value_count:
            return None
        parsed_categories = {*_parse_text(format_value(category)) for category in self.field.categories}
        if any(not parsed_categories.isdisjoint(_parse_text(text)) for text in self._unseen_texts):
            raise DataError(
                f'"{self.field.name}" has the numbers or dates of its training categories in another notation, so '
                "nearly none would match. Import the column with --text, or train the model again."
            )
        # This is not an error, because all the rows of a source may belong to a new month, product or region.
        return (
            f'The rules test "{self.field.name}", but nearly all its values here were not seen in training. '
            "If the source spells them differently, convert the column or train the model again."
        )


def _sample_rows[Array: (FloatArray, IntArray)](values: Array) -> Array:
    return values[:: len(values) // _SAMPLE_ROWS_PER_BATCH + 1]


def _parse_text(text: str) -> set[object]:
    """Return the numbers and times that `text` denotes in any notation."""
    numbers = filter(None, (parse_number(text, style) for style in NUMBER_STYLES))
    times = filter(None, (parse_time(text, style) for style in TIME_STYLES))
    return {*(float(numeral) for numeral, _ in numbers), *times}


def _list_original_texts(category: str) -> list[str]:
    """Return the texts that a reader could have misread as `category`."""
    texts = [match[1]] if category.startswith("=") and (match := TEXT_FORMULA_PATTERN.match(category)) else []
    for encoding in _LEGACY_ENCODINGS:
        with suppress(UnicodeError):
            texts.append(category.encode(encoding).decode())
    return texts
