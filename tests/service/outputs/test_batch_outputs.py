"""Writing record batches to files and tables, and replacing a table of scores."""

import sqlite3
from contextlib import closing
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest
import sqlalchemy as sa

from rulewood_service.databases import sqlite
from rulewood_service.databases.connections import parse_url
from rulewood_service.outputs.csv_file import format_csv_batch, format_csv_rows
from rulewood_service.outputs.sql_table import TableOutput
from rulewood_service.store.database import Store
from tests.conftest import all_sources
from tests.support import (
    WEATHER,
    assert_where_clauses_reproduce_counts,
    open_transaction,
    run_sql,
    train_from_source,
    write_table,
)

in_database_cases = pytest.mark.parametrize("arguments", [[], ["--in-database"]], ids=["python", "sql"])


def test_csv_batches_have_the_same_bytes_as_rows():
    rng = np.random.default_rng(0)
    characters = [*"a5.,\"'=-+@ \t\r\né", "\u00a0", "\x1c"]
    columns = {
        "text": [None, *("".join(rng.choice(characters, rng.integers(4))) for _ in range(999))],
        "float": [None, 1.0, 1e-7, -1e22, *rng.normal(size=996).tolist()],
        "integer": [None, *range(-499, 500)],
        "boolean": [True, False, None, None] * 250,
    }
    expected = format_csv_rows(zip(*columns.values(), strict=True))
    assert format_csv_batch(pa.record_batch(columns)).to_pybytes().decode() == expected


def test_table_keeps_every_value(source):
    texts = ["", None, "\\.", 'a,"b"\n', "\\N"] * 300
    columns = {
        "text": pa.array(texts).dictionary_encode(),
        "integer": [2**63 - 1, None, 0, -1, 5] * 300,
        "float": [0.1 + 0.2, None, 1e-300, 1.0, -2.5] * 300,
        "boolean": [True, None, False, True, True] * 300,
        "date": [date(2024, 2, 29), None, None, None, None] * 300,
        "timestamp": [datetime(2024, 1, 1, 9), None, datetime(2024, 1, 1, 9, 0, 0, 500), None, None] * 300,
    }
    batch = pa.record_batch(columns)
    TableOutput(parse_url(source), "t", replace=False).write({name: name for name in columns}, [batch])
    with open_transaction(source) as connection:
        table = sa.Table("t", sa.MetaData(), autoload_with=connection)
        table.c.float.type = sa.Double(asdecimal=False)
        assert [row._asdict() for row in connection.execute(table.select())] == batch.to_pylist()


def replace_scores(cli, source, *arguments):
    return cli("score", "m", "--source", source, "--into", "scores", "--replace", *arguments)


@in_database_cases
@all_sources
def test_replacing_scores_keeps_indexes_and_views(cli, source, arguments):
    write_table(source, "t", WEATHER | {"id": list(range(1, 15)), "ref": list("abcdefghijklmn")}, key="id")
    train_from_source(source, "t", "play", ignore="ref")
    damp_query = "SELECT id, outlook, windy, CASE WHEN id = 1 THEN 'damp' ELSE '70' END AS humidity FROM t"
    replace_scores(cli, source, "--query", damp_query)
    run_sql(source, "CREATE INDEX by_version ON scores (version)", "CREATE INDEX by_id ON scores (id)")
    run_sql(source, "CREATE VIEW latest AS SELECT * FROM scores")
    replace_scores(cli, source, "--table", "t", *arguments)
    assert run_sql(source, "SELECT decision, error FROM latest ORDER BY id") == [(y, None) for y in WEATHER["play"]]

    run_sql(source, "DROP VIEW latest")
    replace_scores(cli, source, "--table", "t", "--key", "ref", *arguments)
    assert [row.decision for row in run_sql(source, "SELECT * FROM scores ORDER BY ref")] == WEATHER["play"]
    with open_transaction(source) as connection:
        inspector = sa.inspect(connection)
        assert [index["name"] for index in inspector.get_indexes("scores")] == ["by_version"]
        assert "id" not in [column["name"] for column in inspector.get_columns("scores")]
        assert sorted(inspector.get_table_names()) == ["scores", "t"]


