"""Read Weka's attribute-relation file format (ARFF)."""

import re
from collections.abc import Iterator

from rulewood.core import NotationStyle
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.cells import CellGrid
from rulewood_service.sources.files.declared_columns import Attribute, build_declared_grid
from rulewood_service.sources.files.text_file import TextFile

_ATTRIBUTE_PATTERN = re.compile(
    r"""@attribute\s+(?:(?P<quote>['"])(?P<quoted_name>(?:\\.|[^\\])*?)(?P=quote)|(?P<name>[^\s{]+))\s*"""
    r"(?:(?P<text_type>\{|string\b)|(?:numeric|real|integer|date)\b)",
    re.IGNORECASE,
)
# Comments and declarations. Their line feeds are kept, so that line numbers stay right.
_NON_DATA_PATTERN = re.compile(r"^[ \t]*(?:%|@(?:relation|attribute|data)\b).*", re.IGNORECASE | re.MULTILINE)
_SPARSE_ROW_PATTERN = re.compile(r"^[ \t]*\{", re.MULTILINE)
_OPENING_QUOTE_PATTERN = re.compile(r"""(?:^|,) *(['"])""", re.MULTILINE)


def open_arff(text_file: TextFile) -> CellGrid:
    """Open a dense ARFF file. Nominal and string attributes are text."""

    def iterate_data_blocks() -> Iterator[str]:
        for block in text_file.iterate_blocks():
            data_block = _NON_DATA_PATTERN.sub("", block)
            if _SPARSE_ROW_PATTERN.search(data_block):
                raise SourceError("it has sparse rows, in braces. Convert it with Weka's SparseToNonSparse filter")
            yield data_block

    attributes = _read_attributes(text_file)
    # The format allows either quote character, and each program that writes it uses one.
    quotes = (match[1] for match in map(_OPENING_QUOTE_PATTERN.search, iterate_data_blocks()) if match)
    return build_declared_grid(attributes, iterate_data_blocks, next(quotes, "'"))


def _read_attributes(text_file: TextFile) -> list[Attribute]:
    attributes: list[Attribute] = []
    for line_number, line in enumerate(map(str.strip, text_file.iterate_lines()), 1):
        if line.lower().startswith("@data"):
            return attributes
        if not line or line.lower().startswith(("%", "@relation")):
            continue
        match = _ATTRIBUTE_PATTERN.match(line)
        if match is None:
            raise SourceError(
                f"line {line_number:,} is not an ARFF declaration of a numeric, nominal, string or date attribute"
            )
        name = match["name"] or re.sub(r"\\(.)", r"\1", match["quoted_name"])
        is_text = match["text_type"] is not None
        attributes.append(Attribute(name, is_text, None if is_text else _find_date_order(line[match.end() :])))
    raise SourceError("it has no @data line, which an ARFF file needs")


def _find_date_order(date_format: str) -> NotationStyle | None:
    """Return the order of a Java date format that starts with the day or the month, such as "dd/MM/yyyy"."""
    orders: dict[str, NotationStyle] = {"d": "dmy", "M": "mdy"}
    return orders.get(date_format.lstrip(" \t'\"")[:1])
