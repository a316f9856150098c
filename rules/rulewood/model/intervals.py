"""Prediction intervals of regression rules: each rule's mean plus two multiples of its scale.

The multiples are quantiles of cross-validated standardized residuals, so they follow a skewed target. The scale differs
by rule, so it follows a heteroscedastic one. Stored versions compute their intervals here, so the formula must never
change.
"""

from collections.abc import Mapping
from math import sqrt

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.record_routing import mix_intervals
from rulewood.core.schema import Field
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.model.node_counts import NodeCounts

INTERVAL_PROBABILITIES = (0.025, 0.975)
_NORMAL_QUANTILE = 1.96
# Without cross-validated quantiles, the normal one is raised for overfitting, by this multiple of the square root of
# the number of rules per training row.
_OVERFITTING_FACTOR = 3
# A node's variance is averaged with its parent's, which has the weight of this many rows.
_VARIANCE_PSEUDO_ROWS = 3
# The bounds are rounded outward, to this many significant digits of the interval's width.
_WIDTH_SIGNIFICANT_DIGITS = 3
_MAX_DECIMALS = 150


def estimate_means_and_scales(tree: Tree, counts: NodeCounts) -> tuple[FloatArray, FloatArray]:
    """Return each node's mean target, and the standard deviation of a new row around it, with shape (node_count,).

    An empty node takes its parent's estimates. The parent of the root and of each override is the set of all rows.
    """
    node_count = len(counts.counts)
    override_count = node_count - len(tree.parent)
    is_rule = np.append(tree.field == NO_INDEX, np.ones(override_count, bool))
    row_counts = counts.counts[:, 0]
    rule_row_counts = row_counts * is_rule
    rule_means = np.asarray(counts.means)
    overall_mean = (rule_row_counts * rule_means).sum() / rule_row_counts.sum()

    # Centering on the overall mean limits the cancellation in the sums of squares.
    offsets = rule_means - overall_mean
    within_squares = rule_row_counts * np.asarray(counts.spreads) ** 2
    total_squares = within_squares + rule_row_counts * offsets**2
    node_offsets = tree.sum_subtrees(rule_row_counts * offsets) / row_counts.clip(1)
    split_squares = (tree.sum_subtrees(total_squares) - row_counts * node_offsets**2).clip(0)
    squares = np.where(is_rule, within_squares, split_squares)
    means = np.where(is_rule, rule_means, overall_mean + node_offsets)

    parents = np.append(tree.parent, np.full(override_count, NO_INDEX))
    is_empty = row_counts == 0
    means = _inherit_from_parents(parents, means * ~is_empty, is_empty.astype(np.float64), overall_mean)
    degrees_of_freedom = (row_counts - 1).clip(0) + _VARIANCE_PSEUDO_ROWS
    overall_variance = total_squares.sum() / rule_row_counts.sum()
    variances = _inherit_from_parents(
        parents, squares / degrees_of_freedom, _VARIANCE_PSEUDO_ROWS / degrees_of_freedom, overall_variance
    )
    # The second term is the variance of the estimated mean.
    return means, np.sqrt(variances + variances * ~is_empty / row_counts.clip(1))


def compute_intervals(
    tree: Tree, counts: NodeCounts, target: Field, residual_quantiles: tuple[float, float] | None
) -> FloatArray:
    """Return the lower and the upper bound of each node's 95% prediction interval, with shape (node_count, 2)."""
    means, scales = estimate_means_and_scales(tree, counts)
    if residual_quantiles is None:
        row_count = counts.counts[0, 0] + counts.counts[len(tree.parent) :].sum()
        quantile = _NORMAL_QUANTILE + _OVERFITTING_FACTOR * sqrt(tree.rule_count / row_count)
        residual_quantiles = (-quantile, quantile)
    intervals = means[:, None] + scales[:, None] * np.array(residual_quantiles)
    if target.low is not None and target.low >= 0:
        # A target that was never negative is taken to be an amount.
        intervals = intervals.clip(0)
    return _round_outward(intervals)


def blend_intervals(intervals: FloatArray, outcomes: FloatArray, leaf_weights: Mapping[int, float]) -> list[float]:
    """Return the interval of a blended decision, which is wider where the outcomes of the leaves disagree.

    Args:
        intervals: Shape (node_count, 2). The result of `compute_intervals`.
        outcomes: Shape (node_count,).
        leaf_weights: The fraction of the record that reaches each leaf.
    """
    leaves = list(leaf_weights)
    lows, highs = intervals[leaves].T.tolist()
    if len(leaves) == 1:
        return [lows[0], highs[0]]
    predictions = list(zip(outcomes[leaves].tolist(), lows, highs, strict=True))
    return mix_intervals(list(leaf_weights.values()), predictions)


def _inherit_from_parents(
    parents: IntArray, own_terms: FloatArray, parent_weights: FloatArray, top_value: float
) -> FloatArray:
    """Solve `values = own_terms + parent_weights * values[parents]`, in which NO_INDEX has the value `top_value`."""
    # The extra last node is where NO_INDEX points. Pointer jumping: each pass doubles the length of the summed paths.
    values = np.append(own_terms, top_value)
    ancestor_weights = np.append(parent_weights, 0)
    ancestors = np.append(parents, NO_INDEX)
    while ancestor_weights.any():
        values = values + ancestor_weights * values[ancestors]
        ancestor_weights = ancestor_weights * ancestor_weights[ancestors]
        ancestors = ancestors[ancestors]
    return values[:-1]


def _round_outward(intervals: FloatArray) -> FloatArray:
    """Return `intervals` with each lower bound rounded down and each upper bound rounded up."""
    widths = np.diff(intervals, axis=1)
    exponents = np.floor(np.log10(np.where(widths > 0, widths, 1)))
    decimals = (_WIDTH_SIGNIFICANT_DIGITS - 1 - exponents).clip(-_MAX_DECIMALS, _MAX_DECIMALS)
    # Negative powers of ten are inexact, so the bounds are only multiplied and divided by positive ones.
    multipliers = 10 ** decimals.clip(0)
    divisors = 10 ** (-decimals).clip(0)
    signs = np.array([-1, 1])
    rounded_intervals = signs * np.ceil(signs * intervals * multipliers / divisors) * divisors / multipliers
    return np.where(widths > 0, rounded_intervals, intervals) + 0.0  # Adding zero converts -0.0 to 0.0.
