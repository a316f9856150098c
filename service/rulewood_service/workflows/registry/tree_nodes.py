"""Describe a version's tree, a few levels at a time."""

from math import isfinite

from rulewood.core import NO_INDEX, FrozenModel, Tree, Value
from rulewood.inference import Engine
from rulewood.model import describe_unknown_values
from rulewood_service.errors import NotFoundError


class Node(FrozenModel):
    """A node of the tree, with its training row counts."""

    node: int
    test: str
    """The condition of the branch that leads to this node. It is empty at the root."""
    unknown_note: str | None
    """What `test` omits about missing values and unseen categories."""
    rows: int
    class_counts: dict[Value, int]
    field: str | None
    """The field that this node splits on. It is null at a leaf."""
    threshold: Value | None
    rule_id: str | None
    outcome: Value | None
    action: str | None
    """Null except at a leaf of a model with bands."""
    children: list[Node] | None
    """Null at a leaf, and beyond the requested depth."""


def build_subtree(engine: Engine, node: int, depth: int, max_nodes: int = 300) -> Node:
    """Return `node` with up to `depth` levels of descendants.

    Levels after the first are omitted once they would bring the number of descendants above `max_nodes`.
    """
    node_count = len(engine.tree.parent)
    if not 0 <= node < node_count:
        raise NotFoundError(f"There is no node {node}. The nodes are 0 to {node_count - 1}.")
    return _build_node(engine, node, _limit_depth(engine.tree, node, depth, max_nodes))


def build_node_path(engine: Engine, node: int, depth: int = 0) -> list[Node]:
    """Return the nodes from the root down to `node`, each with up to `depth` levels of descendants."""
    is_on_path = engine.tree.subtree_ends[: node + 1] > node
    return [build_subtree(engine, path_node, depth) for path_node in is_on_path.nonzero()[0].tolist()]


def _limit_depth(tree: Tree, node: int, depth: int, max_nodes: int) -> int:
    """Return how many of the `depth` levels below `node` fit in `max_nodes`. The first level always fits."""
    level = tree.get_children(node)
    descendant_count = len(level)
    for level_count in range(1, depth):
        level = [child for parent in level for child in tree.get_children(parent)]
        descendant_count += len(level)
        if descendant_count > max_nodes:
            return level_count
    return depth


def _build_node(engine: Engine, node: int, depth: int) -> Node:
    tree = engine.tree
    tree_model = engine.tree_model
    field_name = threshold = rule_id = outcome = action = children = None
    if tree.field[node] == NO_INDEX:
        rule_id = engine.rule_refs[node].id
        outcome = tree_model.decode_outcome(tree_model.outcomes[node])
        action = tree_model.node_actions[node]
    else:
        field = engine.schema.fields[tree.field[node]]
        field_name = field.name
        if isfinite(tree.threshold[node]):
            threshold = field.decode_value(float(tree.threshold[node]))
        if depth:
            children = [_build_node(engine, child, depth - 1) for child in tree.get_children(node)]
    counts = tree_model.training_counts.counts[node].tolist()
    conditions = [engine.condition_builder.get_branch_condition(node)] if node else []
    return Node(
        node=node,
        test=conditions[0].text if conditions else "",
        unknown_note=describe_unknown_values(conditions, engine.uses_blending, tree_model.required_fields),
        rows=sum(counts),
        class_counts=dict(zip(engine.schema.classes, counts, strict=False)),
        field=field_name,
        threshold=threshold,
        rule_id=rule_id,
        outcome=outcome,
        action=action,
        children=children,
    )
