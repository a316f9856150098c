"""Find the pairs of overrides that match a common record, with an example for each, and shadowed overrides."""

from collections.abc import Iterator
from itertools import combinations

from rulewood.core.schema import Field, FrozenModel, Schema
from rulewood.core.values import Value
from rulewood.inference.engine import Engine
from rulewood.inference.regions import UNKNOWN_BIT, RecordSpace, Region
from rulewood.inference.rule_regions import has_unmatched_record
from rulewood.model.tree_model import TreeModel


class Overlap(FrozenModel):
    """Two overrides that can match the same record."""

    first: int
    """The 1-based position of the override that takes precedence."""
    second: int
    """The 1-based position of the other override."""
    conflicting: bool
    """True if the overrides have different outcomes or actions."""
    hidden: bool
    """True if the first override matches every record that the second does, so that the second never fires."""
    witness: dict[str, Value | None]
    """A record that matches both overrides."""


def find_overlaps(engine: Engine) -> Iterator[Overlap]:
    """Yield each pair of overlapping overrides, ordered by the first override and then by the second."""
    space = RecordSpace(engine.tree_model)
    overrides = engine.tree_model.overrides
    last_tree_node = len(engine.tree.parent) - 1  # Overrides are numbered as nodes after those of the tree.
    for (first_node, first_region), (second_node, second_region) in combinations(space.override_regions.items(), 2):
        intersection = space.intersect_regions(first_region, second_region)
        if intersection is None:
            continue
        first = overrides[first_node]
        second = overrides[second_node]
        uncovered_regions = space.subtract_region(second_region, first_region)
        yield Overlap(
            first=first_node - last_tree_node,
            second=second_node - last_tree_node,
            conflicting=(first.outcome, first.action) != (second.outcome, second.action),
            hidden=next(uncovered_regions, None) is None,
            witness=_build_example_record(engine.schema, space, intersection),
        )


def find_shadowed_overrides(model: TreeModel) -> set[int]:
    """Return the nodes of the overrides whose records all match earlier overrides.

    Only values in or nearest to the training range count, so that `age > 0` shadows `age < 18`.
    """
    space = RecordSpace(model)
    fields = model.schema.fields
    shadowed_nodes = set()
    for override_index, (node, region) in enumerate(space.override_regions.items()):
        clipped_region = {index: _clip_mask(space, fields[index], index, mask) for index, mask in region.items()}
        if not has_unmatched_record(space, clipped_region, override_index):
            shadowed_nodes.add(node)
    return shadowed_nodes


def _clip_mask(space: RecordSpace, field: Field, field_index: int, mask: int) -> int:
    """Return `mask` with only its bins in the field's training range, or else the bin that is nearest to that range."""
    if field.kind == "category" or field.low is None or field.high is None:
        return mask
    lowest_bit = space.get_value_mask(field_index, float(field.low))
    highest_bit = space.get_value_mask(field_index, float(field.high))
    known_mask = mask & (2 * highest_bit - lowest_bit)
    if not known_mask and (nearest_value := space.find_nearest_value(field_index, mask, None)) is not None:
        known_mask = space.get_value_mask(field_index, nearest_value)
    return known_mask | (mask & UNKNOWN_BIT) if known_mask else mask


def _build_example_record(schema: Schema, space: RecordSpace, region: Region) -> dict[str, Value | None]:
    """Return a record in `region` that has only the fields that the region constrains."""
    record: dict[str, Value | None] = {}
    for field_index, mask in region.items():
        field = schema.fields[field_index]
        condition = space.build_encoded_condition(field_index, mask)
        value = space.find_nearest_value(field_index, mask, None)
        if value is None and condition.category_codes is None and condition.accepts_known_values:
            # The field has integer values in training, but the interval contains no integer.
            value = condition.upper_bound
        record[field.name] = None if value is None else field.decode_value(value)
    return record
