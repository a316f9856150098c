"""Routes that export a version from the store, and publish a version to it."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response

from rulewood.export import EXPORT_FORMATS, DialectName, ExportFormat, SqlTarget
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.middleware.policies import MIB, limit_body_size, require_role
from rulewood_service.api.parameters import VersionParam
from rulewood_service.api.problems import describe_error_responses
from rulewood_service.api.service import ServiceDep
from rulewood_service.workflows.export.bundle import build_export_schema
from rulewood_service.workflows.export.exporter import export_version
from rulewood_service.workflows.registry.queries import VersionDetail

# This imports numba, which serving must not load.
lazy from rulewood_service.workflows.training.publisher import publish_json

router = APIRouter(prefix="/v1", tags=["Export"], responses=describe_error_responses(401, 403, 404, 422, 503))

_FILE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {file_type.media_type: {} for file_type in EXPORT_FORMATS.values()}}
}
_OPENAPI_JSON_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"type": "object", "additionalProperties": True}}},
    }
}
# An export contains user-supplied text, so a browser must save it and never execute it.
_DOWNLOAD_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox",
    "Cache-Control": "no-store",
}


@router.get("/models/{model}/export", name="export", response_class=Response, responses=_FILE_RESPONSES)
def download_export(
    model: str,
    format: ExportFormat,
    service: ServiceDep,
    caller: CallerDep,
    version: VersionParam = None,
    dialect: Annotated[DialectName | None, Query(description="For sql. By default, the source's dialect.")] = None,
    table: Annotated[str, Query(description="For sql: the table to read. By default, the one used in training.")] = "",
    key: Annotated[list[str] | None, Query(description="For sql: a column to select. By default, the key.")] = None,
) -> Response:
    """Return a version as a file. If the format cannot express it exactly, the status is 422, with the reason."""
    sql_target = SqlTarget(dialect, table, tuple(key or ()))
    is_admin = caller.role == "admin"
    file = export_version(service.store, model, version, format, sql_target, is_admin)
    headers = _DOWNLOAD_HEADERS | {"Content-Disposition": _format_content_disposition(file.file_name)}
    return Response(file.content, headers=headers, media_type=file.media_type)


@router.get("/export-schema")
def get_export_schema() -> dict[str, Any]:
    """Return the JSON Schema of the `json` export format."""
    return build_export_schema()


@router.post(
    "/models/{model}/versions",
    name="publish",
    status_code=201,
    dependencies=[require_role("admin"), limit_body_size(32 * MIB)],
    responses=describe_error_responses(409, 413),
    openapi_extra=_OPENAPI_JSON_BODY,
)
def publish_version(model: str, request: Request, service: ServiceDep, caller: CallerDep) -> VersionDetail:
    """Store a JSON export or a saved rule set as the model's next version.

    This requires the admin role, because the body names a source.
    """
    return publish_json(service.store, model, request.scope["body"], caller.name)


def _format_content_disposition(file_name: str) -> str:
    """Return the header value for an attachment, in the extended form of RFC 6266 if `file_name` needs escaping."""
    escaped_name = quote(file_name, safe="")
    if escaped_name == file_name:
        return f'attachment; filename="{file_name}"'
    return f"attachment; filename*=UTF-8''{escaped_name}"
