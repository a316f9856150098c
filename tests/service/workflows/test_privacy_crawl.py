"""Plant marker values in private columns, and search every route, command and export for them with every role."""

import io
import re
import zipfile
from datetime import date, timedelta
from itertools import product
from random import Random
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts

from rulewood.export import EXPORT_FORMATS
from rulewood_service.app import create_app
from rulewood_service.cli.app import COMMANDS
from rulewood_service.store.keys import KeyRole
from tests.support import create_test_client, load_stored_rules, run_sql, train_from_source, write_table

ROW_COUNT = 400
PRIVATE_COLUMNS = ("id", "income", "savings", "condition", "postcode", "remark", "importance", "seen_on")
MARKER_PATTERN = re.compile(r"planted|731942|1987-", re.IGNORECASE)
# The rules test `income` at 50000, which is not a marker.
LOGGED_RECORD = {
    "id": "planted-key",
    "age": 30,
    "income": 731942,
    "condition": "planted-new",
    "savings": "planted-token",
}
OWN_RECORD = {"age": 70, "income": 1e12, "savings": -1e12, "condition": "other"}
OVERRIDES = ["IF age > 68 AND savings > 5 THEN yes", "IF age > 66 AND condition is not missing THEN no"]

REQUEST_BODIES = {
    "/v1/models/{model}/decide": [{"json": OWN_RECORD}],
    "/v1/models/{model}/decide/batch": [{"json": [OWN_RECORD]}],
    "/v1/models/{model}/explain": [{"json": OWN_RECORD}, {"json": {"age": 30}}],
    "/v1/models/{model}/try": [{"json": OWN_RECORD}, {"json": {"age": 30}}],
    "/v1/models/{model}/edits/preview": [{"json": {"version": 2, "edit": {"overrides": OVERRIDES[::-1]}}}],
    "/v1/models/{model}/actuals": [{"json": {"decision_id": "1", "actual": "no"}}],
    "/models/{model}/try": [{"data": {"field0": "30", "field1": "1e12"}}],
    "/models/{model}/edit": [{"data": {"overrides": "IF age > 40 THEN no"}}],
}
# These commands have no model's data in their output, only change state, or start a process.
UNCRAWLED_COMMANDS = {
    *("demo", "import", "sources", "profile", "publish", "serve", "worker", "actuals", "export", "keys", "webhook"),
    *("approve", "reject", "promote", "rollback", "retrain"),
}


def generate_columns():
    random = Random(0)

    def choose_values(*choices):
        return random.choices(choices, k=ROW_COUNT)

    ages = choose_values(*range(20, 71))
    incomes = choose_values(-731942.0, 50000.0, 60000.0, 9731942.0)
    return {
        "id": [f"planted-{index}" for index in range(ROW_COUNT)],
        "age": ages,
        "income": incomes,
        "savings": ["planted-token", *(f"{random.randrange(1, 40)}731942" for _ in range(ROW_COUNT - 1))],
        "condition": choose_values("planted-a", "PLANTED-A", "planted-b"),
        "postcode": choose_values("00731942", "01731942"),
        "remark": choose_values("planted-c", "planted-d"),
        "importance": choose_values(1731942, 2731942),
        "seen_on": [str(date(1987, 1, 1) + timedelta(days=index % 360)) for index in range(ROW_COUNT)],
        "outcome": ["yes" if age > 60 or income > 50000 else "no" for age, income in zip(ages, incomes, strict=True)],
    }


@pytest.fixture
def rule_id(cli):
    """Create two versions, a logged decision and a failed job, then make columns private. Return the id of a rule."""
    write_table("sqlite:///source.db", "people", generate_columns(), "id")
    options = {"ignore": ["remark"], "weight": "importance", "time": "seen_on"}
    train_from_source("sqlite:///source.db", "people", "outcome", **options)
    cli("edit", "m", *(f"--override={override}" for override in OVERRIDES))
    with create_test_client(create_app()) as client:
        assert client.post("/v1/models/m/decide", json=LOGGED_RECORD).is_success
    run_sql("sqlite:///source.db", "ALTER TABLE people RENAME TO original")
    run_sql("sqlite:///source.db", "CREATE TABLE people AS SELECT * FROM original")
    run_sql("sqlite:///source.db", "UPDATE people SET income = 'planted-text'")
    assert "planted-text" in str(cli("retrain", "m", "--json", status=1))
    run_sql("sqlite:///source.db", "DROP TABLE people")
    run_sql("sqlite:///source.db", "ALTER TABLE original RENAME TO people")
    assert len(MARKER_PATTERN.findall(cli("report", "m"))) >= 5
    cli("settings", "m", *(f"--private={name}" for name in PRIVATE_COLUMNS))
    return load_stored_rules()[0].id


