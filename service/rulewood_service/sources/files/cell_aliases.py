"""Find the cells that a model knows under another text, so that it reads a file as its training did."""

from rulewood.core import Field, format_value

_MAX_PADDED_WIDTH = 20


def build_cell_aliases(field: Field, has_padded_format: bool) -> dict[str, str]:
    """Return the text to read instead of each cell that has an alias.

    `has_padded_format` is whether the column has workbook numbers with a format such as 000. A model may have such a
    number as stored, without the leading zeros.
    """
    if field.kind != "category":
        # A token that was missing in training remains so, even if a notation now parses it.
        return {format_value(token).strip(): "" for token in field.strays}
    if not has_padded_format:
        return {}
    categories = set(map(format_value, field.all_categories))
    numerals = [text for text in categories if text.isdigit() and (text == "0" or not text.startswith("0"))]
    aliases = {numeral.zfill(width): numeral for numeral in numerals for width in range(2, _MAX_PADDED_WIDTH + 1)}
    return {cell: numeral for cell, numeral in aliases.items() if cell not in categories}
