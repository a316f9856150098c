"""Authentication and authorization.

Until the first API key is created, only programs on this machine may call the service, and never on behalf of others.
Binding to the loopback interface does not ensure that: a web page can direct the user's browser to it, and a proxy can
publish it.
"""

from functools import lru_cache
from ipaddress import ip_address
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from fastapi import Depends, Request
from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser
from starlette.types import Scope

from rulewood_service.api.middleware.policies import Role
from rulewood_service.api.store_calls import read_store
from rulewood_service.errors import ForbiddenError
from rulewood_service.store.keys import Key, KeyRole
from rulewood_service.workflows.keys import Keyring, get_login_name

SESSION_COOKIE_NAME = "rulewood_session"
SIGN_IN_PATH = "/sign-in"
SAFE_METHODS = ("GET", "HEAD")

_PROXY_HEADERS = frozenset(
    {
        b"cf-connecting-ip",
        b"forwarded",
        b"true-client-ip",
        b"via",
        b"x-forwarded-for",
        b"x-forwarded-host",
        b"x-forwarded-port",
        b"x-forwarded-prefix",
        b"x-forwarded-proto",
        b"x-forwarded-server",
        b"x-real-ip",
    }
)

type RawHeaders = dict[bytes, bytes]


class LocalUser(NamedTuple):
    """The caller of every request while no API key exists."""

    name: str = get_login_name()
    role: KeyRole = "admin"


_LOCAL_USER = LocalUser()


async def _get_caller(request: Request) -> Key | LocalUser:
    caller: Key | LocalUser = request.scope["caller"]
    return caller


CallerDep = Annotated[Key | LocalUser, Depends(_get_caller)]


async def authorize_request(
    keyring: Keyring, scope: Scope, headers: RawHeaders, required_role: Role
) -> Key | LocalUser | None:
    """Return the caller, or None for a request without an API key to a route that allows anonymous callers.

    An analyst passes even if `required_role` is admin. The route's `require_role` dependency makes that last check.

    Raises:
        HTTPException: The credentials are missing or invalid (401), or no key exists and the caller is remote (403).
        ForbiddenError: The key's role is insufficient, or a browser sent the request from another origin.
    """
    caller = find_cached_caller(keyring, scope, headers)
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if caller is None and scheme.lower() == b"bearer":
        caller = await read_store(keyring.find_key_uncached, secret.strip())

    if caller is None:
        if not keyring.has_keys:
            _check_local_request(headers, scope.get("client"))
            return _LOCAL_USER
        if scope["method"] not in SAFE_METHODS and (b"cookie" in headers or scope["path"] == SIGN_IN_PATH):
            _check_same_origin(headers)
        if required_role == "anonymous":
            return None
        if secret:
            raise _build_unauthorized_error("The key is not known, or has been revoked.")
        caller = await _authenticate_session(keyring, headers)

    if caller.role == "decide" and required_role not in ("decide", "anonymous"):
        raise ForbiddenError(f'The key "{caller.name}" has the role decide. Use a key with the role {required_role}.')
    return caller


def find_cached_caller(keyring: Keyring, scope: Scope, headers: RawHeaders) -> Key | LocalUser | None:
    """Return the caller if that needs no access to the store, or None. The errors are those of `authorize_request`."""
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return keyring.find_key(secret)
    if keyring.has_keys:
        return None
    _check_local_request(headers, scope.get("client"))
    return _LOCAL_USER


@lru_cache(maxsize=64)
def is_loopback(host: str | None) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


async def _authenticate_session(keyring: Keyring, headers: RawHeaders) -> Key:
    """Return the key that the request's session cookie belongs to, or raise status 401."""
    cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
    session_secret = cookies.get(SESSION_COOKIE_NAME)
    key = await read_store(keyring.find_session_key, session_secret) if session_secret else None
    if key is None:
        raise _build_unauthorized_error("Send a key, as Authorization: Bearer KEY.")
    return key


def _build_unauthorized_error(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _check_same_origin(headers: RawHeaders) -> None:
    """Reject cross-site request forgery.

    A browser attaches the session cookie to requests that other sites make, but it also reports their origin.
    """
    if b"sec-fetch-site" in headers:
        is_same_origin = headers[b"sec-fetch-site"] == b"same-origin"
    else:
        _, _, origin_host = headers.get(b"origin", b"").partition(b"://")
        is_same_origin = bool(origin_host) and origin_host == headers.get(b"host")
    if not is_same_origin:
        raise ForbiddenError("This request did not come from the workbench's own pages, so it is refused.")


def _check_local_request(headers: RawHeaders, client_address: tuple[str, int] | None) -> None:
    """Raise status 403 for a request from a proxy, another machine or another web origin."""
    if not _PROXY_HEADERS.isdisjoint(headers):
        header_name = min(_PROXY_HEADERS.intersection(headers)).decode()
        raise HTTPException(
            403, f"Proxied requests are refused until an API key exists, and this one has the header {header_name}."
        )
    if client_address and not is_loopback(client_address[0]):
        raise HTTPException(403, "Only loopback clients are served until an API key exists.")
    port = _parse_loopback_port(b"http://" + headers.get(b"host", b""))
    if port is None:
        raise HTTPException(403, "The Host header must be localhost or a loopback address.")
    if b"origin" in headers and _parse_loopback_port(headers[b"origin"]) != port:
        raise HTTPException(403, "Requests from another web origin are refused: see the Origin header.")


@lru_cache(maxsize=64)
def _parse_loopback_port(origin: bytes) -> int | None:
    """Return the port of a plain HTTP origin on this machine, or None for any other origin."""
    try:
        url = urlsplit(origin.decode())
        if url.scheme != "http" or not is_loopback(url.hostname) or url.username is not None or url.path:
            return None
        return url.port or 80
    except ValueError:
        return None
