"""Workbooks, archives, JSON, ARFF, C4.5 and Parquet files give the cells that their users see."""

import subprocess
import sys
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from rulewood import RulewoodError
from rulewood_service.sources.files import input_file, json_records
from tests.service.sources.sample_files import read_cells

C45_NAMES = "good, bad.  | the classes\n\nage: continuous.\ngrade: 1, 2,\n  3.\nnote: discrete 9.\nid: ignore.\n"
C45_DATA = "| a comment\n30, 1, a\\,b, 7, good.\n?, 2, c, 8, bad\n"
C45_ROWS = [["30", "1", "a,b", "good"], ["", "2", "c", "bad"]]


def write_archive(members):
    with zipfile.ZipFile("t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_merged_cell_fills_its_range_unless_it_is_a_title():
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B2:E2", "Sales")
        sheet.write_row("B3", ["area", "shop", "low", "high"])
        sheet.merge_range("B4:B5", "East")
        sheet.write_row("C4", ["p", 1, 2])
        sheet.merge_range("C5:E5", "closed")
        sheet.merge_range("B6:C6", "Total")
        sheet.write_row("D6", [1, 2])
        sheet.merge_range("B7:E7", "Source: the ledger")
    names, rows, _ = read_cells("t.xlsx")
    assert names == ["area", "shop", "low", "high"]
    assert rows == [["East", "p", "1", "2"], ["East", "closed", "closed", "closed"]]


@pytest.mark.parametrize(
    ("number_format", "number", "expected_text"),
    [
        ("0%", 0.135, "13.5%"),
        ("0.0%;[Red]-0.0%", -0.07, "-7%"),
        ("0.00%", 1, "100%"),
        ('0.0"%"', 13.5, "13.5"),
        ("00000", 501, "00501"),
        ("0.00", 1.125, "1.125"),
    ],
)
def test_number_format_is_applied_at_full_precision(number_format, number, expected_text):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        workbook.add_worksheet("Empty")
        sheet = workbook.add_worksheet()
        sheet.write_row("AB3", ["plain", "formatted"])
        sheet.write("AB4", 0.5)
        sheet.write("AC4", number, workbook.add_format({"num_format": number_format}))
    assert read_cells("t.xlsx")[1] == [["0.5", expected_text]]


def write_formulas(results):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        for row_index, result in enumerate(results, 1):
            sheet.write(row_index, 0, row_index)
            sheet.write_formula(row_index, 1, f"=A{row_index + 1}-1", None, result)


@pytest.mark.parametrize("placeholder", ["", 0])
def test_formulas_without_stored_results_are_refused(placeholder):
    write_formulas([placeholder] * 2)
    with pytest.raises(RulewoodError, match="from row 2, have no stored result"):
        read_cells("t.xlsx")


def test_one_row_of_formulas_without_stored_results_gets_a_note():
    write_formulas([0, 1, ""])
    _, rows, notes = read_cells("t.xlsx")
    assert rows == [["1", "0"], ["2", "1"], ["3", ""]]
    assert "row 4 have no stored result" in notes


def test_archive_with_one_table_is_read():
    write_archive({"d/t.tsv": "a\tb\n1\t2\n", "README.txt": "About", "__MACOSX/d/._t.tsv": "\0"})
    assert read_cells("t.zip")[:2] == (["a", "b"], [["1", "2"]])
    write_formulas([7])
    write_archive({"t.xlsx": Path("t.xlsx").read_bytes()})
    assert read_cells("t.zip")[1] == [["1", "7"]]


def test_archive_with_several_tables_is_refused():
    write_archive({"a.csv": "a\n1\n", "b.csv": "a\n1\n"})
    with pytest.raises(RulewoodError, match=r"several files: a\.csv, b\.csv"):
        read_cells("t.zip")


def test_archive_past_the_compression_limit_is_refused(monkeypatch):
    monkeypatch.setattr(input_file, "_RATIO_EXEMPT_BYTES", 1 << 20)
    write_archive({"t.csv": "a\n" * (1 << 20)})
    with pytest.raises(RulewoodError, match="unpacks to 2 MiB, and the limit is 1"):
        read_cells("t.zip")


@pytest.mark.parametrize(
    "content",
    [
        '[{"a": 1.5}, {"b": "x", "a": null}]',
        '\ufeff[\n {"a": 1.5},\n {"b": "x"}\n]\n',
        '{"count": 2, "items": [{"a": 1.5}, {"b": "x"}]}',
        '{"a": 1.5}\n{"b": "x"}\n',
    ],
)
def test_json_layouts(content):
    assert read_cells("t.json", content)[:2] == (["a", "b"], [["1.5", ""], ["", "x"]])


def test_json_document_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_DOCUMENT_LENGTH", 15)
    with pytest.raises(RulewoodError, match="Use JSON Lines"):
        read_cells("t.json", '[{"a": 1}, {"a": 2}]')
    assert len(read_cells("t.json", '{"a": 1}\n' * 5)[1]) == 5


@pytest.mark.parametrize("quote", ["'", '"'])
def test_arff(quote):
    content = (
        "% A comment\n@RELATION r\n\n@attribute 'wing span' REAL\n@attribute kind{'a, b','o\\'c'}\n@DATA\n"
        "1.5, 'a, b'\n% it's a comment\n\n?,'o\\'c'\n"
    )
    names, rows, _ = read_cells("t.arff", content.replace("'", quote))
    assert names == ["wing span", "kind"]
    assert rows == [["1.5", "a, b"], ["", f"o{quote}c"]]


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("t.json", '[{"a": 1}, 2]', "item 2"),
        ("t.json", '[{"a": 1},\n{"a" 2}]', "not valid JSON.*line 2"),
        ("t.json", '{"a": {"0": 1}}', "one array of objects"),
        ("t.arff", "@attribute a real\n@data\n1\n1,2\n", "line 4 has 2 cells"),
        ("t.arff", "@attribute a real\n@data\n{0 1}\n", "sparse"),
        ("t.arff", "@attribute a relational\n@data\n", "line 1"),
        ("t.names", C45_NAMES, r"no \.data file"),
    ],
)
def test_malformed_structure_error_names_the_cause(filename, content, message):
    with pytest.raises(RulewoodError, match=message):
        read_cells(filename, content)


