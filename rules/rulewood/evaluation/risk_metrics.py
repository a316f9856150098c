"""Metrics of a two-class model's risks: ranking, log loss, calibration and cumulative gains.

All are computed from the numbers of negative and positive rows at each distinct risk. Those integer counts add up
over batches, so the metrics do not depend on the order or the partitioning of the rows.
"""

from math import sqrt

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.schema import FrozenModel
from rulewood.model.rule import Z_95, compute_wilson_interval

_MAX_BIN_COUNT = 10
# The rate of fewer rows than this is mostly noise, so a small table gets fewer bins.
_MIN_MEAN_BIN_ROWS = 20
_GAIN_POINT_COUNT = 20
# A risk of exactly 0 or 1 would have an infinite loss. scikit-learn clips to the same limit.
_MIN_PROBABILITY = float(np.finfo(np.float64).eps)


class RiskBin(FrozenModel):
    """The stated and the observed rate of the positive class, among the rows in a range of risks."""

    min_risk: float
    max_risk: float
    rows: int
    stated: float
    """The mean risk of the rows."""
    observed: float
    """The fraction of the rows that have the positive class."""
    interval: tuple[float, float]
    """The 95% Wilson score interval of `observed`."""


class GainPoint(FrozenModel):
    """A point of the cumulative gains curve. Rows with equal risk are taken in proportion."""

    row_fraction: float
    """A fraction of all rows, taken in descending order of risk."""
    positive_fraction: float
    """The fraction of all positive rows that are among them."""


class RiskMetrics(FrozenModel):
    """How well the risks of a two-class model rank the rows, and how close they are to the observed rates."""

    auc_interval: tuple[float, float] | None
    """The 95% confidence interval of the AUC, by DeLong's method. Null unless the rows have both classes."""
    ks: float | None
    """The Kolmogorov-Smirnov statistic: the largest distance between the two classes' distributions of risk."""
    log_loss: float
    """The mean negative natural logarithm of the probability of the actual class."""
    baseline_log_loss: float
    """The log loss of giving every row the positive class's rate in training."""
    log_loss_reduction_interval: tuple[float, float]
    """The 95% confidence interval of `baseline_log_loss` minus `log_loss`."""
    calibration: RiskBin
    """The stated and the observed rate of all rows."""
    bins: list[RiskBin]
    """Up to 10 bins of similar size, in ascending order of risk. Rows with equal risk are in the same bin."""
    gains: list[GainPoint]
    """The cumulative gains at every 5% of the rows. Empty if no row is positive."""


