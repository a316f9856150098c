"""Compare a version's actuals with the holdout results of the same rules, by the date of the decision."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from math import sqrt
from typing import Any, NamedTuple

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood.evaluation import (
    MIN_DRIFT_SAMPLE_SIZE,
    DriftStatistic,
    SignalKind,
    compute_error_rate_drift,
    compute_proportion_drift,
    compute_rmse_drift,
)
from rulewood_service.store.decisions.daily_actuals import estimate_actuals_per_key, sum_daily_actuals
from rulewood_service.store.decisions.statistics import (
    compute_actual_coverage,
    list_daily_totals,
    list_versions_with_actuals,
    load_rule_totals,
)
from rulewood_service.workflows.monitoring.baseline import Baseline, Expectation

# The subject of the precision signal that covers the whole version.
ALL_RULES = "all rules"
OVERALL_PRECISION: tuple[SignalKind, str] = "precision", ALL_RULES
_MAX_LISTED_MONTHS = 24
_TESTED_MONTH_COUNT = 3
_MIN_RECENT_ACTUALS = 1_000
# Decisions of this age are assumed to have every actual that they will get.
_MATURITY = timedelta(days=180)
# An overall metric is a valid reference only if the rules with actuals make at least this fraction of the decisions.
_MIN_COVERED_FRACTION = 0.95

# Test statistics by the kind and the subject of the signal that they belong to.
type StatisticsBySignal = dict[tuple[SignalKind, str], list[DriftStatistic]]


class Performance(FrozenModel):
    """The results of a version's decisions in one period. A score is the accuracy, or the RMSE in regression."""

    period: str
    decisions: int
    actuals: int
    score: float | None
    compared: int
    """The number of actuals whose rules have a reference. `expected` and `observed` are the scores on these."""
    expected: float | None
    observed: float | None


class ActionRate(NamedTuple):
    """The positive rate of one action or, in regression, its mean target."""

    actuals: int = 0
    observed: float | None = None
    compared_count: int = 0  # The number of actuals whose rules have a reference. The next two rates cover these.
    expected: float | None = None
    compared_rate: float | None = None


@dataclass
class _Comparison:
    """Sums over some actuals, and the sums that the references of their rules predict."""

    count: int = 0
    loss: float = 0
    loss_squared: float = 0
    target: float = 0
    expected_loss: float = 0
    expected_target: float = 0
    reference_size: float = 0  # The effective sample size of the references, as weighted by the actuals.


