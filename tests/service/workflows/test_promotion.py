"""Approval, promotion, rollback and the promotion history."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

import rulewood
from rulewood_service.app import create_app
from tests.support import WEATHER, create_test_client, train_from_columns


@pytest.fixture
def client(store_url):
    train_from_columns(WEATHER, "play")
    with create_test_client(create_app()) as client:
        yield client


def test_promotion_requires_a_second_user_and_is_recorded_in_the_history(cli, client):
    cli("settings", "m", "--needs-approval")
    cli("edit", "m", "--collapse", "2", "--by", "author")
    assert "someone other than author" in cli("promote", "m", "2", status=1)
    assert "second person" in cli("approve", "m", "2", "--by", "author", status=1)
    cli("approve", "m", "2", "--by", "approver")
    cli("reject", "m", "2", "--by", "reviewer", "--reason", "Too coarse")
    assert client.post("/v1/models/m/versions/2/promote").status_code == 409
    assert client.post("/v1/models/m/versions/2/approve", json={"reason": "Fine after all"}).is_success
    cli("promote", "m", "2", "--by", "author", "--reason", "Agreed")

    before_rollback = datetime.now(UTC).isoformat()
    assert client.post("/v1/models/m/rollback").json()["version"] == 1
    [promotion] = cli("history", "m", "--at", before_rollback, "--json")
    assert (promotion["version"], promotion["made_by"], promotion["reason"]) == (2, "author", "Agreed")
    assert client.get("/v1/models/m/history", params={"at": "2000-01-01T00:00"}).json()["items"] == []
    assert "Too coarse" in cli("history", "m")


def test_overrides_survive_a_rollback_and_their_author_cannot_approve_a_retrained_version(cli):
    train_from_columns(WEATHER, "play")
    cli("edit", "m", "--override", "IF humidity > 90 THEN no", "--by", "author")
    cli("settings", "m", "--needs-approval")
    cli("train", "m", "--by", "cron")
    assert "is an author of" in cli("approve", "m", "3", "--by", "author", status=1)

    cli("settings", "m", "--needs-approval=false")
    cli("promote", "m", "3")
    Path("empty.txt").write_text("")
    cli("overrides", "m", "--apply", "empty.txt")
    cli("promote", "m", "4")
    cli("rollback", "m")
    assert cli("train", "m", "--json")["spec"]["options"]["override"] == ["IF humidity > 90 THEN play = no"]

    rulewood.train(WEATHER, "play").save("rules.json")
    assert "overrides that these rules lack" in cli("publish", "m", "rules.json", status=1)
    cli("reject", "m", "1")
    assert "was rejected" in cli("rollback", "m", status=1)
