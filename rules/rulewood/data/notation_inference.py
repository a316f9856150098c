"""Infer the notation of a column from its texts. Files, tables and frames share this inference."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from rulewood.core.notations import (
    DECIMAL_SEPARATORS,
    TIME_STYLES,
    UNIT_SYMBOLS,
    Notation,
    NotationStyle,
    normalize_unit,
    parse_number,
    parse_time,
)
from rulewood.core.values import ISO_TIMESTAMP_PATTERN

# Distinct values beyond this count do not raise the number of texts that may fail to parse.
MAX_COUNTED_VALUES = 2_000
# Digits that are a code and not a quantity, such as a postal code, a diagnosis code or a telephone number.
CODE_PATTERN = re.compile(r"0\d+([.,]\d+)?|\+\d{7,}")

_YEAR_SPAN_PATTERN = re.compile(r"\d\d(?P<start>\d\d)[-/](?P<end>\d\d)", re.ASCII)
_MIN_DISTINCT_VALUES_FOR_MISSING_TOKENS = 20


def compute_max_missing_tokens(distinct_count: int) -> int:
    """Return how many of a column's distinct values may fail to parse if it is to be read as numbers or times."""
    return distinct_count // 10 if distinct_count >= _MIN_DISTINCT_VALUES_FOR_MISSING_TOKENS else 0


_MAX_UNPARSED_TEXTS = compute_max_missing_tokens(MAX_COUNTED_VALUES)


@dataclass
class StyleEvidence:
    """The result of parsing a column's texts in one style.

    Attributes:
        invalid_texts: The texts that are not in the style.
        symbols: The unit symbols of the numbers, with "" for a number that has no unit.
        words: The other units.
        worded_texts: The texts that have those units. Collection stops once there are too many to tolerate.
    """

    invalid_texts: set[str] = field(default_factory=set)
    symbols: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    worded_texts: set[str] = field(default_factory=set)

    @property
    def unparsed_texts(self) -> set[str]:
        """The texts that do not parse. A word is a unit only if every number has one, unlike that in "12 approx"."""
        return self.invalid_texts | self.worded_texts if self.symbols else self.invalid_texts

    @property
    def units(self) -> set[str]:
        """The spellings of the units of the numbers that parse."""
        return self.symbols - {""} if self.symbols else self.words


class NotationInferrer:
    """Eliminates the styles in which too many of a column's texts fail to parse. The order of texts has no effect.

    Args:
        styles: The candidate styles, in order of preference.
        units: The only units that are valid, or None if any is.

    Attributes:
        evidence_by_style: The evidence for each style that is still a candidate.
    """

    def __init__(self, styles: Iterable[NotationStyle], units: Collection[str] | None = None) -> None:
        self.evidence_by_style = {style: StyleEvidence() for style in styles}
        self._units = None if units is None else {"", *map(normalize_unit, units)}

    def add_numbers(
        self, style: NotationStyle, texts: Iterable[str], expand_texts: Callable[[list[str]], Iterable[str]] = list
    ) -> dict[str, str]:
        """Parse trimmed `texts` in a number style, and return the canonical numeral of each one that is valid.

        A text may represent many values that differ only in their digits. `expand_texts` returns those values.
        """
        evidence = self.evidence_by_style[style]
        numerals = {}
        invalid_texts = []
        worded_texts = []
        for text in texts:
            parsed = parse_number(text, style)
            if not parsed or (self._units is not None and normalize_unit(parsed[1]) not in self._units):
                invalid_texts.append(text)
                if len(invalid_texts) > _MAX_UNPARSED_TEXTS:
                    break
                continue
            numerals[text], unit = parsed
            if self._units is not None or unit in ("", *UNIT_SYMBOLS):
                evidence.symbols.add(unit)
            else:
                evidence.words.add(unit)
                worded_texts.append(text)
        if worded_texts and len(evidence.worded_texts) <= _MAX_UNPARSED_TEXTS:
            evidence.worded_texts.update(expand_texts(worded_texts))
        if invalid_texts:
            self.add_invalid_texts(style, expand_texts(invalid_texts))
        return numerals

    def add_invalid_texts(self, style: NotationStyle, texts: Iterable[str]) -> None:
        """Record texts that are not in `style`, and eliminate it if there are too many."""
        invalid_texts = self.evidence_by_style[style].invalid_texts
        for text in texts:
            invalid_texts.add(text)
            if len(invalid_texts) > _MAX_UNPARSED_TEXTS:
                del self.evidence_by_style[style]
                return

    def list_best_styles(self, max_unparsed_count: int) -> list[NotationStyle]:
        """Return the styles that parse the most texts, have at most one unit, and are within `max_unparsed_count`."""
        unparsed_counts = {style: len(evidence.unparsed_texts) for style, evidence in self.evidence_by_style.items()}
        min_count = min(max_unparsed_count, _MAX_UNPARSED_TEXTS, *unparsed_counts.values())
        # A style that mixes units still sets `min_count`. Otherwise "1.5 kg" among grams would select a decimal comma.
        styles = [
            style
            for style, evidence in self.evidence_by_style.items()
            if unparsed_counts[style] == min_count and len(set(map(normalize_unit, evidence.units))) <= 1
        ]
        # "2 days" is also a duration, but the source's own unit reads better in rules.
        return [style for style in styles if style in DECIMAL_SEPARATORS] or styles

    def build_notation(self, style: NotationStyle) -> Notation:
        """Return the notation of the texts in `style`, with the plural of its unit if they have both forms."""
        return Notation(style, max(self.evidence_by_style[style].units, default=""))


