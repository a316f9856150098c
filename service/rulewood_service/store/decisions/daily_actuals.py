"""Totals of actuals by the decision's day, rule and action, so that any period can be compared on the same rules."""

from collections.abc import Collection, Sequence
from statistics import fmean, median
from typing import Any

import sqlalchemy as sa

from rulewood_service.store.checks import add_pending_changes
from rulewood_service.store.decisions.aggregation import upsert_aggregates
from rulewood_service.store.decisions.statistics import build_day_expression
from rulewood_service.store.tables import actuals, daily_actuals, decisions, models

_SUM_COLUMNS = ("actuals", "loss", "loss_squared", "actual_sum")
_KEY_SAMPLE_SIZE = 200
# A key that is this many times as frequent as the median is a placeholder, such as "guest", and not one customer.
PLACEHOLDER_KEY_RATIO = 10
# In a sample of actuals, a placeholder must also have this fraction, which a frequent customer does not reach.
_MIN_PLACEHOLDER_FRACTION = 0.04
_DECISIONS_WITH_ACTUALS = decisions.join(actuals, actuals.c.decision_id == decisions.c.id)


def subtract_daily_actuals(connection: sa.Connection, decision_ids: Collection[int]) -> None:
    """Remove the stored actuals of `decision_ids` from the totals. Call it before they are replaced."""
    _update_totals(connection, decision_ids, sign=-1)


def add_daily_actuals(connection: sa.Connection, model: str, decision_ids: Collection[int]) -> None:
    """Add the stored actuals of `decision_ids` to the totals, and schedule the drift checks that use them."""
    increments = _update_totals(connection, decision_ids, sign=1)
    live_version = connection.scalar(sa.select(models.c.live_version).filter_by(name=model))
    live_increments = [row | {"version": live_version} for row in increments if row["version"] != live_version]
    add_pending_changes(connection, increments + live_increments, "actuals")


def sum_daily_actuals(
    connection: sa.Connection, model: str, versions: Collection[int], first_day: str, last_day: str
) -> Sequence[Any]:
    """Return the totals of `versions` over an inclusive range of days, by `rule_id`, `action` and `actual`."""
    columns = daily_actuals.c
    group_columns = columns["rule_id", "action", "actual"]
    sums = [sa.cast(sa.func.sum(columns[name]), columns[name].type).label(name) for name in _SUM_COLUMNS]
    query = sa.select(*group_columns, *sums).where(columns.model == model, columns.version.in_(versions))
    query = query.where(columns.day.between(first_day, last_day), columns.actuals > 0)
    return connection.execute(query.group_by(*group_columns)).all()


def estimate_actuals_per_key(
    connection: sa.Connection, model: str, versions: Collection[int], id_range: tuple[int, int]
) -> float:
    """Return the mean number of actuals in `id_range` that have the same record key as an actual, including itself.

    That is the design effect if all outcomes of one key are equal. The mean is over the newest actuals.
    """
    record_key = decisions.c.record_key
    query = sa.select(record_key).select_from(_DECISIONS_WITH_ACTUALS)
    query = query.where(decisions.c.model == model, decisions.c.version.in_(versions))
    query = query.where(decisions.c.id.between(*id_range))
    sampled_keys = connection.scalars(query.order_by(actuals.c.decision_id.desc()).limit(_KEY_SAMPLE_SIZE)).all()
    count_query = query.add_columns(sa.func.count()).where(record_key.in_(set(sampled_keys) - {None}))
    counts_by_key: dict[str, int] = dict(connection.execute(count_query.group_by(record_key)).all())
    max_customer_count = PLACEHOLDER_KEY_RATIO * median(counts_by_key.values() or [1])
    counts_by_customer = {
        key: count
        for key, count in counts_by_key.items()
        if count <= max_customer_count or sampled_keys.count(key) < _MIN_PLACEHOLDER_FRACTION * len(sampled_keys)
    }
    return fmean([counts_by_customer.get(key, 1) for key in sampled_keys] or [1])


def _update_totals(connection: sa.Connection, decision_ids: Collection[int], sign: int) -> list[dict[str, Any]]:
    """Add `sign` times the stored actuals of `decision_ids` to the totals, and return the increments."""
    is_regression = decisions.c.confidence.is_(None)
    actual_rows = (
        sa.select(
            *decisions.c["model", "version", "rule_id"],
            build_day_expression(connection, decisions.c.decided_at).label("day"),
            sa.func.coalesce(decisions.c.action, "").label("action"),
            sa.case((is_regression, ""), else_=actuals.c.actual).label("actual"),
            sa.literal_column("1", sa.Integer).label("actuals"),
            actuals.c.loss,
            (actuals.c.loss * actuals.c.loss).label("loss_squared"),
            sa.case((is_regression, sa.cast(actuals.c.actual, sa.Double)), else_=0).label("actual_sum"),
        )
        .select_from(_DECISIONS_WITH_ACTUALS)
        .where(actuals.c.decision_id.in_(list(decision_ids)))
        .subquery()
    )
    key_names = [column.name for column in daily_actuals.primary_key]
    key_columns = [actual_rows.c[name] for name in key_names]
    sums = [(sign * sa.func.sum(actual_rows.c[name])).label(name) for name in _SUM_COLUMNS]
    query = sa.select(*key_columns, *sums).group_by(*key_columns)
    increments = [dict(row) for row in connection.execute(query).mappings()]
    upsert_aggregates(connection, daily_actuals, increments)
    return increments
