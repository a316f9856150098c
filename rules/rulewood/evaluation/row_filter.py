"""Bloom filters of a table's rows, which show later which rows are new, updated or relabelled."""

from base64 import b64decode, b64encode
from dataclasses import replace

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.data.holdout import compute_validation_hashes, hash_rows
from rulewood.data.table import Table

# With this many bits per row, a filter takes 6% of the new rows for known ones, which only thins the sample.
_FILTER_BITS_PER_ROW = 16


def hash_row_identities(table: Table) -> FloatArray:
    """Return a number in [0, 1) for each row's key or, without a key, for its values."""
    # The hashes are cached for each table, so it is copied only if necessary.
    return compute_validation_hashes(table if table.group_hashes is None else replace(table, group_hashes=None))


def hash_row_contents(table: Table, sample_fraction: float, *, include_target: bool = False) -> FloatArray:
    """Return a number in [0, `sample_fraction`) for each row's key and field values."""
    value_hashes = hash_rows(table if include_target else replace(table, targets=np.zeros_like(table.targets)))
    return (hash_row_identities(table) + value_hashes / 2**64) % 1 * sample_fraction


def build_filter(hashes: FloatArray, sample_fraction: float, row_count: int) -> str:
    """Return a Bloom filter with one hash function, in Base64, of the `hashes` of a sample of `row_count` rows."""
    bits = np.zeros(int(sample_fraction * row_count * _FILTER_BITS_PER_ROW) + 1, bool)
    bits[_compute_bit_indices(hashes, row_count)] = True
    return b64encode(np.packbits(bits).tobytes()).decode()


def query_filter(encoded_filter: str, hashes: FloatArray, row_count: int) -> BoolArray:
    """Return a mask of the `hashes` that the filter contains."""
    bits = np.unpackbits(np.frombuffer(b64decode(encoded_filter), np.uint8))
    return bits.take(_compute_bit_indices(hashes, row_count), mode="clip").astype(bool)


def _compute_bit_indices(hashes: FloatArray, row_count: int) -> IntArray:
    return (hashes * row_count * _FILTER_BITS_PER_ROW).astype(np.int64)
