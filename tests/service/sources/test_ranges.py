"""A large table is read in packed ranges, which must give exactly the same columns as reading row by row."""

from unittest.mock import Mock

import numpy as np
import pytest
import sqlalchemy as sa

from rulewood_service.databases import sqlite
from rulewood_service.databases.connections import parse_url
from rulewood_service.databases.postgresql import PostgreSQLDialect
from rulewood_service.databases.sqlite import SQLiteDialect
from rulewood_service.sources.relation import open_relation
from tests.support import run_sql

range_dialects = pytest.mark.parametrize("source", ["sqlite", "postgresql"], indirect=True)

ROW_COUNT = 900
INTEGERS = ["1", "-7", "0", "40"]
DECIMALS = ["0.1", "-2.35", "1234.56", "7"]
WORDS = ["'a'", "'b c'", "'Zoë'"]
LARGE_INTEGERS = ["9007199254740993", "9223372036854775807", "-9223372036854775807", "-10000000000000001"]
FLOATS = ["0.30000000000000004", "1e-300", "1e300", "0.125", "4503599627370497.5"]
TEXTS = ["''", "' '", "'\"\\'", "'null'", "'😀'", "'\x1e'", "'a\x1fb'", "'a\nb'", "'12'", "'[1]'", f"'{'x' * 2000}'"]
EDGE_CASES = [
    *LARGE_INTEGERS,
    *FLOATS,
    *TEXTS,
    "9e999",
    "-9e999",
    "1.0",
    "'1.0'",
    "'a' || CHAR(0) || 'b'",
    "CHAR(1114111, 65)",
]
# For each dialect, triples of a column type, its common literals, and rare literals that each occur once.
COLUMN_CASES = {
    "sqlite": [
        *(
            (sql_type, common_literals, EDGE_CASES)
            for sql_type in ("INTEGER", "REAL", "TEXT COLLATE RTRIM", "NUMERIC", "")
            for common_literals in (INTEGERS, DECIMALS, WORDS, ["NULL"])
        ),
        *(("", common_literals, ["X'00'"]) for common_literals in (INTEGERS, DECIMALS, WORDS)),
        ("REAL", FLOATS, INTEGERS),
        ("BOOLEAN", ["0", "1"], ["'yes'"]),
        ("DATE", ["'2024-02-29'"], ["20240229"]),
        ("JSON", ["'{}'"], ["1"]),
    ],
    "postgresql": [
        ("SMALLINT", INTEGERS, ["32767"]),
        ("BIGINT", INTEGERS, LARGE_INTEGERS),
        ("FLOAT8", DECIMALS, [*FLOATS, "'NaN'", "'-Infinity'", "'-0'"]),
        ("FLOAT8", ["NULL"], ["'NaN'"]),
        ("REAL", DECIMALS, ["'NaN'", "'Infinity'", "1234567.9"]),
        ("NUMERIC", DECIMALS, ["'NaN'", "0.12345678901234567891"]),
        ("MONEY", DECIMALS, ["0"]),
        ("OID", ["1", "2"], ["4000000000"]),
        ("REGTYPE", ["'integer'"], ["'text'"]),
        ("TEXT", WORDS, TEXTS),
        ("CHAR(5)", WORDS, ["''"]),
        ("BOOLEAN", ["TRUE", "FALSE"], ["TRUE"]),
        ("DATE", ["'2024-02-29'"], ["'infinity'"]),
        ("TIMESTAMPTZ", ["'2024-03-02 09:00+05'"], ["'2024-03-01 10:00:00.5'"]),
        ("INTEGER[]", ["'{1}'"], ["'{}'"]),
    ],
}


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    monkeypatch.setattr("rulewood_service.sources.relation._CELLS_PER_RANGE", 600)


@pytest.fixture
def packed_queries(monkeypatch):
    """A list that records every query that fetches a packed range."""
    queries = []
    for dialect in (SQLiteDialect, PostgreSQLDialect):

        def record_query(self, connection, sql, original=dialect.fetch_packed):
            queries.append(sql)
            return original(self, connection, sql)

        monkeypatch.setattr(dialect, "fetch_packed", record_query)
    return queries


def read_table_columns(source, table, kind=None, key=(), use_ranges=True, progress=lambda row_count: None):
    """Return the attributes of each column as a dict, and the row keys."""
    with open_relation(parse_url(source), table, None) as relation:
        if not use_ranges:
            relation.dialect.partition_table = lambda *arguments: []
        kinds = dict.fromkeys(relation.column_types, kind) if kind else {}
        columns, keys = relation.read_columns((), kinds, key, progress)
    return [vars(column) | {"labels": repr(column.labels)} for column in columns], keys


def create_number_table(source, table="t", definition="(n INTEGER, word TEXT)"):
    values = ", ".join(f"({row}, 'w{row % 7}')" for row in range(ROW_COUNT))
    run_sql(source, f"CREATE TABLE {table} {definition}", f"INSERT INTO {table} VALUES {values}")


