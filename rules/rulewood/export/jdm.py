"""Export to GoRules JDM: an expression node that parses the record, followed by a first-hit decision table.

The expressions are in the language of ZEN, the GoRules engine.
"""

import json
from collections.abc import Iterable
from decimal import Decimal
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any

from rulewood.core.conditions import Bound
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.schema import Field
from rulewood.core.values import Value, format_value
from rulewood.export.context import ExportContext
from rulewood.export.decision_table import format_interval, select_category_literals
from rulewood.export.field_parsing import (
    CATEGORY_MISSING_TOKENS,
    DATETIME_PARTS_PATTERN,
    DATETIME_PATTERN,
    NUMBER_PATTERN,
    get_value_type,
    list_match_keys,
    list_missing_tokens,
    list_numeric_spellings,
    list_text_codes,
)
from rulewood.export.formats import ExportError
from rulewood.export.syntax import format_decimal, make_identifiers
from rulewood.export.traversal import ExecutableRow, iterate_executable_rows

# ZEN's numbers are 96-bit decimals.
_MAX_DECIMALS = 28
_MAX_NUMBER = 2**96 - 1
# ZEN has no other way to raise an error.
_RAISE_ERROR = "number('unreadable')"
_NODE_SPACING = 300
_COLUMN_NAME_SUFFIXES = {"date": " (yyyymmdd)", "timestamp": " (yyyymmddhhmmss in UTC)"}
_DELETE_TIME_SEPARATORS = str.maketrans("", "", "-T:")
_CASE_FOLDING_NOTE = "in any case and with outer spaces, but not in another Unicode form"
_NOTES = (
    "A value that cannot be read is an error. The result is empty for a record that the model rejects.",
    f"ZEN reads a number to {_MAX_DECIMALS} decimal places.",
    "In Python, pass a record as JSON text: zen-engine rounds the floats of a dict to 16 digits.",
)


def render_jdm(context: ExportContext) -> str:
    """Return the decision graph as JSON text."""
    rows = iterate_executable_rows(context, "A JDM decision table")
    fields = context.input_fields
    identifiers = make_identifiers({index: field.name for index, field in fields.items()})
    # The prefix avoids collisions with ZEN's keywords and functions.
    variable_names = {index: f"in_{identifier}" for index, identifier in identifiers.items()}
    category_literals = {index: _list_category_literals(field) for index, field in fields.items()}

    rules = _build_rules(context, rows, variable_names, category_literals)
    inputs = []
    expressions = []
    for index, field in fields.items():
        name = variable_names[index]
        inputs.append({"id": name, "name": field.name + _COLUMN_NAME_SUFFIXES.get(field.kind, ""), "field": name})
        expressions.append({"id": name, "key": name, "value": _render_field_value(field, category_literals[index])})
    for index, field in context.unseen_guard_fields.items():
        name = _format_unseen_column_id(index)
        is_unseen = _render_unseen_check(field, category_literals[index])
        inputs.append({"id": name, "name": f"{field.name} is unseen", "field": name})
        expressions.append({"id": name, "key": name, "value": is_unseen})
    outputs = [{"id": name, "name": name, "field": name} for name in context.output_names]
    table = {"hitPolicy": "first", "inputs": inputs, "outputs": outputs, "rules": rules}

    nodes = [
        _build_node(0, "Request", "inputNode", {}),
        _build_node(1, "Read", "expressionNode", {"expressions": expressions}),
        _build_node(2, "Rules", "decisionTableNode", table),
        _build_node(3, "Response", "outputNode", {}),
    ]
    edges = [
        {"id": f"{source_id}-{target_id}", "type": "edge", "sourceId": source_id, "targetId": target_id}
        for source_id, target_id in pairwise(node["id"] for node in nodes)
    ]
    graph = {
        "contentType": "application/vnd.gorules.decision",
        "description": context.build_header(case_folding_note=_CASE_FOLDING_NOTE, notes=_NOTES),
        "nodes": nodes,
        "edges": edges,
    }
    return json.dumps(graph, ensure_ascii=False) + "\n"


