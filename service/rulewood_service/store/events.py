"""Job results and alerts. The events that await delivery form the webhook's transactional outbox."""

import secrets
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood_service.store.database import build_upsert
from rulewood_service.store.state import get_state
from rulewood_service.store.tables import events

EventKind = Literal["job", "drift", "inconclusive", "source", "disk", "test"]
DELIVERY_WAITING = "waiting"
DELIVERY_SUCCEEDED = "delivered"

# Every JSON parser reads an integer of this size exactly.
_WEBHOOK_ID_BITS = 53
# An event from before store format 0004 may have been posted with its row id, which its retries must keep.
_SELECT_EVENTS = sa.select(
    *(column for column in events.c if column is not events.c.webhook_id),
    sa.func.coalesce(events.c.webhook_id, events.c.id).label("webhook_id"),
)


class Event(FrozenModel):
    """A job result or an alert."""

    id: int
    webhook_id: int
    """The `id` that the webhook receives. It is random, so it does not repeat in another or a restored store."""
    kind: EventKind
    model: str | None
    made_at: datetime
    message: str
    detail: dict[str, Any]
    delivery: str | None
    """The webhook delivery status: waiting, delivered, or the cause of failure. Null if no webhook was configured."""


def record_event(
    connection: sa.Connection,
    kind: EventKind,
    deduplication_key: str,
    model: str | None,
    message: str,
    detail: FrozenModel,
) -> int | None:
    """Insert an event and return its id, or return None if one exists with this `kind` and `deduplication_key`."""
    has_webhook = bool(get_state(connection, "webhook_url").text)
    insert = build_upsert(connection, events).values(
        subject=f"{kind} {deduplication_key}",
        webhook_id=secrets.randbits(_WEBHOOK_ID_BITS),
        kind=kind,
        model=model,
        made_at=datetime.now(UTC),
        message=message,
        detail=detail.model_dump(mode="json"),
        delivery=DELIVERY_WAITING if has_webhook else None,
    )
    event_id: int | None = connection.scalar(insert.on_conflict_do_nothing().returning(events.c.id))
    return event_id


def find_events(connection: sa.Connection, limit: int | None, **column_values: object) -> list[Event]:
    """Return the events whose columns equal `column_values`, newest first."""
    query = _SELECT_EVENTS.filter_by(**column_values).order_by(events.c.id.desc()).limit(limit)
    return [Event.model_validate(row) for row in connection.execute(query).mappings()]


def record_delivery(connection: sa.Connection, event_id: int, delivery: str) -> None:
    """Set the webhook delivery status of an event."""
    connection.execute(events.update().filter_by(id=event_id).values(delivery=delivery))
