"""Masking of private fields in the API, the pages, the command line and exports."""

import csv
import io
import re
from itertools import product
from pathlib import Path
from random import Random

import pytest

from rulewood import train
from rulewood.core import FrozenModel
from rulewood.data import Role
from rulewood_service.app import create_app
from rulewood_service.store.database import Store
from rulewood_service.store.events import record_event
from rulewood_service.workflows.privacy import find_private_rule_ids
from tests.service.workflows.traffic import generate_traffic, post_decisions
from tests.support import (
    WEATHER,
    create_test_client,
    load_stored_rules,
    run_sql,
    train_from_columns,
    train_orders_model,
)

HUMID_RULE_ID = "e58ae8f60c57"
MASK = "•••"


@pytest.fixture
def auth_headers(cli):
    """Map a role to the headers that authenticate with a key of that role."""
    train_from_columns({"day": list(range(1, 15))} | WEATHER, "play", key="day")
    keys = {role: cli("keys", "create", role, "--role", role, "--json")["key"] for role in ("analyst", "admin")}
    return {role: {"Authorization": f"Bearer {key}"} for role, key in keys.items()}


@pytest.fixture
def analyst_client(auth_headers):
    with create_test_client(create_app(), "192.0.2.1") as client:
        client.follow_redirects = False
        client.headers.update(auth_headers["analyst"])
        yield client


def test_private_values_are_stored_but_masked_in_every_output(cli, analyst_client, auth_headers):
    settings_path = "/v1/models/m/settings"
    assert analyst_client.patch(settings_path, json={"private": ["humidity"]}).status_code == 403
    settings = {"private": ["humidity", "outlook"]}
    assert analyst_client.patch(settings_path, json=settings, headers=auth_headers["admin"]).is_success
    for record in ({"outlook": "sunny", "humidity": 777.25}, {"outlook": "777.25"}):
        assert analyst_client.post("/v1/models/m/decide", json=record).is_success
    assert "777.25" in str(run_sql("sqlite:///rulewood.db", "SELECT record FROM rulewood_decisions"))

    cli("edit", "m", "--outcome", f"{HUMID_RULE_ID}=yes")
    urls = [
        "/decisions",
        "/decisions/1",
        "/decisions/2",
        "/decisions/1?version=2",
        f"/models/m/rules/{HUMID_RULE_ID}/rows",
        "/models/m/compare/effect?version=2&against=1",
        "/v1/decisions",
        "/v1/decisions/1",
        "/v1/decisions/2",
        "/v1/decisions/1/replay",
        f"/v1/models/m/rules/{HUMID_RULE_ID}/rows",
        "/v1/models/m/diff/decisions?a=1&b=2",
    ]
    outputs = [analyst_client.get(url).text for url in urls]
    outputs.append(cli("decisions", "1"))
    outputs.append(cli("diff", "m", "1", "2"))
    for output in outputs:
        assert MASK in output
        # 85 and 95 are humidity values of the training rows that the edited rule matches.
        assert not re.search(r"777\.25|[>:] ?(85|95)\s*[<,]", output)

    assert "sunny" not in analyst_client.get("/v1/decisions/1/replay").text
    schema_response = analyst_client.get("/v1/models/m/schema")
    assert schema_response.is_success
    assert not re.search("sunny|96", schema_response.text)

    Path("new.csv").write_text("outlook,humidity,windy\nsunny,secret,true\nsunny,1,true\n")
    error_response = analyst_client.post("/v1/models/m/decide", json={"humidity": "secret"})
    score_summary = cli("score", "m", "--source", "new.csv", "--output", "out.csv", "--json")
    for output in (error_response.text, str(score_summary), Path("out.csv").read_text()):
        assert "a finite number" in output
        assert "secret" not in output


def test_log_search_does_not_match_a_private_key(cli):
    train_orders_model()
    search_url = "/v1/decisions?key=1000001&limit=1"
    with create_test_client(create_app()) as client:
        post_decisions(client, generate_traffic(3))
        assert len(client.get(search_url).json()) == 1
        cli("settings", "m", "--private", "id")
        response = client.get(search_url)
    assert response.json() == []
    assert response.links == {}


