"""Conditions on fields: their representation, their text, and their extraction from the branches of a tree."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse
from math import inf, isnan
from typing import Any, Literal

import numpy as np

from rulewood.core.schema import Field, Schema
from rulewood.core.tree import Tree
from rulewood.core.values import Value, decode_value, format_value

Bound = int | float | str
# These write a set of categories as `c in (a, b)`, `c not in (a, b)` and `a <= c <= b`.
type Notation = Literal["list", "complement", "range"]

_UNQUOTED_PATTERN = re.compile(r"""[^\s,()"'<>=\\]+""")
_NUMERAL_PATTERN = re.compile(r"[-+]?[\d.]+")
_KEYWORDS = frozenset({"if", "and", "then", "or", "in", "is", "not", "missing"})
# A list of up to this many categories is written out, even if its complement is shorter.
_MAX_SHORT_LIST_LENGTH = 5


@dataclass(frozen=True, slots=True)
class Condition:
    """A test on one field: a number, date or timestamp is in (`above`, `at_most`], or a category is in `values`."""

    field: str
    text: str
    above: Bound | None = None
    at_most: Bound | None = None
    values: tuple[Value, ...] | None = None
    takes_unknown: bool = False
    """True if a null, an absent field or a category that training did not see also satisfies the condition."""
    stand_ins: tuple[Condition, ...] = ()
    """Surrogate conditions on other fields. With missing="surrogate", an unknown value passes only if they hold."""


@lru_cache(maxsize=4096)
def quote_if_needed(text: str) -> str:
    """Return a name or category as rules write it: unquoted if it is unambiguous, else escaped in double quotes."""
    if _UNQUOTED_PATTERN.fullmatch(text) and text.isprintable() and text.lower() not in _KEYWORDS:
        return text
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    printable = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in escaped)
    return f'"{printable}"'


def format_range_test(field_name: str, bounds: Mapping[str, Bound]) -> str:
    """Return the text of a non-empty range, such as `2 < x <= 4`.

    Args:
        bounds: Up to two bounds by comparison operator, with the lower bound first.
    """
    name = quote_if_needed(field_name)
    if not bounds:
        return f"{name} is not missing"
    if len(bounds) == 1:
        [(operator, bound)] = bounds.items()
        return f"{name} {operator} {bound}"
    (lower_operator, lower_bound), (upper_operator, upper_bound) = bounds.items()
    if lower_operator == ">=" and lower_bound == upper_bound:
        return f"{name} = {upper_bound}"
    mirrored_operator = lower_operator.replace(">", "<")
    return f"{lower_bound} {mirrored_operator} {name} {upper_operator} {upper_bound}"


def format_learnt_range_test(field: Field, bounds: Mapping[str, Bound]) -> str:
    """Return the text of `format_range_test`, or a test of equality with 0 for the split of an indicator field."""
    if field.indicator and bounds in ({"<=": 0}, {">": 0}):
        # `= 1` would be false of a record with 0.5 or 7, which takes the same branch.
        return f"{quote_if_needed(field.name)} {'=' if '<=' in bounds else '!='} 0"
    return format_range_test(field.name, bounds)


def format_category_test(
    field: Field,
    values: Sequence[Value],
    categories: Sequence[Value],
    accepts_unseen: bool,
    notation: Notation | None = None,
) -> str | None:
    """Return the text of a membership test, such as `c in (a, b)`, or None if it is only a test for unknown values.

    Args:
        values: The categories that pass, in the order of `categories`.
        categories: All categories of the field.
        accepts_unseen: Whether any other category passes. Only then is `not in` equivalent to `in`.
        notation: The notation to use. By default, it is the most readable one.
    """
    name = quote_if_needed(field.name)
    if notation is None:
        notation = _choose_notation(field, values, categories, accepts_unseen)
    if notation == "complement":
        complement = list(filterfalse(set(values).__contains__, categories))
        return _format_membership(name, complement, "!=", "not in") if complement else f"{name} is not missing"
    if not values:
        return None
    if notation == "range":
        return _format_category_range(field, values)
    return _format_membership(name, values, "=", "in")


def _choose_notation(
    field: Field, values: Sequence[Value], categories: Sequence[Value], accepts_unseen: bool
) -> Notation:
    if len(values) <= 1:
        return "list"
    if len(values) == len(categories):
        return "list" if accepts_unseen else "complement"
    if _is_range_shorter(field, values):
        return "range"
    is_complement_shorter = len(values) > max(len(categories) / 2, _MAX_SHORT_LIST_LENGTH)
    return "complement" if accepts_unseen and is_complement_shorter else "list"


