"""Detect drift by comparing a version's recent traffic and actuals with its training data."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from typing import Any, Literal

from rulewood.core import FrozenModel
from rulewood.evaluation import (
    MIN_DRIFT_SAMPLE_SIZE,
    Signal,
    build_drift_signals,
    format_count,
    format_number,
    format_percent,
)
from rulewood_service.store.checks import SourceCheck, load_source_checks
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.statistics import (
    MIN_PRIVATE_ACTUALS,
    count_unaggregated_decisions,
    list_hourly_aggregates,
)
from rulewood_service.store.settings import load_settings
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from rulewood_service.workflows.monitoring.baseline import Baseline, load_baseline
from rulewood_service.workflows.monitoring.distributions import Bin, DistributionCheck
from rulewood_service.workflows.monitoring.earlier_traffic import load_earlier_traffic
from rulewood_service.workflows.monitoring.performance import (
    ALL_RULES,
    OVERALL_PRECISION,
    ActionRate,
    Performance,
    PerformanceCheck,
    compute_score,
)
from rulewood_service.workflows.monitoring.traffic_counts import TrafficCounts

DRIFT_WINDOW_DAYS = 30
_MAX_RULE_SIGNALS = 10
_MAX_SUMMARIZED_SIGNALS = 3
_AGGREGATION_TIME_LIMIT_SECONDS = 0.2

DriftStatus = Literal["drifting", "steady", "inconclusive", "unchecked"]


class Day(FrozenModel):
    """The totals of a version's decisions on one day."""

    day: date
    decisions: int
    actuals: int
    score: float | None
    """The accuracy, or the RMSE in regression."""
    unknown: float | None
    """The fraction of values that were missing or unseen, among the fields that the rules use."""


class ActionFigures(FrozenModel):
    """An action's share of recent traffic, and its positive rate over all actuals. In regression, a rate is a mean."""

    action: str
    share: float | None
    expected_share: float | None
    actuals: int
    rate: float | None
    expected_rate: float | None
    """The holdout rate of the rules that made the decisions with actuals."""
    compared_rate: float | None
    """The rate on only the rules that have holdout rows, which are those that `expected_rate` covers."""


class Drift(FrozenModel):
    """The result of a drift check."""

    model: str
    version: int
    drifting: bool
    status: DriftStatus
    """`unchecked` if there is too little evidence, and `inconclusive` if worse actuals may be bias or chance."""
    message: str
    since: datetime | None
    records: int
    """The number of decisions in the window of recent traffic."""
    sampled: int
    """The number of those from which the bins of the fields are estimated."""
    margin: float
    """The 95% margin of error of those estimates, which is 0 without sampling."""
    effective_records: int
    """The effective sample size, which allows for sampling and for repeated record keys."""
    uncounted: int
    """The number of decisions, of any model, that have not been aggregated yet."""
    signals: list[Signal]
    provisional_signals: list[Signal]
    """With the status `inconclusive`, the signals that would be drifting if no actual were outstanding."""
    actions: list[ActionFigures]
    positive: str | None
    """The class whose rate `actions` gives."""
    metric: Literal["accuracy", "RMSE"]
    total: Performance
    months: list[Performance]
    """By the month of the decision, newest first."""
    segments: list[Bin]
    psi: float | None
    """The population stability index of `segments`."""
    fields: dict[str, list[Bin]]
    field_psi: dict[str, float]
    days: list[Day]
    source: SourceCheck | None
    """The latest check of the live version's source, if there has been one."""
    notes: list[str]