def test_log_export_masks_private_fields_and_escapes_formulas(cli):
    train_from_columns({"x": [1, 1, 2, 2], "y": ["=1+1", "=1+1", "b", "b"]}, "y")
    cli("settings", "m", "--private", "x", "--private", "y")
    with create_test_client(create_app()) as client:
        post_decisions(client, [{"x": 1, "y": "b"}], with_actuals=True)
    [row] = csv.DictReader(io.StringIO(cli("decisions", "--export", "csv")))
    assert row["decision"] == "'=1+1"
    assert row["actual"] == MASK
    assert row["record"] == '{"x":"•••"}'


def make_private(client, auth_headers, *names):
    assert client.patch("/v1/models/m/settings", json={"private": names}, headers=auth_headers["admin"]).is_success


def preview_edit(client, headers=None, version=1, **edit):
    return client.post("/v1/models/m/edits/preview", json={"version": version, "edit": edit}, headers=headers)


def test_logged_decision_does_not_identify_its_private_rule(cli, analyst_client, auth_headers):
    for outlook in ("sunny", "overcast"):
        analyst_client.post("/v1/models/m/decide", json={"outlook": outlook, "humidity": 90})
    make_private(analyst_client, auth_headers, "humidity")
    for url in ("/decisions", "/decisions/1", "/v1/decisions", "/v1/decisions/1", "/v1/decisions/1/replay", "/v1/log"):
        response = analyst_client.get(url)
        assert response.is_success
        assert HUMID_RULE_ID not in response.text
    assert HUMID_RULE_ID not in cli("decisions") + cli("decisions", "1")
    masked = analyst_client.get("/v1/decisions/1/replay").json()
    assert (masked["decision"], masked["confidence"], masked["path"], masked["masked"]) == ("no", None, [], True)
    for url in ("/decisions", "/v1/decisions", "/v1/log"):
        assert analyst_client.get(url, params={"rule": HUMID_RULE_ID}).status_code == 403

    # The second record's rule tests only `outlook`, but its alternatives depend on `humidity`.
    public = analyst_client.get("/v1/decisions/2/replay").json()
    assert (public["reasons"], public["alternatives"]) == (["outlook = overcast"], [])
    assert len(analyst_client.get("/v1/decisions", params={"rule": public["rule"]["id"]}).json()) == 1


def test_edited_outcome_does_not_identify_the_records_of_a_private_rule(cli, analyst_client, auth_headers):
    analyst_client.post("/v1/models/m/decide", json={"day": 99, "outlook": "sunny", "humidity": 90})
    make_private(analyst_client, auth_headers, "humidity")
    effect = preview_edit(analyst_client, outcomes={HUMID_RULE_ID: "yes"}).json()["effect"]
    examples = [example for changes in effect.values() for shift in changes["shifts"] for example in shift["examples"]]
    rows = analyst_client.get(f"/v1/models/m/rules/{HUMID_RULE_ID}/rows").json()
    assert (len(examples), len(rows)) == (4, 3)
    assert {value for record in examples + rows for value in record.values()} == {MASK}

    cli("edit", "m", "--outcome", f"{HUMID_RULE_ID}=yes")
    replay_url = "/v1/decisions/1/replay?version=2"
    assert analyst_client.get(replay_url).status_code == 403
    assert analyst_client.get(replay_url, headers=auth_headers["admin"]).json()["decision"] == "yes"


def test_only_an_admin_writes_a_condition_on_a_private_field(cli, analyst_client, auth_headers):
    make_private(analyst_client, auth_headers, "humidity")
    humidity_node = next(rule.node for rule in load_stored_rules() if rule.id == HUMID_RULE_ID) - 2
    edits = [
        {"overrides": ["IF humidity = 85 THEN yes"]},
        {"overrides": ['IF windy = true AND 84 < " HUMIDITY" <= 85 THEN yes']},
        {"thresholds": {humidity_node: 86}},
        {
            "overrides": ["IF outlook = sunny AND windy = true THEN yes"]
        },  # The rules of these two rows each lose a count.
    ]
    for edit in edits:
        assert preview_edit(analyst_client, **edit).status_code == 403
        assert analyst_client.post("/v1/models/m/edits", json={"version": 1, "edit": edit}).status_code == 403
        assert preview_edit(analyst_client, auth_headers["admin"], **edit).is_success
    assert "only an admin" in analyst_client.post("/models/m/edit", data={"overrides": "IF humidity = 85 THEN no"}).text
    assert preview_edit(analyst_client, overrides=["IF humidity"]).status_code == 422

    cli("edit", "m", "--override", "IF humidity >= 96 THEN no")
    overrides = ["IF humidity >= 96 THEN yes", "IF windy = false THEN no"]
    assert preview_edit(analyst_client, version=2, overrides=overrides).is_success


