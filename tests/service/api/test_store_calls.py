"""The timeout of the store lookups that precede a decision."""

from threading import Event

import pytest

from rulewood_service.api import store_calls
from rulewood_service.app import create_app
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.keys import Keyring
from tests.support import WEATHER, create_test_client, train_from_columns


@pytest.mark.parametrize(
    ("owner", "method_name", "headers"),
    [(ModelCache, "look_up_version", {}), (Keyring, "find_key_uncached", {"Authorization": "Bearer unknown"})],
)
def test_lookup_that_does_not_return_gives_status_503(cli, monkeypatch, owner, method_name, headers):
    train_from_columns(WEATHER, "play")
    response_received = Event()
    with create_test_client(create_app()) as client:
        monkeypatch.setattr(store_calls, "_READ_TIMEOUT_SECONDS", 0.01)
        monkeypatch.setattr(owner, method_name, lambda *_: response_received.wait(30))
        response = client.post("/v1/models/m/decide", json={"outlook": "sunny"}, headers=headers)
        response_received.set()
    assert response.status_code == 503
