"""The syntax of option ordinal: a column's name, optionally followed by its categories, as in `size = S, M, L`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from rulewood.core.values import format_value

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_NAME_PATTERN = re.compile(rf"\s*({_QUOTED}|[^=]*)\s*(?:=(.*))?", re.DOTALL)
_CATEGORY_PATTERN = re.compile(rf"\s*({_QUOTED}|[^,]*)\s*,")


def format_category_order(column_name: str, categories: Iterable[object] | None) -> str:
    """Return the declaration that `parse_category_orders` reads. Without `categories`, it has only the name."""
    name = _quote_text(column_name, "=")
    if categories is None:
        return name
    return f"{name} = {', '.join(_quote_text(format_value(category), ',') for category in categories)}"


def parse_category_orders(declarations: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the categories by column name, lowest first. They are empty if a declaration has only the name.

    Raises:
        ValueError: A column or a category is repeated, or a declaration is malformed.
    """
    orders = {}
    for declaration in declarations:
        match = _NAME_PATTERN.fullmatch(declaration)
        assert match is not None  # The pattern matches any text.
        name = _unquote_text(match[1])
        if name in orders:
            raise ValueError(f'Option ordinal names column "{name}" twice.')
        orders[name] = () if match[2] is None else _parse_categories(name, match[2])
    return orders


def _parse_categories(column_name: str, text: str) -> tuple[str, ...]:
    categories = tuple(map(_unquote_text, _CATEGORY_PATTERN.findall(text + ",")))
    if not all(category.strip() for category in categories):
        raise ValueError(f'Option ordinal has a blank value for "{column_name}". Write it as in "size = S, M, L".')
    [(category, count)] = Counter(categories).most_common(1)
    if count > 1:
        raise ValueError(f'Option ordinal lists "{category}" more than once for "{column_name}".')
    return categories


def _quote_text(text: str, separator: str) -> str:
    needs_quotes = separator in text or '"' in text or text != text.strip()
    return json.dumps(text, ensure_ascii=False) if needs_quotes else text


def _unquote_text(text: str) -> str:
    text = text.strip()
    if not text.startswith('"'):
        return text
    try:
        return str(json.loads(text))
    except ValueError:
        raise ValueError(f"Option ordinal has an invalid quoted string: {text[:60]}") from None
