"""Reconcile the scale of a file's percentages with that of earlier numbers, so that they never differ 100-fold."""

from collections.abc import Iterable
from math import isclose
from typing import NamedTuple

import numpy as np

from rulewood.core import Field, FloatArray, Notation
from rulewood_service.errors import SourceError

# Magnitudes that differ by more than this factor are closer after one is multiplied by 100.
SCALE_MISMATCH_FACTOR = 10
# A field with a larger magnitude seldom holds fractions, because they would exceed 1,000%.
_MAX_FRACTION = 10
# New values may exceed the training maximum by this factor without suggesting another scale.
_MAX_GROWTH_FACTOR = 2


class Magnitudes(NamedTuple):
    """The maximum and the approximate median of a column's non-zero absolute values. Both are 0 if it has none."""

    maximum: float
    median: float


def compute_magnitudes(batches: Iterable[FloatArray]) -> Magnitudes:
    """Return the magnitudes of a column's batches, in which NaN is a missing value."""
    maximum = 0.0
    medians = []
    for numbers in batches:
        magnitudes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
        if len(magnitudes):
            maximum = max(maximum, float(magnitudes.max()))
            medians.append(np.median(magnitudes))
    return Magnitudes(maximum, float(np.median(medians or [0])))


def get_max_magnitude(field: Field) -> float:
    """Return the largest absolute value that a number field had in training."""
    return max(abs(field.low or 0), abs(field.high or 0))


def has_percent_unit(notation: Notation | None) -> bool:
    """Return whether `notation` is that of percentages."""
    return notation is not None and notation.unit == "%"


def has_fraction_scale(field: Field, percentages: Magnitudes) -> bool:
    """Return whether a field without a notation has 13.5% as 0.135, as opposed to 13.5.

    Raises:
        SourceError: The field's training range is consistent with both scales.
    """
    training_max = get_max_magnitude(field)
    if percentages.maximum == 0:
        return False
    if _fits_only_as_fractions(percentages, training_max):
        return True
    is_in_fraction_range = training_max <= 1 and percentages.maximum / 100 >= (field.low or 0)
    exceeds_small_range = training_max <= _MAX_FRACTION and percentages.maximum > _MAX_GROWTH_FACTOR * training_max
    if is_in_fraction_range or exceeds_small_range or _exceeds_range(percentages, training_max):
        raise SourceError(
            f'"{field.name}" has percentages here, but was trained on plain numbers that could be percentages or '
            "fractions. Write it without the % sign on the scale of the training data, or train the model again"
        )
    return False


def replaces_fractions(name: str, percentages: Magnitudes, replaced_max: float) -> bool:
    """Return whether the column that an import replaces, whose largest magnitude is `replaced_max`, has fractions.

    Raises:
        SourceError: `percentages` are far above `replaced_max`, but do not show that the column has fractions.
    """
    if replaced_max == 0 or not _exceeds_range(percentages, replaced_max):
        return False
    if _fits_only_as_fractions(percentages, replaced_max):
        return True
    raise SourceError(
        f'"{name}" has percentages that are far above the numbers of the table to replace, which could be fractions. '
        "Remove the percent format to import 13.5% as 0.135, or drop the table to import it as 13.5"
    )


def check_percent_scale(field: Field, max_number: float) -> None:
    """Raise SourceError if plain numbers for a percent field look like fractions, given their largest magnitude."""
    training_max = get_max_magnitude(field)
    if 0 < max_number <= 1 and SCALE_MISMATCH_FACTOR * max_number < training_max:
        raise SourceError(
            f'"{field.name}" was trained on percentages of up to {training_max:g}%, but has no value above '
            f"{max_number:g} here. Multiply fractions by 100, or add the % sign if they are percentages"
        )


def _exceeds_range(percentages: Magnitudes, earlier_max: float) -> bool:
    has_large_maximum = percentages.maximum > SCALE_MISMATCH_FACTOR * earlier_max
    return has_large_maximum or percentages.median > _MAX_GROWTH_FACTOR * earlier_max


def _fits_only_as_fractions(percentages: Magnitudes, earlier_max: float) -> bool:
    # A large maximum alone may be an outlier, unless it is the earlier maximum itself.
    has_large_maximum = percentages.maximum > SCALE_MISMATCH_FACTOR * earlier_max
    return (has_large_maximum and percentages.median > earlier_max) or isclose(percentages.maximum / 100, earlier_max)
