"""Retraining under automatic promotion: broken loads wait, healthy ones go live, and jobs report what changed."""

import pytest

from rulewood.evaluation.paired_comparison import Contest, Recall, Score
from rulewood_service.app import create_app
from rulewood_service.store.settings import Settings
from rulewood_service.workflows.retraining.promotion_gate import _judge_comparison
from tests.clusters import create_local_cluster
from tests.service.workflows.test_retraining import AWAITING_REVIEW, FAILED, PROMOTED, SHOP_URL, UNCHANGED
from tests.support import create_test_client, run_sql, train_from_source, train_orders_model, write_orders_table


@pytest.fixture
def grown_model(cli):
    """The model `m`, with automatic promotion, whose source has grown from 2,000 to 2,400 rows."""
    train_orders_model(2000)
    cli("settings", "m", "--promotion", "automatic")
    write_orders_table(2400)


def test_constant_column_waits_and_is_the_baseline_once_promoted(grown_model, cli):
    run_sql(SHOP_URL, "UPDATE orders SET other = 0")
    job = cli("retrain", "m", "--json", status=AWAITING_REVIEW)
    assert job["message"].startswith('In the new rows, "other" repeats a single value')
    assert "shown to be no worse" not in job["message"]
    cli("promote", "m", "2")
    write_orders_table(2800)
    run_sql(SHOP_URL, "UPDATE orders SET other = 0")
    cli("retrain", "m", "--json", status=PROMOTED)


@pytest.mark.parametrize(("first_id", "scope"), [(0, "held-out"), (2000, "new")])
def test_flipped_labels_are_a_warning_and_not_a_gain(grown_model, cli, first_id, scope):
    run_sql(SHOP_URL, f"UPDATE orders SET y = CASE y WHEN 'bad' THEN 'good' ELSE 'bad' END WHERE id >= {first_id}")
    job = cli("retrain", "m", "--json", status=AWAITING_REVIEW)
    assert f"Version 1 does far worse on the {scope} rows" in job["message"]
    assert (job["findings"]["contest"] is None) == (scope == "held-out")


def test_load_too_small_to_rule_out_shuffled_labels_gets_a_note(cli):
    def weaken_labels(columns):
        columns["y"][columns["id"] % 10 < 4] = "bad"
        columns["y"][columns["id"] % 10 > 7] = "good"
        columns["y"][2000:] = columns["y"][2000:][::-1]

    write_orders_table(2000, modify_columns=weaken_labels)
    train_from_source(SHOP_URL, "orders", "y")
    write_orders_table(2060, modify_columns=weaken_labels)
    notes = cli("retrain", "m", "--json", status=AWAITING_REVIEW)["findings"]["notes"]
    assert "shuffled labels could go unnoticed" in " ".join(notes)


def test_version_without_a_profile_waits_and_names_a_changed_column(store_url, grown_model, cli, monkeypatch):
    monkeypatch.setattr("rulewood_service.workflows.training.pipeline.build_data_profile", lambda table: None)
    cli("train", "m")
    cli("promote", "m", "2")
    run_sql(SHOP_URL, "UPDATE orders SET other = 0")
    message = cli("retrain", "m", "--json", status=AWAITING_REVIEW)["message"]
    assert 'to enable the checks. "other" has a very different distribution' in message


def test_column_that_has_become_usable_is_reported_unless_it_is_ignored(cli):
    write_orders_table(1500, modify_columns=lambda columns: columns.update(flag=columns["id"] * 0))
    train_from_source(SHOP_URL, "orders", "y", ignore="other", algorithm="c45")
    assert "usable" not in cli("retrain", "m", "--json", status=UNCHANGED)["message"]
    run_sql(SHOP_URL, "UPDATE orders SET flag = (y = 'bad')")
    assert '"flag" has become usable' in cli("retrain", "m", "--json", status=UNCHANGED)["message"]
    for arguments in ([], ["--fresh"]):
        run_sql(SHOP_URL, "UPDATE orders SET amount = amount + 1")
        notes = cli("retrain", "m", "--json", *arguments, status=AWAITING_REVIEW)["findings"]["notes"]
        assert [note.partition(",")[0] for note in notes] == ['The column "flag" has become usable']
        cli("promote", "m", str(2 + len(arguments)))
    assert "flag" in cli("train", "m", "--reinfer", "--json")["spec"]["fields"]


def test_job_status_follows_its_version(store_url, grown_model, cli):
    cli("settings", "m", "--promotion", "manual")
    findings = cli("retrain", "m", "--json", "--fresh", status=AWAITING_REVIEW)["findings"]
    assert findings["kept_rules"] + findings["removed_rules"] == cli("report", "m", "--json")["rules"]
    with create_test_client(create_app()) as client:
        for command, status in (("reject", "rejected"), ("approve", "awaiting_review"), ("promote", "promoted")):
            cli(command, "m", "2")
            job = client.get("/v1/jobs/1").json()
            assert (job["status"], job["result"]) == (status, "awaiting_review")
            assert f'jobs{{model="m",status="{status}"}} 1' in client.get("/metrics").text
        assert "changed the status to promoted" in client.get("/models/m/retrain").text
    output = cli("jobs", "1")
    assert f"and removed {findings['removed_rules']}." in output
    assert "rulewood promote" not in output


