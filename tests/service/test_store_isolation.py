"""Workflows use the store that their entry point opened, and only the store package runs SQL on it."""

import ast
from pathlib import Path

import pytest

import rulewood_service
from rulewood_service.app import create_app
from tests.support import WEATHER, create_test_client, train_from_source, write_table

PACKAGE_DIRECTORY = Path(rulewood_service.__file__).parent
APP_STORE_URL = "sqlite:///app-store.db"
# The scopes that may open a store, as prefixes of "path:top-level definition".
STORE_OPENING_SCOPES = (
    "cli/",
    "worker/",
    "app.py:",
    "server.py:",
    "store/database.py:LazyStore:",
    "workflows/training/publisher.py:publish:",
)
SQL_CALLS = {
    *(f"sa.{name}" for name in ("select", "insert", "update", "delete", "text")),
    *(f"connection.{name}" for name in ("execute", "exec_driver_sql", "scalar", "scalars")),
}


def iterate_syntax_nodes():
    """Yield each syntax node of the service with its scope, in the form "path:top-level definition:"."""
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        for statement in ast.parse(path.read_bytes()).body:
            scope = f"{path.relative_to(PACKAGE_DIRECTORY).as_posix()}:{getattr(statement, 'name', '')}:"
            for node in ast.walk(statement):
                yield scope, node


def find_calling_scopes(function_names):
    """Return the scopes that call any of `function_names`."""
    return {
        scope
        for scope, node in iterate_syntax_nodes()
        if isinstance(node, ast.Call) and ast.unparse(node.func) in function_names
    }


@pytest.fixture
def client(cli, monkeypatch):
    """A client of an app whose store has a model on a registered source, while the default store does not exist."""
    write_table("sqlite:///weather.db", "days", WEATHER)
    monkeypatch.setenv("RULEWOOD_DATABASE_URL", APP_STORE_URL)
    cli("sources", "add", "archive", "sqlite:///weather.db")
    for _ in range(2):
        train_from_source("archive", "days", "play")
    monkeypatch.delenv("RULEWOOD_DATABASE_URL")
    with create_test_client(create_app(APP_STORE_URL)) as client:
        yield client
    assert not Path("rulewood.db").exists()


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "rules/{rule_id}/rows", None),
        ("GET", "nodes/0/why", None),
        ("POST", "edits/preview", {"version": 2, "edit": {"collapse": [0]}}),
        ("POST", "edits", {"version": 2, "edit": {"collapse": [0]}}),
        ("GET", "diff/decisions?a=1&b=2", None),
    ],
)
def test_registered_source_is_resolved_in_the_app_store(client, method, path, body):
    rule_id = client.get("/v1/models/m/rules").json()["items"][0]["id"]
    response = client.request(method, "/v1/models/m/" + path.format(rule_id=rule_id), json=body)
    assert response.is_success, response.text


def test_sources_are_managed_in_the_app_store(client):
    assert client.post("/v1/sources", json={"name": "current", "url": "sqlite:///current.db"}).is_success
    assert client.delete("/v1/sources/archive").is_success
    assert [source["name"] for source in client.get("/v1/sources").json()] == ["current"]


def test_commands_that_store_nothing_create_no_store(cli):
    # A file name without a suffix is also a valid source name, so it is looked up in the store.
    Path("days").write_text("windy,play\nyes,no\nno,yes\nyes,no\nno,yes\n")
    cli("import", "days", "--into", "weather.db", "--table", "days")
    cli("profile", "--source", "days", "--target", "play")
    cli("train", "m", "--source", "days", "--target", "absent", status=1)
    assert cli("sources", "--json") == []
    assert not Path("rulewood.db").exists()


def test_only_entry_points_open_a_store():
    scopes = find_calling_scopes({"Store", "LazyStore"})
    assert {scope for scope in scopes if not scope.startswith(STORE_OPENING_SCOPES)} == set()
    assert not any(scope.startswith("cli/report.py:") for scope in scopes)


def test_only_the_store_package_imports_its_tables():
    for scope, node in iterate_syntax_nodes():
        if isinstance(node, ast.ImportFrom) and not scope.startswith("store/"):
            imported_names = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            assert "rulewood_service.store.tables" not in imported_names, scope


def test_workflows_and_their_callers_run_no_sql():
    scopes = {scope for scope in find_calling_scopes(SQL_CALLS) if scope.startswith(("workflows", "api", "web", "cli"))}
    # The demo writes its sample tables to a source database, not to the store.
    assert scopes == {"workflows/training/demo.py:_create_table_if_absent:"}
