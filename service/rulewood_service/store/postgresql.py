"""Connections to a PostgreSQL store, on which every wait for the server has a timeout.

A proxy that has stopped forwarding still acknowledges packets, and the server receives no statement, so neither TCP
keepalives nor `statement_timeout` would end the wait.
"""

from typing import Any, override

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen
from psycopg.errors import _WaitTimeout

from rulewood_service.errors import StoreError
from rulewood_service.store.timeouts import PING_TIMEOUT_SECONDS, response_timeout


class StoreConnection(psycopg.Connection[Any]):
    """A connection that closes itself if a response takes longer than `response_timeout`."""

    @override
    def wait[Result](self, gen: PQGen[Result], interval: float = 0.1, timeout: float | None = None) -> Result:
        timeout = timeout or response_timeout.get()
        try:
            return super().wait(gen, interval, timeout)
        except _WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"the server did not respond within {timeout:.0f} seconds") from None

    def is_responsive(self) -> bool:
        """Return whether an empty query succeeds within `PING_TIMEOUT_SECONDS`. No transaction may be open."""
        try:
            with response_timeout.set(PING_TIMEOUT_SECONDS):
                was_autocommit = self.autocommit
                self.autocommit = True
                self.execute("")
                self.autocommit = was_autocommit
        except psycopg.Error:
            return False
        return True


def open_connection(*args: Any, **kwargs: Any) -> StoreConnection:
    """Connect with psycopg's arguments, or raise StoreError if the database cannot hold all Unicode text."""
    kwargs["client_encoding"] = "UTF8"
    connection = StoreConnection.connect(*args, **kwargs)
    encoding = connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        database_name = connection.info.dbname
        connection.close()
        raise StoreError(
            f'The database "{database_name}" has the encoding {encoding}, and the store requires UTF8. '
            "Create one with: createdb --encoding UTF8 --template template0 NAME"
        )
    return connection


def check_pooled_connection(connection: StoreConnection, *_: object) -> None:
    """Make the pool replace all of its connections if the one that is being checked out is unresponsive."""
    if not connection.is_responsive():
        raise sa.exc.InvalidatePoolError
