"""Export an Excel workbook with a decision table and each rule's statistics."""

from collections.abc import Sequence
from functools import cache
from io import BytesIO
from math import ceil
from typing import Any, NamedTuple

from xlsxwriter import Workbook

from rulewood.core.conditions import quote_if_needed
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.values import MAX_EXACT_INTEGER, Value, format_value
from rulewood.evaluation.action_totals import format_action_totals
from rulewood.evaluation.formatting import format_summary_metrics
from rulewood.export.condition_text import UNSEEN_CATEGORY_NOTE, ConditionText, ConditionTextBuilder
from rulewood.export.context import ExportContext
from rulewood.export.formats import ExportError
from rulewood.export.statistic_columns import list_statistic_columns
from rulewood.export.traversal import check_cell_count, iterate_table_rows
from rulewood.model.decision_policy import list_actions
from rulewood.model.manual_edits import MANUAL_EDIT_HEADINGS

_TABLE_DESCRIPTION = "A spreadsheet's decision table"
_HEADER_ROW_COUNT = 2  # The group names, and then the column headings.
# Excel's limits.
_MAX_RULES = 1_048_576 - _HEADER_ROW_COUNT
_MAX_CELL_LENGTH = 32_767
_MAX_ROW_HEIGHT_POINTS = 409
_MAX_INTEGER = MAX_EXACT_INTEGER / 10  # Excel keeps 15 significant digits.

_LINE_HEIGHT_POINTS = 15
_MAX_COLUMN_WIDTH = 55  # In characters.
_NUMBER_FORMATS = {"count": "#,##0", "percent": "0.0%", "number": "#,##0.00##"}
_FILL_COLORS_BY_GROUP = {"If": "#d3e6f4", "Then": "#d0ece3", "Figures": "#e3e6e5", "": "#e3e6e5"}
_NOTES = (
    "Read from the top: the first row whose conditions all hold is the record's rule. An empty cell always holds.",
    UNSEEN_CATEGORY_NOTE,
)


class _Column(NamedTuple):
    group: str
    heading: str
    values: list[Any]
    number_format: str = "General"


def render_xlsx(context: ExportContext) -> bytes:
    """Return the workbook, which has the sheets Rules and About, and Actions, Manual changes and SQL if they apply."""
    rule_count = len(context.rules)
    if rule_count > _MAX_RULES:
        raise ExportError(
            f"A spreadsheet holds at most {_MAX_RULES:,} rules, and the model has {rule_count:,}. "
            "Choose another format."
        )
    columns = _build_columns(context)
    buffer = BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        _write_rules_sheet(workbook, columns)
        _write_about_sheet(workbook, context)
        if actions := list_actions(context.tree_model.options):
            target_name = context.tree_model.schema.target.name
            totals = format_action_totals(context.rules, actions, target_name, context.report.evaluation)
            _write_text_sheet(workbook, "Actions", *totals)
        if context.manual_edits:
            rows = [edit.format_row() for edit in context.manual_edits]
            _write_text_sheet(workbook, "Manual changes", MANUAL_EDIT_HEADINGS, rows)
        if context.provenance.selects:
            _write_text_sheet(
                workbook, "SQL", ("Rule", "Its training and held-out rows"), [*context.provenance.selects.items()]
            )
    return buffer.getvalue()


def _build_columns(context: ExportContext) -> list[_Column]:
    rules = context.rules
    tree_model = context.tree_model
    condition_cells = _build_condition_cells(context)
    input_names = {field.name for field in context.input_fields.values()}
    columns = [_Column("", "Rule", [rule.id for rule in rules])]
    for name in context.report.importance:  # The most important field is first.
        if name in input_names:
            columns.append(_Column("If", name, [cells.get(name) for cells in condition_cells]))
    if tree_model.policy.band_actions:
        columns.append(_Column("Then", "Action", [rule.action for rule in rules]))
    columns.append(_Column("Then", tree_model.schema.target.name, [rule.outcome for rule in rules]))
    for statistic in list_statistic_columns(context):
        values = list(map(statistic.get_value, rules))
        columns.append(_Column("Figures", statistic.title, values, _NUMBER_FORMATS[statistic.number_format]))
    if tree_model.overrides:
        columns.append(_Column("", "Override", ["yes" if rule.override else None for rule in rules]))
    if any(rule.node in context.edit_labels for rule in rules):
        columns.append(_Column("", "By hand", [context.edit_labels.get(rule.node) for rule in rules]))
    if annotations := context.provenance.annotations:
        columns.append(_Column("", "Remarks", [annotations.get(rule.id) for rule in rules]))
    return columns


def _build_condition_cells(context: ExportContext) -> list[dict[str, str]]:
    """Return the condition text of each rule, by field name."""
    check_cell_count(context, _TABLE_DESCRIPTION)
    text_builder = ConditionTextBuilder(context.tree_model)

    @cache
    def format_cell(condition: EncodedCondition) -> tuple[str, str]:
        field = context.input_fields[condition.field_index]
        codes = condition.category_codes
        if codes and len(codes) == 1 and not condition.accepts_unknown:  # This avoids a pass over all categories.
            category = format_value(field.all_categories[min(codes)])
            return field.name, f"{quote_if_needed(field.name)} = {quote_if_needed(category)}"
        return field.name, text_builder.describe_encoded_condition(condition).format_standalone()

    # A table row has one merged condition for each field. It cannot hold surrogate conditions, and overrides keep
    # their conditions as they were written.
    rows_by_node = {}
    if not context.tree_model.tree.stand_ins:
        rows = iterate_table_rows(context, _TABLE_DESCRIPTION)
        rows_by_node = {rule.node: conditions for rule, conditions in rows if not rule.override}
    cells_by_rule = []
    for rule in context.rules:
        if rule.node in rows_by_node:
            cells_by_rule.append(dict(map(format_cell, rows_by_node[rule.node].values())))
        else:
            cells_by_rule.append(_join_conditions_by_field(text_builder.describe_rule(rule)))
    return cells_by_rule