def check_drift(store: Store, model_cache: ModelCache, model_name: str, version_number: int | None = None) -> Drift:
    """Test a version, by default the live one, for drift in its actions, firing rates, fields and precision."""
    aggregate_log(store, model_cache, _AGGREGATION_TIME_LIMIT_SECONDS)
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name, version_number).summary
    baseline = load_baseline(store, model_cache, model_name, version.version)

    window_start = datetime.now(UTC) - timedelta(days=DRIFT_WINDOW_DAYS)
    with store.begin_transaction() as connection:
        hours = list_hourly_aggregates(connection, model_name, version.version, window_start)
        performance = PerformanceCheck(connection, baseline, model_name, [version.version])
        earlier_total = performance.add_earlier_versions() if version.live else None
        private_fields = load_settings(connection, model_name).private
        source_check = load_source_checks(connection).get(model_name) if version.live else None
        unaggregated_count = count_unaggregated_decisions(connection)
    traffic = DistributionCheck(baseline, hours, private_fields)
    shifted_subjects = _find_shifted_subjects(traffic, performance)
    if shifted_subjects and baseline.action_row_counts:
        earlier_traffic = load_earlier_traffic(store, model_cache, baseline, model_name, version.version)
        traffic = DistributionCheck(baseline, hours, private_fields, earlier_traffic)
    unchanged_subjects = sorted(shifted_subjects - _find_shifted_subjects(traffic, performance))
    signals = _limit_rule_signals(build_drift_signals(traffic.statistics | performance.statistics))
    provisional_signals = _find_provisional_signals(signals, traffic, performance)
    status, message = _determine_status(signals, provisional_signals, traffic, performance)
    hours_by_day = groupby(reversed(hours), lambda hour: hour.hour.date())
    drift = Drift(
        model=model_name,
        version=version.version,
        drifting=status == "drifting",
        status=status,
        message=message,
        since=traffic.since,
        records=traffic.counts.record_count,
        sampled=traffic.counts.sampled_count,
        margin=traffic.counts.sampling_margin,
        effective_records=round(traffic.counts.effective_count),
        uncounted=unaggregated_count,
        signals=signals,
        provisional_signals=provisional_signals,
        actions=list(_summarize_actions(baseline, traffic.counts, performance)),
        positive=baseline.positive_label,
        metric="RMSE" if baseline.schema.is_regression else "accuracy",
        total=performance.total,
        months=performance.months,
        segments=traffic.segments,
        psi=traffic.segment_psi,
        fields=traffic.fields,
        field_psi=traffic.field_psi,
        days=[_summarize_day(baseline, day, list(day_hours)) for day, day_hours in hours_by_day],
        source=source_check,
        notes=list(_generate_notes(baseline, traffic, performance, unchanged_subjects, earlier_total)),
    )
    return _mask_small_groups(drift, performance) if baseline.schema.target.name in private_fields else drift


def summarize_signals(signals: Sequence[Signal]) -> str:
    """Return one sentence for each of the first few signals."""
    return " ".join(map(format_signal, signals[:_MAX_SUMMARIZED_SIGNALS]))


def format_signal(signal: Signal) -> str:
    """Return a sentence that compares a signal's observed value with its expected value."""
    format_metric = format_number if signal.what == "RMSE" else format_percent
    expected = format_metric(signal.expected)
    observed = format_metric(signal.seen)
    if signal.kind == "actions":
        return f"{observed} of the records get {signal.what}, against {expected} expected."
    if signal.period is None:
        population = "records with a known value" if signal.kind == "field" else "records"
        return f"{observed} of the {population} have {signal.what}, against {expected} in training."
    if signal.kind == "rate":
        scope = f"under the action {signal.subject}"
    else:
        scope = f"of {ALL_RULES}" if signal.subject == ALL_RULES else f"of rule {signal.subject}"
    return (
        f"The {signal.what} {scope} is {observed} on {signal.rows:,} actuals (decided {signal.period}), "
        f"against {expected} held out."
    )


def _find_shifted_subjects(traffic: DistributionCheck, performance: PerformanceCheck) -> set[str]:
    """Return the subjects of the drifting signals that do not depend on actuals."""
    signals = build_drift_signals(traffic.statistics | performance.statistics)
    return {signal.subject for signal in signals if signal.drifting and signal.period is None}


