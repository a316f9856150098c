"""Find the ways in which rows differ from a table's summary by more than ordinary drift explains.

No description contains a value of a column, because the column may be private.
"""

from collections.abc import Collection, Iterator
from itertools import combinations
from math import cbrt, inf, sqrt
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.schema import Field
from rulewood.data.table import Table
from rulewood.evaluation.drift import compute_proportion_drift
from rulewood.evaluation.formatting import format_percent
from rulewood.evaluation.table_summary import (
    FIRST_REGULAR_BIN,
    SPECIAL_BIN,
    UNKNOWN_BIN,
    ColumnSummary,
    ContingencyTable,
    TableSummary,
    compute_entropy,
    compute_mutual_information,
    count_degrees_of_freedom,
    count_pair,
    iterate_columns,
)

# The smallest large increase in the fraction of missing values, of new categories or of one repeated number.
_LARGE_INCREASE = 0.1
# A fraction has a large change if its odds change by this factor.
_LARGE_ODDS_RATIO = 3
# The fraction of the rows that must move for a shift to be large. A normal mean would move by 0.9 deviations.
_LARGE_SHIFT = 0.35
# Two columns are swapped if both have shifted by this much, and each is twice as close to the other's distribution.
_MIN_SWAP_SHIFT = 0.15
_MAX_SWAP_CANDIDATES = 20
# A number is an outlier if it is outside the previous range by this many times that range's width.
_OUTLIER_MARGIN = 2
_LARGE_OUTLIER_FRACTION = 0.01
# A segment has vanished if it has less than this multiple of its previous fraction.
_VANISHED_RATIO = 0.1
_MIN_CATEGORY_FRACTION = 0.01
_MIN_TAIL_FRACTION = 0.08
# An association is lost if it has less than this multiple of its previous strength.
_LOST_ASSOCIATION_RATIO = 0.35
# An association is checked only if it exceeds this fraction of the smaller entropy of its columns. A weaker one may be
# chance or a side effect of other columns, and an ordinary change can remove it.
_MIN_ASSOCIATION_FRACTION = 0.04
# A field leaks if the fraction of the target's entropy that it explains has risen by this much.
_LEAKAGE_INCREASE = 0.3
# This many pseudo-rows per cell keep the log ratios of a contingency table's sparse cells near 0.
_SMOOTHING_ROWS = 2


class Deviation(NamedTuple):
    """A large difference from a summary, which may or may not be statistically significant."""

    column: str
    description: str  # The predicate of a sentence about the column.
    z_score: float
    involves_target: bool = False  # True for the target's distribution, and for a lost association with it.


class _Proportions(NamedTuple):
    """The count and the total of some rows, in the summary and now."""

    before: tuple[float, float]
    now: tuple[float, float]

    @property
    def expected(self) -> float:
        return self.before[0] / (self.before[1] or 1)

    @property
    def observed(self) -> float:
        return self.now[0] / (self.now[1] or 1)

    @property
    def has_large_odds_ratio(self) -> bool:
        odds = (self.expected * (1 - self.observed), self.observed * (1 - self.expected))
        return max(odds) > _LARGE_ODDS_RATIO * min(odds)


type _Finding = tuple[str, _Proportions]  # The start of the description, and the evidence.


def find_deviations(summary: TableSummary, rows: Table, sequential_columns: Collection[str]) -> Iterator[Deviation]:
    """Yield each large difference between `rows` and `summary`.

    Args:
        summary: The summary of earlier rows.
        rows: At least one row.
        sequential_columns: The columns that change from load to load, such as dates. They may take any plausible value.
    """
    columns = {column.name: column for column in summary.columns}
    target = rows.schema.target.name
    bins = {}
    for field, values in iterate_columns(rows):
        column = columns.get(field.name)
        if column is None:
            continue
        bins[field.name] = column.assign_bins(field, values)
        counts = column.count_bins(bins[field.name])
        findings = list(_check_validity(column, counts, values))
        if field.name not in sequential_columns:
            findings += _check_categories(column, counts, field.name == target)
            findings += _check_numbers(column, counts, values)
        for text, proportions in findings:
            if proportions.before[1] and proportions.now[1]:
                z_score = compute_proportion_drift("", proportions.before, proportions.now).z_score
                observed, expected = format_percent(proportions.observed), format_percent(proportions.expected)
                description = f"{text} ({observed}, against {expected} before)"
                yield Deviation(field.name, description, z_score, field.name == target)
    for name in columns:
        if name not in bins and columns[name].common_values:
            yield Deviation(name, "no longer has usable values", inf)
    yield from _check_swaps(columns, rows, sequential_columns)
    for pair in summary.pairs:
        if all(name in bins and name not in sequential_columns for name in pair.columns):
            yield from _check_association(pair, count_pair(columns, bins, pair.columns), target)


