"""Convert scores to Arrow record batches of output columns, and spool them until the output can be written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
lazy import pyarrow as pa

from rulewood.core import format_value
from rulewood.data import convert_to_python
from rulewood.evaluation import decode_scores
from rulewood.inference import BatchScores, Engine
from rulewood.model import TreeModel
from rulewood_service.sources.batch_spool import BatchSpool
from rulewood_service.sources.files.conversion import ARROW_TYPES, ColumnType
from rulewood_service.workflows.datasets.version_source import convert_key_value
from rulewood_service.workflows.scoring.batch_scorer import BatchScorer


class ResultSpool:
    """Stores result batches, whose key types may differ.

    Attributes:
        text_column_indices: The columns that are text in at least one batch.
    """

    def __init__(self) -> None:
        self._batches = BatchSpool()
        self.text_column_indices: set[int] = set()

    def write_batches(self, batches: Iterable[pa.RecordBatch]) -> None:
        """Append batches from `iterate_result_batches`."""
        for batch in batches:
            self._batches.append_batch(batch)
            self.text_column_indices |= {index for index, field in enumerate(batch.schema) if field.type == pa.string()}

    def read_batches(self, column_types: Mapping[str, ColumnType]) -> Iterator[pa.RecordBatch]:
        """Yield the batches with these names and types. The last column, "error", is dropped if they omit it."""
        schema = pa.schema({name: ARROW_TYPES[column_type] for name, column_type in column_types.items()})
        for batch in self._batches:
            yield pa.record_batch(batch.columns[: len(schema)], schema=schema)


def build_result_types(tree_model: TreeModel) -> dict[str, ColumnType]:
    """Return the type of each result column by name, in output order."""
    decision_type = _infer_decision_type(tree_model.schema.classes)
    result_types: dict[str, ColumnType] = {"decision": decision_type}
    result_types |= {"confidence": "float", "rule_id": "text", "version": "integer"}
    if tree_model.schema.is_regression:
        result_types |= {"spread": "float", "interval_low": "float", "interval_high": "float"}
    if tree_model.has_risk_output:
        result_types["risk"] = "float"
    if tree_model.policy.band_actions:
        result_types["action"] = "text"
    if tree_model.manual_nodes:
        result_types["manual"] = "boolean"
    result_types["error"] = "text"
    return result_types


def iterate_result_batches(scorer: BatchScorer) -> Iterator[pa.RecordBatch]:
    """Score all the rows, and yield batches of the key columns followed by those of `build_result_types`."""
    builder = _ResultBuilder(scorer.engine, scorer.version_number)
    for keys, scores, _ in scorer.score_batches():
        results = builder.build_arrays(scores)
        yield pa.record_batch(
            [*map(_convert_key_array, keys), *results.values()], names=[*scorer.key_columns, *results]
        )


class _ResultBuilder:
    """Builds result columns by indexing arrays that have one entry for each class or node."""

    def __init__(self, engine: Engine, version_number: int) -> None:
        self._tree_model = engine.tree_model
        self._version_number = version_number
        self._result_types = build_result_types(engine.tree_model)
        decision_type = self._result_types["decision"]
        classes = engine.schema.classes
        class_values = list(map(format_value, classes)) if decision_type == "text" else classes
        self._classes = pa.array(class_values, ARROW_TYPES[decision_type])
        rule_refs = map(engine.rule_refs.get, range(len(engine.tree_model.outcomes)))
        self._rule_ids = pa.array([None if rule_ref is None else rule_ref.id for rule_ref in rule_refs], pa.string())

    def build_arrays(self, scores: BatchScores) -> dict[str, pa.Array]:
        """Return the result columns in output order. A row that has no decision has only a version and an error."""
        row_count = len(scores.leaves)
        error_rows = list(scores.errors_by_row)
        has_error = np.zeros(row_count, bool)
        has_error[error_rows] = True
        arrays = {name: pa.array(values, mask=has_error) for name, values in self._compute_values(scores).items()}
        if self._tree_model.schema.is_regression:
            arrays["confidence"] = pa.nulls(row_count, pa.float64())
        else:
            arrays["decision"] = self._classes.take(arrays["decision"])
        arrays["rule_id"] = self._rule_ids.take(pa.array(scores.leaves, mask=has_error))
        arrays["version"] = pa.array(np.full(row_count, self._version_number, np.int64))

        messages = [" ".join(error.message for error in errors) for errors in scores.errors_by_row.values()]
        message_indices = np.zeros(row_count, np.int64)
        message_indices[error_rows] = np.arange(len(messages))
        arrays["error"] = pa.array(messages, pa.string()).take(pa.array(message_indices, mask=~has_error))
        return {name: arrays[name] for name in self._result_types}

    def _compute_values(self, scores: BatchScores) -> dict[str, np.ndarray]:
        """Return the encoded decisions, and the other values that may differ between the rows of one rule."""
        tree_model = self._tree_model
        values = {"decision": scores.outcomes}
        values["manual"] = np.isin(scores.leaves, list(tree_model.manual_nodes))
        standard_deviations = tree_model.training_counts.spreads
        if standard_deviations is None:
            probabilities = scores.probabilities[np.arange(len(scores.leaves)), scores.outcomes]
            values["confidence"] = np.where(values["manual"], 1, probabilities)
        else:
            values["spread"] = standard_deviations[scores.leaves]
        if scores.intervals is not None:
            values["interval_low"], values["interval_high"] = scores.intervals.T
        risks = tree_model.extract_risks(scores.probabilities)
        if risks is not None:
            values["risk"] = risks
        if tree_model.policy.band_actions:
            actions = decode_scores(tree_model, scores).actions
            assert actions is not None
            values["action"] = actions
        return values


def _convert_key_array(array: pa.Array) -> pa.Array:
    """Return a key column as 64-bit integers if all its values are, and otherwise as text."""
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.int64())
    if array.type in (pa.int64(), pa.string()):
        return array
    values = map(convert_key_value, convert_to_python(array))
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _infer_decision_type(classes: Sequence[object]) -> ColumnType:
    """Return the column type that can hold all `classes`. In regression there are none, and the type is float."""
    class_types = set(map(type, classes))
    if class_types == {bool}:
        return "boolean"
    if class_types == {int}:
        return "integer" if all(isinstance(value, int) and abs(value) < 2**63 for value in classes) else "text"
    return "text" if str in class_types else "float"
