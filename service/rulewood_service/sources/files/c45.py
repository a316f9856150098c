"""Read C4.5's format: a .data or .test file of rows, and a .names file that declares the columns."""

import re
from collections.abc import Iterator
from itertools import compress

from rulewood.core import format_list
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.cells import CellBatch, CellGrid
from rulewood_service.sources.files.declared_columns import Attribute, build_declared_grid
from rulewood_service.sources.files.input_file import InputFile
from rulewood_service.sources.files.text_file import TextFile, detect_encoding

_COMMENT_PATTERN = re.compile(r"(?<!\\)\|.*")
_SEPARATOR_PATTERN = re.compile(r"(?<!\\),")
_FINAL_PERIOD_PATTERN = re.compile(r"(?<!\\)\.[ \t]*$", re.MULTILINE)
# An entry ends at a period before whitespace, or at a line that no comma or colon continues.
_ENTRY_END_PATTERN = re.compile(r"(?<!\\)\.\s|(?<=[^,:\s])[ \t]*\n")
_DECLARATION_PATTERN = re.compile(r"((?:\\.|[^:\\])+):(.+)", re.DOTALL)
_INFERRED_TYPES = ("continuous", "ignore", "date", "time", "timestamp")


def locate_c45_data(names_file: InputFile) -> InputFile:
    """Return the .data file that belongs to `names_file`."""
    data_file = names_file.find_sibling(".data")
    if data_file is None:
        raise SourceError("it only declares columns, and no .data file of the same name is beside it")
    return data_file


def open_c45_data(text_file: TextFile) -> CellGrid | None:
    """Open the rows, or return None if no .names file declares their columns. Many .names files hold only prose."""
    names_file = text_file.file.find_sibling(".names")
    if names_file is None:
        return None

    def iterate_data_blocks() -> Iterator[str]:
        for block in text_file.iterate_blocks():
            yield _FINAL_PERIOD_PATTERN.sub("", _COMMENT_PATTERN.sub("", block))

    declarations = _parse_names("".join(TextFile(names_file, detect_encoding(names_file)).iterate_blocks()))
    first_row = next(filter(None, map(str.lstrip, iterate_data_blocks())), "").partition("\n")[0]
    if len(_SEPARATOR_PATTERN.split(first_row)) != len(declarations):
        return None
    attributes = [Attribute(name, type_name not in _INFERRED_TYPES) for name, type_name in declarations]
    notes = ["The column names and types come from the .names file."]
    if ignored_names := [name for name, type_name in declarations if type_name == "ignore"]:
        notes.append(f"Skipped because it declares them as ignored: {format_list(ignored_names)}.")
    grid = build_declared_grid(attributes, iterate_data_blocks)
    is_kept = [type_name != "ignore" for _, type_name in declarations]

    def iterate_batches() -> Iterator[CellBatch]:
        for batch in grid.iterate_batches():
            # Excess cells are kept, so that the layout reports their row.
            columns = [*compress(batch.columns, is_kept), *batch.columns[len(is_kept) :]]
            yield CellBatch(columns, batch.line_numbers)

    column_names = [attribute.name for attribute in compress(attributes, is_kept)]
    return grid._replace(iterate_batches=iterate_batches, column_names=column_names, notes=notes)


def _parse_names(text: str) -> list[tuple[str, str]]:
    """Return the name and the declared type of each column, or nothing if `text` is not in C4.5's syntax."""
    entries = [entry.strip() for entry in _ENTRY_END_PATTERN.split(_COMMENT_PATTERN.sub("", text)) if entry.strip()]
    declarations = []
    for entry in entries[1:]:
        match = _DECLARATION_PATTERN.fullmatch(entry)
        if match is None:
            return []
        declarations.append((re.sub(r"\\(.)", r"\1", match[1].strip()), match[2].strip()))
    if not declarations:
        return []
    # The first entry lists the classes of an additional last column. In C5.0, it may name a declared column instead.
    if entries[0] in dict(declarations):
        return declarations
    return [*declarations, ("class", entries[0])] if "," in entries[0] else []
