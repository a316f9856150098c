"""Summarize a column as a digest: a `Column` of its distinct values, with their frequencies in `row_counts`.

The digests of partitions can be merged, and role inference gives the same result on a digest as on the whole column.
"""

from dataclasses import replace

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.errors import DataError
from rulewood.core.schema import MAX_CATEGORIES
from rulewood.core.values import FieldKind
from rulewood.data.columns import Column

# A numeric field with more distinct values than this is split only at quantiles.
MAX_DISTINCT_VALUES = 1024

# The entry of `Column.codes` for a row that has no label.
_NO_LABEL = -1


def compute_column_digest(column: Column) -> Column:
    """Return the digest of `column`, whose entries are its numbers, then its labels, then a null if it has any.

    If there are more distinct numbers than can affect the column's role, only a subset of them is kept.
    """
    numbers = np.zeros(0)
    number_counts: IntArray = np.zeros(0, np.int64)
    if column.numbers is not None:
        numbers, number_counts = _count_distinct_numbers(column.numbers, column.row_counts)
        max_distinct = MAX_DISTINCT_VALUES if column.declared_type == "number" else MAX_CATEGORIES
        numbers, number_counts = _truncate_numbers(numbers, number_counts, max_distinct)

    label_counts = column.count_labels()
    used_codes = np.flatnonzero(label_counts)
    row_counts = np.concatenate([number_counts, label_counts[used_codes]])
    null_count = column.total_row_count - row_counts.sum()
    if null_count > 0:
        row_counts = np.append(row_counts, null_count)

    digest_numbers = np.full(len(row_counts), np.nan)
    digest_numbers[: len(numbers)] = numbers
    digest_codes = np.full(len(row_counts), _NO_LABEL)
    digest_codes[len(numbers) : len(numbers) + len(used_codes)] = used_codes
    return replace(
        column,
        length=len(row_counts),
        numbers=None if column.numbers is None else digest_numbers,
        codes=None if column.codes is None else digest_codes,
        text_patterns=set(column.text_patterns),
        row_counts=row_counts,
    )


def merge_digests(first: Column, second: Column, declared_kind: FieldKind | None = None) -> Column:
    """Return the digest of the rows of two digests. Both arguments may be modified.

    `declared_kind` is the column's kind, if it is not to be inferred.

    Raises:
        DataError: The texts of the two digests were parsed as different kinds.
    """
    total_row_counts = np.array([first.total_row_count + second.total_row_count])
    exceeds_category_limit = first.exceeds_category_limit or second.exceeds_category_limit
    declared_type = second.declared_type if second.declared_type == "unsupported" else first.declared_type

    if not exceeds_category_limit and declared_type != "unsupported":
        _convert_to_common_kind(first, second)
        column = _concatenate_digests(first, second)
        if len(column.labels) >= 2 * MAX_CATEGORIES and not column.has_ambiguous_notation():
            column.resolve_label_overflow(declared_kind)
        if not column.exceeds_category_limit:
            return compute_column_digest(column)
        exceeds_category_limit = True

    # The column cannot be a field, so only its row count is kept.
    return Column(
        first.name, 1, declared_type, exceeds_category_limit=exceeds_category_limit, row_counts=total_row_counts
    )


def _convert_to_common_kind(first: Column, second: Column) -> None:
    """If either digest had too many texts to keep and parsed them, parse the labels of both as that kind."""
    parsed_kinds = {digest.kind for digest in (first, second) if digest.text_patterns}
    if len(parsed_kinds) > 1:
        kind_names = " and ".join(f"{kind}s" for kind in sorted(parsed_kinds))
        raise DataError(f'Column "{first.name}" holds both {kind_names}. Exclude it with option ignore.')
    if parsed_kinds:
        kind = parsed_kinds.pop()
        first.notation = first.notation or second.notation
        first.convert_labels_to_numbers(kind)
        second.notation = second.notation or first.notation
        second.convert_labels_to_numbers(kind)
        if first.notation != second.notation:
            raise DataError(f'Column "{first.name}" is written in two notations. Convert it in a query.')


def _concatenate_digests(first: Column, second: Column) -> Column:
    """Return the entries of both digests in one column, in which a value may occur twice."""
    digests = (first, second)
    labels = list(dict.fromkeys([*first.labels, *second.labels]))
    column = replace(
        first,
        length=first.length + second.length,
        labels=labels,
        text_patterns=first.text_patterns | second.text_patterns,
        numbers_by_text=first.numbers_by_text | second.numbers_by_text,
        has_non_finite=first.has_non_finite or second.has_non_finite,
        row_counts=np.append(first.row_counts, second.row_counts),  # type: ignore[arg-type]
    )
    if first.numbers is not None or second.numbers is not None:
        column.numbers = np.concatenate(
            [np.full(digest.length, np.nan) if digest.numbers is None else digest.numbers for digest in digests]
        )
    if labels:
        code_by_label = {label: code for code, label in enumerate(labels)}
        column.codes = np.concatenate([_recode_labels(digest, code_by_label) for digest in digests])
    return column


def _recode_labels(column: Column, code_by_label: dict[object, int]) -> IntArray:
    if column.codes is None:
        return np.full(column.length, _NO_LABEL)
    # _NO_LABEL is -1, so the extra last entry maps it to itself.
    new_codes = np.array([*(code_by_label[label] for label in column.labels), _NO_LABEL])
    return new_codes.take(column.codes)


def _count_distinct_numbers(numbers: FloatArray, row_counts: IntArray | None) -> tuple[FloatArray, IntArray]:
    """Return the sorted distinct `numbers` other than NaN, and the number of rows that has each."""
    is_known = ~np.isnan(numbers)
    if row_counts is None:
        # Adding zero converts -0.0 to 0.0.
        return np.unique(numbers[is_known] + 0.0, return_counts=True)
    distinct_numbers, inverse_indices = np.unique(numbers[is_known], return_inverse=True)
    distinct_counts = np.bincount(inverse_indices, row_counts[is_known], len(distinct_numbers))
    return distinct_numbers, distinct_counts.astype(np.int64)


def _truncate_numbers(numbers: FloatArray, row_counts: IntArray, max_distinct: int) -> tuple[FloatArray, IntArray]:
    """Drop sorted distinct `numbers` beyond `max_distinct`, and add their `row_counts` to the minimum's, in place.

    A truncated result still has more than `max_distinct` numbers. It includes the minimum, the maximum, any infinities,
    and a non-integer if there was one.
    """
    finite_indices = np.flatnonzero(np.isfinite(numbers))
    drop_mask = np.zeros(len(numbers), bool)
    drop_mask[finite_indices[max_distinct:-1]] = True
    non_integer_indices = np.flatnonzero(np.floor(numbers) < numbers)
    drop_mask[non_integer_indices[:1]] = False
    row_counts[finite_indices[:1]] += row_counts[drop_mask].sum()
    return numbers[~drop_mask], row_counts[~drop_mask]
