"""Write a version's decision for every row of a source to a CSV file or a database table."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from rulewood.core import DataError, RulewoodError
from rulewood_service.databases.registry import get_dialect
from rulewood_service.outputs.csv_file import CsvOutput
from rulewood_service.outputs.sql_table import TableOutput
from rulewood_service.sources.files.conversion import ColumnType
from rulewood_service.sources.relation import Relation
from rulewood_service.spec import Source
from rulewood_service.store.database import Store
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.workflows.datasets.loader import (
    SourceLocation,
    resolve_database_url,
    resolve_source,
    track_batches,
)
from rulewood_service.workflows.export.exporter import check_not_source_file, load_export_context
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter
from rulewood_service.workflows.scoring.batch_scorer import (
    MAX_LISTED_ERRORS,
    BatchScorer,
    ScoringSummary,
    open_batch_scorer,
)
from rulewood_service.workflows.scoring.distributed import connect_cluster, score_on_cluster
from rulewood_service.workflows.scoring.result_batches import ResultSpool, build_result_types, iterate_result_batches
lazy from rulewood.export import ScoringQuery

# A table with these columns holds earlier scores. No other table is replaced, as a view or query may be reading it.
_SCORE_TABLE_COLUMNS = ("decision", "confidence", "rule_id", "version")


class ScoringResult(ScoringSummary):
    """The summary of a scoring run, with the name of the file or table that it wrote."""

    output: str


class Destination(NamedTuple):
    """Where to write scores: either a CSV `file`, or a `table`.

    Attributes:
        database: The URL or registered name of the table's database. The default is the source's database.
        replace: Whether a table of earlier scores may be overwritten.
    """

    file: Path | None = None
    table: str | None = None
    database: str | None = None
    replace: bool = False


def score_source(
    store: Store,
    model_name: str,
    version_number: int | None,
    source: Source,
    key_columns: Sequence[str],
    destination: Destination,
    progress: ProgressReporter = NULL_PROGRESS,
    cluster: str | None = None,
) -> ScoringResult:
    """Score a source in this process, or on the cluster whose scheduler address is `cluster`, and write the results.

    The results are spooled to a temporary file until the source is closed, because they may go into the same database.
    """
    location = resolve_source(store, source.source, source.password_env)
    output = _create_output(store, destination, location, source)
    spool = ResultSpool()
    with (
        nullcontext() if cluster is None else connect_cluster(store, source, cluster) as cluster_connection,
        open_batch_scorer(store, model_name, version_number, location, source, key_columns, progress) as scorer,
    ):
        if cluster_connection is None:
            spool.write_batches(iterate_result_batches(scorer))
        else:
            spool.write_batches(score_on_cluster(*cluster_connection, scorer, iterate_result_batches, progress))
    _check_scored_rows(scorer, progress)
    column_types = _build_key_types(scorer, spool.text_column_indices) | _select_result_types(scorer, output)
    output.write(column_types, track_batches(spool.read_batches(column_types), progress, "Writing", scorer.row_count))
    return ScoringResult(**dict(scorer.build_summary()), output=output.display_name)


def score_in_database(
    store: Store,
    model_name: str,
    version_number: int | None,
    source: Source,
    key_columns: Sequence[str],
    destination: Destination,
    progress: ProgressReporter = NULL_PROGRESS,
) -> ScoringResult:
    """Score a source with generated SQL, and write the results to a table in the same database.

    The database evaluates the rules twice. The first pass is read-only, so a source query that writes fails there.
    """
    location = resolve_source(store, source.source, source.password_env)
    if location.url is None or destination.file or destination.database or not destination.table:
        raise RulewoodError(
            "--in-database needs a database as --source and a table as --into, without --output or --into-database."
        )
    get_dialect(location.url).check_generated_sql("--in-database")
    output = _create_table_output(store, destination, location, source)
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name, version_number)
        context = load_export_context(connection, version)

    with open_batch_scorer(
        store, model_name, version.summary.version, location, source, key_columns, progress
    ) as scorer:
        relation = scorer.relation
        assert isinstance(relation, Relation)
        for field in context.input_fields.values():
            column_name = scorer.column_by_field[field.name]
            if relation.column_types[column_name].declared_kind == "unsupported":
                raise DataError(f'Column "{field.name}" has a type that is not supported.')
        source_key = scorer.key_columns if scorer.has_key else ()
        query = ScoringQuery(context, relation.dialect, relation.sql_name, source_key, scorer.column_by_field)
        progress.update_stage("Scoring")
        _count_rows_in_database(scorer, relation, query)
    _check_scored_rows(scorer, progress)

    progress.update_stage("Writing")
    result_names = list(_select_result_types(scorer, output))
    select_sql = query.render_select(result_names, {"version": scorer.version_number})
    output.write_query(select_sql, relation.dialect.session_statements)
    return ScoringResult(**dict(scorer.build_summary()), output=output.display_name)


def _count_rows_in_database(scorer: BatchScorer, relation: Relation, query: ScoringQuery) -> None:
    """Run the read-only pass of in-database scoring, and record its row counts and first errors in `scorer`."""
    # A row that cannot be decided is counted under an error marker instead of a rule.
    row_counts = dict(relation.fetch_rows(query.render_rule_counts()))
    scorer.row_count = sum(row_counts.values())
    scorer.unreadable_row_count = sum(row_counts.get(marker, 0) for marker in query.errors_by_marker)
    if scorer.unreadable_row_count:
        for *raw_key, marker in relation.fetch_rows(query.render_failed_rows(MAX_LISTED_ERRORS)):
            scorer.record_errors(raw_key, [query.errors_by_marker[marker]])


def _check_scored_rows(scorer: BatchScorer, progress: ProgressReporter) -> None:
    """Raise DataError if no row was decided, and tell the user if the rows have no key."""
    if not scorer.row_count:
        raise DataError(f"{scorer.relation.display_name} has no rows, so nothing was written.")
    if scorer.row_count == scorer.unreadable_row_count:
        first_error = scorer.build_summary().errors[0]
        raise DataError(f"No row could be decided, so nothing was written. The first: {first_error.message}")
    scorer.check_values()
    if not scorer.has_key:
        progress.add_note("The rows have no key, so they are numbered from 1. To carry a column through, use --key.")


def _build_key_types(scorer: BatchScorer, text_column_indices: Collection[int]) -> dict[str, ColumnType]:
    """Return the type of each key column by its name in the output."""
    result_names = build_result_types(scorer.engine.tree_model)
    column_types: dict[str, ColumnType] = {}
    for index, name in enumerate(scorer.key_columns):
        output_name = f"key_{name}" if name.lower() in result_names else name
        column_types[output_name] = "text" if index in text_column_indices else "integer"
    return column_types


def _select_result_types(scorer: BatchScorer, output: CsvOutput | TableOutput) -> dict[str, ColumnType]:
    """Return the result columns to write. A table keeps its "error" column, because a view may select it."""
    result_types = build_result_types(scorer.engine.tree_model)
    has_error_column = isinstance(output, TableOutput) and "error" in output.existing_columns
    if not scorer.unreadable_row_count and not has_error_column:
        del result_types["error"]
    return result_types


def _create_output(
    store: Store, destination: Destination, location: SourceLocation, source: Source
) -> CsvOutput | TableOutput:
    if (destination.file is None) == (destination.table is None):
        raise RulewoodError("Say where the decisions go, with either --output FILE.csv or --into TABLE.")
    if destination.file is None:
        return _create_table_output(store, destination, location, source)
    if str(destination.file.resolve()) == location.address:
        raise RulewoodError("The output would overwrite the source. Choose another file.")
    check_not_source_file(store, destination.file)
    return CsvOutput(destination.file)


def _create_table_output(
    store: Store, destination: Destination, location: SourceLocation, source: Source
) -> TableOutput:
    assert destination.table is not None
    url = resolve_database_url(store, destination.database) if destination.database else location.url
    if url is None:
        raise RulewoodError("The source is a file, so name the database for --into with --into-database.")
    source_database = None if location.url is None else location.url.database
    has_same_name = _normalize_table_name(destination.table) == _normalize_table_name(source.table or "")
    if url.database == source_database and has_same_name:
        raise RulewoodError("The output would overwrite the source. Choose another table.")
    return TableOutput(url, destination.table, destination.replace, _SCORE_TABLE_COLUMNS, keep_definition=True)


def _normalize_table_name(table_name: str) -> str:
    """Return a table's name in lowercase and without its schema."""
    return table_name.lower().rpartition(".")[2]
