"""Save a version atomically.

SQLite allows one writer at a time, so saving a large version in one transaction would block the decision log for
seconds. The rows are therefore inserted in small transactions under a draft, which queries do not see. A final
transaction publishes the draft by setting its model and number.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, product
from typing import NamedTuple

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood.ruleset import RuleSet
from rulewood_service.errors import StaleVersionError, StoreError
from rulewood_service.spec import Spec
from rulewood_service.store.bulk_insert import insert_rows
from rulewood_service.store.database import Store
from rulewood_service.store.history import lock_model, record_promotion
from rulewood_service.store.tables import VERSION_CHILD_TABLES, versions
from rulewood_service.store.versions.catalog import find_latest_version
from rulewood_service.store.versions.lineage import ManualChange, record_lineage
from rulewood_service.store.versions.row_mapping import build_table_rows
from rulewood_service.store.versions.training_sets import TrainingSet
from rulewood_service.store.write_pacing import choose_write_pace

# A version gets its number only when it is published.
UNPUBLISHED_VERSION = 0

_ROWS_PER_DELETE = 2_000
# The pause between deletions lets a waiting writer acquire the lock.
_DELETE_PAUSE_SECONDS = 0.01
# An older draft is assumed to belong to a process that was killed.
_MAX_DRAFT_AGE = timedelta(days=1)


class VersionOrigin(NamedTuple):
    """Who created a version and from what."""

    author: str
    based_on: int | None = None
    """The number of the version that was edited."""
    parent: int | None = None
    """The number of the version that was edited or retrained, or whose overrides were carried over."""
    note: str | None = None
    manual_changes: Sequence[ManualChange] = ()
    """The version's manual changes. The `version` of those that it introduces is `UNPUBLISHED_VERSION`."""
    acknowledged_version: int = 0
    """The newest version whose changes the author has agreed to leave out."""
    training_set: TrainingSet | None = None
    source_layout: FrozenModel | None = None
    """The description of the source's columns, from which the rules' SQL is generated."""
    on_publish: Callable[[sa.Connection, int], None] | None = None
    """Called with the version's number in the transaction that publishes it. Raising aborts the save."""


def check_base_is_latest(connection: sa.Connection, model: str, origin: VersionOrigin) -> None:
    """Raise `StaleVersionError` if an edit would omit a newer version that its author has not acknowledged."""
    if not origin.based_on:
        return
    latest = find_latest_version(connection, model)
    if latest and latest.version > max(origin.based_on, origin.acknowledged_version):
        raise StaleVersionError(
            f"{latest.created_by} has saved version {latest.version} since version {origin.based_on}, and this edit "
            f"would leave its changes out. Edit version {latest.version}, reject it, or save anyway by setting "
            f"despite to {latest.version}.",
            latest.version,
        )


def save_version(
    store: Store, model: str, spec: Spec, ruleset: RuleSet, where_clauses: Iterable[str], origin: VersionOrigin
) -> int:
    """Save `ruleset` as the next version of `model`, and return its number. A model's first version goes live.

    `where_clauses` has one SQL condition for each rule, in the source's dialect.
    """
    _discard_drafts(store, versions.c.created_at < datetime.now(UTC) - _MAX_DRAFT_AGE)
    draft_id = _insert_draft(store, spec, ruleset, origin)
    pace = choose_write_pace(store)
    try:
        for table, rows in build_table_rows(ruleset, where_clauses).items():
            while batch := [(draft_id, *row) for row in islice(rows, pace.rows_per_transaction)]:
                with store.begin_transaction() as connection:
                    insert_rows(connection, table, batch)
                time.sleep(pace.pause_seconds)
        return _publish_draft(store, draft_id, len(ruleset.rules), model, origin)
    except Exception:
        # KeyboardInterrupt is not caught, because the write lock may still be held. A later save deletes that draft.
        with suppress(StoreError):
            _discard_drafts(store, versions.c.id == draft_id)
        raise


def _insert_draft(store: Store, spec: Spec, ruleset: RuleSet, origin: VersionOrigin) -> int:
    """Insert a version that has no model or number yet, and return its id."""
    report = ruleset.report
    training_set = origin.training_set
    insert = versions.insert().values(
        created_at=datetime.now(UTC),
        created_by=origin.author,
        based_on=origin.based_on,
        note=origin.note,
        target=spec.target,
        rules=len(ruleset.rules),
        training_rows=report.training_rows,
        holdout_rows=report.holdout_rows,
        measured_by=report.evaluation.method,
        **report.evaluation.model_dump(include={"accuracy", "baseline", "rmse"}),
        spec=spec.model_dump(mode="json"),
        schema=ruleset.schema.model_dump(mode="json"),
        report=report.model_dump(mode="json"),
        calibration=ruleset.tree_model.calibration.model_dump(mode="json"),
        fingerprint=training_set.fingerprint if training_set else None,
        row_signatures=training_set.row_signatures if training_set else None,
        training_set=training_set.model_dump(exclude={"fingerprint"}) if training_set else None,
        source_layout=origin.source_layout.model_dump(mode="json") if origin.source_layout else None,
    )
    with store.begin_transaction() as connection:
        return int(connection.execute(insert.returning(versions.c.id)).scalar_one())


def _publish_draft(store: Store, draft_id: int, rule_count: int, model: str, origin: VersionOrigin) -> int:
    """Make a draft the next version of `model`, and return its number."""
    with store.begin_transaction() as connection:
        lock_model(connection, model, create=True)
        check_base_is_latest(connection, model, origin)
        latest_number = connection.scalar(sa.select(sa.func.max(versions.c.number)).filter_by(model=model))
        number: int = (latest_number or 0) + 1
        update = versions.update().filter_by(id=draft_id, rules=rule_count).values(model=model, number=number)
        if connection.execute(update).rowcount != 1:
            raise StoreError("Saving the version took so long that its draft was deleted as abandoned. Train again.")
        changes = [
            change.model_copy(update={"version": number}) if change.version == UNPUBLISHED_VERSION else change
            for change in origin.manual_changes
        ]
        record_lineage(connection, model, number, origin.parent, changes)
        if number == 1:
            reason = "The first version goes live at once."
            record_promotion(connection, model, number, "promote", origin.author, reason)
        if origin.on_publish:
            origin.on_publish(connection, number)
    return number


def _discard_drafts(store: Store, condition: sa.ColumnElement[bool]) -> None:
    """Delete the drafts that satisfy `condition`, in small transactions."""
    # `_publish_draft` checks the rule count, so resetting it first stops a partly deleted draft from being published.
    invalidate = versions.update().where(condition, versions.c.number.is_(None)).values(rules=0)
    with store.begin_transaction() as connection:
        draft_ids = connection.scalars(invalidate.returning(versions.c.id)).all()
    for draft_id, table in product(draft_ids, VERSION_CHILD_TABLES):
        batch_nodes = sa.select(table.c.node).filter_by(version_id=draft_id).limit(_ROWS_PER_DELETE)
        delete_batch = table.delete().filter_by(version_id=draft_id).where(table.c.node.in_(batch_nodes))
        while _execute_delete(store, delete_batch) > 0:
            time.sleep(_DELETE_PAUSE_SECONDS)
    if draft_ids:
        _execute_delete(store, versions.delete().where(versions.c.id.in_(draft_ids)))


def _execute_delete(store: Store, statement: sa.Delete) -> int:
    """Run `statement` in its own transaction, and return the number of deleted rows."""
    with store.begin_transaction() as connection:
        return connection.execute(statement).rowcount
