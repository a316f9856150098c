"""Column profiles, training specs, registered sources and source passwords."""

import sys
import tomllib
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewood_service.databases.connections import parse_url
from rulewood_service.spec import Spec
from rulewood_service.workflows.datasets.profile import NOT_IN_SPEC_REASON
from tests.support import WEATHER, run_sql, write_table

TABLE_ARGUMENTS = ["--table", "t", "--target", "play"]
TRAIN_ARGUMENTS = ["--source", "s.db", *TABLE_ARGUMENTS]


def get_field_names(version):
    return list(version["spec"]["fields"])


def test_profile_assigns_every_column_a_role_and_stores_nothing(cli, source):
    rng = np.random.default_rng(0)
    churned = (rng.random(400) < 0.3).tolist()
    columns = {
        "id": list(range(1, 401)),
        "uuid": [str(uuid.UUID(int=i)) for i in range(400)],
        "email": [f"u{i}@example.com" for i in range(400)],
        "comment": [f"the customer called us {i} times this week" for i in range(400)],
        "country": ["NL"] * 400,
        "zip": [f"0{1234 + i % 5}" for i in range(400)],
        "balance": rng.permutation(400).tolist(),
        "ended": [f"2024-01-{1 + i % 28:02}" if has_churned else None for i, has_churned in enumerate(churned)],
        "refund": [float(has_churned * 5 + rng.random()) for has_churned in churned],
        "churned": [*churned[:-3], None, None, None],
    }
    write_table(source, "t", columns, key="id")
    profile = cli("profile", "--source", source, "--table", "t", "--target", "churned", "--json")
    roles = {role["name"]: role for role in profile["columns"]}
    assert (profile["rows"], profile["skipped_rows"]) == (397, 3)
    assert list(roles) == list(columns)
    assert profile["spec"]["fields"] == {"zip": "category", "balance": "number", "ended": "date", "refund": "number"}
    expected_reasons = {
        "uuid": "identifier",
        "email": "identifier",
        "comment": "free text",
        "country": "one value",
        "zip": "--numeric",
    }
    for name, expected_reason in expected_reasons.items():
        assert expected_reason in roles[name]["reason"]
    assert [name for name, role in roles.items() if "leak" in str(role["warnings"])] == ["ended", "refund"]
    assert "possible leak" in cli("profile", "--source", source, "--table", "t", "--target", "churned")
    assert not Path("rulewood.db").exists()


def test_composite_key_is_excluded_from_fields_and_written_with_the_scores(cli, source):
    rows = ", ".join(f"('s{i % 3}', {i}, {i % 2}, 'k{i % 2}')" for i in range(12))
    create_statement = "CREATE TABLE t (shop VARCHAR(9), n INTEGER, x INTEGER, y TEXT, PRIMARY KEY (shop, n))"
    run_sql(source, create_statement, f"INSERT INTO t VALUES {rows}")
    version = cli("train", "m", "--source", source, "--table", "t", "--target", "y", "--json")
    assert get_field_names(version) == ["x"]
    cli("score", "m", "--source", source, "--table", "t", "--into", "scores")
    assert run_sql(source, "SELECT decision FROM scores WHERE shop = 's1' AND n = 7") == [("k1",)]


@pytest.mark.parametrize("arguments", [[], TRAIN_ARGUMENTS], ids=["stored spec", "same command"])
def test_new_column_becomes_a_field_only_with_reinfer(cli, arguments):
    write_table("sqlite:///s.db", "t", WEATHER)
    first_version = cli("train", "m", *TRAIN_ARGUMENTS, "--json")
    run_sql("sqlite:///s.db", "ALTER TABLE t ADD played TEXT", "UPDATE t SET played = play")
    for _ in range(2):
        version = cli("train", "m", *arguments, "--json")
        assert version["spec"] == first_version["spec"]
        assert "--reinfer" in version["report"]["columns"][-1]["reason"]
    assert "played" in get_field_names(cli("train", "m", *arguments, "--reinfer", "--json"))
    assert "played" not in get_field_names(cli("train", "m", *arguments, "--ignore", "played", "--json"))


def test_not_in_spec_reason_matches_released_stores():
    # Stored reports are compared with this text. If it changed, excluded columns would silently become fields.
    assert NOT_IN_SPEC_REASON == "is not in the model's spec; declare it nominal or numeric, or use --reinfer"


def test_only_the_stored_reason_distinguishes_a_new_column_from_one_that_is_inferred_again(cli):
    write_table("sqlite:///s.db", "t", {**WEATHER, "constant": ["same"] * len(WEATHER["play"])})
    cli("train", "m", *TRAIN_ARGUMENTS)
    run_sql("sqlite:///s.db", "ALTER TABLE t ADD added TEXT", "UPDATE t SET added = play")
    constant_role, added_role = cli("train", "m", *TRAIN_ARGUMENTS, "--json")["report"]["columns"][-2:]
    assert added_role == constant_role | {"name": "added", "reason": NOT_IN_SPEC_REASON}

    run_sql("sqlite:///s.db", "UPDATE t SET constant = outlook")
    field_names = get_field_names(cli("train", "m", *TRAIN_ARGUMENTS, "--json"))
    assert "constant" in field_names
    assert "added" not in field_names


def test_stored_spec_keeps_field_types_and_detects_a_dropped_column(cli):
    write_table("sqlite:///s.db", "t", {"size": ["1", "2", "3+"] * 4, "x": [1, 2] * 6, "play": ["a", "b", "b"] * 4})
    cli("train", "m", *TRAIN_ARGUMENTS)
    run_sql("sqlite:///s.db", "DELETE FROM t WHERE size = '3+'")
    assert cli("train", "m", "--json")["spec"]["fields"]["size"] == "category"
    run_sql("sqlite:///s.db", "ALTER TABLE t DROP x")
    assert 'no column "x", which is a field of the spec' in cli("train", "m", status=1)