class RiskCounts:
    """The numbers of negative and positive rows at each distinct risk."""

    def __init__(self) -> None:
        self._risks = np.zeros(0)  # In ascending order.
        self._counts = np.zeros((2, 0))  # Shape (2, risk count): negative rows, then positive rows.

    def add_batch(self, risks: FloatArray, is_positive: BoolArray, row_counts: IntArray) -> None:
        """Add arrays of equal length. `row_counts` is the number of rows that each entry represents."""
        counts = np.append(self._counts, [row_counts * ~is_positive, row_counts * is_positive], axis=1)
        self._risks, risk_indices = np.unique(np.append(self._risks, risks), return_inverse=True)
        self._counts = np.array([np.bincount(risk_indices, class_counts) for class_counts in counts])

    def compute_auc(self) -> float | None:
        """Return the area under the ROC curve, or None unless there are both positive and negative rows."""
        negative_counts, positive_counts = self._counts
        pair_count = negative_counts.sum() * positive_counts.sum()
        if pair_count == 0:
            return None
        return float(positive_counts @ _count_lower_rows(negative_counts) / pair_count)

    def compute_metrics(self, baseline_risk: float) -> RiskMetrics:
        """Return the metrics of at least one row. `baseline_risk` is the positive class's rate in training."""
        auc = self.compute_auc()
        losses = _compute_losses(self._risks)
        baseline_losses = _compute_losses(np.full_like(self._risks, baseline_risk))
        loss_reduction, variance = _estimate_mean(baseline_losses - losses, self._counts)
        margin = Z_95 * sqrt(variance)
        return RiskMetrics(
            auc_interval=None if auc is None else self._compute_auc_interval(auc),
            ks=None if auc is None else self._compute_ks(),
            log_loss=np.average(losses, weights=self._counts),
            baseline_log_loss=np.average(baseline_losses, weights=self._counts),
            log_loss_reduction_interval=(loss_reduction - margin, loss_reduction + margin),
            calibration=_build_bin(self._risks, self._counts),
            bins=self._build_bins(),
            gains=self._compute_gains(),
        )

    def _compute_auc_interval(self, auc: float) -> tuple[float, float]:
        minority_count = int(self._counts.sum(axis=1).min())
        # DeLong's variance is zero or undefined in these cases, however few the rows are.
        if minority_count == 1:
            return 0, 1
        if auc in (0, 1):
            return compute_wilson_interval(int(auc) * minority_count, minority_count)
        variance = 0.0
        for class_counts, other_counts in (self._counts, self._counts[::-1]):
            placements = _count_lower_rows(other_counts) / other_counts.sum()
            variance += _estimate_mean(placements, class_counts)[1]
        margin = Z_95 * sqrt(variance)
        return max(auc - margin, 0), min(auc + margin, 1)

    def _compute_ks(self) -> float:
        negative_cdf, positive_cdf = self._counts.cumsum(axis=1) / self._counts.sum(axis=1, keepdims=True)
        return float(np.abs(negative_cdf - positive_cdf).max())

    def _build_bins(self) -> list[RiskBin]:
        row_counts = self._counts.sum(axis=0)
        total_count = row_counts.sum()
        bin_count = np.clip(total_count // _MIN_MEAN_BIN_ROWS, 2, _MAX_BIN_COUNT)
        bin_indices = _count_lower_rows(row_counts) * bin_count // total_count
        masks = (bin_indices == bin_index for bin_index in np.unique(bin_indices))
        return [_build_bin(self._risks[mask], self._counts[:, mask]) for mask in masks]

    def _compute_gains(self) -> list[GainPoint]:
        descending_counts = np.pad(self._counts[:, ::-1], ((0, 0), (1, 0)))
        row_totals = descending_counts.sum(axis=0).cumsum()
        positive_totals = descending_counts[1].cumsum()
        if positive_totals[-1] == 0:
            return []
        row_fractions = np.arange(1, _GAIN_POINT_COUNT + 1) / _GAIN_POINT_COUNT
        gains = np.interp(row_fractions, row_totals / row_totals[-1], positive_totals / positive_totals[-1])
        return [
            GainPoint(row_fraction=row_fraction, positive_fraction=gain)
            for row_fraction, gain in zip(row_fractions.tolist(), gains.tolist(), strict=True)
        ]


def _count_lower_rows(row_counts: FloatArray) -> FloatArray:
    """Return the number of rows below each risk, in which a row at that risk counts as half."""
    return row_counts.cumsum() - row_counts / 2


def _compute_losses(risks: FloatArray) -> FloatArray:
    """Return shape (2, risk count): the log loss of a negative row and of a positive row at each risk."""
    losses: FloatArray = -np.log(np.clip([1 - risks, risks], _MIN_PROBABILITY, 1))
    return losses


def _estimate_mean(values: FloatArray, row_counts: FloatArray) -> tuple[float, float]:
    """Return the mean of `values`, each repeated `row_counts` times, and the sampling variance of that mean."""
    mean = np.average(values, weights=row_counts)
    variance = np.average((values - mean) ** 2, weights=row_counts)
    return float(mean), float(variance / max(row_counts.sum() - 1, 1))


def _build_bin(risks: FloatArray, counts: FloatArray) -> RiskBin:
    row_count = int(counts.sum())
    positive_count = int(counts[1].sum())
    return RiskBin(
        min_risk=risks[0],
        max_risk=risks[-1],
        rows=row_count,
        stated=np.average(risks, weights=counts.sum(axis=0)),
        observed=positive_count / row_count,
        interval=compute_wilson_interval(positive_count, row_count),
    )
