"""Read a column whose type the file's format declares, as Parquet does."""

import pyarrow as pa
import pyarrow.compute as pc

from rulewood.core import DURATION_NOTATION, format_value
from rulewood.data import format_times
from rulewood_service.sources.files.conversion import ARROW_TYPES, ColumnType, map_distinct_values
from rulewood_service.sources.files.type_inference import KindHint

_MICROSECONDS_PER_SECOND = 1e6
# pandas stores integers that have nulls as floats, and dates as timestamps.
_NARROWER_TYPES: dict[ColumnType, ColumnType] = {"float": "integer", "timestamp": "date"}


class TypedColumn:
    """Converts arrays of one of `ARROW_TYPES`, or durations. Call `add_values` on every batch before `convert_cells`.

    Attributes:
        notation: `DURATION_NOTATION` for durations, which are converted to seconds, and otherwise None.
    """

    def __init__(self, arrow_type: pa.DataType, kind_hint: KindHint) -> None:
        is_duration = pa.types.is_duration(arrow_type)
        self.notation = DURATION_NOTATION if is_duration else None
        types_by_arrow_type = {value: name for name, value in ARROW_TYPES.items()}
        self._source_type: ColumnType = "float" if is_duration else types_by_arrow_type[arrow_type]
        self._kind_hint = kind_hint
        self._value_type = _NARROWER_TYPES.get(self._source_type, self._source_type)

    @property
    def column_type(self) -> ColumnType:
        """The type of the converted arrays, which is the narrowest that holds every value exactly."""
        is_text_key = self._kind_hint == "key" and self._value_type != "integer"
        return "text" if is_text_key or self._kind_hint in ("text", "verbatim") else self._value_type

    def add_values(self, values: pa.Array) -> None:
        """Update `column_type` with one batch."""
        if self._value_type == self._source_type:
            return
        values = self._normalize_values(values)
        if not values.cast(ARROW_TYPES[self._value_type], safe=False).cast(values.type, safe=False).equals(values):
            self._value_type = self._source_type

    def convert_cells(self, values: pa.Array) -> pa.Array:
        """Return an array of `column_type`, with null for NaN."""
        values = self._normalize_values(values).cast(ARROW_TYPES[self._value_type], safe=False)
        if self.column_type != "text":
            return values
        if self._value_type == "float":
            return map_distinct_values(values, format_value)
        return format_times(values) if self._value_type == "timestamp" else values.cast(pa.string())

    def _normalize_values(self, values: pa.Array) -> pa.Array:
        if self.notation:
            return pc.divide(values.cast(pa.int64()).cast(pa.float64(), safe=False), _MICROSECONDS_PER_SECOND)
        return pc.if_else(pc.is_nan(values), None, values) if self._source_type == "float" else values
