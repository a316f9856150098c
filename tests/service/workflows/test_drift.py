"""Drift detection and drift alerts."""

import numpy as np
import pytest

from rulewood.evaluation.drift import build_drift_signals, compute_bin_drift, compute_error_rate_drift
from rulewood_service.app import create_app
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from rulewood_service.workflows.monitoring.alerts import alert_on_drift
from tests.service.workflows.traffic import (
    generate_traffic,
    get_drift,
    get_live_statistics,
    post_decisions,
    scrape_metrics,
)
from tests.support import convert_to_records, create_test_client, train_from_columns, train_orders_model


@pytest.fixture
def client():
    train_orders_model()
    with create_test_client(create_app()) as client:
        yield client


def test_false_positive_rate_is_low_on_stationary_traffic(client):
    for seed in range(1, 10):
        post_decisions(client, generate_traffic([60, 100, 400][seed % 3], seed), with_actuals=True)
        assert get_drift(client)["status"] == "steady"


def mislabel_shop_orders(columns):
    is_selected = (columns["channel"] == "shop") & (columns["id"] % 3 == 0)
    return np.where(is_selected, "bad", columns["y"])


@pytest.mark.parametrize(
    ("transforms", "expected_signal"),
    [
        ({"amount": lambda columns: columns["amount"] * 1.2}, ("field", "amount")),
        ({"other": lambda columns: columns["other"] + 1}, ("field", "other")),
        (
            {"channel": lambda columns: np.where(columns["id"] % 3, columns["channel"], "web")},
            ("rules", "firing rates"),
        ),
        ({"channel": lambda columns: np.where(columns["id"] % 20, columns["channel"], "app")}, ("unknown", "channel")),
        ({"hour": lambda columns: np.where(columns["id"] % 20, columns["hour"], None)}, ("unknown", "hour")),
        ({"y": mislabel_shop_orders}, ("precision", "all rules")),
    ],
)
def test_injected_distribution_shift_is_detected(client, transforms, expected_signal):
    post_decisions(client, generate_traffic(1500, **transforms), with_actuals=True)
    signals = client.get("/v1/models/m/drift").json()["signals"]
    assert expected_signal in [(signal["kind"], signal["subject"]) for signal in signals if signal["drifting"]]
    assert "notice bad" in client.get("/models/m/monitor").text


def test_false_positive_rate_is_low_over_a_year_of_checks():
    rng = np.random.default_rng(0)
    bin_names = list("abcd")
    bin_probabilities = [0.02, 0.18, 0.3, 0.5]
    checks_per_day = 4
    model_count = 20

    def is_drifting(baseline_counts, live_counts):
        statistics = {("field", "x"): compute_bin_drift(bin_names, baseline_counts, live_counts)}
        return build_drift_signals(statistics)[0].drifting

    alarm_count = 0
    for _ in range(model_count):
        baseline_counts = rng.multinomial(5000, bin_probabilities).tolist()
        increments = rng.multinomial(250, bin_probabilities, (365, checks_per_day))
        counts_per_check = increments.cumsum(axis=1).reshape(-1, len(bin_names)).tolist()
        alarm_count += any(is_drifting(baseline_counts, live_counts) for live_counts in counts_per_check)
    assert alarm_count == 0


def has_error_rate_drift(baseline, current):
    statistic = compute_error_rate_drift("precision", baseline, current, use_baseline_bound=True)
    return build_drift_signals({("precision", "all rules"): [statistic, *[statistic._replace(z_score=0)] * 20]})[
        0
    ].drifting


def test_many_actuals_reveal_a_higher_error_rate_against_a_small_holdout():
    assert has_error_rate_drift((65, 600), (570, 3000))
    assert has_error_rate_drift((24, 200), (2280, 10_000))


@pytest.mark.parametrize("holdout_size", [200, 600])
def test_false_positive_rate_is_low_for_monthly_versions_with_small_holdouts(holdout_size):
    rng = np.random.default_rng(0)
    actual_counts = np.array([100, 900, 9000, 90_000])
    year_count = 200

    def has_false_alarm():
        baseline = rng.binomial(holdout_size, 0.12), holdout_size
        checks = zip(rng.binomial(actual_counts, 0.12).cumsum(), actual_counts.cumsum(), strict=True)
        return any(has_error_rate_drift(baseline, current) for current in checks)

    alarm_count = sum(any(has_false_alarm() for _ in range(12)) for _ in range(year_count))
    assert alarm_count < 0.05 * year_count


def test_regression_model_drifts_when_its_error_grows(cli):
    def generate_columns(seed, noise):
        rng = np.random.default_rng(seed)
        x = rng.integers(10, size=2000)
        y = x + rng.normal(0, noise, 2000)
        return {"x": x.tolist(), "y": y.tolist()}

    train_from_columns(generate_columns(seed=0, noise=1), "y")
    with create_test_client(create_app()) as client:
        post_decisions(client, convert_to_records(generate_columns(seed=1, noise=1)), with_actuals=True)
        assert "The RMSE of all rules" not in cli("drift", "m")
        post_decisions(client, convert_to_records(generate_columns(seed=2, noise=2)), with_actuals=True)
        assert "The RMSE of all rules" in cli("drift", "m")

        rule_errors = [statistics["error"] for statistics in get_live_statistics(client).values()]
        assert min(rule_errors) > 1
        assert max(rule_errors) < 2.2
        assert client.get("/models/m/monitor").is_success


def test_drift_alerts_once_queues_a_job_and_masks_private_values(store_url, client, cli):
    cli("settings", "m", "--retrain-on-drift", "--private", "amount")
    post_decisions(client, generate_traffic(800, amount=lambda columns: columns["amount"] * 2))
    with Store() as store:
        aggregate_log(store, ModelCache(store))
        for _ in range(2):
            alert_on_drift(store, ModelCache(store))
    [event] = client.get("/v1/events").json()
    field_signals = [signal for signal in event["detail"]["signals"] if signal["kind"] == "field"]
    assert [signal["what"] for signal in field_signals if signal["drifting"]] == ["amount •••"]
    assert [(job["made_by"], job["status"]) for job in cli("jobs", "--json")] == [("drift", "queued")]
    assert scrape_metrics(client)["rulewood_drifted", "m"] == 1
    assert "drifted" in client.get("/").text


def test_actuals_recorded_after_a_promotion_raise_an_alert_for_the_live_rules(client, cli):
    results = post_decisions(client, generate_traffic(300))
    cli("train", "m")
    cli("promote", "m", "2")
    actuals = [{"decision_id": result["decision_id"], "actual": "bad"} for result in results]
    assert client.post("/v1/models/m/actuals/batch", json=actuals).is_success
    with Store() as store:
        alert_on_drift(store, ModelCache(store))
    assert "m version 2 has drifted. The precision of" in client.get("/v1/events").json()[0]["message"]
