"""Open the store, and create or migrate it when necessary."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
lazy from alembic.command import upgrade
lazy from alembic.config import Config
lazy from sqlalchemy.dialects.postgresql import insert as postgresql_insert
lazy from sqlalchemy.dialects.sqlite import insert as sqlite_insert

from rulewood_service.databases.connections import (
    create_engine,
    get_backend_name,
    get_driver_message,
    parse_url,
    redact_url,
)
from rulewood_service.errors import StoreError, StoreNotFoundError
from rulewood_service.store.timeouts import LOCK_TIMEOUT_SECONDS, response_timeout
lazy from rulewood_service.store import postgresql

URL_VARIABLE = "RULEWOOD_DATABASE_URL"
DEFAULT_URL = "sqlite:///rulewood.db"
REVISION_TABLE = "rulewood_alembic_version"

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the migrations inside the package, and a source checkout has them at its root.
MIGRATIONS_DIRECTORY = _PACKAGE_DIRECTORY / "_migrations"
if not MIGRATIONS_DIRECTORY.is_dir():
    MIGRATIONS_DIRECTORY = _PACKAGE_DIRECTORY.parents[1] / "migrations"
_MIGRATION_LOCK_KEY = int.from_bytes(b"rulewood")
_WAL_RETRY_INTERVAL_SECONDS = 0.01
_MIN_SQLITE_VERSION = (3, 35)  # The first release with RETURNING.


def build_upsert(connection: sa.Connection, table: sa.Table) -> Any:
    """Return a dialect-specific INSERT, which has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite_insert(table) if connection.dialect.name == "sqlite" else postgresql_insert(table)


class Store:
    """A connection pool for a SQLite or PostgreSQL store. Opening a store migrates it to the current format.

    Args:
        url: The database URL. The default is the environment variable `URL_VARIABLE`, and then `DEFAULT_URL`.
        create: Whether to create the store if it does not exist.

    Raises:
        StoreNotFoundError: The store does not exist and `create` is false.
        StoreError: The database is unusable, or a newer release has migrated it.
    """

    def __init__(self, url: str | None = None, *, create: bool = False) -> None:
        self.url = parse_url(url or os.environ.get(URL_VARIABLE) or DEFAULT_URL)
        self.redacted_url = redact_url(self.url)
        backend_name = get_backend_name(self.url)
        if backend_name not in ("sqlite", "postgresql"):
            raise StoreError(
                f"The store needs SQLite or PostgreSQL, not {self.url.get_backend_name()}. Change {URL_VARIABLE}."
            )
        self.is_sqlite = backend_name == "sqlite"
        if self.is_sqlite:
            _check_sqlite_version()
            self._check_sqlite_path(create)
        self.engine = create_engine(
            self.url,
            connect=None if self.is_sqlite else _connect_postgresql,
            connect_args={"timeout": LOCK_TIMEOUT_SECONDS} if self.is_sqlite else {},
            json_serializer=json.JSONEncoder(ensure_ascii=False).encode,
        )
        if not self.is_sqlite:
            sa.event.listen(self.engine, "checkout", postgresql.check_pooled_connection)
        try:
            self._migrate_if_outdated(create)
            if not self.url.database:
                self._resolve_database_name()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def work_directory(self) -> Path:
        """The directory beside a SQLite store for lock files and the worker's queue. It needs no backup."""
        directory = Path(f"{self.url.database}-work")
        directory.mkdir(exist_ok=True)
        return directory

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()

    @contextmanager
    def begin_transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection that commits if the block succeeds. Database errors become `StoreError`."""
        with self.translate_errors(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert SQLAlchemy and driver errors in the block to `StoreError`."""
        try:
            yield
        except (sa.exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = get_driver_message(error)
            if self.is_sqlite and not os.access(Path(str(self.url.database)).parent, os.W_OK):
                cause += ". Its directory is read-only, and SQLite must create its -wal and -shm files there"
            raise StoreError(f"Cannot use the store at {self.redacted_url}: {cause}.") from None

    def _resolve_database_name(self) -> None:
        """Add the name that libpq chose, for example from PGDATABASE, to `url`. The worker's queue requires it."""
        with self.begin_transaction() as connection:
            self.url = self.url.set(database=connection.scalar(sa.func.current_database().select()))

    def _check_sqlite_path(self, create: bool) -> None:
        path = Path(str(self.url.database))
        if path.exists():
            return
        if not os.access(path.parent, os.W_OK):
            raise StoreError(
                f"There is no store at {self.redacted_url}, and its directory does not exist or is read-only."
            )
        if not create:
            raise self._build_not_found_error()

    def _migrate_if_outdated(self, create: bool) -> None:
        # A revision id is the numeric prefix of its file name, so an up-to-date store opens without importing Alembic.
        known_revisions = sorted(path.name[:4] for path in MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))
        latest_revision = known_revisions[-1]
        revision = self._read_revision()
        if revision is None and not create:
            raise self._build_not_found_error()
        if revision is not None and revision not in known_revisions:
            raise StoreError(
                f"The store at {self.redacted_url} was written by a newer release of Rulewood (format {revision}; "
                f"this release reads up to {latest_revision}). Upgrade Rulewood to open it."
            )
        if revision != latest_revision:
            self._run_migrations()

    def _read_revision(self) -> str | None:
        with self.begin_transaction() as connection:
            if not sa.inspect(connection).has_table(REVISION_TABLE):
                return None
            revision: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {REVISION_TABLE}"))
            return revision

    def _run_migrations(self) -> None:
        """Migrate in one transaction under an exclusive lock, so that processes can start concurrently."""
        with response_timeout.set(None), self.begin_transaction() as connection:
            if self.is_sqlite:
                _enable_wal_mode(connection)
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK_KEY)))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
            upgrade(config, "head")

    def _build_not_found_error(self) -> StoreNotFoundError:
        return StoreNotFoundError(
            f"There is no store at {self.redacted_url} yet. "
            f"Run `rulewood train` or `rulewood demo`, or set {URL_VARIABLE}."
        )


