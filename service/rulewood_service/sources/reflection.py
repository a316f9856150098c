"""Resolve the names of a source's table and columns."""

from collections.abc import Sequence

import sqlalchemy as sa

from rulewood.core import format_suggestion
from rulewood_service.databases.dialect import Dialect
from rulewood_service.errors import SourceError


def resolve_table_name(inspector: sa.Inspector, dialect: Dialect, table: str) -> tuple[str | None, str]:
    """Return the schema and exact name for NAME or SCHEMA.NAME. Case is ignored if nothing matches exactly."""
    schema = None
    name = table
    prefix, dot, suffix = table.partition(".")
    if dot and prefix in dialect.list_schema_names(inspector) and not inspector.has_table(table):
        schema = prefix
        name = suffix
    existing_names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    if name in existing_names:
        return schema, name
    for existing_name in existing_names:
        if existing_name.lower() == name.lower():
            return schema, existing_name
    if inspector.has_table(name, schema):
        return schema, name
    candidates = [f"{schema}.{existing_name}" if schema else existing_name for existing_name in existing_names]
    candidates += dialect.find_table_in_schemas(inspector, name)
    raise SourceError(f'The source has no table or view "{table}". {format_suggestion(table, candidates)}')


def check_query_column_names(names: Sequence[str]) -> None:
    """Raise `SourceError` if a name is repeated. SQLite renames a second column "a" to "a:1"."""
    for name in names:
        if names.count(name) > 1 or f"{name}:1" in names:
            raise SourceError(f'The query returns two columns named "{name}". Rename one with AS.')