class PerformanceCheck:
    """The figures and the test statistics of the actuals of some versions, against one version's baseline.

    Early actuals can be a biased subset, such as defaults that are known before repayments. Each test therefore
    assumes that every outstanding actual will be favourable.

    Attributes:
        statistics: The tests under that assumption.
        provisional_statistics: The same tests on only the actuals that have arrived.
    """

    def __init__(
        self,
        connection: sa.Connection,
        baseline: Baseline,
        model_name: str,
        version_numbers: Collection[int],
        first_day: str = "",
    ) -> None:
        self._connection = connection
        self._baseline = baseline
        self._version_filter = model_name, version_numbers
        self.statistics: StatisticsBySignal = defaultdict(list)
        self.provisional_statistics: StatisticsBySignal = defaultdict(list)
        self._days = [day for day in list_daily_totals(connection, *self._version_filter) if day.day >= first_day]

        rule_totals = load_rule_totals(connection, *self._version_filter)
        decision_count = sum(count for _, count, _, _ in rule_totals) or 1
        # By rule that has an actual, its fraction of all decisions. Other rules, such as declines, will get none.
        self._rule_fractions = {
            rule_id: count / decision_count for rule_id, count, actual_count, _ in rule_totals if actual_count
        }
        self._covered_fraction = sum(self._rule_fractions.get(rule_id, 0) for rule_id in baseline.segment_by_rule)
        mature_coverage = compute_actual_coverage(connection, model_name, datetime.now(UTC) - _MATURITY)
        self._final_coverage = min((mature_coverage or 1) / (sum(self._rule_fractions.values()) or 1), 1)

        rows = self._load_rows(self._days)
        self.has_rule_totals = bool(rows)
        self.total = self._summarize_period("all", self._days, rows)
        rows_by_action = _group_rows(rows, lambda row: row.action or baseline.action_by_rule.get(row.rule_id, ""))
        rows_by_action.pop("", None)
        self.action_rates = {action: self._compute_rate(group) for action, group in rows_by_action.items()}
        self._test_period(self._days, rows, rows_by_action)
        self.is_total_tested = OVERALL_PRECISION in self.statistics
        self.holdout_row_count = baseline.overall_expectation.row_count if baseline.overall_expectation else 0
        self.months = self._check_months()
        recent_days = self._select_recent_days()
        if len(recent_days) < len(self._days):
            self._test_period(recent_days, self._load_rows(recent_days))

    def add_earlier_versions(self) -> Performance | None:
        """Add the tests of other versions' recent decisions by the baseline's rules, and return their figures.

        If retraining is more frequent than the delay of outcomes, these are the only actuals of the live rules.
        """
        model_name, own_numbers = self._version_filter
        since = datetime.now(UTC) - _MATURITY
        other_numbers = set(list_versions_with_actuals(self._connection, model_name, since)).difference(own_numbers)
        if not other_numbers:
            return None
        earlier = PerformanceCheck(self._connection, self._baseline, model_name, other_numbers, f"{since:%Y-%m-%d}")
        for own_statistics, earlier_statistics in (
            (self.statistics, earlier.statistics),
            (self.provisional_statistics, earlier.provisional_statistics),
        ):
            for subject_key, statistics in earlier_statistics.items():
                own_statistics[subject_key] += [
                    statistic._replace(period=f"{statistic.period} by earlier versions") for statistic in statistics
                ]
        return earlier.total

    def _check_months(self) -> list[Performance]:
        """Return the figures of each month, newest first, and test the latest months that have enough actuals."""
        days_by_month = [(month, list(days)) for month, days in groupby(self._days, lambda day: day.day[:7])]
        months = []
        tested_count = 0
        for month, days in days_by_month[:_MAX_LISTED_MONTHS]:
            rows = self._load_rows(days)
            performance = self._summarize_period(month, days, rows)
            months.append(performance)
            if performance.compared >= MIN_DRIFT_SAMPLE_SIZE and tested_count < _TESTED_MONTH_COUNT:
                tested_count += 1
                if len(days_by_month) > 1:
                    self._test_period(days, rows)
        return months

    def _select_recent_days(self) -> Sequence[Any]:
        actual_count = 0
        for day_count, day in enumerate(self._days, 1):
            actual_count += day.actuals
            if actual_count >= _MIN_RECENT_ACTUALS:
                return self._days[:day_count]
        return self._days

    def _load_rows(self, days: Sequence[Any]) -> Sequence[Any]:
        if not any(day.actuals for day in days):
            return []
        return sum_daily_actuals(self._connection, *self._version_filter, days[-1].day, days[0].day)

    def _summarize_period(self, period: str, days: Sequence[Any], rows: Sequence[Any]) -> Performance:
        is_regression = self._baseline.schema.is_regression
        actual_count = sum(day.actuals for day in days)
        comparison = self._compare_rows(rows)
        return Performance(
            period=period,
            decisions=sum(day.decisions for day in days),
            actuals=actual_count,
            score=compute_score(sum(day.loss for day in days), actual_count, is_regression),
            compared=comparison.count,
            expected=compute_score(comparison.expected_loss, comparison.count, is_regression),
            observed=compute_score(comparison.loss, comparison.count, is_regression),
        )

    def _compute_rate(self, rows: Sequence[Any]) -> ActionRate:
        actual_count = sum(row.actuals for row in rows)
        observed = sum(map(self._sum_targets, rows)) / actual_count
        comparison = self._compare_rows(rows)
        if not (comparison.count and self._baseline.rule_expectations):
            return ActionRate(actual_count, observed)
        expected = comparison.expected_target / comparison.count
        return ActionRate(actual_count, observed, comparison.count, expected, comparison.target / comparison.count)

    def _sum_targets(self, row: Any) -> float:
        return float(row.actuals if row.actual == self._baseline.positive_label else row.actual_sum)

    def _find_expectation(self, rule_id: str) -> tuple[str, Expectation | None]:
        """Return the name of the reference rows for a rule's actuals, and their results if there are any."""
        is_covered = self._covered_fraction >= _MIN_COVERED_FRACTION and rule_id in self._baseline.segment_by_rule
        if self._baseline.rule_expectations or not is_covered:
            return rule_id, self._baseline.rule_expectations.get(rule_id)
        return ALL_RULES, self._baseline.overall_expectation

    def _compare_rows(self, rows: Sequence[Any]) -> _Comparison:
        comparison = _Comparison()
        counts_by_reference = Counter[tuple[str, int]]()
        for row in rows:
            reference_name, expectation = self._find_expectation(row.rule_id)
            if expectation is not None:
                comparison.count += row.actuals
                comparison.loss += row.loss
                comparison.loss_squared += row.loss_squared
                comparison.target += self._sum_targets(row)
                comparison.expected_loss += row.actuals * expectation.mean_loss
                comparison.expected_target += row.actuals * expectation.mean_target
                counts_by_reference[reference_name, expectation.row_count] += row.actuals
        squared_weights = sum(count**2 / row_count for (_, row_count), count in counts_by_reference.items())
        comparison.reference_size = comparison.count**2 / (squared_weights or 1)
        return comparison

    def _test_period(
        self, days: Sequence[Any], rows: Sequence[Any], rows_by_action: dict[str, list[Any]] | None = None
    ) -> None:
        """Add the overall statistics of `days` and, if `rows_by_action` is passed, those of each action and rule."""
        days = [day for day in days if day.actuals]
        if not days:
            return
        subjects: dict[tuple[SignalKind, str], Sequence[Any]] = {OVERALL_PRECISION: rows}
        if rows_by_action is not None and self._baseline.rule_expectations:
            rows_by_rule = _group_rows(rows, lambda row: row.rule_id)
            subjects |= {("precision", rule_id): group for rule_id, group in rows_by_rule.items()}
            if not self._baseline.schema.is_regression:
                subjects |= {("rate", action): group for action, group in rows_by_action.items()}

        id_range = min(day.first_id or 0 for day in days), max(day.last_id or 0 for day in days)
        design_effect = estimate_actuals_per_key(self._connection, *self._version_filter, id_range)
        final_actual_count = self._final_coverage * sum(day.decisions for day in days)
        period = " to ".join(dict.fromkeys([days[-1].day, days[0].day]))
        for subject_key, subject_rows in subjects.items():
            comparison = self._compare_rows(subject_rows)
            if comparison.count < MIN_DRIFT_SAMPLE_SIZE * design_effect:
                continue
            rule_ids = self._rule_fractions if subject_key[1] == ALL_RULES else {row.rule_id for row in subject_rows}
            decision_fraction = sum(self._rule_fractions.get(rule_id, 0) for rule_id in rule_ids)
            arrived_count = sum(row.actuals for row in subject_rows)
            arrived_fraction = arrived_count / max(final_actual_count * decision_fraction, arrived_count)
            provisional = self._test_comparison(subject_key, comparison, design_effect, 1)
            provisional = provisional._replace(row_count=comparison.count, period=period)
            bound = self._test_comparison(subject_key, comparison, design_effect, arrived_fraction)
            self.provisional_statistics[subject_key].append(provisional)
            z_score = min(bound.z_score, provisional.z_score)
            self.statistics[subject_key].append(provisional._replace(z_score=z_score, is_large=bound.is_large))

    def _test_comparison(
        self,
        subject_key: tuple[SignalKind, str],
        comparison: _Comparison,
        design_effect: float,
        arrived_fraction: float,
    ) -> DriftStatistic:
        """Test for an increase in the loss or the positive rate, if the outstanding actuals add to neither."""
        is_overall = subject_key == OVERALL_PRECISION
        row_count = comparison.count / arrived_fraction / design_effect
        reference_size = comparison.reference_size
        loss = max(comparison.loss, 0) / design_effect
        if self._baseline.schema.is_regression:
            reference = sqrt(comparison.expected_loss / comparison.count), reference_size
            loss_squared = comparison.loss_squared / design_effect
            return compute_rmse_drift("RMSE", reference, loss, loss_squared, row_count, use_baseline_bound=is_overall)
        if subject_key[0] == "rate":
            reference = comparison.expected_target / comparison.count * reference_size, reference_size
            observed = comparison.target / design_effect, row_count
            description = f"rate of {self._baseline.positive_label}"
            return compute_proportion_drift(description, reference, observed, increase_only=True)
        reference = comparison.expected_loss / comparison.count * reference_size, reference_size
        error_rate = compute_error_rate_drift("precision", reference, (loss, row_count), use_baseline_bound=is_overall)
        return error_rate._replace(expected=1 - error_rate.expected, observed=1 - error_rate.observed)


def compute_score(loss: float, actual_count: int, is_regression: bool) -> float | None:
    """Return the accuracy or the RMSE for a total loss, or None if `actual_count` is 0."""
    if not actual_count:
        return None
    mean_loss = max(loss, 0) / actual_count
    return sqrt(mean_loss) if is_regression else 1 - mean_loss


def _group_rows(rows: Sequence[Any], get_key: Callable[[Any], str]) -> dict[str, list[Any]]:
    return {key: list(group) for key, group in groupby(sorted(rows, key=get_key), get_key)}
