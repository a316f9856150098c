"""Exported SQL: column types, numeric literals and subqueries."""

import sqlite3
from calendar import monthrange
from contextlib import closing

import duckdb
import numpy as np
import pytest

import rulewood
from rulewood.core.values import format_value
from rulewood.export.dialects.base import wrap_subquery
from rulewood.export.dialects.sqlite import SQLiteSyntax
from tests.library.export.engines import SESSION_SETTINGS
from tests.support import run_sql


@pytest.fixture
def decide_column(get_database_url):
    """A function that returns the exported SQL's decisions for a column `x` of `sql_type`, in a non-UTC session."""

    def fetch_decisions(dialect, ruleset, sql_type, literals):
        values = ", ".join(f"({row_id}, {literal})" for row_id, literal in enumerate(literals))
        statements = [
            *SESSION_SETTINGS[dialect],
            f"CREATE TEMPORARY TABLE typed (id INT, x {sql_type})",
            f"INSERT INTO typed VALUES {values}",
            ruleset.export("sql", dialect=dialect, table="typed", key="id"),
        ]
        if dialect == "duckdb":
            with duckdb.connect() as connection:
                rows = connection.execute(";".join(statements)).fetchall()
        else:
            rows = run_sql(get_database_url(dialect), *statements)
        return [row[1] for row in sorted(rows)]

    return fetch_decisions


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb", "mysql", "duckdb"])
def test_date_of_timezone_aware_column_is_in_utc(decide_column, dialect):
    ruleset = rulewood.train({"x": ["2024-03-01", "2024-03-02"] * 2, "y": list("abab")}, target="y")
    assert ruleset.schema.fields[0].kind == "date"
    sql_type = "TIMESTAMP" if dialect in ("mariadb", "mysql") else "TIMESTAMPTZ"
    assert decide_column(dialect, ruleset, sql_type, ["'2024-03-02 05:00'", "'2024-03-02 06:00'"]) == ["a", "b"]


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mariadb", "mysql", "duckdb"])
def test_text_categories_match_a_numeric_column(decide_column, dialect):
    columns = {"x": ["1", "2.5", "3.0", "A", "A"] * 2, "y": list("abcdd") * 2}
    ruleset = rulewood.train(columns, target="y", nominal="x")
    assert [ruleset.decide({"x": x}).decision for x in (1.0, 2.5, 3.0)] == list("abd")
    for sql_type in ("DECIMAL(5, 2)", "DOUBLE PRECISION"):
        assert decide_column(dialect, ruleset, sql_type, [1, 2.5, 3]) == list("abd")


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mariadb", "mysql", "duckdb"])
def test_impossible_date_fails_only_its_row(decide_column, dialect):
    ruleset = rulewood.train({"x": ["2024-03-01", "2024-03-02"] * 2, "y": list("abab")}, target="y")
    days = [(year, 2, 29) for year in range(1580, 2420)]
    days += [(2023, month, day) for month in range(1, 13) for day in range(28, 32)]
    literals = [f"'{year}-{month:02}-{day}'" for year, month, day in days]
    is_decided = [decision is not None for decision in decide_column(dialect, ruleset, "TEXT", literals)]
    assert is_decided == [day <= monthrange(year, month)[1] for year, month, day in days]


def test_sqlite_float_literals_round_trip():
    rng = np.random.default_rng(0)
    dialect = SQLiteSyntax()
    numbers = [round(number, 6) for number in rng.uniform(-100, 100, 10_000).tolist()]
    rewritten_count = sum(dialect.render_literal(number) != format_value(number) for number in numbers)
    assert rewritten_count < 100
    numbers += (rng.normal(size=5_000) * 10.0 ** rng.integers(-30, 30, 5_000)).tolist()
    statement = "VALUES " + ", ".join(f"({dialect.render_literal(number)})" for number in numbers)
    with closing(sqlite3.connect(":memory:")) as connection:
        assert [number for (number,) in connection.execute(statement)] == numbers


def test_subquery_strips_trailing_comments_but_not_dashes_in_a_literal():
    query = f"SELECT '; {'-' * 200}'"
    assert wrap_subquery(query) == wrap_subquery(f"{query}; -- a\n-- b") == f"({query}\n)"
