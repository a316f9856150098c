"""Read Parquet and Arrow IPC files, whose columns keep their stored types."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from rulewood_service.sources.files.cells import CellBatch, CellGrid, format_cell
from rulewood_service.sources.files.input_file import InputFile

_CELLS_PER_BATCH = 2_000_000
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def open_parquet(file: InputFile) -> CellGrid:
    with file.open_bytes() as stream:
        schema = ParquetFile(stream).schema_arrow

    def iterate_record_batches() -> Iterator[pa.RecordBatch]:
        with file.open_bytes() as stream:
            yield from ParquetFile(stream, pre_buffer=False).iter_batches(_CELLS_PER_BATCH // len(schema))

    return _build_grid(schema, iterate_record_batches)


def open_arrow_ipc(file: InputFile) -> CellGrid:
    with file.open_bytes() as stream:
        schema = pa.ipc.open_file(stream).schema

    def iterate_record_batches() -> Iterator[pa.RecordBatch]:
        with file.open_bytes() as stream:
            reader = pa.ipc.open_file(stream)
            yield from map(reader.get_batch, range(reader.num_record_batches))

    return _build_grid(schema, iterate_record_batches)


def _build_grid(schema: pa.Schema, iterate_record_batches: Callable[[], Iterator[pa.RecordBatch]]) -> CellGrid:
    def iterate_batches() -> Iterator[CellBatch]:
        row_number = 1
        for batch in iterate_record_batches():
            yield CellBatch(list(map(_convert_array, batch.columns)), np.arange(len(batch)) + row_number)
            row_number += len(batch)

    text_columns = [field.name for field in schema if "string" in str(field.type)]
    return CellGrid(iterate_batches, schema.names, text_columns=text_columns)


def _convert_array(array: pa.Array) -> pa.Array:
    """Convert to int64, float64, bool, date32, timestamp[us], duration[us] or string, by the type alone."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return _convert_array(array.dictionary).take(array.indices)
    if pa.types.is_boolean(data_type) or pa.types.is_float64(data_type):
        return array
    # These integers can exceed int64. As text, they keep every digit.
    if pa.types.is_uint64(data_type) or (pa.types.is_decimal(data_type) and data_type.scale == 0):
        return array.cast(pa.string())
    if pa.types.is_integer(data_type):
        return array.cast(pa.int64())
    if pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        # Arrow formats a float32 with its shortest digits, so 0.1 stays 0.1 when it is widened through text.
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_date(data_type):
        return array.cast(pa.date32(), safe=False)
    if pa.types.is_timestamp(data_type):
        # Arrow stores a zoned time in UTC, so dropping the zone gives UTC.
        return _cast_to_microseconds(array, pa.timestamp("us"))
    if pa.types.is_duration(data_type):
        return _cast_to_microseconds(array, pa.duration("us"))
    if data_type in _TEXT_TYPES:
        return array.cast(pa.string())
    if pa.types.is_time(data_type):
        array = _cast_to_microseconds(array, pa.time64("us"))
    return pa.array(list(map(format_cell, array.to_pylist())), pa.string())


def _cast_to_microseconds(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    return pc.cast(array, options=pc.CastOptions(data_type, allow_time_truncate=True))
