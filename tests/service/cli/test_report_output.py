"""What the command line, the workbench and the Markdown report show of a version's quality."""

import re
from html import unescape

import numpy as np
import pytest

from rulewood_service.app import create_app
from tests.support import WEATHER, create_test_client, train_from_columns


def get_page_html(url):
    with create_test_client(create_app()) as client:
        response = client.get(url)
    assert response.status_code == 200
    return unescape(response.text)


def train_churn_model():
    generator = np.random.default_rng(1)
    is_basic = generator.random(1500) < 0.5
    columns = {
        "plan": np.where(is_basic, "basic", "plus").tolist(),
        "noise": generator.choice(["a", "b"], 1500).tolist(),
        "churned": np.where(generator.random(1500) < np.where(is_basic, 0.35, 0.05), "yes", "no").tolist(),
    }
    return train_from_columns(columns, "churned")


def test_every_report_leads_with_auc_and_has_the_warning(cli):
    evaluation = train_churn_model().report.evaluation
    (warning,) = evaluation.warnings
    for text in (cli("report", "m"), get_page_html("/models/m"), cli("export", "m", "--format", "markdown")):
        assert text.index("AUC") < text.index("Log loss") < text.index("Accuracy")
        assert f"{evaluation.risk.ks:.3f}" in text
        assert warning in text
        assert "no rule uses" in text
        assert "Tuned for" in text
        assert "price of readability" not in text
    assert cli("report", "m", "--json")["report"]["evaluation"]["risk"]["log_loss"] == evaluation.risk.log_loss


def test_rules_and_decisions_show_the_positive_rate_whatever_their_outcome(cli):
    train_churn_model()
    rule = next(rule for rule in cli("rules", "m", "--json") if "basic" in rule["text"])
    assert rule["outcome"] == "no"
    rate = f"{rule['training']['class_counts']['yes'] / rule['training']['rows']:.1%}"
    texts = [cli("rules", "m"), cli("rules", "m", "--tree"), cli("export", "m", "--format", "markdown")]
    texts += [get_page_html(f"/models/m/{path}") for path in ("rules", "tree", f"rules/{rule['id']}")]
    for text in [*texts, cli("export", "m", "--format", "dot")]:
        assert rate in text
        assert "churned = yes" in text
    assert f"{rule['risk']:.1%} expected rate of churned = yes" in cli("decide", "m", '{"plan": "basic"}')


@pytest.mark.usefixtures("store_url")
def test_lists_have_the_auc_of_two_class_models_only(cli):
    auc = train_churn_model().report.evaluation.auc
    train_from_columns({"x": list(range(30)), "y": sorted("abc" * 10)}, "y", model="three", positive="a")
    assert [model["auc"] for model in cli("models", "--json")] == [pytest.approx(auc), None]
    assert f"{auc:.3f} AUC" in cli("versions", "m")


def test_scores_of_different_methods_never_share_a_column_or_row(cli):
    before = f"{train_from_columns(WEATHER, 'play').accuracy:.1%}"
    rule = next(rule for rule in cli("rules", "m", "--json") if rule["outcome"] == "no")
    after = f"{cli('edit', 'm', '--outcome', rule['id'] + '=yes', '--json')['accuracy']:.1%}"
    cli("promote", "m", "2")
    assert before != after

    header, first_row, second_row, note, *_ = cli("versions", "m").splitlines()
    assert len(first_row) == header.index("cross-validation") + len("cross-validation")
    assert len(second_row) == header.index("training rows") + len("training rows")
    assert "not a gain" in note
    history = get_page_html("/models/m/history")
    assert "Score on training rows" in history
    assert re.search(rf'{before} accuracy</td><td class="n"></td>', history)
    assert re.search(rf'<td class="n"></td><td class="n">[^<]*{after} accuracy', history)

    for text in (cli("diff", "m", "1", "2"), get_page_html("/models/m/compare")):
        before_line, after_line = (line for line in text.splitlines() if "Accuracy" in line)
        assert "cross-validation" in before_line
        assert "training rows" in after_line
        assert after not in before_line
        assert before not in after_line
    for text in (cli("models"), get_page_html("/"), cli("export", "m", "--format", "markdown")):
        assert "training rows" in text
