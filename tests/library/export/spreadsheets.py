"""Read exported XLSX files."""

from io import BytesIO

from python_calamine import CalamineWorkbook


def read_rules_sheet(content):
    """Return the rows of the sheet "Rules", from the bytes of a workbook."""
    workbook = CalamineWorkbook.from_filelike(BytesIO(content))
    return workbook.get_sheet_by_name("Rules", load_merged_cells=False).to_python()
