"""Monitoring figures against the truth that is computed from the traffic, and the worker's checks."""

import json
from datetime import UTC, datetime, timedelta
from math import log
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
import time_machine

from rulewood_service.app import create_app
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions import model_cache
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring import baseline
from rulewood_service.workflows.monitoring.alerts import alert_on_drift
from rulewood_service.workflows.monitoring.source_check import check_due_sources
from tests.service.workflows.traffic import (
    generate_traffic,
    get_drift,
    get_live_statistics,
    post_actuals,
    post_decisions,
    scrape_metrics,
)
from tests.support import create_test_client, run_sql, train_orders_model, write_orders_table

FLIPPED_LABELS = {"good": "bad", "bad": "good"}


@pytest.fixture
def client(cli):
    train_orders_model()
    with create_test_client(create_app()) as client:
        yield client


@pytest.fixture
def banded_client(cli):
    train_orders_model(positive="bad", band=["approve=0", "decline=0.5"])
    with create_test_client(create_app()) as client:
        yield client


def travel_days(day_count):
    return time_machine.travel(datetime.now(UTC) + timedelta(days=day_count))


def run_drift_checks():
    with Store() as store:
        alert_on_drift(store, ModelCache(store))


def list_events(client, kind):
    return [event for event in reversed(client.get("/v1/events").json()) if event["kind"] == kind]


def compute_accuracy(results, actuals):
    return np.mean([result["decision"] == actual for result, actual in zip(results, actuals, strict=True)])


def test_late_actuals_are_checked_by_the_month_of_the_decision(store_url, client, cli):
    rows = generate_traffic(400)
    with travel_days(-47):
        results = post_decisions(client, rows)
        month = f"{datetime.now(UTC):%Y-%m}"
    post_decisions(client, generate_traffic(200, seed=2), with_actuals=True)
    actuals = [row["y"] for row in rows]
    post_actuals(client, results, actuals)
    assert get_drift(client)["status"] == "steady"

    corrected_actuals = [FLIPPED_LABELS[actual] for actual in actuals[:150]] + actuals[150:]
    post_actuals(client, results, corrected_actuals)
    drift = get_drift(client)
    figures = drift["months"][-1]
    assert (figures["period"], figures["decisions"], figures["actuals"], figures["compared"]) == (month, 400, 400, 400)
    assert figures["score"] == pytest.approx(compute_accuracy(results, corrected_actuals))
    assert figures["observed"] == pytest.approx(figures["score"])
    assert drift["drifting"]
    assert f"{figures['score']:.1%}" in client.get("/models/m/monitor").text
    assert f"{figures['score']:.1%}" in cli("drift", "m")


def test_actuals_of_approved_cases_are_compared_on_the_same_rules(banded_client):
    rows = generate_traffic(1000)
    results = post_decisions(banded_client, rows)
    actuals = [row["y"] if result["action"] == "approve" else None for result, row in zip(results, rows, strict=True)]
    post_actuals(banded_client, results, actuals)
    rules = {rule["id"]: rule for rule in banded_client.get("/v1/models/m/rules").json()["items"]}
    approved_rules = [rules[result["rule"]["id"]] for result in results if result["action"] == "approve"]
    expected_accuracy = np.mean([rule["holdout"]["precision"] for rule in approved_rules])
    holdout_rows = [rule["holdout"]["rows"] for rule in rules.values() if rule["action"] == "approve"]

    drift = get_drift(banded_client)
    assert drift["status"] == "steady"
    assert drift["total"]["expected"] == pytest.approx(expected_accuracy)
    approve, decline = drift["actions"]
    assert approve["share"] == pytest.approx(len(approved_rules) / 1000)
    assert approve["expected_share"] == pytest.approx(sum(holdout_rows) / 800, abs=0.02)
    assert approve["rate"] == pytest.approx(actuals.count("bad") / len(approved_rules))
    assert approve["expected_rate"] == pytest.approx(1 - expected_accuracy)
    assert (decline["actuals"], decline["rate"]) == (0, None)
    assert "Rate of bad" in banded_client.get("/models/m/monitor").text


