"""The URL handling that embedded databases share."""

from pathlib import Path
from typing import override

import sqlalchemy as sa

from rulewood.core import RulewoodError
from rulewood_service.databases.dialect import Dialect
from rulewood_service.errors import SourceError


class EmbeddedDialect(Dialect):
    """A database that runs in this process, and whose URL is the path of a file."""

    is_server = False
    title: str

    @override
    def normalize_url(self, url: sa.URL) -> sa.URL:
        path = (url.database or "").removeprefix("file:")
        if path in ("", ":memory:") or url.host:
            scheme = self.backend_name
            raise RulewoodError(
                f"A {self.title} URL must name a file: {scheme}:///relative.db or {scheme}:////absolute/path.db."
            )
        absolute_path = Path(path).expanduser().resolve()
        return sa.URL.create(self.backend_name, database=str(absolute_path))

    @override
    def redact_url(self, url: sa.URL) -> str:
        escaped_path = str(url.database).replace("%", "%25").replace("?", "%3F")
        return f"{self.backend_name}:///{escaped_path}"

    @override
    def would_create_database(self, url: sa.URL) -> bool:
        return not Path(str(url.database)).exists()

    def find_source_file(self, url: sa.URL) -> Path:
        """Return the path in `url`, or raise `SourceError` if there is no such file."""
        path = Path(str(url.database))
        if not path.is_file():
            raise SourceError(f"There is no {self.title} file at {path}. Check the path in the source URL.")
        return path
