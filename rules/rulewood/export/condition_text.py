"""Condition text that always states which branch accepts unknown values, for the human-readable formats.

A rule's own text omits "or missing" for a field that had no missing values in training.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from rulewood.core.conditions import BranchConditionBuilder, Condition, Notation, quote_if_needed
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.schema import Schema
from rulewood.model.compiler import compile_rules
from rulewood.model.rule import Rule
from rulewood.model.tree_model import TreeModel

OR_MISSING = " or missing"
UNSEEN_CATEGORY_NOTE = (
    "A category that training never saw counts as missing. To overrides, one that any of them names does not."
)


class ConditionText(NamedTuple):
    """The components of a condition's text."""

    field_name: str
    comparison: str | None
    """The test on known values, such as `age > 30`, or None if no known value passes."""
    accepts_unknown: bool
    surrogates: tuple[ConditionText, ...] = ()

    def format_standalone(self) -> str:
        """Return the complete text, without enclosing parentheses."""
        if self.comparison is None:
            text = f"{quote_if_needed(self.field_name)} is missing"
        elif self.accepts_unknown:
            text = self.comparison + OR_MISSING
        else:
            text = self.comparison
        return " and ".join([text, *(surrogate.format_operand() for surrogate in self.surrogates)])

    def format_operand(self) -> str:
        """Return the complete text as an operand of AND: in parentheses if it accepts unknown values."""
        text = self.format_standalone()
        return f"({text})" if self.accepts_unknown else text


class ConditionTextBuilder:
    """Builds the `ConditionText` of a model's branches, rules and encoded conditions.

    Conditions are built against a copy of the schema in which no field has missing values. Their `text` is then the
    comparison alone, and everything else is read from their other attributes.
    """

    def __init__(self, tree_model: TreeModel) -> None:
        self._tree_model = tree_model
        self._schema = _clear_missing_flags(tree_model.schema)

    def describe_branch(self, node: int) -> ConditionText:
        """Return the condition on the branch into `node`, which must not be the root."""
        return _describe_learned_condition(self._branch_builder.get_branch_condition(node))

    def describe_rule(self, rule: Rule) -> list[ConditionText]:
        """Return one entry for each of `rule.conditions`."""
        if rule.override:
            override = self._tree_model.overrides[rule.node]
            return [
                self.describe_encoded_condition(condition, "range" if condition.category_codes is None else None)
                for condition in override.encoded_conditions
            ]
        return [_describe_learned_condition(condition) for condition in self._conditions_by_node[rule.node]]

    def describe_encoded_condition(
        self, condition: EncodedCondition, notation: Notation | None = None
    ) -> ConditionText:
        """Return the text of a condition on encoded values. `notation` is as in `to_condition`."""
        decoded = condition.to_condition(self._schema, False, notation=notation)  # The text omits "or missing".
        comparison = decoded.text if condition.accepts_known_values else None
        return ConditionText(decoded.field, comparison, condition.accepts_unknown)

    @cached_property
    def _branch_builder(self) -> BranchConditionBuilder:
        return BranchConditionBuilder(self._tree_model.tree, self._schema)

    @cached_property
    def _conditions_by_node(self) -> dict[int, tuple[Condition, ...]]:
        rules = compile_rules(replace(self._tree_model, schema=self._schema))
        return {rule.node: rule.conditions for rule in rules}


def accepts_known_values(condition: Condition) -> bool:
    """Return whether any known value satisfies `condition`."""
    if condition.values is not None:
        return bool(condition.values)
    if condition.above is None or condition.at_most is None:
        return True
    return condition.above < condition.at_most  # type: ignore[operator]  # Both are numbers, or both ISO text.


def _clear_missing_flags(schema: Schema) -> Schema:
    fields = tuple(field.model_copy(update={"has_missing": False}) for field in schema.fields)
    return schema.model_copy(update={"fields": fields})


def _describe_learned_condition(condition: Condition) -> ConditionText:
    comparison = condition.text if accepts_known_values(condition) else None
    surrogates = tuple(map(_describe_learned_condition, condition.stand_ins))
    return ConditionText(condition.field, comparison, condition.takes_unknown, surrogates)
