"""Render conditions as SQL predicates, for both the SQL export and the service's WHERE clauses.

Callers supply the expression that reads a field and the literals to compare it with.
"""

from collections.abc import Mapping, Sequence

from rulewood.export.dialects.base import render_membership


def render_range_condition(expression: str, bound_literals: Mapping[str, str], accepts_unknown: bool) -> str:
    """Return a predicate on a number or time.

    Args:
        expression: The value, which is null if it is unknown.
        bound_literals: The literal of each bound, by comparison operator. If it is empty, every known value passes.
        accepts_unknown: Whether null passes too.
    """
    comparisons = [f"{expression} {operator} {literal}" for operator, literal in bound_literals.items()]
    predicate = join_predicates("and", comparisons) if comparisons else f"{expression} IS NOT NULL"
    return _allow_null(predicate, expression) if accepts_unknown else predicate


def render_category_condition(
    expression: str, literals: Sequence[str], accepts_unknown: bool, *, negated: bool = False, column: str | None = None
) -> str:
    """Return a predicate on a category.

    Args:
        expression: The value to compare with `literals`.
        literals: The values that pass, or those that do not pass if `negated` is true.
        accepts_unknown: Whether null passes too.
        negated: Whether `literals` lists the excluded values.
        column: The expression to test for null, if it is not `expression`.
    """
    predicate = render_membership(expression, literals, negated)
    return _allow_null(predicate, column or expression) if accepts_unknown else predicate


def render_null_check(expression: str) -> str:
    """Return a predicate that only null passes."""
    return f"{expression} IS NULL"


def join_predicates(operator: str, predicates: Sequence[str]) -> str:
    """Join predicates with the `operator` "and" or "or". The result can be an operand of either operator."""
    return f"({' OR '.join(predicates)})" if operator == "or" else " AND ".join(predicates)


def _allow_null(predicate: str, expression: str) -> str:
    return join_predicates("or", [predicate, render_null_check(expression)])
