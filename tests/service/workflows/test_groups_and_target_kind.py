"""A stored spec keeps its groups and its target's kind while the table grows."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import assert_where_clauses_reproduce_counts, run_sql, write_table

NOT_PROMOTED_STATUS = 3
SOURCE = "sqlite:///source.db"
SOURCE_ARGUMENTS = ("--source", SOURCE, "--table", "t", "--target", "y")


def write_panel(customer_count, url=SOURCE):
    """Replace the table `t` with the first customers of a fixed sequence, with twelve rows each."""
    rng = np.random.default_rng(0)
    customers = np.arange(customer_count).repeat(12)
    incomes = rng.normal(size=400)
    labels = np.where(incomes + rng.normal(size=400) > 0, "yes", "no")
    columns = {"id": np.arange(len(customers)) + 1, "customer_id": customers, "income": incomes[customers]}
    columns["y"] = labels[customers]
    run_sql(url, "DROP TABLE IF EXISTS t")
    write_table(url, "t", {name: values.tolist() for name, values in columns.items()}, "id")


def write_amounts(targets):
    run_sql(SOURCE, "DROP TABLE IF EXISTS t")
    write_table(SOURCE, "t", {"x": [target + row / 1_000 for row, target in enumerate(targets)], "y": targets})


def get_target_kind(version):
    return next(role["kind"] for role in version["report"]["columns"] if role["role"] == "target")


def test_detected_group_is_stored_and_used_by_edits_and_retraining(cli, source):
    write_panel(150, source)
    first = cli("train", "m", "--source", source, "--table", "t", "--target", "y", "--json")
    assert first["spec"]["options"]["group"] == ["customer_id"]
    assert first["spec"]["fields"] == {"income": "number"}
    assert first["holdout_rows"] % 12 == 0
    assert_where_clauses_reproduce_counts(source)
    assert f"{first['training_rows']:,}" in cli("why", "m")

    Path("overrides.txt").write_text("IF income > 2 THEN no")
    cli("overrides", "m", "--apply", "overrides.txt")
    cli("promote", "m", "2")
    write_panel(300, source)
    cli("retrain", "m", status=NOT_PROMOTED_STATUS)
    reports = [cli("report", "m", "--version", number, "--json") for number in "23"]
    edited_count, retrained_count = (report.get("report", report)["holdout_rows"] for report in reports)
    assert edited_count == first["holdout_rows"]
    assert retrained_count > edited_count
    assert retrained_count % 12 == 0


def test_ignored_identifier_is_detected_and_each_option_replaces_the_other(cli):
    write_panel(150)
    arguments = ("train", "m", "--json")
    assert cli(*arguments, *SOURCE_ARGUMENTS, "--ignore", "customer_id")["spec"]["options"]["group"] == ["customer_id"]
    assert cli(*arguments, "--split-by", "row")["spec"]["options"]["group"] == []
    assert cli(*arguments, "--group", "customer_id")["spec"]["options"]["split_by"] is None


def test_retraining_does_not_detect_groups(cli):
    write_panel(400)
    run_sql(SOURCE, "DELETE FROM t WHERE id % 12 != 1")
    cli("train", "m", *SOURCE_ARGUMENTS)
    write_panel(400)
    cli("retrain", "m", status=NOT_PROMOTED_STATUS)
    options = cli("spec", "m", "--version", "2", "--json")["options"]
    assert (options["group"], options["split_by"]) == ([], None)


@pytest.mark.parametrize("arguments", [(), SOURCE_ARGUMENTS])
def test_regression_stays_regression_until_it_is_inferred_again(cli, arguments):
    write_amounts([row % 91 for row in range(350)])
    cli("train", "m", *SOURCE_ARGUMENTS, "--algorithm", "c45", "--holdout", "0.2")
    # The specs of earlier releases have no target kind.
    run_sql("sqlite:///rulewood.db", "UPDATE rulewood_versions SET spec = json_remove(spec, '$.target_kind')")
    write_amounts([row % 91 for row in range(700)])
    assert (
        get_target_kind(cli("train", "m", *arguments, "--algorithm", "c45", "--holdout", "0.2", "--json")) == "number"
    )
    assert get_target_kind(cli("train", "m", "--reinfer", "--json")) == "category"


def test_classes_stay_classes_until_the_target_is_declared(cli):
    write_amounts([row % 15 for row in range(60)])
    cli("train", "m", *SOURCE_ARGUMENTS, "--algorithm", "c45", "--holdout", "0.2")
    write_amounts([row % 40 for row in range(120)])
    assert get_target_kind(cli("train", "m", "--json")) == "category"
    assert 'target_kind = "category"' in cli("spec", "m")
    assert get_target_kind(cli("train", "m", "--numeric", "y", "--json")) == "number"
