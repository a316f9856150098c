"""Recording actual outcomes, and the statistics that are computed from them."""

import gc
import random
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rulewood_service.app import create_app
from rulewood_service.store import tables
from rulewood_service.store.database import Store
from rulewood_service.store.decisions import aggregation
from rulewood_service.store.decisions.retention import delete_expired_decisions
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring import actuals as actuals_workflow
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from tests.service.workflows.traffic import generate_traffic, get_live_statistics, post_decisions, scrape_metrics
from tests.support import create_test_client, run_sql, train_orders_model, write_orders_table, write_table


@pytest.fixture
def client():
    train_orders_model()
    with create_test_client(create_app()) as client:
        yield client


def test_live_statistics_are_exact_after_corrections_and_aggregation(store_url, client, monkeypatch):
    monkeypatch.setattr(aggregation, "AGGREGATION_BATCH_SIZE", 170)
    rows = generate_traffic(600)
    labelled_rows = rows[:400]
    labelled_results = post_decisions(client, labelled_rows, with_actuals=True)
    unlabelled_results = post_decisions(client, rows[400:])

    corrected_row = labelled_rows[0]
    corrected_row["y"] = "good" if corrected_row["y"] == "bad" else "bad"
    correction = {"key": corrected_row["id"], "actual": corrected_row["y"].upper()}
    assert client.post("/v1/models/m/actuals", json=correction).json()["recorded"] == 1
    assert client.post("/v1/models/m/actuals", json=correction).json()["recorded"] == 0

    firing_counts = Counter(result["rule"]["id"] for result in labelled_results + unlabelled_results)
    actual_counts = Counter(result["rule"]["id"] for result in labelled_results)
    correct_counts = Counter(
        result["rule"]["id"]
        for result, row in zip(labelled_results, labelled_rows, strict=True)
        if result["decision"] == row["y"]
    )
    expected = {
        rule_id: (firing_count, actual_counts[rule_id], correct_counts[rule_id])
        for rule_id, firing_count in firing_counts.items()
    }
    for _ in range(2):  # Before and after the log is aggregated.
        counts_by_rule = {
            rule_id: (statistics["rows"], statistics["actuals"], statistics["correct"] or 0)
            for rule_id, statistics in get_live_statistics(client).items()
        }
        assert counts_by_rule == expected
        assert scrape_metrics(client)["rulewood_decisions_total", "1", "m"] == 600
        with Store() as store:
            aggregate_log(store, ModelCache(store))

    [day] = client.get("/v1/models/m/drift").json()["days"]
    assert (day["decisions"], day["actuals"]) == (600, 400)
    assert day["score"] == pytest.approx(correct_counts.total() / 400)
    assert "fired" in client.get("/models/m/rules").text


def test_invalid_actuals_are_rejected_with_the_cause(client):
    post_decisions(client, generate_traffic(2))
    for body, expected_status, expected_message in [
        ({"decision_id": 9, "actual": "bad"}, 404, "no decision"),
        ({"key": "\0", "actual": "bad"}, 404, "no decision"),
        ({"decision_id": 1, "actual": "god"}, 422, 'Did you mean "good"'),
        ({"key": [], "actual": "bad"}, 422, "at least 1 item"),
        ({"decision_id": 1, "actual": None}, 422, "cannot be"),
        ({"actual": "bad"}, 422, "either decision_id or key"),
    ]:
        response = client.post("/v1/models/m/actuals", json=body)
        assert response.status_code == expected_status
        assert expected_message in response.json()["detail"]

    batch = [{"decision_id": 1, "actual": "bad"}, {"decision_id": 2, "actual": ""}, {"decision_id": 3, "actual": "bad"}]
    summary = client.post("/v1/models/m/actuals/batch", json=batch).json()
    assert (summary["recorded"], summary["unreadable"], summary["unmatched"]) == (1, 1, 1)
    assert [error["position"] for error in summary["errors"]] == [1, 2]


def post_decisions_at(client, rows, decided_at):
    """Decide `rows`, backdate their log entries to the UTC time `decided_at`, and return the results."""
    results = post_decisions(client, rows)
    update = tables.decisions.update().where(tables.decisions.c.id >= int(results[0]["decision_id"]))
    with Store() as store, store.begin_transaction() as connection:
        connection.execute(update.values(decided_at=datetime.fromisoformat(decided_at).replace(tzinfo=UTC)))
    return results


def list_actuals(cli):
    decisions = cli("decisions", "--with-actual", "--limit", "9999", "--json")
    return {int(decision["decision_id"]): decision["actual"] for decision in decisions}


def import_observations(cli, observations):
    """Import (key, actual, time) rows from a CSV file, and return the summary."""
    lines = ["id,y,seen", *(",".join(map(str, observation)) for observation in observations)]
    Path("outcomes.csv").write_text("\n".join(lines))
    return cli("actuals", "m", "--source", "outcomes.csv", "--observed-at", "seen", "--json")


