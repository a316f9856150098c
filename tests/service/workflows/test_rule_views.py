"""Lists, comparisons, reports and exports show actions, unknown values and the authors of manual changes."""

from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree

import pytest
from openpyxl import load_workbook

import rulewood
from rulewood.ruleset import RuleSet
from rulewood_service.app import create_app
from rulewood_service.workflows.editing.diff import compute_rule_changes
from tests.support import create_test_client, train_from_columns

SCORES = list(range(200))
LOANS = {"score": SCORES, "y": ["bad" if score >= 150 and score % 3 == 0 else "good" for score in SCORES]}
OPTIONS = {"algorithm": "cart", "max_rules": 2, "holdout": 0}
BANDS = ["approve=0", "decline=0.1"]
REASON = '=1+1 <b>"policy" | 7</b>'


@pytest.fixture
def client():
    train_from_columns(LOANS, "y", band=BANDS, **OPTIONS)
    with create_test_client(create_app()) as client:
        yield client


def test_rules_are_filtered_and_sorted_by_action(cli, client):
    def list_actions(*options):
        return [rule["action"] for rule in cli("rules", "m", "--json", *options)]

    assert list_actions("--outcome", "decline") == list_actions("--search", "decline") == ["decline"]
    assert list_actions("--outcome", "good") == ["approve", "decline"]
    assert list_actions("--sort", "action") == ["decline", "approve"]
    [rule] = client.get("/v1/models/m/rules?outcome=approve").json()["items"]
    assert rule["unknown_note"] == "score may be missing"
    for path in ("rules", f"rules/{rule['id']}", "tree", "nodes/0"):
        page = client.get(f"/models/m/{path}").text
        assert "score may be missing" in page
        assert "</i>approve" in page
    output = cli("decide", "m", '{"score": 3}')
    assert f"{rule['text']} → approve" in output
    assert "score may be missing" in output


def test_an_override_changes_the_action_of_only_its_rows(cli, client):
    cli("edit", "m", "--override", "IF score < 34 THEN decline")
    comparison = cli("diff", "m", "1", "2", "--json")
    assert (comparison["rules"]["kept"], comparison["rules"]["changed"]) == (2, 0)
    [shift] = comparison["effect"]["source"]["shifts"]
    assert (shift["before"], shift["after"], shift["rows"]) == ("approve", "decline", 34)
    assert "34 of 200 source rows change action" in cli("diff", "m", "1", "2")
    assert "2 learned rules and 1 override" in cli("report", "m", "--version", "2")
    totals = [line.split()[:3] for line in cli("report", "m", "--version", "2").splitlines()]
    assert ["approve", "1", "116"] in totals
    assert ["decline", "2", "84"] in totals


def test_a_rule_that_keeps_its_id_and_changes_its_action_is_a_change():
    before = rulewood.train(LOANS, "y", band=BANDS, **OPTIONS)
    after = rulewood.train(LOANS, "y", band=["approve=0", "decline=0.9"], **OPTIONS)
    changes = compute_rule_changes(before.engine, after.engine)
    [rule] = changes.changed_rules
    assert rule.id == rule.previous.id
    assert rule.list_notes() == ["action: decline → approve"]
    assert changes.format_summary() == "1 rule kept, 0 added, 0 removed, 1 changed"


def test_a_comparison_shows_that_only_the_unknown_branch_moved():
    before = rulewood.train(LOANS, "y", band=BANDS, **OPTIONS)
    unknown_children = before.tree.unknown.copy()
    unknown_children[0] = 2
    tree_model = replace(before.tree_model, tree=replace(before.tree, unknown=unknown_children))
    changes = compute_rule_changes(before.engine, RuleSet(tree_model, None, before.report).engine)
    assert [rule.list_notes() for rule in changes.changed_rules] == [
        ["unknown values: score may be missing → only as written"],
        ["unknown values: only as written → score may be missing"],
    ]


def test_reports_and_exports_name_the_author_and_the_reason(cli, client):
    cli(
        "edit",
        "m",
        "--threshold",
        "0=140",
        "--override",
        "IF score < 5 THEN decline",
        "--by",
        "ana",
        "--reason",
        REASON,
    )
    label = f"threshold set by ana: {REASON}"
    assert label in cli("rules", "m", "--version", "2", "--tree")
    assert f"written by ana: {REASON}" in cli("rules", "m", "--version", "2")
    assert cli("report", "m", "--version", "2").count(REASON) == 2
    for path in ("", "/rules", "/tree", "/nodes/0", "/overrides"):
        page = client.get(f"/models/m{path}?version=2").text
        assert "&lt;b&gt;&#34;policy&#34; | 7" in page
        assert REASON not in page

    def export(export_format):
        return client.get(f"/v1/models/m/export?version=2&format={export_format}")

    assert r'written by ana: =1+1 \<b>"policy" \| 7\</b>' in export("markdown").text
    assert label.replace('"', r"\"") in export("dot").text
    assert label in ElementTree.fromstring(export("svg").content).itertext()
    reason_cells = [row[3] for row in load_workbook(BytesIO(export("xlsx").content))["Manual changes"].rows][1:]
    assert [(cell.value, cell.data_type) for cell in reason_cells] == [(REASON, "s")] * 2
