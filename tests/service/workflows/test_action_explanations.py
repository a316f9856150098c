"""Explanations of a model with bands and labels, in the API, on the command line and in the pages."""

import json
from itertools import product

import pytest

from rulewood_service.app import create_app
from rulewood_service.cli.decide import print_decision
from tests.support import create_test_client, train_from_columns

YEARS_LABEL = "Length of employment too short"
BANDS = {"approve": 0, "refer": 0.1, "decline": 0.2}


def count_defaults(rate, years, job):
    """Return the defaults among 50 loans. Short employment is risky, but so is a high rate with 30 years."""
    if job == "temporary":
        return 14 if rate > 10 else 7
    if years == 1:
        return 22
    return 14 if (rate, years) == (25, 30) else 1


@pytest.fixture
def client(store_url, cli):
    rows = [
        (*values, "bad" if index < count_defaults(*values) else "good")
        for values in product([5, 10, 25], [1, 5, 10, 30], ["salaried", "temporary"])
        for index in range(50)
    ]
    columns = dict(zip(["rate", "years", "job", "status"], map(list, zip(*rows, strict=True)), strict=True))
    train_from_columns(columns, "status", algorithm="cart", prune="none", thresholds="value", band=BANDS, holdout=0)
    cli("settings", "m", "--label", f"years={YEARS_LABEL}", "--label", "job=Job is not permanent")
    with create_test_client(create_app()) as client:
        yield client


def explain_record(client, **record):
    return client.post("/v1/models/m/explain", json=record).json()


def test_explanation_is_about_the_action_when_every_rule_has_the_same_class(cli, client):
    record = {"rate": 25, "job": "temporary"}
    explanation = explain_record(client, **record)
    assert (explanation["decision"], explanation["action"]) == ("good", "decline")
    assert "rate > 10" in explanation["reasons"]
    assert explanation["alternatives"][0]["action"] == "refer"
    assert "approve" in [alternative["action"] for alternative in explanation["alternatives"]]

    text = cli("explain", "m", json.dumps(record), "--try")
    assert text.startswith("decline")
    assert "refer if rate <= 10 (now 25)" in text
    assert "confidence" not in text
    page = client.get(f"/decisions/{explanation['decision_id']}").text
    assert '<b id="action">decline</b>' in page
    assert "a record gets this action if" in page


def test_field_label_is_stated_only_for_a_value_on_the_risky_side(client):
    assert explain_record(client, rate=5, years=1, job="salaried")["reasons"][0] == YEARS_LABEL
    long_employment = explain_record(client, rate=25, years=30, job="salaried")
    assert long_employment["action"] == "decline"
    assert sorted(long_employment["reasons"]) == ["rate > 10", "years > 10"]
    approved = explain_record(client, rate=5, years=10, job="salaried")
    assert approved["action"] == "approve"
    assert approved["reasons"] == [condition["test"] for condition in approved["reason"]]


def test_reasons_are_ordered_by_their_effect_on_the_risk(client):
    # A temporary job raises this risk, whereas the low rate only keeps it from the next band.
    referred = explain_record(client, rate=5, years=10, job="temporary")
    assert referred["action"] == "refer"
    assert referred["reasons"] == ["Job is not permanent"]
    assert referred["reason"][1] == {"field": "rate", "test": "rate <= 10", "mitigating": True}


@pytest.mark.parametrize(
    ("job", "expected_text"), [("contractor", "job is unseen in training (sent as contractor)"), ("", "job is missing")]
)
def test_unknown_value_is_stated_as_sent_and_gets_no_label(cli, client, job, expected_text):
    rule_id = explain_record(client, rate=5, years=10, job=job)["rule"]["id"]
    cli("rule", "m", rule_id, "--label", "Known job")
    explanation = explain_record(client, rate=5, years=10, job=job)
    assert expected_text in explanation["reasons"]
    assert not {"Known job", "Job is not permanent"} & set(explanation["reasons"])
    changes = [change for alternative in explanation["alternatives"] for change in alternative["changes"]]
    assert {change["value"] for change in changes if change["field"] == "job"} == {job or None}
    [gap] = explanation["missing"]
    assert (gap["value"], gap["unseen"], gap["matters"]) == (job or None, bool(job), True)
    assert set(gap["could_give"]) < set(BANDS)


def test_unseen_value_of_a_private_field_is_masked_in_a_replay(cli, client):
    decision_id = explain_record(client, rate=5, years=10, job="contractor")["decision_id"]
    cli("settings", "m", "--private", "job")
    replay = client.get(f"/v1/decisions/{decision_id}/replay")
    assert replay.json()["masked"]
    assert "contractor" not in replay.text


