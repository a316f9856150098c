"""API keys, roles and browser sessions."""

import pytest
from fastapi.routing import APIRoute

from rulewood_service import web
from rulewood_service.api.routes import admin, decisions, exports, health, jobs, models, monitoring, versions
from rulewood_service.app import create_app
from tests.support import WEATHER, create_test_client, run_sql, train_from_columns, wait_until

SUNNY_RECORD = {"outlook": "sunny", "humidity": 80}
HUMID_RULE_ID = "e58ae8f60c57"
# In order of increasing privilege. None is an unauthenticated caller.
ROLES = [None, "decide", "analyst", "admin"]
ROUTER_MODULES = (
    admin,
    versions,
    decisions,
    exports,
    health,
    jobs,
    models,
    monitoring,
    web.retrain,
    web.monitor,
    web.models,
    web.decisions,
    web.edit,
    web.versions,
    web.settings,
    web.sign_in,
)
ROUTES = [
    (method, route.path)
    for module in ROUTER_MODULES
    for route in module.router.routes
    if isinstance(route, APIRoute)
    for method in route.methods
]
PATH_PARAMETERS = {
    "model": "m",
    "rule_id": HUMID_RULE_ID,
    "node": "0",
    "version": "1",
    "decision_id": "1",
    "name": "other",
    "id": "1",
}
PUBLIC_PATHS = ("/healthz", "/readyz", "/sign-in")
ADMIN_PATH_PREFIXES = ("/v1/keys", "/v1/sources", "/v1/webhook", "/v1/storage/")
DECIDE_ROLE_PATHS = (
    "/v1/models/{model}/decide",
    "/v1/models/{model}/decide/batch",
    "/v1/models/{model}/explain",
    "/v1/models/{model}/schema",
    "/v1/models/{model}/actuals",
    "/v1/models/{model}/actuals/batch",
    "/docs",
    "/openapi.json",
    "/metrics",
)


def get_minimum_role(method, path):
    if path in PUBLIC_PATHS:
        return None
    if path.startswith(ADMIN_PATH_PREFIXES) or (method, path) == ("POST", "/v1/models/{model}/versions"):
        return "admin"
    return "decide" if path in DECIDE_ROLE_PATHS else "analyst"


def build_auth_headers(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


@pytest.fixture
def keys(cli):
    """Map each role to an API key that is named after the role."""
    train_from_columns({"day": list(range(1, 15))} | WEATHER, "play", key="day")
    return {role: cli("keys", "create", role, "--role", role, "--json")["key"] for role in ROLES[1:]}


@pytest.fixture
def client(keys):
    """An in-process client whose requests appear to come from a remote address."""
    with create_test_client(create_app(), "192.0.2.1") as client:
        client.follow_redirects = False
        yield client


def test_every_route_enforces_its_minimum_role(client, keys):
    assert client.post("/v1/models/m/decide", json=SUNNY_RECORD, headers=build_auth_headers(keys["decide"])).is_success
    document = client.get("/openapi.json", headers=build_auth_headers(keys["admin"])).json()
    documented_routes = {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}
    assert documented_routes < set(ROUTES)

    routes = [*ROUTES, ("GET", "/docs"), ("GET", "/openapi.json")]
    routes.remove(("POST", "/sign-in"))  # It takes the key from the form, not from the Authorization header.
    for method, path in routes:
        url = path.format(**PATH_PARAMETERS)
        minimum_role = get_minimum_role(method, path)
        for role in ROLES:
            response = client.request(method, url, json=SUNNY_RECORD, headers=build_auth_headers(keys.get(role)))
            if ROLES.index(role) >= ROLES.index(minimum_role):
                assert response.status_code not in (401, 403, 500), (method, path, role)
            else:
                expected_status = 403 if role else 401
                assert response.status_code == expected_status, (method, path, role)


def test_keys_are_hashed_and_revoking_all_of_them_keeps_authentication_on(cli, client, keys):
    key_rows = run_sql("sqlite:///rulewood.db", "SELECT * FROM rulewood_keys")
    assert len(key_rows) == len(keys)
    for key in keys.values():
        assert key not in str(key_rows)

    new_key = cli("keys", "create", "new", "--role", "analyst", "--json")["key"]
    assert client.get("/v1/models", headers=build_auth_headers(new_key) | {"X-Forwarded-For": "192.0.2.7"}).is_success
    assert "already a key" in cli("keys", "create", "new", "--role", "admin", status=1)

    for key_name in ("new", *keys):
        cli("keys", "revoke", key_name)
    wait_until(lambda: client.get("/v1/models", headers=build_auth_headers(keys["admin"])).status_code == 401)
    loopback_client = create_test_client(client.app)
    assert loopback_client.get("/v1/models").status_code == 401


def test_session_requires_an_analyst_key_and_same_origin_requests(cli, client, keys):
    same_origin = {"Origin": "http://localhost:8000"}
    response = client.get("/models/m?version=1", headers={"Accept": "text/html"})
    assert response.headers["location"] == "/sign-in?next=%2Fmodels%2Fm%3Fversion%3D1"
    for key, headers, expected_status in (
        (keys["decide"], same_origin, 403),
        ("wrong", same_origin, 401),
        (keys["analyst"], {}, 403),
    ):
        assert client.post("/sign-in", data={"key": key}, headers=headers).status_code == expected_status

    response = client.post("/sign-in", data={"key": keys["analyst"], "next": "//example.test"}, headers=same_origin)
    assert response.headers["location"] == "/"
    assert "HttpOnly" in response.headers["set-cookie"]
    assert keys["analyst"] not in response.headers["set-cookie"]
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]

    for headers, expected_status in (
        ({}, 403),
        ({"Origin": "http://example.test"}, 403),
        (same_origin | {"Sec-Fetch-Site": "same-site"}, 403),
        (same_origin, 303),
    ):
        response = client.post(f"/models/m/rules/{HUMID_RULE_ID}", data={"text": "fine"}, headers=headers)
        assert response.status_code == expected_status

    cli("keys", "revoke", "analyst")
    assert client.get("/").status_code == 401