@pytest.mark.parametrize("source", ["postgresql"], indirect=True)
def test_replacing_scores_keeps_grants(cli, source):
    write_table(source, "t", WEATHER)
    train_from_source(source, "t", "play")
    replace_scores(cli, source, "--table", "t")
    run_sql(source, "GRANT SELECT ON scores TO PUBLIC")
    replace_scores(cli, source, "--table", "t")
    assert run_sql(source, "SELECT has_table_privilege('public', 'scores', 'SELECT')") == [(True,)]


@in_database_cases
def test_scoring_into_the_store_releases_the_write_lock(cli, monkeypatch, arguments):
    cli("sources", "add", "unused", "sqlite:///unused.db")
    with Store() as store:
        store_path = store.engine.url.database
    source = f"sqlite:///{store_path}"
    write_table(source, "t", WEATHER)
    train_from_source(source, "t", "play")
    visible_tables = []

    def take_write_lock(seconds):
        with closing(sqlite3.connect(store_path, timeout=0)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            visible_tables.append(connection.execute("SELECT name FROM sqlite_master WHERE name = 'scores'").fetchall())

    monkeypatch.setattr(sqlite, "_ROWS_PER_STORE_TRANSACTION", 5)
    monkeypatch.setattr(sqlite.time, "sleep", take_write_lock)
    replace_scores(cli, source, "--table", "t", *arguments)
    assert visible_tables == [[], [], []]
    run_sql(source, "CREATE UNIQUE INDEX by_row ON scores (row)")
    cli(
        "score",
        "m",
        "--source",
        source,
        "--query",
        "SELECT 1 AS row, * FROM t",
        "--key",
        "row",
        "--into",
        "scores",
        "--replace",
        *arguments,
        status=1,
    )
    assert [row.decision for row in run_sql(source, "SELECT * FROM scores ORDER BY row")] == WEATHER["play"]
    assert not run_sql(source, "SELECT name FROM sqlite_master WHERE name LIKE 'rulewood_new%'")


@in_database_cases
@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM t ORDER BY id DESC; -- no limit",
        "SELECT * FROM t ORDER BY id DESC LIMIT 99",
        "WITH a AS (SELECT * FROM t LIMIT 99) SELECT * FROM a ORDER BY id DESC, outlook = ' limit '",
    ],
)
@all_sources
def test_row_numbers_follow_the_order_of_the_query(cli, source, query, arguments):
    write_table(source, "t", WEATHER | {"id": list(range(14))})
    train_from_source(source, "t", "play", ignore="id")
    replace_scores(cli, source, "--query", query, *arguments)
    assert [row.decision for row in run_sql(source, "SELECT * FROM scores ORDER BY 1")] == WEATHER["play"][::-1]


@pytest.mark.parametrize("source", ["postgresql", "mariadb"], indirect=True)
def test_duration_columns_are_seconds(cli, source):
    sql_type = "INTERVAL" if source.startswith("postgresql") else "TIME(3)"
    rows = [(f"{hours}:30:00.1", "late" if hours > 20 else "ok") for hours in range(-10, 50, 5)]
    run_sql(source, f"CREATE TABLE t (delay {sql_type}, y TEXT)", f"INSERT INTO t VALUES {', '.join(map(str, rows))}")
    train_from_source(source, "t", "y")
    assert_where_clauses_reproduce_counts(source)
    assert [cli("decide", "m", f'{{"delay": {seconds}}}', "--json")["decision"] for seconds in (73_000, 92_000)] == [
        "ok",
        "late",
    ]
    for arguments in ([], ["--in-database"]):
        replace_scores(cli, source, "--table", "t", *arguments)
        assert [row.decision for row in run_sql(source, "SELECT * FROM scores ORDER BY 1")] == [y for _, y in rows]
