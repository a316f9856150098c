"""Convert a rule set to rows of the store's tables."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from math import isnan
from typing import Any

import numpy as np
import sqlalchemy as sa

from rulewood.core import NO_INDEX, BranchConditionBuilder, Schema, Split, append_rows, format_value, iterate_blocks
from rulewood.ruleset import RuleSet
from rulewood_service.store import tables

type TableRow = tuple[Any, ...]

# The stored clauses are for people who query the store. Every clause may repeat the overrides, or a long expression
# for a column, so a longer one is not stored.
MAX_STORED_CLAUSE_LENGTH = 2_000


def build_table_rows(ruleset: RuleSet, where_clauses: Iterable[str]) -> dict[sa.Table, Iterator[TableRow]]:
    """Return the rows for each table. A row has the table's columns in order, without `version_id`.

    `where_clauses` has one SQL condition for each rule.
    """
    return {
        tables.nodes: _iterate_node_rows(ruleset),
        tables.class_counts: _iterate_class_count_rows(ruleset),
        tables.rules: _iterate_rule_rows(ruleset, where_clauses),
        tables.conditions: _iterate_condition_rows(ruleset),
        tables.statistics: _iterate_statistics_rows(ruleset),
    }


def _iterate_node_rows(ruleset: RuleSet) -> Iterator[TableRow]:
    tree = ruleset.tree
    schema = ruleset.schema
    condition_builder = BranchConditionBuilder(tree, schema)
    child_counts = Counter[int]()
    field_indices = tree.field.tolist()
    node_attributes = zip(
        tree.parent.tolist(),
        tree.branch_fractions.tolist(),
        field_indices,
        tree.threshold.tolist(),
        tree.unknown.tolist(),
        strict=True,
    )
    for node, (parent, branch_fraction, field_index, threshold, unknown_child) in enumerate(node_attributes):
        # The columns parent, position, branch and categories describe the branch that leads to the node.
        branch_columns: TableRow = (None, 0, None, None)
        if node > 0:
            slots = condition_builder.get_parent_slots(node)
            branch_text = condition_builder.get_branch_condition(node).text
            categories = schema.fields[field_indices[parent]].categories
            if categories:
                branch_columns = (parent, child_counts[parent], branch_text, [categories[slot] for slot in slots])
            else:
                branch_columns = (parent, slots[0], branch_text, None)
        yield (
            node,
            *branch_columns,
            branch_fraction,
            None if field_index == NO_INDEX else schema.fields[field_index].name,
            None if isnan(threshold) else threshold,
            None if unknown_child == NO_INDEX else unknown_child,
            _serialize_surrogate(tree.stand_ins.get(node), schema),
        )
        child_counts[parent] += 1


def _serialize_surrogate(split: Split | None, schema: Schema) -> dict[str, Any] | None:
    if split is None:
        return None
    threshold = None if isnan(split.threshold) else split.threshold
    return {"field": schema.fields[split.field_index].name, "threshold": threshold, "children": split.slot_children}


def _iterate_class_count_rows(ruleset: RuleSet) -> Iterator[TableRow]:
    """Yield one row for each pair of a node and a class that has a nonzero weight or count."""
    training = ruleset.tree_model.training_counts
    holdout = ruleset.holdout_counts
    node_count, class_count = training.counts.shape
    node_weights = append_rows(ruleset.tree.weights, np.zeros((len(ruleset.tree_model.overrides), class_count)))
    class_labels = np.array([format_value(outcome) for outcome in ruleset.schema.classes] or [""], object)
    for block in iterate_blocks(node_count, class_count):
        weights = node_weights[block]
        training_counts = training.counts[block]
        holdout_counts = np.zeros_like(training_counts) if holdout is None else holdout.counts[block]
        nonzero_indices = np.nonzero(weights + training_counts + holdout_counts)
        node_offsets, class_indices = nonzero_indices
        weighted_counts = np.full(len(node_offsets), None)
        if training.weighted is not None:
            weighted_counts = training.weighted[block][nonzero_indices]
        columns = (
            block.start + node_offsets,
            class_labels[class_indices],
            weights[nonzero_indices],
            training_counts[nonzero_indices],
            holdout_counts[nonzero_indices],
            weighted_counts,
        )
        yield from zip(*(column.tolist() for column in columns), strict=True)


def _iterate_rule_rows(ruleset: RuleSet, where_clauses: Iterable[str]) -> Iterator[TableRow]:
    for rule, where_clause in zip(ruleset.rules, where_clauses, strict=True):
        outcome = format_value(rule.outcome)
        yield (
            rule.node,
            rule.id,
            rule.text,
            outcome,
            rule.confidence,
            rule.risk,
            rule.action,
            rule.override,
            where_clause if len(where_clause) <= MAX_STORED_CLAUSE_LENGTH else "",
        )


def _iterate_condition_rows(ruleset: RuleSet) -> Iterator[TableRow]:
    encoders = {field.name: field.encode_value for field in ruleset.schema.fields}
    # Rules share condition objects, so each object is converted only once.
    columns_by_object_id: dict[int, TableRow] = {}
    for rule in ruleset.rules:
        for position, condition in enumerate(rule.conditions):
            columns = columns_by_object_id.get(id(condition))
            if columns is None:
                encode = encoders[condition.field]
                columns = (
                    condition.field,
                    condition.text,
                    encode(condition.above),
                    encode(condition.at_most),
                    condition.values,
                    condition.takes_unknown,
                    list(map(asdict, condition.stand_ins)) or None,
                )
                columns_by_object_id[id(condition)] = columns
            yield rule.node, position, *columns


def _iterate_statistics_rows(ruleset: RuleSet) -> Iterator[TableRow]:
    for rule in ruleset.rules:
        for basis, statistics in (("training", rule.training), ("holdout", rule.holdout)):
            if statistics is None:
                continue
            interval_low, interval_high = statistics.interval or (None, None)
            yield (
                rule.node,
                basis,
                statistics.rows,
                statistics.correct,
                statistics.coverage,
                statistics.precision,
                interval_low,
                interval_high,
                statistics.lift,
                statistics.pessimistic_error,
                statistics.mean,
                statistics.spread,
                statistics.error,
                statistics.weighted_rows,
                statistics.weighted_correct,
            )
