"""Apply a version to a whole relation in batches. Both scoring and evaluation build on this."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
lazy import pyarrow as pa

from rulewood.core import Field, FieldErrorDetail, FrozenModel, Options, Value, normalize_text
from rulewood.data import Column, check_column_names, convert_to_python
from rulewood.inference import BatchScores, Engine, score_columns
from rulewood_service.sources.base import RowSource
from rulewood_service.spec import Source
from rulewood_service.store.database import Store
from rulewood_service.store.settings import load_settings
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.store.versions.loader import load_engine
from rulewood_service.workflows.datasets.loader import SourceLocation, open_source
from rulewood_service.workflows.datasets.value_checks import ValueChecker
from rulewood_service.workflows.datasets.version_source import build_read_hints, convert_key_value
from rulewood_service.workflows.privacy import mask_field_errors, mask_record
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter

type _ScoredBatch = tuple[list[pa.Array], BatchScores, Any]

MAX_LISTED_ERRORS = 100


class RowError(FrozenModel):
    """The reason why a row, which is identified by its key, could not be decided."""

    key: dict[str, Value | None]
    field: str | None
    message: str


class ScoringSummary(FrozenModel):
    """The row counts and errors of one pass over a relation."""

    model: str
    version: int
    rows: int
    unreadable_rows: int
    errors: list[RowError]
    """The first 100 errors."""


class BatchScorer:
    """Scores the rows of one relation with one version, and accumulates the row counts and the first errors.

    Attributes:
        column_by_field: The relation's column for each field that it has.
        has_key: Whether any columns identify the rows. If none do, the rows are numbered from 1.
        key_columns: The names of those columns, or ["row"] for the row number.
        row_count: The number of rows scored so far.
        unreadable_row_count: How many of those could not be decided.
    """

    def __init__(
        self,
        model_name: str,
        version_number: int,
        engine: Engine,
        relation: RowSource,
        key_columns: Sequence[str],
        private_fields: Collection[str],
        progress: ProgressReporter,
    ) -> None:
        self.model_name = model_name
        self.version_number = version_number
        self.engine = engine
        self.relation = relation
        self._private_fields = private_fields
        self._progress = progress

        column_names = list(relation.column_types)
        self.column_by_field = engine.record_reader.match_columns(column_names, engine.tree_model.used_field_indices)
        for name in key_columns:
            check_column_names(column_names, name, Options(), relation.display_name)
        self._source_key = list(key_columns) or self._find_default_key()
        self.has_key = bool(self._source_key)
        self.key_columns = self._source_key or ["row"]

        self.row_count = 0
        self.unreadable_row_count = 0
        self._errors: list[RowError] = []
        self._value_checker = ValueChecker(
            engine.schema.fields[index] for index in engine.tree_model.used_field_indices
        )

    def _find_default_key(self) -> list[str]:
        """Return the columns of the model's key if the relation has all of them, and otherwise its primary key."""
        model_key = self.engine.schema.key
        if model_key and all(self.column_by_field.get(name) for name in model_key):
            return [self.column_by_field[name] for name in model_key]
        return list(self.relation.primary_key)

    def score_batches(self, target_column: str | None = None) -> Iterator[_ScoredBatch]:
        """Score all the rows.

        Yields:
            For each batch: one array per key column, the scores with private values masked in their errors,
            and the `Column` named by `target_column` if that is given.
        """
        fields = [field for field in _list_relevant_fields(self.engine) if field.name in self.column_by_field]
        kinds = {self.column_by_field[field.name]: field.kind for field in fields}
        if target_column:
            kinds[target_column] = "category"
        total_row_count = self.relation.count_rows()

        def score_batch(batch: tuple[dict[str, Column], list[pa.Array]]) -> _ScoredBatch:
            columns, keys = batch
            field_columns = {field.name: columns[self.column_by_field[field.name]] for field in fields}
            scores = score_columns(self.engine, field_columns)
            self._value_checker.add_columns(field_columns)
            return keys, scores, columns[target_column] if target_column else None

        batches = self.relation.iterate_batches(kinds, self._source_key)
        # One batch is scored while this thread reads the next.
        with ThreadPoolExecutor(1) as executor:
            for keys, scores, targets in executor.map(score_batch, batches, buffersize=1):
                row_keys = keys or [pa.array(np.arange(len(scores.leaves)) + self.row_count + 1)]
                self._record_batch(row_keys, scores)
                yield row_keys, scores, targets
                self._progress.update_stage("Scoring", self.row_count, total_row_count)

    def _record_batch(self, keys: list[pa.Array], scores: BatchScores) -> None:
        """Mask the private values in the errors of `scores`, in place, and add the batch to the summary."""
        for row, errors in scores.errors_by_row.items():
            scores.errors_by_row[row] = mask_field_errors(errors, self._private_fields)
        self.row_count += len(scores.leaves)
        self.unreadable_row_count += len(scores.errors_by_row)
        if scores.errors_by_row and len(self._errors) < MAX_LISTED_ERRORS:
            key_values = list(map(convert_to_python, keys))
            for row in sorted(scores.errors_by_row)[:MAX_LISTED_ERRORS]:
                self.record_errors([values[row] for values in key_values], scores.errors_by_row[row])

    def check_values(self) -> None:
        """Apply `ValueChecker.check_values` to the rows scored so far, and report its notes."""
        for note in self._value_checker.check_values():
            self._progress.add_note(note)

    def record_errors(self, key_values: list[Any], errors: list[FieldErrorDetail]) -> None:
        """Add the errors of one row to the summary, up to `MAX_LISTED_ERRORS` in total."""
        for field_name, message in errors[: MAX_LISTED_ERRORS - len(self._errors)]:
            key = dict(zip(self.key_columns, map(convert_key_value, key_values), strict=True))
            self._errors.append(RowError(key=mask_record(key, self._private_fields), field=field_name, message=message))

    def create_worker_factory(self) -> Callable[[RowSource], BatchScorer]:
        """Return a picklable function that creates an equivalent scorer for a key range on a cluster worker."""
        return partial(
            BatchScorer,
            self.model_name,
            self.version_number,
            self.engine,
            key_columns=self._source_key,
            private_fields=self._private_fields,
            progress=NULL_PROGRESS,
        )

    def merge_summary(self, summary: ScoringSummary) -> None:
        """Add the row counts and errors of a cluster worker's scorer to this scorer's."""
        self.row_count += summary.rows
        self.unreadable_row_count += summary.unreadable_rows
        self._errors += summary.errors[: MAX_LISTED_ERRORS - len(self._errors)]

    def build_summary(self) -> ScoringSummary:
        """Return the row counts and errors so far."""
        return ScoringSummary(
            model=self.model_name,
            version=self.version_number,
            rows=self.row_count,
            unreadable_rows=self.unreadable_row_count,
            errors=self._errors,
        )


