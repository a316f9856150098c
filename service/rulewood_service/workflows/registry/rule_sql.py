"""Generate the WHERE clause and the SELECT statement of a stored version's rules."""

from pathlib import Path

import sqlalchemy as sa

from rulewood.core import Schema
from rulewood.evaluation import Report
from rulewood.model import Rule
from rulewood_service.databases.connections import parse_url
from rulewood_service.databases.registry import get_dialect
from rulewood_service.sources.layout import ColumnLayout, SourceLayout
from rulewood_service.sources.where_clauses import WhereClauseRenderer
from rulewood_service.spec import Spec, is_data_file
from rulewood_service.store.sources import load_named_sources
from rulewood_service.store.versions import loader
from rulewood_service.store.versions.catalog import StoredVersion, load_report
from rulewood_service.store.versions.loader import StoredRule

# This starts the note of a version that was published from an export. It is part of the stored format.
IMPORT_NOTE_PREFIX = "Exported as "
# The number of characters of SQL at which a page of rules in the API ends.
MAX_PAGE_SQL_LENGTH = 4_000_000

_MAX_DOCUMENT_SELECT_LENGTH = 4_000
# The table in the SELECT statements of a version that has no source.
_PLACEHOLDER_TABLE = "training_data"


class RuleSqlRenderer:
    """Renders the SQL of a version's rules. `connection` must stay open while it is used.

    Args:
        dialect_name: The dialect to use instead of that of the source at training time.
    """

    def __init__(self, connection: sa.Connection, version: StoredVersion, dialect_name: str | None = None) -> None:
        self._connection = connection
        self._version = version
        report = Report.model_validate(load_report(connection, version))
        layout = load_source_layout(connection, version)
        # Up to format 0003, a version stored clauses and no layout. Those that came from a file are not trusted.
        self._uses_stored_clauses = layout is None and not _is_imported(version)
        layout = layout or infer_source_layout(connection, version.spec, version.schema, report)
        if dialect_name not in (None, layout.dialect):
            layout = SourceLayout(dialect=str(dialect_name), columns={})
            self._uses_stored_clauses = False
        excluded_conditions = {}
        if version.spec.options.override and not self._uses_stored_clauses:
            excluded_conditions = loader.load_excluded_conditions(connection, version)
        self._clause_renderer = WhereClauseRenderer(version.schema, layout, report.period, excluded_conditions)
        self._from_clause = _render_from_clause(version.spec, layout)

    def render_where(self, rule: Rule) -> str:
        """Return the rule's condition, without the WHERE keyword."""
        if not self._uses_stored_clauses:
            return self._clause_renderer.render_clause(rule)
        stored_clause = loader.load_where_clause(self._connection, self._version, rule.node)
        return f"{self._clause_renderer.target_check} AND {stored_clause}"

    def render_select(self, where_clause: str) -> str:
        """Return a statement that selects the source's rows that satisfy `where_clause`."""
        return f"SELECT * FROM {self._from_clause} WHERE {where_clause}"


def add_rule_sql(
    connection: sa.Connection, version: StoredVersion, rules: list[StoredRule], max_length: float
) -> list[StoredRule]:
    """Set `where` and `select` in `rules` up to a total of `max_length` characters, and return those rules."""
    renderer = RuleSqlRenderer(connection, version)
    total_length = 0
    for rule_count, rule in enumerate(rules, 1):
        rule.where = renderer.render_where(rule)
        rule.select = renderer.render_select(rule.where)
        total_length += len(rule.where) + len(rule.select)
        if total_length >= max_length:
            return rules[:rule_count]
    return rules


def render_document_selects(connection: sa.Connection, version: StoredVersion, rules: list[Rule]) -> dict[str, str]:
    """Return each rule's SELECT by rule id, for a report. A long one is replaced by the command that prints it."""
    renderer = RuleSqlRenderer(connection, version)
    summary = version.summary
    selects = {}
    for rule in rules:
        select = renderer.render_select(renderer.render_where(rule))
        if len(select) > _MAX_DOCUMENT_SELECT_LENGTH:
            select = f"-- Too long. Run: rulewood rule {summary.model} {rule.id} --version {summary.version}"
        selects[rule.id] = select
    return selects


def load_source_layout(connection: sa.Connection, version: StoredVersion) -> SourceLayout | None:
    """Return the layout that `version` was stored with, or None if it is from before store format 0004."""
    layout = loader.load_layout_json(connection, version)
    return None if layout is None else SourceLayout.model_validate(layout)


def infer_source_layout(connection: sa.Connection, spec: Spec, schema: Schema, report: Report) -> SourceLayout:
    """Return what the spec and schema imply about the layout of a source that this store has not read."""
    columns = {}
    if not report.skipped_rows:
        columns[schema.target.name] = ColumnLayout()
    named_source = load_named_sources(connection).get(spec.source)
    address = named_source.url if named_source else spec.source
    if "://" not in address:
        if not address or is_data_file(address):
            plain_fields = [field for field in schema.fields if field.kind == "number" and not field.notation]
            columns |= {field.name: ColumnLayout(unknown_values=field.strays) for field in plain_fields}
        return SourceLayout(dialect="sqlite", table=(None, spec.table) if spec.table else None, columns=columns)

    dialect_name = get_dialect(parse_url(address)).backend_name
    table: tuple[str | None, str] | None = None
    if spec.table:
        schema_name, dot, table_name = spec.table.partition(".")
        # In SQLite, a dot is far more likely to belong to the table name.
        table = (schema_name, table_name) if dot and dialect_name != "sqlite" else (None, spec.table)
    return SourceLayout(dialect=dialect_name, table=table, columns=columns)


def _is_imported(version: StoredVersion) -> bool:
    summary = version.summary
    return summary.based_on is None and (summary.note or "").startswith(IMPORT_NOTE_PREFIX)


def _render_from_clause(spec: Spec, layout: SourceLayout) -> str:
    """Return the source's query or table. A file stands for a table with the file's name, up to the first dot."""
    dialect = layout.create_dialect()
    if spec.query:
        return f"{dialect.wrap_query(spec.query)} AS source"
    file_stem = Path(spec.source).name.partition(".")[0]
    schema_name, table_name = layout.table or (None, file_stem or _PLACEHOLDER_TABLE)
    return dialect.qualify_table_name(schema_name, table_name)
