"""Per-process limits on request bodies and on concurrent requests."""

import asyncio
import json

import pytest
from starlette.exceptions import HTTPException

from rulewood_service.api.middleware import admission, request
from rulewood_service.api.middleware.admission import MAX_BUFFERED_BYTES, AdmissionController, check_container_count
from rulewood_service.api.middleware.policies import MAX_BODY_BYTES
from rulewood_service.app import create_app
from rulewood_service.errors import LimitExceededError, ServiceBusyError
from tests.support import WEATHER, create_test_client, train_from_columns


def test_reading_a_stalled_body_times_out(monkeypatch):
    monkeypatch.setattr(admission, "BODY_TIMEOUT_SECONDS", 0)
    blocking_receive = asyncio.Event().wait
    with pytest.raises(HTTPException, match="408"):
        asyncio.run(AdmissionController().read_body(blocking_receive, MAX_BODY_BYTES, 10))


def test_full_buffer_rejects_large_bodies_but_accepts_small_ones():
    async def receive():
        return {"type": "http.request", "body": b"{}"}

    controller = AdmissionController()
    controller.buffered_bytes = MAX_BUFFERED_BYTES
    assert asyncio.run(controller.read_body(receive, MAX_BODY_BYTES, 2)) == b"{}"
    with pytest.raises(ServiceBusyError):
        asyncio.run(controller.read_body(receive, MAX_BODY_BYTES, 1_000_000))


def test_container_limit_ignores_brackets_inside_strings():
    record = {"note": '\\"' + "{}" * 101}
    check_container_count(json.dumps([record] * 10_000).encode())
    with pytest.raises(LimitExceededError):
        check_container_count(b"[]" * 1_000_001)


def test_saturated_server_returns_503_but_serves_health_and_metrics(monkeypatch):
    train_from_columns(WEATHER, "play")
    monkeypatch.setattr(request, "MAX_CONCURRENT_DECISIONS", 0)
    monkeypatch.setattr(request, "MAX_CONCURRENT_OTHER_REQUESTS", 0)
    with create_test_client(create_app()) as client:
        response = client.post("/v1/models/m/decide", json={"humidity": 80})
        assert response.status_code == 503
        assert response.headers["retry-after"] == "1"
        assert client.get("/v1/models").status_code == 503
        assert client.get("/healthz").status_code == 200
        assert client.get("/metrics").status_code == 200
