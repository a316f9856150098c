"""Traverse the tree once for all formats: as nested cases for programs, or as rows for decision tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import floor, isfinite
from typing import NamedTuple

from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.errors import FieldErrorDetail
from rulewood.core.schema import Field
from rulewood.core.tree import NO_INDEX, Split
from rulewood.export.context import ExportContext
from rulewood.export.formats import ExportError
from rulewood.inference.engine import build_rejection_error
from rulewood.model.override_guards import OverrideGuard
from rulewood.model.rule import Rule

# SQLite before 3.46 parses at most 18 nested CASE expressions, minus the depth of the enclosing statement. The other
# engines allow more.
MAX_NESTING = 10
MAX_CELLS = 5_000_000


class UnseenGuard(NamedTuple):
    """Tests that a categorical field is either missing or one of its categories, and so is not an unseen category."""

    field_index: int


type Predicate = EncodedCondition | UnseenGuard
# Disjunctive normal form: a clause holds if all conditions of any one alternative hold.
type Clause = tuple[tuple[Predicate, ...], ...]
type _BranchClause = tuple[tuple[EncodedCondition, ...], ...]
# A rule with one condition for each field that it tests, by field index.
type TableRow = tuple[Rule, dict[int, EncodedCondition]]


class ExecutableRow(NamedTuple):
    """A row of an executable decision table."""

    id: str
    rule: Rule | None
    """None if the row rejects the records that it matches."""
    conditions: dict[int, EncodedCondition]
    unseen_fields: Sequence[int] = ()
    """The indices of the fields that must pass an `UnseenGuard`."""


class Case(NamedTuple):
    """A branch of an if/else chain. The last case of a list has no clauses, so it matches every remaining record."""

    clauses: tuple[Clause, ...]
    """The case matches if all of these hold."""
    result: Rule | FieldErrorDetail | list[Case]
    """The rule that fires, the reason why the record is rejected, or a nested chain."""


def build_nested_cases(context: ExportContext) -> list[Case]:
    """Return the cases of the overrides, followed by those of the tree.

    The most deeply nested branch of each split continues in its parent's list. A tree with n rules therefore nests at
    most log2(n) levels, whatever its depth. Levels beyond `MAX_NESTING` are flattened by repeating their clauses.
    """
    tree_model = context.tree_model
    tree = tree_model.tree
    rules_by_node = {rule.node: rule for rule in context.rules}
    branches_by_node = _build_branch_clauses(context)
    nesting_depths = dict.fromkeys(rules_by_node, 0)
    for node in reversed(branches_by_node):
        *other_depths, max_depth = sorted(nesting_depths[child] for child in branches_by_node[node])
        nesting_depths[node] = max(max_depth, 1 + max(other_depths, default=0))

    def build_subtree_cases(node: int, remaining_levels: int) -> list[Case]:
        cases = []
        while node in branches_by_node:
            if tree.unknown[node] == NO_INDEX:
                cases.append(_build_rejection_case(context, int(tree.field[node])))
            branches = branches_by_node[node]
            deepest_child = max(reversed(branches), key=nesting_depths.__getitem__)
            for child, clause in branches.items():
                if child == deepest_child:
                    continue
                child_cases = build_subtree_cases(child, remaining_levels - 1)
                if len(child_cases) > 1 and remaining_levels > 0:
                    cases.append(Case((clause,), child_cases))
                else:
                    cases += [Case((clause, *case.clauses), case.result) for case in child_cases]
            node = deepest_child
        return [*cases, Case((), rules_by_node[node])]

    return build_override_cases(context) + build_subtree_cases(0, MAX_NESTING)


def build_override_cases(context: ExportContext) -> list[Case]:
    """Return the case of each override, followed by one for each field in which its guard rejects an unknown value."""
    tree_model = context.tree_model
    cases = []
    for rule, override in zip(context.rules, tree_model.overrides.values(), strict=False):
        cases.append(Case(tuple(map(_wrap_in_clause, override.encoded_conditions)), rule))
        guard = tree_model.override_guards[rule.node]
        for field_index, error in guard.errors.items():
            conditions = _build_rejection_conditions(guard, field_index).values()
            predicates: list[Predicate] = [*conditions, *map(UnseenGuard, guard.unseen_fields)]
            cases.append(Case(tuple(map(_wrap_in_clause, predicates)), error))
    return cases


def iterate_executable_rows(context: ExportContext, table_description: str) -> Iterator[ExecutableRow]:
    """Yield the rows of `iterate_table_rows`, with the rejecting rows of each override's guard after that override."""
    for rule, conditions in iterate_table_rows(context, table_description):
        yield ExecutableRow(rule.id, rule, conditions)
        if guard := context.tree_model.override_guards.get(rule.node):
            for field_index in guard.errors:
                rejection_conditions = _build_rejection_conditions(guard, field_index)
                yield ExecutableRow(f"{rule.id}_{field_index}", None, rejection_conditions, guard.unseen_fields)


