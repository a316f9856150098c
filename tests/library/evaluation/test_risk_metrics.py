"""The risk metrics of two-class models, against scikit-learn and direct computation."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score, roc_curve

from rulewood.evaluation.risk_metrics import RiskCounts


def generate_scored_rows(seed, row_count=400):
    """Return risks with many ties, and labels drawn at those risks."""
    generator = np.random.default_rng(seed)
    risks = generator.choice(generator.random(generator.integers(1, 60)), row_count)
    return risks, generator.random(row_count) < risks


def count_risks(risks, labels, batch_count=1):
    counts = RiskCounts()
    for indices in np.array_split(np.arange(len(risks)), batch_count):
        counts.add_batch(risks[indices], labels[indices], np.ones(len(indices), np.int64))
    return counts


@pytest.mark.parametrize("seed", range(10))
def test_metrics_match_scikit_learn(seed):
    risks, labels = generate_scored_rows(seed)
    counts = count_risks(risks, labels)
    metrics = counts.compute_metrics(0.3)
    false_rates, true_rates, _ = roc_curve(labels, risks, drop_intermediate=False)
    assert counts.compute_auc() == pytest.approx(roc_auc_score(labels, risks))
    assert metrics.log_loss == pytest.approx(log_loss(labels, risks))
    assert metrics.baseline_log_loss == pytest.approx(log_loss(labels, np.full(len(labels), 0.3)))
    assert metrics.ks == pytest.approx(np.abs(true_rates - false_rates).max())
    row_fractions = true_rates * labels.mean() + false_rates * (1 - labels.mean())
    for point in metrics.gains:
        assert point.positive_fraction == pytest.approx(np.interp(point.row_fraction, row_fractions, true_rates))


@pytest.mark.parametrize("seed", range(10))
def test_bins_partition_the_rows(seed):
    risks, labels = generate_scored_rows(seed)
    metrics = count_risks(risks, labels).compute_metrics(0.3)
    assert len(metrics.bins) <= 10
    assert sum(risk_bin.rows for risk_bin in metrics.bins) == len(risks)
    for risk_bin in [metrics.calibration, *metrics.bins]:
        mask = (risks >= risk_bin.min_risk) & (risks <= risk_bin.max_risk)
        expected = mask.sum(), risks[mask].mean(), labels[mask].mean()
        assert (risk_bin.rows, risk_bin.stated, risk_bin.observed) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_do_not_depend_on_row_order_or_batches(seed):
    risks, labels = generate_scored_rows(seed)
    expected = count_risks(risks, labels).compute_metrics(0.3)
    assert count_risks(risks[::-1], labels[::-1], batch_count=7).compute_metrics(0.3) == expected


def test_auc_interval_covers_the_true_auc():
    generator = np.random.default_rng(0)
    levels = np.array([0.05, 0.1, 0.3, 0.5])
    true_auc = roc_auc_score([0] * 4 + [1] * 4, [*levels, *levels], sample_weight=[*(1 - levels), *levels])
    covered_count = 0
    for _ in range(400):
        risks = generator.choice(levels, 300)
        lower, upper = count_risks(risks, generator.random(300) < risks).compute_metrics(0.2).auc_interval
        covered_count += lower <= true_auc <= upper
    assert 0.92 <= covered_count / 400 <= 0.98


def test_perfect_ranking_of_four_rows_is_inconclusive():
    counts = count_risks(np.array([0.0, 0.0, 1.0, 1.0]), np.array([False, False, True, True]))
    assert counts.compute_metrics(0.5).auc_interval[0] < 0.5


def test_rows_of_one_class_have_a_finite_log_loss_and_no_ranking_metrics():
    metrics = count_risks(np.array([1.0, 0.2]), np.array([False, False])).compute_metrics(0.5)
    assert (metrics.auc_interval, metrics.ks, metrics.gains) == (None, None, [])
    assert np.isfinite(metrics.log_loss)
