"""Groups of rows that stay on one side of every split: the rows of one entity, or the copies of one row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import HashArray
from rulewood.core.options import Options
from rulewood.core.values import FieldKind
from rulewood.data.columns import Column
from rulewood.data.copies import describe_copies
from rulewood.data.entities import Entity, find_entity, may_identify_entity
from rulewood.data.holdout import compute_holdout_mask, hash_group_columns, hash_rows
from rulewood.data.implicit_entities import find_implicit_entity
from rulewood.data.roles import Role
from rulewood.data.split_warnings import SplitWarning
from rulewood.data.table import GROUP_REASON, Table, build_schema, build_table

_DISABLE_ADVICE = "use --split-by row if the rows are independent"


class GroupedTable(NamedTuple):
    """A table with its group hashes, and the options that give the same groups without detection."""

    table: Table
    roles: list[Role]
    options: Options


def build_grouped_table(
    columns: Sequence[Column],
    target: str,
    options: Options,
    key_hashes: HashArray | None = None,
    kinds: Mapping[str, FieldKind] | None = None,
    exclusion_reasons: Mapping[str, str] | None = None,
    *,
    detect_groups: bool = False,
    check_split: bool = False,
) -> GroupedTable:
    """Return the result of `build_table`, which documents the other arguments, with the rows assigned to groups.

    Args:
        detect_groups: Whether to detect the groups if `options` do not specify them. It must be False for the rows of
            an existing model, because they must keep their split.
        check_split: Whether to add a warning to the roles if the split of `options` separates dependent rows.
    """
    detect_groups = detect_groups and not options.specifies_split
    check_split = check_split and options.split_by != "row"
    if detect_groups or (check_split and not options.group):
        reserved_names = (target, options.weight, options.time, options.validation_column)
        group_columns = [
            replace(column) for column in columns if column.name not in reserved_names and may_identify_entity(column)
        ]
    else:
        group_columns = [replace(column) for column in columns if column.name in options.group]
    table, roles = build_table(columns, target, options, key_hashes, kinds, exclusion_reasons, group_columns)
    if detect_groups:
        return _detect_groups(GroupedTable(table, roles, options), group_columns)
    if options.group:
        table = replace(table, group_hashes=hash_group_columns(group_columns))
    elif options.split_by == "values":
        table = _group_by_values(table)
    if check_split:
        roles = _add_split_warning(roles, _check_split(GroupedTable(table, roles, options), group_columns))
    return GroupedTable(table, roles, options)


def _check_split(grouped: GroupedTable, candidate_columns: Sequence[Column]) -> SplitWarning | None:
    """Return a warning if the table has copies or entities that its groups do not keep together."""
    table, _, options = grouped
    if _has_repeated_keys(table):
        return None
    entity = None if options.group else _find_optional_entity(grouped, candidate_columns)
    if (entity is None or entity.may_be_measurement) and (evidence := describe_copies(table)):
        if table.group_hashes is None:
            return SplitWarning(table.schema.target.name, evidence)
        distinct_rows = _drop_grouped_copies(table)
        if describe_copies(distinct_rows):
            return SplitWarning(table.schema.target.name, evidence)
        table, entity = distinct_rows, None
    if entity is not None:
        return SplitWarning(entity.name, entity.evidence, (entity.name,))
    return None if options.group else find_implicit_entity(table)


def _drop_grouped_copies(table: Table) -> Table:
    """Return the table with one row of each set of copies that are in the same group."""
    assert table.group_hashes is not None
    # With split_by values the two hashes are equal, so XOR would cancel them.
    hashes = hash_rows(table) + table.group_hashes
    return table.take_rows(np.unique(hashes, return_index=True)[1])


def _find_optional_entity(grouped: GroupedTable, candidate_columns: Sequence[Column]) -> Entity | None:
    """Return the best entity among the columns that training does not require as fields."""
    table, roles, options = grouped
    required_names = {field.name for field in table.schema.fields if _is_required_field(field.name, table, options)}
    return find_entity(table, [column for column in candidate_columns if column.name not in required_names], roles)


def _detect_groups(ungrouped: GroupedTable, candidate_columns: Sequence[Column]) -> GroupedTable:
    table, roles, options = ungrouped
    if _has_repeated_keys(table):
        return ungrouped
    entity = _find_optional_entity(ungrouped, candidate_columns)
    if (entity is None or entity.may_be_measurement) and (evidence := describe_copies(table)):
        warning = f"{evidence}, so copies {_describe_grouping(options)}; {_DISABLE_ADVICE}"
        roles = [_add_warning(role, warning) if role.role == "target" else role for role in roles]
        return GroupedTable(_group_by_values(table), roles, options.model_copy(update={"split_by": "values"}))
    if entity is None:
        return GroupedTable(table, _add_split_warning(roles, find_implicit_entity(table)), options)
    entity_column = next(column for column in candidate_columns if column.name == entity.name)
    return _group_by_entity(ungrouped, entity, entity_column)


def _describe_grouping(options: Options) -> str:
    """Return the predicate of a sentence that says how the split treats the rows of one group."""
    if options.time:
        return "stay in one cross-validation fold, but can be in both the training period and the holdout period"
    return "are held out together"


def _has_repeated_keys(table: Table) -> bool:
    """Return whether the key already groups the rows. Other groups could separate rows that share a key."""
    if table.key_hashes is None:
        return False
    hashes = np.sort(table.key_hashes)
    return bool(((hashes[1:] == hashes[:-1]) & (hashes[1:] != 0)).any())


def _is_required_field(name: str, table: Table, options: Options) -> bool:
    """Return whether training would fail without the field `name`."""
    is_constrained = name in (*options.increasing, *options.decreasing)
    return len(table.schema.fields) == 1 or is_constrained or any(name in text for text in options.override)


def _group_by_values(table: Table) -> Table:
    return replace(table, group_hashes=hash_rows(table))


def _group_by_entity(ungrouped: GroupedTable, entity: Entity, column: Column) -> GroupedTable:
    table, roles, options = ungrouped
    table = replace(table, group_hashes=hash_group_columns([column]))
    options = options.model_copy(update={"group": (entity.name,)})
    role = next(role for role in roles if role.name == entity.name)
    if role.role == "field" and options.algorithm == "c45" and compute_holdout_mask(table, options.holdout) is None:
        # The tree of all rows must remain that of C4.5, so the column is declared, which keeps it a field.
        option_name = "nominal" if role.kind == "category" else "numeric"
        declared_names = tuple(dict.fromkeys((*getattr(options, option_name), entity.name)))
        options = options.model_copy(update={option_name: declared_names})

    if entity.name in options.unused_group_columns:
        role = Role(name=entity.name, role="group", reason=GROUP_REASON)
    role = _add_warning(role, f"{entity.evidence}, so they {_describe_grouping(options)}; {_DISABLE_ADVICE}")
    roles = [role if other_role.name == entity.name else other_role for other_role in roles]
    return GroupedTable(_restrict_to_field_roles(table, roles, options), roles, options)


def _restrict_to_field_roles(table: Table, roles: Sequence[Role], options: Options) -> Table:
    """Return the table with only the columns whose role is field. `table.values` is overwritten, to save memory."""
    field_names = {role.name for role in roles if role.role == "field"}
    fields = []
    for index, field in enumerate(table.schema.fields):
        if field.name in field_names:
            fields.append(field)
            table.values[len(fields) - 1] = table.values[index]
    schema = build_schema(fields, table.schema.target, roles, options)
    return replace(table, schema=schema, values=table.values[: len(fields)])


def _add_split_warning(roles: list[Role], warning: SplitWarning | None) -> list[Role]:
    if warning is None:
        return roles
    return [
        _add_warning(role, warning.format_message()) if role.name == warning.column_name else role for role in roles
    ]


def _add_warning(role: Role, warning: str) -> Role:
    return role.model_copy(update={"warnings": (*role.warnings, warning)})