def test_action_mix_and_positive_rate_are_signals(banded_client):
    rows = generate_traffic(
        600, hour=lambda columns: columns["hour"] % 6, y=lambda columns: np.full(len(columns["y"]), "bad")
    )
    post_decisions(banded_client, rows, with_actuals=True)
    signals = {
        (signal["kind"], signal["subject"]) for signal in get_drift(banded_client)["signals"] if signal["drifting"]
    }
    assert signals >= {("actions", "action mix"), ("rate", "approve")}


def test_biased_early_actuals_raise_no_alert(client):
    rows = generate_traffic(4000)
    results = post_decisions(client, rows)
    post_actuals(client, results, [row["y"] if row["y"] == "bad" else None for row in rows])
    run_drift_checks()
    assert get_drift(client)["status"] == "inconclusive"
    assert not list_events(client, "drift")
    with travel_days(2):
        run_drift_checks()
    assert len(list_events(client, "inconclusive")) == 1
    post_actuals(client, results, [row["y"] for row in rows])
    assert get_drift(client)["status"] == "steady"


def test_samples_of_batches_are_weighted(client):
    large_batch = generate_traffic(9000)
    small_batch = generate_traffic(300, seed=2, channel=lambda columns: np.full(300, "web"))
    for rows in (large_batch, small_batch):
        post_decisions(client, rows)
        drift = get_drift(client)
    true_share = np.mean([row["channel"] == "web" for row in large_batch + small_batch])
    [web_bin] = [field_bin for field_bin in drift["fields"]["channel"] if field_bin["name"] == "web"]
    assert abs(web_bin["seen"] - true_share) < drift["margin"] < 0.035
    assert (drift["records"], drift["status"]) == (9300, "steady")
    assert 900 < drift["effective_records"] < drift["sampled"]


def test_unweighted_bins_of_format_0003_are_scaled_to_their_hour(client):
    with travel_days(-2):
        post_decisions(client, generate_traffic(100))
    expected_bins = get_drift(client)["fields"]["amount"]
    [(bins_json,)] = run_sql("sqlite:///rulewood.db", "SELECT bins FROM rulewood_hours")
    old_bins = {key: count for key, count in json.loads(bins_json).items() if key[0].isdigit()}
    run_sql("sqlite:///rulewood.db", f"UPDATE rulewood_hours SET decisions = 500, bins = '{json.dumps(old_bins)}'")
    drift = get_drift(client)
    assert (drift["records"], drift["effective_records"]) == (500, 100)
    assert [item["seen"] for item in drift["fields"]["amount"]] == pytest.approx(
        [item["seen"] for item in expected_bins]
    )


def test_bins_are_ranges_with_exact_shares_and_a_stability_index(client):
    rows = generate_traffic(500, amount=lambda columns: columns["amount"] * 0.95 + 50)
    post_decisions(client, rows)
    drift = get_drift(client)
    bins = drift["fields"]["amount"]
    _, low, _, high = bins[1]["name"].split()
    assert bins[1]["seen"] == pytest.approx(np.mean([float(low) < row["amount"] <= float(high) for row in rows]))
    psi = sum((item["seen"] - item["expected"]) * log(item["seen"] / item["expected"]) for item in bins)
    assert drift["field_psi"]["amount"] == pytest.approx(psi)
    assert f"PSI {psi:.3f}" in client.get("/models/m/monitor").text


def test_repeat_customers_count_once_in_tests(client):
    rows = generate_traffic(70)
    for row in rows[:8]:
        row["y"] = FLIPPED_LABELS[row["y"]]
    for _ in range(14):
        post_decisions(client, rows, with_actuals=True)
    drift = get_drift(client)
    assert (drift["records"], drift["status"]) == (980, "inconclusive")
    assert drift["effective_records"] == pytest.approx(70, rel=0.25)


