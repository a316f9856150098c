"""Represent sets of records as bit masks, for exact reasoning about all possible records.

The domain of each field is divided into bins: one for each category, or one for each interval between consecutive
thresholds of the model. A set of bins is a bit mask, in which bit 0 stands for unknown values and bit i + 1 for bin i.
A region maps field indices to masks, and does not constrain the fields that it omits.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import floor, inf, isnan

import numpy as np

from rulewood.core.encoded_conditions import EncodedCondition, compute_adjacent_value
from rulewood.core.schema import Field
from rulewood.core.tree import NO_INDEX
from rulewood.model.tree_model import TreeModel

Region = dict[int, int]

UNKNOWN_BIT = 1
LOWEST_BIN_BIT = 2
# The mask of a field that a region does not constrain. It is the identity of the & operator.
ALL_BITS = -1


class RecordSpace:
    """The bins that a model's splits and overrides define, with set operations on regions.

    Attributes:
        uses_blending: Whether an unknown value follows every branch.
        full_masks: For each field, the mask of all its bins and the unknown bit.
        split_fields: For each node of the tree's routing arrays, the index of its field, or NO_INDEX at a leaf.
        override_regions: By node, the region that each override matches, in order of precedence.
    """

    def __init__(self, model: TreeModel) -> None:
        self._model = model
        self._fields = model.schema.fields
        self._routing = model.tree.routing_arrays
        self.uses_blending = model.options.uses_blending
        override_conditions = [
            condition for override in model.overrides.values() for condition in override.encoded_conditions
        ]
        self._bin_edges = [
            self._compute_bin_edges(field_index, override_conditions) for field_index in range(len(self._fields))
        ]
        bin_counts = [
            len(field.all_categories) if field.kind == "category" else len(edges) - 1
            for field, edges in zip(self._fields, self._bin_edges, strict=True)
        ]
        self.full_masks = [(2 << bin_count) - 1 for bin_count in bin_counts]
        self.split_fields: list[int] = self._routing.field.tolist()
        self.override_regions = {
            node: self._build_region(override.encoded_conditions) for node, override in model.overrides.items()
        }
        self._child_masks_by_node: dict[int, list[tuple[int, int]]] = {}

    def get_value_mask(self, field_index: int, value: float | None) -> int:
        """Return the single bit of the bin that contains an encoded `value`."""
        if value is None:
            return UNKNOWN_BIT
        if type(value) is int:
            return 2 << value
        return 1 << bisect_left(self._bin_edges[field_index], value)

    def build_point(self, encoded_values: Sequence[float | None]) -> Region:
        """Return the region that has, for every field, the single bin that contains the record's value."""
        return {index: self.get_value_mask(index, value) for index, value in enumerate(encoded_values)}

    def get_training_mask(self, field_index: int) -> int:
        """Return the mask of all known values, without the categories that only overrides name."""
        field = self._fields[field_index]
        mask = (2 << len(field.categories)) - 1 if field.kind == "category" else self.full_masks[field_index]
        return mask & ~UNKNOWN_BIT

    def get_child_masks(self, node: int) -> list[tuple[int, int]]:
        """Return (child, mask of the bins routed to it) for each child of a split or a surrogate split."""
        if node not in self._child_masks_by_node:
            self._child_masks_by_node[node] = self._compute_child_masks(node)
        return self._child_masks_by_node[node]

    def find_matching_override(self, point: Region) -> int | None:
        """Return the node of the first override that contains `point`, a region of one bin per field, or None."""
        for node, override_region in self.override_regions.items():
            if self.intersect_regions(point, override_region) is not None:
                return node
        return None

    def intersect_regions(self, region: Region, other: Region) -> Region | None:
        """Return the intersection of two regions, or None if it is empty."""
        common_masks = {field_index: mask & region.get(field_index, mask) for field_index, mask in other.items()}
        return region | common_masks if all(common_masks.values()) else None

    def subtract_region(self, region: Region, other: Region) -> Iterator[Region]:
        """Yield disjoint regions whose union is the set difference of `region` and `other`."""
        if self.intersect_regions(region, other) is None:
            yield region
            return
        for field_index, other_mask in other.items():
            mask = region.get(field_index, self.full_masks[field_index])
            if remaining_mask := mask & ~other_mask:
                yield region | {field_index: remaining_mask}
            region = region | {field_index: mask & other_mask}

    def extract_contiguous_mask(self, field_index: int, mask: int, anchor_bit: int) -> int:
        """Return the subset of `mask` that a single condition can express.

        For a categorical field this is all of `mask`. For other fields it is the run of consecutive bins that contains
        `anchor_bit`, or else the lowest run. The unknown bit is preserved.
        """
        known_mask = mask & ~UNKNOWN_BIT
        if self._fields[field_index].kind == "category" or not known_mask:
            return mask
        lowest_bit = known_mask & -known_mask
        anchor_bit = (anchor_bit & known_mask) or lowest_bit
        # The run starts above the highest clear bit below the anchor. Adding the anchor carries into the first clear
        # bit above it, which is where the run stops.
        run_start = (~known_mask & (anchor_bit - 1)).bit_length()
        run_stop = ((known_mask + anchor_bit) & ~known_mask).bit_length() - 1
        run_mask = (1 << run_stop) - (1 << run_start)
        return run_mask | (mask & UNKNOWN_BIT)

    def build_encoded_condition(self, field_index: int, mask: int, anchor_bit: int = 0) -> EncodedCondition:
        """Return the condition for the subset of `mask` that `extract_contiguous_mask` selects."""
        accepts_unknown = bool(mask & UNKNOWN_BIT)
        known_mask = self.extract_contiguous_mask(field_index, mask, anchor_bit) & ~UNKNOWN_BIT
        if self._fields[field_index].kind == "category":
            category_codes = frozenset(_iterate_bins(known_mask))
            return EncodedCondition(field_index, category_codes=category_codes, accepts_unknown=accepts_unknown)
        if not known_mask:
            return EncodedCondition(field_index, 0.0, 0.0, accepts_unknown=accepts_unknown)
        edges = self._bin_edges[field_index]
        lower_bound = edges[next(_iterate_bins(known_mask))]
        upper_bound = edges[known_mask.bit_length() - 1]
        return EncodedCondition(field_index, lower_bound, upper_bound, accepts_unknown=accepts_unknown)

    def find_nearest_value(self, field_index: int, mask: int, value: float | None) -> float | None:
        """Return the known encoded value in `mask` that is nearest to `value`, or None if there is none.

        For a categorical field, the result is the lowest category code. For an integer or time field, it is an
        integer. If `value` is None, the midpoint of the training range is used instead.
        """
        field = self._fields[field_index]
        known_mask = mask & ~UNKNOWN_BIT
        if field.kind == "category":
            return next(_iterate_bins(known_mask), None)
        if value is None:
            value = (field.low or 0) / 2 + (field.high or 0) / 2
        is_integral = field.whole or field.kind != "number"
        candidates = []
        while known_mask:
            lowest_run = self.build_encoded_condition(field_index, known_mask)
            known_mask &= known_mask + (known_mask & -known_mask)  # Clear the lowest run of set bits.
            minimum, maximum = _compute_inclusive_bounds(field, lowest_run, is_integral)
            if minimum <= maximum:
                preferred_value = round(value) if is_integral else value
                candidates.append(float(min(max(preferred_value, minimum), maximum)))
        return min(candidates, key=lambda candidate: abs(candidate - value), default=None)

    def list_representative_values(self, field_index: int, masks: Iterable[int]) -> list[float]:
        """Return one encoded value from each run of consecutive bins that none of `masks` divides.

        The masks must not have the unknown bit. For an integer field, a run that contains no integer is skipped.
        """
        boundary_mask = 0
        for mask in masks:
            boundary_mask |= mask ^ (mask << 1)
        run_masks = ((2 << stop) - (2 << start) for start, stop in pairwise(_iterate_bins(boundary_mask)))
        values = (self.find_nearest_value(field_index, run_mask, None) for run_mask in run_masks)
        return [value for value in values if value is not None]

    def _compute_bin_edges(self, field_index: int, override_conditions: Sequence[EncodedCondition]) -> list[float]:
        """Return the field's distinct thresholds in ascending order, from -inf to inf."""
        override_bounds = [
            bound
            for condition in override_conditions
            if condition.field_index == field_index
            for bound in (condition.lower_bound, condition.upper_bound)
        ]
        split_thresholds = self._routing.threshold[self._routing.field == field_index]
        edges = np.append(split_thresholds, [-inf, *override_bounds, inf])
        distinct_edges: list[float] = np.unique(edges[~np.isnan(edges)]).tolist()
        return distinct_edges

    def _compute_child_masks(self, node: int) -> list[tuple[int, int]]:
        routing = self._routing
        field_index = self.split_fields[node]
        threshold = float(routing.threshold[node])
        slot_children = routing.routes[routing.first_route[node] : routing.first_route[node + 1]].tolist()
        if isnan(threshold):
            slot_masks = [2 << category_code for category_code in range(len(slot_children))]
        else:
            slot_masks = [
                self._compute_interval_mask(field_index, -inf, threshold),
                self._compute_interval_mask(field_index, threshold, inf),
            ]
        masks_by_child: dict[int, int] = {}
        for child, slot_mask in zip(slot_children, slot_masks, strict=True):
            masks_by_child[child] = masks_by_child.get(child, 0) | slot_mask

        # The values in no slot are unknown values and the categories that only overrides name.
        unknown_mask = self.full_masks[field_index] & ~sum(slot_masks)
        unknown_children = []
        if self.uses_blending:
            unknown_children = [child for child in masks_by_child if self._model.tree.branch_fractions[child]]
        if not unknown_children and routing.unknown[node] != NO_INDEX:
            unknown_children = [int(routing.unknown[node])]
        for child in unknown_children:
            masks_by_child[child] = masks_by_child.get(child, 0) | unknown_mask
        return list(masks_by_child.items())

    def _compute_interval_mask(self, field_index: int, lower_bound: float, upper_bound: float) -> int:
        """Return the mask of the interval (`lower_bound`, `upper_bound`]. Both bounds must be bin edges."""
        edges = self._bin_edges[field_index]
        start_bin = bisect_left(edges, lower_bound)
        stop_bin = bisect_left(edges, upper_bound)
        return (2 << stop_bin) - (2 << start_bin)

    def _build_region(self, conditions: Sequence[EncodedCondition]) -> Region:
        """Return the region of the records that satisfy all `conditions`."""
        region: Region = {}
        for condition in conditions:
            field_index = condition.field_index
            if condition.category_codes is None:
                mask = self._compute_interval_mask(field_index, condition.lower_bound, condition.upper_bound)
            else:
                mask = sum(2 << category_code for category_code in condition.category_codes)
            if condition.accepts_unknown:
                mask |= UNKNOWN_BIT
            region[field_index] = region.get(field_index, ALL_BITS) & mask
        return region


def _compute_inclusive_bounds(field: Field, condition: EncodedCondition, is_integral: bool) -> tuple[float, float]:
    """Return the least and the greatest value that satisfy `condition`. If none does, the first exceeds the second."""
    minimum = -inf
    if condition.lower_bound != -inf:
        minimum = compute_adjacent_value(field, condition.lower_bound, 1)
        if is_integral:
            minimum = max(floor(condition.lower_bound) + 1, minimum)
    maximum = condition.upper_bound
    if is_integral and maximum < inf:
        maximum = floor(maximum)
    return minimum, maximum


def _iterate_bins(known_mask: int) -> Iterator[int]:
    """Yield the index of each bin in a mask that has no unknown bit, in ascending order."""
    while known_mask:
        lowest_bit = known_mask & -known_mask
        yield lowest_bit.bit_length() - 2
        known_mask ^= lowest_bit
