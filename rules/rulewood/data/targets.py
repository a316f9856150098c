"""Reading of the target, weight and validation columns."""

from dataclasses import replace

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.core.schema import MAX_CLASSES, Field
from rulewood.core.values import format_value, read_boolean
from rulewood.data.categories import encode_categories
from rulewood.data.columns import Column
from rulewood.data.roles import Role, describe_merged_spellings, resolve_numeric_column

_MAX_TIME_CLASSES = 20
# More numeric classes than this suggest a continuous target.
_MAX_NUMERIC_CLASSES = 10
# Sums of squared targets must not overflow.
_MAX_TARGET_MAGNITUDE = 1e140
# Weights are multiples of this, so that their sums are exact and do not depend on the order of rows.
_WEIGHT_RESOLUTION = 2.0**-22


def resolve_target_column(column: Column, options: Options) -> tuple[Role, Field, FloatArray]:
    """Return the target's role, its field, and each row's class index or number, which is NaN if it is missing.

    Raises:
        DataError: The column is constant, empty or otherwise unsuitable as a target.
    """
    name = column.name
    if column.declared_type == "unsupported":
        raise DataError(f'The target "{name}" has a type that is not supported. Choose text, numbers or booleans.')
    if name in options.numeric or (name not in options.nominal and _is_continuous(column)):
        return _resolve_regression_target(column, is_declared=name in options.numeric)
    return _resolve_classification_target(column, options)


def _is_continuous(column: Column) -> bool:
    """Return whether the column is numeric and has too many distinct values for them to be classes."""
    if column.declared_type in ("category", "boolean") or column.exceeds_category_limit:
        return False
    if column.infer_kind() != "number":
        return False
    numeric_copy = replace(column, text_patterns=set())
    numeric_copy.convert_labels_to_numbers("number")
    if numeric_copy.numbers is None:
        return False
    is_finite = np.isfinite(numeric_copy.numbers)
    distinct_values = np.unique(numeric_copy.numbers[is_finite])
    if (distinct_values % 1).any():
        return len(distinct_values) > _MAX_NUMERIC_CLASSES
    max_integer_classes = min(100, max(20, numeric_copy.count_rows(is_finite) // 5))
    return len(distinct_values) > max_integer_classes


def _resolve_classification_target(column: Column, options: Options) -> tuple[Role, Field, FloatArray]:
    name = column.name
    is_declared = name in options.nominal
    field, codes = encode_categories(column, name in options.exact)
    classes = field.categories
    if column.exceeds_category_limit or len(classes) > MAX_CLASSES:
        raise DataError(f'The target "{name}" has more than {MAX_CLASSES:,} different values. Choose another column.')
    if len(classes) < 2:
        problem = f'is "{format_value(classes[0])}" in every row that has it' if classes else "is missing in every row"
        raise DataError(f'The target "{name}" {problem}. Classification needs more than one class.')
    if len(classes) > _MAX_TIME_CLASSES and not is_declared and column.infer_kind() in ("date", "timestamp"):
        raise DataError(
            f'The target "{name}" holds {len(classes):,} different dates or timestamps. Convert it to a number of days '
            "in a query, or list it in option nominal if each value is a class."
        )
    warnings = describe_merged_spellings(field)
    numeric_class_count = sum(not isinstance(value, str) for value in classes)
    if numeric_class_count > _MAX_NUMERIC_CLASSES and not is_declared:
        warnings += (f"each of its {numeric_class_count} numbers is a class; use --numeric if they are amounts",)
    role = Role(
        name=name,
        role="target",
        kind="category",
        reason=f"{len(classes)} classes",
        missing=column.count_rows(np.isnan(codes)),
        warnings=warnings,
    )
    return role, field, codes


def _resolve_regression_target(column: Column, is_declared: bool) -> tuple[Role, Field, FloatArray]:
    role, field, targets = resolve_numeric_column(column, "number", is_declared=True)
    assert field is not None
    assert targets is not None
    low = float(np.fmin.reduce(targets))
    high = float(np.fmax.reduce(targets))
    if not low < high:
        problem = f"is {format_value(low)} in every row that has it" if low == high else "is missing in every row"
        raise DataError(f'The target "{column.name}" {problem}, so there is nothing to learn.')
    if max(-low, high) > _MAX_TARGET_MAGNITUDE:
        raise DataError(f'The target "{column.name}" has numbers beyond {_MAX_TARGET_MAGNITUDE:g}. Scale it down.')
    reason = "a continuous number"
    if not is_declared:
        reason += "; use --nominal if each value is a class"
    role = role.model_copy(update={"role": "target", "reason": reason})
    field = field.model_copy(update={"low": low, "high": high})
    return role, field, targets + 0.0  # Adding zero converts -0.0 to 0.0.


def read_weights(column: Column) -> FloatArray:
    """Return each row's weight, scaled to a mean of 1.

    Raises:
        DataError: A weight is missing or negative, or all weights are zero.
    """
    weights = resolve_numeric_column(column, "number", is_declared=True).values
    assert weights is not None
    invalid_count = len(weights) - int(np.count_nonzero(weights >= 0))
    if invalid_count:
        raise DataError(
            f'The weight "{column.name}" must be a number, 0 or more, but is not in {invalid_count:,} of the rows.'
        )
    if not weights.any():
        raise DataError(f'The weight "{column.name}" is zero in every row.')
    weights = weights / weights.max()
    mean_weight = np.sort(weights).mean()  # Sorting makes the rounding independent of the order of rows.
    scaled_weights: FloatArray = np.rint(weights / mean_weight / _WEIGHT_RESOLUTION) * _WEIGHT_RESOLUTION
    return scaled_weights


def read_validation_mask(column: Column) -> BoolArray:
    """Return a mask of the rows that a boolean column marks for validation. A missing value counts as false."""
    column.convert_numbers_to_labels()
    try:
        label_flags = [bool(read_boolean(label)) for label in column.labels]
    except ValueError:
        raise DataError(f'The validation column "{column.name}" must hold true or false.') from None
    mask: BoolArray = np.array([*label_flags, False])[column.codes]
    return mask
