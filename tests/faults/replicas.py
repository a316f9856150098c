"""Change the live version under load, while several server processes answer requests."""

import subprocess
import time
from contextlib import ExitStack, contextmanager

import httpx2
import numpy as np
import orjson

from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from tests.faults.harness import (
    FaultResult,
    count_lost_decisions,
    format_status_counts,
    parse_decisions,
    run_background_load,
    run_quiet_server,
    run_temporary_postgresql,
    set_up_model,
)
from tests.support import RULEWOOD_EXECUTABLE, run_sql, train_from_source, wait_until, write_orders_table

PROMOTION_COUNT = 100


def _count_inconsistent_responses(responses):
    """Return the number of successful responses that differ from the decision of the version that they name."""
    inconsistent_count = 0
    with Store() as store:
        model_cache = ModelCache(store)
        for response in responses:
            if response.status != 200:
                continue
            decision = orjson.loads(response.body)
            expected_decision, _ = model_cache.load("m", decision["version"]).decide(response.record)
            if decision != {"decision_id": decision["decision_id"], **expected_decision}:
                inconsistent_count += 1
    return inconsistent_count


def _check_responses(store_url, responses, expected_version_count):
    """Return a summary, and whether every request succeeded, is consistent with its version, and is in the log."""
    decisions = parse_decisions(responses)
    version_count = len({decision["version"] for decision in decisions})
    inconsistent_count = _count_inconsistent_responses(responses)
    lost_count = count_lost_decisions(store_url, decisions)
    summary = (
        f"{format_status_counts(responses)}, from {version_count} versions; "
        f"{inconsistent_count} disagree with their version; {lost_count} lost"
    )
    is_valid = (
        len(decisions) == len(responses)
        and version_count == expected_version_count
        and inconsistent_count == 0
        and lost_count == 0
    )
    return summary, is_valid


def _relabel_by_hour(columns):
    columns["y"] = np.where(columns["hour"] > 11, "bad", "good")


def check_promotions_under_load(directory):
    """Alternately promote two versions that decide differently."""
    store_url = set_up_model(directory)
    write_orders_table(4000, modify_columns=_relabel_by_hour)
    train_from_source("sqlite:///shop.db", "orders", "y")
    with (
        run_quiet_server("--workers", "2") as (_, url),
        run_background_load(url, requests_per_second=1000) as responses,
    ):
        for iteration in range(PROMOTION_COUNT):
            version_number = 2 if iteration % 2 == 0 else 1
            httpx2.post(f"{url}/v1/models/m/versions/{version_number}/promote").raise_for_status()
            time.sleep(0.15)
    summary, is_valid = _check_responses(store_url, responses, expected_version_count=2)
    yield FaultResult(f"{PROMOTION_COUNT} promotions, two server processes", summary, is_valid)


@contextmanager
def _run_worker():
    """Run `rulewood worker` during the block, which starts once the worker has printed its first line."""
    with subprocess.Popen([RULEWOOD_EXECUTABLE, "worker"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.terminate()


def _retrain_through_every_replica(urls):
    """Ask every replica to retrain both models, and wait for the jobs. Duplicate requests should share a job."""
    job_paths = set()
    for model_name in ("m", "other"):
        for url in urls:
            job_paths.add(httpx2.post(f"{url}/v1/models/{model_name}/retrain").headers["location"])

    def are_jobs_finished():
        return all(httpx2.get(urls[1] + job_path).json()["finished_at"] for job_path in job_paths)

    wait_until(are_jobs_finished, timeout_seconds=120)


def check_replicated_deployment(directory):
    """Retrain twice with automatic promotion and then roll back, with two replicas and two workers on PostgreSQL."""
    with run_temporary_postgresql() as (store_url, _), ExitStack() as stack:
        set_up_model(directory, store_url)
        train_from_source("sqlite:///shop.db", "orders", "y", model="other")
        _, first_url = stack.enter_context(run_quiet_server("--no-worker"))
        _, second_url = stack.enter_context(run_quiet_server("--no-worker"))
        for _ in range(2):
            stack.enter_context(_run_worker())
        httpx2.patch(f"{first_url}/v1/models/m/settings", json={"promotion": "automatic"}).raise_for_status()
        with (
            run_background_load(first_url, requests_per_second=200) as first_responses,
            run_background_load(second_url, requests_per_second=200) as second_responses,
        ):
            for row_count in (5000, 6000):
                write_orders_table(row_count)
                _retrain_through_every_replica([first_url, second_url])
                time.sleep(2)
            httpx2.post(f"{second_url}/v1/models/m/rollback").raise_for_status()
            time.sleep(2)

        [(job_count, worker_count)] = run_sql(
            store_url, "SELECT COUNT(*), COUNT(DISTINCT executor_id) FROM rulewood_queue.workflow_status"
        )
        last_decisions = [parse_decisions(responses)[-1] for responses in (first_responses, second_responses)]
        have_replicas_rolled_back = all(decision["version"] == 2 for decision in last_decisions)
        summary, is_valid = _check_responses(store_url, first_responses + second_responses, expected_version_count=3)
        yield FaultResult(
            "Two replicas and two workers on PostgreSQL, through retraining, promotion and rollback",
            f"{summary}; 8 requests made {job_count} jobs, on {worker_count} workers",
            is_met=is_valid and have_replicas_rolled_back and job_count == 4,
        )
