"""Send SIGKILL to the server, the trainer and the worker at random times."""

import os
import signal
import subprocess
import time
from random import Random

from rulewood.core.errors import RulewoodError
from rulewood.model.partition_check import check_partition
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.registry import jobs, queries
from tests.faults.harness import (
    RECORDS,
    FaultResult,
    count_lost_decisions,
    parse_decisions,
    run_background_load,
    run_quiet_server,
    set_up_model,
)
from tests.support import RULEWOOD_EXECUTABLE, run_sql, wait_until, write_orders_table

SERVER_KILL_COUNT = 40
TRAINER_KILL_COUNT = 30
WORKER_KILL_COUNT = 30
_INITIAL_ROW_COUNT = 15_000


def _is_version_complete(store, version):
    """Return whether a stored version loads and decides, and has rules that partition all of its training rows."""
    try:
        rules = queries.list_rules(store, "m", version.version).items
        engine = ModelCache(store).load("m", version.version).engine
        check_partition(rules, engine.schema)
        engine.decide(RECORDS[0])
    except RulewoodError:
        return False
    covered_row_count = sum(rule.training.rows for rule in rules)
    return len(rules) == version.rules and covered_row_count == version.training_rows


def _start_command(*arguments):
    """Start a `rulewood` command in a new process group."""
    command = [RULEWOOD_EXECUTABLE, *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)


def _kill_process_group(process):
    """Kill `process` and its descendants, and check that the store still opens."""
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    Store().close()


def _count_draft_versions(store_url):
    """Return the number of versions that started to be stored but were not finished."""
    [(draft_count,)] = run_sql(store_url, "SELECT COUNT(*) FROM rulewood_versions WHERE number IS NULL")
    return draft_count


def _has_unfinished_job(store):
    return bool(jobs.list_jobs(store, "m", 1, finished_at=None))


def _wait_for_kill_time(rng, store_url, run_seconds):
    """Wait either for a random fraction of `run_seconds`, or until shortly after a version starts to be stored."""
    initial_draft_count = _count_draft_versions(store_url)
    if rng.random() < 0.5:
        time.sleep(rng.uniform(0, run_seconds))
        return
    deadline = time.monotonic() + 3 * run_seconds
    while _count_draft_versions(store_url) == initial_draft_count and time.monotonic() < deadline:
        time.sleep(0.005)
    time.sleep(rng.uniform(0, 0.2))


def _check_server_kills(rng, store_url):
    decisions = []
    for _ in range(SERVER_KILL_COUNT):
        with (
            run_quiet_server("--no-worker", start_new_session=True) as (process, url),
            run_background_load(url, requests_per_second=2000) as responses,
        ):
            time.sleep(rng.uniform(0.2, 0.8))
            _kill_process_group(process)
        decisions += parse_decisions(responses)
    lost_count = count_lost_decisions(store_url, decisions)
    return FaultResult(
        f"{SERVER_KILL_COUNT} kills of the server under load",
        f"{lost_count} of {len(decisions):,} answered decisions lost",
        is_met=len(decisions) > 0 and lost_count == 0,
    )


def _time_training():
    start_time = time.monotonic()
    _start_command("train", "m").wait()
    return time.monotonic() - start_time


def _kill_trainers(rng, store_url, training_seconds):
    for _ in range(TRAINER_KILL_COUNT):
        process = _start_command("train", "m")
        _wait_for_kill_time(rng, store_url, training_seconds)
        _kill_process_group(process)


def _kill_workers(rng, store, store_url, training_seconds):
    """Kill workers while a retraining job is pending, then let one more worker finish the last job."""
    for iteration in range(WORKER_KILL_COUNT + 1):
        if not _has_unfinished_job(store):
            write_orders_table(_INITIAL_ROW_COUNT + 100 * (iteration + 1))
            jobs.request_retraining(store, "m", False, "faults")
        process = _start_command("worker")
        if iteration < WORKER_KILL_COUNT:
            _wait_for_kill_time(rng, store_url, 2 * training_seconds)
        else:
            wait_until(lambda: not _has_unfinished_job(store), timeout_seconds=120)
        _kill_process_group(process)


def check_random_kills(directory):
    """Check that no answered decision is lost, no version is partial, and each job stores exactly one version."""
    # An unpruned tree has so many rules that storing them takes a large fraction of a run.
    store_url = set_up_model(directory, row_count=_INITIAL_ROW_COUNT, algorithm="cart", prune="none")
    rng = Random(0)
    yield _check_server_kills(rng, store_url)

    training_seconds = _time_training()
    _kill_trainers(rng, store_url, training_seconds)
    trainer_draft_count = _count_draft_versions(store_url)
    with Store() as store:
        trainer_version_count = queries.list_versions(store, "m").total
        _kill_workers(rng, store, store_url, training_seconds)
        versions = queries.list_versions(store, "m").items
        finished_jobs = jobs.list_jobs(store, "m", None)
        partial_count = sum(not _is_version_complete(store, version) for version in versions)
    yield FaultResult(
        f"{TRAINER_KILL_COUNT} kills of the trainer, {trainer_draft_count} of them while storing",
        f"{partial_count} of {len(versions)} versions partial",
        is_met=trainer_draft_count > 0 and partial_count == 0,
    )

    worker_draft_count = _count_draft_versions(store_url) - trainer_draft_count
    reported_version_numbers = [job.version for job in reversed(finished_jobs)]
    stored_version_numbers = [version.version for version in versions[trainer_version_count:]]
    yield FaultResult(
        f"{WORKER_KILL_COUNT} kills of the worker and its job, {worker_draft_count} while storing",
        f"{len(finished_jobs)} jobs stored {len(stored_version_numbers)} versions",
        is_met=reported_version_numbers == stored_version_numbers,
    )
