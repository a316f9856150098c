"""Predict many rows at once.

Encoded values are float arrays of shape (field_count, row_count), in which NaN is an unknown value.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from math import isnan
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.errors import FieldErrorDetail, RecordError
from rulewood.core.record_routing import EncodedValues
from rulewood.core.schema import Schema
from rulewood.core.tree import NO_INDEX
from rulewood.core.values import is_missing_category
from rulewood.data.column_encoder import ColumnEncoder
from rulewood.data.columns import Column
from rulewood.inference.array_routing import find_leaves_without_jit
from rulewood.inference.engine import Engine, build_rejection_error
from rulewood.model.intervals import blend_intervals
from rulewood.model.override_guards import apply_overrides
from rulewood.model.tree_model import TreeModel
lazy from rulewood.grower.jit import THREAD_COUNT
lazy from rulewood.grower.routing import blend_predictions, find_leaves

type _ErrorsByRow = dict[int, list[FieldErrorDetail]]

# A block of this size stays in the CPU cache between encoding and tree traversal.
_VALUES_PER_BLOCK = 250_000


class BatchScores(NamedTuple):
    """The predictions for a batch. In the rows that have errors, the entries of the arrays are undefined."""

    outcomes: np.ndarray  # Shape (row_count,): class indices, or numbers in regression.
    probabilities: FloatArray  # Shape (row_count, class_count). A `LazyMatrix` if it is large.
    leaves: IntArray  # Shape (row_count,): the node of the rule that each decision reports.
    errors_by_row: dict[int, list[FieldErrorDetail]]
    intervals: FloatArray | None = None  # Shape (row_count, 2): the prediction intervals in regression.


def find_rule_nodes(model: TreeModel, values: FloatArray, use_jit: bool = True) -> IntArray:
    """Return, for each row of the encoded `values`, the node of its rule.

    With missing="reject", a rejected row has the node of the split that rejects it, or NO_INDEX if an override does.
    """
    route_rows = find_leaves if use_jit else find_leaves_without_jit
    leaves = route_rows(model.tree, model.schema.mask_override_categories(values))
    return apply_overrides(leaves, model.overrides, values, model.schema, model.options.missing == "reject")


def predict_encoded(model: TreeModel, values: FloatArray) -> tuple[np.ndarray, FloatArray | None, BoolArray]:
    """Predict the rows of the encoded `values`.

    Returns:
        The outcomes, the risks (None if the model defines no risk), and a mask of the rows that were not rejected.
        Each has shape (row_count,).
    """
    leaves = find_rule_nodes(model, values)
    if model.options.uses_blending:
        outcomes, probabilities = _predict_blended(model, values, leaves)
        return outcomes, model.extract_risks(probabilities), np.ones(len(probabilities), bool)
    node_risks = model.extract_risks(model.probabilities)
    risks = None if node_risks is None else node_risks[leaves]
    return model.outcomes[leaves], risks, np.isin(leaves, model.rule_nodes)


def predict_columns(model: TreeModel, columns: Mapping[str, Column], return_probabilities: bool = False) -> np.ndarray:
    """Predict the rows of `columns`, which are keyed by field name, in parallel blocks.

    Returns:
        Outcomes of shape (row_count,) or, with `return_probabilities`, an array of shape (row_count, class_count).

    Raises:
        RecordError: A row is invalid or rejected. The error describes the first such row.
    """
    encoders, row_count = _create_encoders(model.schema, columns)
    node_predictions = model.probabilities if return_probabilities else model.outcomes
    predictions = np.empty((row_count, *node_predictions.shape[1:]), node_predictions.dtype)
    present_masks = _compute_present_masks(model, columns, row_count)
    rows_per_block = _VALUES_PER_BLOCK // len(encoders) + 1

    def predict_block(start_row: int) -> None:
        block = slice(start_row, min(start_row + rows_per_block, row_count))
        values, errors_by_row = _encode_rows(encoders, block)
        leaves = find_rule_nodes(model, values)
        _add_override_errors(errors_by_row, model, values, leaves, present_masks, block)
        _add_rejection_errors(errors_by_row, model, leaves, start_row)
        if errors_by_row:
            raise RecordError(errors_by_row[min(errors_by_row)])
        if model.options.uses_blending:
            outcomes, probabilities = _predict_blended(model, values, leaves)
            predictions[block] = probabilities if return_probabilities else outcomes
        else:
            predictions[block] = node_predictions[leaves]

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        map_blocks = pool.map if row_count > rows_per_block else map
        list(map_blocks(predict_block, range(0, row_count, rows_per_block)))
    return predictions


def score_columns(engine: Engine, columns: Mapping[str, Column]) -> BatchScores:
    """Return what `engine.decide` would for each row of `columns`, without paths and with errors collected by row."""
    encoders, row_count = _create_encoders(engine.schema, columns)
    model = engine.tree_model
    rows = slice(0, row_count)
    values, errors_by_row = _encode_rows(encoders, rows)
    leaves = find_rule_nodes(model, values, use_jit=False)
    _add_override_errors(errors_by_row, model, values, leaves, _compute_present_masks(model, columns, row_count), rows)
    _add_rejection_errors(errors_by_row, model, leaves, start_row=0)
    return _score_encoded(engine, values, leaves, errors_by_row)


def predict_intervals(model: TreeModel, values: FloatArray) -> FloatArray | None:
    """Return the prediction intervals of the encoded `values`, with shape (row_count, 2), or None for a classifier."""
    if not model.schema.is_regression:
        return None
    leaves = find_rule_nodes(model, values)
    return _score_encoded(Engine(model, rule_refs={}), values, leaves, errors_by_row={}).intervals


def _score_encoded(engine: Engine, values: FloatArray, leaves: IntArray, errors_by_row: _ErrorsByRow) -> BatchScores:
    """Return the scores of the encoded `values`, given their `leaves` from `find_rule_nodes`."""
    model = engine.tree_model
    intervals = model.intervals[leaves] if model.schema.is_regression else None
    scores = BatchScores(model.outcomes[leaves], model.probabilities[leaves], leaves, errors_by_row, intervals)
    if engine.uses_blending:
        scores = scores._replace(probabilities=np.asarray(scores.probabilities))
        _blend_incomplete_rows(scores, engine, model.schema.mask_override_categories(values))
    return scores


def _blend_incomplete_rows(scores: BatchScores, engine: Engine, values: FloatArray) -> None:
    """Replace, in place, the scores of the rows that have unknown values and match no override."""
    category_flags = [field.kind == "category" for field in engine.schema.fields]
    has_unknown_value = np.isnan(values).any(axis=0)
    is_tree_leaf = scores.leaves < len(engine.tree.parent)
    for row in np.flatnonzero(has_unknown_value & is_tree_leaf):
        blend = engine.blend_leaves(_convert_row(values[:, row], category_flags))
        scores.leaves[row] = blend.dominant_leaf
        scores.outcomes[row] = blend.outcome
        scores.probabilities[row] = blend.probabilities
        if scores.intervals is not None:
            model = engine.tree_model
            scores.intervals[row] = blend_intervals(model.intervals, model.outcomes, blend.leaf_weights)


def _convert_row(row_values: FloatArray, category_flags: list[bool]) -> EncodedValues:
    """Return one row in the engine's encoding, in which category codes are ints and unknown values are None."""
    encoded_values: EncodedValues = []
    for value, is_category in zip(row_values.tolist(), category_flags, strict=True):
        if isnan(value):
            encoded_values.append(None)
        else:
            encoded_values.append(int(value) if is_category else value)
    return encoded_values


