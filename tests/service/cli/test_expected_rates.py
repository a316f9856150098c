"""The expected rate is shown wherever an action or an order depends on it."""

import numpy as np

from rulewood_service.app import create_app
from tests.support import create_test_client, train_from_columns

BANDS = ["accept=0", "review=0.3"]


def train_banded_model(negative_labels):
    """Train on plans whose rules are small enough that their expected and observed rates differ."""
    labels = []
    for positive_count, negative_label in zip((2, 12, 18), negative_labels, strict=True):
        labels += ["yes"] * positive_count + [negative_label] * (20 - positive_count)
    columns = {"plan": np.repeat(["a", "b", "c"], 20).tolist(), "churned": labels}
    train_from_columns(columns, "churned", algorithm="c45", grouping=False, positive="yes", band=BANDS)


def get_page_html(path):
    with create_test_client(create_app()) as client:
        return client.get(f"/models/m/{path}").text


def test_two_class_rules_show_the_expected_rate_and_the_counts(cli):
    train_banded_model(["no"] * 3)
    rules = sorted(cli("rules", "m", "--json"), key=lambda rule: -rule["risk"])
    assert len(rules) == 3
    trees = [cli("rules", "m", "--tree"), get_page_html("tree"), cli("export", "m", "--format", "dot")]
    table_lines = cli("report", "m").partition("Riskiest rules")[2].splitlines()[2:5]
    for rule, table_line in zip(rules, table_lines, strict=True):
        risk = f"{rule['risk']:.1%}"
        positive_count = rule["training"]["class_counts"]["yes"]
        observations = f"{positive_count} of 20 ({positive_count / 20:.1%})"
        assert risk not in observations
        assert table_line.split()[:2] == [risk, rule["action"]]
        assert observations in table_line
        for text in trees:
            assert f"{risk} expected rate of churned = yes, observed {observations}" in " ".join(text.split())


def test_actions_of_a_multiclass_model_show_their_risk(cli):
    train_banded_model(["no", "paused", "no"])
    for rule in cli("rules", "m", "--json"):
        for text in (cli("rules", "m", "--tree"), get_page_html("rules"), get_page_html(f"rules/{rule['id']}")):
            assert f"{rule['risk']:.1%} risk" in text
