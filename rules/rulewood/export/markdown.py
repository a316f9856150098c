"""Export a Markdown report for audits: the data, fields, method, metrics, rules and approvals."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rulewood.core.errors import format_list
from rulewood.core.schema import Field
from rulewood.core.values import decode_value, format_value
from rulewood.evaluation.action_totals import format_action_totals
from rulewood.evaluation.formatting import (
    RISK_BIN_HEADINGS,
    format_gains,
    format_interval,
    format_number,
    format_percent,
    format_risk_bin,
    format_summary_metrics,
)
from rulewood.evaluation.metrics import ClassEvaluation
from rulewood.evaluation.positive_class import find_positive_class
from rulewood.evaluation.report import describe_tuning
from rulewood.evaluation.risk_metrics import RiskMetrics
from rulewood.export.condition_text import UNSEEN_CATEGORY_NOTE
from rulewood.export.context import ExportContext
from rulewood.export.statistic_columns import list_statistic_columns
from rulewood.model.decision_policy import list_actions
from rulewood.model.manual_edits import MANUAL_EDIT_HEADINGS
from rulewood.model.rule_display import format_rule_statement

# Characters that could start markup, a link, a formula or an entity. An underscore inside a word and a less-than
# operator cannot, so they are not matched.
_MARKUP_PATTERN = re.compile(r"[\\`*\[\]|~$&#@]|<(?![= ])|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ALGORITHM_TITLES = {
    "tuned": "C4.5, tuned by cross-validation",
    "c45": "C4.5",
    "id3": "ID3",
    "cart": "CART",
    "auto": "A search among learners",
}
_NUMBER_FORMATTERS = {"count": "{:,}".format, "percent": format_percent, "number": format_number}
_MAX_CONFUSION_MATRIX_CLASSES = 20
_MAX_LISTED_CATEGORIES = 10
_MAX_LISTED_OPTION_VALUES = 100


def render_markdown(context: ExportContext) -> str:
    """Return the report."""
    sections = {
        "Data": _render_data_section(context),
        "Fields": _render_fields_section(context),
        "Method": _render_method_section(context),
        "Figures": _render_metrics_section(context),
        "Rules": _render_rules_section(context),
        "Manual changes": _render_manual_edits_section(context),
        "Approvals": _render_approvals_section(context),
    }
    blocks = [f"# {_escape_text(context.title)}", _escape_text(" ".join(context.build_header()))]
    for title, section_blocks in sections.items():
        if content := list(section_blocks):
            blocks += [f"## {title}", *content]
    return "\n\n".join(blocks) + "\n"


def _render_data_section(context: ExportContext) -> Iterator[str]:
    report = context.report
    metadata = {**context.provenance.metadata, "Target": context.tree_model.schema.target.name}
    rows = [
        *metadata.items(),
        ("Training rows", f"{report.training_rows:,}"),
        ("Held-out rows", f"{report.holdout_rows:,}"),
        ("Rows without a target", f"{report.skipped_rows:,}"),
    ]
    yield _render_table(["Item", "Value"], rows)


def _render_fields_section(context: ExportContext) -> Iterator[str]:
    schema = context.tree_model.schema
    importances = context.report.importance
    fields_by_name = {field.name: field for field in (*schema.fields, schema.target)}
    rows = []
    unused_names = []
    for column in context.report.columns:
        if column.name in context.report.unused_fields and not (column.reason or column.warnings):
            unused_names.append(column.name)
            continue
        if column.name in context.provenance.private_fields:
            # The reason and warnings are omitted too, because they may quote the field's values.
            values = "private"
            notes = ""
        else:
            values = _summarize_values(fields_by_name[column.name]) if column.name in fields_by_name else ""
            notes = "; ".join(filter(None, [column.reason, *column.warnings]))
        importance = format_percent(importances[column.name]) if column.name in importances else ""
        rows.append([column.name, column.role, column.kind or "", values, f"{column.missing:,}", importance, notes])
    headings = ["Column", "Role", "Kind", "Values", "Missing", "Importance", "Notes"]
    yield _render_table(headings, rows, numeric_headings=["Missing", "Importance"])
    if unused_names:
        yield _escape_text(f"Other fields, which no rule uses: {', '.join(unused_names)}.")


def _summarize_values(field: Field) -> str:
    if field.low is None or field.high is None:
        return format_list(map(format_value, field.categories), _MAX_LISTED_CATEGORIES)
    return f"{decode_value(field.kind, field.low)} to {decode_value(field.kind, field.high)}"


def _render_method_section(context: ExportContext) -> Iterator[str]:
    options = context.tree_model.options
    algorithm = options.algorithm
    if context.tree_model.schema.is_regression and algorithm not in ("tuned", "auto"):
        algorithm = "cart"
    method = _ALGORITHM_TITLES[algorithm]
    search = context.report.search
    if search and algorithm == "auto":
        method += f", which chose {search.chosen} by {search.metric}"
    yield _escape_text(f"{method}. Each path from the tree's root to a leaf is one rule.")
    if tuning_text := describe_tuning(context.report):
        yield _escape_text(tuning_text)
    if non_default_options := options.model_dump(exclude_defaults=True, exclude={"override"}):
        rows = [(name, _format_option_value(value)) for name, value in non_default_options.items()]
        yield _render_table(["Option", "Value"], rows)
    for note in context.report.notes:
        yield f"Note: {_escape_text(note)}"


def _format_option_value(value: object) -> str:
    return format_list(value, _MAX_LISTED_OPTION_VALUES) if isinstance(value, tuple) else format_value(value)


def _render_metrics_section(context: ExportContext) -> Iterator[str]:
    evaluation = context.report.evaluation
    for warning in evaluation.warnings:
        yield f"**Warning:** {_escape_text(warning)}"
    metrics = format_summary_metrics(evaluation)
    if isinstance(evaluation, ClassEvaluation):
        if risk := evaluation.risk:
            if risk.auc_interval:
                metrics["AUC, 95% interval"] = format_interval(risk.auc_interval)
            metrics["Log loss of always the training rate"] = f"{risk.baseline_log_loss:.3f}"
        metrics["Accuracy, 95% interval"] = " to ".join(map(format_percent, evaluation.interval))
        metrics[f"Accuracy of always {format_value(evaluation.majority)}"] = format_percent(evaluation.baseline)
    else:
        metrics["RMSE of always the mean"] = format_number(evaluation.baseline_rmse)
    yield _render_table(["Figure", "Value"], metrics.items(), numeric_headings=["Value"])
    if actions := list_actions(context.tree_model.options):
        headings, rows = format_action_totals(context.rules, actions, context.tree_model.schema.target.name, evaluation)
        yield _render_table(headings, rows, numeric_headings=headings[1:])
    positive_class = find_positive_class(context.tree_model.schema.target.name, evaluation)
    if positive_class and isinstance(evaluation, ClassEvaluation) and evaluation.risk:
        yield from _render_risk_metrics(evaluation.risk, positive_class.label)
    if isinstance(evaluation, ClassEvaluation) and len(evaluation.classes) <= _MAX_CONFUSION_MATRIX_CLASSES:
        yield _render_confusion_matrix(evaluation)


def _render_risk_metrics(risk: RiskMetrics, positive_label: str) -> Iterator[str]:
    yield _escape_text(f"The stated and the observed rate of {positive_label}, by risk:")
    yield _render_table(RISK_BIN_HEADINGS, map(format_risk_bin, risk.bins), numeric_headings=RISK_BIN_HEADINGS[1:])
    if risk.gains:
        yield _escape_text(format_gains(risk, positive_label))


def _render_confusion_matrix(evaluation: ClassEvaluation) -> str:
    class_names = [format_value(class_metrics.outcome) for class_metrics in evaluation.classes]
    headings = [f"Decided {name}" for name in class_names]
    rows = [
        [name, *(f"{count:,}" for count in counts)]
        for name, counts in zip(class_names, evaluation.confusion, strict=True)
    ]
    return _render_table(["Actual", *headings], rows, numeric_headings=headings)


def _render_rules_section(context: ExportContext) -> Iterator[str]:
    rules = context.rules
    columns = {
        "Id": [f"{rule.id} (override)" if rule.override else rule.id for rule in rules],
        "Rule": [format_rule_statement(rule.text, rule.action) for rule in rules],
    }
    if any(rule.unknown_note for rule in rules):
        yield f"Under Unknown values is what a rule's text omits about them. {UNSEEN_CATEGORY_NOTE}"
        columns["Unknown values"] = [rule.unknown_note or "" for rule in rules]
    if any(rule.node in context.edit_labels for rule in rules):
        columns["By hand"] = [context.edit_labels.get(rule.node, "") for rule in rules]
    statistic_columns = list_statistic_columns(context)
    for column in statistic_columns:
        format_statistic = _NUMBER_FORMATTERS[column.number_format]
        columns[column.title] = [format_statistic(column.get_value(rule)) for rule in rules]
    if annotations := context.provenance.annotations:
        columns["Remarks"] = [annotations.get(rule.id, "") for rule in rules]
    rows = zip(*columns.values(), strict=True)
    yield _render_table(list(columns), rows, numeric_headings=[column.title for column in statistic_columns])
    if selects := context.provenance.selects:
        yield "These statements return each rule's training and held-out rows from the source."
        # Each line of an indented code block is literal text, whatever it contains.
        lines = "\n\n".join(f"-- {rule.id}\n{selects[rule.id]};" for rule in rules).splitlines()
        yield "\n".join(f"    {line}" if line else "" for line in lines)


def _render_manual_edits_section(context: ExportContext) -> Iterator[str]:
    if context.manual_edits:
        yield _render_table(MANUAL_EDIT_HEADINGS, [edit.format_row() for edit in context.manual_edits])


def _render_approvals_section(context: ExportContext) -> Iterator[str]:
    approvals = context.provenance.approvals
    yield _render_table(["When", "Who", "What", "Why"], approvals) if approvals else "None are recorded."


def _render_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric_headings: Sequence[str] = ()) -> str:
    """Return a table in which the columns of `numeric_headings` are right-aligned."""
    lines = [
        map(_escape_text, headings),
        ["--:" if heading in numeric_headings else "---" for heading in headings],
        *(map(_escape_text, row) for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escape_text(text: str) -> str:
    if not text.isprintable():
        text = "".join(map(_make_printable, text))
    return _MARKUP_PATTERN.sub(r"\\\g<0>", text)


def _make_printable(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else repr(character)[1:-1]
