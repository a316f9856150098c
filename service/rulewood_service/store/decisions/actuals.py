"""Actuals: the outcomes that were observed after decisions."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from rulewood_service.store.database import build_upsert
from rulewood_service.store.decisions.actuals_staging import StagedActual
from rulewood_service.store.decisions.aggregation import upsert_aggregates
from rulewood_service.store.decisions.columns import IS_TRAFFIC
from rulewood_service.store.decisions.daily_actuals import add_daily_actuals, subtract_daily_actuals
from rulewood_service.store.history import lock_model
from rulewood_service.store.tables import actuals, decisions, hourly_aggregates, rule_aggregates

_SELECT_DECISIONS = sa.select(*decisions.c["id", "version", "decision", "trial"])
_SELECT_STORED_ACTUALS = sa.select(
    *decisions.c["id", "decided_at", "version", "rule_id"], *actuals.c["actual", "loss", "observed_at"]
).outerjoin_from(decisions, actuals, actuals.c.decision_id == decisions.c.id)
_ROWS_PER_FETCH = 5_000

# A decision's row of `_SELECT_STORED_ACTUALS`, and the actual that is to be stored for it.
type _Update = tuple[sa.Row[Any], StagedActual]


def find_decisions_by_id(
    connection: sa.Connection, model: str, decision_ids: Collection[int]
) -> dict[int, sa.Row[Any]]:
    """Return those of `decision_ids` that belong to `model`, by id and without their records."""
    query = _SELECT_DECISIONS.filter_by(model=model).where(decisions.c.id.in_(decision_ids))
    return {row.id: row for row in connection.execute(query)}


def summarize_keys(connection: sa.Connection, model: str, record_keys: Collection[str]) -> Sequence[Any]:
    """Return (record key, latest decision id, decision count, actual count) for each key. Trials are skipped."""
    counts = sa.func.count(), sa.func.count(actuals.c.decision_id)
    query = sa.select(decisions.c.record_key, sa.func.max(decisions.c.id), *counts)
    query = query.outerjoin_from(decisions, actuals, actuals.c.decision_id == decisions.c.id)
    query = query.where(_build_key_filter(model, record_keys)).group_by(decisions.c.record_key)
    return connection.execute(query).all()


def iterate_key_histories(
    connection: sa.Connection, model: str, record_keys: Collection[str]
) -> Iterator[tuple[str, list[sa.Row[Any]]]]:
    """Yield each of `record_keys` with the `decided_at` and `id` of its decisions, oldest first. Trials are skipped."""
    columns = decisions.c["record_key", "decided_at", "id"]
    query = sa.select(*columns).where(_build_key_filter(model, record_keys)).order_by(*columns)
    with connection.execute(query.execution_options(yield_per=_ROWS_PER_FETCH)) as rows:
        for record_key, history in groupby(rows, attrgetter("record_key")):
            yield record_key, list(history)


def _build_key_filter(model: str, record_keys: Collection[str]) -> sa.ColumnElement[bool]:
    return sa.and_(decisions.c.model == model, decisions.c.record_key.in_(record_keys), IS_TRAFFIC)


def record_actuals(connection: sa.Connection, model: str, new_actuals: Sequence[StagedActual], author: str) -> int:
    """Store actuals, update the aggregates, and return the number of actuals that are new or changed.

    `new_actuals` has at most one actual for each decision. It replaces the stored one unless that was observed later.
    """
    lock_model(connection, model)
    actuals_by_id = {actual.decision_id: actual for actual in new_actuals}
    stored_rows = connection.execute(_SELECT_STORED_ACTUALS.where(decisions.c.id.in_(actuals_by_id)))
    updates = [(row, actuals_by_id[row.id]) for row in stored_rows if _needs_update(row, actuals_by_id[row.id])]
    if not updates:
        return 0
    updated_ids = [row.id for row, _ in updates]
    subtract_daily_actuals(connection, updated_ids)
    _upsert_actuals(connection, [actual for _, actual in updates], author)
    changes = [(row, actual) for row, actual in updates if row.actual != actual.actual]
    if changes:
        hourly_increments = _compute_increments(model, changes, "hour", _get_decision_hour)
        upsert_aggregates(connection, hourly_aggregates, hourly_increments)
        rule_increments = _compute_increments(model, changes, "rule_id", attrgetter("rule_id"))
        upsert_aggregates(connection, rule_aggregates, rule_increments)
    add_daily_actuals(connection, model, updated_ids)
    return len(changes)


def _needs_update(stored: sa.Row[Any], new: StagedActual) -> bool:
    if new.observed_at is None or new.observed_at == stored.observed_at:
        return bool(new.actual != stored.actual)
    # A later observation of the same value is stored too, so that one between the two cannot replace it.
    return stored.observed_at is None or new.observed_at > stored.observed_at


def _upsert_actuals(connection: sa.Connection, new_actuals: Sequence[StagedActual], author: str) -> None:
    now = datetime.now(UTC)
    rows = [
        {
            "decision_id": actual.decision_id,
            "actual": actual.actual,
            "loss": actual.loss,
            "observed_at": actual.observed_at or now,
            "made_at": now,
            "made_by": author,
        }
        for actual in new_actuals
    ]
    insert = build_upsert(connection, actuals)
    updates = {name: insert.excluded[name] for name in ("actual", "loss", "observed_at", "made_at", "made_by")}
    connection.execute(insert.on_conflict_do_update(index_elements=["decision_id"], set_=updates), rows)


def _compute_increments(
    model: str, changes: Sequence[_Update], group_column: str, get_group: Callable[[sa.Row[Any]], object]
) -> list[dict[str, Any]]:
    """Return the rows to add to an aggregate table, one for each version and value of `group_column`.

    An actual that replaces an earlier one is not counted again, and the earlier loss is subtracted.
    """
    increments: dict[tuple[int, object], dict[str, Any]] = {}
    for stored, new in changes:
        group = get_group(stored)
        increment = increments.get((stored.version, group))
        if increment is None:
            primary_key = {"model": model, "version": stored.version, group_column: group}
            increment = primary_key | {"actuals": 0, "loss": 0, "loss_squared": 0}
            increments[stored.version, group] = increment
        if stored.actual is None:
            increment["actuals"] += 1
        previous_loss = stored.loss or 0
        increment["loss"] = increment["loss"] + new.loss - previous_loss
        increment["loss_squared"] = increment["loss_squared"] + new.loss**2 - previous_loss**2
    return list(increments.values())


def _get_decision_hour(decision: sa.Row[Any]) -> datetime:
    decided_at: datetime = decision.decided_at
    return decided_at.replace(minute=0, second=0, microsecond=0)