def test_each_version_shows_its_own_figures(client, cli):
    post_decisions(client, generate_traffic(300), with_actuals=True)
    cli("train", "m")
    cli("promote", "m", "2")
    rows = generate_traffic(200, seed=2)
    results = client.post("/v1/models/m/decide/batch?version=2", json=rows).json()
    post_actuals(client, results, ["bad"] * 200)
    for version, count in ((1, 300), (2, 200)):
        drift = get_drift(client, version=version)
        assert sum(day["decisions"] for day in drift["days"]) == drift["total"]["actuals"] == count
        assert sum(figures["rows"] for figures in get_live_statistics(client, version=version).values()) == count
        assert scrape_metrics(client)["rulewood_decisions_total", str(version), "m"] == count
    assert drift["total"]["score"] == pytest.approx(compute_accuracy(results, ["bad"] * 200))


def test_too_few_records_are_not_reported_as_steady(client):
    post_decisions(client, generate_traffic(40, amount=lambda columns: columns["amount"] * 100))
    run_drift_checks()
    drift = get_drift(client)
    assert drift["status"] == "unchecked"
    assert drift["message"].startswith("Too few to check: 40 records.")
    assert scrape_metrics(client)["rulewood_drift_checked", "m"] == 0


def test_unused_field_that_is_never_sent_is_only_noted(client):
    post_decisions(client, generate_traffic(300, other=lambda columns: np.full(300, None)))
    drift = get_drift(client)
    assert drift["status"] == "steady"
    assert "No record has a known value of other, which no rule tests." in drift["notes"]


def test_accuracy_on_training_rows_is_no_reference(cli):
    train_orders_model(120)
    cli("edit", "m", "--override", "IF amount > 990 THEN bad")
    cli("promote", "m", "2")
    with create_test_client(create_app()) as client:
        post_decisions(client, generate_traffic(300), with_actuals=True)
        drift = get_drift(client)
    assert drift["total"]["expected"] is None
    assert "precision" not in {signal["kind"] for signal in drift["signals"]}


def test_private_values_are_masked_in_bins_and_segments(client, cli):
    cli("settings", "m", "--private", "channel")
    post_decisions(client, generate_traffic(300, channel=lambda columns: np.full(300, "phone")))
    run_drift_checks()
    assert list_events(client, "drift")
    for path in ("/v1/models/m/drift", "/v1/events", "/models/m/monitor"):
        assert "phone" not in client.get(path).text


def test_each_drift_alerts_and_retrains_once(store_url, client, cli):
    def post_shifted_traffic(seed, **transforms):
        post_decisions(client, generate_traffic(200, seed, other=lambda columns: columns["other"] + 2, **transforms))
        run_drift_checks()

    post_shifted_traffic(1)
    post_shifted_traffic(2, hour=lambda columns: np.where(columns["id"] % 4, columns["hour"], None))
    first_event, second_event = list_events(client, "drift")
    assert [signal["subject"] for signal in first_event["detail"]["signals"]] == ["other"]
    assert [signal["subject"] for signal in second_event["detail"]["signals"]] == ["hour"]

    cli("settings", "m", "--retrain-on-drift")
    for day in (5, 10):
        with travel_days(day):
            post_shifted_traffic(day)
    assert len(list_events(client, "drift")) == 2
    assert scrape_metrics(client)["rulewood_drifted", "m"] == 1
    assert not cli("jobs", "--json")


