"""Measure a model: metrics, training reports, paired comparisons of versions, and drift detection."""

lazy from rulewood.evaluation.action_totals import format_action_totals
lazy from rulewood.evaluation.batch_evaluator import BatchEvaluator, RuleEvaluation
lazy from rulewood.evaluation.data_profile import (
    MIN_LOAD_ROWS,
    DataProfile,
    build_data_profile,
    find_data_problems,
    find_load_problems,
    list_exempt_columns,
    select_new_rows,
    split_into_loads,
)
lazy from rulewood.evaluation.drift import (
    MIN_DRIFT_SAMPLE_SIZE,
    DriftStatistic,
    Signal,
    SignalKind,
    build_drift_signals,
    compute_bin_drift,
    compute_proportion_drift,
    compute_rmse_drift,
    compute_stability_index,
)
lazy from rulewood.evaluation.formatting import (
    MIXED_METHODS_NOTE,
    RISK_BIN_HEADINGS,
    format_bytes,
    format_count,
    format_gains,
    format_interval,
    format_method,
    format_metric_comparison,
    format_number,
    format_percent,
    format_percent_range,
    format_risk_bin,
    format_row_weight,
    format_rule_count,
    format_score,
    format_timestamp,
)
lazy from rulewood.evaluation.histograms import Histogram, TreeSegments, build_histograms
lazy from rulewood.evaluation.metrics import ClassEvaluation, Evaluation, RegressionEvaluation
lazy from rulewood.evaluation.paired_comparison import Contest, Score, VersionPredictions, compare_predictions
lazy from rulewood.evaluation.positive_class import PositiveClass, find_positive_class
lazy from rulewood.evaluation.predictions import decode_scores, predict_records, predict_table
lazy from rulewood.evaluation.report import Report, Search, describe_tuning
lazy from rulewood.evaluation.risk_metrics import RiskMetrics
lazy from rulewood.evaluation.simulated_targets import simulate_targets
lazy from rulewood.evaluation.skill import get_reported_skill, measure_skill

__all__ = [
    "MIN_DRIFT_SAMPLE_SIZE",
    "MIN_LOAD_ROWS",
    "MIXED_METHODS_NOTE",
    "RISK_BIN_HEADINGS",
    "BatchEvaluator",
    "ClassEvaluation",
    "Contest",
    "DataProfile",
    "DriftStatistic",
    "Evaluation",
    "Histogram",
    "PositiveClass",
    "RegressionEvaluation",
    "Report",
    "RiskMetrics",
    "RuleEvaluation",
    "Score",
    "Search",
    "Signal",
    "SignalKind",
    "TreeSegments",
    "VersionPredictions",
    "build_data_profile",
    "build_drift_signals",
    "build_histograms",
    "compare_predictions",
    "compute_bin_drift",
    "compute_proportion_drift",
    "compute_rmse_drift",
    "compute_stability_index",
    "decode_scores",
    "describe_tuning",
    "find_data_problems",
    "find_load_problems",
    "find_positive_class",
    "format_action_totals",
    "format_bytes",
    "format_count",
    "format_gains",
    "format_interval",
    "format_method",
    "format_metric_comparison",
    "format_number",
    "format_percent",
    "format_percent_range",
    "format_risk_bin",
    "format_row_weight",
    "format_rule_count",
    "format_score",
    "format_timestamp",
    "get_reported_skill",
    "list_exempt_columns",
    "measure_skill",
    "predict_records",
    "predict_table",
    "select_new_rows",
    "simulate_targets",
    "split_into_loads",
]
