"""Evaluate a fitted model, and combine it with its report and holdout counts into a `RuleSet`."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.sparse_matrix import find_entries
from rulewood.data.roles import Role
from rulewood.data.split_warnings import list_split_warnings
from rulewood.data.table import Table
from rulewood.evaluation.baseline_check import add_baseline_warnings
from rulewood.evaluation.metrics import (
    ClassificationAccumulator,
    Evaluation,
    EvaluationMethod,
    create_metrics_accumulator,
)
from rulewood.evaluation.report import (
    Report,
    Search,
    build_report_notes,
    compute_feature_importance,
    list_unused_fields,
)
from rulewood.fitting.pipeline import uses_c45_fallback
from rulewood.fitting.tuning.sampling import MIN_GROUPS_FOR_TUNING, MIN_ROWS_FOR_TUNING
from rulewood.inference.batch_prediction import find_rule_nodes, predict_encoded, predict_intervals
from rulewood.model.pins import Pins
from rulewood.model.tree_model import TreeModel, compute_node_counts
from rulewood.ruleset import RuleSet


class EvaluationBatch(NamedTuple):
    """The targets and predictions of a batch. The arrays omit rejected rows, but `row_count` includes them."""

    targets: np.ndarray
    outcomes: np.ndarray
    risks: FloatArray | None
    intervals: FloatArray | None  # Shape (len(targets), 2): the prediction intervals in regression.
    row_count: int


def build_evaluated_ruleset(
    model: TreeModel,
    training: Table,
    holdout: Table | None,
    roles: Sequence[Role],
    search: Search | None = None,
    folds: Sequence[tuple[TreeModel, Table]] = (),
    pins: Pins | None = None,
) -> RuleSet:
    """Return a rule set that is evaluated on `holdout`, or else on `folds`, or else on `training`.

    Args:
        model: The fitted model.
        training: The rows that `model` was fitted on.
        holdout: The holdout rows, if there are any.
        roles: The role of each source column, for the report.
        search: The result of automatic model selection, for the report.
        folds: For each cross-validation fold, a model that was fitted without the fold, and the fold's rows.
        pins: The manually edited nodes, for the report.
    """
    test_sets = folds if holdout is None else [(model, holdout)]
    test_batches = (predict_evaluation_batch(test_model, test_table) for test_model, test_table in test_sets)
    row_counts = (len(training), 0 if holdout is None else len(holdout))
    report = build_report(
        model, roles, search, row_counts, test_batches, lambda: [predict_evaluation_batch(model, training)]
    )
    report = report.model_copy(update={"period": training.period, "pins": pins})
    holdout_counts = None
    if holdout is not None:
        holdout_leaves = find_rule_nodes(model, holdout.values)
        holdout_counts = compute_node_counts(holdout, model.tree, model.node_count, holdout_leaves)
    return RuleSet(model, holdout_counts, report)


def build_report(
    model: TreeModel,
    roles: Sequence[Role],
    search: Search | None,
    row_counts: tuple[int, int],
    test_batches: Iterable[EvaluationBatch],
    predict_training_rows: Callable[[], Iterable[EvaluationBatch]],
) -> Report:
    """Return the training report of `model`, without `period` and `pins`.

    Args:
        model: The fitted model.
        roles: The role of each source column.
        search: The result of automatic model selection, if it was run.
        row_counts: The number of training rows and the number of holdout rows.
        test_batches: The predictions for the holdout rows or, if there are none, for the cross-validation folds.
        predict_training_rows: Returns the predictions for the training rows. It is called only if no test row was
            predicted and the metrics cannot be derived from the model's counts.
    """
    training_row_count, holdout_row_count = row_counts
    method: EvaluationMethod = "holdout" if holdout_row_count else "cross-validation"
    evaluation, rejected_count = _evaluate_batches(model, method, test_batches)
    if evaluation is None:
        evaluation = _evaluate_on_training(model, predict_training_rows)
    evaluation = add_baseline_warnings(evaluation, model)
    if split_warnings := list_split_warnings(roles):
        evaluation = evaluation.model_copy(update={"warnings": (*split_warnings, *evaluation.warnings)})
    notes = build_report_notes(model)
    if uses_c45_fallback(model, search):
        notes.append(_build_fallback_note(model))
    if rejected_count:
        predicate = "was rejected, and is" if rejected_count == 1 else "were rejected, and are"
        notes.append(f"{rejected_count:,} of the rows to test on {predicate} left out of the metrics.")
    return Report(
        training_rows=training_row_count,
        holdout_rows=holdout_row_count,
        skipped_rows=next(role.missing for role in roles if role.role == "target"),
        evaluation=evaluation,
        importance=compute_feature_importance(model),
        columns=list(roles),
        rare=model.policy.has_rare_class,
        search=search,
        notes=notes,
        unused_fields=tuple(list_unused_fields(model)),
    )


def predict_evaluation_batch(model: TreeModel, table: Table) -> EvaluationBatch:
    """Predict the rows of `table`, and pair the predictions with their targets."""
    outcomes, risks, is_decided = predict_encoded(model, table.values)
    intervals = predict_intervals(model, table.values)
    return EvaluationBatch(
        targets=table.targets[is_decided],
        outcomes=outcomes[is_decided],
        risks=None if risks is None else risks[is_decided],
        intervals=None if intervals is None else intervals[is_decided],
        row_count=len(table),
    )


def _build_fallback_note(model: TreeModel) -> str:
    requirement = f"{MIN_ROWS_FOR_TUNING} training rows"
    if model.sum_over_roots(model.training_counts.counts).sum() >= MIN_ROWS_FOR_TUNING:
        requirement = f"{MIN_GROUPS_FOR_TUNING} groups of rows"
    return f"Algorithm {model.options.algorithm} needs {requirement} to cross-validate, so c45 was used instead."


def _evaluate_batches(
    model: TreeModel, method: EvaluationMethod, batches: Iterable[EvaluationBatch]
) -> tuple[Evaluation | None, int]:
    """Return the metrics, or None if no row was predicted, and the number of rejected rows."""
    accumulator = create_metrics_accumulator(model)
    row_count = 0
    for batch in batches:
        accumulator.add_batch(batch.targets, batch.outcomes, batch.risks, intervals=batch.intervals)
        row_count += batch.row_count
    evaluation = accumulator.compute_evaluation(method) if accumulator.row_count else None
    return evaluation, row_count - accumulator.row_count


def _evaluate_on_training(
    model: TreeModel, predict_training_rows: Callable[[], Iterable[EvaluationBatch]]
) -> Evaluation:
    if model.options.uses_blending or model.schema.is_regression:
        evaluation, _ = _evaluate_batches(model, "training", predict_training_rows())
        assert evaluation is not None
        return evaluation

    # The class counts of the rules determine all the metrics, so the rows need not be routed again.
    rule_indices, actual_classes, row_counts = find_entries(model.training_counts.counts[model.rule_nodes])
    leaves = model.rule_nodes[rule_indices]
    node_risks = model.extract_risks(model.probabilities)
    risks = None if node_risks is None else node_risks[leaves]
    accumulator = ClassificationAccumulator(model)
    accumulator.add_batch(actual_classes, model.outcomes[leaves], risks, row_counts)
    return accumulator.compute_evaluation("training")
