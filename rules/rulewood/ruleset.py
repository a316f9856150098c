"""`RuleSet`, the Python API of a trained model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.core.schema import Schema
from rulewood.core.tree import Tree
from rulewood.data.columns import Column
from rulewood.data.dataframes import (
    DataFrameLike,
    build_table_from_frame,
    extract_series,
    read_series,
    to_python_scalar,
)
from rulewood.data.records import RecordReader
from rulewood.evaluation.formatting import format_rule_count
from rulewood.evaluation.notebook_html import render_ruleset_html
from rulewood.evaluation.report import Report
from rulewood.export.context import ExportContext
from rulewood.export.formats import DialectName, ExportFormat, SqlTarget, export_rules
from rulewood.export.serialization import RuleSetDocument
from rulewood.fitting.split_diagnostics import compute_split_diagnostics
from rulewood.fitting.split_diagnostics_schema import Working
from rulewood.inference.batch_prediction import predict_columns
from rulewood.inference.decision import Decision
from rulewood.inference.engine import Engine, RuleRef
from rulewood.inference.explainer import Explainer
from rulewood.inference.explanation import Explanation
from rulewood.model.compiler import compile_rules
from rulewood.model.node_counts import NodeCounts
from rulewood.model.rule import Rule
from rulewood.model.tree_model import TreeModel


@dataclass(frozen=True, eq=False, repr=False)
class RuleSet:
    """A trained model that decides records, explains its decisions, and can be saved or exported.

    Attributes:
        tree_model: The tree with its schema, options, training counts and outcomes.
        holdout_counts: The number of holdout rows at each node, or None if there was no holdout set.
        report: The metrics, feature importance and notes from training.
    """

    tree_model: TreeModel
    holdout_counts: NodeCounts | None
    report: Report

    @property
    def schema(self) -> Schema:
        """The fields and the target."""
        return self.tree_model.schema

    @property
    def options(self) -> Options:
        """The options that the model was trained with."""
        return self.tree_model.options

    @property
    def tree(self) -> Tree:
        """The decision tree, as flat arrays."""
        return self.tree_model.tree

    @cached_property
    def rules(self) -> list[Rule]:
        """The overrides in order of precedence, followed by one rule for each leaf."""
        return compile_rules(self.tree_model, self.holdout_counts)

    @cached_property
    def engine(self) -> Engine:
        """The engine that decides single records."""
        return Engine(self.tree_model, {rule.node: RuleRef(rule.id, rule.text) for rule in self.rules})

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.engine)

    def decide(self, record: Mapping[str, Any]) -> Decision:
        """Return the decision for `record`, with its rule and path. NaN is a missing value, as in a data frame.

        Raises:
            RecordError: The record is invalid, or the model rejects an unknown value on its path.
        """
        decision, _ = self.engine.decide(_normalize_record(record))
        return Decision.model_validate(decision)

    def explain(self, record: Mapping[str, Any], fixed: Collection[str] = ()) -> Explanation:
        """Return the decision for `record`, a minimal sufficient reason, and the nearest counterfactuals.

        The counterfactuals do not change the fields named in `fixed`.
        """
        explanation = self._explainer.explain(_normalize_record(record), fixed)
        return Explanation.model_validate(explanation)

    def predict(self, frame: DataFrameLike) -> np.ndarray:
        """Return the outcome of each row of `frame`, with shape (row_count,). Columns are matched to fields by name."""
        outcomes = predict_columns(self.tree_model, self._read_columns(frame))
        return self.tree_model.decode_outcomes(outcomes)

    def probabilities(self, frame: DataFrameLike) -> FloatArray:
        """Return class probabilities of shape (row_count, class_count), in the order of `schema.classes`.

        Raises:
            DataError: The model is a regression model.
        """
        if self.schema.is_regression:
            raise DataError(f'"{self.schema.target.name}" is a continuous number, so there are no probabilities.')
        return predict_columns(self.tree_model, self._read_columns(frame), return_probabilities=True)

    def why(self, frame: DataFrameLike, node: int = 0) -> Working:
        """Return the split diagnostics of `node`. `frame` must have the rows that the model was trained from."""
        table, _ = build_table_from_frame(frame, self.schema.target.name, self.options)
        return compute_split_diagnostics(self.tree_model, table, node, self.report.search)

    def to_json(self) -> str:
        """Return the rule set as a JSON document that `from_json` reads."""
        document = RuleSetDocument.from_tree_model(self.tree_model, self.holdout_counts, self.report, self.rules)
        return document.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> RuleSet:
        """Return the rule set in a document that `to_json` produced.

        Raises:
            DataError: The document is invalid, has been modified, or comes from a newer release.
        """
        document, tree_model, holdout_counts = RuleSetDocument.parse_json(text)
        return cls(tree_model, holdout_counts, document.report)

    def export(
        self,
        format: ExportFormat,
        *,
        name: str = "",
        dialect: DialectName | None = None,
        table: str = "",
        key: Sequence[str] = (),
    ) -> str | bytes:
        """Return the rules in another format: as bytes for xlsx, and otherwise as text.

        Args:
            format: The export format.
            name: The name of the model. The default is the name of the target.
            dialect: For SQL, the database dialect. The default is SQLite.
            table: For SQL, the table to read the rows from. The default is `name`.
            key: For SQL, the columns that identify a row. The default is the key of the model.
        """
        context = ExportContext(name or self.schema.target.name, self.tree_model, self.holdout_counts, self.report)
        key_columns = Options.from_keywords(key=key).key
        return export_rules(context, format, SqlTarget(dialect, table, key_columns))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the rule set to a JSON file that `rulewood.load` reads."""
        Path(path).write_text(self.to_json(), "utf-8")

    def _read_columns(self, frame: DataFrameLike) -> dict[str, Column]:
        """Return the columns of `frame` that match fields of the model, by field name."""
        series_by_name = extract_series(frame)
        reader = RecordReader(self.schema)
        column_names = reader.match_columns(list(series_by_name), self.tree_model.used_field_indices)
        columns = {}
        for field in self.schema.fields:
            if field.name in column_names:
                series = series_by_name[column_names[field.name]]
                columns[field.name] = read_series(field.name, series, field.kind, limit_categories=False)
        return columns

    def __reduce__(self) -> tuple[Any, ...]:
        return RuleSet.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        rule_count_text = format_rule_count(len(self.tree_model.rule_nodes), len(self.options.override))
        return f"<RuleSet: {rule_count_text} for {self.schema.target.name}>"

    def __str__(self) -> str:
        return "\n".join(map(str, self.rules))

    def _repr_html_(self) -> str:
        return render_ruleset_html(self.rules, self.tree_model, self.report)


def load(path: str | PathLike[str]) -> RuleSet:
    """Return the rule set in a file that `RuleSet.save` wrote.

    Raises:
        DataError: The file cannot be read, or is not a valid saved rule set.
    """
    return RuleSet.from_json(read_file(path))


def read_file(path: str | PathLike[str]) -> bytes:
    """Return the contents of a file, or raise DataError if it cannot be read."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


def _normalize_record(record: Any) -> Any:
    """Return a mapping as a dict of Python scalars. Any other object is returned as is, for the engine to reject."""
    if not hasattr(record, "items"):
        return record
    return {str(name): to_python_scalar(value) for name, value in record.items()}
