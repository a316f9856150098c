"""Find the fields whose values depend on when a row was added, such as dates, counters and calendar months.

The order in which a source returns its rows is never used, because it may be sorted by any column.
"""

from collections.abc import Iterator

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.data.table import Table
from rulewood.evaluation.table_summary import TableSummary, iterate_columns

# A column is sequential if typical runs of consecutive rows differ from the table by this total variation distance.
_SEQUENTIAL_DISTANCE = 0.35
_RUN_ROWS = 100
_RUN_COUNT = 20


def list_date_fields(table: Table) -> list[str]:
    """Return the names of the fields that hold dates or timestamps."""
    return [field.name for field in table.schema.fields if field.kind in ("date", "timestamp")]


def get_row_times(table: Table) -> FloatArray | None:
    """Return the values of the time column, or else of the first date field. None if there is neither."""
    if table.timestamps is not None:
        return table.timestamps
    date_names = list_date_fields(table)
    return next((values for field, values in iterate_columns(table) if field.name in date_names), None)


def find_sequential_columns(summary: TableSummary, sample: Table) -> Iterator[str]:
    """Yield the date fields of `sample`, and the fields that follow its order, which must be that of its times."""
    date_names = list_date_fields(sample)
    run_starts = np.linspace(0, max(len(sample) - _RUN_ROWS, 0), _RUN_COUNT).astype(np.int64)
    for column, (field, values) in zip(summary.columns[:-1], iterate_columns(sample), strict=False):
        runs = [column.assign_bins(field, values[start : start + _RUN_ROWS]) for start in run_starts]
        fractions = np.array(column.counts) / len(sample)
        distances = [np.abs(column.count_bins(run) / len(run) - fractions).sum() / 2 for run in runs]
        if field.name in date_names or np.median(distances) > _SEQUENTIAL_DISTANCE:
            yield field.name


def find_increasing_columns(summary: TableSummary, rows: Table) -> Iterator[str]:
    """Yield the fields whose values in `rows` continue upwards from their maximum in `summary`, as a counter's do."""
    max_by_name = {column.name: column.bounds[1] for column in summary.columns if column.bounds}
    for field, values in zip(rows.schema.fields, rows.values, strict=True):
        previous_max = max_by_name.get(field.name, np.inf)
        if np.fmin.reduce(values) >= previous_max and np.fmax.reduce(values) > previous_max:
            yield field.name


def has_recent_dates(summary: TableSummary, rows: Table) -> bool:
    """Return whether `rows` have a time column, or their first date field is mostly in the summary's latest decile."""
    times = get_row_times(rows)
    if times is None or rows.timestamps is not None:
        return times is not None
    date_name = list_date_fields(rows)[0]
    edges = next((column.edges for column in summary.columns if column.name == date_name), None)
    return bool(edges and np.mean(times >= edges[-1]) > 0.5)
