"""Hash-based selection of holdout rows and folds, so that a row keeps its set when the table grows or is reordered."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import wraps
from hashlib import blake2b
from weakref import WeakKeyDictionary

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from rulewood.core.array_types import BoolArray, FloatArray, HashArray
from rulewood.core.errors import DataError
from rulewood.core.options import DEFAULT_HOLDOUT
from rulewood.core.schema import Field, Schema
from rulewood.core.values import MAX_EXACT_INTEGER, format_value, is_blank, normalize_text
from rulewood.data.arrow_arrays import convert_to_python
from rulewood.data.columns import Column
from rulewood.data.table import Table

MIN_ROWS_FOR_HOLDOUT = 1_000

# Hashing this many rows at a time keeps the temporary arrays in the CPU cache.
_HASH_BLOCK_ROWS = 16_000
_UINT64_MASK = (1 << 64) - 1
_MAX_INTEGER_KEY_LENGTH = 20
_INT64_NUMERAL_PATTERN = "^-?[0-9]{1,18}$"


def _cache_per_table[Array: np.ndarray](compute_array: Callable[[Table], Array]) -> Callable[[Table], Array]:
    """Return a function that computes a read-only array once for each table, and frees it with the table."""
    arrays: WeakKeyDictionary[Table, Array] = WeakKeyDictionary()

    @wraps(compute_array)
    def get_array(table: Table) -> Array:
        if table not in arrays:
            array = compute_array(table)
            array.setflags(write=False)
            arrays[table] = array
        return arrays[table]

    return get_array


def is_small_table(table: Table) -> bool:
    """Return whether the table has too few rows to hold any out by default."""
    return len(table) < MIN_ROWS_FOR_HOLDOUT


def compute_holdout_mask(table: Table, holdout_fraction: float | None) -> BoolArray | None:
    """Return a mask of shape (row_count,), or None if no row is held out.

    A table with a period holds out its latest rows. Otherwise, a `holdout_fraction` of None selects the default.
    """
    if table.period and table.timestamps is not None:
        mask = table.period.is_after_training(table.timestamps)
        return mask if mask.any() else None
    if holdout_fraction is None:
        holdout_fraction = 0 if is_small_table(table) else DEFAULT_HOLDOUT
    if holdout_fraction == 0:
        return None
    mask = compute_split_hashes(table) < holdout_fraction
    check_holdout_count(holdout_fraction, len(table), int(np.count_nonzero(mask)))
    return mask


def check_holdout_count(holdout_fraction: float, row_count: int, holdout_count: int) -> None:
    """Raise DataError if the training set or the holdout set is empty."""
    if holdout_count in (0, row_count):
        purpose = "train" if holdout_count else "test"
        raise DataError(
            f"Holding out {holdout_fraction:g} of {row_count:,} rows leaves none to {purpose} on. "
            "Set option holdout to 0, or check that the key differs from row to row."
        )


def split_train_holdout(
    table: Table, holdout_fraction: float | None, schema: Schema | None = None
) -> tuple[Table, Table | None]:
    """Return the training set, and the holdout set or None.

    Both are encoded with `schema`, which belongs to an existing model. By default, a schema is derived from the
    training set.
    """
    holdout_mask = compute_holdout_mask(table, holdout_fraction)
    if schema is not None:
        table = table.recode_to_schema(schema)
    if holdout_mask is None:
        return table, None
    if schema is None:
        return table.split_by_mask(holdout_mask)
    return table.take_rows(np.flatnonzero(~holdout_mask)), table.take_rows(np.flatnonzero(holdout_mask))


@_cache_per_table
def compute_split_hashes(table: Table) -> FloatArray:
    """Return a deterministic, uniformly distributed number in [0, 1) for each row.

    It is the hash of the row's group, or else of its key. Without either, it is a hash of the row's values and its
    rank among duplicate rows.
    """
    hashes = np.zeros(len(table), np.uint64) if table.key_hashes is None else table.key_hashes.copy()
    if table.group_hashes is not None:
        hashes = np.where(table.group_hashes == 0, hashes, table.group_hashes)
    keyless_rows = np.flatnonzero(hashes == 0)
    content_hashes = hash_rows(table)[keyless_rows] if len(keyless_rows) else hashes[:0]
    if table.weights is None:
        order = content_hashes.argsort()
    else:
        # Weights are normalised over the whole table, so they are not hashed. They only order duplicate rows.
        order = np.lexsort((table.weights[keyless_rows], content_hashes))
    sorted_hashes = content_hashes[order]
    indices = np.arange(len(sorted_hashes))
    is_first_copy = np.diff(sorted_hashes, prepend=sorted_hashes[:1]) != 0
    duplicate_ranks = indices - np.maximum.accumulate(indices * is_first_copy)
    hashes[keyless_rows[order]] = _mix_bits(_mix_bits(sorted_hashes) + duplicate_ranks.astype(np.uint64))
    return (hashes >> np.uint64(11)) / float(1 << 53)


def compute_validation_hashes(table: Table) -> FloatArray:
    """Return a number in [0, 1) for each row, for dividing the training set into folds.

    It uses the low bits of the split hash, so it is independent of the holdout selection.
    """
    return np.modf(compute_split_hashes(table) * 2**20)[0]


def shuffle_rows(table: Table) -> Table:
    """Return the table in a pseudorandom row order that does not depend on the original order."""
    order = compute_validation_hashes(replace(table, key_hashes=None, group_hashes=None)).argsort()
    return table.take_rows(order)


def compute_table_fingerprint(table: Table) -> str:
    """Return 16 hexadecimal digits that are equal for tables with the same rows, in any order."""
    hashes = hash_rows(table)
    for row_metadata in (table.key_hashes, table.group_hashes, table.timestamps, table.weights):
        if row_metadata is not None:
            hashes = _mix_bits(hashes) ^ row_metadata.view(np.uint64)
    return f"{int(_mix_bits(hashes).sum()):016x}"


def hash_keys(columns: Sequence[Sequence[object] | pa.Array]) -> HashArray:
    """Return one hash per row of the key's columns, which is 0 where all of them are null."""
    row_count = len(columns[0])
    hashes = np.zeros(row_count, np.uint64)
    is_null_key = np.ones(row_count, bool)
    for column in columns:
        value_hashes, is_null = _hash_values(column) if isinstance(column, Sequence) else _hash_array(column)
        hashes = _mix_bits(hashes ^ value_hashes)
        is_null_key &= is_null
    hashes[is_null_key] = 0
    return hashes


