"""Render each rule as a WHERE clause, in the source's dialect, that selects exactly its training and holdout rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import NamedTuple

from rulewood.core import Condition, Field, Schema, Value
from rulewood.data import Period
from rulewood.export import join_predicates
from rulewood.model import Rule
from rulewood_service.sources.column_predicates import ColumnRenderer, create_column_renderer, render_target_check
from rulewood_service.sources.layout import SourceLayout


class WhereClauseRenderer:
    """Renders the clauses of one version's rules on demand, because together they can be far larger than the version.

    Args:
        schema: The model's schema.
        layout: The layout of the source.
        period: The time window that training read, if it had a time column.
        excluded_conditions: `TreeModel.excluded_conditions`.

    Attributes:
        target_check: A predicate for the rows that have a target.
    """

    def __init__(
        self,
        schema: Schema,
        layout: SourceLayout,
        period: Period | None,
        excluded_conditions: Mapping[int, Sequence[Condition]],
    ) -> None:
        self._fields = {field.name: field for field in schema.fields}
        self._layout = layout
        self._dialect = layout.create_dialect()
        self._excluded_conditions = excluded_conditions
        self._column_renderers: dict[str, ColumnRenderer] = {}
        # Rules share their Condition objects. An entry keeps its object alive, so that the id is not reused.
        self._cache: dict[tuple[int, bool], tuple[Condition, str, set[int]]] = {}
        self.target_check = render_target_check(schema.target, self._dialect, layout.columns.get(schema.target.name))
        self._row_filters = [self.target_check]
        if period:
            renderer = self._get_column_renderer(period.field)
            self._row_filters.append(renderer.render_condition(period.condition, accepts_unknown=False))

    def render_clause(self, rule: Rule) -> str:
        """Return the rule's clause, without the WHERE keyword. It excludes the rows that an earlier override takes."""
        predicates = list(self._row_filters)
        override_nodes = {node for node in self._excluded_conditions if not rule.override or node < rule.node}
        for condition in rule.conditions:
            key = (id(condition), rule.override)
            if key not in self._cache:
                predicate = self._render_condition(condition, rule.override)
                self._cache[key] = (condition, predicate, self._find_disjoint_overrides(condition, rule.override))
            _, predicate, disjoint_nodes = self._cache[key]
            predicates.append(predicate)
            override_nodes -= disjoint_nodes
        if override_nodes:
            # NOT would be null for a null predicate, and a long chain of OR would exceed SQLite's expression depth.
            branches = " ".join(self._override_branches[node] for node in sorted(override_nodes))
            predicates.append(f"CASE {branches} ELSE 0 END = 0")
        return join_predicates("and", predicates)

    @cached_property
    def _override_branches(self) -> dict[int, str]:
        """By override node, a branch of CASE that is 1 for the rows that no later rule counts."""
        branches = {}
        for node, conditions in self._excluded_conditions.items():
            predicates = [self._render_condition(condition, is_override=True) for condition in conditions]
            branches[node] = f"WHEN {join_predicates('and', predicates)} THEN 1"
        return branches

    @cached_property
    def _override_regions(self) -> defaultdict[str, list[tuple[int, _Region]]]:
        """By field name, the node and region of each override condition on that field."""
        regions = defaultdict(list)
        for node, conditions in self._excluded_conditions.items():
            for condition in conditions:
                region = _Region.from_condition(condition, self._fields[condition.field], is_override=True)
                regions[condition.field].append((node, region))
        return regions

    def _find_disjoint_overrides(self, condition: Condition, is_override: bool) -> set[int]:
        """Return the nodes of the overrides that take no row that satisfies `condition`."""
        override_regions = self._override_regions[condition.field]
        if not override_regions:
            return set()
        region = _Region.from_condition(condition, self._fields[condition.field], is_override)
        return {node for node, override_region in override_regions if not region.overlaps_with(override_region)}

    def _render_condition(self, condition: Condition, is_override: bool = False) -> str:
        field = self._fields[condition.field]
        renderer = self._get_column_renderer(field)
        if condition.stand_ins:
            known_predicate = renderer.render_condition(condition, accepts_unknown=False)
            surrogate_predicates = [renderer.render_unknown_check(), *map(self._render_condition, condition.stand_ins)]
            return join_predicates("or", [known_predicate, join_predicates("and", surrogate_predicates)])
        condition = replace(condition, values=_list_accepted_categories(condition, field, is_override))
        return renderer.render_condition(condition, condition.takes_unknown)

    def _get_column_renderer(self, field: Field) -> ColumnRenderer:
        if field.name not in self._column_renderers:
            column_layout = self._layout.columns.get(field.name)
            self._column_renderers[field.name] = create_column_renderer(field, self._dialect, column_layout)
        return self._column_renderers[field.name]


class _Region(NamedTuple):
    """The values of one field that satisfy a condition: `categories`, or else an interval of encoded values."""

    categories: frozenset[Value] | None
    lower_bound: float
    upper_bound: float
    accepts_unknown: bool

    @classmethod
    def from_condition(cls, condition: Condition, field: Field, is_override: bool) -> _Region:
        """Return the region of a condition of an override or of a learnt rule."""
        if condition.stand_ins:
            condition = replace(condition, takes_unknown=True)
        if field.kind == "category":
            categories = frozenset(_list_accepted_categories(condition, field, is_override))
            return cls(categories, -inf, inf, condition.takes_unknown)
        lower_bound = field.encode_value(condition.above)
        upper_bound = field.encode_value(condition.at_most)
        return cls(
            None,
            -inf if lower_bound is None else lower_bound,
            inf if upper_bound is None else upper_bound,
            condition.takes_unknown,
        )

    def overlaps_with(self, other: _Region) -> bool:
        """Return whether some value is in both regions."""
        if self.accepts_unknown and other.accepts_unknown:
            return True
        if self.categories is not None:
            return not self.categories.isdisjoint(other.categories or ())
        return max(self.lower_bound, other.lower_bound) < min(self.upper_bound, other.upper_bound)


def _list_accepted_categories(condition: Condition, field: Field, is_override: bool) -> tuple[Value, ...]:
    # The categories that only overrides name are unknown values to the tree.
    named_categories = field.named if condition.takes_unknown and not is_override else ()
    return (*(condition.values or ()), *named_categories)
