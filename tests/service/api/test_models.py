"""The read-only endpoints: models, versions, rules, JSON Schema and the API documentation."""

import re

import jsonschema
import pytest

from rulewood_service.app import create_app
from tests.service.api.problem_details import assert_problem
from tests.support import WEATHER, convert_to_records, create_test_client, train_from_columns


@pytest.fixture
def client():
    """A client of the default SQLite store, or of `store_url` if the test requests that fixture first."""
    train_from_columns({"day": list(range(14))} | WEATHER, "play", "weather", key="day")
    with create_test_client(create_app()) as client:
        yield client


@pytest.mark.parametrize(
    "path", ["decisions/9", "decisions/x", f"decisions/{10**30}", "models/%00/rules", "models/x/versions", "x"]
)
def test_unknown_resource_returns_404(store_url, client, path):
    assert_problem(client.get(f"/v1/{path}"), 404)


def test_models_versions_history_and_rules_are_listed(store_url, client):
    assert [model["name"] for model in client.get("/v1/models").json()["items"]] == ["weather"]
    assert client.get("/v1/models/weather").json()["report"]["evaluation"]["method"] == "cross-validation"
    assert client.get("/v1/models/weather/versions").json()["items"][0]["live"] is True
    assert client.get("/v1/models/weather/history").json()["items"][0]["made_by"] == "tester"

    page = client.get("/v1/models/weather/rules?offset=4&limit=3").json()
    assert (page["total"], page["version"]) == (5, 1)
    [last_rule] = page["items"]
    assert last_rule["where"].endswith('AND ("humidity" > 75 OR "humidity" IS NULL)')

    problem = assert_problem(client.get("/v1/models/weather/rules?limit=0"), 422)
    assert problem["errors"][0]["field"] == "limit"


def test_model_json_schema_accepts_only_valid_records(client):
    validator = jsonschema.Draft202012Validator(client.get("/v1/models/weather/schema").json())
    validator.check_schema(validator.schema)
    for valid_record in [*convert_to_records(WEATHER), {"outlook": "foggy", "humidity": None}]:
        validator.validate(valid_record)
    for invalid_record in [{}, {"humidity": "x"}, {"outlook": []}]:
        assert not validator.is_valid(invalid_record)


def test_responses_match_the_openapi_document(client):
    document = client.get("/openapi.json").json()
    sunny_record = {"outlook": "sunny", "humidity": 80}
    for path, body, expected_status in (
        ("/v1/models/{model}/decide", sunny_record, 200),
        ("/v1/models/{model}/decide", {"windy": None}, 200),
        ("/v1/models/{model}/decide", {}, 422),
        ("/v1/models/{model}/decide/batch", [sunny_record, {}], 200),
    ):
        response = client.post(path.format(model="weather"), json=body)
        assert response.status_code == expected_status
        documented_response = document["paths"][path]["post"]["responses"][str(expected_status)]
        schema = documented_response["content"][response.headers["content-type"]]["schema"]
        jsonschema.validate(response.json(), schema | {"components": document["components"]})


def test_api_docs_load_only_local_assets(client):
    asset_urls = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(asset_urls) >= 3
    for url in asset_urls:
        assert url.startswith("/")
        assert client.get(url).is_success
