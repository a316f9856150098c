"""Test whether the class frequencies of the previous rules have shifted by more than the turnover of rows explains."""

from math import sqrt

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.tree import NO_INDEX, TOLERANCE, Tree
from rulewood.fitting.incremental.baseline import BaselineTree

# Every node of the tree is tested for a shift, so one needs a higher z-score than a single test would.
MIN_SHIFT_Z_SCORE = 4.5
# Without this minimum, a few corrected labels in otherwise identical rows would be a significant shift.
_MIN_TURNOVER = 0.05
_INDEPENDENT_TURNOVER = 2
# A pattern that cuts across the leaves also makes most of them deviate. Their dispersion is therefore attributed to
# new targets only if it exceeds this multiple of the turnover of rows, or half the turnover of an independent sample.
_MIN_DISPERSION_FACTOR = 5
# With one degree of freedom.
_CHI_SQUARED_MEDIAN = 0.455
# In squared rows. It keeps one or two contrary rows in a small, pure leaf from being significant.
_MIN_LEAF_VARIANCE = 0.5


class FrequencyShifts:
    """The deviation of each leaf's class weights from its previous frequencies. In regression, that of its mean.

    Attributes:
        has_shift: Whether any node has shifted significantly, even if the same rows have independent new targets.
    """

    def __init__(self, baseline: BaselineTree, previous_tree: Tree) -> None:
        """Compare `baseline` with `previous_tree`, which is the same tree with node weights from the previous rows."""
        self._tree = tree = baseline.tree
        is_leaf = tree.field == NO_INDEX
        self._totals = tree.weights.sum(axis=1) * is_leaf
        frequencies = _compute_frequencies(tree)
        self._deviations = self._totals[:, None] * (frequencies - _compute_frequencies(previous_tree))

        sampling_variances = self._totals * (1 - (frequencies**2).sum(axis=1))
        # The soft label of a regression row varies less than a class would.
        irreducible_variance = 2 * baseline.context.compute_irreducible_loss(baseline.context.sample)
        scale = max(1 - irreducible_variance / max(sampling_variances.sum(), TOLERANCE), TOLERANCE**2)
        # A leaf was selected for its extreme frequencies, which regress to the mean as its rows are replaced.
        turnover_variances = scale * (sampling_variances + is_leaf)
        min_variances = scale * _MIN_LEAF_VARIANCE * is_leaf
        turnover = _estimate_turnover(self._totals, previous_tree.weights.sum(axis=1) * is_leaf)
        self._variances = turnover * turnover_variances + min_variances

        # New targets for the same rows leave the sizes unchanged, but they make most leaves deviate.
        has_rows = self._totals > 0
        dispersions = (self._deviations[has_rows] ** 2).sum(axis=1) / turnover_variances[has_rows]
        median_dispersion = float(np.quantile(dispersions, 0.5, method="lower"))
        target_turnover = min(median_dispersion / _CHI_SQUARED_MEDIAN, _INDEPENDENT_TURNOVER)
        if target_turnover > min(_MIN_DISPERSION_FACTOR * turnover, _INDEPENDENT_TURNOVER / 2):
            turnover = max(turnover, target_turnover)
        variances = tree.sum_subtrees(turnover * turnover_variances + min_variances)
        squared_deviations = (tree.sum_subtrees(self._deviations) ** 2).sum(axis=1)
        self.has_shift = bool((squared_deviations > MIN_SHIFT_Z_SCORE**2 * variances).any())

    def measure_shift(self, node: int, excluded_mask: BoolArray) -> tuple[float, float]:
        """Pool the leaves below `node` that are not in `excluded_mask`.

        Returns:
            The absolute z-score of their shift, and their fraction of the node's rows.
        """
        nodes = np.arange(node, self._tree.subtree_ends[node])
        included_nodes = nodes[~excluded_mask[nodes]]
        included_total = self._totals[included_nodes].sum()
        if included_total == 0:
            return 0, 0
        squared_deviation = (self._deviations[included_nodes].sum(axis=0) ** 2).sum()
        z_score = sqrt(squared_deviation / self._variances[included_nodes].sum())
        return z_score, float(included_total / self._totals[nodes].sum())


def _compute_frequencies(tree: Tree) -> FloatArray:
    """Return the class frequencies of each node. An empty node has those of its parent."""
    weights = np.asarray(tree.fill_empty_nodes(tree.weights))
    frequencies: FloatArray = weights / weights.sum(axis=1, keepdims=True).clip(TOLERANCE)
    return frequencies


def _estimate_turnover(totals: FloatArray, previous_totals: FloatArray) -> float:
    """Return the variance of a count's change, as a multiple of its sampling variance.

    It is 0 for the same rows and 2 for an independent sample of the same size. The previous rows are not available, but
    the sizes of the leaves fluctuate by the same factor as their class counts, and do not depend on the target.
    """
    if not previous_totals.any():  # In regression, overrides may have taken every row.
        return _INDEPENDENT_TURNOVER
    # The rows of a new category's leaf are not a fluctuation.
    totals = totals * (previous_totals > 0)
    previous_fractions = previous_totals / previous_totals.sum()
    squared_deviation = ((totals - totals.sum() * previous_fractions) ** 2).sum()
    sampling_variance = totals.sum() * (1 - (previous_fractions**2).sum())
    growth = totals.sum() / previous_totals.sum() - 1
    return float(max(squared_deviation / max(sampling_variance, 1), abs(growth), _MIN_TURNOVER))
