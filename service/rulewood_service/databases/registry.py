"""Find the dialect for a URL, a connection or a file name. The library's `DIALECT_TITLES` lists the databases."""

from pathlib import Path
from pkgutil import resolve_name

import sqlalchemy as sa

from rulewood.export import DIALECT_TITLES
from rulewood_service.databases.dialect import Dialect
from rulewood_service.databases.generic import GenericDialect

_CLASS_PATHS: dict[str, str] = {
    name: f"rulewood_service.databases.{name}:{title}Dialect" for name, title in DIALECT_TITLES.items()
}
_SCHEME_ALIASES = {"postgres": "postgresql"}


def get_dialect(url: sa.URL) -> Dialect:
    """Return the dialect for the scheme of `url`. With a connection, use `detect_dialect` instead."""
    scheme = url.get_backend_name()
    return create_dialect(_SCHEME_ALIASES.get(scheme, scheme))


def detect_dialect(url: sa.URL, connection: sa.Connection) -> Dialect:
    """Return the dialect of the server that `connection` reached through `url`, which its scheme may misname."""
    return create_dialect(get_dialect(url).detect_backend_name(connection))


def create_dialect(backend_name: str) -> Dialect:
    """Return the dialect with this `backend_name`, which is the generic one unless the database has its own."""
    class_path = _CLASS_PATHS.get(backend_name)
    return resolve_name(class_path)() if class_path else GenericDialect(backend_name)


def find_file_backend(path: Path) -> str | None:
    """Return the name of the database whose files have the suffix of `path`, or None if there is none."""
    suffix = path.suffix.lower()
    return next((name for name in _CLASS_PATHS if suffix in create_dialect(name).file_suffixes), None)
