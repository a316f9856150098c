"""Sort each field once. The grower keeps the instances of every node in this order, so it never sorts again.

A *sorted field* is stored as a sorted column of entries, `rank << RANK_SHIFT | instance_index`. The rank is that of the
value among the field's distinct values, and the instance index points into the node's packed labels. Entries for
missing values are at least `MIN_MISSING_ENTRY`, so they come last.

A *histogram field* has few distinct values, and is counted at each node instead. It stores only the rank of each
instance, with the distinct count as the rank of a missing value.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX
from rulewood.grower.jit import Record, RecordArray, allocate_records, jit_inline_kernel, jit_kernel
from rulewood.grower.params import WeightedSample
from rulewood.grower.sorting import RankArray, rank_by_hashing, sort_rows
from rulewood.grower.weights import add_label_weight

RANK_SHIFT = 32
INSTANCE_MASK = (1 << RANK_SHIFT) - 1
MIN_MISSING_ENTRY = ((1 << 31) - 1) << RANK_SHIFT

# A field uses a histogram if its ranks times the classes fit in this size, and it has enough rows per distinct value.
MAX_HISTOGRAM_SIZE = 4096
_MIN_ROWS_PER_VALUE = 16

# C4.5 never splits between values this close. J48 applies it at any scale; here it shrinks if all magnitudes are small.
_MIN_SPLIT_DISTANCE = 1e-5
# C4.5 excludes a categorical field from the average gain if it has this many categories per training row.
_HIGH_CARDINALITY_RATIO = 0.3

_FIELD_INFO_DTYPE = np.dtype(
    [
        ("distinct_count", "i8"),  # Missing values are not counted.
        ("min_distance", "f8"),  # A split can only separate values that are further apart than this.
        ("close_rank_span", "i8"),  # Ranks that differ by more than this are always more than `min_distance` apart.
        ("monotonic_constraint", "i8"),
        ("is_categorical", "?"),
        ("is_in_average_gain", "?"),
        ("uses_histogram", "?"),
    ],
    align=True,
)

type MapFunction = Callable[..., Iterable[Any]]


class FieldCatalog(NamedTuple):
    """The per-field data that is the same at every node.

    Attributes:
        field_info: Shape (field_count,), of `_FIELD_INFO_DTYPE`.
        distinct_values: Shape (field_count, capacity). Each row starts with the field's values by rank.
    """

    field_info: RecordArray
    distinct_values: FloatArray


def presort_fields(
    sample: WeightedSample,
    use_mdl_correction: bool,
    sorted_entries: IntArray,
    ranks: RankArray,
    map_function: MapFunction = map,
) -> FieldCatalog:
    """Write the root node's column for every field, and return the field catalog.

    Args:
        sample: The training instances.
        use_mdl_correction: Whether splits must respect C4.5's minimum distance between values.
        sorted_entries: Output of shape (field_count, capacity). Only the rows of sorted fields are meaningful.
        ranks: Output of shape (field_count, capacity). Only the rows of histogram fields are meaningful.
        map_function: `map`, or an equivalent that processes the fields in threads.
    """
    values = np.ascontiguousarray(sample.values, np.float64)
    field_count, instance_count = values.shape
    field_info = create_field_info(sample, instance_count, use_mdl_correction)
    distinct_values = np.empty((field_count, instance_count))
    max_histogram_values = compute_max_histogram_values(sample)

    def presort_field(field: int) -> None:
        column = values[field]
        field_values = distinct_values[field]
        distinct_count = rank_by_hashing(column, max_histogram_values, ranks[field], field_values)
        uses_histogram = distinct_count != NO_INDEX
        if not uses_histogram:
            entries = sorted_entries[field, :instance_count]
            sorted_values = sort_rows(column, entries)
            distinct_count = _add_ranks_to_entries(sorted_values, entries, field_values)
        update_field_info(field_info, field, field_values[:distinct_count], uses_histogram)

    list(map_function(presort_field, range(field_count)))
    return FieldCatalog(field_info, distinct_values)


def create_field_info(sample: WeightedSample, row_count: int, use_mdl_correction: bool) -> RecordArray:
    """Return one record per field of `sample`, for `row_count` training rows. `update_field_info` completes each."""
    is_high_cardinality = sample.category_counts > _HIGH_CARDINALITY_RATIO * row_count - 1e-6
    field_info = allocate_records(len(sample.category_counts), _FIELD_INFO_DTYPE)
    field_info["is_categorical"] = sample.category_counts > 0
    field_info["is_in_average_gain"] = ~is_high_cardinality | is_high_cardinality.all()
    field_info["min_distance"] = _MIN_SPLIT_DISTANCE if use_mdl_correction else 0.0
    field_info["monotonic_constraint"] = sample.monotonic_constraints
    return field_info


def compute_max_histogram_values(sample: WeightedSample) -> int:
    """Return the maximum number of distinct values that a histogram field of `sample` may have."""
    size_limit = MAX_HISTOGRAM_SIZE // sample.class_count - 1  # One rank is reserved for missing values.
    density_limit = len(sample.classes) // _MIN_ROWS_PER_VALUE
    return min(size_limit, density_limit)


@jit_kernel
def _add_ranks_to_entries(sorted_values: FloatArray, entries: IntArray, distinct_values: FloatArray) -> int:
    """Turn the instance indices in `entries` into a sorted column, fill `distinct_values`, and return their count.

    `sorted_values` holds the value of each entry. All three arrays have shape (instance_count,).
    """
    distinct_count = 0
    previous_value = np.nan
    for i in range(len(sorted_values)):
        if np.isnan(sorted_values[i]):
            entries[i] |= MIN_MISSING_ENTRY
        else:
            distinct_count += sorted_values[i] != previous_value
            rank = distinct_count - 1
            previous_value = sorted_values[i] + 0.0  # The addition turns -0.0 into 0.0.
            distinct_values[rank] = previous_value
            entries[i] |= rank << RANK_SHIFT
    return distinct_count


@jit_kernel
def update_field_info(field_info: RecordArray, field: int, distinct_values: FloatArray, uses_histogram: bool) -> None:
    """Complete the record `field_info[field]` from the ascending `distinct_values`, of shape (distinct_count,)."""
    info = field_info[field]
    distinct_count = len(distinct_values)
    info.distinct_count = distinct_count
    info.uses_histogram = uses_histogram
    max_magnitude = max(abs(distinct_values[0]), abs(distinct_values[-1])) if distinct_count else 0.0
    info.min_distance *= min(1.0, max_magnitude)
    span = 0
    for rank in range(distinct_count):
        while (
            rank + span + 1 < distinct_count
            and not distinct_values[rank] + info.min_distance < distinct_values[rank + span + 1]
        ):
            span += 1
    info.close_rank_span = span


@jit_inline_kernel
def find_lower_bound(column: IntArray, entry: int) -> int:
    """Return the first position in a sorted column whose rank is at least that of `entry`, by binary search.

    The instance bits of `entry` must be zero. The kernel also works on any ascending array of integers.
    """
    low = 0
    high = len(column)
    while low < high:
        middle = (low + high) >> 1
        if column[middle] < entry:
            low = middle + 1
        else:
            high = middle
    return low


@jit_inline_kernel
def is_split_position(column: IntArray, position: int, info: Record, distinct_values: FloatArray) -> bool:
    """Return whether the values at `position - 1` and `position` of a sorted column are far enough apart to split.

    `info` is the field's record in the catalog, and `distinct_values` holds its values by rank.
    """
    lower_rank = column[position - 1] >> RANK_SHIFT
    upper_rank = column[position] >> RANK_SHIFT
    return bool(
        upper_rank - lower_rank > info.close_rank_span
        or (upper_rank != lower_rank and distinct_values[lower_rank] + info.min_distance < distinct_values[upper_rank])
    )


@jit_inline_kernel
def gather_labels(column: IntArray, packed_labels: IntArray, sorted_labels: IntArray) -> None:
    """Copy a node's `packed_labels`, which are in instance order, to `sorted_labels` in the order of a sorted column.

    This is a separate loop because its cache misses can then overlap.
    """
    for position in range(len(column)):
        sorted_labels[position] = packed_labels[column[position] & INSTANCE_MASK]


@jit_inline_kernel
def accumulate_run_weights(column: IntArray, start: int, sorted_labels: IntArray, class_weights: IntArray) -> int:
    """Add the entries from `start` to the end of its run to `class_weights`, and return the position after the run.

    `sorted_labels` holds the packed label of each entry of the sorted `column`.
    """
    max_run_entry = column[start] | INSTANCE_MASK
    remaining_entries = column[start:]
    remaining_labels = sorted_labels[start:]
    for i in range(len(remaining_entries)):
        if remaining_entries[i] > max_run_entry:
            return start + i
        add_label_weight(class_weights, remaining_labels[i])
    return len(column)
