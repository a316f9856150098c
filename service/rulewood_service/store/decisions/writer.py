"""Append to the decision log. This is on the hot path, so it bypasses SQLAlchemy."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import batched, chain
from typing import Any, NamedTuple, override

from rulewood.core import FieldErrorDetail, RecordError
from rulewood_service.databases.connections import get_driver_message
from rulewood_service.json_codec import dump_json
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.idempotency import DuplicateKeyError, IdempotencyKey
from rulewood_service.store.decisions.log import LogEntry
from rulewood_service.store.tables import decisions, idempotency_keys
from rulewood_service.store.timeouts import LOCK_TIMEOUT_SECONDS, SHORT_RESPONSE_TIMEOUT_SECONDS, response_timeout

# This keeps a statement well under SQLite's limit on parameters.
_SQLITE_ROWS_PER_STATEMENT = 250

_POSTGRESQL_INSERT = (
    f"INSERT INTO {decisions.name} (decided_at, {', '.join(LogEntry._fields)}, raw_record) SELECT %s, * FROM unnest("
    "%b::text[], %b::int[], %b::text[], %b::text[]::json[], %b::text[], %b::text[], %b::float8[], "
    "%b::text[], %b::float8[], %b::bool[], %b::text[]::json[]) RETURNING id"
)
# The escape of a NUL character. After an odd number of backslashes, the same characters are ordinary text.
_NUL_ESCAPE_PATTERN = re.compile(r"(?<!\\)((?:\\\\)*+)\\u0000")
# Errors that are caused by a row's values: data exceptions, check violations and exceeded limits.
_INVALID_ROW_SQLSTATES = ("22", "23514", "54")
# A connection is pinged after this much idle time, so a saturated server never spends a round trip on it.
_MAX_UNCHECKED_IDLE_SECONDS = 0.005
# A large insert gets one more second for each multiple of this size.
_MIN_INSERTED_CHARACTERS_PER_SECOND = 1_000_000

# The entries of one request, which share a version, and the request's idempotency key if it has one.
type LogWrite = tuple[Sequence[LogEntry], IdempotencyKey | None]


class _KeyRow(NamedTuple):
    digest: str
    request_digest: str
    created_at: object
    version: int
    trial: bool
    decision_ids: str


class LogWriter(ABC):
    """Appends to the log on a dedicated connection, and reconnects after a failure. It is not thread-safe.

    A failed commit is never repeated, because it may have succeeded on the server.
    """

    _parameter_marker: str
    _begin_statement: str

    def __init__(self, store: Store) -> None:
        self._store = store
        self._connection: Any = None

    def append_entries(self, entries: Sequence[LogEntry]) -> Sequence[int]:
        """Commit `entries` atomically, and return their ids in order."""
        return self.commit_writes([(entries, None)])

    def commit_writes(self, writes: Sequence[LogWrite]) -> Sequence[int]:
        """Commit `writes` atomically, and return the ids of all their entries in order.

        Raises:
            DuplicateKeyError: An idempotency key is already stored. Nothing was committed.
            RecordError: The database refuses the values of an entry. Nothing was committed.
            StoreError: The store is unavailable. The commit may have succeeded.
        """
        with self._store.translate_errors():
            try:
                self._prepare_connection()
                return self._insert_writes(writes)
            except DuplicateKeyError, RecordError:
                self._connection.rollback()
                raise
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Close the connection. The next commit opens a new one."""
        connection = self._connection
        self._connection = None
        if connection is not None:
            connection.close()

    def _prepare_connection(self) -> None:
        if self._connection is None:
            pooled_connection = self._store.engine.raw_connection()
            self._connection = pooled_connection.driver_connection
            pooled_connection.detach()
            self._configure_connection()

    def _insert_writes(self, writes: Sequence[LogWrite]) -> Sequence[int]:
        entries = [entry for write_entries, _ in writes for entry in write_entries]
        if not entries:
            return ()
        now = self._get_current_time()
        if self._fits_one_statement(entries) and not any(key for _, key in writes):
            return self._insert_entries(entries, now)
        self._connection.execute(self._begin_statement)
        decision_ids = self._insert_entries(entries, now)
        self._insert_keys(_build_key_rows(writes, decision_ids, now))
        self._connection.execute("COMMIT")
        return decision_ids

    def _insert_keys(self, rows: list[_KeyRow]) -> None:
        if not rows:
            return
        markers = ", ".join([self._parameter_marker] * len(_KeyRow._fields))
        target = f"{idempotency_keys.name} ({', '.join(_KeyRow._fields)})"
        cursor = self._connection.cursor()
        # Locking rows in key order prevents a deadlock between two writers.
        cursor.executemany(f"INSERT INTO {target} VALUES ({markers}) ON CONFLICT DO NOTHING", sorted(rows))
        if cursor.rowcount < len(rows):
            raise DuplicateKeyError

    @abstractmethod
    def _configure_connection(self) -> None:
        """Put a new connection in autocommit mode, and apply its settings."""

    @abstractmethod
    def _get_current_time(self) -> object:
        """Return the current time as a parameter for the driver."""

    @abstractmethod
    def _fits_one_statement(self, entries: Sequence[LogEntry]) -> bool:
        """Return whether `_insert_entries` is atomic without a transaction."""

    @abstractmethod
    def _insert_entries(self, entries: Sequence[LogEntry], now: object) -> Sequence[int]:
        """Insert `entries`, and return their ids in order."""


