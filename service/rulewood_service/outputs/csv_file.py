"""Write rows to a CSV file that is safe to open in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from rulewood.core import RulewoodError, format_value
from rulewood_service.outputs.base import replace_atomically
lazy from rulewood.data import factorize_array

# Text that a spreadsheet could evaluate as a formula. A signed number is harmless.
_FORMULA_PATTERN = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-=+@]|[\t\r])")
# Any text that may need escaping or quoting matches this pattern, which is in Arrow's RE2 syntax.
_SPECIAL_TEXT_PATTERN = r'^[^\pL\pN]|[",\r\n]'
_LINE_TERMINATOR = "\r\n"
_FORMATTING_THREAD_COUNT = 2


class CsvOutput:
    """A CSV file to write. The path is validated on construction, before any rows are computed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.display_name = str(path)
        if path.suffix.lower() != ".csv":
            raise RulewoodError(f"The output is CSV, so its name must end in .csv, got {path}.")
        if not os.access(path.parent, os.W_OK):
            raise RulewoodError(f"Cannot write {path}: its directory does not exist or is read-only.")

    def write(self, column_types: Mapping[str, str], batches: Iterable[pa.RecordBatch]) -> None:
        """Replace the file atomically. The keys of `column_types` are the header."""
        with replace_atomically(self._path) as temporary_path, temporary_path.open("wb") as file:
            file.write(format_csv_rows([column_types.keys()]).encode())
            with ThreadPoolExecutor(_FORMATTING_THREAD_COUNT) as executor:
                file.writelines(executor.map(format_csv_batch, batches, buffersize=_FORMATTING_THREAD_COUNT))


def format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV text, with formulas escaped and booleans in lowercase."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator=_LINE_TERMINATOR).writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue()


def format_csv_batch(batch: pa.RecordBatch) -> pa.Buffer:
    """Return the UTF-8 encoding of what `format_csv_rows` returns for the rows of `batch`.

    Arrow's own CSV writer would quote every text, and write the float 1.0 as an integer.
    """
    cells = map(_format_array, batch.columns)
    lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
    terminated_lines = pa.concat_arrays([lines, pa.array([""])])
    line_list = pa.ListArray.from_arrays([0, len(terminated_lines)], terminated_lines)
    return pc.binary_join(line_list, _LINE_TERMINATOR)[0].as_buffer()


def _format_array(array: pa.Array) -> pa.Array:
    """Return the text of each cell. Python formats only distinct floats, and distinct texts with special characters."""
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        return array.cast(pa.string())
    values, row_indices = factorize_array(array)
    if pa.types.is_floating(values.type):
        texts = [None if value is None else repr(value) for value in values.to_pylist()]
        return pa.array(texts, pa.string()).take(row_indices)
    is_special = pc.match_substring_regex(values, _SPECIAL_TEXT_PATTERN).fill_null(False)
    texts = [format_csv_rows([[text]]).removesuffix(_LINE_TERMINATOR) for text in values.filter(is_special).to_pylist()]
    return pc.replace_with_mask(values, is_special, pa.array(texts, pa.string())).take(row_indices)


def _format_cell(value: object) -> object:
    if type(value) is str:
        # A leading apostrophe stops a spreadsheet from evaluating the text.
        return f"'{value}" if _FORMULA_PATTERN.match(value) else value
    return format_value(value) if type(value) is bool else value