class LazyStore:
    """A store that is opened on first use, for operations that may not need it or that create it only on success.

    Args:
        url: The database URL, with the same default as in `Store`.
    """

    def __init__(self, url: str | None = None) -> None:
        self._url = url
        self._store: Store | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._store is not None:
            self._store.close()

    def open(self, *, create: bool = False) -> Store:
        """Return the store, opening it if necessary. The caller must not close it. See `Store` for the errors."""
        if self._store is None:
            self._store = Store(self._url, create=create)
        return self._store

    def begin_transaction(self) -> AbstractContextManager[sa.Connection]:
        """Begin a transaction as `Store` does, or raise StoreNotFoundError if the store does not exist."""
        return self.open().begin_transaction()


type AnyStore = Store | LazyStore


def _check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
        raise StoreError(
            f"A SQLite store needs SQLite {'.'.join(map(str, _MIN_SQLITE_VERSION))} or later, and this Python has "
            f"{sqlite3.sqlite_version}. Upgrade the SQLite library, or set {URL_VARIABLE} to a PostgreSQL database."
        )


def _connect_postgresql(*args: Any, **kwargs: Any) -> Any:
    """Connect without importing psycopg earlier, so that `create_engine` reports a missing driver."""
    return postgresql.open_connection(*args, **kwargs)


def _enable_wal_mode(connection: sa.Connection) -> None:
    """Switch a SQLite file to write-ahead logging, in which readers and the decision log never block each other.

    The switch upgrades a read lock to a write lock. If another connection holds the write lock, such as one that is
    making the same switch, waiting could deadlock, so SQLite ignores the busy timeout and fails at once. The failure
    releases the read lock, so the statement is retried here for the same timeout.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        except sa.exc.OperationalError as error:
            is_locked = getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if not is_locked or time.monotonic() >= deadline:
                raise
            time.sleep(_WAL_RETRY_INTERVAL_SECONDS)
        else:
            return