class _SQLiteLogWriter(LogWriter):
    _parameter_marker = "?"
    _begin_statement = "BEGIN IMMEDIATE"

    @override
    def _configure_connection(self) -> None:
        self._connection.isolation_level = None
        self._connection.execute("PRAGMA synchronous = FULL")

    @override
    def _get_current_time(self) -> str:
        return datetime.now(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")

    @override
    def _fits_one_statement(self, entries: Sequence[LogEntry]) -> bool:
        return len(entries) <= _SQLITE_ROWS_PER_STATEMENT

    @override
    def _insert_entries(self, entries: Sequence[LogEntry], now: object) -> Sequence[int]:
        """Insert many rows per statement, because the driver must reacquire the GIL from the event loop after each."""
        last_id = 0
        for batch in batched(entries, _SQLITE_ROWS_PER_STATEMENT, strict=False):
            # sqlite3 binds None and False slowly, so the columns that have only their default are omitted.
            columns = {
                name: values
                for name, values in zip(LogEntry._fields, zip(*batch, strict=True), strict=True)
                if values.count(LogEntry._field_defaults.get(name)) < len(batch)
            }
            statement = _render_sqlite_insert(tuple(columns), len(batch))
            parameters = [now, *chain.from_iterable(zip(*columns.values(), strict=True))]
            last_id = self._connection.execute(statement, parameters).lastrowid
        # The ids are consecutive, because SQLite allows only one writer at a time.
        return range(last_id - len(entries) + 1, last_id + 1)


class _PostgreSQLLogWriter(LogWriter):
    _parameter_marker = "%s"
    _begin_statement = "BEGIN"
    _last_use_time = 0.0

    @override
    def commit_writes(self, writes: Sequence[LogWrite]) -> Sequence[int]:
        character_count = sum(len(entry.record) for entries, _ in writes for entry in entries)
        transfer_seconds = character_count / _MIN_INSERTED_CHARACTERS_PER_SECOND
        with response_timeout.set(SHORT_RESPONSE_TIMEOUT_SECONDS + transfer_seconds):
            decision_ids = super().commit_writes(writes)
        self._last_use_time = time.monotonic()
        return decision_ids

    @override
    def _prepare_connection(self) -> None:
        """Also replace a connection that was closed or cut off while it was idle."""
        was_idle = time.monotonic() - self._last_use_time > _MAX_UNCHECKED_IDLE_SECONDS
        if was_idle and self._connection is not None and not self._connection.is_responsive():
            self.close()
        super()._prepare_connection()

    @override
    def _configure_connection(self) -> None:
        self._connection.autocommit = True
        self._connection.execute(f"SET lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'")
        # A transaction that is cut off from this process must not keep its idempotency keys locked.
        self._connection.execute(f"SET idle_in_transaction_session_timeout = '{SHORT_RESPONSE_TIMEOUT_SECONDS}s'")

    @override
    def _get_current_time(self) -> datetime:
        return datetime.now(UTC)

    @override
    def _fits_one_statement(self, entries: Sequence[LogEntry]) -> bool:
        return True

    @override
    def _insert_entries(self, entries: Sequence[LogEntry], now: object) -> Sequence[int]:
        columns = dict(zip(LogEntry._fields, map(list, zip(*entries, strict=True)), strict=True))
        records = columns["record"]
        columns["raw_record"] = [None] * len(records)
        for index, record in enumerate(records):
            # One NUL character makes PostgreSQL's JSON operators fail, in every query that scans its row.
            if r"\u0000" in record:
                columns["raw_record"][index] = record
                records[index] = _NUL_ESCAPE_PATTERN.sub(r"\1\\ufffd", record)
        try:
            rows = self._connection.execute(_POSTGRESQL_INSERT, [now, *columns.values()]).fetchall()
        except self._connection.Error as error:
            if not (error.sqlstate or "").startswith(_INVALID_ROW_SQLSTATES):
                raise
            message = f"The decision log cannot store the record: {get_driver_message(error)}."
            raise RecordError([FieldErrorDetail(None, message)]) from None
        return sorted(decision_id for (decision_id,) in rows)


def create_log_writer(store: Store) -> LogWriter:
    """Return a writer for the kind of database that `store` is. It connects on first use."""
    return _SQLiteLogWriter(store) if store.is_sqlite else _PostgreSQLLogWriter(store)


@lru_cache(maxsize=256)
def _render_sqlite_insert(column_names: tuple[str, ...], row_count: int) -> str:
    row_markers = f"(?1{', ?' * len(column_names)})"  # All rows share the first parameter, which is the time.
    target = f"{decisions.name} (decided_at, {', '.join(column_names)})"
    return f"INSERT INTO {target} VALUES {', '.join([row_markers] * row_count)}"


def _build_key_rows(writes: Sequence[LogWrite], decision_ids: Sequence[int], now: object) -> list[_KeyRow]:
    rows = []
    start = 0
    for entries, key in writes:
        end = start + len(entries)
        if key is not None:
            ids_json = dump_json(list(decision_ids[start:end])).decode()
            rows.append(_KeyRow(*key, now, entries[0].version, entries[0].trial, ids_json))
        start = end
    return rows
