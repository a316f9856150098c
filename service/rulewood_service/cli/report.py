"""The text output for training reports, evaluations and column roles."""

from collections.abc import Sequence

from rulewood.core import format_list, format_value
from rulewood.data import Role
from rulewood.evaluation import (
    RISK_BIN_HEADINGS,
    ClassEvaluation,
    Evaluation,
    PositiveClass,
    RegressionEvaluation,
    Report,
    RiskMetrics,
    Search,
    describe_tuning,
    find_positive_class,
    format_count,
    format_gains,
    format_interval,
    format_number,
    format_percent,
    format_percent_range,
    format_risk_bin,
    format_rule_count,
)
from rulewood.model import MANUAL_EDIT_HEADINGS
from rulewood_service.cli.output import Printer
from rulewood_service.store.database import Store
from rulewood_service.workflows.registry.queries import (
    VersionDetail,
    convert_manual_changes,
    describe_version,
    list_rules,
    load_action_totals,
)

_IMPORTANCE_BAR_WIDTH = 20
_MAX_LISTED_UNUSED_FIELDS = 10
_MAX_RISKIEST_RULES = 10
# With more classes than this, the most frequent misclassifications are more readable than the confusion matrix.
_MAX_MATRIX_CLASSES = 10
_MAX_MISCLASSIFICATIONS = 10


def load_positive_class(store: Store, model: str, version_number: int) -> PositiveClass | None:
    """Return the positive class of a version, or None unless it has two classes."""
    version = describe_version(store, model, version_number)
    return find_positive_class(version.target, version.report.evaluation)


def print_report(store: Store, version: VersionDetail) -> None:
    """Print a version's summary, evaluation, model selection results, columns and notes."""
    printer = Printer()
    report = version.report
    options = version.spec.options
    _print_summary(printer, version)
    print_evaluation(printer, report.evaluation, find_positive_class(version.target, report.evaluation))
    if action_totals := load_action_totals(store, version):
        (action_heading, *numeric_headings), rows = action_totals
        printer.print_line()
        printer.print_table([action_heading, *(f">{heading}" for heading in numeric_headings)], rows)
    if isinstance(report.evaluation, ClassEvaluation) and (report.rare or options.cost or options.band):
        _print_riskiest_rules(printer, store, version, report.evaluation)
    if manual_edits := convert_manual_changes(version.manual_changes):
        printer.print_line()
        printer.print_line(("Manual changes", "bold"))
        printer.print_table(MANUAL_EDIT_HEADINGS, [edit.format_row() for edit in manual_edits])
    if tuning_text := describe_tuning(report):
        printer.print_line()
        printer.print_line(tuning_text)
    if report.search and options.algorithm == "auto":
        _print_model_selection(printer, report.search)
    _print_field_importance(printer, report)
    print_roles(printer, [role for role in report.columns if role.reason or role.warnings])
    for note in report.notes:
        printer.print_line()
        printer.print_line((note, "yellow"))


def print_evaluation(printer: Printer, evaluation: Evaluation, positive_class: PositiveClass | None) -> None:
    """Print classification or regression metrics, and how they compare with the baseline."""
    printer.print_line()
    if isinstance(evaluation, ClassEvaluation):
        _print_classification_metrics(printer, evaluation, positive_class)
    else:
        _print_regression_metrics(printer, evaluation)
    for warning in evaluation.warnings:
        printer.print_line()
        printer.print_line((warning, "yellow"))
    if isinstance(evaluation, ClassEvaluation):
        if positive_class and evaluation.risk and len(evaluation.risk.bins) > 1:
            _print_risk_bins(printer, evaluation.risk, positive_class)
        _print_confusion_matrix(printer, evaluation)


def _print_regression_metrics(printer: Printer, evaluation: RegressionEvaluation) -> None:
    other_metrics = f"mean absolute error {format_number(evaluation.mae)}"
    if evaluation.r2 is not None:
        other_metrics += f", R² {evaluation.r2:.3f}"
    method = _describe_method(evaluation)
    printer.print_line((f"RMSE {format_number(evaluation.rmse)}", "bold"), f" {method} ({other_metrics})")
    printer.print_line(f"Baseline {format_number(evaluation.baseline_rmse)} by always answering the mean")
    if evaluation.interval_coverage is not None:
        coverage = format_percent(evaluation.interval_coverage)
        printer.print_line((f"Coverage {coverage}", "bold"), " by the 95% prediction intervals")