def are_year_spans(texts: Iterable[str]) -> bool:
    """Return whether all trimmed `texts` are seasons or fiscal years, such as 2008-09, as opposed to months."""
    matches = map(_YEAR_SPAN_PATTERN.fullmatch, texts)
    return all(match and (int(match["start"]) + 1) % 100 == int(match["end"]) for match in matches)


def has_mixed_units(texts: Collection[str]) -> bool:
    """Return whether all trimmed `texts` are numbers in one style, but have several units."""
    for style in ("point", "comma"):
        numbers = list(takewhile(bool, (parse_number(text, style) for text in texts)))
        if len(numbers) == len(texts) and len({normalize_unit(unit) for _, unit in filter(None, numbers)}) > 1:
            return True
    return False


def has_tied_styles(texts: Iterable[str]) -> bool:
    """Return whether two styles parse the same trimmed `texts`, but parse some of them differently."""
    texts = [text for text in texts if not (text.isdigit() or ISO_TIMESTAMP_PATTERN.fullmatch(text))]
    return _is_tie(texts, parse_number, ("point", "comma")) or _is_tie(texts, parse_time, TIME_STYLES)


def _is_tie(
    texts: list[str], parse_text: Callable[[str, NotationStyle], object], styles: Iterable[NotationStyle]
) -> bool:
    invalid_count = 0
    has_difference = False
    for text in texts:
        first, second = (parse_text(text, style) for style in styles)
        invalid_count += first is None
        if (first is None) != (second is None) or invalid_count > _MAX_UNPARSED_TEXTS:
            return False
        has_difference |= first != second
    return has_difference


def infer_notation(texts: Collection[str], styles: Iterable[NotationStyle], max_unparsed_count: int) -> Notation | None:
    """Return the notation of distinct, trimmed `texts`, or None if they have none or their date order is ambiguous.

    If either decimal separator fits, as in $1,200, it is the point.
    """
    inferrer = NotationInferrer(styles)
    for style in list(inferrer.evidence_by_style):
        if style in TIME_STYLES:
            inferrer.add_invalid_texts(style, (text for text in texts if not parse_time(text, style)))
        else:
            inferrer.add_numbers(style, texts)
    best_styles = inferrer.list_best_styles(max_unparsed_count)
    if tuple(best_styles) == TIME_STYLES:
        is_ambiguous = any(parse_time(text, "dmy") != parse_time(text, "mdy") for text in texts)
        return None if is_ambiguous else Notation("date")
    return inferrer.build_notation(best_styles[0]) if best_styles else None
