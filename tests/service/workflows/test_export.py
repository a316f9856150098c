"""Export stored versions through the CLI, the API and the web pages."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from lxml import html

from rulewood.export.formats import DIALECT_TITLES, EXPORT_FORMATS
from rulewood_service.app import create_app
from tests.library.export.engines import fetch_results
from tests.library.export.spreadsheets import read_rules_sheet
from tests.support import WEATHER, create_test_client, run_sql, train_from_columns, train_from_source, write_table


def snapshot_files():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_report_has_approvals_and_labels_but_no_private_values(cli):
    wards = ["Oncology", "oncology ", "Burns"] * 4 + ["Burns"] * 2
    train_from_columns(WEATHER | {"ward": wards}, "play", max_depth=1)
    rule_id = cli("rules", "m", "--json")[0]["id"]
    cli("rule", "m", rule_id, "--label", "Cloudy days")
    cli("approve", "m", "1", "--by", "bob", "--reason", "Sound")
    assert "ncology" in cli("export", "m", "--format", "markdown")

    cli("settings", "m", "--private", "ward")
    report = cli("export", "m", "--format", "markdown")
    headings = [line.removeprefix("## ") for line in report.splitlines() if line.startswith("## ")]
    assert headings == ["Data", "Fields", "Method", "Figures", "Rules", "Approvals"]
    assert "| bob | approved | Sound |" in report
    assert "Cloudy days" in report
    for export_format in EXPORT_FORMATS.keys() - {"json", "xlsx"}:
        assert "ncology" not in cli("export", "m", "--format", export_format)


def test_analyst_cannot_export_private_categories_that_no_rule_names(cli):
    columns = WEATHER | {"diag": ["flu", "measles"] * 7}
    train_from_columns(columns, "play", max_depth=1, override="IF diag = flu THEN no")
    cli("settings", "m", "--private", "diag")
    api_key = cli("keys", "create", "ann", "--role", "analyst", "--json")["key"]
    headers = {"Authorization": f"Bearer {api_key}"}
    allowed_formats = {"xlsx", "markdown", "dot", "svg"}
    assert allowed_formats < EXPORT_FORMATS.keys()
    with create_test_client(create_app()) as client:
        for export_format in EXPORT_FORMATS:
            response = client.get(f"/v1/models/m/export?format={export_format}", headers=headers)
            assert response.status_code == (200 if export_format in allowed_formats else 403), export_format
            text = str(read_rules_sheet(response.content)) if export_format == "xlsx" else response.text
            assert "measles" not in text, export_format


def test_cli_api_and_download_links_return_the_same_file(cli):
    train_from_columns(WEATHER, "play", "天气")
    train_from_columns(WEATHER, "play", "天气", missing="blend")
    write_table("sqlite:///s.db", "t", WEATHER)
    train_from_source("s.db", None, "play", "queried", query="SELECT * FROM t")
    with create_test_client(create_app()) as client:
        model_page = html.fromstring(client.get("/models/天气").text)
        links = model_page.xpath("//details[summary='Download']//a/@href")
        assert len(links) == len(EXPORT_FORMATS) - 1 + len(DIALECT_TITLES)  # SQL has one link for each dialect
        for link in links:
            download = client.get(link)
            api_response = client.get(f"/v1{link}")
            flags = [word for name, value in download.url.params.items() for word in (f"--{name}", value)]
            cli("export", "天气", *flags, "--output", "file")
            parse = read_rules_sheet if "xlsx" in link else bytes
            assert parse(download.content) == parse(api_response.content) == parse(Path("file").read_bytes())
            disposition = download.headers["content-disposition"]
            assert disposition.startswith("attachment; filename*=UTF-8''%E5%A4%A9%E6%B0%94_v1")

        query_model_page = client.get("/models/queried").text
        assert "format=sql" in query_model_page
        assert "dialect=" not in query_model_page

        blending_page = client.get("/models/天气?version=2").text
        assert "format=python" in blending_page
        assert "format=dmn" not in blending_page
        response = client.get("/models/天气/export?format=dmn&version=2", headers={"Accept": "text/html"})
        assert response.status_code == 422
        assert "several rules vote" in html.fromstring(response.text).text_content()
        assert client.get("/v1/models/天气/export?format=csv").json()["errors"][0]["field"] == "format"


def test_rejected_export_modifies_no_file(cli):
    for missing in ("route", "blend"):
        train_from_columns(WEATHER, "play", missing=missing)
    Path("rows.csv").write_text("x,y\n" + "1,a\n2,b\n" * 3)
    cli("train", "other", "--source", "rows.csv", "--target", "y")
    Path("earlier").write_text("earlier")
    duckdb.connect("warehouse").close()
    files_before = snapshot_files()
    messages_by_arguments = {
        "dmn --version 2 --output earlier": "blend",
        "json --dialect duckdb": "goes with the format sql",
        "sql --output rulewood.db": "is a database",
        "sql --output warehouse": "is a database",
        "sql --output rows.csv": "overwrite the source",
        "sql --output .": "not a file",
        "sql --output absent/rules.sql": "Cannot write",
        "xlsx --json": "--output",
    }
    for arguments, message in messages_by_arguments.items():
        assert message in str(cli("export", "m", "--format", *arguments.split(), status=1))
    command = ["score", "m", "--source", "tables.db", "--query", "SELECT 1", "--output", "rows.csv"]
    assert "overwrite the source" in cli(*command, status=1)
    assert snapshot_files() == files_before


def test_export_does_not_import_numba():
    train_from_columns(WEATHER, "play")
    commands = [["export", "m", "--format", export_format, "--output", "file"] for export_format in EXPORT_FORMATS]
    program = f"""
