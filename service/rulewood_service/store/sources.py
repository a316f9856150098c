"""Source databases that are registered under a name."""

from datetime import datetime

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood_service.store.tables import sources


class NamedSource(FrozenModel):
    """A source database that can be referred to by its name."""

    name: str
    url: str
    """The database URL, without its password."""
    password_env: str | None
    created_at: datetime
    created_by: str


def load_named_sources(connection: sa.Connection) -> dict[str, NamedSource]:
    """Return all registered sources by name, in alphabetical order."""
    rows = connection.execute(sources.select().order_by(sources.c.name)).mappings()
    return {row["name"]: NamedSource.model_validate(row) for row in rows}


def insert_source(connection: sa.Connection, source: NamedSource) -> None:
    """Register a source under a name that is not yet in use."""
    connection.execute(sources.insert().values(source.model_dump()))


def delete_source(connection: sa.Connection, name: str) -> None:
    """Unregister the source called `name`, if there is one."""
    connection.execute(sources.delete().filter_by(name=name))
