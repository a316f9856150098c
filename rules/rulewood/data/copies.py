"""Detection of copied rows, such as those that a join produces, as opposed to rows that are equal by chance.

If rows are equal by chance, then other rows are nearly equal to them: they differ only in one column. The number of
those neighbours predicts the number of equal rows, however the remaining columns are correlated. Copies have far fewer
neighbours than their number would require. Where neighbours are plentiful, copies can still be recognised by their
equal multiplicities.
"""

from collections.abc import Iterator
from itertools import accumulate
from math import prod, sqrt

import numpy as np

from rulewood.core.array_types import HashArray, IntArray
from rulewood.core.schema import Field
from rulewood.data.holdout import hash_field
from rulewood.data.table import Table

# Fewer distinct rows than this are the cells of a contingency table.
_MIN_DISTINCT_ROWS = 50
# If a smaller fraction of the rows repeats an earlier row, the metrics are barely affected.
_MIN_DUPLICATE_FRACTION = 0.02
# Strong correlations make the expected number of repeated rows several times too low. The observed number must be this
# multiple of its upper bound, or else exceed the bound by this fraction of the distinct rows.
_MIN_EXCESS_RATIO = 8
_MIN_EXCESS_FRACTION = 0.4
_MIN_PEAK_RATIO = 5
_UPPER_BOUND_Z_SCORE = 3
# The neighbours of a column that is almost constant are too rare to estimate anything from.
_MAX_COLLISION_PROBABILITY = 0.9
# The neighbours are counted in a sample of about this many rows.
_MAX_SAMPLE_ROWS = 20_000
_HASH_BLOCK_ROWS = 16_000
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def describe_copies(table: Table) -> str | None:
    """Return the evidence that the table has copied rows, or None if chance explains its equal rows."""
    row_hashes = compute_fast_hashes(table)
    distinct_count = 1 + int(np.count_nonzero(np.diff(np.sort(row_hashes))))
    if distinct_count < _MIN_DISTINCT_ROWS or distinct_count > (1 - _MIN_DUPLICATE_FRACTION) * len(table):
        return None
    sample_indices = _sample_row_indices(table)
    if len(sample_indices) == 0:
        return None
    _, first_rows, copy_counts = np.unique(row_hashes[sample_indices], return_index=True, return_counts=True)
    distinct_rows = table.take_rows(sample_indices[first_rows])
    if _is_lookup_table(distinct_rows, len(sample_indices)):
        return None
    evidence = _test_neighbours(distinct_rows, copy_counts) or _test_multiplicities(distinct_rows, copy_counts)
    return evidence and f"the {len(table):,} rows are copies of {distinct_count:,}; {evidence}"


def _is_lookup_table(distinct_rows: Table, row_count: int) -> bool:
    """Return whether all fields are discrete and one category determines the row, which then has no neighbours."""
    fields = distinct_rows.schema.fields
    if any(count_possible_values(field) > row_count for field in fields):
        return False
    return any(len(field.categories) >= len(distinct_rows) for field in fields)


def _test_neighbours(distinct_rows: Table, copy_counts: IntArray) -> str | None:
    """Return the evidence if far more of `distinct_rows` are repeated than their neighbours predict."""
    repeated_count = int(np.count_nonzero(copy_counts > 1))
    # The largest estimate counts, so the first one that explains the repeated rows ends the test.
    for expected_count in accumulate(_estimate_repeated_counts(distinct_rows, copy_counts), max, initial=0.0):
        upper_bound = expected_count + _UPPER_BOUND_Z_SCORE * sqrt(expected_count + 1)
        has_large_ratio = repeated_count >= _MIN_EXCESS_RATIO * upper_bound
        has_large_excess = repeated_count - upper_bound >= _MIN_EXCESS_FRACTION * len(copy_counts)
        if not has_large_ratio and not has_large_excess:
            return None
    repeated_fraction = repeated_count / len(copy_counts)
    expected_fraction = expected_count / len(copy_counts)
    return f"{repeated_fraction:.0%} of those are repeated, and chance explains {expected_fraction:.0%}"


def _test_multiplicities(distinct_rows: Table, copy_counts: IntArray) -> str | None:
    """Return the evidence if many rows occur exactly k times, and few occur k - 1 or k + 1 times.

    For independent rows from any distribution, the counts follow a mixture of Poisson distributions. The frequencies of
    k - 1 and k + 1 then sum to at least 1.6 times that of k.
    """
    frequencies = np.bincount(copy_counts, minlength=copy_counts.max() + 2)
    peak = int(frequencies.argmax())
    adjacent_frequency = frequencies[peak - 1] + frequencies[peak + 1]
    if peak == 1 or frequencies[peak] < _MIN_PEAK_RATIO * (adjacent_frequency + _MIN_PEAK_RATIO):
        return None
    if _is_factorial_design(distinct_rows):
        return None
    return f"{frequencies[peak] / len(copy_counts):.0%} of those occur exactly {peak:,} times, unlike independent rows"