def print_roles(printer: Printer, roles: Sequence[Role]) -> None:
    """Print a table of how training uses each column, followed by the columns' warnings."""
    rows = []
    for role in roles:
        missing_count = f"{role.missing:,}" if role.kind else ""
        rows.append([role.name, role.role, role.kind or "", missing_count, role.reason])
    printer.print_line()
    printer.print_table(["Column", "Role", "Kind", ">Missing", "Reason"], rows)
    warnings = [f"{role.name}: {warning}." for role in roles for warning in role.warnings]
    if warnings:
        printer.print_line()
    for warning in warnings:
        printer.print_line((warning, "yellow"), hanging_indent="  ")


def _print_summary(printer: Printer, version: VersionDetail) -> None:
    report = version.report
    rule_count = format_rule_count(version.rules, len(version.spec.options.override))
    row_count = format_count(report.training_rows, "row")
    printer.print_line(
        (f"{version.model} version {version.version}", "bold"),
        f": {rule_count} for {version.target}, from {row_count}, ",
        ("live", "green") if version.live else ("not live", "yellow"),
    )
    if report.skipped_rows:
        skipped_count = format_count(report.skipped_rows, "row")
        printer.print_line((f"{skipped_count} had no {version.target}, and were skipped.", "yellow"))


def _describe_method(evaluation: Evaluation) -> str:
    descriptions = {
        "holdout": f"on {format_count(evaluation.rows, 'held-out row')}",
        "cross-validation": "by cross-validation",
        "training": "on the training rows, which flatters it",
        "table": f"on {format_count(evaluation.rows, 'row')}",
    }
    return descriptions[evaluation.method]


def _print_risk_metrics(printer: Printer, evaluation: ClassEvaluation, positive_class: PositiveClass) -> None:
    risk = evaluation.risk
    if evaluation.auc is not None:
        details = ""
        if risk and risk.auc_interval:
            details = f" (95% interval {format_interval(risk.auc_interval)}), KS {risk.ks:.3f}"
        printer.print_line((f"AUC {evaluation.auc:.3f}", "bold"), f" {_describe_method(evaluation)}{details}")
    if risk:
        printer.print_line(
            (f"Log loss {risk.log_loss:.3f}", "bold"),
            f", against {risk.baseline_log_loss:.3f} by always stating the training rate",
        )
        calibration = risk.calibration
        printer.print_line(
            (f"Rate of {positive_class.label}", "bold"),
            f": {format_percent(calibration.stated)} stated, {format_percent(calibration.observed)} observed",
            f" (95% interval {format_percent_range(calibration.interval)})",
        )


def _print_risk_bins(printer: Printer, risk: RiskMetrics, positive_class: PositiveClass) -> None:
    printer.print_line()
    printer.print_table([f">{heading}" for heading in RISK_BIN_HEADINGS], map(format_risk_bin, risk.bins))
    if risk.gains:
        printer.print_line()
        printer.print_line(format_gains(risk, positive_class.label))


def _print_classification_metrics(
    printer: Printer, evaluation: ClassEvaluation, positive_class: PositiveClass | None
) -> None:
    if positive_class:
        _print_risk_metrics(printer, evaluation, positive_class)
    lower, upper = map(format_percent, evaluation.interval)
    printer.print_line(
        ("Accuracy ", "bold"),
        (format_percent(evaluation.accuracy), "bold"),
        f" {_describe_method(evaluation)} (95% interval {lower} to {upper})",
    )
    majority_class = format_value(evaluation.majority)
    printer.print_line(f"Baseline {format_percent(evaluation.baseline)} by always answering {majority_class}")
    if evaluation.auc is not None and not positive_class:
        positive_label = format_value(evaluation.positive)
        printer.print_line((f"AUC {evaluation.auc:.3f}", "bold"), f" for ranking {positive_label} above the rest")
    if evaluation.cost is not None:
        printer.print_line(
            (f"Cost {format_number(evaluation.cost)}", "bold"),
            f" per row, against {format_number(evaluation.baseline_cost)} for the best fixed answer",
        )