def test_import_without_times_is_refused_only_if_it_is_ambiguous(source, client, cli, monkeypatch):
    monkeypatch.setattr(actuals_workflow, "_ACTUALS_PER_TRANSACTION", 10)
    rows = generate_traffic(50)
    post_decisions(client, rows)
    outcomes = [None] + [row["y"] for row in rows[1:]]
    write_table(source, "outcomes", {"id": [row["id"] for row in rows], "y": outcomes})
    command = ["actuals", "m", "--source", source]
    conflicting_query = "SELECT id, y FROM outcomes UNION ALL SELECT id, 'bad' FROM outcomes"
    assert "--observed-at" in cli(*command, "--query", conflicting_query, status=1)
    assert list_actuals(cli) == {}

    decimal_query = "SELECT CAST(id AS DECIMAL(12, 2)) AS id, y FROM outcomes"
    assert cli(*command, "--query", decimal_query, "--json")["recorded"] == 49
    assert cli(*command, "--table", "outcomes", "--json")["unchanged"] == 49

    post_decisions(client, rows[-1:])
    assert "--observed-at" in cli(*command, "--query", "SELECT id, 'bad' AS y FROM outcomes", status=1)
    assert list_actuals(cli) == dict(enumerate(outcomes[1:], start=2))
    assert cli(*command, "--query", "SELECT 1 AS decision_id, 'bad' AS actual", "--json")["recorded"] == 1


def test_monthly_imports_attach_to_the_decision_of_their_month(store_url, client, cli, monkeypatch):
    monkeypatch.setattr(actuals_workflow, "_ACTUALS_PER_TRANSACTION", 70)
    rng = random.Random(0)
    observations = []
    expected = {}
    error_count = 0
    for month in range(1, 5):
        rows = generate_traffic(100, seed=month, id=lambda _: np.arange(100))
        results = post_decisions_at(client, rows, f"2025-{month:02}-01T09:00")
        expected |= {int(result["decision_id"]): row["y"] for result, row in zip(results, rows, strict=True)}
        error_count += sum(result["decision"] != row["y"] for result, row in zip(results, rows, strict=True))
        observations += [(row["id"], row["y"], f"2025-{month + 1:02}-01") for row in rows]
        rng.shuffle(observations)
        assert import_observations(cli, observations)["recorded"] == 100
    summary = import_observations(cli, observations)
    assert (summary["recorded"], summary["unchanged"]) == (0, 400)
    assert list_actuals(cli) == expected
    for table_name in ("rulewood_hours", "rulewood_firings"):
        assert run_sql(store_url, f"SELECT sum(actuals), sum(loss) FROM {table_name}") == [(400, error_count)]

    with Store() as store:
        aggregate_log(store, ModelCache(store))
        assert delete_expired_decisions(store, "m", datetime(2025, 1, 20, tzinfo=UTC)) == 100
    assert import_observations(cli, observations)["recorded"] == 0
    assert list_actuals(cli) == {decision_id: actual for decision_id, actual in expected.items() if decision_id > 100}


def test_latest_observation_stands_in_any_order(client, cli):
    post_decisions_at(client, generate_traffic(1, seed=0), "2025-01-01T09:00")
    first, second, third = (0, "good", "2025-01-10"), (0, "bad", "2025-01-20"), (0, "good", "2025-01-30")
    for observations, expected_count in [([first], 1), ([third], 0), ([second], 0), ([third, first, second], 0)]:
        assert import_observations(cli, observations)["recorded"] == expected_count
    assert import_observations(cli, [first, (0, "bad", "2025-01-30")])["recorded"] == 1

    client.post("/v1/models/m/actuals", json={"key": 0, "actual": "good"})
    assert import_observations(cli, [(0, "bad", "2025-01-30")])["recorded"] == 0
    assert list_actuals(cli) == {1: "good"}


def test_observation_times_respect_offsets_and_dates(client, cli):
    rows = generate_traffic(1, seed=0)
    for decided_at in ("2025-01-01T09:00", "2025-01-02T09:00"):
        post_decisions_at(client, rows, decided_at)
    train_orders_model()
    assert client.post("/v1/models/m/decide?version=2", json=rows[0]).json()["trial"]
    for observed_at, expected_id in [
        ("2025-01-01", 1),
        ("2025-01-02", 1),
        ("2025-01-02T10:00:00+02:00", 1),
        ("2025-01-02T05:00:00-05:00", 2),
        ("2025-12-01T00:00:00Z", 2),
    ]:
        assert import_observations(cli, [(0, "bad", observed_at)])["recorded"] == 1
        assert list_actuals(cli) == {expected_id: "bad"}
        run_sql("sqlite:///rulewood.db", "DELETE FROM rulewood_actuals")
        client.post("/v1/models/m/actuals", json={"key": 0, "actual": "bad", "observed_at": observed_at})
        assert list_actuals(cli) == {expected_id: "bad"}
        run_sql("sqlite:///rulewood.db", "DELETE FROM rulewood_actuals")

    summary = import_observations(cli, [(0, "bad", ""), (0, "bad", "soon"), (0, "bad", "2024-12-31")])
    assert (summary["recorded"], summary["unreadable"], summary["unmatched"]) == (0, 2, 1)
    response = client.post("/v1/models/m/actuals", json={"key": 0, "actual": "bad", "observed_at": "2025"})
    assert response.status_code == 422
    assert "observed_at" in response.json()["detail"]


