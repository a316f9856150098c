"""Retraining jobs, and the gate that decides whether a candidate is promoted."""

import numpy as np
import pytest

from rulewood.core.options import Options
from rulewood.data.dataframes import build_table_from_frame
from rulewood.data.holdout import compute_split_hashes
from rulewood_service.app import create_app
from rulewood_service.store.database import Store
from rulewood_service.store.locks import StoreLock
from rulewood_service.workflows.registry.jobs import cancel_job, format_job_lock_name
from rulewood_service.workflows.retraining import pipeline as retrain_module
from tests.support import (
    assert_where_clauses_reproduce_counts,
    create_test_client,
    generate_order_columns,
    load_stored_rules,
    run_sql,
    train_from_source,
    train_orders_model,
    write_orders_table,
    write_table,
)

# Exit codes of `rulewood retrain`.
PROMOTED = 0
FAILED = 1
AWAITING_REVIEW = 3
UNCHANGED = 4
REJECTED = 5
CANCELLED = 6

HOLDOUT_FRACTION = 0.2
SHOP_URL = "sqlite:///shop.db"


@pytest.fixture
def run_retrain(cli):
    """A function that runs `rulewood retrain m`, asserts its exit code and returns the job."""

    def run_command(expected_exit_code, *arguments):
        return cli("retrain", "m", "--json", *arguments, status=expected_exit_code)

    return run_command


@pytest.fixture
def auto_promoted_model(cli):
    """The model `m`, with automatic promotion, whose source has grown from 4,000 to 5,000 rows."""
    train_orders_model()
    cli("settings", "m", "--promotion", "automatic")
    write_orders_table(5000)


def call_before_version_is_stored(monkeypatch, callback):
    original_function = retrain_module.store_version

    def call_and_store(*args):
        callback()
        return original_function(*args)

    monkeypatch.setattr(retrain_module, "store_version", call_and_store)


def hash_rows(columns, options):
    """Return each row's hash in [0, 1). A row is in the holdout if its hash is below the holdout fraction."""
    table = build_table_from_frame(columns, "y", options)[0]
    return compute_split_hashes(table)


def test_each_job_status_has_a_distinct_exit_code(store_url, cli, run_retrain):
    train_orders_model()
    assert run_retrain(UNCHANGED).items() >= {"model": "m", "version": 1, "live": True, "status": "unchanged"}.items()

    write_orders_table(4400)
    job = run_retrain(AWAITING_REVIEW)
    assert (job["version"], job["live"]) == (2, False)
    assert job["findings"]["kept_rows"] > 0.9
    assert "shown to be no worse" in job["message"]
    assert run_retrain(UNCHANGED)["version"] == 2

    cli("settings", "m", "--promotion", "automatic")
    write_orders_table(5000)
    job = run_retrain(PROMOTED)
    assert (job["version"], job["live"]) == (3, True)
    assert job["rules"] == len(load_stored_rules())
    assert cli("history", "m").count(job["message"]) == 1
    assert_where_clauses_reproduce_counts(SHOP_URL, "orders")

    cli("rollback", "m")
    assert run_retrain(UNCHANGED)["version"] == 3
    write_orders_table(5001)
    assert "rolled back to version 1" in run_retrain(AWAITING_REVIEW)["message"]


def test_pending_candidate_neither_blocks_an_edit_nor_hides_it_from_training(cli, run_retrain):
    train_orders_model()
    write_orders_table(4400)
    run_retrain(AWAITING_REVIEW)
    cli("edit", "m", "--version", "1", "--override", "IF amount < 5 THEN bad")
    write_orders_table(4800)
    run_retrain(AWAITING_REVIEW)
    assert cli("train", "m", "--json")["spec"]["options"]["override"] == ["IF amount < 5 THEN y = bad"]


def test_split_hashes_of_weighted_rows_without_a_key_are_stable_as_the_table_grows():
    columns = generate_order_columns(3000) | {"w": np.random.default_rng(0).uniform(1, 9, 3000)}
    initial_columns = {name: values[:2000] for name, values in columns.items()}
    initial_hashes = hash_rows(initial_columns, Options(weight="w"))
    final_hashes = hash_rows(columns, Options(weight="w"))
    np.testing.assert_array_equal(final_hashes[:2000], initial_hashes)


def test_change_detection_ignores_row_order_but_not_a_single_value(run_retrain):
    def reverse_rows(columns):
        columns.update({name: values[::-1] for name, values in columns.items()})

    train_orders_model()
    write_orders_table(4000, modify_columns=reverse_rows)
    run_retrain(UNCHANGED)
    run_retrain(UNCHANGED, "--fresh")
    run_sql(SHOP_URL, "UPDATE orders SET other = 9 WHERE id = 5")
    run_retrain(AWAITING_REVIEW)


