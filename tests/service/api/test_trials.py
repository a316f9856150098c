"""Decisions by versions that have never been live or are rejected."""

from datetime import UTC, datetime

import pytest

from rulewood_service.app import create_app
from rulewood_service.store.database import Store
from rulewood_service.store.history import Review, record_review
from rulewood_service.workflows.keys import create_key
from tests.service.api.problem_details import assert_problem
from tests.service.workflows.test_decision_log import backdate_decisions
from tests.service.workflows.traffic import generate_traffic, get_live_statistics, scrape_metrics
from tests.support import create_test_client, open_transaction, run_sql, train_orders_model, wait_until

RECORD = {"id": 7, "channel": "web", "amount": 900}


@pytest.fixture
def client():
    """A client of a model whose version 1 is live, and whose version 2 has never been."""
    train_orders_model(500)
    train_orders_model(500)
    with create_test_client(create_app()) as client:
        yield client


def call_each_endpoint(client, secret, version):
    options = {"params": {"version": version}, "headers": {"Authorization": f"Bearer {secret}"}}
    return [
        client.post("/v1/models/m/decide", json=RECORD, **options),
        client.post("/v1/models/m/decide/batch", json=[RECORD], **options),
        client.post("/v1/models/m/explain", json=RECORD, **options),
        client.get("/v1/models/m/schema", **options),
    ]


def test_decide_key_may_use_only_released_versions(store_url, client, cli):
    with Store() as store:
        secret, analyst_secret = (create_key(store, role, role, "tester").key for role in ("decide", "analyst"))

    def get_statuses(version):
        return {response.status_code for response in call_each_endpoint(client, secret, version)}

    for response in call_each_endpoint(client, analyst_secret, 2)[:3]:
        assert '"trial":true' in response.text
    for response in call_each_endpoint(client, secret, 2):
        assert "has never been live or is rejected" in assert_problem(response, 403)["detail"]
    assert get_statuses(3) == {404}
    assert run_sql(store_url, "SELECT COUNT(*) FROM rulewood_decisions") == [(3,)]

    cli("promote", "m", "2")
    for version in (1, 2):
        for response in call_each_endpoint(client, secret, version):
            assert response.is_success
            assert "trial" not in response.text

    review = Review(model="m", version=1, verdict="rejected", made_at=datetime.now(UTC), made_by="tester", reason="")
    with open_transaction(store_url) as connection:
        record_review(connection, review)
    wait_until(lambda: get_statuses(1) == {403})


def test_trial_stays_marked_after_its_version_goes_live(client, cli):
    assert cli("decide", "m", '{"amount": 1}', "--version", "2", "--json")["trial"]
    assert "trial" not in cli("decide", "m", '{"amount": 1}', "--version", "1", "--json")
    cli("promote", "m", "2")
    assert client.get("/v1/decisions/1").json()["trial"]
    assert client.get("/v1/decisions/1/replay?version=1").json()["version"] == 1
    assert [line["trial"] for line in client.get("/v1/decisions").json()] == [False, True]
    assert cli("decisions").count("(trial)") == 1
    assert client.get("/decisions").text.count(">trial<") == 1
    assert ">trial<" in client.get("/decisions/1").text


def test_trials_are_not_traffic_but_are_searched_and_trimmed(store_url, client, cli):
    assert client.post("/v1/models/m/decide/batch?version=2", json=generate_traffic(30)).is_success
    backdate_decisions(store_url, days=3, last_id=20)
    for _ in range(2):  # The drift report aggregates the log, so the second iteration reads the aggregates.
        assert get_live_statistics(client) == {}
        assert not any(value for (name, *_), value in scrape_metrics(client).items() if "decisions_total" in name)
        assert client.get("/v1/models/m/versions/2/replay").json()["traffic"]["rows"] == 0
        assert client.get("/v1/models/m/diff/decisions?a=1&b=2").json()["logged"]["rows"] == 0
        assert client.get("/v1/models/m/drift?version=2").json()["records"] == 0
        assert len(client.get("/v1/decisions?model=m&version=2").json()) == 30
    cli("settings", "m", "--retention-days", "1")
    assert cli("storage", "--trim", "--json")["trimmed"] == {"m": 20}


def test_trial_takes_no_actual(store_url, client):
    client.post("/v1/models/m/decide", json=RECORD)
    client.post("/v1/models/m/decide?version=2", json=RECORD)
    response = client.post("/v1/models/m/actuals", json={"decision_id": 2, "actual": "bad"})
    assert "is a trial" in assert_problem(response, 422)["detail"]
    assert client.post("/v1/models/m/actuals", json={"key": 7, "actual": "bad"}).is_success
    assert run_sql(store_url, "SELECT decision_id FROM rulewood_actuals") == [(1,)]
