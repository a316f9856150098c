"""Delimited text gives the same cells and line numbers wherever the blocks are cut."""

import csv
import io
import random
import re

import pytest

from rulewood import RulewoodError
from rulewood_service.sources.files import text_file, tokenizer
from rulewood_service.sources.files.tokenizer import Dialect, tokenize_blocks
from tests.service.sources.sample_files import read_cells


@pytest.fixture(params=[1, 20, 1 << 20])
def block_length(request, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK_LENGTH", request.param)


def tokenize_with_csv_module(text, delimiter):
    """Return the non-blank numbered rows, or None if a quote never closes."""
    reader = csv.reader(io.StringIO(text + "END"), delimiter=delimiter, skipinitialspace=True)
    rows = []
    line_number = 1
    for cells in reader:
        rows.append((line_number, cells))
        line_number = reader.line_num + 1
    return [row for row in rows[:-1] if any(row[1])] if rows[-1][1] == ["END"] else None


@pytest.mark.parametrize("delimiter", [",", "\t", " ", "|", "§"])
def test_tokenizer_agrees_with_the_csv_module(delimiter, monkeypatch):
    rng = random.Random(0)
    for _ in range(150):
        monkeypatch.setattr(tokenizer, "_MAX_CELLS_PER_BATCH", rng.choice([2, 1000]))
        text = "".join(rng.choices([delimiter, delimiter, '"', '""', " ", "\n", "a", "é"], k=rng.randrange(25))) + "\n"
        if re.search(rf' ""(?![{delimiter}\n"])', text):  # A malformed cell such as ""a is kept as written.
            continue
        blocks = rng.choice([[text], text.splitlines(keepends=True)])
        batches = tokenize_blocks(blocks, Dialect(delimiter, 1))
        expected_rows = tokenize_with_csv_module(text, delimiter)
        if expected_rows is None:
            with pytest.raises(RulewoodError, match="never closes"):
                list(batches)
        else:
            rows = [row for batch in batches for row in batch.list_rows()]
            assert [row for row in rows if any(row[1])] == expected_rows, repr(text)


@pytest.mark.usefixtures("block_length")
def test_irregular_rows_keep_their_position_and_line_number():
    content = 'Title\n\nk,v,w\np,"x\r\ny",1\nq,z\n \nk,v,w\nr, "s, t",3,,\nu,,4\nTotal,,8\nSource: the ledger\n'
    names, rows, notes = read_cells("t.csv", content)
    assert names == ["k", "v", "w"]
    assert rows == [["p", "x\ny", "1"], ["q", "z", ""], ["r", "s, t", "3"], ["u", "", "4"]]
    for expected_note in ["header is on line 3", "line 6 ends early", "again on line 8", "line 11"]:
        assert expected_note in notes


@pytest.mark.usefixtures("block_length")
@pytest.mark.parametrize(
    ("last_lines", "message"),
    [
        ("1,2,3,4\n", "line 14 has 4 cells"),
        ('1,"2,3\n4,5,6\n', "quote opens on line 14 and never closes"),
        ('1,"2,3\n4,5,6\n7,8",9\n', "line 14 and encloses the rows down to line 16"),
        ("1,\0,3\n", "line 14 has binary data"),
        ("x" * 200, "line 14 is longer than the limit"),
    ],
)
def test_error_names_the_line(last_lines, message, monkeypatch):
    monkeypatch.setattr(text_file, "MAX_LINE_LENGTH", 100)
    with pytest.raises(RulewoodError, match=message):
        read_cells("t.csv", 'a,b,c\n1,"x\ny",3\n' + "1,2,3\n" * 10 + last_lines, encoding="utf-8")


def test_value_longer_than_a_parser_block_is_read():
    long_value = "word\n" * 700_000
    _, rows, _ = read_cells("t.csv", "a,b\n" + "1,2\n" * 300 + f'3,"{long_value}"\n4,5\n')
    assert rows[-2:] == [["3", long_value], ["4", "5"]]


@pytest.mark.parametrize("word", ["да", "нет", "€72", "é", "£", "ß", "猫", "😀", "λθ", "İ"])
@pytest.mark.parametrize("ascii_length", [0, 65_527])
def test_valid_utf8_is_never_misread(word, ascii_length):
    _, rows, notes = read_cells("t.csv", f"a,b\n{'x' * ascii_length},y\n,{word}\n")
    assert rows[-1] == ["", word]
    assert not notes


@pytest.mark.parametrize(
    ("content", "expected_names", "expected_first_row"),
    [
        ("mass shade y\n4 dark no\n5 pale yes\n", ["mass", "shade", "y"], ["4", "dark", "no"]),
        ('  mass   shade\n   4.5  "a b"\n  15.0   pale\n', ["mass", "shade"], ["4.5", "a b"]),
        ("full name\nAnn Lee\nBob Ray\n", ["full name"], ["Ann Lee"]),
        ('"mass","y"\n"1",4,"no"\n"2",5,"yes"\n', ["column_1", "mass", "y"], ["1", "4", "no"]),
        ('"mass" "y"\n"Fiat 128" 4 "no"\n"Volvo" 5 "yes"\n', ["column_1", "mass", "y"], ["Fiat 128", "4", "no"]),
        ("mass\ty\ng1\t4\tno\ng2\t5\tyes\n", ["column_1", "mass", "y"], ["g1", "4", "no"]),
        ('"mass"\n"1",4\n"2",5\n', ["column_1", "mass"], ["1", "4"]),
        ('"Title"\n"k","v"\n"p","4"\n"q","5"\n', ["k", "v"], ["p", "4"]),
        (",mass\n0,1\n1,25\n", ["column_1", "mass"], ["0", "1"]),
        (",A,B,C\nno,mass,shade,y\n1,4,dark,0\n2,5,pale,1\n", ["no", "mass", "shade", "y"], ["1", "4", "dark", "0"]),
    ],
)
def test_header_is_found(content, expected_names, expected_first_row):
    names, rows, _ = read_cells("t.txt", content)
    assert names == expected_names
    assert rows[0] == expected_first_row


def test_unquoted_decimal_commas_are_not_read_as_row_names():
    with pytest.raises(RulewoodError, match="line 2"):
        read_cells("t.csv", "id,price\n1,2,5\n2,3,5\n3,7,5\n")


def test_advice_for_a_file_of_categories_without_a_header_works():
    content = "oak\ttall\tyes\noak\tshort\tno\nelm\ttall\tyes\n"
    with pytest.raises(RulewoodError, match=r"--header-row, or give 0"):
        read_cells("t.txt", content)
    assert len(read_cells("t.txt", content, header_row=0)[1]) == 3


def test_advice_for_a_second_header_works():
    content = "A,B\nmass,age\n4,30\n5,31\n"
    assert "If it names the columns, use --header-row 2" in read_cells("t.csv", content)[2]
    assert read_cells("t.csv", content, header_row=2)[0] == ["mass", "age"]
