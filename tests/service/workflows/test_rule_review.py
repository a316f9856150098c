"""Searching and annotating rules, and explaining and replaying decisions."""

import pytest

from rulewood_service.app import create_app
from tests.support import WEATHER, create_test_client, train_from_columns

HUMID_RULE_ID = "e58ae8f60c57"
SUNNY_JSON = '{"outlook": "sunny", "humidity": 80}'


@pytest.fixture
def client(store_url):
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        yield client


def search_conditions(client, query):
    """Return the condition text of each rule that the query string selects."""
    rules = client.get(f"/v1/models/m/rules?{query}").json()["items"]
    return [rule["text"].removeprefix("IF ").partition(" THEN")[0] for rule in rules]


def test_rules_are_searched_filtered_and_sorted(cli, client):
    for query in ("outcome=no&field=humidity", f"search={HUMID_RULE_ID}", "search=SUNNY+%3E"):
        assert search_conditions(client, query) == ["outlook = sunny AND humidity > 75"]
    for query in ("sort=rows&limit=1", "min_rows=4"):
        assert search_conditions(client, query) == ["outlook = overcast"]
    for query in ("max_precision=0.9", "search=%25", "only=worse", "only=reviewed"):
        assert search_conditions(client, query) == []

    cli("rule", "m", HUMID_RULE_ID, "--mark", "reviewed", "--comment", "Checked")
    assert len(search_conditions(client, "only=reviewed")) == 1
    assert len(search_conditions(client, "only=unmarked")) == 4
    assert len(search_conditions(client, "only=thin")) == 5
    assert [rule["id"] for rule in cli("rules", "m", "--only", "reviewed", "--json")] == [HUMID_RULE_ID]
    assert client.get("/v1/health").json()[0]["reviewed_rules"] == 1


def test_annotations_persist_across_versions_and_appear_in_explanations(cli, client):
    client.post(f"/v1/models/m/rules/{HUMID_RULE_ID}/remarks", json={"kind": "label", "text": "A close day"})
    cli("settings", "m", "--label", "humidity=Too humid", "--fixed", "outlook")
    cli("edit", "m", "--collapse", "2")
    explanation = client.post("/v1/models/m/explain?version=2", content=SUNNY_JSON).json()
    assert explanation["decision_id"] == "1"
    assert explanation["reasons"] == ["A close day", "outlook = sunny", "Too humid"]
    changes = [change for alternative in explanation["alternatives"] for change in alternative["changes"]]
    assert [change["field"] for change in changes] == ["humidity"]
    assert cli("rule", "m", HUMID_RULE_ID, "--rows", "2", "--json")["versions"] == [1, 2]


def test_dry_runs_are_not_logged_and_a_logged_record_replays_on_any_version(cli, client):
    assert client.post("/v1/models/m/try", content=SUNNY_JSON).json()["decision"] == "no"
    assert "would be" in cli("explain", "m", SUNNY_JSON, "--try")
    assert client.get("/v1/decisions").json() == []

    cli("decide", "m", SUNNY_JSON)
    cli("edit", "m", "--threshold", "5=82")
    assert client.get("/v1/decisions/1/replay?version=1").json()["decision"] == "no"
    assert client.get("/v1/decisions/1/replay?version=2").json()["decision"] == "yes"
    assert cli("decisions", "1", "--replay", "2", "--json")["decision"] == "yes"
    assert len(cli("decisions", "--json")) == 1
