"""The command line: JSON and text output, errors, documentation and import cost."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

from rulewood_service.cli.app import COMMANDS
from rulewood_service.cli.retrain import EXIT_STATUSES
from tests.support import WEATHER, generate_random_columns, write_table

MANUAL_PATH = Path(__file__).parents[3] / "docs" / "command-line.md"
SOURCE_URL = "sqlite:///source.db"
TABLE_ARGUMENTS = ["--table", "t", "--target", "play"]
TRAIN_COMMAND = ["train", "weather", "--source", SOURCE_URL, *TABLE_ARGUMENTS]
SUNNY_JSON = '{"outlook": "sunny", "humidity": 80}'


@pytest.fixture(autouse=True)
def weather_table(tmp_path):
    write_table(f"sqlite:///{tmp_path / 'source.db'}", "t", WEATHER)


def list_imported_modules(program):
    """Run `program` in a new interpreter, and return the names in its `sys.modules`."""
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    return subprocess.check_output(command, text=True).split()


def test_model_lifecycle_with_json_output(cli):
    first_version = cli(*TRAIN_COMMAND, "--json")
    assert first_version.items() >= {"model": "weather", "version": 1, "rules": 5, "live": True}.items()
    options = ["--ignore", "outlook", "--ignore", "windy", "--holdout", "0", "--missing", "blend"]
    second_version = cli(*TRAIN_COMMAND, *options, "--json")
    assert (second_version["version"], second_version["live"]) == (2, False)
    assert second_version["spec"]["options"]["ignore"] == ["outlook", "windy"]
    notes = second_version["report"]["notes"]
    assert cli("report", "weather", "--version", "2", "--json") | {"notes": notes} == second_version

    last_rule = cli("rules", "weather", "--json")[-1]
    assert cli("decide", "weather", SUNNY_JSON, "--json")["rule"]["id"] == last_rule["id"]
    assert cli("decide", "weather", SUNNY_JSON, "--version", "2", "--json")["decision_id"] == "2"

    assert cli("promote", "weather", "2", "--reason", "simpler", "--by", "analyst", "--json")["version"] == 2
    assert cli("models", "--json")[0]["live_version"] == 2
    assert cli("rollback", "weather", "--json")["version"] == 1
    versions = cli("versions", "weather", "--json")
    assert [version["live"] for version in versions] == [True, False]
    assert versions[1]["history"][0].items() >= {"made_by": "analyst", "reason": "simpler"}.items()


def test_text_output_shows_metrics_rules_and_tree(cli, monkeypatch):
    report = cli(*TRAIN_COMMAND)
    for expected in ("5 rules", "cross-validation", "Baseline 64.3%", "Recall", "Decided no", "Importance"):
        assert expected in report
    assert "3 of 3 correct, 100.0% (44%-100%), covers 21.4%, lift 2.80" in cli("rules", "weather")
    assert '"humidity" <= 75' in cli("rules", "weather", "--where")
    assert "└─ outlook = sunny  node 5\n   ├─ humidity <= 75 → yes  17.9% expected rate of play = no" in cli(
        "rules", "weather", "--tree"
    )
    assert [rule["training"]["rows"] for rule in cli("rules", "weather", "--top", "2", "--json")] == [4, 3]
    assert "weather" in cli("models")
    assert "goes live at once" in cli("versions", "weather")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b'{"outlook": "sunny"}')))
    assert "humidity is missing" in cli("decide", "weather", "-")


def test_large_table_reports_holdout_metrics(cli):
    write_table(SOURCE_URL, "big", generate_random_columns(0, row_count=1500))
    assert "held-out rows" in cli("train", "m", "--source", SOURCE_URL, "--table", "big", "--target", "y")
    assert "held out" in cli("rules", "m")


def test_markup_and_control_characters_in_data_are_escaped(cli):
    write_table(SOURCE_URL, "markup", {"[red]c": ["\x1b[2J", "[/b]"] * 3, "y": ["[bold]:smile:", "\x07"] * 3})
    output = cli("train", "m", "--source", SOURCE_URL, "--table", "markup", "--target", "y")
    output += cli("rules", "m", "--where")
    output += cli("rules", "m", "--tree")
    output += cli("decide", "m", '{"[red]c": "\\u001b[2J"}')
    assert "[bold]:smile:" in output
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_message"),
    [
        (["rules", "wether"], 1, 'Did you mean "weather"'),
        (["rules", "weather", "--version", "9"], 1, "only version 1"),
        (["decide", "weather", "{outlook: sunny}"], 1, "not valid JSON"),
        (["decide", "weather", '{"humidity": "x"}'], 1, '"humidity" must be'),
        (["rollback", "weather"], 1, "nothing to roll back to"),
        (["edit", "weather", "--outcome", "yes"], 1, '--outcome takes RULE_ID=OUTCOME, got "yes"'),
        (["edit", "weather", "--threshold", "humidity=70"], 1, 'got "humidity"'),
        (["settings", "weather", "--label", "windy"], 1, '--label takes FIELD=WORDS, got "windy"'),
        (["serve", "--host", "example.test"], 1, "only on loopback"),
        (["train", "a/b", "--source", SOURCE_URL, *TABLE_ARGUMENTS], 1, "cannot name a model"),
        ([*TRAIN_COMMAND, "--holdout", "20"], 2, "holdout cannot be '20'"),
        ([*TRAIN_COMMAND, "--algorithm", "magic"], 2, "c45"),
        (["train", "weather", "--source", "mariadb://127.0.0.1/", *TABLE_ARGUMENTS], 1, "names no database"),
        (["train", "weather", "--source", "mariadb://127.0.0.1/d?useSSL=false", *TABLE_ARGUMENTS], 1, "useSSL"),
        (["train", "weather", "--source", SOURCE_URL, "--table", "t"], 1, "--target"),
        (["trian"], 2, "train"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_message_names_the_cause(cli, arguments, exit_code, expected_message):
    cli(*TRAIN_COMMAND)
    assert expected_message in cli(*arguments, status=exit_code)
    assert expected_message in cli(*arguments, "--json", status=exit_code)["error"]


@pytest.mark.parametrize(
    "timestamp",
    ["2024-02-29T24:00", "2024-02-29 24:00:00Z", "2024-02-29T24", "20240229T2400", "2024-W09-4T24:00", "2024W09T24"],
)
def test_time_options_refuse_hour_24(cli, timestamp):
    cli(*TRAIN_COMMAND)
    assert "--at must be a timestamp" in cli("history", "weather", "--at", timestamp, status=1)
    for option in ("since", "until"):
        assert f"{option} cannot be '{timestamp}'" in cli("decisions", f"--{option}", timestamp, status=2)


@pytest.mark.parametrize(
    "timestamp",
    ["2424-02-24", "24240224", "2424-02-24T00:24:24", "2424-02-24 23:59+02:00", "24240224T0024Z", "2424-W24-4T00"],
)
def test_history_accepts_every_iso_8601_form(cli, timestamp):
    cli(*TRAIN_COMMAND)
    [promotion] = cli("history", "weather", "--at", timestamp, "--json")
    assert promotion["version"] == 1


def test_commands_on_existing_models_do_not_create_a_store(cli):
    assert cli("models", "--json") == []
    for arguments in (
        ["rules", "m"],
        ["versions", "m"],
        ["decide", "m", "{}"],
        ["promote", "m", "1"],
        ["rollback", "m"],
    ):
        assert "no store" in cli(*arguments, status=1)
    assert not Path("rulewood.db").exists()


def test_retrain_help_lists_the_exit_statuses(cli):
    help_text = " ".join(cli("retrain", "--help").split())
    for job_status, exit_status in EXIT_STATUSES.items():
        assert f"{exit_status} {job_status}" in help_text
    assert "Exit status" not in cli("--help")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented(cli, command):
    manual = MANUAL_PATH.read_text()
    subcommand = {"sources": ["add"], "keys": ["create"]}.get(command, [])
    help_tokens = cli(command, *subcommand, "--help").split()
    options = {token for token in help_tokens if token.startswith("--") and token[-1].isalpha()}
    assert "--json" in options
    undocumented = [name for name in (f"rulewood {command}", *options) if name not in manual]
    assert undocumented == []


@pytest.mark.parametrize(
    ("arguments", "slow_modules"),
    [
        (["--help"], {"numpy", "pydantic", "sqlalchemy"}),
        (["decide", "weather", SUNNY_JSON], {"numba", "alembic", "fastapi", "pyarrow"}),
    ],
)
def test_lightweight_commands_skip_slow_imports(cli, arguments, slow_modules):
    cli(*TRAIN_COMMAND)
    program = f"from rulewood_service.cli import main; assert main({arguments!r}) == 0"
    assert slow_modules.isdisjoint(list_imported_modules(program))


def test_server_does_not_import_numba_or_pyarrow():
    program = "import rulewood_service.cli.serve; from rulewood_service.app import create_app; create_app()"
    assert {"numba", "pyarrow"}.isdisjoint(list_imported_modules(program))
