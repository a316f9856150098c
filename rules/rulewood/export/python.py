"""Export a Python module that needs only the standard library.

The module embeds the source of `core.values`, so it parses values with the same code as the service. With blending, it
also embeds `core.record_routing`, so it reaches the same leaves with the same weights.
"""

import inspect
import keyword
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from math import isnan
from typing import Any

from rulewood.core import notations, record_routing, values
from rulewood.core.conditions import quote_if_needed
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.errors import FieldErrorDetail
from rulewood.core.schema import Field
from rulewood.core.tree import NO_INDEX, TOLERANCE
from rulewood.export import standalone_reader, standalone_voter
from rulewood.export.context import ExportContext
from rulewood.export.syntax import make_identifiers
from rulewood.export.traversal import (
    Case,
    Predicate,
    UnseenGuard,
    build_nested_cases,
    build_override_cases,
    render_clauses,
)

_DOCSTRING = '''"""Rules exported by Rulewood, for Python 3.11 or newer.

decide(record) takes a dict of field names and values, and returns a dict with the decision and its rule's id.
It raises ValueError for a record that the model rejects, or that has a value which cannot be read.
"""'''
_DECIDE_SOURCE = "def decide(record):\n    return dict(RULES[rule_of({arguments})])\n"
_BLENDING_DECIDE_SOURCE = """def decide(record):
    override = rule_of({arguments})
    return dict(RULES[override]) if override else VOTER.compute_vote(READER.encode_record(record))
"""
# `make_identifiers` never returns a name that starts with an underscore.
_MISSING_PARAMETER = "_missing_fields"
_CASE_FOLDING_NOTE = "in any case, with outer spaces and in any Unicode form, just as in the service"
_MODULE_DOCSTRING_PATTERN = re.compile(r'\A""".*?"""', re.DOTALL)
# Each import in an embedded module must be on one line.
_IMPORT_PATTERN = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
_INDENT = "    "


def render_python(context: ExportContext) -> str:
    """Return the module's source code."""
    schema = context.tree_model.schema
    uses_blending = context.tree_model.options.uses_blending
    embedded_modules = [values, notations, standalone_reader]
    if uses_blending:
        embedded_modules += [record_routing, standalone_voter]
    sources = [inspect.getsource(module) for module in embedded_modules]

    field_specs = {field.name: _build_field_spec(field) for field in context.input_fields.values()}
    column_names = (*(field.name for field in schema.fields), *schema.key, *schema.left_out, schema.target.name)
    other_columns = [name for name in column_names if name not in field_specs]
    header = context.build_header(case_folding_note=_CASE_FOLDING_NOTE)
    arguments = "*READER.read_record(record)"
    if context.unseen_guard_fields:
        arguments += ", READER.find_missing_fields(record)"
    decide_source = _BLENDING_DECIDE_SOURCE if uses_blending else _DECIDE_SOURCE
    blocks = [
        _DOCSTRING,
        "\n".join(f"# {line}" for line in header),
        _merge_imports(sources),
        decide_source.format(arguments=arguments),
        _render_rule_function(context),
        _render_dict("RULES", {rule.id: context.get_rule_outputs(rule) for rule in context.rules}),
        _render_dict("FIELDS", field_specs),
        "# What follows reads records, as Rulewood itself does.",
        *map(_extract_module_body, sources),
        f"READER = RecordReader(FIELDS, other_columns={other_columns!r})",
    ]
    if uses_blending:
        blocks += _render_voter(context)
    return "\n\n".join(blocks) + "\n"


def _merge_imports(sources: list[str]) -> str:
    """Return the distinct standard-library imports of `sources`, with `import` lines before `from` lines."""
    lines = {line for source in sources for line in _IMPORT_PATTERN.findall(source) if "rulewood" not in line}
    return "".join(sorted(lines, key=lambda line: (line.startswith("from"), line)))


def _extract_module_body(source: str) -> str:
    """Return `source` without its docstring and imports."""
    source = _MODULE_DOCSTRING_PATTERN.sub("", source)
    return _IMPORT_PATTERN.sub("", source).strip() + "\n"


def _build_field_spec(field: Field) -> dict[str, Any]:
    """Return the entry for `field` in the `fields` argument of `RecordReader`."""
    optional_entries = {
        "values": field.all_categories,
        "named": len(field.named),
        "exact": field.exact,
        "strays": field.strays,
        "notation": field.notation and (field.notation.style, field.notation.unit),
    }
    return {"kind": field.kind} | {key: value for key, value in optional_entries.items() if value}


def _render_dict(name: str, entries: Mapping[Any, Any]) -> str:
    lines = [f"{_INDENT}{key!r}: {value!r}," for key, value in entries.items()]
    return "\n".join([f"{name} = {{", *lines, "}"])


def _render_list(name: str, items: Iterable[Any]) -> str:
    lines = [f"{_INDENT}{item!r}," for item in items]
    return "\n".join([f"{name} = [", *lines, "]"])