def _list_relevant_fields(engine: Engine) -> Sequence[Field]:
    """Return the fields that can affect a row's result: those that the rules test, and those that reject some text."""
    used_indices = set(engine.tree_model.used_field_indices)
    # Blending checks all fields for unknown values, and the scores take their length from a column.
    if engine.uses_blending or not used_indices:
        return engine.schema.fields
    return [
        field
        for index, field in enumerate(engine.schema.fields)
        if index in used_indices or field.kind != "category" or any(type(value) is bool for value in field.categories)
    ]


@contextmanager
def open_batch_scorer(
    store: Store,
    model_name: str,
    version_number: int | None,
    location: SourceLocation,
    source: Source,
    key_columns: Sequence[str],
    progress: ProgressReporter,
    reads_target: bool = False,
) -> Iterator[BatchScorer]:
    """Load a version, by default the live one, open the source, and yield a scorer for its rows.

    A file's target column can be read only with `reads_target`.
    """
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name, version_number)
        engine = load_engine(connection, version)
        private_fields = load_settings(connection, model_name).private
    hints = build_read_hints(engine.schema, key_columns, version.spec)
    schema = engine.schema
    names = [*key_columns, *schema.key, *(field.name for field in _list_relevant_fields(engine))]
    if reads_target:
        names.append(schema.target.name)
    normalized_names = set(map(normalize_text, names))
    with open_source(
        location, source, hints, progress, lambda name: normalize_text(name) in normalized_names
    ) as relation:
        yield BatchScorer(model_name, version.summary.version, engine, relation, key_columns, private_fields, progress)