def test_drift_that_retraining_has_not_fixed_starts_no_second_job(client, cli):
    def post_shifted_traffic(seed, **transforms):
        rows = generate_traffic(200, seed, other=lambda columns: columns["other"] + 2, **transforms)
        with create_test_client(create_app()) as new_client:  # A new server has the live version at once.
            post_decisions(new_client, rows)
        run_drift_checks()

    cli("settings", "m", "--retrain-on-drift", "--promotion", "automatic")
    post_shifted_traffic(1)
    write_orders_table(4400)
    assert cli("retrain", "m", "--json")["made_by"] == "drift"
    post_shifted_traffic(2)
    assert [event["detail"]["version"] for event in list_events(client, "drift")] == [1, 2]
    assert len(cli("jobs", "--json")) == 1
    post_shifted_traffic(3, hour=lambda columns: np.where(columns["id"] % 4, columns["hour"], None))
    assert len(cli("jobs", "--json")) == 2


def test_unchanged_traffic_does_not_drift_from_approved_training_rows(store_url, banded_client, cli):
    post_decisions(banded_client, generate_traffic(1500))
    run_sql("sqlite:///shop.db", "DELETE FROM orders WHERE y = 'bad' AND id % 3 > 0")
    cli("train", "m")
    cli("promote", "m", "2")
    with create_test_client(create_app()) as client:
        post_decisions(client, generate_traffic(1000, seed=2))
        drift = get_drift(client)
        assert (drift["version"], drift["status"]) == (2, "steady")
        assert "not from the traffic of earlier versions" in " ".join(drift["notes"])
        post_decisions(client, generate_traffic(1000, seed=3, other=lambda columns: columns["other"] + 2))
        assert [signal["subject"] for signal in get_drift(client)["signals"] if signal["drifting"]] == ["other"]


def test_actuals_of_earlier_versions_alert_once_for_the_live_rules(store_url, client, cli):
    cli("settings", "m", "--retrain-on-drift")
    results = []
    with travel_days(-60):
        for version in (2, 3):
            with create_test_client(create_app()) as new_client:
                results += post_decisions(new_client, generate_traffic(200, version))
            cli("train", "m")
            cli("promote", "m", str(version))
    run_drift_checks()
    post_actuals(client, results, [FLIPPED_LABELS[result["decision"]] for result in results])
    run_drift_checks()
    drift = get_drift(client)
    assert (drift["version"], drift["status"], drift["total"]["actuals"]) == (3, "drifting", 0)
    assert "by earlier versions" in drift["message"]
    assert [job["made_by"] for job in cli("jobs", "--json")] == ["drift"]
    cli("train", "m")
    cli("promote", "m", "4")
    run_drift_checks()
    assert scrape_metrics(client)["rulewood_drifted", "m"] == 1
    assert len(list_events(client, "drift")) == 1


def test_large_drop_that_is_not_significant_is_inconclusive(client):
    rows = generate_traffic(100)
    for row in rows[:12]:
        row["y"] = FLIPPED_LABELS[row["y"]]
    post_decisions(client, rows, with_actuals=True)
    run_drift_checks()
    drift = get_drift(client)
    assert drift["status"] == "inconclusive"
    assert "held-out rows, that may be chance" in drift["message"]
    assert client.get("/v1/events").json() == []


def test_placeholder_key_does_not_disable_the_checks(client):
    rows = generate_traffic(900, id=lambda columns: np.where(columns["id"] % 5, columns["id"], 0))
    results = post_decisions(client, rows)
    post_actuals(client, results, ["bad"] * 900)
    drift = get_drift(client)
    assert drift["effective_records"] > 700
    assert drift["drifting"]


def test_unchanged_job_is_retried_daily_while_drift_continues(client, cli):
    cli("settings", "m", "--retrain-on-drift")
    post_decisions(client, generate_traffic(200, other=lambda columns: columns["other"] + 2))
    run_drift_checks()
    assert cli("retrain", "m", "--json", status=4)["status"] == "unchanged"
    for day, expected_count in [(0.5, 1), (2, 2)]:
        with travel_days(day):
            post_decisions(client, generate_traffic(60, 2, other=lambda columns: columns["other"] + 2))
            run_drift_checks()
        assert len(cli("jobs", "--json")) == expected_count


