"""Named locks shared by all processes that use a store. A lock is released when its process exits, even by a crash."""

import time
from hashlib import sha256
from typing import Self

import sqlalchemy as sa
from filelock import FileLock, Timeout

from rulewood_service.store.database import Store

_POLL_INTERVAL_SECONDS = 0.1
# With these settings, PostgreSQL detects within a minute that the lock holder's machine is unreachable.
_SET_KEEPALIVES = "SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class StoreLock:
    """A file lock for SQLite, or a session-level advisory lock for PostgreSQL.

    Entering the context does not acquire the lock. Leaving it releases the lock if it is held.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        digest = sha256(f"rulewood {name}".encode()).digest()
        self._key = int.from_bytes(digest[:7])  # Seven bytes always fit PostgreSQL's signed 64-bit key.
        self._handle: FileLock | sa.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.release()

    def acquire(self, timeout_seconds: float = 0) -> bool:
        """Wait up to `timeout_seconds` for the lock, and return whether it was acquired."""
        deadline = time.monotonic() + timeout_seconds
        try_acquire = self._try_file_lock if self._store.is_sqlite else self._try_advisory_lock
        while not try_acquire():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_INTERVAL_SECONDS)
        return True

    def release(self) -> None:
        """Release the lock if it is held."""
        handle = self._handle
        self._handle = None
        if isinstance(handle, FileLock):
            handle.release()
        elif handle is not None:
            handle.invalidate()  # This ends the session that owns the lock, instead of returning it to the pool.
            handle.close()

    def _try_file_lock(self) -> bool:
        file_lock = FileLock(self._store.work_directory / f"{self._key:x}.lock", thread_local=False)
        try:
            file_lock.acquire(timeout=0)
        except Timeout:
            return False
        self._handle = file_lock
        return True

    def _try_advisory_lock(self) -> bool:
        with self._store.translate_errors():
            connection = self._store.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            self._handle = connection  # If a statement below fails, `release` closes the connection.
            connection.exec_driver_sql(_SET_KEEPALIVES)
            if connection.scalar(sa.select(sa.func.pg_try_advisory_lock(self._key))):
                return True
            self._handle = None
            connection.close()
            return False


def is_lock_available(store: Store, name: str) -> bool:
    """Return whether no process holds the lock, by acquiring and immediately releasing it."""
    with StoreLock(store, name) as lock:
        return lock.acquire()
