"""Export a stored version in one of the library's formats."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import sqlalchemy as sa

from rulewood.core import RulewoodError
from rulewood.evaluation import Report, format_timestamp
from rulewood_service.databases.connections import get_backend_name, parse_url
from rulewood_service.errors import ForbiddenError
from rulewood_service.outputs.base import replace_atomically
from rulewood_service.spec import Spec
from rulewood_service.store.annotations import load_review_statuses, load_rule_labels
from rulewood_service.store.database import Store
from rulewood_service.store.settings import load_settings
from rulewood_service.store.sources import load_named_sources
from rulewood_service.store.versions.catalog import StoredVersion, find_version, list_training_sources, load_report
from rulewood_service.store.versions.loader import load_engine, load_holdout_counts
lazy from rulewood.export import (
    DIALECT_TITLES,
    EXPORT_FORMATS,
    DialectName,
    ExportContext,
    ExportError,
    ExportFormat,
    Provenance,
    SqlTarget,
    export_rules,
)
lazy from rulewood_service.workflows.export.bundle import build_bundle, format_approval_history, load_version_history
lazy from rulewood_service.workflows.registry.lineage import load_lineage
lazy from rulewood_service.workflows.registry.queries import convert_manual_changes
lazy from rulewood_service.workflows.registry.rule_sql import load_source_layout, render_document_selects

# These formats are read by people and never executed, so they name only the values that the rules name.
_DOCUMENT_FORMATS = ("xlsx", "markdown", "dot", "svg")


class ExportedFile(NamedTuple):
    """The content of an export, with the number of the exported version and a default file name."""

    version: int
    file_name: str
    media_type: str
    content: bytes

    def save(self, store: Store, path: Path) -> None:
        """Write the content to `path` atomically, unless that is the source file of a model in `store`."""
        check_not_source_file(store, path)
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(self.content)


def check_not_source_file(store: Store, path: Path) -> None:
    """Raise RulewoodError if any version was trained on `path`, so that a typo cannot overwrite training data."""
    with store.begin_transaction() as connection:
        sources = list_training_sources(connection)
    for source_path in map(Path, sources):
        with suppress(OSError):  # Either file may not exist.
            if source_path.is_absolute() and path.samefile(source_path):
                raise RulewoodError(f"The output would overwrite the source of a model, {path}. Choose another file.")


def export_version(
    store: Store,
    model_name: str,
    version_number: int | None,
    export_format: ExportFormat,
    sql_target: SqlTarget,
    is_admin: bool = True,
) -> ExportedFile:
    """Export a version, by default the live one.

    Unless `sql_target` says otherwise, SQL is in the source's dialect and reads the table or query that training read.

    Raises:
        ForbiddenError: If the format would reveal values of a private field and `is_admin` is false.
    """
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name, version_number)
        context = load_export_context(connection, version)
        if not is_admin and (revealed_fields := _find_revealed_private_fields(context, export_format)):
            raise ForbiddenError(
                f'The format {export_format} has values of the private field "{revealed_fields[0]}" that the rules '
                "may not name, so only an admin can export it."
            )
        if export_format == "sql":
            sql_target = _resolve_sql_target(sql_target, version.spec, _find_source_dialect(connection, version))
        # A clause can quote private values that the rules do not name, and a document is masked for every role.
        if export_format in ("markdown", "xlsx") and not context.provenance.private_fields:
            selects = render_document_selects(connection, version, context.rules)
            context = replace(context, provenance=replace(context.provenance, selects=selects))
        # With any SQL option, the JSON format goes to `export_rules` as well, which rejects the option.
        is_bundle = export_format == "json" and not any(sql_target)
        bundle = build_bundle(connection, version, context) if is_bundle else None
    content = bundle.model_dump_json() + "\n" if bundle else export_rules(context, export_format, sql_target)
    if isinstance(content, str):
        content = content.encode()

    _, suffix, media_type = EXPORT_FORMATS[export_format]
    file_stem = f"{model_name}_v{version.summary.version}"
    if sql_target.dialect:
        file_stem += f"_{sql_target.dialect}"
    if export_format == "python":  # The file name must be importable as a module.
        file_stem = file_stem.replace("-", "_").replace(".", "_")
    return ExportedFile(version.summary.version, file_stem + suffix, media_type, content)


def load_export_context(connection: sa.Connection, version: StoredVersion) -> ExportContext:
    """Load everything that an exporter needs: the tree model, its holdout counts, its report and its provenance."""
    tree_model = load_engine(connection, version).tree_model
    report = Report.model_validate(load_report(connection, version))
    holdout_counts = load_holdout_counts(connection, version, tree_model)
    provenance = _load_provenance(connection, version)
    return ExportContext(version.summary.model, tree_model, holdout_counts, report, provenance)


def _find_revealed_private_fields(context: ExportContext, export_format: ExportFormat) -> Sequence[str]:
    """Return the private fields of which the format reveals more than the rules do.

    To parse a field, an executable format must list its categories and its missing-value tokens.
    """
    private_fields = context.provenance.private_fields
    if export_format == "json":
        return private_fields
    if export_format in _DOCUMENT_FORMATS:
        return []
    fields_with_listed_values = [
        field for field in context.input_fields.values() if field.strays or (field.categories and not field.is_boolean)
    ]
    return [field.name for field in fields_with_listed_values if field.name in private_fields]


def _find_source_dialect(connection: sa.Connection, version: StoredVersion) -> str:
    named_source = load_named_sources(connection).get(version.spec.source)
    address = named_source.url if named_source else version.spec.source
    if "://" not in address:
        return "sqlite"  # A file is read as a SQLite table.
    backend_name = get_backend_name(parse_url(address))
    # A URL does not distinguish MySQL from MariaDB, but the layout names the server that training connected to.
    layout = load_source_layout(connection, version)
    return "mysql" if backend_name == "mariadb" and layout and layout.dialect == "mysql" else backend_name


def _resolve_sql_target(sql_target: SqlTarget, spec: Spec, source_dialect: str) -> SqlTarget:
    """Return `sql_target` with its dialect, and its table or query, defaulting to those of the source."""
    if source_dialect not in DIALECT_TITLES and not (sql_target.dialect and (sql_target.table or not spec.query)):
        raise ExportError(
            f'There is no SQL export for the source\'s database, "{source_dialect}". Choose one of '
            f"{', '.join(DIALECT_TITLES)} with --dialect, and name a table or view to read with --table."
        )
    source_dialect = cast(DialectName, source_dialect)
    dialect = sql_target.dialect or source_dialect
    if sql_target.table:
        return sql_target._replace(dialect=dialect)
    if spec.query and dialect != source_dialect:
        raise ExportError(
            f"The model was trained on a query for {DIALECT_TITLES[source_dialect]}, which may mean something else to "
            f"{DIALECT_TITLES[dialect]}. Name a table or view to read with --table."
        )
    return sql_target._replace(dialect=dialect, table=spec.table or "", query=spec.query or "")


def _load_provenance(connection: sa.Connection, version: StoredVersion) -> Provenance:
    summary = version.summary
    spec = version.spec
    metadata = {
        "Made": f"{format_timestamp(summary.created_at)} by {summary.created_by}",
        "Edited from": f"version {summary.based_on}" if summary.based_on else None,
        "Note": summary.note,
        "Live when exported": "yes" if summary.live else "no",
        "Source": spec.source,
        "Table": spec.table,
        "Query": spec.query,
        "Sheet": spec.sheet,
    }
    reviews, promotions = load_version_history(connection, version)
    return Provenance(
        summary.version,
        {label: text for label, text in metadata.items() if text},
        format_approval_history(reviews, promotions),
        _load_rule_annotations(connection, version),
        load_settings(connection, summary.model).private,
        convert_manual_changes(load_lineage(connection, summary.model, summary.version).manual_changes),
    )


def _load_rule_annotations(connection: sa.Connection, version: StoredVersion) -> dict[str, str]:
    """Return each rule's label and review status by rule id, as "label (status)" if it has both."""
    annotations = load_rule_labels(connection, version.summary.model, version.id)
    for rule_id, status in load_review_statuses(connection, version.summary.model).items():
        annotations[rule_id] = f"{annotations[rule_id]} ({status})" if rule_id in annotations else status
    return annotations
