"""The application factory, which combines the HTTP API, the workbench and the request middleware."""

from importlib.metadata import version

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import Scope

from rulewood.core import RulewoodError
from rulewood_service import web
from rulewood_service.api.middleware.policies import RoutePolicyTable
from rulewood_service.api.middleware.request import RequestMiddleware
from rulewood_service.api.problems import build_problem_response
from rulewood_service.api.routes import admin, decisions, exports, health, jobs, models, monitoring, versions
from rulewood_service.api.service import Service
from rulewood_service.store.database import Store

# FastAPIOffline adds these routes itself, so they cannot declare a role.
_API_DOCS_PATTERN = r"/docs|/openapi\.json|/static-offline-docs/.*"


def create_app(store_url: str | None = None) -> RequestMiddleware:
    """Return the ASGI application for the store at `store_url`, or for the default store. A missing one is created."""
    service = Service(Store(store_url, create=True))
    app = FastAPIOffline(
        title="Rulewood",
        summary="Decisions from readable rules, each with its firing path.",
        version=version("rulewood"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # The default validator is a public server.
        lifespan=lambda _: service.lifespan(),
    )
    app.state.service = service

    # This dependency only adds the security scheme to the OpenAPI document. RequestMiddleware checks the API key.
    bearer_scheme = Depends(HTTPBearer(auto_error=False))
    for module in (decisions, models, versions, jobs, monitoring, exports, admin):
        app.include_router(module.router, dependencies=[bearer_scheme])
    app.include_router(health.router)
    web.mount_pages(app)

    for error_type in (RulewoodError, RequestValidationError, ValidationError, HTTPException, Exception):
        app.add_exception_handler(error_type, _handle_exception)

    policies = RoutePolicyTable(app.routes, {_API_DOCS_PATTERN: "decide", web.STATIC_FILE_PATTERN: "anonymous"})
    return RequestMiddleware(app, service, policies, _build_error_response)


def _build_error_response(error: Exception, scope: Scope) -> Response:
    """Return an error page if a browser requested a workbench page, and otherwise a problem document."""
    is_api_request = scope["path"].startswith("/v1/")
    accepts_html = b"text/html" in dict(scope["headers"]).get(b"accept", b"")
    if accepts_html and not is_api_request:
        return web.render_error_page(error, Request(scope))
    return build_problem_response(error)


async def _handle_exception(request: Request, error: Exception) -> Response:
    return _build_error_response(error, request.scope)
