"""SQL syntax for MySQL."""

from typing import override

from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.dialects.mariadb import MariaDBSyntax


class MySQLSyntax(MariaDBSyntax):
    """The differences of MySQL from MariaDB."""

    integer_type = "SIGNED"
    row_constructor = "ROW"
    row_number_expression = SqlSyntax.row_number_expression
    utc_statement_prefix = ""
    utc_select_hint = "/*+ SET_VAR(time_zone = '+00:00') */ "

    @override
    def convert_to_seconds(self, duration: str) -> str:
        # TIME_TO_SEC drops the fraction, and MICROSECOND drops the sign.
        fraction = f"SIGN({duration}) * MICROSECOND({duration}) * 0.000001"
        return self.cast_to_double(f"TIME_TO_SEC({duration}) + {fraction}")