def test_live_version_without_a_stored_check_is_checked(client):
    post_decisions(client, generate_traffic(200, other=lambda columns: columns["other"] + 2))
    assert "of the records with a known value have other >" in get_drift(client)["message"]
    run_sql("sqlite:///rulewood.db", "DELETE FROM rulewood_drift_checks")
    run_drift_checks()
    assert scrape_metrics(client)["rulewood_drifted", "m"] == 1


def test_notes_explain_missing_bins_and_totals_after_an_upgrade(client):
    with travel_days(-2):
        post_decisions(client, generate_traffic(400), with_actuals=True)
    get_drift(client)
    [(bins_json,)] = run_sql("sqlite:///rulewood.db", "SELECT bins FROM rulewood_hours")
    old_bins = {key: count for key, count in json.loads(bins_json).items() if not key.startswith("0.")}
    update = f"UPDATE rulewood_hours SET bins = '{json.dumps(old_bins)}'"
    run_sql("sqlite:///rulewood.db", update, "DELETE FROM rulewood_daily_actuals")
    post_decisions(client, generate_traffic(100, seed=2))
    notes = " ".join(get_drift(client)["notes"])
    assert "its shares are within 9.8 points" in notes
    assert "Retention deleted" in notes


def test_private_target_is_not_revealed_by_fewer_than_five_actuals(banded_client, cli):
    cli("settings", "m", "--private", "y")
    results = post_decisions(banded_client, generate_traffic(100))
    approvals = [result for result in results if result["action"] == "approve"]
    for actual_count in (4, 5):
        post_actuals(banded_client, approvals[:actual_count], ["bad"] * actual_count)
        drift = get_drift(banded_client)
        figures = [period[name] for period in (drift["total"], *drift["months"]) for name in ("score", "observed")]
        figures += [drift["days"][0]["score"], drift["actions"][0]["rate"], drift["actions"][0]["compared_rate"]]
        figures.append(scrape_metrics(banded_client).get(("rulewood_loss", "1", "m")))
        assert {figure is None for figure in figures} == {actual_count < 5}
        assert drift["message"] != "Nothing has drifted."
        assert banded_client.get("/models/m/monitor").is_success
        assert "approve" in cli("drift", "m")


def test_drift_command_does_not_store_its_source_error(client, cli):
    Path("shop.db").unlink()
    assert cli("drift", "m", "--json")["source"]["error"]
    assert get_drift(client)["source"] is None
    assert not list_events(client, "source")


def test_missing_source_is_reported_once(client, cli):
    run_sql("sqlite:///shop.db", "DROP TABLE orders")
    for day in range(2):
        with travel_days(day), Store() as store:
            check_due_sources(store)
    [event] = list_events(client, "source")
    assert "orders" in event["message"]
    assert "The source could not be opened" in client.get("/models/m/monitor").text
    assert scrape_metrics(client)["rulewood_source_up", "m"] == 0
    Path("shop.db").unlink()
    assert "shop.db" in cli("drift", "m", "--json")["source"]["error"]


def test_worker_loads_no_version_twice_and_idles_without_checks(client, monkeypatch):
    monkeypatch.setattr(model_cache, "_MAX_CACHED_VERSIONS", 1)
    train_orders_model(300, model="n")
    built_models = []
    build_baseline = baseline._build_baseline

    def record_build(store, cache, model_name, version_number):
        built_models.append(model_name)
        return build_baseline(store, cache, model_name, version_number)

    monkeypatch.setattr(baseline, "_build_baseline", record_build)
    statements = []
    with Store() as store:
        cache = ModelCache(store)
        for seed in (1, 2):
            for model_name in "mn":
                client.post(f"/v1/models/{model_name}/decide/batch", json=generate_traffic(60, seed))
            alert_on_drift(store, cache)
        sa.event.listen(store.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
        alert_on_drift(store, cache)
    assert sorted(built_models) == ["m", "n"]
    assert statements
    assert not [statement for statement in statements if "rulewood_hours" in statement]
