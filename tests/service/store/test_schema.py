"""Creating and opening a store, its migrations, and the documentation of its tables."""

import re
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rulewood_service.errors import StoreError, StoreNotFoundError
from rulewood_service.store import database
from rulewood_service.store.database import REVISION_TABLE, Store
from rulewood_service.store.tables import metadata
from tests.support import WEATHER, open_transaction, run_sql, train_from_columns, train_from_source, write_table

STORE_DOCS = Path(__file__).parents[3] / "docs" / "store.md"

# The documentation describes the key of these tables, (version_id, node), once for all of them.
NODE_TABLES = {f"rulewood_{name}" for name in ("nodes", "class_counts", "rules", "conditions", "statistics")}


def list_table_names(url):
    with open_transaction(url) as connection:
        return sa.inspect(connection).get_table_names()


def test_migrations_produce_the_declared_schema(store_url):
    with Store(create=True) as store, store.begin_transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": REVISION_TABLE})
        assert compare_metadata(context, metadata) == []
    table_names = list_table_names(store_url)
    assert REVISION_TABLE in table_names
    assert all(name.startswith("rulewood_") for name in table_names)


def test_every_column_is_documented():
    sections = dict(re.findall(r"^### `(\w+)`(.*?)(?=^#|\Z)", STORE_DOCS.read_text(), re.M | re.S))
    for table in metadata.tables.values():
        undocumented = {column.name for column in table.c if f"`{column.name}`" not in sections[table.name]}
        if table.name in NODE_TABLES:
            undocumented -= {"version_id", "node"}
        assert not undocumented, table.name


def test_documented_queries_return_rows(store_url):
    train_from_columns(WEATHER, "play", "weather")
    queries = re.findall(r"```sql\n(.*?)```", STORE_DOCS.read_text(), re.S)
    assert queries
    for query in queries:
        assert run_sql(store_url, query), query


def test_opening_without_create_creates_no_store(store_url):
    with pytest.raises(StoreNotFoundError, match="rulewood train"):
        Store()
    assert not Path("store.db").exists()
    assert list_table_names(store_url) == []


def test_store_can_share_a_database_with_the_source(store_url):
    write_table(store_url, "weather", WEATHER)
    write_table(store_url, "alembic_version", {"version_num": ["theirs"]})
    assert train_from_source(store_url, "weather", "play").live
    assert run_sql(store_url, "SELECT * FROM alembic_version") == [("theirs",)]


def test_creating_a_sqlite_store_waits_for_another_writer():
    # SQLite ignores the busy timeout when it switches a file to WAL mode while another connection has the write lock.
    with closing(sqlite3.connect("rulewood.db", check_same_thread=False)) as other_connection:
        other_connection.execute("BEGIN IMMEDIATE")
        unlock_timer = threading.Timer(0.5, other_connection.rollback)
        unlock_timer.start()
        try:
            Store(create=True).close()
        finally:
            unlock_timer.join()
    assert run_sql("sqlite:///rulewood.db", "PRAGMA journal_mode") == [("wal",)]


def test_creating_a_sqlite_store_times_out_if_it_stays_locked(monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.1)
    with closing(sqlite3.connect("rulewood.db")) as other_connection:
        other_connection.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="database is locked"):
            Store(create=True)


def test_store_from_a_newer_release_is_rejected(store_url):
    Store(create=True).close()
    run_sql(store_url, f"UPDATE {REVISION_TABLE} SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer release"):
        Store(create=True)


def test_non_database_file_is_not_modified():
    Path("rulewood.db").write_text("notes " * 100)
    with pytest.raises(StoreError, match="not a database"):
        Store(create=True)
    assert Path("rulewood.db").read_text() == "notes " * 100
