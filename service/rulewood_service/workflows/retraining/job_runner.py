"""Run retraining jobs in this process, one at a time per model, and record a result however they end."""

import logging
import time
from contextlib import suppress
from math import inf

from rulewood.core import RulewoodError
from rulewood_service.errors import ConflictError, JobCancelledError, StoreError
from rulewood_service.store.database import Store
from rulewood_service.store.jobs import Job, finish_job, record_progress
from rulewood_service.store.locks import StoreLock
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter
from rulewood_service.workflows.registry.jobs import (
    cancel_job,
    format_job_lock_name,
    get_job,
    list_jobs,
    request_retraining,
)
from rulewood_service.workflows.retraining.pipeline import retrain_model

_PROGRESS_INTERVAL_SECONDS = 0.5
# Other processes hold the lock briefly to test whether it is free, so acquiring it may take a short wait.
_LOCK_TIMEOUT_SECONDS = 1

_logger = logging.getLogger("rulewood")


def retrain_in_process(
    store: Store,
    model_name: str,
    fresh: bool,
    author: str,
    progress: ProgressReporter = NULL_PROGRESS,
    cluster: str | None = None,
) -> Job:
    """Request a retraining job, run it in this process, and return the finished job.

    An existing job that is queued, or whose process was killed, is taken over. A keyboard interrupt cancels the job.
    `cluster` is the address of a scheduler on which to train.

    Raises:
        RulewoodError: If `cluster` is given without `fresh`.
        ConflictError: If another process is retraining the model.
    """
    if cluster is not None and not fresh:
        raise RulewoodError(
            "A warm start cannot run on a cluster. Add --fresh to train from scratch, or omit --cluster."
        )
    with StoreLock(store, format_job_lock_name(model_name)) as lock:
        is_acquired = lock.acquire(_LOCK_TIMEOUT_SECONDS)
        unfinished_jobs = list_jobs(store, model_name, 1, finished_at=None)
        if not is_acquired:
            job_clause = f" by job {unfinished_jobs[0].id}" if unfinished_jobs else ""
            raise ConflictError(
                f'"{model_name}" is being retrained{job_clause} already. `rulewood jobs` follows or cancels it.'
            )
        job = request_retraining(store, model_name, fresh, author)
        try:
            return _execute_job(store, job, progress, cluster)
        except KeyboardInterrupt:
            with suppress(ConflictError):
                cancel_job(store, job.id, author)
            raise


def run_job(store: Store, job_id: int) -> Job:
    """Run a queued job, and return the finished job.

    If another process is running it, this one waits, and runs the job only if that process is killed.
    """
    job = get_job(store, job_id)
    with StoreLock(store, format_job_lock_name(job.model)) as lock:
        lock.acquire(inf)
        return _execute_job(store, job, NULL_PROGRESS)


def _execute_job(store: Store, job: Job, caller_progress: ProgressReporter, cluster: str | None = None) -> Job:
    """Run a job whose lock is held, recording any exception as the job's failure."""
    try:
        progress = _JobProgressReporter(store, job.id, caller_progress)
        progress.update_stage("Starting")
        retrain_model(store, job, progress, cluster)
    except JobCancelledError:
        pass
    except RulewoodError as error:
        _record_failure(store, job, str(error))
    except Exception as error:
        _logger.exception("Job %s failed", job.id)
        _record_failure(store, job, f"Retraining hit a {type(error).__name__}.")
    return get_job(store, job.id)


def _record_failure(store: Store, job: Job, cause: str) -> None:
    with store.begin_transaction() as connection:
        finish_job(connection, job.id, "failed", f"{cause} The live version is as it was.")


class _JobProgressReporter(ProgressReporter):
    """Forwards progress to another reporter and writes it to the job's row, which also detects cancellation."""

    def __init__(self, store: Store, job_id: int, delegate: ProgressReporter) -> None:
        self._store = store
        self._job_id = job_id
        self._delegate = delegate
        self._last_stage = ""
        self._next_write_time = 0.0

    def update_stage(self, stage: str, done: float = 0, total: float | None = None) -> None:
        self._delegate.update_stage(stage, done, total)
        if stage == self._last_stage and time.monotonic() < self._next_write_time:
            return
        completed_fraction = min(done / total, 1) if total else None
        # A store that is unavailable now may be back by the time the job ends.
        with suppress(StoreError), self._store.begin_transaction() as connection:
            if not record_progress(connection, self._job_id, stage, completed_fraction):
                raise JobCancelledError
        self._last_stage = stage
        self._next_write_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    def add_note(self, message: str) -> None:
        self._delegate.add_note(message)
