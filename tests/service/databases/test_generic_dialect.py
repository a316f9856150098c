"""Reading a database that has a SQLAlchemy dialect, but no module in Rulewood."""

import csv
import sqlite3
from pathlib import Path

import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.base import SQLiteIdentifierPreparer
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from rulewood import RulewoodError
from rulewood_service.databases.connections import parse_url, redact_url
from rulewood_service.store.database import Store
from rulewood_service.workflows.scoring.samples import sample_rows
from tests.support import (
    WEATHER,
    assert_where_clauses_reproduce_counts,
    load_stored_rules,
    run_sql,
    train_from_source,
    write_table,
)

SQLITE_URL = "sqlite:///shop.db"
GENERIC_URL = "bracketdb:///shop.db"
TABLE_ARGUMENTS = ["--source", GENERIC_URL, "--table", "T"]


class BracketPreparer(SQLiteIdentifierPreparer):
    def __init__(self, dialect):
        super().__init__(dialect, initial_quote="[", final_quote="]")


@pytest.fixture(autouse=True)
def statements(monkeypatch):
    """Register a dialect that quotes with brackets, and return the list of the statements that it executes."""
    executed_statements = []

    class BracketDialect(SQLiteDialect_pysqlite):
        name = "bracketdb"
        preparer = BracketPreparer
        supports_statement_cache = True

        def connect(self, *args, **kwargs):
            connection = sqlite3.connect(*args, **kwargs)
            connection.set_trace_callback(executed_statements.append)
            return connection

    monkeypatch.setitem(registry.impls, "bracketdb", lambda: BracketDialect)
    columns = {"id": list(range(14)), "the outlook": WEATHER["outlook"]} | WEATHER
    del columns["outlook"]
    columns["y"] = columns.pop("play")
    write_table(SQLITE_URL, "t", columns, key="id")
    return executed_statements


def test_table_and_query_are_read_with_portable_selects(cli, statements):
    train_from_source(SQLITE_URL, "t", "y", "native")
    train_from_source(GENERIC_URL, "t", "y")
    query = "SELECT [the outlook], humidity, windy, y FROM t WHERE y NOT LIKE '% :x%'; -- all"
    train_from_source(GENERIC_URL, None, "y", "query", query=query)
    assert [rule.text for rule in load_stored_rules()] == [rule.text for rule in load_stored_rules("native")]
    assert len(load_stored_rules("query")) > 1
    assert_where_clauses_reproduce_counts(SQLITE_URL)

    cli("score", "m", *TABLE_ARGUMENTS, "--output", "scores.csv")
    rows = csv.DictReader(Path("scores.csv").read_text("utf-8-sig").splitlines())
    assert [(int(row["id"]), row["decision"]) for row in rows] == list(enumerate(WEATHER["play"]))
    cli("score", "m", *TABLE_ARGUMENTS, "--into", "scores", "--into-database", "other.db")
    assert run_sql("sqlite:///other.db", "SELECT COUNT(*) FROM scores") == [(14,)]

    # SQLAlchemy's SQLite dialect reads the catalog with PRAGMA and from sqlite_master.
    row_queries = [sql for sql in statements if not sql.startswith("PRAGMA") and "sqlite_master" not in sql]
    assert any("t.[the outlook]" in sql for sql in row_queries)
    assert any("'% :x%'" in sql for sql in row_queries)
    for sql in row_queries:
        assert sql.startswith("SELECT")
        assert "LIMIT" not in sql
        assert '"' not in sql


def test_features_that_need_generated_sql_are_refused(cli):
    train_from_source(GENERIC_URL, "t", "y")
    for arguments in (["--into", "scores"], ["--into", "scores", "--in-database"]):
        assert 'only reads from "bracketdb"' in cli("score", "m", *TABLE_ARGUMENTS, *arguments, status=1)
    with Store() as store, pytest.raises(RulewoodError, match="only reads from"):
        sample_rows(store, "m", None, load_stored_rules()[0].id, 5)
    assert "--dialect" in cli("export", "m", "--format", "sql", status=1)
    assert len(run_sql(SQLITE_URL, cli("export", "m", "--format", "sql", "--dialect", "sqlite"))) == 14


def test_unknown_dialect_error_names_it(cli):
    assert '"absentdb"' in cli("profile", "--source", "absentdb:///x", "--table", "t", "--target", "y", status=1)


def test_credentials_in_url_parameters_are_redacted():
    url = parse_url("bracketdb://u:hunter2@/d?odbc_connect=PWD%3Dhunter2&access_token=hunter2&role=reader")
    assert redact_url(url) == "bracketdb://u@/d?role=reader"
