"""Job execution and webhooks, with real worker and server subprocesses."""

import hmac
import json
import os
import signal
import subprocess
import sys
import threading
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest

from rulewood_service.store import tables
from rulewood_service.store.database import Store
from rulewood_service.store.locks import StoreLock
from rulewood_service.store.settings import Settings, record_settings
from rulewood_service.store.write_pacing import choose_write_pace
from rulewood_service.worker.schedules import request_scheduled_jobs
from rulewood_service.workflows.monitoring.webhook import WebhookRequest, send_webhook_event, set_webhook
from rulewood_service.workflows.registry.jobs import (
    cancel_job,
    format_worker_name,
    get_job,
    has_worker,
    list_jobs,
    request_retraining,
)
from tests.support import (
    RULEWOOD_EXECUTABLE,
    open_transaction,
    run_server,
    run_sql,
    train_orders_model,
    wait_until,
    write_orders_table,
)


@contextmanager
def run_worker_process():
    """Start a worker in a new process group. On exit, kill the group, which includes the worker's jobs."""
    with subprocess.Popen([RULEWOOD_EXECUTABLE, "worker"], stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert b"is running" in process.stdout.readline()
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def lock_source_database():
    """Hold an exclusive lock on the source, so that a job blocks when it starts to read."""
    with open_transaction("sqlite:///shop.db") as connection:
        connection.exec_driver_sql("BEGIN EXCLUSIVE")
        yield


@contextmanager
def run_webhook_receiver():
    """Yield the receiver's URL and its list of (headers, body). It responds to the first delivery with a 500."""
    deliveries = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            deliveries.append((self.headers, body))
            self.send_response(500 if len(deliveries) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook", deliveries
        finally:
            server.shutdown()


def compute_signature(secret, headers, body):
    """Return the Standard Webhooks signature of a delivery."""
    signing_key = b64decode(secret.removeprefix("whsec_"))
    payload = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(signing_key, payload, "sha256")
    return "v1," + b64encode(digest).decode()


def test_job_of_a_killed_worker_is_completed_once_by_another_worker(store_url):
    train_orders_model()
    write_orders_table(4400)
    with Store() as store, StoreLock(store, format_worker_name(0)) as worker_lock:
        assert worker_lock.acquire()  # Forces the first worker to take a different name from the second.
        with lock_source_database(), run_worker_process():
            worker_lock.release()
            job_id = request_retraining(store, "m", False, "tester").id
            wait_until(lambda: get_job(store, job_id).status == "running")
        assert get_job(store, job_id).status == "running"
        with run_worker_process():
            wait_until(lambda: get_job(store, job_id).finished_at, 60)
        assert get_job(store, job_id).status == "awaiting_review"
    assert run_sql(store_url, "SELECT number FROM rulewood_versions ORDER BY id") == [(1,), (2,)]


def test_running_job_is_cancelled_and_the_schedule_starts_the_next():
    train_orders_model()
    write_orders_table(4400)
    with Store() as store, run_worker_process():
        with lock_source_database():
            job_id = request_retraining(store, "m", False, "tester").id
            wait_until(lambda: get_job(store, job_id).status == "running")
            cancel_job(store, job_id, "tester")
        # Write to the store directly, because validation rejects a schedule that fires every second.
        with store.begin_transaction() as connection:
            record_settings(connection, "m", Settings(schedule="* * * * * *"), "tester")
        wait_until(lambda: list_jobs(store, "m", 1, made_by="schedule", status="awaiting_review", version=2), 60)
        assert get_job(store, job_id).status == "cancelled"


def test_serve_runs_jobs_signs_webhooks_and_aggregates_metrics_across_workers(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    train_orders_model()
    rows = write_orders_table(4400)
    with (
        run_webhook_receiver() as (webhook_url, deliveries),
        run_server([RULEWOOD_EXECUTABLE, "serve", "--workers", "2"]) as (_, url),
        httpx2.Client(base_url=url, headers={"Connection": "close"}) as client,
    ):
        secret = client.put("/v1/webhook", json={"url": webhook_url}).json()["secret"]
        assert client.get("/v1/webhook").json() == {"url": webhook_url, "secret": None}
        job = client.post("/v1/models/m/retrain").json()
        for row in rows[:60]:
            assert client.post("/v1/models/m/decide", json=row).is_success
        assert client.post("/v1/models/m/decide", json={}).status_code == 422
        wait_until(lambda: len(deliveries) == 3, 60)
        scrapes = [client.get("/metrics").text for _ in range(6)]
        assert client.get(f"/v1/jobs/{job['id']}").json()["status"] == "awaiting_review"

    for scrape in scrapes:
        assert 'rulewood_request_seconds_count{call="decide",status="200"} 60.0' in scrape
        assert 'rulewood_request_seconds_count{call="decide",status="422"} 1.0' in scrape
        assert 'rulewood_decisions_total{model="m",version="1"} 60.0' in scrape
        assert "rulewood_worker_up 1.0" in scrape
    assert sorted(json.loads(body)["kind"] for _, body in deliveries) == ["job", "test", "test"]
    for headers, body in deliveries:
        assert headers["webhook-signature"] == compute_signature(secret, headers, body)
        assert headers["webhook-id"] == str(json.loads(body)["id"])
    assert len({headers["webhook-id"] for headers, _ in deliveries}) == 2
    with Store() as store:
        wait_until(lambda: not has_worker(store))


def test_webhook_ids_differ_between_stores_and_an_old_event_keeps_its_id(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with run_webhook_receiver() as (webhook_url, deliveries):
        for name in ("first", "second", "upgraded"):
            url = f"sqlite:///{name}.db"
            with Store(url, create=True) as store:
                set_webhook(store, WebhookRequest(url=webhook_url))
                if name == "upgraded":
                    run_sql(url, "UPDATE rulewood_events SET webhook_id = NULL")
                for event_id in (1, 1, 2):  # The store has no event 2.
                    send_webhook_event(store, event_id, is_last_attempt=False)
    first_id, retry_id, second_id, upgraded_id = (json.loads(body)["id"] for _, body in deliveries)
    assert first_id == retry_id != second_id
    assert upgraded_id == 1


def test_missed_schedule_ticks_start_one_job(store_url):
    train_orders_model(100)
    with Store() as store:
        with store.begin_transaction() as connection:
            record_settings(connection, "m", Settings(schedule="0 0 1 1 *"), "tester")
        request_scheduled_jobs(store)
        assert list_jobs(store, "m", None) == []

        with store.begin_transaction() as connection:
            connection.execute(tables.settings.update().values(made_at=datetime(2020, 6, 1, tzinfo=UTC)))
            record_settings(connection, "m", Settings(schedule="0 0 1 1 *", retention_days=9), "tester")
        with ThreadPoolExecutor() as executor:
            list(executor.map(request_scheduled_jobs, [store] * 4))
        [job] = list_jobs(store, "m", None, made_by="schedule")
        cancel_job(store, job.id, "tester")
        request_scheduled_jobs(store)
        assert len(list_jobs(store, "m", None)) == 1


def test_job_process_starts_no_library_threads_before_it_lowers_its_priority():
    script = "import sys, rulewood_service.worker.job; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_bulk_writes_pause_only_while_decisions_are_logged(cli):
    train_orders_model(100)
    with Store() as store:
        assert choose_write_pace(store).pause_seconds == 0
        cli("decide", "m", '{"amount": 1}')
        run_sql("sqlite:///rulewood.db", "UPDATE rulewood_decisions SET decided_at = '2999-01-01 00:00:00'")
        assert choose_write_pace(store).pause_seconds > 0


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/", "hook", "http://user:secret@127.0.0.1/"])
def test_webhook_url_must_be_http_without_credentials(cli, url):
    train_orders_model(100)
    assert "secret" not in cli("webhook", url, status=1)
    assert cli("webhook", "--json")["url"] is None
