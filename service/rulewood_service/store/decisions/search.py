"""Search the decision log, newest first. The log has few indexes, so the aggregates supply the id ranges to scan."""

from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from itertools import batched
from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa
from pydantic import Field

from rulewood.core import FrozenModel
from rulewood_service.store.decisions.aggregation import get_aggregation_watermark, get_max_decision_id
from rulewood_service.store.decisions.columns import IS_TRAFFIC, LOGGED_COLUMNS, build_action_filter
from rulewood_service.store.settings import BoundedText
from rulewood_service.store.tables import actuals, decisions, hourly_aggregates, rule_aggregates
from rulewood_service.store.timestamps import TimeBound

# After scanning this many ids, a search stops and returns a cursor.
MAX_SCANNED_DECISIONS = 1_000_000
_IDS_PER_QUERY = 50_000
_DEFAULT_MAX_BYTES = 64 << 20
# Measuring a record makes the database read it, so only this many are measured beyond the end of a page.
_SIZES_PER_FETCH = 100
_ROWS_PER_QUERY = 10_000

# The first and last id, both inclusive.
type _IdRange = tuple[int, int]


class LogQuery(FrozenModel):
    """Filters for the decision log. A decision must satisfy all of them."""

    model: BoundedText | None = None
    """Only decisions of this model."""
    version: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Only decisions of this version."""
    key: BoundedText | None = None
    """Only decisions on the record with this key."""
    rule: BoundedText | None = None
    """Only decisions of the rule with this id."""
    decision: BoundedText | None = None
    """Only decisions with this outcome or this action."""
    since: TimeBound | None = None
    """Only decisions at or after this time. A year, month or date means its start. The default zone is UTC."""
    until: TimeBound | None = None
    """Only decisions before this time."""
    with_actual: bool = False
    """Only decisions whose actual outcome is known."""
    before: Annotated[int, Field(ge=1, lt=2**62)] | None = None
    """Only decisions whose id is lower than this."""


class LogSearchResult(NamedTuple):
    """One page of a search."""

    rows: list[sa.Row[Any]]
    """Decisions with an additional column `actual`, newest first."""
    next_cursor: int | None
    """The value of `LogQuery.before` for the next page, or None if the search is complete."""


def search_log(
    connection: sa.Connection,
    query: LogQuery,
    limit: int,
    excluded_models: Collection[str] = (),
    *,
    with_trials: bool = False,
    max_bytes: int = _DEFAULT_MAX_BYTES,
) -> LogSearchResult:
    """Return up to `limit` matching decisions. A page can be short, or empty, and still have a cursor.

    The page ends with the record that takes the total size of its records to `max_bytes`.
    """
    filters = _build_filters(query, excluded_models, with_trials)
    decision_ids, next_cursor = _find_page_ids(connection, query, filters, limit, max_bytes)
    joined_tables = decisions.outerjoin(actuals, actuals.c.decision_id == decisions.c.id)
    select = sa.select(*LOGGED_COLUMNS, actuals.c.actual).select_from(joined_tables).order_by(decisions.c.id.desc())
    rows: list[sa.Row[Any]] = []
    for id_batch in batched(decision_ids, _ROWS_PER_QUERY, strict=False):
        rows += connection.execute(select.where(decisions.c.id.in_(id_batch)))
    return LogSearchResult(rows, next_cursor)


def _find_page_ids(
    connection: sa.Connection, query: LogQuery, filters: list[sa.ColumnElement[bool]], limit: int, max_bytes: int
) -> tuple[list[int], int | None]:
    """Return the ids of one page, newest first, and the cursor of the next page. No record is transferred."""
    select = sa.select(decisions.c.id, _build_record_size(connection)).where(*filters).order_by(decisions.c.id.desc())
    if query.with_actual:
        select = select.join_from(decisions, actuals, actuals.c.decision_id == decisions.c.id)
    select = select.execution_options(yield_per=_SIZES_PER_FETCH)
    decision_ids: list[int] = []
    page_bytes = 0
    scanned_count = 0
    for first_id, last_id in _find_id_ranges(connection, query):
        while first_id <= last_id:
            if query.key:
                start_id = first_id  # The record key has an index, so the range is not scanned.
            else:
                start_id = max(first_id, last_id - _IDS_PER_QUERY + 1)
                scanned_count += last_id - start_id + 1
            range_select = select.where(decisions.c.id.between(start_id, last_id))
            with connection.execute(range_select.limit(limit - len(decision_ids))) as matches:
                for decision_id, record_bytes in matches:
                    decision_ids.append(decision_id)
                    page_bytes += record_bytes
                    if len(decision_ids) == limit or page_bytes >= max_bytes:
                        return decision_ids, decision_id
            if scanned_count >= MAX_SCANNED_DECISIONS:
                return decision_ids, start_id
            last_id = start_id - 1
    return decision_ids, None


def _build_record_size(connection: sa.Connection) -> sa.ColumnElement[int]:
    """Return an expression for the size of a logged record's JSON text, in bytes."""
    if connection.dialect.name == "sqlite":
        return sa.func.length(sa.cast(decisions.c.record, sa.LargeBinary))
    return sa.func.octet_length(sa.cast(decisions.c.record, sa.Text))


