"""Decision throughput under wrk, with one process per server, on trees of about 500 leaves over 20 fields."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx2
from sklearn.tree import DecisionTreeClassifier

from tests.benchmarks.measurement import BenchmarkResult, compute_column_medians
from tests.benchmarks.onnx_export import export_classifier
from tests.benchmarks.tables import (
    build_train_arguments,
    load_table,
    run_json_command,
    run_rulewood_server,
    write_sqlite_source,
)
from tests.benchmarks.zen_peer import export_decision_table
from tests.conftest import create_temporary_database
from tests.support import run_server

_REPOSITORY_ROOT = Path(__file__).parents[2]
_ONNX_PYTHON = _REPOSITORY_ROOT / ".venv-onnx/bin/python"

_WARM_UP_SECONDS = 2
_RUN_SECONDS = 4
_RUN_COUNT = 5
# A background worker's aggregation is part of its server's cost, and must not overlap the next server's run.
_COOLDOWN_SECONDS = 2
_DISTINCT_RECORD_COUNT = 5000
_BATCH_SIZE = 1000

# Cycles through the request bodies in a file, which has one per line.
_WRK_SCRIPT = """
local requests, index = {}, 0
function init()
  for body in io.lines("%(bodies_path)s") do
    local headers = {["Content-Type"] = "application/json", Authorization = "Bearer %(api_key)s"}
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end
function request()
  index = index %% #requests + 1
  return requests[index]
end
"""


class Workload(NamedTuple):
    """The requests that wrk sends to one endpoint."""

    url: str
    bodies_path: Path
    api_key: str = "none"
    connection_count: int = 32
    records_per_request: int = 1


class Deployment(NamedTuple):
    """A running Rulewood server's decision endpoint, an API key for it, and the rules that it serves."""

    decide_url: str
    api_key: str
    rules: list[dict]


def _measure_throughput(workload, duration_seconds):
    """Run wrk, wait for the cooldown, and return the decisions per second."""
    script_path = workload.bodies_path.with_suffix(".lua")
    script_path.write_text(_WRK_SCRIPT % {"bodies_path": workload.bodies_path, "api_key": workload.api_key})
    options = ["-t1", f"-c{workload.connection_count}", f"-d{duration_seconds}s", "-s", script_path]
    report = subprocess.check_output(["wrk", *options, workload.url], text=True)
    assert "Non-2xx" not in report, report
    assert "Socket errors" not in report, report
    time.sleep(_COOLDOWN_SECONDS)
    requests_per_second = float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])
    return requests_per_second * workload.records_per_request


def _measure_median_throughputs(workloads):
    """Return the median decisions per second by workload name, over alternating runs after a warm-up."""
    for workload in workloads.values():
        _measure_throughput(workload, _WARM_UP_SECONDS)
    runs = []
    for _ in range(_RUN_COUNT):
        runs.append([_measure_throughput(workload, _RUN_SECONDS) for workload in workloads.values()])
    return dict(zip(workloads, compute_column_medians(runs), strict=True))


def _write_request_bodies(frame, path):
    frame.head(_DISTINCT_RECORD_COUNT).drop(columns="class").to_json(path, orient="records", lines=True)
    return path


@contextmanager
def _deploy_rulewood(source_url, store_url):
    """Train a model and serve it, and yield the `Deployment`."""
    environment = os.environ | {"RULEWOOD_DATABASE_URL": store_url}
    run_json_command(build_train_arguments(source_url), environment)
    rules = run_json_command(["rules", "bench", "--json"], environment)
    api_key = run_json_command(["keys", "create", "bench", "--role", "decide", "--json"], environment)["key"]
    with run_rulewood_server(environment) as url:
        yield Deployment(f"{url}/v1/models/bench/decide", api_key, rules)


@contextmanager
def _run_peer_server(python_executable, module_name, model_path):
    """Serve a peer module's app under uvicorn, and yield its prediction URL."""
    uvicorn_options = ["--factory", "--no-access-log", "--log-level", "warning", "--app-dir", _REPOSITORY_ROOT]
    command = [python_executable, "-m", "uvicorn", *uvicorn_options, f"tests.benchmarks.{module_name}:create_app"]
    with run_server(command, env=os.environ | {"PEER_MODEL": str(model_path)}) as (_, url):
        yield f"{url}/predict"


