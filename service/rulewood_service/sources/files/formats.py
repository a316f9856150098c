"""Select the reader of a file's format."""

from pathlib import Path

from rulewood_service.sources.files.arff import open_arff
from rulewood_service.sources.files.c45 import locate_c45_data, open_c45_data
from rulewood_service.sources.files.cells import CellGrid
from rulewood_service.sources.files.delimited import open_delimited
from rulewood_service.sources.files.input_file import locate_input_file
from rulewood_service.sources.files.json_records import open_json, open_json_lines
from rulewood_service.sources.files.text_file import TextFile, detect_encoding
from rulewood_service.spec import ReadOptions
lazy from rulewood_service.sources.files.arrow_file import open_arrow_ipc, open_parquet
lazy from rulewood_service.sources.files.workbook import open_workbook

__all__ = ["CellGrid", "open_cell_grid"]


def open_cell_grid(path: Path, read_options: ReadOptions, fallback_encoding: str | None = None) -> CellGrid:
    """Open a file in the format that its suffix indicates. An unrecognized suffix means delimited text.

    `fallback_encoding` replaces a detected encoding other than Unicode's, which is only a guess.
    """
    file = locate_input_file(path)
    match file.suffix:
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return open_workbook(file, read_options.sheet)
        case ".parquet" | ".pq":
            return open_parquet(file)
        case ".arrow" | ".feather":
            return open_arrow_ipc(file)
        case ".names":
            file = locate_c45_data(file)
    encoding = read_options.encoding or detect_encoding(file)
    if read_options.encoding or encoding.startswith("utf"):
        return _open_text(TextFile(file, encoding), read_options)
    if fallback_encoding and not fallback_encoding.lower().startswith("utf"):
        encoding = fallback_encoding
    grid = _open_text(TextFile(file, encoding), read_options)
    note = f"The file is not UTF-8, and was read as {encoding}. If its text looks wrong, use --encoding."
    return grid._replace(notes=[note, *grid.notes])


def _open_text(text_file: TextFile, read_options: ReadOptions) -> CellGrid:
    match text_file.file.suffix:
        case ".jsonl" | ".ndjson":
            return open_json_lines(text_file)
        case ".json":
            return open_json(text_file)
        case ".arff":
            return open_arff(text_file)
        case ".data" | ".test" if read_options.header_row is None:
            if grid := open_c45_data(text_file):
                return grid
    return open_delimited(text_file, read_options.delimiter)
