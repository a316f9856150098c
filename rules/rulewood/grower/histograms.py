"""Build histograms of fields with few distinct values, which is cheaper than keeping those fields sorted.

A node's weight per rank and class is written as a short sorted column, in which one entry represents all instances with
that rank and class. `find_field_split` then scores it like any other sorted column.
"""

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.grower.buffers import BITMAP_BIT_MASK, BITMAP_WORD_SHIFT, SearchBuffers
from rulewood.grower.jit import count_trailing_zeros, jit_inline_kernel
from rulewood.grower.presort import MIN_MISSING_ENTRY, RANK_SHIFT
from rulewood.grower.sorting import RankArray
from rulewood.grower.weights import CLASS_BITS, CLASS_MASK, MAX_ROW_WEIGHT, UNIT_WEIGHT


@jit_inline_kernel
def build_histogram_column(
    ranks: RankArray, packed_labels: IntArray, distinct_count: int, class_count: int, buffers: SearchBuffers
) -> int:
    """Write a node's histogram to `buffers.histogram_column` and `buffers.sorted_labels`, and return their length.

    `ranks` and `packed_labels` have shape (instance_count,). The rank `distinct_count` means a missing value.
    """
    class_bit_count = 0
    while 1 << class_bit_count < class_count:
        class_bit_count += 1
    bin_count = (distinct_count + 1) << class_bit_count
    _fill_histogram(ranks, packed_labels, class_bit_count, buffers.histogram[:bin_count], buffers.histogram_bitmap)

    length = 0
    for word_index in range((bin_count >> BITMAP_WORD_SHIFT) + 1):
        word = buffers.histogram_bitmap[word_index]
        buffers.histogram_bitmap[word_index] = 0
        while word:
            bin_index = word_index << BITMAP_WORD_SHIFT | count_trailing_zeros(word)
            word &= word - 1  # Clear the lowest set bit.
            weight = buffers.histogram[np.uint64(bin_index)]
            buffers.histogram[np.uint64(bin_index)] = 0
            rank = bin_index >> class_bit_count
            entry = MIN_MISSING_ENTRY if rank == distinct_count else rank << RANK_SHIFT
            class_index = bin_index & ((1 << class_bit_count) - 1)
            length = _append_bin(buffers.histogram_column, buffers.sorted_labels, length, entry, class_index, weight)
    return length


@jit_inline_kernel
def _append_bin(
    column: IntArray, sorted_labels: IntArray, length: int, entry: int, class_index: int, weight: int
) -> int:
    """Append one bin to `column` and `sorted_labels`, which have `length` elements in use, and return the new length.

    Bins must arrive in order of rank, then class. A fixed-point `weight` too large for one packed label takes several.
    """
    while weight:
        label_weight = min(weight, MAX_ROW_WEIGHT * UNIT_WEIGHT)
        column[np.uint64(length)] = entry
        sorted_labels[np.uint64(length)] = label_weight << CLASS_BITS | class_index
        length += 1
        weight -= label_weight
    return length


@jit_inline_kernel
def sort_ranks_by_counting(ranks: RankArray, distinct_count: int, offsets: IntArray, column: IntArray) -> None:
    """Write the sorted column of a histogram field to `column`, with one entry per instance.

    `ranks` has shape (instance_count,). `offsets` is scratch space for `distinct_count + 1` integers, and is zero
    before and after the call.
    """
    for instance in range(len(ranks)):
        offsets[ranks[instance]] += 1
    position = 0
    for rank in range(distinct_count + 1):
        run_length = offsets[rank]
        offsets[rank] = position
        position += run_length
    for instance in range(len(ranks)):
        instance_rank = ranks[instance]
        rank_bits = MIN_MISSING_ENTRY if instance_rank == distinct_count else np.int64(instance_rank) << RANK_SHIFT
        column[np.uint64(offsets[instance_rank])] = rank_bits | instance
        offsets[instance_rank] += 1
    for rank in range(distinct_count + 1):
        offsets[rank] = 0


@jit_inline_kernel
def _fill_histogram(
    ranks: RankArray, packed_labels: IntArray, class_bit_count: int, histogram: IntArray, bitmap: IntArray
) -> None:
    """Add each instance's weight to bin `rank << class_bit_count | class_index`, and mark nonzero bins in `bitmap`.

    `ranks` and `packed_labels` have shape (instance_count,). The bitmap saves a small node from reading the whole
    histogram. A large node fills the bitmap in a separate pass over the bins.
    """
    if len(ranks) < len(histogram):
        for i in range(len(ranks)):
            bin_index = np.int64(ranks[i]) << class_bit_count | packed_labels[i] & CLASS_MASK
            histogram[np.uint64(bin_index)] += packed_labels[i] >> CLASS_BITS
            bitmap[np.uint64(bin_index >> BITMAP_WORD_SHIFT)] |= 1 << (bin_index & BITMAP_BIT_MASK)
        return
    for start in range(0, len(ranks) - 3, 4):
        # Four instances are loaded before any store, because a CPU may stall a load until the address of the previous
        # store is known.
        block_ranks = ranks[start : start + 4]
        block_labels = packed_labels[start : start + 4]
        block = (
            (block_ranks[0], block_labels[0]),
            (block_ranks[1], block_labels[1]),
            (block_ranks[2], block_labels[2]),
            (block_ranks[3], block_labels[3]),
        )
        for rank, packed_label in block:
            bin_index = np.int64(rank) << class_bit_count | packed_label & CLASS_MASK
            histogram[np.uint64(bin_index)] += packed_label >> CLASS_BITS
    for i in range(len(ranks) & ~3, len(ranks)):
        bin_index = np.int64(ranks[i]) << class_bit_count | packed_labels[i] & CLASS_MASK
        histogram[np.uint64(bin_index)] += packed_labels[i] >> CLASS_BITS
    for i in range(len(histogram)):
        bitmap[i >> BITMAP_WORD_SHIFT] |= int(histogram[i] > 0) << (i & BITMAP_BIT_MASK)