@contextmanager
def _deploy_onnx_peer(frame, leaf_count, directory):
    """Serve a scikit-learn tree with `leaf_count` leaves in onnxruntime, check one prediction, and yield the URL."""
    features = frame.drop(columns="class")
    classifier = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaf_count).fit(features, frame["class"])
    model_path = directory / "peer.onnx"
    export_classifier(classifier, model_path)
    with _run_peer_server(_ONNX_PYTHON, "onnx_server", model_path) as url:
        prediction = httpx2.post(url, json=features.iloc[0].to_dict()).json()
        assert prediction["label"] == classifier.predict(features.head(1))[0]
        yield url


@contextmanager
def _deploy_zen_peer(frame, rules, directory):
    """Serve `rules` in zen-engine, check one prediction, and yield the URL."""
    features = frame.drop(columns="class")
    model_path = directory / "peer.json"
    export_decision_table(rules, list(features), model_path)
    with _run_peer_server(sys.executable, "zen_peer", model_path) as url:
        prediction = httpx2.post(url, json=features.iloc[0].to_dict()).json()
        assert prediction["result"]["label"] in frame["class"].cat.categories
        assert prediction["trace"]
        yield url


def _build_throughput_results(throughputs, small_rule_count, large_rule_count):
    comparisons = [
        (f"{small_rule_count} rules, SQLite log, against onnxruntime", "sqlite", "onnx", 2.5),
        ("PostgreSQL log, against onnxruntime", "postgresql", "onnx", 1.5),
        ("SQLite log, against zen-engine with its trace", "sqlite", "zen", 6),
        (f"{large_rule_count:,} rules, against {small_rule_count}", "large", "sqlite", 0.7),
        (f"Records in batches of {_BATCH_SIZE:,}, against single calls", "batch", "sqlite", 3),
    ]
    for title, workload_name, baseline_name, min_ratio in comparisons:
        ratio = throughputs[workload_name] / throughputs[baseline_name]
        yield BenchmarkResult(
            title,
            rulewood=f"{throughputs[workload_name]:,.0f}/s",
            peer=f"{throughputs[baseline_name]:,.0f}/s",
            comparison=f"{ratio:.2f}x",
            target=f"{min_ratio}x",
            is_met=ratio >= min_ratio,
        )


def benchmark_throughput(directory):
    """Compare the decisions per second of Rulewood, onnxruntime and zen-engine."""
    if not shutil.which("wrk"):
        sys.exit("The serving benchmark requires wrk. Install it and add it to PATH.")
    if not _ONNX_PYTHON.exists():
        sys.exit(f"The serving benchmark requires {_ONNX_PYTHON}. Run `make benchmarks` to create it.")
    small_frame = load_table("numeric", 12_000)
    large_frame = load_table("numeric", 1_200_000)
    small_source_url = write_sqlite_source(small_frame, directory / "small-source.db")
    large_source_url = write_sqlite_source(large_frame, directory / "large-source.db")
    small_bodies_path = _write_request_bodies(small_frame, directory / "small.jsonl")
    large_bodies_path = _write_request_bodies(large_frame, directory / "large.jsonl")
    batch_body_path = directory / "batch.json"
    small_frame.head(_BATCH_SIZE).drop(columns="class").to_json(batch_body_path, orient="records")

    with ExitStack() as stack:
        postgresql_store_url = stack.enter_context(create_temporary_database("postgresql", None))
        sqlite = stack.enter_context(_deploy_rulewood(small_source_url, f"sqlite:///{directory}/store.db"))
        large = stack.enter_context(_deploy_rulewood(large_source_url, f"sqlite:///{directory}/large-store.db"))
        postgresql = stack.enter_context(_deploy_rulewood(small_source_url, postgresql_store_url))
        onnx_url = stack.enter_context(_deploy_onnx_peer(small_frame, len(sqlite.rules), directory))
        zen_url = stack.enter_context(_deploy_zen_peer(small_frame, sqlite.rules, directory))
        workloads = {
            "sqlite": Workload(sqlite.decide_url, small_bodies_path, sqlite.api_key),
            "batch": Workload(
                f"{sqlite.decide_url}/batch",
                batch_body_path,
                sqlite.api_key,
                connection_count=4,
                records_per_request=_BATCH_SIZE,
            ),
            "large": Workload(large.decide_url, large_bodies_path, large.api_key),
            "postgresql": Workload(postgresql.decide_url, small_bodies_path, postgresql.api_key),
            "onnx": Workload(onnx_url, small_bodies_path),
            "zen": Workload(zen_url, small_bodies_path),
        }
        throughputs = _measure_median_throughputs(workloads)
    yield from _build_throughput_results(throughputs, len(sqlite.rules), len(large.rules))
