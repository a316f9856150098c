"""Database URLs: SQLite paths and passwords."""

import json
import socket
from pathlib import Path

import pytest

from rulewood import RulewoodError
from rulewood_service.databases.connections import parse_url
from rulewood_service.errors import SourceError
from tests.support import WEATHER, run_sql, train_from_source, write_table


@pytest.mark.parametrize("directory_name", ["a%20b", "q?x", "é #"])
def test_stored_sqlite_url_round_trips_special_characters(directory_name, monkeypatch):
    Path(directory_name).mkdir()
    monkeypatch.chdir(directory_name)
    write_table("sqlite:///s.db", "t", WEATHER)
    stored_url = train_from_source("sqlite:///s.db", "t", "play").spec.source
    assert parse_url(stored_url).database == str(Path("s.db").resolve())


def test_stored_sqlite_path_is_absolute():
    write_table("sqlite:///a b#1.db", "t", WEATHER)
    stored_url = train_from_source("sqlite:///a b#1.db", "t", "play").spec.source
    assert stored_url == f"sqlite:///{Path('a b#1.db').resolve()}"


def test_missing_sqlite_file_is_not_created():
    with pytest.raises(SourceError, match="no SQLite file"):
        train_from_source("sqlite:///typo.db", "t", "y")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("source", ["postgresql"], indirect=True)
def test_password_is_not_stored(source):
    write_table(source, "t", WEATHER)
    password = parse_url(source).password or "hunter2"
    url_with_password = parse_url(source).set(password=password).render_as_string(hide_password=False)
    summary = train_from_source(url_with_password, "t", "play")
    assert parse_url(summary.spec.source).password is None
    [(stored_spec,)] = run_sql("sqlite:///rulewood.db", "SELECT spec FROM rulewood_versions")
    assert f":{password}@" not in json.dumps(stored_spec)


@pytest.mark.parametrize(
    "url_template",
    [
        "postgresql://u:hunter2@127.0.0.1:{port}/d",
        "mariadb://u:hunter2@127.0.0.1:{port}/d",
        "postgresql://u@127.0.0.1:{port}/d?password=hunter2",
        "postgresql://u:x@hunter2@127.0.0.1:{port}/d",
        "postgresql:/u:hunter2@127.0.0.1:{port}/d",
        "oracle://u:hunter2@127.0.0.1:{port}/d",
    ],
)
def test_password_is_not_in_error_messages(url_template):
    with socket.socket() as unlistening_socket:  # reserves a port that refuses connections
        unlistening_socket.bind(("127.0.0.1", 0))
        url = url_template.format(port=unlistening_socket.getsockname()[1])
        with pytest.raises(RulewoodError) as exc_info:
            train_from_source(url, "t", "y")
    assert "hunter2" not in str(exc_info.value)
