"""A store of every released format must upgrade without data loss.

Never regenerate a dump in released/. Add the dump of the next format with released/generate.py.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

import rulewood
from rulewood_service.store.database import MIGRATIONS_DIRECTORY, REVISION_TABLE, Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from tests.service.store.released.generate import write_orders
from tests.support import open_transaction, run_sql

DUMP_DIRECTORY = Path(__file__).with_name("released")
REVISIONS = sorted(path.name[:4] for path in MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))


def fetch_rows_by_table(url, tables):
    with open_transaction(url) as connection:
        return {table.name: connection.execute(table.select().order_by(*table.primary_key)).all() for table in tables}


def reflect_tables(connection):
    metadata = sa.MetaData()
    metadata.reflect(connection, only=lambda name, _: name != REVISION_TABLE)
    return metadata.sorted_tables


def copy_table(table, source_connection, target_connection):
    target_connection.execute(table.delete())
    for row in source_connection.execute(table.select()).mappings():
        non_null_values = {name: value for name, value in row.items() if value is not None}
        target_connection.execute(table.insert().values(non_null_values))


def restore_dump(revision, url):
    """Load the dump of `revision` into the store at `url`, and return its tables.

    The dump is for SQLite. A PostgreSQL store is migrated to `revision`, and then receives a copy of the rows.
    """
    with closing(sqlite3.connect("store.db")) as sqlite_connection:
        sqlite_connection.executescript((DUMP_DIRECTORY / f"{revision}.sql").read_text("utf-8"))
    with open_transaction("sqlite:///store.db") as dump_connection, open_transaction(url) as connection:
        if connection.dialect.name == "sqlite":
            return reflect_tables(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY))
        command.upgrade(config, revision)
        tables = reflect_tables(connection)
        for table in tables:
            copy_table(table, dump_connection, connection)
        return tables


def test_every_migration_has_a_dump():
    assert REVISIONS
    assert sorted(path.stem for path in DUMP_DIRECTORY.glob("*.sql")) == REVISIONS


@pytest.mark.parametrize("revision", REVISIONS)
def test_upgrade_preserves_rows_and_decisions(store_url, cli, revision):
    tables = restore_dump(revision, store_url)
    rows_before = fetch_rows_by_table(store_url, tables)
    logged_decisions = rows_before["rulewood_decisions"]
    assert len(logged_decisions) == 6
    with Store() as store:
        assert fetch_rows_by_table(store_url, tables) == rows_before
        for logged in logged_decisions:
            decision, entry = ModelCache(store).load(logged.model, logged.version).decide(logged.record)
            assert entry.rule_id == logged.rule_id
            assert entry.decision == logged.decision
            # Before format 0004, the confidence of a manual rule was the probability of its outcome.
            probability = decision["probabilities"].get(logged.decision)
            assert logged.confidence == (probability if revision < "0004" else entry.confidence)
            assert entry.confidence == (1 if decision["rule"].get("manual") else logged.confidence)

    versions = run_sql(store_url, "SELECT model, number FROM rulewood_versions")
    assert len(versions) >= 3
    for model_name, number in versions:
        version_arguments = [model_name, "--version", str(number)]
        rules = cli("rules", *version_arguments, "--json")
        assert rules
        cli("export", *version_arguments, "--format", "json", "--output", "rules.json")
        exported_text = Path("rules.json").read_text("utf-8")
        assert all(rule["id"] in exported_text for rule in rules)
        # The first confidences were stored by the release, and the second are computed from the tree.
        stored_confidences = {rule["id"]: rule["confidence"] for rule in rules}
        assert stored_confidences == {rule.id: rule.confidence for rule in rulewood.load("rules.json").rules}
        assert cli("report", *version_arguments, "--json")["rules"] == len(rules)
    assert cli("rules", "review", "--only", "reviewed", "--json")[0]["live"]["rows"] > 0
    assert cli("decisions", "5", "--json")["record"]["day"] == "•••"
    assert not cli("drift", "review", "--json")["drifting"]
    [(actual_count,)] = run_sql(store_url, "SELECT count(*) FROM rulewood_actuals")
    [(daily_count,)] = run_sql(store_url, "SELECT coalesce(sum(actuals), 0) FROM rulewood_daily_actuals")
    assert daily_count == actual_count


def test_released_spec_keeps_c45_until_the_algorithm_is_changed(cli):
    restore_dump("0002", "sqlite:///store.db")
    Path("store.db").rename("rulewood.db")
    write_orders(200)
    run_sql("sqlite:///rulewood.db", f"UPDATE rulewood_versions SET spec = replace(spec, '/data/', '{Path.cwd()}/')")
    unchanged = cli("train", "review", "--json")
    assert (unchanged["spec"]["options"]["algorithm"], unchanged["report"]["search"]) == ("c45", None)
    assert unchanged["spec"]["options"]["confidence"] == 0.25

    # The release stored its default confidence, which would fix the pruning if it were kept.
    upgraded = cli("train", "review", "--algorithm", "tuned", "--json")
    assert (upgraded["spec"]["options"]["algorithm"], upgraded["spec"]["options"]["confidence"]) == ("tuned", None)
    assert upgraded["report"]["search"]["settings"]["rule_penalty"] > 0
    assert cli("train", "review", "--json")["spec"] == upgraded["spec"]
