"""Server detection, database files, encodings, read-only directories and environment defaults."""

import os
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from rulewood_service.databases.connections import create_engine, parse_url
from rulewood_service.errors import SourceError, StoreError
from rulewood_service.sources.relation import open_relation
from rulewood_service.store.database import Store
from rulewood_service.worker.queue import _build_dbos_config
from tests.conftest import SERVER_URLS
from tests.support import WEATHER, run_sql, train_from_source, write_table

NOBODY_USER_ID = 65534


@pytest.mark.parametrize(("source", "scheme"), [("mariadb", "mysql"), ("mysql", "mariadb")], indirect=["source"])
def test_syntax_follows_the_server_and_not_the_scheme(cli, source, scheme):
    write_table(source, "t", WEATHER)
    url = f"{scheme}:{source.partition(':')[2]}"
    train_from_source(url, "t", "play")
    cli("score", "m", "--source", url, "--table", "t", "--into", "scores", "--in-database")
    assert [row.decision for row in run_sql(source, "SELECT * FROM scores ORDER BY 1")] == WEATHER["play"]
    statement = cli("export", "m", "--format", "sql")
    assert len(run_sql(source, statement)) == 14


def test_duckdb_file_is_a_source_by_its_path():
    with pytest.raises(SourceError, match="no DuckDB file"):
        train_from_source("shop.duckdb", "t", "y")
    assert list(Path().iterdir()) == []
    run_sql(
        "duckdb:///shop.duckdb",
        "CREATE SCHEMA sales",
        "CREATE TABLE sales.t (size ENUM('S', 'M', 'L'), y TEXT)",
        "INSERT INTO sales.t SELECT ['S', 'M', 'L'][range % 3 + 1], ['a', 'a', 'b'][range % 3 + 1] FROM range(30)",
    )
    spec = train_from_source("shop.duckdb", "sales.t", "y").spec
    assert spec.source == f"duckdb:///{Path('shop.duckdb').resolve()}"
    with open_relation(parse_url(spec.source), "sales.t", None) as relation:
        assert relation.fetch_enum_labels(["size", "y"]) == {"size": ["S", "M", "L"]}


@pytest.mark.parametrize("source", ["postgresql"], indirect=True)
def test_sql_ascii_database_is_read_as_utf8_or_in_the_named_encoding(cli, source):
    name = parse_url(source).database
    engine = create_engine(parse_url(SERVER_URLS["postgresql"]), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"DROP DATABASE {name}")
        connection.exec_driver_sql(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    columns = {"x": ["Zoë", "Chloé"] * 4, "y": list("ab" * 4)}
    write_table(source, "t", columns)
    train_from_source(source, "t", "y")
    assert "Zoë" in cli("rules", "m")
    cli("score", "m", "--source", source, "--table", "t", "--into", "scores", "--in-database")
    assert [row.decision for row in run_sql(source, "SELECT * FROM scores ORDER BY 1")] == columns["y"]

    latin1_source = f"{source}?client_encoding=latin1"
    write_table(latin1_source, "legacy", columns)
    with pytest.raises(SourceError, match='invalid byte sequence for encoding "UTF8"'):
        train_from_source(source, "legacy", "y", "legacy")
    train_from_source(latin1_source, "legacy", "y", "legacy")
    assert "Zoë" in cli("rules", "legacy")


@pytest.fixture
def wal_path():
    """The path of a closed SQLite file in WAL mode, in a directory that other users can reach."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "shop.db")
        write_table(f"sqlite:///{path}", "t", WEATHER)
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        yield path


@contextmanager
def deny_writes(directory):
    """Make `directory` read-only for this process. Root ignores permissions, so it becomes another user meanwhile."""
    is_root = os.geteuid() == 0
    directory.chmod(0o555)
    if is_root:
        os.setresuid(NOBODY_USER_ID, NOBODY_USER_ID, 0)
    try:
        yield
    finally:
        if is_root:
            os.setresuid(0, 0, 0)
        directory.chmod(0o700)


def count_table_rows(path):
    with open_relation(parse_url(f"sqlite:///{path}"), "t", None) as relation:
        return relation.count_rows()


def test_wal_file_in_a_read_only_directory_is_a_source_but_not_a_store(wal_path):
    with deny_writes(wal_path.parent):
        assert count_table_rows(wal_path) == 14
        with pytest.raises(StoreError, match="directory is read-only"):
            Store(f"sqlite:///{wal_path}")


def test_unlocked_read_fails_if_the_file_changes(wal_path):
    wal_path.chmod(0o666)
    url = parse_url(f"sqlite:///{wal_path}")
    os.utime(wal_path, (0, 0))
    with deny_writes(wal_path.parent), pytest.raises(SourceError, match="modified"), open_relation(url, "t", None):
        wal_path.touch()


def test_changes_in_an_unreadable_wal_file_are_not_ignored(wal_path):
    wal_file = Path(f"{wal_path}-wal")
    with closing(sqlite3.connect(wal_path, autocommit=True)) as connection:
        connection.execute("DELETE FROM t")
        contents = {path: path.read_bytes() for path in (wal_path, wal_file)}
    for path, content in contents.items():
        path.write_bytes(content)
    with deny_writes(wal_path.parent), pytest.raises(SourceError, match=r"changes in .*-wal"):
        count_table_rows(wal_path)


def test_old_sqlite_library_is_refused_before_a_store_is_created(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"needs SQLite 3\.35"):
        Store(create=True)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_store_url_may_rely_on_pgdatabase(store_url, monkeypatch):
    url = parse_url(store_url)
    monkeypatch.setenv("PGDATABASE", url.database)
    with Store(url._replace(database=None).render_as_string(hide_password=False), create=True) as store:
        assert parse_url(_build_dbos_config(store, "worker")["system_database_url"]).database == url.database
