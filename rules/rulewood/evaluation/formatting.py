"""Format numbers and metrics as text, in the same way for the terminal, the web pages and the exports."""

from datetime import datetime

from rulewood.core.values import format_value
from rulewood.evaluation.metrics import ClassEvaluation, Evaluation
from rulewood.evaluation.risk_metrics import RiskBin, RiskMetrics

_METHOD_LABELS = {
    "holdout": "held-out rows",
    "cross-validation": "cross-validation",
    "training": "training rows",
    "table": "table",
}
_MAX_SUMMARY_CLASSES = 5
# The fractions of the rows for which the cumulative gains are given as text.
_SUMMARY_GAIN_FRACTIONS = (0.05, 0.1, 0.2, 0.5)

RISK_BIN_HEADINGS = ("Risk", "Rows", "Stated", "Observed", "95% interval")
MIXED_METHODS_NOTE = (
    "Scores in different columns were measured in different ways, so a difference between them is not a gain or a "
    "loss. Scores on the training rows are optimistic."
)


def format_percent(fraction: float | None) -> str:
    """Return a percentage with one decimal, such as "12.5%" for 0.125, or "-" for None."""
    return "-" if fraction is None else f"{fraction:.1%}"


def format_number(number: float | None) -> str:
    """Return `number` rounded to at least four significant digits, or "-" for None. Only extremes get an exponent."""
    if number is None:
        return "-"
    if 1e3 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number:.4g}"


def format_bytes(byte_count: float | None) -> str:
    """Return a size in decimal units from kB to TB, such as "1.5 MB", or "-" for None."""
    if byte_count is None:
        return "-"
    for unit, unit_bytes in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:.1f} {unit}"
    return f"{byte_count / 1e3:.1f} kB"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular `noun` or its regular plural, such as "1 rule" or "1,200 rules"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_rule_count(rule_count: int, override_count: int) -> str:
    """Return "12 rules", or "12 learned rules and 1 override". `rule_count` includes the overrides."""
    if not override_count:
        return format_count(rule_count, "rule")
    return f"{format_count(rule_count - override_count, 'learned rule')} and {format_count(override_count, 'override')}"


def format_row_weight(weight: float) -> str:
    """Return a weight in rows, which may be fractional, such as "1 row" or "2.5 rows"."""
    number = format_number(weight)
    return "1 row" if number == "1" else f"{number} rows"


def format_timestamp(timestamp: datetime) -> str:
    """Return `timestamp`, which must be in UTC, to the minute."""
    return f"{timestamp:%Y-%m-%d %H:%M} UTC"


def format_interval(interval: tuple[float, float]) -> str:
    """Return a confidence interval with three decimals, such as "0.701 to 0.762"."""
    return f"{interval[0]:.3f} to {interval[1]:.3f}"


def format_percent_range(limits: tuple[float, float]) -> str:
    """Return a range such as "3.0% to 5.5%", or one percentage if both limits round to it."""
    return " to ".join(dict.fromkeys(map(format_percent, limits)))


def format_method(method: str) -> str:
    """Return the label of an evaluation method, such as "held-out rows" for "holdout"."""
    return _METHOD_LABELS[method]


def format_score(auc: float | None, accuracy: float | None, rmse: float | None) -> str:
    """Return a version's main metrics. The accuracy follows the AUC, because an edited outcome changes only it."""
    if rmse is not None:
        return f"{format_number(rmse)} RMSE"
    accuracy_text = f"{format_percent(accuracy)} accuracy"
    return accuracy_text if auc is None else f"{auc:.3f} AUC, {accuracy_text}"


def format_risk_bin(risk_bin: RiskBin) -> list[str]:
    """Return a row of the calibration table, whose columns are `RISK_BIN_HEADINGS`."""
    return [
        format_percent_range((risk_bin.min_risk, risk_bin.max_risk)),
        f"{risk_bin.rows:,}",
        format_percent(risk_bin.stated),
        format_percent(risk_bin.observed),
        format_percent_range(risk_bin.interval),
    ]


def format_gains(risk: RiskMetrics, positive_label: str) -> str:
    """Return a sentence with a few points of the cumulative gains curve, which must not be empty."""
    points = [point for point in risk.gains if point.row_fraction in _SUMMARY_GAIN_FRACTIONS]
    row_fractions = ", ".join(f"{point.row_fraction:.0%}" for point in points)
    positive_fractions = ", ".join(f"{point.positive_fraction:.0%}" for point in points)
    return f"The riskiest {row_fractions} of the rows hold {positive_fractions} of those with {positive_label}."


def format_metric_comparison(before: Evaluation, after: Evaluation) -> list[tuple[str, str, str]]:
    """Return a (label, before, after) row for each main metric, with "-" where an evaluation lacks the metric.

    Metrics that were measured by different methods never share a row, where their difference would look like a gain.
    """
    columns = []
    for evaluation in (before, after):
        metrics = format_summary_metrics(evaluation)
        if before.method != after.method:
            method = metrics.pop("Measured on")
            metrics = {"Measured on": method} | {f"{label} ({method})": text for label, text in metrics.items()}
        columns.append(metrics)
    before_metrics, after_metrics = columns
    labels = before_metrics | after_metrics
    return [(label, before_metrics.get(label, "-"), after_metrics.get(label, "-")) for label in labels]


def format_summary_metrics(evaluation: Evaluation) -> dict[str, str]:
    """Return the main metrics as text, by label. Precision and recall are included for the largest classes."""
    metrics = {"Measured on": format_method(evaluation.method), "Rows": f"{evaluation.rows:,}"}
    if not isinstance(evaluation, ClassEvaluation):
        metrics["RMSE"] = format_number(evaluation.rmse)
        metrics["Mean absolute error"] = format_number(evaluation.mae)
        metrics["R²"] = format_number(evaluation.r2)
        if evaluation.interval_coverage is not None:
            metrics["Coverage of the 95% prediction interval"] = format_percent(evaluation.interval_coverage)
        return metrics
    accuracy = {"Accuracy": format_percent(evaluation.accuracy)}
    risk_metrics = _format_risk_metrics(evaluation)
    metrics |= risk_metrics | accuracy if evaluation.has_two_classes else accuracy | risk_metrics
    if evaluation.cost is not None:
        metrics["Cost per row"] = format_number(evaluation.cost)
    classes_by_size = sorted(evaluation.classes, key=lambda class_metrics: -class_metrics.rows)
    for class_metrics in classes_by_size[:_MAX_SUMMARY_CLASSES]:
        class_label = format_value(class_metrics.outcome)
        metrics[f"Precision of {class_label}"] = format_percent(class_metrics.precision)
        metrics[f"Recall of {class_label}"] = format_percent(class_metrics.recall)
    return metrics


def _format_risk_metrics(evaluation: ClassEvaluation) -> dict[str, str]:
    metrics = {} if evaluation.auc is None else {"AUC": f"{evaluation.auc:.3f}"}
    if risk := evaluation.risk:
        positive_label = format_value(evaluation.positive)
        metrics["Log loss"] = f"{risk.log_loss:.3f}"
        metrics[f"Stated rate of {positive_label}"] = format_percent(risk.calibration.stated)
        metrics[f"Observed rate of {positive_label}"] = format_percent(risk.calibration.observed)
        if risk.ks is not None:
            metrics["KS"] = f"{risk.ks:.3f}"
    return metrics
