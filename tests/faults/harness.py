"""The model, servers, background load and log checks that the fault-injection suites share."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from tests.benchmarks.load_generator import CONNECTION_FAILED, generate_load
from tests.support import (
    RULEWOOD_EXECUTABLE,
    convert_to_records,
    generate_order_columns,
    run_server,
    run_sql,
    train_from_source,
    write_orders_table,
)

DECIDE_PATH = "/v1/models/m/decide"
RECORDS = convert_to_records(
    {name: values.tolist() for name, values in generate_order_columns(500, seed=1).items() if name != "y"}
)


class FaultResult(NamedTuple):
    """One row of the results table."""

    title: str
    observation: str
    is_met: bool


def set_up_model(directory, store_url=None, row_count=4000, **options):
    """Change to `directory`, train the model `m`, and return the store's URL, which defaults to a SQLite file there.

    This process and its subprocesses use that store from then on.
    """
    os.chdir(directory)
    store_url = store_url or f"sqlite:///{directory / 'store.db'}"
    os.environ["RULEWOOD_DATABASE_URL"] = store_url
    write_orders_table(row_count)
    train_from_source("sqlite:///shop.db", "orders", "y", **options)
    return store_url


def run_quiet_server(*arguments, **popen_options):
    """Return a context manager that runs `rulewood serve` without output, and yields the process and its URL."""
    command = [RULEWOOD_EXECUTABLE, "serve", *arguments]
    return run_server(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **popen_options)


@contextmanager
def run_background_load(url, requests_per_second, connection_count=32):
    """Request decisions during the block. The yielded list is filled with the responses when the block exits."""
    responses = []
    stop_event = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        load_future = executor.submit(
            generate_load, url + DECIDE_PATH, RECORDS, requests_per_second, stop_event.is_set, connection_count
        )
        try:
            yield responses
        finally:
            stop_event.set()
            responses.extend(load_future.result())


@contextmanager
def lock_sqlite_store(directory):
    """Hold an exclusive lock on the default store in `directory`, which blocks the server's writes."""
    with closing(sqlite3.connect(directory / "store.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


def parse_decisions(responses):
    """Return the JSON bodies of the successful responses."""
    return [orjson.loads(response.body) for response in responses if response.status == 200]


def count_lost_decisions(store_url, decisions):
    """Return the number of `decisions` that are missing from the log, or are logged with another version or rule."""
    log_rows = run_sql(store_url, "SELECT id, version, rule_id FROM rulewood_decisions")
    log_entries = {str(decision_id): (version, rule_id) for decision_id, version, rule_id in log_rows}
    lost_count = 0
    for decision in decisions:
        # The entry is removed, so that a duplicate decision id counts as lost.
        log_entry = log_entries.pop(decision["decision_id"], None)
        if log_entry != (decision["version"], decision["rule"]["id"]):
            lost_count += 1
    return lost_count


def format_status_counts(responses):
    """Return a summary such as "1,031 x 200, 32 x 503"."""
    status_counts = Counter(response.status for response in responses)
    summaries = []
    for status, count in sorted(status_counts.items()):
        label = "no connection" if status == CONNECTION_FAILED else status
        summaries.append(f"{count:,} x {label}")
    return ", ".join(summaries)


@contextmanager
def run_temporary_postgresql():
    """Start a new PostgreSQL instance on loopback. Yield its URL, and a function that runs pg_ctl on it."""
    bin_directory = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as data_directory:
        if user:
            shutil.chown(data_directory, user)

        def run_program(program_name, *arguments):
            command = [bin_directory / program_name, "-D", data_directory, *arguments]
            subprocess.run(command, user=user, cwd=data_directory, check=True, stdout=subprocess.DEVNULL)

        def run_pg_ctl(*arguments):
            server_options = f"-h 127.0.0.1 -p {port} -k {data_directory}"
            run_program("pg_ctl", "-l", f"{data_directory}/log", "-o", server_options, *arguments)

        run_program("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        run_pg_ctl("start")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres", run_pg_ctl
        finally:
            run_pg_ctl("stop", "--mode=immediate")
