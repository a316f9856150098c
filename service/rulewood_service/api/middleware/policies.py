"""The role and the body size limit of each route.

A route or router declares them as dependencies, for example `dependencies=[require_role("decide")]`. The middleware
needs both before FastAPI routes the request, so `RoutePolicyTable` collects the declarations at startup. A route that
declares nothing requires an analyst and accepts `MAX_BODY_BYTES`: a new route is closed to anonymous callers and to
`decide` keys until it says otherwise.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fastapi import Depends, Request, params
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.routing import BaseRoute

from rulewood_service.errors import ForbiddenError
from rulewood_service.store.keys import KeyRole

MIB = 1 << 20
MAX_BODY_BYTES = 1 * MIB

type Role = Literal["anonymous"] | KeyRole

# Each role includes the permissions of the roles before it.
_ROLES: tuple[Role, ...] = ("anonymous", "decide", "analyst", "admin")


class RoutePolicy(NamedTuple):
    """The least privileged role that may call a route, and the largest body that the route accepts."""

    role: Role = "analyst"
    max_body_bytes: int = MAX_BODY_BYTES


_DEFAULT_POLICY = RoutePolicy()


def require_role(role: Role) -> params.Depends:
    """Return a dependency that declares the minimum role. If a route and its router differ, the stricter applies."""
    dependency: params.Depends = Depends(_RoleRequirement(role))
    return dependency


def limit_body_size(max_bytes: int) -> params.Depends:
    """Return a dependency that declares the largest request body, in place of `MAX_BODY_BYTES`."""
    dependency: params.Depends = Depends(_BodySizeLimit(max_bytes))
    return dependency


@dataclass(frozen=True)
class _RoleRequirement:
    role: Role

    async def __call__(self, request: Request) -> None:
        """Reject an analyst on an admin route. The middleware has already enforced the lower roles."""
        caller = request.scope["caller"]
        if self.role == "admin" and caller.role != "admin":
            raise ForbiddenError(f'The key "{caller.name}" has the role {caller.role}. Use a key with the role admin.')


@dataclass(frozen=True)
class _BodySizeLimit:
    max_bytes: int

    async def __call__(self) -> None:
        """Do nothing, because the middleware has already enforced the limit while reading the body."""


class _TableEntry(NamedTuple):
    path_pattern: re.Pattern[str]
    methods: Collection[str] | None  # None matches every method.
    policy: RoutePolicy


class RoutePolicyTable:
    """The policies of an application's routes, in routing order.

    Args:
        routes: The application's routes, after every router has been included.
        roles_by_pattern: Roles for mounts and third-party routes, which cannot have dependencies. Each key is a regular
            expression for the whole path.
    """

    def __init__(self, routes: Sequence[BaseRoute], roles_by_pattern: Mapping[str, Role]) -> None:
        self._entries = [
            _TableEntry(re.compile(pattern), None, RoutePolicy(role)) for pattern, role in roles_by_pattern.items()
        ]
        for route in iter_route_contexts(routes):
            methods = route.methods
            if methods and "GET" in methods:
                methods = methods | {"HEAD"}  # FastAPI serves HEAD requests from GET routes.
            self._entries.append(_TableEntry(route.path_regex, methods, _read_declared_policy(route)))

    def get_policy(self, method: str, path: str) -> RoutePolicy:
        """Return the policy of the route that will handle a request, or the default policy for an unknown path."""
        other_method_policies = []
        for path_pattern, methods, policy in self._entries:
            if path_pattern.fullmatch(path):
                if methods is None or method in methods:
                    return policy
                other_method_policies.append(policy)
        if not other_method_policies:
            return _DEFAULT_POLICY

        # No route will run. A caller who may use the path with another method gets status 405, not 401, 403 or 413.
        return RoutePolicy(
            role=min((policy.role for policy in other_method_policies), key=_ROLES.index),
            max_body_bytes=max(policy.max_body_bytes for policy in other_method_policies),
        )


def _read_declared_policy(route: RouteContext) -> RoutePolicy:
    """Return the strictest role and body size limit that `route` and its routers declare, or the defaults."""
    declarations = [depends.dependency for depends in getattr(route, "dependencies", ())]
    roles = [declaration.role for declaration in declarations if isinstance(declaration, _RoleRequirement)]
    limits = [declaration.max_bytes for declaration in declarations if isinstance(declaration, _BodySizeLimit)]
    return RoutePolicy(
        role=max(roles, key=_ROLES.index, default=_DEFAULT_POLICY.role),
        max_body_bytes=min(limits, default=_DEFAULT_POLICY.max_body_bytes),
    )
