"""Request, list and cancel retraining jobs."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import cast

lazy from croniter import CroniterError, croniter

from rulewood.core import RulewoodError
from rulewood_service.errors import ConflictError
from rulewood_service.store.database import Store
from rulewood_service.store.jobs import Job, find_job, find_jobs, finish_job, insert_job
from rulewood_service.store.locks import is_lock_available
from rulewood_service.store.versions.catalog import check_model_exists, find_version
from rulewood_service.workflows.privacy import mask_jobs

# A worker takes the free lock with the lowest index, so probing the first few is enough to detect one.
_PROBED_WORKER_LOCK_COUNT = 8
_CRON_FIELD_COUNT = 5


def request_retraining(store: Store, model_name: str, fresh: bool, author: str) -> Job:
    """Queue a retraining job, or return the one that is already queued or running.

    With `fresh`, the job trains from scratch instead of warm-starting from the live version.

    Raises:
        ConflictError: If the live version has no source, or the existing job has another value of `fresh`.
    """
    with store.begin_transaction() as connection:
        if not find_version(connection, model_name).spec.source:
            raise ConflictError(
                f'The live version of "{model_name}" was published without a source, so it cannot be retrained.'
            )
        job = insert_job(connection, model_name, fresh, author)
    if job.fresh != fresh:
        starting_point = "from scratch" if job.fresh else "from its live version"
        raise ConflictError(f'Job {job.id} is retraining "{model_name}" {starting_point}. Wait for it, or cancel it.')
    return job


def get_job(store: Store, job_id: int) -> Job:
    """Return the job with this id, or raise NotFoundError."""
    with store.begin_transaction() as connection:
        [job] = mask_jobs(connection, [find_job(connection, job_id)])
    return job


def list_jobs(store: Store, model_name: str | None, limit: int | None, **filters: object) -> list[Job]:
    """Return the jobs of one model, or of all if `model_name` is None, whose columns equal the `filters`."""
    with store.begin_transaction() as connection:
        if model_name is not None:
            check_model_exists(connection, model_name)
            filters["model"] = model_name
        return mask_jobs(connection, find_jobs(connection, limit, **filters))


def cancel_job(store: Store, job_id: int, author: str) -> Job:
    """Cancel a job and return it. It stores nothing from now on, although its process may take a while to stop."""
    with store.begin_transaction() as connection:
        find_job(connection, job_id)  # This raises if the job does not exist.
        was_cancelled = finish_job(connection, job_id, "cancelled", f"Cancelled by {author}. Nothing was stored.")
        job = find_job(connection, job_id)
        if not was_cancelled:
            raise ConflictError(f"Job {job_id} has finished already: {job.status.replace('_', ' ')}.")
        return job


def format_worker_name(worker_index: int) -> str:
    """Return a worker's name, which is also the name of the lock that it holds while it runs."""
    return f"worker-{worker_index}"


def format_job_lock_name(model_name: str) -> str:
    """Return the name of the lock that a process holds while it runs one of the model's jobs."""
    return f"retraining {model_name}"


def has_worker(store: Store) -> bool:
    """Return whether a background worker is running on this store."""
    lock_names = map(format_worker_name, range(_PROBED_WORKER_LOCK_COUNT))
    return not all(is_lock_available(store, lock_name) for lock_name in lock_names)


def compute_next_run(schedule: str) -> datetime:
    """Return the next time, in UTC, at which a cron expression fires, or raise RulewoodError if it never does."""
    if len(schedule.split()) == _CRON_FIELD_COUNT or schedule.startswith("@"):
        with suppress(CroniterError, ValueError, OverflowError):
            return cast(datetime, croniter(schedule, datetime.now(UTC)).get_next(datetime))
    raise RulewoodError(
        f'The schedule "{schedule[:100]}" is invalid or never fires. Give five cron fields, in UTC: '
        '"30 2 * * 1" is 02:30 on Mondays.'
    )
