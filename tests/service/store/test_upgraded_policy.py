"""The labels, edits, overrides and decisions of a store in format 0003 keep their meaning after the upgrade."""

import json
from pathlib import Path

import pytest
import sqlalchemy as sa

from rulewood_service.store.tables import versions
from tests.service.store.released.generate import write_orders
from tests.service.store.test_released_formats import restore_dump
from tests.support import open_transaction, run_sql

OVERRIDE_ID = "de4a01e2933c"


def restore_store_with_source():
    restore_dump("0003", "sqlite:///store.db")
    Path("store.db").rename("rulewood.db")
    write_orders(300)
    run_sql("sqlite:///rulewood.db", f"UPDATE rulewood_versions SET spec = replace(spec, '/data/', '{Path.cwd()}/')")


def load_pins(url):
    query = sa.select(versions.c.report["pins"]).filter_by(model="review").order_by(versions.c.number)
    with open_transaction(url) as connection:
        return connection.scalars(query).all()


def test_label_is_bound_to_the_action_of_its_rule(store_url, cli):
    restore_dump("0003", store_url)
    run_sql(store_url, "UPDATE rulewood_remarks SET kind = 'label' WHERE text = 'Checked'")
    rule = cli("rule", "review", OVERRIDE_ID, "--json")["rule"]
    assert rule["label"] == "Checked"
    assert run_sql(store_url, "SELECT action FROM rulewood_remarks WHERE kind = 'label'") == [(rule["action"],)]


@pytest.mark.parametrize(
    ("note", "is_manual"), [("rule 1d3c9147118f gives yes", True), ("Tighter: node 0 cuts at 640", False)]
)
def test_outcome_pin_is_manual_only_if_an_edit_asked_for_it(store_url, cli, note, is_manual):
    restore_dump("0003", store_url)
    run_sql(store_url, f"UPDATE rulewood_versions SET note = '{note}' WHERE based_on = 1")
    _, *pins_before = load_pins(store_url)
    for version in ("2", "3"):
        changes = cli("report", "review", "--version", version, "--json")["manual_changes"]
        assert ("outcome" in [change["kind"] for change in changes]) == is_manual
    _, *pins_after = load_pins(store_url)
    key = "outcomes" if is_manual else "retained_outcomes"
    assert [pins[key] for pins in pins_after] == [pins["outcomes"] for pins in pins_before]


def test_decisions_of_a_version_that_was_never_live_become_trials(store_url, cli):
    restore_dump("0003", store_url)
    run_sql(store_url, "DELETE FROM rulewood_promotions WHERE model = 'review' AND version > 1")
    run_sql(store_url, "UPDATE rulewood_models SET live_version = 1")
    assert {(line["model"], line["trial"]) for line in cli("decisions", "--json")} == {
        ("review", True),
        ("minutes", False),
    }
    assert not any(rule["live"] for rule in cli("rules", "review", "--version", "2", "--json"))
    assert not run_sql(store_url, "SELECT * FROM rulewood_daily_actuals WHERE model = 'review'")
    assert not run_sql(store_url, "SELECT * FROM rulewood_hours WHERE model = 'review' AND decisions + actuals > 0")


@pytest.mark.parametrize(("command", "status"), [(["train"], 0), (["retrain"], 3), (["retrain", "--fresh"], 3)])
def test_override_keeps_its_action_through_training(cli, command, status):
    def get_override_action(version):
        return cli("explain", "review", json.dumps({"channel": "fax"}), "--version", version, "--json")["action"]

    restore_store_with_source()
    cli(*command, "review", status=status)
    # A new override with this class would get the action refer.
    assert get_override_action("4") == get_override_action("2") == "pass"


def test_promotion_names_an_override_whose_action_no_longer_exists(cli):
    restore_store_with_source()
    cli("train", "review", "--band", "accept=0", "--band", "refer=0.5")
    message = cli("promote", "review", "4", status=1)
    assert 'It changes the action of "override IF channel = fax THEN review = yes"' in message
    assert "from pass to refer" in message