def _build_node(index: int, name: str, node_type: str, content: dict[str, Any]) -> dict[str, Any]:
    position = {"x": _NODE_SPACING * index, "y": 100}
    return {"id": name, "name": name, "type": node_type, "position": position, "content": content}


def _build_rules(
    context: ExportContext,
    rows: Iterable[ExecutableRow],
    variable_names: dict[int, str],
    category_literals: dict[int, list[list[str]]],
) -> list[dict[str, str]]:
    """Return the cells of each table row, by column id."""

    @cache
    def render_input_cell(condition: EncodedCondition) -> str:
        index = condition.field_index
        return _render_condition(condition, context.input_fields[index], category_literals[index])

    render_output_cell = lru_cache(maxsize=None, typed=True)(_render_output)
    unseen_column_ids = map(_format_unseen_column_id, context.unseen_guard_fields)
    empty_cells = dict.fromkeys([*variable_names.values(), *unseen_column_ids, *context.output_names], "")
    rules = []
    for row in rows:
        cells = {"_id": row.id, **empty_cells}
        for index, condition in row.conditions.items():
            cells[variable_names[index]] = render_input_cell(condition)
        for index in row.unseen_fields:
            cells[_format_unseen_column_id(index)] = "false"
        if row.rule:
            for name, value in context.get_rule_outputs(row.rule).items():
                cells[name] = render_output_cell(name, value)
        rules.append(cells)
    return rules


def _format_unseen_column_id(field_index: int) -> str:
    return f"unseen_{field_index}"


def _render_unseen_check(field: Field, category_literals: list[list[str]]) -> str:
    """Return an expression that is true if the value is neither missing nor a category of the field."""
    text = f"trim(string($root[{_render_literal(field.name)}]))"
    # The text of an absent value is "null", which is one of the tokens.
    missing_tokens = _render_array(map(_render_literal, CATEGORY_MISSING_TOKENS))
    return f"({_render_field_value(field, category_literals)}) == null and {text} not in {missing_tokens}"


def _render_condition(condition: EncodedCondition, field: Field, category_literals: list[list[str]]) -> str:
    # The null test comes first, because comparing null is an error, and a cell with an error does not match.
    tests = ["null"] if condition.accepts_unknown else []
    if condition.category_codes is not None:
        literals, negated = select_category_literals(condition, category_literals)
        if literals:
            operator = "not in" if negated else "in"
            tests.append(f"{operator} {_render_array(literals)}")
        elif negated:
            tests.append("!= null")
    elif condition.accepts_known_values:
        tests.append(format_interval(condition, field, _render_bound) or "!= null")
    return ", ".join(tests)


def _render_bound(field: Field, bound: Bound) -> str:
    """Return a numeric literal. Times are compared as numbers of the form yyyymmdd or yyyymmddhhmmss."""
    if field.kind == "number":
        return _render_literal(bound)
    return str(bound).translate(_DELETE_TIME_SEPARATORS).lstrip("0")


def _render_output(name: str, value: Value | None) -> str:
    # Only the decision must be exact. A standard deviation may consist of rounding error alone.
    if isinstance(value, float) and name != "decision":
        value = round(value, _MAX_DECIMALS)
    return _render_literal(value)


def _list_category_literals(field: Field) -> list[list[str]]:
    """Return the literals that match each category, by code."""
    if get_value_type(field) == "text":
        return [list(map(_render_literal, match_keys)) for match_keys in list_match_keys(field)]
    return [[_render_literal(category)] for category in field.all_categories]