def iterate_table_rows(context: ExportContext, table_description: str) -> Iterator[TableRow]:
    """Return the rows of a first-hit decision table, omitting rules that no record can fire.

    The tree must have no surrogate splits. `table_description` names the table in the error for too many cells.
    """
    check_cell_count(context, table_description)
    intersect_conditions = cache(EncodedCondition.intersect_with)

    def add_condition(row: dict[int, EncodedCondition], condition: EncodedCondition) -> dict[int, EncodedCondition]:
        index = condition.field_index
        if index in row:
            condition = intersect_conditions(row[index], condition)
        return row | {index: condition}

    rows_by_node: dict[int, dict[int, EncodedCondition]] = {0: {}}
    for node, override in context.tree_model.overrides.items():
        for condition in override.encoded_conditions:
            rows_by_node[node] = add_condition(rows_by_node.get(node, {}), condition)
    for node, branches in _build_branch_clauses(context).items():
        parent_row = rows_by_node.pop(node, None)
        if parent_row is None:
            continue
        for child, ((condition,),) in branches.items():
            row = add_condition(parent_row, condition)
            if _is_satisfiable(row[condition.field_index]):
                rows_by_node[child] = row
    return ((rule, rows_by_node[rule.node]) for rule in context.rules if rule.node in rows_by_node)


def check_cell_count(context: ExportContext, table_description: str) -> None:
    """Raise ExportError if a decision table would have more than `MAX_CELLS` input cells."""
    cell_count = len(context.rules) * len(context.input_fields)
    if cell_count > MAX_CELLS:
        raise ExportError(
            f"{table_description} would need {cell_count:,} cells, and the limit is {MAX_CELLS:,}. Export the model as "
            "sql, python or pmml, or train it with option max_rules."
        )


def render_clauses(
    clauses: Sequence[Clause],
    render_condition: Callable[[Predicate], str],
    join_operands: Callable[[str, list[str]], str],
) -> str:
    """Return the conjunction of `clauses` in a format's syntax.

    Args:
        clauses: One or more clauses.
        render_condition: Renders a single condition.
        join_operands: Joins two or more rendered operands with the operator "and" or "or".
    """

    def join_if_needed(operator: str, operands: list[str]) -> str:
        return operands[0] if len(operands) == 1 else join_operands(operator, operands)

    rendered_clauses = []
    for clause in clauses:
        alternatives = [join_if_needed("and", list(map(render_condition, conditions))) for conditions in clause]
        rendered_clauses.append(join_if_needed("or", alternatives))
    return join_if_needed("and", rendered_clauses)


def _wrap_in_clause[PredicateT: Predicate](predicate: PredicateT) -> tuple[tuple[PredicateT, ...], ...]:
    return ((predicate,),)


def _build_rejection_conditions(guard: OverrideGuard, field_index: int) -> dict[int, EncodedCondition]:
    """Return the guard's conditions, with that on `field_index` narrowed to unknown values."""
    if guard.conditions[field_index].category_codes is None:
        is_unknown = EncodedCondition(field_index, lower_bound=0.0, upper_bound=0.0, accepts_unknown=True)
    else:
        is_unknown = EncodedCondition(field_index, category_codes=frozenset(), accepts_unknown=True)
    return guard.conditions | {field_index: is_unknown}


