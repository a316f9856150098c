"""SQL syntax for DuckDB."""

from typing import override

from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.field_parsing import CASE_FOLDING_NOTE


class DuckDBSyntax(SqlSyntax):
    """Uses TRY_CAST wherever an invalid value would otherwise abort the statement."""

    case_folding_note = CASE_FOLDING_NOTE

    @override
    def convert_to_seconds(self, duration: str) -> str:
        return f"EPOCH({duration})"

    @override
    def cast_to_searchable_text(self, column: str) -> str:
        return self.collate_binary(self.cast_to_text(column))

    @override
    def cast_to_finite_double(self, numeral: str) -> str:
        number = f"TRY_{self.cast_to_double(numeral)}"
        return f"CASE WHEN ISFINITE({number}) THEN {number} END"

    @override
    def cast_to_time(self, text: str, type_name: str) -> str:
        return f"TRY_{super().cast_to_time(text, type_name)}"

    @override
    def collate_binary(self, text: str) -> str:
        return f'{text} COLLATE "binary"'

    @override
    def is_fractional_number(self, column: str) -> str:
        return self.match_regex(f"TYPEOF({column})", "FLOAT|DOUBLE|DECIMAL.[0-9]+,[1-9].*")

    @override
    def parse_interval(self, column: str) -> str:
        seconds = self.convert_to_seconds(f"TRY_CAST({self.cast_to_text(column)} AS INTERVAL)")
        return f"CASE WHEN TYPEOF({column}) IN ('INTERVAL', 'TIME') THEN {seconds} END"

    @override
    def normalize_time_zone(self, column: str, text: str) -> str:
        zoned_time = f"TRY_CAST({self.cast_to_text(column)} AS TIMESTAMPTZ)"
        utc_text = self.cast_to_text(f"MAKE_TIMESTAMP(EPOCH_US({zoned_time}))")
        return f"CASE WHEN TYPEOF({column}) = 'TIMESTAMP WITH TIME ZONE' THEN {utc_text} ELSE {text} END"