@pytest.mark.parametrize("filename", ["t.data", "t.names", "t.zip"])
def test_c45_files(filename):
    Path("t.names").write_text(C45_NAMES)
    Path("t.data").write_text(C45_DATA)
    write_archive({"t.names": C45_NAMES, "t.data": C45_DATA})
    assert read_cells(filename)[:2] == (["age", "grade", "note", "class"], C45_ROWS)


def test_names_file_of_prose_is_not_used():
    Path("t.names").write_text("1. Title: Plants, and more\n\n2. Sources:\n  A garden\n")
    assert read_cells("t.data", "a,b\n1,2\n")[0] == ["a", "b"]


@pytest.mark.parametrize(
    ("array", "expected_value"),
    [
        (pa.array([0.1], pa.float32()), 0.1),
        (pa.array([Decimal("1.10")]), 1.1),
        (pa.array([7], pa.int8()), 7),
        (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
        (pa.array(["007"]).dictionary_encode(), "007"),
        (pa.array([date(2024, 3, 1)], pa.date64()), date(2024, 3, 1)),
        (pa.array([1_001], pa.timestamp("ns", "Asia/Tokyo")), datetime(1970, 1, 1, microsecond=1)),
        (pa.array([1_001], pa.duration("ns")), timedelta(microseconds=1)),
        (pa.array([1_001], pa.time64("ns")), "00:00:00.000001"),
        (pa.array([[1, 2]]), "[1, 2]"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_stored_types_are_kept(array, expected_value):
    table = pa.table({"a": array})
    pq.write_table(table, "t.parquet")
    with pa.ipc.new_file("t.arrow", table.schema) as writer:
        writer.write_table(table)
    for filename in ["t.parquet", "t.arrow"]:
        [[value]] = read_cells(filename)[1]
        assert value == expected_value
        assert type(value) is type(expected_value)


def test_nanosecond_times_are_read_without_pandas():
    pq.write_table(pa.table({"a": pa.array([1_001], pa.timestamp("ns"))}), "t.parquet")
    Path("pandas.py").write_text("raise ImportError")
    script = (
        "import sys; sys.path.insert(1, sys.argv[1])\n"
        "from tests.service.sources.sample_files import read_cells\n"
        "print(read_cells('t.parquet')[1][0][0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, Path(__file__).parents[3]], text=True)
    assert output == "1970-01-01 00:00:00.000001\n"
