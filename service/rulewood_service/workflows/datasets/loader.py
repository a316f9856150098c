"""Open a source that is given as a URL, a registered name or a file, and import files into databases."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood.core import RulewoodError, format_suggestion, normalize_text
from rulewood_service.databases.connections import parse_url, redact_url
from rulewood_service.databases.registry import find_file_backend
from rulewood_service.errors import SourceError
from rulewood_service.outputs.sql_table import TableOutput
from rulewood_service.sources.base import RowSource
from rulewood_service.sources.file_source import FileSource
from rulewood_service.sources.files.percentages import compute_magnitudes
from rulewood_service.sources.relation import open_relation
from rulewood_service.spec import ReadOptions, Source
from rulewood_service.store.database import AnyStore
from rulewood_service.workflows.datasets.sources import (
    SOURCE_NAME_PATTERN,
    attach_password,
    check_password_env,
    list_sources,
)
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter
lazy from rulewood_service.sources.files.reader import ColumnHints, TableFile

# This also matches a mistyped URL, which may contain a password and so must not be echoed as a file name.
_URL_PATTERN = re.compile(r"[\w+]{2,}:|.*:.*@")


class SourceLocation(NamedTuple):
    """A resolved source.

    Attributes:
        address: The redacted URL, registered name or absolute path, which is safe to store and display.
        url: The database URL including any password, or None for a data file.
    """

    address: str
    url: sa.URL | None


class ImportResult(NamedTuple):
    """The row count, the type of each column, and the reader's notes for an imported file."""

    rows: int
    columns: Mapping[str, str]
    notes: list[str]


def resolve_source(store: AnyStore, source_text: str, password_env: str | None = None) -> SourceLocation:
    """Resolve a database URL, a registered source's name or a file path, tried in that order.

    `password_env` names the environment variable that holds the database password. `store` is read only if
    `source_text` is a valid source name, and need not exist.
    """
    check_password_env(password_env)
    if not source_text:
        raise RulewoodError("Name a database URL, a registered source or a file with --source.")
    if _URL_PATTERN.match(source_text):
        url = attach_password(parse_url(source_text), password_env)
        return SourceLocation(redact_url(url), url)

    sources_by_name = {}
    if SOURCE_NAME_PATTERN.fullmatch(source_text):
        sources_by_name = {source.name: source for source in list_sources(store)}
    if source_text in sources_by_name:
        source = sources_by_name[source_text]
        url = attach_password(parse_url(source.url), password_env or source.password_env)
        return SourceLocation(source_text, url)

    path = Path(source_text).expanduser().resolve()
    if backend_name := find_file_backend(path):
        url = sa.URL.create(backend_name, database=str(path))
        return SourceLocation(redact_url(url), url)
    if not path.is_file():
        sibling_names = [sibling.name for sibling in path.parent.glob("*") if sibling.is_file()]
        suggestion = format_suggestion(path.name, [*sources_by_name, *sibling_names])
        raise SourceError(f'There is no file or registered source "{source_text}". {suggestion}')
    return SourceLocation(str(path), None)


def resolve_database_url(store: AnyStore, source_text: str) -> sa.URL:
    """Return the URL of a source, or raise RulewoodError if the source is a data file."""
    url = resolve_source(store, source_text).url
    if url is None:
        raise RulewoodError(
            f"{source_text} is not a database. Give a URL such as sqlite:///data.db, or a registered source."
        )
    return url


@contextmanager
def open_source(
    location: SourceLocation,
    source: Source,
    hints: ColumnHints,
    progress: ProgressReporter,
    column_filter: Callable[[str], bool] | None = None,
) -> Iterator[RowSource]:
    """Open a database relation or a file.

    `hints` and `column_filter` apply only to a file. The columns whose names the filter rejects cannot be read.
    """
    if location.url is not None:
        with open_relation(location.url, source.table, source.query) as relation:
            yield relation
        return
    if source.table or source.query:
        raise SourceError("--table and --query are for databases. For a workbook, use --sheet.")
    path = Path(location.address)
    yield FileSource(_open_file(path, source, hints, progress, column_filter), path.name)


def import_file(
    store: AnyStore,
    path: Path,
    read_options: ReadOptions,
    database: str,
    table_name: str,
    replace: bool,
    text_columns: Collection[str],
    progress: ProgressReporter = NULL_PROGRESS,
) -> ImportResult:
    """Import a data file into a table of `database`, which is a URL or a registered source's name.

    An existing table is overwritten only with `replace`. The `text_columns` are kept verbatim, without type inference.
    """
    if resolve_source(store, str(path.resolve())).url is not None:
        raise SourceError(f"{path} is a database already. Train from it with --source.")
    url = resolve_database_url(store, database)
    output = TableOutput(url, table_name, replace)
    fetch_replaced_max = partial(_fetch_max_magnitude, url, table_name) if output.existing_columns else None
    hints = ColumnHints(dict.fromkeys(text_columns, "verbatim"), fetch_replaced_max=fetch_replaced_max)
    file = _open_file(path, read_options, hints, progress)
    for name in text_columns:
        if normalize_text(name) not in map(normalize_text, file.column_types):
            raise SourceError(f'{path.name} has no column "{name}". {format_suggestion(name, file.column_types)}')
    batches = track_batches(file.iterate_batches(), progress, f"Loading {path.name}", file.row_count)
    output.write(file.column_types, batches)
    return ImportResult(file.row_count, file.column_types, file.notes)


def track_batches(
    batches: Iterable[pa.RecordBatch], progress: ProgressReporter, stage: str, total_row_count: int
) -> Iterator[pa.RecordBatch]:
    """Yield `batches`, and report the number of rows consumed so far as the progress of `stage`."""
    row_count = 0
    for batch in batches:
        yield batch
        row_count += len(batch)
        progress.update_stage(stage, row_count, total_row_count)


def _fetch_max_magnitude(url: sa.URL, table_name: str, column_name: str) -> float:
    """Return the largest magnitude in a table's column, or 0 if there is no such column or it has no numbers."""
    with open_relation(url, table_name, None) as relation:
        if column_name not in relation.column_types:
            return 0
        batches = relation.iterate_batches({column_name: "number"}, ())
        arrays = (columns[column_name].numbers for columns, _ in batches)
        return compute_magnitudes(numbers for numbers in arrays if numbers is not None).maximum


def _open_file(
    path: Path,
    read_options: ReadOptions,
    hints: ColumnHints,
    progress: ProgressReporter,
    column_filter: Callable[[str], bool] | None = None,
) -> TableFile:
    report_progress = partial(progress.update_stage, f"Studying {path.name}")
    file = TableFile(path, read_options, hints, report_progress, column_filter)
    for note in file.notes:
        progress.add_note(note)
    return file
