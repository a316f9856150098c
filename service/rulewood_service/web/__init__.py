"""The workbench for analysts: server-rendered pages that call the same workflows as the API."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

from rulewood_service.api.middleware.access import SIGN_IN_PATH
from rulewood_service.api.problems import build_problem
from rulewood_service.web import decisions, edit, models, monitor, retrain, settings, sign_in, versions
from rulewood_service.web.rendering import build_redirect, build_url, render_template

# The sign-in page needs these files, so anonymous callers may read them.
STATIC_FILE_PATTERN = r"/static/[\w.-]+"


def mount_pages(app: FastAPI) -> None:
    """Add the workbench's routes and static files to `app`."""
    for module in (models, decisions, edit, settings, versions, retrain, monitor, sign_in):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))


def render_error_page(error: Exception, request: Request) -> Response:
    """Return `error` as a page, or as a partial if workbench.js sent the request. A 401 page redirects to sign-in."""
    problem = build_problem(error)
    if "x-partial" in request.headers:
        return render_template(request, "partials/problem.html", problem["status"], problem=problem)
    if problem["status"] == 401:
        next_url = _get_request_target(request) if request.method == "GET" else None
        return build_redirect(build_url(SIGN_IN_PATH, next=next_url))
    return render_template(request, "error.html", problem["status"], problem=problem)


def _get_request_target(request: Request) -> str:
    """Return the path and query string as the client sent them."""
    target: bytes = request.scope.get("raw_path", b"/") + b"?" + request.scope["query_string"]
    return target.decode("latin-1").rstrip("?")
