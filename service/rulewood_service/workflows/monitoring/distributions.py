"""Compare the firing rates, actions and fields of a version's recent traffic with its baseline."""

from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from math import sqrt
from typing import Any

from rulewood.core import Field, FrozenModel
from rulewood.evaluation import DriftStatistic, compute_bin_drift, compute_proportion_drift, compute_stability_index
from rulewood_service.workflows.monitoring.baseline import Baseline
from rulewood_service.workflows.monitoring.performance import StatisticsBySignal
from rulewood_service.workflows.monitoring.traffic_counts import MARGIN_FACTOR, TrafficCounts
from rulewood_service.workflows.privacy import MASK

# A check covers the latest day of traffic, extended backwards until it has at least this many records.
_MIN_RECORDS = 1_000
# A field that is binned for a smaller fraction of the records, as after an upgrade, has its own margin of error.
_MIN_BINNED_FRACTION = 0.95


class Bin(FrozenModel):
    """The fraction of records in one bin: `expected` in training, and `seen` in recent traffic."""

    name: str
    expected: float
    seen: float


class DistributionCheck:
    """The figures and the test statistics of the latest of `hours`, which are aggregates with the newest first.

    If `earlier_traffic` is passed, a shift from training counts only if it is also a shift from that traffic.
    """

    def __init__(
        self,
        baseline: Baseline,
        hours: Sequence[Any],
        private_fields: Collection[str],
        earlier_traffic: TrafficCounts | None = None,
    ) -> None:
        self._baseline = baseline
        self._earlier_traffic = earlier_traffic
        self._hours = [hour for hour in hours if hour.bins]
        recent_hours = _select_recent_hours(self._hours)
        self.since = recent_hours[-1].hour if recent_hours else None
        self.counts = TrafficCounts(baseline, recent_hours)
        self._effective_fraction = self.counts.effective_count / (self.counts.record_count or 1)
        self.statistics: StatisticsBySignal = {}
        self.segments: list[Bin] = []
        self.segment_psi: float | None = None
        self.fields: dict[str, list[Bin]] = {}
        self.field_psi: dict[str, float] = {}
        self.unsent_fields: list[str] = []
        self.partial_field_margins: dict[str, float] = {}

        if baseline.has_comparable_firings:
            self._compare_firings(private_fields)
        fields_by_name = {field.name: field for field in baseline.schema.fields}
        for histogram_index, histogram in enumerate(baseline.histograms):
            self._compare_field(histogram_index, fields_by_name[histogram.field], histogram.field in private_fields)

    def _compare_firings(self, private_fields: Collection[str]) -> None:
        names = self._baseline.format_segment_names(private_fields)
        training_counts = self._baseline.segment_row_counts
        live_counts = self._scale_counts(self.counts.get_segment_counts())
        self.segments = _build_bins(names, training_counts, live_counts)
        self.statistics["rules", "firing rates"] = self._test_bins(
            names, training_counts, TrafficCounts.get_segment_counts
        )
        if sum(live_counts) and sum(training_counts):
            self.segment_psi = compute_stability_index(training_counts, live_counts)

        action_names = [f"the action {action}" for action in self._baseline.action_row_counts]
        expected_counts = list(self._baseline.action_row_counts.values())
        self.statistics["actions", "action mix"] = self._test_bins(
            action_names, expected_counts, TrafficCounts.get_action_counts
        )

    def _compare_field(self, histogram_index: int, field: Field, is_private: bool) -> None:
        histogram = self._baseline.histograms[histogram_index]
        # In both lists, index 0 counts the unknown values.
        training_counts = histogram.counts
        live_counts = self._scale_counts(self.counts.get_histogram_counts(histogram_index))
        is_used = field.name in self._baseline.used_fields
        if not sum(live_counts):
            return
        # Callers need not send a field that no rule tests.
        if not is_used and not sum(live_counts[1:]) and not self._has_known_values(histogram_index):
            self.unsent_fields.append(field.name)
            return

        if sum(live_counts) < _MIN_BINNED_FRACTION * self.counts.effective_count:
            self.partial_field_margins[field.name] = min(MARGIN_FACTOR / sqrt(sum(live_counts)), 1)
        masks = [MASK] * (len(training_counts) - 1)
        ranges = masks if is_private else histogram.format_bin_ranges(field)
        self.fields[field.name] = _build_bins(["unknown", *ranges], training_counts, live_counts)
        self.field_psi[field.name] = compute_stability_index(training_counts, live_counts)

        is_ordered = field.kind != "category"
        # New records always have later dates, which matters only if a rule tests them.
        if is_used or field.kind in ("category", "number"):
            labels = masks if is_private else histogram.format_bin_labels(field)
            conditions = [f"{field.name} {label}" if is_ordered else f"{field.name} = {label}" for label in labels]
            statistics = self._test_bins(
                conditions,
                training_counts[1:],
                lambda counts: counts.get_histogram_counts(histogram_index)[1:],
                is_ordered,
            )
            # Ordered bins are compared cumulatively, so the last one always covers all the records.
            if is_ordered:
                statistics = [_express_as_increase(statistic, field.name) for statistic in statistics[:-1]]
            self.statistics["field", field.name] = statistics

        if self._baseline.logs_unknown_values or not is_used:
            description = f"{field.name} missing" if is_ordered else f"{field.name} missing or unseen"
            training_unknown = training_counts[0], sum(training_counts)
            live_unknown = live_counts[0], sum(live_counts)
            statistic = compute_proportion_drift(description, training_unknown, live_unknown)
            self.statistics["unknown", field.name] = [statistic]

    def _test_bins(
        self,
        labels: Sequence[str],
        training_counts: Sequence[float],
        get_counts: Callable[[TrafficCounts], Sequence[float]],
        is_ordered: bool = False,
    ) -> list[DriftStatistic]:
        live_counts = self._scale_counts(get_counts(self.counts))
        statistics = compute_bin_drift(labels, training_counts, live_counts, is_ordered)
        earlier_counts = get_counts(self._earlier_traffic) if self._earlier_traffic else []
        if not statistics or not sum(earlier_counts):
            return statistics
        changes = compute_bin_drift(labels, earlier_counts, live_counts, is_ordered)
        return [
            statistic._replace(
                z_score=min(statistic.z_score, change.z_score), is_large=statistic.is_large and change.is_large
            )
            for statistic, change in zip(statistics, changes, strict=True)
        ]

    def _has_known_values(self, histogram_index: int) -> bool:
        bin_indices = range(1, len(self._baseline.histograms[histogram_index].counts))
        return any(f"{histogram_index}.{bin_index}" in hour.bins for hour in self._hours for bin_index in bin_indices)

    def _scale_counts(self, counts: Sequence[float]) -> list[float]:
        """Return decision counts in units of effective records, which is what a test may treat as independent."""
        return [count * self._effective_fraction for count in counts]


