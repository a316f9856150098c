"""A rule's SELECT returns exactly its training and holdout rows, and is generated from its conditions."""

import json
from datetime import date, timedelta
from itertools import cycle
from pathlib import Path
from random import Random

import openpyxl
import pytest

from rulewood_service.api.routes import models as model_routes
from rulewood_service.app import create_app
from rulewood_service.cli import main
from tests.service.store.test_released_formats import restore_dump
from tests.support import WEATHER, create_test_client, run_sql, train_from_source, write_table

ROW_COUNT = 240
STORE_URL = "sqlite:///rulewood.db"
OVERRIDES = [
    "IF x > 8 AND color = red THEN y = {}",
    "IF color = violet THEN y = {}",
    "IF price < 1100 AND color != blue THEN y = {}",
    "IF x is missing AND price > 1700 THEN y = {}",
]
# For each kind of target: its value for a score from 0 to 1, its missing values, and the outcome of overrides.
TARGETS = {
    "text": (lambda score: "yes" if score > 0.5 else "No", [None, "", "  ", "\t"], "yes"),
    "boolean": (lambda score: score > 0.5, [None], "true"),
    "number": (lambda score: round(score * 100, 2), [None], "5"),
    "formatted": (lambda score: f"${score * 9000:,.2f}", [None, "", "n/a", "NULL", "withheld"], "5"),
}
CASES = [
    ("text", {}),
    ("text", {"missing": "reject", "weight": "w"}),
    ("text", {"missing": "surrogate", "time": "day", "window": "200d"}),
    ("boolean", {"missing": "blend", "validation": 0.3, "prune": "reduced-error"}),
    ("number", {"missing": "reject", "time": "day"}),
    ("formatted", {"weight": "w"}),
]


def pair_with_databases(*seeds):
    """Assign the databases to `seeds` in turn, because all combinations would be slow."""
    return list(zip(cycle(["mariadb", "postgresql", "sqlite"]), seeds))


def generate_columns(rng, target_kind, row_count=ROW_COUNT, date_format="%m/%d/%Y"):
    """Return a table with missing values, several spellings, notations and zero weights."""
    format_target, missing_targets, _ = TARGETS[target_kind]
    rows = []
    for row_id in range(1, row_count + 1):
        x = round(rng.uniform(0, 10), 1)
        color = rng.choice(["red", "Red ", "blue", "o'chre", "green"])
        price = rng.randrange(900, 2000)
        day = date(2024, 1, 1) + timedelta(days=rng.randrange(300))
        score = x / 25 + (color == "blue") / 4 + (price > 1500) / 4 + rng.random() / 10
        rows.append({
            "id": row_id,
            "x": None if rng.random() < 0.1 else x,
            "color": rng.choice([None, "", f"rare{row_id}"]) if rng.random() < 0.1 else color,
            "price": rng.choice([None, "n/a", "ask"]) if rng.random() < 0.1 else f"${price:,}",
            "day": rng.choice([None, "n/a"]) if rng.random() < 0.1 else day.strftime(date_format),
            "w": rng.choice([0.0, 1.0, 2.5]),
            "y": rng.choice(missing_targets) if rng.random() < 0.15 else format_target(score),
        })  # fmt: skip
    return {name: [row[name] for row in rows] for name in rows[0]}


def assert_selects_return_counted_rows(cli, source, model="m", version=1):
    rules = cli("rules", model, "--version", str(version), "--json")
    assert len(rules) > 1
    for rule in rules:
        expected_count = rule["training"]["rows"] + (rule["holdout"]["rows"] if rule["holdout"] else 0)
        assert len(run_sql(source, rule["select"])) == expected_count, rule["select"]
        assert rule["select"].endswith(f" WHERE {rule['where']}")
    return rules


def export_in_format_2(cli, clause):
    """Write m.json as an earlier release did, with `clause` as the stored clause of every rule."""
    document = json.loads(cli("export", "m", "--format", "json"))
    del document["stored"]["source_layout"]
    document["stored"]["wheres"] = dict.fromkeys(document["rules"], clause)
    Path("m.json").write_text(json.dumps(document | {"rulewood": 2}))


