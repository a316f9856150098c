"""Parsing and formatting of single values, shared by training and inference.

A reader returns None for a missing value. For an invalid value, it raises a ValueError whose message describes the
expected value, such as "a finite number".

The source of this module is copied into exported Python modules. It must therefore run on Python 3.11, import only the
standard library, keep each import on one line, and share no top-level name with `export/standalone_*.py`.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import isfinite
from typing import Literal

Value = str | bool | int | float
FieldKind = Literal["number", "date", "timestamp", "category"]

# These mean missing where a number, a time or a boolean is expected. In other categorical fields only blank text does,
# because "NA" and "none" may be categories.
MISSING_TOKENS = frozenset(
    {
        "",
        "-",
        "--",
        "\u2013",
        "\u2014",
        ".",
        "?",
        "\\n",
        "<na>",
        "missing",
        "n/a",
        "n.a.",
        "na",
        "nan",
        "nat",
        "none",
        "null",
    }
    | {"#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)

# These mean missing in a file's text column, and in a record unless the field has them as categories.
TEXT_MISSING_TOKENS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "<NA>", "?", "\\N"})

MAX_EXACT_INTEGER = 2**53

_NUMBER_TYPES = (int, float, Decimal)
_NUMERAL_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# Hour 24 is rejected: `fromisoformat` accepts it only from Python 3.14, and the exports' engines disagree on it.
ISO_TIMESTAMP_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\d([T ](?!24)\d\d:\d\d(:\d\d(?P<fraction>\.\d+)?)?(?P<offset> ?(Z|[+-]\d\d(:?\d\d)?))?)?", re.ASCII
)
BOOLEAN_TOKENS = {"true": True, "t": True, "yes": True, "1": True, "false": False, "f": False, "no": False, "0": False}
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MIN_EPOCH_MICROSECONDS = (datetime.min - _EPOCH) // _MICROSECOND
_MAX_EPOCH_MICROSECONDS = (datetime.max - _EPOCH) // _MICROSECOND


def normalize_text(text: str) -> str:
    """Return a comparison key that ignores case, surrounding whitespace and Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def to_int_if_integral(number: float) -> int | float:
    """Return an integral float as an int, so that it prints without ".0". Other floats are unchanged."""
    return int(number) if number.is_integer() and abs(number) <= MAX_EXACT_INTEGER else number


def format_value(value: object) -> str:
    """Return a value as text, with numbers in their shortest exact form."""
    if type(value) is str:
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(to_int_if_integral(value) if isinstance(value, float) else value)


def is_blank(value: object) -> bool:
    """Return whether a value is None or a string of only whitespace."""
    return value is None or (isinstance(value, str) and not value.strip())


def is_missing(value: object) -> bool:
    """Return whether a value is None or one of MISSING_TOKENS, ignoring case and surrounding whitespace."""
    return value is None or (isinstance(value, str) and value.strip().lower() in MISSING_TOKENS)


def is_missing_category(value: object) -> bool:
    """Return whether a value that matches no category is missing, as opposed to unseen."""
    return value is None or (isinstance(value, str) and value.strip() in TEXT_MISSING_TOKENS)


def read_number(value: object) -> float | None:
    """Return a number or a decimal numeral as a finite float. Booleans are invalid."""
    if type(value) is float and isfinite(value):
        return value
    if isinstance(value, str):
        if _NUMERAL_PATTERN.fullmatch(value.strip()):
            number = float(value)
            if isfinite(number):
                return number
    elif type(value) is not bool and isinstance(value, _NUMBER_TYPES):
        try:
            if isfinite(value):
                return float(value)
        except OverflowError:
            pass
    if is_missing(value):
        return None
    raise ValueError("a finite number")


def read_boolean(value: object) -> bool | None:
    """Return the boolean for a value whose text is one of BOOLEAN_TOKENS."""
    if is_missing(value):
        return None
    token = normalize_text(format_value(value))
    if token not in BOOLEAN_TOKENS:
        raise ValueError("true or false")
    return BOOLEAN_TOKENS[token]


def read_timestamp(value: object) -> float | None:
    """Return microseconds since 1970. A time with an offset is converted to UTC, and one without is used as written."""
    timestamp = _read_datetime(value, "a timestamp such as 2024-03-01T09:30:00")
    if timestamp is None:
        return None
    utc_offset = timestamp.utcoffset() or timedelta()
    elapsed = timestamp.replace(tzinfo=None) - _EPOCH - utc_offset
    return float(elapsed // _MICROSECOND)


def read_date(value: object) -> float | None:
    """Return days since 1970 for the date as written, ignoring any time and offset."""
    timestamp = _read_datetime(value, "a date such as 2024-03-01")
    return None if timestamp is None else float(timestamp.toordinal() - _EPOCH.toordinal())


def _read_datetime(value: object, expected: str) -> datetime | None:
    if isinstance(value, str) and ISO_TIMESTAMP_PATTERN.fullmatch(value.strip()):
        with suppress(ValueError):
            return datetime.fromisoformat(value.strip())
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if is_missing(value):
        return None
    raise ValueError(expected)


VALUE_READERS: dict[FieldKind, Callable[[object], float | None]] = {
    "number": read_number,
    "date": read_date,
    "timestamp": read_timestamp,
}


class CategoryReader:
    """A reader that returns a value's index in `categories`, or None if the value is missing or not among them.

    Args:
        categories: The categories, indexed by code.
        exact: Whether case, surrounding whitespace and Unicode form must match.
        override_category_count: The number of trailing categories that only overrides name.
    """

    def __init__(self, categories: Sequence[Value], exact: bool = False, override_category_count: int = 0) -> None:
        training_categories = categories[: len(categories) - override_category_count]
        self._is_boolean = bool(categories) and isinstance(categories[0], bool)
        self._is_numeric = not self._is_boolean and not any(isinstance(value, str) for value in training_categories)
        self._code_by_text = {format_value(category): code for code, category in enumerate(categories)}
        self._code_by_normalized_text: dict[str, int] = {}
        if not exact:
            self._code_by_normalized_text = {normalize_text(text): code for text, code in self._code_by_text.items()}

    def __call__(self, value: object) -> int | None:
        if type(value) is str and value in self._code_by_text:
            return self._code_by_text[value]
        if isinstance(value, list | tuple | dict | set | bytes):
            raise ValueError("a single value")
        if isinstance(value, float):
            read_number(value)  # This raises ValueError for NaN and infinities.
        if self._is_boolean:
            value = read_boolean(value)
        if is_blank(value):
            return None
        text = format_value(value)
        if self._is_numeric and text not in self._code_by_text:
            try:
                text = format_value(read_number(value))
            except ValueError:
                return None
        if text in self._code_by_text:
            return self._code_by_text[text]
        return self._code_by_normalized_text.get(normalize_text(text))


def decode_value(kind: FieldKind, number: float) -> int | float | str:
    """Return the value that `VALUE_READERS[kind]` encodes as `number`. Dates and timestamps are ISO 8601 text."""
    if kind == "number":
        return to_int_if_integral(number)
    if kind == "date":
        return (_EPOCH.date() + timedelta(days=number)).isoformat()
    microseconds = max(_MIN_EPOCH_MICROSECONDS, min(int(number), _MAX_EPOCH_MICROSECONDS))
    return (_EPOCH + microseconds * _MICROSECOND).isoformat()
