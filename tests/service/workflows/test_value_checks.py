"""Scoring a source that writes a field's values differently than its training data did."""

import csv
from pathlib import Path

import pytest
import xlsxwriter

from rulewood.core import Field
from rulewood_service.cli import main
from rulewood_service.sources.files.reader import ColumnHints, TableFile
from rulewood_service.spec import ReadOptions
from tests.library.data.notation_samples import CLASSES, ROW_COUNT
from tests.service.sources.test_source_notations import score_csv, train_from_csv, write_csv

FRACTIONS = [row / 64 for row in range(ROW_COUNT)]
IMPORT_ARGUMENTS = ("--into", "sqlite:///data.db", "--table", "t", "--replace")
TABLE_ARGUMENTS = ("sqlite:///data.db", "--table", "t")


def write_workbook(numbers, number_format):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["x", "y"])
        sheet.write_column("A2", numbers, workbook.add_format({"num_format": number_format}))
        sheet.write_column("B2", CLASSES)


def score_source(cli, *source_arguments):
    cli("score", "m", "--source", *source_arguments, "--output", "scores.csv")
    return [row["decision"] for row in csv.DictReader(Path("scores.csv").read_text("utf-8-sig").splitlines())]


@pytest.mark.parametrize("maximum", [0.8, 1.17, 12, 120])
def test_field_of_fractions_reads_a_percent_workbook_as_stored(cli, maximum):
    numbers = [*FRACTIONS[:-1], maximum]
    train_from_csv(cli, numbers)
    write_workbook(numbers, "0%")
    assert score_source(cli, "t.xlsx") == CLASSES


def test_single_large_percentage_does_not_rescale_a_column(cli):
    train_from_csv(cli, [row / 8 for row in range(ROW_COUNT)])
    write_csv("new.csv", ["1%", "2%", "3%", "90%"])
    assert "percentages or fractions" in cli("score", "m", "--source", "new.csv", "--output", "x.csv", status=1)


@pytest.mark.parametrize("factor", [1, 100])
def test_import_keeps_the_scale_of_the_replaced_table(cli, factor):
    train_from_csv(cli, [number * factor for number in FRACTIONS])
    cli("import", "train.csv", *IMPORT_ARGUMENTS)
    write_workbook([*FRACTIONS[:-1], 0.9], "0%")
    cli("import", "t.xlsx", *IMPORT_ARGUMENTS)
    assert score_source(cli, *TABLE_ARGUMENTS) == CLASSES


def test_import_refuses_percentages_that_fit_neither_scale(cli):
    write_csv("old.csv", [*FRACTIONS[:-1], 12])
    cli("import", "old.csv", *IMPORT_ARGUMENTS)
    write_workbook(FRACTIONS, "0%")
    assert "drop the table" in cli("import", "t.xlsx", *IMPORT_ARGUMENTS, status=1)


@pytest.mark.parametrize(("factor", "message"), [(100, "100 times too large"), (0.01, "100 times too small")])
def test_column_on_another_scale_is_refused(cli, factor, message):
    numbers = [number + 0.25 for number in FRACTIONS]
    train_from_csv(cli, numbers)
    write_csv("new.csv", [number * factor for number in numbers])
    cli("import", "new.csv", *IMPORT_ARGUMENTS)
    assert message in cli("score", "m", "--source", *TABLE_ARGUMENTS, "--output", "x.csv", status=1)
    assert not Path("x.csv").exists()
    assert message in cli("evaluate", "m", "--source", "new.csv", status=1)


def test_outliers_growth_and_subsets_are_scored(cli):
    train_from_csv(cli, FRACTIONS)
    assert score_csv(cli, [*FRACTIONS[:-1], 70]) == CLASSES
    assert score_csv(cli, [number + 3 for number in FRACTIONS]) == ["b"] * ROW_COUNT
    assert score_csv(cli, [number / 100 for number in FRACTIONS]) == ["a"] * ROW_COUNT


def test_padded_workbook_number_matches_its_stored_category(cli):
    numbers = [[12, 45, 0, 7][row // 12] for row in range(ROW_COUNT)]
    write_csv("train.csv", numbers)
    cli("train", "m", "--source", "train.csv", "--target", "y", "--nominal", "x")
    write_workbook(numbers, "000")
    assert score_source(cli, "t.xlsx") == CLASSES


def test_missing_token_of_a_field_stays_missing_although_it_parses():
    write_csv("t.csv", ["$ 5", " $ - "])
    hints = ColumnHints({"x": "number"}, [Field(name="x", kind="number", strays=("$ -",))])
    [batch] = TableFile(Path("t.csv"), ReadOptions(), hints, lambda row_count: None).iterate_batches()
    assert batch["x"].to_pylist() == [5, None]


@pytest.mark.parametrize(("text", "encoding"), [("да", "gb18030"), ("Zoë", "cp1252")])
def test_model_with_a_misdecoded_category_is_refused(cli, text, encoding):
    train_from_csv(cli, [text.encode().decode(encoding), "other"] * 8, "ab" * 8)
    write_csv("new.csv", [text, *["other"] * 20])
    assert "Train the model again" in cli("score", "m", "--source", "new.csv", "--output", "x.csv", status=1)


def test_model_with_text_formulas_reads_them_as_written(cli):
    write_csv("train.csv", ['="01"', '="02"'] * 8, "ab" * 8)
    cli("train", "m", "--source", "train.csv", "--target", "y", "--exact", "x")
    assert score_source(cli, "train.csv") == list("ab" * 8)
    cli("import", "train.csv", *IMPORT_ARGUMENTS)
    assert "misread form" in cli("score", "m", "--source", *TABLE_ARGUMENTS, "--output", "x.csv", status=1)


@pytest.mark.parametrize(("cells", "expected"), [(["north", "south", ""], True), (["north", "east", "west"], False)])
def test_nearly_all_unseen_values_are_reported(cli, capsys, cells, expected):
    train_from_csv(cli, ["east", "west"] * 8, "ab" * 8)
    write_csv("new.csv", cells)
    assert main(["score", "m", "--source", "new.csv", "--output", "x.csv"]) == 0
    assert ("not seen in training" in capsys.readouterr().err) == expected


@pytest.mark.parametrize("categories", [["6 months", "36 months"], ["Jan-09", "Feb-09"]])
def test_categories_in_another_notation_are_refused(cli, categories):
    write_csv("train.csv", categories * 8, "ab" * 8)
    cli("train", "m", "--source", "train.csv", "--target", "y", "--nominal", "x")
    cli("import", "train.csv", *IMPORT_ARGUMENTS)
    assert "another notation" in cli("score", "m", "--source", *TABLE_ARGUMENTS, "--output", "x.csv", status=1)
    cli("import", "train.csv", *IMPORT_ARGUMENTS, "--text", "x")
    assert score_source(cli, *TABLE_ARGUMENTS) == list("ab" * 8)
