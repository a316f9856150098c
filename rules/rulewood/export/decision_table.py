"""Decision table cells, in the syntax that JDM and DMN share."""

from collections.abc import Callable

from rulewood.core.conditions import Bound
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.schema import Field

# Listing the excluded categories is the simplest way to accept unknown values. Above this count, the list would
# dominate every rule below the split.
MAX_EXCLUDED_CATEGORIES = 200
_BRACKETS_BY_OPERATOR = {">": "(", ">=": "[", "<=": "]", "<": ")"}


def format_interval(condition: EncodedCondition, field: Field, render_bound: Callable[[Field, Bound], str]) -> str:
    """Return the condition's bounds as `> 2` or `(2..4]`, or an empty string if it has none."""
    bounds = [(operator, render_bound(field, bound)) for operator, bound in condition.decode_bounds(field).items()]
    if len(bounds) < 2:
        return "".join(f"{operator} {literal}" for operator, literal in bounds)
    (lower_operator, lower), (upper_operator, upper) = bounds
    return f"{_BRACKETS_BY_OPERATOR[lower_operator]}{lower}..{upper}{_BRACKETS_BY_OPERATOR[upper_operator]}"


def select_category_literals(condition: EncodedCondition, literals_by_code: list[list[str]]) -> tuple[list[str], bool]:
    """Return the literals that a cell lists, and whether the cell is negated.

    A condition that accepts unknown values is negated and lists the excluded categories, unless there are too many.
    """
    accepted_codes = condition.category_codes or frozenset()
    excluded_count = len(literals_by_code) - len(accepted_codes)
    negated = condition.accepts_unknown and excluded_count <= max(len(accepted_codes), MAX_EXCLUDED_CATEGORIES)
    if negated:
        listed_codes = [code for code in range(len(literals_by_code)) if code not in accepted_codes]
    else:
        listed_codes = sorted(accepted_codes)
    return [literal for code in listed_codes for literal in literals_by_code[code]], negated
