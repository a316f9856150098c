"""Export to PMML 4.4: a tree model in which a record follows the first child whose predicate is true."""

import re
from functools import cache
from itertools import chain

from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.errors import FieldErrorDetail
from rulewood.core.values import Value, format_value
from rulewood.export.context import ExportContext
from rulewood.export.field_parsing import CASE_FOLDING_NOTE
from rulewood.export.pmml_fields import PmmlInput, render_compound_predicate, render_simple_predicate
from rulewood.export.syntax import (
    XML_DECLARATION,
    escape_xml_text,
    render_block_element,
    render_element,
    reserve_unique_name,
)
from rulewood.export.traversal import Case, Predicate, UnseenGuard, build_nested_cases, render_clauses

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
_NOTES = (
    "There is no prediction for a record that the model rejects, or that has a value which cannot be read.",
    "JPMML raises an exception for such a record instead.",
    "Give numbers as numbers: PMML4S and pypmml take other text for a missing number.",
    "Give text categories as text: the number 2.0 arrives as the text 2.0, which is not the category 2.",
)
# Values that an Array element can hold in quotes without escapes, on which engines differ.
_ARRAY_VALUE_PATTERN = re.compile(r'[^\s"\\]+( [^\s"\\]+)*')
_OUTPUT_TYPES = {"action": ("string", "categorical"), "manual": ("boolean", "categorical")}
_OPERATOR_NAMES = {">": "greaterThan", ">=": "greaterOrEqual", "<=": "lessOrEqual", "<": "lessThan"}


def render_pmml(context: ExportContext) -> str:
    """Return the PMML document."""
    schema = context.tree_model.schema
    reserved_names = {field.name.lower() for field in context.input_fields.values()}
    output_field_names = {name: reserve_unique_name(name, reserved_names) for name in context.output_names}
    target_name = reserve_unique_name(schema.target.name, reserved_names)
    target_type = "double" if schema.is_regression else _infer_data_type(schema.classes)
    inputs = {
        index: PmmlInput(field, reserved_names, index in context.unseen_guard_fields)
        for index, field in context.input_fields.items()
    }

    mining_schema = render_block_element(
        "MiningSchema",
        render_element("MiningField", name=target_name, usageType="target"),
        *(pmml_input.mining_field for pmml_input in inputs.values()),
    )
    derived_fields = [element for pmml_input in inputs.values() for element in pmml_input.derived_fields]
    transformations = [render_block_element("LocalTransformations", *derived_fields)] if derived_fields else []
    model = render_block_element(
        "TreeModel",
        mining_schema,
        _render_outputs(context, output_field_names, target_type),
        *transformations,
        _render_root_node(context, inputs),
        modelName=context.title,
        functionName="regression" if schema.is_regression else "classification",
        missingValueStrategy="none",
        noTrueChildStrategy="returnNullPrediction",
    )
    data_dictionary = render_block_element(
        "DataDictionary",
        _render_target_field(target_name, target_type, schema.classes),
        *(pmml_input.data_field for pmml_input in inputs.values()),
    )
    header = _render_header(context)
    document = render_block_element("PMML", header, data_dictionary, model, xmlns=_NAMESPACE, version="4.4")
    return XML_DECLARATION + document


def _render_header(context: ExportContext) -> str:
    lines = context.build_header(case_folding_note=CASE_FOLDING_NOTE, notes=_NOTES)
    annotations = [render_element("Annotation", escape_xml_text(line)) for line in lines]
    return render_block_element("Header", render_element("Application", name="Rulewood"), *annotations)


def _infer_data_type(classes: tuple[Value, ...]) -> str:
    """Return the narrowest PMML data type that represents every class exactly."""
    types = set(map(type, classes))
    if types == {int} and all(abs(int(value)) < 2**31 for value in classes):
        return "integer"
    if types == {bool}:
        return "boolean"
    if str not in types and all(float(value) == value for value in classes):
        return "double"
    return "string"


def _render_target_field(name: str, data_type: str, classes: tuple[Value, ...]) -> str:
    values = [render_element("Value", value=value) for value in classes]
    optype = "categorical" if classes else "continuous"
    return render_element("DataField", *values, name=name, optype=optype, dataType=data_type)


