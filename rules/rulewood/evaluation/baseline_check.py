"""Compare an evaluation with the baseline, which ignores every field, and explain a failure."""

from math import sqrt

import numpy as np

from rulewood.core.values import format_value
from rulewood.evaluation.formatting import format_count, format_interval, format_number, format_percent
from rulewood.evaluation.metrics import ClassEvaluation, Evaluation, RegressionEvaluation
from rulewood.evaluation.risk_metrics import RiskMetrics
from rulewood.model.rule import Z_95
from rulewood.model.tree_model import TreeModel

# An RMSE above this fraction of the baseline's explains under 2% of the variance.
_MAX_USEFUL_RMSE_RATIO = 0.99
# With fewer rows, or rows of the rarer of two classes, even a useful model is often within its sampling error.
_MIN_CONCLUSIVE_ROWS = 30
_SIZE_OPTIONS = ("max_rules", "max_conditions", "max_depth", "min_branch", "complexity")
_ADD_FIELDS_ADVICE = "Add fields that bear on the target or more rows, and check that no useful column is left out."


def add_baseline_warnings(evaluation: Evaluation, model: TreeModel) -> Evaluation:
    """Return `evaluation`, which measures `model`, with its `warnings`."""
    warnings = []
    if evidence := _describe_failure(evaluation, model):
        warnings.append(f"The rules do no better than the baseline: {evidence}. {_explain_failure(evaluation, model)}")
    elif isinstance(evaluation, ClassEvaluation) and evaluation.risk:
        warnings += _list_two_class_warnings(evaluation, evaluation.risk, model)
    return evaluation.model_copy(update={"warnings": tuple(warnings)})


def _describe_failure(evaluation: Evaluation, model: TreeModel) -> str | None:
    """Return the evidence that the rules are no better than the baseline, or None if there is none."""
    if isinstance(evaluation, RegressionEvaluation):
        if evaluation.rmse < _MAX_USEFUL_RMSE_RATIO * evaluation.baseline_rmse:
            return None
        return f"their RMSE is {format_number(evaluation.rmse)}, against {format_number(evaluation.baseline_rmse)}"
    if evaluation.risk:
        interval = evaluation.risk.auc_interval
        if interval is None or interval[0] > 0.5:
            return None
        return f"their AUC is {evaluation.auc:.3f} (95% interval {format_interval(interval)}), and chance gives 0.5"
    if evaluation.cost is not None:
        return _describe_cost_failure(evaluation)
    if model.options.class_weight:
        return _describe_recall_failure(evaluation)
    return _describe_accuracy_failure(evaluation)


def _describe_cost_failure(evaluation: ClassEvaluation) -> str | None:
    cost, baseline_cost = evaluation.cost, evaluation.baseline_cost
    if cost is None or baseline_cost is None or cost < baseline_cost:
        return None
    return f"they cost {format_number(cost)} per row, against {format_number(baseline_cost)} for the best fixed answer"


def _describe_recall_failure(evaluation: ClassEvaluation) -> str | None:
    """Compare the mean recall with chance, because class weights give up accuracy by design."""
    recalls = [metrics.recall for metrics in evaluation.classes if metrics.recall is not None]
    if sum(recalls) > 1 or len(recalls) == 1:
        return None
    mean_recall = format_percent(sum(recalls) / len(recalls))
    return f"their mean recall is {mean_recall}, and chance gives {format_percent(1 / len(recalls))}"


def _describe_accuracy_failure(evaluation: ClassEvaluation) -> str | None:
    """Apply McNemar's test to the rows on which only the rules, or only the baseline, are correct."""
    majority_index = [metrics.outcome for metrics in evaluation.classes].index(evaluation.majority)
    correct_counts = [counts[index] for index, counts in enumerate(evaluation.confusion)]
    win_count = sum(correct_counts) - correct_counts[majority_index]
    loss_count = evaluation.classes[majority_index].rows - correct_counts[majority_index]
    if win_count - loss_count > Z_95 * sqrt(win_count + loss_count):
        return None
    evidence = f"their accuracy is {format_percent(evaluation.accuracy)}, against {format_percent(evaluation.baseline)}"
    return f"{evidence}, a difference within the sampling error" if win_count > loss_count else evidence


def _explain_failure(evaluation: Evaluation, model: TreeModel) -> str:
    """Return the likeliest cause of a failure, and what to try."""
    options = model.options
    if len(model.rule_nodes) == 1:
        cause = "There is only one rule, so every record gets the same answer."
        if size_options := [name for name in _SIZE_OPTIONS if getattr(options, name)]:
            return f"{cause} Try without {' and '.join('--' + name.replace('_', '-') for name in size_options)}."
        if options.uses_search:
            return f"{cause} No split predicted the target well enough to be kept. {_ADD_FIELDS_ADVICE}"
        return f"{cause} Algorithm {options.algorithm} kept no split; try --algorithm tuned."
    row_count, row_description = _count_limiting_rows(evaluation)
    if row_count < _MIN_CONCLUSIVE_ROWS:
        return f"They were measured on only {row_description}, too few to tell a pattern from chance. Add more rows."
    if evaluation.method == "table":
        return "These rows may differ from the training rows. Compare with the training report, and retrain if they do."
    cause = "Their splits mostly fit noise in the training rows."
    if options.uses_search:
        return f"{cause} {_ADD_FIELDS_ADVICE}"
    return f"{cause} Try --algorithm tuned, which keeps only the splits that hold in cross-validation."


def _count_limiting_rows(evaluation: Evaluation) -> tuple[int, str]:
    """Return the number of rows that determines the sampling error, and a description of those rows."""
    if isinstance(evaluation, ClassEvaluation) and evaluation.risk:
        rarer_class = min(evaluation.classes[:2], key=lambda metrics: metrics.rows)
        row_count = rarer_class.rows
        return row_count, f"{format_count(row_count, 'row')} of class {format_value(rarer_class.outcome)}"
    return evaluation.rows, format_count(evaluation.rows, "row")


def _list_two_class_warnings(evaluation: ClassEvaluation, risk: RiskMetrics, model: TreeModel) -> list[str]:
    """Return the warnings for a model whose ranking did not fail, but whose probabilities or decisions may."""
    if risk.auc_interval is None:
        return ["The rules could not be compared with the baseline, because that needs rows of both classes."]
    warnings = []
    if risk.log_loss_reduction_interval[1] < 0:
        advice = "Retrain on rows like these." if evaluation.method == "table" else "Try a larger --min-branch."
        if not model.options.uses_search:
            advice = "Try --algorithm tuned, which calibrates them."
        warnings.append(
            f"The rules rank rows better than chance, but their probabilities are worse than the baseline's: the log "
            f"loss is {risk.log_loss:.3f}, against {risk.baseline_log_loss:.3f}. {advice}"
        )
    if model.policy.band_actions:
        return warnings  # Callers act on the bands, so the decided class matters little.
    decided_indices = np.flatnonzero(np.sum(evaluation.confusion, axis=0))
    if len(decided_indices) == 1:
        decided_class = format_value(evaluation.classes[decided_indices[0]].outcome)
        warnings.append(
            f"The rules rank rows better than chance, but they decide {decided_class} for all of them, at risks from "
            f"{format_percent(risk.calibration.min_risk)} to {format_percent(risk.calibration.max_risk)}. To act on "
            "the ranking, set bands with --band ACTION=RISK, or price the errors with --cost ACTUAL:DECIDED=COST."
        )
    elif evidence := _describe_cost_failure(evaluation):
        warnings.append(f"The rules rank rows better than chance, but {evidence}. {_ADD_FIELDS_ADVICE}")
    return warnings