def _render_field_value(field: Field, category_literals: list[list[str]]) -> str:
    """Return an expression for the value that the table tests, which is null if the value is unknown."""
    raw = f"$root[{_render_literal(field.name)}]"
    text = f"trim(string({raw}))"
    known_values = _render_array(chain.from_iterable(category_literals))
    is_numeral = f"matches({text}, '{NUMBER_PATTERN}')"
    missing_tokens = _render_array(map(_render_literal, list_missing_tokens(field)))
    missing_branch = f"lower({text}) in {missing_tokens} ? null"

    # The result is a chain of conditional operators, whose last branch is the default.
    match get_value_type(field):
        case "text":
            key = _render_match_key(field, raw, text)
            branches = [f"{raw} != null and {key} in {known_values} ? {key}", "null"]
        case "code":
            branches = [f"{raw} == {literal} ? {literal}" for literal in map(_render_literal, list_text_codes(field))]
            branches += [f"{is_numeral} and number({text}) in {known_values} ? number({text})", "null"]
        case "boolean":
            branches = [
                f"lower({text}) in {_render_array(map(_render_literal, match_keys))} ? {format_value(category)}"
                for match_keys, category in zip(list_match_keys(field), field.all_categories, strict=True)
            ]
            branches += [missing_branch, _RAISE_ERROR]
        case "number":
            number_branch = f"type({raw}) == 'number' ? {raw}"
            branches = [number_branch, missing_branch, f"{is_numeral} ? number({text})", _RAISE_ERROR]
        case "date" | "timestamp":
            time_branch = f"matches({text}, '{DATETIME_PATTERN}') ? {_render_time_as_number(field, text)}"
            branches = [missing_branch, time_branch, _RAISE_ERROR]
    return " : ".join(branches)


def _render_match_key(field: Field, raw: str, text: str) -> str:
    key = f"string({raw})" if field.exact else f"lower({text})"
    if not list_numeric_spellings(field):
        return key
    # ZEN prints the number 2.0 with its trailing zero, and it must match the category 2.
    shortest_form = f"extract(string({raw}), '^(.*?)[.]?0*$')[1]"
    return f"(type({raw}) == 'number' and contains(string({raw}), '.') ? {shortest_form} : {key})"


def _render_time_as_number(field: Field, text: str) -> str:
    # ZEN parses only a subset of ISO 8601, so the groups of DATETIME_PARTS_PATTERN are reassembled in that form.
    iso_text = "#[1]"
    time_format = "%Y%m%d"
    if field.kind == "timestamp":
        hour, minute, second, offset_hours, offset_minutes = (
            f"(#[{group}] == '' ? '00' : #[{group}])" for group in (2, 3, 4, 7, 8)
        )
        iso_text += f" + 'T' + {hour} + ':' + {minute} + ':' + {second} + '.' + #[5] + '0'"
        iso_text += f" + (#[6] == '-' ? '-' : '+') + {offset_hours} + ':' + {offset_minutes}"
        time_format += "%H%M%S%.6f"
    digits = f"d({iso_text}, 'UTC').tz('UTC').format('{time_format}')"
    return f"map([extract({text}, '{DATETIME_PARTS_PATTERN}')], number({digits}))[0]"


def _render_array(literals: Iterable[str]) -> str:
    return f"[{', '.join(literals)}]"


def _render_literal(value: Value | None) -> str:
    if isinstance(value, str):
        return _render_string(value)
    if isinstance(value, bool):
        return format_value(value)
    numeral = format_decimal(value)
    _, _, decimals = numeral.partition(".")
    if len(decimals) > _MAX_DECIMALS or abs(Decimal(numeral)) > _MAX_NUMBER:
        raise ExportError(
            f"JDM cannot express this model exactly: it needs the number {value}, and ZEN holds {_MAX_DECIMALS} "
            f"decimal places and nothing above {_MAX_NUMBER:.1e}. Choose another format, or rescale the column."
        )
    return numeral


def _render_string(text: str) -> str:
    """Return a string expression. ZEN has no escapes, so text with both kinds of quote becomes a concatenation."""
    if '"' in text and "'" not in text:
        return f"'{text}'"
    return '"' + text.replace('"', '" + \'"\' + "') + '"'
