"""Server-rendered pages and forms, for every kind of model."""

import re
from html import unescape

import pytest

from rulewood_service.app import create_app
from rulewood_service.web.forms import MAX_FORM_FIELDS
from tests.support import WEATHER, convert_to_records, create_test_client, generate_training_case, train_from_columns


def check_try_form(client, record):
    """Submit `record` to the Try form of version 2, assert that it agrees with the API, and return the status."""
    form_url = "/models/m/try?version=2"
    labelled_inputs = re.findall(r'<label>(\w+)\s+<(?:input|select) name="(\w+)"', client.get(form_url).text)
    assert labelled_inputs
    form = {}
    for field_name, input_name in labelled_inputs:
        value = record[field_name]
        form[input_name] = "" if value is None else str(value)

    page = client.post(form_url, data=form)
    api_response = client.post("/v1/models/m/try?version=2", json=record)
    assert page.status_code == api_response.status_code
    if api_response.is_success:
        assert f"Rule <code>{api_response.json()['rule']['id']}</code>" in page.text
    else:
        assert page.status_code == 422
        alerts = re.findall(r'role="alert">(.*?)</p>', page.text)
        assert list(map(unescape, alerts)) == [error["message"] for error in api_response.json()["errors"]]
    return page.status_code


def crawl_pages(client):
    """Assert that every page reachable from the home page returns 200, and return the URLs discovered."""
    seen_urls = {"/docs"}
    pending_urls = ["/"]
    while pending_urls:
        url = pending_urls.pop()
        page = client.get(url)
        assert page.status_code == 200, url
        linked_urls = set(map(unescape, re.findall(r'(?:href|data-partial-url)="(/[^"]*)"', page.text)))
        pending_urls += [linked_url for linked_url in linked_urls - seen_urls if "sort=" not in linked_url]
        seen_urls |= linked_urls
    return seen_urls


@pytest.mark.usefixtures("small_ensembles")
@pytest.mark.parametrize("seed", range(14))
def test_try_form_matches_the_api_and_every_link_resolves(cli, seed):
    columns, options = generate_training_case(seed, row_count=80)
    train_from_columns(columns, "y", holdout=0.2, **options | {"max_rules": 4})
    first_field = next(iter(columns))
    cli("edit", "m", "--override", f"IF {first_field} is missing THEN {columns['y'][0]}")
    rows = convert_to_records(columns)
    complete_row = next(row for row in rows if None not in row.values())
    with create_test_client(create_app()) as client:
        assert client.post("/v1/models/m/decide/batch", json=rows[:2]).is_success
        assert check_try_form(client, complete_row) == 200
        for row in rows[:3]:
            check_try_form(client, row)
        assert len(crawl_pages(client)) > 30


def test_try_form_reports_an_invalid_value(cli):
    train_from_columns(WEATHER, "play")
    cli("edit", "m", "--collapse", "2")
    with create_test_client(create_app()) as client:
        assert check_try_form(client, {"outlook": "sunny", "humidity": "damp", "windy": None}) == 422


def test_stale_form_does_not_revert_concurrent_changes(cli):
    train_from_columns(WEATHER, "play")
    cli("edit", "m", "--collapse", "2")
    cli("promote", "m", "2")
    settings = cli("settings", "m", "--private", "humidity", "--needs-approval", "--label", "windy=Wind", "--json")
    with create_test_client(create_app()) as client:
        assert client.post("/models/m/settings", data={"was": "{}", "label0": "Sky", "fixed0": "on"}).is_success
        assert client.post("/models/m/ruling", data={"action": "rollback", "live": 1}).status_code == 409
    assert cli("settings", "m", "--json") == settings | {
        "labels": {"windy": "Wind", "outlook": "Sky"},
        "fixed": ["outlook"],
        "private": ["humidity"],
        "needs_approval": True,
    }


def test_stale_retraining_form_saves_only_its_own_changes(cli):
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        settings = client.patch("/v1/models/m/settings", json={"retention_days": 30}).json()
        form = {"was": "{}", "schedule": "30 2 * * 1", "retention_days": ""}
        assert client.post("/models/m/retrain/settings", data=form).is_success
    assert cli("settings", "m", "--json") == settings | {"schedule": "30 2 * * 1"}


def test_empty_form_value_clears_a_review_status():
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        rule_id = client.get("/v1/models/m/rules").json()["items"][0]["id"]
        for text, expected_status in (("reviewed", "reviewed"), ("", None)):
            assert client.post(f"/models/m/rules/{rule_id}", data={"kind": "mark", "text": text}).is_success
            assert client.get(f"/v1/models/m/rules/{rule_id}").json()["mark"] == expected_status


@pytest.mark.parametrize(("field_count", "expected_status"), [(MAX_FORM_FIELDS, 200), (MAX_FORM_FIELDS + 1, 422)])
def test_form_field_count_is_limited(field_count, expected_status):
    train_from_columns(WEATHER, "play")
    form = {f"label{index}": "" for index in range(field_count)}
    with create_test_client(create_app()) as client:
        assert client.post("/models/m/settings", data=form).status_code == expected_status


@pytest.mark.parametrize(("text", "expected_labels"), [("Zürich".encode(), ["Zürich"]), (b"\xff", [])])
def test_form_text_that_is_not_percent_encoded_is_read_as_utf8(text, expected_labels):
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        rule_id = client.get("/v1/models/m/rules").json()["items"][0]["id"]
        response = client.post(f"/models/m/rules/{rule_id}", content=b"kind=label&text=" + text)
        annotations = client.get(f"/v1/models/m/rules/{rule_id}/remarks").json()
    assert response.status_code == (200 if expected_labels else 422)
    assert [annotation["text"] for annotation in annotations] == expected_labels
