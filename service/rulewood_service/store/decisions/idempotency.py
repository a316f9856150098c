"""Idempotency keys, which map a repeated request to the decisions that were logged for it the first time.

The log writer inserts a key in the same transaction as its decisions.
"""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from rulewood_service.store.database import Store
from rulewood_service.store.tables import idempotency_keys

KEY_LIFETIME = timedelta(hours=24)
_KEYS_PER_TRANSACTION = 1_000


class IdempotencyKey(NamedTuple):
    """The hash of a key together with its scope, and the hash of the request that carries it."""

    digest: str
    request_digest: str


class DuplicateKeyError(Exception):
    """Another request has committed the same idempotency key."""


def find_idempotency_key(store: Store, digest: str) -> sa.Row[Any] | None:
    """Return the stored row of a key, or None if the key is unused."""
    with store.begin_transaction() as connection:
        return connection.execute(idempotency_keys.select().filter_by(digest=digest)).first()


def delete_expired_keys(store: Store) -> bool:
    """Delete one batch of the keys that are older than `KEY_LIFETIME`, and return whether more may remain."""
    is_expired = idempotency_keys.c.created_at < datetime.now(UTC) - KEY_LIFETIME
    query = sa.select(idempotency_keys.c.digest).where(is_expired).limit(_KEYS_PER_TRANSACTION)
    with store.begin_transaction() as connection:
        digests = connection.scalars(query).all()
        if digests:  # On SQLite, even a DELETE that matches nothing takes the write lock.
            connection.execute(idempotency_keys.delete().where(is_expired, idempotency_keys.c.digest.in_(digests)))
    return len(digests) == _KEYS_PER_TRANSACTION
