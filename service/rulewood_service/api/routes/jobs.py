"""Routes that start, inspect and cancel retraining jobs, and replay logged traffic."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Response
from pydantic import BaseModel, ConfigDict

from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.parameters import DEFAULT_PAGE_SIZE, LimitParam
from rulewood_service.api.problems import describe_error_responses
from rulewood_service.api.service import ServiceDep
from rulewood_service.store.jobs import Job
from rulewood_service.workflows.registry import jobs
from rulewood_service.workflows.retraining.replay import (
    DEFAULT_REPLAY_LIMIT,
    MAX_REPLAY_LIMIT,
    Replayed,
    replay_traffic,
)

router = APIRouter(prefix="/v1", tags=["Retrain"], responses=describe_error_responses(401, 403, 404, 409, 422, 503))


class RetrainRequest(BaseModel):
    """Options for a retraining job."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    fresh: bool = False
    """Train from scratch, without a warm start from the live version."""


@router.post("/models/{model}/retrain", name="retrain", status_code=202)
def request_retraining(
    model: str,
    service: ServiceDep,
    caller: CallerDep,
    response: Response,
    body: Annotated[RetrainRequest | None, Body(title="Request")] = None,
    fresh: bool = False,
) -> Job:
    """Queue a retraining job. If the model already has a queued or running job, that job is returned instead."""
    from_scratch = fresh or (body is not None and body.fresh)
    job = jobs.request_retraining(service.store, model, from_scratch, caller.name)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("/jobs")
def list_jobs(service: ServiceDep, model: str | None = None, limit: LimitParam = DEFAULT_PAGE_SIZE) -> list[Job]:
    """List jobs, newest first."""
    return jobs.list_jobs(service.store, model, limit)


@router.get("/jobs/{id}")
def get_job(id: int, service: ServiceDep) -> Job:
    """Return a job. It has finished once `finished_at` is set."""
    return jobs.get_job(service.store, id)


@router.post("/jobs/{id}/cancel")
def cancel_job(id: int, service: ServiceDep, caller: CallerDep) -> Job:
    """Cancel a queued or running job."""
    return jobs.cancel_job(service.store, id, caller.name)


@router.get("/models/{model}/versions/{version}/replay", name="replay")
def replay_logged_traffic(
    model: str,
    version: int,
    service: ServiceDep,
    against: int | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_REPLAY_LIMIT)] = DEFAULT_REPLAY_LIMIT,
) -> Replayed:
    """Decide the latest logged records again with two versions, and score both on the actuals.

    The version `against` is by default the live version.
    """
    return replay_traffic(service.store, service.model_cache, model, version, against, limit)
