"""Every supported file format and CSV dialect gives the same table, and a malformed file gives a specific error."""

import csv
import gzip
import json
from operator import methodcaller
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

from rulewood import RulewoodError
from rulewood_service.sources.files import text_file
from tests.service.sources.sample_files import (
    COLUMN_NAMES,
    COLUMN_TYPES,
    EXPECTED_ROWS,
    SAMPLE_ROWS,
    format_csv,
    format_european_number,
    parse_content,
    parse_rows,
    read_table_file,
)

MISSING_TOKENS = ["NA", "N/A", "NULL", "?", "#N/A", "NaN"]
DATE_FORMATS = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%d-%b-%y",
    "%B %d, %Y",
    "%m/%d/%y 12:00 AM",
    "%Y年%m月%d日",
]


def format_decimal_comma(number):
    return str(number).replace(".", ",")


def format_spaced_thousands(number):
    return format_european_number(number).replace(".", "\u00a0")


def format_accounting(number):
    return f"(${-number:,})" if number < 0 else f"${number:,}"


# No cell contains a newline, so replacing "\n" changes only the line endings.
PLAIN_CSV = format_csv()
CSV_VARIANTS = {
    "plain": PLAIN_CSV,
    "semicolons": format_csv(";"),
    "tabs": format_csv("\t"),
    "pipes": format_csv("|"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "decimal commas": format_csv(";", format_number=format_decimal_comma),
    "quoted decimal commas": format_csv(format_number=format_decimal_comma),
    "thousands": format_csv(format_number="{:,}".format),
    "european numbers": format_csv(";", format_number=format_european_number),
    "spaced thousands": format_csv(";", format_number=format_spaced_thousands),
    "accounting": format_csv(format_number=format_accounting),
    "byte-order mark": PLAIN_CSV.encode("utf-8-sig"),
    "utf-16": format_csv("\t", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + PLAIN_CSV).encode("utf-16-be"),
    "windows-1252": PLAIN_CSV.encode("cp1252"),
    "cr line endings": format_csv(newline="\r"),
    "no final newline": PLAIN_CSV.rstrip(),
    "titles": "Loans, by month\nExported:,2024-05-01,,,,,\n,,,,,,\n\n" + PLAIN_CSV,
    "units": PLAIN_CSV.replace("\n", "\nEUR,pieces,,,,,\n", 1),
    "sep line": "sep=;\n" + format_csv(";"),
    "footer": PLAIN_CSV + "\nTotal,123,,,,,\nSource: the ledger\n",
    "blank rows": PLAIN_CSV.replace("\n", "\n,,,,,,\n \n"),
    "repeated header": PLAIN_CSV.replace("\n", "\n" + ",".join(COLUMN_NAMES) + "\n", 5),
    "trailing delimiters": PLAIN_CSV.replace("\n", ",\n"),
    "padded": format_csv(padding="  "),
    **{f"missing as {token}": format_csv(missing=token) for token in MISSING_TOKENS},
    **{f"dates as {pattern}": format_csv(format_date=methodcaller("strftime", pattern)) for pattern in DATE_FORMATS},
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
@pytest.mark.parametrize("block_length", [400, 100_000])
def test_csv_variants(variant, block_length, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK_LENGTH", block_length)
    table_file, rows = parse_content(CSV_VARIANTS[variant])
    assert table_file.column_types == COLUMN_TYPES
    assert rows == EXPECTED_ROWS


def write_workbook(path, sheet_names=("Data",)):
    with xlsxwriter.Workbook(path, {"default_date_format": "d mmm yyyy"}) as workbook:
        workbook.add_worksheet("Empty")
        for sheet_name in sheet_names:
            sheet = workbook.add_worksheet(sheet_name)
            sheet.write(1, 1, "A title")
            for row_index, row in enumerate([COLUMN_NAMES, *SAMPLE_ROWS], start=3):
                sheet.write_row(row_index, 1, row)


def write_parquet(path):
    frame = pd.DataFrame(SAMPLE_ROWS, columns=COLUMN_NAMES)
    frame.astype({"amount": "float32"}).to_parquet(path)


def write_json_lines(path):
    lines = [json.dumps(dict(zip(COLUMN_NAMES, row, strict=True)), default=str) for row in SAMPLE_ROWS]
    path.write_text("\n".join(lines))


WRITERS = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(PLAIN_CSV.encode())),
    "t.tsv": lambda path: path.write_text(format_csv("\t")),
    "t.xlsx": write_workbook,
    "t.parquet": write_parquet,
    "t.jsonl": write_json_lines,
}


@pytest.mark.parametrize("filename", WRITERS)
def test_file_formats(filename):
    WRITERS[filename](Path(filename))
    table_file, rows = read_table_file(filename)
    assert table_file.column_types == COLUMN_TYPES
    assert rows == EXPECTED_ROWS


def test_workbook_with_several_sheets_requires_the_sheet_option():
    write_workbook("t.xlsx", ("North", "South"))
    with pytest.raises(RulewoodError, match=r"North, South\. Choose one with --sheet"):
        read_table_file("t.xlsx")
    _, rows = read_table_file("t.xlsx", sheet="South")
    assert rows == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("encoding", "word"), [("gb18030", "青绿色的瓜"), ("cp1252", "Müller café"), ("utf-8", "纹理")]
)
@pytest.mark.parametrize("ascii_row_count", [0, 300_000])
def test_encoding_is_detected_after_any_number_of_ascii_rows(encoding, word, ascii_row_count):
    text = "a,b\n" + "x,y\n" * ascii_row_count + f"{word},{word}\n" * 3
    assert parse_rows(text.encode(encoding))[-1] == (word, word)


