"""Reading a page neither loads a cached version again nor renders SQL that it does not show."""

import pytest

from rulewood_service.app import create_app
from rulewood_service.store.versions import loader
from rulewood_service.workflows.registry import queries
from tests.support import WEATHER, create_test_client, train_from_columns


@pytest.fixture
def client(cli):
    train_from_columns(WEATHER, "play", band={"go": 0, "stay": 0.5}, override=["IF humidity > 90 THEN stay"])
    cli("settings", "m", "--private", "humidity")
    with create_test_client(create_app()) as client:
        assert client.post("/v1/models/m/decide", json={"outlook": "sunny", "humidity": 70}).is_success
        yield client


@pytest.mark.parametrize("url", ["/v1/decisions", "/v1/models/m/rules"])
def test_listing_does_not_load_the_tree(client, monkeypatch, url):
    monkeypatch.delattr(loader, "_load_tree")
    assert client.get(url).is_success


def test_report_page_renders_no_sql(client, monkeypatch):
    monkeypatch.delattr(queries, "add_rule_sql")
    assert client.get("/models/m").is_success
