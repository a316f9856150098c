"""The tree as labelled nodes and branches, shared by the DOT and SVG exports."""

from typing import NamedTuple

from rulewood.core.conditions import BranchConditionBuilder, quote_if_needed
from rulewood.core.values import format_value
from rulewood.evaluation.formatting import format_count, format_number
from rulewood.evaluation.positive_class import find_positive_class
from rulewood.export.condition_text import OR_MISSING, ConditionTextBuilder
from rulewood.export.context import ExportContext
from rulewood.export.syntax import truncate_text
from rulewood.model.decision_policy import list_actions
from rulewood.model.rule import Rule
from rulewood.model.tree_model import TreeModel

# Light tints of the workbench's class colors. Classes beyond the last color share it.
_FILL_COLORS = ("#f9e0cb", "#d3e6f4", "#d0ece3", "#f0dcec", "#f3ecc8", "#e0ddf6", "#f5d9d7", "#e3e6e5")
_REGRESSION_COLOR_INDEX = 1
_FIRST_ACTION_COLOR_INDEX = 2  # As in the workbench, where the first two colors show classes beside the actions.
_MAX_LABEL_LENGTH = 70


class DiagramNode(NamedTuple):
    """A box in the diagram: a split, an override or a rule."""

    node: int
    parent: int | None
    branch_label: str
    """The label of the edge from the parent."""
    title: str
    detail: str
    fill_color: str | None = None
    """None unless the node is a rule."""
    edit_label: str = ""
    """The author and the reason, if the node was edited manually."""


def build_diagram_nodes(context: ExportContext) -> list[DiagramNode]:
    """Return the nodes with parents before their children. Overrides form a chain above the tree's root."""
    tree_model = context.tree_model
    rules_by_node = {rule.node: rule for rule in context.rules}
    diagram_nodes = []
    last_override_node = None
    fallthrough_label = ""
    for number, node in enumerate(tree_model.overrides, 1):
        override_node = tree_model.node_count + number
        title = f"Override {number}"
        diagram_nodes.append(
            DiagramNode(override_node, last_override_node, fallthrough_label, title, "written by hand")
        )
        rule = rules_by_node[node]
        label = " AND ".join(condition.text for condition in rule.conditions)
        if rule.unknown_note:
            label += f" [{rule.unknown_note}]"
        diagram_nodes.append(_build_rule_node(context, rule, override_node, label))
        last_override_node = override_node
        fallthrough_label = "otherwise"

    parents = [last_override_node, *tree_model.tree.parent[1:].tolist()]
    labels = [fallthrough_label, *_list_branch_labels(tree_model)]
    field_indices = tree_model.tree.field.tolist()
    row_counts = tree_model.training_counts.counts.sum(axis=1).tolist()
    for node, (parent, label) in enumerate(zip(parents, labels, strict=True)):
        if node in rules_by_node:
            diagram_nodes.append(_build_rule_node(context, rules_by_node[node], parent, label))
        else:
            title = quote_if_needed(tree_model.schema.fields[field_indices[node]].name)
            diagram_nodes.append(DiagramNode(node, parent, label, title, format_count(row_counts[node], "row")))
    return [box._replace(edit_label=context.edit_labels.get(box.node, "")) for box in diagram_nodes]


def truncate_label(text: str) -> str:
    """Shorten a label to `_MAX_LABEL_LENGTH`, without hiding that its branch accepts unknown values."""
    if len(text) > _MAX_LABEL_LENGTH and OR_MISSING in text:
        prefix, _, suffix = text.partition(OR_MISSING)
        truncated_prefix = truncate_text(prefix, _MAX_LABEL_LENGTH - len(OR_MISSING))
        return truncated_prefix + OR_MISSING + ("…" if suffix else "")
    return truncate_text(text, _MAX_LABEL_LENGTH)


def _list_branch_labels(tree_model: TreeModel) -> list[str]:
    """Return the label of the branch into each tree node except the root."""
    nodes = range(1, len(tree_model.tree.parent))
    if tree_model.options.uses_blending:  # An unknown value follows every branch.
        branch_builder = BranchConditionBuilder(tree_model.tree, tree_model.schema)
        return [branch_builder.get_branch_condition(node).text for node in nodes]
    text_builder = ConditionTextBuilder(tree_model)
    return [text_builder.describe_branch(node).format_standalone() for node in nodes]


def _build_rule_node(context: ExportContext, rule: Rule, parent: int | None, branch_label: str) -> DiagramNode:
    tree_model = context.tree_model
    statistics = rule.training
    title = quote_if_needed(format_value(rule.outcome))
    if tree_model.schema.is_regression:
        detail = f"{format_count(statistics.rows, 'row')}, spread {format_number(statistics.spread)}"
        color_index = _REGRESSION_COLOR_INDEX
    else:
        detail = f"{statistics.correct:,} of {statistics.rows:,} correct"
        positive_class = find_positive_class(tree_model.schema.target.name, context.report.evaluation)
        if positive_class:
            detail = truncate_text(positive_class.format_risk(rule.risk), _MAX_LABEL_LENGTH)
            if statistics.rows:
                detail += f", observed {positive_class.format_observations(statistics.class_counts)}"
        color_index = min(int(tree_model.outcomes[rule.node]), len(_FILL_COLORS) - 1)
    if rule.action is not None:
        title = f"{quote_if_needed(rule.action)} (predicts {title})"
        action_index = list_actions(tree_model.options).index(rule.action)
        color_index = (_FIRST_ACTION_COLOR_INDEX + action_index) % len(_FILL_COLORS)
    return DiagramNode(rule.node, parent, branch_label, title, f"{detail} · {rule.id}", _FILL_COLORS[color_index])
