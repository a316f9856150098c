"""Export the tree as an SVG diagram, from left to right.

Each rule has its own row, and each split is vertically centered between its first and last child.
"""

from unicodedata import east_asian_width

from rulewood.export.condition_text import UNSEEN_CATEGORY_NOTE
from rulewood.export.context import ExportContext
from rulewood.export.diagram import DiagramNode, build_diagram_nodes, truncate_label
from rulewood.export.syntax import XML_DECLARATION, escape_xml_text, render_block_element, render_element

# Lengths are in pixels.
_ROW_HEIGHT = 50
_BOX_HEIGHT = 40
_EDIT_LABEL_HEIGHT = 15  # It extends a box downward.
_LINE_HEIGHT = 18
_MARGIN = 20
_PADDING = 10
_BEND_OFFSET = 20  # From a parent's right edge to the vertical segment of its branches.
_FONT_SIZE = 13
_SMALL_FONT_SIZE = 11
# The font is monospaced, so text can be measured without loading it.
_CHARACTER_WIDTH_EM = 0.61
_FONT_FAMILY = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_TEXT_COLOR = "#1b211f"
_SECONDARY_TEXT_COLOR = "#4d5753"
_STROKE_COLOR = "#8a9591"


def render_svg(context: ExportContext) -> str:
    """Return the SVG document."""
    boxes = build_diagram_nodes(context)
    header = context.build_header(notes=[UNSEEN_CATEGORY_NOTE])
    first_row_center = _MARGIN + _LINE_HEIGHT * len(header) + _ROW_HEIGHT // 2
    centers = _compute_vertical_centers(boxes, first_row_center)
    shapes, tree_right = _render_tree(boxes, centers)
    header_right = _MARGIN + max(_measure_text(line, _FONT_SIZE) for line in header)
    width = max(tree_right, header_right) + _MARGIN
    height = max(centers.values()) + _BOX_HEIGHT // 2 + _EDIT_LABEL_HEIGHT + _MARGIN
    return XML_DECLARATION + render_block_element(
        "svg",
        render_element("title", escape_xml_text(header[0])),
        render_element("rect", width="100%", height="100%", fill="white"),
        *(_render_header_line(index, line) for index, line in enumerate(header)),
        *shapes,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        font_family=_FONT_FAMILY,
        style="font-variant-ligatures: none",
    )


def _compute_vertical_centers(boxes: list[DiagramNode], first_row_center: int) -> dict[int, int]:
    """Return the y coordinate of the center of each box, by node."""
    rule_boxes = [box for box in boxes if box.fill_color]
    row_height = _ROW_HEIGHT + (_EDIT_LABEL_HEIGHT if any(box.edit_label for box in boxes) else 0)
    centers = {box.node: first_row_center + row_height * row for row, box in enumerate(rule_boxes)}
    child_centers_by_parent: dict[int | None, list[int]] = {}
    for box in reversed(boxes):
        if child_centers := child_centers_by_parent.get(box.node):
            centers[box.node] = (child_centers[0] + child_centers[-1]) // 2
        child_centers_by_parent.setdefault(box.parent, []).append(centers[box.node])
    return centers


def _render_tree(boxes: list[DiagramNode], centers: dict[int, int]) -> tuple[list[str], int]:
    """Return the elements of all boxes and branches, and the x coordinate of the rightmost edge."""
    # Siblings are left-aligned after the longest of their branch labels.
    label_widths_by_parent: dict[int | None, int] = {}
    for box in boxes:
        label_width = _measure_text(truncate_label(box.branch_label), _SMALL_FONT_SIZE)
        label_widths_by_parent[box.parent] = max(label_widths_by_parent.get(box.parent, 0), label_width)

    shapes = []
    right_edges: dict[int, int] = {}
    for box in boxes:
        left = _MARGIN
        center = centers[box.node]
        if box.parent is not None:
            parent_right = right_edges[box.parent]
            bend_x = parent_right + _BEND_OFFSET
            left = bend_x + label_widths_by_parent[box.parent] + 2 * _PADDING
            path = f"M{parent_right} {centers[box.parent]}H{bend_x}V{center}H{left}"
            shapes.append(render_element("path", d=path, fill="none", stroke=_STROKE_COLOR))
            shapes.append(_render_label(box.branch_label, bend_x + _PADDING, center - 6, _SMALL_FONT_SIZE, _TEXT_COLOR))
        title_width = _measure_text(truncate_label(box.title), _FONT_SIZE)
        detail_width = _measure_text(box.detail, _SMALL_FONT_SIZE)
        edit_label_width = _measure_text(truncate_label(box.edit_label), _SMALL_FONT_SIZE)
        width = max(title_width, detail_width, edit_label_width) + 2 * _PADDING
        shapes += _render_box(box, left, center, width)
        right_edges[box.node] = left + width
    return shapes, max(right_edges.values())


def _render_box(box: DiagramNode, left: int, center: int, width: int) -> list[str]:
    top = center - _BOX_HEIGHT // 2
    fill = box.fill_color or "white"
    text_x = left + _PADDING
    height = _BOX_HEIGHT + (_EDIT_LABEL_HEIGHT if box.edit_label else 0)
    elements = [
        render_element("rect", x=left, y=top, width=width, height=height, rx=6, fill=fill, stroke=_STROKE_COLOR),
        _render_label(box.title, text_x, center - 3, _FONT_SIZE, _TEXT_COLOR, font_weight="bold"),
        # The detail is not truncated, because it ends in the rule's id.
        render_element(
            "text",
            escape_xml_text(box.detail),
            x=text_x,
            y=center + 12,
            font_size=_SMALL_FONT_SIZE,
            fill=_SECONDARY_TEXT_COLOR,
        ),
    ]
    if box.edit_label:
        baseline = center + 12 + _EDIT_LABEL_HEIGHT
        elements.append(_render_label(box.edit_label, text_x, baseline, _SMALL_FONT_SIZE, _TEXT_COLOR))
    return elements


def _render_header_line(index: int, text: str) -> str:
    baseline = _MARGIN + _LINE_HEIGHT * index + 6
    color = _TEXT_COLOR if index == 0 else _SECONDARY_TEXT_COLOR
    return render_element("text", escape_xml_text(text), x=_MARGIN, y=baseline, font_size=_FONT_SIZE, fill=color)


def _render_label(text: str, x: int, y: int, font_size: int, color: str, font_weight: str | None = None) -> str:
    """Return a text element. A truncated label has the complete text as its tooltip."""
    label = truncate_label(text)
    children = [escape_xml_text(label)]
    if label != text:
        children.append(render_element("title", escape_xml_text(text)))
    return render_element("text", *children, x=x, y=y, font_size=font_size, fill=color, font_weight=font_weight)


def _measure_text(text: str, font_size: int) -> int:
    """Return the width in pixels. Wide and fullwidth East Asian characters count twice."""
    wide_count = 0 if text.isascii() else sum(east_asian_width(character) in "WF" for character in text)
    return round((len(text) + wide_count) * font_size * _CHARACTER_WIDTH_EM)