def _render_rule_function(context: ExportContext) -> str:
    """Return a function from the parsed field values to a rule id. With blending, it evaluates only the overrides."""
    fields = context.input_fields
    field_names = {index: field.name for index, field in fields.items()}
    parameter_names = make_identifiers(field_names, reserved=[*keyword.kwlist, "ValueError"])

    @cache
    def render_condition(condition: Predicate) -> str:
        field = fields[condition.field_index]
        variable = parameter_names[condition.field_index]
        if isinstance(condition, UnseenGuard):
            return f"({variable} is not None or {field.name!r} in {_MISSING_PARAMETER})"
        return _render_condition(condition, field, variable)

    if context.tree_model.options.uses_blending:
        body = [*_render_cases(build_override_cases(context), _INDENT, render_condition), f"{_INDENT}return None"]
    else:
        body = list(_render_cases(build_nested_cases(context), _INDENT, render_condition))
    parameters = list(parameter_names.values())
    if context.unseen_guard_fields:
        parameters.append(_MISSING_PARAMETER)
    return "\n".join([f"def rule_of({', '.join(parameters)}):", *body, ""])


def _render_cases(cases: list[Case], indent: str, render_condition: Callable[[Predicate], str]) -> Iterator[str]:
    for clauses, result in cases:
        body_indent = indent
        if clauses:
            yield f"{indent}if {render_clauses(clauses, render_condition, _join_expressions)}:"
            body_indent += _INDENT
        if isinstance(result, list):
            yield from _render_cases(result, body_indent, render_condition)
        elif isinstance(result, FieldErrorDetail):
            yield f"{body_indent}raise ValueError({result.message!r})"
        else:
            outcome = quote_if_needed(values.format_value(result.outcome))
            yield f"{body_indent}return {result.id!r}  # {outcome}"


def _join_expressions(operator: str, expressions: list[str]) -> str:
    return f"({' or '.join(expressions)})" if operator == "or" else " and ".join(expressions)


def _render_condition(condition: EncodedCondition, field: Field, variable: str) -> str:
    """Return a boolean expression on `variable`. Dates and timestamps are compared as ISO text."""
    if not condition.accepts_known_values:
        return f"{variable} is None"
    if condition.category_codes is not None:
        literals = [repr(field.all_categories[code]) for code in sorted(condition.category_codes)]
        if condition.accepts_unknown:
            literals.append("None")
        if len(literals) == 1:
            return f"{variable} == {literals[0]}"
        return f"{variable} in {{{', '.join(literals)}}}"
    comparisons = [f"{variable} {operator} {bound!r}" for operator, bound in condition.decode_bounds(field).items()]
    if condition.accepts_unknown:
        return f"({variable} is None or {' and '.join(comparisons)})" if comparisons else "True"
    return " and ".join([f"{variable} is not None", *comparisons])


def _render_voter(context: ExportContext) -> list[str]:
    """Return the statements that build a `WeightedVoter`."""
    tree_model = context.tree_model
    tree = tree_model.tree
    policy = tree_model.policy
    leaves = {
        rule.node: (rule.id, tree_model.probabilities[rule.node].tolist())
        for rule in context.rules
        if not rule.override
    }
    voter_arguments = {
        "training_category_counts": {
            input_index: len(field.categories)
            for input_index, field in enumerate(context.input_fields.values())
            if field.named
        },
        "classes": list(tree_model.schema.classes),
        "regrets": [] if policy.regret_matrix is None else policy.regret_matrix.T.tolist(),
        "positive_index": policy.positive_class or 0,
        "bands": list(zip(policy.band_thresholds, policy.band_actions, strict=True)),
        "tolerance": TOLERANCE,
    }
    return [
        _render_list("SPLITS", _build_splits(context)),
        _render_list("BRANCH_FRACTIONS", tree.branch_fractions.tolist()),
        _render_dict("LEAVES", leaves),
        _render_dict("VOTER_ARGUMENTS", voter_arguments),
        "VOTER = WeightedVoter(RULES, SPLITS, BRANCH_FRACTIONS, LEAVES, **VOTER_ARGUMENTS)",
    ]


def _build_splits(context: ExportContext) -> record_routing.NodeSplits:
    """Return the tree's splits, with each field identified by its index among the module's input fields."""
    tree = context.tree_model.tree
    input_indices = {field_index: input_index for input_index, field_index in enumerate(context.input_fields)}
    splits: record_routing.NodeSplits = [None] * len(tree.field)
    for node in (tree.field != NO_INDEX).nonzero()[0].tolist():
        field_index, threshold, slot_children = tree.get_split(node)
        # Python has no literals for infinity and NaN, which is the unused threshold of a split on categories.
        finite_threshold = 0.0 if isnan(threshold) else min(threshold, sys.float_info.max)
        splits[node] = (input_indices[field_index], finite_threshold, slot_children)
    return splits
