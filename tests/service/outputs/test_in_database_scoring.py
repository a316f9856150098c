"""`score --in-database` must write the same table as scoring in the client."""

from pathlib import Path

import pytest

from tests.conftest import PERMISSIVE_SETTINGS, all_sources
from tests.library.data.notation_samples import CLASSES, TEXTS_BY_NAME
from tests.library.export.engines import SESSION_SETTINGS
from tests.support import (
    WEATHER,
    assert_where_clauses_reproduce_counts,
    generate_training_case,
    load_stored_rules,
    run_sql,
    train_from_source,
    write_table,
)

postgresql_only = pytest.mark.parametrize("source", ["postgresql"], indirect=True)

# For each dialect, pairs of a column type and four SQL literals. A separate version is trained for each pair.
COLUMN_CASES = {
    "sqlite": [
        ("REAL", "0.1, 0.30000000000000004, 'n/a', ''"),
        ("TEXT COLLATE NOCASE", "'Zoë', 'zoe', 'ZOË ', NULL"),
        ("TEXT", "'61.386768', '61.5', '-61.386768', '-61.3'"),
        ("BOOLEAN", "0, 1, 'true', NULL"),
        ("TIMESTAMP", "'2024-03-01 09:30', '2024-03-01T09:30:00.000001', '2024-03-01 12:00:00+02:00', NULL"),
        ("", "'a', 3.0, 'b', 3"),
    ],
    "postgresql": [
        ("REAL", "0.1, 0.7, 1234567.9, 'NaN'"),
        ("NUMERIC", "0.1, 0.100000000001, 1e-13, NULL"),
        ("MONEY", "1234.5, 1234.51, -2, NULL"),
        ("CHAR(6)", "'Zoë', 'zoe', 'b\\', NULL"),
        ("TEXT COLLATE loose", "'Zoë', 'zoe', 'ZOË ', NULL"),
        ("INTERVAL", "'1 mon 2 days', '-00:00:00.1', '36 hours', NULL"),
        ("BOOLEAN", "TRUE, FALSE, TRUE, NULL"),
        ("DATE", "'2024-03-01', '2024-03-02', '1969-01-01', 'infinity'"),
        ("TIMESTAMPTZ", "'2024-03-01 09:30+00', '2024-03-01 09:30:00.000001+00', '2024-03-01 12:00+02', NULL"),
    ],
    "mariadb": [
        ("FLOAT", "0.1, 0.7, 1234567.9, 1234568"),
        ("DECIMAL(12, 2)", "1234567.25, 1234567.22, 0, NULL"),
        ("VARCHAR(9) CHARACTER SET latin1", "'Zoë', 'zoe', 'ZOË ', NULL"),
        ("ENUM('30', '20', '10')", "'10', '20', '30', NULL"),
        ("BIT(1)", "1, 0, 1, NULL"),
        ("BIT(8)", "49, 200, 3, NULL"),
        ("DATE", "'2024-03-01', '2024-03-02', '1969-01-01', '0000-00-00'"),
        ("TIMESTAMP(6) NULL", "'2024-03-01 09:30', '2024-03-01 09:30:00.000001', '2024-03-01 10:00', NULL"),
        ("TIME(1)", "'-00:00:00.1', '00:00:00.1', '100:30:00.5', NULL"),
    ],
    "duckdb": [
        ("FLOAT", "0.1, 0.7, 1234567.9, 'NaN'"),
        ("DECIMAL(38, 25)", "0.12345678901234567891, 0.7000000000000000001, 3, NULL"),
        ("TEXT COLLATE NOCASE.NOACCENT", "'Zoë', 'zoe', 'ZOË ', NULL"),
        ("ENUM('30', '20', '10')", "'10', '20', '30', NULL"),
        ("INTERVAL", "'1 month 2 days', '-00:00:00.1', '36 hours', NULL"),
        ("TIMESTAMPTZ", "'2024-03-01 09:30:00+00', '2024-03-01 09:30:00.000001+00', '2024-03-01 12:00:00+02', NULL"),
    ],
}
COLUMN_CASES["mysql"] = COLUMN_CASES["mariadb"]


