"""The MySQL dialect."""

from typing import override

from rulewood.export.dialects import MySQLSyntax
from rulewood_service.databases.mariadb import MariaDBDialect


class MySQLDialect(MariaDBDialect, MySQLSyntax):
    """MySQL through PyMySQL. It is read and written as MariaDB is, with its own SQL syntax."""

    backend_name = "mysql"
    driver_package = "pymysql[rsa]"  # MySQL's default authentication needs RSA on a connection without TLS.

    @override
    def parse_local_time(self, text: str, text_formats: set[str]) -> str:
        # The text is truncated to microseconds, because the cast would round a seventh decimal.
        return super().parse_local_time(f"SUBSTR({text}, 1, 26)", text_formats)
