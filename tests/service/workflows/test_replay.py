"""Replaying logged traffic: records that a version trained on, refusals and actions."""

from collections import Counter

import pytest

from rulewood.data import row_signatures
from rulewood_service.app import create_app
from tests.service.workflows.traffic import generate_traffic, post_decisions
from tests.support import create_test_client, run_sql, train_from_source, train_orders_model, write_orders_table

KEYLESS_QUERY = "SELECT amount, hour, other, channel, y FROM orders"


@pytest.fixture
def client():
    train_orders_model(1500)
    with create_test_client(create_app()) as client:
        yield client


@pytest.mark.parametrize("query", [None, KEYLESS_QUERY])
@pytest.mark.parametrize("is_decided_first", [True, False])
def test_exactly_the_training_rows_are_left_out(cli, query, is_decided_first):
    table = None if query else "orders"
    write_orders_table(1500)
    train_from_source("sqlite:///shop.db", table, "y", query=query)
    rows = write_orders_table(2000) + generate_traffic(200)
    with create_test_client(create_app()) as client:
        if is_decided_first:
            post_decisions(client, rows, with_actuals=True)
        candidate = train_from_source("sqlite:///shop.db", table, "y", query=query)
        if not is_decided_first:
            post_decisions(client, rows, with_actuals=True)
    replay = cli("replay", "m", "2", "--json")
    assert replay["left_out"] == candidate.training_rows
    assert replay["actuals"]["score"]["rows"] == candidate.holdout_rows + 200
    assert f"leaves out {candidate.training_rows:,} actuals" in replay["message"]


def test_repeat_customer_is_scored_only_on_decisions_after_training(store_url, client, cli):
    rows = generate_traffic(1500, id=lambda columns: columns["id"] - 10**6)
    post_decisions(client, rows, with_actuals=True)
    candidate = train_orders_model(1500)
    post_decisions(client, rows, with_actuals=True)
    cli("edit", "m", "--version", "2", "--override", "IF amount > 990 THEN y = bad")
    for version in ("2", "3"):
        assert cli("replay", "m", version, "--json")["left_out"] == candidate.training_rows

    run_sql(store_url, "UPDATE rulewood_versions SET row_signatures = NULL")
    assert "has no hashes of its training rows" in cli("replay", "m", "2")
    assert cli("replay", "m", "2", "--json")["left_out"] == 1500


def test_sampled_signatures_leave_out_every_earlier_training_row(client, cli, monkeypatch):
    monkeypatch.setattr(row_signatures, "MAX_SIGNATURES", 500)
    post_decisions(client, write_orders_table(1500), with_actuals=True)
    candidate = train_orders_model(1500)
    assert candidate.training_rows <= cli("replay", "m", "2", "--against", "2", "--json")["left_out"] < 1500


def test_refusals_and_action_changes_are_counted(client, cli):
    assert cli("replay", "m", "1", "--json")["message"] == "No decision has been logged yet."
    rows = generate_traffic(300)
    post_decisions(client, [*rows, {"other": 0}])
    train_orders_model(1500, band={"accept": 0, "decline": 0.5})
    train_orders_model(1500, band={"accept": 0, "review": 0.5}, missing="reject")
    actions = [
        [result["action"] for result in client.post(f"/v1/models/m/decide/batch?version={version}", json=rows).json()]
        for version in (2, 3)
    ]
    expected = Counter(pair for pair in zip(*actions, strict=True) if pair[0] != pair[1])
    replay = cli("replay", "m", "3", "--against", "2", "--json")
    assert replay["refused"] == {"live": 0, "candidate": 1}
    assert {(change["live"], change["candidate"]): change["rows"] for change in replay["action_changes"]} == expected
    assert "review" in cli("replay", "m", "3", "--against", "2")
    assert "<td>review</td>" in client.get("/models/m/compare/replay?version=3&against=2").text
