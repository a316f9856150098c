"""Types shared by every layer: values, schemas, options, trees, conditions and errors."""

lazy from rulewood.core.array_types import FloatArray, HashArray, IntArray
lazy from rulewood.core.conditions import Bound, BranchConditionBuilder, Condition, quote_if_needed
lazy from rulewood.core.errors import (
    DataError,
    FieldErrorDetail,
    InvalidValueDetail,
    RecordError,
    RulewoodError,
    format_list,
    format_suggestion,
)
lazy from rulewood.core.lazy_matrix import append_rows, iterate_blocks
lazy from rulewood.core.options import DEFAULT_HOLDOUT, Options, format_validation_error
lazy from rulewood.core.schema import MAX_COLUMNS, Field, FrozenModel, Schema
lazy from rulewood.core.sparse_matrix import build_matrix
lazy from rulewood.core.tree import NO_INDEX, Split, Tree, compute_route_offsets
lazy from rulewood.core.values import (
    ISO_TIMESTAMP_PATTERN,
    FieldKind,
    Value,
    decode_value,
    format_value,
    is_blank,
    is_missing,
    normalize_text,
    read_timestamp,
    to_int_if_integral,
)

__all__ = [
    "DEFAULT_HOLDOUT",
    "ISO_TIMESTAMP_PATTERN",
    "MAX_COLUMNS",
    "NO_INDEX",
    "Bound",
    "BranchConditionBuilder",
    "Condition",
    "DataError",
    "Field",
    "FieldErrorDetail",
    "FieldKind",
    "FloatArray",
    "FrozenModel",
    "HashArray",
    "IntArray",
    "InvalidValueDetail",
    "Options",
    "RecordError",
    "RulewoodError",
    "Schema",
    "Split",
    "Tree",
    "Value",
    "append_rows",
    "build_matrix",
    "compute_route_offsets",
    "decode_value",
    "format_list",
    "format_suggestion",
    "format_validation_error",
    "format_value",
    "is_blank",
    "is_missing",
    "iterate_blocks",
    "normalize_text",
    "quote_if_needed",
    "read_timestamp",
    "to_int_if_integral",
]