def _hash_values(values: Sequence[object]) -> tuple[HashArray, BoolArray]:
    """Return the hash of each value, and a mask of the nulls."""
    hashes = (value & _UINT64_MASK if type(value) is int else _hash_value(value) for value in values)
    is_null = np.array([value is None for value in values]) if None in values else np.zeros(len(values), bool)
    return np.fromiter(hashes, np.uint64, len(values)), is_null


def _hash_array(array: pa.Array) -> tuple[HashArray, BoolArray]:
    """Return what `_hash_values` would. Integers, and numerals that are stored as text, are hashed without Python."""
    if pa.types.is_string(array.type) and pc.all(pc.match_substring_regex(array, _INT64_NUMERAL_PATTERN)).as_py():
        array = array.cast(pa.int64())
    elif pa.types.is_string(array.type) and not array.null_count and not _has_numerals(array):
        digests = [blake2b(text, digest_size=8).digest() for text in array.cast(pa.binary()).to_pylist()]
        return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64), np.zeros(len(array), bool)
    if not pa.types.is_integer(array.type):
        return _hash_values(convert_to_python(array))
    is_null = np.asarray(array.is_null())
    hashes = np.asarray(array.fill_null(0)).astype(np.uint64)
    hashes[is_null] = _hash_value(None)
    return hashes, is_null


