"""Signatures of training rows, which show later whether a model was trained on a record.

A signature has 64 bits. The high half is a hash of the row's key, or 0 without one, and the low half is a hash of its
field values.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, HashArray
from rulewood.core.errors import RecordError
from rulewood.core.schema import Schema
from rulewood.data.holdout import hash_field, hash_keys
from rulewood.data.records import RecordReader
from rulewood.data.table import Table

# A larger table keeps its lowest signatures, which are a sample of its keys.
MAX_SIGNATURES = 250_000

_STORED_DTYPE = "<u8"
_VALUE_MASK = np.uint64(0xFFFF_FFFF)
# Field values that more training rows than this share are too common to identify a row.
_MAX_IDENTIFYING_COPIES = 3


def build_row_signatures(table: Table, holdout_mask: BoolArray | None) -> bytes:
    """Return the sorted signatures of the rows that are not held out, in the form that `TrainingRowIndex` reads."""
    signatures = _compute_signatures(table.schema, table.values, table.key_hashes)
    if holdout_mask is not None:
        signatures = signatures[~holdout_mask]
    signatures.sort()
    return signatures[:MAX_SIGNATURES].astype(_STORED_DTYPE).tobytes()


class TrainingRowIndex:
    """Tests records against a model's training rows.

    Args:
        schema: The model's schema.
        stored_signatures: The result of `build_row_signatures`, or empty if the training rows are unknown.
    """

    def __init__(self, schema: Schema, stored_signatures: bytes) -> None:
        self._schema = schema
        self._record_reader = RecordReader(schema)
        self._signatures = np.frombuffer(stored_signatures, _STORED_DTYPE)
        self._key_hashes = self._signatures & ~_VALUE_MASK
        self._value_hashes = np.sort(self._signatures & _VALUE_MASK)

    def compute_trained_mask(self, records: Sequence[Mapping[str, Any]], predates_training: BoolArray) -> BoolArray:
        """Return a mask, of shape (record_count,), of the records that the model may have been trained on.

        A record that predates training is included if a training row has its key, even with values that have been
        updated since, or if the signatures cannot rule that out. A later record is a new observation of its key, unless
        it is a copy of a training row. A record without a key is identified by its values.
        """
        signatures = self._compute_record_signatures(records)
        key_hashes = signatures & ~_VALUE_MASK
        has_key = key_hashes != 0
        value_counts = _count_occurrences(self._value_hashes, signatures & _VALUE_MASK)
        has_rare_values = (value_counts > 0) & (value_counts <= _MAX_IDENTIFYING_COPIES)
        is_copy = np.where(has_key, _count_occurrences(self._signatures, signatures) > 0, has_rare_values)
        is_candidate = np.where(has_key, _count_occurrences(self._key_hashes, key_hashes), value_counts) > 0
        if len(self._signatures) == 0:
            is_candidate[:] = True
        elif len(self._signatures) == MAX_SIGNATURES:
            is_candidate |= ~has_key | (signatures > self._signatures[-1])
        trained_mask: BoolArray = is_copy | (is_candidate & predates_training)
        return trained_mask

    def _compute_record_signatures(self, records: Sequence[Mapping[str, Any]]) -> HashArray:
        values = np.full((len(self._schema.fields), len(records)), np.nan)
        for index, record in enumerate(records):
            with suppress(RecordError):  # The values of an invalid record stay unknown.
                _, values[:, index] = self._record_reader.read(record)
        key_columns = [[record.get(name) for record in records] for name in self._schema.key]
        return _compute_signatures(self._schema, values, hash_keys(key_columns) if key_columns else None)


def _compute_signatures(schema: Schema, values: FloatArray, key_hashes: HashArray | None) -> HashArray:
    """Return one signature for each column of `values`, which has shape (field_count, row_count)."""
    signatures = np.zeros(values.shape[1], np.uint64)
    for field, field_values in zip(schema.fields, values, strict=True):
        signatures += hash_field(field, field_values)
    signatures &= _VALUE_MASK
    if key_hashes is not None:
        # A holdout split uses the high bits of the key's hash, and the low bits are independent of it.
        signatures |= key_hashes << np.uint64(32)
    return signatures


def _count_occurrences(sorted_hashes: HashArray, hashes: HashArray) -> np.ndarray:
    return sorted_hashes.searchsorted(hashes, "right") - sorted_hashes.searchsorted(hashes, "left")
