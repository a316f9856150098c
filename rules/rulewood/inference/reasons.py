"""Find a minimal set of conditions that a record meets and that force its outcome."""

from collections.abc import Callable

from rulewood.core.values import Value
from rulewood.inference.explained_record import ExplainedRecord
from rulewood.inference.outcomes import get_outcome
from rulewood.inference.regions import LOWEST_BIN_BIT, UNKNOWN_BIT, RecordSpace, Region
from rulewood.inference.rule_regions import compute_path_region, is_outcome_forced


def find_reason(space: RecordSpace, node_outcomes: list[Value], record: ExplainedRecord) -> Region:
    """Return a region that contains the record, forces its outcome, and has no redundant field or bound."""
    outcome = get_outcome(record.result)

    def is_sufficient(region: Region) -> bool:
        return is_outcome_forced(space, region, node_outcomes, outcome)

    path_region = compute_path_region(space, record.point)
    stated_region = {index: _narrow_mask(space, record, index, mask) for index, mask in path_region.items()}
    reason = _drop_redundant_fields(stated_region, is_sufficient)
    for field_index in list(reason):
        if record.schema.fields[field_index].kind == "category" or record.is_unknown(field_index):
            continue
        mask = reason[field_index]
        without_lower_bound = (1 << mask.bit_length()) - LOWEST_BIN_BIT
        without_upper_bound = space.full_masks[field_index] & -(mask & -mask)
        if mask in (without_lower_bound, without_upper_bound):
            continue
        candidates = (reason | {field_index: wider_mask} for wider_mask in (without_lower_bound, without_upper_bound))
        reason = next(filter(is_sufficient, candidates), reason)
    return reason


def format_reason(space: RecordSpace, record: ExplainedRecord, field_index: int, mask: int) -> str:
    """Return the text of one condition of a reason."""
    if record.is_unknown(field_index):
        return record.format_unknown_value(field_index)
    return record.format_condition(space.build_encoded_condition(field_index, mask, record.point[field_index]))


def _narrow_mask(space: RecordSpace, record: ExplainedRecord, field_index: int, mask: int) -> int:
    """Return the part of `mask` that a reason states: the record's unknown value alone, or else the known values."""
    if record.is_unknown(field_index):
        return record.point[field_index]
    known_mask = space.extract_contiguous_mask(field_index, mask, record.point[field_index]) & ~UNKNOWN_BIT
    if record.schema.fields[field_index].kind != "category" or known_mask == mask:
        return known_mask
    # `c not in (a, b)` includes unknown values, and can be much shorter than the list of the other categories.
    return min(known_mask, mask, key=lambda candidate: len(format_reason(space, record, field_index, candidate)))


def _drop_redundant_fields(region: Region, is_sufficient: Callable[[Region], bool]) -> Region:
    """Drop fields greedily in both directions, and return the shorter result."""
    reasons = []
    for field_order in (region, reversed(region)):
        reason = region
        for dropped_field in field_order:
            candidate = {field_index: mask for field_index, mask in reason.items() if field_index != dropped_field}
            if is_sufficient(candidate):
                reason = candidate
        reasons.append(reason)
        if len(reason) == len(region):
            break
    return min(reasons, key=len)
