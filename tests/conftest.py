import json
import os
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from rulewood.export import DIALECT_TITLES
from rulewood_service.cli import main
from rulewood_service.databases.connections import create_engine, parse_url
from tests.support import skip_unless_ci

SERVER_URLS = {
    "postgresql": os.environ.get("RULEWOOD_TEST_POSTGRESQL", "postgresql://postgres@127.0.0.1/postgres"),
    "mariadb": os.environ.get("RULEWOOD_TEST_MARIADB", "mariadb://root@127.0.0.1/"),
    "mysql": os.environ.get("RULEWOOD_TEST_MYSQL"),
}
# These let a test insert invalid values, such as the date 0000-00-00.
PERMISSIVE_SETTINGS = {"mysql": ["SET sql_mode = ''"]}

# For a test in which the dialect matters, this extends the `source` fixture to every supported database.
all_sources = pytest.mark.parametrize("source", list(DIALECT_TITLES), indirect=True)


@contextmanager
def create_temporary_database(dialect, path):
    """Yield the URL of an empty database. An embedded one is at `path`, and one on a server is dropped on exit."""
    if dialect in ("sqlite", "duckdb"):
        yield f"{dialect}:///{path}"
        return
    skip_reason = f"no {dialect} server; set RULEWOOD_TEST_{dialect.upper()} to its URL"
    if not SERVER_URLS[dialect]:
        skip_unless_ci(skip_reason)
    server_url = parse_url(SERVER_URLS[dialect])
    database_name = f"rulewood_test_{uuid.uuid4().hex[:12]}"
    create_clause = "CHARACTER SET utf8mb4" if dialect in ("mariadb", "mysql") else ""
    drop_clause = "WITH (FORCE)" if dialect == "postgresql" else ""
    try:
        connection = create_engine(server_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect()
    except sa.exc.OperationalError:
        skip_unless_ci(skip_reason)
    with connection:
        connection.exec_driver_sql(f"CREATE DATABASE {database_name} {create_clause}")
        try:
            yield server_url.set(database=database_name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {database_name} {drop_clause}")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Run each test in an empty working directory, with the default store URL."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RULEWOOD_DATABASE_URL", raising=False)


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def source(request, tmp_path):
    """The URL of an empty source database."""
    with create_temporary_database(request.param, tmp_path / "source.db") as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path, monkeypatch):
    """The URL of an empty database that is configured as the store."""
    with create_temporary_database(request.param, tmp_path / "store.db") as url:
        monkeypatch.setenv("RULEWOOD_DATABASE_URL", url)
        yield url


@pytest.fixture
def cli(capsys):
    """A function that runs a command in process and checks that it exits with `status`.

    It returns the parsed output with `--json`, otherwise stderr for a nonzero `status`, otherwise stdout.
    """

    def run_command(*arguments, status=0):
        exit_status = main(list(arguments))
        captured = capsys.readouterr()
        assert exit_status == status, captured.err
        if "--json" in arguments:
            return json.loads(captured.out)
        return captured.err if status else captured.out

    return run_command


@pytest.fixture
def small_ensembles(monkeypatch):
    """Speed up algorithm="auto", for tests of its invariants and not of its accuracy."""
    monkeypatch.setattr("rulewood.fitting.auto.teachers._FOREST_TREE_COUNT", 20)
    monkeypatch.setattr("rulewood.fitting.auto.teachers._MAX_BOOSTING_ROUNDS", 3)
    monkeypatch.setattr("rulewood.fitting.auto.teachers._ROUNDS_PER_EVALUATION", 3)
    monkeypatch.setattr("rulewood.fitting.auto.distillation._MIN_SYNTHETIC_ROWS", 300)
    monkeypatch.setattr("rulewood.fitting.auto.model_selection._FOLD_COUNT", 2)
