"""Infer the type and notation of one column of a file from all its cells."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import filterfalse, islice
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from rulewood.core import (
    ISO_TIMESTAMP_PATTERN,
    NUMBER_STYLES,
    TEXT_MISSING_TOKENS,
    TIME_STYLES,
    UNIT_SYMBOLS,
    Field,
    Notation,
    NotationStyle,
    format_value,
    is_missing,
)
from rulewood.data import CODE_PATTERN, MAX_COUNTED_VALUES, NotationInferrer, are_year_spans, compute_max_missing_tokens
from rulewood_service.sources.files.conversion import TEXT_FORMULA_PATTERN, CellConverter, ColumnType
from rulewood_service.sources.files.patterned_cells import PatternedCells, match_time_pattern

# Prior knowledge of a column's kind. In a "verbatim" or "key" column, unlike a "text" column, only an empty cell is
# missing. A "key" column becomes integers if that is lossless. In a "target" column, "2 stars" is not a number.
type KindHint = Literal["number", "date", "timestamp", "text", "verbatim", "key", "target"] | None

# Pairs of styles that can parse one cell differently, keyed by the `ReadOptions` attribute that selects one.
AMBIGUOUS_STYLES: dict[str, tuple[NotationStyle, ...]] = {"decimal": ("point", "comma"), "date_order": TIME_STYLES}

_CANONICAL_NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", re.ASCII)
_CANONICAL_INTEGER_PATTERN = re.compile(r"(0|-?1{1,18})?")
_REGION_CODE_PATTERN = re.compile(r"[A-Z]{2}|EMEA|APAC|LATAM")
_MAX_REGION_CODE_LENGTH = 5
_MAX_MISSING_TOKEN_LENGTH = max(map(len, TEXT_MISSING_TOKENS))
# This many cells are examined first. They usually eliminate most styles, and reach `MAX_COUNTED_VALUES` if any do.
_SAMPLE_CELL_COUNT = 2 * MAX_COUNTED_VALUES


class ColumnTypeInferrer:
    """Infers the type of one column of text. Call `add_cells` on every batch, and then `build_converter`.

    Args:
        name: The column's name.
        kind_hint: The column's kind, if it is known.
        field: The field that a model has for the column.

    Attributes:
        is_empty: True if every cell so far is blank.
        ambiguous_cells: For each key of `AMBIGUOUS_STYLES`, a cell that its two styles parse differently.
        notation: The notation of the cells, unless it is canonical. It is valid after `build_converter`.
        notes: Messages for the user about the conversion. They are complete after `build_converter`. None quotes a
            cell, because the column may be private or excluded from training.
        has_unitless_numbers: Whether any number has no unit. It is valid after `build_converter`.
        unparsed_texts: The trimmed cells for `describe_unparsed_texts` to report. It is valid after `build_converter`.
    """

    def __init__(self, name: str, kind_hint: KindHint = None, field: Field | None = None) -> None:
        self.name = name
        self.field = field
        self.is_empty = True
        self.ambiguous_cells: dict[str, str] = {}
        self.notation: Notation | None = None
        self.notes: list[str] = []
        self.has_unitless_numbers = False
        self.unparsed_texts: set[str] = set()
        self._unparsed_note_parts = ("", "")
        self._kind_hint = kind_hint
        self._is_inferred = kind_hint in (None, "target")
        self._inferrer = _create_notation_inferrer(kind_hint, field)
        self._distinct_values: set[str] = set()
        self._previous_cells = pa.nulls(0, pa.string())
        self._seen_missing_tokens: set[str] = set()
        self._types_by_style: dict[NotationStyle, set[ColumnType]] = defaultdict(set)
        self._formatted_styles: set[NotationStyle] = set()
        self._is_integer_key = kind_hint == "key"
        self._is_padded = False

    @property
    def has_few_values(self) -> bool:
        """Whether fewer than `MAX_COUNTED_VALUES` distinct values have been added."""
        return len(self._distinct_values) < MAX_COUNTED_VALUES

    def add_cells(self, cells: pa.Array) -> None:
        """Update the inference with a string array that has no nulls."""
        if not self._distinct_values and len(cells) > _SAMPLE_CELL_COUNT:
            self.add_cells(cells[:_SAMPLE_CELL_COUNT])
        if self.has_few_values:
            cells = self._select_new_cells(cells)
            if len(cells) == 0:
                return
            self._add_distinct_values(cells)
        if self._inferrer.evidence_by_style or self._is_integer_key:
            self._add_patterns(PatternedCells(cells))
        else:
            self._add_text(cells)

    def select_style(self, option: str, style: NotationStyle) -> None:
        """Exclude the other style of `AMBIGUOUS_STYLES[option]`."""
        for other_style in set(AMBIGUOUS_STYLES[option]) - {style}:
            self._inferrer.evidence_by_style.pop(other_style, None)
        # If the column remains text, this keeps the library from inferring the excluded style.
        self.notation = Notation(style)

    def list_best_styles(self) -> list[NotationStyle]:
        """Return the styles that parse the most distinct values.

        The list is empty if the column has no values, mixes units, or has more than a few values that cannot be parsed.
        With a kind hint, one parsed value is sufficient.
        """
        distinct_count = min(len(self._distinct_values), MAX_COUNTED_VALUES)
        if distinct_count == 0 or (self._is_inferred and are_year_spans(self._distinct_values)):
            return []
        max_unparsed_count = compute_max_missing_tokens(distinct_count) if self._is_inferred else distinct_count - 1
        return self._inferrer.list_best_styles(max_unparsed_count)

    def build_converter(self, style: NotationStyle | None) -> CellConverter:
        """Return the converter for `style`, which is None for text, and set `notation` and `notes`."""
        if style is None or "text" in self._types_by_style[style]:
            return self._build_text_converter()
        evidence = self._inferrer.evidence_by_style[style]
        unparsed_texts = evidence.unparsed_texts
        self.has_unitless_numbers = "" in evidence.symbols
        types = self._types_by_style[style]
        value_type = next(name for name in ("float", "timestamp", "integer", "date") if name in types)
        is_formatted = style in self._formatted_styles
        self.notation = self._inferrer.build_notation(style) if is_formatted else None
        if self.notation and self.notation.unit:
            noun = "sign" if self.notation.unit in UNIT_SYMBOLS else "unit"
            self.notes.append(f'"{self.name}" was read without its {self.notation.unit} {noun}.')
        if style == "duration":
            self.notes.append(f'"{self.name}" holds durations, which were read as seconds.')
        if unparsed_texts and self._is_inferred:
            self._record_unparsed_texts(style, "Training reads them as missing, and importing stores text.")
        self._add_missing_note(self._seen_missing_tokens)

        column_type: ColumnType = "text" if unparsed_texts else value_type
        if style in NUMBER_STYLES and not is_formatted and not unparsed_texts:
            return CellConverter(column_type, None, self._seen_missing_tokens, self._is_padded)
        time_type = value_type if value_type == "date" or value_type == "timestamp" else None
        return CellConverter(column_type, style, (), self._is_padded, unparsed_texts, time_type)

    def describe_unparsed_texts(self, row_number: int) -> str:
        """Return the note on `unparsed_texts`, the first of which is in the 1-based data row `row_number`."""
        expected_values, consequence = self._unparsed_note_parts
        return (
            f'"{self.name}" has values that are not {expected_values} in the notation of its other values, the first '
            f"in data row {row_number:,}. {consequence}"
        )

    def _record_unparsed_texts(self, style: NotationStyle, consequence: str) -> None:
        self.unparsed_texts = self._inferrer.evidence_by_style[style].unparsed_texts
        time_noun = "timestamps" if "timestamp" in self._types_by_style[style] else "dates"
        self._unparsed_note_parts = ("numbers" if style in NUMBER_STYLES else time_noun, consequence)

    def _build_text_converter(self) -> CellConverter:
        values = self._distinct_values
        if self._is_inferred and values and all(value.lower() in ("true", "false") for value in values):
            self._add_missing_note(self._seen_missing_tokens)
            return CellConverter("boolean", None, self._seen_missing_tokens, self._is_padded)

        counts = {style: len(evidence.unparsed_texts) for style, evidence in self._inferrer.evidence_by_style.items()}
        if self._is_inferred and 0 < min(counts.values(), default=0) <= len(values) / 2:
            self._record_unparsed_texts(min(counts, key=counts.__getitem__), "The column is kept as text.")

        tokens = self._seen_missing_tokens & ({""} if self._kind_hint in ("verbatim", "key") else TEXT_MISSING_TOKENS)
        if self.field:
            tokens -= set(map(format_value, self.field.all_categories))
        if len(values) < MAX_COUNTED_VALUES and _are_region_codes(values):
            tokens -= {"NA"}  # Among region codes, NA is Namibia or North America.
        advice = ". To keep them, use --exact, or --text when importing." if self._is_inferred else ""
        self._add_missing_note(tokens, advice)
        if self._has_text_formulas():
            return CellConverter("text", None, tokens | {""}, self._is_padded, unwraps_text=True)
        return CellConverter("integer" if self._is_integer_key else "text", None, tokens, self._is_padded)

    def _has_text_formulas(self) -> bool:
        """Return whether to read cells such as ="01234" as their text. A model may have them as written."""
        categories = map(format_value, self.field.categories if self.field else ())
        if self._kind_hint == "verbatim" or any(map(TEXT_FORMULA_PATTERN.match, categories)):
            return False
        return any(map(TEXT_FORMULA_PATTERN.match, self._distinct_values))

    def _add_missing_note(self, tokens: set[str], advice: str = "") -> None:
        if listed_tokens := sorted(tokens - {""}):
            self.notes.append(f'In "{self.name}", these were read as missing: {", ".join(listed_tokens)}{advice}')

    def _select_new_cells(self, cells: pa.Array) -> pa.Array:
        """Return the distinct cells that the previous batch did not have. A repeated cell adds no evidence."""
        distinct_cells = pc.unique(cells)
        is_repeated = pc.is_in(distinct_cells, self._previous_cells)
        self._previous_cells = distinct_cells
        return distinct_cells.filter(pc.invert(is_repeated))

    def _add_distinct_values(self, cells: pa.Array) -> None:
        values = set(pc.unique(pc.utf8_trim_whitespace(cells))[: 2 * MAX_COUNTED_VALUES].to_pylist())
        self.is_empty &= values <= {""}
        self._distinct_values.update(filterfalse(is_missing, values - self._distinct_values))

    def _add_text(self, cells: pa.Array) -> None:
        trimmed_cells = pc.utf8_trim_whitespace(cells)
        self._is_padded |= not trimmed_cells.equals(cells)
        short_cells = trimmed_cells.filter(pc.less_equal(pc.binary_length(trimmed_cells), _MAX_MISSING_TOKEN_LENGTH))
        is_token = pc.is_in(short_cells, pa.array(list(TEXT_MISSING_TOKENS)))
        self._seen_missing_tokens.update(pc.unique(short_cells.filter(is_token)).to_pylist())

    def _add_patterns(self, cells: PatternedCells) -> None:
        cells.separate_large_numbers()
        self._is_padded |= cells.is_padded
        self._is_integer_key &= not cells.is_padded and all(map(_CANONICAL_INTEGER_PATTERN.fullmatch, cells.patterns))
        self._seen_missing_tokens.update(filter(is_missing, cells.patterns))
        patterns = list(filterfalse(is_missing, cells.patterns))
        if self._is_inferred and any(map(CODE_PATTERN.fullmatch, patterns)):
            self._inferrer.evidence_by_style.clear()
        self._add_numbers(cells, patterns)
        self._add_times(cells, patterns)

    def _add_numbers(self, cells: PatternedCells, patterns: list[str]) -> None:
        numerals_by_style = {
            style: self._inferrer.add_numbers(style, patterns, cells.list_cells)
            for style in self._list_candidates(NUMBER_STYLES)
        }
        for style, numerals in numerals_by_style.items():
            self._types_by_style[style].update(map(_infer_number_type, numerals.values()))
            if not all(text == numerals[text] and _CANONICAL_NUMBER_PATTERN.fullmatch(text) for text in numerals):
                self._formatted_styles.add(style)
        point_numerals, comma_numerals = (numerals_by_style.get(style, {}) for style in AMBIGUOUS_STYLES["decimal"])
        ambiguous_patterns = [
            text for text, numeral in point_numerals.items() if comma_numerals.get(text, numeral) != numeral
        ]
        if ambiguous_patterns and "decimal" not in self.ambiguous_cells:
            self.ambiguous_cells["decimal"] = cells.list_cells(ambiguous_patterns[:1])[0]

    def _add_times(self, cells: PatternedCells, patterns: list[str]) -> None:
        if not self._list_candidates(TIME_STYLES):
            return
        # This eliminates the time styles of free text without matching all its patterns.
        invalid_patterns = list(islice(filterfalse(match_time_pattern, patterns), MAX_COUNTED_VALUES))
        invalid_cells = cells.list_cells(invalid_patterns)
        for style in self._list_candidates(TIME_STYLES):
            self._inferrer.add_invalid_texts(style, invalid_cells)
        if len(invalid_patterns) == len(patterns):
            return

        times_by_style = {style: cells.parse_times(style) for style in self._list_candidates(TIME_STYLES)}
        for style, times in times_by_style.items():
            invalid_cells = cells.list_masked_cells(~times.is_valid)
            self._inferrer.add_invalid_texts(style, filterfalse(is_missing, invalid_cells))
            utc_times = times.utc_times[times.is_valid]
            has_time_of_day = self._kind_hint != "date" and (utc_times != utc_times.astype("M8[D]")).any()
            has_offset = self._kind_hint != "date" and (times.utc_times != times.local_times)[times.is_valid].any()
            self._types_by_style[style].add("timestamp" if has_time_of_day or has_offset else "date")
            if not all(map(ISO_TIMESTAMP_PATTERN.fullmatch, filter(match_time_pattern, patterns))):
                self._formatted_styles.add(style)
        if len(times_by_style) == len(TIME_STYLES):
            first, second = times_by_style.values()
            is_ambiguous = first.is_valid & second.is_valid & (first.utc_times != second.utc_times)
            if is_ambiguous.any():
                self.ambiguous_cells.setdefault("date_order", cells.cells[int(is_ambiguous.argmax())].as_py())

    def _list_candidates(self, styles: Iterable[NotationStyle]) -> list[NotationStyle]:
        return [style for style in styles if style in self._inferrer.evidence_by_style]


def _create_notation_inferrer(kind_hint: KindHint, field: Field | None) -> NotationInferrer:
    match kind_hint:
        case None:
            return NotationInferrer((*NUMBER_STYLES, *TIME_STYLES))
        case "target":
            return NotationInferrer((*AMBIGUOUS_STYLES["decimal"], *TIME_STYLES), list(UNIT_SYMBOLS))
        case "date" | "timestamp":
            return NotationInferrer(TIME_STYLES)
        case "number" if field and field.notation:
            is_duration = field.notation.style == "duration"
            return NotationInferrer(
                NUMBER_STYLES if is_duration else AMBIGUOUS_STYLES["decimal"], [field.notation.unit]
            )
        case "number":
            return NotationInferrer(AMBIGUOUS_STYLES["decimal"], list(UNIT_SYMBOLS))
        case _:
            return NotationInferrer(())


def _are_region_codes(values: Collection[str]) -> bool:
    # "YES" is excluded so that "NO" beside it is not taken for a region code.
    are_codes = all(len(value) <= _MAX_REGION_CODE_LENGTH and value.isupper() and value != "YES" for value in values)
    return are_codes and any(map(_REGION_CODE_PATTERN.fullmatch, values))


def _infer_number_type(numeral: str) -> ColumnType:
    if not numeral.lstrip("-").isdigit():
        return "float"
    return "integer" if abs(int(numeral)) < 2**63 else "text"