def run_scoring(cli, source, table_name, *arguments):
    """Score into `table_name`. Return its rows, with each error reduced to a flag, and the reported errors."""
    summary = cli("score", "m", "--source", source, *arguments, "--into", table_name, "--replace", "--json")
    quoted_name = f"`{table_name}`" if source.startswith(("mariadb", "mysql")) else f'"{table_name}"'
    rows = [dict(row._mapping) for row in run_sql(source, f"SELECT * FROM {quoted_name} ORDER BY 1")]
    for row in rows:
        if "error" in row:
            row["error"] = bool(row["error"])
    errors = [(error["key"], error["field"]) for error in summary["errors"]]
    return rows, errors


def score_and_compare(cli, source, *arguments):
    """Assert that scoring with and without --in-database writes the same table, and return its rows."""
    expected_rows, expected_errors = run_scoring(cli, source, "usual", *arguments)
    rows, errors = run_scoring(cli, source, "in%side", *arguments, "--in-database")
    assert rows == expected_rows
    assert errors == expected_errors
    assert list(rows[0]) == list(expected_rows[0])  # column order
    return rows


@all_sources
def test_scoring_and_exported_sql_agree_on_every_column_type(cli, source):
    dialect = source.partition(":")[0]
    if dialect == "postgresql":
        run_sql(source, "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
    for version, (sql_type, literals) in enumerate(COLUMN_CASES[dialect], 1):
        table_name = f"t{version}"
        labelled_literals = list(zip(literals.split(", "), "abcd", strict=True)) * 2
        values = ", ".join(f"({row_id}, {x}, '{y}')" for row_id, (x, y) in enumerate(labelled_literals))
        run_sql(
            source,
            *PERMISSIVE_SETTINGS.get(dialect, []),
            f"CREATE TABLE {table_name} (id INT PRIMARY KEY, x {sql_type}, y TEXT)",
            f"INSERT INTO {table_name} VALUES {values}",
        )
        assert train_from_source(source, table_name, "y", algorithm="id3").rules > 1, sql_type
        scores = score_and_compare(cli, source, "--table", table_name, "--version", str(version))
        statement = cli("export", "m", "--format", "sql", "--dialect", dialect, "--version", str(version))
        exported_rows = run_sql(source, *SESSION_SETTINGS[dialect], statement)
        assert sorted(exported_rows) == [(row["id"], row["decision"], row["rule_id"]) for row in scores], sql_type


@all_sources
@pytest.mark.parametrize("name", ["dollars", "us_dates"])
def test_notations_match_client_side_scoring(cli, source, name):
    write_table(source, "t", {"x": TEXTS_BY_NAME[name], "y": CLASSES})
    train_from_source(source, "t", "y", algorithm="c45")
    assert_where_clauses_reproduce_counts(source)
    invalid_texts = ["2/30/2024", "2/29/2023", "13/45/2024", "2024-04-31", "31-Apr-24 01:00 PM", "soon"]
    texts = [*TEXTS_BY_NAME[name], *invalid_texts]
    write_table(source, "fresh", {"id": list(range(1, len(texts) + 1)), "x": texts}, key="id")
    rows = score_and_compare(cli, source, "--table", "fresh")
    assert [row["decision"] for row in rows] == CLASSES + [None] * len(invalid_texts)


@all_sources
def test_manual_outcome_matches_client_side_scoring(cli, source):
    write_table(source, "t", WEATHER)
    train_from_source(source, "t", "play", algorithm="c45")
    rule = next(rule for rule in load_stored_rules() if rule.outcome == "yes")
    cli("edit", "m", "--outcome", f"{rule.id}=no")
    rows = score_and_compare(cli, source, "--table", "t", "--version", "2")
    assert sum(row["manual"] for row in rows) == rule.training.rows


@pytest.mark.parametrize("seed", [3, 5])
def test_output_matches_client_side_scoring_for_a_table_and_a_query(cli, source, seed):
    columns, options = generate_training_case(seed, row_count=120)
    first_column = next(iter(columns.values()))
    first_column[:5] = [None] * 5
    keys = [2**53 + row for row in range(120)]
    write_table(source, "t", {"Decision": keys} | columns, key="Decision")
    options |= {"band": {"low": 0, "high": 0.4}, "max_depth": 4}
    train_from_source(source, "t", "y", **options)
    assert score_and_compare(cli, source, "--table", "t")[1]["key_Decision"] == 2**53 + 1
    run_sql(
        source,
        "DROP TABLE usual",
        "DROP TABLE " + ("`in%side`" if source.startswith(("mariadb", "mysql")) else '"in%side"'),
    )
    select_list = ", ".join(f"{name} AS {name.upper()}" for name in columns)
    query = f"SELECT {select_list} FROM t WHERE 'a%' LIKE 'a%'; -- all"
    assert score_and_compare(cli, source, "--query", query)[-1]["row"] == 120


def test_rejected_rows_match_client_side_scoring(cli, source):
    write_table(source, "t", {"id": list(range(1, 15))} | WEATHER, key="id")
    train_from_source(source, "t", "play", missing="reject")
    run_sql(source, "UPDATE t SET outlook = NULL WHERE id IN (2, 5)")
    rows = score_and_compare(cli, source, "--table", "t")
    assert [row["id"] for row in rows if row["error"]] == [2, 5]
    assert [row["id"] for row in rows if row["decision"] is None] == [2, 5]


@all_sources
def test_failed_run_preserves_previous_scores(cli, source):
    write_table(source, "t", WEATHER)
    train_from_source(source, "t", "play")
    client_command = ["score", "m", "--source", source, "--into", "scores", "--replace"]
    database_command = [*client_command, "--in-database"]
    cli(*database_command, "--table", "t")
    previous_scores = run_sql(source, "SELECT * FROM scores")
    assert len(previous_scores) == 14

    invalid_query = "SELECT outlook, windy, 'x' AS humidity FROM t"
    assert "No row could be" in cli(*database_command, "--query", invalid_query, status=1)
    for command in (database_command, client_command):
        assert "no rows" in cli(*command, "--query", "SELECT * FROM t WHERE 1 = 0", status=1)
    if not source.startswith(("sqlite", "duckdb")):  # These rename a duplicate column instead of failing.
        assert "Cannot write" in cli(*database_command, "--table", "t", "--key", "play", "--key", "play", status=1)
    assert run_sql(source, "SELECT * FROM scores") == previous_scores

    if source.startswith("sqlite"):
        run_sql(source, "CREATE VIEW latest AS SELECT * FROM scores")
    cli(*database_command, "--query", "SELECT * FROM t WHERE EXISTS (SELECT 1 FROM scores)")
    assert run_sql(source, "SELECT * FROM scores") == previous_scores


@postgresql_only
def test_query_with_side_effects_is_rejected(cli, source):
    write_table(source, "t", WEATHER)
    run_sql(source, "CREATE SEQUENCE tickets")
    train_from_source(source, "t", "play")
    query = "SELECT *, nextval('tickets') AS n FROM t"
    error = cli("score", "m", "--source", source, "--query", query, "--in-database", "--into", "scores", status=1)
    assert "read-only" in error
    assert run_sql(source, "SELECT is_called, to_regclass('scores') FROM tickets") == [(False, None)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "out.csv"], "needs a database"),
        (["--into", "scores", "--into-database", "other.db"], "needs a database"),
        (["--into", "T", "--replace"], "overwrite the source"),
        (["--into", "taken"], "--replace"),
        (["--into", "taken", "--replace"], "does not hold scores"),
        (["--into", "scores", "--version", "2"], "blend"),
    ],
)
def test_rejected_run_modifies_no_file(cli, arguments, message):
    for table_name in ("t", "taken"):
        write_table("sqlite:///s.db", table_name, WEATHER)
    for missing in ("route", "blend"):
        train_from_source("s.db", "t", "play", missing=missing)
    files_before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli("score", "m", "--source", "s.db", "--table", "t", "--in-database", *arguments, status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == files_before


@postgresql_only
def test_read_and_write_connections_use_utc(cli, source, monkeypatch):
    write_table(source, "hours", {"h": [0, 0, 5, 5], "y": list("aabb")})
    train_from_source(source, "hours", "y")
    monkeypatch.setenv("PGTZ", "Asia/Kolkata")
    query = "SELECT EXTRACT(HOUR FROM TO_TIMESTAMP(0)) AS h"
    assert score_and_compare(cli, source, "--query", query)[0]["decision"] == "a"
