"""Encoding of a column's labels as category codes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.errors import DataError, format_list
from rulewood.core.schema import Field
from rulewood.core.values import (
    Value,
    format_value,
    is_blank,
    normalize_text,
    read_boolean,
    read_number,
    to_int_if_integral,
)
from rulewood.data.columns import Column

_BOUND = r"-?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|[iI]nf)"
_INTERVAL_PATTERN = re.compile(rf"[(\[]({_BOUND}), ?({_BOUND})[)\]]", re.ASCII)


def encode_categories(column: Column, exact: bool) -> tuple[Field, FloatArray]:
    """Return the categorical field and each row's code, which is NaN for a missing value.

    Unless `exact` is set, labels that differ only in case, surrounding whitespace or Unicode form are merged into one
    category, under their most frequent spelling. The column's numbers are converted to labels in place.
    """
    column.convert_numbers_to_labels()
    groups = _group_labels(column, exact)
    # The extra entry maps the label index -1 to NaN.
    code_by_label = np.full(len(column.labels) + 1, np.nan)
    for code, (_, label_indices) in enumerate(groups):
        for label_index in label_indices:
            code_by_label[label_index] = code
    categories = tuple(category for category, _ in groups)
    spellings = tuple(tuple(column.labels[index] for index in label_indices) for _, label_indices in groups)
    if spellings == tuple((category,) for category in categories):
        spellings = ()
    field = Field(name=column.name, kind="category", categories=categories, spellings=spellings, exact=exact)
    return field, code_by_label.take(np.asarray(column.codes))


def apply_category_order(field: Field, codes: FloatArray, order: Sequence[str]) -> tuple[Field, FloatArray]:
    """Return the result of `encode_categories` with the categories of `order`, including those that no row has.

    Raises:
        DataError: `order` is empty, lacks a category of `field`, or has two spellings of one category.
    """
    if not order:
        raise DataError(
            f'The type of column "{field.name}" has no order. '
            f'List its values in option ordinal, lowest first: "{field.name} = A, B, C".'
        )
    categories = _parse_ordered_categories(field, order)
    ordered_field = field.replace_attributes(categories=categories, spellings=(), ordered=True)
    _check_distinct_categories(ordered_field, order)
    new_codes = np.array([ordered_field.encode_value(category) for category in field.categories], np.float64)
    if np.isnan(new_codes).any():
        unlisted = (f'"{format_value(field.categories[code])[:60]}"' for code in np.flatnonzero(np.isnan(new_codes)))
        raise DataError(
            f'Column "{field.name}" has values that are not in its order: {format_list(unlisted, 5)}. '
            "Train with all its values in option ordinal."
        )

    default_spellings = [(category,) for category in categories]
    source_spellings = field.spellings or [(category,) for category in field.categories]
    spellings_by_code = dict(zip(new_codes.tolist(), source_spellings, strict=True))
    spellings = [spellings_by_code.get(code, default) for code, default in enumerate(default_spellings)]
    if spellings != default_spellings:
        ordered_field = ordered_field.replace_attributes(spellings=spellings)
    # The extra entry maps a missing value to NaN.
    return ordered_field, np.append(new_codes, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.int64)]


def infer_interval_order(categories: Sequence[Value]) -> list[str] | None:
    """Return `categories`, lowest first, if they are several disjoint intervals such as (0, 5], and otherwise None."""
    intervals = []
    for category in categories:
        match = _INTERVAL_PATTERN.fullmatch(format_value(category))
        if not match:
            return None
        intervals.append((float(match[1]), float(match[2]), match[0]))
    intervals.sort()
    are_disjoint = all(low < high <= next_low for (low, high, _), (next_low, _, _) in pairwise(intervals))
    return [text for _, _, text in intervals] if len(intervals) > 1 and are_disjoint else None


def _parse_ordered_categories(field: Field, order: Sequence[str]) -> Sequence[Value]:
    """Return `order` as booleans or numbers if the field has those and every entry parses, and otherwise as text."""
    if any(isinstance(category, str) for category in field.categories):
        return order
    values: list[Value] = []
    for text in order:
        try:
            value = read_boolean(text) if field.is_boolean else read_number(text)
        except ValueError:
            return order
        if value is None:
            return order
        values.append(value if field.is_boolean else to_int_if_integral(value))
    return values


def _check_distinct_categories(field: Field, order: Sequence[str]) -> None:
    """Raise DataError if two entries of `order`, from which the field's categories come, denote the same category."""
    text_by_key: dict[str, str] = {}
    for category, text in zip(field.categories, order, strict=True):
        key = format_value(category) if field.exact else normalize_text(format_value(category))
        if key in text_by_key:
            raise DataError(f'The order of "{field.name}" has one value twice, as "{text_by_key[key]}" and "{text}".')
        text_by_key[key] = text


def _group_labels(column: Column, exact: bool) -> list[tuple[Value, list[int]]]:
    """Return each category with the indices of its labels, most frequent first. Categories are sorted by text."""
    label_counts = column.count_labels().tolist()
    value_by_label = _parse_labels(column, label_counts)
    indices_by_text = defaultdict(list)
    for index in sorted(value_by_label, key=lambda index: (-label_counts[index], format_value(value_by_label[index]))):
        text = format_value(value_by_label[index])
        indices_by_text[text if exact else normalize_text(text)].append(index)

    groups = []
    for label_indices in indices_by_text.values():
        category = value_by_label[label_indices[0]]
        if isinstance(category, str) and not exact:
            category = normalize("NFC", category.strip())
        groups.append((category, label_indices))
    groups.sort(key=lambda group: format_value(group[0]))
    return groups


def _parse_labels(column: Column, label_counts: list[int]) -> dict[int, Value]:
    """Return the value of each non-blank label in use, by index. The values are all booleans, numbers or strings."""
    values = {index: label for index, label in enumerate(column.labels) if label_counts[index] and not is_blank(label)}
    if column.declared_type == "boolean":
        with suppress(ValueError):  # SQLite and MariaDB allow any value in a boolean column.
            booleans = {index: read_boolean(value) for index, value in values.items()}
            values = {index: boolean for index, boolean in booleans.items() if boolean is not None}
    value_types = set(map(type, values.values()))
    if len(value_types) > 1 and value_types != {int, float}:
        values = {index: format_value(value) for index, value in values.items()}
    return values
