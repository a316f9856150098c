"""Read the comma-separated rows of ARFF and C4.5 files, whose columns are declared apart from the data."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow.compute as pc

from rulewood.core import NotationStyle
from rulewood_service.sources.files.cells import CellBatch, CellGrid
from rulewood_service.sources.files.tokenizer import Dialect, tokenize_blocks


class Attribute(NamedTuple):
    """The declaration of a column."""

    name: str
    is_text: bool
    date_order: NotationStyle | None = None


def build_declared_grid(
    attributes: list[Attribute], iterate_blocks: Callable[[], Iterator[str]], quote: str = '"'
) -> CellGrid:
    """Return the grid of the rows in `iterate_blocks`. A backslash escapes a character, and `?` is a missing value."""
    dialect = Dialect(",", len(attributes), quote, escape="\\")

    def iterate_batches() -> Iterator[CellBatch]:
        for batch in map(CellBatch.drop_blank_rows, tokenize_blocks(iterate_blocks(), dialect)):
            trimmed_columns = map(pc.utf8_trim_whitespace, batch.columns)
            columns = [pc.if_else(pc.equal(column, "?"), "", column) for column in trimmed_columns]
            yield CellBatch(columns, batch.line_numbers)

    column_names = [attribute.name for attribute in attributes]
    text_columns = [attribute.name for attribute in attributes if attribute.is_text]
    date_orders = {attribute.name: attribute.date_order for attribute in attributes if attribute.date_order}
    return CellGrid(iterate_batches, column_names, dialect.delimiter, text_columns, date_orders=date_orders)
