"""Each database's column types map to the right field kind, with WHERE clauses that reproduce each rule's counts."""

import pytest

from tests.conftest import PERMISSIVE_SETTINGS, all_sources
from tests.support import assert_where_clauses_reproduce_counts, load_stored_rules, run_sql, train_from_source

TIMESTAMPS = ["'2024-03-01 10:00:00'", "'2024-03-01 10:00:00.5'", "'2024-03-01 23:59:59'", "'2024-03-02 00:00:00'"]
DATES = ["'1969-12-31'", "'2024-02-29'", "'2024-03-01'", "'9999-12-31'"]
ALL = "sqlite postgresql mariadb mysql duckdb"
# Each case is (dialects, SQL type, expected field kind or None if unsupported, literals in ascending order).
COLUMN_CASES = [
    (ALL, "INTEGER", "number", ["-5", "0", "1", "2000000000"]),
    (ALL, "BIGINT", "number", ["1", "9007199254740993", "9007199254741001", "9007199254741011"]),
    (ALL, "DECIMAL(10, 2)", "number", ["0.1", "0.3", "0.7", "12345678.91"]),
    (ALL, "DECIMAL(38, 25)", "number", ["0.00000000000012", "0.12345678901234567891", "0.7000000000000000001", "3"]),
    (ALL, "DOUBLE PRECISION", "number", ["-1e300", "0.1", "0.30000000000000004", "1e299"]),
    ("postgresql duckdb", "REAL", "number", ["0.1", "0.3", "0.7", "1234567.9"]),
    ("mariadb mysql", "FLOAT", "number", ["0.1", "0.3", "0.7", "1234567.9"]),
    ("mariadb mysql", "FLOAT(7, 2)", "number", ["0.1", "0.3", "0.7", "12345.67"]),
    ("postgresql", "MONEY", "number", ["0.1", "0.3", "0.7", "1234.56"]),
    ("postgresql", "NUMERIC", "number", ["1", "2", "3", "'NaN'", "'Infinity'"]),
    ("postgresql duckdb", "FLOAT8", "number", ["1", "2", "3", "'NaN'", "'-Infinity'"]),
    ("sqlite", "REAL", "number", ["1", "2.5", "3", "''", "'n/a'", "9e999"]),
    (ALL, "VARCHAR(20)", "number", ["'-1'", "' 2.5'", "'\u00a03'", "'10'", "'1e2'", "''", "'N/A'"]),
    (ALL, "VARCHAR(20)", "category", ["'01234'", "'1234'", "'56789'", "''"]),
    (ALL, "VARCHAR(20)", "category", ["'Zoë'", "'Zoe'", "'zoe '", "'纹理'", "'😀'", "'😁'"]),
    (ALL, "VARCHAR(20)", "category", ["'O''Neil'", "'50%'", "':a'", "'a,a'", "'<b>'", "'=1+1'", "'?'"]),
    ("sqlite postgresql duckdb", "TEXT", "category", [r"'a\'", r"'a\\'", "'b'"]),
    ("mariadb mysql", "TEXT", "category", [r"'a\\'", r"'a\\\\'", r"'\0'", "'b'"]),
    ("mariadb mysql", "TEXT CHARACTER SET latin1", "category", ["'é'", "'e'", "'ü'"]),
    ("sqlite duckdb", "TEXT COLLATE NOCASE", "category", ["'a'", "'b'", "'B'", "'c'"]),
    ("sqlite", "", "category", ["1", "'one'", "2.5", "'1'"]),
    (ALL, "CHAR(5)", "category", ["'a'", "'bb'", "'ccc'"]),
    (ALL, "BOOLEAN", "category", ["FALSE", "TRUE"]),
    ("mariadb mysql", "BIT(1)", "category", ["0", "1"]),
    ("mariadb mysql duckdb", "ENUM('3', '1', '2')", "category", ["'1'", "'2'", "'3'"]),
    ("postgresql", "mood", "category", ["'1'", "'2'", "'3'"]),
    (ALL, "DATE", "date", DATES),
    (ALL, "VARCHAR(30)", "date", [*DATES, "''"]),
    ("postgresql duckdb", "DATE", "date", [*DATES, "'infinity'"]),
    ("mariadb mysql", "DATE", "date", [*DATES, "'0000-00-00'"]),
    ("sqlite postgresql duckdb", "TIMESTAMP", "timestamp", TIMESTAMPS),
    ("postgresql duckdb", "TIMESTAMPTZ", "timestamp", [*TIMESTAMPS, "'2024-03-02 09:00:00+05'"]),
    ("duckdb", "TIMESTAMP_NS", "timestamp", [*TIMESTAMPS, "'2024-03-02 00:00:01.0000009'"]),
    ("duckdb", "HUGEINT", "number", ["-5", "1", "9007199254741001", "9007199254741011000000"]),
    ("duckdb", "UBIGINT", "number", ["0", "1", "18446744073709551615"]),
    ("mariadb mysql", "DATETIME(6)", "timestamp", TIMESTAMPS),
    ("mariadb mysql", "TIMESTAMP(3) NULL", "timestamp", TIMESTAMPS),
    (
        ALL,
        "VARCHAR(30)",
        "timestamp",
        ["'2024-03-01'", "'2024-03-01T10:00'", "'2024-03-01 10:00:01.25'", "'2024-03-02'"],
    ),
    (
        ALL,
        "VARCHAR(30)",
        "timestamp",
        ["'2024-03-01T12:00:00+05:00'", "'2024-03-01T09:00:00Z'", "'2024-03-01 10:00:00'"],
    ),
    (
        ALL,
        "VARCHAR(40)",
        "timestamp",
        [
            "'2024-03-01 10:00:00.0004+00'",
            "'2024-03-01T12:00:00.0003+0200'",
            "'2024-03-01 06:31 -03:30'",
            "' 2024-03-01T10:00:00.0002009Z'",
        ],
    ),
    (ALL, "JSON", None, ["'{\"a\": 1}'", "'[2]'"]),
    ("duckdb", "TIME", "number", ["'09:30:00'", "'00:00:00.5'", "'23:59:59'"]),
    ("postgresql duckdb", "INTERVAL", "number", ["'1 mon 2 days'", "'-00:00:00.1'", "'36 hours'"]),
    ("mariadb mysql", "TIME(1)", "number", ["'10:00:00'", "'-00:00:00.1'", "'100:30:00'"]),
    ("sqlite postgresql", "TIME", None, ["'10:00:00'", "'11:00:00'"]),
    ("postgresql duckdb", "INTEGER[]", None, ["ARRAY[1]", "ARRAY[2]"]),
    ("sqlite mariadb mysql", "BLOB", None, ["X'00'", "X'01'"]),
]


