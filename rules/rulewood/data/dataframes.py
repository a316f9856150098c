"""Reading of pandas and polars DataFrames, Arrow data and dicts of columns. Neither pandas nor polars is imported."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from math import isnan
from typing import Any

import numpy as np
lazy import pyarrow as pa

from rulewood.core import DURATION_NOTATION
from rulewood.core.array_types import IntArray
from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.core.values import MAX_EXACT_INTEGER, FieldKind, Value, format_value, is_blank
from rulewood.data.arrow_arrays import convert_to_python, factorize_array
from rulewood.data.column_builder import ColumnBuilder
from rulewood.data.columns import Column, DeclaredType
from rulewood.data.float32 import convert_float32
from rulewood.data.groups import GroupedTable, build_grouped_table
from rulewood.data.holdout import hash_keys
from rulewood.data.roles import Role
from rulewood.data.table import Table, check_column_names, get_declared_kinds

type DataFrameLike = Any

_UNCONVERTED_TYPES = frozenset({str, int, bool, type(None)})
_NUMERIC_DTYPE_PREFIXES = ("int", "uint", "float", "halffloat", "double")
_CATEGORICAL_DTYPE_PREFIXES = ("categor", "enum", "dictionary")
_DURATION_DTYPE_PREFIXES = ("timedelta", "duration")
# The polars and Arrow types whose distinct values Arrow finds.
_ARROW_DTYPE_PREFIXES = ("string", "large_string", "bool", "date", "timestamp", *_CATEGORICAL_DTYPE_PREFIXES)
_MICROSECOND = timedelta(microseconds=1)


def build_table_from_frame(frame: DataFrameLike, target: str, options: Options) -> tuple[Table, list[Role]]:
    """Return the frame's encoded training table, and the role of each column. No groups are detected."""
    table, roles, _ = build_grouped_table_from_frame(frame, target, options)
    return table, roles


def build_grouped_table_from_frame(
    frame: DataFrameLike, target: str, options: Options, detect_groups: bool = False, check_split: bool = False
) -> GroupedTable:
    """Return the result of `build_grouped_table` for the frame's columns."""
    series_by_name = extract_series(frame)
    check_column_names(list(series_by_name), target, options, "The frame")
    options = options.add_category_orders(_collect_category_orders(series_by_name, target, options))
    declared_kinds = get_declared_kinds(target, options)
    columns = [
        read_series(name, series, declared_kinds.get(name), limit_categories=name not in options.group)
        for name, series in series_by_name.items()
    ]
    key_columns = [list(map(to_python_scalar, to_python_list(series_by_name[name]))) for name in options.key]
    key_hashes = hash_keys(key_columns) if key_columns else None
    return build_grouped_table(
        columns, target, options, key_hashes, detect_groups=detect_groups, check_split=check_split
    )


def _collect_category_orders(series_by_name: Mapping[str, Any], target: str, options: Options) -> dict[str, list[Any]]:
    """Return the orders to take from the frame's dtypes.

    They are those of the columns that option ordinal names without values, and under tuned and auto those of the
    ordered categoricals that no option names. A polars Enum, like a SQL enum, need not have a meaningful order.
    """
    names = [name for name, categories in options.category_orders.items() if not categories]
    if options.uses_search:
        declared_names = {
            *get_declared_kinds(target, options),
            *options.ignore,
            *options.key,
            *options.group,
            options.time,
        }
        undeclared_names = [name for name in series_by_name if name not in declared_names]
        names += [name for name in undeclared_names if _is_ordered_categorical(series_by_name[name])]
    return {name: categories for name in names if (categories := _list_dtype_categories(series_by_name[name]))}


def _is_ordered_categorical(series: Any) -> bool:
    return getattr(_get_dtype(series), "ordered", None) is True


def _list_dtype_categories(series: Any) -> list[Any]:
    """Return the categories of an ordered categorical or a polars Enum, if they are all plain values."""
    is_enum = type(_get_dtype(series)).__name__ == "Enum"
    if not (is_enum or _is_ordered_categorical(series)):
        return []
    dtype_categories = series.dictionary if _is_arrow_array(series) else series.dtype.categories
    categories = [to_python_scalar(value) for value in to_python_list(dtype_categories) if not is_blank(value)]
    return categories if all(isinstance(category, Value) for category in categories) else []


def extract_series(frame: DataFrameLike) -> dict[str, Any]:
    """Return the frame's columns by name.

    Raises:
        DataError: `frame` is not a frame, or its columns have duplicate names or different lengths.
    """
    items = _list_named_series(frame)
    names = [str(key) for key, _ in items]
    series_by_name = {str(key): _combine_chunks(series) for key, series in items}
    if len(series_by_name) < len(names):
        duplicate_name = next(name for name in names if names.count(name) > 1)
        raise DataError(f'Two columns are named "{duplicate_name}".')
    for name, series in series_by_name.items():
        if isinstance(series, str) or not hasattr(series, "__len__"):
            raise DataError(f'Column "{name}" must be a sequence with one value per row.')
        row_count = len(series_by_name[names[0]])
        if len(series) != row_count:
            raise DataError(f'Column "{name}" has {len(series):,} values, but "{names[0]}" has {row_count:,}.')
    return series_by_name


