"""Rebuild the tree, engine, rules and statistics of a version from its rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from rulewood.core import (
    NO_INDEX,
    Condition,
    Field,
    FloatArray,
    IntArray,
    Schema,
    Split,
    Tree,
    Value,
    build_matrix,
    compute_route_offsets,
    decode_value,
    format_value,
    to_int_if_integral,
)
from rulewood.inference import Engine, RuleRef
from rulewood.model import (
    NodeCounts,
    Pins,
    Rule,
    Statistics,
    TreeModel,
    build_excluded_conditions,
    create_class_counts,
    describe_unknown_values,
    find_required_fields,
    list_actions,
    parse_overrides,
)
from rulewood_service.store import tables
from rulewood_service.store.annotations import load_review_statuses, load_rule_labels
from rulewood_service.store.decisions.statistics import LiveFigures, load_live_statistics
from rulewood_service.store.versions.catalog import StoredVersion

# With more values than this, a query reads all rows instead of filtering with IN.
_MAX_IN_LIST_LENGTH = 10_000
_ROWS_PER_FETCH = 10_000


@dataclass(slots=True)
class StoredRule(Rule):
    """A rule with its SQL, quality flags, annotations and live statistics."""

    where: str
    """SQL in the source's dialect that selects the rule's training and holdout rows."""
    select: str
    """A SELECT statement with that condition, on the table or query that training read."""
    thin: bool
    """Whether the rule has low support: fewer than 20 training rows."""
    worse: bool
    """Whether the rule performs significantly worse on the holdout rows than on the training rows."""
    mark: str | None
    label: str | None
    live: LiveFigures | None


def load_engine(connection: sa.Connection, version: StoredVersion) -> Engine:
    """Return the inference engine of `version`. Only the rows that deciding needs are read."""
    schema = version.schema
    options = version.spec.options
    rule_rows = _fetch_columns(connection, version, tables.rules, "node", "id", "text", "outcome")
    # Overrides are numbered after the tree's nodes, so the last node is always a rule.
    node_count = rule_rows[-1].node + 1
    tree_node_count = node_count - len(options.override)
    weights, training_counts = _load_training_counts(connection, version, node_count)
    rule_nodes = [row.node for row in rule_rows]
    outcomes = np.zeros(node_count, np.float64 if schema.is_regression else np.int64)
    if schema.is_regression:
        outcomes[rule_nodes] = [float(row.outcome) for row in rule_rows]
    else:
        class_indices = _build_class_indices(schema)
        outcomes[rule_nodes] = [class_indices[row.outcome] for row in rule_rows]
    tree = _load_tree(connection, version, weights[:tree_node_count])
    pins = _load_pins(connection, version)
    tree_model = TreeModel(schema, options, tree, training_counts, outcomes, version.calibration, pins)
    rule_refs = {node: RuleRef(rule_id, text) for node, rule_id, text, _ in rule_rows}
    return Engine(tree_model, rule_refs)


def load_holdout_counts(connection: sa.Connection, version: StoredVersion, tree_model: TreeModel) -> NodeCounts | None:
    """Return the holdout counts of `version`, which deciding does not need, or None if it has no holdout rows.

    The store has only two weighted counts per rule: the total, and that of the rule's outcome. The remainder is
    assigned to one other class, which does not affect any of the rule's statistics.
    """
    if not version.summary.holdout_rows:
        return None
    is_regression = tree_model.schema.is_regression
    is_weighted = bool(tree_model.options.weight)
    shape = tree_model.training_counts.counts.shape
    nodes, class_indices, (row_counts,) = _fetch_class_counts(connection, version, "holdout_rows")
    counts = build_matrix(shape, nodes, class_indices, row_counts.astype(np.int64))

    weight_by_index: defaultdict[tuple[int, int], float] = defaultdict(float)
    means, standard_deviations = np.zeros((2, tree_model.node_count))
    if is_regression or is_weighted:
        for row in connection.execute(tables.statistics.select().filter_by(version_id=version.id, basis="holdout")):
            means[row.node] = row.mean or 0
            standard_deviations[row.node] = row.spread or 0
            outcome_index = 0 if is_regression else tree_model.outcomes[row.node]
            correct_weight = row.weighted_correct or 0
            weight_by_index[row.node, outcome_index] = correct_weight
            weight_by_index[row.node, (outcome_index - 1) % shape[1]] += (row.weighted_rows or 0) - correct_weight
    weighted_counts = None
    if is_weighted:
        nodes, class_indices = np.array(list(weight_by_index), np.int64).reshape(-1, 2).T
        weighted_counts = build_matrix(shape, nodes, class_indices, np.fromiter(weight_by_index.values(), np.float64))
    target_statistics = (means, standard_deviations) if is_regression else ()
    return NodeCounts(counts, weighted_counts, *target_statistics)


def load_rules(connection: sa.Connection, version: StoredVersion, matches: Sequence[Any]) -> list[StoredRule]:
    """Return the rule for each of `matches`, which are rows from `find_rules`. `where` and `select` are empty."""
    model = version.summary.model
    nodes = [match.node for match in matches]
    classes_by_label = {format_value(outcome): outcome for outcome in version.schema.classes}
    rule_rows = {row.node: row for row in _fetch_node_rows(connection, version, tables.rules, nodes)}
    review_statuses = load_review_statuses(connection, model)
    labels = load_rule_labels(connection, model, version.id)
    conditions = _load_conditions(connection, version, nodes)
    statistics = _load_statistics(connection, version, nodes, classes_by_label)
    rule_ids = [row.id for row in rule_rows.values()]
    live_statistics = load_live_statistics(connection, model, version.summary.version, rule_ids, not classes_by_label)
    options = version.spec.options
    overrides = parse_overrides(options.override, version.schema, list_actions(options))
    required_fields = find_required_fields(overrides, version.schema)
    pinned_leaves = _load_pins(connection, version).manual_leaves
    rules = []
    for match in matches:
        row = rule_rows[match.node]
        outcome = classes_by_label[row.outcome] if classes_by_label else to_int_if_integral(float(row.outcome))
        training_statistics = statistics[row.node, "training"]
        is_manual = row.override or row.node in pinned_leaves
        if row.override:
            unknown_note = describe_unknown_values(conditions[row.node])
        else:
            unknown_note = describe_unknown_values(conditions[row.node], options.uses_blending, required_fields)
        rule = StoredRule(
            id=row.id,
            text=row.text,
            conditions=tuple(conditions[row.node]),
            unknown_note=unknown_note,
            outcome=outcome,
            # Formats up to 0003 stored a manual rule's probability here.
            confidence=1.0 if is_manual and classes_by_label else row.confidence,
            empty=training_statistics.rows == 0,
            node=row.node,
            training=training_statistics,
            holdout=statistics.get((row.node, "holdout")),
            risk=row.risk,
            action=row.action,
            override=row.override,
            manual=is_manual,
            where="",
            select="",
            thin=bool(match.has_low_support),
            worse=bool(match.is_degraded),
            mark=review_statuses.get(row.id),
            label=labels.get(row.id),
            live=live_statistics.get(row.id),
        )
        rules.append(rule)
    return rules


def load_excluded_conditions(connection: sa.Connection, version: StoredVersion) -> dict[int, tuple[Condition, ...]]:
    """Return `TreeModel.excluded_conditions` without loading the tree."""
    options = version.spec.options
    query = sa.select(tables.rules.c.node).filter_by(version_id=version.id, override=True).order_by(tables.rules.c.node)
    overrides = parse_overrides(options.override, version.schema, list_actions(options))
    overrides_by_node = dict(zip(connection.scalars(query), overrides, strict=True))
    return build_excluded_conditions(overrides_by_node, version.schema, options.missing == "reject")


def load_layout_json(connection: sa.Connection, version: StoredVersion) -> object:
    """Return the source layout of `version` as parsed JSON, or None if it is from before store format 0004."""
    return connection.scalar(sa.select(tables.versions.c.source_layout).filter_by(id=version.id))


def load_where_clause(connection: sa.Connection, version: StoredVersion, node: int) -> str:
    """Return the `where_sql` of the rule at `node`."""
    query = sa.select(tables.rules.c.where_sql).filter_by(version_id=version.id, node=node)
    return str(connection.execute(query).scalar_one())


def load_holdout_statistics(connection: sa.Connection, version: StoredVersion) -> dict[int, Statistics]:
    """Return the holdout statistics of each rule that has holdout rows, by node."""
    nodes = connection.scalars(sa.select(tables.rules.c.node).filter_by(version_id=version.id)).all()
    classes_by_label = {format_value(outcome): outcome for outcome in version.schema.classes}
    statistics = _load_statistics(connection, version, nodes, classes_by_label)
    return {node: value for (node, basis), value in statistics.items() if basis == "holdout" and value.rows}


def _load_pins(connection: sa.Connection, version: StoredVersion) -> Pins:
    pins = connection.scalar(sa.select(tables.versions.c.report["pins"]).filter_by(id=version.id))
    return Pins.model_validate(pins or {})


def _load_tree(connection: sa.Connection, version: StoredVersion, weights: FloatArray) -> Tree:
    """Return the tree of `version`. `weights` has shape (tree_node_count, class_count)."""
    fields = version.schema.fields
    column_names = "parent", "position", "categories", "field", "threshold", "unknown_child", "stand_in"
    rows = _fetch_columns(connection, version, tables.nodes, *column_names)
    parents, positions, categories, field_names, thresholds, unknown_children, surrogates = zip(*rows, strict=True)
    field_indices_by_name = {None: NO_INDEX} | {field.name: index for index, field in enumerate(fields)}
    field_indices = [field_indices_by_name[name] for name in field_names]

    route_offsets = compute_route_offsets(np.array(field_indices), version.schema.category_counts)
    offsets = route_offsets.tolist()
    routes = [NO_INDEX] * offsets[-1]
    category_codes = [{category: code for code, category in enumerate(field.categories)} for field in fields]
    for node, parent in enumerate(parents[1:], 1):
        if categories[node] is None:
            routes[offsets[parent] + positions[node]] = node
        else:
            codes = category_codes[field_indices[parent]]
            for category in categories[node]:
                routes[offsets[parent] + codes[category]] = node

    surrogate_splits = {}
    for node, surrogate in enumerate(surrogates):
        if surrogate:
            threshold = np.nan if surrogate["threshold"] is None else surrogate["threshold"]
            surrogate_splits[node] = Split(field_indices_by_name[surrogate["field"]], threshold, surrogate["children"])
    return Tree(
        parent=np.array([NO_INDEX, *parents[1:]]),
        field=np.array(field_indices),
        threshold=np.array(thresholds, np.float64),
        first_route=route_offsets,
        routes=np.array(routes, np.int64),
        unknown=np.array([child or NO_INDEX for child in unknown_children]),
        weights=weights,
        stand_ins=surrogate_splits,
    )


def _load_training_counts(
    connection: sa.Connection, version: StoredVersion, node_count: int
) -> tuple[FloatArray, NodeCounts]:
    """Return C4.5's class weights, with shape (node_count, class_count), and the counts of training rows."""
    nodes, class_indices, values = _fetch_class_counts(connection, version, "weight", "training_rows", "weighted_rows")
    shape = (node_count, len(version.schema.classes) or 1)
    weights = build_matrix(shape, nodes, class_indices, values[0])
    counts = build_matrix(shape, nodes, class_indices, values[1].astype(np.int64))
    weighted_counts = build_matrix(shape, nodes, class_indices, values[2]) if version.spec.options.weight else None

    means = standard_deviations = None
    if version.schema.is_regression:
        means, standard_deviations = np.zeros((2, node_count))
        statistics_rows = _fetch_columns(connection, version, tables.statistics, "node", "basis", "mean", "spread")
        for node, basis, mean, standard_deviation in statistics_rows:
            if basis == "training":
                means[node] = mean or 0
                standard_deviations[node] = standard_deviation or 0
    return weights, NodeCounts(counts, weighted_counts, means, standard_deviations)