@pytest.mark.parametrize(("source", "seed"), pair_with_databases(0, 1, 2, 2, 3, 4, 5, 5, 5), indirect=["source"])
def test_selects_return_the_counted_rows_after_training_editing_retraining_and_publishing(cli, capsys, source, seed):
    target_kind, options = CASES[seed]
    write_table(source, "Odd table", generate_columns(Random(seed), target_kind), "id")
    train_from_source(source, "odd table", "y", algorithm="c45", holdout=0.25, **options)
    assert_selects_return_counted_rows(cli, source)

    Path("m.rules").write_text("\n".join(text.format(TARGETS[target_kind][2]) for text in OVERRIDES))
    cli("overrides", "m", "--apply", "m.rules")
    rules = assert_selects_return_counted_rows(cli, source, version=2)
    stored_clauses = run_sql(STORE_URL, "SELECT id, where_sql FROM rulewood_rules WHERE version_id = 2")
    assert dict(stored_clauses) == {rule["id"]: rule["where"] if len(rule["where"]) <= 2000 else "" for rule in rules}

    cli("promote", "m", "2")
    cli("export", "m", "--format", "json", "--output", "m.json")
    cli("publish", "copy", "m.json")
    assert [rule["select"] for rule in cli("rules", "copy", "--json")] == [rule["select"] for rule in rules]

    run_sql(source, "DROP TABLE " + rules[0]["select"].split(" FROM ")[1].split(" WHERE ")[0])
    write_table(source, "Odd table", generate_columns(Random(seed), target_kind, 2 * ROW_COUNT), "id")
    assert main(["retrain", "m"]) in (0, 3)  # The new version may await review.
    capsys.readouterr()
    assert_selects_return_counted_rows(cli, source, version=3)


@pytest.mark.parametrize(("source", "seed"), pair_with_databases(2, 2, 2, 3, 5, 5), indirect=["source"])
def test_old_export_gets_generated_clauses(cli, source, seed):
    target_kind, options = CASES[seed]
    write_table(source, "t", generate_columns(Random(seed), target_kind, date_format="%Y-%m-%d"), "id")
    train_from_source(source, "t", "y", algorithm="c45", holdout=0.25, **options)
    export_in_format_2(cli, "'planted' = 'planted'")
    cli("publish", "copy", "m.json")
    assert "planted" not in str(assert_selects_return_counted_rows(cli, source, "copy"))


def test_select_reads_the_query_and_is_printed_as_it_runs(cli, source):
    write_table(source, "t", generate_columns(Random(0), "text"), "id")
    train_from_source(source, None, "y", query="SELECT x, y\nFROM t WHERE id > 50; -- Recent rows", algorithm="c45")
    rule = assert_selects_return_counted_rows(cli, source)[0]
    assert rule["select"] in cli("rule", "m", rule["id"])
    assert rule["select"] in cli("rules", "m", "--where")


@pytest.mark.parametrize("source", ["postgresql"], indirect=True)
@pytest.mark.parametrize("target", ["i % 2", "i * 1.5"])
def test_selects_exclude_targets_that_are_not_finite(cli, source, target):
    values = f"CASE i % 7 WHEN 0 THEN 'NaN' WHEN 1 THEN 'Infinity' ELSE CAST({target} AS float8) END"
    run_sql(source, f"CREATE TABLE t AS SELECT {target} AS x, {values} AS y FROM generate_series(1, 200) i")
    train_from_source(source, "t", "y", algorithm="c45")
    assert_selects_return_counted_rows(cli, source)


