"""Read one sheet of a workbook as the cells that its user sees."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from rulewood.core import format_list, format_suggestion
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.cells import CellGrid, convert_value_rows
from rulewood_service.sources.files.input_file import InputFile, check_uncompressed_size
from rulewood_service.sources.files.xlsx_metadata import PERCENT_FORMAT, SheetMetadata

type _ValueRows = Iterator[tuple[int, list[Any]]]


def open_workbook(file: InputFile, sheet_name: str | None) -> CellGrid:
    """Open the named sheet, or by default the only visible sheet that contains a table."""
    try:
        sheet, metadata = _load_sheet(file, sheet_name)
    except (CalamineError, ParseError, ExpatError) as error:
        raise SourceError(f"it is not a workbook that can be opened ({error})") from None
    fractional_columns: set[int] = set()
    column_formats: set[tuple[int, str]] = set()
    notes = []
    _, first_column = sheet.start or (0, 0)
    rows: _ValueRows = enumerate(sheet.iter_rows(), 1)
    if metadata is not None:
        notes = _check_formulas(metadata)
        rows = _apply_metadata(rows, metadata, first_column, fractional_columns)
        column_formats = metadata.collect_column_formats()
    if file.suffix != ".ods":
        rows = _fill_merged_cells(rows, sheet, first_column)
    batches = list(convert_value_rows(rows, sheet.width, fractional_columns))
    return CellGrid(
        batches.__iter__,
        fractional_columns=fractional_columns,
        percent_columns={column - first_column for column, code in column_formats if code == PERCENT_FORMAT},
        padded_columns={column - first_column for column, code in column_formats if code != PERCENT_FORMAT},
        notes=notes,
    )


def _load_sheet(file: InputFile, sheet_name: str | None) -> tuple[CalamineSheet, SheetMetadata | None]:
    with file.open_bytes() as stream:
        archive = ZipFile(stream) if is_zipfile(stream) else None
        if archive is not None:
            check_uncompressed_size(archive, file.path.stat().st_size)
        stream.seek(0)
        workbook = CalamineWorkbook.from_filelike(stream)
        sheet = _select_sheet(workbook, sheet_name, load_merged_cells=file.suffix != ".ods")
        if archive is None or "xl/workbook.xml" not in archive.namelist():
            return sheet, None
        return sheet, SheetMetadata(archive, sheet.name)


def _select_sheet(workbook: CalamineWorkbook, sheet_name: str | None, *, load_merged_cells: bool) -> CalamineSheet:
    if sheet_name is None:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    elif sheet_name in workbook.sheet_names:
        names = [sheet_name]
    else:
        raise SourceError(f'it has no sheet "{sheet_name}". {format_suggestion(sheet_name, workbook.sheet_names)}')
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells) for name in names]
    non_empty_sheets = [sheet for sheet in sheets if sheet.height]
    table_sheets = [sheet for sheet in non_empty_sheets if sheet.height > 1 and sheet.width > 1] or non_empty_sheets
    if not table_sheets:
        raise SourceError("it is empty")
    if len(table_sheets) > 1:
        sheet_list = format_list(sheet.name for sheet in table_sheets)
        raise SourceError(f"it has several sheets: {sheet_list}. Choose one with --sheet")
    return table_sheets[0]


def _check_formulas(metadata: SheetMetadata) -> list[str]:
    """Raise `SourceError` if formulas lack results. In only one row, such as a row of totals, they get a note."""
    row_numbers = [row_index + 1 for row_index in metadata.uncalculated_cells]
    advice = "Open the workbook in a spreadsheet program, recalculate it and save it"
    if len(row_numbers) > 1:
        raise SourceError(
            f"the formulas in {len(row_numbers):,} rows, from row {row_numbers[0]:,}, have no stored result. {advice}"
        )
    return [
        f"The formulas in row {number:,} have no stored result, and are missing. {advice}." for number in row_numbers
    ]


def _apply_metadata(
    rows: _ValueRows, metadata: SheetMetadata, first_column: int, fractional_columns: set[int]
) -> _ValueRows:
    """Format percentages and zero-padded codes, and clear uncalculated formulas. Add to `fractional_columns`."""
    for row_number, values in rows:
        for column in metadata.uncalculated_cells.get(row_number - 1, ()):
            if 0 <= column - first_column < len(values):
                values[column - first_column] = ""
        for column, number_format in metadata.number_formats.get(row_number - 1, {}).items():
            index = column - first_column
            if 0 <= index < len(values) and type(values[index]) in (int, float):
                values[index] = _format_number(values[index], number_format)
                if "." in str(values[index]):
                    fractional_columns.add(index)
        yield row_number, values


def _format_number(number: float, number_format: str) -> str | float:
    if number_format == PERCENT_FORMAT:
        # Decimal arithmetic keeps 0.07 from becoming 7.000000000000001%.
        return f"{Decimal(repr(number)).scaleb(2).normalize():f}%"
    return str(int(number)).zfill(len(number_format)) if number >= 0 and number.is_integer() else number


def _fill_merged_cells(rows: _ValueRows, sheet: CalamineSheet, first_column: int) -> _ValueRows:
    """Copy the value of each merged cell to its whole range, except across a title or a note."""
    ranges_by_row_number = defaultdict(list)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        indices = range(left - first_column, min(right - first_column + 1, sheet.width))
        if indices and indices.start >= 0:
            ranges_by_row_number[top + 1].append((bottom + 1, indices))
    # The last row number, the column indices and the value of each range that includes the current row.
    active_ranges: list[tuple[int, range, object]] = []
    is_in_table = False
    for row_number, values in rows:
        active_ranges = [active_range for active_range in active_ranges if active_range[0] >= row_number]
        for _, indices, value in active_ranges:
            values[indices.start : indices.stop] = [value] * len(indices)
        filled_count = len(values) - values.count("")
        is_in_table = is_in_table or 2 * filled_count > len(values)
        for last_row_number, indices in ranges_by_row_number.get(row_number, ()):
            if len(indices) == 1 or (is_in_table and filled_count > 1):
                value = values[indices.start]
                values[indices.start : indices.stop] = [value] * len(indices)
                active_ranges.append((last_row_number, indices, value))
        yield row_number, values
