"""The grammars of numbers, dates and durations as people write them, such as $1,200, 6/14/2024 and 1:30:00.

The source of this module is copied into exported Python modules, under the constraints that `core.values` states.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from math import isfinite
from typing import Literal

from rulewood.core.values import ISO_TIMESTAMP_PATTERN, VALUE_READERS, FieldKind

NotationStyle = Literal["point", "comma", "duration", "dmy", "mdy", "date"]


@dataclass(frozen=True)
class Notation:
    """How a source writes the values of a number, date or timestamp field.

    Attributes:
        style: The decimal separator, "duration" for a number of seconds, or the order of the day and the month. With
            "date", that order is unknown, so only dates that do not depend on it are valid.
        unit: The currency symbol, percent sign or unit of measurement of a number.
        patterns: For a table's text column of times or durations, its texts with every digit replaced by 0.
    """

    style: NotationStyle
    unit: str = ""
    patterns: tuple[str, ...] = ()

    def supports_kind(self, kind: FieldKind) -> bool:
        """Return whether a field of `kind` can have this notation."""
        return kind != "category" and (kind == "number") == (self.style in NUMBER_STYLES)


DURATION_NOTATION = Notation("duration")
NUMBER_STYLES: tuple[NotationStyle, ...] = ("point", "comma", "duration")
TIME_STYLES: tuple[NotationStyle, ...] = ("dmy", "mdy")
CURRENCY_SYMBOLS = "$€£¥₹"
UNIT_SYMBOLS = f"{CURRENCY_SYMBOLS}%"
NUMBER_SPACES = " \u00a0\u202f"
DECIMAL_SEPARATORS = {"point": ".", "comma": ","}
GROUP_SEPARATORS = {"point": f",'\u2019{NUMBER_SPACES}", "comma": f".'\u2019{NUMBER_SPACES}"}
# A two-digit year below this is in the 2000s, and any other is in the 1900s.
TWO_DIGIT_YEAR_PIVOT = 50
# A month without a day must be in one of these years, so that codes such as 4711-03 remain text.
MONTH_ONLY_YEARS = range(1900, 2100)

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTH_NUMBERS = {"sept": 9} | {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
}
_FULL_WIDTH_TO_ASCII = {code_point + 0xFEE0: code_point for code_point in range(ord("!"), ord("~"))}
# Any other unit must follow a space, so that codes such as 4WD and 12B remain text.
_ATTACHED_UNITS = "[kmµ]?g|[kcm]m|m[lLs]|lbs?|oz|ft|min|°[CF]?|[kKMGT]B|[kMG]?Hz|kWh?|mph"
_UNIT_WORD = r"(?u:[^\W\d_]{1,20}(?:/[^\W\d_]{1,5})?)"

_TIME_OF_DAY = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d{1,6})\d*)?)?"
_TIME_ZONE = r" ?(?:UTC|Z|(?P<offset_sign>[-+])(?P<offset_hour>\d\d)(?::?(?P<offset_minute>\d\d))?)"
_OPTIONAL_TIME = rf"(?:(?:,? +|T){_TIME_OF_DAY}(?: ?(?P<am_pm>[ap]m))?(?:{_TIME_ZONE})?)?"
_OPTIONAL_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH_NAME = f"(?P<month_name>{'|'.join(MONTH_NUMBERS)})"
# The groups `left` and `right` are the day and the month, in either order. `re` compiles each pattern on first use.
_DATE_PATTERNS = [
    *(
        _OPTIONAL_WEEKDAY + pattern + _OPTIONAL_TIME
        for pattern in (
            r"(?P<year>\d{4})(?P<separator>[-/.])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?)",
            r"(?P<left>\d\d?)(?P<separator>[-/])(?P<right>\d\d?)(?P=separator)(?P<year>\d{4}|\d\d)",
            # Only locales that put the day first separate with dots.
            r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|(?<=\d\d\.\d\d\.)\d\d)",
            r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
            rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?{_MONTH_NAME}\.?,?[- /]?(?P<year>\d{{4}}|\d\d)",
            rf"{_MONTH_NAME}\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<year>\d{{4}})",
        )
    ),
    rf"{_MONTH_NAME}\.?,?[- /]?(?P<year>\d{{4}})",
    rf"{_MONTH_NAME}-(?P<year>\d\d)",
    r"(?P<year>\d{4})[-/](?P<month>\d\d)",
    r"(?P<month>\d\d?)/(?P<year>\d{4})",
]

SECONDS_PER_UNIT = {"weeks": 604_800, "days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_CLOCK_DURATION = r"(?P<sign>[-+])?(?P<hours>\d{1,9}):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?)"
_ISO_DURATION_TIME = r"T(?=\d)(?:(?P<hours>\d{1,9})H)?(?:(?P<minutes>\d{1,9})M)?(?:(?P<seconds>\d{1,12}(?:\.\d+)?)S)?"
# A `sign` applies to the groups that follow it: -1 days +23:00:00 is minus one hour.
_DURATION_PATTERNS = [
    _CLOCK_DURATION,
    rf"(?P<days>-?\d{{1,9}}) days?(?:,? {_CLOCK_DURATION})?",
    rf"(?P<sign>-)?P(?=.)(?:(?P<weeks>\d{{1,9}})W)?(?:(?P<days>\d{{1,9}})D)?(?:{_ISO_DURATION_TIME})?",
]


def _build_number_pattern(style: str) -> str:
    """Return a pattern for a number with optional digit grouping, unit and accounting-style sign."""
    separator = f"(?P<separator>[{GROUP_SEPARATORS[style]}])"
    # Groups of two digits occur in the Indian numbering system.
    grouped_digits = rf"[1-9]\d{{0,2}}{separator}(?:\d\d(?P=separator))*\d{{3}}(?:(?P=separator)\d{{3}})*"
    fraction = rf"(?:[{DECIMAL_SEPARATORS[style]}](?P<fraction>\d*))?"
    magnitude = rf"(?P<integer>{grouped_digits}|\d*){fraction}(?P<exponent>[eE][-+]?\d+)?"
    space = f"[{NUMBER_SPACES}]"
    inner_parenthesis = r"(?(parenthesis)|(?P<inner_parenthesis>\()?)"
    leading_unit = rf"(?:(?P<leading_unit>[{UNIT_SYMBOLS}]|[A-Z]{{1,2}}\$){space}*{inner_parenthesis})?"
    trailing_unit = f"(?:{space}?(?P<unit>[{UNIT_SYMBOLS}]|{_ATTACHED_UNITS}|(?<={space}){_UNIT_WORD}))?"
    prefix = rf"(?P<parenthesis>\()?(?P<sign>[-+\u2212])?{leading_unit}(?P<inner_minus>-)?"
    suffix = rf"(?P<trailing_minus>-)?(?(leading_unit)|{trailing_unit})(?(parenthesis)\))"
    return rf"{prefix}{magnitude}{suffix}(?(inner_parenthesis)\))"


_NUMBER_PATTERNS = {style: re.compile(_build_number_pattern(style), re.ASCII) for style in DECIMAL_SEPARATORS}
# The Accounting format of spreadsheets writes zero as a dash beside the currency symbol.
_ACCOUNTING_ZERO_PATTERN = re.compile(f"([{CURRENCY_SYMBOLS}]) *-|- *([{CURRENCY_SYMBOLS}])")


def parse_number(text: str, style: NotationStyle) -> tuple[str, str] | None:
    """Return the canonical numeral and the unit of trimmed `text`, or None if it is not a number in `style`."""
    if style == "duration":
        return _parse_duration(text)
    match = _NUMBER_PATTERNS[style].fullmatch(text if text.isascii() else text.translate(_FULL_WIDTH_TO_ASCII))
    if not match or not (match["integer"] or match["fraction"]):
        zero_match = _ACCOUNTING_ZERO_PATTERN.fullmatch(text)
        return ("0", zero_match[1] or zero_match[2]) if zero_match else None
    numeral = match["integer"]
    if match["separator"]:
        numeral = numeral.replace(match["separator"], "")
    if match["fraction"] is not None:
        numeral += f".{match['fraction']}"
    if match["exponent"]:
        numeral += match["exponent"]
    negative_marks = match.group("parenthesis", "inner_parenthesis", "inner_minus", "trailing_minus")
    if any(negative_marks) or match["sign"] not in (None, "+"):
        numeral = f"-{numeral}"
    return (numeral, match["leading_unit"] or match["unit"] or "") if isfinite(float(numeral)) else None


def match_duration(text: str) -> re.Match[str] | None:
    """Return a match whose groups are a `sign` and keys of `SECONDS_PER_UNIT`, if trimmed `text` is a duration."""
    return next(filter(None, (re.fullmatch(pattern, text, re.ASCII) for pattern in _DURATION_PATTERNS)), None)


def _parse_duration(text: str) -> tuple[str, str] | None:
    match = match_duration(text)
    if not match:
        return None
    seconds = Decimal()
    sign = 1
    for name, digits in match.groupdict().items():
        if name == "sign":
            sign = -1 if digits == "-" else 1
        elif digits:
            seconds += sign * Decimal(digits) * SECONDS_PER_UNIT[name]
    return f"{seconds:f}", ""


def normalize_unit(unit: str) -> str:
    """Return a comparison key that is equal for the singular and the plural of a unit."""
    return unit.removesuffix("s") if len(unit) > 2 else unit


def match_time(text: str) -> re.Match[str] | None:
    """Return a match whose groups are the components of trimmed `text`. Their ranges are not checked."""
    for pattern in _DATE_PATTERNS:
        if match := re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE):
            return match
    return None


def get_time_spans(match: re.Match[str], style: NotationStyle) -> dict[str, tuple[int, int]]:
    """Return the start and end of each numeric component that a result of `match_time` has, by name."""
    names = {"left": "day", "right": "month"} if style == "dmy" else {"left": "month", "right": "day"}
    return {
        names.get(name, name): match.span(name) for name, text in match.groupdict().items() if text and text.isdigit()
    }


def parse_time(text: str, style: NotationStyle) -> datetime | None:
    """Return trimmed `text` as a time, or None if it is not one in `style`. A month denotes its first day."""
    match = match_time(text)
    if not match:
        return None
    groups = match.groupdict("")
    if style == "date" and int(groups.get("left", 0)) != int(groups.get("right", 0)):
        return None
    parts = {name: int(text[start:end]) for name, (start, end) in get_time_spans(match, style).items()}
    if "month_name" in groups:
        parts["month"] = MONTH_NUMBERS[groups["month_name"].lower()]
    if len(groups["year"]) == 2:
        parts["year"] += 2000 if parts["year"] < TWO_DIGIT_YEAR_PIVOT else 1900
    if "day" not in parts and parts["year"] not in MONTH_ONLY_YEARS:
        return None
    if groups.get("am_pm"):
        parts["hour"] = parts["hour"] % 12 + (12 if groups["am_pm"].lower() == "pm" else 0)
    offset = timedelta(hours=parts.get("offset_hour", 0), minutes=parts.get("offset_minute", 0))
    hour, minute, second = (parts.get(name, 0) for name in ("hour", "minute", "second"))
    microsecond = int(groups.get("fraction", "").ljust(6, "0"))
    try:
        zone = timezone(-offset if groups.get("offset_sign") == "-" else offset)
        return datetime(parts["year"], parts["month"], parts.get("day", 1), hour, minute, second, microsecond, zone)
    except ValueError:
        return None


def build_value_reader(kind: FieldKind, notation: Notation | None) -> Callable[[object], float | None]:
    """Return a reader like those of `VALUE_READERS` that also accepts text in `notation`.

    Where the two differ, as for "1.234" with a decimal comma, text is read in `notation`.
    """
    read_canonical = VALUE_READERS[kind]
    if notation is None:
        return read_canonical
    style = notation.style
    unit = notation.unit
    accepted_units = ("", normalize_unit(unit))

    def read_time(value: object) -> float | None:
        if isinstance(value, str) and not ISO_TIMESTAMP_PATTERN.fullmatch(value):
            value = parse_time(value.strip(), style) or value
        return read_canonical(value)

    def read_quantity(value: object) -> float | None:
        if type(value) is float and isfinite(value):
            return value
        if isinstance(value, str):
            parsed = parse_number(value.strip(), style)
            if parsed and normalize_unit(parsed[1]) in accepted_units:
                return float(parsed[0])
        elif style == "duration" and isinstance(value, timedelta):
            return value.total_seconds()
        try:
            return read_canonical(value)
        except ValueError:
            raise ValueError(describe_number_notation(notation)) from None

    return read_quantity if kind == "number" else read_time


def describe_number_notation(notation: Notation) -> str:
    """Return a noun phrase for the valid values of a number field."""
    if notation.style == "duration":
        return "a number of seconds or a duration such as 1:30:00"
    unit_clause = f' and no unit other than "{notation.unit}"' if notation.unit else ""
    return f"a finite number with a decimal {notation.style}{unit_clause}"
