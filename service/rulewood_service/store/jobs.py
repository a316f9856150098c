"""Retraining jobs. A model has at most one unfinished job, and the row of a finished job is immutable."""

from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood.evaluation import Contest
from rulewood_service.errors import NotFoundError
from rulewood_service.store.database import build_upsert
from rulewood_service.store.events import record_event
from rulewood_service.store.tables import jobs, models, promotions, reviews

JobResult = Literal["promoted", "awaiting_review", "unchanged", "rejected", "failed", "cancelled"]
JobStatus = Literal["queued", "running", "superseded", "rolled_back"] | JobResult

_IS_UNFINISHED = jobs.c.finished_at.is_(None)
_MAX_JOB_ID = 2**31 - 1

_LATEST_VERDICT = (
    sa.select(reviews.c.verdict)
    .where(reviews.c.model == jobs.c.model, reviews.c.version == jobs.c.version)
    .order_by(reviews.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
_WAS_PROMOTED = sa.exists().where(promotions.c.model == jobs.c.model, promotions.c.version == jobs.c.version)
_LIVE_VERSION = sa.select(models.c.live_version).where(models.c.name == jobs.c.model).scalar_subquery()
# The stored status is the job's result. The reported one follows the version that the job stored.
_CURRENT_STATUS = sa.case(
    (jobs.c.status.not_in(["promoted", "awaiting_review", "rejected"]), jobs.c.status),
    (_LATEST_VERDICT == "rejected", "rejected"),
    (_WAS_PROMOTED & (jobs.c.version > _LIVE_VERSION), "rolled_back"),
    (_WAS_PROMOTED, "promoted"),
    (jobs.c.version < _LIVE_VERSION, "superseded"),
    else_="awaiting_review",
)
_CURRENT_JOBS = sa.select(
    *(column for column in jobs.c if column is not jobs.c.status),
    _CURRENT_STATUS.label("status"),
    sa.case((~_IS_UNFINISHED, jobs.c.status)).label("result"),
).subquery()


class Findings(FrozenModel):
    """The result of retraining: how the candidate compares with the live version."""

    against: int
    """The version that was live when the candidate was compared."""
    rules: int
    kept_rules: int
    """The number of the candidate's rules whose id the live version also has."""
    removed_rules: int | None = None
    """The number of the live version's rules whose id the candidate lacks. Null in older jobs."""
    kept_rows: float
    """The fraction of the training rows that fire one of those rules."""
    contest: Contest | None
    """The paired comparison on rows that neither version was trained on. Null if no rows give a fair one."""
    data_problems: list[str] = []  # noqa: RUF012
    """The signs that the source's rows are from a broken load. Any of them makes the candidate wait for review."""
    notes: list[str]


class Job(FrozenModel):
    """A retraining job and its current status."""

    id: int
    model: str
    fresh: bool
    made_at: datetime
    made_by: str
    status: JobStatus
    """For a job that stored a version, this follows later promotions, rollbacks and rejections."""
    result: JobResult | None
    """The status with which the job finished, which never changes."""
    stage: str | None
    progress: float | None
    """The completed fraction of the stage, if it is known."""
    finished_at: datetime | None
    version: int | None
    """The version that the job stored or, if the data is unchanged, the version that was trained on the same rows."""
    message: str | None
    """A description of the result, or the cause of the failure."""
    findings: Findings | None


def insert_job(connection: sa.Connection, model: str, fresh: bool, author: str) -> Job:
    """Queue a job and return it. If `model` already has an unfinished job, return that one instead."""
    values = {"model": model, "fresh": fresh, "made_at": datetime.now(UTC), "made_by": author, "status": "queued"}
    # A unique index rejects the insert if a concurrent transaction has queued a job first.
    while not (unfinished_jobs := find_jobs(connection, 1, model=model, finished_at=None)):
        connection.execute(build_upsert(connection, jobs).values(values).on_conflict_do_nothing())
    return unfinished_jobs[0]


def find_jobs(connection: sa.Connection, limit: int | None, **column_values: object) -> list[Job]:
    """Return the jobs whose columns equal `column_values`, newest first."""
    query = _CURRENT_JOBS.select().filter_by(**column_values).order_by(_CURRENT_JOBS.c.id.desc()).limit(limit)
    return [Job.model_validate(row) for row in connection.execute(query).mappings()]


def find_job(connection: sa.Connection, job_id: int) -> Job:
    """Return a job by its id, or raise `NotFoundError`."""
    matching_jobs = find_jobs(connection, 1, id=job_id) if 0 < job_id <= _MAX_JOB_ID else []
    if not matching_jobs:
        raise NotFoundError(f"There is no job {job_id}.")
    return matching_jobs[0]


def count_jobs(connection: sa.Connection) -> list[tuple[str, str, int]]:
    """Return rows of (model, status, job count)."""
    group_columns = (_CURRENT_JOBS.c.model, _CURRENT_JOBS.c.status)
    query = sa.select(*group_columns, sa.func.count()).group_by(*group_columns)
    return list(connection.execute(query))


def record_progress(connection: sa.Connection, job_id: int, stage: str, progress: float | None) -> bool:
    """Mark a job as running at `stage`. Return False if it has already finished, for example by cancellation."""
    update = jobs.update().filter_by(id=job_id).where(_IS_UNFINISHED)
    result = connection.execute(update.values(status="running", stage=stage, progress=progress))
    return result.rowcount == 1


def finish_job(
    connection: sa.Connection,
    job_id: int,
    status: JobResult,
    message: str,
    version: int | None = None,
    findings: Findings | None = None,
) -> bool:
    """Store the result of a job and record an event for it. Return False if it had already finished."""
    values = {
        "status": status,
        "message": message,
        "version": version,
        "findings": findings.model_dump(mode="json") if findings else None,
        "stage": None,
        "progress": None,
        "finished_at": datetime.now(UTC),
    }
    update = jobs.update().filter_by(id=job_id).where(_IS_UNFINISHED).values(values)
    if connection.execute(update).rowcount == 0:
        return False
    job = find_job(connection, job_id)
    record_event(connection, "job", str(job_id), job.model, message, job)
    return True
