"""Search for the nearest records that reach a rule with one of some target outcomes."""

from collections.abc import Callable, Collection, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from rulewood.core.record_routing import EncodedValues
from rulewood.core.schema import Field
from rulewood.core.tree import NO_INDEX
from rulewood.core.values import Value
from rulewood.inference.regions import ALL_BITS, RecordSpace, Region

# Many overlapping overrides can make the search exponential. After this many steps, it yields no further results.
_MAX_SEARCH_STEPS = 100_000


class FieldChange(NamedTuple):
    """A new encoded value for a field, and its distance from the record's value."""

    new_value: float
    distance: float  # A fraction of the field's training range, or 1 for a category or an unknown value.


# The keys are field indices.
type FieldChanges = dict[int, FieldChange]
# (change count, total distance, insertion order, node, is_override, region, changes)
type _HeapEntry = tuple[int, float, int, int, bool, Region, FieldChanges]


class CounterfactualSearch:
    """A best-first search over the regions of the tree's nodes and of the overrides, for one record.

    Narrowing a region never reduces the number of changed fields or the distance, so results come nearest first.

    Args:
        space: The bins of the model.
        fields: The fields of the model.
        node_outcomes: The outcome of each node.
        is_target: Returns whether an outcome is one that the search looks for.
        encoded_values: The record.
        point: The bin of each of the record's values.
        immutable_fields: The names of the fields that must not change.
    """

    def __init__(
        self,
        space: RecordSpace,
        fields: tuple[Field, ...],
        node_outcomes: list[Value],
        is_target: Callable[[Value], bool],
        encoded_values: EncodedValues,
        point: Region,
        immutable_fields: Collection[str],
    ) -> None:
        self._space = space
        self._fields = fields
        self._node_outcomes = node_outcomes
        self._is_target = is_target
        self._encoded_values = encoded_values
        self._point = point
        self._immutable_fields = immutable_fields
        self._heap: list[_HeapEntry] = []
        self._insertion_order = count()

    def iterate_nearest(self) -> Iterator[FieldChanges]:
        """Yield, for each region with a target outcome, the smallest changes that move the record into it.

        The results are ordered by the number of changed fields, and then by total distance.
        """
        space = self._space
        self._push_region(0, {}, {}, ())
        for node, region in space.override_regions.items():
            if self._is_target(self._node_outcomes[node]) and all(region.values()):
                # The flag is needed because overrides and surrogate splits share node numbers.
                self._push_region(node, region, {}, region, is_override=True)

        for _ in range(_MAX_SEARCH_STEPS):
            if not self._heap:
                return
            _, _, _, node, is_override, region, changes = heappop(self._heap)
            if not is_override and space.split_fields[node] != NO_INDEX:
                self._push_children(node, region, changes)
                continue
            # Each subtraction multiplies the regions, so an override is subtracted only if it contains the region's
            # nearest record.
            override_node = space.find_matching_override(self.move_point(changes))
            if override_node is not None and override_node != node:
                for subregion in space.subtract_region(region, space.override_regions[override_node]):
                    self._push_region(node, subregion, {}, subregion, is_override)
            elif self._is_target(self._node_outcomes[node]):
                yield changes
                if space.uses_blending and not is_override:
                    self._push_known_regions(node, region, changes)

    def _push_known_regions(self, leaf: int, region: Region, changes: FieldChanges) -> None:
        """Add the parts of a leaf's region in which one or all of the record's unknown fields have a value.

        With blending, an unknown value reaches the leaf unchanged, but only a known value excludes the other leaves.
        """
        known_masks = {}
        for field_index, mask in region.items():
            training_mask = self._space.get_training_mask(field_index)
            is_mutable = self._fields[field_index].name not in self._immutable_fields
            if is_mutable and not training_mask & self._point[field_index]:
                known_masks[field_index] = mask & training_mask
        if known_masks.keys() & changes.keys():
            return
        for field_index, mask in known_masks.items():
            self._push_region(leaf, region | {field_index: mask}, changes, (field_index,))
        if len(known_masks) > 1:
            self._push_region(leaf, region | known_masks, changes, known_masks)

    def move_point(self, changes: FieldChanges) -> Region:
        """Return the bin of each of the record's values after `changes`."""
        return self._point | {
            field_index: self._space.get_value_mask(field_index, change.new_value)
            for field_index, change in changes.items()
        }

    def _push_children(self, node: int, region: Region, changes: FieldChanges) -> None:
        """Add the children of a split that intersect `region`, except for leaves without a target outcome."""
        space = self._space
        field_index = space.split_fields[node]
        region_mask = region.get(field_index, ALL_BITS)
        for child, child_mask in space.get_child_masks(node):
            narrowed_mask = region_mask & child_mask
            if narrowed_mask and (space.split_fields[child] != NO_INDEX or self._is_target(self._node_outcomes[child])):
                self._push_region(child, region | {field_index: narrowed_mask}, changes, (field_index,))

    def _push_region(
        self,
        node: int,
        region: Region,
        changes: FieldChanges,
        narrowed_fields: Collection[int],
        is_override: bool = False,
    ) -> None:
        """Add `region` to the heap if the record can be moved into it. `changes` is updated for `narrowed_fields`."""
        for field_index in narrowed_fields:
            if region[field_index] & self._point[field_index]:
                continue
            change = self._find_smallest_change(field_index, region[field_index])
            if change is None:
                return
            changes = changes | {field_index: change}
        total_distance = sum(change.distance for change in changes.values())
        entry = (len(changes), total_distance, next(self._insertion_order), node, is_override, region, changes)
        heappush(self._heap, entry)

    def _find_smallest_change(self, field_index: int, mask: int) -> FieldChange | None:
        """Return the smallest change that moves a field into `mask`, or None if no change is allowed or possible."""
        field = self._fields[field_index]
        if field.name in self._immutable_fields:
            return None
        old_value = self._encoded_values[field_index]
        new_value = self._space.find_nearest_value(field_index, mask, old_value)
        if new_value is None:
            return None
        if old_value is None or field.kind == "category":
            return FieldChange(new_value, 1)
        training_range = (field.high or 0) - (field.low or 0)
        return FieldChange(new_value, abs(new_value - old_value) / (training_range or 1))
