"""The results of the worker's latest drift check of each version, and of its latest check of each model's source."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood_service.store.database import build_upsert
from rulewood_service.store.tables import drift_checks, models, source_checks


class SourceCheck(FrozenModel):
    """The result of opening the training source of a model's live version."""

    checked_at: datetime
    error: str | None
    """The reason that the source could not be opened, or null if it could."""


def add_pending_changes(connection: sa.Connection, rows: Iterable[Mapping[str, Any]], count_column: str) -> None:
    """Add each row's `count_column` to the number of unchecked changes of its `model` and `version`."""
    change_counts = Counter[tuple[str, int]]()
    for row in rows:
        change_counts[row["model"], row["version"]] += row[count_column]
    insert = build_upsert(connection, drift_checks)
    updates = {"pending_changes": drift_checks.c.pending_changes + insert.excluded.pending_changes}
    statement = insert.on_conflict_do_update(index_elements=["model", "version"], set_=updates)
    # Locking rows in key order prevents a deadlock between two writers.
    for (model, version), change_count in sorted((+change_counts).items()):
        connection.execute(statement, {"model": model, "version": version, "pending_changes": change_count})


def add_live_drift_checks(connection: sa.Connection) -> None:
    """Add a row for each live version that has none, as after a promotion or an upgrade of the store."""
    has_row = sa.exists().where(drift_checks.c.model == models.c.name, drift_checks.c.version == models.c.live_version)
    for model, version in connection.execute(sa.select(models.c.name, models.c.live_version).where(~has_row)).all():
        insert = build_upsert(connection, drift_checks).values(model=model, version=version, pending_changes=0)
        connection.execute(insert.on_conflict_do_nothing())


def find_due_drift_checks(
    connection: sa.Connection, min_change_count: int, changed_before: datetime, idle_before: datetime
) -> Sequence[Any]:
    """Return the rows of the versions that need a check, with their model's `live_version`, live ones first.

    Those are the versions with `min_change_count` changes, those with any change that were last checked before
    `changed_before`, and the live versions that were last checked before `idle_before`.
    """
    columns = drift_checks.c
    is_due = sa.or_(
        columns.checked_at.is_(None),
        columns.pending_changes >= min_change_count,
        (columns.pending_changes > 0) & (columns.checked_at < changed_before),
        (columns.version == models.c.live_version) & (columns.checked_at < idle_before),
    )
    query = sa.select(drift_checks, models.c.live_version).join(models, models.c.name == columns.model)
    return connection.execute(query.where(is_due).order_by(columns.version != models.c.live_version)).all()


def load_drifted_subjects(connection: sa.Connection, model: str) -> dict[int, dict[str, str]]:
    """Return, by version and subject, the latest time at which the subject was drifting, in ISO 8601."""
    query = sa.select(drift_checks.c.version, drift_checks.c.drifted_subjects).filter_by(model=model)
    return {version: subjects or {} for version, subjects in connection.execute(query)}


def record_drift_check(connection: sa.Connection, due_check: Any, status: str, subjects: Mapping[str, str]) -> bool:
    """Store the result for a row of `find_due_drift_checks`. Return False if another worker has already done so."""
    update = drift_checks.update().filter_by(
        model=due_check.model, version=due_check.version, checked_at=due_check.checked_at
    )
    update = update.values(
        pending_changes=drift_checks.c.pending_changes - due_check.pending_changes,
        checked_at=datetime.now(UTC),
        status=status,
        drifted_subjects=subjects,
    )
    return connection.execute(update).rowcount == 1


def load_drift_statuses(connection: sa.Connection) -> dict[tuple[str, int], str | None]:
    """Return the status at the latest check, by model and version."""
    rows = connection.execute(sa.select(*drift_checks.c["model", "version", "status"]))
    return {(model, version): status for model, version, status in rows}


def find_drifted_versions(connection: sa.Connection) -> set[tuple[str, int]]:
    """Return the (model, version) pairs that were drifting at their latest check."""
    return {version_key for version_key, status in load_drift_statuses(connection).items() if status == "drifting"}


def load_source_checks(connection: sa.Connection) -> dict[str, SourceCheck]:
    """Return the latest source check of each model, unless another version has gone live since."""
    is_live = (models.c.name == source_checks.c.model) & (models.c.live_version == source_checks.c.version)
    rows = connection.execute(source_checks.select().join(models, is_live))
    return {row.model: SourceCheck(checked_at=row.checked_at, error=row.error) for row in rows}


def record_source_check(connection: sa.Connection, model: str, version: int, error: str | None) -> None:
    """Replace the source check of `model`."""
    values = {"version": version, "checked_at": datetime.now(UTC), "error": error}
    insert = build_upsert(connection, source_checks).values(model=model, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["model"], set_=values))
