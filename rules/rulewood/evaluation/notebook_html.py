"""Render a rule set as an HTML table for Jupyter notebooks."""

from collections.abc import Sequence
from html import escape

from rulewood.core.values import format_value
from rulewood.evaluation.formatting import format_count, format_rule_count
from rulewood.evaluation.metrics import ClassEvaluation, Evaluation
from rulewood.evaluation.positive_class import PositiveClass, find_positive_class
from rulewood.evaluation.report import Report, describe_tuning
from rulewood.model.manual_edits import iterate_manual_edits
from rulewood.model.rule import Rule
from rulewood.model.rule_display import MANUAL_LABEL
from rulewood.model.tree_model import TreeModel

_MAX_DISPLAYED_RULES = 30
_METHOD_PHRASES = {"holdout": "on held-out rows", "cross-validation": "by cross-validation"}


def render_ruleset_html(rules: Sequence[Rule], tree_model: TreeModel, report: Report) -> str:
    """Return a headline, a table of the rules with the most training rows, and the report's notes.

    The HTML sets no colours, so that it works with both light and dark themes.
    """
    schema = tree_model.schema
    displayed_rules = sorted(rules, key=lambda rule: -rule.training.rows)[:_MAX_DISPLAYED_RULES]
    headers = ["If", schema.target.name]
    if rules[0].action is not None:
        headers.insert(1, "Action")
    positive_class = find_positive_class(schema.target.name, report.evaluation)
    if positive_class:
        headers += ["Rows", f"Rate of {positive_class.label}", "Expected rate"]
    else:
        headers += ["Rows", "Spread"] if schema.is_regression else ["Rows", "Correct", "Lift"]
    header_row = _render_row("th", [_escape_text(header) for header in headers])
    rule_rows = "".join(_render_row("td", _render_rule_cells(rule, positive_class)) for rule in displayed_rules)

    notes = [*report.evaluation.warnings, *report.notes]
    if tuning_text := describe_tuning(report):
        notes.append(tuning_text)
    notes += [f"By hand: {edit.description}" for edit in iterate_manual_edits(tree_model)]
    if omitted_count := len(rules) - len(displayed_rules):
        notes.append(f"And {format_count(omitted_count, 'smaller rule')} in .rules")
    note_paragraphs = "".join(f"<p>{_escape_text(note)}</p>" for note in notes)

    title = f"{format_rule_count(len(rules), len(tree_model.overrides))} for {_escape_text(schema.target.name)}"
    return (
        f"<div><p><b>{title}</b>: {_format_headline(report.evaluation)}</p>"
        f'<table style="border-collapse:collapse">{header_row}{rule_rows}</table>'
        f"{note_paragraphs}</div>"
    )


def _format_headline(evaluation: Evaluation) -> str:
    method_phrase = _METHOD_PHRASES.get(evaluation.method, "on the training rows")
    if isinstance(evaluation, ClassEvaluation):
        metrics = []
        if evaluation.has_two_classes and evaluation.auc is not None:
            metrics.append(f"AUC {evaluation.auc:.3f}")
        if risk := evaluation.risk:
            metrics.append(f"log loss {risk.log_loss:.3f} (baseline {risk.baseline_log_loss:.3f})")
            metrics.append(f"stated rate {risk.calibration.stated:.1%} (observed {risk.calibration.observed:.1%})")
        metrics.append(f"accuracy {evaluation.accuracy:.1%} (baseline {evaluation.baseline:.1%})")
        return f"{', '.join(metrics)} {method_phrase}"
    metrics = [f"RMSE {evaluation.rmse:,.4g} (baseline {evaluation.baseline_rmse:,.4g})"]
    if evaluation.interval_coverage is not None:
        metrics.append(f"interval coverage {evaluation.interval_coverage:.1%}")
    return f"{', '.join(metrics)} {method_phrase}"


def _render_rule_cells(rule: Rule, positive_class: PositiveClass | None) -> list[str]:
    conditions = " <small>AND</small> ".join(_escape_text(condition.text) for condition in rule.conditions)
    if rule.unknown_note:
        conditions += f"<br><small>{_escape_text(rule.unknown_note)}</small>"
    decision, *predictions = [
        _escape_text(format_value(value)) for value in (rule.action, rule.outcome) if value is not None
    ]
    manual_label = f"<br><small>{MANUAL_LABEL}</small>" if rule.manual else ""
    cells = [conditions or "always", f"<b>{decision}</b>{manual_label}", *predictions]
    statistics = rule.training
    cells.append(f"{statistics.rows:,}")
    if positive_class:
        cells += [_format_optional(rate, ".1%") for rate in (positive_class.compute_rate(statistics), rule.risk)]
    elif rule.confidence is None:
        cells.append(_format_optional(statistics.spread, ",.3g"))
    else:
        cells += [_format_optional(statistics.precision, ".1%"), _format_optional(statistics.lift, ".2f")]
    return cells


def _format_optional(number: float | None, format_spec: str) -> str:
    return "" if number is None else format(number, format_spec)


def _render_row(cell_tag: str, cells: list[str]) -> str:
    """Return a table row in which the conditions and the outcome are left-aligned, and the rest right-aligned."""
    elements = []
    for column_index, cell in enumerate(cells):
        alignment = "left" if column_index < 2 else "right"
        elements.append(f'<{cell_tag} style="text-align:{alignment};padding:3px 10px">{cell}</{cell_tag}>')
    return f"<tr>{''.join(elements)}</tr>"


def _escape_text(text: str) -> str:
    """Escape HTML markup and dollar signs. A notebook would render the text between two dollar signs as LaTeX."""
    return escape(text).replace("$", "<span>$</span>")
