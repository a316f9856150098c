"""The entries of the decision log, and their lookup."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from rulewood_service.errors import NotFoundError, StoreError
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.aggregation import get_max_decision_id
from rulewood_service.store.decisions.columns import IS_TRAFFIC, LOGGED_COLUMNS
from rulewood_service.store.decisions.retention import measure_free_bytes, measure_used_bytes
from rulewood_service.store.tables import decisions
from rulewood_service.store.timeouts import LOCK_TIMEOUT_SECONDS, SHORT_RESPONSE_TIMEOUT_SECONDS, response_timeout

# PostgreSQL cannot index a value of more than about 2,700 bytes.
MAX_RECORD_KEY_BYTES = 2_600
RECENT_DECISION_COUNT = 100_000
_MIN_FREE_BYTES = 1 << 20
# Any number with this many digits fits in a signed 64-bit integer.
_MAX_ID_DIGITS = 18


class LogEntry(NamedTuple):
    """A decision to append to the log. `record` is JSON text."""

    model: str
    version: int
    record_key: str | None
    record: str
    rule_id: str
    decision: str
    confidence: float | None
    action: str | None = None
    risk: float | None = None
    trial: bool = False


def check_writable(store: Store) -> None:
    """Raise `StoreError` unless the disk space, lock and permission for appending are available. Nothing is written."""
    with response_timeout.set(SHORT_RESPONSE_TIMEOUT_SECONDS), store.begin_transaction() as connection:
        if store.is_sqlite:
            free_bytes = measure_free_bytes(store, measure_used_bytes(connection)) or 0
            if free_bytes < _MIN_FREE_BYTES:
                raise StoreError(f"Cannot use the store at {store.redacted_url}: its disk is full.")
        else:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'")
        empty_query = sa.select(decisions.c.id).where(sa.false())
        connection.execute(decisions.insert().from_select(["id"], empty_query))


def find_decision(connection: sa.Connection, decision_id: str) -> sa.Row[Any]:
    """Return the logged decision for an id that a user has entered, or raise `NotFoundError`."""
    if decision_id.isascii() and decision_id.isdigit() and len(decision_id) <= _MAX_ID_DIGITS:
        row = connection.execute(sa.select(*LOGGED_COLUMNS).where(decisions.c.id == int(decision_id))).first()
        if row is not None:
            return row
    raise NotFoundError(f'There is no decision "{decision_id[:40]}" in the log.')


def count_recent_decisions(connection: sa.Connection) -> dict[str, tuple[int, datetime]]:
    """Return each model's decision count and latest decision time, among the last `RECENT_DECISION_COUNT` ids."""
    is_recent = decisions.c.id > get_max_decision_id(connection) - RECENT_DECISION_COUNT
    query = sa.select(decisions.c.model, sa.func.count(), sa.func.max(decisions.c.decided_at))
    rows = connection.execute(query.where(is_recent, IS_TRAFFIC).group_by(decisions.c.model))
    return {model: (decision_count, latest_time) for model, decision_count, latest_time in rows}