def _find_provisional_signals(
    signals: Sequence[Signal], traffic: DistributionCheck, performance: PerformanceCheck
) -> list[Signal]:
    """Return the signals that are drifting on the actuals that have arrived, unless any of `signals` is drifting."""
    if any(signal.drifting for signal in signals):
        return []
    provisional_signals = build_drift_signals(traffic.statistics | performance.provisional_statistics)
    return _limit_rule_signals([signal for signal in provisional_signals if signal.drifting])


def _determine_status(
    signals: Sequence[Signal],
    provisional_signals: Sequence[Signal],
    traffic: DistributionCheck,
    performance: PerformanceCheck,
) -> tuple[DriftStatus, str]:
    """Return the status and the message that explains it."""
    if drifting_signals := [signal for signal in signals if signal.drifting]:
        return "drifting", summarize_signals(drifting_signals)
    if provisional_signals:
        caveat = "Many actuals are outstanding, and those that arrive first may be a biased subset."
        return "inconclusive", f"{format_signal(provisional_signals[0])} {caveat}"
    overall_statistics = performance.provisional_statistics.get(OVERALL_PRECISION, [])
    if large_drops := [statistic for statistic in overall_statistics if statistic.is_large]:
        [signal] = build_drift_signals({OVERALL_PRECISION: large_drops})
        caveat = f"With these actuals and {performance.holdout_row_count:,} held-out rows, that may be chance."
        return "inconclusive", f"{format_signal(signal)} {caveat}"
    if any(signal.period is None and signal.rows >= MIN_DRIFT_SAMPLE_SIZE for signal in signals):
        if performance.total.actuals and not performance.is_total_tested:
            return "steady", "The traffic has not drifted. The precision is not checked."
        return "steady", "Nothing has drifted."
    record_count = traffic.counts.record_count
    if record_count:
        effective_count = round(traffic.counts.effective_count)
        repeats = f", which are equivalent to {effective_count:,} independent ones" * (effective_count < record_count)
        sample = format_count(record_count, "record") + repeats
        return "unchecked", f"Too few to check: {sample}. A check needs {MIN_DRIFT_SAMPLE_SIZE}."
    message = f"This version has made no decision in {DRIFT_WINDOW_DAYS} days."
    if performance.statistics:
        return "steady", f"{message} The actuals of its earlier decisions show no drift."
    return "unchecked", message


def _generate_notes(
    baseline: Baseline,
    traffic: DistributionCheck,
    performance: PerformanceCheck,
    unchanged_subjects: Sequence[str],
    earlier_total: Performance | None,
) -> Iterator[str]:
    """Yield a sentence for each thing that was estimated or was not checked."""
    counts = traffic.counts
    if counts.sampling_margin:
        yield (
            f"The shares of field values are estimated from a weighted sample of {counts.sampled_count:,} records, "
            f"to within {100 * counts.sampling_margin:.1f} points at 95% confidence."
        )
    for name, margin in traffic.partial_field_margins.items():
        yield f"Only some of these records have a bin for {name}, so its shares are within {100 * margin:.1f} points."
    if earlier_total and earlier_total.compared >= MIN_DRIFT_SAMPLE_SIZE:
        format_score = format_number if baseline.schema.is_regression else format_percent
        yield (
            f"In earlier versions, the rules that are still live score {format_score(earlier_total.observed)} on "
            f"{earlier_total.compared:,} actuals, against {format_score(earlier_total.expected)} held out."
        )
    if unchanged_subjects:
        yield (
            "These differ from the training rows but not from the traffic of earlier versions, as when only approved "
            f"cases get an outcome: {', '.join(unchanged_subjects)}."
        )
    if not baseline.has_comparable_firings:
        yield "With missing blend, a decision names another rule than training counts, so rates are not compared."
    if not baseline.histograms and baseline.used_fields:
        yield "This version has no histograms of its fields, so they are not compared. Retrain it to add them."
    if traffic.unsent_fields:
        yield f"No record has a known value of {', '.join(traffic.unsent_fields)}, which no rule tests."
    total = performance.total
    if baseline.overall_expectation is None:
        yield "This version has no holdout metrics to compare its precision with."
    elif not total.actuals:
        yield "No decision of this version has an actual, so its own precision is not checked."
    elif not performance.has_rule_totals:
        yield "Retention deleted the actuals before they were totalled by rule, so the precision is not checked."
    elif not total.compared:
        yield "The rules that have actuals have no holdout metrics of their own, so their precision is not checked."
    elif not performance.statistics:
        yield f"Too few actuals to check the precision. A check needs {MIN_DRIFT_SAMPLE_SIZE} with distinct keys."


