"""Preallocated scratch arrays for the split search, whose kernels cannot allocate."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.grower.presort import MAX_HISTOGRAM_SIZE

BITMAP_WORD_SHIFT = 5  # One word of `histogram_bitmap` covers 32 bins.
BITMAP_BIT_MASK = (1 << BITMAP_WORD_SHIFT) - 1


class SearchBuffers(NamedTuple):
    """The scratch arrays of one thread. Two-dimensional data is flattened, with the class as the last axis."""

    known_weights: IntArray  # (class_count,): the weight of the instances with a known value.
    left_weights: IntArray  # (class_count,): the weight on the left of the current split.
    sorted_labels: IntArray  # (instance_count + 1,): the packed labels in the order of the column being searched.

    # For numeric splits. A boundary is a split position that ends a block of entries.
    cached_left_weights: IntArray  # (class_count,): the `left_weights` that `entropy_terms` was computed from.
    entropy_terms: FloatArray  # (class_count,): x log2(x) of the left weight plus that of the right weight.
    boundary_positions: IntArray  # (boundary_count,)
    boundary_scores: FloatArray  # (boundary_count,)
    boundary_left_weights: IntArray  # (boundary_count * class_count,)
    boundary_entropy_terms: FloatArray  # (boundary_count * class_count,)

    # For grouped categories. These are indexed by run, so they cover only the categories present at the node.
    category_weights: IntArray  # (run_count * class_count,)
    category_order: IntArray  # (run_count,)
    category_sides: IntArray  # (run_count,): 1 for the left side of the best grouping, and 0 for the right.

    # For histogram fields.
    histogram: IntArray  # The weight by rank and class. It is zero between uses.
    histogram_bitmap: IntArray  # One bit per nonzero bin. It is zero between uses.
    histogram_column: IntArray  # (instance_count,): the histogram written as a sorted column.

    @classmethod
    def from_sizes(cls, instance_count: int, class_count: int, max_category_count: int) -> SearchBuffers:
        """Allocate buffers that suffice for any node of up to `instance_count` instances."""
        boundary_count = 2 * int(sqrt(instance_count)) + 16
        run_count = min(instance_count, max_category_count)
        bin_count = 2 * MAX_HISTOGRAM_SIZE  # Histograms round the class count up to a power of two.
        known_weights, left_weights, cached_left_weights = np.empty((3, class_count), np.int64)
        return cls(
            known_weights=known_weights,
            left_weights=left_weights,
            sorted_labels=np.empty(instance_count + 1, np.int64),
            cached_left_weights=cached_left_weights,
            entropy_terms=np.empty(class_count),
            boundary_positions=np.empty(boundary_count, np.int64),
            boundary_scores=np.empty(boundary_count),
            boundary_left_weights=np.empty(boundary_count * class_count, np.int64),
            boundary_entropy_terms=np.empty(boundary_count * class_count),
            category_weights=np.empty(run_count * class_count, np.int64),
            category_order=np.empty(run_count, np.int64),
            category_sides=np.empty(run_count, np.int64),
            histogram=np.zeros(bin_count, np.int64),
            histogram_bitmap=np.zeros((bin_count >> BITMAP_WORD_SHIFT) + 1, np.int64),
            histogram_column=np.empty(instance_count, np.int64),
        )
