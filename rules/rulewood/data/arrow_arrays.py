"""Lossless conversion between Python values and Arrow arrays, in which rows move between sources and outputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from rulewood.core.array_types import IntArray

_ARROW_TYPE_NAMES = {int: "int64", float: "float64", bool: "bool", str: "string", bytes: "binary", NoneType: "null"}
# No Arrow type holds every integer or decimal exactly, so a union stores them as text, under the name of their type.
_TEXT_PARSERS: dict[str, Callable[[str], Any]] = {"int": int, "Decimal": Decimal}


def convert_to_arrow(values: Sequence[Any]) -> pa.Array:
    """Return a database driver's values as an array, from which `convert_to_python` returns the same values.

    Values of several types, as a SQLite column may hold, become a union array.
    """
    value_types = set(map(type, values)) - {NoneType} or {NoneType}
    if len(value_types) == 1 and value_types <= _ARROW_TYPE_NAMES.keys():
        with suppress(OverflowError):
            return pa.array(values, _ARROW_TYPE_NAMES[value_types.pop()])
    return _build_union_array(values)


def convert_to_python(array: pa.Array) -> list[Any]:
    """Return the values of an array. Times are truncated to microseconds, which is Python's resolution."""
    if pa.types.is_union(array.type):
        children = [_convert_union_child(field.name, array.field(index)) for index, field in enumerate(array.type)]
        indices = zip(array.type_codes.to_pylist(), array.offsets.to_pylist(), strict=True)
        return [children[type_code][offset] for type_code, offset in indices]
    if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
        array = pc.floor_temporal(array.cast(pa.timestamp("ns")), unit="microsecond").cast(
            pa.timestamp("us", array.type.tz)
        )
    values: list[Any] = array.to_pylist()
    return values


def factorize_array(array: pa.Array) -> tuple[pa.Array, IntArray]:
    """Return the distinct values, including null, in order of first occurrence, and each row's index among them."""
    if pa.types.is_dictionary(array.type):
        # The array's own dictionary may have entries that no row uses.
        used_indices, row_indices = factorize_array(array.indices)
        return decode_dictionary(array.dictionary).take(used_indices), row_indices
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type) or isinstance(array, pa.ExtensionArray):
        return array, np.arange(len(array))
    encoded = decode_dictionary(array).dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def decode_dictionary(array: pa.Array) -> pa.Array:
    """Return a dictionary array or a string view as a plain array, which all compute functions accept."""
    if pa.types.is_dictionary(array.type):
        return decode_dictionary(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def format_times(array: pa.Array) -> pa.Array:
    """Return dates and timestamps as the ISO 8601 text that a database stores. Other arrays are unchanged."""
    if pa.types.is_date(array.type):
        return array.cast(pa.string())
    if pa.types.is_timestamp(array.type):
        return pc.replace_substring(array.cast(pa.string()), ".000000", "")
    return array


def _build_union_array(values: Sequence[Any]) -> pa.Array:
    values_by_type: dict[type, list[Any]] = {value_type: [] for value_type in map(type, values)}
    code_by_type = {value_type: code for code, value_type in enumerate(values_by_type)}
    type_codes = []
    offsets = []
    for value in values:
        child_values = values_by_type[type(value)]
        type_codes.append(code_by_type[type(value)])
        offsets.append(len(child_values))
        child_values.append(value)
    names = [value_type.__name__ for value_type in values_by_type]
    children = [
        pa.array(list(map(str, child_values)) if name in _TEXT_PARSERS else child_values)
        for name, child_values in zip(names, values_by_type.values(), strict=True)
    ]
    return pa.UnionArray.from_dense(pa.array(type_codes, pa.int8()), pa.array(offsets, pa.int32()), children, names)


def _convert_union_child(name: str, child: pa.Array) -> list[Any]:
    values = convert_to_python(child)
    return list(map(_TEXT_PARSERS[name], values)) if name in _TEXT_PARSERS else values