def test_cluster_trains_from_scratch_and_applies_the_gate(grown_model, cli):
    assert "Add --fresh" in cli("retrain", "m", "--cluster", "tcp://127.0.0.1:1", status=FAILED)
    with create_local_cluster(1, processes=False) as cluster:
        command = ("retrain", "m", "--json", "--fresh", "--cluster", cluster.scheduler_address)
        assert cli(*command, status=PROMOTED)["findings"]["contest"]["rows"] > 200
        cli(*command, status=UNCHANGED)
        write_orders_table(2800)
        run_sql(SHOP_URL, "UPDATE orders SET amount = amount * 100 WHERE id >= 2400")
        assert 'In the new rows, "amount"' in cli(*command, status=AWAITING_REVIEW)["message"]


@pytest.mark.parametrize(
    ("changed_count", "lost_count", "expected_result", "expected_text"),
    [
        (10, 3, "promoted", "nearly the same"),
        (10, 9, "awaiting_review", "The recall of bad falls"),
        (40, 0, "awaiting_review", "too little evidence to rule out"),
    ],
)
def test_unproven_candidate_passes_only_with_nearly_the_same_decisions(
    changed_count, lost_count, expected_result, expected_text
):
    recall = Recall(outcome="bad", rows=40, live=0.5, candidate=0.5 - lost_count / 40, discordant_rows=lost_count)
    score = Score(metric="AUC", rows=500, live=0.8, candidate=0.8, gain=0, interval=(-0.02, 0.02), recalls=[recall])
    result, [sentence] = _judge_comparison(Contest(rows=500, changed=changed_count, score=score), score, Settings())
    assert result == expected_result
    assert expected_text in sentence


@pytest.mark.parametrize(
    ("gain", "lost_count", "settings"),
    [(-0.012, 0, {}), (0, 0, {"tolerance": 0.005}), (0, 2, {"max_recall_drop": 0.01}), (0, 5, {})],
)
def test_nearly_the_same_decisions_do_not_override_a_limit(gain, lost_count, settings):
    recall = Recall(outcome="bad", rows=40, live=0.5, candidate=0.5 - lost_count / 40, discordant_rows=lost_count)
    score = Score(metric="AUC", rows=500, live=0.8, candidate=0.8, gain=gain, interval=(-0.02, 0.02), recalls=[recall])
    result, _ = _judge_comparison(Contest(rows=500, changed=10, score=score), score, Settings(**settings))
    assert result == "awaiting_review"


def test_recall_of_the_riskiest_action_is_checked(cli):
    write_orders_table(2000)
    train_from_source(SHOP_URL, "orders", "y", positive="bad", band=("approve=0", "decline=0.5"))
    write_orders_table(2400)
    comparison = Contest.model_validate(cli("retrain", "m", "--json", status=AWAITING_REVIEW)["findings"]["contest"])
    recall = comparison.score.action_recall
    assert (recall.outcome, recall.live > 0.5) == ("decline", True)
    score = comparison.score.model_copy(update={"action_recall": recall.model_copy(update={"candidate": 0})})
    assert "The recall of decline falls" in " ".join(_judge_comparison(comparison, score, Settings())[1])


@pytest.mark.parametrize("assignment", ["other = 0", "y = CASE y WHEN 'bad' THEN 'good' ELSE 'bad' END"])
def test_later_loads_do_not_dilute_a_broken_one_and_its_repair_is_promoted(grown_model, cli, assignment):
    cli("settings", "m", "--tolerance", "0.05")
    for row_count in (2200, 3000, 6000):
        write_orders_table(row_count)
        run_sql(SHOP_URL, f"UPDATE orders SET {assignment} WHERE id BETWEEN 2000 AND 2199")
        message = cli("retrain", "m", "--json", status=AWAITING_REVIEW)["message"]
    assert "rows that were new in version 2" in message
    cli("reject", "m", "2")
    write_orders_table(6000)
    cli("retrain", "m", "--json", status=PROMOTED)
    assert [job["status"] for job in cli("jobs", "--json")] == ["promoted", "superseded", "superseded", "rejected"]
    cli("rollback", "m")
    assert cli("jobs", "4", "--json")["status"] == "rolled_back"


def test_candidate_with_rewritten_targets_is_stored_and_waits(grown_model, cli):
    run_sql(SHOP_URL, "UPDATE orders SET y = 'bad' WHERE id % 10 = 0")
    job = cli("retrain", "m", "--json", status=AWAITING_REVIEW)
    assert '"y" has been rewritten in about' in job["message"]
    assert job["version"] == 2


def test_load_without_targets_is_reported(grown_model, cli):
    run_sql(SHOP_URL, "UPDATE orders SET y = NULL WHERE id >= 2000")
    assert '"y" is missing in 400 rows, up from 0' in cli("retrain", "m", "--json", status=UNCHANGED)["message"]
