"""Import actuals from a table or file."""

from collections.abc import Generator, Sequence
from contextlib import closing
from decimal import Decimal

from rulewood.core import Options, RulewoodError, Value, format_value, is_blank
from rulewood.data import check_column_names, convert_to_python
from rulewood_service.sources.base import RowSource
from rulewood_service.spec import Source
from rulewood_service.store.database import Store
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.workflows.datasets.loader import open_source, resolve_source
from rulewood_service.workflows.datasets.version_source import build_read_hints, convert_key_value
from rulewood_service.workflows.monitoring.actuals import Actual, AmbiguityPolicy, Recorded, record_actuals
from rulewood_service.workflows.progress import ProgressReporter

DECISION_ID_COLUMN = "decision_id"


def import_actuals(
    store: Store,
    model_name: str,
    source: Source | None,
    actual_column: str | None,
    key_columns: Sequence[str],
    author: str,
    progress: ProgressReporter,
    time_column: str | None = None,
) -> Recorded:
    """Record the actuals in a source, skipping rows whose actual is blank.

    Args:
        source: Overrides of the live version's source, which is read by default.
        actual_column: The default is the target's column or, if there is none, a column named "actual".
        key_columns: The default is a column named "decision_id" or, if there is none, the model's key.
        time_column: The column of the times at which the outcomes were observed.

    Raises:
        RulewoodError: Without `time_column`, a key has several decisions or outcomes. Nothing was stored.
    """
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name)
    spec = version.spec.apply_overrides(source)
    schema = version.schema
    hints = build_read_hints(schema, [*key_columns, DECISION_ID_COLUMN], version.spec)
    location = resolve_source(store, spec.source, spec.password_env)
    with open_source(location, spec, hints, progress) as relation:
        column_names = list(relation.column_types)
        if not actual_column:
            use_fallback = "actual" in column_names and schema.target.name not in column_names
            actual_column = "actual" if use_fallback else schema.target.name
        if not key_columns:
            key_columns = [DECISION_ID_COLUMN] if DECISION_ID_COLUMN in column_names else schema.key
        if not key_columns:
            raise RulewoodError(f"The model has no key, so the rows need a column {DECISION_ID_COLUMN}.")
        time_columns = [time_column] if time_column else []
        for name in (actual_column, *key_columns, *time_columns):
            check_column_names(column_names, name, Options(), relation.display_name)
        actuals = _read_actuals(relation, actual_column, key_columns, time_columns, progress)
        is_untimed_key = not time_column and list(key_columns) != [DECISION_ID_COLUMN]
        policy: AmbiguityPolicy = "refuse" if is_untimed_key else "latest"
        with closing(actuals):  # The generator's cursor must be closed before its connection.
            return record_actuals(store, model_name, actuals, author, ambiguity_policy=policy)


def _read_actuals(
    relation: RowSource,
    actual_column: str,
    key_columns: Sequence[str],
    time_columns: Sequence[str],
    progress: ProgressReporter,
) -> Generator[Actual]:
    """Yield an actual for each row that has one. `time_columns` has at most one name."""
    is_keyed_by_decision_id = list(key_columns) == [DECISION_ID_COLUMN]
    total_row_count = relation.count_rows()
    read_row_count = 0
    # The time is read like a key, which keeps its exact value and its offset.
    for columns, arrays in relation.iterate_batches({actual_column: "category"}, [*key_columns, *time_columns]):
        for row, raw_values in enumerate(zip(*map(convert_to_python, arrays), strict=True)):
            value = columns[actual_column].get_value(row)
            if value is None or is_blank(value):
                continue
            key_values = list(map(_convert_to_logged_key, raw_values[: len(key_columns)]))
            observed_at = format_value(raw_values[-1] or "") if time_columns else None
            if is_keyed_by_decision_id:
                yield Actual(decision_id=str(key_values[0]), actual=value, observed_at=observed_at)
            else:
                yield Actual(key=key_values, actual=value, observed_at=observed_at)
        read_row_count += len(arrays[0])
        progress.update_stage("Matching", read_row_count, total_row_count)
    progress.update_stage("Recording")


def _convert_to_logged_key(value: object) -> Value | None:
    """Return a source's key value as a JSON record has it. A decimal loses its trailing zeros."""
    if isinstance(value, Decimal) and value.is_finite():
        value = int(value) if value == int(value) else float(value)
    return convert_key_value(value)
