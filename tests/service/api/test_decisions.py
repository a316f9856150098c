"""The decide endpoints: responses, the decision log, input validation and loopback-only access."""

import json

import pytest

from rulewood_service.api.middleware.policies import MAX_BODY_BYTES
from rulewood_service.app import create_app
from rulewood_service.workflows.decisions.model_cache import MAX_BATCH_SIZE
from tests.service.api.problem_details import assert_problem
from tests.support import (
    WEATHER,
    convert_to_records,
    create_test_client,
    run_sql,
    train_from_columns,
    train_from_source,
    write_table,
)

DECIDE_PATH = "/v1/models/weather/decide"
BATCH_PATH = f"{DECIDE_PATH}/batch"
SUNNY_RECORD = {"outlook": "sunny", "humidity": 80}


@pytest.fixture
def client():
    """A client of the default SQLite store, or of `store_url` if the test requests that fixture first."""
    train_from_columns({"day": list(range(14))} | WEATHER, "play", "weather", key="day")
    with create_test_client(create_app()) as client:
        yield client


def test_decide_returns_the_decision_rule_and_path(store_url, client):
    assert client.post(DECIDE_PATH, json=SUNNY_RECORD).json() == {
        "decision_id": "1",
        "model": "weather",
        "version": 1,
        "decision": "no",
        "confidence": pytest.approx(0.743, abs=1e-3),
        "probabilities": pytest.approx({"no": 0.743, "yes": 0.257}, abs=1e-3),
        "risk": pytest.approx(0.743, abs=1e-3),
        "rule": {
            "id": "e58ae8f60c57",
            "text": "IF outlook = sunny AND humidity > 75 THEN play = no",
            "training": {"rows": 3, "correct": 3},
        },
        "path": [
            {"field": "outlook", "value": "sunny", "test": "outlook = sunny"},
            {"field": "humidity", "value": 80, "test": "humidity > 75"},
        ],
        "notes": [],
    }


@pytest.mark.parametrize("outlook", ["sunny", None, "nul\0 and 😀", 10**30, 1.5], ids=repr)
def test_log_stores_the_decision_with_only_the_model_fields_and_key(store_url, client, outlook):
    record = {"day": 9007199254740993, "outlook": outlook, "humidity": "80"}
    result = client.post(DECIDE_PATH, json=record | {"email": "private"}).json()
    logged = client.get(f"/v1/decisions/{result['decision_id']}").json()
    assert logged == result | {"record": record, "decided_at": logged["decided_at"]}
    [row] = run_sql(store_url, "SELECT * FROM rulewood_decisions")
    assert row.record_key == "9007199254740993"
    assert row.decision == result["decision"]
    assert row.rule_id == result["rule"]["id"]
    assert "private" not in str(row)


def test_oversized_composite_key_is_refused_for_that_record_alone(store_url, client):
    days = [f"day {day}" for day in range(14)]
    write_table("sqlite:///days.db", "days", {"a": days, "b": days} | WEATHER)
    train_from_source("sqlite:///days.db", "days", "play", key=["a", "b"])
    records = [SUNNY_RECORD | {"a": "字" * 500, "b": "字" * length} for length in (500, 360)]
    refusal, decision = client.post("/v1/models/m/decide/batch", json=records).json()
    assert refusal["error"]["detail"] == "The key (a, b) has 3,007 bytes; the limit is 2,600."
    assert decision["decision_id"] == "1"


def test_logged_decision_takes_precedence_over_a_replay(client):
    result = client.post(DECIDE_PATH, json=SUNNY_RECORD).json()
    run_sql("sqlite:///rulewood.db", """UPDATE rulewood_decisions SET record = '{"outlook": "overcast"}'""")
    expected = result | {"path": []}
    assert client.get("/v1/decisions/1").json().items() >= expected.items()


def test_decide_returns_503_while_the_log_is_unavailable_and_recovers_without_a_restart(store_url, client):
    assert client.post(DECIDE_PATH, json=SUNNY_RECORD).is_success

    run_sql(store_url, "ALTER TABLE rulewood_decisions RENAME TO renamed_decisions")
    problem = assert_problem(client.post(DECIDE_PATH, json=SUNNY_RECORD), 503)
    assert "could not be logged" in problem["detail"]
    assert_problem(client.post(BATCH_PATH, json=[SUNNY_RECORD]), 503)
    assert_problem(client.get("/readyz"), 503)
    assert client.get("/healthz").is_success

    run_sql(store_url, "ALTER TABLE renamed_decisions RENAME TO rulewood_decisions")
    assert client.post(DECIDE_PATH, json=SUNNY_RECORD).json()["decision_id"] == "2"
    assert client.get("/readyz").is_success


