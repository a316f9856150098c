"""Overrides: manually written rules that are evaluated in order, before the learnt rules."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.conditions import Condition, Notation, quote_if_needed
from rulewood.core.encoded_conditions import EncodedCondition, compute_adjacent_value
from rulewood.core.errors import DataError, format_suggestion
from rulewood.core.schema import Field, Schema
from rulewood.core.values import Value, format_value, normalize_text, read_number, to_int_if_integral
from rulewood.model.decision_policy import find_action
from rulewood.model.override_parser import RANGE_OPERATORS, Clause, parse_statement

_NEGATED_OPERATORS = ("!=", "not in", "is not")


class Override(NamedTuple):
    """An override that is resolved against a schema.

    Attributes:
        text: The canonical text, which parses to the same override.
        outcome: A class index, or a number in regression. None if the override names an action instead.
        not_missing_fields: The indices of the fields that it tests with IS NOT MISSING.
    """

    text: str
    encoded_conditions: tuple[EncodedCondition, ...]
    conditions: tuple[Condition, ...]
    outcome: float | None
    action: str | None
    not_missing_fields: frozenset[int]

    def compute_match_mask(self, values: FloatArray) -> BoolArray:
        """Return a mask of the encoded rows, of shape (field_count, row_count), that meet every condition."""
        masks = [condition.compute_match_mask(values[condition.field_index]) for condition in self.encoded_conditions]
        match_mask: BoolArray = np.all(masks, axis=0)
        return match_mask


def parse_overrides(texts: Sequence[str], schema: Schema, actions: Sequence[str]) -> list[Override]:
    """Return the overrides for `texts`, given a schema from `add_override_categories` and the actions of the bands.

    Raises:
        DataError: An override is invalid, unsatisfiable or a duplicate. The message has its number, counted from 1.
    """
    override_by_text: dict[str, Override] = {}
    for number, text in enumerate(texts, 1):
        with _prefix_errors(number):
            override = _parse_override(text, schema, actions)
            if any(_is_duplicate(override, earlier) for earlier in override_by_text.values()):
                raise DataError("It duplicates an earlier override.")
            override_by_text[override.text] = override
    return list(override_by_text.values())


def add_override_categories(texts: Sequence[str], schema: Schema) -> Schema:
    """Return the schema, with `Field.named` set to the categories that the overrides name and training did not see.

    For example, an override may name a newly embargoed country.
    """
    fields = [
        field.replace_attributes(named=(), spellings=field.spellings[: len(field.categories)])
        for field in schema.fields
    ]
    for number, text in enumerate(texts, 1):
        with _prefix_errors(number):
            for clause in parse_statement(text).clauses:
                index = _get_field_index(clause.field_name, schema)
                if fields[index].kind != "category":
                    continue
                for literal in [*comparison.literals for comparison in clause.comparisons]:
                    if _encode_literal(fields[index], literal) is None:
                        fields[index] = _add_category(fields[index], literal)
    return schema.model_copy(update={"fields": tuple(fields)})


@contextmanager
def _prefix_errors(override_number: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"Override {override_number}: {error}") from None


def _parse_override(text: str, schema: Schema, actions: Sequence[str]) -> Override:
    statement = parse_statement(text)
    encoded_conditions = tuple(_encode_clause(clause, schema) for clause in statement.clauses)
    _check_satisfiable(encoded_conditions, schema)
    # The canonical text is stored, and parsed again after the categories may have changed. It keeps the author's
    # notation, because `c != a` then matches a new category, which a list of all the other categories would not.
    conditions = tuple(
        condition.to_condition(schema, notation=_get_notation(clause))
        for condition, clause in zip(encoded_conditions, statement.clauses, strict=True)
    )
    outcome, action, consequent = _resolve_consequent(statement.target_name, statement.outcome, schema.target, actions)
    antecedent = " AND ".join(condition.text for condition in conditions)
    not_missing_fields = frozenset(
        condition.field_index
        for condition, clause in zip(encoded_conditions, statement.clauses, strict=True)
        if clause.comparisons[0].operator == "is not" and not clause.includes_missing
    )
    canonical_text = f"IF {antecedent} THEN {consequent}"
    return Override(canonical_text, encoded_conditions, conditions, outcome, action, not_missing_fields)


def _get_notation(clause: Clause) -> Notation:
    operator = clause.comparisons[0].operator
    if operator in RANGE_OPERATORS:
        return "range"
    return "complement" if operator in _NEGATED_OPERATORS else "list"


def _is_duplicate(override: Override, other: Override) -> bool:
    return (
        override.outcome == other.outcome
        and override.action == other.action
        and set(override.encoded_conditions) == set(other.encoded_conditions)
    )


def _add_category(field: Field, literal: str) -> Field:
    if not literal.strip() or field.is_boolean:
        raise _build_unknown_value_error(field, literal)
    category: Value = literal.strip()
    if not any(isinstance(value, str) for value in field.categories):
        with suppress(ValueError):
            number = read_number(literal)
            if number is not None:
                category = to_int_if_integral(number)
    spellings = (*field.spellings, (category,)) if field.spellings else ()
    return field.replace_attributes(named=(*field.named, category), spellings=spellings)


def _get_field_index(name: str, schema: Schema) -> int:
    """Return the index of the field with this exact name, or else of the only one with this normalised name."""
    field_names = [field.name for field in schema.fields]
    if name in field_names:
        return field_names.index(name)
    normalized_names = [normalize_text(field_name) for field_name in field_names]
    if normalized_names.count(normalize_text(name)) != 1:
        raise DataError(f'The model has no field "{name[:100]}". {format_suggestion(name[:100], field_names)}')
    return normalized_names.index(normalize_text(name))


def _encode_literal(field: Field, literal: str) -> float | None:
    """Return the encoded value, or None if the literal is a missing-value token or an unseen category."""
    try:
        return field.encode_literal(literal)
    except ValueError as error:
        raise DataError(f'"{field.name}" takes {error}, not "{literal[:60]}".') from None


def _encode_known_literal(field: Field, literal: str) -> float:
    value = _encode_literal(field, literal)
    if value is None:
        raise _build_unknown_value_error(field, literal)
    return value


def _build_unknown_value_error(field: Field, literal: str) -> DataError:
    return DataError(f'"{literal[:60]}" is not a value of "{field.name}". To match a missing value, write IS MISSING.')


def _encode_clause(clause: Clause, schema: Schema) -> EncodedCondition:
    field_index = _get_field_index(clause.field_name, schema)
    field = schema.fields[field_index]
    if field.kind == "category":
        return _encode_categorical_clause(clause, field, field_index)
    return _encode_numeric_clause(clause, field, field_index)


def _encode_categorical_clause(clause: Clause, field: Field, field_index: int) -> EncodedCondition:
    operator, literals = clause.comparisons[0]
    if operator in RANGE_OPERATORS:
        codes = _encode_category_range(clause, field)
        return EncodedCondition(field_index, category_codes=codes, accepts_unknown=clause.includes_missing)
    codes = frozenset(int(_encode_known_literal(field, literal)) for literal in literals)
    if operator in _NEGATED_OPERATORS:
        codes = frozenset(range(len(field.all_categories))) - codes
    accepts_unknown = clause.includes_missing or operator in ("!=", "not in", "is")
    return EncodedCondition(field_index, category_codes=codes, accepts_unknown=accepts_unknown)


def _encode_category_range(clause: Clause, field: Field) -> frozenset[int]:
    if not field.ordered:
        raise DataError(f'"{field.name}" holds categories, which have no order. Use = or IN.')
    codes = frozenset(range(len(field.categories)))
    for operator, (literal,) in clause.comparisons:
        code = _encode_literal(field, literal)
        if code is None or code >= len(field.categories):
            raise DataError(f'"{literal[:60]}" is not in the order of "{field.name}".')
        codes = codes.intersection(field.select_category_codes(operator, int(code)))
    if not codes:
        raise DataError(f'No value of "{field.name}" is within those bounds.')
    return codes


def _encode_numeric_clause(clause: Clause, field: Field, field_index: int) -> EncodedCondition:
    first_operator = clause.comparisons[0].operator
    if first_operator == "is":  # The range (0, 0] is empty, so only unknown values pass.
        return EncodedCondition(field_index, lower_bound=0.0, upper_bound=0.0, accepts_unknown=True)
    if first_operator == "is not":
        return EncodedCondition(field_index, accepts_unknown=clause.includes_missing)
    if first_operator == "!=" and field.indicator and _encode_literal(field, clause.comparisons[0].literals[0]) == 0:
        # This is how learnt rules write `> 0`.
        return EncodedCondition(field_index, lower_bound=0.0, accepts_unknown=clause.includes_missing)
    if first_operator in ("!=", "in", "not in"):
        raise DataError(f'"{field.name}" is a {field.kind}. Use <, <=, =, >= or >, in several overrides if necessary.')

    lower_bound = -inf
    upper_bound = inf
    for operator, (literal,) in clause.comparisons:
        value = _encode_known_literal(field, literal) + 0.0  # Adding zero converts -0.0 to 0.0.
        preceding_value = compute_adjacent_value(field, value, -1)
        if operator in (">", ">=", "="):
            lower_bound = max(lower_bound, value if operator == ">" else preceding_value)
        if operator in ("<", "<=", "="):
            upper_bound = min(upper_bound, preceding_value if operator == "<" else value)
    if lower_bound >= upper_bound:
        raise DataError(f'No value of "{field.name}" is within those bounds.')
    return EncodedCondition(field_index, lower_bound, upper_bound, accepts_unknown=clause.includes_missing)


def _check_satisfiable(conditions: Sequence[EncodedCondition], schema: Schema) -> None:
    """Raise DataError if the conditions on any one field contradict each other."""
    for field_index, field in enumerate(schema.fields):
        field_conditions = [condition for condition in conditions if condition.field_index == field_index]
        if not field_conditions:
            continue
        candidates: list[float | None] = [None]
        if field.kind == "category":
            candidates.extend(range(len(field.all_categories)))
        else:
            # If the ranges intersect, the intersection contains the lowest upper bound.
            candidates.extend(condition.upper_bound for condition in field_conditions)
        if not any(all(condition.matches_value(value) for condition in field_conditions) for value in candidates):
            raise DataError(f'No value of "{field.name}" meets all its conditions.')


def _resolve_consequent(
    name: str | None, literal: str, target: Field, actions: Sequence[str]
) -> tuple[float | None, str | None, str]:
    """Return the encoded outcome, the action and the canonical text for `THEN name = literal`.

    Exactly one of the outcome and the action is None.
    """
    if name is None or normalize_text(name) == normalize_text(target.name):
        with suppress(ValueError):
            outcome = target.encode_literal(literal)
            if outcome is not None:
                outcome_text = format_value(target.decode_value(outcome))
                return outcome, None, f"{quote_if_needed(target.name)} = {quote_if_needed(outcome_text)}"
    elif normalize_text(name) != "action":
        raise DataError(f'The model predicts "{target.name}", not "{name}".')
    if action := find_action(literal, actions):
        return None, action, f"action = {quote_if_needed(action)}"
    choices = [*map(format_value, target.categories), *actions]
    advice = format_suggestion(literal[:60], choices) if choices else "Give a number."
    raise DataError(f'"{literal[:60]}" is not an outcome. {advice}')