def _is_factorial_design(table: Table) -> bool:
    """Return whether every combination of the fields' values occurs. Equal counts are then intended."""
    field_hashes = np.array(list(map(hash_field, table.schema.fields, table.values, strict=True)))
    combination_count = prod(len(np.unique(hashes)) for hashes in field_hashes)
    return len(np.unique(field_hashes.sum(axis=0))) == combination_count


def compute_fast_hashes(table: Table) -> HashArray:
    """Return a hash of each row that is valid only within this table, but is faster than the split hash."""
    hashes = np.zeros(len(table), np.uint64)
    for start in range(0, len(table), _HASH_BLOCK_ROWS):
        rows = slice(start, start + _HASH_BLOCK_ROWS)
        block_hashes = hashes[rows]
        for values in (table.targets, *table.values):
            block_hashes ^= (values[rows] + 0.0).view(np.uint64)  # Adding zero converts integers and -0.0.
            block_hashes ^= block_hashes >> np.uint64(32)
            block_hashes *= _HASH_MULTIPLIER
    return hashes


def _sample_row_indices(table: Table) -> IntArray:
    """Return the indices of about _MAX_SAMPLE_ROWS rows, selected by value so that copies are selected together.

    Each step keeps some of the values of one field, so a row also keeps its neighbours in the fields of no step.
    """
    row_indices = np.arange(len(table))
    fields = table.schema.fields
    for field_index in sorted(range(len(fields)), key=lambda index: rank_field_for_sampling(fields[index])):
        if len(row_indices) <= _MAX_SAMPLE_ROWS:
            break
        hashes = hash_field(fields[field_index], table.values[field_index][row_indices])
        sorted_hashes = np.sort(hashes)
        row_indices = row_indices[hashes <= sorted_hashes[_MAX_SAMPLE_ROWS - 1]]
    return row_indices


def rank_field_for_sampling(field: Field) -> tuple[float, str]:
    """Return a sort key that puts the fields with the most possible values first."""
    return -count_possible_values(field), field.name


def count_possible_values(field: Field) -> float:
    """Return an upper bound on the number of distinct values of a field, which is infinite if it has fractions."""
    if field.kind == "category":
        return len(field.categories)
    if not field.whole or field.low is None or field.high is None:
        return np.inf
    return field.high - field.low + 1


def _estimate_repeated_counts(distinct_rows: Table, copy_counts: IntArray) -> Iterator[float]:
    """Yield estimates of how many of `distinct_rows` would be repeated by chance, each from one set of columns.

    An estimate is too low if the other columns predict that set, so the largest estimate is the best.
    """
    schema = distinct_rows.schema
    columns = sorted(zip(schema.fields, distinct_rows.values, strict=True), key=lambda column: column[0].name)
    columns.append((schema.target, distinct_rows.targets.astype(np.float64)))
    column_hashes = np.array([hash_field(field, values) for field, values in columns])
    row_hashes = column_hashes.sum(axis=0)
    is_continuous = np.array([count_possible_values(field) for field, _ in columns]) > copy_counts.sum()

    # Redundant columns, such as those of a one-hot encoding, never differ alone. They have similar names, though.
    middle = len(schema.fields) // 2
    column_sets = [slice(index, index + 1) for index in range(len(columns))]
    column_sets += [slice(0, middle), slice(middle, -1)]
    for column_set in column_sets:
        set_hashes = column_hashes[column_set].sum(axis=0)
        # In a continuous column, the copies themselves would account for all the collisions.
        row_counts = np.ones_like(copy_counts) if is_continuous[column_set].any() else copy_counts
        probability = _compute_collision_probability(set_hashes, row_counts)
        if probability <= _MAX_COLLISION_PROBABILITY:
            neighbour_counts = _sum_by_hash(row_hashes - set_hashes, copy_counts) - copy_counts
            expected_duplicates = neighbour_counts * probability / (1 - probability)
            yield float((1 - np.exp(-expected_duplicates)).sum())


def _compute_collision_probability(hashes: HashArray, row_counts: IntArray) -> float:
    """Return the probability that two different rows have the same hash. Each hash stands for `row_counts` rows."""
    total_count = int(row_counts.sum())
    pair_count = row_counts @ (_sum_by_hash(hashes, row_counts) - 1)
    return float(pair_count) / max(total_count * (total_count - 1), 1)


def _sum_by_hash(hashes: HashArray, row_counts: IntArray) -> IntArray:
    """Return, for each element, the sum of `row_counts` over the elements that have the same hash."""
    _, hash_indices = np.unique(hashes, return_inverse=True)
    # With floats, a dot product of the result would wait for the threads of the BLAS library.
    return np.bincount(hash_indices, row_counts).astype(np.int64)[hash_indices]
