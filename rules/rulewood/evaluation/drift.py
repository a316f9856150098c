"""Test live statistics against those of training. Drift is a shift that is both statistically significant and large."""

from collections.abc import Sequence
from itertools import accumulate
from math import log, sqrt
from statistics import NormalDist
from typing import Literal, NamedTuple

from rulewood.core.schema import FrozenModel

SignalKind = Literal["rules", "field", "unknown", "precision", "actions", "rate"]

# The family-wise false positive rate of one check, which the Bonferroni correction divides among its statistics.
# A year has 365 daily windows, and the repeated checks of one growing window count as about 10 independent tests.
# This rate therefore keeps the probability of any false positive in a year below 5%.
_FALSE_POSITIVE_RATE = 1e-5
# A baseline is one fixed draw, so its sampling error needs no correction for repeated checks. Its one-sided bound is
# exceeded with probability 0.002, which adds at most 2.4% for a year of monthly versions with independent holdouts.
_BASELINE_Z_SCORE = NormalDist().inv_cdf(1 - 0.002)
MIN_DRIFT_SAMPLE_SIZE = 50
# A change in a proportion is large if it is at least this.
_LARGE_PROPORTION_CHANGE = 0.05
# A proportion that has doubled or halved has a large change if the change is at least this.
_MIN_PROPORTION_CHANGE = 0.01
# An increase in RMSE is large if the ratio of the observed to the expected value exceeds this.
_LARGE_RMSE_RATIO = 1.2
# The PSI takes a logarithm, so an empty bin counts as this proportion.
_MIN_PSI_PROPORTION = 1e-4


class DriftStatistic(NamedTuple):
    """The expected and observed values of one statistic, with the significance of their difference."""

    description: str
    expected: float
    observed: float
    row_count: int  # The number of observed rows.
    z_score: float
    is_large: bool
    period: str | None = None


class Signal(FrozenModel):
    """The most significant shift in one monitored subject, such as a field or a rule."""

    kind: SignalKind
    subject: str
    what: str
    """The statistic that is compared."""
    expected: float
    seen: float
    """The observed value of the statistic."""
    rows: int
    """The number of actuals, or the effective sample size of the records."""
    period: str | None = None
    """For a statistic of actuals, the dates of their decisions."""
    drifting: bool
    """True if the shift is both significant and large."""


def compute_proportion_drift(
    description: str, baseline: tuple[float, float], current: tuple[float, float], increase_only: bool = False
) -> DriftStatistic:
    """Compare two proportions by the likelihood-ratio test (G-test), which remains accurate at small counts.

    Args:
        description: The name of the statistic.
        baseline: The count and the total that give the expected proportion.
        current: The count and the total that give the observed proportion.
        increase_only: If true, a decrease is neither significant nor large.
    """
    baseline_count, baseline_total = baseline
    current_count, current_total = current
    expected = baseline_count / baseline_total
    observed = current_count / current_total
    pooled = (baseline_count + current_count) / (baseline_total + current_total)
    # Each cell of the 2x2 contingency table has its count, and its expected count if the proportions are equal.
    cells = [
        (baseline_count, baseline_total * pooled),
        (current_count, current_total * pooled),
        (baseline_total - baseline_count, baseline_total * (1 - pooled)),
        (current_total - current_count, current_total * (1 - pooled)),
    ]
    log_likelihood_ratio = sum(
        count * log(count / expected_count) for count, expected_count in cells if min(count, expected_count) > 0
    )
    change = observed - expected if increase_only else abs(observed - expected)
    z_score = sqrt(2 * max(log_likelihood_ratio, 0)) if change > 0 else 0
    has_doubled_or_halved = change >= min(observed, expected)
    is_large = change >= _LARGE_PROPORTION_CHANGE or (has_doubled_or_halved and change >= _MIN_PROPORTION_CHANGE)
    return DriftStatistic(description, expected, observed, round(current_total), z_score, is_large)


def compute_error_rate_drift(
    description: str, baseline: tuple[float, float], current: tuple[float, float], use_baseline_bound: bool = False
) -> DriftStatistic:
    """Test whether an error rate has increased. `baseline` and `current` are each an error count and a total.

    With `use_baseline_bound`, a significant excess over the baseline's upper confidence bound also counts. That bound
    has no Bonferroni correction, so use it for only one subject.
    """
    statistic = compute_proportion_drift(description, baseline, current, increase_only=True)
    bound = _compute_wilson_upper_bound(statistic.expected, baseline[1])
    if not use_baseline_bound or statistic.observed <= bound:
        return statistic
    cells = [(statistic.observed, bound), (1 - statistic.observed, 1 - bound)]
    divergence = sum(observed * log(observed / expected) for observed, expected in cells if observed > 0)
    return statistic._replace(z_score=max(statistic.z_score, sqrt(2 * current[1] * max(divergence, 0))))


