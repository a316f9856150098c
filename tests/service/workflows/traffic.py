"""Helpers that send synthetic traffic to the model `m` and read its monitoring data."""

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.support import convert_to_records, generate_order_columns


def generate_traffic(row_count, seed=1, **transforms):
    """Return shop records with ids from `seed * 10**6`.

    Each keyword names a column, and is a function that computes its new values from all the original columns.
    """
    columns = {"id": np.arange(row_count) + 10**6 * seed} | generate_order_columns(row_count, seed)
    columns |= {name: transform(columns) for name, transform in transforms.items()}
    return convert_to_records({name: values.tolist() for name, values in columns.items()})


def post_decisions(client, rows, *, with_actuals=False):
    """Decide `rows` in one batch and return the results. `with_actuals` also records each row's `y` as its actual."""
    response = client.post("/v1/models/m/decide/batch", json=rows)
    assert response.is_success, response.text
    results = response.json()
    if with_actuals:
        post_actuals(client, results, [row["y"] for row in rows])
    return results


def post_actuals(client, results, actuals):
    """Record one of `actuals` for each decision in `results`, except where it is None."""
    body = [
        {"decision_id": result["decision_id"], "actual": actual}
        for result, actual in zip(results, actuals, strict=True)
        if actual is not None
    ]
    summary = client.post("/v1/models/m/actuals/batch", json=body).json()
    assert summary["recorded"] + summary["unchanged"] == len(body), summary


def get_drift(client, **parameters):
    """Return the drift report."""
    response = client.get("/v1/models/m/drift", params=parameters)
    assert response.is_success, response.text
    return response.json()


def get_live_statistics(client, **parameters):
    """Map the id of each rule that has fired to its live statistics."""
    rules = client.get("/v1/models/m/rules", params=parameters).json()["items"]
    return {rule["id"]: rule["live"] for rule in rules if rule["live"]}


def scrape_metrics(client):
    """Map (metric name, *sorted label values) to the value of each Prometheus sample."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
