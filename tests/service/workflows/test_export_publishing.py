"""Export a version as JSON, and publish it to another store."""

import json
from pathlib import Path

import jsonschema
import pytest

import rulewood
from rulewood_service.app import create_app
from rulewood_service.store.settings import Settings
from rulewood_service.store.versions import writer
from rulewood_service.workflows.export.bundle import build_export_schema
from tests.support import WEATHER, create_test_client, generate_training_case, train_from_columns

PUBLISHED_SCHEMA = json.loads((Path(__file__).parents[3] / "docs/export.schema.json").read_text())
STAGING_URL = "sqlite:///staging.db"
PRODUCTION_URL = "sqlite:///production.db"


@pytest.fixture
def select_store(monkeypatch):
    return lambda url: monkeypatch.setenv("RULEWOOD_DATABASE_URL", url)


@pytest.fixture
def annotated_rule_id(cli, select_store):
    """Export a model to m.json, select an empty store, and return the id of the rule that has annotations."""
    select_store(STAGING_URL)
    train_from_columns(WEATHER, "play")
    rule_id = cli("rules", "m", "--json")[0]["id"]
    cli("rule", "m", rule_id, "--comment", "Checked twice", "--label", "Cloudy", "--mark", "reviewed", "--by", "ann")
    cli("settings", "m", "--private", "humidity", "--fixed", "outlook", "--needs-approval")
    cli("approve", "m", "1", "--by", "bob", "--reason", "Sound")
    cli("export", "m", "--format", "json", "--output", "m.json")
    select_store(PRODUCTION_URL)
    return rule_id


def list_rule_annotations(cli, rule_id):
    annotations = cli("rule", "m", rule_id, "--json")["remarks"]
    return [(annotation["kind"], annotation["text"], annotation["made_by"]) for annotation in annotations]


def snapshot_model(cli, model_name):
    """Return the parts of the model's export, rules, spec and report that do not depend on the store."""
    document = json.loads(cli("export", model_name, "--format", "json"))
    del document["stored"]["summary"]
    del document["stored"]["promotions"]
    return {
        "export": document,
        "rules": cli("rules", model_name, "--json"),
        "spec": cli("spec", model_name),
        "report": cli("report", model_name, "--json")["report"],
    }


def test_published_schema_is_up_to_date():
    jsonschema.Draft202012Validator.check_schema(PUBLISHED_SCHEMA)
    assert build_export_schema() == PUBLISHED_SCHEMA


def test_export_and_publish_round_trip(cli, store_url, select_store):
    for seed in (0, 2, 3, 8):
        columns, options = generate_training_case(seed, row_count=120)
        if seed % 2 == 0:
            columns["w"] = [1 + row % 3 / 7 for row in range(120)]
            options["weight"] = "w"
            options["override"] = f"IF {next(iter(columns))} is missing THEN y = {columns['y'][0]}"
        model_name = f"m{seed}"
        select_store(STAGING_URL)
        train_from_columns(columns, "y", model_name, holdout=0.3, **options)
        cli("export", model_name, "--format", "json", "--output", "m.json")
        jsonschema.validate(json.loads(Path("m.json").read_text()), PUBLISHED_SCHEMA)
        expected = snapshot_model(cli, model_name)
        assert [rule.id for rule in rulewood.load("m.json").rules] == [rule["id"] for rule in expected["rules"]]

        select_store(store_url)
        cli("publish", model_name, "m.json")
        assert snapshot_model(cli, model_name) == expected


def test_publish_copies_annotations_and_settings_but_not_approvals(cli, annotated_rule_id):
    first_version = cli("publish", "m", "m.json", "--json")
    assert first_version["live"]
    assert "made by tester" in first_version["note"]
    assert "approved by bob" in first_version["note"]
    exported_settings = {"labels": {}, "fixed": ["outlook"], "private": ["humidity"], "needs_approval": True}
    assert cli("settings", "m", "--json") == Settings().model_dump() | exported_settings
    annotations = list_rule_annotations(cli, annotated_rule_id)
    assert sorted(annotations) == [
        ("comment", "Checked twice", "ann"),
        ("label", "Cloudy", "ann"),
        ("mark", "reviewed", "ann"),
    ]

    second_version = cli("publish", "m", "m.json", "--json")
    assert not second_version["live"]
    assert list_rule_annotations(cli, annotated_rule_id) == annotations
    assert "needs the approval" in cli("promote", "m", "2", status=1)


