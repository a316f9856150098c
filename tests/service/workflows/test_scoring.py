"""Batch scoring and evaluation of tables and files."""

import csv
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from rulewood_service.outputs.csv_file import CsvOutput
from rulewood_service.sources import relation
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from tests.support import (
    WEATHER,
    convert_to_records,
    generate_random_columns,
    run_sql,
    train_from_columns,
    train_from_source,
    write_table,
)


def read_output_rows():
    with Path("out.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("missing", ["route", "blend"])
def test_batch_scores_equal_single_decisions_for_every_input_and_output(cli, source, missing, monkeypatch):
    monkeypatch.setattr(relation, "_CELLS_PER_BATCH", 900)
    columns = {"id": [2**53 + i for i in range(600)]} | generate_random_columns(7, row_count=600, missing_fraction=0.2)
    write_table(source, "t", columns, key="id")
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    train_from_source(source, "t", "y", missing=missing)
    with Store() as store:
        results = [result for result, _ in ModelCache(store).load("m", None).decide_batch(convert_to_records(columns))]
    expected = [
        (row_id, result["decision"], result["confidence"], result["rule"]["id"], 1, result["risk"])
        for row_id, result in zip(columns["id"], results, strict=True)
    ]

    assert cli("score", "m", "--source", source, "--table", "t", "--into", "scores", "--json")["rows"] == 600
    assert run_sql(source, "SELECT * FROM scores ORDER BY id") == expected
    for source_arguments in ([source, "--query", "SELECT * FROM t ORDER BY id"], ["t.csv"]):
        cli("score", "m", "--source", *source_arguments, "--output", "out.csv")
        output_rows = read_output_rows()
        assert list(output_rows[0]) == ["id", "decision", "confidence", "rule_id", "version", "risk"]
        assert [list(row.values()) for row in output_rows] == [list(map(str, row)) for row in expected]
    first_record = convert_to_records(columns)[0]
    assert cli("decide", "m", json.dumps(first_record), "--json")["rule"]["id"] == results[0]["rule"]["id"]


def test_unreadable_rows_are_reported_by_key_and_field(cli):
    train_from_columns(WEATHER, "play")
    Path("new.csv").write_text("ref,Outlook,humidity,windy\nA,sunny,80,true\nB,sunny,damp,true\nC,foggy,,maybe\n")
    summary = cli("score", "m", "--source", "new.csv", "--key", "ref", "--output", "out.csv", "--json")
    assert [(error["key"], error["field"]) for error in summary["errors"]] == [
        ({"ref": "B"}, "humidity"),
        ({"ref": "C"}, "windy"),
    ]
    assert [(row["ref"], row["decision"], "damp" in row["error"]) for row in read_output_rows()] == [
        ("A", "no", False),
        ("B", "", True),
        ("C", "", False),
    ]


def test_file_columns_are_parsed_with_the_model_field_types(cli):
    train_from_columns({"code": ["1.10", "1.1", "NA"] * 3, "y": list("abc") * 3}, "y", nominal="code")
    Path("new.csv").write_text("code,other\n1.10,x\n1.1,x\nNA,x\n")
    cli("score", "m", "--source", "new.csv", "--output", "out.csv")
    assert [(row["row"], row["decision"]) for row in read_output_rows()] == [("1", "a"), ("2", "b"), ("3", "c")]


def test_file_keys_are_preserved_and_an_invalid_cell_fails_only_its_row(cli):
    columns = {"amount": [100, 2000] * 6, "day": ["2024-03-01"] * 6 + ["2024-03-02"] * 6, "y": list("ababab" + "c" * 6)}
    train_from_columns(columns, "y")
    rows = ['1.10,"$1,500",2024-03-01T23:30:00-05:00', "NA,$20,1 Mar 2024", "+49151,TBD,2024-03-01"]
    Path("new.csv").write_text("ref,amount,day,unused\n" + "".join(f"{row},03/04/2024\n" for row in rows))
    cli("score", "m", "--source", "new.csv", "--key", "ref", "--output", "out.csv")
    assert [(row["ref"], row["decision"]) for row in read_output_rows()] == [("1.10", "b"), ("NA", "a"), ("+49151", "")]


def test_ambiguous_file_uses_the_read_options_of_the_training_file(cli):
    Path("t.tsv").write_text("amount\ty\n" + "1.200\thigh\n900\tlow\n" * 5)
    cli("train", "m", "--source", "t.tsv", "--target", "y", "--decimal", "comma")
    assert cli("evaluate", "m", "--source", "t.tsv", "--json")["evaluation"]["accuracy"] == 1


def test_failed_csv_write_preserves_the_existing_file():
    Path("out.csv").write_text("existing")
    failing_batches = (pa.record_batch({"a": [1 / divisor]}) for divisor in (1, 0))
    with pytest.raises(ZeroDivisionError):
        CsvOutput(Path("out.csv")).write({"a": "float"}, failing_batches)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "existing")]