def find_markers(text):
    """Return each marker in `text` with its context."""
    return [text[max(match.start() - 60, 0) : match.end() + 20] for match in MARKER_PATTERN.finditer(text)]


def read_response_text(response):
    if not response.content.startswith(b"PK"):
        return response.text
    with zipfile.ZipFile(io.BytesIO(response.content)) as workbook:
        return "".join(workbook.read(name).decode() for name in workbook.namelist() if "theme" not in name)


def iterate_requests(app, rule_id):
    """Yield the method, URL and arguments of requests to every route. An unknown path parameter raises KeyError."""
    path_values = {"model": "m", "rule_id": rule_id, "node": 0, "decision_id": 1, "id": 1, "version": 2, "name": "x"}
    for route in iter_route_contexts(app.routes):
        for method in (route.methods or set()) - {"HEAD"}:
            url = route.path.format_map(path_values)
            if method != "GET":
                yield from ((method, url, arguments) for arguments in REQUEST_BODIES.get(route.path, [{"json": {}}]))
                continue
            parameters = {"a": 1, "b": 2, "against": 1} if re.search("diff|compare", url) else {}
            formats = [{"format": name} for name in EXPORT_FORMATS] if url.endswith("/export") else [{}]
            versions = [{}, {"version": 2}] if re.search("/m\\b|/decisions/", url) else [{}]
            for query in [parameters | export_format | version for export_format in formats for version in versions]:
                yield method, url, {"params": query}


def test_no_route_returns_a_marker(cli, rule_id):
    keys = {role: cli("keys", "create", role, "--role", role, "--json")["key"] for role in get_args(KeyRole)}
    app = create_app()
    requests = sorted(iterate_requests(app._app, rule_id), key=lambda request: request[0] != "GET")
    leaks = {}
    with create_test_client(app, "192.0.2.1") as client:
        for (method, url, arguments), role in product(requests, keys):
            export_format = arguments.get("params", {}).get("format")
            if role == "admin" and export_format not in (None, "xlsx", "markdown", "dot", "svg"):
                continue  # An admin may download the executable formats, which need the values.
            response = client.request(method, url, headers={"Authorization": f"Bearer {keys[role]}"}, **arguments)
            assert response.status_code < 500, url
            if role == "admin" and (method == "GET" or arguments != {"json": {}}):
                assert response.is_success, (url, arguments, response.text)
            if markers := find_markers(read_response_text(response)):
                leaks[f"{role} {method} {url} {arguments}"] = markers[:3]
    assert len(requests) > 100
    assert leaks == {}


def test_no_command_prints_a_marker(cli, rule_id):
    source_options = ["--source", "sqlite:///source.db", "--table", "people"]
    commands = [
        *([name, "m"] for name in ("versions", "report", "spec", "rules", "why", "drift", "history", "settings")),
        *([name] for name in ("jobs", "models", "decisions", "storage")),
        ["rule", "m", rule_id, "--rows", "5"],
        ["decide", "m", '{"age": 30, "income": 1e12}'],
        ["explain", "m", '{"age": 30}'],
        ["decisions", "1"],
        ["decisions", "1", "--replay", "2"],
        ["evaluate", "m", *source_options],
        ["replay", "m", "2"],
        ["overrides", "m", "--version", "2"],
        ["diff", "m", "1", "2"],
        ["edit", "m", "--override", "IF age < 25 THEN yes", "--preview"],
        ["score", "m", *source_options, "--output", "scores.csv"],
        ["train", "m"],
    ]
    assert {command[0] for command in commands} | UNCRAWLED_COMMANDS == set(COMMANDS)
    outputs = {" ".join(command): cli(*command) for command in commands}
    outputs |= {f"{name} --json": str(cli(name, "m", "--json")) for name in ("report", "rules", "why")}
    assert {command: markers for command, output in outputs.items() if (markers := find_markers(output))} == {}


def test_retraining_reads_the_unmasked_time_window(cli):
    write_table("sqlite:///source.db", "people", generate_columns(), "id")
    train_from_source("sqlite:///source.db", "people", "outcome", time="seen_on")
    cli("settings", "m", "--private", "seen_on")
    run_sql("sqlite:///source.db", "DELETE FROM people WHERE age = 20")
    job = cli("retrain", "m", "--json", status=3)
    assert job["findings"]["contest"]["rows"] > 0
