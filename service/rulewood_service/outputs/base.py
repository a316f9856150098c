"""Replace a file atomically, and never overwrite a database file."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rulewood.core import RulewoodError

# The magic bytes of SQLite and DuckDB files.
_DATABASE_HEADER_PATTERN = re.compile(rb"SQLite format 3\0|.{8}DUCK..\0\0", re.DOTALL)
_DATABASE_HEADER_BYTES = 16
# Empty databases, write-ahead logs and journals have no such header, so they are recognized by name.
_DATABASE_NAME_PATTERN = re.compile(r".*(\.(db3?|sqlite3?|duckdb|ddb|wal)|-(wal|shm|journal))", re.IGNORECASE)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which is renamed to `path` if the block does not raise.

    Raises:
        RulewoodError: `path` is a database or not a regular file, or writing failed.
    """
    temporary_path = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        _check_replaceable(path)
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise RulewoodError(f"Cannot write {path}: {error.strerror}.") from None


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise RulewoodError(f"Cannot write {path}: it is not a file.")
    with path.open("rb") as file:
        header = file.read(_DATABASE_HEADER_BYTES)
    if _DATABASE_NAME_PATTERN.fullmatch(path.name) or _DATABASE_HEADER_PATTERN.match(header):
        raise RulewoodError(f"{path} is a database, which is never overwritten. Choose another file.")
