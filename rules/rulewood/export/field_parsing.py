"""Patterns and spellings with which other engines parse a value in the same way as `Field.encode_value`.

The patterns contain no backslashes or other syntax on which regular expression engines differ.
"""

import re
from math import isfinite
from string import ascii_lowercase, ascii_uppercase
from typing import Literal

from rulewood.core.schema import Field
from rulewood.core.values import (
    BOOLEAN_TOKENS,
    ISO_TIMESTAMP_PATTERN,
    MISSING_TOKENS,
    TEXT_MISSING_TOKENS,
    format_value,
    normalize_text,
    to_int_if_integral,
)

type ValueType = Literal["number", "date", "timestamp", "text", "code", "boolean"]

ASCII_WHITESPACE = " \t\r\n"
# The trimmed texts that are missing rather than unseen in a categorical field. They are case-sensitive.
CATEGORY_MISSING_TOKENS = sorted(TEXT_MISSING_TOKENS)
NUMBER_PATTERN = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$"
DATETIME_PATTERN = (
    "^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    "([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?( ?(Z|[+-][0-9]{2}(:?[0-9]{2})?))?)?$"
)
# Groups: 1 date, 2 hour, 3 minute, 4 second, 5 up to six decimals, 6 offset sign, 7 offset hours, 8 offset minutes.
# The group of an absent component is empty.
DATETIME_PARTS_PATTERN = (
    "^(.{10}).?([0-9]*):?([0-9]*):?([0-9]*)[.]?([0-9]{0,6})[0-9]* ?Z?([+-]?)([0-9]{0,2}):?([0-9]*)$"
)
TRIMMING_NOTE = "with outer ASCII spaces, tabs and line breaks (not no-break or ideographic spaces)"
# The header note for engines that convert all of Unicode to lower case.
CASE_FOLDING_NOTE = f"in any case and {TRIMMING_NOTE}, but not in another Unicode form"

_ASCII_TO_LOWERCASE = str.maketrans(ascii_uppercase, ascii_lowercase)


def get_value_type(field: Field) -> ValueType:
    """Return the field's kind, with categorical fields divided into text, boolean and numeric codes.

    The type depends only on the training categories. An override may add text categories to a field of codes.
    """
    if field.kind != "category":
        return field.kind
    if field.is_boolean:
        return "boolean"
    return "text" if any(isinstance(category, str) for category in field.categories) else "code"


def list_spellings(field: Field) -> list[list[str]]:
    """Return the known spellings of each category, by code."""
    categories = field.all_categories
    if field.is_boolean:
        return [[token for token, value in BOOLEAN_TOKENS.items() if value is category] for category in categories]
    source_spellings = field.spellings or [()] * len(categories)
    return [
        list(dict.fromkeys(map(format_value, (category, *spellings))))
        for category, spellings in zip(categories, source_spellings, strict=True)
    ]


def list_match_keys(field: Field, include_ascii_lowercase: bool = False) -> list[list[str]]:
    """Return the trimmed, lower-case spellings of each category, by code. An exact field's are not normalized.

    Args:
        field: A categorical field.
        include_ascii_lowercase: Also return the keys for an engine that converts only A to Z to lower case.
    """
    if field.exact and not field.is_boolean:
        return list_spellings(field)
    keys_by_code = []
    for code, spellings in enumerate(list_spellings(field)):
        trimmed_texts = [trimmed for text in spellings for trimmed in (text.strip(), text.strip(ASCII_WHITESPACE))]
        keys = [*map(str.lower, trimmed_texts), *map(normalize_text, spellings)]
        if include_ascii_lowercase:
            keys += [text.translate(_ASCII_TO_LOWERCASE) for text in trimmed_texts]
        keys_by_code.append([key for key in dict.fromkeys(keys) if field.encode_value(key) == code])
    return keys_by_code


def list_numeric_spellings(field: Field) -> list[int | float]:
    """Return the numbers among the field's spellings.

    A numeric input matches the category that equals its shortest form, however the engine prints the number.
    """
    texts = (text.strip() for spellings in list_spellings(field) for text in spellings)
    numbers = (float(text) for text in texts if re.match(NUMBER_PATTERN, text))
    return list(dict.fromkeys(to_int_if_integral(number) for number in numbers if isfinite(number)))


def list_text_codes(field: Field) -> list[str]:
    """Return the text categories that overrides add to a field of numeric codes. They are matched exactly."""
    if get_value_type(field) != "code":
        return []
    return [category for category in field.named if isinstance(category, str)]


def list_missing_tokens(field: Field) -> list[str]:
    """Return the trimmed, lower-case texts that are unknown rather than invalid in a number, time or boolean field."""
    tokens = set(MISSING_TOKENS)
    if field.is_boolean:
        tokens.update(token for token, value in BOOLEAN_TOKENS.items() if value not in field.all_categories)
    tokens.update(format_value(token).strip(ASCII_WHITESPACE).lower() for token in field.strays)
    return sorted(tokens)


def has_time_values(field: Field) -> bool:
    """Return whether the field holds dates or timestamps, including as categories."""
    if field.kind in ("date", "timestamp"):
        return True
    return any(ISO_TIMESTAMP_PATTERN.fullmatch(format_value(category)) for category in field.all_categories)


def can_be_invalid(field: Field) -> bool:
    """Return whether the field rejects unparsable values. In text and code fields they are unknown instead."""
    return get_value_type(field) not in ("text", "code")