def _predict_blended(model: TreeModel, values: FloatArray, leaves: IntArray) -> tuple[np.ndarray, FloatArray]:
    """Return blended outcomes and probabilities. A row that matches an override gets those of the override alone."""
    node_probabilities = np.asarray(model.probabilities)
    probabilities = blend_predictions(model.tree, node_probabilities, model.schema.mask_override_categories(values))
    is_overridden = leaves >= len(model.tree.parent)
    probabilities[is_overridden] = node_probabilities[leaves[is_overridden]]
    outcomes = np.where(is_overridden, model.outcomes[leaves], model.choose_outcomes(probabilities))
    return outcomes, probabilities


def _compute_present_masks(model: TreeModel, columns: Mapping[str, Column], row_count: int) -> dict[int, BoolArray]:
    """Return, for each field in which a guard tests for unseen categories, a mask of the rows that are not missing.

    The encoders must have been created, because they convert the numbers of a categorical column to labels.
    """
    present_masks = {}
    for index in {index for guard in model.override_guards.values() for index in guard.unseen_fields}:
        column = columns.get(model.schema.fields[index].name)
        if column is None or column.codes is None:
            present_masks[index] = np.zeros(row_count, bool)
        else:
            # The extra entry is for the code -1.
            present_masks[index] = ~np.array([*map(is_missing_category, column.labels), True])[column.codes]
    return present_masks


