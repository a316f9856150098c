"""A file that is read directly must give the same results as its import into SQLite."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rulewood.data import column_builder, columns
from rulewood_service.sources.files.reader import ColumnHints
from rulewood_service.spec import Source
from rulewood_service.store.database import LazyStore, Store
from rulewood_service.workflows.datasets.loader import open_source, resolve_source
from rulewood_service.workflows.progress import NULL_PROGRESS
from rulewood_service.workflows.scoring.samples import sample_rows
from tests.support import load_stored_rules, run_sql

ROW_COUNT = 1_200


@pytest.fixture(autouse=True)
def imported_file(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(ROW_COUNT) * 7 - 2**55,
            "ref": [f"r{index}" for index in range(ROW_COUNT)],
            "count": pd.array(rng.integers(9, size=ROW_COUNT), "Int64"),
            "amount": rng.normal(size=ROW_COUNT).round(2),
            "flag": rng.choice(["true", "false"], ROW_COUNT),
            "color": rng.choice(["red", "Red", "blue", "O'Neil"], ROW_COUNT),
            "day": np.datetime64("2024-01-01") + rng.integers(300, size=ROW_COUNT),
            "seen": np.datetime64("2024-01-01", "ms") + rng.integers(10**7, size=ROW_COUNT) * 500,
        }
    )
    signals = [frame["count"] > 4, frame.amount > 0, frame.flag == "true", frame.color == "blue"]
    signals += [frame.day > "2024-06-01", frame.seen > "2024-02-01"]
    labels = np.where(np.sum(signals, axis=0) > 2, "high", "low")
    frame.iloc[:, 2:] = frame.iloc[:, 2:].mask(rng.random((ROW_COUNT, 6)) < 0.05)
    frame.assign(y=labels).to_csv("t.csv", index=False)
    cli("import", "t.csv", "--into", "s.db", "--table", "t")


@pytest.mark.parametrize("arguments", [[], ["--key", "id"], ["--key", "ref", "--key", "color"]])
def test_file_and_imported_table_give_the_same_version(cli, arguments):
    for _ in range(2):  # The second version is read with the kinds of the first.
        cli("train", "file", "--source", "t.csv", "--target", "y", "--algorithm", "c45", *arguments)
        cli("train", "m", "--source", "s.db", "--table", "t", "--target", "y", "--algorithm", "c45", *arguments)
    file_rules, table_rules = (
        [(rule.id, rule.training, rule.holdout, rule.where) for rule in load_stored_rules(name)]
        for name in ("file", "m")
    )
    assert file_rules == table_rules
    with Store() as store:
        [(fingerprint_count,)] = run_sql(
            str(store.engine.url), "SELECT COUNT(DISTINCT fingerprint) FROM rulewood_versions"
        )
        assert fingerprint_count == 1
        rule_id = max(load_stored_rules(), key=lambda rule: rule.training.rows).id
        file_rows = sample_rows(store, "file", None, rule_id, 5)
        assert len(file_rows) == 5
        assert file_rows == sample_rows(store, "m", None, rule_id, 5)


def test_timestamp_arrays_equal_the_parsed_text(monkeypatch):
    for module in (column_builder, columns):
        monkeypatch.setattr(module, "MAX_CATEGORIES", 100)
    results = []
    for source in (Source(source="t.csv"), Source(source="s.db", table="t")):
        with (
            LazyStore() as store,
            open_source(resolve_source(store, source.source), source, ColumnHints(), NULL_PROGRESS) as rows,
        ):
            *_, column, _ = rows.read_columns((), {"seen": "timestamp"}, (), lambda row_count: None)[0]
        results.append((column.kind, column.numbers, column.text_patterns))
    np.testing.assert_equal(*results)


def test_scoring_does_not_import_numba(cli):
    cli("train", "m", "--source", "t.csv", "--target", "y", "--algorithm", "c45")
    program = """
import sys
from rulewood_service.cli import main
assert main(["score", "m", "--source", "t.csv", "--output", "out.csv"]) == 0
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
