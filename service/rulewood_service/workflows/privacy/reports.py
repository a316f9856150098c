"""Mask the cell values that a stored version quotes in its training report and in its rules."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from rulewood.core import Condition, format_value, quote_if_needed
from rulewood.data import Role
from rulewood.evaluation import Report
from rulewood.model import parse_statement
from rulewood_service.store.decisions.statistics import MIN_PRIVATE_ACTUALS, LiveFigures
from rulewood_service.store.versions.catalog import StoredVersion
from rulewood_service.store.versions.loader import StoredRule
from rulewood_service.workflows.privacy.values import MASK

# Only annotations use this, and serving must not load what it imports.
lazy from rulewood_service.sources.layout import SourceLayout

# Stored reports have only the text of a remark. This matches the values in each wording that quotes any.
_QUOTED_VALUES_PATTERN = re.compile(
    r"(?<=^codes such as ).*(?=; use --numeric)"
    r"|(?<=^spellings were merged \().*(?=\); use --exact)"
    r"|(?<= read as missing: ).*",
    re.DOTALL,
)
_MASKED_WHERE_CLAUSE = f"{MASK} (the clause quotes values of a private column)"


def mask_report(report: Report, private_fields: Collection[str]) -> Report:
    """Return a copy of `report` for display, which quotes no value of a private column."""
    columns = [_mask_role(role) if role.name in private_fields else role for role in report.columns]
    period = report.period
    if period and period.column in private_fields:
        period = period.model_copy(update=dict.fromkeys(("first", "training_to", "last"), MASK))
    return report.model_copy(update={"columns": columns, "period": period})


def mask_rules(
    rules: Sequence[StoredRule], version: StoredVersion, layout: SourceLayout | None, private_fields: Collection[str]
) -> list[StoredRule]:
    """Return `rules`, without the private values that their conditions, WHERE clauses and live statistics reveal."""
    options = version.spec.options
    masked_names = _find_quoted_columns(version, layout).intersection(private_fields)
    # Every clause selects the time window and the rows with a target, and excludes the rows of earlier overrides.
    masks_all = any(options.override or name in (options.time, version.schema.target.name) for name in masked_names)
    masked_rules = []
    for rule in rules:
        if masks_all or _tests_any_field(rule, masked_names):
            rule = replace(rule, where=_MASKED_WHERE_CLAUSE, select=_MASKED_WHERE_CLAUSE)
        if rule.override:
            rule = replace(rule, conditions=_mask_override_conditions(rule, private_fields))
        if rule.live and rule.live.actuals < MIN_PRIVATE_ACTUALS and version.schema.target.name in private_fields:
            rule = replace(rule, live=LiveFigures(rule.live.rows, rule.live.coverage, rule.live.actuals))
        masked_rules.append(rule)
    return masked_rules


def _find_quoted_columns(version: StoredVersion, layout: SourceLayout | None) -> set[str]:
    """Return the columns whose time window, spellings, tokens or untested categories a WHERE clause can quote."""
    schema = version.schema
    options = version.spec.options
    override_names = {clause.field_name for text in options.override for clause in parse_statement(text).clauses}
    names = {
        field.name
        for field in (*schema.fields, schema.target)
        if field.strays or field.spellings or (field.categories and field.name in override_names)
    }
    if layout:
        names.update(name for name, column in layout.columns.items() if column.unknown_values or column.numbers_by_text)
    return names | {options.time} if options.time else names


def _mask_override_conditions(rule: StoredRule, private_fields: Collection[str]) -> tuple[Condition, ...]:
    """Mask the `values` of a condition such as `c != a`, which are the categories that its text does not name."""
    conditions = []
    for condition in rule.conditions:
        value_texts = (quote_if_needed(format_value(value)) for value in condition.values or ())
        is_masked = condition.field in private_fields and not all(text in condition.text for text in value_texts)
        conditions.append(replace(condition, values=(MASK,)) if is_masked else condition)
    return tuple(conditions)


def _mask_role(role: Role) -> Role:
    reason = MASK if role.role == "time" else _QUOTED_VALUES_PATTERN.sub(MASK, role.reason)
    warnings = tuple(_QUOTED_VALUES_PATTERN.sub(MASK, warning) for warning in role.warnings)
    return role.model_copy(update={"reason": reason, "warnings": warnings})


def _tests_any_field(rule: StoredRule, field_names: Collection[str]) -> bool:
    return any(test.field in field_names for condition in rule.conditions for test in (condition, *condition.stand_ins))
