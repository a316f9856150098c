"""Configure the webhook, and deliver job results and alerts to it, signed as Standard Webhooks specifies."""

import hmac
import secrets
import time
from base64 import b64decode, b64encode

from pydantic import ConfigDict, HttpUrl
lazy import httpx2

from rulewood.core import FrozenModel, RulewoodError
from rulewood_service.store.database import Store
from rulewood_service.store.events import (
    DELIVERY_SUCCEEDED,
    DELIVERY_WAITING,
    Event,
    find_events,
    record_delivery,
    record_event,
)
from rulewood_service.store.state import get_state, set_state
from rulewood_service.workflows.privacy import mask_events

_SECRET_PREFIX = "whsec_"
_TIMEOUT_SECONDS = 10


class WebhookRequest(FrozenModel):
    """The URL to which events are to be posted."""

    model_config = ConfigDict(extra="forbid", defer_build=False)

    url: HttpUrl


class Webhook(FrozenModel):
    """The webhook's configuration. `url` is null if no webhook is set."""

    url: str | None
    secret: str | None = None
    """The signing secret. It is returned only once, when the webhook is set."""


def get_webhook(store: Store) -> Webhook:
    """Return the webhook's configuration, without its secret."""
    with store.begin_transaction() as connection:
        return Webhook(url=get_state(connection, "webhook_url").text)


def set_webhook(store: Store, request: WebhookRequest | None) -> Webhook:
    """Set the webhook with a new secret and queue a test event, or remove the webhook if `request` is None."""
    url = secret = None
    if request:
        if request.url.username or request.url.password:
            raise RulewoodError("A password in the URL would be stored. Have the receiver check the signature instead.")
        url = str(request.url)
        secret = _SECRET_PREFIX + b64encode(secrets.token_bytes(32)).decode()
    with store.begin_transaction() as connection:
        set_state(connection, "webhook_url", text=url)
        set_state(connection, "webhook_secret", text=secret)
        if request:
            record_event(connection, "test", secrets.token_hex(8), None, "The webhook was set.", FrozenModel())
    return Webhook(url=url, secret=secret)


def list_events(store: Store, limit: int, **filters: str | None) -> list[Event]:
    """Return the latest `limit` events whose columns equal the `filters`. An empty or None filter is ignored."""
    active_filters = {name: value for name, value in filters.items() if value}
    with store.begin_transaction() as connection:
        return mask_events(connection, find_events(connection, limit, **active_filters))


def send_webhook_event(store: Store, event_id: int, is_last_attempt: bool) -> bool:
    """Attempt to deliver an event. Return False if it must be retried; otherwise record its status and return True."""
    with store.begin_transaction() as connection:
        waiting_events = mask_events(connection, find_events(connection, 1, id=event_id, delivery=DELIVERY_WAITING))
        url = get_state(connection, "webhook_url").text
        secret = get_state(connection, "webhook_secret").text
    if not waiting_events:  # The queue has outlived a store that was restored from a backup.
        return True
    if url and secret:
        status = _post_event(url, secret, waiting_events[0])
        if status != DELIVERY_SUCCEEDED and not is_last_attempt:
            return False
    else:
        status = "not sent, as the webhook was removed"
    with store.begin_transaction() as connection:
        record_delivery(connection, event_id, status)
    return True


def _post_event(url: str, secret: str, event: Event) -> str:
    """Sign and post an event, and return its delivery status."""
    payload = event.model_copy(update={"id": event.webhook_id})
    body = payload.model_dump_json(exclude={"webhook_id", "delivery"}).encode()
    timestamp = int(time.time())
    signing_key = b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = hmac.digest(signing_key, b"%d.%d.%b" % (payload.id, timestamp, body), "sha256")
    headers = {
        "webhook-id": str(payload.id),
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
        "content-type": "application/json",
    }
    try:
        with httpx2.stream("POST", url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
            return DELIVERY_SUCCEEDED if response.is_success else f"failed with status {response.status_code}"
    except httpx2.HTTPError as error:
        return f"failed with {type(error).__name__}"