def _list_named_series(frame: DataFrameLike) -> list[tuple[Any, Any]]:
    """Return each column with its name. A pandas or polars frame is not converted, as it may hold Python objects."""
    if isinstance(frame, Mapping):
        return list(frame.items())
    if all(hasattr(frame, name) for name in ("columns", "shape", "items")):
        return list(frame.items())
    if hasattr(frame, "get_columns"):
        return [(series.name, series) for series in frame.get_columns()]
    if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
        with suppress(pa.ArrowInvalid):  # A single column has the same interface.
            table = pa.table(frame)
            return list(zip(table.column_names, table.columns, strict=True))
    raise DataError(
        f"Expected a pandas or polars frame, an Arrow table or a dict of columns, not a {type(frame).__name__}."
    )


def _is_arrow_array(series: Any) -> bool:
    return type(series).__module__.startswith("pyarrow")


def _combine_chunks(series: Any) -> Any:
    return series.combine_chunks() if hasattr(series, "combine_chunks") else series


def _get_dtype(series: Any) -> Any:
    return series.type if _is_arrow_array(series) else getattr(series, "dtype", "")


def read_series(
    name: str, series: Any, expected_kind: FieldKind | None = None, limit_categories: bool = True
) -> Column:
    """Return a series, array or sequence as a `Column`. The optional arguments are those of `ColumnBuilder`."""
    dtype = _get_dtype(series)
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        # This is a fast path, because NumPy is slow to format a dtype and to convert a Series object.
        series = getattr(series, "values", series)
        dtype_name = "float32" if dtype == np.float32 else "double"
    else:
        dtype_name = str(dtype).lower()
    if dtype_name.startswith(_DURATION_DTYPE_PREFIXES):
        seconds = np.asarray(series).astype("m8[us]") / np.timedelta64(1, "s")
        return Column(name, len(seconds), "number", seconds, notation=DURATION_NOTATION)
    if dtype_name.startswith(_NUMERIC_DTYPE_PREFIXES) and not dtype_name.startswith("interval"):
        if dtype_name in ("float32", "float", "float[pyarrow]"):
            numbers = convert_float32(np.asarray(series, np.float32))
        else:
            numbers = np.asarray(series, np.float64)
        may_merge_categories = expected_kind == "category" and (np.abs(numbers) >= MAX_EXACT_INTEGER).any()
        if not may_merge_categories:
            return Column(name, len(numbers), "number", numbers)

    declared_type: DeclaredType = "category" if dtype_name.startswith(_CATEGORICAL_DTYPE_PREFIXES) else None
    builder = ColumnBuilder(name, declared_type, expected_kind, limit_categories=limit_categories)
    values, value_indices = _factorize_series(series, dtype_name)
    value_types = set(map(type, values))
    if not value_types <= _UNCONVERTED_TYPES:
        values = [to_python_scalar(value) for value in values]
    builder.append_values(values)
    column = builder.build_column()
    if any(issubclass(value_type, timedelta | np.timedelta64) for value_type in value_types):
        column.notation = DURATION_NOTATION
    if value_indices is not None:
        column.keep_rows(value_indices)
    return column


def _factorize_series(series: Any, dtype_name: str) -> tuple[list[Any], IntArray | None]:
    """Return the distinct values and each row's index among them.

    If the series' library cannot compute that faster than Python, return every row's value and None.
    """
    if dtype_name == "category":  # This is pandas, where the code -1 means missing.
        return [*series.cat.categories.tolist(), None], series.array.codes
    if hasattr(series, "factorize") and dtype_name != "object":
        indices, distinct_values = series.factorize()
        return [*distinct_values.tolist(), None], indices
    if not isinstance(series, np.ndarray) and dtype_name.startswith(_ARROW_DTYPE_PREFIXES):
        array = series if _is_arrow_array(series) else pa.chunked_array(series).combine_chunks()
        distinct_values, indices = factorize_array(array)
        return convert_to_python(distinct_values), indices
    return to_python_list(series), None


def to_python_list(series: Any) -> list[Any]:
    """Return the values of a series, array or sequence as a list."""
    if _is_arrow_array(series):
        return convert_to_python(series)
    if isinstance(series, np.ndarray):
        if series.dtype.kind in "Mm":
            series = series.astype(f"{series.dtype.kind}8[us]")  # At a finer resolution, `tolist` returns integers.
        return list(series.tolist())
    return list(series.to_list() if hasattr(series, "to_list") else series)


def to_python_scalar(value: Any) -> Any:
    """Return a value of a frame as one that a record may have.

    NumPy scalars become built-in values, durations seconds, and pandas intervals text. NaN, NA and NaT become None.
    """
    if type(value) in _UNCONVERTED_TYPES:
        return value
    if isinstance(value, np.generic):
        if isinstance(value, np.float32):
            value = float(str(value))
        elif isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        else:
            value = value.item()
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and isnan(value)):
        return None
    if isinstance(value, timedelta):
        return value // _MICROSECOND / 1e6
    if type(value).__name__ == "Interval":
        return _format_interval(value)
    return value


def _format_interval(interval: Any) -> str:
    """Return a pandas interval as text that is the same for integer and float bounds, between which pandas converts."""
    bounds = ", ".join(format_value(to_python_scalar(bound)) for bound in (interval.left, interval.right))
    return f"{'[' if interval.closed_left else '('}{bounds}{']' if interval.closed_right else ')'}"
