"""Training from database tables, views and queries, and the WHERE clauses that reproduce each rule's counts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rulewood
from rulewood_service.databases.connections import parse_url
from rulewood_service.errors import SourceError
from rulewood_service.sources.relation import open_relation
from tests.conftest import all_sources
from tests.support import (
    WEATHER,
    assert_where_clauses_reproduce_counts,
    generate_random_columns,
    load_stored_rules,
    run_sql,
    train_from_source,
    write_table,
)


def summarize_rules(rules):
    return [(rule.id, rule.training, rule.holdout) for rule in rules]


@pytest.mark.parametrize("seed", range(4))
def test_training_from_a_database_matches_the_library(source, seed):
    columns = {"id": list(range(1, 1501))} | generate_random_columns(seed, row_count=1500, missing_fraction=0.15)
    shifted_labels = np.roll(columns["y"], seed % 2).tolist()
    columns["c9"] = [f"rare{row}" if row % 40 == 0 else y for row, y in enumerate(shifted_labels)]
    columns["y"] = [None if row % 97 == 0 else y for row, y in enumerate(columns["y"])]
    key = "id" if seed < 2 else None
    if not key:
        del columns["id"]  # It would be inferred as the key.
    write_table(source, "t", columns, key)
    algorithm = "c45" if seed in (1, 2) else "tuned"
    train_from_source(source, "t", "y", algorithm=algorithm)
    expected = rulewood.train(columns, "y", algorithm=algorithm, key=key, holdout=0.2)
    assert summarize_rules(load_stored_rules()) == summarize_rules(expected.rules)
    assert_where_clauses_reproduce_counts(source)


@all_sources
def test_where_clauses_keep_17_significant_digits(source):
    values = np.sort(np.random.default_rng(0).random(150) + np.arange(150)) * 1e-291
    write_table(source, "t", {"v": values.repeat(26).tolist(), "y": (["a"] * 26 + ["b"] * 26) * 75})
    train_from_source(source, "t", "y", algorithm="c45", holdout=0)
    assert_where_clauses_reproduce_counts(source)


def test_where_clause_stays_short_with_thousands_of_categories(source):
    codes = np.random.default_rng(0).zipf(1.1, 30_000) % 3000
    write_table(source, "t", {"c": [f"c{code}" for code in codes], "y": [f"k{code % 2}" for code in codes]})
    train_from_source(source, "t", "y", algorithm="c45", nominal="c")
    [default_rule] = [rule for rule in load_stored_rules() if rule.conditions[0].takes_unknown]
    assert len(default_rule.where) < 3000
    expected_count = default_rule.training.rows + default_rule.holdout.rows
    assert run_sql(source, f"SELECT COUNT(*) FROM t WHERE {default_rule.where}") == [(expected_count,)]


@all_sources
def test_special_characters_in_table_and_column_names(source):
    names = ["a b", "a-b", "_x", "model_config", "select", "纹理", 'q"uo`te', "50%", ":bind"]
    columns = {name: [int(row // 6 == index) for row in range(60)] for index, name in enumerate(names)}
    columns["y"] = [f"k{row // 6}" for row in range(60)]
    write_table(source, "Odd table", columns)
    report = train_from_source(source, "Odd table", "y").report
    assert [column.name for column in report.columns if column.role == "field"] == names
    quoted_name = "`Odd table`" if source.startswith(("mariadb", "mysql")) else '"Odd table"'
    assert_where_clauses_reproduce_counts(source, quoted_name)


@all_sources
def test_view_query_and_qualified_name_give_the_same_rules_as_the_table(source):
    write_table(source, "t", WEATHER | {"windy": [str(windy) for windy in WEATHER["windy"]]})
    run_sql(source, "CREATE VIEW v AS SELECT * FROM t")
    schemas = {"sqlite": "main", "duckdb": "main", "postgresql": "public"}
    schema = schemas.get(source.partition(":")[0], parse_url(source).database)
    query = "WITH w AS (SELECT * FROM t) SELECT * FROM w WHERE outlook NOT LIKE '%:x%'; -- all"
    train_from_source(source, "t", "play")
    train_from_source(source, "V", "play", "view")
    train_from_source(source, f"{schema}.t", "play", "qualified")
    train_from_source(source, None, "play", "query", query=query)
    expected = [replace(rule, select="") for rule in load_stored_rules()]
    for model in ("view", "query", "qualified"):
        rules = load_stored_rules(model)
        assert [replace(rule, select="") for rule in rules] == expected
        assert [len(run_sql(source, rule.select)) for rule in rules] == [rule.training.rows for rule in rules]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t",
        "SELECT * FROM t; DELETE FROM t",
        "SELECT * FROM t) s; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1",
    ],
)
def test_query_must_be_a_single_select(source, query):
    write_table(source, "t", WEATHER)
    with pytest.raises(SourceError, match="one SELECT"):
        train_from_source(source, None, "play", query=query)
    assert run_sql(source, "SELECT COUNT(*) FROM t") == [(14,)]


@all_sources
def test_source_connection_is_read_only(source):
    write_table(source, "t", WEATHER)
    with pytest.raises(SourceError, match=r"(?i)read.?only"), open_relation(parse_url(source), "t", None) as relation:
        relation._connection.exec_driver_sql("DELETE FROM t")


@pytest.mark.parametrize(
    ("table", "query", "target", "message"),
    [
        ("wether", None, "play", 'no table or view "wether". Did you mean "weather"'),
        ("weather", None, "paly", 'Table "weather" has no column "paly". Did you mean "play"'),
        (None, "SELECT * FROM weather WHERE 1 = 0", "play", "no rows"),
        (None, "SELECT play, humidity, humidity FROM weather", "play", "humidity"),
        (None, None, "play", "either --table or --query"),
    ],
)
def test_invalid_source_error_names_the_cause_and_creates_no_store(source, table, query, target, message):
    write_table(source, "weather", WEATHER)
    with pytest.raises(rulewood.RulewoodError, match=message):
        train_from_source(source, table, target, query=query)
    assert not Path("rulewood.db").exists()