def _render_outputs(context: ExportContext, field_names: dict[str, str], target_type: str) -> str:
    """Return the Output element. `field_names` maps each output name to its unique PMML field name."""
    rule_id_field = field_names["rule_id"]
    target_optype = "continuous" if context.tree_model.schema.is_regression else "categorical"
    elements = [
        render_element(
            "OutputField",
            name=field_names["decision"],
            feature="predictedValue",
            dataType=target_type,
            optype=target_optype,
        ),
        render_element("OutputField", name=rule_id_field, feature="entityId", dataType="string", optype="categorical"),
    ]
    # A Node has no attributes for the remaining outputs, so they are looked up by rule id.
    outputs_by_rule_id = {rule.id: context.get_rule_outputs(rule) for rule in context.rules}
    for name in context.output_names[2:]:
        data_type, optype = _OUTPUT_TYPES.get(name, ("double", "continuous"))
        rows = [_render_lookup_row(rule_id, outputs[name]) for rule_id, outputs in outputs_by_rule_id.items()]
        lookup = render_element(
            "MapValues",
            render_element("FieldColumnPair", field=rule_id_field, column="id"),
            render_block_element("InlineTable", *rows),
            outputColumn="value",
            dataType=data_type,
        )
        element = render_element(
            "OutputField", lookup, name=field_names[name], feature="transformedValue", dataType=data_type, optype=optype
        )
        elements.append(element)
    return render_block_element("Output", *elements)


def _render_lookup_row(rule_id: str, value: Value | None) -> str:
    id_cell = render_element("id", escape_xml_text(rule_id))
    value_cell = render_element("value", escape_xml_text(format_value(value)))
    return render_element("row", id_cell, value_cell)


def _render_root_node(context: ExportContext, inputs: dict[int, PmmlInput]) -> str:
    @cache
    def render_condition(condition: Predicate) -> str:
        pmml_input = inputs[condition.field_index]
        if isinstance(condition, UnseenGuard):
            is_category = _render_membership(pmml_input.name, [*chain.from_iterable(pmml_input.category_keys)], False)
            return render_compound_predicate("or", [pmml_input.missing_predicate, is_category])
        return _render_predicate(condition, pmml_input)

    def render_case(case: Case) -> str:
        clauses, result = case
        if clauses:
            predicate = render_clauses(clauses, render_condition, render_compound_predicate)
        else:
            predicate = render_element("True")
        if isinstance(result, list):
            return render_block_element("Node", predicate, *map(render_case, result))
        if isinstance(result, FieldErrorDetail):
            return _render_rejecting_node(predicate)
        return render_element("Node", predicate, id=result.id, score=result.outcome, recordCount=result.training.rows)

    validation_nodes = [
        _render_rejecting_node(pmml_input.invalid_predicate)
        for pmml_input in inputs.values()
        if pmml_input.invalid_predicate
    ]
    case_nodes = map(render_case, build_nested_cases(context))
    return render_block_element("Node", render_element("True"), *validation_nodes, *case_nodes)


def _render_rejecting_node(predicate: str) -> str:
    """Return a node whose only child never matches, so that the prediction is null."""
    return render_element("Node", predicate, render_element("Node", render_element("False")))


def _render_predicate(condition: EncodedCondition, pmml_input: PmmlInput) -> str:
    name = pmml_input.name
    alternatives = [render_simple_predicate(name, "isMissing")] if condition.accepts_unknown else []
    if condition.category_codes is not None:
        # A condition that accepts unknown values lists the excluded categories, so that unseen ones pass.
        negated = condition.accepts_unknown
        codes = condition.category_codes
        if negated:
            codes = frozenset(range(len(pmml_input.category_keys))) - codes
        keys = [key for code in sorted(codes) for key in pmml_input.category_keys[code]]
        if not keys:
            return render_element("True")
        alternatives.append(_render_membership(name, keys, negated))
    elif condition.accepts_known_values:
        comparisons = [
            render_simple_predicate(name, _OPERATOR_NAMES[operator], pmml_input.encode_bound(bound))
            for operator, bound in condition.decode_bounds(pmml_input.field).items()
        ]
        if not comparisons:
            comparisons = [render_simple_predicate(name, "isNotMissing")]
        alternatives.append(render_compound_predicate("and", comparisons))
    return render_compound_predicate("or", alternatives)


def _render_membership(name: str, values: list[Value], negated: bool) -> str:
    if len(values) == 1 or not all(_ARRAY_VALUE_PATTERN.fullmatch(format_value(value)) for value in values):
        comparisons = [render_simple_predicate(name, "notEqual" if negated else "equal", value) for value in values]
        return render_compound_predicate("and" if negated else "or", comparisons)
    is_text = isinstance(values[0], str)
    content = " ".join(f'"{value}"' if is_text else format_value(value) for value in values)
    array = render_element("Array", escape_xml_text(content), type="string" if is_text else "real", n=len(values))
    return render_element("SimpleSetPredicate", array, field=name, booleanOperator="isNotIn" if negated else "isIn")
