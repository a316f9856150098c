"""Evaluate scored rows against their actual targets, one batch at a time."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rulewood.core.errors import DataError, format_list
from rulewood.core.schema import MAX_CLASSES
from rulewood.core.values import Value, format_value, is_blank, normalize_text
from rulewood.data.columns import Column
from rulewood.evaluation.baseline_check import add_baseline_warnings
from rulewood.evaluation.metrics import Evaluation, create_metrics_accumulator
from rulewood.inference.batch_prediction import BatchScores
from rulewood.inference.engine import Engine
from rulewood.model.node_counts import NodeCounts
from rulewood.model.rule import Statistics
from rulewood.model.rule_statistics import compute_rule_statistics


@dataclass(slots=True)
class RuleEvaluation:
    """A rule with its statistics on the training rows (`training`) and on the evaluated rows (`figures`)."""

    id: str
    text: str
    outcome: Value
    training: Statistics
    figures: Statistics


class BatchEvaluator:
    """Accumulates overall metrics and per-rule statistics.

    A class that was not seen in training is appended to the classes, and every prediction for its rows is an error.
    """

    def __init__(self, engine: Engine) -> None:
        self._model = engine.tree_model
        self._rule_refs = engine.rule_refs
        self._accumulator = create_metrics_accumulator(engine.tree_model)
        self._node_counts: NodeCounts | None = None
        self._unseen_labels: list[str] = []
        self._unseen_class_indices: dict[str, int] = {}  # By normalized label.
        self._has_known_class = False

    @property
    def row_count(self) -> int:
        """The number of rows evaluated so far."""
        return self._accumulator.row_count

    def add_batch(self, scores: BatchScores, target: Column) -> None:
        """Add the rows of a batch that have a target value and no scoring error.

        Raises:
            DataError: `target` has too many values that are not classes of the model.
        """
        model = self._model
        target.convert_numbers_to_labels()
        # The extra entry is for missing values, whose code is -1.
        encoded_labels = np.array([*map(self._encode_target, target.labels), None], np.float64)
        encoded_targets = encoded_labels[target.codes]
        encoded_targets[list(scores.errors_by_row)] = np.nan
        is_evaluated = ~np.isnan(encoded_targets)
        actual: np.ndarray = encoded_targets[is_evaluated].astype(model.outcomes.dtype)
        leaves = scores.leaves[is_evaluated]

        if model.schema.is_regression:
            batch_counts = NodeCounts.from_regression_targets(model.tree, model.node_count, leaves, actual)
        else:
            self._has_known_class |= bool((actual < len(model.schema.classes)).any())
            class_count = len(model.schema.classes) + len(self._unseen_labels)
            batch_counts = NodeCounts.from_classes(model.tree, model.node_count, leaves, actual, class_count)
        self._node_counts = batch_counts if self._node_counts is None else self._node_counts + batch_counts
        risks = model.extract_risks(scores.probabilities[is_evaluated])
        intervals = None if scores.intervals is None else scores.intervals[is_evaluated]
        self._accumulator.add_batch(actual, scores.outcomes[is_evaluated], risks, intervals=intervals)

    def compute_evaluation(self) -> Evaluation:
        """Return the overall metrics. At least one row must have been evaluated.

        Raises:
            DataError: No row has a class of the model.
        """
        if self._unseen_labels and not self._has_known_class:
            target = self._model.schema.target
            labels, classes = (
                format_list((f'"{format_value(value)}"' for value in values), 5)
                for values in (self._unseen_labels, target.categories)
            )
            raise DataError(
                f'No label in "{target.name}" was seen in training, so there is nothing to measure. '
                f"The labels are {labels}, and the model's classes are {classes}."
            )
        return add_baseline_warnings(self._accumulator.compute_evaluation("table", self._unseen_labels), self._model)

    def evaluate_rules(self) -> list[RuleEvaluation]:
        """Return the statistics of each rule, in rule order. At least one batch must have been added."""
        assert self._node_counts is not None
        model = self._model
        nodes = model.rule_nodes
        outcomes = model.outcomes[nodes]
        classes = model.schema.classes
        training_statistics = compute_rule_statistics(
            model.training_counts, nodes, outcomes, classes, model.options.pruning_confidence
        )
        table_statistics = compute_rule_statistics(self._node_counts, nodes, outcomes, [*classes, *self._unseen_labels])
        evaluations = []
        for node, outcome, on_training, on_table in zip(
            nodes.tolist(), outcomes.tolist(), training_statistics, table_statistics, strict=True
        ):
            rule = self._rule_refs[node]
            evaluations.append(RuleEvaluation(rule.id, rule.text, model.decode_outcome(outcome), on_training, on_table))
        return evaluations

    def _encode_target(self, value: Value) -> float | None:
        """Return the class index or number of a target value, or None if it is missing. Unseen classes are added."""
        schema = self._model.schema
        with suppress(ValueError):
            encoded_value = schema.target.encode_value(value)
            if encoded_value is not None:
                return encoded_value
        if schema.is_regression or is_blank(value):
            return None
        if len(self._unseen_labels) > MAX_CLASSES:
            raise DataError(
                f'Column "{schema.target.name}" has over {MAX_CLASSES:,} values that are not classes of the model.'
            )
        label = format_value(value)
        normalized_label = normalize_text(label)
        if normalized_label not in self._unseen_class_indices:
            self._unseen_class_indices[normalized_label] = len(schema.classes) + len(self._unseen_labels)
            self._unseen_labels.append(label)
        return self._unseen_class_indices[normalized_label]