def _print_confusion_matrix(printer: Printer, evaluation: ClassEvaluation) -> None:
    """Print each class's precision and recall, with the confusion matrix or its largest off-diagonal cells."""
    class_names = [format_value(metrics.outcome) for metrics in evaluation.classes]
    include_matrix = len(class_names) <= _MAX_MATRIX_CLASSES
    headers = ["Actual", ">Rows", ">Precision", ">Recall"]
    if include_matrix:
        headers += [f">Decided {name}" for name in class_names]
    rows = []
    for name, metrics, counts in zip(class_names, evaluation.classes, evaluation.confusion, strict=True):
        row = [name, f"{metrics.rows:,}", format_percent(metrics.precision), format_percent(metrics.recall)]
        if include_matrix:
            row += [f"{count:,}" for count in counts]
        rows.append(row)
    printer.print_line()
    printer.print_table(headers, rows)
    if not include_matrix:
        _print_misclassifications(printer, class_names, evaluation.confusion)


def _print_misclassifications(printer: Printer, class_names: list[str], confusion: Sequence[Sequence[int]]) -> None:
    cells = [
        (count, class_names[actual_index], class_names[predicted_index])
        for actual_index, counts in enumerate(confusion)
        for predicted_index, count in enumerate(counts)
        if count and actual_index != predicted_index
    ]
    cells.sort(key=lambda cell: cell[0], reverse=True)
    rows = [[actual, predicted, f"{count:,}"] for count, actual, predicted in cells[:_MAX_MISCLASSIFICATIONS]]
    printer.print_line()
    printer.print_line("Commonest mistakes (--json has the whole confusion matrix)")
    printer.print_table(["Actual", "Decided", ">Rows"], rows)


def _print_riskiest_rules(printer: Printer, store: Store, version: VersionDetail, evaluation: ClassEvaluation) -> None:
    if evaluation.positive is None:
        return
    positive_class = PositiveClass(version.target, evaluation.positive)
    page = list_rules(store, version.model, version.version)
    rules = [rule for rule in page.items if not rule.empty]
    positive_count = sum(rule.training.class_counts[positive_class.value] for rule in rules)
    base_rate = positive_count / sum(rule.training.rows for rule in rules)
    rules.sort(key=lambda rule: rule.risk or 0, reverse=True)
    rows = []
    for rule in rules[:_MAX_RISKIEST_RULES]:
        training = positive_class.format_observations(rule.training.class_counts)
        holdout = positive_class.format_observations(rule.holdout.class_counts if rule.holdout else {})
        lift = (positive_class.compute_rate(rule.training) or 0) / (base_rate or 1)
        rows.append([format_percent(rule.risk), rule.action or "", training, f"{lift:.1f}", holdout, str(rule)])
    headers = [">Expected", "", ">Training", ">Lift", ">Held out", "Rule"]
    printer.print_line()
    printer.print_line(("Riskiest rules", "bold"), f", by expected rate of {positive_class.label}")
    printer.print_table(headers, rows)


def _print_model_selection(printer: Printer, search: Search) -> None:
    format_score = format_percent if search.metric == "accuracy" else format_number
    printer.print_line()
    printer.print_line((f"Chosen: {search.chosen}", "bold"), ", by cross-validation inside the training rows")
    trials_by_heading = {"At each size": search.curve, "Learner": search.learners, "Not readable": search.ensembles}
    for heading, trials in trials_by_heading.items():
        if not trials:
            continue
        rows = [[trial.learner, f"{trial.rules:,}", format_score(trial.score)] for trial in trials]
        printer.print_line()
        printer.print_table([heading, ">Rules", f">{search.metric}"], rows)


def _print_field_importance(printer: Printer, report: Report) -> None:
    unused_fields = report.unused_fields
    roles_by_name = {role.name: role for role in report.columns}
    rows = []
    for name, importance in report.importance.items():
        if name in unused_fields:
            continue
        role = roles_by_name[name]
        bar = "█" * round(importance * _IMPORTANCE_BAR_WIDTH)
        rows.append([name, role.kind, f"{role.missing:,}", format_percent(importance), bar])
    printer.print_line()
    if rows:
        printer.print_table(["Field", "Kind", ">Missing", ">Importance", ""], rows)
    if unused_fields:
        names = format_list(unused_fields, _MAX_LISTED_UNUSED_FIELDS)
        printer.print_line((f"  {format_count(len(unused_fields), 'field')} that no rule uses: {names}", "dim"))
