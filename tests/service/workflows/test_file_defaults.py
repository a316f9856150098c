"""What training infers from a file, and what later commands reuse from it."""

import csv
from pathlib import Path

import pytest


def write_rows(filename, header, rows, encoding="utf-8"):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    Path(filename).write_text("\n".join(filter(None, lines)) + "\n", encoding)


def train_key(cli, header, rows, *options):
    write_rows("t.csv", header, rows)
    cli("train", "m", "--source", "t.csv", "--target", "y", *options)
    return cli("spec", "m", "--json")["options"]["key"]


def read_decisions(cli, filename):
    cli("score", "m", "--source", filename, "--output", "out.csv")
    return [row["decision"] for row in csv.DictReader(Path("out.csv").read_text("utf-8").splitlines())]


@pytest.mark.parametrize("key_format", ["APP-{}", "{}", "{:06d}"])
def test_sole_unique_identifier_becomes_the_key(cli, key_format):
    rows = [(index, key_format.format(900 + index), index % 3, index % 10, index % 10 > 4) for index in range(30)]
    assert train_key(cli, "RowNumber,application_no,branch_id,amount,y", rows) == ["application_no"]
    cli("decide", "m", f'{{"application_no": "{key_format.format(7)}", "amount": 9}}')
    (logged,) = cli("decisions", "--key", key_format.format(7), "--json")
    assert logged["record"]["application_no"] == key_format.format(7)
    cli("retrain", "m", status=4)


@pytest.mark.parametrize(
    ("header", "second_ids", "options"),
    [
        ("id,order_no,amount,y", range(30), ()),
        ("index,order_no,amount,y", [0, *range(29)], ()),
        ("index,order_no,amount,y", ["", *range(29)], ()),
        ("index,order_no,amount,y", range(30), ("--ignore", "order_no")),
        ("index,card_number,amount,y", range(30), ()),
    ],
)
def test_key_is_not_guessed(cli, header, second_ids, options):
    rows = [(index, second_id, index % 10, index % 10 > 4) for index, second_id in enumerate(second_ids)]
    assert train_key(cli, header, rows, *options) == []


def test_scoring_reuses_the_header_row_only_if_it_is_needed(cli):
    rows = [(size, "red", "yes" if size > 5 else "no") for size in (1, 2, 3, 7, 8, 9)]
    write_rows("t.data", "", rows)
    write_rows("named.csv", "column_1,column_2,column_3", rows)
    cli("train", "m", "--source", "t.data", "--header-row", "0", "--target", "column_3")
    assert read_decisions(cli, "t.data") == read_decisions(cli, "named.csv") == [row[2] for row in rows]


def test_scoring_reuses_the_encoding_unless_the_file_is_unicode(cli):
    rows = [("север", "yes"), ("юг", "no")] * 4
    write_rows("t.csv", "region,y", rows, "cp1251")
    write_rows("unicode.csv", "region,y", rows)
    cli("train", "m", "--source", "t.csv", "--encoding", "cp1251", "--target", "y")
    assert read_decisions(cli, "t.csv") == read_decisions(cli, "unicode.csv") == [row[1] for row in rows]


def test_evaluation_says_that_no_label_was_seen_in_training(cli):
    rows = [(dose, "mild" if dose > 4 else "clear") for dose in range(10)]
    write_rows("t.csv", "dose,y", rows)
    write_rows("test.csv", "dose,y", [(dose, f"{label}.") for dose, label in rows])
    cli("train", "m", "--source", "t.csv", "--target", "y")
    message = cli("evaluate", "m", "--source", "test.csv", status=1)
    assert 'No label in "y" was seen in training' in message
    assert '"mild."' in message