def test_manual_outcome_is_printed_as_set_by_a_person(client, capsys):
    response = explain_record(client, rate=5, years=10, job="salaried")
    response |= {
        "confidence": 1,
        "rule": response["rule"] | {"manual": True},
        "probabilities": {"good": 0.9, "bad": 0.1},
    }
    print_decision(response, as_json=False)
    text = capsys.readouterr().out
    assert text.startswith("approve  set by a person")
    assert "10.0% expected rate of status = bad" in text


def test_reasons_omit_a_condition_that_only_excludes_an_adverse_override(cli, client):
    cli("edit", "m", "--override", "IF years > 40 THEN decline")
    referred = cli("explain", "m", '{"rate": 5, "years": 10, "job": "temporary"}', "--version", "2", "--json")
    assert "years" in [condition["field"] for condition in referred["reason"]]
    assert referred["reasons"] == ["Job is not permanent"]


@pytest.mark.parametrize(
    ("override", "years", "expected_reason"),
    [
        ("IF years < 1 THEN decline", 0, YEARS_LABEL),
        ("IF years > 40 THEN decline", 50, "years > 40"),
        ("IF years > 40 THEN decline", 1, "years <= 1"),
        ("IF years > 40 THEN approve", 1, YEARS_LABEL),
    ],
)
def test_field_label_is_stated_only_if_the_overrides_agree_with_the_tree(cli, client, override, years, expected_reason):
    cli("edit", "m", "--override", override)
    record = json.dumps({"rate": 5, "years": years, "job": "salaried"})
    assert cli("explain", "m", record, "--version", "2", "--json")["reasons"][0] == expected_reason


def test_rule_label_is_not_copied_to_another_action(cli, client):
    record = {"rate": 5, "years": 10, "job": "salaried"}
    rule_id = explain_record(client, **record)["rule"]["id"]
    cli("rule", "m", rule_id, "--label", "Prime", "--comment", "Checked")
    cli("edit", "m", "--outcome", f"{rule_id}=decline")
    cli("promote", "m", "2")
    declined = cli("explain", "m", json.dumps(record), "--json")
    assert declined["action"] == "decline"
    assert "Prime" not in declined["reasons"]
    annotations = client.get(f"/v1/models/m/rules/{declined['rule']['id']}/remarks").json()
    assert [annotation["text"] for annotation in annotations] == ["Checked"]


def test_rule_label_applies_only_to_its_action_when_the_rule_keeps_its_id(cli, client):
    record = json.dumps({"rate": 5, "years": 10, "job": "temporary"})
    rule_id = cli("explain", "m", record, "--json")["rule"]["id"]
    cli("rule", "m", rule_id, "--label", "Borderline")
    cli("train", "m", "--band", "approve=0", "--band", "decline=0.1")
    declined = cli("explain", "m", record, "--version", "2", "--json")
    assert (declined["rule"]["id"], declined["action"]) == (rule_id, "decline")
    assert "Borderline" not in declined["reasons"]
    assert "Borderline" not in cli("export", "m", "--version", "2", "--format", "markdown")

    cli("rule", "m", rule_id, "--version", "2", "--label", "Too risky")
    for version, label in (("1", "Borderline"), ("2", "Too risky")):
        assert cli("explain", "m", record, "--version", version, "--json")["reasons"][0] == label
        assert cli("rule", "m", rule_id, "--version", version, "--json")["rule"]["label"] == label
    assert f'label of rule {rule_id} for decline changed from null to "Too risky"' in cli("history", "m")


def test_unknown_note_omits_missing_values_that_an_override_rejects(cli, client):
    def list_notes(version):
        return " ".join(rule["unknown_note"] or "" for rule in cli("rules", "m", "--version", version, "--json"))

    cli("edit", "m", "--override", "IF years > 40 THEN decline", "--override", "IF job = temporary THEN decline")
    assert "years" in list_notes("1")
    assert "years" not in list_notes("2")
    assert "job may be unseen" in list_notes("2")
    assert "years may" not in cli("rules", "m", "--version", "2", "--tree")
    assert "years may" not in cli("export", "m", "--version", "2", "--format", "markdown")


def test_edit_description_has_one_condition_per_field(cli, client):
    rules = cli("rules", "m", "--json")
    rule = next(rule for rule in rules if "< years <=" in rule["text"])
    action = "approve" if rule["action"] == "decline" else "decline"
    [change] = cli("edit", "m", "--outcome", f"{rule['id']}={action}", "--json")["manual_changes"]
    assert change["description"].endswith(" AND ".join(condition["text"] for condition in rule["conditions"]))
