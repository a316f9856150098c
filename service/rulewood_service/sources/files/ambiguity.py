"""Choose the style of each column of a file, where cells such as 1,234 and 03/04/2024 have two readings."""

from collections.abc import Sequence
from dataclasses import replace

from rulewood.core import TIME_STYLES, NotationStyle
from rulewood_service.errors import SourceError
from rulewood_service.sources.files.conversion import CellConverter
from rulewood_service.sources.files.formats import CellGrid
from rulewood_service.sources.files.type_inference import AMBIGUOUS_STYLES, ColumnTypeInferrer
from rulewood_service.spec import ReadOptions

# The descriptions quote no cell, because the column may be private or excluded from training.
_AMBIGUITY_DESCRIPTIONS = {
    "decimal": "numbers whose separator could mark either thousands or decimals",
    "date_order": "dates that could have either the day or the month first",
}


def build_converters(
    inferrers: Sequence[ColumnTypeInferrer],
    column_names: Sequence[str],
    grid: CellGrid,
    read_options: ReadOptions,
    default_options: ReadOptions,
) -> dict[str, CellConverter]:
    """Return the converter of each inferrer's column, by name. `column_names` has all the columns of `grid`.

    A tie between two styles is resolved by `read_options`, the other columns, the model's field, `default_options`,
    and the delimiter, in that order.

    Raises:
        SourceError: A tie remains, and the two styles parse a cell differently.
    """
    # The grid formats numeric cells with a decimal point, whatever the file's conventions.
    fractional_names = {column_names[index] for index in grid.fractional_columns if index < len(column_names)}
    file_styles = set()
    for inferrer in inferrers:
        is_fractional = inferrer.name in fractional_names
        for option in inferrer.ambiguous_cells:
            style: NotationStyle | None = getattr(read_options, option)
            if option == "decimal" and is_fractional:
                style = "point"
            if option == "date_order":
                style = style or grid.date_orders.get(inferrer.name)
            if style:
                inferrer.select_style(option, style)
        best_styles = inferrer.list_best_styles()
        if len(best_styles) == 1 and not is_fractional:
            file_styles.add(best_styles[0])

    converters = {}
    for inferrer in inferrers:
        styles = inferrer.list_best_styles()
        for option, pair in AMBIGUOUS_STYLES.items():
            if tuple(styles) != pair:
                continue
            preferences = [
                [getattr(read_options, option)],
                file_styles.intersection(pair),
                [inferrer.field.notation.style] if inferrer.field and inferrer.field.notation else [],
                [getattr(default_options, option)],
                _list_delimiter_styles(grid.delimiter, inferrer.ambiguous_cells.get(option, "")),
            ]
            matches = ([style for style in pair if style in preference] for preference in preferences)
            styles = next((match for match in matches if len(match) == 1), styles)
            if len(styles) > 1 and option in inferrer.ambiguous_cells:
                raise _build_ambiguity_error(inferrer, option)
        converters[inferrer.name] = inferrer.build_converter(styles[0] if styles else None)
        if tuple(styles) == TIME_STYLES and inferrer.notation:
            inferrer.notation = replace(inferrer.notation, style="date")
    return converters


def _list_delimiter_styles(delimiter: str | None, cell: str) -> list[NotationStyle]:
    return ["point"] if delimiter == "," or (delimiter != ";" and "." in cell) else []


def _build_ambiguity_error(inferrer: ColumnTypeInferrer, option: str) -> SourceError:
    flags = [f"--{option.replace('_', '-')} {style}" for style in AMBIGUOUS_STYLES[option]]
    return SourceError(
        f'column "{inferrer.name}" has {_AMBIGUITY_DESCRIPTIONS[option]}. Choose with {" or ".join(flags)}'
    )
