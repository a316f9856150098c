"""The SQL syntax of each supported database, shared by the SQL export and the service's source dialects."""

lazy from rulewood.export.dialects.base import SqlSyntax, render_membership, wrap_subquery
lazy from rulewood.export.dialects.duckdb import DuckDBSyntax
lazy from rulewood.export.dialects.mariadb import MariaDBSyntax
lazy from rulewood.export.dialects.mysql import MySQLSyntax
lazy from rulewood.export.dialects.postgresql import PostgreSQLSyntax
lazy from rulewood.export.dialects.sqlite import TIMESTAMP_TEMPLATE, SQLiteSyntax

__all__ = [
    "TIMESTAMP_TEMPLATE",
    "DuckDBSyntax",
    "MariaDBSyntax",
    "MySQLSyntax",
    "PostgreSQLSyntax",
    "SQLiteSyntax",
    "SqlSyntax",
    "render_membership",
    "wrap_subquery",
]
