"""Parse and redact database URLs, and create engines for sources, outputs and the store."""

from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa

from rulewood.core import RulewoodError
from rulewood_service.databases.registry import get_dialect


def parse_url(text: str) -> sa.URL:
    """Parse and validate a database URL. A SQLite path is made absolute.

    Error messages never include `text`, because it may contain a password.
    """
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise RulewoodError(
            "That is not a database URL. Write sqlite:///file.db, postgresql://user@host/database "
            "or mariadb://user@host/database."
        ) from None
    return get_dialect(url).normalize_url(url)


def get_backend_name(url: sa.URL) -> str:
    """Return the name of the database that `url` implies without a connection, whichever alias its scheme is.

    mysql:// implies MariaDB, because earlier releases accepted it for no other server. See also `detect_dialect`.
    """
    backend_name = get_dialect(url).backend_name
    return "mariadb" if backend_name == "mysql" else backend_name


def redact_url(url: sa.URL) -> str:
    """Return `url` as text without passwords, so that it is safe to store and to display."""
    return get_dialect(url).redact_url(url)


def create_engine(url: sa.URL, *, connect: Callable[..., Any] | None = None, **engine_options: Any) -> sa.Engine:
    """Create an engine that uses the supported driver. `engine_options` are passed to SQLAlchemy.

    `connect` replaces the driver's function for opening a connection.

    Raises:
        RulewoodError: The driver is not installed, or it rejects a query parameter of `url`. Some parameters are
            only rejected when the engine connects.
    """
    dialect = get_dialect(url)
    try:
        engine = sa.create_engine(dialect.build_driver_url(url), hide_parameters=True, **engine_options)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise RulewoodError(dialect.describe_missing_driver(error)) from None
    except (TypeError, ValueError, sa.exc.ArgumentError) as error:
        raise _build_parameter_error(error) from None
    sa.event.listen(engine, "do_connect", partial(_connect_driver, connect))
    return engine


def create_read_only_engine(url: sa.URL) -> sa.Engine:
    """Create an engine whose sessions use UTC, and on which the database itself rejects writes."""
    dialect = get_dialect(url)
    engine = create_engine(url, **dialect.build_read_only_options(url))
    dialect.add_read_only_listeners(engine)
    return engine


def get_driver_message(error: BaseException) -> str:
    """Return the first line of the driver's error message, without the statement or its parameters."""
    driver_error = getattr(error, "orig", None) or error
    message = str(driver_error.args[-1]) if driver_error.args else type(driver_error).__name__
    lines = message.strip().splitlines()
    return lines[0].rstrip(".") if lines else ""


def _connect_driver(
    connect: Callable[..., Any] | None, dialect: sa.Dialect, pool_entry: object, args: list[Any], kwargs: dict[str, Any]
) -> Any:
    try:
        return (connect or dialect.connect)(*args, **kwargs)
    except (TypeError, ValueError, AttributeError) as error:  # PyMySQL raises these for an invalid parameter.
        raise _build_parameter_error(error) from None


def _build_parameter_error(error: Exception) -> RulewoodError:
    return RulewoodError(f"The driver cannot use the parameters after ? in the database URL: {error}.")
