"""Register databases under names, keeping their passwords out of the store."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime

import sqlalchemy as sa

from rulewood.core import RulewoodError, format_suggestion
from rulewood_service.databases.connections import parse_url, redact_url
from rulewood_service.databases.registry import get_dialect
from rulewood_service.errors import NotFoundError, SourceError, StoreNotFoundError
from rulewood_service.store.database import AnyStore, LazyStore, Store
from rulewood_service.store.sources import NamedSource, delete_source, insert_source, load_named_sources
from rulewood_service.workflows.progress import ProgressReporter

DEFAULT_PASSWORD_ENV = "RULEWOOD_SOURCE_PASSWORD"

SOURCE_NAME_PATTERN = re.compile(r"\w[\w-]{0,99}")
_ENV_NAME_PATTERN = re.compile(r"[A-Z_][A-Z0-9_]*")


def list_sources(store: AnyStore) -> list[NamedSource]:
    """Return the registered sources. The list is empty if the store does not exist yet."""
    with suppress(StoreNotFoundError), store.begin_transaction() as connection:
        return list(load_named_sources(connection).values())
    return []


def add_source(
    store: AnyStore,
    name: str,
    url: str,
    password_env: str | None,
    replace: bool,
    author: str,
    progress: ProgressReporter,
) -> NamedSource:
    """Register a database URL, without its password. An existing name is overwritten only with `replace`."""
    if not SOURCE_NAME_PATTERN.fullmatch(name):
        raise RulewoodError('A source\'s name has up to 100 letters, digits, "_" and "-".')
    check_password_env(password_env)
    source = NamedSource(
        name=name,
        url=redact_url(parse_url(url)),
        password_env=password_env,
        created_at=datetime.now(UTC),
        created_by=author,
    )
    if isinstance(store, LazyStore):
        store.open(create=True)  # The store is created only once the arguments have been validated.
    with store.begin_transaction() as connection:
        if name in load_named_sources(connection) and not replace:
            raise RulewoodError(f'There is already a source "{name}". Change its URL with --replace.')
        delete_source(connection, name)
        insert_source(connection, source)
    warn_password_not_stored(url, password_env, progress)
    return source


def remove_source(store: Store, name: str) -> None:
    """Unregister a source, or raise NotFoundError if none has this name."""
    with store.begin_transaction() as connection:
        sources_by_name = load_named_sources(connection)
        if name not in sources_by_name:
            raise NotFoundError(f'There is no source "{name}". {format_suggestion(name, sources_by_name)}')
        delete_source(connection, name)


def warn_password_not_stored(source_text: str, password_env: str | None, progress: ProgressReporter) -> None:
    """If `source_text` is a URL with a password, tell the user how to supply that password in future."""
    if "://" not in source_text:
        return
    url = parse_url(source_text)
    if url.password or "password" in url.query:
        variable = password_env or DEFAULT_PASSWORD_ENV
        progress.add_note(f"The password was not stored. To retrain, put it in the environment variable {variable}.")


def attach_password(url: sa.URL, password_env: str | None) -> sa.URL:
    """Return `url` with the password from the environment, unless it has one already or names a file."""
    if not get_dialect(url).is_server or url.password:
        return url
    if password_env and password_env not in os.environ:
        raise SourceError(
            f"The source's password should be in the environment variable {password_env}, which is not set."
        )
    return url.set(password=os.environ.get(password_env or DEFAULT_PASSWORD_ENV))


def check_password_env(password_env: str | None) -> None:
    """Raise RulewoodError unless `password_env` is None or an uppercase environment variable name."""
    if password_env is not None and not _ENV_NAME_PATTERN.fullmatch(password_env):
        # The message omits the value, in case it is the password itself.
        raise RulewoodError(
            "--password-env takes the name of an environment variable in capitals, such as SHOP_PASSWORD."
        )