def _compare_bins(before: IntArray, now: IntArray, selection: int | slice | np.ndarray) -> _Proportions:
    return _Proportions((int(before[selection].sum()), int(before.sum())), (int(now[selection].sum()), int(now.sum())))


def _compare_grown_bins(before: IntArray, now: IntArray) -> _Proportions:
    """Compare the bins whose share has grown. The increase is the total variation distance."""
    return _compare_bins(before, now, now * before.sum() > before * now.sum())


def _check_swaps(
    columns: dict[str, ColumnSummary], rows: Table, sequential_columns: Collection[str]
) -> Iterator[Deviation]:
    def measure_shift(name: str, field: Field, values: FloatArray) -> tuple[float, float]:
        """Return the distance of `values` from the distribution of the column `name`, and its z-score."""
        column = columns[name]
        grown = _compare_grown_bins(np.array(column.counts), column.count_bins(column.assign_bins(field, values)))
        return grown.observed - grown.expected, compute_proportion_drift("", grown.before, grown.now).z_score

    current = {
        field.name: (field, values)
        for field, values in iterate_columns(rows)
        if field.name in columns and field.name not in sequential_columns
    }
    shifts = {name: measure_shift(name, *current[name]) for name in current}
    shifted_names = [name for name, (distance, _) in shifts.items() if distance > _MIN_SWAP_SHIFT]
    for first, second in combinations(shifted_names[:_MAX_SWAP_CANDIDATES], 2):
        if current[first][0].kind != current[second][0].kind:
            continue
        cross_distance = max(measure_shift(first, *current[second])[0], measure_shift(second, *current[first])[0])
        distance, z_score = min(shifts[first], shifts[second])
        if 2 * cross_distance < distance:
            yield Deviation(first, f'seems to have been swapped with "{second}"', z_score)


def _check_validity(column: ColumnSummary, counts: IntArray, values: FloatArray) -> Iterator[_Finding]:
    previous_counts = np.array(column.counts)
    missing = _compare_bins(previous_counts, counts, UNKNOWN_BIN)
    if missing.observed > missing.expected + _LARGE_INCREASE:
        yield "is missing more often", missing
    if column.bounds:
        low, high = column.bounds
        margin = _OUTLIER_MARGIN * (high - low)
        outlier_count = np.count_nonzero((values < low - margin) | (values > high + margin))
        outliers = _Proportions((0, previous_counts.sum()), (int(outlier_count), len(values)))
        if outliers.observed > _LARGE_OUTLIER_FRACTION:
            yield "has values far outside its previous range", outliers


def _check_categories(column: ColumnSummary, counts: IntArray, is_target: bool) -> Iterator[_Finding]:
    if column.edges is not None:
        return
    before, now = np.array(column.counts), counts.copy()
    before[UNKNOWN_BIN] = now[UNKNOWN_BIN] = 0
    uncommon = _compare_bins(before, now, SPECIAL_BIN)
    if uncommon.observed > uncommon.expected + _LARGE_INCREASE and uncommon.has_large_odds_ratio:
        yield "has new or previously rare categories", uncommon
    for bin_index in range(FIRST_REGULAR_BIN, len(before)):
        category = _compare_bins(before, now, bin_index)
        if category.expected > _MIN_CATEGORY_FRACTION and category.observed < _VANISHED_RATIO * category.expected:
            yield "has lost a category", category
        elif is_target and category.has_large_odds_ratio:
            yield "has a class with a very different share", category
    grown = _compare_grown_bins(before, now)
    if grown.observed > grown.expected + _LARGE_SHIFT:
        yield "has categories with a much larger share", grown