def test_observation_times_are_read_from_database_columns(source, client, cli):
    rows = generate_traffic(1, seed=0)
    for decided_at in ("2025-01-01T09:00", "2025-01-02T09:00"):
        post_decisions_at(client, rows, decided_at)
    is_postgresql = source.startswith("postgresql")
    time_type, time_text = ("timestamptz", "05:00:00-05") if is_postgresql else ("datetime", "10:00:00")
    run_sql(
        source,
        f"CREATE TABLE outcomes (id integer, y text, day date, instant {time_type})",
        f"INSERT INTO outcomes VALUES (0, 'bad', '2025-01-02', '2025-01-02 {time_text}')",
    )
    for column, expected in [("day", {1: "bad"}), ("instant", {1: "bad", 2: "bad"})]:
        cli("actuals", "m", "--source", source, "--table", "outcomes", "--observed-at", column)
        assert list_actuals(cli) == expected


def test_batch_reports_keys_with_several_decisions_without_an_actual(store_url, client, cli):
    rows = generate_traffic(3, seed=0)
    post_decisions(client, rows[1:2], with_actuals=True)
    post_decisions(client, rows[:1])
    post_decisions(client, rows)
    batch = [{"key": key, "actual": "bad"} for key in range(3)]
    summary = client.post("/v1/models/m/actuals/batch", json=batch).json()
    assert (summary["recorded"], summary["unmatched"]) == (2, 1)
    assert [(error["position"], error["field"]) for error in summary["errors"]] == [(0, "observed_at")]
    assert client.post("/v1/models/m/actuals", json=batch[0]).is_success
    assert list_actuals(cli).keys() == {1, 3, 4, 5}


def test_observation_time_may_be_a_number_but_not_in_the_future(client):
    post_decisions(client, generate_traffic(1, seed=0))
    timestamp = int(datetime.now(UTC).timestamp()) + 60
    for observed_at, expected_status in [
        ("2207-01-08", 422),
        (True, 422),
        (5, 422),
        (timestamp, 200),
        (timestamp + 0.5, 200),
    ]:
        response = client.post("/v1/models/m/actuals", json={"key": 0, "actual": "bad", "observed_at": observed_at})
        assert response.status_code == expected_status


def test_refused_import_closes_its_cursor(client, cli, monkeypatch, caplog):
    monkeypatch.setattr(actuals_workflow, "_ACTUALS_PER_TRANSACTION", 10)
    post_decisions(client, generate_traffic(5, seed=0) * 2)
    assert "--observed-at" in cli("actuals", "m", status=1)
    gc.collect()
    assert "Error closing cursor" not in caplog.text


def test_log_search_accepts_years_and_months(client, cli):
    post_decisions_at(client, generate_traffic(1), "2025-03-15T09:00")
    for bound, expected_count in [("2026", 1), ("2025", 0), ("2025-04", 1), ("2025-03", 0), ("20250316", 1)]:
        assert len(cli("decisions", "--until", bound, "--json")) == expected_count
        assert len(client.get("/v1/decisions", params={"since": bound}).json()) == 1 - expected_count
    assert len(cli("decisions", "--until", "1800000000", "--json")) == 1
    for bound in ("28", "202503", "2025-13"):
        assert "Give a date" in cli("decisions", "--until", bound, status=2)


def test_candidate_is_replayed_on_logged_traffic_and_scored_on_actuals(client, cli):
    def relabel_shop_orders(columns):
        columns["y"][columns["channel"] == "shop"] = "bad"

    rows = generate_traffic(900, y=lambda columns: np.where(columns["channel"] == "shop", "bad", columns["y"]))
    live_results = post_decisions(client, rows[:600], with_actuals=True)
    live_results += post_decisions(client, rows[600:])
    write_orders_table(4000, modify_columns=relabel_shop_orders)
    cli("retrain", "m", status=3)

    replay = cli("replay", "m", "2", "--json")
    candidate_results = client.post("/v1/models/m/decide/batch?version=2", json=rows).json()
    live_decisions = np.array([result["decision"] for result in live_results])
    candidate_decisions = np.array([result["decision"] for result in candidate_results])
    changed_count = np.count_nonzero(live_decisions != candidate_decisions)
    assert changed_count > 0
    assert replay["traffic"]["changed"] == changed_count

    is_bad = [row["y"] == "bad" for row in rows[:600]]
    for name, results in (("live", live_results), ("candidate", candidate_results)):
        risks = [result["probabilities"]["bad"] for result in results[:600]]
        assert replay["actuals"]["score"][name] == pytest.approx(roc_auc_score(is_bad, risks))
    assert "Recall in version 1" in client.get("/models/m/compare/replay?version=2&against=1").text
