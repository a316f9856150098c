"""Inference of each column's role and kind.

The reasons and warnings of a `Role` are stored in reports, so rewording them changes saved models. The service
finds the cell values in them by their wording, to mask those of private columns.
"""

import re
from typing import Literal, NamedTuple

import numpy as np
from pydantic import field_validator

from rulewood.core.array_types import FloatArray
from rulewood.core.errors import DataError, format_list
from rulewood.core.options import Options
from rulewood.core.schema import MAX_CATEGORIES, Field, FrozenModel
from rulewood.core.values import MAX_EXACT_INTEGER, FieldKind, is_missing
from rulewood.data.categories import apply_category_order, encode_categories, infer_interval_order
from rulewood.data.columns import NUMERIC_IDENTIFIER_PATTERN, Column
from rulewood.data.notation_inference import has_mixed_units

ID_NAME_PATTERN = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid))|.*[a-z](Id|ID)|.*(编号|序号)|Unnamed: 0")
_EMAIL_OR_UUID_PATTERN = re.compile(r"[^@\s]+@[^@\s]+\.\w+|[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
_JSON_PATTERN = re.compile(r'\{\s*(".*)?\}|\[\s*(["{[].*|[-\d.]+)?\]', re.DOTALL)
# This matches numbers and dates whose meaning depends on a locale.
_LOCALE_FORMAT_PATTERN = re.compile(
    r"[-+]?([$€£¥] ?[\d.,]+|[\d.,]+ ?[$€£¥%]|\d[\d.]*,[\d.,]+)|\d\d?[/.-]\d\d?[/.-]\d{4}( .*)?"
)
_SHORT_TIME_PATTERN = re.compile(r"\d\d?:\d\d")
# With at least this many rows, a text column with more distinct values than half its rows is an identifier.
_MIN_ROWS_FOR_ID_DETECTION = 20
_MAX_LOCALE_FORMATTED_CATEGORIES = 20
_MIN_MEAN_WORDS_IN_FREE_TEXT = 5
# An id column with at most this many distinct values, such as store_id, is categorical.
_MAX_CATEGORICAL_IDS = 200

_TOO_MANY_VALUES_REASON = f"has more than {MAX_CATEGORIES:,} different values, like an identifier or free text"
_ALWAYS_MISSING_REASON = "is always missing"
_CONSTANT_REASON = "has only one value"
_CHECKBOX_REASON = f"{_CONSTANT_REASON}; algorithm tuned can test whether it is present"
_LOCALE_FORMAT_REASON = "holds formatted text; convert it to a number or date in a query or view"


class Role(FrozenModel):
    """How training used one column, and why."""

    name: str
    role: Literal["target", "key", "group", "weight", "validation", "time", "field", "left out"]
    kind: FieldKind | None = None
    reason: str = ""
    missing: int = 0
    """The number of rows without a value."""
    warnings: tuple[str, ...] = ()

    @field_validator("reason")
    @classmethod
    def _remove_quoted_value(cls, reason: str) -> str:
        """Remove the cell value that reports of earlier releases quote for an excluded column."""
        return _LOCALE_FORMAT_REASON if reason.startswith("holds formatted text such as ") else reason


class ResolvedColumn(NamedTuple):
    """A column's role. If the column is used, also its field and its encoded values, of shape (row_count,)."""

    role: Role
    field: Field | None = None
    values: FloatArray | None = None


def resolve_column(
    column: Column, options: Options, declared_kind: FieldKind | None, exclusion_reason: str | None
) -> ResolvedColumn:
    """Decide whether a column is a field, and if so encode it. The column is converted in place.

    Args:
        declared_kind: The kind that the options or the spec declare, or None to infer it.
        exclusion_reason: A reason to exclude the column, which applies only if its kind is not declared.

    Raises:
        DataError: The column cannot be used as `declared_kind`.
    """
    name = column.name
    is_declared = declared_kind is not None
    if name in options.key and not is_declared:
        return ResolvedColumn(Role(name=name, role="key", reason="identifies the row"))
    if name in options.ignore:
        return _exclude_column(column, "ignored on request")
    if exclusion_reason and not is_declared:
        return _exclude_column(column, exclusion_reason)
    if column.exceeds_category_limit:
        return _reject_column(column, _TOO_MANY_VALUES_REASON, is_declared)
    if column.declared_type == "unsupported":
        return _reject_column(column, "has a type that is not supported", is_declared)

    if declared_kind is not None:
        kind = declared_kind
    elif column.declared_type in ("category", "boolean"):
        kind = "category"
    else:
        kind = column.infer_kind()
    if kind == "category" or (not is_declared and _is_numeric_checkbox(column)):
        return _resolve_categorical_column(column, options, is_declared)
    resolved = resolve_numeric_column(column, kind, is_declared)
    if kind == "number" and not is_declared and ID_NAME_PATTERN.fullmatch(name):
        return _resolve_id_column(column, resolved, options)
    return resolved


def resolve_numeric_column(column: Column, kind: FieldKind, is_declared: bool) -> ResolvedColumn:
    """Encode a column as numbers, dates or timestamps. Labels that do not parse, and infinities, become missing.

    Unless `is_declared`, the column is excluded if it is constant, empty or formatted for a locale.

    Raises:
        DataError: The kind is declared, and the column has text but no valid value.
    """
    column.convert_labels_to_numbers(kind)
    values = np.full(column.length, np.nan) if column.numbers is None else column.numbers
    is_finite = np.isfinite(values)
    missing_count = column.total_row_count - column.count_rows(is_finite)
    is_always_missing = missing_count == column.total_row_count
    label_counts = zip(column.labels, column.count_labels(), strict=True)
    unparsed_counts = {label: int(row_count) for label, row_count in label_counts if row_count}
    infinite_count = column.count_rows(np.isinf(values)) if missing_count else 0
    if infinite_count:
        unparsed_counts["infinity"] = infinite_count
        values = np.where(is_finite, values, np.nan)
    custom_tokens = sorted(label for label in column.labels if isinstance(label, str) and not is_missing(label))

    if is_declared:
        if is_always_missing and custom_tokens:
            examples = format_list(map(repr, unparsed_counts), 3)
            raise DataError(f'Column "{column.name}" should hold {kind}s, but holds {examples}.')
        reason = "declared"
    else:
        if column.text_patterns and any(map(_LOCALE_FORMAT_PATTERN.fullmatch, custom_tokens)):
            return _exclude_column(column, _LOCALE_FORMAT_REASON)
        if is_always_missing:
            return _exclude_column(column, _ALWAYS_MISSING_REASON)
        if _is_constant(values):
            return _exclude_column(column, _CONSTANT_REASON)
        reason = "numbers stored as text" if column.text_patterns and kind == "number" else ""

    warnings: tuple[str, ...] = ()
    if unparsed_counts:
        examples = format_list(map(repr, unparsed_counts), 5)
        advice = "; use --nominal if they mean something" if custom_tokens and not is_declared else ""
        unparsed_count = sum(unparsed_counts.values())
        subject = "1 value was" if unparsed_count == 1 else f"{unparsed_count:,} values were"
        warnings = (f"{subject} read as missing: {examples}{advice}",)
    role = Role(name=column.name, role="field", kind=kind, reason=reason, missing=missing_count, warnings=warnings)
    field = Field(name=column.name, kind=kind, strays=tuple(custom_tokens), notation=column.get_field_notation())
    return ResolvedColumn(role, field, values)


def _is_numeric_checkbox(column: Column) -> bool:
    """Return whether the column's only value is the number 1, so that only its presence can matter."""
    numbers = column.numbers
    if numbers is None or column.labels or column.kind != "number":
        return False
    # Checking the first values avoids a full pass for most columns.
    return all(((values == 1) | np.isnan(values)).all() for values in (numbers[:50], numbers))


def _is_constant(values: FloatArray) -> bool:
    """Return whether all values other than NaN are equal."""
    # Comparing the ends avoids a full pass for most columns. Unlike !=, these comparisons are false for NaN.
    if values[0] < values[-1] or values[0] > values[-1]:
        return False
    return bool(np.fmin.reduce(values) == np.fmax.reduce(values))


def _resolve_id_column(column: Column, numeric: ResolvedColumn, options: Options) -> ResolvedColumn:
    """Reconsider a numeric column that is named like an id. If it holds integers, it is categorical or excluded."""
    if numeric.values is None:
        return numeric
    known_values = numeric.values[~np.isnan(numeric.values)]
    if (known_values % 1).any() or column.text_patterns:
        return numeric
    known_count = column.total_row_count - numeric.role.missing
    max_distinct_count = min(_MAX_CATEGORICAL_IDS, known_count / 2)
    if len(np.unique(known_values)) > max_distinct_count or np.abs(known_values).max() >= MAX_EXACT_INTEGER:
        return _exclude_column(column, "looks like an identifier, by its name and whole numbers")
    reason = "ids have no order; use --numeric if these do"
    return _resolve_categorical_column(column, options, is_declared=False, reason=reason)


def _resolve_categorical_column(
    column: Column, options: Options, is_declared: bool, reason: str = ""
) -> ResolvedColumn:
    field, codes = encode_categories(column, column.name in options.exact)
    category_count = len(field.categories)
    known_count = column.count_rows(~np.isnan(codes))
    missing_count = column.total_row_count - known_count
    if category_count > MAX_CATEGORIES:
        return _reject_column(column, _TOO_MANY_VALUES_REASON, is_declared)
    if category_count == 0:
        return _exclude_column(column, _ALWAYS_MISSING_REASON)
    can_split_on_missing = options.uses_search and missing_count > 0
    if category_count == 1 and not is_declared and not can_split_on_missing:
        return _exclude_column(column, _CHECKBOX_REASON if missing_count else _CONSTANT_REASON)

    texts = [category for category in field.categories if isinstance(category, str)]
    if is_declared:
        reason = "declared"
        if (order := options.category_orders.get(column.name)) is not None:
            field, codes = apply_category_order(field, codes, order)
            reason = "ordered"
    elif column.declared_type != "category" and texts:
        if exclusion_reason := _find_text_exclusion_reason(texts, category_count, known_count):
            return _exclude_column(column, exclusion_reason)
        if example := next(filter(NUMERIC_IDENTIFIER_PATTERN.fullmatch, texts), None):
            reason = f"codes such as {example}; use --numeric if they are amounts"
    can_infer_order = options.uses_search and not field.ordered and column.name not in options.nominal
    if can_infer_order and (interval_order := infer_interval_order(field.categories)):
        field, codes = apply_category_order(field, codes, interval_order)
        reason = "ordered"
    role = Role(
        name=column.name,
        role="field",
        kind="category",
        reason=reason,
        missing=missing_count,
        warnings=describe_merged_spellings(field),
    )
    return ResolvedColumn(role, field, codes)


def _find_text_exclusion_reason(texts: list[str], category_count: int, known_count: int) -> str | None:
    """Return why a column's distinct strings are not categories, or None. `known_count` rows have a value."""
    if category_count > 10 and all(map(_EMAIL_OR_UUID_PATTERN.fullmatch, texts)):
        return "looks like an identifier: e-mail addresses or UUIDs"
    if all(map(_JSON_PATTERN.fullmatch, texts)):
        return "holds JSON"
    formatted_texts = list(filter(_LOCALE_FORMAT_PATTERN.fullmatch, texts))
    if len(formatted_texts) > max(_MAX_LOCALE_FORMATTED_CATEGORIES, category_count / 10):
        return _LOCALE_FORMAT_REASON

    word_count = sum(len(text.split()) for text in texts)
    has_long_texts = word_count >= _MIN_MEAN_WORDS_IN_FREE_TEXT * category_count
    is_free_text = has_long_texts and category_count > max(_MAX_CATEGORICAL_IDS, known_count / 20)
    is_mostly_distinct = known_count >= _MIN_ROWS_FOR_ID_DETECTION and category_count > known_count / 2
    is_all_distinct = category_count == known_count and known_count > 5
    if not (is_free_text or is_mostly_distinct or is_all_distinct):
        return None
    if all(map(_SHORT_TIME_PATTERN.fullmatch, texts)):
        return "holds times that could be hours and minutes, or minutes and seconds; write them as H:MM:SS"
    if has_mixed_units(texts):
        return "holds numbers in several units; convert them to one unit"
    description = "free text" if has_long_texts else "an identifier"
    advice = "; use --numeric if they are amounts" if all(map(str.isdigit, texts)) else ""
    return f"looks like {description}: {category_count:,} different values{advice}"


def describe_merged_spellings(field: Field) -> tuple[str, ...]:
    """Return one warning if any category has several spellings, and otherwise an empty tuple."""
    merges = [" = ".join(map(repr, spellings)) for spellings in field.spellings if len(spellings) > 1]
    if not merges:
        return ()
    return (f"spellings were merged ({format_list(merges, 3)}); use --exact to keep them apart",)


def _reject_column(column: Column, reason: str, is_declared: bool) -> ResolvedColumn:
    """Exclude an unusable column, or raise DataError if it was declared as a field."""
    if is_declared:
        raise DataError(f'Column "{column.name}" cannot be used: it {reason}.')
    return _exclude_column(column, reason)


def _exclude_column(column: Column, reason: str) -> ResolvedColumn:
    return ResolvedColumn(Role(name=column.name, role="left out", reason=reason))