def _check_numbers(column: ColumnSummary, counts: IntArray, values: FloatArray) -> Iterator[_Finding]:
    known_values = values[~np.isnan(values)]
    if column.edges is None or not column.common_values or not len(known_values):
        return
    before = np.array(column.counts)
    distinct_values, value_counts = np.unique(known_values, return_counts=True)
    # A value that was not common had at most the count of the least common one.
    count_by_value = dict(zip(column.common_values, column.common_counts, strict=True))
    previous_count = count_by_value.get(distinct_values[value_counts.argmax()], column.common_counts[-1])
    repeated = _Proportions((previous_count, before[SPECIAL_BIN:].sum()), (int(value_counts.max()), len(known_values)))
    has_grown = repeated.observed > repeated.expected + _LARGE_INCREASE and repeated.has_large_odds_ratio
    if has_grown or 1 - repeated.observed < _VANISHED_RATIO * (1 - repeated.expected):
        yield "repeats a single value", repeated
    mode = _compare_bins(before[SPECIAL_BIN:], counts[SPECIAL_BIN:], 0)
    if mode.observed < _VANISHED_RATIO * mode.expected:
        yield "has lost its most common value", mode

    # The mode is excluded, because a change of unit would not move the zeros of a sparse column.
    before, now = before[FIRST_REGULAR_BIN:], counts[FIRST_REGULAR_BIN:]
    for edge_index in range(1, len(before)):
        for side, selection in (("low", slice(edge_index)), ("high", slice(edge_index, None))):
            tail = _compare_bins(before, now, selection)
            if tail.observed > tail.expected + _LARGE_SHIFT:
                yield f"has far more {side} values", tail
            elif tail.expected > _MIN_TAIL_FRACTION and tail.observed < _VANISHED_RATIO * tail.expected:
                yield f"has lost its {side} values", tail


def _check_association(pair: ContingencyTable, counts: IntArray, target: str) -> Iterator[Deviation]:
    first, second = pair.columns
    previous_counts = np.array(pair.counts)
    previous_row_count, row_count = int(previous_counts.sum()), int(counts.sum())

    independent_counts = _compute_independent_fractions(previous_counts) * previous_row_count
    log_ratios = np.log((previous_counts + _SMOOTHING_ROWS) / (independent_counts + _SMOOTHING_ROWS))
    expected, previous_variance = _measure_association(previous_counts, log_ratios)
    # The log ratios were fitted on the previous counts, which inflates their association by this much.
    expected -= count_degrees_of_freedom(previous_counts) / previous_row_count
    observed, variance = _measure_association(counts, log_ratios)
    min_entropy = min(compute_entropy(previous_counts.sum(axis=axis)) for axis in (0, 1))
    if expected > _MIN_ASSOCIATION_FRACTION * min_entropy and observed < _LOST_ASSOCIATION_RATIO * expected:
        standard_error = sqrt(max(variance, previous_variance) / row_count + previous_variance / previous_row_count)
        description = f'is no longer related to "{second}" as it was, as if either had been shuffled or recoded'
        yield Deviation(first, description, (expected - observed) / standard_error, second == target)

    if second == target:
        before, now = _compute_explained_fraction(previous_counts), _compute_explained_fraction(counts)
        if now > before + _LEAKAGE_INCREASE:
            description = f'predicts "{target}" far better than before, as if it leaked the target'
            # Twice the row count times the mutual information is the G statistic, less its degrees of freedom.
            excess_statistic = 2 * row_count * (now - before) * compute_entropy(counts.sum(axis=0))
            yield Deviation(first, description, _convert_to_z_score(excess_statistic, count_degrees_of_freedom(counts)))


def _convert_to_z_score(excess_statistic: float, degrees_of_freedom: int) -> float:
    """Return the z-score of a chi-squared statistic that exceeds its mean by `excess_statistic` (Wilson-Hilferty)."""
    variance = 2 / (9 * degrees_of_freedom)
    return (cbrt(1 + excess_statistic / degrees_of_freedom) - 1 + variance) / sqrt(variance)


def _compute_independent_fractions(counts: IntArray) -> FloatArray:
    fractions: FloatArray = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum() ** 2
    return fractions


def _measure_association(counts: IntArray, log_ratios: FloatArray) -> tuple[float, float]:
    """Return the mean of `log_ratios` over the rows minus its mean under independence, and the variance per row."""
    fractions = counts / counts.sum()
    mean = (fractions * log_ratios).sum()
    variance = (fractions * (log_ratios - mean) ** 2).sum()
    return float(mean - (_compute_independent_fractions(counts) * log_ratios).sum()), float(variance) + 1e-12


def _compute_explained_fraction(counts: IntArray) -> float:
    """Return the fraction of the second column's entropy that the first column explains."""
    return max(compute_mutual_information(counts), 0) / (compute_entropy(counts.sum(axis=0)) or 1)
