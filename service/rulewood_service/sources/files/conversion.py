"""Convert a column's cells to the type that was inferred for them."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from rulewood.core import NUMBER_STYLES, NotationStyle, is_missing, parse_number
from rulewood.data import format_times
from rulewood_service.sources.files.patterned_cells import PatternedCells, mask_cells

type ColumnType = Literal["integer", "float", "boolean", "date", "timestamp", "text"]

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "text": pa.string(),
}
# Programs write ="01234" so that a spreadsheet keeps the leading zeros. Both `re` and pyarrow's RE2 compile this.
TEXT_FORMULA_PATTERN = re.compile(r'^="([^"]*)"$')


@dataclass(frozen=True)
class CellConverter:
    """Converts string arrays without nulls.

    Attributes:
        column_type: The type of the result. With a `style`, "text" has the other cells in canonical form beside
            `unparsed_texts`.
        style: The style of the numbers or times, or None if a cast parses the cells.
        missing_tokens: The trimmed cells that are missing, if there is no `style`.
        is_padded: Whether any cell has surrounding whitespace.
        unparsed_texts: The trimmed cells that are neither missing nor in `style`.
        time_type: Whether times are converted to the date as written, or to a timestamp in UTC. None for numbers.
        reads_fractions: Whether 13.5% is converted to 0.135 instead of 13.5.
        unwraps_text: Whether a cell that matches `TEXT_FORMULA_PATTERN` is replaced by its text.
        aliases: The text that replaces each of these trimmed cells before conversion.
    """

    column_type: ColumnType
    style: NotationStyle | None = None
    missing_tokens: Collection[str] = ()
    is_padded: bool = False
    unparsed_texts: Collection[str] = ()
    time_type: Literal["date", "timestamp"] | None = None
    reads_fractions: bool = False
    unwraps_text: bool = False
    aliases: Mapping[str, str] | None = None

    @property
    def has_numbers(self) -> bool:
        """Whether the cells are numbers, other than `unparsed_texts`."""
        return self.column_type in ("integer", "float") or self.style in NUMBER_STYLES

    def convert_cells(self, cells: pa.Array) -> pa.Array:
        """Return an array of `column_type`, with null for each missing cell. Text stays dictionary-encoded if it is."""
        if pa.types.is_dictionary(cells.type):
            values = self.convert_cells(cells.dictionary)
            if self.column_type == "text":
                return pa.DictionaryArray.from_arrays(cells.indices, values, safe=False)
            return values.take(cells.indices)
        arrow_type = ARROW_TYPES[self.column_type]
        if self.is_padded:
            cells = pc.utf8_trim_whitespace(cells)
        if self.unwraps_text:
            cells = pc.replace_substring_regex(cells, TEXT_FORMULA_PATTERN.pattern, r"\1")
        if self.aliases:
            alias_indices = pc.index_in(cells, pa.array(list(self.aliases)))
            cells = pc.coalesce(pa.array(list(self.aliases.values())).take(alias_indices), cells)
        if self.style is None:
            return self._mask_missing(cells).cast(arrow_type)
        if self.time_type:
            return self._convert_times(cells, self.style)
        if self.column_type != "text" and not self.reads_fractions:
            patterned_cells = PatternedCells(cells)
            patterned_cells.separate_large_numbers()
            if (numbers := patterned_cells.parse_numbers(self.style, arrow_type)) is not None:
                return numbers
        return map_distinct_values(cells, self._convert_numeral).cast(arrow_type)

    def _mask_missing(self, cells: pa.Array) -> pa.Array:
        if not self.missing_tokens:
            return cells
        if set(self.missing_tokens) == {""}:
            return mask_cells(cells, pc.binary_length(cells).to_numpy() > 0)
        is_token = pc.is_in(cells, pa.array(list(self.missing_tokens), pa.string()))
        return mask_cells(cells, ~is_token.to_numpy(zero_copy_only=False))

    def _convert_numeral(self, cell: str) -> str | None:
        if cell in self.unparsed_texts:
            return cell
        parsed = None if is_missing(cell) else parse_number(cell, self.style or "point")
        if parsed is None:
            return None
        numeral, unit = parsed
        if self.reads_fractions and unit == "%":
            numeral = f"{Decimal(numeral).scaleb(-2):f}"
        # A field with a decimal comma would read the text 1.234 as 1234, but it reads 1.2340 as a fraction.
        is_ambiguous = "." in numeral and parse_number(numeral, "comma") is not None
        return re.sub(r"\.\d+", r"\g<0>0", numeral) if is_ambiguous and self.column_type == "text" else numeral

    def _convert_times(self, cells: pa.Array, style: NotationStyle) -> pa.Array:
        encoded = cells.dictionary_encode()
        parsed = PatternedCells(encoded.dictionary).parse_times(style)
        times = parsed.local_times.astype("M8[D]") if self.time_type == "date" else parsed.utc_times
        values = pa.array(times, mask=~parsed.is_valid)
        if self.column_type == "text":
            is_unparsed = pc.is_in(encoded.dictionary, pa.array(list(self.unparsed_texts), pa.string()))
            values = pc.if_else(is_unparsed, encoded.dictionary, format_times(values))
        return values.take(encoded.indices)


def map_distinct_values(values: pa.Array, convert_value: Callable[..., str | None]) -> pa.Array:
    """Return a string array with the result of `convert_value` for each value. It is called once per distinct value."""
    encoded = values.dictionary_encode()
    return pa.array(map(convert_value, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
