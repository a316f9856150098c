"""The human-readable export formats: XLSX, Markdown, DOT and SVG."""

import subprocess
from io import BytesIO
from itertools import combinations
from zipfile import ZipFile

import pytest
from lxml import etree, html
from markdown_it import MarkdownIt

import rulewood
from rulewood.core.conditions import quote_if_needed
from rulewood.export.condition_text import ConditionTextBuilder
from tests.library.export.engines import require_program
from tests.library.export.spreadsheets import read_rules_sheet
from tests.support import WEATHER, generate_training_case

# Each value is markup, a formula or an escape sequence in at least one format.
MARKUP_VALUES = [
    *["=1+1", "@SUM(A1)", "<script>alert(1)</script>", "a|b", "**bold**", "[x](https://example.com)", "&amp;", "`c`"],
    *["_a_", "ends\\", '\\N"', "https://example.com", "<r>x</r>", "two\nlines", "bell\x07", "纹理", "$x$"],
]


@pytest.fixture(scope="module")
def markup_ruleset():
    columns = {"=<i>|": MARKUP_VALUES * 2, "y": MARKUP_VALUES * 2}
    return rulewood.train(columns, target="y", nominal=["=<i>|", "y"])


def extract_svg_texts(svg):
    return {element.text for element in etree.fromstring(svg.encode()).iter("{*}text")}


def rectangles_overlap(first, second):
    return all(
        int(first.get(axis)) < int(second.get(axis)) + int(second.get(size))
        and int(second.get(axis)) < int(first.get(axis)) + int(first.get(size))
        for axis, size in (("x", "width"), ("y", "height"))
    )


def test_xlsx_lists_every_rule_with_its_statistics():
    ruleset = rulewood.train(WEATHER, target="play", override="IF humidity > 60 AND humidity < 68 THEN no")
    _, headings, *cell_rows = read_rules_sheet(ruleset.export("xlsx"))
    rows = [dict(zip(headings, cells, strict=True)) for cells in cell_rows]
    assert [(row["Rule"], row["play"], row["Training rows"], row["Confidence"]) for row in rows] == [
        (rule.id, rule.outcome, rule.training.rows, "" if rule.manual else pytest.approx(rule.confidence))
        for rule in ruleset.rules
    ]
    assert rows[0]["humidity"] == "humidity > 60 AND humidity < 68"
    assert rows[0]["Override"] == "yes"
    assert rows[-1]["outlook"] == "outlook = sunny"
    assert rows[-1]["humidity"] == "humidity > 75 or missing"


def test_xlsx_contains_no_formulas_or_hyperlinks(markup_ruleset):
    content = markup_ruleset.export("xlsx")
    with ZipFile(BytesIO(content)) as archive:
        sheet_xml = archive.read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet_xml
    assert b"hyperlink" not in sheet_xml
    outcomes = {row[2].strip('"') for row in read_rules_sheet(content)[2:]}
    assert outcomes == {value.strip('"') for value in MARKUP_VALUES}


def test_xlsx_rejects_blending():
    ruleset = rulewood.train(WEATHER, target="play", missing="blend")
    with pytest.raises(rulewood.ExportError, match=r"missing blend.*option missing set to route"):
        ruleset.export("xlsx")


def test_xlsx_rejects_text_over_the_cell_limit():
    ruleset = rulewood.train({"x": ["a" * 40_000, "b"] * 2, "y": [1, 2] * 2}, target="y", nominal="x")
    with pytest.raises(rulewood.ExportError, match="32,767 characters"):
        ruleset.export("xlsx")


def test_xlsx_shows_the_rule_for_a_category_that_only_an_override_names():
    columns = {"r": list("aaabbc"), "x": [1, 2, 1, 2, 1, 2], "y": list("pppqqs")}
    ruleset = rulewood.train(columns, target="y", algorithm="id3", override="IF r = Atlantis AND x < 1 THEN q")
    rule_id = ruleset.decide({"r": "Atlantis", "x": 2}).rule.id
    _, headings, *rows = read_rules_sheet(ruleset.export("xlsx"))
    [row] = [row for row in rows if row[0] == rule_id]
    assert row[headings.index("r")] == "r in (a, Atlantis) or missing"


def test_markdown_escapes_markup(markup_ruleset):
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = html.fromstring(renderer.render(markup_ruleset.export("markdown")))
    tags = {element.tag for element in page.iterdescendants()}
    assert tags == {"h1", "h2", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert {rule.text for rule in markup_ruleset.rules} < {cell.text for cell in page.iter("td")}


def test_dot_and_svg_escape_markup(markup_ruleset):
    command = [require_program("dot"), "-Tsvg"]
    graphviz_svg = subprocess.check_output(command, input=markup_ruleset.export("dot"), text=True)
    outcome_texts = {quote_if_needed(value) for value in MARKUP_VALUES}
    text_builder = ConditionTextBuilder(markup_ruleset.tree_model)
    condition_texts = {text_builder.describe_rule(rule)[0].format_standalone() for rule in markup_ruleset.rules}
    for svg in (graphviz_svg, markup_ruleset.export("svg")):
        assert extract_svg_texts(svg) > outcome_texts | condition_texts


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5])
def test_every_rule_is_shown_and_svg_nodes_do_not_overlap(seed):
    columns, options = generate_training_case(seed, row_count=120)
    override = f"IF {next(iter(columns))} is missing THEN y = {columns['y'][0]}"
    ruleset = rulewood.train(columns, target="y", holdout=0.2, override=override, **options)
    for export_format in ("markdown", "dot", "svg"):
        text = ruleset.export(export_format)
        assert all(rule.id in text for rule in ruleset.rules)
    rectangles = etree.fromstring(ruleset.export("svg").encode()).findall("{*}rect[@rx]")
    assert len(rectangles) == len(ruleset.tree.parent) + 2
    for first, second in combinations(rectangles, 2):
        assert not rectangles_overlap(first, second), (first.attrib, second.attrib)


def test_missing_value_branch_is_shown_when_training_had_no_missing_values():
    long_name = "x" * 80
    ruleset = rulewood.train({long_name: [1, 1, 2, 2, 2], "y": list("aabbb")}, target="y")
    rule = ruleset.decide({long_name: None}).rule
    assert f"| {rule.text} | {long_name} may be missing |" in ruleset.export("markdown")
    for export_format in ("dot", "svg"):
        assert ruleset.export(export_format).count("… or missing") == 1
