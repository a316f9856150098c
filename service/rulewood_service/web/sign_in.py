"""Pages that exchange an API key for a browser session, and end that session."""

import re

from fastapi import APIRouter, Request, Response

from rulewood_service.api.middleware.access import SESSION_COOKIE_NAME, SIGN_IN_PATH
from rulewood_service.api.middleware.policies import require_role
from rulewood_service.api.service import ServiceDep
from rulewood_service.web.forms import FormDep
from rulewood_service.web.rendering import build_redirect, render_template
from rulewood_service.workflows.keys import SESSION_LIFETIME

# Only a path on this site may follow the sign-in, which prevents an open redirect.
_LOCAL_URL_PATTERN = re.compile(r"/\w[\w/?&=%.+-]*", re.ASCII)

router = APIRouter()


@router.get(SIGN_IN_PATH, dependencies=[require_role("anonymous")])
def show_sign_in_form(request: Request, service: ServiceDep, next: str = "") -> Response:
    """Render the form, or redirect to the home page while no API key exists."""
    if not service.keyring.has_keys:
        return build_redirect("/")
    return render_template(request, "sign_in.html", next_url=next, error=None)


@router.post(SIGN_IN_PATH, dependencies=[require_role("anonymous")])
def create_session(request: Request, service: ServiceDep, form: FormDep) -> Response:
    """Set a session cookie for the key of an analyst or admin, and redirect to the URL in the field `next`."""
    secret = form.get("key", "").strip().encode()
    next_url = form.get("next", "")
    key = service.keyring.find_key_uncached(secret)
    if key is None:
        error = "That key is not known, or has been revoked."
        return render_template(request, "sign_in.html", 401, next_url=next_url, error=error)
    if key.role == "decide":
        error = "That key may only decide records."
        return render_template(request, "sign_in.html", 403, next_url=next_url, error=error)

    response = build_redirect(next_url if _LOCAL_URL_PATTERN.fullmatch(next_url) else "/")
    # The Origin header has the scheme that the browser uses, even behind a proxy that terminates TLS.
    is_https = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        SESSION_COOKIE_NAME,
        service.keyring.create_session(key),
        max_age=int(SESSION_LIFETIME.total_seconds()),
        secure=is_https,
        httponly=True,
    )
    return response


@router.post("/sign-out")
def delete_session(request: Request, service: ServiceDep) -> Response:
    """Delete the session from the store, and its cookie from the browser."""
    service.keyring.delete_session(request.cookies.get(SESSION_COOKIE_NAME, ""))
    response = build_redirect(SIGN_IN_PATH)
    response.delete_cookie(SESSION_COOKIE_NAME)
    return response
