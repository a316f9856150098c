"""Data and helpers that several test files share."""

import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from rulewood.core.options import Options
from rulewood_service.databases.connections import create_engine, parse_url
from rulewood_service.spec import Spec
from rulewood_service.store.database import LazyStore, Store
from rulewood_service.workflows.registry.queries import list_rules
from rulewood_service.workflows.training.pipeline import train_model

RULEWOOD_EXECUTABLE = str(Path(sys.executable).with_name("rulewood"))
REFERENCE_DIRECTORY = Path(os.environ.get("RULEWOOD_REFERENCE_DATA", "absent")).resolve()

WEATHER = {
    "outlook": [{"s": "sunny", "o": "overcast", "r": "rainy"}[letter] for letter in "ssorrrossrsoor"],
    "humidity": [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91],
    "windy": [day in (2, 6, 7, 11, 12, 14) for day in range(1, 15)],
    "play": ["no" if day in (1, 2, 6, 8, 14) else "yes" for day in range(1, 15)],
}

_SQL_TYPES = {str: sa.Text, bool: sa.Boolean, int: sa.BigInteger, float: sa.Double}


def skip_unless_ci(reason):
    """Skip a test because an external dependency is unavailable. In CI, which must provide them all, fail it."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def generate_random_columns(seed, row_count=None, missing_fraction=None):
    """Return columns with signal and noise. Their number, kinds and scales depend on `seed`.

    Numeric columns are named `x<index>` and nominal ones `c<index>`. The target `y` has the classes `k0`, `k1`, ...
    """
    rng = np.random.default_rng(seed)
    row_count = row_count or int(rng.choice([15, 60, 200, 500]))
    if missing_fraction is None:
        missing_fraction = rng.choice([0, 0, 0.05, 0.3])
    noise_scale = rng.choice([0.1, 0.8])
    signal = rng.normal(0, noise_scale, row_count)
    columns = {}
    for index in range(rng.integers(2, 6)):
        if rng.random() < 0.6:
            name = f"x{index}"
            numbers = rng.normal(size=row_count).round(rng.choice([0, 1, 3]))
            signal += np.sin(numbers * rng.uniform(1, 3))
            scale = rng.choice([1, 1, 1e-3, 1e6])
            values = (numbers * scale).tolist()
        else:
            name = f"c{index}"
            category_count = rng.choice([2, 3, 7, 25])
            codes = rng.integers(category_count, size=row_count)
            signal += rng.normal(size=category_count)[codes]
            values = [f"v{code}" for code in codes]
        row_draws = rng.random(row_count)
        has_missing_values = rng.random() < 0.7
        missing_mask = row_draws < missing_fraction * has_missing_values
        columns[name] = [None if is_missing else value for is_missing, value in zip(missing_mask, values, strict=True)]
    class_count = rng.choice([2, 2, 3, 6])
    class_edges = np.quantile(signal, np.linspace(0, 1, class_count + 1)[1:-1])
    return columns | {"y": [f"k{class_index}" for class_index in np.digitize(signal, class_edges)]}


def generate_training_case(seed, row_count=None):
    """Return random columns and a valid combination of training options. Every third seed has a numeric target."""
    rng = np.random.default_rng([seed, 1])
    columns = generate_random_columns(seed, row_count)
    options = declare_column_kinds(columns)
    numeric_names = list(options["numeric"])
    is_binary = len(set(columns["y"])) == 2
    is_regression = seed % 3 == 2

    def sample_option(name, *choices):
        """With probability 0.25, set the option to one of `choices`."""
        if rng.random() < 0.25:
            options[name] = choices[rng.integers(len(choices))]

    options["algorithm"] = ["c45", "id3", "cart", "tuned", "auto"][seed % 5]
    options["missing"] = ["route", "blend", "surrogate", "reject", "route", "route", "route"][seed % 7]
    pruning_methods = ["none", "cost-complexity", "reduced-error", "early"]
    if is_regression:
        columns["y"] = [float(int(label[1:]) * 10 + rng.normal()) for label in columns["y"]]
        options["numeric"] = [*numeric_names, "y"]
    else:
        sample_option("class_weight", "balanced", {"k0": 3})
        sample_option("cost", {"k1": {"k0": 4}})
        options["positive"] = "k1"
        pruning_methods += ["significance", "pessimistic"]
    if options["algorithm"] != "auto":
        sample_option("prune", *pruning_methods)
        sample_option("grouping", True, False)
    if numeric_names and (is_binary or is_regression) and options["missing"] in ("route", "reject"):
        direction = "decreasing" if seed % 2 else "increasing"
        sample_option(direction, numeric_names[:1], numeric_names)
    sample_option("weight", "w")
    if "weight" in options:
        columns["w"] = rng.choice([0, 0.5, 1, 7], len(columns["y"])).tolist()
    sample_option("band", {"low": 0, "high": 0.4})
    sample_option("thresholds", "value", "midpoint")
    sample_option("max_depth", 1, 3)
    sample_option("max_rules", 1, 4, 9)
    sample_option("max_conditions", 1, 2)
    sample_option("min_rows", 3, 10)
    return columns, options


def generate_order_columns(row_count, seed=0, label_noise=0.05):
    """Return order columns as arrays.

    The target `y` is "bad" for web orders with amount > 700 and for phone orders with hour < 6, and otherwise "good".
    A random fraction of the labels is then flipped.
    """
    rng = np.random.default_rng(seed)
    amount = rng.integers(1, 1000, row_count)
    hour = rng.integers(24, size=row_count)
    other = rng.normal(size=row_count)
    channel = rng.choice(["phone", "shop", "web"], row_count).astype(object)
    is_bad = ((channel == "web") & (amount > 700)) | ((channel == "phone") & (hour < 6))
    is_flipped = rng.random(row_count) < label_noise
    y = np.where(is_bad != is_flipped, "bad", "good").astype(object)
    return {"amount": amount.astype(float), "hour": hour, "other": other.round(2), "channel": channel, "y": y}


def load_reference_dataset(name, subdirectory=""):
    """Return a public data set as a data frame, and its metadata."""
    metadata_path = REFERENCE_DIRECTORY / subdirectory / f"{name}.json"
    if not metadata_path.exists():
        skip_unless_ci("RULEWOOD_REFERENCE_DATA is not set to the reference data directory")
    metadata = json.loads(metadata_path.read_text())
    dtypes = dict.fromkeys(metadata["nominal"], str)
    if metadata["task"] == "classification":
        dtypes["class"] = str
    csv_path = metadata_path.with_name(metadata["file"])
    return pd.read_csv(csv_path, dtype=dtypes, keep_default_na=False, na_values=[""]), metadata


def declare_column_kinds(columns):
    """Return options that declare the kind of every generated column, so that even a constant one is kept."""
    return {
        "nominal": [name for name in columns if name.startswith("c")],
        "numeric": [name for name in columns if name.startswith("x")],
    }


def convert_to_records(columns):
    """Return one dictionary per row of `columns`."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@contextmanager
