"""Refuse the edits with which an analyst could query private values through row counts and metrics."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from rulewood.core import DataError, normalize_text
from rulewood.inference import Engine
from rulewood.model import parse_statement
from rulewood_service.errors import ForbiddenError
from rulewood_service.workflows.privacy.rules import find_private_rule_ids

# Only annotations use these, and serving must not load what they import.
lazy from rulewood.ruleset import RuleSet
lazy from rulewood.training import Edit

_MIN_OVERRIDE_ROWS = 5


def check_edit_allowed(engine: Engine, edit: Edit, private_fields: Collection[str]) -> None:
    """Raise ForbiddenError if `edit` adds or changes a condition on a private field.

    This must precede any validation of `edit`, whose errors tell which values a field has.
    """
    private_by_normalized_name = {normalize_text(name): name for name in private_fields}
    for name in _iterate_newly_tested_fields(engine, edit):
        if private_name := private_by_normalized_name.get(normalize_text(name)):
            raise ForbiddenError(
                f'The field "{private_name}" is private, so only an admin can add or change a condition on it.'
            )


def check_override_sizes(base_engine: Engine, edited: RuleSet, private_fields: Collection[str]) -> None:
    """Raise ForbiddenError if a new override selects so few rows that the counts reveal their private values.

    Its own counts give their targets, and the decrease in the counts of other rules gives the rules that they fired.
    """
    if base_engine.schema.target.name not in private_fields and not find_private_rule_ids(base_engine, private_fields):
        return
    base_conditions = {override.conditions for override in base_engine.tree_model.overrides.values()}
    for rule in edited.rules:
        if not rule.override or edited.tree_model.overrides[rule.node].conditions in base_conditions:
            continue
        row_count = rule.training.rows + (rule.holdout.rows if rule.holdout else 0)
        if 0 < row_count < _MIN_OVERRIDE_ROWS:
            raise ForbiddenError(
                f'The override "{rule.text[:200]}" matches fewer than {_MIN_OVERRIDE_ROWS} source rows, so its counts '
                "would reveal their private values. Only an admin can add it."
            )


def _iterate_newly_tested_fields(engine: Engine, edit: Edit) -> Iterator[str]:
    """Yield the field of each moved threshold, and every field of each override whose conditions are new."""
    split_fields = dict(enumerate(engine.tree.field.tolist()))
    for node in edit.thresholds:
        if (field_index := split_fields.get(node, -1)) >= 0:
            yield engine.schema.fields[field_index].name

    base_clauses = [parse_statement(override.text).clauses for override in engine.tree_model.overrides.values()]
    for text in edit.overrides or ():
        with suppress(DataError):  # Applying the edit reports the syntax error, with the override's number.
            clauses = parse_statement(text).clauses
            if clauses not in base_clauses:
                yield from (clause.field_name for clause in clauses)
