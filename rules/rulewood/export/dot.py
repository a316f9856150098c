"""Export the tree as a Graphviz DOT diagram."""

from rulewood.export.condition_text import UNSEEN_CATEGORY_NOTE
from rulewood.export.context import ExportContext
from rulewood.export.diagram import DiagramNode, build_diagram_nodes, truncate_label
from rulewood.export.syntax import truncate_text

# In characters. Graphviz rejects a string of more than 16,384 bytes.
_MAX_TOOLTIP_LENGTH = 2_000
# Graphviz interprets both backslash escapes and HTML entities in a label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def render_dot(context: ExportContext) -> str:
    """Return the DOT source."""
    header = context.build_header(notes=[UNSEEN_CATEGORY_NOTE])
    lines = [
        "digraph rules {",
        f"  graph [rankdir=LR, fontname=Helvetica, labelloc=t, label={_quote_lines(*header)}];",
        '  node [shape=box, style="rounded,filled", fillcolor=white, color="#8a9591", fontname=Helvetica];',
        '  edge [color="#8a9591", fontname=Helvetica, fontsize=11];',
    ]
    for box in build_diagram_nodes(context):
        lines.append(_render_node(box))
        if box.parent is not None:
            lines.append(_render_edge(box))
    return "\n".join([*lines, "}", ""])


def _render_node(box: DiagramNode) -> str:
    lines = filter(None, [truncate_label(box.title), box.detail, truncate_label(box.edit_label)])
    attributes = f"label={_quote_lines(*lines)}"
    if box.edit_label:
        attributes += f", penwidth=2, tooltip={_quote_lines(truncate_text(box.edit_label, _MAX_TOOLTIP_LENGTH))}"
    if box.fill_color:
        attributes += f', fillcolor="{box.fill_color}"'
    return f"  {box.node} [{attributes}];"


def _render_edge(box: DiagramNode) -> str:
    label = truncate_label(box.branch_label)
    attributes = f"label={_quote_lines(label)}"
    if label != box.branch_label:
        tooltip = truncate_text(box.branch_label, _MAX_TOOLTIP_LENGTH)
        attributes += f", labeltooltip={_quote_lines(tooltip)}"
    return f"  {box.parent} -> {box.node} [{attributes}];"


def _quote_lines(*lines: str) -> str:
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in lines) + '"'
