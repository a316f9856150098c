"""Read a file as a typed table in bounded memory. One pass infers the column types, and a second converts the cells."""

import csv
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.core import Field, Notation, normalize_text
from rulewood.data import decode_dictionary
from rulewood_service.errors import SourceError
from rulewood_service.sources.batch_spool import BatchSpool
from rulewood_service.sources.files.ambiguity import build_converters
from rulewood_service.sources.files.cell_aliases import build_cell_aliases
from rulewood_service.sources.files.conversion import CellConverter, ColumnType
from rulewood_service.sources.files.formats import CellGrid, open_cell_grid
from rulewood_service.sources.files.layout import TableLayout
from rulewood_service.sources.files.percentages import (
    Magnitudes,
    check_percent_scale,
    compute_magnitudes,
    has_fraction_scale,
    has_percent_unit,
    replaces_fractions,
)
from rulewood_service.sources.files.type_inference import ColumnTypeInferrer, KindHint
from rulewood_service.sources.files.typed_columns import TypedColumn
from rulewood_service.spec import ReadOptions

_LAYOUT_OPTIONS = {"sheet", "header_row", "delimiter"}
# The errors that the readers of the various formats raise for a malformed file.
_READ_ERRORS = (
    SourceError,
    OSError,
    EOFError,
    ValueError,
    LookupError,
    NotImplementedError,
    csv.Error,
    zlib.error,
    BadZipFile,
)


class ColumnHints(NamedTuple):
    """Prior knowledge about a file's columns. Column names are matched case-insensitively."""

    column_kinds: Mapping[str, KindHint] = {}
    fields: Sequence[Field] = ()
    """A model's fields, whose categories are never read as missing, and whose notations resolve ambiguous cells."""
    default_kind: KindHint = None
    """The kind of the columns that are not in `column_kinds`."""
    default_read_options: ReadOptions | None = None
    """The options of an earlier file. They apply only where this file cannot be read without them."""
    fetch_replaced_max: Callable[[str], float] | None = None
    """Returns the largest magnitude of a column in the table that the file replaces, or 0 if it has no numbers."""


