"""Search, filter and sort a version's rules in the database, so that only one page of rules is loaded."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import Field

from rulewood.core import FrozenModel
from rulewood.model import list_actions
from rulewood_service.store.annotations import select_latest_annotations
from rulewood_service.store.settings import BoundedText, UnitInterval
from rulewood_service.store.tables import annotations, conditions, rules, statistics
from rulewood_service.store.versions.catalog import StoredVersion

LOW_SUPPORT_THRESHOLD = 20
REVIEW_STATUSES = ("reviewed", "questioned")

_MAX_SEARCH_WORDS = 20
_MIN_REGRESSION_HOLDOUT_ROWS = 5

# Each alias is named after the value of the `basis` column that it is joined on.
_training = statistics.alias("training")
_holdout = statistics.alias("holdout")
_HAS_LOW_SUPPORT = sa.and_(_training.c.rows < LOW_SUPPORT_THRESHOLD, ~rules.c.override)
_IS_CLASSIFICATION = _training.c.mean.is_(None)
# The confidence intervals do not overlap, so the decrease is statistically significant.
_HAS_LOWER_PRECISION = _holdout.c.interval_high < _training.c.interval_low
_HAS_DOUBLED_ERROR = sa.and_(_holdout.c.rows >= _MIN_REGRESSION_HOLDOUT_ROWS, _holdout.c.error > 2 * _training.c.error)
_IS_DEGRADED = sa.func.coalesce(
    sa.case((_IS_CLASSIFICATION, _HAS_LOWER_PRECISION), else_=_HAS_DOUBLED_ERROR), sa.false()
)
_SORT_COLUMNS = {
    "rows": _training.c.rows,
    "precision": _training.c.precision,
    "holdout": _holdout.c.precision,
    "lift": _training.c.lift,
    "risk": rules.c.risk,
}


class RuleQuery(FrozenModel):
    """Filters and a sort order for the rules of a version."""

    search: BoundedText = ""
    """Words that must each occur in the rule's text or action, or equal its id."""
    id: BoundedText | None = None
    outcome: BoundedText | None = None
    """An action, or else a class."""
    field: BoundedText | None = None
    """A field on which the rule must have a condition."""
    min_rows: Annotated[int, Field(ge=0, lt=2**62)] | None = None
    min_precision: UnitInterval | None = None
    max_precision: UnitInterval | None = None
    only: Literal["thin", "worse", "reviewed", "questioned", "unmarked", "overrides"] | None = None
    sort: Literal["rows", "precision", "holdout", "lift", "risk", "action"] | None = None
    """A statistic or the action's band, highest first. By default, overrides come first, then the tree's order."""
    ascending: bool = False


def find_rules(
    connection: sa.Connection, version: StoredVersion, query: RuleQuery, offset: int, limit: int | None
) -> tuple[list[Any], int]:
    """Return one page of matches for `load_rules`, and the total number of matches.

    Each match is a row with the columns `node`, `has_low_support` and `is_degraded`.
    """
    columns = rules.c.node, _HAS_LOW_SUPPORT.label("has_low_support"), _IS_DEGRADED.label("is_degraded")
    select = _select_from_rules(version, *columns).where(*_build_filters(version, query))
    sort_keys: list[Any] = [rules.c.override.desc(), rules.c.node]
    if query.sort:
        direction = sa.asc if query.ascending else sa.desc
        sort_keys[:0] = [direction(column).nulls_last() for column in _list_sort_columns(version, query.sort)]
    matches = list(connection.execute(select.order_by(*sort_keys).offset(offset).limit(limit)))
    has_filters = bool(query.model_dump(exclude_defaults=True, exclude={"sort", "ascending"}))
    if not has_filters:
        return matches, version.summary.rules
    match_count = connection.scalar(select.with_only_columns(sa.func.count()))
    return matches, match_count or 0


def count_flagged_rules(connection: sa.Connection, version: StoredVersion) -> tuple[int, int, int]:
    """Return the numbers of rules with low support, with holdout degradation, and with the status "reviewed"."""
    flags = _HAS_LOW_SUPPORT, _IS_DEGRADED, _has_review_status(version, ["reviewed"])
    counts = [sa.func.count().filter(flag) for flag in flags]
    low_support_count, degraded_count, reviewed_count = connection.execute(_select_from_rules(version, *counts)).one()
    return low_support_count, degraded_count, reviewed_count


def _list_sort_columns(version: StoredVersion, sort: str) -> list[sa.ColumnElement[Any]]:
    """Return the columns for `RuleQuery.sort`. Rules with the same action are sorted by risk."""
    if sort != "action":
        return [_SORT_COLUMNS[sort]]
    band_indices = {action: index for index, action in enumerate(list_actions(version.spec.options))}
    return [sa.case(band_indices, value=rules.c.action), rules.c.risk] if band_indices else [rules.c.risk]


def _select_from_rules(version: StoredVersion, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    """Select `columns` from the version's rules, joined with their training and holdout statistics."""
    joined_tables = rules.join(_training, _build_join_condition(_training))
    joined_tables = joined_tables.outerjoin(_holdout, _build_join_condition(_holdout))
    return sa.select(*columns).select_from(joined_tables).where(rules.c.version_id == version.id)


def _build_join_condition(statistics_alias: Any) -> sa.ColumnElement[bool]:
    return sa.and_(
        statistics_alias.c.version_id == rules.c.version_id,
        statistics_alias.c.node == rules.c.node,
        statistics_alias.c.basis == statistics_alias.name,
    )


def _has_review_status(version: StoredVersion, statuses: Collection[str]) -> sa.ColumnElement[bool]:
    latest_statuses = select_latest_annotations(version.summary.model, "mark", statuses)
    return rules.c.id.in_(latest_statuses.with_only_columns(annotations.c.rule_id))


def _build_filters(version: StoredVersion, query: RuleQuery) -> list[sa.ColumnElement[bool]]:
    words = query.search.split()[:_MAX_SEARCH_WORDS]
    searched_text = rules.c.text + " " + sa.func.coalesce(rules.c.action, "")
    filters = [sa.or_(rules.c.id == word, searched_text.icontains(word, autoescape=True)) for word in words]
    if query.id is not None:
        filters.append(rules.c.id == query.id)
    if query.outcome is not None:
        outcome_column = rules.c.action if query.outcome in list_actions(version.spec.options) else rules.c.outcome
        filters.append(outcome_column == query.outcome)
    if query.field is not None:
        nodes_with_field = sa.select(conditions.c.node).filter_by(version_id=version.id, field=query.field)
        filters.append(rules.c.node.in_(nodes_with_field))
    if query.min_rows is not None:
        filters.append(_training.c.rows >= query.min_rows)
    if query.min_precision is not None:
        filters.append(_training.c.precision >= query.min_precision)
    if query.max_precision is not None:
        filters.append(_training.c.precision <= query.max_precision)
    match query.only:
        case "thin":
            filters.append(_HAS_LOW_SUPPORT)
        case "worse":
            filters.append(_IS_DEGRADED)
        case "overrides":
            filters.append(rules.c.override)
        case "unmarked":
            filters.append(~_has_review_status(version, REVIEW_STATUSES))
        case "reviewed" | "questioned":
            filters.append(_has_review_status(version, [query.only]))
    return filters