def test_batch_results_equal_single_record_results(store_url, client):
    rows = convert_to_records(WEATHER)
    batch_results = client.post(BATCH_PATH, json=[{"humidity": "x"}, *rows, 7]).json()
    assert batch_results[0]["error"]["errors"][0]["field"] == "humidity"
    assert batch_results[-1]["error"]["status"] == 422
    for row, batch_result in zip(rows, batch_results[1:-1], strict=True):
        decision_id = batch_result["decision_id"]
        single_result = client.post(DECIDE_PATH, json=row).json()
        assert single_result | {"decision_id": decision_id} == batch_result
        logged_record = client.get(f"/v1/decisions/{decision_id}").json()["record"]
        assert logged_record == {name: value for name, value in row.items() if name != "play"}
    assert client.post(BATCH_PATH, json=[]).json() == []


def test_version_parameter_selects_the_model_version(client):
    train_from_columns(WEATHER | {"play": [play == "yes" for play in WEATHER["play"]]}, "play", "weather")
    queries = ("", "?version=2", "?version=%32")
    results = [client.post(DECIDE_PATH + query, json=SUNNY_RECORD).json() for query in queries]
    assert [(result["version"], result["decision"]) for result in results] == [(1, "no"), (2, False), (2, False)]
    assert list(results[1]["probabilities"]) == ["false", "true"]


@pytest.mark.parametrize(
    ("path", "body", "expected_status", "expected_message"),
    [
        (DECIDE_PATH, '{"humidity": "x"}', 422, "humidity"),
        (DECIDE_PATH, '{"humidity": true}', 422, "humidity"),
        (DECIDE_PATH, '{"humidity": NaN}', 422, "humidity"),
        (DECIDE_PATH, '{"humidity": 1e999}', 422, "humidity"),
        (DECIDE_PATH, '{"humidty": 3}', 422, 'Did you mean "humidity"'),
        (DECIDE_PATH, "{}", 422, "outlook, humidity, windy"),
        (DECIDE_PATH, "[]", 422, "must be an object"),
        (DECIDE_PATH, "", 400, "not valid JSON"),
        (DECIDE_PATH, b"\xff\xfe", 400, "not valid JSON"),
        (DECIDE_PATH, '{"outlook": "\\ud800"}', 400, "not valid JSON"),
        (DECIDE_PATH, "[" * 100_000, 400, "recursion"),
        (DECIDE_PATH, " " * (MAX_BODY_BYTES + 1), 413, "1 MiB"),
        (f"{DECIDE_PATH}?version=x", "{}", 422, "version"),
        (f"{DECIDE_PATH}?verison=2", "{}", 422, "verison"),
        (f"{DECIDE_PATH}?version=0", "{}", 404, "no version 0"),
        (f"{DECIDE_PATH}?version={10**30}", "{}", 404, "only version 1"),
        (BATCH_PATH, "{}", 422, "list"),
        (BATCH_PATH, json.dumps([{}] * (MAX_BATCH_SIZE + 1)), 413, "10,000"),
        ("/v1/models/wether/decide", "{}", 404, 'Did you mean "weather"'),
        ("/v1/models", "{}", 405, "Not Allowed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_request_returns_a_4xx_that_names_the_cause(client, path, body, expected_status, expected_message):
    problem = assert_problem(client.post(path, content=body), expected_status)
    assert expected_message in problem["detail"]


def test_size_limit_applies_to_a_chunked_body(client):
    chunks = iter([b" " * MAX_BODY_BYTES, b"{}"])
    assert_problem(client.post(DECIDE_PATH, content=chunks), 413)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test:8000"},
        {"Host": "example.test@localhost"},
        {"Origin": "http://example.test:8000"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"Via": "1.1 proxy"},
    ],
    ids=str,
)
def test_cross_origin_and_proxied_requests_are_rejected_while_no_key_exists(client, headers):
    assert_problem(client.post(DECIDE_PATH, json=SUNNY_RECORD, headers=headers), 403)
    assert_problem(client.get("/v1/models", headers=headers), 403)


def test_only_loopback_clients_are_served_while_no_key_exists(client):
    loopback_headers = {"Host": "[::1]:8000", "Origin": "http://127.0.0.1:8000"}
    assert client.post(DECIDE_PATH, json=SUNNY_RECORD, headers=loopback_headers).is_success
    remote_client = create_test_client(client.app, "192.0.2.1")
    assert_problem(remote_client.get("/v1/models"), 403)
