"""Run each page's rulewood and curl commands in order, on the tables and models that the manual refers to."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import time_machine

from rulewood_service.app import create_app
from tests.support import WEATHER, create_test_client, open_transaction, train_from_columns, train_from_source

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
# Excludes the commands that run indefinitely or need a cluster.
COMMAND_PATTERN = re.compile(r"^(?:\w+=\S+ )?(?:curl|echo|rulewood (?!serve|worker))(?!.*--cluster).*", re.MULTILINE)
STORE_URLS = {"$STAGING": "sqlite:///rulewood.db", "$PRODUCTION": "sqlite:///production.db"}


def extract_commands(page):
    shell_blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    return COMMAND_PATTERN.findall("".join(shell_blocks))


def send_curl_request(words, api_key):
    """Send the request of a tokenised curl command to an in-process application."""
    option_values = dict(pairwise(words))
    url = next(word for word in words if word.startswith("http"))
    path = "/" + url.split("/", 3)[3]
    body = option_values.get("-d")
    if "--data-binary" in option_values:
        body = Path(option_values["--data-binary"].removeprefix("@")).read_bytes()
    headers = {}
    if "$KEY" in option_values.get("-H", ""):
        headers["Authorization"] = f"Bearer {api_key}"
    with create_test_client(create_app()) as client:
        return client.request("POST" if body else "GET", path, content=body, headers=headers)


def run_rulewood_command(cli, words):
    """Run a tokenised rulewood command, with any redirection of its output, and return the output."""
    arguments = words[1:]
    output_path = None
    if words[-2] == ">":
        arguments = words[1:-2]
        output_path = Path(words[-1])
    # The example data never changes, so retraining exits with status 4.
    expected_status = 4 if arguments[0] == "retrain" else 0
    output = cli(*arguments, status=expected_status)
    if output_path:
        output_path.write_text(output)
    return output


@pytest.fixture
def example_data(cli, monkeypatch):
    """Create the tables, files, models and logged decision that the examples use."""
    ids = np.arange(400)
    customers = pd.DataFrame(
        {"id": ids, "plan": np.where(ids % 3, "basic", "plus"), "months": ids % 20, "income": ids % 7}
    )
    customers["signed_up"] = (np.datetime64("2024-01-01") + ids).astype(str)
    customers["churned"] = np.where(customers["months"] < 6, "yes", "no")
    with open_transaction("sqlite:///shop.db") as connection:
        customers.to_sql("customers", connection, index=False)
        customers.assign(closed_at="2025-04-01").to_sql("outcomes", connection, index=False)
    with open_transaction("sqlite:///rulewood-demo.db") as connection:
        loans = customers.assign(outcome=customers["churned"].map({"yes": "default", "no": "repaid"}))
        loans.drop(columns="churned").to_sql("synthetic_loans", connection, index=False)
    for name in ("customers", "new-customers", "last-month"):
        customers.to_csv(f"{name}.csv", index=False)
        customers.to_excel(f"{name}.xlsx", index=False, engine="xlsxwriter")
    formatted_loans = {"rate": [f"{index / 10}%" for index in ids], "amount": [f"${index * 20:,}" for index in ids]}
    formatted_loans |= {"issued": [f"6/{index % 28 + 1}/2024" for index in ids], "defaulted": ids > 300}
    pd.DataFrame(formatted_loans).to_csv("loans.csv", index=False)
    train_from_columns(WEATHER, "play", "weather")
    train_from_source("sqlite:///shop.db", "customers", "churned", "churn", key="id")
    train_from_source("sqlite:///rulewood-demo.db", "synthetic_loans", "outcome", "loans", key="id")
    with time_machine.travel("2025-02-01"):
        cli("decide", "churn", '{"id": 17, "months": 3}')
    monkeypatch.setenv("SHOP_PASSWORD", "unused")


def test_shell_examples_are_discovered():
    assert any(map(extract_commands, PAGES))


@pytest.mark.parametrize("page", [page for page in PAGES if extract_commands(page)], ids=lambda page: page.name)
def test_shell_examples_succeed(example_data, cli, monkeypatch, page):
    commands = extract_commands(page)
    if not any("sources add shop" in command for command in commands):
        cli("sources", "add", "shop", "sqlite:///shop.db")
    last_output = ""
    for command in commands:
        sqlite_command = re.sub(r"postgresql://\S+", "sqlite:///shop.db", command)
        words = shlex.split(sqlite_command, comments=True)
        if "=" in words[0]:
            _, _, store_variable = words.pop(0).partition("=")
            monkeypatch.setenv("RULEWOOD_DATABASE_URL", STORE_URLS[store_variable])
        if words[0] == "echo":
            path = Path(words[-1])
            path.write_text(f"{path.read_text()}{words[1]}\n")
        elif words[0] == "curl":
            assert send_curl_request(words, api_key=last_output.strip()).is_success, command
        else:
            last_output = run_rulewood_command(cli, words)
