"""Order the values of one field: by hashing if it has few distinct values, and otherwise by sorting."""

import numpy as np
from numpy.typing import NDArray

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX
from rulewood.grower.jit import jit_inline_kernel, jit_kernel

type RankArray = NDArray[np.uint16]

_HASH_BITS = 13
_HALF_TABLE_SIZE = 1 << (_HASH_BITS - 1)
_HASH_MULTIPLIER = 0x9E3779B1  # A prime near 2^32 divided by the golden ratio, for multiplicative hashing.
_MAGNITUDE_MASK = (1 << 63) - 1  # Every bit of a float64 except the sign.
_MAX_SWAPS_PER_ROW = 4


def rank_by_hashing(column: FloatArray, max_distinct_count: int, ranks: RankArray, distinct_values: FloatArray) -> int:
    """Rank the values of `column` with a linear-probing hash table.

    Args:
        column: Shape (row_count,), contiguous, with NaN for a missing value.
        max_distinct_count: The limit on distinct values, which must be below half the size of the hash table.
        ranks: Output for the rank of each row. A missing value gets the distinct count as its rank.
        distinct_values: Output for the distinct values, in ascending order.

    Returns:
        The number of distinct values, or `NO_INDEX` if it exceeds `max_distinct_count`.
    """
    hash_table = np.zeros(1 << _HASH_BITS, np.uint16)
    return _fill_ranks(column, column.view(np.int64), hash_table, max_distinct_count, ranks, distinct_values)


@jit_kernel
def _fill_ranks(
    column: FloatArray,
    bits: IntArray,
    hash_table: RankArray,
    max_distinct_count: int,
    ranks: RankArray,
    distinct_values: FloatArray,
) -> int:
    """Do the work of `rank_by_hashing`. `bits` is `column` viewed as int64, and `hash_table` is zero on entry."""
    # Values get ids from 1 in order of first appearance. Id 0 marks an empty bucket or a missing value.
    distinct_count = 0
    for row in range(len(column)):
        value = column[row] + 0.0  # The addition turns -0.0 into 0.0.
        if np.isnan(value):
            ranks[row] = 0
            continue
        folded_bits = (bits[row] >> 32 & 0x7FFFFFFF) ^ (bits[row] & 0x7FFFFFFF)
        hash_value = (folded_bits ^ folded_bits >> 15) * _HASH_MULTIPLIER & 0xFFFFFFFF
        bucket = hash_value >> (32 - _HASH_BITS)
        while hash_table[bucket] and distinct_values[np.uint64(hash_table[bucket] - 1)] != value:
            bucket = (bucket + 1) & (len(hash_table) - 1)
        if hash_table[bucket] == 0:
            if distinct_count == max_distinct_count:
                return NO_INDEX
            distinct_values[distinct_count] = value
            distinct_count += 1
            hash_table[bucket] = distinct_count
        ranks[row] = hash_table[bucket]
    # The hash table is no longer needed, so its two halves serve as scratch space.
    _convert_ids_to_ranks(
        ranks[: len(column)],
        distinct_values[:distinct_count],
        hash_table[:_HALF_TABLE_SIZE],
        hash_table[_HALF_TABLE_SIZE:],
    )
    return distinct_count


@jit_inline_kernel
def _convert_ids_to_ranks(
    ranks: RankArray, distinct_values: FloatArray, id_by_rank: RankArray, rank_by_id: RankArray
) -> None:
    """Sort `distinct_values` by insertion, and replace each value id in `ranks` with the rank of that value.

    On entry, id i + 1 refers to `distinct_values[i]` and id 0 to a missing value. `id_by_rank` and `rank_by_id` are
    scratch space, each longer than `distinct_values`.
    """
    for i in range(len(distinct_values)):
        value = distinct_values[i]
        position = i
        while position and distinct_values[position - 1] > value:
            distinct_values[position] = distinct_values[position - 1]
            id_by_rank[position] = id_by_rank[position - 1]
            position -= 1
        distinct_values[position] = value
        id_by_rank[position] = i + 1
    rank_by_id[0] = len(distinct_values)
    for rank in range(len(distinct_values)):
        rank_by_id[id_by_rank[rank]] = rank
    for row in range(len(ranks)):
        ranks[row] = rank_by_id[ranks[row]]


def sort_rows(column: FloatArray, order: IntArray) -> FloatArray:
    """Return the sorted values of `column` with NaN last, and write their row indices to `order`.

    NumPy sorts integers several times faster than it runs `argsort`. Each row index therefore replaces the low bits of
    an integer key, and the few values whose truncated keys collide are reordered afterwards.
    """
    row_bit_count = len(column).bit_length()
    sorted_values = np.empty(len(column))
    _write_sort_keys(column, column.view(np.int64), row_bit_count, order)
    order.sort()
    if not _resolve_key_collisions(column, row_bit_count, order, sorted_values):
        order[:] = np.fmin(column, np.inf).argsort()  # NaN would make NumPy use its slow sorting path.
        column.take(order, out=sorted_values)
    return sorted_values


@jit_kernel
def _write_sort_keys(column: FloatArray, bits: IntArray, row_bit_count: int, keys: IntArray) -> None:
    """Write `truncated_value << row_bit_count | row` to `keys`, such that missing values sort last.

    `bits` is `column` viewed as int64. All three arrays have shape (row_count,).
    """
    min_key = _MAGNITUDE_MASK >> 2
    max_key = -_MAGNITUDE_MASK >> 2
    for row in range(len(column)):
        # Inverting the magnitude of negative floats gives integers that have the same order as the floats.
        inversion_mask = bits[row] >> 63 & _MAGNITUDE_MASK
        key = (bits[row] ^ inversion_mask) >> 2
        keys[row] = key
        if not np.isnan(column[row]):
            min_key = min(min_key, key)
            max_key = max(max_key, key)
    key_span = max(max_key - min_key, 0)
    dropped_bit_count = 0
    while key_span >> dropped_bit_count >> (62 - row_bit_count):
        dropped_bit_count += 1
    missing_key = (key_span >> dropped_bit_count) + 1
    for row in range(len(column)):
        key = missing_key if np.isnan(column[row]) else (keys[row] - min_key) >> dropped_bit_count
        keys[row] = key << row_bit_count | row


@jit_kernel
def _resolve_key_collisions(column: FloatArray, row_bit_count: int, order: IntArray, sorted_values: FloatArray) -> bool:
    """Reduce the sorted keys in `order` to row indices, fill `sorted_values`, and finish with an insertion sort.

    All three arrays have shape (row_count,). Returns False, with the sort incomplete, if it needs too many swaps.
    """
    for i in range(len(order)):
        order[i] &= (1 << row_bit_count) - 1
        sorted_values[i] = column[np.uint64(order[i])]
    remaining_swaps = _MAX_SWAPS_PER_ROW * len(order)
    for i in range(1, len(order)):
        while i and sorted_values[i - 1] > sorted_values[i]:
            sorted_values[i - 1], sorted_values[i] = sorted_values[i], sorted_values[i - 1]
            order[i - 1], order[i] = order[i], order[i - 1]
            i -= 1
            remaining_swaps -= 1
        if remaining_swaps < 0:
            return False
    return True
