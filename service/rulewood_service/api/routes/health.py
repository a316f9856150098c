"""Routes for liveness probes, readiness probes and metrics scraping."""

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from rulewood_service.api.middleware.policies import require_role
from rulewood_service.api.problems import describe_error_responses
from rulewood_service.api.service import ServiceDep
from rulewood_service.store.decisions.log import check_writable

router = APIRouter(tags=["Operate"])


@router.get("/healthz", name="health", dependencies=[require_role("anonymous")])
async def check_liveness() -> dict[str, str]:
    """Report that the process is running. No API key is required."""
    return {"status": "ok"}


@router.get(
    "/readyz", name="readiness", dependencies=[require_role("anonymous")], responses=describe_error_responses(503)
)
async def check_readiness(service: ServiceDep) -> dict[str, str]:
    """Report that the store is reachable and the decision log is writable. No API key is required."""
    await service.check_log_writer()
    await run_in_threadpool(check_writable, service.store)
    return {"status": "ready"}


@router.get(
    "/metrics",
    name="metrics",
    dependencies=[require_role("decide")],
    response_class=PlainTextResponse,
    responses=describe_error_responses(401, 403),
)
def get_metrics(service: ServiceDep) -> Response:
    """Return the metrics in the Prometheus text format. An API key of any role may read them."""
    return PlainTextResponse(service.metrics.render_text(), media_type="text/plain; version=0.0.4")
