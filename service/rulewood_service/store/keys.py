"""API keys and browser sessions. Secrets are random, so it is safe to store an unsalted digest of each."""

from datetime import UTC, datetime
from hashlib import sha256
from typing import Literal

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood_service.store.tables import keys, sessions

KeyRole = Literal["decide", "analyst", "admin"]


class Key(FrozenModel):
    """An API key, without its secret."""

    name: str
    role: KeyRole
    created_at: datetime
    created_by: str
    revoked_at: datetime | None


def hash_secret(secret: bytes) -> str:
    """Return the hexadecimal SHA-256 digest under which `secret` is stored."""
    return sha256(secret).hexdigest()


def load_keys(connection: sa.Connection) -> dict[str, Key]:
    """Return all keys, including revoked ones, by the digest of their secret and in order of name."""
    rows = connection.execute(keys.select().order_by(keys.c.name)).mappings()
    return {row["digest"]: Key.model_validate(row) for row in rows}


def insert_key(connection: sa.Connection, key: Key, secret: bytes) -> None:
    """Store `key` with the digest of `secret`."""
    connection.execute(keys.insert().values(digest=hash_secret(secret), **key.model_dump()))


def revoke_key(connection: sa.Connection, name: str) -> None:
    """Revoke the key called `name`, unless it is already revoked."""
    connection.execute(keys.update().filter_by(name=name, revoked_at=None).values(revoked_at=datetime.now(UTC)))


def insert_session(connection: sa.Connection, secret: bytes, key_name: str, expires_at: datetime) -> None:
    """Store a session for the key called `key_name`, and delete all expired sessions."""
    connection.execute(sessions.delete().where(sessions.c.expires_at < datetime.now(UTC)))
    connection.execute(sessions.insert().values(digest=hash_secret(secret), key=key_name, expires_at=expires_at))


def find_session_key(connection: sa.Connection, secret: bytes) -> Key | None:
    """Return the key of a session, or None if the session is unknown or expired, or the key is revoked."""
    conditions = (
        sessions.c.digest == hash_secret(secret),
        sessions.c.expires_at > datetime.now(UTC),
        keys.c.revoked_at.is_(None),
    )
    query = keys.select().join(sessions).where(*conditions)
    row = connection.execute(query).mappings().first()
    return None if row is None else Key.model_validate(row)


def delete_session(connection: sa.Connection, secret: bytes) -> None:
    """End the session that has this `secret`, if there is one."""
    connection.execute(sessions.delete().filter_by(digest=hash_secret(secret)))
