"""Read JSON Lines, and JSON documents that hold an array of objects."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from rulewood.core import MAX_COLUMNS
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.cells import CellBatch, CellGrid, convert_value_rows
from rulewood_service.sources.files.text_file import MAX_LINE_LENGTH, TextFile

MAX_DOCUMENT_LENGTH = 256 << 20

type _NumberedRecord = tuple[int, dict[str, Any]]


def open_json_lines(text_file: TextFile) -> CellGrid:
    def iterate_records() -> Iterator[_NumberedRecord]:
        for line_number, line in enumerate(text_file.iterate_lines(), 1):
            if not line.strip():
                continue
            record = _parse_object(line)
            if record is None:
                raise SourceError(
                    f"line {line_number:,} is not a JSON object. JSON Lines has one whole object on each line"
                )
            yield line_number, record

    return _build_grid(iterate_records)


def open_json(text_file: TextFile) -> CellGrid:
    """Open an array of objects, an object that wraps one such array, or JSON Lines."""
    # A document is often a single line, so the limit on line length does not apply.
    with text_file.open_text() as stream:
        text = stream.read(MAX_LINE_LENGTH).removeprefix("\ufeff")
        first_line, _, other_lines = text.strip().partition("\n")
        if not first_line or (other_lines and _parse_object(first_line) is not None):
            return open_json_lines(text_file)
        text += stream.read(MAX_DOCUMENT_LENGTH)
    if len(text) > MAX_DOCUMENT_LENGTH:
        raise SourceError(
            f"it is longer than the limit of {MAX_DOCUMENT_LENGTH:,} characters for a JSON document. Use JSON Lines"
        )
    try:
        document = from_json(text)
    except ValueError as error:
        raise SourceError(f"it is not valid JSON: {error}") from None
    records = _find_records(document)
    return _build_grid(lambda: enumerate(records, 1))


def _parse_object(line: str) -> dict[str, Any] | None:
    try:
        value = from_json(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _find_records(document: object) -> list[dict[str, Any]]:
    if isinstance(document, dict):
        containers = [value for value in document.values() if isinstance(value, list | dict)]
        if not containers:
            return [document]
        arrays = [value for value in containers if isinstance(value, list) and value and isinstance(value[0], dict)]
        document = arrays[0] if len(arrays) == 1 else None
    if not isinstance(document, list):
        raise SourceError("it must hold one array of objects, with an object for each row")
    for item_number, item in enumerate(document, 1):
        if not isinstance(item, dict):
            raise SourceError(f"item {item_number:,} of its array is not a JSON object")
    return document


def _build_grid(iterate_records: Callable[[], Iterable[_NumberedRecord]]) -> CellGrid:
    """Return a grid whose columns are the keys of all records, in order of first appearance."""
    ordered_keys: dict[str, None] = {}
    for _, record in iterate_records():
        ordered_keys.update(dict.fromkeys(record))
        if len(ordered_keys) > MAX_COLUMNS:
            break
    column_names = list(ordered_keys)
    fractional_columns: set[int] = set()

    def iterate_batches() -> Iterator[CellBatch]:
        rows = ((number, list(map(record.get, column_names))) for number, record in iterate_records())
        return convert_value_rows(rows, len(column_names), fractional_columns)

    return CellGrid(iterate_batches, column_names, fractional_columns=fractional_columns)
