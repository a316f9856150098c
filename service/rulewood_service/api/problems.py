"""Conversion of exceptions to RFC 9457 problem documents."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from rulewood.core import FieldErrorDetail, FrozenModel, RecordError, RulewoodError
from rulewood.inference import JsonObject
from rulewood_service.errors import (
    ConflictError,
    ForbiddenError,
    InvalidJsonError,
    LimitExceededError,
    NotFoundError,
    ServiceBusyError,
    SourceError,
    StoreError,
)

MEDIA_TYPE = "application/problem+json"
# The first matching type applies, so the base class comes last.
_STATUS_BY_ERROR_TYPE: dict[type[Exception], int] = {
    InvalidJsonError: 400,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitExceededError: 413,
    SourceError: 424,
    ServiceBusyError: 503,
    StoreError: 503,
    RulewoodError: 422,
}
_MAX_FIELD_ERRORS = 100

logger = logging.getLogger("rulewood")


class FieldError(FrozenModel):
    """An error in one field or parameter. `field` is null if the error concerns the whole record."""

    field: str | None
    message: str


class Problem(FrozenModel):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldError] | None = None
    """With status 422: one entry per invalid field."""


def build_problem(error: Exception) -> JsonObject:
    """Return the problem document for `error`. An unexpected error is logged, and its message is not disclosed."""
    if isinstance(error, RequestValidationError | ValidationError):
        error = _convert_validation_error(error)
    if isinstance(error, RecordError):
        return _build_document(422, str(error), error.faults)
    if isinstance(error, HTTPException):
        return _build_document(error.status_code, error.detail)
    for error_type, status in _STATUS_BY_ERROR_TYPE.items():
        if isinstance(error, error_type):
            return _build_document(status, str(error))
    logger.error("A request failed", exc_info=error)
    return _build_document(500, "An internal error occurred. See the server's log for the cause.")


def build_problem_response(error: Exception) -> Response:
    """Return the problem document for `error` as an HTTP response."""
    problem = build_problem(error)
    headers: Mapping[str, str] | None = None
    if problem["status"] == HTTPStatus.SERVICE_UNAVAILABLE:
        headers = {"Retry-After": "1"}
    elif isinstance(error, HTTPException):
        headers = error.headers
    return Response(orjson.dumps(problem), problem["status"], headers, MEDIA_TYPE)


def describe_error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entries that document a problem document for each status code."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def _convert_validation_error(error: RequestValidationError | ValidationError) -> RecordError:
    field_errors = []
    for detail in error.errors()[:_MAX_FIELD_ERRORS]:
        # A location consists of names and list indices. The innermost name identifies the parameter.
        names = [component for component in detail["loc"] if isinstance(component, str)]
        name = names[-1] if names else "body"
        field_errors.append(FieldErrorDetail(name, f'Parameter "{name}": {detail["msg"]}.'))
    return RecordError(field_errors)


def _build_document(status: int, detail: str, field_errors: Sequence[FieldErrorDetail] = ()) -> JsonObject:
    problem: JsonObject = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
    }
    if field_errors:
        problem["errors"] = [field_error._asdict() for field_error in field_errors]
    return problem
