"""Create a small store with the installed release, and dump it as SQL.

Usage: python -m tests.service.store.released.generate tests/service/store/released/REVISION.sql
"""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path
from random import Random

RECORDS = [{"amount": 900, "channel": "web"}, {"channel": "fax"}, {"channel": "电话", "day": "2024-07-01"}]


def write_orders(row_count):
    rng = Random(0)
    with Path("orders.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "amount", "channel", "day", "review", "minutes"])
        for order_id in range(row_count):
            amount = rng.randrange(1000)
            channel = rng.choice(["web", "shop", "电话"])
            month = rng.randint(1, 9)
            minutes = (month > 5) * 20 + rng.random()
            review = "yes" if channel == "web" and amount > 700 else "no"
            amount_cell = amount if order_id % 9 else ""
            writer.writerow([order_id, amount_cell, channel, f"2024-0{month}-01", review, minutes])


def run_cli(*arguments):
    executable = Path(sys.executable).with_name("rulewood")
    process = subprocess.run([executable, *arguments, "--json"], capture_output=True)
    assert process.returncode in (0, 3), process.stderr
    return json.loads(process.stdout)


def populate_store(has_jobs):
    write_orders(200)
    source_flags = ["--source", "orders.csv", "--key", "id", "--holdout", "0.3"]
    band_flags = ["--band", "pass=0", "--band", "refer=0.5"]
    run_cli("train", "review", *source_flags, "--target", "review", "--ignore", "minutes", *band_flags)
    run_cli("train", "minutes", *source_flags, "--target", "minutes", "--missing", "surrogate", "--max-depth", "2")

    first_rule_id = run_cli("rules", "review")[0]["id"]
    edit_flags = ["--override", "IF channel = fax THEN yes", "--outcome", f"{first_rule_id}=yes"]
    run_cli("edit", "review", *edit_flags, "--reason", "New channel")
    run_cli("approve", "review", "2")
    run_cli("promote", "review", "2")
    override_id = run_cli("rules", "review", "--only", "overrides")[0]["id"]
    run_cli("rule", "review", override_id, "--comment", "Checked", "--mark", "reviewed")

    run_cli("settings", "review", "--private", "day", "--label", "amount=A large order")
    run_cli("sources", "add", "shop", "postgresql://analyst@localhost/shop")
    run_cli("keys", "create", "checkout", "--role", "decide")
    for record_id, record in enumerate(RECORDS):
        for model_name in ("review", "minutes"):
            run_cli("decide", model_name, json.dumps({"id": record_id, **record}))
    if has_jobs:
        run_cli("actuals", "review")
        run_cli("drift", "review")
        run_cli("settings", "review", "--schedule", "0 3 * * *", "--retention-days", "36500")
        write_orders(240)
        run_cli("retrain", "review")


def main():
    output_path = Path(sys.argv[1]).resolve()
    os.environ |= {"RULEWOOD_DATABASE_URL": "sqlite:///store.db", "LOGNAME": "analyst"}
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        populate_store(has_jobs=output_path.stem > "0001")
        with closing(sqlite3.connect("store.db")) as connection:
            dump = "\n".join(connection.iterdump())
    output_path.write_text(dump.replace(directory, "/data") + "\n", "utf-8")


if __name__ == "__main__":
    main()
