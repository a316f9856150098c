"""A store and a source database, which are operated through the command line, the API and the worker's tasks."""

import io
import json
import os
import sqlite3
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

from rulewood_service.app import create_app
from rulewood_service.cli import main
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from rulewood_service.workflows.monitoring.alerts import alert_on_drift
from rulewood_service.workflows.monitoring.source_check import check_due_sources
from tests.support import create_test_client

SOURCE_OPTIONS = ["--source", "sqlite:///source.db"]


def run_command(*arguments):
    """Run a command in process, and return its JSON output."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as stdout, redirect_stderr(io.StringIO()):
        main([*map(str, arguments), "--json"])
    output = json.loads(stdout.buffer.getvalue())
    assert "error" not in output, output
    return output


def write_source_table(name, rows):
    """Replace a table of the source database with a data frame."""
    with closing(sqlite3.connect("source.db")) as connection:
        rows.to_sql(name, connection, if_exists="replace", index=False)


def use_store(path):
    """Return a context manager that makes the SQLite file at `path` the store."""
    return mock.patch.dict(os.environ, RULEWOOD_DATABASE_URL=f"sqlite:///{path}")


@contextmanager
def use_store_copy():
    """Run commands on a copy of the store, so that they do not affect the rest of the year."""
    with closing(sqlite3.connect("store.db")) as store, closing(sqlite3.connect("copy.db")) as copy:
        store.backup(copy)
    with use_store("copy.db"):
        yield


@contextmanager
def start_service():
    """Yield an API client, and a function that runs the worker's periodic tasks once."""
    with create_test_client(create_app()) as client, Store() as store:
        model_cache = ModelCache(store)

        def run_worker_tasks():
            aggregate_log(store, model_cache)
            alert_on_drift(store, model_cache)
            check_due_sources(store)

        yield client, run_worker_tasks
