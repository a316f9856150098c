"""Read a source for a version that is already trained, so that its columns have the types that the version expects."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rulewood.core import Field, RulewoodError, Schema, Value, format_value
from rulewood_service.sources.base import RowSource
from rulewood_service.sources.files.reader import ColumnHints
from rulewood_service.sources.files.type_inference import KindHint
from rulewood_service.spec import Spec
from rulewood_service.store.database import AnyStore, Store
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.workflows.datasets.loader import open_source, resolve_source
from rulewood_service.workflows.progress import NULL_PROGRESS
lazy from rulewood_service.workflows.registry.queries import VersionDetail


def check_has_source(spec: Spec) -> None:
    """Raise RulewoodError if the spec belongs to a version that was published without a source."""
    if not spec.source:
        raise RulewoodError("This version was published without a source, so its rows cannot be read.")


@contextmanager
def open_training_source(store: Store, spec: Spec, schemas: Sequence[Schema]) -> Iterator[RowSource]:
    """Open a spec's source, reading the fields of all `schemas`. Where they disagree, the last schema wins."""
    check_has_source(spec)
    all_fields = tuple(field for schema in schemas for field in schema.fields)
    merged_schema = schemas[-1].model_copy(update={"fields": all_fields})
    location = resolve_source(store, spec.source, spec.password_env)
    hints = build_read_hints(merged_schema, (), spec)
    with open_source(location, spec, hints, NULL_PROGRESS) as relation:
        yield relation


def build_read_hints(schema: Schema, key_columns: Sequence[str], spec: Spec) -> ColumnHints:
    """Return hints that give a file's columns the types in `schema`, whatever its own values would suggest.

    Args:
        schema: The version's schema.
        key_columns: Columns to read as keys, in addition to the schema's key.
        spec: The version's spec, which has the options that its training file was read with.
    """
    fields = [*schema.fields, schema.target]
    kind_hints: dict[str, KindHint] = dict.fromkeys([*schema.key, *key_columns], "key")
    for field in fields:
        if field.kind != "category":
            kind_hints[field.name] = field.kind
        else:
            kind_hints[field.name] = "text" if _has_text_categories(field) else None
    return ColumnHints(kind_hints, fields, "verbatim", spec)


def load_retraining_hints(store: AnyStore, version: VersionDetail, kind_hints: Mapping[str, KindHint]) -> ColumnHints:
    """Return hints that keep the text categories and the scale of the percentages that `version` has.

    `kind_hints` are those that the training options declare, which take precedence.
    """
    with store.begin_transaction() as connection:
        schema = find_version(connection, version.model, version.version).schema
    text_hints: dict[str, KindHint] = {field.name: "text" for field in schema.fields if _has_text_categories(field)}
    fields = [*schema.fields, schema.target]
    return ColumnHints(text_hints | dict(kind_hints), fields)


def _has_text_categories(field: Field) -> bool:
    return any(isinstance(category, str) for category in field.categories)


def convert_key_value(value: object) -> Value | None:
    """Return a database key value in a JSON-compatible form: None, an integer, or text (hexadecimal for bytes)."""
    if value is None or type(value) is int:
        return value
    return value.hex() if isinstance(value, bytes) else format_value(value)