def _fetch_class_counts(
    connection: sa.Connection, version: StoredVersion, *column_names: str
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the node and class index of each stored count, and the values, of shape (column_count, entry_count)."""
    index_by_label = _build_class_indices(version.schema)
    query = sa.select(*tables.class_counts.c["node", "class", *column_names]).filter_by(version_id=version.id)
    batches = []
    # A row as Python objects takes ten times the memory that it does in an array.
    for rows in connection.execute(query).partitions(_ROWS_PER_FETCH):
        nodes, class_labels, *value_columns = zip(*rows, strict=True)
        batches.append(np.array([nodes, [index_by_label[label] for label in class_labels], *value_columns], np.float64))
    columns = np.concatenate(batches, axis=1)
    return columns[0].astype(np.int64), columns[1].astype(np.int64), columns[2:]


def _load_conditions(
    connection: sa.Connection, version: StoredVersion, nodes: Sequence[int]
) -> defaultdict[int, list[Condition]]:
    """Return the conditions of the rules at `nodes`, by node. Equal conditions share one object."""
    fields = {field.name: field for field in version.schema.fields}
    conditions_by_node = defaultdict(list)
    cache: dict[tuple[Any, ...], Condition] = {}
    for row in _fetch_node_rows(connection, version, tables.conditions, nodes):
        cache_key = (row.text, row.takes_unknown, row.above, row.at_most, str(row.stand_ins))
        if cache_key not in cache:
            cache[cache_key] = _build_condition(fields[row.field], row)
        conditions_by_node[row.node].append(cache[cache_key])
    return conditions_by_node


def _load_statistics(
    connection: sa.Connection, version: StoredVersion, nodes: Sequence[int], classes_by_label: dict[str, Value]
) -> dict[tuple[int, str], Statistics]:
    """Return the statistics of the rules at `nodes`, keyed by (node, "training" or "holdout")."""
    class_counts: defaultdict[tuple[int, str], dict[Value, int]] = defaultdict(
        lambda: create_class_counts(classes_by_label.values())
    )
    if classes_by_label:
        count_rows = _fetch_node_rows(connection, version, tables.class_counts, nodes)
        for node, class_label, _, training_count, holdout_count, _ in count_rows:
            outcome = classes_by_label[class_label]
            if training_count:
                class_counts[node, "training"][outcome] = training_count
            if holdout_count:
                class_counts[node, "holdout"][outcome] = holdout_count
    return {
        (row.node, row.basis): _build_statistics(row, class_counts[row.node, row.basis])
        for row in _fetch_node_rows(connection, version, tables.statistics, nodes)
    }


def _fetch_columns(
    connection: sa.Connection, version: StoredVersion, table: sa.Table, *column_names: str
) -> Sequence[Any]:
    """Return some columns of all the version's rows in `table`, ordered by node."""
    query = sa.select(*(table.c[name] for name in column_names)).where(table.c.version_id == version.id)
    return connection.execute(query.order_by(table.c.node)).all()


def _fetch_node_rows(
    connection: sa.Connection, version: StoredVersion, table: sa.Table, nodes: Sequence[int]
) -> Iterable[Any]:
    """Return the version's rows for `nodes`, without `version_id` and `where_sql`.

    If there are very many nodes, all the version's rows are returned.
    """
    columns = [column for column in table.c if column.name not in ("version_id", "where_sql")]
    query = sa.select(*columns).where(table.c.version_id == version.id).order_by(*table.primary_key)
    if len(nodes) <= _MAX_IN_LIST_LENGTH:
        query = query.where(table.c.node.in_(nodes))
    return connection.execute(query)


def _build_class_indices(schema: Schema) -> dict[str, int]:
    """Return the index of each class by its stored label. Regression has one class, whose label is empty."""
    return {format_value(outcome): index for index, outcome in enumerate(schema.classes or [""])}


def _build_condition(field: Field, row: Any) -> Condition:
    return Condition(
        field=field.name,
        text=row.text,
        above=None if row.above is None else decode_value(field.kind, row.above),
        at_most=None if row.at_most is None else decode_value(field.kind, row.at_most),
        values=None if row.categories is None else tuple(row.categories),
        takes_unknown=row.takes_unknown,
        stand_ins=tuple(map(_build_surrogate_condition, row.stand_ins or ())),
    )


def _build_surrogate_condition(attributes: dict[str, Any]) -> Condition:
    attributes["stand_ins"] = ()
    if attributes["values"]:
        attributes["values"] = tuple(attributes["values"])
    return Condition(**attributes)


def _build_statistics(row: Any, class_counts: dict[Value, int]) -> Statistics:
    return Statistics(
        rows=row.rows,
        correct=row.correct,
        class_counts=class_counts,
        coverage=row.coverage,
        precision=row.precision,
        interval=None if row.interval_low is None else (row.interval_low, row.interval_high),
        lift=row.lift,
        pessimistic_error=row.pessimistic_error,
        mean=row.mean,
        spread=row.spread,
        error=row.error,
        weighted_rows=row.weighted_rows,
        weighted_correct=row.weighted_correct,
    )
