"""Training, scoring and deciding with the notations of files and tables."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

from rulewood.core import Field, RulewoodError
from rulewood_service.sources.files.percentages import Magnitudes, has_fraction_scale
from tests.library.data.notation_samples import CLASSES, TEXTS_BY_NAME
from tests.service.sources.sample_files import parse_content, read_table_file
from tests.support import assert_where_clauses_reproduce_counts, train_from_source, write_table


def write_csv(filename, cells, classes=CLASSES):
    with Path(filename).open("w", newline="") as file:
        csv.writer(file).writerows([("x", "y"), *zip(cells, classes, strict=False)])


def train_from_csv(cli, cells, classes=CLASSES):
    write_csv("train.csv", cells, classes)
    cli("train", "m", "--source", "train.csv", "--target", "y", "--algorithm", "c45", "--holdout", "0")


def score_csv(cli, cells):
    write_csv("new.csv", cells)
    cli("score", "m", "--source", "new.csv", "--output", "scores.csv")
    return [row["decision"] for row in csv.DictReader(Path("scores.csv").read_text("utf-8-sig").splitlines())]


def decide_value(cli, value):
    return cli("decide", "m", json.dumps({"x": value}), "--json")


def test_where_clauses_parse_text_columns(source):
    trailing_minus = [f"{abs(row - 20)}{'-' if row < 20 else ''}" for row in range(len(CLASSES))]
    for name, texts in (TEXTS_BY_NAME | {"trailing_minus": trailing_minus}).items():
        write_table(source, name, {"x": [*texts, "n/a", "soon", None], "y": [*CLASSES, "a", "a", "a"]})
        train_from_source(source, name, "y", model=name, algorithm="c45")
        assert_where_clauses_reproduce_counts(source, name, model=name)


@pytest.mark.parametrize(
    "name",
    [
        "dollars",
        "accounting",
        "reais",
        "grouped",
        "percent",
        "months",
        "us_dates",
        "month_year",
        "short_month_year",
        "durations",
    ],
)
def test_decide_and_score_read_the_training_file(cli, name):
    texts = TEXTS_BY_NAME[name]
    train_from_csv(cli, texts)
    assert score_csv(cli, texts) == CLASSES
    assert [decide_value(cli, text)["decision"] for text in texts[3::12]] == CLASSES[3::12]


def test_field_resolves_an_ambiguous_file(cli):
    train_from_csv(cli, TEXTS_BY_NAME["us_dates"])
    assert score_csv(cli, ["9/12/2023", "12/9/2023"]) == ["a", "b"]


def test_decimal_comma_is_applied_once_beside_an_invalid_cell(cli):
    train_from_csv(cli, [f"{row},125" for row in range(47)] + ["47,5"])
    assert score_csv(cli, ["13,125", "1,5", "many"]) == ["b", "a", ""]


def test_row_in_another_currency_is_not_scored(cli):
    train_from_csv(cli, TEXTS_BY_NAME["dollars"])
    assert score_csv(cli, ["$5", "€5"]) == ["b", ""]


def test_missing_token_of_a_file_is_missing_in_a_record(cli):
    train_from_csv(cli, ["clerk", "chef", "?"] * 4, "abb" * 4)
    assert [note["kind"] for note in decide_value(cli, "?")["notes"]] == ["missing"]


@pytest.mark.parametrize("divisor", [1, 100])
def test_percentages_take_the_scale_of_a_field_without_notation(cli, divisor):
    train_from_csv(cli, [row * 1.5 / divisor for row in range(len(CLASSES))])
    assert score_csv(cli, TEXTS_BY_NAME["percent"]) == CLASSES


@pytest.mark.parametrize(
    ("low", "high", "max_percentage", "expected"),
    [(3, 9.5, 8.25, False), (0, 70, 0.5, False), (0.1, 0.9, 0.8, False), (0, 2.5, 180, True), (0, 0.7, 13.5, True)],
)
def test_scale_of_a_field_without_notation_follows_from_its_range(low, high, max_percentage, expected):
    assert (
        has_fraction_scale(
            Field(name="x", kind="number", low=low, high=high), Magnitudes(max_percentage, max_percentage / 2)
        )
        == expected
    )


@pytest.mark.parametrize(("high", "max_percentage"), [(0.7, 0.5), (0.7, 5), (2.5, 20), (12, 76)])
def test_percentages_that_fit_both_scales_are_refused(high, max_percentage):
    with pytest.raises(RulewoodError, match="could be percentages or fractions"):
        has_fraction_scale(
            Field(name="x", kind="number", low=0, high=high), Magnitudes(max_percentage, max_percentage / 2)
        )


def test_invalid_cell_does_not_change_scientific_numbers(cli):
    train_from_csv(cli, range(0, 1_200, 100), "a" * 8 + "b" * 4)
    assert score_csv(cli, ["5.000E+02", "1.000E+03", "oops"]) == ["a", "b", ""]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [("percent", [0.135, 0.07], "Multiply fractions"), ("months", pd.to_timedelta(["2 days"]), 'the unit "seconds"')],
)
def test_typed_column_on_another_scale_is_refused(cli, name, values, message):
    train_from_csv(cli, TEXTS_BY_NAME[name])
    pd.DataFrame({"x": values}).to_parquet("new.parquet")
    assert message in cli("score", "m", "--source", "new.parquet", "--output", "x.csv", status=1)


def test_partly_percent_formatted_column_has_one_scale(cli):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("B1", ["x", "y"])
        sheet.write_column("B2", [0.135, 0.07], workbook.add_format({"num_format": "0%"}))
        sheet.write("B4", 0.2)
        sheet.write_column("C2", list("aba"))
    table_file, rows = read_table_file("t.xlsx")
    assert [value for value, _ in rows] == [0.135, 0.07, 0.2]
    assert table_file.notations == {}
    train_from_csv(cli, TEXTS_BY_NAME["percent"])
    assert "only some cells" in cli("score", "m", "--source", "t.xlsx", "--output", "x.csv", status=1)


@pytest.mark.parametrize("flags", [[], ["--fresh"]])
def test_retraining_refuses_another_unit(cli, flags):
    train_from_csv(cli, [f"{row} kg" for row in range(len(CLASSES))])
    write_csv("train.csv", [f"{2 * row} lbs" for row in range(len(CLASSES))])
    assert 'the unit "kg", but has the unit "lbs"' in cli("retrain", "m", *flags, status=1)
    cli("train", "m", "--reinfer")
    cli("promote", "m", "2")
    assert decide_value(cli, "4 lbs")["version"] == 2


def test_fractions_are_refused_for_a_percent_field(cli):
    train_from_csv(cli, TEXTS_BY_NAME["percent"])
    assert score_csv(cli, [1.5, 19.5]) == ["a", "b"]
    write_csv("new.csv", [0.015, 0.195])
    assert "Multiply fractions by 100" in cli("score", "m", "--source", "new.csv", "--output", "x.csv", status=1)


def test_retraining_keeps_text_categories_that_could_be_numbers(cli):
    train_from_csv(cli, ["6 months", "36 months", "open"] * 8, "aba" * 8)
    write_csv("train.csv", ["6 months", "36 months"] * 13, "ab" * 13)
    cli("retrain", "m", "--fresh", "--json", status=3)  # The candidate is stored, but not promoted.
    assert "36 months" in cli("rules", "m", "--version", "2")


def test_retraining_keeps_intervals_ordered(cli):
    bins = ["(0, 5]", "(5, 10]", "(10, 20]", "(20, 40]"]
    write_csv("train.csv", bins[:3] * 16, "aab" * 16)
    cli("train", "m", "--source", "train.csv", "--target", "y")
    write_csv("train.csv", bins * 16, "aabb" * 16)
    cli("train", "m")
    assert "x <= " in cli("rules", "m", "--version", "2")


@pytest.mark.parametrize(
    "content",
    [
        "id,x\n--,----\n1,2.5\n2,3\n",
        " id | x\n----+----\n  1 | 2.5\n  2 | 3\n",
        "| id | x |\n|---|:---:|\n| 1 | 2.5 |\n| 2 | 3 |\n",
    ],
)
def test_separator_line_below_the_header_is_skipped(content):
    table_file, rows = parse_content(content)
    assert table_file.column_types == {"id": "integer", "x": "float"}
    assert rows == [(1, 2.5), (2, 3)]


@pytest.mark.parametrize(("date_format", "expected"), [("dd/MM/yyyy", "2024-04-03"), ("MM/dd/yyyy", "2024-03-04")])
def test_arff_date_format_gives_the_date_order(date_format, expected):
    _, rows = parse_content(f'@attribute d date "{date_format}"\n@data\n03/04/2024\n', "t.arff")
    assert rows == [(expected,)]


def test_text_formula_is_read_as_its_text():
    _, rows = parse_content('zip,x\n="01234",1\n="",2\n="98765",3\n')
    assert rows == [("01234", 1), (None, 2), ("98765", 3)]


def test_target_with_a_unit_keeps_its_text(cli):
    train_from_csv(cli, range(48), ["1 star"] * 24 + ["2 stars"] * 24)
    assert decide_value(cli, 40)["decision"] == "2 stars"