def test_select_of_a_file_reads_the_imported_table(cli):
    columns = generate_columns(Random(0), "text")
    rows = [columns, *zip(*columns.values(), strict=True)]
    lines = [";".join("" if value is None else str(value) for value in row) for row in rows]
    Path("loans.csv").write_text("\n".join(lines))
    cli("train", "m", "--source", "loans.csv", "--target", "y", "--algorithm", "c45")
    cli("import", "loans.csv", "--into", "sqlite:///loans.db", "--table", "loans")
    assert_selects_return_counted_rows(cli, "sqlite:///loans.db")


def test_select_is_in_the_api_the_rule_page_and_the_reports(cli):
    write_table("sqlite:///s.db", "t", WEATHER)
    train_from_source("s.db", "t", "play")
    with create_test_client(create_app()) as client:
        rule = client.get("/v1/models/m/rules").json()["items"][0]
        assert "SELECT * FROM" in client.get(f"/models/m/rules/{rule['id']}").text
    assert f"    -- {rule['id']}\n    {rule['select']};" in cli("export", "m", "--format", "markdown")
    cli("export", "m", "--format", "xlsx", "--output", "m.xlsx")
    assert (rule["id"], rule["select"]) in openpyxl.load_workbook("m.xlsx")["SQL"].values


def test_overrides_do_not_multiply_the_size_of_a_version_or_a_page(cli, monkeypatch):
    rng = Random(0)
    columns = {name: [rng.randrange(1000) for _ in range(400)] for name in "ab"}
    write_table("sqlite:///s.db", "t", columns | {"y": rng.choices("pq", k=400)})
    overrides = [f"IF b = {value} THEN y = p" for value in range(0, 1000, 5)]
    train_from_source("s.db", "t", "y", algorithm="c45", prune="none", override=overrides)
    rules = assert_selects_return_counted_rows(cli, "sqlite:///s.db")
    assert max(len(rule["where"]) for rule in rules) > 2000
    assert run_sql(STORE_URL, "SELECT MAX(LENGTH(where_sql)) <= 2000 FROM rulewood_rules") == [(1,)]
    assert "WHEN" not in cli("export", "m", "--format", "json")

    monkeypatch.setattr(model_routes, "MAX_PAGE_SQL_LENGTH", 10_000)
    listed_ids = []
    with create_test_client(create_app()) as client:
        while len(listed_ids) < len(rules):
            page = client.get("/v1/models/m/rules", params={"limit": 1000, "offset": len(listed_ids)}).json()
            assert sum(len(rule["where"] + rule["select"]) for rule in page["items"][:-1]) < 10_000
            listed_ids += [rule["id"] for rule in page["items"][: page["limit"]]]
    assert listed_ids == [rule["id"] for rule in rules]


def test_released_version_keeps_its_clauses_unless_they_came_from_a_file(cli):
    restore_dump("0003", "sqlite:///store.db")
    Path("store.db").rename("rulewood.db")
    stored_clauses = dict(run_sql(STORE_URL, "SELECT id, where_sql FROM rulewood_rules WHERE version_id = 1"))
    for rule in cli("rules", "review", "--version", "1", "--json"):
        assert " IS NOT NULL AND " in rule["where"]
        assert rule["where"].endswith(stored_clauses[rule["id"]])

    run_sql(
        STORE_URL,
        "UPDATE rulewood_versions SET note = 'Exported as review version 1.'",
        "UPDATE rulewood_rules SET where_sql = 'planted'",
    )
    assert "planted" not in cli("rules", "review", "--version", "1", "--where")


@pytest.mark.parametrize("condition", ["< 80", ">= 80"])
def test_integer_bound_of_an_override_keeps_its_operator(cli, condition):
    write_table("sqlite:///s.db", "t", WEATHER)
    train_from_source("s.db", "t", "play")
    cli("edit", "m", "--override", f"IF humidity {condition} THEN no")
    rule_id = cli("rules", "m", "--version", "2", "--json")[0]["id"]
    rule = cli("rule", "m", rule_id, "--json")["rule"]
    assert rule["where"].endswith(condition)
    assert len(run_sql("sqlite:///s.db", rule["select"])) == rule["training"]["rows"]