def test_spec_round_trips_through_toml(cli):
    write_table("sqlite:///s.db", "t", WEATHER | {'纹理 "a".b': list(range(14))})
    arguments = ["--source", "s.db", "--query", "SELECT *\nFROM t", "--target", "play", "--missing", "blend"]
    spec = cli("train", "m", *arguments, "--json")["spec"]
    Path("m.toml").write_text(cli("spec", "m"))
    assert tomllib.loads(Path("m.toml").read_text())["options"]["missing"] == "blend"
    assert cli("spec", "m", "--json") == spec
    assert cli("train", "copy", "--spec", "m.toml", "--json")["spec"] == spec
    overridden_spec = cli("train", "copy", "--spec", "m.toml", "--missing", "route", "--json")["spec"]
    assert overridden_spec["options"]["missing"] == "route"


@pytest.mark.parametrize(
    ("toml", "expected_message"),
    [
        ("target = ", "Invalid value"),
        ("source = 's.db'", "target is required"),
        ("target = 'y'\ntabel = 't'", "tabel is not known"),
    ],
)
def test_invalid_spec_error_names_the_cause(cli, toml, expected_message):
    Path("m.toml").write_text(toml)
    assert expected_message in cli("train", "m", "--spec", "m.toml", status=1)


def test_registered_source_url_can_be_replaced(cli):
    write_table("sqlite:///a.db", "t", WEATHER)
    write_table("sqlite:///b.db", "t", {name: values * 2 for name, values in WEATHER.items()})
    cli("sources", "add", "shop", "sqlite:///a.db")
    assert cli("train", "m", "--source", "shop", *TABLE_ARGUMENTS, "--json")["spec"]["source"] == "shop"
    assert "--replace" in cli("sources", "add", "shop", "sqlite:///b.db", status=1)
    cli("sources", "add", "shop", "sqlite:///b.db", "--replace")
    assert cli("train", "m", "--json")["training_rows"] == 28
    assert 'Did you mean "shop"' in cli("profile", "--source", "shpo", *TABLE_ARGUMENTS, status=1)
    assert [source["name"] for source in cli("sources", "--json")] == ["shop"]
    cli("sources", "remove", "shop")
    assert cli("sources", "list", "--json") == []


@pytest.mark.parametrize("source", ["mariadb"], indirect=True)
def test_url_password_is_used_once_and_then_read_from_the_environment(cli, source, monkeypatch):
    write_table(source, "t", WEATHER)
    url = parse_url(source)
    password = "s3cr@t/pw"
    url_with_password = url.set(username=url.database, password=password).render_as_string(hide_password=False)
    accounts = [f"'{url.database}'@'{host}'" for host in ("localhost", "%")]
    for account in accounts:
        run_sql(source, f"GRANT SELECT ON {url.database}.* TO {account} IDENTIFIED BY '{password}'")
    try:
        outputs = [
            cli("train", "m", "--source", url_with_password, *TABLE_ARGUMENTS, "--json"),
            cli("train", "m", status=1),
        ]
        for output in outputs:
            assert "RULEWOOD_SOURCE_PASSWORD" in str(output)
        outputs.append(cli("sources", "add", "shop", url_with_password, "--password-env", "SHOP_PASSWORD", "--json"))
        assert "SHOP_PASSWORD, which is not set" in cli("train", "m", "--source", "shop", *TABLE_ARGUMENTS, status=1)

        monkeypatch.setenv("RULEWOOD_SOURCE_PASSWORD", password)
        outputs.append(cli("train", "m", "--json"))
        monkeypatch.setenv("SHOP_PASSWORD", password)
        outputs.append(cli("train", "m", "--source", "shop", *TABLE_ARGUMENTS, "--json"))
    finally:
        run_sql(source, f"DROP USER {', '.join(accounts)}")
    assert "s3cr" not in str(outputs)
    assert Path("rulewood.db").exists()
    for path in Path().iterdir():
        assert b"s3cr" not in path.read_bytes()


def test_missing_driver_error_names_the_package(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    assert 'pip install "pymysql"' in cli("train", "m", "--source", "mariadb://127.0.0.1/d", *TABLE_ARGUMENTS, status=1)


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["postgresql://me:S3cret@db/shop"], 2),
        (["--source", "host=db password=S3cret"], 1),
        (["--source", "Server=db;Pwd=S3cret;"], 1),
    ],
    ids=str,
)
def test_password_in_an_invalid_argument_is_not_echoed(cli, arguments, exit_code):
    assert "S3cret" not in cli("train", "m", *arguments, "--target", "y", status=exit_code)


def test_file_source_clears_the_table_of_the_spec(cli):
    write_table("sqlite:///s.db", "t", WEATHER)
    cli("train", "m", *TRAIN_ARGUMENTS)
    pd.DataFrame(WEATHER).to_csv("t.csv", index=False)
    Path("m.toml").write_text(cli("spec", "m"))
    assert cli("train", "m", "--spec", "m.toml", "--source", "t.csv", "--json")["spec"]["table"] is None


@pytest.mark.parametrize(
    ("tables", "expected_algorithm"),
    [
        ("", "tuned"),
        ('[fields]\nx = "number"\n', "c45"),
        ('[fields]\nx = "number"\n[options]\nalgorithm = "tuned"\n', "tuned"),
    ],
)
def test_printed_spec_without_an_algorithm_keeps_c45(tmp_path, tables, expected_algorithm):
    spec_path = tmp_path / "spec.toml"
    spec_path.write_text(f'source = "rows.csv"\ntarget = "y"\n{tables}')
    assert Spec.from_toml(spec_path).options.algorithm == expected_algorithm