def test_worse_candidate_is_rejected(auto_promoted_model, cli, run_retrain):
    def mislabel_training_rows(columns):
        is_training_row = hash_rows(columns, Options(key="id")) >= HOLDOUT_FRACTION
        columns["y"][is_training_row & (columns["channel"] == "shop") & (columns["hour"] < 4)] = "bad"
        columns["other"] += 0.001  # The rows count as updated, so the check for rewritten targets does not apply.

    write_orders_table(5000, modify_columns=mislabel_training_rows)
    assert "worse than chance can explain" in run_retrain(REJECTED)["message"]
    assert "was rejected" in cli("promote", "m", "2", status=1)
    assert "was rejected" in run_retrain(UNCHANGED)["message"]


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ([], "limit on changed decisions is 10.0%"),
        (["--max-changed", "1", "--max-recall-drop", "0", "--needs-approval"], "second person's approval"),
    ],
)
def test_better_candidate_awaits_review_if_a_setting_requires_it(
    auto_promoted_model, cli, run_retrain, settings, expected_message
):
    def relabel_morning_shop_orders(columns):
        columns["y"][(columns["channel"] == "shop") & (columns["hour"] < 12)] = "bad"

    cli("settings", "m", *settings)
    write_orders_table(5000, modify_columns=relabel_morning_shop_orders)
    job = run_retrain(AWAITING_REVIEW)
    lower_bound, _ = job["findings"]["contest"]["score"]["interval"]
    assert lower_bound > 0
    assert expected_message in job["message"]


def test_candidate_with_lower_recall_awaits_review(auto_promoted_model, run_retrain):
    def relabel_most_phone_orders(columns):
        columns["y"][(columns["channel"] == "phone") & (columns["id"] % 3 > 0)] = "good"

    write_orders_table(5000, modify_columns=relabel_most_phone_orders)
    assert "The recall of bad falls" in run_retrain(AWAITING_REVIEW)["message"]


def test_paired_comparison_uses_only_rows_that_neither_version_trained_on(cli, run_retrain):
    train_orders_model(800)
    cli("settings", "m", "--promotion", "automatic")
    write_orders_table(900)
    assert "too little evidence" in run_retrain(AWAITING_REVIEW)["message"]
    for row_count, version in ((1100, 3), (1200, 4)):
        write_orders_table(row_count)
        job = run_retrain(AWAITING_REVIEW)
        split_hashes = hash_rows({"id": np.arange(row_count)} | generate_order_columns(row_count), Options(key="id"))
        assert job["findings"]["contest"]["rows"] == (split_hashes[800:] < HOLDOUT_FRACTION).sum()
        assert "too little evidence" in job["message"]
        cli("promote", "m", str(version))


@pytest.mark.parametrize("numeric", [(), ("y",)])
def test_holdout_leakage_from_renumbered_keys_is_detected(run_retrain, numeric):
    def write_random_targets(first_id):
        targets = np.random.default_rng(5).integers(2, size=2000)
        write_orders_table(2000, modify_columns=lambda columns: columns.update(y=targets, id=columns["id"] + first_id))

    write_random_targets(first_id=0)
    train_from_source(SHOP_URL, "orders", "y", algorithm="cart", prune="none", numeric=numeric)
    write_random_targets(first_id=1)
    job = run_retrain(AWAITING_REVIEW)
    assert job["findings"]["contest"] is None
    assert "does too well" in job["message"]


def test_gate_does_not_promote_after_a_user_rejected_the_previous_candidate(cli, run_retrain):
    train_orders_model()
    write_orders_table(5000)
    run_retrain(AWAITING_REVIEW)
    cli("reject", "m", "2")
    cli("settings", "m", "--promotion", "automatic")
    write_orders_table(5001)
    assert "A person rejected version 2" in run_retrain(AWAITING_REVIEW)["message"]


def test_rolling_window_advances_and_compares_on_its_latest_period(source, cli, run_retrain):
    def write_daily_orders(day_count):
        columns = {name: values[: day_count * 50].tolist() for name, values in generate_order_columns(5000).items()}
        dates = np.datetime64("2024-01-01") + np.arange(day_count).repeat(50)
        columns["day"] = dates.astype(str).tolist()
        run_sql(source, "DROP TABLE IF EXISTS t")
        write_table(source, "t", columns)

    write_daily_orders(60)
    train_from_source(source, "t", "y", time="day", window="40d", holdout_period="10d")
    write_daily_orders(65)
    assert run_retrain(AWAITING_REVIEW)["findings"]["contest"]["rows"] == 500
    cli("promote", "m", "2")
    assert cli("report", "m", "--json")["report"]["period"]["first"] == "2024-01-26"
    assert_where_clauses_reproduce_counts(source)
    write_daily_orders(60)
    assert run_retrain(AWAITING_REVIEW)["findings"]["contest"]["rows"] == 250


