"""Decisions on a PostgreSQL store whose connections fail, or that refuses a record."""

import asyncio
import json
import random
from math import inf

import pytest
import sqlalchemy as sa

from rulewood.core import RecordError
from rulewood_service.api import service
from rulewood_service.api.log_queue import LogQueue
from rulewood_service.app import create_app
from rulewood_service.databases.connections import create_engine, parse_url
from rulewood_service.errors import StoreError
from rulewood_service.store import postgresql
from rulewood_service.store.database import Store
from rulewood_service.store.decisions import writer
from rulewood_service.store.decisions.log import LogEntry, find_decision
from tests.service.api.problem_details import assert_problem
from tests.service.api.tcp_proxy import TcpProxy
from tests.service.store.test_released_formats import restore_dump
from tests.support import WEATHER, create_test_client, run_sql, train_from_columns, wait_until

DECIDE_PATH = "/v1/models/m/decide"
RECORD = {"outlook": "sunny", "humidity": 80}

pytestmark = pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)


@pytest.fixture
def client(store_url):
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        yield client


def test_stalled_proxy_gives_503_and_then_recovers(store_url, monkeypatch):
    monkeypatch.setattr(postgresql, "PING_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(writer, "SHORT_RESPONSE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(writer, "_MAX_UNCHECKED_IDLE_SECONDS", inf)  # The insert itself stalls, as it does under load.
    monkeypatch.setattr(service, "_READINESS_TIMEOUT_SECONDS", 0.5)
    train_from_columns(WEATHER, "play")
    url = parse_url(store_url)
    with TcpProxy((url.host, url.port or 5432)) as proxy:
        proxy_url = url.set(host="127.0.0.1", port=proxy.port).update_query_dict({"connect_timeout": "2"})
        with create_test_client(create_app(proxy_url.render_as_string(hide_password=False))) as client:
            assert client.post(DECIDE_PATH, json=RECORD).json()["decision_id"] == "1"
            proxy.stall_connections()
            assert "did not respond" in assert_problem(client.post(DECIDE_PATH, json=RECORD), 503)["detail"]
            assert_problem(client.get("/readyz"), 503)
            assert client.get("/healthz").is_success
            proxy.resume_forwarding()
            wait_until(lambda: client.get("/readyz").is_success)
            assert client.post(DECIDE_PATH, json=RECORD).json()["decision_id"] == "2"
    assert run_sql(store_url, "SELECT COUNT(*) FROM rulewood_decisions") == [(2,)]


def test_decision_succeeds_after_the_server_closes_idle_connections(store_url, client):
    assert client.post(DECIDE_PATH, json=RECORD).is_success
    other_sessions = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    run_sql(store_url, f"SELECT pg_terminate_backend(pid, 10000) FROM {other_sessions}")
    assert client.post(DECIDE_PATH, json=RECORD).json()["decision_id"] == "2"


def test_refused_record_does_not_fail_the_rest_of_its_group_commit(store_url):
    incompressible_key = random.Random(0).randbytes(3_000).hex()
    record_keys = ["a", "b", incompressible_key, "c", "d", incompressible_key, "e"]

    async def commit_as_one_group(store):
        queue = LogQueue(writer.create_log_writer(store))
        futures = [queue.commit_entries([LogEntry("m", 1, key, "{}", "r", "d", 0.5)]) for key in record_keys]
        results = await asyncio.gather(*futures, return_exceptions=True)
        await queue.close()
        return results

    with Store(create=True) as store:
        results_by_key = dict(zip(record_keys, asyncio.run(commit_as_one_group(store)), strict=True))
    assert isinstance(results_by_key.pop(incompressible_key), RecordError)
    rows = run_sql(store_url, "SELECT record_key, id FROM rulewood_decisions ORDER BY id")
    assert rows == [(key, decision_id) for key, [decision_id] in results_by_key.items()]


def test_store_that_is_not_utf8_is_refused(store_url):
    url = parse_url(store_url)
    name = f"{url.database}_latin1"
    with create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
        try:
            with pytest.raises(StoreError, match="has the encoding LATIN1, and the store requires UTF8"):
                create_app(url.set(database=name).render_as_string(hide_password=False))
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def test_log_stays_queryable_and_replayable_with_nul_characters(store_url, client):
    rng = random.Random(0)
    values = ["x" + "".join(rng.choices(["\0", "\\", "u0000", '"', "Ł"], k=5)) for _ in range(200)]
    results = client.post(f"{DECIDE_PATH}/batch", json=[{"outlook": value} for value in values]).json()
    assert_problem(client.post(DECIDE_PATH, content=json.dumps({"outlook": "\ud800"})), 400)

    rows = run_sql(store_url, "SELECT record->>'outlook' FROM rulewood_decisions ORDER BY id")
    assert rows == [(value.replace("\0", "\ufffd"),) for value in values]
    lines = client.get("/v1/decisions?limit=200").json()
    assert [line["record"]["outlook"] for line in reversed(lines)] == values
    result = next(result for result, value in zip(results, values, strict=True) if "\0" in value)
    assert client.get(f"/v1/decisions/{result['decision_id']}/replay").json().items() >= result.items()


def test_upgrade_makes_logged_nul_characters_queryable(store_url):
    restore_dump("0003", store_url)
    record = {"plan": "a\0\0 \\u0000 \\\0"}
    run_sql(store_url, f"UPDATE rulewood_decisions SET record = '{json.dumps(record)}' WHERE id = 1")
    with Store() as store, store.begin_transaction() as connection:
        assert find_decision(connection, "1").record == record
    rows = run_sql(store_url, "SELECT record->>'plan' FROM rulewood_decisions WHERE raw_record IS NOT NULL")
    assert rows == [(record["plan"].replace("\0", "\ufffd"),)]
