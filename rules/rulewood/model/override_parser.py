"""The parser for overrides, which have the same syntax as rules. An override is never executed as code.

For example: IF age < 18 AND (region in (north, "far east") or missing) THEN outcome = decline
"""

import re
from codecs import decode
from collections.abc import Iterator
from typing import NamedTuple

from rulewood.core.errors import DataError

MAX_OVERRIDE_LENGTH = 20_000
RANGE_OPERATORS = ("<", "<=", ">", ">=")

_TOKEN_PATTERN = re.compile(
    r"""\s*(?:(?P<string>"(?:[^"\\]|\\.)*"|'[^']*')"""
    r"|(?P<symbol><=|>=|!=|<>|==|[<>=,()])"
    r"""|(?P<word>(?:[^\s,()"<>=!]|!(?!=))+))"""
)
_ESCAPE_PATTERN = re.compile(r'\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|[\\"nrt])')
_OPERATOR_ALIASES = {"==": "=", "<>": "!="}
_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Comparison(NamedTuple):
    """An operator with its literals. `in` and `not in` have one or more, `is` and `is not` none, and symbols one."""

    operator: str
    literals: list[str]


class Clause(NamedTuple):
    """The syntax of one condition. A range, such as `1 < x <= 2`, has two comparisons."""

    field_name: str
    comparisons: list[Comparison]
    includes_missing: bool = False


class Statement(NamedTuple):
    """The syntax of an override. `target_name` is None if THEN is followed only by the outcome."""

    clauses: list[Clause]
    target_name: str | None
    outcome: str


class _Token(NamedTuple):
    kind: str | None  # This is a group name in _TOKEN_PATTERN, or None at the end of the text.
    text: str


def parse_statement(text: str) -> Statement:
    """Return the syntax of an override, without resolving its names. Raise DataError for a syntax error."""
    if len(text) > MAX_OVERRIDE_LENGTH or "\0" in text:
        raise DataError(f"An override must have at most {MAX_OVERRIDE_LENGTH:,} characters, and no NUL character.")
    return _Parser(text).parse_statement()


def _iterate_tokens(text: str) -> Iterator[_Token]:
    position = 0
    end = len(text.rstrip())
    while position < end:
        match = _TOKEN_PATTERN.match(text, position)
        if not match:
            raise DataError("A quote opens and never closes.")
        position = match.end()
        token_text = match[0].strip()
        if match["string"]:
            token_text = _unquote_string(token_text)
        elif match["symbol"]:
            token_text = _OPERATOR_ALIASES.get(token_text, token_text)
        yield _Token(match.lastgroup, token_text)


def _unquote_string(literal: str) -> str:
    """Return the content of a string literal. Escape sequences are decoded only in double quotes."""
    content = literal[1:-1]
    if literal.startswith("'"):
        return content
    return _ESCAPE_PATTERN.sub(lambda escape: decode(escape[0].encode(), "unicode_escape"), content)


class _Parser:
    """A recursive descent parser. Keywords are case-insensitive."""

    def __init__(self, text: str) -> None:
        # This is a stack, with the next token last.
        self._tokens = [_Token(None, ""), *reversed(list(_iterate_tokens(text)))]

    def parse_statement(self) -> Statement:
        self._expect_token("if")
        clauses = [self._parse_clause()]
        while self._accept_token("and"):
            clauses.append(self._parse_clause())
        self._expect_token("then", "AND or THEN")
        target_name = None
        outcome = self._parse_literal("an outcome")
        if self._accept_token("="):
            target_name = outcome
            outcome = self._parse_literal("an outcome")
        self._expect_token("", "the end")
        return Statement(clauses, target_name, outcome)

    def _parse_clause(self) -> Clause:
        if not self._accept_token("("):
            return self._parse_predicate()
        clause = self._parse_predicate()
        if self._accept_token("or"):
            self._expect_token("missing", "MISSING after OR (for other alternatives, write two overrides)")
            clause = clause._replace(includes_missing=True)
        self._expect_token(")")
        return clause

    def _parse_predicate(self) -> Clause:
        left_operand = self._parse_literal("a field")
        if self._accept_token("is"):
            keyword = "is not" if self._accept_token("not") else "is"
            self._expect_token("missing")
            return Clause(left_operand, [Comparison(keyword, [])])
        if self._accept_token("in"):
            return Clause(left_operand, [Comparison("in", self._parse_list())])
        if self._accept_token("not"):
            self._expect_token("in")
            return Clause(left_operand, [Comparison("not in", self._parse_list())])

        operator = self._accept_token("=", "!=", *_MIRRORED_OPERATORS)
        if not operator:
            raise self._build_syntax_error("a comparison such as <=, = or IN (a name with spaces needs quotes)")
        right_operand = self._parse_literal()
        if operator in _MIRRORED_OPERATORS and (second_operator := self._accept_token(*_MIRRORED_OPERATORS)):
            # In a range such as 1 < x <= 2, the field is the middle operand.
            first_bound = Comparison(_MIRRORED_OPERATORS[operator], [left_operand])
            second_bound = Comparison(second_operator, [self._parse_literal()])
            return Clause(right_operand, [first_bound, second_bound])
        return Clause(left_operand, [Comparison(operator, [right_operand])])

    def _parse_list(self) -> list[str]:
        self._expect_token("(")
        literals = [self._parse_literal()]
        while self._accept_token(","):
            literals.append(self._parse_literal())
        self._expect_token(")", "a comma or )")
        return literals

    def _parse_literal(self, description: str = "a value") -> str:
        if self._tokens[-1].kind not in ("string", "word"):
            raise self._build_syntax_error(description)
        return self._tokens.pop().text

    def _accept_token(self, *choices: str) -> str | None:
        """Consume the next token and return it in lower case, if it is unquoted and one of `choices`."""
        kind, text = self._tokens[-1]
        if kind == "string" or text.lower() not in choices:
            return None
        return self._tokens.pop().text.lower()

    def _expect_token(self, expected: str, description: str = "") -> None:
        if self._accept_token(expected) is None:
            raise self._build_syntax_error(description or expected.upper())

    def _build_syntax_error(self, expected: str) -> DataError:
        kind, text = self._tokens[-1]
        actual = "the end" if kind is None else f'"{text[:60]}"'
        return DataError(f"Expected {expected}, but found {actual}.")
