"""Roles and body size limits, as routes and routers declare them."""

import pytest
from fastapi import APIRouter, FastAPI

from rulewood_service.api.middleware.policies import MIB, RoutePolicyTable, limit_body_size, require_role
from rulewood_service.app import create_app
from tests.support import create_test_client


def handle_request():
    pass


@pytest.mark.parametrize(
    ("method", "path", "expected_policy"),
    [
        ("GET", "/items/1", ("anonymous", MIB)),
        ("HEAD", "/items/1", ("anonymous", MIB)),
        ("POST", "/items/1", ("decide", 4 * MIB)),
        pytest.param("DELETE", "/items/1", ("analyst", MIB), id="undeclared method of a public path"),
        pytest.param("GET", "/items/secret", ("analyst", MIB), id="undeclared route before a public one"),
        pytest.param("PUT", "/items/1", ("anonymous", 4 * MIB), id="method without a route"),
        pytest.param("GET", "/items/1/unknown", ("analyst", MIB), id="path without a route"),
        pytest.param("GET", "/admin/keys", ("admin", MIB), id="stricter router"),
        ("GET", "/docs", ("decide", MIB)),
    ],
)
def test_policy_is_that_of_the_matching_route(method, path, expected_policy):
    app = FastAPI()
    app.get("/items/secret")(handle_request)
    app.get("/items/{id}", dependencies=[require_role("anonymous")])(handle_request)
    app.post("/items/{id}", dependencies=[require_role("decide"), limit_body_size(4 * MIB)])(handle_request)
    app.delete("/items/{id}")(handle_request)
    router = APIRouter(dependencies=[require_role("admin")])
    router.get("/keys", dependencies=[require_role("decide")])(handle_request)
    app.include_router(router, prefix="/admin")
    assert RoutePolicyTable(app.routes, {"/docs": "decide"}).get_policy(method, path) == expected_policy


@pytest.mark.parametrize(
    ("endpoint", "limit_mib"),
    [("decide", 1), ("explain", 1), ("actuals", 1), ("actuals/batch", 4), ("decide/batch", 32), ("versions", 32)],
)
def test_body_size_limit_of_each_endpoint(endpoint, limit_mib):
    with create_test_client(create_app()) as client:
        response = client.post(f"/v1/models/m/{endpoint}", content=b" " * (limit_mib * MIB + 1))
    assert response.status_code == 413
    assert f"limit of {limit_mib} MiB" in response.json()["detail"]