def _is_range_shorter(field: Field, values: Sequence[Value]) -> bool:
    """Return whether `values` are consecutive ordered categories, and shorter to write as a range than as a list."""
    # A range of numbers would be read numerically, and so would include numbers that are not categories.
    if not field.ordered or any(_NUMERAL_PATTERN.fullmatch(format_value(value)) for value in (values[0], values[-1])):
        return False
    if values[0] not in field.categories:  # Only overrides name it.
        return False
    start = field.categories.index(values[0])
    if tuple(values) != field.categories[start : start + len(values)]:
        return False
    list_text = _format_membership(quote_if_needed(field.name), values, "=", "in")
    return len(_format_category_range(field, values)) < len(list_text)


def _format_category_range(field: Field, values: Sequence[Value]) -> str:
    """Return the inclusive range of consecutive ordered categories, without a bound at either end of the order."""
    bounds = {}
    if values[0] != field.categories[0] or values[-1] == field.categories[-1]:
        bounds[">="] = _format_categories(values[:1])
    if values[-1] != field.categories[-1]:
        bounds["<="] = _format_categories(values[-1:])
    return format_range_test(field.name, bounds)


def _format_membership(name: str, categories: Sequence[Value], single_operator: str, list_operator: str) -> str:
    if len(categories) == 1:
        return f"{name} {single_operator} {_format_categories(categories)}"
    return f"{name} {list_operator} ({_format_categories(categories)})"


def _format_categories(categories: Sequence[Value]) -> str:
    return ", ".join([quote_if_needed(format_value(category)) for category in categories])


def format_condition(
    field_name: str, known_value_test: str | None, mention_missing: bool, surrogates: Sequence[Condition] = ()
) -> str:
    """Return the complete text of a condition.

    Args:
        known_value_test: The text of the test on known values, or None if no known value passes.
        mention_missing: Whether to append `or missing` to that test.
        surrogates: The conditions that an unknown value must also meet.
    """
    if known_value_test is not None and not mention_missing:
        return known_value_test
    surrogate_texts = [surrogate.text for surrogate in surrogates]
    if known_value_test is None:
        return " AND ".join([f"{quote_if_needed(field_name)} is missing", *surrogate_texts])
    text = " and ".join([f"{known_value_test} or missing", *surrogate_texts])
    return f"({text})"


def build_condition(
    field: Field,
    threshold: float,
    slots: list[int],
    takes_unknown: bool,
    ancestor_condition: Condition | None = None,
    surrogates: tuple[Condition, ...] = (),
) -> Condition:
    """Return the condition on one branch of a split.

    Args:
        threshold: The split's threshold, as in `Tree.threshold`.
        slots: The split's slots that lead to the branch.
        takes_unknown: Whether unknown values follow the branch.
        ancestor_condition: An earlier condition on the same field, to intersect with.
        surrogates: The conditions that an unknown value must also meet.
    """
    above = at_most = values = known_value_test = None
    if field.kind == "category":
        values = tuple(field.categories[code] for code in slots)
        if ancestor_condition and ancestor_condition.values is not None:
            values = tuple(filter(set(ancestor_condition.values).__contains__, values))
        accepts_unseen = takes_unknown and not surrogates
        known_value_test = format_category_test(field, values, field.categories, accepts_unseen)
    else:
        above, at_most = _compute_bounds(field, threshold, slots == [0], ancestor_condition)
        bounds = {}
        if above is not None:
            bounds[">"] = above
        if at_most is not None:
            bounds["<="] = at_most
        if above is None or at_most is None or above < at_most:
            known_value_test = format_learnt_range_test(field, bounds)
    text = format_condition(field.name, known_value_test, takes_unknown and field.has_missing, surrogates)
    return Condition(field.name, text, above, at_most, values, takes_unknown, surrogates)


def _compute_bounds(
    field: Field, threshold: float, is_left_branch: bool, ancestor_condition: Condition | None
) -> tuple[Any, Any]:
    """Return the branch's decoded bounds (above, at_most). A bound is None if that side is unbounded."""
    above: Any = ancestor_condition and ancestor_condition.above
    at_most: Any = ancestor_condition and ancestor_condition.at_most
    if threshold == inf:
        # The split only tests whether the value is known, so the right branch has the empty range (0, 0].
        if is_left_branch:
            return above, at_most
        zero = decode_value(field.kind, 0.0)
        return zero, zero
    bound = decode_value(field.kind, threshold)
    if is_left_branch:
        at_most = bound if at_most is None else min(at_most, bound)
    else:
        above = bound if above is None else max(above, bound)
    return above, at_most