def _express_as_increase(statistic: DriftStatistic, field_name: str) -> DriftStatistic:
    """Return a cumulative proportion that has fallen as its complement, which has risen."""
    if statistic.observed >= statistic.expected:
        return statistic
    description = statistic.description.replace(f"{field_name} <=", f"{field_name} >", 1)
    return statistic._replace(description=description, expected=1 - statistic.expected, observed=1 - statistic.observed)


def _select_recent_hours(hours: Sequence[Any]) -> Sequence[Any]:
    """Return the prefix of the hourly aggregates, which are newest first, that spans a day and has enough records."""
    record_count = 0
    for index, hour in enumerate(hours):
        age = hours[0].hour - hour.hour
        if record_count >= _MIN_RECORDS and age >= timedelta(days=1):
            return hours[:index]
        record_count += hour.decisions
    return hours


def _build_bins(labels: Sequence[str], training_counts: Sequence[float], live_counts: Sequence[float]) -> list[Bin]:
    """Return the counts as fractions, omitting bins that are empty both in training and in live traffic."""
    training_total = sum(training_counts) or 1
    live_total = sum(live_counts) or 1
    return [
        Bin(name=label, expected=training_count / training_total, seen=live_count / live_total)
        for label, training_count, live_count in zip(labels, training_counts, live_counts, strict=True)
        if training_count or live_count
    ]