def _build_rejection_case(context: ExportContext, field_index: int) -> Case:
    field = context.input_fields[field_index]
    clause = _wrap_in_clause(_build_unknown_condition(field, field_index))
    return Case((clause,), build_rejection_error(field))


def _build_unknown_condition(field: Field, field_index: int) -> EncodedCondition:
    """Return a condition that only values unknown to the tree pass, including categories that only overrides name."""
    if field.kind != "category":
        return EncodedCondition(field_index, lower_bound=0.0, upper_bound=0.0, accepts_unknown=True)
    return EncodedCondition(field_index, category_codes=frozenset(_get_override_codes(field)), accepts_unknown=True)


def _get_override_codes(field: Field) -> range:
    return range(len(field.categories), len(field.all_categories))


def _build_branch_clauses(context: ExportContext) -> dict[int, dict[int, _BranchClause]]:
    """Return the clause of each reachable child, by split node and then by child, both in depth-first order."""
    tree = context.tree_model.tree
    fields = context.input_fields
    branches_by_node = {}
    for node in (tree.field != NO_INDEX).nonzero()[0].tolist():
        split = tree.get_split(node)
        field = fields[split.field_index]
        surrogate = tree.stand_ins.get(node)
        unknown_child = int(tree.unknown[node])
        conditions = _build_split_conditions(field, split, NO_INDEX if surrogate else unknown_child)
        clauses = {child: _wrap_in_clause(condition) for child, condition in conditions.items()}
        if surrogate:
            is_unknown = _build_unknown_condition(field, split.field_index)
            surrogate_conditions = _build_split_conditions(fields[surrogate.field_index], surrogate, unknown_child)
            for child, condition in surrogate_conditions.items():
                clauses[child] = (*clauses.get(child, ()), (is_unknown, condition))
        branches_by_node[node] = dict(sorted(clauses.items()))
    return branches_by_node


def _build_split_conditions(field: Field, split: Split, unknown_child: int) -> dict[int, EncodedCondition]:
    """Return the condition of each child. `unknown_child` receives unknown values, unless it is `NO_INDEX`."""
    if field.kind == "category":
        return _build_category_conditions(field, split, unknown_child)
    return _build_threshold_conditions(field, split, unknown_child)


def _build_category_conditions(field: Field, split: Split, unknown_child: int) -> dict[int, EncodedCondition]:
    codes_by_child: dict[int, list[int]] = {}
    for code, child in enumerate(split.slot_children):
        codes_by_child.setdefault(child, []).append(code)
    if unknown_child != NO_INDEX:
        codes_by_child.setdefault(unknown_child, []).extend(_get_override_codes(field))
    return {
        child: EncodedCondition(
            split.field_index, category_codes=frozenset(codes), accepts_unknown=child == unknown_child
        )
        for child, codes in codes_by_child.items()
    }


def _build_threshold_conditions(field: Field, split: Split, unknown_child: int) -> dict[int, EncodedCondition]:
    field_index, threshold, (lower_child, upper_child) = split
    if field.kind != "number" and isfinite(threshold):
        threshold = float(floor(threshold))  # Times are whole numbers of days or microseconds.
    if lower_child == upper_child:
        conditions = {lower_child: EncodedCondition(field_index)}
    else:
        conditions = {
            lower_child: EncodedCondition(field_index, upper_bound=threshold),
            upper_child: EncodedCondition(field_index, lower_bound=threshold),
        }
    if unknown_child in conditions:
        conditions[unknown_child] = conditions[unknown_child]._replace(accepts_unknown=True)
    elif unknown_child != NO_INDEX:
        conditions[unknown_child] = _build_unknown_condition(field, field_index)
    return {child: condition for child, condition in conditions.items() if _is_satisfiable(condition)}


def _is_satisfiable(condition: EncodedCondition) -> bool:
    return condition.accepts_known_values or condition.accepts_unknown
