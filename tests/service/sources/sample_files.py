"""A sample table, and helpers that write it in many CSV dialects and read files back."""

import csv
import io
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from rulewood_service.sources.files.formats import open_cell_grid
from rulewood_service.sources.files.layout import TableLayout
from rulewood_service.sources.files.reader import ColumnHints, TableFile
from rulewood_service.spec import ReadOptions

COLUMN_TYPES = {
    "amount": "float",
    "count": "integer",
    "città": "text",
    "opened": "date",
    "zip": "text",
    "paid": "boolean",
    "y": "text",
}
COLUMN_NAMES = list(COLUMN_TYPES)


def _generate_rows():
    rng = np.random.default_rng(0)
    for index in range(80):
        amount = round(float(rng.uniform(-900, 9000)), 2)
        opened = date(2024, 1, 1) + timedelta(int(rng.integers(90)))
        count = None if index % 9 == 0 else index * 100
        city = ["Zoë", "São Paulo", 'a, "b"; c', None][index % 4]
        zip_code = f"0{1234 + index % 3}"
        paid = index % 2 == 0
        y = "big" if amount > 4000 and opened.month > 1 else "small"
        yield [amount, count, city, opened, zip_code, paid, y]


SAMPLE_ROWS = list(_generate_rows())
EXPECTED_ROWS = [tuple(str(value) if isinstance(value, date) else value for value in row) for row in SAMPLE_ROWS]


def format_csv(delimiter=",", newline="\n", *, format_number=str, format_date=str, missing="", padding="", **options):
    """Return the header and SAMPLE_ROWS as CSV text. `options` are passed to `csv.writer`."""

    def format_cell(value):
        if value is None:
            return missing
        if isinstance(value, date):
            return format_date(value)
        if type(value) in (int, float):
            return format_number(value)
        return str(value)

    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator=newline, **options)
    for row in [COLUMN_NAMES, *SAMPLE_ROWS]:
        writer.writerow(padding + format_cell(value) + padding for value in row)
    return buffer.getvalue()


def format_european_number(number):
    """Format 1234.5 as 1.234,5."""
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def read_table_file(filename, **read_options):
    """Return the TableFile and all its rows."""
    table_file = TableFile(Path(filename), ReadOptions(**read_options), ColumnHints(), lambda row_count: None)
    records = [record for batch in table_file.iterate_batches() for record in batch.to_pylist()]
    rows = [tuple(str(value) if isinstance(value, date) else value for value in record.values()) for record in records]
    return table_file, rows


def parse_content(content, filename="t.csv", **read_options):
    """Write `content` (str or bytes) to a file, and return the TableFile and all its rows."""
    Path(filename).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table_file(filename, **read_options)


def parse_rows(content, **read_options):
    """Return the rows of the CSV file that contains `content`."""
    _, rows = parse_content(content, **read_options)
    return rows


def read_cells(filename, content=None, **read_options):
    """Return the column names, the rows before type inference, and the notes. Write `content` first if it is given."""
    if content is not None:
        Path(filename).write_bytes(content.encode() if isinstance(content, str) else content)
    options = ReadOptions(**read_options)
    grid = open_cell_grid(Path(filename), options)
    layout = TableLayout(grid, options.header_row)
    rows = [list(record.values()) for batch in layout.iterate_batches() for record in batch.to_pylist()]
    return layout.column_names, rows, " ".join([*grid.notes, *layout.notes.values()])
