"""Identifiers, numerals and XML elements, shared by several formats."""

import re
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from xml.sax.saxutils import escape, quoteattr

from rulewood.core.conditions import quote_if_needed
from rulewood.core.values import format_value
from rulewood.export.formats import ExportError

XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'

_MAX_IDENTIFIER_LENGTH = 40
_INVALID_XML_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def reserve_unique_name(name: str, reserved_names: set[str]) -> str:
    """Return `name`, with a numeric suffix if it is reserved, and add the result to `reserved_names`.

    Names are compared case-insensitively, so `reserved_names` must be in lower case.
    """
    unique_name = name
    suffix = 1
    while unique_name.lower() in reserved_names:
        suffix += 1
        unique_name = f"{name}_{suffix}"
    reserved_names.add(unique_name.lower())
    return unique_name


def make_identifiers[Key](names: Mapping[Key, str], reserved: Iterable[str] = ()) -> dict[Key, str]:
    """Convert `names` to distinct ASCII identifiers that are valid in every target language and are not `reserved`."""
    reserved_names = {name.lower() for name in reserved}
    identifiers = {}
    for key, name in names.items():
        identifier = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:_MAX_IDENTIFIER_LENGTH]
        if not identifier[:1].isalpha():
            identifier = f"field_{identifier}".rstrip("_")
        identifiers[key] = reserve_unique_name(identifier, reserved_names)
    return identifiers


def format_decimal(number: object) -> str:
    """Return the shortest numeral that round-trips, without an exponent."""
    text = format_value(number)
    return format(Decimal(text), "f") if "e" in text else text


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to at most `max_length` characters, including the ellipsis."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def escape_xml_text(text: str) -> str:
    """Escape element content, including carriage returns, which XML parsers would otherwise normalize."""
    _check_xml_characters(text)
    return escape(text, {"\r": "&#13;"})


def render_cdata(text: str) -> str:
    """Return `text` as CDATA, split into several sections if it contains the terminator."""
    _check_xml_characters(text)
    return "<![CDATA[" + text.replace("]]>", "]]]]><![CDATA[>") + "]]>"


def render_element(tag: str, /, *children: str, **attributes: Hashable) -> str:
    """Return an XML element. Elements are strings so that a repeated table cell is serialized only once.

    Args:
        tag: The element name.
        *children: Elements or escaped text.
        **attributes: Unescaped values, omitted if None. Underscores in the names become hyphens.
    """
    attribute_text = "".join(
        [_render_attribute(name, value) for name, value in attributes.items() if value is not None]
    )
    if not children:
        return f"<{tag}{attribute_text}/>"
    return f"<{tag}{attribute_text}>{''.join(children)}</{tag}>"


def render_block_element(tag: str, /, *children: str, **attributes: Hashable) -> str:
    """Return an XML element with each child on its own line."""
    return render_element(tag, "\n".join(["", *children, ""]), **attributes)


@lru_cache(maxsize=4096, typed=True)
def _render_attribute(name: str, value: Hashable) -> str:
    text = format_value(value)
    _check_xml_characters(text)
    return f" {name.replace('_', '-')}={quoteattr(text)}"


def _check_xml_characters(text: str) -> None:
    if _INVALID_XML_CHARACTER_PATTERN.search(text):
        raise ExportError(
            f"XML cannot hold the control character in {quote_if_needed(text[:60])}. Choose another format."
        )
