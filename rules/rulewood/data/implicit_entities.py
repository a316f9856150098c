"""Detection of repeated entities from the fields' values, where no column is known to be an identifier.

Rows that are equal in a few key fields are paired. The fields identify an entity if the paired rows also agree on the
target and on other fields far more often than arbitrary pairs do. An ordinary category can look the same, and a group
column is not a field, so the result is only a warning.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.errors import format_list
from rulewood.data.copies import compute_fast_hashes, count_possible_values, rank_field_for_sampling
from rulewood.data.entities import has_category_name
from rulewood.data.split_warnings import SplitWarning
from rulewood.data.table import Table

# These limits bound the time for a large or wide table.
_MAX_CANDIDATE_FIELDS = 16
_MAX_SAMPLE_ROWS = 4_000
_MAX_KEY_FIELDS = 3
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_MIN_ENTITY_COUNT = 50
_MAX_ROWS_PER_ENTITY = 50
_MIN_REPEATED_ROW_FRACTION = 0.25
_MIN_Z_SCORE = 5
# A field is constant within entities at this kappa. It is below 1 because two entities can share a key by chance.
_MIN_CONSTANT_KAPPA = 0.8
# The agreement of a field that is almost constant in the whole table is not evidence.
_MAX_CHANCE_AGREEMENT = 0.9
# The constant fields of a join must together agree by chance with at most this probability.
_MAX_JOINT_CHANCE_AGREEMENT = 0.01
# A field extends the key if paired rows agree on it this many times as often as arbitrary rows do.
_MIN_AGREEMENT_RATIO = 5
_MIN_PANEL_CORRELATION = 0.1
# A value that is derived from other fields also has constant fields, and their effect gives a weak correlation.
_MIN_UNBALANCED_PANEL_CORRELATION = 0.35
# A panel has either this fraction of its rows in entities of one size, or this many constant fields.
_MIN_BALANCED_ROW_FRACTION = 0.7
_MIN_PANEL_CONSTANT_FIELDS = 2


class _Pairs(NamedTuple):
    """The rows of a sample, sorted by key. Consecutive rows with the same key form a pair.

    Attributes:
        is_pair: Shape (row_count - 1,). Whether each row has the same key as the next.
        sizes: The number of rows of each key that is repeated.
        agreements: Shape (field_count,). The fraction of pairs that are equal in each field.
    """

    order: IntArray
    is_pair: BoolArray
    sizes: IntArray
    agreements: FloatArray


def find_implicit_entity(table: Table) -> SplitWarning | None:
    """Return a warning if some fields appear to identify an entity with several rows."""
    fields = table.schema.fields
    indices = [index for index, field in enumerate(fields) if count_possible_values(field) >= _MIN_ENTITY_COUNT]
    indices = [index for index in indices if not has_category_name(fields[index].name)]
    indices.sort(key=lambda index: rank_field_for_sampling(fields[index]))
    for index in indices[:_MAX_CANDIDATE_FIELDS]:
        sample = _sample_by_value(table, index)
        if sample is not None and (warning := _test_field(sample, index)):
            return warning
    return None


def _sample_by_value(table: Table, field_index: int) -> Table | None:
    """Return all the rows of some values of a field, in pseudorandom order, or None if few of them are repeated."""
    values = table.values[field_index]
    row_indices = np.arange(min(len(table), _MAX_SAMPLE_ROWS))
    if len(table) > _MAX_SAMPLE_ROWS:
        max_hash = np.uint64(_MAX_SAMPLE_ROWS / len(table) * 2**64)
        row_indices = np.flatnonzero(values.view(np.uint64) * _HASH_MULTIPLIER < max_hash)
    row_indices = row_indices[~np.isnan(values[row_indices])]
    distinct_count = len(np.unique(values[row_indices]))
    if len(row_indices) - distinct_count < _MIN_ENTITY_COUNT or len(row_indices) > 5 * _MAX_SAMPLE_ROWS:
        return None
    sample = table.take_rows(row_indices)
    return sample.take_rows(compute_fast_hashes(sample).argsort())


def _test_field(sample: Table, field_index: int) -> SplitWarning | None:
    """Test the key that consists of a field, and then those that extend it with the fields that agree most."""
    # Comparing the bits makes two missing values equal.
    bits = sample.values.view(np.uint64)
    chance_agreements = (bits == np.roll(bits, len(sample) // 2, axis=1)).mean(axis=1) + 1 / len(sample)
    key_indices = [field_index]
    for _ in range(_MAX_KEY_FIELDS):
        pairs = _pair_rows(sample, key_indices)
        if warning := _test_key(sample, key_indices, pairs, chance_agreements):
            return warning
        ratios = pairs.agreements / chance_agreements
        ratios[key_indices] = 0
        if ratios.max() < _MIN_AGREEMENT_RATIO:
            break
        key_indices.append(int(ratios.argmax()))
    return None


def _pair_rows(sample: Table, key_indices: list[int]) -> _Pairs:
    order = np.lexsort(sample.values[key_indices])
    bits = sample.values.view(np.uint64).take(order, axis=1)
    is_equal = bits[:, 1:] == bits[:, :-1]
    is_pair = is_equal[key_indices].all(axis=0)
    sizes = np.diff(np.flatnonzero(np.concatenate(([True], ~is_pair, [True]))))
    agreements = np.count_nonzero(is_equal & is_pair, axis=1) / max(np.count_nonzero(is_pair), 1)
    return _Pairs(order, is_pair, sizes[sizes > 1], agreements)


def _test_key(
    sample: Table, key_indices: list[int], pairs: _Pairs, chance_agreements: FloatArray
) -> SplitWarning | None:
    """Return a warning if the fields at `key_indices` identify an entity."""
    sizes = pairs.sizes
    if len(sizes) < _MIN_ENTITY_COUNT or sizes.sum() < _MIN_REPEATED_ROW_FRACTION * len(sample):
        return None
    if sizes @ sizes / sizes.sum() > _MAX_ROWS_PER_ENTITY:
        return None
    correlation = _correlate_targets(sample, pairs.order, pairs.is_pair)
    if correlation * sqrt(np.count_nonzero(pairs.is_pair)) < _MIN_Z_SCORE:
        return None

    # Adjacent values of a measurement have similar targets, and those of an identifier do not.
    if _correlate_targets(sample, pairs.order, ~pairs.is_pair) > correlation / 2:
        return None

    is_constant = pairs.agreements - chance_agreements >= _MIN_CONSTANT_KAPPA * (1 - chance_agreements)
    is_constant &= chance_agreements <= _MAX_CHANCE_AGREEMENT
    is_constant[key_indices] = False
    fields = sample.schema.fields
    key_names = tuple(fields[index].name for index in key_indices)
    constant_names = format_list((fields[index].name for index in np.flatnonzero(is_constant)), 5)
    evidence = f"about {sizes.mean():.0f} rows share each value of {' and '.join(key_names)}"
    if correlation >= _MIN_CONSTANT_KAPPA and chance_agreements[is_constant].prod() <= _MAX_JOINT_CHANCE_AGREEMENT:
        evidence += f", and they agree on the target and on {constant_names}, as after a one-to-many join"
        return SplitWarning(key_names[0], evidence, key_names)

    key_field = fields[key_indices[0]]
    may_be_identifier = key_field.kind == "category" or (key_field.kind == "number" and key_field.whole)
    if len(key_indices) > 1 or not may_be_identifier or correlation < _MIN_PANEL_CORRELATION:
        return None
    size_counts = np.bincount(sizes)
    modal_size = int(size_counts.argmax())
    is_balanced = modal_size * size_counts[modal_size] >= _MIN_BALANCED_ROW_FRACTION * len(sample)
    has_constant_fields = np.count_nonzero(is_constant) >= _MIN_PANEL_CONSTANT_FIELDS
    if not is_balanced and not (has_constant_fields and correlation >= _MIN_UNBALANCED_PANEL_CORRELATION):
        return None
    evidence += f", as in a panel, and their targets correlate by {correlation:.2f}"
    if constant_names:
        evidence += f"; they agree on {constant_names}"
    return SplitWarning(key_field.name, evidence, key_names)


def _correlate_targets(sample: Table, order: IntArray, is_selected: BoolArray) -> float:
    """Return the similarity of the targets of the selected consecutive rows: 0 by chance, and 1 if they are equal.

    It is Cohen's kappa for classes, and a rank correlation in regression.
    """
    targets = sample.targets[order]
    if sample.schema.is_regression:
        targets = np.searchsorted(np.sort(targets), targets)
    first, second = targets[:-1][is_selected], targets[1:][is_selected]
    paired_targets = np.concatenate((first, second))
    if sample.schema.is_regression:
        distance = ((first - second) ** 2).mean()
        chance_distance = 2 * paired_targets.var()
    else:
        distance = (first != second).mean()
        chance_distance = 1 - ((np.bincount(paired_targets) / len(paired_targets)) ** 2).sum()
    # With a very rare class, a few rows would determine the result.
    if chance_distance * len(first) < _MIN_Z_SCORE**2:
        return 0
    return float(1 - distance / chance_distance)
