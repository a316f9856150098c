"""Check that the text of a saved rule still states the rule's conditions and outcome.

The text is reduced to a set of terms, one for each bound, category set and "or missing". The check therefore ignores
whitespace, quoting, parentheses, keyword case, number notation and the order of conditions and categories.

Saved files must keep loading, so this parser must accept every syntax that any release has written. It is separate from
the override parser, whose grammar has no surrogate conditions, no `IF TRUE`, and a length limit.
"""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from rulewood.core.conditions import Condition
from rulewood.core.encoded_conditions import compute_adjacent_value
from rulewood.core.schema import Field, Schema
from rulewood.core.values import Value
from rulewood.export.condition_text import accepts_known_values
from rulewood.model.override_parser import RANGE_OPERATORS
from rulewood.model.rule import Rule

_TOKEN_PATTERN = re.compile(
    r"""
    "(?P<quoted>(?:[^"\\]|\\[\\"nrt]|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\\U[0-9a-f]{8})*+)"
    | (?P<operator><=|>=|!=|[<>=])
    | (?P<word>(?:[^\s,()"<>=!]|!(?!=))+)
    | (?P<invalid>")
    """,
    re.VERBOSE,
)
_KEYWORDS = frozenset({"if", "and", "then", "or", "in", "is", "not", "missing"})
_MIRRORED_OPERATORS = {"<": ">", "<=": ">="}


class _Operand(NamedTuple):
    """A field name or a value. Keywords and operators are plain strings."""

    text: str


class _Term(NamedTuple):
    field_name: str
    operator: str
    value: Hashable = None


type _Token = str | _Operand


def matches_rule(text: str, rule: Rule, schema: Schema) -> bool:
    """Return whether `text` states the conditions and outcome of `rule`. Unparsable text does not."""
    fields = {field.name: field for field in schema.fields}
    try:
        condition_tokens, outcome_tokens = _split_tokens(list(_iterate_tokens(text)), "then")
        terms = set(_parse_conditions(condition_tokens, fields, rule.override))
        if not _matches_outcome(outcome_tokens, rule, schema.target):
            return False
    except ValueError, LookupError, OverflowError:
        return False

    required_terms: set[_Term] = set()
    allowed_terms: set[_Term] = set()
    for condition in rule.conditions:
        required_terms.update(_iterate_terms(condition, fields, include_optional=rule.override))
        allowed_terms.update(_iterate_terms(condition, fields, include_optional=True))
    return required_terms <= terms <= allowed_terms


def _iterate_terms(condition: Condition, fields: dict[str, Field], include_optional: bool) -> Iterator[_Term]:
    """Yield the terms of `condition`.

    In a learned rule, the terms for unknown values are optional if the field had no missing values in training.
    """
    name = condition.field
    if not accepts_known_values(condition):
        yield _Term(name, "is missing")
    else:
        if condition.values is not None:
            yield _Term(name, "in", frozenset(condition.values))
        elif condition.above is None and condition.at_most is None:
            yield _Term(name, "is not missing")
        if condition.above is not None:
            yield _Term(name, ">", condition.above)
        if condition.at_most is not None:
            yield _Term(name, "<=", condition.at_most)
        if not condition.takes_unknown or not (include_optional or fields[name].has_missing):
            return
        yield _Term(name, "or missing")
    for surrogate in condition.stand_ins:
        yield from _iterate_terms(surrogate, fields, include_optional)


def _iterate_tokens(text: str) -> Iterator[_Token]:
    """Yield the tokens of `text`, skipping whitespace, commas and parentheses."""
    for match in _TOKEN_PATTERN.finditer(text):
        if match["invalid"]:
            raise ValueError("invalid quoted string")
        if match["quoted"] is not None:
            yield _Operand(match["quoted"].encode("latin-1", "backslashreplace").decode("unicode_escape"))
        elif match["operator"] or match[0].lower() in _KEYWORDS:
            yield match[0].lower()
        else:
            yield _Operand(match[0])


def _split_tokens(tokens: list[_Token], separator: str) -> list[list[_Token]]:
    groups: list[list[_Token]] = [[]]
    for token in tokens:
        if token == separator:
            groups.append([])
        else:
            groups[-1].append(token)
    return groups


