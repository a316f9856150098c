"""Parse records from JSON, and serialize responses to JSON."""

from codecs import BOM_UTF8
from typing import Any

import orjson
from pydantic_core import from_json, to_json

from rulewood_service.errors import InvalidJsonError


def parse_json(text: bytes) -> Any:
    """Parse UTF-8 JSON, or raise `InvalidJsonError`.

    NaN and Infinity are accepted here, so that record validation can name the field that contains them.
    """
    try:
        return from_json(text.removeprefix(BOM_UTF8))
    except ValueError as error:
        hint = 'It should look like {"field": "value"}.'
        raise InvalidJsonError(f"The record is not valid JSON: {error}. {hint}") from None


def dump_json(value: object, *, has_text_keys: bool = False) -> bytes:
    """Serialize `value` as compact UTF-8 JSON. Dictionary keys need not be strings.

    Set `has_text_keys` if they all are, which takes about a third less time.
    """
    try:
        return orjson.dumps(value, option=None if has_text_keys else orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # orjson rejects integers of more than 64 bits.
        return to_json(value, inf_nan_mode="null")