def _join_conditions_by_field(conditions: list[ConditionText]) -> dict[str, str]:
    conditions_by_field: dict[str, list[ConditionText]] = {}
    for condition in conditions:
        conditions_by_field.setdefault(condition.field_name, []).append(condition)
    cells = {}
    for name, field_conditions in conditions_by_field.items():
        if len(field_conditions) == 1:
            cells[name] = field_conditions[0].format_standalone()
        else:
            cells[name] = " AND ".join(condition.format_operand() for condition in field_conditions)
    return cells


def _write_rules_sheet(workbook: Any, columns: list[_Column]) -> None:
    sheet = workbook.add_worksheet("Rules")
    for index, column in enumerate(columns):
        starts_group = index == 0 or column.group != columns[index - 1].group
        _write_column(workbook, sheet, index, column, starts_group)

    # LibreOffice does not fit a row's height to its wrapped text.
    rows = zip(*(column.values for column in columns), strict=True)
    for row_index, values in enumerate(rows, _HEADER_ROW_COUNT):
        max_length = max(len(value) for value in values if isinstance(value, str))
        if max_length > _MAX_COLUMN_WIDTH - 2:
            line_count = ceil(max_length / (_MAX_COLUMN_WIDTH - 8))
            sheet.set_row(row_index, min(_LINE_HEIGHT_POINTS * line_count, _MAX_ROW_HEIGHT_POINTS))

    heading_row_index = _HEADER_ROW_COUNT - 1
    last_row_index = heading_row_index + len(columns[0].values)
    sheet.freeze_panes(_HEADER_ROW_COUNT, 1)
    sheet.autofilter(heading_row_index, 0, last_row_index, len(columns) - 1)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0, heading_row_index)


def _write_column(workbook: Any, sheet: Any, index: int, column: _Column, starts_group: bool) -> None:
    is_numeric = column.group == "Figures"
    alignment = "right" if is_numeric else "left"
    group_style = {"bold": True, "bg_color": _FILL_COLORS_BY_GROUP[column.group], "align": alignment}
    heading_style = group_style | {"bottom": 1, "indent": 2 if is_numeric else 0}
    value_style = {
        "num_format": column.number_format,
        "align": alignment,
        "valign": "top",
        "text_wrap": True,
        "bold": column.group == "Then",
    }
    _write_cell(sheet, 0, index, column.group if starts_group else "", workbook.add_format(group_style))
    _write_cell(sheet, 1, index, column.heading, workbook.add_format(heading_style))

    max_length = max((len(value) for value in column.values if isinstance(value, str)), default=8)
    content_width = max(max_length, len(column.heading) + 4)
    sheet.set_column(index, index, min(content_width + 2, _MAX_COLUMN_WIDTH), workbook.add_format(value_style))
    for row_index, value in enumerate(column.values, _HEADER_ROW_COUNT):
        if value is not None:
            _write_cell(sheet, row_index, index, value)


def _write_about_sheet(workbook: Any, context: ExportContext) -> None:
    sheet = workbook.add_worksheet("About")
    sheet.set_column(0, 0, 28, workbook.add_format({"bold": True}))
    sheet.set_column(1, 1, 90)
    sheet.fit_to_pages(1, 0)
    header = context.build_header(notes=_NOTES)
    for row_index, line in enumerate(header):
        _write_cell(sheet, row_index, 0, line, workbook.add_format({"bold": row_index == 0}))
    properties = {**context.provenance.metadata, **format_summary_metrics(context.report.evaluation)}
    for number, warning in enumerate(context.report.evaluation.warnings, 1):
        properties[f"Warning {number}"] = warning
    for row_index, (name, text) in enumerate(properties.items(), len(header) + 1):
        _write_cell(sheet, row_index, 0, name[:_MAX_CELL_LENGTH])
        _write_cell(sheet, row_index, 1, text[:_MAX_CELL_LENGTH])


def _write_text_sheet(workbook: Any, name: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    sheet = workbook.add_worksheet(name)
    for row_index, row in enumerate([headings, *rows]):
        cell_format = workbook.add_format({"bold": row_index == 0, "valign": "top", "text_wrap": True})
        for column_index, text in enumerate(row):
            _write_cell(sheet, row_index, column_index, text[:_MAX_CELL_LENGTH], cell_format)
    for column_index, texts in enumerate(zip(headings, *rows, strict=True)):
        sheet.set_column(column_index, column_index, min(max(map(len, texts)) + 2, _MAX_COLUMN_WIDTH))


def _write_cell(sheet: Any, row_index: int, column_index: int, value: Value, cell_format: Any = None) -> None:
    """Write a number or a string. A string is never interpreted as a formula or a link."""
    if type(value) is float or (type(value) is int and abs(value) < _MAX_INTEGER):
        sheet.write_number(row_index, column_index, value, cell_format)
        return
    text = format_value(value)
    if len(text) > _MAX_CELL_LENGTH:
        raise ExportError(
            f"A spreadsheet's cell holds {_MAX_CELL_LENGTH:,} characters, and one here needs {len(text):,}: "
            f"{quote_if_needed(text[:60])}. Choose another format."
        )
    if text.startswith("<r>"):  # XlsxWriter would treat this as its own rich text markup.
        text = quote_if_needed(text)
    sheet.write_string(row_index, column_index, text, cell_format)