def test_guessed_encoding_is_reported():
    table_file, _ = parse_content(PLAIN_CSV.encode("cp1252"))
    assert "--encoding" in table_file.notes[0]


@pytest.mark.parametrize("first_row", ["Ann,TBD,unknown", "Ann,1,1"])
@pytest.mark.parametrize("last_row", ["Cy Young,,", "Total,5,x"])
def test_data_rows_that_resemble_units_or_footers_are_kept(first_row, last_row):
    assert len(parse_rows(f"name,a,b\n{first_row}\nBob,1,1\nDi,2,2\nEd,3,3\n{last_row}\n")) == 5


def test_blank_and_duplicate_column_names_are_made_unique():
    table_file, _ = parse_content(",a,A,b\n0,1,2,3\n1,1,2,3\n")
    assert list(table_file.column_types) == ["column_1", "a", "A_2", "b"]


def test_header_row_option():
    assert parse_rows("1.5,x\n2,y\n", header_row=0) == [(1.5, "x"), (2, "y")]
    assert parse_rows("from,me\nv,y\n1,a\n", header_row=2) == [(1, "a")]


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,b\n1,2\n1,2,3\n4,5\n", "line 3 has 3 cells"),
        ("t.csv", 'a,b\n1,2\n3,"x\n4,5\n', "quote opens on line 3"),
        ("t.csv", 'a,b,c\n1,"5 inch,2\n2,ok,3\n3,pipe 5",4\n', "line 2 and encloses"),
        ("t.csv", "5.1,3.5,x\n4.9,3.0,y\n", "--header-row"),
        ("t.csv", bytes(range(256)) * 9, "text"),
        ("t.csv", ",".join(f"c{index}" for index in range(2001)), "2,000 columns"),
        ("t.csv.gz", gzip.compress(PLAIN_CSV.encode())[:-30], "ended before"),
        ("t.jsonl", '{"a": 1}\n[1]\n', "line 2"),
        ("t.jsonl", "[" * 100_000, "line 1"),
        ("t.xlsx", "a,b\n1,2\n", "not a workbook"),
        ("t.parquet", "a,b\n1,2\n", "Parquet"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_malformed_file_error_names_the_cause(filename, content, message):
    with pytest.raises(RulewoodError, match=f"Cannot read {filename}: .*{message}"):
        parse_content(content, filename)
