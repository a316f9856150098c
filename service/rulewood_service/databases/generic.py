"""The dialect of any database that SQLAlchemy can read, and that has no module in this package."""

import re
from collections.abc import Sequence
from typing import Any, override

import sqlalchemy as sa

from rulewood.core import RulewoodError
from rulewood.data import DeclaredType
from rulewood.export import DIALECT_TITLES
from rulewood_service.databases.dialect import Dialect, SqlType

# Drivers have their own names for credentials, and an ODBC connection string may contain one.
_SECRET_PARAMETER_PATTERN = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)
# The first match applies, because Enum is a subclass of String.
_DECLARED_KINDS: list[tuple[Any, DeclaredType]] = [
    (sa.Boolean, "boolean"),
    (sa.DateTime, "timestamp"),
    (sa.Date, "date"),
    (sa.Integer | sa.Numeric | sa.Float, "number"),
    (sa.Enum, "category"),
    (sa.String | sa.Uuid | sa.types.NullType, None),
]


class GenericDialect(Dialect):
    """Renders WHERE clauses in standard SQL. They are only displayed: no SQL from this class is ever executed."""

    double_type = "DOUBLE PRECISION"
    text_type = "VARCHAR(4000)"
    float32_type = "REAL"

    def __init__(self, backend_name: str) -> None:
        if not backend_name.isidentifier():
            raise RulewoodError("The name of a SQLAlchemy dialect has only letters, digits and underscores.")
        self.backend_name = backend_name

    @override
    def redact_url(self, url: sa.URL) -> str:
        secret_names = list(filter(_SECRET_PARAMETER_PATTERN.search, url.query))
        return super().redact_url(url.difference_update_query(secret_names))

    @override
    def build_driver_url(self, url: sa.URL) -> sa.URL:
        return url

    @override
    def describe_missing_driver(self, error: Exception) -> str:
        return (
            f'The SQLAlchemy dialect "{self.backend_name}" or its driver is not installed: {error}. '
            f"Install it, or use one of these URL schemes: {', '.join(DIALECT_TITLES)}."
        )

    @override
    def check_generated_sql(self, feature: str) -> None:
        raise build_unsupported_error(feature, self.backend_name)

    @override
    def add_read_only_listeners(self, engine: sa.Engine) -> None:
        """There is no portable read-only mode. Only SELECTs are issued, in a transaction that is rolled back."""

    @override
    def resolve_column_types(
        self, connection: sa.Connection, description: Sequence[Any], reflected_types: dict[str, Any]
    ) -> list[SqlType]:
        return [_convert_type(reflected_types.get(name, sa.types.NULLTYPE)) for name, *_ in description]

    @override
    def collate_binary(self, text: str) -> str:
        return text  # Collation names are not standard.

    @override
    def is_fractional_number(self, column: str) -> str:
        return "1 = 0"  # Standard SQL cannot test a column's type.

    @override
    def match_regex(self, text: str, pattern: str) -> str:
        return f"{text} LIKE_REGEX '{pattern}'"

    @override
    def trim_whitespace(self, text: str) -> str:
        return f"TRIM({text})"

    @override
    def concatenate_texts(self, *texts: str) -> str:
        return " || ".join(texts)

    @override
    def render_column_time_literal(self, iso_time: str, sql_type: SqlType, text_formats: set[str]) -> str:
        return self.render_time_literal(iso_time)

    @override
    def parse_local_time(self, text: str, text_formats: set[str]) -> str:
        return self.cast_to_time(text, "TIMESTAMP")

    @override
    def subtract_minutes(self, timestamp: str, minutes: str) -> str:
        return f"{timestamp} - INTERVAL '1' MINUTE * {minutes}"


def build_unsupported_error(feature: str, backend_name: str) -> RulewoodError:
    """Return the error for a `feature` that needs more than a portable SELECT."""
    return RulewoodError(
        f'{feature} needs SQL that differs between databases, and Rulewood only reads from "{backend_name}". '
        f"It generates SQL for {', '.join(DIALECT_TITLES.values())}."
    )


def _convert_type(reflected_type: object) -> SqlType:
    kinds = (kind for type_class, kind in _DECLARED_KINDS if isinstance(reflected_type, type_class))
    return SqlType(next(kinds, "unsupported"))
