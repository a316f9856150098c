"""Round thresholds so that they are easy to read, without sending any training row down another branch.

`compute_split_gaps` is the only step that reads rows. Its results for the partitions of a table can be merged.
"""

from collections.abc import Collection
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from math import floor, inf, isfinite, nextafter
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.schema import Field, Schema
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.grower.routing import find_leaves

# A threshold with up to this many significant digits is readable as it is.
_MAX_READABLE_DIGITS = 4
_MAX_FLOAT_DIGITS = 17
# The caller's decimal context may have any precision, so it is never used.
_DECIMAL_CONTEXT = Context(prec=2 * _MAX_FLOAT_DIGITS)
# A day, an hour, a minute, a second and a millisecond, in microseconds.
_TIME_UNITS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1_000)


class SplitGaps(NamedTuple):
    """The values on either side of each threshold. Any threshold in [lower, upper) splits the rows in the same way.

    Both arrays are indexed like `Tree.routing_arrays`: the tree's nodes, followed by its surrogate splits.
    """

    lower: FloatArray  # the largest value that is at most the threshold, or -inf if there is none
    upper: FloatArray  # the smallest value that is above the threshold, or inf if there is none

    def merge_with(self, other: SplitGaps) -> SplitGaps:
        """Return the gaps of the union of two sets of rows."""
        return SplitGaps(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))


def compute_split_gaps(tree: Tree, values: FloatArray, uses_blending: bool) -> SplitGaps:
    """Return the gap around each finite threshold, among the rows that reach its node.

    Args:
        values: Shape (field_count, row_count).
        uses_blending: Whether a row with a missing value reaches every branch of a split.
    """
    split_count = len(tree.routing_arrays.field)
    gaps = SplitGaps(np.full(split_count, -inf), np.full(split_count, inf))
    leaves = find_leaves(tree, values)
    _narrow_primary_gaps(gaps, tree, values, leaves)
    for index, (node, split) in enumerate(tree.stand_ins.items(), len(tree.parent)):
        reaches_node = (node <= leaves) & (leaves < tree.subtree_ends[node])
        _narrow_gap(gaps, index, values[split.field_index, reaches_node], split.threshold)
    if uses_blending:
        _narrow_blended_gaps(gaps, tree, values)
    return gaps


def round_thresholds(
    tree: Tree, schema: Schema, gaps: SplitGaps, fixed_splits: Collection[tuple[int, float]] = ()
) -> Tree:
    """Return `tree` with a readable threshold from each gap, in its primary and surrogate splits.

    Args:
        fixed_splits: The pairs of field index and threshold to leave unchanged, as from `collect_numeric_splits`.
    """
    routing = tree.routing_arrays
    thresholds = routing.threshold.tolist()
    for index in np.flatnonzero(np.isfinite(routing.threshold)).tolist():
        field_index = int(routing.field[index])
        if (field_index, thresholds[index]) not in fixed_splits:
            gap = float(gaps.lower[index]), float(gaps.upper[index])
            thresholds[index] = round_threshold(schema.fields[field_index], thresholds[index], *gap)
    node_count = len(tree.parent)
    surrogate_splits = {
        node: split._replace(threshold=threshold)
        for (node, split), threshold in zip(tree.stand_ins.items(), thresholds[node_count:], strict=True)
    }
    return replace(tree, threshold=np.array(thresholds[:node_count]), stand_ins=surrogate_splits)


def collect_numeric_splits(tree: Tree) -> set[tuple[int, float]]:
    """Return the field index and the threshold of each numeric split, including the surrogate splits."""
    routing = tree.routing_arrays
    is_numeric = np.isfinite(routing.threshold)
    return set(zip(routing.field[is_numeric].tolist(), routing.threshold[is_numeric].tolist(), strict=True))