def test_csv_output_escapes_spreadsheet_formulas(cli):
    columns = {"=k": ["@a", "+b", "-c", "\td", "-5", " =e"], "x": [1, 2] * 3, "y": ["=1+1", "ok"] * 3}
    write_table("sqlite:///s.db", "t", columns)
    train_from_source("s.db", "t", "y", key="=k")
    cli("score", "m", "--source", "s.db", "--table", "t", "--output", "out.csv")
    assert [row["'=k"] for row in read_output_rows()] == ["'@a", "'+b", "'-c", "'\td", "-5", "' =e"]
    assert read_output_rows()[0]["decision"] == "'=1+1"


@pytest.mark.parametrize("classes", [[False, True], [3, 4], [0.5, 1.5], ["01", "1"]], ids=str)
def test_decision_column_has_the_type_of_the_target(cli, source, classes):
    write_table(source, "t", {"x": [1, 2] * 3, "y": classes * 3})
    train_from_source(source, "t", "y")
    cli("score", "m", "--source", source, "--table", "t", "--into", "scores")
    decisions = [row.decision for row in run_sql(source, "SELECT * FROM scores")]
    assert decisions == classes * 3
    # SQLite and MariaDB store a boolean as an integer.
    assert isinstance(classes[0], type(decisions[0]))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--table", "t"], "either --output"),
        (["--table", "t", "--into", "T", "--replace"], "overwrite the source"),
        (["--table", "t", "--into", "existing_table"], "--replace"),
        (["--query", "SELECT * FROM t", "--into", "t", "--replace"], "does not hold scores"),
        (["--table", "t", "--into", "postgresql://me:secret@db/shop"], "--into-database"),
        (["--query", "SELECT outlook, windy, 'x' AS humidity FROM t", "--output", "out.csv"], "No row could be"),
        (["--table", "t", "--into", "rulewood_rules", "--replace"], "the store's"),
        (["--table", "t", "--output", "s.db"], "must end in .csv"),
        (["--table", "t", "--output", "out.csv", "--key", "nope"], 'no column "nope"'),
        (["--query", "SELECT outlook, windy FROM t", "--output", "out.csv"], 'test "humidity"'),
        (
            [
                "--query",
                "SELECT *, ABS(-9223372036854775807 - (rowid > 12)) AS k FROM t",
                "--key",
                "k",
                "--output",
                "out.csv",
            ],
            "overflow",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_failed_scoring_modifies_no_file(cli, arguments, expected_message, monkeypatch):
    monkeypatch.setattr(relation, "_CELLS_PER_BATCH", 10)
    write_table("sqlite:///s.db", "t", WEATHER)
    write_table("sqlite:///s.db", "existing_table", WEATHER)
    train_from_source("s.db", "t", "play")
    Path("out.csv").write_text("existing")
    contents_before = {path: path.read_bytes() for path in Path().iterdir()}
    assert expected_message in cli("score", "m", "--source", "s.db", *arguments, status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents_before


def test_evaluating_the_training_table_reproduces_the_stored_statistics(cli, source):
    write_table(source, "t", generate_random_columns(2, row_count=1200, missing_fraction=0.1))
    report = train_from_source(source, "t", "y", holdout=0).report
    summary = cli("evaluate", "m", "--source", source, "--table", "t", "--json")
    assert summary["evaluation"] == report.evaluation.model_dump(mode="json") | {"method": "table"}
    expected = {rule["id"]: rule["training"] | {"pessimistic_error": None} for rule in cli("rules", "m", "--json")}
    assert {rule["id"]: rule["figures"] for rule in summary["rules"]} == expected


def test_evaluation_counts_unseen_classes_as_errors_and_skips_unlabelled_and_invalid_rows(cli):
    train_from_columns(WEATHER, "play")
    rows = ["overcast,1,true,YES", "overcast,1,true,maybe", "overcast,1,true,", "sunny,x,true,no"]
    Path("new.csv").write_text("\n".join(["outlook,humidity,windy,Play", *rows]))
    summary = cli("evaluate", "m", "--source", "new.csv", "--json")
    assert (summary["rows"], summary["skipped_rows"], summary["unreadable_rows"]) == (4, 1, 1)
    assert summary["evaluation"]["accuracy"] == 0.5
    assert "1 of 2 correct" in cli("evaluate", "m", "--source", "new.csv")
    Path("new.csv").write_text("outlook,humidity,windy\nsunny,1,true\n")
    assert 'no column "play"' in cli("evaluate", "m", "--source", "new.csv", status=1)
