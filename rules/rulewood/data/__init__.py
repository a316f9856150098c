"""Conversion of source rows to an encoded table: column building, role inference, encoding and holdout selection."""

lazy from rulewood.data.arrow_arrays import (
    convert_to_arrow,
    convert_to_python,
    decode_dictionary,
    factorize_array,
    format_times,
)
lazy from rulewood.data.column_builder import ColumnBuilder
lazy from rulewood.data.columns import Column, DeclaredType
lazy from rulewood.data.entities import has_identifier_name
lazy from rulewood.data.float32 import convert_float32
lazy from rulewood.data.groups import build_grouped_table
lazy from rulewood.data.holdout import (
    compute_holdout_mask,
    compute_split_hashes,
    compute_table_fingerprint,
    hash_keys,
    is_small_table,
)
lazy from rulewood.data.identifiers import MIN_IDENTIFIED_ROWS, list_key_candidates
lazy from rulewood.data.notation_inference import (
    CODE_PATTERN,
    MAX_COUNTED_VALUES,
    NotationInferrer,
    are_year_spans,
    compute_max_missing_tokens,
)
lazy from rulewood.data.roles import Role
lazy from rulewood.data.row_signatures import TrainingRowIndex, build_row_signatures
lazy from rulewood.data.split_warnings import list_split_warnings
lazy from rulewood.data.table import Table, build_table, check_column_names, get_declared_kinds
lazy from rulewood.data.target_leakage import flag_target_leakage
lazy from rulewood.data.time_window import Period

__all__ = [
    "CODE_PATTERN",
    "MAX_COUNTED_VALUES",
    "MIN_IDENTIFIED_ROWS",
    "Column",
    "ColumnBuilder",
    "DeclaredType",
    "NotationInferrer",
    "Period",
    "Role",
    "Table",
    "TrainingRowIndex",
    "are_year_spans",
    "build_grouped_table",
    "build_row_signatures",
    "build_table",
    "check_column_names",
    "compute_holdout_mask",
    "compute_max_missing_tokens",
    "compute_split_hashes",
    "compute_table_fingerprint",
    "convert_float32",
    "convert_to_arrow",
    "convert_to_python",
    "decode_dictionary",
    "factorize_array",
    "flag_target_leakage",
    "format_times",
    "get_declared_kinds",
    "has_identifier_name",
    "hash_keys",
    "is_small_table",
    "list_key_candidates",
    "list_split_warnings",
]
