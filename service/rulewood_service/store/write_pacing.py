"""Divide a bulk write into transactions that do not starve the decision log.

SQLite has one write lock and no queue for it. A waiting writer polls at growing intervals, so it can miss every gap
between transactions that follow each other immediately.
"""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from rulewood_service.store.database import Store
from rulewood_service.store.tables import decisions

_MAX_TRAFFIC_AGE = timedelta(seconds=10)


class WritePace(NamedTuple):
    """The size of each transaction, and the pause after it."""

    rows_per_transaction: int
    pause_seconds: float


_IDLE_PACE = WritePace(5_000, 0)
_SERVING_PACE = WritePace(500, 0.008)


def choose_write_pace(store: Store) -> WritePace:
    """Return short transactions with pauses if a SQLite store is logging decisions, and otherwise the fastest pace."""
    if not store.is_sqlite:
        return _IDLE_PACE
    with store.begin_transaction() as connection:
        latest_time = connection.scalar(sa.select(decisions.c.decided_at).order_by(decisions.c.id.desc()).limit(1))
    is_serving = latest_time is not None and datetime.now(UTC) - latest_time < _MAX_TRAFFIC_AGE
    return _SERVING_PACE if is_serving else _IDLE_PACE
