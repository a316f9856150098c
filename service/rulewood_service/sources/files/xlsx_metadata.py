"""Read what calamine does not report about an .xlsx sheet: number formats, and formulas that have no stored result."""

import re
from collections import defaultdict
from functools import partial
from pathlib import PurePosixPath
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

PERCENT_FORMAT = "%"
_BUILTIN_FORMATS = {"9": "0%", "10": "0.00%"}
# Quoted text, escaped characters, padding and bracketed colors do not scale a number.
_FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')
_ZERO_PADDED_PATTERN = re.compile(r"00+")
_FORMULA_TAG_PATTERN = re.compile(rb"f(?<=[<:]f)[ >/]")
_CHUNK_BYTES = 1 << 20


class SheetMetadata:
    """The metadata of the sheet `sheet_name`. Rows and columns have 0-based indices.

    The XML is scanned directly, because openpyxl builds an object for every cell and is much slower.

    Attributes:
        number_formats: By row and column, `PERCENT_FORMAT` or the zeros of a zero-padded format.
        uncalculated_cells: By row, the columns of the formulas that have no stored result.
    """

    def __init__(self, archive: ZipFile, sheet_name: str) -> None:
        self.number_formats: dict[int, dict[int, str]] = defaultdict(dict)
        self.uncalculated_cells: dict[int, list[int]] = defaultdict(list)
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        sheet_path = _find_sheet_path(archive, workbook, sheet_name)
        self._formats_by_style = _read_style_formats(archive)
        if not self._formats_by_style and not _has_formulas(archive, sheet_path):
            return
        self._row_index = -1
        self._column_index = -1
        self._is_text_cell = False
        # For each formula, its row, its column and its stored result.
        self._formulas: list[tuple[int, int, list[str]]] = []
        self._is_formula_cell = False
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._handle_element
        with archive.open(sheet_path) as stream:
            self._parser.ParseFile(stream)
        # Some libraries store 0 for every formula, and ask the spreadsheet program to calculate on opening.
        is_calculated_on_load = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        has_placeholders = is_calculated_on_load and all(result == ["0"] for _, _, result in self._formulas)
        for row_index, column_index, result in self._formulas:
            if has_placeholders or not result:
                self.uncalculated_cells[row_index].append(column_index)

    def collect_column_formats(self) -> set[tuple[int, str]]:
        """Return the distinct pairs of a column and a format in `number_formats`."""
        return {*formats.items() for formats in self.number_formats.values()}

    def _handle_element(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c":
                reference = attributes.get("r")
                self._column_index = _parse_column(reference) if reference else self._column_index + 1
                self._is_text_cell = attributes.get("t") in ("str", "inlineStr")
                self._is_formula_cell = False
                self._parser.CharacterDataHandler = None
                if number_format := self._formats_by_style.get(attributes.get("s", "0")):
                    self.number_formats[self._row_index][self._column_index] = number_format
            case "v" | "is" if self._is_formula_cell:
                _, _, result = self._formulas[-1]
                if self._is_text_cell:
                    result.append("")  # Empty text is a valid result.
                self._parser.CharacterDataHandler = result.append
            case "f" if self._column_index >= 0:
                self._is_formula_cell = True
                self._formulas.append((self._row_index, self._column_index, []))
            case "row":
                self._row_index = int(attributes.get("r", self._row_index + 2)) - 1
                self._column_index = -1
            case "extLst":  # Its validation and sparkline formulas belong to no cell.
                self._column_index = -1


def _parse_column(reference: str) -> int:
    """Return the 0-based column of a cell reference such as AB12."""
    column_number = 0
    for letter in reference.rstrip("0123456789"):
        column_number = 26 * column_number + ord(letter) - ord("A") + 1
    return column_number - 1


def _find_sheet_path(archive: ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet")}
    [relationship_id] = (value for key, value in sheets[sheet_name].items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    return str(PurePosixPath("/xl", targets[relationship_id])).removeprefix("/")


def _read_style_formats(archive: ZipFile) -> dict[str, str]:
    """Return the percent and zero-padded formats by style index."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = dict(_BUILTIN_FORMATS)
    for element in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[element.get("numFmtId", "")] = element.get("formatCode", "")
    formats_by_style = {}
    for style_index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        code = codes.get(style.get("numFmtId", ""), "")
        if "%" in _FORMAT_LITERAL_PATTERN.sub("", code):
            formats_by_style[str(style_index)] = PERCENT_FORMAT
        elif _ZERO_PADDED_PATTERN.fullmatch(code):
            formats_by_style[str(style_index)] = code
    return formats_by_style


def _has_formulas(archive: ZipFile, sheet_path: str) -> bool:
    overlap = b""
    with archive.open(sheet_path) as stream:
        for chunk in iter(partial(stream.read, _CHUNK_BYTES), b""):
            if _FORMULA_TAG_PATTERN.search(overlap + chunk):
                return True
            overlap = chunk[-2:]
    return False