def open_transaction(url):
    """Yield an unpooled connection in a transaction that commits on exit."""
    engine = create_engine(parse_url(url), poolclass=sa.NullPool)
    with engine.begin() as connection:
        yield connection


def run_sql(url, *statements):
    """Execute `statements` in one transaction. Return the rows of the last, or None if it has no result set."""
    with open_transaction(url) as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return result.all() if result.returns_rows else None


def _infer_sql_type(values):
    """Return the SQL type of the first non-null value, or text if there is none."""
    first_value = next((value for value in values if value is not None), "")
    return _SQL_TYPES[type(first_value)]


def write_table(url, name, columns, key=None):
    """Create the table `name` and insert `columns`. The column `key`, if any, is its primary key."""
    declarations = []
    values_by_alias = {}
    for index, (column_name, values) in enumerate(columns.items()):
        alias = f"k{index}"  # A column name may be invalid as a bind parameter name.
        declarations.append(sa.Column(column_name, _infer_sql_type(values), key=alias, primary_key=column_name == key))
        values_by_alias[alias] = values
    table = sa.Table(name, sa.MetaData(), *declarations)
    with open_transaction(url) as connection:
        table.create(connection)
        connection.execute(table.insert(), convert_to_records(values_by_alias))


def write_orders_table(row_count, url="sqlite:///shop.db", modify_columns=lambda columns: None):
    """Replace the table `orders` with a prefix of a fixed sequence of 20,000 orders, and return it as records.

    The callback may modify the column arrays in place before they are written.
    """
    arrays = {"id": np.arange(row_count)} | {
        name: values[:row_count] for name, values in generate_order_columns(20_000).items()
    }
    modify_columns(arrays)
    columns = {name: values.tolist() for name, values in arrays.items()}
    run_sql(url, "DROP TABLE IF EXISTS orders")
    write_table(url, "orders", columns, "id")
    return convert_to_records(columns)


def train_orders_model(row_count=4000, **options):
    """Write the table `orders` and store a version of the model "m" trained on it."""
    write_orders_table(row_count)
    return train_from_source("sqlite:///shop.db", "orders", "y", **options)


def train_from_source(url, table, target, model="m", query=None, **options):
    """Store a version of `model` trained on a table or query of the database at `url`."""
    spec = Spec(source=url, table=table, query=query, target=target, options=Options.from_keywords(**options))
    with LazyStore() as store:
        return train_model(store, model, spec, "tester")


def train_from_columns(columns, target, model="m", key=None, **options):
    """Write `columns` to a new SQLite table in the working directory, and store a version trained on it."""
    table = f"t{time.monotonic_ns()}"
    write_table("sqlite:///tables.db", table, columns, key)
    return train_from_source("sqlite:///tables.db", table, target, model, **options)


@contextmanager
def run_server(command, **options):
    """Start a server subprocess on a free port, and yield the process and its URL. `options` go to `Popen`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([*command, "--port", str(port)], **options)
    try:
        url = f"http://127.0.0.1:{port}"
        wait_until(lambda: process.poll() is not None or is_server_healthy(url), timeout_seconds=120)
        assert process.poll() is None, f"The server exited at startup with status {process.returncode}."
        yield process, url
    finally:
        process.terminate()
        process.communicate(timeout=30)


def create_test_client(app, client_address="127.0.0.1"):
    """Return an in-process test client that reports an unhandled exception as HTTP 500."""
    return TestClient(app, base_url="http://localhost:8000", client=(client_address, 1), raise_server_exceptions=False)


def is_server_healthy(url):
    """Return whether the health check of the server at `url` succeeds."""
    try:
        return httpx2.get(f"{url}/healthz", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def wait_until(condition, timeout_seconds=30):
    """Poll `condition` until it is true, and fail on timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s."
        time.sleep(0.05)


def load_stored_rules(model="m"):
    """Return the rules of the default version of `model`."""
    with Store() as store:
        return list_rules(store, model, None, include_sql=True).items


def assert_where_clauses_reproduce_counts(source, table="t", model="m"):
    """Check that each rule's WHERE clause selects its training and holdout class counts from `table`."""
    rules = load_stored_rules(model)
    assert len(rules) > 1
    for rule in rules:
        expected_counts = Counter(rule.training.class_counts)
        if rule.holdout:
            expected_counts.update(rule.holdout.class_counts)
        query = f"SELECT y, COUNT(*) FROM {table} WHERE {rule.where} GROUP BY y"
        assert Counter(dict(run_sql(source, query))) == expected_counts, rule.where