def _compute_wilson_upper_bound(proportion: float, total: float) -> float:
    pseudo_fraction = _BASELINE_Z_SCORE**2 / total
    half_width = sqrt(pseudo_fraction * (proportion * (1 - proportion) + pseudo_fraction / 4))
    return (proportion + pseudo_fraction / 2 + half_width) / (1 + pseudo_fraction)


def compute_rmse_drift(
    description: str,
    baseline: tuple[float, float],
    squared_error_sum: float,
    fourth_power_sum: float,
    row_count: float,
    use_baseline_bound: bool = False,
) -> DriftStatistic:
    """Test whether the root mean square error has increased.

    Args:
        description: The name of the statistic.
        baseline: The expected RMSE, and the number of rows on which it was measured.
        squared_error_sum: The sum of the squares of the observed errors.
        fourth_power_sum: The sum of the fourth powers of the observed errors.
        row_count: The number of observed errors.
        use_baseline_bound: As in `compute_error_rate_drift`.
    """
    baseline_rmse, baseline_row_count = baseline
    mse = squared_error_sum / row_count
    rmse = sqrt(mse)
    # The variance of the squared errors is taken to be at least that of normal errors with the baseline RMSE.
    variance = max(fourth_power_sum / row_count - mse**2, 2 * baseline_rmse**4)
    standard_error = sqrt(variance * (1 / row_count + 1 / baseline_row_count))
    z_score = max(mse - baseline_rmse**2, 0) / (standard_error or 1e-300)
    if use_baseline_bound and variance:
        mse_bound = baseline_rmse**2 + _BASELINE_Z_SCORE * sqrt(variance / baseline_row_count)
        z_score = max(z_score, (mse - mse_bound) / sqrt(variance / row_count))
    is_large = rmse > _LARGE_RMSE_RATIO * baseline_rmse
    return DriftStatistic(description, baseline_rmse, rmse, round(row_count), z_score, is_large)


def compute_bin_drift(
    bin_labels: Sequence[str], baseline_counts: Sequence[float], current_counts: Sequence[float], ordered: bool = False
) -> list[DriftStatistic]:
    """Compare the proportion in each bin of two histograms, or the cumulative proportion if the bins are `ordered`.

    The result is empty if either histogram has no rows.
    """
    baseline_total = sum(baseline_counts)
    current_total = sum(current_counts)
    if baseline_total == 0 or current_total == 0:
        return []
    if ordered:
        baseline_counts = list(accumulate(baseline_counts))
        current_counts = list(accumulate(current_counts))
    return [
        compute_proportion_drift(label, (baseline_count, baseline_total), (current_count, current_total))
        for label, baseline_count, current_count in zip(bin_labels, baseline_counts, current_counts, strict=True)
    ]


def compute_stability_index(baseline_counts: Sequence[float], current_counts: Sequence[float]) -> float:
    """Return the population stability index (PSI) of two histograms, neither of which may be empty."""
    baseline_total = sum(baseline_counts)
    current_total = sum(current_counts)
    stability_index = 0.0
    for baseline_count, current_count in zip(baseline_counts, current_counts, strict=True):
        expected = max(baseline_count / baseline_total, _MIN_PSI_PROPORTION)
        observed = max(current_count / current_total, _MIN_PSI_PROPORTION)
        stability_index += (observed - expected) * log(observed / expected)
    return stability_index


def build_drift_signals(statistics_by_subject: dict[tuple[SignalKind, str], list[DriftStatistic]]) -> list[Signal]:
    """Return one signal for each subject that has statistics: drifting ones first, and then by descending z-score."""
    test_count = sum(map(len, statistics_by_subject.values())) or 1
    critical_z_score = -NormalDist().inv_cdf(_FALSE_POSITIVE_RATE / 2 / test_count)

    def is_drifting(statistic: DriftStatistic) -> bool:
        has_enough_rows = statistic.row_count >= MIN_DRIFT_SAMPLE_SIZE
        return has_enough_rows and statistic.is_large and statistic.z_score > critical_z_score

    def get_severity(statistic: DriftStatistic) -> tuple[bool, float]:
        return is_drifting(statistic), statistic.z_score

    worst_by_subject = {
        subject_key: max(statistics, key=lambda statistic: (get_severity(statistic), statistic.description))
        for subject_key, statistics in statistics_by_subject.items()
        if statistics
    }
    ranked_subjects = sorted(worst_by_subject.items(), key=lambda item: get_severity(item[1]), reverse=True)
    return [
        Signal(
            kind=kind,
            subject=subject,
            what=statistic.description,
            expected=statistic.expected,
            seen=statistic.observed,
            rows=statistic.row_count,
            period=statistic.period,
            drifting=is_drifting(statistic),
        )
        for (kind, subject), statistic in ranked_subjects
    ]
