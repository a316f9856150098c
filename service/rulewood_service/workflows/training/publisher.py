"""Store rule sets that were trained elsewhere: in Python, or in another store."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from rulewood.core import DataError, RulewoodError
from rulewood.evaluation import format_timestamp
from rulewood.ruleset import RuleSet, read_file
from rulewood_service.databases.connections import parse_url, redact_url
from rulewood_service.errors import ConflictError, NotFoundError
from rulewood_service.sources.layout import SourceLayout
from rulewood_service.spec import Spec
from rulewood_service.store.database import LazyStore, Store
from rulewood_service.store.settings import Settings, load_settings, record_settings
from rulewood_service.store.versions.catalog import list_field_names
from rulewood_service.store.versions.writer import VersionOrigin
from rulewood_service.workflows.datasets.sources import check_password_env
from rulewood_service.workflows.export.bundle import Bundle, Stored, format_approval_history
from rulewood_service.workflows.registry.annotation_transfer import bind_labels_to_actions, merge_annotations
from rulewood_service.workflows.registry.queries import VersionDetail, describe_latest_version
from rulewood_service.workflows.registry.rule_sql import IMPORT_NOTE_PREFIX, infer_source_layout
from rulewood_service.workflows.training.pipeline import (
    check_model_name,
    create_clause_renderer,
    store_version,
    trace_manual_changes,
)


def publish(model: str, ruleset: RuleSet, author: str = "python") -> VersionDetail:
    """Store a rule set as the next version of the model named `model`.

    The version has no source, so its WHERE clauses are in SQLite's dialect.
    """
    with LazyStore() as store:
        return _publish_ruleset(store, model, ruleset, None, author)


def publish_file(store: LazyStore, model_name: str, path: Path, author: str) -> VersionDetail:
    """Store a JSON export, or a file that `RuleSet.save` wrote, as a model's next version."""
    ruleset, metadata = _parse_bundle(read_file(path))
    return _publish_ruleset(store, model_name, ruleset, metadata, author)


def publish_json(store: Store, model_name: str, content: bytes, author: str) -> VersionDetail:
    """Store the content of a JSON export as a model's next version."""
    check_model_name(model_name)
    ruleset, metadata = _parse_bundle(content)
    return _save_ruleset(store, model_name, ruleset, metadata, author)


def _parse_bundle(content: bytes) -> tuple[RuleSet, Stored | None]:
    """Return an export's rule set and any metadata from its store, after checking that they are consistent."""
    bundle, tree_model, holdout_counts = Bundle.parse_json(content)
    metadata = bundle.stored
    if metadata:
        if metadata.spec.target != tree_model.schema.target.name or metadata.spec.options != tree_model.options:
            raise DataError("This export has been edited: its spec no longer agrees with its rules.")
        histograms = metadata.training_set.histograms if metadata.training_set else []
        if not all(histogram.is_compatible_with(tree_model.schema) for histogram in histograms):
            raise DataError("This export has been edited: its histograms no longer agree with its fields.")
        check_password_env(metadata.spec.password_env)
    ruleset = RuleSet(tree_model, holdout_counts, bundle.report)
    if metadata and metadata.source_layout:
        _check_layout(ruleset, metadata.source_layout)
    return ruleset, metadata


def _check_layout(ruleset: RuleSet, layout: SourceLayout) -> None:
    """Raise DataError unless every rule's clause can be generated from `layout`."""
    try:
        renderer = create_clause_renderer(ruleset, layout)
        for rule in ruleset.rules:
            renderer.render_clause(rule)
    except (ValueError, LookupError, ArithmeticError, NotImplementedError, RulewoodError) as error:
        raise DataError(f"This export has been edited: its source_layout is invalid ({error!r}).") from None


def _publish_ruleset(
    store: LazyStore, model_name: str, ruleset: RuleSet, metadata: Stored | None, author: str
) -> VersionDetail:
    # The name is checked first, so that the store is created only if there is a version to save.
    check_model_name(model_name)
    return _save_ruleset(store.open(create=True), model_name, ruleset, metadata, author)


