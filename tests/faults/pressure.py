"""Overload, graceful shutdown under load, and a soak test."""

import re
import resource
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
import numpy as np

from rulewood_service.api.middleware.admission import MAX_CONCURRENT_DECISIONS
from tests.faults.harness import (
    DECIDE_PATH,
    RECORDS,
    FaultResult,
    count_lost_decisions,
    format_status_counts,
    lock_sqlite_store,
    parse_decisions,
    run_background_load,
    run_quiet_server,
    set_up_model,
)
from tests.support import run_sql

SOAK_MINUTES = 10
_SOAK_ITERATIONS_PER_MINUTE = 60
_SOAK_PAGE_PATHS = ("/", "/models/m/monitor", "/models/m/rules", "/decisions", "/metrics")
_INCOMPLETE_REQUEST_COUNT = 40


def _read_memory_megabytes(process, status_field):
    """Return a memory field of /proc/PID/status: "VmRSS" is the current RSS, and "VmHWM" is its peak."""
    status_text = Path(f"/proc/{process.pid}/status").read_text()
    kilobytes = int(re.search(rf"{status_field}:\s*(\d+)", status_text)[1])
    return kilobytes / 1000


def _receive_nonblocking(connection):
    """Return the start of the data that has already arrived on a socket, which may be empty."""
    connection.setblocking(False)
    try:
        return connection.recv(100)
    except BlockingIOError:
        return b""


def _check_stalled_log(directory, store_url, process, url, baseline_megabytes):
    # Locking the store is the most reliable way to make requests arrive faster than they are answered.
    connection_count = 3 * MAX_CONCURRENT_DECISIONS
    with run_background_load(url, requests_per_second=2000, connection_count=connection_count) as responses:
        time.sleep(1)
        with lock_sqlite_store(directory):
            time.sleep(3)
    growth_megabytes = _read_memory_megabytes(process, "VmHWM") - baseline_megabytes
    rejection_latencies = [response.latency_seconds for response in responses if response.status == 503]
    p99_milliseconds = 1000 * np.quantile(rejection_latencies, 0.99) if rejection_latencies else np.inf
    lost_count = count_lost_decisions(store_url, parse_decisions(responses))
    statuses = {response.status for response in responses}
    return FaultResult(
        "2,000 requests a second while the log stalls",
        f"{format_status_counts(responses)}; p99 of the refusals {p99_milliseconds:.0f} ms; "
        f"{growth_megabytes:.0f} MB more memory; {lost_count} lost",
        is_met=p99_milliseconds < 250 and statuses == {200, 503} and lost_count == 0,
    )


def _check_incomplete_bodies(process, url, baseline_megabytes):
    head = f"POST {DECIDE_PATH}/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30000000\r\n\r\n"
    incomplete_request = head.encode() + b" " * 29_000_000
    server_address = ("127.0.0.1", httpx2.URL(url).port)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection(server_address, timeout=10))
            for _ in range(_INCOMPLETE_REQUEST_COUNT)
        ]
        for connection in connections:
            connection.sendall(incomplete_request)
        rejected_count = sum(b" 503 " in _receive_nonblocking(connection) for connection in connections)
        can_decide = httpx2.post(url + DECIDE_PATH, json=RECORDS[0]).is_success
    growth_megabytes = _read_memory_megabytes(process, "VmHWM") - baseline_megabytes
    return FaultResult(
        f"{_INCOMPLETE_REQUEST_COUNT} incomplete bodies of 29 MB",
        f"{rejected_count} refused; {growth_megabytes:.0f} MB more memory; single decisions continue",
        is_met=can_decide and rejected_count > 0 and growth_megabytes < 300,
    )


def check_overload(directory):
    """Check that the server sheds excess requests and large bodies quickly, with bounded memory."""
    _, hard_file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, hard_file_limit))
    store_url = set_up_model(directory)
    with run_quiet_server("--no-worker") as (process, url):
        baseline_megabytes = _read_memory_megabytes(process, "VmRSS")
        yield _check_stalled_log(directory, store_url, process, url, baseline_megabytes)
        yield _check_incomplete_bodies(process, url, baseline_megabytes)


def check_graceful_shutdown(directory):
    """Check that the requests in flight at SIGTERM are answered, and that the log matches the responses."""
    store_url = set_up_model(directory)
    with (
        run_quiet_server() as (process, url),
        run_background_load(url, requests_per_second=200, connection_count=400) as responses,
    ):
        time.sleep(2)
        with lock_sqlite_store(directory):  # The lock keeps many requests in flight.
            time.sleep(1)
            process.terminate()
            time.sleep(0.5)
        start_time = time.monotonic()
        process.wait(timeout=30)
        shutdown_seconds = time.monotonic() - start_time
    decisions = parse_decisions(responses)
    [(logged_count,)] = run_sql(store_url, "SELECT COUNT(*) FROM rulewood_decisions")
    unanswered_count = logged_count - len(decisions)
    drained_count = sum(response.status == 200 and response.latency_seconds > 0.5 for response in responses)
    lost_count = count_lost_decisions(store_url, decisions)
    yield FaultResult(
        "SIGTERM under load",
        f"{drained_count} in flight were answered; {unanswered_count} only logged; {lost_count} lost; "
        f"exited in {shutdown_seconds:.1f} s",
        is_met=drained_count > 100 and unanswered_count == 0 and lost_count == 0,
    )


def _request_pages_for_one_minute(client):
    """Request one page and one explanation per second, and return the number of error responses."""
    responses = []
    for index in range(_SOAK_ITERATIONS_PER_MINUTE):
        responses.append(client.get(_SOAK_PAGE_PATHS[index % len(_SOAK_PAGE_PATHS)]))
        responses.append(client.post("/v1/models/m/explain", json=RECORDS[index]))
        time.sleep(1)
    return sum(response.is_error for response in responses)


def run_soak_test(directory):
    """Check that no request fails and that memory stops growing under sustained load."""
    set_up_model(directory)
    megabytes_by_minute = []
    failure_count = 0
    decision_count = 0
    with run_quiet_server() as (process, url), httpx2.Client(base_url=url, timeout=30) as client:
        for _ in range(SOAK_MINUTES):
            with run_background_load(url, requests_per_second=1000) as responses:
                failure_count += _request_pages_for_one_minute(client)
            failure_count += sum(response.status != 200 for response in responses)
            decision_count += len(responses)
            megabytes_by_minute.append(_read_memory_megabytes(process, "VmRSS"))
    # SQLite's caches fill during the first half of the run, so only the second half must be stable.
    is_memory_stable = megabytes_by_minute[-1] < 1.02 * megabytes_by_minute[SOAK_MINUTES // 2]
    memory_summary = ", ".join(f"{megabytes:.0f}" for megabytes in megabytes_by_minute)
    yield FaultResult(
        f"{SOAK_MINUTES} minutes at 1,000 decisions a second, with pages",
        f"{failure_count} of {decision_count:,} failed; MB after each minute: {memory_summary}",
        is_met=failure_count == 0 and is_memory_stable,
    )
