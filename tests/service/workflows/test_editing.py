"""Manual edits and overrides, through the command line and the API."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rulewood_service.app import create_app
from tests.support import (
    WEATHER,
    assert_where_clauses_reproduce_counts,
    create_test_client,
    generate_random_columns,
    run_sql,
    train_from_columns,
    train_from_source,
    write_table,
)

HUMID_RULE_ID = "e58ae8f60c57"


@pytest.fixture
def client(store_url):
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        yield client


def test_preview_saves_nothing_and_matches_the_diff(cli, client):
    cli("decide", "m", '{"outlook": "sunny", "humidity": 80}')
    body = {"version": 1, "edit": {"outcomes": {HUMID_RULE_ID: "yes"}}, "reason": "A trial"}
    preview = client.post("/v1/models/m/edits/preview", content=json.dumps(body)).json()
    assert len(cli("versions", "m", "--json")) == 1
    assert [preview["rules"][name] for name in ("kept", "added", "removed")] == [4, 1, 1]
    shifts = [shift for effect in preview["effect"].values() for shift in effect["shifts"]]
    transitions = [(shift["before"], shift["after"], shift["rows"]) for shift in shifts]
    assert transitions == [("no", "yes", 3), ("no", "yes", 1)]

    saved_version = client.post("/v1/models/m/edits", json=body).json()
    assert (saved_version["version"], saved_version["live"]) == (2, False)
    assert saved_version["report"]["evaluation"] == preview["after"]
    diff = cli("diff", "m", "1", "2", "--json")
    assert diff["rules"] == preview["rules"]
    assert diff["effect"] == preview["effect"]


def test_concurrent_edits_of_one_version_conflict(cli, client):
    def collapse_node(node):
        return client.post("/v1/models/m/edits", json={"version": 1, "edit": {"collapse": [node]}})

    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(collapse_node, (2, 5)))
    assert sorted(response.status_code for response in responses) == [201, 409]
    assert "despite" in cli("edit", "m", "--version", "1", "--collapse", "0", status=1)
    assert cli("edit", "m", "--version", "1", "--collapse", "0", "--despite", "2", "--json")["based_on"] == 1


def test_overrides_from_a_file_keep_counts_exact_and_survive_retraining(cli, source):
    def promote_and_check_overrides(version):
        cli("promote", "m", str(version))
        assert_where_clauses_reproduce_counts(source)
        assert cli("decide", "m", '{"n": 3, "c": "NEW"}', "--json")["rule"]["override"]

    columns = {"n": [None if i % 7 == 0 else i % 50 for i in range(1200)], "c": ["a", "B ", None] * 400}
    columns |= generate_random_columns(3, row_count=1200, missing_fraction=0.2)
    write_table(source, "t", columns)
    train_from_source(source, "t", "y")
    run_sql(source, "UPDATE t SET c = 'New' WHERE n = 3")
    Path("overrides.txt").write_text(
        "\ufeff# policy\r\n\r\nIF n >= 5 AND n < 9 THEN k0\r\n"
        "IF n <= 5 AND c in (new, b) THEN k1\r\nIF c is missing AND n is not missing THEN k1\r\n"
    )
    assert '{"n":5,"c":"B"}' in cli("overrides", "m", "--apply", "overrides.txt", "--preview")
    cli("overrides", "m", "--apply", "overrides.txt")
    Path("overrides.txt").write_text(cli("overrides", "m"))
    assert "nothing to save" in cli("overrides", "m", "--apply", "overrides.txt", status=1)

    promote_and_check_overrides(2)
    cli("train", "m")
    promote_and_check_overrides(3)
    cli("train", "m", "--source", source, "--table", "t", "--target", "y")
    promote_and_check_overrides(4)
