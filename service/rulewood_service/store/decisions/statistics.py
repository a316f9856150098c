"""Statistics of live traffic, computed from the aggregates of the decision log."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import sqrt
from typing import Any

import sqlalchemy as sa

from rulewood.model import compute_wilson_interval
from rulewood_service.store.decisions.columns import IS_TRAFFIC
from rulewood_service.store.tables import decisions, hourly_aggregates, rule_aggregates, state

# A score on fewer actuals than this is withheld if the target is private, as it would reveal their values.
MIN_PRIVATE_ACTUALS = 5
# Totals include up to this many decisions that have not been aggregated yet.
_MAX_UNAGGREGATED_DECISIONS = 50_000

_AGGREGATION_WATERMARK = sa.select(state.c.number).filter_by(name="counted_to").scalar_subquery()


@dataclass(slots=True)
class LiveFigures:
    """Statistics over the logged decisions of a rule in one version."""

    rows: int
    coverage: float
    """The rule's fraction of all decisions of the version."""
    actuals: int
    """The number of decisions whose actual outcome is known. The remaining statistics are computed over these."""
    correct: int | None = None
    precision: float | None = None
    interval: tuple[float, float] | None = None
    error: float | None = None
    """The root mean squared error. In regression, it replaces `correct`, `precision` and `interval`."""


def load_version_totals(connection: sa.Connection) -> Sequence[Any]:
    """Return rows of (model, version, decision count, actual count, total loss)."""
    return connection.execute(_select_totals(hourly_aggregates, ("model", "version"))).all()


def load_rule_totals(connection: sa.Connection, model: str, versions: Collection[int]) -> Sequence[Any]:
    """Return rows of (rule id, decision count, actual count, total loss) for the rules that fired in `versions`."""
    return connection.execute(_select_totals(rule_aggregates, ("rule_id",), model=[model], version=versions)).all()


def load_live_statistics(
    connection: sa.Connection, model: str, version: int, rule_ids: Collection[str], is_regression: bool
) -> dict[str, LiveFigures]:
    """Return statistics by rule id for those of `rule_ids` that have fired in `version`."""
    rule_totals = load_rule_totals(connection, model, [version])
    version_decision_count = sum(decision_count for _, decision_count, _, _ in rule_totals)
    selected_ids = set(rule_ids)
    return {
        rule_id: _compute_live_statistics(totals, version_decision_count, is_regression)
        for rule_id, *totals in rule_totals
        if rule_id in selected_ids
    }


def list_hourly_aggregates(connection: sa.Connection, model: str, version: int, since: datetime) -> Sequence[Any]:
    """Return the aggregates of a version for the hours that start at or after `since`, newest first."""
    query = (
        hourly_aggregates.select()
        .filter_by(model=model, version=version)
        .where(hourly_aggregates.c.hour >= since, _has_traffic(hourly_aggregates))
        .order_by(hourly_aggregates.c.hour.desc())
    )
    return connection.execute(query).all()


def list_daily_totals(connection: sa.Connection, model: str, versions: Collection[int]) -> Sequence[Any]:
    """Return the `decisions`, `actuals`, `loss`, `first_id` and `last_id` of `versions` by `day`, newest first."""
    columns = hourly_aggregates.c
    query = sa.select(
        build_day_expression(connection, columns.hour).label("day"),
        sa.cast(sa.func.sum(columns.decisions), sa.BigInteger).label("decisions"),
        sa.cast(sa.func.sum(columns.actuals), sa.BigInteger).label("actuals"),
        sa.func.sum(columns.loss).label("loss"),
        sa.func.min(columns.first_id).label("first_id"),
        sa.func.max(columns.last_id).label("last_id"),
    )
    query = query.where(columns.model == model, columns.version.in_(versions), _has_traffic(hourly_aggregates))
    return connection.execute(query.group_by("day").order_by(sa.desc("day"))).all()


def list_versions_with_actuals(connection: sa.Connection, model: str, since: datetime) -> Sequence[int]:
    """Return the versions that have an actual for a decision at or after `since`."""
    columns = hourly_aggregates.c
    query = sa.select(columns.version).where(columns.model == model, columns.hour >= since, columns.actuals > 0)
    return connection.scalars(query.distinct()).all()