class TableFile:
    """A file whose column types have been inferred. The constructor reads the whole file once.

    Args:
        path: The file to read.
        read_options: The options that the user has set.
        hints: Prior knowledge about the columns.
        report_progress: Called after each batch with the number of rows read so far.
        column_filter: Selects columns by name. The others are text in `column_types`, and absent from the batches.

    Attributes:
        row_count: The number of data rows.
        column_types: The type of each column, in order.
        notations: The notation of each column that is not written in the canonical form.
        notes: Messages for the user about how the file was interpreted.

    Raises:
        SourceError: The file is unreadable, malformed or ambiguous.
    """

    def __init__(
        self,
        path: Path,
        read_options: ReadOptions,
        hints: ColumnHints,
        report_progress: Callable[[int], None],
        column_filter: Callable[[str], bool] | None = None,
    ) -> None:
        self._path = path
        self.row_count = 0
        self._cell_batches = BatchSpool()
        self._fields = {normalize_text(field.name): field for field in hints.fields}
        self._fetch_replaced_max = hints.fetch_replaced_max
        with self._translate_errors():
            grid, self._layout = _open_layout(path, read_options, hints)
            all_names = self._layout.column_names
            self._selected_names = list(filter(column_filter, all_names))
            inferrers, typed_columns = self._scan_columns(grid, hints, report_progress)
            kinds = _resolve_kind_hints(self._selected_names, grid, hints)
            default_options = hints.default_read_options or ReadOptions()
            converters = build_converters(inferrers, all_names, grid, read_options, default_options)
            percent_names = {name for index, name in enumerate(all_names) if index in grid.percent_columns}
            for inferrer in inferrers:
                name = inferrer.name
                converters[name] = self._match_percent_scale(inferrer, converters[name], name in percent_names)
                # Without a kind hint, as in retraining, a field's former missing tokens are parsed again.
                if inferrer.field and kinds[name]:
                    aliases = build_cell_aliases(inferrer.field, all_names.index(name) in grid.padded_columns)
                    converters[name] = replace(converters[name], aliases=aliases)
            for name, column in typed_columns.items():
                if column.column_type in ("integer", "float") and not column.notation:
                    self._check_plain_numbers(name, column)
            unparsed_notes = self._describe_unparsed_cells(inferrers)

        # A trailing delimiter on each line produces a column without a name or values, which is dropped.
        empty_names = {inferrer.name for inferrer in inferrers if inferrer.is_empty}
        named_columns = zip(all_names, self._layout.has_header_name, strict=True)
        names = [name for name, has_name in named_columns if has_name or name not in empty_names]
        all_converters: dict[str, CellConverter | TypedColumn] = {**converters, **typed_columns}
        self._converters = {name: all_converters[name] for name in names if name in all_converters}
        self.column_types: dict[str, ColumnType] = dict.fromkeys(names, "text")
        self.column_types |= {name: converter.column_type for name, converter in self._converters.items()}
        self.notations: dict[str, Notation] = {column.name: column.notation for column in inferrers if column.notation}
        self.notations |= {name: column.notation for name, column in typed_columns.items() if column.notation}
        type_notes = [*inferrer.notes for inferrer in inferrers]
        self.notes = [*grid.notes, *self._layout.notes.values(), *unparsed_notes, *type_notes]

    def iterate_batches(self, column_names: Collection[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield batches of the converted `column_names`. The default is every column that `column_filter` selects."""
        names = [name for name in self._converters if column_names is None or name in column_names]

        def convert_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
            arrays = {name: self._converters[name].convert_cells(batch[name]) for name in names}
            # Unlike a new batch, a selection of no columns keeps its row count.
            return pa.record_batch(arrays) if arrays else batch.select([])

        # One batch is converted while the caller consumes the previous one.
        with self._translate_errors(), ThreadPoolExecutor(1) as executor:
            yield from executor.map(convert_batch, self._cell_batches, buffersize=1)

    def _scan_columns(
        self, grid: CellGrid, hints: ColumnHints, report_progress: Callable[[int], None]
    ) -> tuple[list[ColumnTypeInferrer], dict[str, TypedColumn]]:
        """Read every batch, and return an inferrer for each column of text, and the other columns by name."""
        kinds = _resolve_kind_hints(self._selected_names, grid, hints)
        inferrers: dict[str, ColumnTypeInferrer] = {}
        typed_columns: dict[str, TypedColumn] = {}

        def scan_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
            arrays = dict(zip(self._selected_names, batch.columns, strict=True))
            for name, cells in arrays.items():
                if cells.type == pa.string():
                    if name not in inferrers:
                        inferrers[name] = ColumnTypeInferrer(name, kinds[name], self._find_field(name))
                    arrays[name] = _scan_cells(inferrers[name], cells)
                else:
                    typed_columns.setdefault(name, TypedColumn(cells.type, kinds[name])).add_values(cells)
            return pa.record_batch(arrays) if arrays else batch

        # One batch is scanned while this thread tokenises the next.
        with ThreadPoolExecutor(1) as executor:
            for batch in executor.map(scan_batch, self._tokenize_batches(), buffersize=1):
                self._cell_batches.append_batch(batch)
                self.row_count += len(batch)
                report_progress(self.row_count)
        if self.row_count == 0:
            raise SourceError("it has a header but no rows")
        return list(inferrers.values()), typed_columns

    def _tokenize_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the selected columns of each batch that has rows, with empty strings instead of null strings."""
        for full_batch in filter(len, self._layout.iterate_batches()):
            batch = full_batch.select(self._selected_names)
            for index, cells in enumerate(batch.columns):
                if cells.type == pa.string() and cells.null_count:
                    batch = batch.set_column(index, self._selected_names[index], cells.fill_null(""))
            yield batch

    def _find_field(self, name: str) -> Field | None:
        return self._fields.get(normalize_text(name))

    def _describe_unparsed_cells(self, inferrers: Sequence[ColumnTypeInferrer]) -> list[str]:
        """Return a note for each column that has `unparsed_texts`, with the first row that has one."""
        pending_inferrers = [inferrer for inferrer in inferrers if inferrer.unparsed_texts]
        notes = []
        batches = iter(self._cell_batches)
        first_row_number = 1
        while pending_inferrers and (batch := next(batches, None)):
            for inferrer in pending_inferrers.copy():
                cells = pc.utf8_trim_whitespace(decode_dictionary(batch[inferrer.name]))
                is_unparsed = pc.is_in(cells, pa.array(list(inferrer.unparsed_texts)))
                if is_unparsed.true_count:
                    row_number = first_row_number + pc.index(is_unparsed, True).as_py()
                    notes.append(inferrer.describe_unparsed_texts(row_number))
                    pending_inferrers.remove(inferrer)
            first_row_number += len(batch)
        return notes

    def _match_percent_scale(
        self, inferrer: ColumnTypeInferrer, converter: CellConverter, has_percent_format: bool
    ) -> CellConverter:
        """Return a converter that gives a column's percentages one scale, which is that of the model's field.

        `has_percent_format` is whether any of the column's cells is a workbook number that is formatted as one.
        """
        name = inferrer.name
        field = inferrer.field
        if not converter.has_numbers:
            return converter
        number_converter = replace(converter, column_type="float", unparsed_texts=())
        if not has_percent_unit(inferrer.notation):
            self._check_plain_numbers(name, number_converter)
            return converter

        if has_percent_format and inferrer.has_unitless_numbers:
            if field and has_percent_unit(field.notation):
                raise SourceError(f'only some cells of "{name}" have a percent format. Give them all that format')
            note = f'Only some cells of "{name}" have a percent format, so all were read as stored: 13.5% is 0.135.'
        elif (
            field
            and field.kind == "number"
            and field.notation is None
            and has_fraction_scale(field, self._compute_magnitudes(name, number_converter))
        ):
            note = f'"{name}" was divided by 100, because the model has it as a fraction.'
        elif (
            has_percent_format
            and self._fetch_replaced_max
            and replaces_fractions(
                name, self._compute_magnitudes(name, number_converter), self._fetch_replaced_max(name)
            )
        ):
            note = f'"{name}" was divided by 100, because the table that it replaces has it as a fraction.'
        else:
            return converter
        inferrer.notation = None
        inferrer.notes.append(note)
        return replace(converter, column_type="text" if converter.unparsed_texts else "float", reads_fractions=True)

    def _check_plain_numbers(self, name: str, converter: CellConverter | TypedColumn) -> None:
        """Apply `check_percent_scale` to a column of numbers without a % sign, if its field has percentages."""
        field = self._find_field(name)
        if field and has_percent_unit(field.notation):
            check_percent_scale(field, self._compute_magnitudes(name, converter).maximum)

    def _compute_magnitudes(self, name: str, converter: CellConverter | TypedColumn) -> Magnitudes:
        """Return the magnitudes of the numbers that `converter` returns for a column."""
        numbers = (converter.convert_cells(batch[name]) for batch in self._cell_batches)
        return compute_magnitudes(array.to_numpy(zero_copy_only=False) for array in numbers)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert any read error to a `SourceError` that names the file."""
        try:
            yield
        except UnicodeError as error:
            raise SourceError(f"Cannot read {self._path.name}: {error}. Name its encoding with --encoding.") from None
        except _READ_ERRORS as error:
            cause = str(getattr(error, "strerror", None) or error)
            if cause and not cause.endswith((".", "?")):
                cause += "."
            raise SourceError(f"Cannot read {self._path.name}: {cause}") from None


def _scan_cells(inferrer: ColumnTypeInferrer, cells: pa.Array) -> pa.Array:
    """Add `cells` to `inferrer`, and return them. If they repeat, the result is a smaller dictionary array."""
    if not inferrer.has_few_values:
        inferrer.add_cells(cells)
        return cells
    encoded = cells.dictionary_encode()
    inferrer.add_cells(encoded.dictionary)
    index_type = pa.from_numpy_dtype(np.min_scalar_type(len(encoded.dictionary)))
    return pa.DictionaryArray.from_arrays(encoded.indices.cast(index_type), encoded.dictionary, safe=False)


def _open_layout(path: Path, read_options: ReadOptions, hints: ColumnHints) -> tuple[CellGrid, TableLayout]:
    """Open a file, with the earlier file's sheet, header row and delimiter if detection finds none of the fields."""
    earlier_options = hints.default_read_options or ReadOptions()

    def open_with(options: ReadOptions) -> tuple[CellGrid, TableLayout]:
        grid = open_cell_grid(path, options, earlier_options.encoding)
        return grid, TableLayout(grid, options.header_row)

    earlier_values = earlier_options.model_dump(include=_LAYOUT_OPTIONS, exclude_none=True)
    explicit_values = read_options.model_dump(include=_LAYOUT_OPTIONS, exclude_none=True)
    if earlier_values.keys() <= explicit_values.keys():
        return open_with(read_options)
    field_names = {normalize_text(field.name) for field in hints.fields}
    with suppress(SourceError):
        grid, layout = open_with(read_options)
        if not field_names.isdisjoint(map(normalize_text, compress(layout.column_names, layout.has_header_name))):
            return grid, layout
    return open_with(read_options.model_copy(update=earlier_values | explicit_values))


def _resolve_kind_hints(column_names: Sequence[str], grid: CellGrid, hints: ColumnHints) -> dict[str, KindHint]:
    """Return the kind hint of each column, from `hints` and the types that the file's format declares."""
    declared_text_columns = set(map(normalize_text, grid.text_columns))
    kinds: dict[str, KindHint] = dict.fromkeys(declared_text_columns, "verbatim")
    for name, kind in hints.column_kinds.items():
        # These hints do not weaken a column that the format declares as text.
        if kind not in ("text", "target") or normalize_text(name) not in declared_text_columns:
            kinds[normalize_text(name)] = kind
    return {name: kinds.get(normalize_text(name), hints.default_kind) for name in column_names}