def _build_filters(
    query: LogQuery, excluded_models: Collection[str], with_trials: bool
) -> list[sa.ColumnElement[bool]]:
    column_values = {"model": query.model, "version": query.version, "record_key": query.key, "rule_id": query.rule}
    filters = [decisions.c[name] == value for name, value in column_values.items() if value]
    if query.decision:
        filters.append((decisions.c.decision == query.decision) | build_action_filter(query.decision))
    if query.since:
        filters.append(decisions.c.decided_at >= query.since)
    if query.until:
        filters.append(decisions.c.decided_at < query.until)
    if excluded_models:
        filters.append(decisions.c.model.not_in(excluded_models))
    if not with_trials:
        filters.append(IS_TRAFFIC)
    return filters


def _find_id_ranges(connection: sa.Connection, query: LogQuery) -> list[_IdRange]:
    """Return disjoint id ranges that contain every match, newest first."""
    watermark = get_aggregation_watermark(connection)
    max_id = get_max_decision_id(connection)
    aggregated_ranges = [(1, watermark)] if query.key else _fetch_aggregated_ranges(connection, query)
    unaggregated_range = (watermark + 1, max_id)
    id_ranges = _merge_ranges([*aggregated_ranges, unaggregated_range])
    max_allowed_id = query.before - 1 if query.before else max_id
    return [(first_id, min(last_id, max_allowed_id)) for first_id, last_id in reversed(id_ranges)]


def _fetch_aggregated_ranges(connection: sa.Connection, query: LogQuery) -> Sequence[_IdRange]:
    """Return the id range of each aggregate that can include a match."""
    table = rule_aggregates if query.rule else hourly_aggregates
    column_values = {"model": query.model, "version": query.version, "rule_id": query.rule}
    filters = [table.c[name] == value for name, value in column_values.items() if value]
    filters.append(table.c.first_id.is_not(None))
    if table is hourly_aggregates:
        if query.since:
            filters.append(table.c.hour > query.since - timedelta(hours=1))
        if query.until:
            filters.append(table.c.hour < query.until)
    return connection.execute(sa.select(table.c.first_id, table.c.last_id).where(*filters)).all()


def _merge_ranges(id_ranges: Iterable[_IdRange]) -> list[_IdRange]:
    """Sort ranges, and merge those that overlap or whose gap is cheaper to scan than to skip with another query."""
    max_gap = _IDS_PER_QUERY // 10
    merged_ranges: list[_IdRange] = []
    for first_id, last_id in sorted(id_ranges):
        if merged_ranges and first_id <= merged_ranges[-1][1] + max_gap:
            previous_first_id, previous_last_id = merged_ranges[-1]
            merged_ranges[-1] = (previous_first_id, max(last_id, previous_last_id))
        else:
            merged_ranges.append((first_id, last_id))
    return merged_ranges
