"""Computation of each rule's statistics from node counts."""

from collections.abc import Sequence
from functools import cache
from math import hypot, sqrt

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.pessimistic_error import compute_z_score, estimate_pessimistic_errors
from rulewood.core.sparse_matrix import Entries, find_entries
from rulewood.core.values import Value
from rulewood.model.node_counts import NodeCounts
from rulewood.model.rule import Z_95, Statistics, compute_wilson_interval, create_class_counts


def compute_rule_statistics(
    node_counts: NodeCounts,
    rule_nodes: IntArray,
    outcomes: np.ndarray,
    classes: Sequence[Value],
    confidence: float | None = None,
) -> list[Statistics]:
    """Return the statistics of each rule.

    Args:
        rule_nodes: Shape (rule_count,). The node of each rule.
        outcomes: Shape (rule_count,). Each rule's class index, or its number in regression.
        classes: The target's classes. Empty in regression.
        confidence: The pruning confidence factor, for the pessimistic error. Pass it only for training rows.
    """
    if node_counts.means is None or node_counts.spreads is None:
        rule_statistics = _compute_class_statistics(node_counts.counts[rule_nodes], outcomes, classes, confidence)
    else:
        rule_statistics = _compute_regression_statistics(
            node_counts.counts[rule_nodes, 0], node_counts.means[rule_nodes], node_counts.spreads[rule_nodes], outcomes
        )
    if node_counts.weighted is not None:
        rule_weights = node_counts.weighted[rule_nodes]
        for statistics, class_weights, outcome in zip(rule_statistics, rule_weights, outcomes, strict=True):
            statistics.weighted_rows = float(class_weights.sum())
            statistics.weighted_correct = float(class_weights[outcome]) if classes else None
    return rule_statistics


def _compute_class_statistics(
    counts: IntArray, outcomes: IntArray, classes: Sequence[Value], confidence: float | None
) -> list[Statistics]:
    """Return the statistics for `counts` of shape (rule_count, class_count)."""
    entries = find_entries(counts)
    _, class_indices, nonzero_counts = entries
    class_totals = np.bincount(class_indices, nonzero_counts, counts.shape[1]).astype(np.int64)
    total_count = int(class_totals.sum()) or 1
    z_score = compute_z_score(confidence or 0.5)

    @cache  # Most rules are small, so many have the same counts.
    def compute_rates(
        row_count: int, correct_count: int
    ) -> tuple[float | None, tuple[float, float] | None, float | None]:
        """Return the precision, its confidence interval and the pessimistic error rate."""
        if row_count == 0:
            return None, None, None
        pessimistic_error = None
        if confidence:
            error_count = row_count - correct_count
            pessimistic_error = estimate_pessimistic_errors(row_count, error_count, confidence, z_score) / row_count
        return correct_count / row_count, compute_wilson_interval(correct_count, row_count), pessimistic_error

    row_counts = counts.sum(axis=1).tolist()
    correct_counts = counts[np.arange(len(counts)), outcomes].tolist()
    outcome_totals = class_totals[outcomes].tolist()
    rule_statistics = []
    for class_counts, row_count, correct_count, outcome_total in zip(
        _build_class_count_dicts(entries, len(counts), classes), row_counts, correct_counts, outcome_totals, strict=True
    ):
        precision, interval, pessimistic_error = compute_rates(row_count, correct_count)
        coverage = row_count / total_count
        lift = correct_count * total_count / (row_count * outcome_total) if row_count and outcome_total else None
        rule_statistics.append(
            Statistics(row_count, correct_count, class_counts, coverage, precision, interval, lift, pessimistic_error)
        )
    return rule_statistics


def _build_class_count_dicts(entries: Entries, rule_count: int, classes: Sequence[Value]) -> list[dict[Value, int]]:
    """Return each rule's counts by class, given the nonzero `entries` of the counts."""
    count_dicts = [create_class_counts(classes) for _ in range(rule_count)]
    rule_indices, class_indices, nonzero_counts = entries
    for rule_index, class_index, count in zip(
        rule_indices.tolist(), class_indices.tolist(), nonzero_counts.tolist(), strict=True
    ):
        count_dicts[rule_index][classes[class_index]] = count
    return count_dicts


def _compute_regression_statistics(
    row_counts: IntArray, means: FloatArray, standard_deviations: FloatArray, outcomes: FloatArray
) -> list[Statistics]:
    """Return the statistics for arrays of shape (rule_count,)."""
    total_count = int(row_counts.sum()) or 1
    rule_statistics = []
    for row_count, mean, standard_deviation, outcome in zip(
        row_counts.tolist(), means.tolist(), standard_deviations.tolist(), outcomes.tolist(), strict=True
    ):
        interval = None
        if row_count > 1:
            margin = Z_95 * standard_deviation / sqrt(row_count - 1)
            interval = mean - margin, mean + margin
        statistics = Statistics(
            rows=row_count,
            correct=None,
            class_counts={},
            coverage=row_count / total_count,
            precision=None,
            interval=interval,
            lift=None,
            pessimistic_error=None,
        )
        if row_count:
            statistics.mean = mean
            statistics.spread = standard_deviation
            statistics.error = hypot(standard_deviation, mean - outcome)
        rule_statistics.append(statistics)
    return rule_statistics