def compute_actual_coverage(connection: sa.Connection, model: str, before: datetime) -> float | None:
    """Return the fraction of a model's decisions before `before` that have an actual, or None if none has one."""
    columns = hourly_aggregates.c
    query = sa.select(sa.func.sum(columns.actuals), sa.func.sum(columns.decisions))
    query = query.where(columns.model == model, columns.hour < before, columns.actuals > 0)
    actual_count, decision_count = connection.execute(query).one()
    return float(actual_count / decision_count) if decision_count else None


def build_day_expression(connection: sa.Connection, timestamp: sa.ColumnElement[datetime]) -> sa.ColumnElement[str]:
    """Return an expression for the date of `timestamp` in UTC, as ISO 8601 text."""
    if connection.dialect.name == "sqlite":
        return sa.func.date(timestamp, type_=sa.Text)
    utc_timestamp = sa.func.timezone(sa.literal_column("'UTC'"), timestamp)
    return sa.func.to_char(utc_timestamp, sa.literal_column("'YYYY-MM-DD'"), type_=sa.Text)


def count_unaggregated_decisions(connection: sa.Connection) -> int:
    """Return the number of decision ids above the aggregation watermark."""
    backlog = connection.scalar(sa.select(sa.func.max(decisions.c.id) - _AGGREGATION_WATERMARK))
    return max(backlog or 0, 0)


def _has_traffic(table: sa.Table) -> sa.ColumnElement[bool]:
    """Return the condition that excludes the aggregates that cover only trials."""
    return (table.c.decisions > 0) | (table.c.actuals > 0)


def _select_totals(table: sa.Table, group_names: Sequence[str], **column_values: Collection[object]) -> Any:
    """Return a query for the columns in `group_names`, the decision count, the actual count and the total loss.

    It reads the aggregates in `table` and the unaggregated decisions in one statement, so that a concurrent
    aggregation cannot make it count a decision twice.
    """

    def build_filters(source_table: sa.Table) -> list[sa.ColumnElement[bool]]:
        return [source_table.c[name].in_(values) for name, values in column_values.items()]

    aggregate_columns = [table.c[name] for name in (*group_names, "decisions", "actuals", "loss")]
    aggregated = sa.select(*aggregate_columns).where(*build_filters(table), _has_traffic(table))

    log_groups = [decisions.c[name] for name in group_names]
    zero = sa.literal_column("0", sa.Integer)
    is_unaggregated = decisions.c.id.between(
        _AGGREGATION_WATERMARK + 1, _AGGREGATION_WATERMARK + _MAX_UNAGGREGATED_DECISIONS
    )
    unaggregated = (
        sa.select(*log_groups, sa.func.count(), zero, zero)
        .where(*build_filters(decisions), is_unaggregated, IS_TRAFFIC)
        .group_by(*log_groups)
    )

    combined = sa.union_all(aggregated, unaggregated).subquery()
    groups = [combined.c[name] for name in group_names]
    return sa.select(
        *groups,
        sa.cast(sa.func.sum(combined.c.decisions), sa.BigInteger),
        sa.cast(sa.func.sum(combined.c.actuals), sa.BigInteger),
        sa.func.sum(combined.c.loss),
    ).group_by(*groups)


def _compute_live_statistics(totals: Sequence[Any], version_decision_count: int, is_regression: bool) -> LiveFigures:
    decision_count, actual_count, loss = totals
    coverage = decision_count / max(version_decision_count, 1)
    statistics = LiveFigures(rows=decision_count, coverage=coverage, actuals=actual_count)
    if actual_count == 0:
        return statistics
    if is_regression:
        statistics.error = sqrt(max(loss, 0) / actual_count)
    else:
        correct_count = actual_count - round(loss)
        statistics.correct = correct_count
        statistics.precision = correct_count / actual_count
        statistics.interval = compute_wilson_interval(correct_count, actual_count)
    return statistics
