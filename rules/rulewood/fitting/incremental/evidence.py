"""Paired tests of whether new predictions have a lower loss than the previous ones.

The statistic is the total gain over its standard error. It has no unit, so the same test applies to every loss function
and to any row weights. If all rows that differ gain the same amount, its square is about their number.
"""

from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, TOLERANCE, Tree
from rulewood.grower.params import WeightedSample
from rulewood.grower.weights import UNIT_WEIGHT

# The z-score that a change needs if it was not selected from many alternatives.
MIN_Z_SCORE = 3


class RowGains(NamedTuple):
    """The weighted reduction in loss of each row, in ascending order so that sums do not depend on the row order."""

    gains: FloatArray
    first_indices: IntArray  # the index of each row's first instance, among the instances that were compared

    @classmethod
    def from_instances(cls, sample: WeightedSample, instances: IntArray, instance_gains: FloatArray) -> RowGains:
        """Sum `instance_gains`, which are per unit of weight, by row. The `instances` of one row must be adjacent."""
        first_indices = np.flatnonzero(np.diff(sample.row_indices[instances], prepend=NO_INDEX))
        gains = np.add.reduceat(instance_gains * sample.weights[instances] / UNIT_WEIGHT, first_indices)
        order = gains.argsort()
        return cls(gains[order], first_indices[order])

    def compute_z_score(self) -> float:
        """Return the statistic for all rows."""
        return float(self._compute_z_scores(self.gains.sum(keepdims=True), (self.gains**2).sum(keepdims=True))[0])

    def summarize_branches(self, tree: Tree, leaves: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the total gain and the statistic at each node of `tree`. `leaves` has the leaf of each instance."""
        row_leaves = leaves[self.first_indices]
        totals = tree.sum_subtrees(np.bincount(row_leaves, self.gains, len(tree.parent)))
        squared_totals = tree.sum_subtrees(np.bincount(row_leaves, self.gains**2, len(tree.parent)))
        return totals, self._compute_z_scores(totals, squared_totals)

    def _compute_z_scores(self, totals: FloatArray, squared_totals: FloatArray) -> FloatArray:
        # The variance includes one more row with the largest gain, or equal but negligible gains would be significant.
        variances = squared_totals + np.abs(self.gains).max(initial=TOLERANCE) ** 2
        z_scores: FloatArray = totals / np.sqrt(variances)
        return z_scores
