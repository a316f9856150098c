"""The Idempotency-Key header."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rulewood_service.api import service
from rulewood_service.api.idempotency import MAX_KEY_LENGTH
from rulewood_service.app import create_app
from rulewood_service.store.database import Store
from rulewood_service.store.decisions import idempotency
from rulewood_service.workflows.keys import create_key
from tests.service.api.problem_details import assert_problem
from tests.support import WEATHER, create_test_client, run_sql, train_from_columns

RECORD = {"outlook": "sunny", "humidity": 80}
BODIES_BY_ENDPOINT = {"decide": RECORD, "explain": RECORD, "decide/batch": [RECORD, {"humidity": "x"}, {"windy": True}]}


@pytest.fixture
def client():
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        yield client


def post_with_key(client, key, endpoint="decide", body=RECORD, model="m", **headers):
    return client.post(f"/v1/models/{model}/{endpoint}", json=body, headers={"Idempotency-Key": key} | headers)


def count_decisions(store_url="sqlite:///rulewood.db"):
    [(decision_count,)] = run_sql(store_url, "SELECT COUNT(*) FROM rulewood_decisions")
    return decision_count


def test_repeated_request_gets_the_first_response_even_after_a_promotion(store_url, client):
    def post_to_each_endpoint():
        return [post_with_key(client, name, name, body).json() for name, body in BODIES_BY_ENDPOINT.items()]

    first_responses = post_to_each_endpoint()
    # This version refuses the record, which has none of its fields.
    train_from_columns({"x": [1, 1, 2, 2], "play": ["no", "no", "yes", "yes"]}, "play")
    assert client.post("/v1/models/m/versions/2/promote").is_success
    assert post_to_each_endpoint() == first_responses
    assert count_decisions(store_url) == 4
    assert_problem(post_with_key(client, "new"), 422)


def test_concurrent_repetitions_on_two_servers_log_one_decision_per_key(store_url, client):
    keys = [str(index // 6) for index in range(48)]
    with create_test_client(create_app()) as other_client, ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(post_with_key, [client, other_client] * 24, keys))
    assert len({(key, response.json()["decision_id"]) for key, response in zip(keys, responses, strict=True)}) == 8
    assert count_decisions(store_url) == 8


def test_repetition_that_loses_the_race_to_commit_gets_the_first_response(store_url, client, monkeypatch):
    first_response = post_with_key(client, "k")
    lookups = iter([lambda *_: None, idempotency.find_idempotency_key])
    monkeypatch.setattr(service, "find_idempotency_key", lambda *arguments: next(lookups)(*arguments))
    assert post_with_key(client, "k").content == first_response.content
    assert count_decisions(store_url) == 1


def test_key_is_refused_with_another_request(client):
    assert post_with_key(client, "k").is_success
    for endpoint, body in [("decide", {"humidity": 1}), ("decide?version=1", RECORD), ("explain", RECORD)]:
        problem = assert_problem(post_with_key(client, "k", endpoint, body), 422)
        assert problem["errors"][0]["field"] == "Idempotency-Key"
    assert count_decisions() == 1


def test_key_is_scoped_to_the_model_and_the_caller(client):
    train_from_columns(WEATHER, "play", "other")
    with Store() as store:
        secrets = [create_key(store, name, "decide", "tester").key for name in ("a", "b")]
    for model in ("m", "other", "m"):
        for secret in secrets:
            assert post_with_key(client, "k", model=model, Authorization=f"Bearer {secret}").is_success
    assert count_decisions() == 4


def test_key_length_is_limited(client):
    assert post_with_key(client, "k" * MAX_KEY_LENGTH).is_success
    for key in ("", "k" * (MAX_KEY_LENGTH + 1)):
        for endpoint, body in BODIES_BY_ENDPOINT.items():
            assert "1 to 255 characters" in assert_problem(post_with_key(client, key, endpoint, body), 422)["detail"]


def test_key_can_be_reused_after_its_lifetime(store_url, client, monkeypatch):
    post_with_key(client, "k")
    for lifetime, expected_id in [(idempotency.KEY_LIFETIME, "1"), (timedelta(0), "2")]:
        monkeypatch.setattr(idempotency, "KEY_LIFETIME", lifetime)
        with Store() as store:
            idempotency.delete_expired_keys(store)
        assert post_with_key(client, "k").json()["decision_id"] == expected_id