def _save_ruleset(
    store: Store, model_name: str, ruleset: RuleSet, metadata: Stored | None, author: str
) -> VersionDetail:
    parent = None
    with suppress(NotFoundError):
        parent = describe_latest_version(store, model_name)
        _check_overrides_are_kept(parent, ruleset)
    changes = trace_manual_changes(ruleset, parent, author)
    origin = VersionOrigin(author, parent=parent.version if parent else None, manual_changes=changes)
    if metadata is None:
        field_kinds = {field.name: field.kind for field in ruleset.schema.fields}
        spec = Spec(target=ruleset.schema.target.name, fields=field_kinds, options=ruleset.options)
    else:
        spec = metadata.spec
        if "://" in spec.source:
            spec = spec.model_copy(update={"source": redact_url(parse_url(spec.source))})
        remarks = list(bind_labels_to_actions(metadata.remarks, ruleset.rules))
        metadata = metadata.model_copy(update={"remarks": remarks})
        origin = origin._replace(
            note=_format_provenance_note(metadata),
            training_set=metadata.training_set,
            on_publish=partial(_import_metadata, model_name, metadata, author),
        )
    layout = metadata.source_layout if metadata else None
    if layout is None:
        with store.begin_transaction() as connection:
            layout = infer_source_layout(connection, spec, ruleset.schema, ruleset.report)
    return store_version(store, model_name, spec, ruleset, layout, origin)


def _check_overrides_are_kept(latest_version: VersionDetail, ruleset: RuleSet) -> None:
    """Raise ConflictError if the model's latest version has an override that `ruleset` lacks."""
    for override in latest_version.spec.options.override:
        if override not in ruleset.options.override:
            raise ConflictError(
                f"The model has overrides that these rules lack, such as {override}. Train with the option override, "
                "or remove them first with `rulewood overrides`."
            )


def _format_provenance_note(metadata: Stored) -> str:
    """Return a note on the version's history in the exporting store.

    Anyone can write an export file, so its approvals are only mentioned in this note, and do not count in this store.
    """
    summary = metadata.summary
    edit_clause = f" as an edit of version {summary.based_on}" if summary.based_on else ""
    sentences = [
        f"{IMPORT_NOTE_PREFIX}{summary.model} version {summary.version}, "
        f"made by {summary.created_by}{edit_clause} at {format_timestamp(summary.created_at)}."
    ]
    if summary.note:
        sentences.append(f"Its note: {summary.note.rstrip('.')}.")
    for timestamp, author, action, reason in format_approval_history(metadata.reviews, metadata.promotions):
        reason_clause = f": {reason}".rstrip(".: ")  # This is empty if there is no reason.
        sentences.append(f"There it was {action} by {author} at {timestamp}{reason_clause}.")
    return " ".join(sentences)


def _import_metadata(
    model_name: str, metadata: Stored, author: str, connection: sa.Connection, version_number: int
) -> None:
    """Add an export's settings and annotations to the model's, in the transaction that publishes the version."""
    _merge_settings(connection, model_name, metadata.settings, author)
    merge_annotations(connection, model_name, metadata.remarks)


def _merge_settings(connection: sa.Connection, model_name: str, imported: Settings, author: str) -> None:
    """Add the imported labels and restrictions to the model's settings. No existing restriction is removed."""
    current = load_settings(connection, model_name)
    field_names = set(list_field_names(connection, model_name))
    merged_values = {
        "labels": {name: label for name, label in (imported.labels | current.labels).items() if name in field_names},
        "fixed": tuple(name for name in dict.fromkeys(current.fixed + imported.fixed) if name in field_names),
        "private": tuple(name for name in dict.fromkeys(current.private + imported.private) if name in field_names),
        "needs_approval": current.needs_approval or imported.needs_approval,
    }
    merged = current.model_copy(update=merged_values)
    if merged != current:
        record_settings(connection, model_name, merged, author)
