"""Encode missing values as sentinels, so that the grower learns from them and chooses their branch at each split.

In a categorical field, a missing value becomes one extra category. A numeric field with missing values becomes two
columns: one with -inf for a missing value, and one with +inf.
"""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, Split, Tree
from rulewood.fitting.tree_ops import SplitReplacement, replace_splits
from rulewood.grower.params import MAX_FINITE_THRESHOLD, WeightedSample


class MissingValueEncoder(NamedTuple):
    """A mapping from fields to encoded columns. Both arrays have shape (column_count,)."""

    field_indices: IntArray  # the field that each column is a copy of
    fill_values: FloatArray  # each column's sentinel, or NaN if the column is not encoded

    @classmethod
    def from_sample(cls, sample: WeightedSample, enabled: bool | BoolArray = True) -> MissingValueEncoder:
        """Return an encoder for the fields that have missing values in `sample`. `enabled` may be given by field."""
        is_enabled = np.broadcast_to(enabled, len(sample.category_counts))
        field_indices = []
        fill_values: list[float] = []
        for field_index, category_count in enumerate(sample.category_counts.tolist()):
            if not is_enabled[field_index] or not np.isnan(sample.values[field_index]).any():
                sentinels = [np.nan]
            elif category_count:
                sentinels = [category_count]
            else:
                sentinels = [-np.inf, np.inf]
            field_indices += [field_index] * len(sentinels)
            fill_values += sentinels
        return cls(np.array(field_indices), np.array(fill_values))

    @property
    def _is_identity(self) -> bool:
        return bool(np.isnan(self.fill_values).all())

    def encode_sample(self, sample: WeightedSample) -> WeightedSample:
        """Return `sample` with the encoded columns as its fields."""
        if self._is_identity:
            return sample
        values = sample.values[self.field_indices]
        for index in np.flatnonzero(~np.isnan(self.fill_values)):
            np.putmask(values[index], np.isnan(values[index]), self.fill_values[index])
        category_counts = sample.category_counts[self.field_indices]
        category_counts[np.isfinite(self.fill_values)] += 1
        return sample._replace(
            values=values,
            category_counts=category_counts,
            monotonic_constraints=sample.monotonic_constraints[self.field_indices],
        )

    def decode_tree(self, tree: Tree) -> Tree:
        """Convert a tree that was grown on an encoded sample to the equivalent tree on the original fields."""
        if self._is_identity:
            return tree
        split_nodes = np.flatnonzero(tree.field != NO_INDEX).tolist()
        return replace_splits(tree, {node: self._decode_split(tree, node) for node in split_nodes})

    def _decode_split(self, tree: Tree, node: int) -> SplitReplacement:
        """Decode one split. An infinite threshold in the result separates known values from missing ones."""
        column_index, threshold, slot_children = tree.get_split(node)
        fill_value = self.fill_values[column_index]
        unknown_child = int(tree.unknown[node])
        if np.isfinite(fill_value):
            # The last slot is that of the extra category.
            unknown_child = slot_children.pop()
        elif threshold == -np.inf:
            # Only the missing values took the low branch.
            unknown_child, known_child = slot_children
            slot_children = [known_child, unknown_child]
            threshold = np.inf
        elif np.isinf(fill_value):
            low_child, high_child = slot_children
            unknown_child = high_child if fill_value > 0 else low_child
            if threshold == MAX_FINITE_THRESHOLD:
                threshold = np.inf
        split = Split(int(self.field_indices[column_index]), threshold, slot_children)
        return SplitReplacement(split, unknown_child)
