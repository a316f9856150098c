"""Parse whole arrays of cells with the library's notations.

Cells that differ only in their digits share a pattern, such as 1,111.11. The library parses each pattern once, and the
result tells array operations which bytes of those cells to read.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.core import (
    DECIMAL_SEPARATORS,
    MONTH_NUMBERS,
    MONTH_ONLY_YEARS,
    TWO_DIGIT_YEAR_PIVOT,
    IntArray,
    NotationStyle,
    get_time_spans,
    match_time,
    parse_number,
)
from rulewood.data import MAX_COUNTED_VALUES

# The digits of such a number decide whether it overflows int64 or float64, so it is its own pattern.
_LARGE_NUMBER_PATTERN = re.compile(r"(?<![\d.,])(\d{19}|\d{1,3}(\D\d{3}){6})|\d[eE]\+?\d{3}")
_EXPONENT_PATTERN = re.compile(r"\d[eE][-+]?\d")
_CASTABLE_TIME_PATTERN = re.compile(r"1111-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?", re.ASCII)
_TIME_PART_LIMITS = {"hour": 24, "minute": 60, "second": 60, "offset_hour": 24}
_MICROSECOND_DIGITS = 6

match_time_pattern = lru_cache(maxsize=4_096)(match_time)


class ParsedTimes(NamedTuple):
    """The times in an array of cells. Each array has one entry per cell, which is undefined unless it `is_valid`."""

    local_times: np.ndarray
    utc_times: np.ndarray
    is_valid: np.ndarray


class PatternedCells:
    """A string array without nulls, grouped by pattern.

    Attributes:
        cells: The cells without surrounding whitespace.
        patterns: The distinct cells after each digit, other than a leading zero, has been replaced by 1.
        is_padded: Whether any cell had surrounding whitespace.
    """

    def __init__(self, cells: pa.Array) -> None:
        self._times_by_style: dict[NotationStyle, ParsedTimes] = {}
        self._group_cells(cells)
        self.is_padded = any(pattern != pattern.strip() for pattern in self.patterns)
        if self.is_padded:
            self._group_cells(pc.utf8_trim_whitespace(cells))

    def _group_cells(self, cells: pa.Array) -> None:
        self.cells = cells
        self._offsets, self._bytes = _get_buffers(cells)
        digits = self._bytes - ord("0")
        is_digit = digits < 10
        follows_digit = np.append(False, is_digit)
        follows_digit[self._offsets] = False
        is_replaced = is_digit & (follows_digit[:-1] | (digits != 0))
        encoded = _build_strings(self._offsets, self._bytes - (digits - 1) * is_replaced).dictionary_encode()
        self.patterns: list[str] = encoded.dictionary.to_pylist()
        self._indices = encoded.indices.to_numpy()

    def separate_large_numbers(self) -> None:
        """Replace each pattern whose numbers may overflow with its cells."""
        is_large = self._mask_rows(list(filter(_LARGE_NUMBER_PATTERN.search, self.patterns)))
        if is_large.any():
            encoded = pc.if_else(is_large, self.cells, pa.array(self.patterns).take(self._indices)).dictionary_encode()
            self.patterns = encoded.dictionary.to_pylist()
            self._indices = encoded.indices.to_numpy()

    def list_cells(self, patterns: Collection[str]) -> list[str]:
        """Return `list_masked_cells` for the cells that have one of `patterns`."""
        return self.list_masked_cells(self._mask_rows(patterns))

    def list_masked_cells(self, mask: np.ndarray) -> list[str]:
        """Return up to `MAX_COUNTED_VALUES` distinct cells from the rows in `mask`."""
        cells: list[str] = pc.unique(self.cells.filter(mask))[:MAX_COUNTED_VALUES].to_pylist()
        return cells

    def _mask_rows(self, patterns: Collection[str]) -> np.ndarray:
        if not patterns:
            return np.zeros(len(self.cells), bool)
        selected_patterns = set(patterns)
        mask: np.ndarray = np.array([pattern in selected_patterns for pattern in self.patterns]).take(self._indices)
        return mask

    def parse_numbers(self, style: NotationStyle, number_type: pa.DataType) -> pa.Array | None:
        """Return each cell as a number, or as null if it is not one in `style`.

        The result is None unless deleting bytes from every number yields its numeral, as it does not for a duration.
        """
        separator = DECIMAL_SEPARATORS.get(style, ".").encode()
        has_exponent = any(map(_EXPONENT_PATTERN.search, self.patterns))
        kept_bytes = b"0123456789" + separator + (b"eE+-" if has_exponent else b"")
        table = bytes.maketrans(separator, b".")
        deleted_bytes = bytes(set(range(256)).difference(kept_bytes))

        lengths = np.zeros(len(self.patterns), np.int32)
        signs = np.zeros(len(self.patterns), np.int8)
        for index, pattern in enumerate(self.patterns):
            kept_text = pattern.encode().translate(table, deleted_bytes).decode()
            lengths[index] = len(kept_text)
            if parsed := parse_number(pattern, style):
                if parsed[0] not in (kept_text, f"-{kept_text}"):
                    return None
                signs[index] = 1 if parsed[0] == kept_text else -1

        offsets = np.zeros(len(self.cells) + 1, np.int32)
        np.cumsum(lengths.take(self._indices), out=offsets[1:])
        row_signs = signs.take(self._indices)
        numerals = _build_strings(offsets, self._bytes.tobytes().translate(table, deleted_bytes))
        return pc.multiply(mask_cells(numerals, row_signs != 0).cast(number_type), row_signs)

    def parse_times(self, style: NotationStyle) -> ParsedTimes:
        """Return what `rulewood.core.notations.parse_time` would for each cell."""
        # Both styles give one result unless a pattern has the day and the month in either order.
        matches = filter(None, map(match_time_pattern, self.patterns))
        style = style if any("left" in match.re.groupindex for match in matches) else "date"
        if style not in self._times_by_style:
            self._times_by_style[style] = self._compute_times(style)
        return self._times_by_style[style]

    def _compute_times(self, style: NotationStyle) -> ParsedTimes:
        time_patterns = list(filter(match_time_pattern, self.patterns))
        if all(map(_CASTABLE_TIME_PATTERN.fullmatch, time_patterns)):
            with suppress(pa.ArrowInvalid):  # A cast is faster, but it fails on an impossible date.
                is_valid = self._mask_rows(time_patterns)
                times = mask_cells(self.cells, is_valid).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
                return ParsedTimes(times, times, is_valid)

        row_count = len(self.cells)
        names = ("year", "month", "day", "hour", "minute", "second", "fraction", "offset_hour", "offset_minute")
        parts = {name: np.zeros(row_count, np.int64) for name in names}
        rows_by_pattern = np.split(np.argsort(self._indices, kind="stable"), np.cumsum(np.bincount(self._indices)))
        for pattern, rows in zip(self.patterns, rows_by_pattern, strict=False):
            if match := match_time_pattern(pattern):
                for name, values in self._read_time_parts(match, style, self._offsets.take(rows)).items():
                    parts[name][rows] = values

        months = ((parts["year"] - 1970) * 12 + parts["month"] - 1).astype("M8[M]")
        dates = months.astype("M8[D]") + (parts["day"] - 1).astype("m8[D]")
        is_valid = (parts["year"] > 0) & (parts["month"] > 0) & (parts["month"] <= 12)
        is_valid &= dates.astype("M8[M]") == months
        for name, limit in _TIME_PART_LIMITS.items():
            is_valid &= np.abs(parts[name]) < limit
        seconds = (parts["hour"] * 60 + parts["minute"]) * 60 + parts["second"]
        local_times = dates + (seconds * 10**_MICROSECOND_DIGITS + parts["fraction"]).astype("m8[us]")
        utc_offsets = (parts["offset_hour"] * 60 + parts["offset_minute"]).astype("m8[m]")
        return ParsedTimes(local_times, local_times - utc_offsets, is_valid)

    def _read_time_parts(self, match: re.Match[str], style: NotationStyle, starts: IntArray) -> dict[str, IntArray]:
        """Return the components of the cells that begin at the byte offsets `starts` and have `match`'s pattern."""
        groups = match.groupdict("")
        parts = {}
        for name, (start, end) in get_time_spans(match, style).items():
            first_byte = len(match.string[:start].encode())
            parts[name] = np.zeros(len(starts), np.int64)
            for byte_index in range(first_byte, first_byte + end - start):
                parts[name] = parts[name] * 10 + (self._bytes.take(starts + byte_index) - ord("0"))
            if name == "fraction":
                parts[name] *= 10 ** (_MICROSECOND_DIGITS - (end - start))
            elif name.startswith("offset") and groups["offset_sign"] == "-":
                parts[name] *= -1
        year = parts["year"]
        if len(groups["year"]) == 2:
            year += np.where(year < TWO_DIGIT_YEAR_PIVOT, 2000, 1900)
        if "month_name" in groups:
            parts["month"] = np.full(len(starts), MONTH_NUMBERS[groups["month_name"].lower()])
        if "day" not in parts:  # The day 0 is invalid.
            parts["day"] = np.where((year >= MONTH_ONLY_YEARS.start) & (year < MONTH_ONLY_YEARS.stop), 1, 0)
        if groups.get("am_pm"):
            parts["hour"] = parts["hour"] % 12 + (12 if groups["am_pm"].lower() == "pm" else 0)
        return parts


def mask_cells(cells: pa.Array, is_valid: np.ndarray) -> pa.Array:
    """Return a string array that shares the text of `cells`, and is null where `is_valid` is false."""
    return _build_strings(*_get_buffers(cells), validity=pa.py_buffer(np.packbits(is_valid, bitorder="little")))


def _get_buffers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets, which start at 0, and the bytes of a string array."""
    _, offset_buffer, byte_buffer = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(cells) + 1, cells.offset * np.int32().itemsize)
    return offsets - offsets[0], np.frombuffer(byte_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]


def _build_strings(offsets: np.ndarray, data: np.ndarray | bytes, validity: pa.Buffer | None = None) -> pa.Array:
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data), validity)
