"""Read a large table one range of rows at a time, with the database packing each column into a single value.

A driver takes far longer to fetch a million rows than the database takes to concatenate their values. If a packing
cannot reproduce some value exactly, it decodes to the wrong number of values. That range of the column is then read
unpacked.
"""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice
from typing import Any, NamedTuple

import sqlalchemy as sa
lazy import pyarrow as pa

from rulewood_service.databases.dialect import ColumnPacking, Dialect, SelectedColumn, fetch_all

# The approximate number of values from which a column's packing is chosen.
_SAMPLE_SIZE = 1_000


class _Worker(NamedTuple):
    """A connection, and the single thread that runs its queries."""

    connection: sa.Connection
    executor: ThreadPoolExecutor


class _RangeRequest(NamedTuple):
    """A packed query that has been submitted to a worker."""

    worker: _Worker
    from_clause: str
    packings: dict[int, ColumnPacking]
    future: Future[Sequence[Any] | None]


def read_packed_ranges(
    connections: Sequence[sa.Connection], dialect: Dialect, columns: Sequence[SelectedColumn], ranges: Sequence[str]
) -> Generator[list[pa.Array]]:
    """Yield an array for each of `columns` for each non-empty range, while the database packs the following ranges.

    Args:
        connections: The result of `Dialect.open_snapshot`. Ranges are assigned to them in round-robin order.
        dialect: The database's dialect.
        columns: The expressions to select.
        ranges: The result of `Dialect.partition_table`.
    """
    reader = _RangeReader(dialect, columns)
    column_indices = range(len(columns))
    with ExitStack() as stack:
        workers = [_Worker(connection, stack.enter_context(ThreadPoolExecutor(1))) for connection in connections]
        # This read only chooses the initial packings.
        reader.read_unpacked(workers[0], column_indices, f"{ranges[0]} LIMIT {_SAMPLE_SIZE}")
        # The iterator is lazy, so each request is submitted with the packings that are current at that time.
        requests = map(reader.submit_request, cycle(workers), ranges)
        pending_requests = deque(islice(requests, len(workers)))
        while pending_requests:
            pending_requests.extend(islice(requests, 1))
            values_by_column = reader.receive_range(pending_requests.popleft())
            if values_by_column:
                yield [values_by_column[index] for index in column_indices]


class _RangeReader:
    """Reads ranges and keeps track of each column's packing. Its results map a column index to an array."""

    def __init__(self, dialect: Dialect, columns: Sequence[SelectedColumn]) -> None:
        self._dialect = dialect
        self._columns = columns
        self._packings: dict[int, ColumnPacking] = {}

    def read_unpacked(self, worker: _Worker, column_indices: Sequence[int], from_clause: str) -> dict[int, pa.Array]:
        """Read some columns row by row, and choose new packings for them from the values."""
        select_list = ", ".join(self._columns[index].sql for index in column_indices)
        rows = worker.executor.submit(fetch_all, worker.connection, f"SELECT {select_list} FROM {from_clause}").result()
        values_by_column = dict(zip(column_indices, zip(*rows, strict=True), strict=False))
        for index, values in values_by_column.items():
            self._update_packing(index, values)
        return {index: self._columns[index].build_array(values) for index, values in values_by_column.items()}

    def submit_request(self, worker: _Worker, from_clause: str) -> _RangeRequest:
        """Start a query for the row count of a range, and for every column that has a packing."""
        aggregates = ["COUNT(*)", *(packing.aggregate for packing in self._packings.values())]
        sql = f"SELECT {', '.join(aggregates)} FROM {from_clause}"
        future = worker.executor.submit(self._dialect.fetch_packed, worker.connection, sql)
        return _RangeRequest(worker, from_clause, dict(self._packings), future)

    def receive_range(self, request: _RangeRequest) -> dict[int, pa.Array]:
        """Wait for `request` and return all columns of its range, or an empty dictionary if it has no rows."""
        # If the packed row was too large, the row count is unknown, and every column is read unpacked.
        row_count, *packed_values = request.future.result() or [None]
        if row_count == 0:
            return {}
        values_by_column = {
            index: packing.unpack(packed_value)
            for (index, packing), packed_value in zip(request.packings.items(), packed_values, strict=False)
        }
        unread_indices = [
            index for index in range(len(self._columns)) if len(values_by_column.get(index, ())) != row_count
        ]
        if unread_indices:
            values_by_column |= self.read_unpacked(request.worker, unread_indices, request.from_clause)
        return values_by_column

    def _update_packing(self, index: int, values: Sequence[Any]) -> None:
        stride = len(values) // _SAMPLE_SIZE or 1
        sample_values = [value for value in values[::stride] if value is not None]
        self._packings.pop(index, None)
        packing = self._dialect.choose_packing(self._columns[index], sample_values)
        if packing:
            self._packings[index] = packing