def test_retraining_preserves_edits_overrides_labels_and_review_status(cli, run_retrain):
    train_orders_model(override="IF amount < 5 THEN bad")
    original_rule = next(rule for rule in load_stored_rules() if "shop" in rule.text)
    cli("edit", "m", "--outcome", f"{original_rule.id}=bad")
    cli("promote", "m", "2")
    edited_rule = next(rule for rule in load_stored_rules() if rule.conditions == original_rule.conditions)
    cli("rule", "m", edited_rule.id, "--mark", "reviewed", "--label", "In a shop")
    cli("settings", "m", "--promotion", "automatic", "--max-changed", "1")
    for row_count in (5000, 6000):
        write_orders_table(row_count)
        run_retrain(PROMOTED)

    [retrained_rule] = [rule for rule in load_stored_rules() if rule.id == edited_rule.id]
    assert (retrained_rule.outcome, retrained_rule.mark, retrained_rule.label) == ("bad", "reviewed", "In a shop")
    assert load_stored_rules()[0].text == "IF amount < 5 THEN y = bad"
    assert 'It drops "outcome changed from' in run_retrain(AWAITING_REVIEW, "--fresh")["message"]


def test_gate_does_not_skip_a_pending_manual_version(auto_promoted_model, cli, run_retrain):
    cli("edit", "m", "--override", "IF amount < 5 THEN bad")
    assert "pass over version 2" in run_retrain(AWAITING_REVIEW)["message"]
    write_orders_table(5500)
    assert "pass over version 2" in run_retrain(AWAITING_REVIEW)["message"]
    cli("reject", "m", "2")
    write_orders_table(6000)
    assert "pass over" not in run_retrain(AWAITING_REVIEW)["message"]


def test_gate_does_not_override_a_concurrent_promotion(auto_promoted_model, cli, run_retrain, monkeypatch):
    cli("train", "m")
    write_orders_table(5500)
    call_before_version_is_stored(monkeypatch, lambda: cli("promote", "m", "2"))
    assert "Version 2 went live meanwhile" in run_retrain(AWAITING_REVIEW)["message"]


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("ALTER TABLE orders RENAME amount TO sum", 'no column "amount"'),
        ("DELETE FROM orders WHERE id > 900", "shrunk from 4,000 rows with a target to 901"),
        ("UPDATE orders SET amount = 'EUR ' || amount", "should hold numbers"),
        ("UPDATE orders SET amount = NULL WHERE id > 100", '"amount" is now missing or unrecognised'),
        ("UPDATE orders SET channel = 'x' || channel", '"channel" is now missing or unrecognised'),
        ("DROP TABLE orders", 'no table or view "orders"'),
    ],
)
def test_invalid_source_fails_the_job_and_stores_no_version(
    auto_promoted_model, cli, run_retrain, statement, expected_message
):
    run_sql(SHOP_URL, statement)
    job = run_retrain(FAILED)
    assert (job["status"], job["version"]) == ("failed", None)
    assert expected_message in job["error"]
    assert [version["live"] for version in cli("versions", "m", "--json")] == [True]


def test_lock_prevents_concurrent_retraining_of_a_model(store_url, run_retrain):
    train_orders_model()
    with Store() as store, StoreLock(store, format_job_lock_name("m")) as lock:
        assert lock.acquire()
        assert "being retrained already" in run_retrain(FAILED)["error"]
    run_retrain(UNCHANGED)


def test_job_cancelled_just_before_saving_stores_no_version(store_url, run_retrain, monkeypatch):
    train_orders_model()
    write_orders_table(4400)
    with Store() as store:
        call_before_version_is_stored(monkeypatch, lambda: cancel_job(store, 1, "someone"))
        assert run_retrain(CANCELLED)["message"].startswith("Cancelled by someone")
    assert run_sql(store_url, "SELECT number FROM rulewood_versions") == [(1,)]


def test_jobs_and_schedules_are_managed_through_the_api_and_pages(store_url, run_retrain):
    train_orders_model()
    write_orders_table(4400)
    with create_test_client(create_app()) as client:
        first_response = client.post("/v1/models/m/retrain")
        assert first_response.status_code == 202
        assert first_response.json()["status"] == "queued"
        assert client.post("/v1/models/m/retrain").json()["id"] == 1
        assert client.post("/v1/models/m/retrain", json={"fresh": True}).status_code == 409
        assert "No worker is running" in client.get("/models/m/retrain").text
        assert client.post("/v1/jobs/1/cancel").json()["status"] == "cancelled"
        assert client.post("/v1/jobs/1/cancel").status_code == 409

        assert "Waiting for a worker" in client.post("/models/m/retrain").text
        assert run_retrain(AWAITING_REVIEW)["id"] == 2
        assert client.get(first_response.headers["location"]).json()["status"] == "cancelled"
        assert "shown to be no worse" in client.get("/models/m/compare?version=2").text
        assert [job["status"] for job in client.get("/v1/jobs?model=m").json()] == ["awaiting_review", "cancelled"]

        for invalid_schedule in ("often", "0 0 30 2 *", "* * * * * *"):
            assert client.patch("/v1/models/m/settings", json={"schedule": invalid_schedule}).status_code == 422
        assert 'value="61 * * * *"' in client.post("/models/m/retrain/settings", data={"schedule": "61 * * * *"}).text
        client.post("/models/m/retrain/settings", data={"schedule": "0 3 * * *", "retrain_on_drift": "on"})
        settings = client.get("/v1/models/m/settings").json()
        assert settings["schedule"] == "0 3 * * *"
        assert settings["retrain_on_drift"] is True