def _parse_conditions(tokens: list[_Token], fields: dict[str, Field], is_override: bool) -> Iterator[_Term]:
    match tokens:
        case ["if", _Operand(word)] if word.lower() == "true":
            return
        case ["if", *condition_tokens]:
            for comparison_tokens in _split_tokens(condition_tokens, "and"):
                yield from _parse_comparison(comparison_tokens, fields, is_override)
        case _:
            raise ValueError("expected IF")


def _parse_comparison(tokens: list[_Token], fields: dict[str, Field], is_override: bool) -> list[_Term]:
    or_missing = tokens[-2:] == ["or", "missing"]
    match tokens[:-2] if or_missing else tokens:
        case [_Operand(name), "is", "missing"]:
            terms = [_Term(name, "is missing")]
        case [_Operand(name), "is", "not", "missing"] if fields[name].kind != "category":
            terms = [_Term(name, "is not missing")]
        case [_Operand(name), "is", "not", "missing"]:
            terms = [_Term(name, "in", _get_categories(fields[name], is_override))]
        case [_Operand(name), "=" | "!=" as operator, _Operand(value)] if fields[name].indicator and not is_override:
            terms = _parse_bound(fields[name], "<=" if operator == "=" else ">", value)
        case [_Operand(name), "not", "in", *operands] | [_Operand(name), "!=", *operands]:
            included = _get_categories(fields[name], is_override) - _parse_categories(fields[name], operands)
            if not included:
                return [_Term(name, "is missing")]
            terms = [_Term(name, "in", included)]
        case [_Operand(name), "in" | "=", *operands] if fields[name].kind == "category":
            terms = [_Term(name, "in", _parse_categories(fields[name], operands))]
        case [_Operand(name), str(operator), _Operand(value)]:
            terms = _parse_range(fields[name], [(operator, value)])
        case [_Operand(lower), str(lower_operator), _Operand(name), str(upper_operator), _Operand(upper)]:
            terms = _parse_range(fields[name], [(_MIRRORED_OPERATORS[lower_operator], lower), (upper_operator, upper)])
        case _:
            raise ValueError("expected a comparison")
    if or_missing:
        terms.append(_Term(name, "or missing"))
    return terms


def _get_categories(field: Field, is_override: bool) -> frozenset[Value]:
    """Return the known categories. Those that occur only in overrides are unknown values to a learned rule."""
    return frozenset(field.all_categories if is_override else field.categories)


def _parse_categories(field: Field, tokens: list[_Token]) -> frozenset[Value]:
    categories = set()
    for token in tokens:
        if not isinstance(token, _Operand):
            raise ValueError("expected a category")
        categories.add(field.decode_value(_encode_operand(field, token.text)))
    return frozenset(categories)


def _parse_range(field: Field, comparisons: list[tuple[str, str]]) -> list[_Term]:
    """Return the terms for pairs of operator and operand: their bounds, or the ordered categories within them."""
    if not field.ordered:
        return [term for operator, text in comparisons for term in _parse_bound(field, operator, text)]
    codes = set(range(len(field.categories)))
    for operator, text in comparisons:
        if operator not in RANGE_OPERATORS:
            raise ValueError("expected a range")
        codes.intersection_update(field.select_category_codes(operator, int(_encode_operand(field, text))))
    return [_Term(field.name, "in", frozenset(map(field.decode_value, codes)))]


def _parse_bound(field: Field, operator: str, text: str) -> list[_Term]:
    """Express a comparison as bounds of the interval (above, at_most], as `Condition` does."""
    value = _encode_operand(field, text)
    previous_value = compute_adjacent_value(field, value, -1)
    bounds_by_operator = {
        ">": [(">", value)],
        ">=": [(">", previous_value)],
        "<=": [("<=", value)],
        "<": [("<=", previous_value)],
        "=": [(">", previous_value), ("<=", value)],
    }
    return [
        _Term(field.name, bound_operator, field.decode_value(bound))
        for bound_operator, bound in bounds_by_operator[operator]
    ]


def _matches_outcome(tokens: list[_Token], rule: Rule, target: Field) -> bool:
    match tokens:
        case [_Operand("action"), "=", _Operand(action)] if rule.override and action == rule.action:
            return True
        case [_Operand(name), "=", _Operand(outcome)] if name == target.name:
            return target.decode_value(_encode_operand(target, outcome)) == rule.outcome
        case _:
            return False


def _encode_operand(field: Field, text: str) -> float:
    value = field.encode_literal(text)
    if value is None:
        raise ValueError("unknown value")
    return value