@range_dialects
@pytest.mark.parametrize("kind", [None, "category"])
@pytest.mark.parametrize("seed", range(2))
def test_packed_ranges_preserve_edge_case_values(source, packed_queries, kind, seed):
    rng = np.random.default_rng(seed)
    cases = COLUMN_CASES[source.partition(":")[0]]
    literals = rng.choice(["NULL"], (len(cases), ROW_COUNT)).astype(object)
    for column, (_, common_literals, rare_literals) in zip(literals, cases, strict=True):
        column[:] = rng.choice(common_literals * 5 + ["NULL"] * seed, ROW_COUNT)
        rare_rows = rng.choice(ROW_COUNT, len(rare_literals), replace=False)
        column[rare_rows] = rare_literals
    definitions = ", ".join(f'"c {index}%" {sql_type}' for index, (sql_type, _, _) in enumerate(cases))
    values = ", ".join(f"({', '.join(row)})" for row in literals.T)
    run_sql(source, f"CREATE TABLE t ({definitions})", f"INSERT INTO t VALUES {values}")
    key = ["c 0%", "c 2%", "c 9%"]
    expected = read_table_columns(source, "t", kind, key, use_ranges=False)
    assert not packed_queries
    np.testing.assert_equal(read_table_columns(source, "t", kind, key), expected)
    assert len(packed_queries) > 10


@range_dialects
def test_deleted_rows_and_indexes_do_not_affect_the_result(source, packed_queries):
    create_number_table(source)
    run_sql(
        source,
        "DELETE FROM t WHERE n < 650",
        "UPDATE t SET word = '' WHERE n % 9 = 0",
        "CREATE INDEX i ON t (word)",
        "INSERT INTO t SELECT -n, word FROM t",
    )
    np.testing.assert_equal(read_table_columns(source, "t"), read_table_columns(source, "t", use_ranges=False))
    assert packed_queries


@range_dialects
def test_all_ranges_read_the_same_snapshot(source, packed_queries):
    create_number_table(source)
    if source.startswith("sqlite"):
        run_sql(source, "PRAGMA journal_mode = WAL")
    expected = read_table_columns(source, "t", use_ranges=False)
    actual = read_table_columns(source, "t", progress=lambda row_count: run_sql(source, "UPDATE t SET n = n + 1"))
    np.testing.assert_equal(actual, expected)
    assert len(packed_queries) > 2
    assert run_sql(source, "SELECT MIN(n) FROM t")[0][0] > 1  # the table was updated several times during the read


@range_dialects
def test_tables_that_do_not_support_ranges_are_read_row_by_row(source, packed_queries):
    if source.startswith("sqlite"):
        create_number_table(source, "a", "(n INTEGER PRIMARY KEY, word TEXT) WITHOUT ROWID")
        create_number_table(source, "b", "(_ROWID_ INTEGER, word TEXT)")
        create_number_table(source, "c", "(n INTEGER, word TEXT, quoted AS (JSON_QUOTE(word)))")
    else:
        run_sql(source, "CREATE TABLE a (n INTEGER, word TEXT)")
        create_number_table(source, "a_child", "() INHERITS (a)")
        run_sql(source, "CREATE TABLE b (n INTEGER, word TEXT) PARTITION BY RANGE (n)")
        create_number_table(source, "b_partition", "PARTITION OF b DEFAULT")
        run_sql(source, "CREATE VIEW c AS SELECT * FROM a")
    for table in ("a", "b", "c"):
        columns, _ = read_table_columns(source, table)
        assert columns[0]["length"] == ROW_COUNT
    assert not packed_queries


def test_second_sqlite_connection_with_a_newer_snapshot_is_not_used(monkeypatch):
    source = "sqlite:///source.db"
    create_number_table(source)
    run_sql(source, "PRAGMA journal_mode = WAL")

    def update_before_version_check(connection, original=sqlite._read_data_version):
        run_sql(source, "UPDATE t SET n = n + 1")
        return original(connection)

    monkeypatch.setattr(sqlite, "_read_data_version", update_before_version_check)
    columns, _ = read_table_columns(source, "t")
    assert columns[0]["numbers"].tolist() == list(range(1, ROW_COUNT + 1))


@pytest.mark.parametrize("source", ["postgresql"], indirect=True)
def test_ranges_fall_back_to_one_connection(source, packed_queries, monkeypatch):
    create_number_table(source)
    connect = Mock(side_effect=sa.exc.OperationalError(None, None, Exception("too many connections")))
    with open_relation(parse_url(source), "t", None) as relation:
        monkeypatch.setattr(relation._connection.engine, "connect", connect)
        columns, _ = relation.read_columns((), {}, (), lambda row_count: None)
    connect.assert_called()
    assert columns[0].numbers.tolist() == list(range(ROW_COUNT))
    assert packed_queries
