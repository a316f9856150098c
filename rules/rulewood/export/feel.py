"""Expressions in FEEL, the expression language of DMN: literals, field parsing and table cells."""

import re
from collections.abc import Iterable
from itertools import chain
from string import hexdigits

from rulewood.core.conditions import Bound
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.schema import Field
from rulewood.core.values import Value, format_value
from rulewood.export.decision_table import format_interval, select_category_literals
from rulewood.export.field_parsing import (
    ASCII_WHITESPACE,
    CATEGORY_MISSING_TOKENS,
    DATETIME_PARTS_PATTERN,
    DATETIME_PATTERN,
    NUMBER_PATTERN,
    get_value_type,
    list_match_keys,
    list_missing_tokens,
    list_spellings,
    list_text_codes,
)
from rulewood.export.syntax import format_decimal

# The input that holds the fields whose names are not valid in FEEL.
FIELDS_CONTEXT = "fields"

_WORD_PATTERN = re.compile(r"(?!\d)[^\W\x80-\xbf]+")
# FEEL's keywords, and the functions that the table calls. An input with such a name would shadow them.
_RESERVED_WORD_PATTERN = re.compile(
    "and|between|else|every|external|false|for|function|if|in|instance|not|null|of|or|return|satisfies|some|then|true"
    "|abs|boolean|date|duration|get|index|list|lower|matches|number|replace|string|substring"
)
_OUTER_WHITESPACE_PATTERN = f"^[{ASCII_WHITESPACE}]+|[{ASCII_WHITESPACE}]+$"


def is_valid_name(name: str) -> bool:
    """Return whether `name` can be used as an input variable."""
    if name == FIELDS_CONTEXT:
        return False
    words = re.split("[ -]", name)
    return all(_WORD_PATTERN.fullmatch(word) and not _RESERVED_WORD_PATTERN.fullmatch(word) for word in words)


def render_literal(value: Value | None) -> str:
    """Return a boolean, number or string literal."""
    if isinstance(value, bool):
        return format_value(value)
    if not isinstance(value, str):
        return format_decimal(value)
    characters = []
    needs_escape = False
    for character in value.replace("\\", "\\\\").replace('"', '\\"'):
        # feelin would parse a hexadecimal digit as a continuation of the preceding escape, so it is escaped too.
        continues_escape = needs_escape and character in hexdigits
        needs_escape = continues_escape or not (character.isprintable() or character > "\uffff")
        characters.append(f"\\u{ord(character):04x}" if needs_escape else character)
    return f'"{"".join(characters)}"'


def list_category_literals(field: Field) -> list[list[str]]:
    """Return the literals that match each category, by code.

    The spellings from training come first, for readers and for engines that skip the input expressions.
    """
    if list_text_codes(field):  # FEEL cannot compare a number with a string, so all codes become strings.
        return [[render_literal(format_value(category))] for category in field.all_categories]
    if get_value_type(field) != "text":
        return [[render_literal(category)] for category in field.all_categories]
    return [
        _render_literals(dict.fromkeys(spellings + match_keys))
        for spellings, match_keys in zip(list_spellings(field), list_match_keys(field), strict=True)
    ]


def render_unary_tests(condition: EncodedCondition, field: Field, category_literals: list[list[str]]) -> str:
    """Return the table cell for `condition`."""
    if condition.category_codes is not None:
        tests, negated = select_category_literals(condition, category_literals)
        if negated:
            return f"not({', '.join(tests)})" if tests else "-"
    elif condition.accepts_known_values:
        interval = format_interval(condition, field, _render_bound)
        if not interval:
            return "-" if condition.accepts_unknown else "not(null)"
        tests = [interval]
    else:
        tests = []
    if condition.accepts_unknown:
        tests.append("null")
    return ", ".join(tests)


def render_validity_check(field: Field) -> str:
    """Return an expression that is true if the field's value is missing or can be parsed."""
    if field.is_boolean:
        is_valid = _render_contains(_render_literals(chain.from_iterable(list_match_keys(field))), "key")
    elif field.kind == "number":
        # 2 ** 1024 is the smallest power of two that overflows a double.
        is_finite = '(raw instance of number or abs(number(text, null, ".")) / 2 < 2 ** 1023)'
        is_valid = f"({_render_matches(NUMBER_PATTERN)} and {is_finite})"
    else:
        is_valid = _render_matches(DATETIME_PATTERN)
    return _bind_field_variables(field, f"{is_valid} or {_render_missing_check(field)}")


