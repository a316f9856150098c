"""Aggregate the decision log incrementally by hour and by rule, so that monitoring never scans the log."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rulewood_service.store.checks import add_pending_changes
from rulewood_service.store.database import Store, build_upsert
from rulewood_service.store.decisions.columns import IS_TRAFFIC, SENT_RECORD
from rulewood_service.store.state import get_state
from rulewood_service.store.tables import UtcDateTime, decisions, hourly_aggregates, rule_aggregates, state

AGGREGATION_BATCH_SIZE = 10_000
SUM_COLUMNS = ("decisions", "actuals", "loss", "loss_squared", "actual_sum")

# The PostgreSQL transactions that are currently writing to the log.
_SELECT_ACTIVE_WRITERS = sa.text(
    f"SELECT virtualtransaction FROM pg_locks WHERE relation = '{decisions.name}'::regclass AND granted"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND mode = 'RowExclusiveLock'"
)
_WRITER_TIMEOUT_SECONDS = 1
_WRITER_POLL_INTERVAL_SECONDS = 0.002

# A multiplicative hash of the decision id. The id is reduced first, so that the product fits in 64 bits.
_ID_MODULUS = 1_000_003
_HASH_MULTIPLIER = 2_654_435_761
_HASH_MODULUS = 1_000_033


def find_committed_watermark(store: Store) -> int:
    """Return an id at or below which no more decisions can appear in the log.

    On PostgreSQL, a lower id can be committed after a higher one, so this waits for the transactions that are
    currently writing. It returns 0 if they do not finish within `_WRITER_TIMEOUT_SECONDS`.
    """
    with store.begin_transaction() as connection:
        max_id = get_max_decision_id(connection)
        active_writers = set() if store.is_sqlite else set(connection.scalars(_SELECT_ACTIVE_WRITERS))
        deadline = time.monotonic() + _WRITER_TIMEOUT_SECONDS
        while active_writers and time.monotonic() < deadline:
            time.sleep(_WRITER_POLL_INTERVAL_SECONDS)
            active_writers &= set(connection.scalars(_SELECT_ACTIVE_WRITERS))
    return 0 if active_writers else max_id


def get_max_decision_id(connection: sa.Connection) -> int:
    """Return the highest id in the log, or 0 if the log is empty."""
    return connection.scalar(sa.select(sa.func.max(decisions.c.id))) or 0


def get_aggregation_watermark(connection: sa.Connection) -> int:
    """Return the id up to which decisions have been aggregated."""
    return get_state(connection, "counted_to").number or 0


def find_next_batch(connection: sa.Connection, watermark: int, max_id: int) -> tuple[int, int] | None:
    """Return the first and last id of the next batch in (`watermark`, `max_id`], or None if that range is empty."""
    first_id = connection.scalar(sa.select(sa.func.min(decisions.c.id)).where(decisions.c.id > watermark))
    if first_id is None or first_id > max_id:
        return None
    return first_id, min(first_id + AGGREGATION_BATCH_SIZE - 1, max_id)


def claim_batch(connection: sa.Connection, expected_watermark: int, new_watermark: int) -> bool:
    """Advance the watermark by compare-and-swap. Return False if another process has already aggregated the batch."""
    update = state.update().filter_by(name="counted_to", number=expected_watermark).values(number=new_watermark)
    return connection.execute(update).rowcount == 1


def build_hour_expression(connection: sa.Connection) -> sa.ColumnElement[datetime]:
    """Return an expression for the time of a decision, truncated to the hour in UTC."""
    if connection.dialect.name == "sqlite":
        date_and_hour = sa.func.substr(decisions.c.decided_at, 1, len("YYYY-MM-DD HH"))
        return sa.type_coerce(date_and_hour.concat(":00:00.000000"), UtcDateTime)
    return sa.func.date_trunc(
        sa.literal_column("'hour'"), decisions.c.decided_at, sa.literal_column("'UTC'"), type_=UtcDateTime
    )


def aggregate_by_hour(connection: sa.Connection, id_range: tuple[int, int]) -> list[dict[str, Any]]:
    """Return the totals of the decisions in `id_range` for each version and hour."""
    return aggregate_decisions(connection, id_range, build_hour_expression(connection).label("hour"))


def aggregate_by_rule(connection: sa.Connection, id_range: tuple[int, int]) -> list[dict[str, Any]]:
    """Return the totals of the decisions in `id_range` for each version and rule."""
    return aggregate_decisions(connection, id_range, decisions.c.rule_id)


def aggregate_decisions(
    connection: sa.Connection, id_range: tuple[int, int], group_by: sa.ColumnElement[Any]
) -> list[dict[str, Any]]:
    """Group the decisions in the inclusive `id_range` by model, version and `group_by`.

    Each row has those three columns, and `decisions`, `first_id` and `last_id`. Trials are not counted, but the
    id range includes them, because search and retention find decisions through it.
    """
    group_columns = decisions.c.model, decisions.c.version, group_by
    query = sa.select(
        *group_columns,
        sa.func.count().filter(IS_TRAFFIC).label("decisions"),
        sa.func.min(decisions.c.id).label("first_id"),
        sa.func.max(decisions.c.id).label("last_id"),
    )
    query = query.where(decisions.c.id.between(*id_range)).group_by(*group_columns)
    return [dict(row) for row in connection.execute(query).mappings()]


def sample_decisions(connection: sa.Connection, hourly_group: dict[str, Any], sample_size: int) -> Sequence[Any]:
    """Return about `sample_size` rows of (record as JSON text, record key) from a group of `aggregate_decisions`.

    Rows are selected by a hash of their id, because a fixed stride would be biased if the traffic is periodic.
    """
    reduced_id = sa.cast(decisions.c.id % _ID_MODULUS, sa.BigInteger)
    id_hash = reduced_id * sa.literal(_HASH_MULTIPLIER, sa.BigInteger) % _HASH_MODULUS
    hash_threshold = _HASH_MODULUS * sample_size // max(hourly_group["decisions"], 1)
    query = sa.select(sa.cast(SENT_RECORD, sa.Text), decisions.c.record_key)
    return connection.execute(
        query.where(_build_group_filter(connection, hourly_group), id_hash < hash_threshold)
    ).all()


def count_rule_firings(connection: sa.Connection, hourly_group: dict[str, Any]) -> Sequence[Any]:
    """Return rows of (rule id, logged action, decision count) for a group of `aggregate_decisions`."""
    group_columns = decisions.c.rule_id, decisions.c.action
    query = sa.select(*group_columns, sa.func.count()).where(_build_group_filter(connection, hourly_group))
    return connection.execute(query.group_by(*group_columns)).all()


def _build_group_filter(connection: sa.Connection, hourly_group: dict[str, Any]) -> sa.ColumnElement[bool]:
    return sa.and_(
        decisions.c.model == hourly_group["model"],
        decisions.c.version == hourly_group["version"],
        decisions.c.id.between(hourly_group["first_id"], hourly_group["last_id"]),
        build_hour_expression(connection) == hourly_group["hour"],
        IS_TRAFFIC,
    )


def load_hourly_aggregate(connection: sa.Connection, hourly_group: dict[str, Any]) -> Any:
    """Return the aggregate that is stored for the group's model, version and hour, or None."""
    primary_key = {column.name: hourly_group[column.name] for column in hourly_aggregates.primary_key}
    return connection.execute(hourly_aggregates.select().filter_by(**primary_key)).first()


