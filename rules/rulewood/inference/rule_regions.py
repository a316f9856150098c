"""Relate regions to rules: the region that follows one record's path, and the rules that a region reaches.

A `point` is a region that has, for every field, the single bin that contains a record's value.
"""

from collections.abc import Collection, Iterator

from rulewood.core.tree import NO_INDEX
from rulewood.core.values import Value
from rulewood.inference.regions import ALL_BITS, RecordSpace, Region

# Subtracting many overlapping overrides from a region can take exponential time. After this many subtractions, the
# remainder is assumed to be non-empty, so that no necessary condition is dropped from a reason.
_MAX_SUBTRACTIONS = 5_000


def compute_path_region(space: RecordSpace, point: Region, constant_fields: Collection[int] = ()) -> Region:
    """Return a region that contains `point` and in which every record is decided in the same way.

    The fields in `constant_fields` are limited to their bins in `point`, which can leave the others a wider range.
    """
    fired_override = space.find_matching_override(point)
    if fired_override is None:
        region = _compute_tree_region(space, point)
    else:
        region = dict(space.override_regions[fired_override])
    region |= {field_index: point[field_index] for field_index in constant_fields}

    # Exclude each override that takes precedence, through one of its conditions that the record does not meet.
    for node, override_region in space.override_regions.items():
        if node == fired_override:
            break
        if space.intersect_regions(region, override_region) is None:
            continue
        field_index = next(index for index, mask in override_region.items() if not mask & point[index])
        remaining_mask = region.get(field_index, space.full_masks[field_index]) & ~override_region[field_index]
        region[field_index] = space.extract_contiguous_mask(field_index, remaining_mask, point[field_index])
    return region


def _compute_tree_region(space: RecordSpace, point: Region) -> Region:
    """Return the region of the records that follow the same branches of the tree as `point`."""
    region: Region = {}
    stack = [0]
    while stack:
        node = stack.pop()
        field_index = space.split_fields[node]
        if field_index == NO_INDEX:
            continue
        branches = [(child, mask) for child, mask in space.get_child_masks(node) if mask & point[field_index]]
        if len(branches) > 1:
            mask = point[field_index]
        else:
            _, mask = branches[0]
            if space.uses_blending:
                # An unknown value, or a category that only overrides name, would follow other branches as well.
                routed_mask = mask & space.get_training_mask(field_index)
                mask = routed_mask if routed_mask & point[field_index] else point[field_index]
        region[field_index] = region.get(field_index, ALL_BITS) & mask
        stack += [child for child, _ in branches]
    return region


def iterate_leaf_regions(space: RecordSpace, region: Region) -> Iterator[tuple[int, Region]]:
    """Yield each leaf that the tree routes a part of `region` to, with that part. Overrides are ignored."""
    stack = [(0, region)]
    while stack:
        node, node_region = stack.pop()
        field_index = space.split_fields[node]
        if field_index == NO_INDEX:
            yield node, node_region
            continue
        region_mask = node_region.get(field_index, ALL_BITS)
        for child, child_mask in space.get_child_masks(node):
            if narrowed_mask := region_mask & child_mask:
                stack.append((child, node_region | {field_index: narrowed_mask}))


def is_outcome_forced(space: RecordSpace, region: Region, node_outcomes: list[Value], outcome: Value) -> bool:
    """Return whether every rule that a record in `region` can fire has `outcome`."""
    for override_index, (node, override_region) in enumerate(space.override_regions.items()):
        if node_outcomes[node] != outcome:
            intersection = space.intersect_regions(region, override_region)
            if intersection is not None and has_unmatched_record(space, intersection, override_index):
                return False
    return not any(
        node_outcomes[leaf] != outcome and has_unmatched_record(space, leaf_region, len(space.override_regions))
        for leaf, leaf_region in iterate_leaf_regions(space, region)
    )


def has_unmatched_record(space: RecordSpace, region: Region, override_count: int) -> bool:
    """Return whether some record in `region` matches none of the first `override_count` overrides."""
    stack = [(region, list(space.override_regions.values())[:override_count])]
    for _ in range(_MAX_SUBTRACTIONS):
        if not stack:
            return False
        subregion, overrides = stack.pop()
        overlaps = [override for override in overrides if space.intersect_regions(subregion, override) is not None]
        if not overlaps:
            return True
        stack += [(remainder, overlaps[1:]) for remainder in space.subtract_region(subregion, overlaps[0])]
    return True
