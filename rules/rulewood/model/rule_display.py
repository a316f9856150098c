"""The text that accompanies `Rule.text` wherever a rule is shown to people: its action and its unknown values."""

from collections.abc import Callable, Collection, Sequence

from rulewood.core.conditions import Condition, quote_if_needed

MANUAL_LABEL = "set by hand"

_EXPLICIT_MISSING_SUFFIXES = (" or missing)", " is missing")


def format_rule_statement(text: str, action: str | None) -> str:
    """Return a rule's `text` so that it ends in `action`, which is None without bands."""
    if action is None or text.endswith(f" THEN action = {quote_if_needed(action)}"):
        return text
    return f"{text} → {quote_if_needed(action)}"


def describe_unknown_values(
    conditions: Sequence[Condition], uses_blending: bool = False, required_fields: Collection[str] = ()
) -> str | None:
    """Return what the text of `conditions` omits about missing values and unseen categories, or None if nothing.

    Args:
        conditions: The conditions of a rule, or the condition of one branch.
        uses_blending: Whether an unknown value follows every branch, which it never does in an override.
        required_fields: The names of the fields in which an override rejects every missing value.
    """
    conditions = [
        condition for condition in conditions if condition.field not in required_fields or _has_unseen_values(condition)
    ]
    if uses_blending:
        names_by_state = _group_names(conditions, _get_unknown_state, required_fields)
        clauses = [f"{_join_names(names, 'or')} is {state}" for state, names in names_by_state.items()]
        return f"the rules vote if {', or '.join(clauses)}" if clauses else None

    # An override can have several conditions on one field, and an unknown value must satisfy all of them.
    known_fields = {condition.field for condition in conditions if not condition.takes_unknown}
    nullable_conditions = [condition for condition in conditions if condition.field not in known_fields]
    names_by_state = _group_names(nullable_conditions, _get_omitted_state, required_fields)
    clauses = [f"{_join_names(names, 'and')} may be {state}" for state, names in names_by_state.items()]
    clauses += [_describe_surrogates(condition) for condition in nullable_conditions if condition.stand_ins]
    return "; ".join(clauses) or None


def _has_unseen_values(condition: Condition) -> bool:
    """Return whether the condition's field is categorical and not boolean."""
    return condition.values is not None and not (condition.values and isinstance(condition.values[0], bool))


def _get_unknown_state(condition: Condition) -> str:
    return "missing or unseen" if _has_unseen_values(condition) else "missing"


def _get_omitted_state(condition: Condition) -> str | None:
    """Return the kinds of unknown value that a condition accepts without surrogates, and that its text omits."""
    if not condition.takes_unknown or condition.stand_ins:
        return None
    if condition.text.endswith(_EXPLICIT_MISSING_SUFFIXES):
        return "unseen" if _has_unseen_values(condition) else None
    return _get_unknown_state(condition)


def _group_names(
    conditions: Sequence[Condition], get_state: Callable[[Condition], str | None], required_fields: Collection[str]
) -> dict[str, list[str]]:
    """Return the distinct field names of `conditions` by their state, without those whose state is None."""
    names_by_state: dict[str, list[str]] = {}
    for name, condition in {condition.field: condition for condition in conditions}.items():
        if state := get_state(condition):
            names_by_state.setdefault("unseen" if name in required_fields else state, []).append(quote_if_needed(name))
    return names_by_state


def _join_names(names: list[str], conjunction: str) -> str:
    *leading_names, last_name = names
    return f"{', '.join(leading_names)} {conjunction} {last_name}" if leading_names else last_name


def _describe_surrogates(condition: Condition) -> str:
    tests = []
    for surrogate in condition.stand_ins:
        test = surrogate.text
        if state := _get_omitted_state(surrogate):
            test = f"({test} or {quote_if_needed(surrogate.field)} is {state})"
        tests.append(test)
    return f"{quote_if_needed(condition.field)} may be {_get_unknown_state(condition)} if {' and '.join(tests)}"