def find_shortest_decimal(lower: float, upper: float) -> float:
    """Return the number in [lower, upper) with the fewest significant digits, and of those the most central one."""
    if lower < 0 < upper:
        return 0.0
    midpoint = _DECIMAL_CONTEXT.divide(_DECIMAL_CONTEXT.add(Decimal(repr(lower)), Decimal(repr(upper))), 2)
    for digit_count in range(1, _MAX_FLOAT_DIGITS):
        neighbors = [Context(digit_count, rounding).plus(midpoint) for rounding in (ROUND_FLOOR, ROUND_CEILING)]
        candidates = [neighbor for neighbor in neighbors if lower <= float(neighbor) < upper]
        if candidates:
            return float(min(candidates, key=lambda number: _DECIMAL_CONTEXT.subtract(number, midpoint).copy_abs()))
    return lower


def round_threshold(field: Field, threshold: float, lower: float, upper: float) -> float:
    """Return the readable equivalent of `threshold`, whose gap is as in `SplitGaps`."""
    if field.whole or field.kind == "date":
        threshold = float(floor(threshold))
    # The threshold does not move toward a side that has no rows, because nothing there would limit it.
    lower = lower if isfinite(lower) else threshold
    upper = upper if isfinite(upper) else nextafter(threshold, inf)
    if field.kind == "timestamp":
        return _find_roundest_time(lower, upper)
    if field.kind == "date" or _count_significant_digits(threshold) <= _MAX_READABLE_DIGITS:
        return threshold
    return find_shortest_decimal(lower, upper)


def _count_significant_digits(number: float) -> int:
    return len(Decimal(repr(number)).normalize(_DECIMAL_CONTEXT).as_tuple().digits)


def _find_roundest_time(lower: float, upper: float) -> float:
    """Return the most central time in [lower, upper) that is a multiple of the largest possible unit."""
    for unit in _TIME_UNITS:
        multiple = round((lower + upper) / 2 / unit) * unit
        for candidate in (multiple, multiple - unit):  # The nearest multiple may be `upper`, which is excluded.
            if lower <= candidate < upper:
                return float(candidate)
    return lower


def _narrow_primary_gaps(gaps: SplitGaps, tree: Tree, values: FloatArray, leaves: IntArray) -> None:
    """Narrow the gaps from each leaf's extreme values, which takes two passes per field and none per split."""
    is_numeric = np.isfinite(tree.threshold)
    for field_index in np.unique(tree.field[is_numeric]).tolist():
        leaf_maxima = np.full(len(tree.parent), -inf)
        leaf_minima = np.full(len(tree.parent), inf)
        np.fmax.at(leaf_maxima, leaves, values[field_index])
        np.fmin.at(leaf_minima, leaves, values[field_index])
        for node in np.flatnonzero(is_numeric & (tree.field == field_index)).tolist():
            low_child, high_child = tree.get_slot_children(node)
            gaps.lower[node] = leaf_maxima[low_child : tree.subtree_ends[low_child]].max()
            gaps.upper[node] = leaf_minima[high_child : tree.subtree_ends[high_child]].min()


def _narrow_blended_gaps(gaps: SplitGaps, tree: Tree, values: FloatArray) -> None:
    """Narrow the gaps with the rows that have a missing value, sending it down every branch."""
    stack = [(0, np.flatnonzero(np.isnan(values).any(axis=0)))]
    while stack:
        node, rows = stack.pop()
        if tree.field[node] == NO_INDEX or len(rows) == 0:
            continue
        field_index, threshold, slot_children = tree.get_split(node)
        node_values = values[field_index, rows]
        _narrow_gap(gaps, node, node_values, threshold)
        slots = np.nan_to_num(node_values) if np.isnan(threshold) else node_values > threshold
        row_children = np.array(slot_children)[slots.astype(np.int64)]
        is_missing = np.isnan(node_values)
        stack += [(child, rows[is_missing | (row_children == child)]) for child in tree.get_children(node)]


def _narrow_gap(gaps: SplitGaps, index: int, node_values: FloatArray, threshold: float) -> None:
    gaps.lower[index] = node_values.max(where=node_values <= threshold, initial=gaps.lower[index])
    gaps.upper[index] = node_values.min(where=node_values > threshold, initial=gaps.upper[index])
