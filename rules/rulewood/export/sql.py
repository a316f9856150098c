"""Export one SELECT statement with three steps: parse the fields, find each row's rule, and join the rule's outputs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pkgutil import resolve_name

from rulewood.core.conditions import Bound
from rulewood.core.errors import FieldErrorDetail
from rulewood.core.values import Value, format_value
from rulewood.export.context import REGRESSION_OUTPUT_NAMES, ExportContext
from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.field_parsing import CATEGORY_MISSING_TOKENS, can_be_invalid, has_time_values, list_missing_tokens
from rulewood.export.formats import DIALECT_TITLES, DialectName, SqlTarget
from rulewood.export.sql_conditions import (
    join_predicates,
    render_category_condition,
    render_null_check,
    render_range_condition,
)
from rulewood.export.sql_fields import render_field_value, render_match_key
from rulewood.export.syntax import make_identifiers
from rulewood.export.traversal import Case, Predicate, UnseenGuard, build_nested_cases, render_clauses
from rulewood.model.rule import Rule

# The only categorical fields that can have invalid values are boolean.
_EXPECTED_VALUES_BY_KIND = {
    "number": "a finite number",
    "date": "a date",
    "timestamp": "a timestamp",
    "category": "true or false",
}
_UNCERTAINTY_NAMES = ("confidence", *REGRESSION_OUTPUT_NAMES)
_NULL_RESULT_NOTE = "The decision is null in a row that the model rejects, or that has a value which cannot be read."


def render_sql(context: ExportContext, target: SqlTarget) -> str:
    """Return the statement, preceded by a header of comments."""
    dialect = target.dialect or "sqlite"
    syntax: SqlSyntax = resolve_name(f"rulewood.export.dialects.{dialect}:{DIALECT_TITLES[dialect]}Syntax")()
    if target.query:
        source = syntax.wrap_query(target.query)
    else:
        name_parts = _split_table_name(target.table or context.model_name, dialect)
        source = ".".join(map(syntax.quote_identifier, name_parts))
    query = ScoringQuery(context, syntax, source, target.key or context.tree_model.schema.key)
    band_names = ["risk", "action"] if context.tree_model.policy.band_actions else []
    statement = query.render_select(["decision", "rule_id", *band_names])

    notes = [_NULL_RESULT_NOTE, f"For {DIALECT_TITLES[dialect]}.", *syntax.usage_notes]
    header = context.build_header(case_folding_note=syntax.case_folding_note, notes=notes)
    lines = [f"-- {line}" for line in header]
    if syntax.utc_statement_prefix and query.reads_times:
        lines.append(syntax.utc_statement_prefix)
    return "\n".join([*lines, statement, ""])


def _split_table_name(name: str, dialect: DialectName) -> list[str]:
    """Separate a leading schema name. In SQLite, a dot is far more likely to belong to the table name."""
    if dialect == "sqlite" and not name.startswith("main."):
        return [name]
    return name.split(".", 1)


class ScoringQuery:
    """Renders statements that evaluate the rules on each row of a source.

    Args:
        context: The model to evaluate.
        syntax: The database's SQL syntax.
        source: A quoted table name or a parenthesized subquery.
        key_columns: The columns that identify a row. If there are none, rows are numbered from 1.
        column_by_field: The source column of each field that the source names differently.

    Attributes:
        errors_by_marker: The error for each marker. A row without a decision has a marker instead of a rule id.
        reads_times: Whether the session's time zone could affect a field.
    """

    def __init__(
        self,
        context: ExportContext,
        syntax: SqlSyntax,
        source: str,
        key_columns: Sequence[str],
        column_by_field: Mapping[str, str] | None = None,
    ) -> None:
        context.check_format("sql")
        self.errors_by_marker: dict[str, FieldErrorDetail] = {}
        self.reads_times = any(map(has_time_values, context.input_fields.values()))
        self._markers_by_error: dict[FieldErrorDetail, str] = {}
        self._context = context
        self._syntax = syntax
        self._source = source
        self._key_columns = key_columns
        self._key_aliases = [f"key_{number}" for number in range(1, max(len(key_columns), 1) + 1)]

        field_names = {index: field.name for index, field in context.input_fields.items()}
        # SQLite renames a column of a common table expression if it is named true or false.
        identifiers = make_identifiers(field_names, reserved=[*self._key_aliases, "id", "true", "false"])
        self._value_aliases = {index: syntax.quote_identifier(name) for index, name in identifiers.items()}
        column_by_field = column_by_field or {}
        self._source_columns = {
            index: self._qualify_column(column_by_field.get(name, name)) for index, name in field_names.items()
        }

        self._render_cached_condition = cache(self._render_condition)
        parsing_step = self._render_parsing_step()
        matching_step = self._render_matching_step()
        self._with_clause = f"WITH rulewood_read AS (\n{parsing_step}\n),\nrulewood_fired AS (\n{matching_step}\n)"

    def render_select(self, output_names: Sequence[str], constants: Mapping[str, Value] | None = None) -> str:
        """Return a statement that selects the key and `output_names` for each row.

        Args:
            output_names: Any of the context's output names, "error", and the keys of `constants`.
            constants: Outputs that have the same value in every row.
        """
        constants = constants or {}
        selected_columns = self._render_key_outputs(output_names)
        for name in output_names:
            alias = self._syntax.quote_identifier(name)  # MySQL reserves the word "manual".
            value = self._syntax.render_literal(constants[name]) if name in constants else f"answers.{alias}"
            if self._is_float_output(name):
                value = self._syntax.cast_to_double(value)
            selected_columns.append(f"{value} AS {alias}")
        hint = self._syntax.utc_select_hint if self.reads_times else ""
        lines = [
            f"{self._with_clause},",
            self._render_outputs_step([name for name in output_names if name not in constants]),
            f"SELECT {hint}{', '.join(selected_columns)}",
            "FROM rulewood_fired AS fired LEFT JOIN rulewood_answers AS answers ON answers.id = fired.id",
        ]
        if not self._key_columns:
            lines.append("ORDER BY fired.key_1")
        return "\n".join(lines)

    def render_rule_counts(self) -> str:
        """Return a statement that selects each rule id or error marker with its row count."""
        return f"{self._with_clause}\nSELECT id, COUNT(*) FROM rulewood_fired GROUP BY id"

    def render_failed_rows(self, limit: int) -> str:
        """Return a statement that selects the key and error marker of up to `limit` rows that have no decision."""
        has_error = self._syntax.render_in_values("id", list(self.errors_by_marker))
        keys = ", ".join(self._key_aliases)
        return f"{self._with_clause}\nSELECT {keys}, id FROM rulewood_fired WHERE {has_error} LIMIT {limit}"

    def _qualify_column(self, name: str) -> str:
        # SQLite treats an unqualified, quoted name as a string literal if there is no such column.
        return f"source.{self._syntax.quote_identifier(name)}"

    def _render_key_outputs(self, output_names: Sequence[str]) -> list[str]:
        reserved_names = {*self._context.output_names, *output_names}
        columns = []
        for alias, name in zip(self._key_aliases, self._key_columns or ["row"], strict=True):
            output_name = f"key_{name}" if name.lower() in reserved_names else name
            columns.append(f"fired.{alias} AS {self._syntax.quote_identifier(output_name)}")
        return columns

    def _is_float_output(self, name: str) -> bool:
        schema = self._context.tree_model.schema
        if name == "decision":
            return schema.is_regression or any(isinstance(value, float) for value in schema.classes)
        return name in (*_UNCERTAINTY_NAMES, "risk")

    def _render_parsing_step(self) -> str:
        """Select the key and each parsed field, and the raw value if it is validated or has an `UnseenGuard`."""
        syntax = self._syntax
        keys = [self._qualify_column(name) for name in self._key_columns] or [syntax.row_number_expression]
        columns = [f"{key} AS {alias}" for key, alias in zip(keys, self._key_aliases, strict=True)]
        for index, field in self._context.input_fields.items():
            source_column = self._source_columns[index]
            columns.append(f"{render_field_value(field, source_column, syntax)} AS {self._value_aliases[index]}")
            if can_be_invalid(field) or index in self._context.unseen_guard_fields:
                columns.append(f"{source_column} AS {_get_raw_alias(index)}")
        column_list = ",\n    ".join(columns)
        return f"  SELECT\n    {column_list}\n  FROM {self._source} AS source {syntax.optimization_fence}".rstrip()

    def _render_matching_step(self) -> str:
        """Select the key, and the rule id or error marker as `id`."""
        cases = build_nested_cases(self._context)
        lines = [*self._render_validation_cases("    "), *self._render_cases(cases, "    ")]
        default_result = cases[-1].result
        if len(lines) == 1 and isinstance(default_result, Rule):  # CASE requires at least one WHEN.
            rule_id = f"'{default_result.id}'"
        else:
            rule_id = "\n".join(["CASE", *lines, "  END"])
        keys = ", ".join(self._key_aliases)
        return f"  SELECT {keys}, {rule_id} AS id\n  FROM rulewood_read {self._syntax.optimization_fence}".rstrip()

    def _render_outputs_step(self, output_names: list[str]) -> str:
        """Return the lookup table from each rule id or error marker to its outputs."""
        outputs_by_id = {rule.id: self._context.get_rule_outputs(rule) for rule in self._context.rules}
        if "error" in output_names:
            outputs_by_id |= {marker: {"error": error.message} for marker, error in self.errors_by_marker.items()}

        @lru_cache(maxsize=None, typed=True)
        def render_output(value: Value | None) -> str:
            return "NULL" if value is None else self._syntax.render_exact_literal(value)

        rows = []
        for row_id, outputs in outputs_by_id.items():
            literals = [f"'{row_id}'", *(render_output(outputs.get(name)) for name in output_names)]
            rows.append(f"  {self._syntax.row_constructor}({', '.join(literals)})")
        row_list = ",\n".join(rows)
        aliases = ", ".join(map(self._syntax.quote_identifier, output_names))
        return f"rulewood_answers (id, {aliases}) AS (VALUES\n{row_list}\n)"

    def _render_validation_cases(self, indent: str) -> Iterator[str]:
        """Yield a WHEN for each field whose raw value can be neither parsed nor treated as missing."""
        for index, field in self._context.input_fields.items():
            if not can_be_invalid(field):
                continue
            match_key = render_match_key(_get_raw_alias(index), self._syntax)
            is_present = self._syntax.render_in_values(match_key, list_missing_tokens(field), negated=True)
            message = f'Field "{field.name}" must be {_EXPECTED_VALUES_BY_KIND[field.kind]}.'
            marker = self._register_error("unreadable", FieldErrorDetail(field.name, message))
            yield f"{indent}WHEN {self._value_aliases[index]} IS NULL AND {is_present} THEN '{marker}'"

    def _render_cases(self, cases: list[Case], indent: str) -> Iterator[str]:
        for clauses, result in cases:
            if clauses:
                prefix = f"{indent}WHEN {render_clauses(clauses, self._render_cached_condition, join_predicates)} THEN"
            else:
                prefix = f"{indent}ELSE"
            if isinstance(result, list):
                yield f"{prefix} CASE"
                yield from self._render_cases(result, indent + "  ")
                yield f"{indent}END"
            elif isinstance(result, FieldErrorDetail):
                yield f"{prefix} '{self._register_error('unknown', result)}'"
            else:
                yield f"{prefix} '{result.id}'"

    def _register_error(self, error_kind: str, error: FieldErrorDetail) -> str:
        """Add `error` to `errors_by_marker`, and return its marker."""
        marker = self._markers_by_error.setdefault(error, f"{error_kind} {len(self._markers_by_error) + 1}")
        self.errors_by_marker[marker] = error
        return marker

    def _render_condition(self, condition: Predicate) -> str:
        index = condition.field_index
        field = self._context.input_fields[index]
        alias = self._value_aliases[index]
        if isinstance(condition, UnseenGuard):
            raw_alias = _get_raw_alias(index)
            text = self._syntax.collate_binary(self._syntax.trim_whitespace(self._syntax.render_label(raw_alias)))
            is_missing_token = self._syntax.render_in_values(text, CATEGORY_MISSING_TOKENS)
            return join_predicates("or", [f"{alias} IS NOT NULL", render_null_check(raw_alias), is_missing_token])
        if not condition.accepts_known_values:
            return render_null_check(alias)
        if condition.category_codes is not None:
            categories = [field.all_categories[code] for code in sorted(condition.category_codes)]
            literals = [self._syntax.render_literal(format_value(category)) for category in categories]
            return render_category_condition(alias, literals, condition.accepts_unknown)
        bounds = condition.decode_bounds(field)
        bound_literals = {operator: self._render_bound(index, bound) for operator, bound in bounds.items()}
        return render_range_condition(alias, bound_literals, condition.accepts_unknown)

    def _render_bound(self, field_index: int, bound: Bound) -> str:
        if self._context.input_fields[field_index].kind != "number":
            return self._syntax.render_time_literal(str(bound))
        literal = self._syntax.render_exact_literal(bound)
        return self._syntax.match_parse_rounding(literal, bound, _get_raw_alias(field_index))


def _get_raw_alias(field_index: int) -> str:
    return f"_raw_{field_index}"