def render_unseen_check(field: Field, category_literals: list[list[str]]) -> str:
    """Return an expression that is true if the value is neither missing nor a category of the field."""
    is_missing = _bind_field_variables(field, _render_contains(_render_literals(CATEGORY_MISSING_TOKENS), "text"))
    return f"({render_field_value(field, category_literals)}) = null and ({is_missing}) = false"


def render_field_value(field: Field, category_literals: list[list[str]]) -> str:
    """Return an expression for the value that the table tests, which is null if the value is unknown."""
    known_literals = list(chain.from_iterable(category_literals))
    match get_value_type(field):
        case "text":
            key = "string(raw)" if field.exact else "key"
            value = f"if raw != null and {_render_contains(known_literals, key)} then {key} else null"
        case "code" if list_text_codes(field):
            value = _render_code_as_text(field)
        case "code":
            value = _render_code_lookup(known_literals, "code")
        case "boolean":
            value = _render_boolean(field)
        case "number":
            value = _render_number()
        case "date":
            value = f"if {_render_missing_check(field)} then null else date(substring(text, 1, 10))"
        case "timestamp":
            value = f"if {_render_missing_check(field)} then null else {_render_utc_timestamp()}"
    return _bind_field_variables(field, value)


def _bind_field_variables(field: Field, expression: str) -> str:
    """Evaluate `expression` with `raw` (the field's value), `text` (trimmed) and `key` (trimmed, in lower case)."""
    raw = field.name if is_valid_name(field.name) else f"get value({FIELDS_CONTEXT}, {render_literal(field.name)})"
    text = f'if raw = null then "" else replace(string(raw), {render_literal(_OUTER_WHITESPACE_PATTERN)}, "")'
    return f"{{raw: {raw}, text: {text}, key: lower case(text), result: {expression}}}.result"


def _render_number() -> str:
    parsed_text = f'if {_render_matches(NUMBER_PATTERN)} then number(text, null, ".") else null'
    return f"if raw instance of number then raw else {parsed_text}"


def _render_code_lookup(code_literals: list[str], result: str) -> str:
    """Bind the parsed number to `code`, and evaluate to `result` if it is one of `code_literals` or else to null."""
    is_known = _render_contains(code_literals, "code")
    return f"{{code: {_render_number()}, known: if {is_known} then {result} else null}}.known"


def _render_code_as_text(field: Field) -> str:
    """Parse a field that has numeric codes and also text categories from overrides."""
    codes = [category for category in field.all_categories if not isinstance(category, str)]
    number_literals = _render_literals(codes)
    text_literals = _render_literals(map(format_value, codes))
    code_text = f"[{', '.join(text_literals)}][index of([{', '.join(number_literals)}], code)[1]]"
    is_text_code = _render_contains(_render_literals(list_text_codes(field)), "raw")
    return f"if {is_text_code} then raw else {_render_code_lookup(number_literals, code_text)}"


def _render_boolean(field: Field) -> str:
    branches = [
        f"if {_render_contains(_render_literals(match_keys), 'key')} then {format_value(category)} else "
        for match_keys, category in zip(list_match_keys(field), field.all_categories, strict=True)
    ]
    return "".join(branches) + "null"


def _render_utc_timestamp() -> str:
    """Convert `text` to ISO text in UTC.

    Timestamps are compared as text because some engines keep only milliseconds, and because FEEL cannot compare a local
    time with a zoned one.
    """

    def substitute_groups(template: str) -> str:
        return f"replace(text, {render_literal(DATETIME_PARTS_PATTERN)}, {render_literal(template)})"

    midnight = f"date and time({substitute_groups('$1T00:00:00Z')})"
    time_of_day = f"duration({substitute_groups('PT0$2H0$3M0$4S')})"
    offset = f'duration(replace({substitute_groups("$6PT0$7H0$8M")}, "[+]", ""))'
    fraction = f'substring({substitute_groups(".$5")} + "000000", 1, 7)'
    return f"substring(string({midnight} + {time_of_day} - {offset}), 1, 19) + {fraction}"


def _render_bound(field: Field, bound: Bound) -> str:
    if field.kind == "timestamp" and "." not in str(bound):
        bound = f"{bound}.000000"
    literal = render_literal(bound)
    return f"date({literal})" if field.kind == "date" else literal


def _render_missing_check(field: Field) -> str:
    return _render_contains(_render_literals(list_missing_tokens(field)), "key")


def _render_matches(pattern: str) -> str:
    return f"matches(text, {render_literal(pattern)})"


def _render_contains(literals: list[str], expression: str) -> str:
    return f"list contains([{', '.join(literals)}], {expression})"


def _render_literals(values: Iterable[Value]) -> list[str]:
    return list(map(render_literal, values))
