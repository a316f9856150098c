"""The MariaDB dialect."""

from collections.abc import Sequence
from typing import Any, override

import sqlalchemy as sa
lazy from sqlalchemy.dialects.mysql import DATETIME, LONGTEXT

from rulewood.export.dialects import MariaDBSyntax
from rulewood_service.databases.dialect import Dialect, SqlType, TableWrite, execute_sql, generate_temporary_name
from rulewood_service.errors import SourceError

# Column type codes of the client protocol.
_TINYINT_CODE = 1
_BIT_CODE = 16
_SQL_TYPES_BY_CODE = {
    # TINY, SHORT, LONG, DOUBLE, LONGLONG, INT24 and YEAR
    **dict.fromkeys((_TINYINT_CODE, 2, 3, 5, 8, 9, 13), SqlType("number")),
    # DECIMAL and NEWDECIMAL
    **dict.fromkeys((0, 246), SqlType("number", "decimal")),
    # NULL, VARCHAR, the four BLOB types, VAR_STRING and STRING
    **dict.fromkeys((6, 15, 249, 250, 251, 252, 253, 254), SqlType()),
    4: SqlType("number", "float32"),  # FLOAT
    7: SqlType("timestamp", "timestamptz"),  # TIMESTAMP
    10: SqlType("date"),  # DATE
    11: SqlType("number", "duration"),  # TIME
    12: SqlType("timestamp"),  # DATETIME
    _BIT_CODE: SqlType("number", "bit"),
}


class MariaDBDialect(Dialect, MariaDBSyntax):
    """MariaDB through PyMySQL. Tables are read row by row, and DDL is not transactional."""

    backend_name = "mariadb"
    driver_name = "mysql+pymysql"
    driver_package = "pymysql"
    float32_type = "FLOAT"
    # In a strict mode, one invalid date would abort a whole statement that writes, instead of affecting only its row.
    session_statements = (
        "SET time_zone = '+00:00', sql_mode = REGEXP_REPLACE(@@sql_mode, 'STRICT_[A-Z]+_TABLES|TRADITIONAL', '')",
    )

    @override
    def detect_backend_name(self, connection: sa.Connection) -> str:
        return "mariadb" if getattr(connection.dialect, "is_mariadb", False) else "mysql"

    @override
    def build_read_only_options(self, url: sa.URL) -> dict[str, Any]:
        if not url.database:
            raise SourceError(f"The source URL names no database. Write {self.backend_name}://user@host/database.")
        return {"connect_args": {"init_command": "SET SESSION TRANSACTION READ ONLY"}}

    @override
    def add_read_only_listeners(self, engine: sa.Engine) -> None:
        @sa.event.listens_for(engine, "connect")
        def configure_session(driver_connection: Any, pool_entry: object) -> None:
            for statement in self.session_statements:
                driver_connection.query(statement)

    @override
    def resolve_column_types(
        self, connection: sa.Connection, description: Sequence[Any], reflected_types: dict[str, Any]
    ) -> list[SqlType]:
        sql_types = []
        for name, type_code, _, length, _, scale, _ in description:
            sql_type = _SQL_TYPES_BY_CODE.get(type_code, SqlType("unsupported"))
            # Length 1 means boolean only in a table. In a query, any one-digit expression has that length.
            is_boolean = type_code in (_TINYINT_CODE, _BIT_CODE) and length == 1 and name in reflected_types
            if isinstance(reflected_types.get(name), sa.Enum):
                sql_type = SqlType("category")
            elif is_boolean:
                sql_type = sql_type._replace(declared_kind="boolean")
            elif sql_type.variant == "decimal":
                sql_type = sql_type._replace(scale=scale)
            sql_types.append(sql_type)
        return sql_types

    @override
    def render_select_column(self, column: str, sql_type: SqlType, is_categorical: bool) -> str:
        if sql_type.variant == "bit":
            return f"{column} + 0"
        return super().render_select_column(column, sql_type, is_categorical)

    @override
    def render_comparison_column(self, column: str, sql_type: SqlType) -> str:
        if sql_type.variant == "timestamptz":
            return f"CONVERT_TZ({column}, @@time_zone, '+00:00')"
        return super().render_comparison_column(column, sql_type)

    @override
    def render_sort_column(self, column: str, sql_type: SqlType) -> str:
        # An ENUM or SET sorts by declaration order but compares as text, and a query's result reports both as text.
        return f"CONCAT({column})" if sql_type in (SqlType(), SqlType("category")) else column

    @override
    def parse_number_text(self, column: str) -> str:
        # Without the cast to text, an ENUM would convert to its index.
        return self.cast_to_double(self.cast_to_text(column))

    @override
    def parse_local_time(self, text: str, text_formats: set[str]) -> str:
        return f"CAST({text} AS DATETIME(6))"

    @override
    def get_output_type(self, column_type: str) -> Any:
        if column_type == "timestamp":
            return DATETIME(fsp=6)
        if column_type == "text":
            return LONGTEXT(charset="utf8mb4")
        return super().get_output_type(column_type)

    @override
    def write_table_atomically(self, connection: sa.Connection, write: TableWrite) -> None:
        """Write under a temporary name: MariaDB cannot roll back CREATE TABLE, but one RENAME TABLE is atomic."""
        schema = write.schema
        new_name = generate_temporary_name("new")
        old_name = generate_temporary_name("old")
        copy_name = generate_temporary_name("copy")
        try:
            write.create_table(connection, schema, new_name)
            renames = [(new_name, write.name)]
            if write.check_existing_table(connection):
                if write.keep_definition:
                    self._copy_definition(connection, write, copy_name)
                    self._move_rows(connection, schema, new_name, copy_name)
                    renames = [(copy_name, write.name)]
                renames.insert(0, (write.name, old_name))
            clauses = [
                f"{self.qualify_table_name(schema, from_name)} TO {self.qualify_table_name(schema, to_name)}"
                for from_name, to_name in renames
            ]
            execute_sql(connection, f"RENAME TABLE {', '.join(clauses)}")
        finally:
            connection.invalidate()  # This releases the connection's locks, whatever state it is in.
            with connection.engine.begin() as cleanup_connection:
                for temporary_name in (new_name, old_name, copy_name):
                    self.build_table(schema, temporary_name, {}).drop(cleanup_connection, checkfirst=True)

    def _copy_definition(self, connection: sa.Connection, write: TableWrite, copy_name: str) -> None:
        """Create an empty table with the same columns and indexes. Grants and views refer to a table by its name."""
        copy_table = self.qualify_table_name(write.schema, copy_name)
        execute_sql(connection, f"CREATE TABLE {copy_table} LIKE {self.qualify_table_name(write.schema, write.name)}")
        # Otherwise a value that is too long for its column would be truncated.
        execute_sql(connection, "SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')")
