"""Inferring the type of a file's column from its cells."""

import csv
import io
import random
from datetime import UTC, timedelta

import pandas as pd
import pyarrow as pa
import pytest

from rulewood import RulewoodError
from rulewood.core import parse_number, parse_time
from rulewood_service.sources.files.patterned_cells import PatternedCells
from rulewood_service.sources.files.type_inference import ColumnTypeInferrer
from rulewood_service.sources.files.typed_columns import TypedColumn
from tests.service.sources.sample_files import parse_content, parse_rows, read_table_file


def parse_column(cells, delimiter=",", **read_options):
    """Write `cells` as the first column of a CSV file, and return their parsed values."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter)
    writer.writerow(["v", "y"])
    writer.writerows([cell, "a"] for cell in cells)
    return [row[0] for row in parse_rows(buffer.getvalue(), **read_options)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "none", "-", "2.5"], [1, None, None, 2.5]),
        (["2024-03-01", "none", "-"], ["2024-03-01", None, None]),
        (["soft", "none", "-", "NA"], ["soft", "none", "-", None]),
        (["US", "NA", "DE", "N/A"], ["US", "NA", "DE", None]),
        (["YES", "NO", "NA"], ["YES", "NO", None]),
        (["5-", "\uff11\uff12", "#DIV/0!"], [-5, 12, None]),
        (["01", "1"], ["01", "1"]),
        (["007,1", "250,1", "250,10"], ["007,1", "250,1", "250,10"]),
        (["2008-09", "2011-12", ""], ["2008-09", "2011-12", None]),
        (["2008-09", "2008-10"], ["2008-09-01", "2008-10-01"]),
        (["007.1", "250.1", "250.10"], ["007.1", "250.1", "250.10"]),
        (
            ["2024-03-01 10:00", "", "2024-03-01T10:00:01.5"],
            ["2024-03-01 10:00:00", None, "2024-03-01 10:00:01.500000"],
        ),
        (["2024-03-01 10:00", "2024-03-01 24:00"], ["2024-03-01 10:00", "2024-03-01 24:00"]),
        (["2024-03-01 10:00:00", "2024-02-30 10:00:60"], ["2024-03-01 10:00:00", "2024-02-30 10:00:60"]),
        (["Jan-2009", "April 2010"], ["2009-01-01", "2010-04-01"]),
        ([" 1 month", " 36 months", ""], [1, 36, None]),
        (["5 kg", "5 lb"], ["5 kg", "5 lb"]),
        (["5", "6", "12 approx"], ["5", "6", "12 approx"]),
        (["1:30:00", "2 days 03:00:00", "PT5M"], [5400, 183_600, 300]),
        (["TRUE", "false", "-"], [True, False, None]),
        (["$1e3", "(2.5)"], [1000, -2.5]),
        (["1e999", "1"], ["1e999", "1"]),
        (["9223372036854775807", "1"], [9223372036854775807, 1]),
        (["+4915112345", "+1"], ["+4915112345", "+1"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1" * 25, "1"], ["1" * 25, "1"]),
        (["$5", "€5"], ["$5", "€5"]),
        (["1,234", "950"], [1234, 950]),
        (["1.234", "950"], [1.234, 950]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["01/01/2024", "02/02/2024"], ["2024-01-01", "2024-02-02"]),
        (["2024-03-01T12:00:00+02:00", "1 Mar 2024 1:30 pm"], ["2024-03-01 10:00:00", "2024-03-01 13:30:00"]),
        (["a\nb", "=1+1"], ["a\nb", "=1+1"]),
        (["Total", "x", "Total"], ["Total", "x", "Total"]),
        ([*(f"{number},5" for number in range(30)), "twelve"], [*(f"{number}.5" for number in range(30)), "twelve"]),
    ],
    ids=lambda cells: " ".join(map(str, cells[:3])),
)
def test_cells_are_parsed_by_inferred_column_type(cells, expected):
    assert parse_column(cells) == expected


def test_fraction_after_many_integers_is_preserved():
    cells = [*map(str, range(120_000)), "2.5"]
    assert parse_column(cells)[-2:] == [119_999, 2.5]


def test_ambiguous_dates_require_the_date_order_option():
    message = r'column "v" has dates that could have either the day or the month first.*--date-order dmy'
    with pytest.raises(RulewoodError, match=message):
        parse_column(["03/04/2024", "05/06/2024"])
    assert parse_column(["03/04/2024"], date_order="mdy") == ["2024-03-04"]


def test_date_order_is_inferred_from_another_column():
    assert parse_rows("a,b\n03/04/2024,25/04/2024\n") == [("2024-04-03", "2024-04-25")]


def test_ambiguous_numbers_require_the_decimal_option():
    with pytest.raises(RulewoodError, match="--decimal point or --decimal comma"):
        parse_column(["1,234", "950"], delimiter=";")
    assert parse_column(["1,234"], delimiter=";", decimal="comma") == [1.234]


def test_conflicting_cell_does_not_override_the_date_order_option():
    table_file, rows = parse_content("v,y\n03/04/2024,a\n04/04/2024,a\n12/25/2024,a\n", date_order="dmy")
    assert table_file.column_types["v"] == "text"
    assert "data row 3. The column is kept as text" in table_file.notes[0]
    assert len(rows) == 3


def test_natively_typed_numbers_are_not_reparsed():
    frame = pd.DataFrame({"a": [1.234, 2.125], "b": ["1,5", "2,5"], "c": ["12", "NA"]})
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    _, parquet_rows = read_table_file("t.parquet", decimal="comma")
    assert parquet_rows == [(1.234, "1,5", "12"), (2.125, "2,5", "NA")]
    _, json_rows = read_table_file("t.jsonl")
    assert json_rows == [(1.234, 1.5, 12), (2.125, 2.5, None)]


def convert_in_batches(cells, batch_size):
    inferrer = ColumnTypeInferrer("v")
    array = pa.array(cells)
    for start in range(0, len(cells), batch_size):
        inferrer.add_cells(array[start : start + batch_size])
    converter = inferrer.build_converter(next(iter(inferrer.list_best_styles()), None))
    return dict(zip(cells, converter.convert_cells(array).to_pylist(), strict=True)), inferrer.notation


@pytest.mark.parametrize("odd_cell", ["ask", "€5", "007", " 1,234.5", "?", "5 kg"])
@pytest.mark.parametrize("distinct_count", [12, 2_500])
def test_inference_is_independent_of_row_order_and_batch_size(odd_cell, distinct_count):
    cells = [f"${price}" for price in range(distinct_count)] + [odd_cell]
    assert convert_in_batches(cells, len(cells)) == convert_in_batches(cells[::-1], distinct_count // 4)


def fill_digits(rng, template):
    return "".join(rng.choice("0011223456789") if character == "#" else character for character in template)


@pytest.mark.parametrize("style", ["point", "comma"])
def test_arrays_of_numbers_are_parsed_as_single_values_are(style):
    rng = random.Random(0)
    templates = [
        "#,###.##",
        "-#.###,#",
        "(€##)",
        "#.#################",
        "#,#################",
        "# ###-",
        "## kg",
        "x",
        "",
    ]
    cells = [fill_digits(rng, rng.choice(templates)) for _ in range(3_000)]
    expected = [parsed and float(parsed[0]) for parsed in (parse_number(cell, style) for cell in cells)]
    assert PatternedCells(pa.array(cells)[1:]).parse_numbers(style, pa.float64()).to_pylist() == expected[1:]


@pytest.mark.parametrize("style", ["dmy", "mdy"])
def test_arrays_of_times_are_parsed_as_single_values_are(style):
    rng = random.Random(0)
    dates = ["#/##/####", "0#-1#-##", "20##-0#-##", "## Feb 20##", "20##年#月#日", "Sep-####", "#/####", "#"]
    times = ["", "", " ##:##", "T1#:##:##.###-0#:30", ", #:0# pm", " 1#:3#:0#.#######Z", " 0#:00+##"]
    cells = [fill_digits(rng, rng.choice(dates) + rng.choice(times)) for _ in range(3_000)]
    expected = [
        time and time.astimezone(UTC).replace(tzinfo=None) for time in (parse_time(cell, style) for cell in cells)
    ]
    parsed = PatternedCells(pa.array(cells)).parse_times(style)
    assert pa.array(parsed.utc_times, mask=~parsed.is_valid).to_pylist() == expected


def test_note_on_one_invalid_timestamp_describes_the_conversion():
    rows = "".join(f"2024-03-01 10:{minute:02}:00,a\n" for minute in range(30))
    table_file, _ = parse_content(f"v,y\n{rows}soon,a\n")
    [note] = table_file.notes
    assert note.startswith('"v" has values that are not timestamps')
    assert "data row 31. Training reads them as missing" in note


@pytest.mark.parametrize("valid_count", [5, 50])
def test_notes_quote_no_cell(valid_count):
    rows = "".join(f"{number},a\n" for number in range(valid_count))
    table_file, _ = parse_content(f"v,y\n{rows} secret ,a\n")
    [note] = table_file.notes
    assert f"data row {valid_count + 1}." in note
    assert "secret" not in note


def test_file_that_exceeds_the_memory_limit_is_spooled(monkeypatch):
    monkeypatch.setattr("rulewood_service.sources.batch_spool._MAX_MEMORY_BYTES", 1)
    assert parse_column(["$1", "$2"]) == [1, 2]


@pytest.mark.parametrize(
    ("values", "column_type", "expected"),
    [
        ([timedelta(seconds=1.5), None], "float", [1.5, None]),
        ([2.0, float("nan")], "integer", [2, None]),
        ([2.0, 1e30], "float", [2, 1e30]),
    ],
)
def test_typed_column_has_the_narrowest_exact_type(values, column_type, expected):
    array = pa.array(values)
    column = TypedColumn(array.type, None)
    column.add_values(array)
    assert (column.column_type, column.convert_cells(array).to_pylist()) == (column_type, expected)