import sys
from rulewood_service.cli import main
assert not any(map(main, {commands!r}))
print(*sys.modules)
"""
    imported_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "rulewood" in imported_modules
    assert "numba" not in imported_modules


def test_sql_export_reads_duckdb_float_and_timestamptz_columns(cli):
    columns = {"x": [0.1, 0.7] * 4, "at": ["2024-03-01T09:30:00"] * 4 + ["2024-03-01T09:30:00.5"] * 4}
    write_table("sqlite:///s.db", "t", columns | {"y": list("ababcdcd")})
    train_from_source("s.db", "t", "y")
    statement = cli("export", "m", "--format", "sql", "--dialect", "duckdb")
    rows = [(x, timestamp + "Z") for x, timestamp in zip(*columns.values(), strict=True)]
    with duckdb.connect() as connection:
        connection.execute("""SET TimeZone = 'Asia/Kolkata'; CREATE TABLE t (x FLOAT, "at" TIMESTAMPTZ)""")
        connection.executemany("INSERT INTO t VALUES (?, ?)", [*rows, ("inf", None)])
        results = connection.execute(statement).fetchall()
    assert [decision for _, decision, _ in results] == [*"ababcdcd", None]


def test_sql_export_defaults_to_the_training_source(cli):
    for table_name in ("t", "other.rows"):
        write_table("sqlite:///s.db", table_name, {"day": list(range(14))} | WEATHER)
    train_from_source("s.db", None, "play", query="SELECT * FROM t WHERE day < 13;", ignore="day")
    command = ["export", "m", "--format", "sql"]
    assert len(fetch_results("sqlite:///s.db", cli(*command))) == 13
    assert "--table" in cli(*command, "--dialect", "mariadb", status=1)
    assert "`t`" in cli(*command, "--dialect", "mariadb", "--table", "t")

    statement = cli(*command, "--table", "other.rows", "--key", "day")
    assert sorted(row.day for row in run_sql("sqlite:///s.db", statement)) == list(range(14))
    with closing(sqlite3.connect("s.db")) as connection:
        connection.execute('ALTER TABLE "other.rows" DROP COLUMN outlook')
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            connection.execute(statement)


def test_exported_where_clauses_match_numeric_text_that_sqlite_parses_inexactly(cli):
    write_table("sqlite:///s.db", "t", {"x": ["61.386768", "62.5"] * 2, "y": list("abab")})
    train_from_source("s.db", "t", "y")
    cli("export", "m", "--format", "json", "--output", "m.json")
    cli("publish", "copy", "m.json")
    clauses = [rule["where"] for rule in cli("rules", "copy", "--json")]
    row_counts = [len(run_sql("sqlite:///s.db", f"SELECT * FROM t WHERE {clause}")) for clause in clauses]
    assert row_counts == [2, 2]
