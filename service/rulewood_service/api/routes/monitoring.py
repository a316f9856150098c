"""Routes for actuals, drift, the decision log, events and storage."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from rulewood.core import FieldErrorDetail, RecordError
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.middleware.policies import MIB, limit_body_size, require_role
from rulewood_service.api.parameters import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, LimitParam, VersionParam
from rulewood_service.api.problems import describe_error_responses
from rulewood_service.api.service import ServiceDep
from rulewood_service.errors import NotFoundError
from rulewood_service.json_codec import dump_json
from rulewood_service.store.decisions.search import LogQuery
from rulewood_service.store.events import Event
from rulewood_service.store.settings import BoundedText
from rulewood_service.workflows.decisions import log
from rulewood_service.workflows.decisions.model_cache import MAX_BATCH_SIZE
from rulewood_service.workflows.monitoring.actuals import Actual, Recorded, record_actuals
from rulewood_service.workflows.monitoring.drift import Drift, check_drift
from rulewood_service.workflows.monitoring.storage import Storage, describe_storage
from rulewood_service.workflows.monitoring.webhook import list_events

router = APIRouter(prefix="/v1", tags=["Watch"], responses=describe_error_responses(401, 403, 404, 422, 503))

_LOG_MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv"}


class _LogSearchQuery(LogQuery, defer_build=False):
    limit: int = Field(DEFAULT_PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)


class _LogExportQuery(LogQuery, defer_build=False):
    format: log.LogFormat = "jsonl"


@router.post("/models/{model}/actuals", dependencies=[require_role("decide")])
def record_actual(model: str, actual: Actual, service: ServiceDep, caller: CallerDep) -> Recorded:
    """Record the outcome that was observed after one decision. A later actual for that decision replaces it."""
    result = record_actuals(service.store, model, [actual], caller.name)
    if result.errors:
        error = result.errors[0]
        if result.unmatched:
            raise NotFoundError(error.message)
        raise RecordError([FieldErrorDetail(error.field or "actual", error.message)])
    return result


@router.post(
    "/models/{model}/actuals/batch",
    name="record_batch",
    dependencies=[require_role("decide"), limit_body_size(4 * MIB)],
    responses=describe_error_responses(413),
)
def record_actuals_batch(
    model: str,
    actuals: Annotated[list[Actual], Body(max_length=MAX_BATCH_SIZE)],
    service: ServiceDep,
    caller: CallerDep,
) -> Recorded:
    """Record up to 10,000 actuals. The response lists those that are invalid, ambiguous or unmatched."""
    return record_actuals(service.store, model, actuals, caller.name, ambiguity_policy="report")


@router.get("/models/{model}/drift")
def get_drift(model: str, service: ServiceDep, version: VersionParam = None) -> Drift:
    """Compare recent rule firing rates, field distributions, unknown values and precision with those of training."""
    return check_drift(service.store, service.model_cache, model, version)


@router.get("/decisions", response_model=list[log.LogLine])
def list_decisions(service: ServiceDep, request: Request, query: Annotated[_LogSearchQuery, Query()]) -> Response:
    """List logged decisions, newest first. If there may be more, the Link header has the URL of the next page."""
    entries, next_cursor = log.search_decisions(service.store, service.model_cache, query, query.limit)
    headers = {}
    if next_cursor:
        next_url = request.url.include_query_params(before=next_cursor)
        headers["Link"] = f'<{request.url.path}?{next_url.query}>; rel="next"'
    return Response(dump_json(entries), headers=headers, media_type="application/json")


@router.get(
    "/log",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _LOG_MEDIA_TYPES.values()}}},
)
def export_log(service: ServiceDep, query: Annotated[_LogExportQuery, Query()]) -> Response:
    """Return every matching decision as a file, newest first."""
    headers = {"Content-Disposition": f'attachment; filename="decisions.{query.format}"'}
    chunks = log.export_decisions(service.store, service.model_cache, query, query.format)
    return StreamingResponse(chunks, headers=headers, media_type=_LOG_MEDIA_TYPES[query.format])


@router.get("/events")
def get_events(
    service: ServiceDep, model: BoundedText | None = None, limit: LimitParam = DEFAULT_PAGE_SIZE
) -> list[Event]:
    """List job results and alerts, newest first."""
    return list_events(service.store, limit, model=model)


@router.get("/storage")
def get_storage(service: ServiceDep) -> Storage:
    """Return the store's size, its growth rate and the time until it is full."""
    return describe_storage(service.store)