def add_batch_totals(
    connection: sa.Connection, hourly_totals: list[dict[str, Any]], rule_totals: list[dict[str, Any]]
) -> None:
    """Add the results of `aggregate_by_hour` and `aggregate_by_rule` to the stored aggregates."""
    upsert_aggregates(connection, hourly_aggregates, hourly_totals)
    upsert_aggregates(connection, rule_aggregates, rule_totals)
    add_pending_changes(connection, hourly_totals, "decisions")


def upsert_aggregates(connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Upsert `rows`, which must all have the same keys, into an aggregate table.

    `SUM_COLUMNS` are added to the stored values, `last_id` and `bins` replace them, and a stored `first_id` is kept.
    """
    if not rows:
        return
    column_names = rows[0].keys()
    insert = build_upsert(connection, table)
    updates = {name: table.c[name] + insert.excluded[name] for name in SUM_COLUMNS if name in column_names}
    updates |= {name: insert.excluded[name] for name in ("last_id", "bins") if name in column_names}
    if "first_id" in column_names:
        updates["first_id"] = sa.func.coalesce(table.c.first_id, insert.excluded.first_id)
    key_names = [column.name for column in table.primary_key]
    # Locking rows in key order prevents a deadlock between two writers.
    sorted_rows = sorted(rows, key=lambda row: [row[name] for name in key_names])
    zero_sums = {name: 0 for name in SUM_COLUMNS if name in table.c}
    statement = insert.on_conflict_do_update(index_elements=key_names, set_=updates)
    connection.execute(statement, [zero_sums | row for row in sorted_rows])
