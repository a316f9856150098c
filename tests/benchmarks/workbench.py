"""Median latency of the workbench's pages on a very large model, and of explanations on a typical model."""

from functools import partial
from statistics import median

import httpx2

from tests.benchmarks.measurement import BenchmarkResult, time_call
from tests.benchmarks.tables import (
    build_environment,
    build_train_arguments,
    load_table,
    run_json_command,
    run_rulewood_server,
    write_sqlite_source,
)

MAX_PAGE_MILLISECONDS = 300
MAX_EXPLAIN_MILLISECONDS = 5


def _build_page_requests(client, record):
    """Return, by path, a function that requests each page. One decision is logged first, so that it has a page."""
    rule_id = client.post("/v1/models/bench/decide", json=record).json()["rule"]["id"]
    paths = [
        "/",
        "/decisions/1",
        "/models/bench",
        "/models/bench/rules",
        "/models/bench/rules?search=x1+x2&sort=precision&only=thin",
        f"/models/bench/rules/{rule_id}",
        "/models/bench/tree",
        "/models/bench/nodes/1",
        "/models/bench/overrides",
        "/models/bench/compare?version=2",
        "/models/bench/history",
        "/models/bench/settings",
    ]
    requests = {path: partial(client.get, path) for path in paths}
    form_data = {f"field{index}": value for index, value in enumerate(record.values())}
    requests["/models/bench/try"] = partial(client.post, "/models/bench/try", data=form_data)
    return requests


def _measure_page(title, send_request):
    """Report the first request separately, because it may load the version."""
    first_milliseconds = 1000 * time_call(send_request)
    median_milliseconds = 1000 * median(time_call(send_request) for _ in range(5))
    return BenchmarkResult(
        title,
        rulewood=f"{median_milliseconds:.0f} ms",
        comparison=f"first {first_milliseconds:.0f} ms",
        target=f"under {MAX_PAGE_MILLISECONDS} ms",
        is_met=median_milliseconds < MAX_PAGE_MILLISECONDS,
    )


def _measure_explanations(client, records, rule_count):
    requests = [partial(client.post, "/v1/models/small/explain", json=record) for record in records]
    median_milliseconds = 1000 * median(map(time_call, requests))
    return BenchmarkResult(
        f"`explain` over HTTP, logged, {rule_count} rules",
        rulewood=f"{median_milliseconds:.1f} ms",
        target=f"under {MAX_EXPLAIN_MILLISECONDS} ms",
        is_met=median_milliseconds < MAX_EXPLAIN_MILLISECONDS,
    )


def benchmark_page_latency(directory):
    """Time every workbench page, and the `explain` endpoint."""
    environment = build_environment(directory)
    frame = load_table("numeric", 330_000)
    large_source_url = write_sqlite_source(frame, directory / "large.db")
    cart_arguments = [*build_train_arguments(large_source_url, algorithm="cart"), "--prune", "none"]
    large_rule_count = run_json_command(cart_arguments, environment)["rules"]
    id3_arguments = [*build_train_arguments(large_source_url, algorithm="id3"), "--prune", "none"]
    run_json_command(id3_arguments, environment)  # The compare page needs version 2.
    small_source_url = write_sqlite_source(frame.head(12_000), directory / "small.db")
    small_rule_count = run_json_command(build_train_arguments(small_source_url, "small"), environment)["rules"]
    records = frame.drop(columns="class").tail(300).to_dict("records")

    event_hooks = {"response": [httpx2.Response.raise_for_status]}
    with (
        run_rulewood_server(environment) as url,
        httpx2.Client(base_url=url, trust_env=False, timeout=60, event_hooks=event_hooks) as client,
    ):
        for path, send_request in _build_page_requests(client, records[0]).items():
            yield _measure_page(f"`{path}`, {large_rule_count:,} rules", send_request)
        yield _measure_explanations(client, records, small_rule_count)