def _add_override_errors(
    errors_by_row: _ErrorsByRow,
    model: TreeModel,
    values: FloatArray,
    leaves: IntArray,
    present_masks: Mapping[int, BoolArray],
    rows: slice,
) -> None:
    """Add an error for each of `rows` that an override's guard rejects, and that has no error yet."""
    unseen_masks = {index: mask[rows] & np.isnan(values[index]) for index, mask in present_masks.items()}
    for node, guard in model.override_guards.items():
        for field_index, is_rejected in guard.compute_rejection_masks(values, unseen_masks).items():
            has_earlier_override = (leaves >= len(model.tree.parent)) & (leaves < node)
            for row in np.flatnonzero(is_rejected & ~has_earlier_override).tolist():
                errors_by_row.setdefault(rows.start + row, [guard.errors[field_index]])


def _add_rejection_errors(errors_by_row: _ErrorsByRow, model: TreeModel, leaves: IntArray, start_row: int) -> None:
    """Add an error for each row that stopped at a split and has no error yet. `leaves` begins at `start_row`."""
    if model.options.missing != "reject":
        return
    is_rejected = ~np.isin(leaves, model.rule_nodes) & (leaves != NO_INDEX)
    for row in np.flatnonzero(is_rejected).tolist():
        field = model.schema.fields[model.tree.field[leaves[row]]]
        errors_by_row.setdefault(start_row + row, [build_rejection_error(field)])


def _create_encoders(schema: Schema, columns: Mapping[str, Column]) -> tuple[list[ColumnEncoder], int]:
    """Return an encoder for each field, and the row count. A field without a column is missing in every row."""
    row_count = next(iter(columns.values())).length
    encoders = []
    for field in schema.fields:
        column = columns.get(field.name) or Column(field.name, row_count)
        encoders.append(ColumnEncoder(field, column))
    return encoders, row_count


def _encode_rows(encoders: list[ColumnEncoder], rows: slice) -> tuple[FloatArray, _ErrorsByRow]:
    """Return the encoded values of `rows` with NaN in place of invalid values, and the errors by absolute row index."""
    values = np.empty((len(encoders), rows.stop - rows.start))
    for encoder, field_values in zip(encoders, values, strict=True):
        encoder.encode_rows(rows, field_values)
    errors_by_row: _ErrorsByRow = {}
    is_invalid = np.isinf(values)
    if is_invalid.any():
        for field_index, row_offset in np.argwhere(is_invalid).tolist():
            row = rows.start + row_offset
            errors_by_row.setdefault(row, []).append(encoders[field_index].get_row_error(row))
        values[is_invalid] = np.nan
    return values, errors_by_row
