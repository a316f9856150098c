"""Manual changes, and the promotions that would drop them or bring them back."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

import rulewood
from rulewood.model import Pins
from rulewood_service.app import create_app
from rulewood_service.workflows.registry.manual_changes import Attribution, derive_manual_changes
from tests.service.store.test_released_formats import restore_dump
from tests.support import WEATHER, create_test_client, run_sql, train_from_columns, train_from_source, write_table

HUMID_RULE_ID = "e58ae8f60c57"
WINDY_OVERRIDE = "IF windy = true THEN play = no"
HUMID_OVERRIDE = "IF humidity > 90 THEN play = no"
THRESHOLD_DESCRIPTION = "threshold of humidity changed from 75 to 82 where outlook = sunny"


@pytest.fixture
def client():
    """A client of a SQLite store, whose model has one version."""
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        yield client


def extract_token(message):
    return re.search(r"set confirm to (\w+)", message)[1]


def read_hidden_inputs(client, url):
    return dict(re.findall(r'<input type="hidden" name="(token|confirmed|live)" value="(\w+)"', client.get(url).text))


def apply_overrides(cli, *overrides):
    Path("overrides.txt").write_text("\n".join(overrides))
    return cli("overrides", "m", "--apply", "overrides.txt", "--json")


def test_manual_changes_keep_their_identity_and_author_when_nodes_are_renumbered(cli, client):
    edited = cli("edit", "m", "--threshold", "5=82", "--by", "ann", "--reason", "Policy", "--json")
    assert edited["note"] == f"Policy: {THRESHOLD_DESCRIPTION}"
    cli("edit", "m", "--collapse", "2", "--override", WINDY_OVERRIDE, "--by", "bob")
    detail = client.get("/v1/models/m?version=3").json()
    assert (detail["parent"], detail["state"]) == (2, "pending")
    override, threshold, collapse = detail["manual_changes"]
    assert threshold == edited["manual_changes"][0] | {"node": 3}
    assert (threshold["made_by"], threshold["reason"], threshold["version"]) == ("ann", "Policy", 2)
    assert (override["description"], override["made_by"]) == (f"override {WINDY_OVERRIDE}", "bob")
    assert collapse["description"] == "rules where outlook = rainy collapsed into one"


def test_manual_change_keeps_its_identity_when_a_category_joins_its_branch():
    def derive_changes(regions, parent_changes, author):
        columns = {"region": regions * 20, "y": [region == "west" for region in regions] * 20}
        model = rulewood.train(columns, "y", algorithm="cart").tree_model
        attribution = Attribution(len(parent_changes) + 1, author, datetime.now(UTC), "")
        return derive_manual_changes(model, Pins(outcomes=(1,)), parent_changes, None, attribution)

    [original] = derive_changes(["east", "west"], [], "ann")
    [inherited] = derive_changes(["centre", "east", "west"], [original], "bob")
    assert inherited == original.model_copy(update={"location": ("region = centre",)})


def test_promotion_that_loses_a_threshold_edit_needs_confirmation(cli, client):
    cli("edit", "m", "--threshold", "5=82", "--by", "ann")
    cli("promote", "m", "2")
    cli("train", "m")
    cli("train", "m")
    message = cli("promote", "m", "4", status=1)
    assert f'It drops "{THRESHOLD_DESCRIPTION}" (by ann in version 2)' in message
    assert client.post("/v1/models/m/versions/4/promote").status_code == 409
    assert client.get("/v1/models/m/versions/4/plan").json()["token"] == extract_token(message)
    cli("promote", "m", "3", "--confirm", extract_token(message), status=1)
    cli("promote", "m", "4", "--confirm", extract_token(message))
    assert THRESHOLD_DESCRIPTION in cli("history", "m", "--json")[-1]["reason"]


def test_edits_of_the_live_version_need_no_confirmation(cli, client):
    edits = [
        ("--outcome", f"{HUMID_RULE_ID}=yes"),
        ("--threshold", "5=82"),
        ("--threshold", "5=87"),
    ]
    for number, edit in enumerate(edits, 2):
        cli("edit", "m", *edit)
        assert cli("promote", "m", str(number), "--json")["conflicts"] == []
    assert "to 87" in cli("rollback", "m", "--json")["conflicts"][0]["message"]


def test_training_after_a_pending_edit_does_not_hide_the_loss_of_the_live_change(cli, client):
    cli("edit", "m", "--threshold", "5=82")
    cli("promote", "m", "2")
    cli("edit", "m", "--collapse", "5")
    cli("train", "m")
    assert THRESHOLD_DESCRIPTION in cli("promote", "m", "4", status=1)


def test_removing_and_reordering_overrides_are_manual_changes(cli, client):
    apply_overrides(cli, WINDY_OVERRIDE, HUMID_OVERRIDE)
    apply_overrides(cli, HUMID_OVERRIDE, WINDY_OVERRIDE)
    cli("promote", "m", "3")
    assert "order of the overrides" in cli("promote", "m", "2", status=1)
    assert apply_overrides(cli, HUMID_OVERRIDE)["note"] == f"removal of override {WINDY_OVERRIDE}"
    cli("train", "m")
    cli("promote", "m", "5")
    assert f"removal of override {WINDY_OVERRIDE}" in cli("promote", "m", "3", status=1)


def test_training_with_an_older_spec_keeps_overrides_or_is_refused_by_name(cli, client):
    cli("edit", "m", "--override", WINDY_OVERRIDE)
    Path("spec.toml").write_text(cli("spec", "m", "--version", "2"))
    cli("edit", "m", "--override", HUMID_OVERRIDE, "--by", "ann")
    cli("promote", "m", "3")
    trained = cli("train", "m", "--spec", "spec.toml", "--json")
    assert trained["spec"]["options"]["override"] == [WINDY_OVERRIDE, HUMID_OVERRIDE]
    assert trained["manual_changes"][1]["made_by"] == "ann"
    options = ["--override", "if windy = TRUE then no", "--override", "IF outlook = foggy THEN no"]
    message = cli("train", "m", *options, status=1)
    assert HUMID_OVERRIDE in message
    assert WINDY_OVERRIDE not in message
    assert len(cli("train", "m", *options, "--override", HUMID_OVERRIDE, "--json")["manual_changes"]) == 3


@pytest.mark.parametrize("method", ["edit", "publish"])
def test_author_of_a_rejected_edit_cannot_approve_a_version_that_contains_it(cli, client, method):
    cli("settings", "m", "--needs-approval")
    cli("edit", "m", "--threshold", "5=82", "--by", "ann")
    cli("reject", "m", "2", "--by", "cy")
    if method == "edit":
        cli("edit", "m", "--version", "2", "--collapse", "2", "--by", "bob")
    else:
        cli("export", "m", "--version", "2", "--format", "json", "--output", "rules.json")
        cli("publish", "m", "rules.json", "--by", "bob")
    assert "ann is an author" in cli("approve", "m", "3", "--by", "ann", status=1)
    cli("approve", "m", "3", "--by", "cy")
    message = cli("promote", "m", "3", status=1)
    assert f'brings back "{THRESHOLD_DESCRIPTION}" (by ann in version 2), which cy rejected' in message
    cli("promote", "m", "3", "--confirm", extract_token(message))


def test_approval_expires_when_the_version_would_drop_a_newer_change(cli, client):
    cli("settings", "m", "--needs-approval")
    cli("edit", "m", "--collapse", "2", "--by", "ann")
    cli("approve", "m", "2", "--by", "cy")
    cli("edit", "m", "--version", "1", "--despite", "2", "--threshold", "5=82", "--by", "bob")
    cli("approve", "m", "3", "--by", "cy")
    cli("promote", "m", "3")
    assert "needs a new approval" in cli("promote", "m", "2", status=1)
    cli("approve", "m", "2", "--by", "cy")
    cli("promote", "m", "2", "--confirm", extract_token(cli("promote", "m", "2", status=1)))


def test_stale_page_is_refused_and_names_the_change(cli, client):
    def submit_form(action, inputs):
        return client.post("/models/m/ruling?version=2", data={"action": action, "reason": "Due", **inputs})

    cli("edit", "m", "--collapse", "2", "--by", "ann")
    stale_inputs = read_hidden_inputs(client, "/models/m/compare?version=2")
    cli("edit", "m", "--threshold", "3=82", "--by", "bob")
    cli("promote", "m", "3")
    for action in ("promote", "approved"):
        response = submit_form(action, stale_inputs)
        assert response.status_code == 409
        assert THRESHOLD_DESCRIPTION in html.unescape(response.text)

    inputs = read_hidden_inputs(client, "/models/m/compare?version=2")
    assert submit_form("promote", inputs).status_code == 409
    assert submit_form("promote", inputs | {"confirmed": "on"}).is_success
    inputs = read_hidden_inputs(client, "/models/m/history")
    assert [submit_form("rollback", inputs).status_code for _ in range(2)] == [200, 409]
    assert client.get("/v1/models/m").json()["version"] == 3


@pytest.mark.parametrize("action", ["approve", "promote"])
def test_concurrent_double_click_takes_effect_once(store_url, cli, client, action):
    cli("edit", "m", "--collapse", "2")
    body = {"confirm": client.get("/v1/models/m/versions/2/plan").json()["token"]}
    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda _: client.post(f"/v1/models/m/versions/2/{action}", json=body), range(2)))
    assert sorted(response.status_code for response in responses) == [200, 409]
    assert len(client.get("/v1/models/m/events").json()) == 2


def test_history_shows_a_promotion_while_approval_was_off(cli, client):
    cli("settings", "m", "--needs-approval", "--by", "admin")
    cli("train", "m")
    cli("settings", "m", "--needs-approval=false", "--by", "admin")
    cli("promote", "m", "2")
    for _ in range(2):
        cli("settings", "m", "--needs-approval", "--by", "admin")
    events = client.get("/v1/models/m/events").json()
    assert [event["action"] for event in events] == ["promote", "settings", "settings", "promote", "settings"]
    assert events[2]["changes"] == [{"name": "needs_approval", "before": True, "after": False}]
    assert [event["reason"] for event in cli("history", "m", "--json")] == [event["reason"] for event in events]
    assert "needs_approval changed from true to false" in client.get("/models/m/history").text


def test_labels_and_comments_carry_over_once_and_the_review_status_does_not(cli, client):
    def list_annotation_texts(version):
        rules = client.get(f"/v1/models/m/rules?version={version}&field=humidity").json()["items"]
        annotations = client.get(f"/v1/models/m/rules/{rules[-1]['id']}/remarks").json()
        return sorted(annotation["text"] for annotation in annotations)

    cli("rule", "m", HUMID_RULE_ID, "--label", "Humid", "--comment", "Checked", "--mark", "reviewed")
    cli("edit", "m", "--threshold", "5=82")
    assert list_annotation_texts(2) == ["Checked", "Humid"]
    cli("edit", "m", "--threshold", "5=75")
    assert list_annotation_texts(3) == ["Checked", "Humid", "reviewed"]
    cli("edit", "m", "--outcome", f"{HUMID_RULE_ID}=yes")
    cli("rule", "m", HUMID_RULE_ID, "--comment", "Added later")
    cli("promote", "m", "4")
    assert list_annotation_texts(4) == ["Added later", "Checked"]


def test_gate_waits_only_if_the_candidate_drops_a_manual_change(cli):
    source_url = "sqlite:///source.db"
    values = [*range(20), *range(60, 80)] * 30
    regions = ["east"] * 600 + ["west"] * 600
    targets = [
        "high" if value > 10 and region == "east" else "low" for value, region in zip(values, regions, strict=True)
    ]
    write_table(source_url, "t", {"id": list(range(1200)), "x": values, "region": regions, "y": targets}, "id")
    train_from_source(source_url, "t", "y", algorithm="cart", split_by="row")
    cli("settings", "m", "--promotion", "automatic", "--tolerance", "0.05")
    [(node,)] = run_sql("sqlite:///rulewood.db", "SELECT node FROM rulewood_nodes WHERE field = 'x'")
    override = "IF region IN (centre, west) AND x = 0 THEN low"
    cli("edit", "m", "--threshold", f"{node}=10.25", "--override", override, "--by", "ann")
    cli("promote", "m", "2")

    # The new category changes the canonical text of the override. The load is representative, for the data checks.
    run_sql(source_url, "INSERT INTO t SELECT id + 2000, x, region, y FROM t WHERE id % 7 = 0")
    run_sql(source_url, "UPDATE t SET region = 'Centre' WHERE id > 3150")
    assert cli("retrain", "m", "--json")["live"]
    edited, retrained = (cli("report", "m", "--version", number, "--json")["manual_changes"] for number in "23")
    assert [change["id"] for change in retrained] == [change["id"] for change in edited]
    assert 'It drops "threshold of x changed from' in cli("retrain", "m", "--fresh", "--json", status=3)["message"]


@pytest.mark.parametrize("revision", ["0002", "0003"])
def test_versions_of_a_released_store_get_a_lineage(store_url, cli, revision):
    restore_dump(revision, store_url)
    edited, retrained = (cli("report", "review", "--version", number, "--json") for number in "23")
    assert (edited["parent"], retrained["parent"]) == (1, 2)
    for version in (edited, retrained):
        attributions = [(change["kind"], change["version"], change["reason"]) for change in version["manual_changes"]]
        assert attributions == [("override", 2, "New channel"), ("outcome", 2, "New channel")]


def test_edit_from_before_pins_were_recorded_is_an_untracked_change(store_url, cli):
    restore_dump("0001", store_url)
    changes = cli("report", "review", "--version", "2", "--json")["manual_changes"]
    assert [change["kind"] for change in changes] == ["override", "untracked"]


def test_rolled_back_trained_version_and_its_edit_need_confirmation(cli, client):
    cli("train", "m")
    cli("edit", "m", "--threshold", "5=82")
    cli("promote", "m", "2")
    cli("rollback", "m", "--by", "cy")
    for number in ("2", "3"):
        message = cli("promote", "m", number, status=1)
        assert "It brings back the rules of version 2, which cy rolled back." in message
    cli("promote", "m", "3", "--confirm", extract_token(message))
    cli("edit", "m", "--threshold", "5=87")
    assert cli("promote", "m", "4", "--json")["conflicts"] == []


def test_rollback_expires_an_earlier_approval(cli, client):
    cli("settings", "m", "--needs-approval")
    cli("train", "m")
    cli("approve", "m", "2", "--by", "bob")
    cli("promote", "m", "2")
    cli("rollback", "m")
    token = client.get("/v1/models/m/versions/2/plan").json()["token"]
    assert "approv" in cli("promote", "m", "2", "--confirm", token, status=1)
    cli("approve", "m", "2", "--by", "bob")
    token = client.get("/v1/models/m/versions/2/plan").json()["token"]
    cli("promote", "m", "2", "--confirm", token)


def test_training_keeps_the_order_of_overrides(cli, client):
    apply_overrides(cli, WINDY_OVERRIDE, HUMID_OVERRIDE)
    swapped_arguments = ["--override", HUMID_OVERRIDE, "--override", WINDY_OVERRIDE]
    cli("train", "m", *swapped_arguments)
    changes = client.get("/v1/models/m?version=3").json()["manual_changes"]
    assert [change["value"] for change in changes] == [WINDY_OVERRIDE, HUMID_OVERRIDE]
    message = cli("train", "m", *swapped_arguments, "--override", "IF outlook = rainy THEN no", status=1)
    assert "changes the order of the overrides" in message


def test_reordering_overrides_without_an_edit_is_a_manual_change():
    def derive_changes(overrides, parent_changes, author):
        model = rulewood.train(WEATHER, "play", override=overrides).tree_model
        return derive_manual_changes(model, None, parent_changes, None, Attribution(1, author, datetime.now(UTC), ""))

    parent_changes = derive_changes([WINDY_OVERRIDE, HUMID_OVERRIDE], [], "ann")
    changes = derive_changes([HUMID_OVERRIDE, WINDY_OVERRIDE], parent_changes, "bob")
    assert [change.made_by for change in changes if change.kind == "override_order"] == ["bob"]


def test_retained_rule_is_attributed_to_the_threshold_change(cli):
    train_from_columns({"x": list(range(100)), "y": ["good"] * 30 + ["bad"] * 70}, "y", algorithm="c45", holdout=0)
    edited = cli("edit", "m", "--threshold", "0=89", "--by", "ann", "--reason", "Policy", "--json")
    assert edited["manual_changes"][0]["retained_nodes"] == [1]
    with create_test_client(create_app()) as client:
        page = client.get("/models/m/rules?version=2").text
    for text in (
        page,
        cli("rules", "m", "--version", "2"),
        cli("export", "m", "--version", "2", "--format", "markdown"),
    ):
        assert "outcome kept below a threshold set by ann: Policy" in text


@pytest.mark.parametrize("edit", [("--outcome", f"{HUMID_RULE_ID}=yes"), ("--threshold", "5=82"), ("--collapse", "5")])
def test_collapsing_an_ancestor_of_a_live_change_needs_confirmation(cli, client, edit):
    [change] = cli("edit", "m", *edit, "--by", "ann", "--json")["manual_changes"]
    cli("promote", "m", "2")
    assert f"removal of {change['description']}" in cli("edit", "m", "--collapse", "0", "--json")["note"]
    message = cli("promote", "m", "3", status=1)
    assert f'It drops "{change["description"]}" (by ann in version 2)' in message
    cli("promote", "m", "3", "--confirm", extract_token(message))


def test_collapsing_the_node_of_a_live_threshold_needs_confirmation(cli, client):
    cli("edit", "m", "--threshold", "5=82")
    cli("promote", "m", "2")
    cli("edit", "m", "--collapse", "5")
    assert THRESHOLD_DESCRIPTION in cli("promote", "m", "3", status=1)


@pytest.mark.parametrize(
    ("live_condition", "earlier_conditions", "is_shadowed"),
    [
        ("humidity < 80", ["humidity > 0"], True),
        ("humidity < 30", ["humidity > 0"], True),
        ("humidity < 80", ["humidity <= 70", "humidity > 70"], True),
        ("humidity < 80", ["humidity > 70"], False),
        ("humidity < 30", ["humidity > 40"], False),
        ("humidity < 80", ["windy = true"], False),
    ],
)
def test_shadowing_a_live_override_needs_confirmation(cli, client, live_condition, earlier_conditions, is_shadowed):
    live_override = f"IF {live_condition} THEN play = no"
    apply_overrides(cli, live_override)
    cli("promote", "m", "2")
    apply_overrides(cli, *(f"IF {condition} THEN yes" for condition in earlier_conditions), live_override)
    message = cli("promote", "m", "3", status=int(is_shadowed))
    assert (f'It disables "override {live_override}"' in message) == is_shadowed


@pytest.mark.parametrize(
    ("override", "is_equivalent"),
    [
        ("IF humidity <= 79 THEN approve", True),
        ("IF humidity < 80 THEN yes", True),
        ("IF humidity < 80 AND humidity IS NOT MISSING AND windy IS NOT MISSING THEN approve", True),
        ("IF humidity <= 80 THEN approve", False),
        ("IF humidity < 80 THEN decline", False),
    ],
)
def test_rejected_override_is_recognized_in_an_equivalent_form(cli, override, is_equivalent):
    train_from_columns(WEATHER, "play", positive="no", band={"approve": 0, "decline": 0.5})
    cli("edit", "m", "--override", "IF humidity < 80 THEN approve", "--by", "ann")
    cli("reject", "m", "2", "--by", "bob", "--reason", "Too lax")
    cli("edit", "m", "--version", "1", "--override", override, "--by", "cy")
    assert ("which bob rejected" in cli("promote", "m", "3", status=int(is_equivalent))) == is_equivalent
    cli("settings", "m", "--needs-approval")
    cli("approve", "m", "3", "--by", "ann", status=int(is_equivalent))


@pytest.mark.parametrize("name", ["Bob", "bob "])
def test_author_cannot_approve_under_another_spelling(cli, client, name):
    cli("settings", "m", "--needs-approval")
    cli("edit", "m", "--collapse", "2", "--by", "bob")
    assert "is an author of version 2" in cli("approve", "m", "2", "--by", name, status=1)