def test_out_of_range_note_has_rounded_limits(cli):
    train_from_columns(WEATHER, "play")
    cli("settings", "m", "--private", "humidity")

    def list_notes(humidity):
        record = f'{{"outlook": "sunny", "humidity": {humidity}}}'
        return [note["message"] for note in cli("decide", "m", record, "--json")["notes"]]

    # The training range is 65 to 96, so the exact limits are 49.5 and 111.5.
    assert list_notes(40) == list_notes(120) == []
    assert list_notes(39) == list_notes(121) == ["humidity is far outside the range seen in training."]


def test_drift_alert_is_masked_if_its_field_becomes_private(analyst_client, auth_headers):
    class AlertDetail(FrozenModel):
        version: int = 1
        signals: tuple[dict, ...] = ({"subject": "firing rates", "what": "outlook = sunny"},)

    with Store() as store, store.begin_transaction() as connection:
        record_event(connection, "drift", "key", "m", "outlook = sunny rose", AlertDetail())
    assert "sunny" in analyst_client.get("/v1/events").text
    make_private(analyst_client, auth_headers, "outlook")
    assert "sunny" not in analyst_client.get("/v1/events").text
    assert len(analyst_client.get("/v1/events").json()) == 1


def test_stored_reason_of_an_excluded_column_quotes_no_value():
    reason = "holds formatted text such as $61,234; convert it to a number or date in a query or view"
    role = Role.model_validate({"name": "salary", "role": "left out", "reason": reason})
    assert role.reason == "holds formatted text; convert it to a number or date in a query or view"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": "blend"},
        {"missing": "surrogate"},
        {"override": ["IF a = 1 THEN no", "IF a = 2 AND secret > 7 THEN no"]},
    ],
)
def test_unmasked_rule_is_independent_of_private_values(options):
    random = Random(0)
    rows = [{name: random.randrange(10) for name in ("a", "b", "secret")} for _ in range(300)]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    columns["y"] = ["yes" if row["a"] > 6 or (row["b"] > 3 and row["secret"] > 4) else "no" for row in rows]
    engine = train(columns, "y", **options).engine
    private_rule_ids = find_private_rule_ids(engine, ["secret"])
    assert private_rule_ids
    for a, b in product(range(10), [None, *range(10)]):
        rule_ids = {engine.decide({"a": a, "b": b, "secret": secret})[0]["rule"]["id"] for secret in range(10)}
        assert len(rule_ids) == 1 or rule_ids <= private_rule_ids


def test_suggestion_and_witness_do_not_reveal_the_training_range(cli, analyst_client, auth_headers):
    overrides = ["IF humidity > 1 AND outlook = rainy THEN no", "IF humidity > 2 AND windy = true THEN yes"]
    cli("edit", "m", *(f"--override={override}" for override in overrides))
    make_private(analyst_client, auth_headers, "humidity")
    [overlap] = analyst_client.get("/v1/models/m/overlaps?version=2").json()
    assert overlap["witness"]["humidity"] == MASK
    alternatives = analyst_client.post("/v1/models/m/try", json={"outlook": "sunny"}).json()["alternatives"]
    changes = [change for alternative in alternatives for change in alternative["changes"]]
    assert [change["to"] for change in changes if change["field"] == "humidity"] == [MASK]


def test_live_precision_of_few_actuals_is_masked_if_the_target_is_private(cli, analyst_client):
    decision = cli("decide", "m", '{"outlook": "sunny", "humidity": 90}', "--json")
    actual = {"decision_id": decision["decision_id"], "actual": "yes"}
    assert analyst_client.post("/v1/models/m/actuals", json=actual).is_success
    assert cli("rule", "m", HUMID_RULE_ID, "--json")["rule"]["live"]["correct"] == 0
    assert f"rule={HUMID_RULE_ID}" in analyst_client.get(f"/models/m/rules/{HUMID_RULE_ID}").text

    cli("settings", "m", "--private", "play", "--private", "humidity")
    live_statistics = cli("rule", "m", HUMID_RULE_ID, "--json")["rule"]["live"]
    assert (live_statistics["actuals"], live_statistics["correct"], live_statistics["precision"]) == (1, None, None)
    page = analyst_client.get(f"/models/m/rules/{HUMID_RULE_ID}")
    assert page.is_success
    assert f"rule={HUMID_RULE_ID}" not in page.text