def _mask_small_groups(drift: Drift, performance: PerformanceCheck) -> Drift:
    """Return `drift` without the figures of so few actuals that they would reveal values of a private target."""

    def mask_figures[T: FrozenModel](figures: T, **actual_counts: int) -> T:
        masked_names = [name for name, count in actual_counts.items() if count < MIN_PRIVATE_ACTUALS]
        return figures.model_copy(update=dict.fromkeys(masked_names))

    def mask_period(period: Performance) -> Performance:
        return mask_figures(period, score=period.actuals, observed=period.compared)

    def mask_action(action: ActionFigures) -> ActionFigures:
        compared_count = performance.action_rates.get(action.action, ActionRate()).compared_count
        return mask_figures(action, rate=action.actuals, compared_rate=compared_count)

    masked_figures = {
        "total": mask_period(drift.total),
        "months": list(map(mask_period, drift.months)),
        "days": [mask_figures(day, score=day.actuals) for day in drift.days],
        "actions": list(map(mask_action, drift.actions)),
    }
    return drift.model_copy(update=masked_figures)


def _limit_rule_signals(signals: Sequence[Signal]) -> list[Signal]:
    """Return the signals, keeping those of individual rules only if they are drifting and among the first few."""
    rule_signals = [signal for signal in signals if signal.kind == "precision" and signal.subject != ALL_RULES]
    kept_rule_signals = [signal for signal in rule_signals[:_MAX_RULE_SIGNALS] if signal.drifting]
    return [signal for signal in signals if signal not in rule_signals or signal in kept_rule_signals]


def _summarize_actions(
    baseline: Baseline, counts: TrafficCounts, performance: PerformanceCheck
) -> Iterator[ActionFigures]:
    live_counts = counts.get_action_counts()
    live_total = sum(live_counts)
    expected_total = baseline.action_row_counts.total() if baseline.has_comparable_firings else 0
    for (action, expected_count), live_count in zip(baseline.action_row_counts.items(), live_counts, strict=True):
        rate = performance.action_rates.get(action, ActionRate())
        yield ActionFigures(
            action=action,
            share=live_count / live_total if live_total else None,
            expected_share=expected_count / expected_total if expected_total else None,
            actuals=rate.actuals,
            rate=rate.observed,
            expected_rate=rate.expected,
            compared_rate=rate.compared_rate,
        )


def _summarize_day(baseline: Baseline, day: date, hours: list[Any]) -> Day:
    actual_count = sum(hour.actuals for hour in hours)
    counts = TrafficCounts(baseline, hours)
    histogram_counts = [
        counts.get_histogram_counts(histogram_index)
        for histogram_index, histogram in enumerate(baseline.histograms)
        if histogram.field in baseline.used_fields
    ]
    value_count = sum(map(sum, histogram_counts))
    unknown_count = sum(bin_counts[0] for bin_counts in histogram_counts)
    return Day(
        day=day,
        decisions=sum(hour.decisions for hour in hours),
        actuals=actual_count,
        score=compute_score(sum(hour.loss for hour in hours), actual_count, baseline.schema.is_regression),
        unknown=unknown_count / value_count if value_count else None,
    )
