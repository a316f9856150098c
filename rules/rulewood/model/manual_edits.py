"""The manual edits of a model, as reports and exports list them."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from rulewood.core.conditions import BranchConditionBuilder, Condition
from rulewood.core.values import format_value
from rulewood.model.pins import Pins
from rulewood.model.tree_model import TreeModel

type NodeEditKind = Literal["threshold", "collapse", "outcome", "action"]

MANUAL_EDIT_HEADINGS = ("Change", "Who", "When", "Why")

_VERBS_BY_KIND = {"override": "written", "collapse": "collapsed", "retained": "outcome kept below a threshold set"}


class ManualEdit(NamedTuple):
    """A change that a person made. Only a store records its author, time and reason."""

    kind: str
    """Such as "override", "threshold", "collapse", "outcome", "action" or "retained"."""
    node: int | None
    description: str
    author: str = ""
    time: str = ""
    reason: str = ""

    def format_label(self) -> str:
        """Return a short text to show at the edited node, such as "threshold set by ana: new policy"."""
        verb = _VERBS_BY_KIND.get(self.kind, f"{self.kind} set")
        label = f"{verb} by {self.author or 'hand'}"
        return f"{label}: {self.reason}" if self.reason else label

    def derive_retained_edits(self, leaves: Iterable[int]) -> Iterator[ManualEdit]:
        """Yield an edit with this threshold's attribution for each of `leaves`, which keep a class or an action."""
        for leaf in leaves:
            description = f"outcome of node {leaf} kept below the threshold of node {self.node}"
            yield self._replace(kind="retained", node=leaf, description=description)

    def format_row(self) -> list[str]:
        """Return a table row whose columns are `MANUAL_EDIT_HEADINGS`."""
        return [self.description, self.author, self.time, self.reason]


def iterate_manual_edits(model: TreeModel) -> Iterator[ManualEdit]:
    """Yield the overrides and the edited nodes of `model`, without authors."""
    for node, override in model.overrides.items():
        yield ManualEdit("override", node, f"override {override.text}")
    for kind, node in iterate_edited_nodes(model.pins):
        edit = ManualEdit(kind, node, describe_node_edit(model, kind, node))
        yield edit
        if kind == "threshold":
            yield from edit.derive_retained_edits(model.pins.find_retained_leaves(model.tree, node))


def iterate_edited_nodes(pins: Pins) -> Iterator[tuple[NodeEditKind, int]]:
    """Yield the kind and the node of each pin that a person set."""
    yield from (("threshold", node) for node in pins.thresholds)
    yield from (("collapse", node) for node in pins.collapsed)
    yield from (("outcome", node) for node in pins.outcomes)
    yield from (("action", node) for node in pins.actions)


def format_node_value(model: TreeModel, kind: NodeEditKind, node: int) -> str:
    """Return the attribute of `node` that an edit of `kind` sets."""
    if kind == "threshold":
        field = model.schema.fields[model.tree.field[node]]
        return format_value(field.decode_value(float(model.tree.threshold[node])))
    if kind == "outcome":
        return format_value(model.decode_outcome(model.outcomes[node]))
    if kind == "action":
        return model.node_actions[node] or ""
    return ""


def describe_node_edit(model: TreeModel, kind: NodeEditKind, node: int, old_value: str | None = None) -> str:
    """Return the description of an edit of `node`. `old_value` is from `format_node_value` before the edit."""
    value = format_node_value(model, kind, node)
    conditions = _format_path(model, node)
    scope = f" where {conditions}" if conditions else ""
    if kind == "collapse":
        return f"rules{scope} collapsed into one"
    subject = f"threshold of {model.schema.fields[model.tree.field[node]].name}" if kind == "threshold" else kind
    transition = "set" if old_value in (None, value) else f"changed from {old_value}"
    return f"{subject} {transition} to {value}{scope}"


def _format_path(model: TreeModel, node: int) -> str:
    """Return the conditions that lead to `node`, merged into one per field. They are empty at the root."""
    tree = model.tree
    builder = BranchConditionBuilder(tree, model.schema)
    conditions: dict[int, Condition] = {}
    for path_node in (tree.subtree_ends[: node + 1] > node).nonzero()[0][1:].tolist():
        field_index = int(tree.field[tree.parent[path_node]])
        conditions[field_index] = builder.build_merged_condition(path_node, conditions.get(field_index))
    return " AND ".join(condition.text for condition in conditions.values())
