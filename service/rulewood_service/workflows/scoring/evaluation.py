"""Evaluate a version on a source that has the target column."""

from collections.abc import Sequence

from rulewood.core import DataError, Options, normalize_text
from rulewood.data import check_column_names
from rulewood.evaluation import BatchEvaluator, Evaluation, RuleEvaluation
from rulewood_service.spec import Source
from rulewood_service.store.database import Store
from rulewood_service.workflows.datasets.loader import resolve_source
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter
from rulewood_service.workflows.scoring.batch_scorer import ScoringSummary, open_batch_scorer


class EvaluationResult(ScoringSummary):
    """The metrics of a version on a source, overall and for each rule."""

    skipped_rows: int
    """The number of rows without a target value."""
    evaluation: Evaluation
    rules: list[RuleEvaluation]


def evaluate_source(
    store: Store,
    model_name: str,
    version_number: int | None,
    source: Source,
    key_columns: Sequence[str],
    progress: ProgressReporter = NULL_PROGRESS,
) -> EvaluationResult:
    """Evaluate a version, by default the live one. `key_columns` identify the rows that are listed as errors."""
    location = resolve_source(store, source.source, source.password_env)
    with open_batch_scorer(
        store, model_name, version_number, location, source, key_columns, progress, reads_target=True
    ) as scorer:
        evaluator = BatchEvaluator(scorer.engine)
        column_names = list(scorer.relation.column_types)
        target_column = _match_column_name(scorer.engine.schema.target.name, column_names)
        check_column_names(column_names, target_column, Options(), scorer.relation.display_name)
        for _, scores, actuals in scorer.score_batches(target_column):
            evaluator.add_batch(scores, actuals)
    if evaluator.row_count == 0:
        raise DataError(
            f'No row has both a "{target_column}" and fields that can be read, so there is nothing to measure.'
        )
    scorer.check_values()
    return EvaluationResult(
        **dict(scorer.build_summary()),
        skipped_rows=scorer.row_count - scorer.unreadable_row_count - evaluator.row_count,
        evaluation=evaluator.compute_evaluation(),
        rules=evaluator.evaluate_rules(),
    )


def _match_column_name(name: str, column_names: Sequence[str]) -> str:
    """Return the column that matches `name` exactly or else after normalization, or `name` itself if none does."""
    if name in column_names:
        return name
    matches = (column_name for column_name in column_names if normalize_text(column_name) == normalize_text(name))
    return next(matches, name)
