"""Search, retention, storage capacity and aggregation of the decision log."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from rulewood_service.app import create_app
from rulewood_service.store import tables
from rulewood_service.store.database import Store
from rulewood_service.store.decisions import aggregation, search
from rulewood_service.store.decisions.log import LogEntry
from rulewood_service.store.decisions.writer import create_log_writer
from rulewood_service.workflows.decisions import log
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from rulewood_service.workflows.monitoring.alerts import alert_on_low_storage
from tests.service.workflows.traffic import generate_traffic, get_live_statistics, post_decisions, scrape_metrics
from tests.support import create_test_client, open_transaction, run_sql, train_from_columns, train_orders_model


@pytest.fixture
def client():
    train_orders_model()
    with create_test_client(create_app()) as client:
        yield client


def backdate_decisions(store_url, days, last_id):
    decided_at = datetime.now(UTC) - timedelta(days=days)
    statement = tables.decisions.update().where(tables.decisions.c.id <= last_id).values(decided_at=decided_at)
    with open_transaction(store_url) as connection:
        connection.execute(statement)


def search_decision_ids(client, query):
    """Return the ids from every page of a search."""
    response = client.get("/v1/decisions", params={"limit": 25, **query})
    decisions = response.json()
    while response.links:
        response = client.get(response.links["next"]["url"])
        decisions += response.json()
    return [decision["decision_id"] for decision in decisions]


def test_search_and_export_match_the_equivalent_sql_query(store_url, client, monkeypatch):
    monkeypatch.setattr(search, "_IDS_PER_QUERY", 30)
    monkeypatch.setattr(search, "MAX_SCANNED_DECISIONS", 60)
    train_from_columns({"x": [1, 1, 2, 2], "y": list("aabb")}, "y", "other")
    results = []
    for seed in (1, 2, 3):
        results += post_decisions(client, generate_traffic(60, seed))
        client.post("/v1/models/other/decide/batch", json=[{"x": 1}] * 70)
        if seed == 1:
            backdate_decisions(store_url, days=3, last_id=100)
        if seed == 2:
            client.get("/v1/models/m/drift")  # Aggregates the log up to this point.

    yesterday = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    rule_id = results[0]["rule"]["id"]
    for query, where in [
        ({}, "1 = 1"),
        ({"model": "m", "decision": "bad"}, "model = 'm' AND decision = 'bad'"),
        ({"rule": rule_id}, f"rule_id = '{rule_id}'"),
        ({"key": 1_000_003}, "record_key = '1000003'"),
        ({"since": yesterday, "model": "other"}, "id > 100 AND model = 'other'"),
        ({"until": yesterday}, "id <= 100"),
    ]:
        rows = run_sql(store_url, f"SELECT id FROM rulewood_decisions WHERE {where} ORDER BY id DESC")
        expected_ids = [str(row.id) for row in rows]
        assert expected_ids
        assert search_decision_ids(client, query) == expected_ids
        exported_lines = client.get("/v1/log", params=query).iter_lines()
        assert [json.loads(line)["decision_id"] for line in exported_lines] == expected_ids


def test_trimming_deletes_only_decisions_older_than_the_retention_period(store_url, client, cli):
    train_from_columns({"x": [1, 1, 2, 2], "y": list("aabb")}, "y", "other")
    rows = generate_traffic(2600)
    post_decisions(client, rows[:1200])
    client.post("/v1/models/other/decide", json={"x": 1})
    post_decisions(client, rows[1200:2500])
    backdate_decisions(store_url, days=10, last_id=2501)
    post_decisions(client, rows[2500:], with_actuals=True)
    assert client.post("/v1/models/m/actuals", json={"decision_id": 1, "actual": "bad"}).is_success
    statistics_before = get_live_statistics(client)
    assert sum(statistics["rows"] for statistics in statistics_before.values()) == 2600

    # A retention period of 0 days disables trimming.
    for retention_days, expected_counts in (("0", {}), ("11", {"m": 0}), ("9", {"m": 2500}), ("9", {"m": 0})):
        cli("settings", "m", "--retention-days", retention_days)
        assert cli("storage", "--trim", "--json")["trimmed"] == expected_counts
    assert run_sql(store_url, "SELECT COUNT(*) FROM rulewood_decisions") == [(101,)]
    assert run_sql(store_url, "SELECT COUNT(*) FROM rulewood_actuals") == [(100,)]
    assert get_live_statistics(client) == statistics_before


def test_alert_is_raised_days_before_the_store_reaches_capacity(store_url, client, cli):
    used_bytes = cli("storage", "--json")["bytes"]
    two_days_ago = datetime.now(UTC) - timedelta(days=2)
    with open_transaction(store_url) as connection:
        connection.execute(tables.storage_sizes.insert().values(measured_at=two_days_ago, bytes=0))
    assert cli("storage", "--capacity", str(100 * used_bytes / 1e9), "--json")["days_left"] > 14
    assert cli("storage", "--capacity", str(4 * used_bytes / 1e9), "--json")["days_left"] == pytest.approx(6, abs=1)

    with Store() as store:
        alert_on_low_storage(store)
    [event] = client.get("/v1/events").json()
    assert "which will last about 6 days" in event["message"]
    assert "which will last about" in client.get("/decisions").text
    assert scrape_metrics(client)["rulewood_store_growth_bytes_per_day",] == pytest.approx(used_bytes / 2, rel=0.2)


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_decision_committed_out_of_id_order_is_aggregated(store_url, client, monkeypatch):
    monkeypatch.setattr(aggregation, "_WRITER_TIMEOUT_SECONDS", 0.05)
    [result] = post_decisions(client, generate_traffic(1))
    entry = LogEntry("m", 1, None, '{"hour": 1}', result["rule"]["id"], "good", 1.0)
    row = entry._asdict() | {"record": {"hour": 1}, "decided_at": sa.func.now()}
    with Store() as store:
        with open_transaction(store_url) as slow_connection:
            slow_connection.execute(tables.decisions.insert().values(row))
            log_writer = create_log_writer(store)
            log_writer.append_entries([entry])
            aggregate_log(store, ModelCache(store))
        aggregate_log(store, ModelCache(store))
        log_writer.close()
    assert run_sql(store_url, "SELECT SUM(decisions) FROM rulewood_firings") == [(3,)]


@pytest.mark.parametrize("missing", ["route", "blend"])
def test_log_shows_and_finds_actions_even_if_they_were_not_logged(store_url, cli, missing):
    train_orders_model(1000, band={"approve": 0, "decline": 0.15}, positive="bad", missing=missing)
    with create_test_client(create_app()) as client:
        results = post_decisions(client, [*generate_traffic(40), {"channel": "web"}, {"amount": 900}, {"hour": 1}])
        results.reverse()
        declined_ids = [result["decision_id"] for result in results if result["action"] == "decline"]
        assert 0 < len(declined_ids) < len(results)
        expected = [(result["action"], pytest.approx(result["risk"])) for result in results]
        assert run_sql(store_url, "SELECT action, risk FROM rulewood_decisions ORDER BY id DESC") == expected

        for _ in range(2):
            rows = csv.DictReader(cli("decisions", "--export", "csv").splitlines())
            assert [(row["action"], float(row["risk"])) for row in rows] == expected
            assert search_decision_ids(client, {"decision": "decline"}) == declined_ids
            assert len(search_decision_ids(client, {"decision": "good"})) == sum(
                result["decision"] == "good" for result in results
            )
            assert cli("decisions").count("decline") == len(declined_ids)
            assert client.get("/decisions").text.count("<b>decline</b>") == len(declined_ids)
            assert "answered <b>decline</b>" in client.get(f"/decisions/{declined_ids[0]}").text
            run_sql(store_url, "UPDATE rulewood_decisions SET action = NULL, risk = NULL")  # As in format 0003.


def test_pages_and_export_chunks_are_bounded_in_bytes(store_url, client, monkeypatch):
    monkeypatch.setattr(log, "MAX_PAGE_BYTES", 25_000)
    post_decisions(client, [{"channel": "é" * 5_000}] * 10)
    assert len(client.get("/v1/decisions").json()) == 3
    assert search_decision_ids(client, {}) == [str(decision_id) for decision_id in range(10, 0, -1)]
    with Store() as store:
        chunks = log.export_decisions(store, ModelCache(store), search.LogQuery(), "jsonl")
        assert [chunk.count(b"\n") for chunk in chunks] == [3, 3, 3, 1]
