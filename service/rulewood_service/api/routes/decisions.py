"""Routes that decide and explain records, and look up logged decisions."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response

from rulewood.core import FieldErrorDetail, FrozenModel, RecordError
from rulewood_service.api import idempotency
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.middleware.policies import MIB, limit_body_size, require_role
from rulewood_service.api.parameters import VersionParam
from rulewood_service.api.problems import Problem, describe_error_responses
from rulewood_service.api.service import DecideRequest, ServiceDep
from rulewood_service.json_codec import dump_json
from rulewood_service.workflows.decisions import explanations
from rulewood_service.workflows.decisions.explanations import (
    Explained,
    ExplainedAnswer,
    LoggedAnswer,
    MaskedAnswer,
    Replay,
)
from rulewood_service.workflows.decisions.model_cache import MAX_BATCH_SIZE, Answer


async def _reject_unknown_parameters(request: Request) -> None:
    """Reject any query parameter except `version`, because a misspelling would silently select the live version."""
    unknown_names = [name for name in request.query_params if name != "version"]
    if unknown_names:
        raise RecordError(
            [FieldErrorDetail(name, f'There is no parameter "{name}", only "version".') for name in unknown_names]
        )


router = APIRouter(
    prefix="/v1",
    dependencies=[Depends(_reject_unknown_parameters)],
    tags=["Decide"],
    responses=describe_error_responses(401, 403, 404, 422, 503),
)

_RECORD_SCHEMA = {
    "type": "object",
    "additionalProperties": True,  # Without it, client generators declare an object that can have no members.
    "examples": [{"outlook": "sunny", "temperature": 72, "humidity": 80, "windy": False}],
}


class Refusal(FrozenModel):
    """The result for an invalid record in a batch."""

    error: Problem


_IDEMPOTENCY_KEY_HEADER = Header(
    alias=idempotency.HEADER_NAME,
    description=(
        f"A unique value of up to {idempotency.MAX_KEY_LENGTH} characters. "
        "Repeating the request with it within 24 hours returns the same decisions, and logs nothing."
    ),
)


async def _build_decide_request(
    model: str,
    request: Request,
    caller: CallerDep,
    version: VersionParam = None,
    idempotency_key: Annotated[str | None, _IDEMPOTENCY_KEY_HEADER] = None,
) -> DecideRequest:
    return DecideRequest(model, version, request.scope["body"], caller, idempotency_key)


_DecideRequestDep = Annotated[DecideRequest, Depends(_build_decide_request)]


def _describe_json_body(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the route arguments that document a JSON body which the route parses itself."""
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"responses": describe_error_responses(400, 413), "openapi_extra": {"requestBody": body}}


@router.post(
    "/models/{model}/decide",
    name="decide",
    response_model=Answer,
    dependencies=[require_role("decide")],
    **_describe_json_body(_RECORD_SCHEMA),
)
async def decide_record(request: _DecideRequestDep, service: ServiceDep) -> Response:
    """Decide and log one record. The body is the record itself, and the model's `schema` endpoint lists its fields."""
    return _build_json_response(await service.decide_record(request))


@router.post(
    "/models/{model}/decide/batch",
    response_model=list[Answer | Refusal],
    dependencies=[require_role("decide"), limit_body_size(32 * MIB)],
    **_describe_json_body({"type": "array", "items": _RECORD_SCHEMA, "maxItems": MAX_BATCH_SIZE}),
)
async def decide_batch(request: _DecideRequestDep, service: ServiceDep) -> Response:
    """Decide and log a list of records with one version. The response has a decision or an error for each, in order."""
    return _build_json_response(await service.decide_batch(request))


@router.post(
    "/models/{model}/explain",
    name="explain",
    response_model=ExplainedAnswer,
    dependencies=[require_role("decide")],
    **_describe_json_body(_RECORD_SCHEMA),
)
async def explain_record(request: _DecideRequestDep, service: ServiceDep) -> Response:
    """Decide, log and explain one record.

    The explanation has the shortest reason, the changes that would alter the decision, and the missing fields that
    could have altered it.
    """
    return _build_json_response(await service.explain_record(request))


@router.post("/models/{model}/try", name="try_out", response_model=Explained, **_describe_json_body(_RECORD_SCHEMA))
def try_record(model: str, request: Request, service: ServiceDep, version: VersionParam = None) -> Response:
    """Explain one record without logging it. This requires the analyst role."""
    explanation, _ = service.compute_explanation(model, version, request.scope["body"])
    return _build_json_response(dump_json(explanation))


@router.get("/decisions/{decision_id}", response_model=LoggedAnswer | MaskedAnswer)
def get_decision(decision_id: str, service: ServiceDep) -> Response:
    """Return a logged decision with its record."""
    decision = explanations.get_logged_decision(service.store, service.model_cache, decision_id)
    return _build_json_response(dump_json(decision))


@router.get("/decisions/{decision_id}/replay", name="replay", response_model=Replay | MaskedAnswer)
def replay_decision(decision_id: str, service: ServiceDep, caller: CallerDep, version: VersionParam = None) -> Response:
    """Explain a logged record with any version, without logging the result."""
    is_admin = caller.role == "admin"
    explanation = explanations.replay_decision(service.store, service.model_cache, decision_id, version, is_admin)
    return _build_json_response(dump_json(explanation))


def _build_json_response(content: bytes) -> Response:
    return Response(content, media_type="application/json")
