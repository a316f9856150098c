"""Delete expired decisions in small transactions, and measure the store's disk usage."""

import shutil
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rulewood_service.store.database import Store, build_upsert
from rulewood_service.store.tables import actuals, decisions, hourly_aggregates, storage_sizes

_IDS_PER_TRANSACTION = 1_000
# The pause between transactions lets the log writer acquire the lock.
_DELETE_PAUSE_SECONDS = 0.02
_SELECT_SQLITE_USED_BYTES = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)


def delete_expired_decisions(store: Store, model: str, cutoff: datetime) -> int:
    """Delete the aggregated decisions of `model` before `cutoff`, with their actuals, and return their number.

    `cutoff` must be the start of an hour.
    """
    query = (
        hourly_aggregates.select()
        .filter_by(model=model)
        .where(hourly_aggregates.c.hour < cutoff, hourly_aggregates.c.first_id.is_not(None))
        .order_by(hourly_aggregates.c.hour)
    )
    with store.begin_transaction() as connection:
        expired_aggregates = connection.execute(query).all()
    deleted_count = 0
    for aggregate in expired_aggregates:
        for start_id in range(aggregate.first_id, aggregate.last_id + 1, _IDS_PER_TRANSACTION):
            with store.begin_transaction() as connection:
                deleted_count += _delete_batch(connection, aggregate, start_id, cutoff)
            time.sleep(_DELETE_PAUSE_SECONDS)
    return deleted_count


def _delete_batch(connection: sa.Connection, aggregate: sa.Row[Any], start_id: int, cutoff: datetime) -> int:
    """Delete one batch in the id range of an hourly `aggregate`, and return the number of deleted decisions."""
    stop_id = min(start_id + _IDS_PER_TRANSACTION, aggregate.last_id + 1)
    is_expired = sa.and_(
        decisions.c.id.between(start_id, stop_id - 1),
        decisions.c.model == aggregate.model,
        decisions.c.decided_at < cutoff,
    )
    expired_ids = sa.select(decisions.c.id).where(is_expired)
    connection.execute(actuals.delete().where(actuals.c.decision_id.in_(expired_ids)))
    deleted_count = connection.execute(decisions.delete().where(is_expired)).rowcount
    # `first_id` advances past the batch, and becomes null when the hour has no decisions left.
    new_first_id = sa.case((hourly_aggregates.c.last_id >= stop_id, stop_id))
    update = hourly_aggregates.update().filter_by(model=aggregate.model, hour=aggregate.hour, version=aggregate.version)
    connection.execute(update.values(first_id=new_first_id))
    return deleted_count


def measure_used_bytes(connection: sa.Connection) -> int:
    """Return the size of the store's database. For SQLite, free pages are excluded."""
    if connection.dialect.name == "sqlite":
        return int(connection.exec_driver_sql(_SELECT_SQLITE_USED_BYTES).scalar_one())
    query = sa.select(sa.func.pg_database_size(sa.func.current_database()))
    return int(connection.scalar(query) or 0)


def measure_free_bytes(store: Store, used_bytes: int) -> int | None:
    """Return the free disk space plus the file's free pages, or None for PostgreSQL, which does not report it."""
    if not store.is_sqlite:
        return None
    path = Path(str(store.url.database))
    free_page_bytes = max(path.stat().st_size - used_bytes, 0)
    return shutil.disk_usage(path).free + free_page_bytes


def record_storage_size(
    connection: sa.Connection, measured_at: datetime, used_bytes: int, delete_before: datetime
) -> None:
    """Store a size measurement unless one exists for `measured_at`, and delete those before `delete_before`."""
    insert = build_upsert(connection, storage_sizes).values(measured_at=measured_at, bytes=used_bytes)
    connection.execute(insert.on_conflict_do_nothing())
    connection.execute(storage_sizes.delete().where(storage_sizes.c.measured_at < delete_before))


def list_storage_sizes(connection: sa.Connection, since: datetime) -> list[tuple[datetime, int]]:
    """Return (time, used bytes) for each measurement at or after `since`, oldest first."""
    query = storage_sizes.select().where(storage_sizes.c.measured_at >= since).order_by(storage_sizes.c.measured_at)
    return [(row.measured_at, row.bytes) for row in connection.execute(query)]