def test_publish_keeps_existing_restrictions_and_newer_review_status(cli, annotated_rule_id):
    train_from_columns(WEATHER, "play")
    cli("settings", "m", "--private", "windy")
    cli("rule", "m", annotated_rule_id, "--mark", "questioned")
    document = json.loads(Path("m.json").read_text())
    for labels in ({"windy": "Ours"}, {"windy": "Theirs", "outlook": "Sky"}):
        document["stored"]["settings"]["labels"] = labels
        Path("m.json").write_text(json.dumps(document))
        cli("publish", "m", "m.json")
    settings = cli("settings", "m", "--json")
    assert settings["labels"] == {"windy": "Ours", "outlook": "Sky"}
    assert settings["private"] == ["windy", "humidity"]
    rule = cli("rules", "m", "--json")[0]
    assert rule["mark"] == "questioned"
    assert rule["label"] == "Cloudy"


@pytest.mark.usefixtures("annotated_rule_id")
def test_publish_is_atomic(cli, monkeypatch):
    monkeypatch.setattr(writer, "record_promotion", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cli("publish", "m", "m.json")
    assert cli("models", "--json") == []


def test_publish_accepts_a_reencoded_file_and_strips_its_password(cli, annotated_rule_id):
    document = json.loads(Path("m.json").read_text())
    document["stored"]["spec"]["source"] = "postgresql://me:secret@db/shop"
    document["stored"]["remarks"][0]["made_at"] = "2024-03-01T12:00:00+05:30"
    Path("m.json").write_text(json.dumps(document, indent=1), "utf-16")
    assert cli("publish", "m", "m.json", "--json")["spec"]["source"] == "postgresql://me@db/shop"
    assert cli("rule", "m", annotated_rule_id, "--json")["remarks"][0]["made_at"] == "2024-03-01T06:30:00Z"


@pytest.mark.usefixtures("annotated_rule_id")
def test_corrupt_file_is_rejected_without_creating_a_store(cli):
    text = Path("m.json").read_text()
    corruptions = [
        ('"rulewood":3', '"rulewood":4', "newer release"),
        ("75.0", "76.0", "no longer agree with its tree"),
        ('"target":"play","target_kind"', '"target":"windy","target_kind"', "no longer agrees with its rules"),
        ('"dialect":"sqlite"', '"dialect":"no such"', "source_layout is invalid"),
        ('"number","plain"', '"number","1 = 1"', "source_layout"),
        ('Z","made_by":"ann"', '","made_by":"ann"', "UTC"),
        ("{", "\x80", "not a saved rule set"),
        ('"training":{"counts":', '"training":{"counts":[],"was":', "damaged"),
        (
            '"holdout":null,"calibration"',
            '"holdout":{"counts":[],"weighted":null,"means":null,"spreads":null},"stored"',
            "damaged",
        ),
        ('"weighted":null,"means"', '"weighted":[],"means"', "damaged"),
    ]
    for original, replacement, message in corruptions:
        assert original in text
        Path("m.json").write_text(text.replace(original, replacement))
        assert message in cli("publish", "m", "m.json", status=1)
    assert not Path("production.db").exists()


@pytest.mark.usefixtures("annotated_rule_id")
def test_api_requires_admin_role_to_publish_and_to_export_private_fields(cli):
    def create_auth_headers(role):
        api_key = cli("keys", "create", role, "--role", role, "--json")["key"]
        return {"Authorization": f"Bearer {api_key}"}

    analyst_headers = create_auth_headers("analyst")
    admin_headers = create_auth_headers("admin")
    body = Path("m.json").read_bytes() + b" " * 2**20
    with create_test_client(create_app()) as client:
        publish_path = "/v1/models/m/versions"
        assert client.post(publish_path, content=body, headers=analyst_headers).status_code == 403
        assert client.post(publish_path, content=b"{}", headers=admin_headers).status_code == 422
        assert client.post(publish_path, content=body, headers=admin_headers).json()["created_by"] == "admin"
        response = client.post("/v1/models/m/decide", json={"outlook": "overcast"}, headers=analyst_headers)
        assert response.json()["decision"] == "yes"
        export_path = "/v1/models/m/export?format=json"
        assert client.get(export_path, headers=analyst_headers).status_code == 403
        assert client.get(export_path, headers=admin_headers).status_code == 200
        assert client.get("/v1/export-schema", headers=analyst_headers).json() == PUBLISHED_SCHEMA
