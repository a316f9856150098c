"""Create and revoke API keys, and manage the browser sessions that are opened with them."""

import getpass
import re
import secrets
from datetime import UTC, datetime, timedelta

from rulewood.core import RulewoodError, format_suggestion
from rulewood_service.errors import ConflictError, NotFoundError
from rulewood_service.store import keys as key_store
from rulewood_service.store.database import Store
from rulewood_service.store.keys import Key, KeyRole

SESSION_LIFETIME = timedelta(hours=12)

_KEY_NAME_PATTERN = re.compile(r"\w[\w.@-]{0,99}")


class NewKey(Key):
    """A newly created API key, together with its secret."""

    key: str
    """The secret. It is returned only once, when the key is created."""


def get_login_name() -> str:
    """Return the operating system's user name, which is the author when no API key identifies one."""
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"


def create_key(store: Store, name: str, role: KeyRole, author: str) -> NewKey:
    """Create an API key and return it with its secret, of which only a hash is stored."""
    if not _KEY_NAME_PATTERN.fullmatch(name):
        raise RulewoodError('A key\'s name has up to 100 letters, digits, "_", "-", "." and "@".')
    key = Key(name=name, role=role, created_at=datetime.now(UTC), created_by=author, revoked_at=None)
    secret = f"rw_{secrets.token_urlsafe(32)}"
    with store.begin_transaction() as connection:
        existing_keys = key_store.load_keys(connection).values()
        if any(existing_key.name == name for existing_key in existing_keys):
            raise ConflictError(
                f'There is already a key "{name}". Choose another name: the history refers to keys by name, '
                "so names cannot be reused."
            )
        key_store.insert_key(connection, key, secret.encode())
    return NewKey(**dict(key), key=secret)


def list_keys(store: Store) -> list[Key]:
    """Return all API keys, including revoked ones."""
    with store.begin_transaction() as connection:
        return list(key_store.load_keys(connection).values())


def revoke_key(store: Store, name: str) -> Key:
    """Revoke the key called `name`, and return its updated record."""
    key_names = [key.name for key in list_keys(store)]
    if name not in key_names:
        raise NotFoundError(f'There is no key "{name[:100]}". {format_suggestion(name[:100], key_names)}')
    with store.begin_transaction() as connection:
        key_store.revoke_key(connection, name)
    return next(key for key in list_keys(store) if key.name == name)


class Keyring:
    """This process's cache of API keys. `find_key` never blocks; the other methods access the store.

    Attributes:
        has_keys: Whether any key has ever been created. Revoked keys count, because revoking the last key must not
            turn authentication off.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.reload_keys()

    def reload_keys(self) -> None:
        """Refresh the cache from the store."""
        with self._store.begin_transaction() as connection:
            keys_by_hash = key_store.load_keys(connection)
        self._active_keys = {digest: key for digest, key in keys_by_hash.items() if key.revoked_at is None}
        self.has_keys = bool(keys_by_hash)

    def find_key(self, secret: bytes) -> Key | None:
        """Return the cached key that has this secret, or None if it is unknown or revoked."""
        return self._active_keys.get(key_store.hash_secret(secret))

    def find_key_uncached(self, secret: bytes) -> Key | None:
        """Refresh the cache, then return the key that has this secret."""
        self.reload_keys()
        return self.find_key(secret)

    def create_session(self, key: Key) -> str:
        """Open a browser session for `key`, and return the session's secret."""
        secret = secrets.token_urlsafe(32)
        with self._store.begin_transaction() as connection:
            key_store.insert_session(connection, secret.encode(), key.name, datetime.now(UTC) + SESSION_LIFETIME)
        return secret

    def find_session_key(self, secret: str) -> Key | None:
        """Return the key that opened the session, or None if the session is not valid."""
        with self._store.begin_transaction() as connection:
            return key_store.find_session_key(connection, secret.encode())

    def delete_session(self, secret: str) -> None:
        """End the browser session that has this secret."""
        with self._store.begin_transaction() as connection:
            key_store.delete_session(connection, secret.encode())
