"""Encoding of a whole column for batch prediction, with the same readers that encode a single record."""

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.errors import FieldErrorDetail, RecordError
from rulewood.core.schema import Field
from rulewood.data.columns import Column
from rulewood.data.records import build_value_error
from rulewood.data.units import describe_unit_conflict


class ColumnEncoder:
    """Encodes a column for one field, reading each distinct label once.

    An unknown value is encoded as NaN, and an invalid value as infinity.
    """

    def __init__(self, field: Field, column: Column) -> None:
        if column.declared_type == "unsupported":
            message = f'Column "{column.name}" has a type that is not supported.'
            raise RecordError([FieldErrorDetail(field.name, message)])
        if conflict := describe_unit_conflict(field, column.notation):
            raise RecordError([FieldErrorDetail(field.name, conflict)])
        self._field = field
        self._numbers = column.numbers
        if field.kind != column.kind and column.numbers is not None:
            # Finite numbers are read as labels. Only infinities remain, so that they are reported as invalid.
            self._numbers = np.where(np.isinf(column.numbers), np.inf, np.nan)
            column.convert_numbers_to_labels()
        self._codes = column.codes
        self._errors_by_code: dict[int, FieldErrorDetail] = {}
        encoded_labels = []
        for code, label in enumerate(column.labels):
            try:
                encoded_labels.append(field.encode_value(label))
            except ValueError as error:
                encoded_labels.append(np.inf)
                self._errors_by_code[code] = build_value_error(field.name, label, str(error))
        # The extra entry maps the code -1 to NaN.
        self._encoded_labels = np.array([*encoded_labels, None], np.float64)

    def encode_rows(self, rows: slice, out: FloatArray) -> None:
        """Write the encoded values of a range of rows to `out`, which has one entry per row of the range."""
        if self._codes is None:
            out[:] = np.nan if self._numbers is None else self._numbers[rows]
            return
        self._encoded_labels.take(self._codes[rows], out=out, mode="wrap")
        if self._numbers is not None:
            np.fmin(out, self._numbers[rows], out=out)

    def get_row_error(self, row: int) -> FieldErrorDetail:
        """Return the error for a row whose value was encoded as invalid."""
        code = -1 if self._codes is None else int(self._codes[row])
        return self._errors_by_code.get(code) or build_value_error(self._field.name, np.inf, "a finite number")
