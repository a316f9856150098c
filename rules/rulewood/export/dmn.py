"""Export to DMN 1.3: one decision with a first-hit table, whose input expressions parse the record."""

from collections.abc import Iterable
from functools import cache, lru_cache

from rulewood.core.conditions import quote_if_needed
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.schema import Field
from rulewood.core.values import Value
from rulewood.export import feel
from rulewood.export.context import ExportContext
from rulewood.export.field_parsing import CASE_FOLDING_NOTE, can_be_invalid, get_value_type, list_text_codes
from rulewood.export.syntax import (
    XML_DECLARATION,
    escape_xml_text,
    render_block_element,
    render_element,
    reserve_unique_name,
)
from rulewood.export.traversal import ExecutableRow, iterate_executable_rows

_NAMESPACE = "https://www.omg.org/spec/DMN/20191111/MODEL/"
_INPUT_TYPES = {
    "number": "number",
    "date": "date",
    "timestamp": "string",
    "text": "string",
    "code": "number",
    "boolean": "boolean",
}
_OUTPUT_TYPES: dict[type, str] = {str: "string", bool: "boolean"}  # Every other output is a number.
_NULL_RESULT_NOTE = "The result is null for a record that the model rejects, or that has a value which cannot be read."


def render_dmn(context: ExportContext) -> str:
    """Return the DMN document."""
    rows = iterate_executable_rows(context, "A DMN decision table")
    field_names = [field.name for field in context.input_fields.values()]
    variable_names = [name for name in field_names if feel.is_valid_name(name)]
    nested_names = [name for name in field_names if not feel.is_valid_name(name)]
    notes = [_NULL_RESULT_NOTE]
    if any(guard.errors for guard in context.tree_model.override_guards.values()):
        notes.append("If an override rejects the record, every output in the result is null instead.")
    if nested_names:
        variable_names.append(feel.FIELDS_CONTEXT)
        name_list = ", ".join(map(quote_if_needed, nested_names))
        notes.append(f"These are not FEEL names, so they go in the context {feel.FIELDS_CONTEXT}: {name_list}.")

    preferred_name = context.model_name if feel.is_valid_name(context.model_name) else "Decision"
    decision_name = reserve_unique_name(preferred_name, {name.lower() for name in variable_names})
    table = _render_table(context, rows, has_fields_context=bool(nested_names))
    header = context.build_header(case_folding_note=CASE_FOLDING_NOTE, notes=notes)
    return XML_DECLARATION + render_block_element(
        "definitions",
        render_element("description", escape_xml_text("\n".join(header))),
        *(_render_input_data(index, name) for index, name in enumerate(variable_names)),
        _render_decision(decision_name, len(variable_names), table),
        xmlns=_NAMESPACE,
        id="definitions",
        name=decision_name,
        namespace="urn:rulewood",
        exporter="Rulewood",
    )


def _render_input_data(index: int, name: str) -> str:
    variable = render_element("variable", name=name, typeRef="Any")
    return render_element("inputData", variable, id=f"input_{index}", name=name)


def _render_decision(name: str, input_count: int, table: str) -> str:
    requirements = []
    for index in range(input_count):
        reference = render_element("requiredInput", href=f"#input_{index}")
        requirements.append(render_element("informationRequirement", reference, id=f"requirement_{index}"))
    variable = render_element("variable", name=name)
    return render_block_element("decision", variable, *requirements, table, id="decision", name=name)


def _render_table(context: ExportContext, rows: Iterable[ExecutableRow], has_fields_context: bool) -> str:
    fields = context.input_fields
    category_literals = {index: feel.list_category_literals(field) for index, field in fields.items()}
    inputs = [_render_field_input(field, category_literals[index]) for index, field in fields.items()]
    for index, field in context.unseen_guard_fields.items():
        is_unseen = feel.render_unseen_check(field, category_literals[index])
        inputs.append(_render_input(f"{quote_if_needed(field.name)} is unseen", is_unseen, "boolean"))

    # An extra column keeps every rule from matching a record with an invalid value. A table needs at least one input.
    validity_checks = [feel.render_validity_check(field) for field in fields.values() if can_be_invalid(field)]
    if has_fields_context:
        validity_checks.insert(0, f"{feel.FIELDS_CONTEXT} != null")
    validity_entry = ""
    if validity_checks or not inputs:
        is_valid = " and ".join(validity_checks) or "true"
        inputs.append(_render_input("Unreadable", f"({is_valid}) != true", "boolean"))
        validity_entry = _render_entry("inputEntry", "false, null")

    outputs = [
        render_element("output", name=name, typeRef=_OUTPUT_TYPES.get(type(value), "number"))
        for name, value in context.get_rule_outputs(context.rules[0]).items()
    ]

    @cache
    def render_input_entry(condition: EncodedCondition) -> str:
        index = condition.field_index
        return _render_entry("inputEntry", feel.render_unary_tests(condition, fields[index], category_literals[index]))

    @lru_cache(maxsize=None, typed=True)
    def render_output_entry(value: Value | None) -> str:
        return _render_entry("outputEntry", feel.render_literal(value))

    wildcard_entry = _render_entry("inputEntry", "-")
    false_entry = _render_entry("inputEntry", "false")
    null_entries = [_render_entry("outputEntry", "null")] * len(outputs)
    rules = []
    for row_id, rule, conditions, unseen_fields in rows:
        entries = [render_input_entry(conditions[index]) if index in conditions else wildcard_entry for index in fields]
        entries += [false_entry if index in unseen_fields else wildcard_entry for index in context.unseen_guard_fields]
        entries.append(validity_entry)
        entries += map(render_output_entry, context.get_rule_outputs(rule).values()) if rule else null_entries
        rules.append(render_element("rule", *entries, id=f"rule_{rule.node}" if rule else f"rejection_{row_id}"))
    return render_block_element("decisionTable", *inputs, *outputs, *rules, id="rules", hitPolicy="FIRST")


def _render_field_input(field: Field, category_literals: list[list[str]]) -> str:
    label = field.name if field.name.isprintable() else quote_if_needed(field.name)
    type_name = "string" if list_text_codes(field) else _INPUT_TYPES[get_value_type(field)]
    return _render_input(label, feel.render_field_value(field, category_literals), type_name)


def _render_input(label: str, expression: str, type_name: str) -> str:
    text = render_element("text", escape_xml_text(expression))
    return render_element("input", render_element("inputExpression", text, typeRef=type_name), label=label)


def _render_entry(tag: str, text: str) -> str:
    return render_element(tag, render_element("text", escape_xml_text(text)))
