"""Learn from a subset of a table's rows, or from histograms of them, exactly as the grower would from the whole table.

Thresholds, minimum split distances and the average gain depend on all training rows. A `RankEncoder` holds that global
information, and encodes each value as its rank among all training values of its field.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.grower.arena import Arena
from rulewood.grower.jit import Record, allocate_records, jit_kernel
from rulewood.grower.node_expansion import ThreadState, search_root_splits
from rulewood.grower.params import TreeParams, WeightedSample
from rulewood.grower.presort import (
    MIN_MISSING_ENTRY,
    RANK_SHIFT,
    FieldCatalog,
    MapFunction,
    compute_max_histogram_values,
    create_field_info,
    update_field_info,
)
from rulewood.grower.sorting import RankArray
from rulewood.grower.split_search import CANDIDATE_DTYPE, select_best_field
from rulewood.grower.weights import CLASS_BITS, CLASS_MASK, MAX_ROW_WEIGHT, UNIT_WEIGHT, scale_label_weight


class RankedInstances(NamedTuple):
    """Instances whose values are encoded by a `RankEncoder`."""

    ranks: RankArray  # (field_count, instance_count): a missing value has the field's distinct count as its rank.
    packed_labels: IntArray  # (instance_count,)

    @classmethod
    def from_histogram(cls, histogram: IntArray) -> RankedInstances:
        """Return instances of one field, from fixed-point weights of shape (rank_count, class_count).

        Each nonzero bin becomes one instance, or several if its weight does not fit in one packed label.
        """
        max_weight = MAX_ROW_WEIGHT * UNIT_WEIGHT
        ranks, classes = histogram.nonzero()
        overflow_counts, remainders = np.divmod(histogram[ranks, classes] - 1, max_weight)
        weights = np.append(remainders + 1, np.full(overflow_counts.sum(), max_weight))
        ranks = np.append(ranks, ranks.repeat(overflow_counts))
        classes = np.append(classes, classes.repeat(overflow_counts))
        return cls(ranks.astype(np.uint16)[None], weights << CLASS_BITS | classes)


class RankEncoder(NamedTuple):
    """Converts between values and their ranks among the distinct values of the whole training set."""

    catalog: FieldCatalog  # Each field's distinct values are followed by NaN, which decodes the missing rank.
    category_counts: IntArray  # (field_count,)
    class_count: int

    @classmethod
    def from_distinct_values(
        cls, distinct_values: Sequence[FloatArray], template: WeightedSample, row_count: int, use_mdl_correction: bool
    ) -> RankEncoder:
        """Return the encoder for a training set of `row_count` rows.

        Args:
            distinct_values: Each field's distinct values, in ascending order.
            template: A sample with the training set's category counts, monotonic constraints and class count.
        """
        field_info = create_field_info(template, row_count, use_mdl_correction)
        max_distinct_count = max(map(len, distinct_values))
        padded_values = np.full((len(distinct_values), max_distinct_count + 1), np.nan)
        for field, field_values in enumerate(distinct_values):
            distinct_count = len(field_values)
            padded_values[field, :distinct_count] = field_values
            update_field_info(field_info, field, padded_values[field, :distinct_count], uses_histogram=False)
        return cls(FieldCatalog(field_info, padded_values), template.category_counts, template.class_count)

    @property
    def field_offsets(self) -> IntArray:
        """The start of each field's ranks in the concatenated histograms of all fields, of shape (field_count + 1,)."""
        rank_counts = self.catalog.field_info["distinct_count"] + 1
        return np.append(0, rank_counts.cumsum())

    def get_field_values(self, field: int) -> FloatArray:
        """Return the values of `field` by rank, ending with NaN for the missing rank."""
        distinct_count = self.catalog.field_info["distinct_count"][field]
        return self.catalog.distinct_values[field, : distinct_count + 1]

    def select_field(self, field: int) -> RankEncoder:
        """Return an encoder whose only field is `field`."""
        field_info = self.catalog.field_info[field : field + 1].copy()
        field_info["is_in_average_gain"] = True
        catalog = FieldCatalog(field_info, self.get_field_values(field)[None].copy())
        return RankEncoder(catalog, self.category_counts[[field]], self.class_count)

    def encode_ranks(self, values: FloatArray) -> RankArray:
        """Return the ranks of `values`, of shape (field_count, row_count). An unseen value gets the next rank above."""
        ranks = [self.get_field_values(field).searchsorted(column) for field, column in enumerate(values)]
        return np.array(ranks, np.uint16)

    def decode_sample(self, instances: RankedInstances) -> WeightedSample:
        """Return `instances` as a sample of values, classes and weights."""
        values = np.empty(instances.ranks.shape)
        for field_values, ranks, column in zip(self.catalog.distinct_values, instances.ranks, values, strict=True):
            field_values.take(ranks, out=column, mode="clip")
        classes = instances.packed_labels & CLASS_MASK
        sample = WeightedSample.from_arrays(values, self.category_counts, classes, self.class_count)
        return sample._replace(weights=instances.packed_labels >> CLASS_BITS)

    def presort_fields(
        self,
        sample_ranks: RankArray,
        sample: WeightedSample,
        use_mdl_correction: bool,
        sorted_entries: IntArray,
        ranks: RankArray,
        map_function: MapFunction = map,
    ) -> FieldCatalog:
        """Do the work of `presort.presort_fields` from `sample_ranks`, of shape (field_count, instance_count).

        `use_mdl_correction` and `map_function` are unused, and only complete that function's signature.
        """
        instance_count = sample_ranks.shape[1]
        field_info = self.catalog.field_info.copy()
        field_info["uses_histogram"] = field_info["distinct_count"] <= compute_max_histogram_values(sample)
        for field, field_ranks in enumerate(sample_ranks):
            if field_info["uses_histogram"][field]:
                ranks[field, :instance_count] = field_ranks
            else:
                order = field_ranks.argsort(kind="stable")
                sorted_ranks = field_ranks[order].astype(np.int64)
                is_missing = sorted_ranks == field_info["distinct_count"][field]
                rank_bits = np.where(is_missing, MIN_MISSING_ENTRY, sorted_ranks << RANK_SHIFT)
                sorted_entries[field, :instance_count] = rank_bits | order
        return FieldCatalog(field_info, self.catalog.distinct_values)

    def find_best_field(self, histograms: Sequence[IntArray], params: TreeParams) -> int:
        """Return the field that the grower would split a node on, or `NO_INDEX`.

        `histograms` has the node's fixed-point weights for each field, with shape (rank_count, class_count).
        """
        params = params._replace(class_count=self.class_count)
        candidates = allocate_records(len(histograms), CANDIDATE_DTYPE)
        for field, histogram in enumerate(histograms):
            candidates[field] = self._find_candidate(field, histogram, params)
        return select_best_field(candidates, self.catalog.field_info, params)

    def _find_candidate(self, field: int, histogram: IntArray, params: TreeParams) -> Record:
        """Return the best split of `field` as a record of `CANDIDATE_DTYPE`."""
        encoder = self.select_field(field)
        instances = RankedInstances.from_histogram(histogram)
        arena = Arena.from_root_labels(instances.packed_labels, 1, self.class_count, is_complete=True)
        sample = encoder.decode_sample(instances)
        catalog = encoder.presort_fields(
            instances.ranks, sample, params.use_mdl_correction, arena.sorted_entries, arena.ranks
        )
        thread_state = ThreadState.from_arena(arena, int(self.category_counts[field]))
        search_root_splits(arena, catalog, params, thread_state)
        return arena.candidates[0]


@jit_kernel
def accumulate_histogram(ranks: RankArray, row_indices: IntArray, packed_labels: IntArray, histogram: IntArray) -> None:
    """Add instances to the histogram of one field.

    Args:
        ranks: Shape (row_count,). The field's rank in each row.
        row_indices: Shape (instance_count,). The row of each instance.
        packed_labels: Shape (instance_count,).
        histogram: Shape (rank_count, class_count + 1). The fixed-point weight of each class, then the instance count.
    """
    for i in range(len(row_indices)):
        rank = ranks[np.uint64(row_indices[i])]
        histogram[rank, packed_labels[i] & CLASS_MASK] += packed_labels[i] >> CLASS_BITS
        histogram[rank, -1] += 1


@jit_kernel
def scale_label_weights(packed_labels: IntArray, fraction: float) -> None:
    """Multiply the weight of each of `packed_labels` by `fraction` in place, as `scale_label_weight` does."""
    for i in range(len(packed_labels)):
        packed_labels[i] = scale_label_weight(packed_labels[i], fraction)
