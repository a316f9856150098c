"""Overrides and manual actions, from an edit through the store to decisions and scored tables."""

import pytest

from tests.support import run_sql, write_table

ROWS = range(120)
LOANS = {
    "id": list(ROWS),
    "score": [row * 7 % 100 for row in ROWS],
    "age": [None if row == 5 else 15 + row % 40 for row in ROWS],
    "y": ["bad" if row * 7 % 100 < 30 else "good" for row in ROWS],
}
SOURCE_URL = "sqlite:///loans.db"
SOURCE = ["--source", SOURCE_URL, "--table", "loans"]


@pytest.fixture
def edited_rules(cli):
    """The rules of version 2, which rejects missing values, and has an override and a manual action."""
    write_table(SOURCE_URL, "loans", LOANS)
    options = ["--algorithm", "c45", "--missing", "reject", "--band", "approve=0", "--band", "decline=0.5"]
    cli("train", "loans", *SOURCE, "--target", "y", "--key", "id", *options)
    rule = next(rule for rule in cli("rules", "loans", "--json") if rule["action"] == "decline")
    cli("edit", "loans", "--outcome", f"{rule['id']}=approve", "--override", "IF age < 18 THEN bad")
    return cli("rules", "loans", "--version", "2", "--json")


def test_stored_rules_are_manual_and_their_where_clauses_select_their_rows(cli, edited_rules):
    manual_rules = {(rule["outcome"], rule["action"], rule["confidence"]) for rule in edited_rules if rule["manual"]}
    assert manual_rules == {("bad", "decline", 1), ("bad", "approve", 1)}
    for rule in edited_rules:
        [(row_count,)] = run_sql(SOURCE_URL, f"SELECT COUNT(*) FROM loans WHERE {rule['where']}")
        assert row_count == rule["training"]["rows"]
    assert sum(rule["training"]["rows"] for rule in edited_rules) == len(ROWS) - 1

    decision = cli("decide", "loans", '{"score": 5, "age": 30}', "--version", "2", "--json")
    assert (decision["action"], decision["confidence"], decision["rule"]["manual"]) == ("approve", 1, True)
    assert decision["risk"] > 0.5


@pytest.mark.usefixtures("edited_rules")
def test_scoring_in_the_database_equals_scoring_in_python(cli):
    cli("score", "loans", *SOURCE, "--version", "2", "--into", "in_python")
    cli("score", "loans", *SOURCE, "--version", "2", "--into", "in_database", "--in-database")
    query = "SELECT id, decision, confidence, risk, action, manual, error FROM {} ORDER BY id"
    rows = run_sql(SOURCE_URL, query.format("in_python"))
    assert rows == run_sql(SOURCE_URL, query.format("in_database"))
    assert "override 1 needs it" in rows[5].error
    assert {row.confidence for row in rows if row.manual} == {1}