class BranchConditionBuilder:
    """Builds the condition on the branch that leads to any node of a tree."""

    def __init__(self, tree: Tree, schema: Schema) -> None:
        self._fields = schema.fields
        self._tree = tree
        self._parents: list[int] = tree.parent.tolist()
        self._split_fields: list[int] = tree.field.tolist()
        self._thresholds: list[float] = tree.threshold.tolist()
        self._unknown_children: list[int] = tree.unknown.tolist()
        self._route_offsets: list[int] = tree.first_route.tolist()
        self._routes: list[int] = tree.routes.tolist()
        self._child_slots_by_parent: dict[int, dict[int, list[int]]] = {}
        self._branch_conditions: dict[int, Condition] = {}

    def iterate_signatures(self) -> Iterator[Hashable]:
        """Yield a key for each node but the root. Branches with equal keys have the same unmerged condition."""
        tree = self._tree
        nodes = np.arange(1, len(tree.parent))
        parents = tree.parent[1:]
        # A branch is identified by its threshold or its category codes. One with a surrogate split is never shared.
        split_keys = tree.threshold[parents].tolist()
        for node in nodes[np.isnan(tree.threshold[parents])].tolist():
            split_keys[node - 1] = tuple(self.get_parent_slots(node))
        if tree.stand_ins:
            for node in nodes[np.isin(parents, list(tree.stand_ins))].tolist():
                split_keys[node - 1] = str(node)
        is_first_child = tree.routes[tree.first_route[parents]] == nodes
        takes_unknown = tree.unknown[parents] == nodes
        field_indices = tree.field[parents].tolist()
        return zip(field_indices, split_keys, is_first_child.tolist(), takes_unknown.tolist(), strict=True)

    def get_branch_condition(self, node: int) -> Condition:
        """Return the branch's unmerged condition, without the categories or unknown values that cannot reach it."""
        field_index = self._split_fields[self._parents[node]]
        # Collect the branches on the same field, up to the root or the first one that is cached.
        uncached_nodes = []
        ancestor = node
        while ancestor != 0:
            if self._split_fields[self._parents[ancestor]] == field_index:
                if ancestor in self._branch_conditions:
                    break
                uncached_nodes.append(ancestor)
            ancestor = self._parents[ancestor]
        condition = self._branch_conditions.get(ancestor)
        for uncached_node in reversed(uncached_nodes):
            reachable = condition and Condition("", "", values=condition.values, takes_unknown=condition.takes_unknown)
            condition = self.build_merged_condition(uncached_node, reachable)
            self._branch_conditions[uncached_node] = condition
        return self._branch_conditions[node]

    def build_merged_condition(self, node: int, ancestor_condition: Condition | None) -> Condition:
        """Return the branch's condition, intersected with an earlier condition on the same field if there is one."""
        parent = self._parents[node]
        surrogate = self.build_surrogate_condition(node) if self._tree.stand_ins else None
        takes_unknown = surrogate is not None or self._unknown_children[parent] == node
        if ancestor_condition and not ancestor_condition.takes_unknown:
            takes_unknown = False
        surrogates: tuple[Condition, ...] = ()
        if takes_unknown and ancestor_condition:
            surrogates = ancestor_condition.stand_ins
        if takes_unknown and surrogate:
            surrogates = (*surrogates, surrogate)
        field = self._fields[self._split_fields[parent]]
        slots = self.get_parent_slots(node)
        return build_condition(field, self._thresholds[parent], slots, takes_unknown, ancestor_condition, surrogates)

    def build_surrogate_condition(self, node: int) -> Condition | None:
        """Return the condition under which the parent's surrogate split routes a record to `node`, if it ever does."""
        parent = self._parents[node]
        split = self._tree.stand_ins.get(parent)
        if split is None or node not in split.slot_children:
            return None
        slots = [slot for slot, child in enumerate(split.slot_children) if child == node]
        takes_unknown = self._unknown_children[parent] == node
        return build_condition(self._fields[split.field_index], split.threshold, slots, takes_unknown)

    def get_parent_slots(self, node: int) -> list[int]:
        """Return the slots of the parent's split that lead to `node`."""
        parent = self._parents[node]
        if not isnan(self._thresholds[parent]):
            return [0] if self._routes[self._route_offsets[parent]] == node else [1]
        if parent not in self._child_slots_by_parent:
            slots_by_child: dict[int, list[int]] = {}
            for slot, child in enumerate(self._tree.get_slot_children(parent)):
                slots_by_child.setdefault(child, []).append(slot)
            self._child_slots_by_parent[parent] = slots_by_child
        return self._child_slots_by_parent[parent].get(node, [])