@pytest.mark.parametrize(
    ("source", "sql_type", "kind", "literals", "nominal"),
    [
        (dialect, *case, nominal)
        for dialects, *case in COLUMN_CASES
        for dialect in dialects.split()
        for nominal in (False, True)
        # For speed: MySQL shares MariaDB's code for categories, and DuckDB runs only its own types.
        if not (nominal and (dialect == "mysql" or (dialect == "duckdb" and dialects != "duckdb")))
    ],
    indirect=["source"],
    ids=lambda value: str(value) if isinstance(value, str | bool) else "",
)
def test_sql_type_maps_to_field_kind(source, sql_type, kind, literals, nominal):
    distinct_rows = [f"({literal}, {index % 2}, 'k{index}')" for index, literal in enumerate([*literals, "NULL"])]
    values = ", ".join(row for row in distinct_rows for _ in range(12))
    if sql_type == "mood":
        run_sql(source, "CREATE TYPE mood AS ENUM ('3', '1', '2')")
    settings = PERMISSIVE_SETTINGS.get(source.partition(":")[0], [])
    run_sql(
        source, *settings, f"CREATE TABLE t (v {sql_type}, other INTEGER, y TEXT)", f"INSERT INTO t VALUES {values}"
    )
    if kind is None:
        column = train_from_source(source, "t", "y").report.columns[0]
        assert column.kind is None
        assert column.reason
    else:
        column = train_from_source(source, "t", "y", ignore="other", nominal="v" if nominal else ()).report.columns[0]
        assert column.kind == ("category" if nominal else kind)
    assert_where_clauses_reproduce_counts(source)


@all_sources
def test_float32_values_are_read_as_their_shortest_decimal(source):
    sql_type = "FLOAT" if source.startswith(("mariadb", "mysql")) else "REAL"
    run_sql(
        source,
        f"CREATE TABLE t (v {sql_type}, y TEXT)",
        "INSERT INTO t VALUES (0.7, 'a'), (0.7, 'a'), (2, 'b'), (2, 'b')",
    )
    train_from_source(source, "t", "y")
    assert load_stored_rules()[0].text == "IF v <= 0.7 THEN y = a"
