"""Make the store temporarily unavailable under load. The server must return HTTP 503 and recover automatically."""

import subprocess
import time
from contextlib import contextmanager

import httpx2
import orjson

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
    run_temporary_postgresql,
    set_up_model,
)
from tests.support import wait_until, write_orders_table

# The status codes that each path may return during an outage.
_ALLOWED_OUTAGE_STATUSES = {
    "/healthz": {200},
    "/readyz": {503},
    "/v1/models": {200, 503},
    "/metrics": {200, 503},
    "/": {200, 503},
}


def _can_decide(client):
    return client.post(DECIDE_PATH, json=RECORDS[0]).status_code == 200


def _retrain_model(client):
    """Add rows to the source, run a retraining job, and return its final status."""
    write_orders_table(4400)
    job_path = client.post("/v1/models/m/retrain").headers["location"]
    wait_until(lambda: client.get(job_path).json()["finished_at"], timeout_seconds=120)
    return client.get(job_path).json()["status"]


def _extract_outage_cause(responses):
    """Return the cause that the last HTTP 503 response names, or an empty string if there is none."""
    for response in reversed(responses):
        if response.status == 503:
            detail = orjson.loads(response.body)["detail"]
            return detail.rpartition(": ")[2]
    return ""


def _check_recovery(title, store_url, outage):
    """Check the server's behavior during and after `outage`, a context manager that makes the store unavailable."""
    with run_quiet_server() as (process, url), httpx2.Client(base_url=url, timeout=30) as client:
        with run_background_load(url, requests_per_second=200) as responses:
            time.sleep(3)
            with outage:
                wait_until(lambda: not _can_decide(client), timeout_seconds=60)
                outage_statuses = {path: client.get(path).status_code for path in _ALLOWED_OUTAGE_STATUSES}
            start_time = time.monotonic()
            wait_until(lambda: _can_decide(client))
            recovery_seconds = time.monotonic() - start_time
            time.sleep(2)
        has_retrained = _retrain_model(client) == "awaiting_review"
        is_server_alive = process.poll() is None

    are_decision_statuses_valid = {response.status for response in responses} == {200, 503}
    are_path_statuses_valid = all(status in _ALLOWED_OUTAGE_STATUSES[path] for path, status in outage_statuses.items())
    has_recovered = is_server_alive and has_retrained
    lost_count = count_lost_decisions(store_url, parse_decisions(responses))
    return FaultResult(
        title,
        f'{format_status_counts(responses)} ("{_extract_outage_cause(responses)}"); {lost_count} lost; '
        f"deciding again after {recovery_seconds:.1f} s, then retraining",
        is_met=are_decision_statuses_valid and are_path_statuses_valid and has_recovered and lost_count == 0,
    )


@contextmanager
def _stop_postgresql(run_pg_ctl):
    run_pg_ctl("stop", "--mode=immediate")
    yield
    time.sleep(3)
    run_pg_ctl("start")


def check_postgresql_restart(directory):
    """Stop a temporary PostgreSQL store without a clean shutdown, and start it again."""
    with run_temporary_postgresql() as (store_url, run_pg_ctl):
        set_up_model(directory, store_url)
        outage = _stop_postgresql(run_pg_ctl)
        yield _check_recovery("PostgreSQL stopped without warning, and started", store_url, outage)


def check_locked_sqlite_file(directory):
    """Lock the SQLite store from another process than the server."""
    store_url = set_up_model(directory)
    yield _check_recovery("The SQLite file locked by another program", store_url, lock_sqlite_store(directory))


@contextmanager
def _fill_file_system(mount_point):
    filler_path = mount_point / "filler"
    # dd is expected to fail, because it writes more than the file system holds.
    subprocess.run(["dd", "if=/dev/zero", f"of={filler_path}", "bs=4096", "count=20000"], capture_output=True)
    yield
    filler_path.unlink()


def check_full_disk(directory):
    """Fill a small tmpfs that holds the store. This requires permission to mount a file system."""
    mount_point = directory / "disk"
    mount_point.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "faults", mount_point], check=True)
    try:
        store_url = set_up_model(directory, f"sqlite:///{mount_point}/store.db")
        yield _check_recovery("The disk full", store_url, _fill_file_system(mount_point))
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)