def _has_numerals(texts: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, "^-?[0-9]+$")).as_py())


def hash_group_columns(columns: Sequence[Column]) -> HashArray:
    """Return one hash per row of the group's columns, which is 0 where all of them are missing.

    It does not depend on the order of the columns, or on whether an integer was read as a number or as text. Spellings
    that would be merged into one category have the same hash.
    """
    hashes = np.zeros(columns[0].length, np.uint64)
    for column in sorted(map(replace, columns), key=lambda column: column.name):
        column.convert_numbers_to_labels()
        labels = [_normalize_group_label(label) for label in column.labels]
        value_hashes = hash_keys([[*labels, None]]).take(np.asarray(column.codes))
        hashes = np.where(hashes == 0, value_hashes, _mix_bits(_mix_bits(hashes) ^ value_hashes))
    return hashes


def _normalize_group_label(label: object) -> object:
    if not isinstance(label, str):
        return label
    return None if is_blank(label) else normalize_text(label)


def hash_columns(columns: Sequence[Column], hashes: HashArray) -> HashArray:
    """Return `hashes`, of shape (row_count,), combined with each row's values in `columns`."""
    for column in columns:
        if column.numbers is not None:
            hashes = hashes ^ np.nan_to_num(column.numbers, nan=-np.inf).view(np.uint64)
        if column.codes is not None:
            label_hashes = hash_keys([[*column.labels, None]])
            hashes = hashes ^ label_hashes.take(column.codes)
        hashes = _mix_bits(hashes)
    return hashes


@_cache_per_table
def hash_rows(table: Table) -> HashArray:
    """Return a hash of the target, validation flag and field values of each row."""
    hashes = hash_field(table.schema.target, table.targets.astype(np.float64))
    if table.validation_mask is not None:  # Rows with equal hashes must be interchangeable.
        hashes = _mix_bits(hashes ^ table.validation_mask.astype(np.float64).view(np.uint64))
    for field, values in zip(table.schema.fields, table.values, strict=True):
        hashes += hash_field(field, values)  # A sum does not depend on the order of columns.
    return hashes


def hash_field(field: Field, values: FloatArray) -> HashArray:
    """Return a hash of the field's name and each encoded value, or 0 for an unknown value."""
    name_hash = np.uint64(_hash_value(field.name))
    if field.kind == "category":
        texts = [format_value(category) for category in field.categories]
        if not field.exact:
            texts = [normalize_text(text) for text in texts]
        text_hashes = np.array([_hash_value(text) for text in texts], np.uint64)
        # `fmin` maps NaN to the extra entry.
        hash_by_code = np.append(_mix_bits(_mix_bits(text_hashes) ^ name_hash), np.uint64(0))
        return hash_by_code[np.fmin(values, len(texts)).astype(np.int64)]
    hashes = np.empty(len(values), np.uint64)
    for start in range(0, len(values), _HASH_BLOCK_ROWS):
        rows = slice(start, start + _HASH_BLOCK_ROWS)
        block = values[rows] + 0.0  # Adding zero converts -0.0 to 0.0.
        block_hashes = _mix_bits(_mix_bits(block.view(np.uint64)) ^ name_hash)
        hashes[rows] = block_hashes * ~np.isnan(block)
    return hashes


def _hash_value(value: object) -> int:
    """Return a 64-bit hash that is the same whether a driver returns a key as an integer, a decimal or text."""
    if isinstance(value, Decimal) and abs(value) < MAX_EXACT_INTEGER:
        value = float(value)
    text = format_value(value)
    if len(text) <= _MAX_INTEGER_KEY_LENGTH and text.isascii() and text.removeprefix("-").isdigit():
        return int(text) & _UINT64_MASK
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _mix_bits(bits: HashArray) -> HashArray:
    """Apply the SplitMix64 finaliser to each element."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
